"""probe-agent's records of real traffic, against the payload that each program is known to move."""
import collections
import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from lab import ACCOUNTS, Lab
from support import agent_peers, programs
from support.agent_peers import SIZE

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")
QUANT1, QUANT2 = ACCOUNTS["quant1"], ACCOUNTS["quant2"]
ports = itertools.count(7000)


class Scene:
    """A client in chi, a server in ny, and a port and spool for one test."""

    def __init__(self, lab, spool):
        self.lab, self.spool, self.port = lab, spool, next(ports)
        self.client, self.server = lab.hosts["chi-1"], lab.hosts["ny-1"]
        self.peers = ["/usr/bin/python3", "-S", lab.folder / "agent_peers.py"]

    def serve(self, function, *args, host=None, user="svc-docs"):
        return (host or self.server).serve(self.port, *self.peers, function, self.port, *args, user=user)

    def run(self, function, *args, address=None, **options):
        self.client.run(*self.peers, function, address or self.server.ipv4, self.port, *args, **options)

    def start(self, function, *args, **options):
        return self.client.start(*self.peers, function, self.server.ipv4, self.port, *args, **options)

    @contextlib.contextmanager
    def agent(self, *options, host=None):
        host = host or self.client
        with programs.daemon(
            "probe-agent", "--out", self.spool, "--config", self.lab.config, "--host", host.name,
            "--cgroup", host.cgroup, "--interval", "200ms", *options, prefix=host.prefix(),
        ) as running:
            yield running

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


@pytest.fixture(scope="module")
def lab():
    with Lab(mbps=1000) as running:
        Path(shutil.copy(agent_peers.__file__, running.folder)).chmod(0o644)
        yield running


@pytest.fixture
def scene(lab, tmp_path):
    return Scene(lab, tmp_path)


@pytest.mark.parametrize("move, ipv6", [
    ("send", False), ("send", True), ("sendfile", False), ("splice_out", True), ("recv", True), ("splice_in", False),
])
def test_whoever_moves_the_bytes_owns_them(scene, move, ipv6):
    receiving = move in ("recv", "splice_in")
    scene.serve("source" if receiving else "sink")
    with scene.agent():
        scene.run("inherited", move, QUANT1, address=scene.server.ipv6 if ipv6 else None)
    remote = f"[{scene.server.ipv6}]" if ipv6 else scene.server.ipv4
    assert scene.payload("user", "role", "remote") == {
        ("quant1", "client", f"{remote}:{scene.port}"): (0, SIZE) if receiving else (SIZE, 0)
    }


def test_a_socket_passed_over_a_unix_socket(scene):
    scene.serve("sink")
    with scene.agent():
        scene.run("passed", QUANT2)
    assert scene.payload("user") == {("quant2",): (SIZE, 0)}


def test_users_who_take_turns_on_one_socket(scene):
    scene.serve("sink")
    with scene.agent():
        scene.run("shared", QUANT1, QUANT2)
    assert scene.payload("user") == {("quant1",): (150_000, 0), ("quant2",): (50_000, 0)}


@pytest.mark.parametrize("listens_first", [False, True], ids=["new", "older"])
def test_the_child_of_a_root_listener(scene, listens_first):
    if listens_first:
        scene.serve("forking_source", QUANT2, user=None)
    with scene.agent(host=scene.server):
        if not listens_first:
            scene.serve("forking_source", QUANT2, user=None)
        scene.run("inherited", "recv", QUANT1)
    assert scene.payload("user", "role", "local") == {
        ("quant2", "server", f"{scene.server.ipv4}:{scene.port}"): (SIZE, 0)
    }


def test_a_send_that_has_not_returned_is_named(scene):
    scene.serve("sink", 600)
    with scene.agent():
        sender = scene.start("blocked", QUANT1)
        sender.wait_while_running(
            lambda: any(scene.spool.glob("*.pb.zst")) and scene.payload("user").get(("quant1",)), "block"
        )
    os.killpg(sender.pid, signal.SIGKILL)
    assert scene.payload("user")[("root",)] == (5, 0)


@pytest.mark.parametrize("move, sent", [("send", SIZE), ("nothing", 0)])
def test_a_connection_older_than_the_agent(scene, move, sent):
    scene.serve("sink")
    client = scene.start("older", move, user="quant1", stdin=subprocess.PIPE)
    client.wait_for("waiting")
    with scene.agent():
        client.process.stdin.close()
        client.wait()
    records = scene.records()
    assert {(record["user"], record["pid"], record["script"]) for record in records} == {
        ("quant1", client.pid, "agent_peers.py")
    }
    assert sum(record["sent"] for record in records) == sent


@pytest.mark.parametrize("ipv6", [False, True])
def test_a_closed_connection_is_owned_until_the_peer_closes(scene, ipv6):
    scene.serve("sink", 600)
    with scene.agent():
        scene.run("hang_up", address=scene.server.ipv6 if ipv6 else None, user="quant1")
        programs.wait_until(lambda: len(scene.records()) >= 5, "records of later intervals")
    assert {(record["user"], record["role"]) for record in scene.records()} == {("quant1", "client")}


@pytest.mark.parametrize("ipv6", [False, True])
def test_unconnected_udp_to_several_peers(scene, ipv6):
    servers = [scene.server, scene.lab.hosts["ny-2"]]
    for server in servers:
        scene.serve("echo", host=server)
    addresses = [server.ipv6 if ipv6 else server.ipv4 for server in servers]
    with scene.agent(), scene.agent(host=scene.server):
        scene.client.run(*scene.peers, "datagrams", scene.port, "wait", *addresses, user="quant1")
    assert scene.payload("host", "user", "role") == {
        ("chi-1", "quant1", "client"): (3000, 3000), ("ny-1", "svc-docs", "server"): (1000, 1000)
    }
    assert {(1000, 1000), (2000, 2000)} == set(scene.payload("remote").values())


def test_datagrams_belong_to_their_reader(scene):
    with scene.agent("--interval", "1h", host=scene.server):
        scene.serve("handed_reader", QUANT2, user=None)
        scene.client.run(*scene.peers, "datagrams", scene.port, "go", scene.server.ipv4)
        programs.wait_until(
            lambda: scene.server.run("ss", "-Hlnu", f"sport = :{scene.port}").split()[1] == "0", "the reads"
        )
    assert scene.payload("user", "role") == {("quant2", "server"): (0, 1000)}


@pytest.mark.parametrize("ipv6", [False, True])
def test_ping(scene, ipv6):
    scene.client.shell("echo 0 2147483647 >/proc/sys/net/ipv4/ping_group_range")
    with scene.agent():
        scene.client.run("ping", "-c1", "-s100", scene.server.ipv6 if ipv6 else scene.server.ipv4, user="quant1")
    scene.port = 0
    assert scene.payload("user", "program", "role") == {("quant1", "ping", "client"): (100, 100)}


def test_names_of_a_job_whose_user_has_none(scene):
    scene.serve("sink")
    with scene.agent():
        scene.run("older", "send", user=54321, cgroup="slurmstepd.scope/job_88123/step_0/user/task_0")
    python = Path("/usr/bin/python3").resolve().name
    assert scene.payload("uid", "user", "program", "script", "job") == {
        (54321, "54321", python, "agent_peers.py", "slurm:88123"): (SIZE + 777, 0)
    }


def test_same_site_loopback_and_other_cgroups_are_left_out(scene):
    neighbour = scene.lab.hosts["chi-2"]
    for host in (scene.server, neighbour, scene.client):
        scene.serve("sink", host=host)
    with scene.agent():
        for address in (neighbour.ipv4, neighbour.ipv6, "127.0.0.1", "::1"):
            scene.run("older", "send", address=address, user="quant1")
        neighbour.run(*scene.peers, "older", scene.server.ipv4, scene.port, "send", user="quant2")
        scene.run("older", "nothing", user="quant3")
    assert {record["user"] for record in scene.records()} == {"quant3"}


def test_every_short_connection_is_seen(scene):
    scene.serve("sink")
    with scene.agent("--interval", "1h"):
        scene.run("churn", 12_000, user="quant1")
    assert "agent_events" not in batches_as_text(scene.spool)
    assert collections.Counter(scene.payload("local", "user").values()) == {(1, 0): 12_000}


def test_a_full_table_is_counted(scene):
    scene.serve("sink")
    with scene.agent("--table-size", 16) as agent:
        scene.run("churn", 500, user="quant1")
        agent.wait_for("raise --table-size")
    assert 0 < len(scene.records()) < 500
    assert "agent_events" in batches_as_text(scene.spool)


def batches_as_text(spool):
    segment = subprocess.run(["zstd", "-dc", *spool.glob("*.pb.zst")], capture_output=True, check=True).stdout
    schema = next((programs.ROOT / "proto").rglob("wanprobe.proto"))
    return subprocess.run(
        ["protoc", "--decode=wanprobe.v1.Segment", "-I", schema.parent, schema],
        input=segment, capture_output=True, check=True,
    ).stdout.decode()


def test_a_stalled_agent_still_writes_each_interval(scene):
    scene.serve("sink")
    with scene.agent() as agent:
        agent.process.send_signal(signal.SIGSTOP)
        scene.run("older", "send", user="quant1")
        time.sleep(1)
        agent.process.send_signal(signal.SIGCONT)
    assert len(list(scene.spool.glob("*.pb.zst"))) >= 5
    assert scene.payload("user") == {("quant1",): (SIZE + 777, 0)}


def test_without_privileges_it_says_what_to_do(scene):
    unprivileged = [*scene.client.prefix(), "setpriv", "--bounding-set=-bpf,-sys_admin"]
    done = programs.run(
        "probe-agent", "--out", scene.spool, "--cgroup", scene.client.cgroup, prefix=unprivileged, status=1
    )
    assert "run as root, or with CAP_BPF" in done.stderr


def test_without_btf_it_says_what_to_do(scene):
    script = 'for dir in /sys/kernel/btf /boot /usr/lib/debug; do [ ! -d $dir ] || mount -t tmpfs none $dir; done; "$@"'
    done = programs.run(
        "probe-agent", "--out", scene.spool, "--cgroup", scene.client.cgroup, status=1,
        prefix=[*scene.client.prefix(), "unshare", "--mount", "sh", "-ec", script, "sh"],
    )
    assert "CONFIG_DEBUG_INFO_BTF" in done.stderr
