"""probe-agent on real traffic: its records against the known payload, and the report against the wire."""
import collections
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from lab import ACCOUNTS, serve_web
from support import programs
from support.agent_peers import SIZE
from support.agent_scene import lab, scene  # noqa: F401 (fixtures)
from support.agent_wire import assert_owners, sum_lengths, tcpdump

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")
QUANT1, QUANT2 = ACCOUNTS["quant1"], ACCOUNTS["quant2"]
PYTHON = Path("/usr/bin/python3").resolve().name
# A handshake that has an interval to itself is rightly root's, who connected or listened.
ONE_INTERVAL = "1h"
POD = "0b5f1c2e-7a41-4d3b-9c58-6e2f8a1d4b70"


@pytest.mark.parametrize("move, ipv6", [
    ("send", False), ("send", True), ("sendfile", False), ("splice_out", True), ("uring_out", False),
    ("exec_out", False), ("recv", True), ("splice_in", False), ("uring_in", True),
])
def test_whoever_moves_the_bytes_owns_them(scene, move, ipv6):
    receiving = move in ("recv", "splice_in", "uring_in")
    scene.serve("source" if receiving else "sink")
    scene.interval = ONE_INTERVAL
    with scene.agent(), scene.captured():
        scene.run("inherited", move, QUANT1, address=scene.server.ipv6 if ipv6 else None)
    remote = f"[{scene.server.ipv6}]" if ipv6 else scene.server.ipv4
    assert scene.payload("user", "role", "remote") == {
        ("quant1", "client", f"{remote}:{scene.port}"): (0, SIZE) if receiving else (SIZE, 0)
    }
    scene.assert_all_goes_to(user="quant1", program="head" if move == "exec_out" else PYTHON)


def test_a_socket_passed_over_a_unix_socket(scene):
    scene.serve("sink")
    scene.interval = ONE_INTERVAL
    with scene.agent(), scene.captured():
        scene.run("passed", QUANT2)
    assert scene.payload("user") == {("quant2",): (SIZE, 0)}
    scene.assert_all_goes_to(user="quant2")


def test_users_who_take_turns_on_one_socket(scene):
    scene.serve("sink")
    scene.interval = ONE_INTERVAL
    with scene.agent(), scene.captured():
        scene.run("shared", QUANT1, QUANT2)
    assert scene.payload("user") == {("quant1",): (150_000, 0), ("quant2",): (50_000, 0)}
    shares = {("quant1",): scene.wire() * 0.75, ("quant2",): scene.wire() * 0.25}
    assert scene.report("user") == pytest.approx(shares, abs=2)


def test_bytes_that_wait_in_the_buffer_stay_their_senders(scene):
    """They leave intervals after they were queued, and in the one where another user sends."""
    server = scene.serve("gated_sink", stdin=subprocess.PIPE)
    with scene.agent(), scene.captured():
        client = scene.start("queued", QUANT1, QUANT2, stdin=subprocess.PIPE)
        client.wait_for("waiting")
        scene.await_batches(3)
        client.process.stdin.close()
        client.wait_for("queued")
        server.process.stdin.close()
        client.wait()
    assert scene.payload("user") == {("quant1",): (SIZE, 0), ("quant2",): (SIZE // 10, 0)}
    reported = scene.report("user", f"dport={scene.port}")
    assert sum(reported.values()) == scene.wire(f"dst port {scene.port}")
    # Headers and repeats are shared by payload, interval by interval.
    assert reported[("quant2",)] == pytest.approx(sum(reported.values()) / 11, rel=0.1)


@pytest.mark.parametrize("listens_first", [False, True], ids=["new", "older"])
def test_the_child_of_a_root_listener(scene, listens_first):
    """The listener is dual-stack, so the addresses are v4-mapped."""
    if listens_first:
        scene.serve("forking_source", QUANT2, user=None)
    scene.interval = ONE_INTERVAL
    with scene.agent(host=scene.server), scene.captured():
        if not listens_first:
            scene.serve("forking_source", QUANT2, user=None)
        scene.run("inherited", "recv", QUANT1)
    assert scene.payload("user", "role", "local") == {
        ("quant2", "server", f"{scene.server.ipv4}:{scene.port}"): (SIZE, 0)
    }
    scene.assert_all_goes_to(user="quant2", basis="server")


@pytest.mark.parametrize("side", ["client", "server"])
def test_scp_from_sshd(scene, side):
    file, key = scene.lab.make_file("dataset", 20 * SIZE), scene.client.home("quant1") / f"key-{side}"
    scene.client.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key, user="quant1")
    key.parent.chmod(0o755)
    prepare = 'mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd; install -m600 "$0" /run/key; exec "$@"'
    scene.server.serve(
        scene.port, "unshare", "--mount", "sh", "-ec", prepare, key,
        "/usr/sbin/sshd", "-De", "-f/dev/null", "-h/run/key", f"-p{scene.port}", "-oStrictModes=no",
        f"-oAuthorizedKeysFile={key}.pub", "-oSubsystem=sftp internal-sftp",
    )
    scene.interval = ONE_INTERVAL
    with scene.agent(host=getattr(scene, side)), scene.captured():
        scene.client.run(
            "scp", "-F/dev/null", f"-i{key}", f"-P{scene.port}", "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=/dev/null", f"quant2@{scene.server.ipv4}:{file}", ".", user="quant1",
        )
    if side == "client":
        scene.assert_all_goes_to(user="quant1", program="ssh", parent="scp")
        return
    # Until the login, the greeting is root's and the key exchange is the `sshd` account's.
    reported = scene.report("user,program", f"sport={scene.port}")
    assert set(reported) == {("quant2", "sshd"), ("root", "sshd"), ("sshd", "sshd")}
    assert reported["quant2", "sshd"] > 0.999 * scene.wire(f"src port {scene.port}")


def test_servers_that_share_a_port(scene):
    users = {ACCOUNTS[user]: user for user in ("quant1", "quant2")}
    for uid in users:
        scene.server.start(*scene.peers, "reuseport_source", scene.port, uid).wait_for("listening")
    scene.interval = ONE_INTERVAL
    with scene.agent(host=scene.server), scene.captured():
        answers = scene.run("ask_who", 40)
    ports = collections.defaultdict(list)
    for port, uid in map(str.split, answers.splitlines()):
        ports[users[int(uid)],].append(f"port {port}")
    assert len(ports) == 2
    assert_owners(scene.report("user"), {user: scene.wire(" or ".join(own)) for user, own in ports.items()})


@pytest.mark.parametrize("intervals_between", [0, 3], ids=["same-interval", "later-interval"])
def test_a_tuple_reused_by_another_user(scene, intervals_between):
    scene.serve("source")
    scene.interval = "200ms" if intervals_between else ONE_INTERVAL
    with scene.agent(), scene.captured():
        scene.run("download", 30000, user="quant1")
        scene.await_batches(intervals_between)
        scene.run("download", 30000, user="quant2")
    listing = tcpdump(scene.capture.path, f"port {scene.port}", "-nnet")
    second = listing.rindex("\n", 0, listing.rindex("Flags [S],"))
    expected = {("quant1",): sum_lengths(listing[:second]), ("quant2",): sum_lengths(listing[second:])}
    if not intervals_between:
        # Within an interval the two share by payload, whatever ACKs and repeats each had.
        expected = dict.fromkeys(expected, sum(expected.values()) / 2)
    assert scene.report("user") == pytest.approx(expected, abs=0 if intervals_between else 2)


def test_processes_that_live_a_millisecond(scene):
    scene.serve("sink")
    with scene.agent(), scene.captured():
        scene.run("brief", 100, QUANT1, QUANT2)
    assert_owners(scene.report("user,script"), {
        ("quant1", "agent_peers.py"): scene.wire("portrange 20000-20999"),
        ("quant2", "agent_peers.py"): scene.wire("portrange 21000-21999"),
    })


def test_sendmmsg(scene):
    scene.serve("handed_reader", QUANT2, user=None)
    with scene.agent(), scene.captured():
        scene.run("send_many", QUANT1)
    assert scene.payload("user") == {("quant1",): (50_000, 0)}
    scene.assert_all_goes_to(user="quant1")


def test_a_send_that_has_not_returned_is_named(scene):
    scene.serve("gated_sink", stdin=subprocess.PIPE)
    with scene.agent():
        sender = scene.start("blocked", QUANT1)
        sender.wait_while_running(
            lambda: any(scene.spool.glob("*.pb.zst")) and scene.payload("user").get(("quant1",)), "block"
        )
        timers = "ss", "-Htno", f"dport = :{scene.port}"
        programs.wait_until(lambda: "persist" in scene.client.run(*timers), "the window to close")
        scene.lab.settle(0.1)
        # Only probes of the closed window cross now.
        with scene.captured():
            before = scene.lab.routers["ny"].counters("wan")
            programs.wait_until(lambda: scene.lab.routers["ny"].counters("wan") != before, "a probe")
        programs.wait_until(lambda: set(scene.report("user")) == {("quant1",)}, "a live answer")
    os.killpg(sender.pid, signal.SIGKILL)
    assert scene.payload("user")[("root",)] == (5, 0)
    scene.assert_all_goes_to(user="quant1")


@pytest.mark.parametrize("move, sent", [("send", SIZE), ("nothing", 0)])
def test_a_connection_older_than_the_agent(scene, move, sent):
    scene.serve("sink")
    client = scene.start("older", move, user="quant1", stdin=subprocess.PIPE)
    client.wait_for("waiting")
    with scene.agent(), scene.captured():
        client.process.stdin.close()
        client.wait()
    records = scene.records()
    assert {(record["user"], record["pid"], record["script"]) for record in records} == {
        ("quant1", client.pid, "agent_peers.py")
    }
    assert sum(record["sent"] for record in records) == sent
    scene.assert_all_goes_to(user="quant1")


@pytest.mark.parametrize("ipv6", [False, True])
def test_a_closed_connection_is_owned_until_the_peer_closes(scene, ipv6):
    scene.serve("gated_sink", stdin=subprocess.PIPE)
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
    with scene.agent(), scene.agent(host=scene.server), scene.captured():
        scene.client.run(*scene.peers, "datagrams", scene.port, "wait", *addresses, user="quant1")
    assert scene.payload("host", "user", "role") == {
        ("chi-1", "quant1", "client"): (3000, 3000), ("ny-1", "svc-docs", "server"): (1000, 1000)
    }
    assert {(1000, 1000), (2000, 2000)} == set(scene.payload("remote").values())
    scene.assert_all_goes_to(user="quant1")


def test_datagrams_belong_to_their_reader(scene):
    scene.interval = ONE_INTERVAL
    with scene.agent(host=scene.server), scene.captured():
        scene.serve("handed_reader", QUANT2, user=None)
        scene.client.run(*scene.peers, "datagrams", scene.port, "go", scene.server.ipv4)
        programs.wait_until(
            lambda: scene.server.run("ss", "-Hlnu", f"sport = :{scene.port}").split()[1] == "0", "the reads"
        )
    assert scene.payload("user", "role") == {("quant2", "server"): (0, 1000)}
    scene.assert_all_goes_to(user="quant2")


@pytest.mark.parametrize("ipv6", [False, True])
def test_ping(scene, ipv6):
    scene.client.shell("echo 0 2147483647 >/proc/sys/net/ipv4/ping_group_range")
    with scene.agent(), scene.captured():
        scene.client.run("ping", "-c1", "-s100", scene.server.ipv6 if ipv6 else scene.server.ipv4, user="quant1")
    scene.port = 0
    assert scene.payload("user", "program", "role") == {("quant1", "ping", "client"): (100, 100)}
    reported = scene.report("user", f"proto={58 if ipv6 else 1}")
    assert_owners(reported, {("quant1",): scene.wire("icmp6" if ipv6 else "icmp")})


@pytest.mark.parametrize("cgroup, job", [
    ("slurmstepd.scope/job_88123/step_0/user/task_0", "slurm:88123"),
    ("node7_slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0", "slurm:s5K1KKYAYG5D00"),
    (f"kubepods-burstable-pod{POD.replace('-', '_')}.slice/cri-containerd-{'c' * 64}.scope", f"k8s:{POD}"),
    (f"docker-{'d' * 64}.scope", f"docker:{'d' * 12}"),
    ("system.slice/backup.service", "systemd:backup.service"),
], ids=["slurm", "slurm-26", "kubernetes", "docker", "systemd"])
def test_names_of_a_job_whose_user_has_none(scene, cgroup, job):
    scene.serve("sink")
    with scene.agent(), scene.captured():
        scene.run("upload", user=54321, cgroup=cgroup)
    scene.assert_all_goes_to(user="54321", program=PYTHON, script="agent_peers.py", job=job)


def test_the_login_behind_root_and_a_long_program_name(scene):
    """pam_loginuid sets the login user like this, and sudo leaves it."""
    program = shutil.copy("/usr/bin/curl", scene.lab.folder / "fetch-the-market-data-archive")
    url = serve_web(scene.server, "svc-docs", scene.lab.make_file("page", SIZE), scene.port)
    with scene.agent(), scene.agent(host=scene.server), scene.captured():
        scene.client.shell(f"echo {QUANT2} >/proc/self/loginuid; {program} -sfo /dev/null -u me:hunter2 {url}")
    scene.assert_all_goes_to(user="quant2", program="fetch-the-market-data-archive", peer_user="svc-docs")
    assert {record.get("script") for record in scene.records()} == {None, "-m http.server"}
    batches = subprocess.run(["zstd", "-dc", *scene.spool.glob("*.pb.zst")], capture_output=True, check=True).stdout
    assert b"hunter2" not in batches and b"http.server" in batches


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


def test_a_stalled_agent_still_writes_each_interval(scene):
    scene.serve("sink")
    with scene.agent() as agent:
        agent.process.send_signal(signal.SIGSTOP)
        scene.run("older", "send", user="quant1")
        fifth_end = (time.time() // 0.2 + 5) * 0.2
        programs.wait_until(lambda: time.time() > fifth_end, "five intervals to end")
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
