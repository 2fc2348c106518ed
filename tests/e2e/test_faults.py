"""Signals, disks, clocks and links, against the real probe (libpcap and DPDK), agent and poller at once."""
import contextlib
import ctypes
import mmap
import random
import re
import signal
import subprocess
import time
from datetime import datetime

import pytest

from lab import LabError, connect, curl, iperf3, serve_iperf3, serve_web, start_switch
from support import programs
from support.agent_scene import lab, scene  # noqa: F401 (fixtures)
from support.fleet import PROBES, Fleet, systemd

pytestmark = pytest.mark.root("runs the live lab")

ANNEX = "[site annex]\nprefixes = 10.2.0.2/32\n"


@pytest.fixture(scope="module")
def switch(lab):
    start_switch(lab)


@pytest.fixture
def fleet(lab, switch, scene, tmp_path):
    scene.serve("source")
    return Fleet(lab, tmp_path)


def download(scene, user):
    """A megabyte, to a local port that tells the user."""
    scene.run("download", port_of(scene, user), user=user)
    scene.lab.settle(0.05)


def port_of(scene, user):
    return 3 * scene.port + int(user[-1])


def assert_downloads(fleet, scene, *users):
    """Both probes have each byte that tcpdump saw of these users' downloads, and the agent names them."""
    expected = {(user,): scene.wire(f"port {port_of(scene, user)}") for user in users}
    for probe in PROBES:
        reported = programs.bytes_by("user", *fleet.inputs(probe))
        assert {user: reported.get(user) for user in expected} == expected, (probe, reported)


def assert_nothing_is_missing(fleet, scene):
    for probe in PROBES:
        answer = programs.decode(*fleet.inputs(probe))
        assert (answer["totals"]["bytes"], answer["complete"]) == (scene.wire("ip"), True), (probe, answer)
    assert [fleet.gaps(name) for name in fleet.daemons] == [[]] * 4


def assert_gaps_are_reported(fleet, cause=""):
    for probe in PROBES:
        gaps = [message for code, message in fleet.warnings(probe) if code == "gap" and cause in message]
        assert any("ny-wan" in gap for gap in gaps) and any("chi-1" in gap for gap in gaps), fleet.warnings(probe)
    assert all(fleet.gaps(name) for name in fleet.daemons)


def test_sigterm_writes_the_open_interval_and_systemd_hears_all(fleet, scene):
    with contextlib.ExitStack() as stack:
        heard = [stack.enter_context(systemd(fleet.lab.folder / f"{name}.notify")) for name in fleet.commands]
        env = [f"NOTIFY_SOCKET={fleet.lab.folder}/{{name}}.notify", "WATCHDOG_USEC=60000000"]
        with scene.captured(), fleet.running(interval="1h", env=env):
            programs.wait_until(lambda: all("WATCHDOG=1" in messages() for messages in heard), "the watchdogs")
            download(scene, "quant1")
            fleet.signal(signal.SIGTERM)
        for messages in heard:
            assert re.fullmatch("READY=1 (WATCHDOG=1 )+STOPPING=1", " ".join(messages()))
    assert_downloads(fleet, scene, "quant1")
    assert_nothing_is_missing(fleet, scene)
    assert fleet.files("poller")


def test_kill_9_costs_only_what_was_open_and_leaves_a_gap(fleet, scene):
    """Each is killed just after an interval ends, when it is handing over, encoding or writing."""
    moments = random.Random(9)
    with scene.captured():
        for user in ("quant1", "quant2"):
            with fleet.running(interval="100ms", status=-signal.SIGKILL):
                download(scene, user)
                fleet.await_all_written()
                for daemon in fleet.daemons.values():
                    time.sleep(-time.time() % 0.1 + moments.uniform(0, 0.015))
                    daemon.process.kill()
        with fleet.running():
            download(scene, "quant3")
    assert_downloads(fleet, scene, "quant1", "quant2", "quant3")
    assert_gaps_are_reported(fleet)
    assert [len(fleet.gaps(name)) for name in fleet.daemons] == [2] * 4


def remount(node, folder, mode):
    """Refused while a file is open for writing."""

    def done():
        with contextlib.suppress(LabError):
            return node.run("mount", "-o", f"remount,{mode}", folder) == ""

    programs.wait_until(done, f"{folder} to be mounted {mode}")


def fill(node, folder):
    node.shell(f"head -c 32M /dev/zero >{folder}/ballast || true")


DISK_FAULTS = {
    "No space left on device": (fill, lambda node, folder: node.run("rm", folder / "ballast")),
    "Read-only file system": (lambda *place: remount(*place, "ro"), lambda *place: remount(*place, "rw")),
}


@pytest.mark.parametrize("cause", DISK_FAULTS, ids=["full", "read-only"])
def test_a_disk_that_fails_and_comes_back(fleet, scene, cause):
    spoil, mend = DISK_FAULTS[cause]
    disks = [(node, fleet.folder / name) for name, node in fleet.nodes.items()]
    for node, folder in disks:
        node.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=16m", "none", folder)
    with scene.captured(), fleet.running():
        download(scene, "quant1")
        fleet.await_all_written()
        for disk in disks:
            spoil(*disk)
        fleet.wait_for(cause)
        download(scene, "quant2")
        for disk in disks:
            mend(*disk)
        download(scene, "quant3")
        fleet.await_reading("wan")
    assert_downloads(fleet, scene, "quant1", "quant3")
    assert_gaps_are_reported(fleet, "could not be written")
    for name in PROBES:
        assert f" {scene.wire('ip')} bytes, dropped 0 frames" in fleet.logs[name], "it stopped counting"


def test_a_lasting_fault_does_not_flood_the_log_and_fails_the_stop(fleet):
    for name, node in fleet.nodes.items():
        node.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=16m", "none", fleet.folder / name)
    with fleet.running(interval="100ms", status=1):
        for name, node in fleet.nodes.items():
            remount(node, fleet.folder / name, "ro")
        fleet.wait_for(r"(?s)(warning: [^\n]*Read-only.*){10}")
        third_end = (time.time() // 0.1 + 3) * 0.1
        programs.wait_until(lambda: time.time() > third_end, "three more intervals to end, which log nothing")
    for log in fleet.logs.values():
        assert len(re.findall("warning: .*Read-only", log)) == 10 and ": error: " in log, log


def test_a_clock_stepped_either_way(fleet, scene):
    """The second step goes back into intervals that already have batches."""
    path = fleet.folder / "offset"
    path.write_bytes(bytes(8))
    with path.open("r+b") as file:
        offset_s = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 8))
    env = [
        f"LD_PRELOAD={programs.find('libstepped_clock.so')}",
        f"STEPPED_CLOCK={path}",
        "ASAN_OPTIONS=exitcode=86:verify_asan_link_order=0",
    ]
    with scene.captured(), fleet.running(env=env):
        download(scene, "quant1")
        for steps, (user, step_s) in enumerate([("quant2", 3600), ("quant3", -1), ("quant4", -7200)], 1):
            fleet.await_batches()
            offset_s.value += step_s
            for name in ("agent", *PROBES):
                fleet.daemons[name].wait_for(f"(?s)(the clock stepped by.*){{{steps}}}")
            fleet.await_batches()
            download(scene, user)
        fleet.await_reading("wan")
    assert_downloads(fleet, scene, "quant1", "quant2", "quant3", "quant4")
    for probe in PROBES:
        assert programs.decode(*fleet.inputs(probe))["totals"]["bytes"] == scene.wire("ip")


def test_links_that_go_down_and_up(fleet, scene):
    """The cable is pulled at the far end of each daemon's interface."""
    lab = fleet.lab
    ports = [(lab.routers["ny"], "ny-1"), (lab.routers["chi"], "chi-1"), (lab.carrier, "ny-mirror")]
    with scene.captured(), fleet.running():
        download(scene, "quant1")
        for state, probe_says, poller_says in (("down", "down", "warning: link ny-wan"), ("up", "up", "answers again")):
            for node, port in ports:
                node.run("ip", "link", "set", port, state)
            for probe in PROBES:
                fleet.daemons[probe].wait_for(f"link is {probe_says}")
            fleet.daemons["poller"].wait_for(poller_says)
        download(scene, "quant2")
    assert_downloads(fleet, scene, "quant1", "quant2")
    assert_nothing_is_missing(fleet, scene)


def test_a_flow_beyond_4_gb_in_one_interval(scene):
    """Over a veth of its own with offloads, so that it takes few frames."""
    client, server, size = scene.client, scene.server, 4400 * 10**6
    connect(client, "fat", server, "fat", 1500)
    for node, address in ((client, "192.0.2.1"), (server, "192.0.2.2")):
        node.shell(f"ethtool -K fat tx on tso on gso on; ip address add {address}/24 dev fat")
    serve_iperf3(server, "svc-docs", scene.port)
    scene.interval = "1h"
    probe = ["probe-capture", "--interface", "fat", "--sample", 1, "--interval", "1h", "--out", scene.spool]
    with scene.agent(), programs.daemon(*probe, prefix=client.prefix()):
        client.run(*iperf3("192.0.2.2", "--bytes", size, "--zerocopy", port=scene.port), user="quant1")
    sent = client.counters("fat")["tx_bytes"]
    client.run("ip", "link", "delete", "fat")
    assert scene.payload("user")["quant1",][0] == pytest.approx(size, rel=0.01)
    assert programs.bytes_by("user,src", scene.spool)["quant1", "192.0.2.1"] == pytest.approx(sent, abs=1000)


def test_sighup_takes_effect_between_intervals_and_loses_nothing(fleet, scene):
    url = serve_web(scene.server, "svc-docs", fleet.lab.make_file("endless", 10**8), port=scene.port + 1)
    with scene.captured(), fleet.running():
        transfer = scene.client.start(*curl(url, "--limit-rate", "1M"), user="quant1")
        transfer.wait_while_running(lambda: scene.client.run("ss", "-Htn", "state", "established"), "connect")
        download(scene, "quant2")
        fleet.await_batches()
        text = fleet.config.read_text()
        fleet.config.write_text(text.replace("[site chi]", "[site ord]").replace("interface = wan", "interface = lo"))
        fleet.signal(signal.SIGHUP)
        fleet.wait_for("reloaded .*wanprobe.conf")
        fleet.await_batches()
        download(scene, "quant3")
        transfer.stop()
        fleet.lab.settle(0.1)
        fleet.await_reading("lo")
    assert_downloads(fleet, scene, "quant2", "quant3")
    assert_nothing_is_missing(fleet, scene)
    for probe in PROBES:
        report = programs.rows("time,dst_site", fleet.spool(probe), "--where", "src_site=ny", "--step", "200ms")
        rows = sorted((datetime.fromisoformat(when), site) for when, site in report)
        assert len({when for when, _ in rows}) == len(rows), "an interval has both sites"
        assert re.fullmatch("(chi)+(ord)+", "".join(site for _, site in rows))


ECHOES = """
import socket, sys
stream, datagrams = socket.create_connection((sys.argv[1], sys.argv[2])), socket.socket(type=socket.SOCK_DGRAM)
for line in sys.stdin:
    for _ in range(3):
        stream.sendall(bytes(int(line)))
        datagrams.sendto(bytes(int(line)), (sys.argv[1], int(sys.argv[2])))
    print("sent", line, flush=True)
"""


def test_the_agent_judges_open_sockets_by_the_new_sites(fleet, scene):
    neighbour, text = fleet.lab.hosts["chi-2"], fleet.config.read_text()
    scene.serve("sink", host=neighbour)
    scene.spool = fleet.spool("agent")
    with fleet.running("agent"):
        sender = scene.client.start(
            "/usr/bin/python3",
            "-Sc",
            ECHOES,
            neighbour.ipv4,
            scene.port,
            user="quant1",
            stdin=subprocess.PIPE,
            bufsize=0,
        )
        for reloads, (size, sites) in enumerate([(1, ANNEX), (10, ""), (100, ANNEX), (1000, "")], 1):
            sender.process.stdin.write(b"%d\n" % size)
            sender.wait_for(f"sent {size}\n")
            fleet.config.write_text(text + sites)
            fleet.signal(signal.SIGHUP)
            fleet.wait_for(f"(?s)(reloaded.*){{{reloads}}}")
            fleet.await_batches()
        sender.stop()
    assert scene.payload("user", "proto", "role") == {
        ("quant1", proto, "client"): (3 * 1010, 0) for proto in ("tcp", "udp")
    }


def test_sighup_with_a_bad_configuration_keeps_the_old(fleet, scene):
    text = fleet.config.read_text()
    changed = text.replace("[site chi]", "[site ord]").replace("interface = wan", "interface = lo")
    with scene.captured(), fleet.running():
        fleet.config.write_text("[site annex]\nprefixes = 10.3.0.0/99\n" + changed)
        fleet.signal(signal.SIGHUP)
        fleet.wait_for(re.escape(f"error: not reloaded, so the old configuration stays: {fleet.config}:2: ") + ".*/99")

        fleet.config.write_text(changed.replace("[link ny-wan]", "[link other]").replace("snmp.secrets", "absent"))
        fleet.signal(signal.SIGHUP)
        for name, complaint in {"libpcap": "unknown link", "dpdk": "unknown link", "poller": "absent"}.items():
            fleet.daemons[name].wait_for(f"not reloaded.*{complaint}")
        fleet.config.write_text(text)  # for the reports
        fleet.await_batches()
        download(scene, "quant1")
        fleet.await_reading("wan")
    assert_downloads(fleet, scene, "quant1")
    assert_nothing_is_missing(fleet, scene)
    for probe in PROBES:
        assert set(programs.rows("dst_site", fleet.spool(probe))) == {("ny",), ("chi",)}
