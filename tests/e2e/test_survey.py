"""probe-capture --survey: whatever the mirror did, the section that it prints gives the link's own bytes."""
import struct
import zlib

import pytest
from support import programs
from support.packets import EPOCH, ethernet, ip, ipv4, tcp, udp, write_pcap
from support.scene import NY_LINK, SITES, Scene
from test_mirrors import DELIVERIES, TIMESTAMPS

HOME, ROUTER = "02:00:00:00:00:01", "02:00:00:00:00:fe"
VXLAN = bytes.fromhex("08000000 00000700")


def exchange(i):
    near, far = (f"10.1.0.{i % 5}", f"10.2.0.{i % 3}") if i % 4 else ("fd00:1::1", "fd00:2::1")
    yield ethernet(ip(near, far, tcp(40000, 873, bytes(20 + 13 * i), seq=i + 1)), src=HOME, dst=ROUTER)
    yield ethernet(ip(far, near, tcp(873, 40000, ack=i + 1)), src=ROUTER, dst=HOME).ljust(60, b"\0")


FRAMES = [data for i in range(100) for data in exchange(i)]


def fcs(data):
    return data + struct.pack("<I", zlib.crc32(data))


def on_port(port, data, ends=("192.0.2.1", "192.0.2.2")):
    return ethernet(ipv4(*ends, udp(50000, port, VXLAN + data)))


MIRRORS = {
    "plain": (lambda f: [f], []),
    "fcs": (lambda f: [fcs(f)], ["frames_have_fcs = yes"]),
    "trailer": (lambda f: [f + bytes(8)], ["trailer_bytes = 8"]),
    "fcs-then-trailer": (lambda f: [fcs(f) + bytes(12)], ["frames_have_fcs = yes", "trailer_bytes = 12"]),
    "sliced": (lambda f: [f[:128]], ["frames_are_sliced = yes"]),
    "sliced-with-trailer": (lambda f: [f[:128] + bytes(16)], ["frames_are_sliced = yes", "trailer_bytes = 16"]),
    "timestamps": (lambda f: [f[:12] + TIMESTAMPS["arista-64"] + f[12:]], []),
    "timestamps-with-fcs": (lambda f: [fcs(f[:12] + TIMESTAMPS["arista-64"] + f[12:])], ["frames_have_fcs = yes"]),
    "twice": (lambda f: [f, f], ["duplicates = drop"]),
    "vxlan-elsewhere": (lambda f: [on_port(9000, f)], ["mirror = vxlan", "vxlan_ports = 9000"]),
    "erspan-with-fcs": (
        lambda f: [ethernet(DELIVERIES["erspan"](fcs(f)))], ["mirror = erspan", "frames_have_fcs = yes"]
    ),
    "erspan-cut": (lambda f: [ethernet(DELIVERIES["erspan"](f[:128]))], ["mirror = erspan"]),
} | {name: (lambda f, wrap=wrap: [ethernet(wrap(f))], [f"mirror = {name}"]) for name, wrap in DELIVERIES.items()}


def survey(scene, frames, gap=0.01, snaplen=65535):
    path = write_pcap(scene.new_path(".pcap"), [(EPOCH + gap * i, data) for i, data in frames], snaplen)
    findings, section = programs.run("probe-capture", "--survey", "--read", path, *scene.config).stdout.split("\n\n")
    return path, findings, section


@pytest.mark.parametrize("mirror", MIRRORS)
def test_the_printed_section_gives_the_links_bytes(tmp_path, mirror):
    scene, (show, settings) = Scene(tmp_path), MIRRORS[mirror]
    path, findings, section = survey(scene, [(i, shown) for i, data in enumerate(FRAMES) for shown in show(data)])
    assert section.splitlines() == [*NY_LINK.splitlines(), "# speed = 100G", *settings, f"router_mac = {ROUTER}"]
    assert "Directions     both" in findings
    scene.configure(SITES + section)
    assert scene.bytes_by("direction", path) == {
        ("out",): sum(map(len, FRAMES[::2])), ("in",): sum(map(len, FRAMES[1::2])),
    }


def test_a_tunnel_that_crosses_the_link_is_no_mirror(tmp_path):
    scene, ends = Scene(tmp_path), ("10.1.9.1", "10.2.9.1")
    frames = [(i, on_port(4789, data, ends[::-1] if i % 2 else ends)) for i, data in enumerate(FRAMES)]
    for seen, directions in (frames, "both"), (frames[::2], "only one"):
        _, findings, section = survey(scene, seen)
        assert "VXLAN 100%" in findings and f"Directions     {directions}" in findings and "mirror" not in section


def test_a_long_capture_is_sampled_for_ten_seconds(tmp_path):
    scene = Scene(tmp_path, "")
    _, findings, section = survey(scene, enumerate(map(fcs, FRAMES * 250)), gap=0.00025, snaplen=54)
    assert "40000 frames" in findings and "10240 looked at" in findings and "taken to be the FCS" in findings
    scene.configure(section)
    scene.run("check")
