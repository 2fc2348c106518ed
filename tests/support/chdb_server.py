"""ClickHouse's HTTP interface, as far as the store uses it, in front of the engine in libchdb.so.

usage: chdb_server.py LIBRARY FOLDER PORT

It is a program of its own because the engine starts threads and takes over signals.
"""
import ctypes
import email.parser
import http.server
import re
import sys
import urllib.parse
from pathlib import Path

POINTER, TEXT, SIZE = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t


class Engine:
    def __init__(self, library, folder):
        self.folder, self.library = folder, ctypes.CDLL(library)
        options = [f"--path={folder}/data", *(f"--config-file={it}" for it in folder.glob("config.xml"))]
        words = (TEXT * (1 + len(options)))(b"clickhouse", *map(str.encode, options))
        self.connection = POINTER.from_address(self.call("connect", POINTER, len(words), words))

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

    def load(self, target, rows, row_format="RowBinary"):
        (self.folder / "rows").write_bytes(rows)
        return self.run(f"INSERT INTO {target} FROM INFILE '{self.folder}/rows' FORMAT {row_format}") if rows else b""

    def answer(self, options, content_type, body):
        """As a server would. The engine has no HTTP, so a request's rows go through a file."""
        if "database" in options:
            self.run(f"USE {options['database']}")
        self.run("SET output_format_json_quote_64bit_integers = 0")
        query = options.get("query") or body.decode()
        if insert := re.fullmatch(r"(?s)INSERT INTO (.*) FORMAT (\w+)", options.get("query", "")):
            return self.load(insert[1], body, insert[2])
        self.run("DROP TEMPORARY TABLE IF EXISTS wanted")
        if "wanted_structure" in options:
            form = email.parser.BytesParser().parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
            self.run(f"CREATE TEMPORARY TABLE wanted ({options['wanted_structure']})")
            self.load("wanted", form.get_payload(0).get_payload(decode=True))
        return self.run(query, options["default_format"])


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        options = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            status, reply = 200, self.server.engine.answer(options, self.headers["Content-Type"], body)
        except ValueError as error:
            status, reply = 500, str(error).encode()
        self.wfile.write(f"HTTP/1.0 {status} -\r\nContent-Length: {len(reply)}\r\n\r\n".encode() + reply)


if __name__ == "__main__":
    with http.server.HTTPServer(("127.0.0.1", int(sys.argv[3])), Handler) as server:
        server.engine = Engine(sys.argv[1], Path(sys.argv[2]))
        server.serve_forever()
