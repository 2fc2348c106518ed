"""Composes frames layer by layer, and writes them as a capture.

    ethernet(ip("10.1.0.1", "10.2.0.1", tcp(40000, 80, flags=SYN)), vlans=[7])
    frame("10.1.0.1", "10.2.0.1", udp(53, 53), length=1514)

IPv4 headers have their checksum. Transport checksums are zero: the probe does not read them.
"""
import ipaddress
import struct
from pathlib import Path

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
ETHERTYPE_IPV4, ETHERTYPE_ARP, ETHERTYPE_IPV6 = 0x0800, 0x0806, 0x86DD
ETHERTYPE_VLAN, ETHERTYPE_QINQ = 0x8100, 0x88A8
LINKTYPE_ETHERNET, LINKTYPE_RAW = 1, 101
EPOCH = 1772460000  # 2026-03-02T14:00:00Z


class Layer(bytes):
    """Bytes that know the protocol number or EtherType by which the layer below names them."""

    def __new__(cls, number, data):
        layer = super().__new__(cls, data)
        layer.number = number
        return layer


def tcp(sport, dport, payload=b"", flags=ACK, seq=0, ack=0, options=b""):
    offset = (5 + len(options) // 4) << 4
    header = struct.pack("!HHIIBBHHH", sport, dport, seq, ack, offset, flags, 65535, 0, 0)
    return Layer(TCP, header + options + payload)


def udp(sport, dport, payload=b""):
    return Layer(UDP, struct.pack("!HHHH", sport, dport, 8 + len(payload), 0) + payload)


def icmp(type=8, code=0, payload=b"", ident=0, seq=0):
    return Layer(ICMP, struct.pack("!BBHHH", type, code, 0, ident, seq) + payload)


def icmpv6(type=128, code=0, payload=b"", ident=0, seq=0):
    return Layer(ICMPV6, icmp(type, code, payload, ident, seq))


def addresses(src, dst):
    return ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed


def ipv4(src, dst, payload, proto=None, ident=0, fragment=0, ttl=64, options=b""):
    """`fragment` is the whole field: the flags and the offset in units of 8 bytes."""
    length = 20 + len(options)
    header = struct.pack(
        "!BBHHHBBH", 0x40 | length // 4, 0, length + len(payload), ident, fragment, ttl,
        payload.number if proto is None else proto, 0,
    ) + addresses(src, dst) + options
    checksum = -sum(struct.unpack(f"!{length // 2}H", header)) % 0xFFFF
    return Layer(ETHERTYPE_IPV4, header[:10] + struct.pack("!H", checksum) + header[12:] + payload)


def ipv6(src, dst, payload, proto=None, ttl=64):
    header = struct.pack("!IHBB", 6 << 28, len(payload), payload.number if proto is None else proto, ttl)
    return Layer(ETHERTYPE_IPV6, header + addresses(src, dst) + payload)


def ip(src, dst, payload, **fields):
    """IPv4 or IPv6, as the addresses are."""
    return (ipv6 if ":" in src else ipv4)(src, dst, payload, **fields)


def ethernet(payload, ethertype=None, vlans=(), src="02:00:00:00:00:01", dst="02:00:00:00:00:02"):
    """`vlans` is outermost first; each is an id or (TPID, id). Short frames are not padded."""
    tags = [vlan if isinstance(vlan, tuple) else (ETHERTYPE_VLAN, vlan) for vlan in vlans]
    return (
        bytes.fromhex((dst + src).replace(":", ""))
        + b"".join(struct.pack("!HH", *tag) for tag in tags)
        + struct.pack("!H", payload.number if ethertype is None else ethertype)
        + payload
    )


def arp():
    return ethernet(bytes(46), ETHERTYPE_ARP, dst="ff:ff:ff:ff:ff:ff")


def frame(src, dst, transport, length=None, vlans=(), **fields):
    """An Ethernet frame, its transport payload grown with zeros to make `length` bytes in all."""
    whole = ethernet(ip(src, dst, transport, **fields), vlans=vlans)
    if length is None:
        return whole
    grown = bytearray(transport + bytes(length - len(whole)))
    if transport.number == UDP:
        struct.pack_into("!H", grown, 4, len(grown))
    return frame(src, dst, Layer(transport.number, grown), vlans=vlans, **fields)


def write_pcap(path, packets, snaplen=262144, linktype=LINKTYPE_ETHERNET, nanoseconds=False):
    """Writes (Unix seconds, frame) pairs, each frame cut at `snaplen`. Returns the path."""
    magic, ticks = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    with open(path, "wb") as out:
        out.write(struct.pack("<IHHiIII", magic, 2, 4, 0, 0, snaplen, linktype))
        for time, data in packets:
            carry, fraction = divmod(round(time % 1 * ticks), ticks)
            kept = data[:snaplen]
            out.write(struct.pack("<IIII", int(time) + carry, fraction, len(kept), len(data)) + kept)
    return Path(path)
