"""Sizes in a file are never trusted: a bomb or an absurd length is refused by name, in little memory."""
import struct
import sys

import pytest
from support import programs
from support.packets import EPOCH, frame, udp
from support.stock_tools import protoc, unzstd

MIB, BLOCK = 2**20, 2**17
FRAME = frame("10.1.0.1", "10.2.0.1", udp(1, 2), 100)
PCAP = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1) + struct.pack("<4I", EPOCH, 0, 100, 100) + FRAME
PCAPNG = struct.pack("<IIIHHqI", 0x0A0D0D0A, 28, 0x1A2B3C4D, 1, 0, -1, 28) + struct.pack("<IIHHII", 1, 20, 1, 0, 0, 20)
RECORD = b'{"type":"counter","link":"l","time":1,"in_octets":1,"out_octets":1}\n'
BATCH = (programs.ROOT / "tests/samples/version1.pb.zst").read_bytes()
# Writes a command's peak memory, in KiB, to a file.
MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[2:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open(sys.argv[1], "w"))
sys.exit(status)
"""


def bomb(start, filler=b"\0", size=2**36, stated=None, window_log=20):
    """A zstd frame of `start` and then `size` bytes of one value: 2 MiB stand for 64 GiB."""
    header = struct.pack("<IBB", 0xFD2FB528, 0xC0 if stated else 0, window_log - 10 << 3)
    header += struct.pack("<Q", stated) if stated else b""
    repeat = (BLOCK << 3 | 2).to_bytes(3, "little") + filler
    return header + (len(start) << 3).to_bytes(3, "little") + start + repeat * (size // BLOCK) + b"\1\0\0"


def batch_with_rows(count):
    text = (programs.ROOT / "tests/samples/version1.txtpb").read_text().replace("flows: 2", f"flows: {count}")
    return bomb(protoc("--encode", text.encode()), size=0)


CASES = {
    "a batch, then zeros": (lambda: bomb(unzstd(BATCH)), "offset 0: the zstd frame holds more than the limit"),
    "a frame's stated size": (lambda: bomb(unzstd(BATCH), stated=2**50), "more than the limit of 256 MiB"),
    "a frame's window": (lambda: BATCH + bomb(unzstd(BATCH), window_log=31), "requires too much memory"),
    "a batch's length": (lambda: BATCH + bomb(b"\x0a\xff\xff\xff\xff\x07\x0a\x02\x08\x01"), "the limit is 64 MiB"),
    "a batch's rows": (lambda: batch_with_rows(2**32 - 1), "65536"),
    "a packet's length": (lambda: PCAP + struct.pack("<4I", EPOCH, 0, 2**32 - 1, 2**32 - 1), "claims 4294967295"),
    "a block's length": (lambda: PCAPNG + struct.pack("<III", 6, 2**32 - 4, 0), "a block claims 4294967292 bytes"),
    "a pcap, then zeros": (lambda: bomb(PCAP), "offset 140 after decompression: corrupt"),
    "a pcapng, then zeros": (lambda: bomb(PCAPNG), "a block claims 0 bytes"),
    "zeros": (lambda: bomb(b""), "not a batch file, a pcap or pcapng capture, or text records"),
    "an endless name": (lambda: bomb(RECORD + b'{"user":"', b"x", 2**30), "expands more than 500 times"),
    "a long record": (lambda: RECORD + b'{"user":"' + b"x" * 17 * MIB + b'"}', "line 2: a record may have at most"),
    "deep nesting": (lambda: RECORD + b'{"a":' + b"[" * MIB + b"]" * MIB + b"}", "line 2: not valid JSON: maximum"),
}


@pytest.mark.parametrize("case", CASES)
def test_refusal(case, tmp_path):
    make, message = CASES[case]
    path, peak = tmp_path / "input", tmp_path / "peak"
    path.write_bytes(make())
    done = programs.run(
        "probe-decode", path, status=1, prefix=[sys.executable, "-c", MEASURE, peak],
        env={"ASAN_OPTIONS": "exitcode=86:quarantine_size_mb=1"},
    )
    assert f"{path}: " in done.stderr and message in done.stderr
    # A frame that states no size is read up to its limit, and ASan copies the buffer as it grows.
    assert int(peak.read_text()) * 1024 < (768 if case == "a batch, then zeros" else 128) * MIB
