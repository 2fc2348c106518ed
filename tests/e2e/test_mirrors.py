"""Encapsulations, link types, a mirror's quirks, and captures as people bring them."""
import random
import struct
import subprocess
from collections import Counter

import pytest
from support.packets import EPOCH, Layer, addresses, arp, ethernet, ip, ipv4, ipv6, tcp, udp, write_pcap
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


def ppp(packet):
    return h("0021" if packet.number == 0x0800 else "0057") + packet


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
    "metadata-in-gre": lambda p: v4(Layer(47, h("00008909") + typed(p)[:2] + h("010100010007") + p)),
    "gre-in-udp": lambda p: v4(udp(50000, 4754, h("0000") + typed(p))),
    "mpls-in-udp": lambda p: v6(udp(50000, 6635, h("00011140") + p)),
    "gtp-u": lambda p: v4(udp(2152, 2152, h("30ff0000 00000007") + p)),
    "gtp-u-extension": lambda p: v6(udp(2152, 2152, h("34ff0000 00000007 00000085 01000100") + p)),
    "l2tp-2": lambda p: v4(udp(1701, 50000, h("4802 0000 00010002 00010001 ff03") + ppp(p))),
    "l2tp-3": lambda p: v4(Layer(115, h("00000007 11223344") + ethernet(p))),
    "l2tp-3-in-udp": lambda p: v6(udp(1701, 1701, h("00030000 00000007") + ethernet(p))),
    "tzsp": lambda p: v4(udp(50000, 37008, h("01000001 0a0100 00 01") + ethernet(p))),
}
DELIVERIES = {
    "erspan": erspan,
    "vxlan": lambda f: v6(udp(50000, 4789, h("08000000 00000700") + f)),
    "gre": lambda f: v4(Layer(47, h("20006558 00000007") + f)),
    "tzsp": lambda f: v4(udp(50000, 9999, h("01000001 01") + f)),
}
TIMESTAMPS = {
    "arista-64": h("d28b 0001 0010") + bytes(8), "arista-48": h("d28b 0001 0120") + bytes(6),
    "cisco": h("8988") + bytes(6),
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
    "fabricpath": lambda p: ethernet(h("0040") + ethernet(p, vlans=[7]), 0x8903),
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


@pytest.mark.parametrize("delivery", DELIVERIES)
def test_a_remote_mirror_counts_the_mirrored_frame_even_if_truncated(link, delivery):
    frame, wrap = ethernet(INNER), DELIVERIES[delivery]
    arrived = [ethernet(wrap(frame)), ethernet(wrap(frame[:60])), arp()]
    assert bytes_by(TUPLE, *link(arrived, f"mirror = {delivery}")) == {FLOW: 2 * len(frame)}
    assert "not-erspan" in codes(*link(segments(30), f"mirror = {delivery}"))


@pytest.mark.parametrize("delivery", ["direct", "erspan"])
@pytest.mark.parametrize("stamp", TIMESTAMPS)
def test_a_timestamp_header_never_crossed_the_link(link, stamp, delivery):
    frames = [ethernet(INNER), ethernet(INNER, vlans=[7]), ethernet(INNER, vlans=[7])]
    stamped = [frame[:at] + TIMESTAMPS[stamp] + frame[at:] for frame, at in zip(frames, (12, 12, 16))]
    arrived = stamped if delivery == "direct" else [ethernet(erspan(frame)) for frame in stamped]
    assert bytes_by(TUPLE, *link(arrived, f"mirror = {delivery}")) == {FLOW: sum(map(len, frames))}


def test_sliced_frames_are_warned_of_or_restored(link):
    frames = [wrap(ip(*ends, tcp(port, 80, bytes(1000)))) for ends in [(A, B), ("fd00::1", "fd01::1")]
              for port, wrap in enumerate([ethernet, FRAMINGS["qinq"], FRAMINGS["mpls"]])]
    sliced = [frame[:96] for frame in frames]
    answer = decode(*link(sliced))
    assert not answer["complete"] and "frames_are_sliced = yes" in answer["warnings"][0]["message"]
    assert codes(*link(frames, snaplen=96)) == []
    assert codes(*link(sliced, "frames_are_sliced = yes")) == []
    with_trailers = [frame + bytes(12) for frame in sliced + [arp()]]
    assert ledger(*link(with_trailers, "frames_are_sliced = yes\ntrailer_bytes = 12"))["bytes"] == \
        sum(map(len, frames)) + 60


@pytest.mark.parametrize("segments_left, destination", [(1, "fd00:2::1"), (0, "fd00:9::1")])
def test_an_inserted_routing_header_names_the_destination(link, segments_left, destination):
    route = bytes([17, 4, 4, segments_left, 1, 0, 0, 0]) + addresses("fd00:2::1", "fd00:9::1")
    frame = ethernet(ipv6("fd00:1::1", "fd00:9::1", Layer(43, route + udp(1, 2))))
    assert bytes_by("dst,dport", *link([frame])) == {(destination, 2): len(frame)}


def test_wireguard_is_encrypted_on_any_port(link):
    data, greeting = h("04000000 01020304 09") + bytes(39), h("01000000 01020304") + bytes(140)
    hidden = [ethernet(wrap(udp(*ports, message))) for wrap in (v4, v6) for message in (data, greeting)
              for ports in [(51820, 9), (9, 51820), (7, 8)]]
    others = [ethernet(v4(udp(51820, 53, b"q" * 48))), ethernet(v4(udp(5, 6, data + b"x")))]
    assert ledger(*link(hidden + others))["reasons"]["encrypted"] == sum(map(len, hidden))


def test_fcs_and_trailer_are_not_counted(link):
    assert ledger(*link([arp() + bytes(4)], "frames_have_fcs = yes"))["bytes"] == 60
    assert ledger(*link([arp() + bytes(16)], "frames_have_fcs = yes\ntrailer_bytes = 12"))["bytes"] == 60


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
