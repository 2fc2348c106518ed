"""Routers that compose sFlow 5, NetFlow 5 and 9 and IPFIX. Each method gives (time, datagram).

Times are seconds after `epoch`, which is packets.EPOCH unless a live test sets it.
"""
import ipaddress
import struct
from typing import NamedTuple

from support.packets import EPOCH, TCP, frame, udp, write_pcap

ROUTER, WAN_PORT, LAN_PORT = "10.1.0.254", 7, 3
EXPORTER = f"exporter = {ROUTER}\nexporter_interface = {WAN_PORT}\n"
UPTIME_MS = 2**32 - 30_000  # at time 0, so that it soon wraps
SIZES = {4: 1, 6: 1, 7: 2, 11: 2, 48: 2, 58: 2, 61: 1, 89: 1, 145: 2, 312: 2}
SIZES |= dict.fromkeys((1, 2, 85, 86, 152, 153, 154, 155, 160, 311), 8)


class Flow(NamedTuple):
    src: str
    dst: str
    packets: int = 10
    ip_bytes: int = 10_000
    start: float = 0
    end: float = 0
    input: int = LAN_PORT
    output: int = WAN_PORT
    egress: bool = False
    proto: int = TCP

    @property
    def ends(self):
        pairs = (end.rpartition(":") for end in (self.src, self.dst))
        return [(ipaddress.ip_address(address.strip("[]")).packed, int(port)) for address, _, port in pairs]


def uptime(time):
    return (UPTIME_MS + round(time * 1000)) % 2**32


def write_exports(path, datagrams, source=ROUTER, snaplen=65535):
    packets = [(EPOCH + time, frame(source, "10.1.0.5", udp(50000, 2055, data))) for time, data in datagrams]
    return write_pcap(path, packets, snaplen)


def opaque(kind, body):
    return struct.pack("!II", kind, len(body)) + body + bytes(-len(body) % 4)


def sample(data, rate=100, input=LAN_PORT, output=WAN_PORT, source=None, length=None, drops=0, expanded=False):
    """An sFlow sample of a frame, taken where it entered unless `source` says otherwise."""
    header = opaque(1, struct.pack("!II", 1, (length or len(data)) + 4) + opaque(4, data[:128]))
    source = source or input
    fields = (0, source, rate, 0, drops, 0, input, 0, output) if expanded else (source, rate, 0, drops, input, output)
    head = struct.pack(f"!4x{len(fields)}II", *fields, 2)
    return opaque(3 if expanded else 1, head + opaque(1001, bytes(16)) + header)


def counters(port, in_octets, out_octets, speed_bps=10**9):
    record = struct.pack("!IIQ8xQ24xQ24x", port, 6, speed_bps, in_octets, out_octets)
    return opaque(2, struct.pack("!III", 0, port, 1) + opaque(1, record))


class Sflow:
    def __init__(self, agent=ROUTER):
        self.agent, self.sequence = ipaddress.ip_address(agent).packed, 0

    def datagram(self, time, *samples):
        self.sequence += 1
        header = struct.pack("!II", 5, 1 if len(self.agent) == 4 else 2) + self.agent
        return time, header + struct.pack("!4I", 0, self.sequence, uptime(time), len(samples)) + b"".join(samples)

    def flows(self, time, *flows):
        """One sample for each, at the rate that makes its packets."""
        def sample_of(flow):
            (src, sport), (dst, dport) = flow.ends
            addresses = (str(ipaddress.ip_address(end)) for end in (src, dst))
            data = frame(*addresses, udp(sport, dport), flow.ip_bytes // flow.packets + 14)
            return sample(data, flow.packets, flow.input, flow.output, flow.output if flow.egress else flow.input)

        return self.datagram(time, *map(sample_of, flows))


class Netflow5:
    def __init__(self, rate=0, epoch=EPOCH):
        self.rate, self.epoch, self.sequence = rate, epoch, 0

    def flows(self, time, *flows):
        data = struct.pack("!HHII4xI2xH", 5, len(flows), uptime(time), int(self.epoch + time), self.sequence, self.rate)
        self.sequence += len(flows)
        for flow in flows:
            (src, sport), (dst, dport) = flow.ends
            data += struct.pack(
                "!4s4s4xHHIIIIHH2xB9x", src, dst, flow.input, flow.output, flow.packets, flow.ip_bytes,
                uptime(flow.start), uptime(flow.end), sport, dport, flow.proto,
            )
        return time, data


def encode_field(key, value):
    """A key is an element, (element, size) or (enterprise, element, size). Gives its specifier and its value."""
    *enterprise, element, size = key if isinstance(key, tuple) else (key, SIZES.get(key, 4))
    if size == 0xFFFF:
        data = b"\xff" + struct.pack("!H", len(value)) + value
    else:
        data = value if isinstance(value, bytes) else value.to_bytes(size, "big")
        size = len(data)
    return struct.pack(f"!HH{len(enterprise)}I", element | len(enterprise) << 15, size, *enterprise), data


def flow_set(number, body):
    return struct.pack("!HH", number, len(body) + 4) + body


class Ipfix:
    """A record is a dictionary of fields, and each new list of fields gets the next template."""

    TEMPLATE_SET = 2

    def __init__(self, domain=0, epoch=EPOCH):
        self.domain, self.epoch, self.sequence, self.templates = domain, epoch, 0, {}

    def message(self, time, body, count):
        header = struct.pack("!HHIII", 10, 16 + len(body), int(self.epoch + time), self.sequence, self.domain)
        self.sequence += count
        return time, header + body

    def times(self, flow):
        return {152: round((self.epoch + flow.start) * 1000), 153: round((self.epoch + flow.end) * 1000)}

    def option_head(self, scopes, count):
        return struct.pack("!HH", count, scopes)

    def sets(self, record, scopes=None):
        """Its template's set, and its own."""
        specifiers, values = zip(*(encode_field(*field) for field in record.items()))
        number = self.templates.setdefault(specifiers, 256 + len(self.templates))
        head = struct.pack("!H", len(record)) if scopes is None else self.option_head(scopes, len(record))
        definition = struct.pack("!H", number) + head + b"".join(specifiers)
        return flow_set(self.TEMPLATE_SET + (scopes is not None), definition), flow_set(number, b"".join(values))

    def records(self, time, *records, templates=True):
        definitions, data = zip(*map(self.sets, records))
        return self.message(time, b"".join([*(dict.fromkeys(definitions) if templates else ()), *data]), len(records))

    def options(self, time, scope, values):
        return self.message(time, b"".join(self.sets(scope | values, len(scope))), 1)

    def fields(self, flow):
        (src, sport), (dst, dport) = flow.ends
        addresses = {8: src, 12: dst} if len(src) == 4 else {27: src, 28: dst}
        return addresses | {
            7: sport, 11: dport, 4: flow.proto, 1: flow.ip_bytes, 2: flow.packets, 10: flow.input, 14: flow.output,
            61: flow.egress,
        }

    def flows(self, time, *flows, extra=None, **options):
        return self.records(time, *(self.fields(flow) | self.times(flow) | (extra or {}) for flow in flows), **options)


class Netflow9(Ipfix):
    TEMPLATE_SET = 0

    def message(self, time, body, count):
        self.sequence += 1
        header = struct.pack("!HHIIII", 9, count, uptime(time), int(self.epoch + time), self.sequence, self.domain)
        return time, header + body

    def times(self, flow):
        return {22: uptime(flow.start), 21: uptime(flow.end)}

    def option_head(self, scopes, count):
        return struct.pack("!HH", 4 * scopes, 4 * (count - scopes))
