"""probe-decode serve: its API gives the command line's answers, and refuses what is wrong or too much."""
import contextlib
import gzip
import select
import urllib.parse
import zlib

import pytest
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, Scene, socket, stream
from support.server import RECORD, UPLOAD, batch, compress, read_answer, serving

CONFIG = SITES + NY_LINK + "speed = 100k\n[team research]\nusers = quant1\n"
STEADY, BURST = ("10.1.0.1:40000", "10.2.0.1:443"), ("10.1.0.2:40000", "10.2.0.2:873")
MIB = 1 << 20


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Five minutes, in two of which quant2 fills the link."""
    scene = Scene(tmp_path_factory.mktemp("day"), CONFIG)
    stranger = stream(0, 300, "10.3.0.1:53", "10.1.0.9:5353", 30, proto="udp")
    counters = [
        {"type": "counter", "link": "ny-wan", "time": EPOCH + t, "in_octets": 100 * t, "out_octets": 6000 * t}
        for t in range(0, 301, 30)
    ]
    scene.inputs = [
        scene.spool(stream(0, 300, *STEADY, 600) + stream(120, 240, *BURST, 1200) + stranger),
        scene.records([socket(*STEADY, "quant1", 0, 300), socket(*BURST, "quant2", 120, 240, job="a&b =c"), *counters]),
    ]
    return scene


@pytest.fixture(scope="module")
def server(day):
    with serving(day.folder, *day.config) as running:
        running.post(*day.inputs)
        running.wait()
        yield running


# Answers


def test_the_bytes_are_those_that_were_sent(server):
    rows = server.get("report", by="user")["rows"]
    assert [(row["user"], row["bytes"]) for row in rows] == [("quant2", 1200000), ("quant1", 600000), (None, 30000)]
    assert [episode["grew"][0]["user"] for episode in server.get("why")["episodes"]] == ["quant2"]


@pytest.mark.parametrize(
    "route, parameters",
    [
        ("report", {}),
        ("report", {"by": "team,link,direction,reason", "top": 2}),
        ("report", {"by": ["src", "dport"], "where": ["src=10.1.0.0/16", "user!=quant1"]}),
        ("report", {"by": "time,user", "step": "1m", "top": 0}),
        ("report", {"step": "30s", "since": EPOCH + 50, "until": "2026-03-02T15:03:10+01:00"}),
        ("report", {"where": "job=a&b =c"}),
        ("report", {"where": "user=nobody"}),
        ("ledger", {}),
        ("ledger", {"since": EPOCH + 60, "until": EPOCH + 180, "where": "link=ny-wan"}),
        ("why", {}),
        ("why", {"threshold": "50%", "top": 1, "since": EPOCH + 110}),
        ("chargeback", {}),
        ("chargeback", {"where": "user=quant1"}),
    ],
)
def test_the_answer_is_the_command_lines(day, server, route, parameters):
    pairs = urllib.parse.parse_qsl(urllib.parse.urlencode(parameters, doseq=True))
    assert server.get(route, **parameters) == day.decode(route, *day.inputs, *(f"--{k}={v}" for k, v in pairs))


def test_the_receipt_names_the_body(server):
    body = batch("ny-1") + batch("ny-2")
    accepted = {"bytes": len(body), "crc32": zlib.crc32(body), "batches": 2, "records": 0}
    assert server.ask(UPLOAD, body).json == {"accepted": accepted}
    assert server.ask(UPLOAD, iter([body[:9], body[9:]])).json == {"accepted": accepted}


# Wrong requests


@pytest.mark.parametrize(
    "query, words",
    [
        ("report?by=usr", "user"),
        ("report?by=", "by: "),
        ("report?by=user,user", "twice"),
        ("report?top=-1", "top: "),
        ("report?top=99999999999999999999999", "top: "),
        ("report?step=0", "step: "),
        ("report?since=teatime", "since: "),
        ("report?since=20&until=10", "before"),
        ("report?where=user", "DIM=VALUE"),
        ("report?where=src%3D10.1.0.0/99", "where: src"),
        ("report?where=user%3Da%00b", "NUL"),
        ("report?format=csv", "json"),
        ("report?%ff%1b=1", "unknown parameter"),
        pytest.param("report?" + "top=1&" * 257, "256 parameters", id="many"),
        ("ledger?by=user", "where, since, until"),
        ("why?threshold=nan", "threshold: "),
    ],
)
def test_a_wrong_parameter_is_named(server, query, words):
    answer = server.ask(f"/api/v1/{query}")
    assert answer.refusal == (400, "bad-request") and words in answer.message
    assert answer.message.isprintable()


@pytest.mark.parametrize("route", ["report", "ledger", "why", "chargeback"])
def test_ranges_without_data_and_without_end_are_answered(server, route):
    assert "no-traffic-data" in server.ask(f"/api/v1/{route}?until=1").text
    assert server.ask(f"/api/v1/{route}?since=0&until=2100-01-01T00:00Z").status == 200


def test_paths_and_methods(server):
    for path in "/api/v2/report", "/../data/index.sqlite", "/%2e%2e/collector.conf", "/index.sqlite", "/%ff":
        assert server.ask(path).refusal == (404, "not-found")
    for path, method, allowed in (UPLOAD, "GET", "POST"), ("/metrics", "DELETE", "GET, HEAD"):
        answer = server.ask(path, method=method)
        assert answer.refusal == (405, "wrong-method") and answer.headers["Allow"] == allowed
    assert server.ask("/api/v1/report", b"x", method="GET").refusal == (400, "bad-request")
    assert server.ask(f"{UPLOAD}?name=x", RECORD).refusal == (400, "bad-request")
    assert server.ask("/healthz", method="HEAD").status == 200
    assert server.ask("/healthz").headers["X-Content-Type-Options"] == "nosniff"


def test_an_upload_with_any_damage_is_refused_whole(tmp_path):
    good = batch()
    with serving(tmp_path) as server:
        for body in (
            b"",
            b"hello",
            good + good[:-1],
            good + good[:-1] + bytes([good[-1] ^ 1]),
            good + b"trailing",
            good + compress(b"no batch"),
            good + batch(header="counts { sockets: 2 }", rows="sockets { host: 9 }"),
            RECORD + b'\n{"type":"socket"}',
            compress(RECORD),
            gzip.compress(RECORD),
        ):
            assert server.ask(UPLOAD, body).refusal == (400, "invalid-upload"), body
        server.wait()
    assert not [path for path in (server.folder / "batches").rglob("*") if path.is_file()]


def test_a_name_never_becomes_a_path(tmp_path):
    names = ["../../../escaped", str(tmp_path / "escaped")]
    with serving(tmp_path) as server:
        for name in names:
            header = f'link: "{name}" point: "{name}" sample_max: 1'
            assert server.ask(UPLOAD, batch(name, "PROBE", header=header)).status == 200
        server.wait()
        assert sorted(link["link"] for link in server.get("ledger")["links"]) == names
    assert not list(tmp_path.rglob("*escaped*"))


# Limits


def upload_head(size):
    return f"POST {UPLOAD} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size}\r\n\r\n".encode()


def test_a_large_body_is_refused_before_it_is_sent(server):
    with server.socket() as connection:
        connection.sendall(upload_head(64 * MIB + 1))
        answer = read_answer(connection)
    assert answer.refusal == (413, "too-large") and "64 MiB" in answer.message


def test_a_large_body_in_chunks_is_refused(server):
    assert server.ask(UPLOAD, iter([bytes(MIB)] * 65)).refusal == (413, "too-large")


def test_a_small_body_that_means_much_work_is_refused(server):
    answer = server.ask(UPLOAD, compress(bytes(MIB)) * 257)
    assert answer.refusal == (413, "too-large") and "256 MiB" in answer.message
    answer = server.ask(UPLOAD, batch(header="counts { tallies: 65536 }") * 257)
    assert answer.refusal == (413, "too-large") and "rows" in answer.message


def test_a_large_head_is_refused(server):
    assert server.ask("/healthz", headers={"X-Padding": "x" * 33000}).status == 431


def test_uploads_under_way_share_a_bounded_memory(server):
    def status_of_another():
        with server.socket() as connection:
            connection.sendall(upload_head(64 * MIB).replace(b"Host", b"Expect: 100-continue\r\nHost"))
            return connection.recv(12)[-3:]

    with contextlib.ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(server.socket()).sendall(upload_head(64 * MIB) + bytes(49 * MIB))
        server.wait(lambda: status_of_another() == b"503")
        assert server.ask("/healthz").status == 200
    server.wait(lambda: status_of_another() == b"100")


def test_a_costly_question_is_refused_but_rollups_answer(day, tmp_path):
    with serving(tmp_path, *day.config, "--query-limit", "1k") as server:
        server.post(*day.inputs)
        server.wait()
        answer = server.ask("/api/v1/report?by=src")
        assert answer.refusal == (422, "too-costly") and "less time" in answer.message
        assert server.get("ledger")["links"][0]["bytes"] == 1830000
        assert server.get("report", by="user")["totals"]["bytes"] == 1830000


def test_a_connection_past_the_limit_is_told_to_come_back(tmp_path):
    with serving(tmp_path, "--connection-limit", 2) as server:
        first, second = server.connect(), server.connect()
        assert [server.ask("/healthz", connection=held).status for held in (first, second)] == [200, 200]
        answer = server.ask("/healthz")
        assert answer.refusal == (503, "busy") and answer.headers["Retry-After"]
        assert server.ask("/healthz", connection=first).status == 200
        first.close()
        server.wait(lambda: server.ask("/healthz").status == 200)


def test_clients_that_idle_or_trickle_are_cut_off(tmp_path):
    with serving(tmp_path, "--client-timeout", "500ms") as server:
        idle, in_head, in_body = server.socket(), server.socket(), server.socket()
        in_head.sendall(b"GET /healthz HTTP/1.1\r\nX-Slow: ")
        in_body.sendall(upload_head(MIB))

        def is_cut_off(connection):
            try:
                return connection.recv(1) == b"" if select.select([connection], [], [], 0)[0] else False
            except ConnectionError:
                return True

        def trickle():
            left = [connection for connection in (in_head, in_body) if not is_cut_off(connection)]
            for connection in left:
                with contextlib.suppress(ConnectionError):
                    connection.send(b"x")
            return not left and is_cut_off(idle)

        server.wait(trickle)
