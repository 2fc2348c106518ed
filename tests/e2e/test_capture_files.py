"""Capture files as other programs write them: compressed, side by side, and with their own drop counts and FCS."""
import random
import struct
import subprocess

import pytest
from support.packets import EPOCH, frame, tcp, write_pcap
from support.scene import NY_LINK, SITES, codes


def segments(count, port=1, start=0, gap=1.0, length=100):
    return [
        (EPOCH + start + i * gap, frame("10.1.0.1", "10.3.0.1", tcp(port, 873, seq=i), length)) for i in range(count)
    ]


def ledger(scene, *inputs, **options):
    answer = scene.decode("ledger", *inputs, **options)
    return answer["links"][0] | {"complete": answer["complete"], "codes": set(codes(answer)) - {"one-way-mirror"}}


def pack(packer, data):
    return subprocess.run([*packer.split(), "-c"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize("packer", ["gzip", "xz", "bzip2", "lz4"])
def test_compressed_members_are_read_and_damage_is_named(scene, packer):
    plain = write_pcap(scene.new_path(".pcap"), segments(60)).read_bytes()
    first, second = pack(packer, plain[:3504]), pack(packer, plain[3504:])
    path = scene.new_path(".pcap.packed")
    path.write_bytes(first + second)
    assert ledger(scene, path)["frames"] == 60
    for damaged in second[:20], b"X" + second[1:], second[:-5] + bytes([second[-5] ^ 1]) + second[-4:]:
        path.write_bytes(first + damaged)
        answer = scene.decode("report", path, status=1)
        assert answer["totals"]["packets"] >= 30 and f"the {packer} data" in answer["warnings"][0]["message"]


def test_a_first_block_of_megabytes_in_a_file_and_a_pipe(scene):
    noise = random.Random(1).randbytes
    frames = [(time, data[:200] + noise(8800)) for time, data in segments(300, length=9000)]
    path = scene.new_path(".pcap.lz4")
    path.write_bytes(pack("lz4 -B7", write_pcap(scene.new_path(".pcap"), frames).read_bytes()))
    assert path.stat().st_size > 2 << 20 and ledger(scene, path)["frames"] == 300
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
        assert ledger(scene, "-", stdin=pipe.stdout)["frames"] == 300


class Pcapng(bytearray):
    def __init__(self, order):
        super().__init__()
        self.order = order
        self.block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)

    def block(self, kind, layout, *values, data=b"", options=()):
        """An option is its code, its struct letter and its value."""
        body = struct.pack(self.order + layout, *values) + data
        for code, letter, value in options:
            body += bytes(-len(body) % 4)
            body += struct.pack(self.order + "HH" + letter, code, struct.calcsize(letter), value)
        body += bytes(-len(body) % 4)
        length = struct.pack(self.order + "I", len(body) + 12)
        self += struct.pack(self.order + "I", kind) + length + body + length

    def interface(self, *options):
        self.block(1, "HHI", 1, 0, 0, options=options)

    def packet(self, second, *options, interface=0, fcs=b""):
        data = segments(1, port=second + 1)[0][1] + fcs
        self.block(6, "5I", interface, *divmod((EPOCH + second) * 10**6, 2**32), *[len(data)] * 2, data=data,
                   options=options)

    def statistics(self, *options, interface=0):
        self.block(5, "3I", interface, 0, 0, options=options)


@pytest.mark.parametrize("order", "<>")
def test_stated_drops_count_once_and_in_their_own_time(scene, order):
    file = Pcapng(order)
    file.interface()
    file.interface()
    file.packet(0)
    file.statistics((5, "Q", 0), (7, "Q", 2**64 - 1))
    file.packet(10, (4, "Q", 7))
    file.statistics((5, "Q", 7))
    file.packet(20)
    file.packet(21, interface=1)
    file.packet(59)
    file.statistics((5, "Q", 47), (7, "Q", 400))
    file.statistics((5, "Q", 4000), interface=1)
    path = scene.new_path(".pcapng")
    path.write_bytes(file)
    for since, until, dropped in (0, 60, 4447), (0, 10, 0), (10, 20, 7), (30, 40, 1110):
        link = ledger(scene, path, "--since", EPOCH + since, "--until", EPOCH + until)
        assert (link["dropped_frames"], link["complete"]) == (dropped, not dropped)


@pytest.mark.parametrize("setting", ["", "frames_have_fcs = yes"])
def test_a_declared_fcs_is_taken_off_once(scene, setting):
    scene.configure(SITES + NY_LINK + setting)
    file = Pcapng(">")
    for number, options in enumerate([[(13, "B", 4)], [(13, "B", 32)], []]):
        file.interface(*options)
        file.packet(number, *[] if options else [(2, "I", 4 << 5)], interface=number, fcs=b"1234")
    pcapng = scene.new_path(".pcapng")
    pcapng.write_bytes(file)
    frames = [(time, data + b"1234") for time, data in segments(2, start=5)]
    pcap = write_pcap(scene.new_path(".pcap"), frames, linktype=0x24000001)
    assert ledger(scene, pcapng, pcap)["bytes"] == 500


def test_files_side_by_side_are_parts_unless_they_share_packets(scene):
    threads = [segments(400, port=port, gap=0.4) for port in (1, 2, 3)]
    rotated = [part for i, thread in enumerate(threads) for part in (thread[:150 + 40 * i], thread[150 + 40 * i:])]
    files = [scene.capture(part) for part in rotated]
    whole = ledger(scene, *files)
    assert (whole["frames"], whole["complete"], whole["codes"]) == (1200, True, set())
    assert ledger(scene, scene.capture(threads[0][::2]), scene.capture(threads[0][1::2]))["frames"] == 400

    everything = sorted(sum(threads, []))
    by_another_clock = write_pcap(scene.new_path(".pcap"), [(time + 0.1, data) for time, data in everything], 54)
    for copies in [*files, *files], [*files, by_another_clock], [by_another_clock, scene.capture(threads[1][::10])]:
        link = ledger(scene, *copies)
        assert (link["frames"], link["codes"]) == (1200, {"overlapping-runs"})
