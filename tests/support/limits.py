"""Real TCP transfers in the lab, each limited in a known way, and what `slow` and `ss` say of them."""
import contextlib
import dataclasses
import itertools
import json
import re
import shutil
import time
from pathlib import Path

from lab import Lab, start_agent, start_probe
from lab.network import shape
from support import limited_peers, programs

LIMITS = {
    "writer": "application",
    "quick-writer": "application",  # its pauses are shorter than a long path's round trip
    "reader": "receiver",
    "window": "receiver",
    "deaf": "receiver",
    "buffer": "send-buffer",
    "lossy": "path",
    "greedy": "link",
}
# A small window or buffer is no limit where the round trip takes no time.
NEED_DELAY = {"window", "buffer"}
INTERVAL_S = 0.5
QUEUE_MS = 100
LOSSY_PORTS = range(20000, 25000)


@dataclasses.dataclass
class Transfer:
    case: str
    control: str
    pulled: bool
    port: int
    seconds: float
    kernel: dict = dataclasses.field(default_factory=dict)
    row: dict = dataclasses.field(default_factory=dict)

    def ss(self, name):
        found = re.search(rf"\b{name}:([\d.]+)", self.kernel["ss"])
        return float(found[1]) if found else 0

    def figures(self):
        """Ours, the kernel's, and a difference too small for a percentage to mean anything."""
        row, seconds = self.row, self.row["connection_seconds"]
        return {
            "rtt_ms": (row["rtt_ms"], self.kernel["rtt_ms"], 1),
            "min_rtt_ms": (row["min_rtt_ms"], self.ss("minrtt"), 0.01),
            "retransmitted": (row["retransmitted"], self.ss("bytes_retrans") / self.ss("bytes_sent"), 0.005),
            "receiver": (row["limits"].get("receiver", 0), self.ss("rwnd_limited") / 1000 / seconds, 0.1),
            "send-buffer": (row["limits"].get("send-buffer", 0), self.ss("sndbuf_limited") / 1000 / seconds, 0.1),
        }

    def disagreements(self):
        return {
            name: (ours, round(theirs, 4)) for name, (ours, theirs, slack) in self.figures().items()
            if abs(ours - theirs) > max(0.1 * theirs, slack)
        }


class Transfers:
    """The client is in chi and the server in ny. Each transfer has a port of its own."""

    def __init__(self, lab, folder):
        self.spool, self.all = folder / "spool", []
        self.config = shutil.copy(lab.config, folder)
        self.client, self.server = lab.hosts["chi-1"], lab.hosts["ny-1"]
        self.ports, self.lossy_ports = itertools.count(10000), iter(LOSSY_PORTS)
        # A busy machine must not become their limit.
        self.peers = ["nice", "-n", "-10", "/usr/bin/python3", "-S", shutil.copy(limited_peers.__file__, lab.folder)]
        Path(self.peers[-1]).chmod(0o644)
        ports = f"{LOSSY_PORTS[0]}-{LOSSY_PORTS[-1]}"
        for host in (self.client, self.server):
            host.shell("echo 1 >/proc/sys/net/ipv4/tcp_no_metrics_save")
        # A policer before the link, because BBR fills a link in spite of much random loss.
        for router in lab.routers.values():
            shape(router, "wan", lab.mbps, QUEUE_MS)
            router.run("nft", "-f", "-", input=f"""
                table inet loss {{
                    chain lossy {{
                        numgen random mod 20 == 0 drop
                        limit rate over {lab.mbps * 10}/second burst 20 packets drop
                    }}
                    chain forward {{
                        type filter hook forward priority 0
                        oif wan meta length > 200 tcp sport {ports} jump lossy
                        oif wan meta length > 200 tcp dport {ports} jump lossy
                    }}
                }}
            """)

    def start(self, cases, control, pulled, seconds):
        ports = [next(self.lossy_ports if case == "lossy" else self.ports) for case in cases]
        started = [Transfer(case, control, pulled, port, seconds) for case, port in zip(cases, ports)]
        words = [control, seconds, *(f"{it.port}:{it.case}" for it in started)]
        server = self.server.start(*self.peers, "listen", "send" if pulled else "receive", *words)
        server.wait_for("listening")
        client = self.client.start(*self.peers, self.server.ipv4, "receive" if pulled else "send", *words)
        self.all += started
        return (started, server, client) if pulled else (started, client, server)

    def run(self, *groups, seconds=4):
        """Runs groups of (cases, congestion control, whether the server sends) side by side."""
        for started, sender, receiver in [self.start(*group, seconds) for group in groups]:
            told = json.loads(sender.wait().splitlines()[-1])
            receiver.stop()
            for transfer in started:
                transfer.kernel = told[str(transfer.port)]
        if any("greedy" in cases for cases, _, _ in groups):
            time.sleep(3 * INTERVAL_S)  # so that the next transfers lie outside this episode

    def judge(self):
        answer = programs.decode("slow", self.spool, "--config", self.config, "--by", "port,src_site", "--top", 0)
        rows = {(row["port"], row["src_site"]): row for row in answer["rows"]}
        for transfer in self.all:
            transfer.row = rows.pop((transfer.port, "ny" if transfer.pulled else "chi"))
        assert not rows, "bare acknowledgements have a row"


@contextlib.contextmanager
def measured(folder, delay_ms=0, mbps=20):
    """Yields Transfers. After the block each has its row of `slow`."""
    with Lab(hosts_per_site=1, mbps=mbps) as lab:
        if delay_ms:
            lab.lengthen(delay_ms)
        transfers = Transfers(lab, folder)
        spool = transfers.spool
        daemons = [start_agent(lab, host, spool, "--interval", f"{INTERVAL_S}s") for host in lab.hosts.values()]
        daemons.append(start_probe(lab, spool, "--interval", f"{INTERVAL_S}s", dpdk=False))
        yield transfers
        for daemon in daemons:
            daemon.finish()
        transfers.judge()
