"""Real exporters on a site's mirror, standing in for its router, and the receivers that they send to."""
import re
import signal
import sys
from pathlib import Path

from .meters import RING_BYTES, start_daemon
from .network import Lab
from .process import wait_until

VERSIONS = {"netflow5": 5, "netflow9": 9, "ipfix": 10}

# softflowd reads only full blocks of its ring, so frames that are not IP must push the last one out.
FILLER = """import socket
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as out:
    for _ in range(4000):
        out.sendto(bytes(12) + b"\\x88\\xb5" + bytes(46), ("mirror", 0))
"""


class Exporter:
    """softflowd, or for the protocol "sflow" pmacctd, and a probe-capture on the capture node's loopback."""

    def __init__(self, lab: Lab, spool: Path, protocol: str, rate: int = 1, site: str = "ny") -> None:
        node, link = lab.captures[site], f"[link {site}-wan]\n"
        config = lab.folder / f"{spool.name}.conf"
        self._node, self._control = node, None if protocol == "sflow" else config.with_suffix(".ctl")
        config.write_text(lab.config_without_switches().replace(link, link + "exporter = 127.0.0.1\n"))
        self._receiver = start_daemon(
            node, "probe-capture", "--receive", "127.0.0.1:0", "--config", config, "--out", spool.resolve(),
            "--interval", "1s",
        )
        address = self._receiver.wait_for(r"exports on (\S+)")[1]
        if protocol == "sflow":
            settings = config.with_suffix(".pmacct")
            settings.write_text(
                f"pcap_interface: mirror\nplugins: sfprobe\nsampling_rate: {rate}\nsfprobe_receiver: {address}\n"
                f"sfprobe_agentip: 127.0.0.1\nplugin_pipe_size: {RING_BYTES}\npcap_filter: ip or ip6\n"
            )
            self._exporter = node.start("pmacctd", "-f", settings)
            self._exporter.wait_for("(?s)(?=.*link type is)(?=.*Sampling at)")
        else:
            self._exporter = node.start(
                "softflowd", "-d", "-6", "-i", "mirror", "-c", self._control, "-p", config.with_suffix(".pid"),
                "-B", RING_BYTES, "-v", VERSIONS[protocol], "-s", rate, "-n", address,
            )
            self._exporter.wait_for("Exporting flows")

    def finish(self) -> int:
        """Both export what they hold as they end. Returns the number of records received."""
        if self._control:
            self._node.run(sys.executable, "-c", FILLER)
            wait_until(lambda: self._tell("statistics") == self._tell("statistics"), "softflowd to read its ring")
            self._tell("shutdown")
            self._exporter.process.wait(60)  # its status is 1 even then
        else:
            self._exporter.stop(signal.SIGINT)
        return sum(map(int, re.findall(r"read (\d+) records", self._receiver.finish())))

    def _tell(self, command: str) -> str:
        return self._node.run("softflowctl", "-c", self._control, command)
