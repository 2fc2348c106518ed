"""probe-capture on a veth between two network namespaces: through libpcap, net_af_packet and net_pcap."""
import re
import signal
import subprocess

import pytest

from lab.network import connect
from support import packets, programs
from support.packets import frame, tcp, udp
from support.spool_totals import spool_totals
from support.wire import Wire, wait_until_up

pytestmark = pytest.mark.root("makes network namespaces, and captures in them")

EAL = "--no-pci --no-telemetry --no-huge -m 256 --no-shconf"
SOURCES = {
    "libpcap": ["--interface", "mirror"],
    "af_packet": ["--dpdk", f"{EAL} --vdev net_af_packet0,iface=mirror"],
    "af_packet-2-queues": ["--dpdk", f"{EAL} --vdev net_af_packet0,iface=mirror,qpairs=2"],
    "net_pcap": ["--dpdk", f"{EAL} --vdev net_pcap0,rx_iface=mirror"],
}
every_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
SMALL = frame("10.1.0.1", "10.2.0.1", udp(5, 6), 300)


@pytest.fixture
def wire(tmp_path):
    with Wire.laid(tmp_path / "spool") as laid:
        yield laid


@every_source
def test_mirror_is_counted_to_the_byte(source, wire):
    multicast = packets.ethernet(packets.ip("10.1.0.5", "239.1.1.1", udp(7, 8, bytes(100))), dst="01:00:5e:01:01:01")
    frames = {
        ("10.1.0.1", None): SMALL,
        ("10.1.0.2", None): frame("10.1.0.2", "10.2.0.1", tcp(40000, 80), 9014),
        ("10.1.0.3", 7): frame("10.1.0.3", "10.2.0.1", tcp(40000, 80), 9018, vlans=[7]),
        ("10.1.0.4", None): frame("10.1.0.4", "10.2.0.1", tcp(40000, 80)).ljust(60, b"\0"),
        ("10.1.0.5", None): multicast,
        ("fd00:1::1", 9): frame("fd00:1::1", "fd00:2::1", udp(5, 6), 1990, vlans=[9]),
    }
    with wire.probe(*source) as probe:
        assert re.search(r"promiscuity [1-9].*allmulti [1-9]", wire.box.run("ip", "-d", "-o", "link", "show", "mirror"))
        wire.send(frames.values(), 10)
        wire.send([SMALL], node=wire.box, interface="mirror")
        assert "ethtool" not in probe.log
    assert programs.bytes_by("src,vlan", wire.spool) == {key: 10 * len(data) for key, data in frames.items()}
    assert "promiscuity 0" in wire.box.run("ip", "-d", "link", "show", "mirror")


@pytest.mark.parametrize("name", ["libpcap", "af_packet"])
@pytest.mark.parametrize("address, outgoing, frames", [(True, "auto", 3), (True, "ignore", 1), (False, "count", 3)])
def test_outgoing_frames(name, address, outgoing, frames, wire):
    if address:
        wire.box.run("ip", "address", "add", "192.0.2.1/24", "dev", "mirror")
    with wire.probe(*SOURCES[name], "--outgoing", outgoing):
        wire.send([SMALL])
        wire.send([SMALL], 2, wire.box, "mirror")
    assert spool_totals(wire.spool)["frames"] == frames


@every_source
def test_metered_and_dropped_frames_are_all_that_was_sent(source, wire):
    sent = 300000 if source is SOURCES["libpcap"] else 40000
    with wire.probe(*source) as probe:
        probe.process.send_signal(signal.SIGSTOP)
        wire.send([SMALL], sent)
        probe.process.send_signal(signal.SIGCONT)
    link = spool_totals(wire.spool)
    assert link["frames"] > 0 and link["dropped_frames"] > 0
    assert link["frames"] + link["dropped_frames"] == sent
    answer = programs.decode(wire.spool, status=None)
    assert not answer["complete"] and "dropped-frames" in [warning["code"] for warning in answer["warnings"]]
    assert (answer["totals"]["packets"], answer["totals"]["error"]) == (link["frames"], 0)


@every_source
def test_link_goes_down_and_up(source, wire):
    with wire.probe(*source) as probe:
        wire.send([SMALL], 5)
        wire.box.run("ip", "link", "set", "mirror", "down")
        probe.wait_for("mirror: link is down")
        wire.box.run("ip", "link", "set", "mirror", "up")
        probe.wait_for("mirror: link is up")
        wait_until_up(wire.switch, "port")
        wire.send([SMALL], 7)
    assert spool_totals(wire.spool)["frames"] == 12


@pytest.mark.parametrize("name", ["libpcap", "af_packet"])
def test_removed_interface_is_an_error(name, wire):
    with wire.probe(*SOURCES[name], status=1) as probe:
        wire.send([SMALL], 5)
        wire.box.run("ip", "link", "delete", "mirror")
        probe.process.wait(60)
        assert "mirror: the interface is gone" in probe.log
    assert spool_totals(wire.spool)["frames"] == 5


def test_two_interfaces_and_an_offload_warning(wire):
    connect(wire.switch, "port2", wire.box, "mirror2", 1500)
    wait_until_up(wire.switch, "port2")
    wire.box.run("ethtool", "-K", "mirror2", "gro", "on")
    with wire.probe("--interface", "mirror", "--interface", "mirror2") as probe:
        wire.send([SMALL], 3)
        wire.send([SMALL], 4, interface="port2")
        assert re.findall("ethtool.*", probe.log) == ["ethtool -K mirror2 gro off"]
        assert re.findall("ip link set.*", probe.log) == ["ip link set mirror2 mtu 9000"]
    assert spool_totals(wire.spool)["frames"] == 7


@pytest.mark.parametrize("name", ["libpcap", "af_packet"])
def test_frames_that_the_nic_drops_for_their_length_are_counted(name, wire, tmp_path):
    """A veth has no such count, so the test lends it one."""
    counter = tmp_path / "net/mirror/statistics/rx_length_errors"
    counter.parent.mkdir(parents=True)
    counter.write_text("40\n")
    lend = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /sys/class/net; exec "$@"', tmp_path / "net"]
    prefix = [*wire.box.prefix(), *lend]
    with programs.daemon("probe-capture", *SOURCES[name], "--out", wire.spool, prefix=prefix) as probe:
        counter.write_text("43\n")
        probe.wait_for("raise its MTU")
    assert spool_totals(wire.spool)["dropped_frames"] == 3


@pytest.mark.parametrize("names, message", [
    (["nope"], 'no interface "nope"'), (["mirror", "mirror"], "given twice"), (["spare"], "ip link set spare up"),
])
def test_unusable_interface(names, message, wire):
    wire.box.run("ip", "link", "add", "name", "spare", "type", "veth")
    options = [f"--interface={name}" for name in names]
    done = programs.run("probe-capture", *options, "--out", wire.spool, prefix=wire.box.prefix(), status=1)
    assert message in done.stderr


def test_other_drivers_are_set_up_as_a_nic(wire):
    """net_tap has RSS and a link state, no jumbo frames, and no count of its drops."""
    wire.box.shell("echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6")
    frames = [frame("10.1.0.1", "10.2.0.1", udp(port, 6), 1514) for port in range(1, 51)]
    with wire.probe("--dpdk", f"{EAL} --vdev net_tap0,iface=tap", "--queues", 2) as probe:
        wire.send(frames, node=wire.box, interface="tap")
        for message in ("link is up", "will miss jumbo frames", "does not report drops", "(net_tap, 2 queues)"):
            assert message in probe.log
    assert spool_totals(wire.spool)["bytes"] == 50 * 1514


@pytest.mark.parametrize("name", ["libpcap", "af_packet-2-queues"])
def test_a_survey_of_a_port(name, wire):
    frames = [frame("10.1.0.1", "10.2.0.1", udp(port, 6), 100) + bytes(16) for port in range(1, 41)]
    command = programs.command("probe-capture", "--survey", *SOURCES[name], prefix=wire.box.prefix())
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                          env=programs.environment(None)) as probe:
        assert any("ready" in line for line in probe.stderr)
        wire.send(frames)
        probe.terminate()
        told, log = probe.communicate(timeout=60)
    assert probe.returncode == 0 and "40 frames" in told and "trailer_bytes = 16" in told, log
    assert "only one" in told and ("Queues" in told) == ("queues" in name)
