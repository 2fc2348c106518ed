"""Receivers of IPFIX on loopback, and tshark as the judge of what they got."""
import contextlib
import json
import socket
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

from support.programs import Process, wait_until

FIELDS = {
    "cflow.octets": ("ip_bytes", int),
    "cflow.layer2_octet_delta_count": ("bytes", int),
    "cflow.packets": ("packets", int),
    "cflow.srcaddr": ("src", str),
    "cflow.dstaddr": ("dst", str),
    "cflow.srcaddrv6": ("src", str),
    "cflow.dstaddrv6": ("dst", str),
    "cflow.srcport": ("sport", int),
    "cflow.dstport": ("dport", int),
    "cflow.protocol": ("proto", int),
    "cflow.tcpflags": ("flags", lambda text: int(text, 16)),
    "cflow.vlanid": ("vlan", int),
    "cflow.direction": ("direction", lambda text: ("in", "out")[int(text)]),
    "cflow.if_name": ("link", str),
    "cflow.user_name": ("user", str),
    "cflow.appl_name": ("program", str),
}


def free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def split_messages(data):
    """The whole messages at the start of a stream."""
    messages, at = [], 0
    while at + 4 <= len(data) and at + (size := struct.unpack_from("!H", data, at + 2)[0]) <= len(data):
        messages.append(bytes(data[at:at + size]))
        at += size
    return messages


def find_records(tree):
    for key, value in tree.items():
        if key.startswith("Flow ") and isinstance(value, dict):
            yield value
        elif isinstance(value, dict):
            yield from find_records(value)
        elif isinstance(value, list):
            for item in value:
                yield from find_records({key: item})


def read_flow(record):
    flow = {name: convert(record[field]) for field, (name, convert) in FIELDS.items() if field in record}
    # Wireshark 4.0 shows IPFIX strings as ASCII, so they are taken from the bytes that it finds for the field.
    for field, (name, _) in FIELDS.items():
        if name in ("user", "program"):
            flow[name] = bytes.fromhex(record[field + "_raw"][0]).decode() if flow.get(name) else None
    times = record["cflow.timedelta_tree"]
    return {
        **flow,
        "start_ms": int(times["cflow.abstimestart_raw"][0], 16),
        "end_ms": int(times["cflow.abstimeend_raw"][0], 16),
    }


def decode(data):
    """The flows of one session or file, whose sequence numbers must count its data records."""
    with tempfile.NamedTemporaryFile(suffix=".ipfix") as file:
        file.write(b"".join(split_messages(data)))
        file.flush()
        output = subprocess.run(
            ["tshark", "-nr", file.name, "-T", "json", "-x", "--no-duplicate-keys"], capture_output=True, check=True
        ).stdout
    assert b"_ws.malformed" not in output
    flows, sequence = [], 0
    for frame in json.loads(output):
        message = frame["_source"]["layers"]["cflow"]
        assert int(message["cflow.sequence"]) == sequence
        records = list(find_records(message))
        sequence += len(records)
        flows += [read_flow(record) for record in records if "cflow.octets" in record]
    return flows


class TcpReceiver:
    """Keeps each connection's bytes in `sessions`. It closes the first after `cut_after` bytes."""

    def __init__(self, port=0, cut_after=None):
        self.listener = socket.create_server(("127.0.0.1", port))
        self.target = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sessions, self.cut_after = [], cut_after
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                with self.listener.accept()[0] as connection:
                    self.sessions.append(data := bytearray())
                    while chunk := connection.recv(1 << 20):
                        data += chunk
                        if self.cut_after and len(self.sessions) == 1 and len(data) >= self.cut_after:
                            connection.shutdown(socket.SHUT_WR)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join(30)
        self.listener.close()

    def flows(self):
        return [flow for session in self.sessions for flow in decode(session)]


def udp_queue(port):
    """The bytes that wait in the socket on that port; None if there is no such socket."""
    for line in Path("/proc/net/udp").read_text().splitlines()[1:]:
        words = line.split()
        if words[1] == f"0100007F:{port:04X}":
            return int(words[4].split(":")[1], 16)
    return None


@contextlib.contextmanager
def nfcapd(folder):
    """Gives its HOST:PORT. Afterwards the flows are in `folder`."""
    port = free_port(socket.SOCK_DGRAM)
    folder.mkdir()
    words = ["nfcapd", "-b", "127.0.0.1", "-p", port, "-w", folder, "-B", 4000000]
    running = Process("nfcapd", [str(word) for word in words], folder.with_suffix(".log"))
    try:
        running.wait_for("Startup")
        yield f"127.0.0.1:{port}"
        wait_until(lambda: udp_queue(port) == 0, "nfcapd to read its socket")
    finally:
        running.stop()


def nfdump(folder, *options):
    return subprocess.run(["nfdump", "-R", folder, *options], capture_output=True, text=True, check=True).stdout
