"""What watches the lab: the probe on a mirror, an agent on a host, and tcpdump as a second opinion."""
import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from .network import Lab
from .node import Host, Node
from .process import LabError, Process, find_program

EAL_WITHOUT_HUGEPAGES = "--no-pci --no-telemetry --no-huge -m 512 --no-shconf"
RING_BYTES = 32 << 20


def dpdk_source(mtu: int = 1500) -> list[str]:
    """probe-capture's options for the mirror through DPDK.

    net_af_packet cuts frames that do not fit a slot, and does not count what a full ring loses. This
    ring holds over a second of the default link.
    """
    slot_bytes = 2048 if mtu <= 1900 else 16384
    ring = f"blocksz=16384,framesz={slot_bytes},framecnt={RING_BYTES // slot_bytes}"
    return ["--dpdk", f"{EAL_WITHOUT_HUGEPAGES} --vdev net_af_packet0,iface=mirror,{ring}"]


def start_daemon(node: Node, name: str, *options: object) -> Process:
    daemon = node.start(find_program(name), *options)
    daemon.wait_for(r"\bready\b")
    return daemon


def start_probe(lab: Lab, spool: Path, *options: object, site: str = "ny", dpdk: bool = True) -> Process:
    """Starts probe-capture on a site's mirror, through DPDK or libpcap. End it with finish()."""
    source = dpdk_source(lab.mtu) if dpdk else ["--interface", "mirror"]
    return start_daemon(
        lab.captures[site], "probe-capture", *source,
        "--config", lab.config, "--link", f"{site}-wan", "--out", spool.resolve(), *options,
    )


def start_agent(lab: Lab, host: Host, spool: Path, *options: object) -> Process:
    """Starts probe-agent, confined to the host's cgroup. End it with finish()."""
    return start_daemon(
        host, "probe-agent", "--host", host.name, "--cgroup", host.cgroup,
        "--config", lab.config, "--out", spool.resolve(), *options,
    )


class Capture:
    """tcpdump on a site's mirror. It also does the counting, so no figure comes from our own code."""

    def __init__(self, lab: Lab, site: str = "ny") -> None:
        self._node = lab.captures[site]
        descriptor, name = tempfile.mkstemp(suffix=".pcap", dir=lab.folder)
        os.close(descriptor)
        self.path = Path(name)
        self._tcpdump = self._node.start(
            "tcpdump", "-i", "mirror", "-s", 128, "-B", RING_BYTES >> 10, "--immediate-mode", "-Z", "root",
            "-w", self.path,
        )
        self._tcpdump.wait_for("listening on")

    def finish(self) -> None:
        log = self._tcpdump.finish()
        if not re.search(r"^0 packets dropped by kernel", log, re.MULTILINE):
            raise LabError(f"tcpdump lost frames, so its count is no reference:\n{log}")

    def lengths(self, expression: str = "") -> list[int]:
        """The length on the wire of each frame that matches a pcap filter. Call finish() first."""
        listing = self._node.run("tcpdump", "-r", self.path, "-Z", "root", "-nneqt", expression)
        return [int(length) for length in re.findall(r"^\S+ > .*?, length (\d+): ", listing, re.MULTILINE)]

    def bytes(self, expression: str = "") -> int:
        return sum(self.lengths(expression))


@contextlib.contextmanager
def metering(lab: Lab, spool: Path, agents: Iterable[Host] | None = None, dpdk: bool = True) -> Iterator[Capture]:
    """Meters the block's traffic into a spool: a probe on each mirror, and by default an agent on each host.

    Yields tcpdump's capture of the first mirror, to be read after the block.
    """
    hosts = lab.hosts.values() if agents is None else agents
    # Agents start first and stop last, so that their records cover all of the probes' time.
    daemons = [start_agent(lab, host, spool, "--interval", "1s") for host in hosts]
    daemons += [start_probe(lab, spool, "--interval", "1s", site=site, dpdk=dpdk) for site in lab.captures]
    capture = Capture(lab, next(iter(lab.captures)))
    yield capture
    lab.settle()
    capture.finish()
    for daemon in reversed(daemons):
        daemon.finish()
