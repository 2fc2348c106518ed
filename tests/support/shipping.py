"""For the shipper's tests: a spool of many small files, a stand-in for the collector, and TLS."""
import contextlib
import http.server
import json
import os
import secrets
import subprocess
import threading
import zlib

from support.packets import EPOCH
from support.scene import packet, socket

CLIENT, SERVER = "10.2.0.7", "10.1.0.9:873"


def split_frames(data):
    """By the sizes in the frames' and blocks' heads, as RFC 8878 lays them out."""
    frames = []
    while data:
        flags = data[4]
        single = flags >> 5 & 1
        end = 5 + (1 - single) + (0, 1, 2, 4)[flags & 3] + (single, 2, 4, 8)[flags >> 6]
        block = 0
        while not block & 1:
            block = int.from_bytes(data[end:end + 3], "little")
            end += 3 + (1 if block >> 1 & 3 == 1 else block >> 3)
        end += flags & 4
        frames.append(data[:end])
        data = data[end:]
    return frames


def make_frames(scene, seconds, flows=3):
    """A batch for each second, each with bytes of its own; and a file of their sockets' records."""
    packets = [
        packet(second + 0.5, f"{CLIENT}:{40000 + flow}", SERVER, 100 + (second * 7 + flow * flow) % 1400)
        for second in range(seconds)
        for flow in range(flows)
    ]
    spool = scene.spool(packets, "--interval", "1s")
    owners = [socket(f"{CLIENT}:{40000 + i}", SERVER, f"quant{i + 1}", 0, seconds, role="client") for i in range(3)]
    frames = split_frames(b"".join(path.read_bytes() for path in sorted(spool.iterdir())))
    assert len(frames) == seconds
    return frames, scene.records(owners)


def put(folder, name, data, written=EPOCH):
    """As a source does: under a hidden name first. `written` None is now."""
    folder.mkdir(exist_ok=True)
    (folder / ".draft").write_bytes(data)
    os.utime(folder / ".draft", written and (written, written))
    return (folder / ".draft").rename(folder / name)


def fill(folder, contents, first=0):
    """A file of each, oldest first."""
    for number, data in enumerate(contents, first):
        put(folder, f"{number:05}.pb.zst", data, EPOCH + number)
    return folder


def waiting(folder):
    return sorted(path.name for path in folder.glob("[!.]*.*"))


def receipt(body):
    return 200, json.dumps({"accepted": {"bytes": len(body), "crc32": zlib.crc32(body)}})


@contextlib.contextmanager
def stand_in(reply=receipt):
    """Answers uploads with `reply(body)`: a status and a text. Has `url`, and the `bodies` it got."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            size = int(self.headers["Content-Length"])
            if len(body := self.rfile.read(size)) < size:
                return
            server.bodies.append(body)
            status, text = reply(body)
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.bodies = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Credentials:
    """A certificate for an address and the tokens, with the options that each end takes."""

    def __init__(self, folder, address):
        self.cert, key = folder / "cert.pem", folder / "key.pem"
        self.send, self.read = folder / "send.tokens", folder / "read.tokens"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=collector".split()
        request += ["-addext", f"subjectAltName=IP:{address}", "-keyout", key, "-out", self.cert]
        subprocess.run(request, check=True, capture_output=True)
        for path in self.send, self.read:
            path.touch(0o600)
            path.write_text(secrets.token_hex(32) + "\n")
        self.serve = ["--tls-cert", self.cert, "--tls-key", key, "--send-tokens", self.send, "--read-tokens", self.read]
        self.ship = ["--ca-file", self.cert, "--token-file", self.send]
        self.curl = ["curl", "-sS", "--fail", "--cacert", self.cert, "--oauth2-bearer", self.read.read_text().strip()]
