"""The collector as HTTP clients see it: statuses, headers, TLS, tokens and metrics."""
import contextlib
import http.client
import json
import re
import signal
import socket
import ssl
import subprocess

from support import programs
from support.collector import Collector
from support.packets import EPOCH

UPLOAD = "/api/v1/batches"
SENDER, READER = "sender-0123456789abcdef", "reader-0123456789abcdef"
RECORD = json.dumps({"type": "counter", "link": "ny-wan", "time": EPOCH, "in_octets": 1, "out_octets": 2}).encode()


class Answer:
    def __init__(self, response):
        self.status, self.headers, self.text = response.status, response.headers, response.read().decode()
        self.json = json.loads(self.text) if self.text and "json" in self.headers.get_content_type() else {}
        error = self.json.get("error", {})
        self.refusal, self.message = (self.status, error.get("code")), error.get("message")


def read_answer(connection):
    """From a socket on which the test wrote the request itself."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Answer(response)


class Server(Collector):
    def __init__(self, daemon, folder):
        self.daemon, self.folder, self.trusted = daemon, folder, None
        self.url, self.port = re.search(r"(https?://\S+:(\d+))/", daemon.log).groups()
        self.host = "::1" if "[::1]" in self.url else "127.0.0.1"

    def socket(self):
        return socket.create_connection((self.host, self.port), timeout=60)

    def connect(self):
        if not self.trusted:
            return http.client.HTTPConnection(self.host, self.port, timeout=60)
        context = ssl.create_default_context(cafile=self.trusted)
        return http.client.HTTPSConnection(self.host, self.port, timeout=60, context=context)

    def ask(self, path, body=None, token=None, headers=(), method=None, connection=None):
        headers = dict(headers, **({"Authorization": f"Bearer {token}"} if token else {}))
        with contextlib.nullcontext(connection) if connection else contextlib.closing(self.connect()) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            return Answer(connection.getresponse())

    def metrics(self, **options):
        """Each sample's value, by its name and labels as they are written."""
        lines = self.ask("/metrics", **options).text.splitlines()
        return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines if line[0] != "#"}

    def reload(self):
        """Sends SIGHUP, and returns the line that tells how it went."""
        seen = len(self.daemon.log)
        self.daemon.process.send_signal(signal.SIGHUP)
        return self.daemon.wait_while_running(lambda: re.search(".*reloaded.*\n", self.daemon.log[seen:]), "reload")[0]


@contextlib.contextmanager
def serving(folder, *options, listen="127.0.0.1:0", **process_options):
    arguments = "serve", "--data", folder / "data", "--listen", listen, *options
    with programs.daemon("probe-decode", *arguments, **process_options) as daemon:
        yield Server(daemon, folder / "data")


def write_secret(path, text):
    path.touch(0o600)
    path.write_text(text)
    return path


def token_options(folder, senders=SENDER, readers=READER):
    sending, reading = write_secret(folder / "send", senders), write_secret(folder / "read", readers)
    return "--send-tokens", sending, "--read-tokens", reading


def tls_options(folder):
    """Makes cert.pem, self-signed for 127.0.0.1, and key.pem."""
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=collector "
        "-addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem".split(),
        cwd=folder, check=True, capture_output=True,
    )  # fmt: skip
    return "--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"


def pipe(data, *command):
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True, cwd=programs.ROOT / "proto").stdout


def compress(data):
    """A frame that declares its size, as ours do."""
    return pipe(data, "zstd", "-1c", f"--stream-size={len(data)}")


def batch(source="ny-1", kind="AGENT", start=EPOCH, seconds=10, header="", rows="", sequence=0):
    """A batch file; `header` and `rows` are more of it in protobuf's text format."""
    text = f"""batches {{ header {{ version: 1 kind: SOURCE_KIND_{kind} source: {json.dumps(source)} run: 1 parts: 1
        sequence: {sequence} start_ns: {start * 10**9} end_ns: {(start + seconds) * 10**9} interval_ns: {10**10}
        {header} }} {rows} }}"""
    return compress(pipe(text.encode(), "protoc", "--encode=wanprobe.v1.Segment", "wanprobe.proto"))
