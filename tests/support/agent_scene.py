"""One test's view of the lab, for the agent's tests. Import the fixtures `lab` and `scene` from here."""
import collections
import contextlib
import itertools
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from lab import Capture, Lab
from support import agent_peers, programs
from support.agent_wire import assert_owners, wire_bytes

ports = itertools.count(7000, 5)


class Scene:
    """A client in chi, a server in ny, and a port (with the next four) and a spool for one test."""

    def __init__(self, lab, spool):
        self.lab, self.spool, self.port = lab, spool, next(ports)
        self.client, self.server = lab.hosts["chi-1"], lab.hosts["ny-1"]
        self.peers = ["/usr/bin/python3", "-S", lab.folder / "agent_peers.py"]
        self.interval = "200ms"
        self.capture = None

    def serve(self, function, *args, host=None, user="svc-docs", **options):
        return (host or self.server).serve(self.port, *self.peers, function, self.port, *args, user=user, **options)

    def run(self, function, *args, address=None, host=None, **options):
        return (host or self.client).run(
            *self.peers, function, address or self.server.ipv4, self.port, *args, **options
        )

    def start(self, function, *args, **options):
        return self.client.start(*self.peers, function, self.server.ipv4, self.port, *args, **options)

    @contextlib.contextmanager
    def agent(self, *options, host=None, **daemon_options):
        host = host or self.client
        with programs.daemon(
            "probe-agent", "--out", self.spool, "--config", self.lab.config, "--host", host.name,
            "--cgroup", host.cgroup, "--interval", self.interval, *options, prefix=host.prefix(), **daemon_options,
        ) as running:
            yield running

    @contextlib.contextmanager
    def captured(self):
        self.capture = Capture(self.lab)
        try:
            yield
            self.lab.settle(0.1)
        finally:
            self.capture.finish()

    def await_batches(self, count=2):
        """By default, until all the time so far is in a batch."""
        wanted = len(list(self.spool.glob("*.pb.zst"))) + count
        programs.wait_until(lambda: len(list(self.spool.glob("*.pb.zst"))) >= wanted, "the agent's batches")

    def written_until(self):
        """The end of the latest batch, in Unix seconds."""
        files = programs.decode("check", self.spool)["files"]
        return max(datetime.fromisoformat(file["end"]).timestamp() for file in files)

    def records(self):
        return [
            record for record in programs.dump(self.spool, type="socket", status=None)
            if any(record[end].endswith(f":{self.port}") for end in ("local", "remote"))
        ]

    def payload(self, *keys):
        """(sent, received) for each value of the keys that moved any."""
        sums = collections.defaultdict(lambda: (0, 0))
        for record in self.records():
            key = tuple(record.get(key) for key in keys)
            sums[key] = (sums[key][0] + record["sent"], sums[key][1] + record["received"])
        return {key: moved for key, moved in sums.items() if any(moved)}

    def wire(self, expression=None):
        return wire_bytes(self.capture.path, expression or f"port {self.port}")

    def report(self, by, where=None):
        """Bytes in the capture, by default those of this test's port."""
        return programs.bytes_by(
            by, self.capture.path, self.spool, "--config", self.lab.config, "--interval", self.interval,
            "--where", where or f"port={self.port}",
        )

    def assert_all_goes_to(self, **owner):
        assert_owners(self.report(",".join(owner)), {tuple(owner.values()): self.wire()})


@pytest.fixture(scope="module")
def lab():
    with Lab(mbps=1000) as running:
        Path(shutil.copy(agent_peers.__file__, running.folder)).chmod(0o644)
        yield running


@pytest.fixture
def scene(lab, tmp_path):
    return Scene(lab, tmp_path)
