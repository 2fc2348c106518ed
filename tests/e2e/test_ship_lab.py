"""The fleet in the lab: probe, agents, shippers and collector, with TLS across the WAN link."""
import json
import time

import pytest

from lab import Lab, connect, curl, serve_web, start_agent, start_probe, wait_until
from lab.meters import start_daemon
from support import programs
from support.collector import collector
from support.scene import Scene, codes
from support.shipping import Credentials, fill, make_frames, waiting

pytestmark = pytest.mark.root("builds the lab")


class Headquarters:
    """The collector on ny-1."""

    def __init__(self, lab, folder):
        self.host, self.data = lab.hosts["ny-1"], folder / "data"
        self.url, self.keys = f"https://{self.host.ipv4}:8750", Credentials(folder, self.host.ipv4)
        (folder / "collector.conf").write_text(lab.config_without_switches())
        self.daemon = start_daemon(
            self.host, "probe-decode", "serve", "--data", self.data, "--config", folder / "collector.conf",
            "--listen", f"{self.host.ipv4}:8750", *self.keys.serve,
        )  # fmt: skip

    def start_shipper(self, node, spool, *options):
        return start_daemon(node, "probe-ship", spool, self.url, *self.keys.ship, *options)

    def report(self, query):
        return json.loads(self.host.run(*self.keys.curl, f"{self.url}/api/v1/report?{query}"))


def finish(*daemons):
    for daemon in daemons:
        programs.check_sanitizers(daemon.name, daemon.finish())


def join_lan(lab, node):
    """Gives the capture box a management interface."""
    connect(node, "eth0", lab.routers["ny"], "capture", lab.mtu)
    lab.routers["ny"].run("ip", "link", "set", "capture", "master", "lan")
    node.run("ip", "address", "add", "10.1.0.100/16", "dev", "eth0")


def test_a_new_transfer_shows_with_its_owner_at_default_settings(tmp_path):
    with Lab(hosts_per_site=1) as lab:
        centre, box = Headquarters(lab, tmp_path), lab.captures["ny"]
        join_lan(lab, box)
        daemons = [start_agent(lab, host, tmp_path / name) for name, host in lab.hosts.items()]
        daemons.append(start_probe(lab, tmp_path / box.name))
        daemons += [centre.start_shipper(node, tmp_path / node.name) for node in (box, *lab.hosts.values())]
        url = serve_web(lab.hosts["ny-1"], "svc-docs", lab.make_file("data", 10**6))

        def shown():
            rows = centre.report("by=user,program&since=-5m")["rows"]
            return any((row["user"], row["program"]) == ("quant1", "curl") and row["bytes"] > 10**6 for row in rows)

        start = time.time()
        lab.hosts["chi-1"].run(*curl(url), user="quant1")
        wait_until(shown, "the transfer to show", timeout=120)
        print(f"begun {start % 10:.1f} s into an interval, shown after {time.time() - start:.1f} s")
        finish(*daemons, centre.daemon)


def test_a_cut_network_loses_nothing_and_counts_nothing_twice(tmp_path):
    scene = Scene(tmp_path)
    frames, _ = make_frames(scene, 600, flows=40)
    right = scene.decode("report", fill(tmp_path / "copy", frames))["totals"]
    spool = fill(tmp_path / "spool", frames[:100])
    before = scene.decode("report", spool)["totals"]["bytes"]
    with Lab(hosts_per_site=1) as lab:
        centre, router = Headquarters(lab, tmp_path), lab.routers["chi"]

        def drop(rule):
            """In one transaction, so that nothing slips through between two rules."""
            chain = f"chain forward {{ type filter hook forward priority 0; {rule}; }}"
            router.run("nft", f"flush ruleset; table ip cut {{ {chain}; }}")

        def total():
            return centre.report("since=0")["totals"]

        drop("counter")
        shipper = centre.start_shipper(lab.hosts["chi-1"], spool, "--rate-limit", "2M")
        wait_until(lambda: not waiting(spool) and total()["bytes"] == before, "the first files to arrive")

        # The worst cut: the collector stores an upload, but its receipt is lost and the connection dies.
        drop("tcp sport 8750 ip length > 100 drop")
        fill(spool, frames[100:200], 100)
        wait_until(lambda: total()["bytes"] > before and waiting(spool), "an upload without a receipt")
        drop("tcp dport 8750 reject with tcp reset; tcp sport 8750 drop")
        lab.hosts["chi-1"].run("ss", "--kill", "dport = :8750")
        shipper.wait_for("cannot send", timeout=120)
        assert waiting(spool)

        # And the link goes down in the middle of a backlog.
        fill(spool, frames[200:], 200)
        drop("counter")
        wait_until(lambda: len(waiting(spool)) < 400, "the backlog to move")
        lab.carrier.run("ip", "link", "set", "chi", "down")
        refusals = shipper.log.count("cannot send")
        wait_until(
            lambda: "backoff" in lab.hosts["chi-1"].run("ss", "-ti", "dport = :8750")
            or shipper.log.count("cannot send") > refusals,
            "the shipper to meet the cut",
        )
        lab.carrier.run("ip", "link", "set", "chi", "up")
        wait_until(lambda: not waiting(spool), "the spool to empty", timeout=120)
        wait_until(lambda: total() == right, "the totals to agree")
        finish(shipper, centre.daemon)
    assert scene.decode("report", centre.data, "--by", "sport")["totals"] == right


def test_what_the_limit_discards_is_a_gap_even_at_the_start_of_a_run(tmp_path):
    spool, small = tmp_path / "spool", ["--interval", "100ms", "--spool-limit", "32K"]
    with Lab(hosts_per_site=1) as lab:
        config = ["--config", tmp_path / "wanprobe.conf"]
        config[1].write_text(lab.config_without_switches())
        daemons = [start_agent(lab, lab.hosts["chi-1"], spool, *small), start_probe(lab, spool, *small, dpdk=False)]
        daemons.append(start_agent(lab, lab.hosts["ny-1"], spool, "--interval", "100ms"))
        for daemon in daemons[:2]:
            daemon.wait_for(r"(?s)(--spool-limit: discarded the oldest.*){3}")
        finish(*daemons)
        assert len(list(spool.glob("ny-wan-2*"))) <= 8 and len(list(spool.glob("ny-wan-discarded-*"))) == 1
        assert list(spool.glob("ny-1-*-0000000000.pb.zst")), "the others' limits took this agent's files"

        def check(answer):
            assert not answer["complete"] and codes(answer) == ["gap"]
            messages = sorted(warning["message"] for warning in answer["warnings"])
            assert [message.split(":")[0] for message in messages] == ["link ny-wan", "the agent on chi-1"]
            assert all("--spool-limit discarded" in message for message in messages)

        check(programs.decode("report", spool, *config))
        with collector(tmp_path / "data", *config) as running:
            programs.run("probe-ship", spool, running.url, "--once")
            running.wait()
            check(running.get("report", since=0))
