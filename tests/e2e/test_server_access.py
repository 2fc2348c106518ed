"""Who may send to and read from probe-decode serve."""
import contextlib
import ctypes
import json
import ssl

import pytest
from support import programs
from support.packets import EPOCH
from support.scene import socket as socket_record
from support.server import READER, RECORD, SENDER, UPLOAD, batch, serving, tls_options, token_options, write_secret

BOUND = "bound-0123456789abcdef"
READING = ["/metrics", *(f"/api/v1/{name}" for name in "report ledger why slow chargeback series fleet info".split())]
OWN_NETWORK = "unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"


@contextlib.contextmanager
def in_network_of(pid):
    def enter(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    with open("/proc/thread-self/ns/net") as home, open(f"/proc/{pid}/ns/net") as other:
        enter(other)
        try:
            yield
        finally:
            enter(home)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    tokens = token_options(folder, f"# senders\r\n{SENDER}\r\n\r\n  {BOUND} ny-*, replicator # chi-*\r\n")
    with serving(folder, *tls_options(folder), *tokens) as server:
        server.trusted = folder / "cert.pem"
        yield server


@pytest.fixture(scope="module")
def unguarded(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("unguarded"), listen="localhost:0") as server:
        yield server


@pytest.mark.parametrize("path", [UPLOAD, *READING])
def test_each_route_needs_its_own_kind_of_token(guarded, path):
    body, right, other = (RECORD, SENDER, READER) if path == UPLOAD else (None, READER, SENDER)
    assert guarded.ask(path, body, right).status == 200
    assert guarded.ask(path, body, other).refusal == (403, "forbidden")
    for token in None, right[:-1], right + "0", right.upper(), "x" * 5000:
        answer = guarded.ask(path, body, token)
        assert answer.refusal == (401, "unauthorized") and answer.headers["WWW-Authenticate"] == "Bearer"
    assert "0123456789abcdef" not in guarded.daemon.log


def test_health_and_the_page_need_none(guarded):
    assert guarded.ask("/healthz").json == {"status": "ok"}
    assert "default-src 'none'" in guarded.ask("/").headers["Content-Security-Policy"]


def test_a_port_with_tls_gives_nothing_in_the_clear(guarded):
    with guarded.socket() as plain, contextlib.suppress(ConnectionError):
        plain.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert b"HTTP" not in plain.recv(100)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_starts_at_version_1_2(guarded):
    def shake_hands(version):
        context = ssl.create_default_context(cafile=guarded.trusted)
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        with context.wrap_socket(guarded.socket(), server_hostname=guarded.host) as connection:
            return connection.version()

    assert shake_hands(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    with pytest.raises(OSError):
        shake_hands(ssl.TLSVersion.TLSv1_1)


def uploads_naming(name):
    """A body for each place where a name can stand."""
    span = {"start": EPOCH, "end": EPOCH + 1}
    usage = {"type": "usage", "service": name, **span, "src_site": "ny", "dst_site": "chi", "user": "u", "bytes": 1}
    yield batch(name)
    yield batch("ny-1") + batch(name)
    yield batch(kind="PROBE", header=f'link: "{name}" sample_max: 1')
    for table, row in {
        "sockets": f"host: 1 proto: 6 start_ms: {EPOCH * 1000}",
        "usage": f"service: 1 start_ns: {EPOCH * 10**9} duration_ns: 1",
        "counters": f"link: 1 time_ns: {EPOCH * 10**9}",
    }.items():
        rows = f'names: "{name}" addresses {{ ipv4: 1 }} {table} {{ {row} }}'
        yield batch(header=f"counts {{ {table}: 1 }}", rows=rows)
    yield json.dumps(socket_record("10.1.0.1:1", "10.2.0.1:2", "u", host=name)).encode()
    yield json.dumps(usage).encode()
    yield RECORD + b"\n" + RECORD.replace(b"ny-wan", name.encode())
    yield f"time,link,in_octets,out_octets\n{EPOCH},{name},1,2\n".encode()


def test_a_bound_token_speaks_only_for_its_names(guarded):
    for own, foreign in zip(uploads_naming("ny-7"), uploads_naming("chi-7")):
        assert guarded.ask(UPLOAD, own, BOUND).refusal == (200, None)
        answer = guarded.ask(UPLOAD, foreign, BOUND)
        assert answer.refusal == (403, "name-not-allowed") and "chi-7" in answer.message
    assert guarded.ask(UPLOAD, batch("chi-7"), SENDER).status == 200


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "127.0.0.1:8750", "[::1]:1"])
def test_without_tokens_it_answers_as_loopback(unguarded, host):
    assert unguarded.ask("/api/v1/report", headers={"Host": host, "Sec-Fetch-Site": "same-origin"}).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8750"},
        {"Host": "127.0.0.1.example"},
        {"Host": "127.0.0.1" + " " * 60 + ".example"},
        {"Host": ""},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_without_tokens_other_sites_pages_are_refused(unguarded, headers):
    assert unguarded.ask("/api/v1/report", headers=headers).refusal == (403, "forbidden")
    assert unguarded.ask(UPLOAD, RECORD, headers=headers).refusal == (403, "forbidden")


def test_without_tokens_no_page_may_send(unguarded):
    assert unguarded.ask(UPLOAD, RECORD, headers={"Origin": "null"}).refusal == (403, "forbidden")


def refusal_to_start(folder, *options, **process_options):
    log = programs.run("probe-decode", "serve", "--data", folder / "data", *options, status=2, **process_options).stderr
    assert not (folder / "data").exists() and "0123456789abcdef" not in log
    return log


@pytest.mark.parametrize(
    "senders, readers, words",
    [
        ("# none\n", READER, "send holds no token"),
        (f"{SENDER}\nshort\n", READER, "send:2: a token is 16 to 255"),
        (f"{SENDER}#ny-*", READER, "send:1: a token is"),
        (f"{SENDER}\0 ny-*", READER, "send:1: this line"),
        (f"{SENDER} ny-*\n{SENDER}", READER, "send:2: this token is on an earlier line"),
        (SENDER, f"{READER} ny-*", "read:1: only tokens for sending"),
        (SENDER, SENDER, "share a token"),
    ],
)
def test_a_wrong_token_file_is_named_but_not_quoted(tmp_path, senders, readers, words):
    assert words in refusal_to_start(tmp_path, "--listen", "127.0.0.1:0", *token_options(tmp_path, senders, readers))


def test_a_key_must_fit_its_certificate(tmp_path):
    options = tls_options(tmp_path)
    old_key = options[3].read_text()
    tls_options(tmp_path)
    write_secret(options[3], old_key)
    assert "not a PEM certificate and its key" in refusal_to_start(tmp_path, "--listen", "127.0.0.1:0", *options)


@pytest.mark.root("makes a network namespace")
def test_the_default_is_loopback(tmp_path):
    with programs.daemon("probe-decode", "serve", "--data", tmp_path, prefix=OWN_NETWORK) as daemon:
        assert "http://127.0.0.1:8750/" in daemon.log


@pytest.mark.root("makes a network namespace")
def test_any_other_address_needs_tls_and_both_token_files(tmp_path):
    tls, tokens = tls_options(tmp_path), token_options(tmp_path)
    for listen, options in ("0.0.0.0:0", tokens), ("[::]:0", tls + tokens[:2]), ("10.1.0.5:0", tls + tokens[2:]):
        assert "not a loopback address" in refusal_to_start(tmp_path, "--listen", listen, *options, prefix=OWN_NETWORK)

    with serving(tmp_path, *tls, *tokens, "--connection-limit", 8, listen="0.0.0.0:0", prefix=OWN_NETWORK) as server:
        server.trusted = tmp_path / "cert.pem"
        with in_network_of(server.daemon.pid):
            first, second, other = server.connect(), server.connect(), server.connect()
            assert server.ask(UPLOAD, RECORD, SENDER, {"Host": "collector.example"}, connection=first).status == 200
            assert server.ask("/metrics", connection=second).status == 401

            # One address gets a quarter of the connections.
            with pytest.raises(OSError):
                server.ask("/healthz")
            other.source_address = "127.0.0.2", 0
            assert server.ask("/healthz", connection=other).status == 200
