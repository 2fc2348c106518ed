"""Writes a few well-formed inputs for a fuzz target to start from: seeds.py TARGET FOLDER."""
import gzip
import json
import re
import struct
import subprocess
import sys
from pathlib import Path

from support import exports as routers
from support.packets import EPOCH, SYN, Layer, arp, ethernet, icmp, icmpv6, ip, tcp, udp
from support.upload_log import log_entry

ROOT = Path(__file__).resolve().parents[2]
NY, CHI, NY6, CHI6 = "10.1.0.9", "10.2.0.7", "fd00:1::9", "fd00:2::7"


def pipe(data, *command):
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True, cwd=ROOT / "proto").stdout


def frames():
    """Pairs of a link type and a frame."""
    v4, v6 = ip(NY, CHI, tcp(40112, 873, flags=SYN)), ip(CHI6, NY6, udp(53, 53))
    inner, hexed = ethernet(v4), bytes.fromhex
    for payload in (
        icmp(), Layer(4, v4), Layer(41, v6), Layer(50, bytes(16)), Layer(132, bytes(16)),
        Layer(47, hexed("2000 0800 00000007") + v4),
        Layer(47, hexed("1000 88be 00000001 1001000100000000") + inner),
        Layer(47, hexed("1000 22eb 00000001 200100010000000000000000") + inner),
        udp(1, 4789, hexed("0800000000000700") + inner), udp(1, 6081, hexed("0000655800000700") + inner),
        Layer(47, hexed("0000 8909 0800 010100010007") + v4), Layer(47, hexed("0000 6558") + inner),
        udp(1, 6635, hexed("00001140") + v4), udp(1, 4754, hexed("0000 0800") + v4),
        udp(2152, 2152, hexed("34ff0030 00000007 00000085 01000100") + v4),
        udp(1701, 1701, hexed("4a02 0038 00010002 00010001 0000 ff030021") + v4),
        udp(1701, 1701, hexed("00030000 00000007") + inner), Layer(115, hexed("00000007 00000000") + inner),
        udp(1, 37008, hexed("01000001 00 29020036 01") + inner),
        udp(1, 51820, hexed("04000000 00000007") + bytes(24)), udp(1, 2, hexed("03000000 00000007") + bytes(56)),
    ):
        yield 1, ethernet(ip(NY, CHI, payload))
    for payload in (
        icmpv6(), Layer(0, hexed("1100010400000000") + udp(1, 2)), Layer(44, hexed("1100000100000007") + udp(1, 2)),
        Layer(43, hexed("0402040000000000") + bytes(16) + v4),
        Layer(43, hexed("1102040100000000") + bytes(16) + udp(1, 2)),
        Layer(43, hexed("11010301 88000000") + bytes(8) + udp(1, 2)),
    ):
        yield 1, ethernet(ip(NY6, CHI6, payload))
    for frame in (
        inner, ethernet(v6, vlans=[7, 8]), arp(), ethernet(ip(NY, CHI, udp(1, 2), fragment=0x2000)),
        ethernet(hexed("00001140") + v4, 0x8847), ethernet(hexed("00001140 00000000") + inner, 0x8847),
        ethernet(hexed("11000001002a0021") + v4, 0x8864), ethernet(hexed("aaaa030000000800") + v4, 48),
        ethernet(hexed("0001 0010") + bytes(8) + inner[12:], 0xD28B), ethernet(bytes(6) + inner[12:], 0x8988),
        ethernet(hexed("0001 0120") + bytes(6) + inner[12:], 0xD28B),
        ethernet(hexed("0040") + inner, 0x8903), ethernet(ip(CHI, "239.1.1.1", udp(1, 2)), dst="01:00:5e:01:01:01"),
    ):
        yield 1, frame
    for link_type, head in (
        (0, "02000000"), (9, "ff030021"), (50, "ff030021"), (101, ""), (104, "0f000800"), (108, "00000002"),
        (113, "000000010006" + "00" * 8 + "0800"), (228, ""), (276, "0800000000000001" "00010006" + "00" * 8),
    ):
        yield link_type, hexed(head) + v4
    yield 229, v6


def packets():
    for number, (link_type, frame) in enumerate(frames()):
        for link in {number, *(range(8) if frame[23:24] in (b"\x11", b"\x2f") else ())}:  # tunnels may be mirrors
            yield struct.pack("!HB", link_type, link) + (struct.pack("!HHb", len(frame), 0, 1) + frame) * 2


def captures():
    _, frame = next(frames())
    padded, size = frame + bytes(-len(frame) % 4), len(frame)
    for order in "<>":
        def block(kind, layout, *values, tail=b""):
            body = struct.pack(order + layout, *values) + tail
            length = struct.pack(order + "I", len(body) + 12)
            return struct.pack(order + "I", kind) + length + body + length

        pcap = struct.pack(order + "IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1)
        pcap += (struct.pack(order + "IIII", EPOCH, 0, size, size) + frame) * 2
        pcapng = block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)
        pcapng += block(1, "HHI HHB3x HHq HH", 1, 0, 0, 9, 1, 3, 14, 8, EPOCH, 0, 0)
        pcapng += block(6, "5I", 0, 0, 5, size, size, tail=padded) + block(3, "I", size, tail=padded)
        pcapng += block(6, "5I", 0, 0, 6, size, size, tail=padded + struct.pack(order + "HHI HHQ", 2, 4, 128, 4, 8, 3))
        pcapng += block(5, "3I HHQ HHQ", 0, 0, 7, 5, 8, 80, 7, 8, 2)
        yield from (pcap, pcapng, gzip.compress(pcap, mtime=0))
    yield from (pipe(pcapng, packer, "-c") for packer in ("zstd", "xz", "bzip2", "lz4"))


def exports():
    """Runs of datagrams, each after its length and the seconds since the one before; and a saved state."""
    flow = routers.Flow(f"{NY}:40112", f"{CHI}:873", 30, 45000, -25, -1)
    wide = flow._replace(src=f"[{NY6}]:1", dst=f"[{CHI6}]:2", egress=True)
    sflow, v5, v9, ipfix = routers.Sflow(), routers.Netflow5(rate=10), routers.Netflow9(), routers.Ipfix()
    samples = [routers.sample(frame, expanded=n % 2) for n, (kind, frame) in enumerate(frames()) if kind == 1]
    unusual = {(315, 0xFFFF): next(frames())[1], 312: 100, 1: 0, (29305, 85, 4): 9, 22: 1, 21: 9, 160: 5, 48: 1}
    for run in (
        [sflow.datagram(0, *samples[:2], routers.counters(7, 1, 2)), sflow.datagram(0, *samples[2:6])],
        [v5.flows(0, flow, flow), v5.flows(1, flow)],
        [v9.options(0, {48: 1}, {50: 100}), v9.flows(0, flow, wide, extra={48: 1}), v9.flows(0, flow)],
        [ipfix.flows(0, flow, templates=False), ipfix.options(0, {145: 256}, {305: 1, 306: 9}), ipfix.flows(0, flow)],
        [v9.flows(0, flow), v9.options(0, {2: 3}, {34: 10}), v9.flows(0, flow, extra={48: 9})],
        [ipfix.records(0, unusual), ipfix.records(0, {154: 1 << 63, 155: 1 << 63, 311: 1 << 62, 1: 9, 2: 1})],
    ):
        yield b"".join(struct.pack("!HB", len(datagram), 1) + datagram for _, datagram in run)
    yield json.dumps({"domains": [{
        "exporter": "10.1.0.254", "format": 10, "id": 0, "heard_ns": EPOCH * 10**9, "boot_ms": 0,
        "templates": [[2, 256, 1, 1, 4]], "rates": [[0, 0, 10.0]], "senders": [[1, 1, 0, 5, 1, 1, False]],
    }]}).encode()


def batches():
    first = (ROOT / "tests/samples/version1.txtpb").read_text()
    later = first.replace("run: 42", "run: 42 sequence: 2").replace("17724600", "17724601")
    far_end = first.replace('link: "ny-wan" site: "ny"', 'link: "chi-wan" site: "chi"')
    agent, service = first.replace("KIND_PROBE", "KIND_AGENT"), first.replace("quant1", "svc-replica")
    rerun = first.replace("run: 42", "run: 43")
    for text in (first, service, first + later, first + far_end, first + agent, first + rerun):
        yield pipe(text.encode(), "protoc", "--encode=wanprobe.v1.Segment", "wanprobe.proto")
    yield (ROOT / "tests/samples/version1.pb.zst").read_bytes() * 2
    yield (ROOT / "tests/samples/version2-records.pb.zst").read_bytes()


def records():
    span = {"start": "2026-03-02T14:00:00.25+01:00", "end": EPOCH + 0.5}
    examples = [
        {"type": "socket", "host": "h", "proto": "tcp", "local": f"{NY}:1", "remote": f"[{CHI6}]:2", **span,
         "role": "client", "uid": 7, "user": "quant1", "sent": 1, "nfs": True, "job": None},
        {"type": "usage", "id": 1, "service": "s", **span, "src_site": "a", "dst_site": "b", "user": "é", "bytes": 1},
        {"type": "counter", "link": "l", "time": EPOCH, "in_octets": 2**64 - 1, "out_octets": 0, "speed": "100G"},
    ]
    yield from (json.dumps(record, separators=(",", ":")).encode() for record in examples)
    yield json.dumps(examples, indent=1).encode()
    yield "# note\r\n".encode("utf-16") + json.dumps(examples[0]).encode("utf-16-le")
    yield b"time,link,in_octets,out_octets\n2026-03-02T14:00:00Z,ny-wan,1,2\n"
    yield b'Time,"ifHCInOctets{ifName=""Et1""}",a.ifHCOutOctets {ifName: Et1}\n1772460000000,1.2e+13,NaN\n'
    yield b",result,_time,_value,_field,ifName\n,,1772460000,1,ifHCInOctets,Et1\n,,1772460000,2,ifOutOctets,Et1\n"
    yield b'if,ifName=Et1,source=a\\ b ifAlias="x y",ifHCInOctets=1i,ifHCOutOctets=2u 1772460000000000000\n'
    yield b'{"fields":{"ifHCInOctets":1,"ifHCOutOctets":2},"tags":{"ifName":"Et1"},"timestamp":1772460000}'
    yield b'{"data":{"result":[{"metric":{"__name__":"ifHCInOctets"},"values":[[1772460000,"1"]]}]}}'
    yield b'{"results":[{"series":[{"tags":{},"columns":["time","ifInOctets","ifOutOctets"],"values":[[1,2,3]]}]}]}'
    yield b'# TYPE ifHCInOctets counter\nifHCInOctets{ifName="Et1",ifAlias="a }"} 1.5e+03 1772460000000\n'
    yield b'sep=;\r\nTitle\r\nTime;Link;In_Octets;Out_Octets\r\n1772460000;"a""b";"1 234 567";1.234.567\r\n'


def config():
    """The manual's examples, so that new keys come here by themselves."""
    for page in sorted(ROOT.glob("docs/*.md")):
        for example in re.findall(r"```ini\n(.*?)```", page.read_text(), re.DOTALL):
            yield from (example.encode(), example.encode("utf-16"))
    yield b'[attribution]\r\nclock_skew = 2s ; note\r\n[team a]\r\nusers = "b c",\r\nd\r\n'
    yield from (b"# tokens\n0123456789abcdef ny-*, [a-c]? # note\r\nfedcba9876543210=\n", b"[::1]:8750", b"Bearer x")
    yield from (b"community = 'a b'\n", b"user=u\nauth=SHA\nauth_password=12345678\n; note\n")
    yield b"user=u\ncontext=c\nauth=SHA\nauth_password=12345678\nprivacy=AES\nprivacy_password=12345678\n"


def uploads():
    body = (ROOT / "tests/samples/version1.pb.zst").read_bytes()
    yield from (log_entry(body), log_entry(body) * 2, log_entry(b"") + log_entry(body)[:-1])
    yield from records()
    yield (ROOT / "tests/samples/version2-records.jsonl").read_bytes()


def values():
    return (text.encode() for text in (
        "2026-03-02T14:00:00.25+01:00", "Mon, 02 Mar 2026 14:00:00 GMT", "1772460000.5", "now-15m", "1h30m",
        "100 Gbit/s", "2GiB", "[fd00::7%eth0]:873", "10.1.0.0/16", "user,program", "src!=fd00::/8", "proto=tcp",
        "time=1772460000", "python3\0-u\0-m\0http.server\0", "java\0-jar\0a.jar\0", "bash\0-e\0/a/b.sh\0",
        "step_0\0job_88123\0slurmstepd.scope\0system.slice\0", f"docker-{'ab' * 32}.scope\0a.service\0",
        "kubepods-burstable-pod01234567_89ab_cdef_0123_456789abcdef.slice\0kubepods.slice\0",
        "https://[::1]:8750/prefix", "http://ch1:8123,ch2:8123/wanprobe?cluster=wan", "tcp://[::1]:4739",
    ))


if __name__ == "__main__":
    target, folder = sys.argv[1:]
    for index, seed in enumerate(globals()[target]()):
        Path(folder, f"seed-{index}").write_bytes(seed)
