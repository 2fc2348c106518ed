"""--spread: one DPDK queue's frames, metered by several lcores."""
import os
import re
import signal

import pytest

from support import programs
from support.packets import EPOCH, Layer, ethernet, ipv4, ipv6, tcp, udp, write_pcap
from support.spool_totals import spool_totals
from support.wire import Wire

# Three lcores, on however few CPUs there are.
CPUS = ",".join(map(str, sorted(os.sched_getaffinity(0))))
EAL = f"--no-pci --no-telemetry --no-huge -m 256 --no-shconf --lcores (0-2)@({CPUS})"
MORE_FRAGMENTS = 0x2000
SMALL = ethernet(ipv4("10.1.0.1", "10.2.0.1", udp(5, 6, bytes(200))))
needs_root = pytest.mark.root("makes network namespaces, and captures in them")


@pytest.fixture
def wire(tmp_path):
    with Wire.laid(tmp_path / "spool") as laid:
        yield laid


def erspan(frame):
    header = bytes.fromhex("100088be 00000001 10000001 00000000")
    return ethernet(ipv4("192.0.2.1", "192.0.2.2", Layer(47, header + frame)))


def looped(tmp_path, frames):
    path = write_pcap(tmp_path / "looped.pcap", [(EPOCH, frame) for frame in frames])
    return ["--dpdk", f"{EAL} --vdev net_pcap0,rx_pcap={path},infinite_rx=1", "--out", tmp_path / "spool"]


def link_config(tmp_path, *settings):
    (tmp_path / "link.conf").write_text("\n".join(["[site ny]", "prefixes = 10.1.0.0/16, fd00:1::/32", "[link wan]",
                                                   "site = ny", *settings, ""]))
    return "--config", tmp_path / "link.conf"


def fragments(src, dst, whole, ident):
    cuts = (whole[:80], MORE_FRAGMENTS), (whole[80:], 10)
    return [ipv4(src, dst, part, proto=whole.number, ident=ident, fragment=field) for part, field in cuts]


@needs_root
def test_copies_and_fragments_meet_on_one_lcore(wire, tmp_path):
    """Each frame has a copy that was routed, and small mbufs put its headers in pieces."""
    sent, expected = [], {}
    for host in range(1, 41):
        near, far, near6 = f"10.1.0.{host}", f"10.2.{host}.1", f"fd00:1::{host}"
        tunnel = udp(50000, 4789, b"\x08" + bytes(7) + ethernet(ipv4(near, far, tcp(3, 4, bytes(200)))))
        flows = {
            (near, 1): fragments(near, far, udp(1, 2, bytes(300)), host),
            (near, 3): fragments("10.1.9.9", "10.2.9.9", tunnel, host),
            (near6, 5): [ipv6(near6, "fd00:2::1", tcp(5, 6, bytes(90), seq=host))],
        }
        for key, packets in flows.items():
            expected[key] = sum(len(ethernet(packet)) for packet in packets)
            sent += [erspan(ethernet(packet, src=f"02:00:00:00:00:0{hop}")) for packet in packets for hop in (1, 3)]
    config = link_config(tmp_path, "mirror = erspan", "duplicates = drop")
    port = f"{EAL} --vdev net_pcap0,rx_iface=mirror"
    with wire.probe("--dpdk", port, "--spread", 3, "--mbuf-size", 256, *config) as probe:
        assert "1 queue) on lcores 1,2,0" in probe.log
        wire.send(sent)
    assert programs.bytes_by("src,sport", wire.spool) == expected


@needs_root
def test_metered_and_dropped_frames_are_all_that_was_sent(wire):
    with wire.probe("--dpdk", f"{EAL} --vdev net_af_packet0,iface=mirror", "--spread", 2) as probe:
        probe.process.send_signal(signal.SIGSTOP)
        wire.send([SMALL], 20000)
        probe.process.send_signal(signal.SIGCONT)
    link = spool_totals(wire.spool)
    assert link["dropped_frames"] > 0 and link["frames"] + link["dropped_frames"] == 20000


def test_a_tunnel_of_many_hosts_is_shared_out(tmp_path):
    """Each lcore has room for a third of --max-flows, so all hosts fit only if two of them meter."""
    hosts = [f"10.1.{i // 250}.{i % 250}" for i in range(500)]
    frames = [erspan(ethernet(ipv4(host, "10.2.0.1", udp(5, 6, bytes(30))))) for host in hosts]
    options = "--spread", 3, "--max-flows", 900, "--interval", "1h", "--duration", "500ms"
    log = programs.run("probe-capture", *looped(tmp_path, frames), *options).stderr
    rows = programs.rows("src", tmp_path / "spool")
    assert len(rows) == 500 and (None,) not in rows
    packets = [row["packets"] for row in rows.values()]
    assert max(packets) - min(packets) <= 1
    assert sum(packets) == int(re.findall(r"received (\d+) frames", log)[0])
    assert "in spite of" not in log


def test_a_polling_lcore_that_leaves_all_metering_to_one_other_is_not_lopsided(tmp_path):
    frames = [ethernet(ipv4(f"10.1.0.{host}", "10.2.0.1", udp(5, 6, bytes(30)))) for host in range(1, 200)]
    log = programs.run("probe-capture", *looped(tmp_path, frames), "--spread", 2, "--duration", "500ms").stderr
    assert len(programs.rows("src", tmp_path / "spool")) == len(frames) and "in spite of" not in log


def test_one_pair_of_hosts_cannot_be_shared_and_is_reported(tmp_path):
    hosts = "10.1.0.1", "10.2.0.1"
    frames = [ethernet(ipv4(*hosts[::way], udp(port, 6, bytes(30)))) for port in range(1, 50) for way in (1, -1)]
    with programs.daemon("probe-capture", *looped(tmp_path, frames), "--spread", 3) as probe:
        probe.wait_for("one lcore meters 100% of the frames in spite of --spread")


@pytest.mark.parametrize("devices, spread, status, message", [
    ("--vdev net_null0 --vdev net_null1", 2, 1, "--spread 2 needs 4 lcores for 2 queues, and has 3"),
    ("--vdev net_pcap0,rx_pcap=a.pcap", 2, 1, "--spread is for live ports"),
    ("--vdev net_null0", 1, 2, "--spread"),
])
def test_refusals(devices, spread, status, message, tmp_path):
    write_pcap(tmp_path / "a.pcap", [(EPOCH, SMALL)])
    options = "--dpdk", f"{EAL} {devices}", "--spread", spread, "--out", "spool"
    assert message in programs.run("probe-capture", *options, status=status, cwd=tmp_path).stderr
