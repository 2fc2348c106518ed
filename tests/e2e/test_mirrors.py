"""Encapsulations, link types, a mirror's quirks, and captures as people bring them."""
import random
import struct
import subprocess
from collections import Counter

import pytest
from support.packets import EPOCH, Layer, arp, ethernet, ip, ipv4, ipv6, tcp, udp, write_pcap
from support.programs import bytes_by, decode, run

A, B, TUPLE = "10.1.0.1", "10.2.0.1", "src,dst,proto,sport,dport"
INNER, FLOW = ip(A, B, tcp(40000, 80, b"x" * 30)), (A, B, 6, 40000, 80)
PARTS = "attributed", "unattributed", "local", "non_ip", "malformed", "duplicate"
h = bytes.fromhex


def v4(payload, **fields):
    return ipv4("192.0.2.1", "192.0.2.2", payload, **fields)


def v6(payload):
    return ipv6("2001:db8::1", "2001:db8::2", payload)


def typed(packet):
    return struct.pack("!H", packet.number) + packet


def bare(packet):
    return Layer(4 if packet.number == 0x0800 else 41, packet)


def erspan(frame, **fields):
    return v4(Layer(47, h("100088be 00000001 10000001 00000000") + frame), **fields)


TUNNELS = {
    "ip-in-ipv4": lambda p: v4(bare(p)),
    "ip-in-ipv6": lambda p: v6(bare(p)),
    "ipv4-options": lambda p: v4(bare(p), options=h("01010100")),
    "srv6": lambda p: v6(Layer(43, bytes([bare(p).number, 2, 4]) + bytes(21) + p)),
    "gre": lambda p: v4(Layer(47, h("b000") + typed(p)[:2] + bytes(12) + p)),
    "erspan-1": lambda p: v4(Layer(47, h("000088be") + ethernet(p))),
    "erspan-2": lambda p: erspan(ethernet(p)),
    "erspan-3": lambda p: v4(Layer(47, h("100022eb 00000001 20000001 00000000 00000001") + bytes(8) + ethernet(p))),
    "vxlan": lambda p: v4(udp(50000, 4789, h("08000000 00000700") + ethernet(p))),
    "geneve": lambda p: v6(udp(50000, 6081, h("01006558 00000700 00000000") + ethernet(p))),
}
FRAMINGS = {
    "vlan": lambda p: ethernet(p, vlans=[7]),
    "qinq": lambda p: ethernet(p, vlans=[(0x88A8, 1), (0x9100, 2), 3]),
    "mpls": lambda p: ethernet(h("00010040 00011140") + p, 0x8847),
    "pseudowire": lambda p: ethernet(h("00011140") + ethernet(p), 0x8847),
    "pseudowire-control-word": lambda p: ethernet(h("00011140 00000000") + ethernet(p), 0x8847),
    "pppoe": lambda p: ethernet(h("11000001") + struct.pack("!HH", len(p) + 2, 0x21 if p[0] < 0x60 else 0x57) + p,
                                0x8864),
    "snap": lambda p: ethernet(h("aaaa03000000") + typed(p), 100),
    "signed-macsec": lambda p: ethernet(bytes(6) + typed(p) + bytes(16), 0x88E5),
    "padding": lambda p: ethernet(p) + bytes(9),
}
CASES = {
    **{name: (1, ethernet(wrap(INNER))) for name, wrap in TUNNELS.items()},
    **{name: (1, wrap(INNER)) for name, wrap in FRAMINGS.items()},
    "tso": (1, ethernet(INNER[:2] + bytes(2) + INNER[4:], 0x0800)),
    "null": (0, h("02000000") + INNER), "ppp": (9, h("ff030021") + INNER), "raw": (101, INNER),
    "cisco-hdlc": (104, h("0f00") + typed(INNER)), "sll": (113, bytes(14) + typed(INNER)),
    "sll2": (276, h("0800") + bytes(18) + INNER),
}


@pytest.fixture
def link(tmp_path):
    """The arguments for frames that are `gap` seconds apart, on a link with these settings."""
    def arguments(frames, settings="", gap=1e-5, name="a.pcap", start=0, **options):
        (tmp_path / "conf").write_text(f"[link wan]\n{settings}\n")
        timed = [(EPOCH + start + i * gap, frame) for i, frame in enumerate(frames)]
        return write_pcap(tmp_path / name, timed, **options), "--config", tmp_path / "conf"
    return arguments


def ledger(*arguments, **options):
    figures, = decode("ledger", *arguments, **options)["links"]
    assert sum(figures[part] for part in PARTS) == figures["bytes"]
    return figures


def codes(*arguments):
    return [warning["code"] for warning in decode(*arguments)["warnings"]]


def segments(count, ttl=64, **fields):
    return [ethernet(ip(A, B, tcp(1, 2, b"x", seq=i + 1), ttl=ttl), **fields) for i in range(count)]


@pytest.mark.parametrize("name", CASES)
def test_the_inner_flow_is_found(link, name):
    linktype, frame = CASES[name]
    assert bytes_by(TUPLE, *link([frame], linktype=linktype)) == {FLOW: len(frame)}


def test_random_stacks_give_the_inner_flow_and_a_whole_ledger(link):
    rng, frames, expected = random.Random(5), [], Counter()
    for port in range(1, 2000):
        ends = rng.choice([(A, B), ("fd00:1::1", "fd00:2::1")])
        proto = rng.choice([6, 17, 132])
        packet = ip(*ends, Layer(proto, tcp(port, 80, bytes(rng.randrange(99)))))
        for wrap in rng.choices(list(TUNNELS.values()), k=rng.randrange(5)):
            packet = wrap(packet)
        frames.append(rng.choice(list(FRAMINGS.values()))(packet))
        expected[(*ends, proto, port, 80)] += len(frames[-1])
    assert bytes_by(TUPLE, *link(frames)) == expected
    frames += [frame[:rng.randrange(1, len(frame))] for frame in frames] + [arp()]
    assert ledger(*link(frames, "duplicates = drop"))["bytes"] == sum(map(len, frames))


def test_nesting_has_a_limit(link):
    fits, too_deep = (ethernet(INNER, vlans=[1] * tags) for tags in (29, 30))
    assert ledger(*link([fits, too_deep]))["malformed"] == len(too_deep)


def test_fragments_of_a_tunnel_packet_join_the_inner_flow(link):
    whole = TUNNELS["vxlan"](INNER)[20:]
    first, later = (ethernet(v4(part, proto=17, ident=9, fragment=at)) for part, at in
                    [(whole[:80], 0x2000), (whole[80:], 10)])
    assert bytes_by(TUPLE, *link([later, first, later])) == {
        FLOW: len(first + later), ("192.0.2.1", "192.0.2.2", 17, 0, 0): len(later)}


def test_esp_is_encrypted_and_ike_is_not(link):
    esp, nat, ike = (ethernet(v4(p)) for p in (Layer(50, b"e" * 9), udp(4500, 9, b"e" * 9), udp(4500, 9, bytes(9))))
    assert ledger(*link([esp, nat, ike]))["reasons"]["encrypted"] == len(esp + nat)


def test_tunnel_ports_can_be_set(link):
    frame = ethernet(v4(udp(50000, 9999, bytes(8) + ethernet(INNER))))
    assert bytes_by(TUPLE, *link([frame], "vxlan_ports = 9999")) == {FLOW: len(frame)}


def test_erspan_delivery_counts_the_mirrored_frame_even_if_truncated(link):
    frame = ethernet(INNER)
    arrived = [ethernet(erspan(frame)), ethernet(erspan(frame[:60])), arp()]
    assert ledger(*link(arrived, "mirror = erspan"))["bytes"] == 2 * len(frame)
    assert "not-erspan" in codes(*link(segments(30), "mirror = erspan"))


def test_fcs_is_not_counted(link):
    assert ledger(*link([arp() + bytes(4)], "frames_have_fcs = yes"))["bytes"] == 60


@pytest.mark.parametrize("change", [{}, {"ttl": 63, "vlans": [9], "src": "02:00:00:00:00:09"}])
def test_copies_are_dropped_or_warned_of(link, tmp_path, change):
    copies = segments(30, **change)
    frames = [frame for pair in zip(segments(30), copies) for frame in pair]
    assert ledger(*link(frames, "duplicates = drop"))["duplicate"] == sum(map(len, copies))
    assert codes(*link(frames)) == ["duplicate-frames"]
    assert "duplicates = drop" in run("probe-capture", "--read", *link(frames), "--out", tmp_path / "spool").stderr


def test_retransmissions_and_duplicate_acks_are_no_copies(link):
    frames = segments(200) * 2 + [ethernet(ip(B, A, tcp(2, 1)))] * 99
    assert ledger(*link(frames, "duplicates = drop"))["duplicate"] == 0
    assert codes(*link(frames)) == []


def test_the_routers_mac_gives_a_direction(link):
    router = "00:1c:73:aa:bb:01"
    out, back = ethernet(INNER, dst=router), ethernet(ip(B, A, tcp(80, 40000)), src=router)
    ways = ledger(*link([out, back, ethernet(bytes(46), 0x0806, src=router)], "router_mac = 001C.73aa.bb01"))
    assert [ways["directions"][way]["bytes"] for way in ("out", "in")] == [len(out), len(back) + 60]


def test_a_taps_two_files_both_count(link):
    rx, tx = (link(segments(9), name=name)[0] for name in ("rx", "tx"))
    assert ledger(f"wan@rx={rx}", f"wan@tx={tx}")["frames"] == 18


def test_rotated_files_may_overlap_a_little(link):
    files = [link(segments(9), gap=0.1, name=str(start), start=start)[0] for start in (0, 0.79999)]
    assert ledger(*files)["frames"] == 18
    for file in files:
        run("probe-capture", "--read", file, "--out", f"{file}.spool")
    assert ledger(*(f"{file}.spool" for file in files))["frames"] == 18


def test_a_file_that_is_being_written_is_not_damaged(link):
    path = link(segments(9))[0]
    with open(path, "ab", buffering=0) as writer:
        writer.write(bytes(5))
        assert ledger(path)["frames"] == 9
    assert "cut short" in run("probe-decode", path, "--format", "json", status=1).stdout


@pytest.mark.parametrize("packer", ["gzip", "zstd"])
def test_a_compressed_capture_in_a_pipe(link, packer):
    path = link([arp() + random.Random(i).randbytes(1000) for i in range(400)])[0]
    with subprocess.Popen([packer, "-c", path], stdout=subprocess.PIPE) as pipe:
        assert ledger("-", stdin=pipe.stdout)["frames"] == 400


@pytest.mark.parametrize("answers", [0, 1])
def test_a_live_probe_logs_a_one_way_mirror(link, tmp_path, answers):
    back = ethernet(ip(B, A, tcp(2, 1)), src="02:00:00:00:00:02", dst="02:00:00:00:00:01")
    path, *config = link(segments(9) + [back] * answers, "router_mac = 02:00:00:00:00:02")
    eal = f"--no-pci --no-huge -m 512 --no-shconf --vdev net_pcap0,rx_pcap={path},infinite_rx=1"
    log = run("probe-capture", "--dpdk", eal, *config, "--duration", "1s", "--out", tmp_path / "spool").stderr
    assert ("only one direction, out" in log) == (not answers)
