"""The daemons that write spools, side by side in one lab, so that a test does one thing to them all."""
import contextlib
import shutil
import socket
import time
from datetime import datetime
from pathlib import Path

from lab import dpdk_source
from support import programs

PROBES = ("libpcap", "dpdk")


class Fleet:
    """Two probes on ny's mirror, an agent on chi-1 and a poller on ny-1, each with a spool of its own."""

    def __init__(self, lab, folder):
        self.lab, self.folder, self.daemons, self.logs = lab, folder, {}, {}
        self.config = Path(shutil.copy(lab.config, folder))
        capture, client = lab.captures["ny"], lab.hosts["chi-1"]
        self.nodes = {"libpcap": capture, "dpdk": capture, "agent": client, "poller": lab.hosts["ny-1"]}
        self.commands = {
            "libpcap": ["probe-capture", "--interface", "mirror", "--max-flows", 1000, "--sample", 1],
            "dpdk": ["probe-capture", *dpdk_source(), "--max-flows", 1000, "--sample", 1],
            "agent": ["probe-agent", "--host", client.name, "--cgroup", client.cgroup],
            "poller": ["probe-decode", "poll"],
        }

    def spool(self, name):
        """As the daemon sees it, which may be on a file system that only its node has."""
        return Path(f"/proc/{self.nodes[name].pid}/root{self.folder / name}")

    @contextlib.contextmanager
    def running(self, *names, interval="200ms", env=(), status=0):
        """`env` has NAME=VALUE words for the daemons alone. In them, {name} is the daemon's."""
        with contextlib.ExitStack() as stack:
            # The agent starts first and stops last, so that its records cover all of the probes' time.
            self.daemons = {
                name: stack.enter_context(
                    programs.daemon(
                        *self.commands[name],
                        "--config",
                        self.config,
                        "--out",
                        self.folder / name,
                        "--interval",
                        interval,
                        prefix=[*self.nodes[name].prefix(), "env", *(word.format(name=name) for word in env)],
                        status=status,
                    )
                )
                for name in names or ("agent", "poller", *PROBES)
            }
            logs = {name: daemon.log_path.open() for name, daemon in self.daemons.items()}
            yield
        for name, log in logs.items():
            with log:
                self.logs[name] = log.read()

    def signal(self, number):
        for daemon in self.daemons.values():
            daemon.process.send_signal(number)

    def wait_for(self, pattern):
        for daemon in self.daemons.values():
            daemon.wait_for(pattern)

    def files(self, name):
        return set(self.spool(name).glob("*.pb.zst"))

    def written_until(self, name):
        """The end of the latest batch, in Unix seconds."""
        latest = max(self.files(name), key=lambda path: (path.stat().st_mtime_ns, path.name), default=None)
        return datetime.fromisoformat(programs.decode("check", latest)["files"][0]["end"]).timestamp() if latest else 0

    def await_all_written(self):
        now_s = time.time()
        for name, daemon in self.daemons.items():
            daemon.wait_while_running(lambda: self.written_until(name) > now_s, "write all so far")

    def await_batches(self, count=2):
        """Until a new interval has begun, whatever the clock says."""
        for name, wanted in [(name, len(self.files(name)) + count) for name in self.daemons]:
            self.daemons[name].wait_while_running(lambda: len(self.files(name)) >= wanted, "write batches")

    def inputs(self, probe):
        return self.spool(probe), self.spool("agent"), "--config", self.config

    def warnings(self, probe):
        return [(each["code"], each["message"]) for each in programs.decode(*self.inputs(probe))["warnings"]]

    def gaps(self, name):
        """What `check` finds missing in a spool, every file of which must be sound."""
        return programs.decode("check", self.spool(name))["gaps"]

    def await_reading(self, interface):
        """Until the poller's spool has the present count of one of the router's interfaces."""

        def is_there():
            octets = self.lab.routers["ny"].counters(interface)["tx_bytes"]
            return any(
                octets == reading["out_octets"] for reading in programs.dump(self.spool("poller"), type="counter")
            )

        self.daemons["poller"].wait_while_running(is_there, f"read {interface}")


@contextlib.contextmanager
def systemd(path):
    """Stands in for it at a NOTIFY_SOCKET. Yields a function that gives all that was said so far."""
    heard = []

    def messages():
        with contextlib.suppress(BlockingIOError):
            while True:
                heard.append(listener.recv(4096).decode())
        return heard

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as listener:
        listener.bind(str(path))
        yield messages
