"""Turns a transfer into frames. They are jumbo frames cut after their headers, so files stay small."""
import random
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .story import EPOCH, End, Transfer

JUMBO_BYTES, SNAP_BYTES, MIN_FRAME_BYTES = 9014, 96, 60
DELAY_S = 0.009
SYN, ACK = 0x02, 0x10
ARP_FRAME = bytes.fromhex("ffffffffffff 020000000001 0806").ljust(MIN_FRAME_BYTES, b"\0")


class Frame(NamedTuple):
    time: float
    length: int
    captured: bytes


class Segment(NamedTuple):
    src: End
    dst: End
    payload_bytes: int
    frame: Frame


def segment(time: float, src: End, dst: End, flags: int, number: int, full: bool = False) -> Segment:
    header_bytes = 74 if src.ipv6 else 54
    payload_bytes = JUMBO_BYTES - header_bytes if full else 0
    addresses = src.address.packed + dst.address.packed
    if src.ipv6:
        ip = struct.pack("!HIHBB", 0x86DD, 6 << 28, 20 + payload_bytes, 6, 64) + addresses
    else:
        header = struct.pack("!BBHHHBBH", 0x45, 0, 40 + payload_bytes, number & 0xFFFF, 0x4000, 64, 6, 0) + addresses
        checksum = -sum(struct.unpack("!10H", header)) % 0xFFFF
        ip = b"\x08\x00" + header[:10] + struct.pack("!H", checksum) + header[12:]
    sequence = number * payload_bytes & 0xFFFFFFFF
    tcp = struct.pack("!HHIIBBHHH", src.port, dst.port, sequence, number & 0xFFFFFFFF, 0x50, flags, 65535, 0, 0)
    length = max(header_bytes + payload_bytes, MIN_FRAME_BYTES)
    captured = (bytes.fromhex("020000000002 020000000001") + ip + tcp).ljust(min(length, SNAP_BYTES), b"\0")
    return Segment(src, dst, payload_bytes, Frame(time, length, captured))


def segments(transfer: Transfer, rng: random.Random) -> Iterator[Segment]:
    """A handshake, then full frames at each phase's rate with an ACK for every second one."""
    client, server = transfer.client, transfer.server
    sender, receiver = (server, client) if transfer.pull else (client, server)
    opened, count = transfer.phases[0].start, 0
    yield segment(opened, client, server, SYN, 0)
    yield segment(opened + DELAY_S, server, client, SYN | ACK, 0)
    for phase in transfer.phases:
        gap_s = JUMBO_BYTES * 8 / (phase.mbps * 1e6)
        time = max(phase.start, opened + 3 * DELAY_S)
        while (time := time + gap_s * rng.uniform(0.8, 1.2)) < phase.end:
            count += 1
            yield segment(time, sender, receiver, ACK, count, full=True)
            if count % 2 == 0:
                yield segment(time + DELAY_S, receiver, sender, ACK, count)


def write_pcap(path: Path, frames: Iterable[Frame]) -> None:
    with path.open("wb") as out:
        out.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, SNAP_BYTES, 1))
        for time, length, captured in sorted(frames):
            seconds, microseconds = divmod(round(time * 1e6), 10**6)
            out.write(struct.pack("<IIII", EPOCH + seconds, microseconds, len(captured), length) + captured)
