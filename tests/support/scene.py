"""Small made-up days for the decoder: a configuration, captures and text records in one folder.

Times are seconds after packets.EPOCH. Endpoints are written as in socket records.
"""
import json
import tempfile

from support import programs
from support.exports import write_exports
from support.packets import ACK, EPOCH, SYN, frame, tcp, udp, write_pcap

SITES = """
[site ny]
prefixes = 10.1.0.0/16, fd00:1::/32
[site chi]
prefixes = 10.2.0.0/16, fd00:2::/32
[site oslo]
prefixes = 10.3.0.0/16
[site lima]
prefixes = 10.4.0.0/16
"""
NY_LINK = "[link ny-wan]\nsite = ny\n"
CHI_LINK = "[link chi-wan]\nsite = chi\n"


def split_endpoint(endpoint):
    address, _, port = endpoint.rpartition(":")
    return address.strip("[]"), int(port)


def packet(time, src, dst, length=1000, flags=ACK, proto="tcp", **fields):
    (src, sport), (dst, dport) = split_endpoint(src), split_endpoint(dst)
    transport = tcp(sport, dport, flags=flags) if proto == "tcp" else udp(sport, dport)
    return EPOCH + time, frame(src, dst, transport, length=length, **fields)


def handshake(time, client, server):
    """Two frames of 100 bytes."""
    return [packet(time, client, server, 100, SYN), packet(time + 0.001, server, client, 100, SYN | ACK)]


def stream(start, end, src, dst, count, length=1000, **options):
    """`count` frames spread evenly, the first at `start` and the last before `end`."""
    return [packet(start + (end - start) * i / count, src, dst, length, **options) for i in range(count)]


def socket(local, remote, user, start=0, end=10, **fields):
    """A socket record; a field that is None is left out."""
    record = {
        "type": "socket",
        "host": "host-" + split_endpoint(local)[0],
        "proto": "tcp",
        "local": local,
        "remote": remote,
        "start": EPOCH + start,
        "end": None if end is None else EPOCH + end,
        "user": user,
        "program": "rsync",
        **fields,
    }
    return {key: value for key, value in record.items() if value is not None}


class Scene:
    def __init__(self, folder, config=SITES + NY_LINK):
        self.folder = folder
        self.configure(config)

    def configure(self, text):
        path = self.folder / "wanprobe.conf"
        path.write_text(text)
        self.config = ["--config", path]

    def new_path(self, suffix):
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=suffix, delete=False) as file:
            return self.folder / file.name

    def capture(self, packets):
        return write_pcap(self.new_path(".pcap"), sorted(packets, key=lambda item: item[0]), snaplen=128)

    def records(self, records):
        path = self.new_path(".jsonl")
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    def spool(self, packets, *options, link="ny-wan"):
        """Meters the packets with probe-capture into a new folder."""
        folder = self.folder / tempfile.mkdtemp(dir=self.folder)
        programs.run(
            "probe-capture", "--read", self.capture(packets), "--link", link, "--out", folder, *self.config, *options
        )
        return folder

    def exports(self, datagrams, *options):
        """Reads a router's (time, datagram) pairs with probe-capture into a new folder."""
        folder = self.folder / tempfile.mkdtemp(dir=self.folder)
        capture = write_exports(self.new_path(".pcap"), datagrams)
        programs.run("probe-capture", "--read", capture, "--exports", "--out", folder, *self.config, *options)
        return folder

    def bytes_by(self, by, *args, **options):
        return programs.bytes_by(by, *args, *self.config, **options)

    def decode(self, *args, **options):
        return programs.decode(*args, *self.config, **options)

    def run(self, *args, **options):
        return programs.run("probe-decode", *args, *self.config, **options)


def codes(answer):
    return sorted({warning["code"] for warning in answer["warnings"]})
