"""The store's own SQL, and the manual's, on a current ClickHouse: the engine that npm's chdb embeds.

It is a download of 570 MB, so the suite leaves it out. docs/clickhouse.md has the commands.
"""
import ctypes
import email.parser
import http.server
import os
import re
import threading
import urllib.parse

import pytest

from support import clickhouse, programs
from support.collector import collector
from support.store_questions import QUESTIONS, Inputs, as_options, check_documented_sql, essence

POINTER, TEXT, SIZE = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t


class Engine:
    def __init__(self, folder):
        self.folder, self.library = folder, ctypes.CDLL(os.environ["LIBCHDB"])
        words = (TEXT * 2)(b"clickhouse", f"--path={folder}/data".encode())
        self.connection = POINTER.from_address(self.call("connect", POINTER, 2, words))

    def call(self, name, result_type, *arguments):
        function = getattr(self.library, f"chdb_{name}")
        function.restype = result_type
        return function(*arguments)

    def run(self, query, output_format="RowBinary"):
        result = POINTER(self.call("query", POINTER, self.connection, query.encode(), output_format.encode()))
        error = self.call("result_error", TEXT, result)
        body = ctypes.string_at(self.call("result_buffer", POINTER, result), self.call("result_length", SIZE, result))
        self.call("destroy_query_result", None, result)
        if error:
            raise ValueError(error.decode())
        return body

    def load(self, table, rows):
        (self.folder / "rows").write_bytes(rows)
        return self.run(f"INSERT INTO {table} FROM INFILE '{self.folder}/rows' FORMAT RowBinary")

    def answer(self, options, content_type, body):
        """As a server would. The engine has no HTTP, so a request's rows go through a file."""
        self.run(f"USE {options['database']}")
        self.run("SET output_format_json_quote_64bit_integers = 0")
        query = options.get("query") or body.decode()
        if insert := re.fullmatch(r"INSERT INTO (\w+) FORMAT RowBinary", query):
            return self.load(insert[1], body)
        self.run("DROP TEMPORARY TABLE IF EXISTS wanted")
        if "wanted_structure" in options:
            form = email.parser.BytesParser().parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
            self.run(f"CREATE TEMPORARY TABLE wanted ({options['wanted_structure']})")
            if rows := form.get_payload(0).get_payload(decode=True):
                self.load("wanted", rows)
        return self.run(query, options["default_format"])


class Server(http.server.HTTPServer):
    ask, sql = clickhouse.Server.ask, clickhouse.Server.sql


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        options = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            status, reply = 200, self.server.engine.answer(options, self.headers["Content-Type"], body)
        except ValueError as error:
            status, reply = 500, str(error).encode()
        self.wfile.write(f"HTTP/1.0 {status} -\r\nContent-Length: {len(reply)}\r\n\r\n".encode() + reply)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(("127.0.0.1", 0), Handler) as started:
        started.engine, started.address = Engine(tmp_path_factory.mktemp("chdb")), f"127.0.0.1:{started.server_port}"
        threading.Thread(target=started.serve_forever, daemon=True).start()
        assert int(started.sql("SELECT version()")[0][0].split(".")[0]) >= 24
        yield started
        started.shutdown()


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    return Inputs(tmp_path_factory.mktemp("incident"))


def test_a_repeated_export_answers_as_its_inputs_do(server, incident):
    store = clickhouse.Store([server])
    for inputs in (incident.spools, incident.all, incident.all):
        programs.run("probe-decode", "export", *inputs, *incident.config, "--clickhouse", store.url)
    for question in QUESTIONS:
        answer = programs.decode(store.url, *incident.config, *as_options(question))
        assert essence(answer) == incident.expected(question), question
    assert programs.decode("chargeback", store.url, *incident.config) == incident.decode("chargeback")
    check_documented_sql("ClickHouse", store.sql, incident)
    programs.wait_until(lambda: store.count("flow_rows") == store.count("flows"), "replaced rows to be removed")


def test_a_collector_sums_hours_and_lets_minutes_expire(server, incident, tmp_path):
    store = clickhouse.Store([server])
    config = incident.config_with(tmp_path, store)
    with collector(tmp_path / "data", *config) as running:
        running.post(*incident.all)
        running.wait()
        running.wait(lambda: store.count("hours"))
    config[1].write_text(config[1].read_text() + "keep_batches = 1s\nkeep_minutes = 1s\n")
    with collector(tmp_path / "data", *config) as running:
        running.wait(lambda: not store.count("flow_rows"))
        assert essence(running.get("report", **QUESTIONS[0])) == incident.expected(QUESTIONS[0])
