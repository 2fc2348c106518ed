"""ClickHouse servers of a test's own, on loopback: one alone, or the shards of a cluster."""
import contextlib
import http.client
import json
import socket
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
import uuid

from lab.process import ROOT, wait_until

CLUSTER, USER, PASSWORD = "wan", "collector", "s3cret-of-the-test"

CONFIG = """<yandex>
  <logger><level>warning</level><console>1</console></logger>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{http_port}</http_port>
  <tcp_port>{tcp_port}</tcp_port>
  <path>{folder}/</path>
  <users_config>{folder}/users.xml</users_config>
  <mark_cache_size>268435456</mark_cache_size>
  <remote_servers><{cluster}>{shards}</{cluster}></remote_servers>
</yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
ACCOUNT = """<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks>
  <profile>default</profile><quota>default</quota></{0}>"""
# The profile asks for silent partial sums, which the store must overrule.
USERS = f"""<yandex>
  <profiles><default>
    <skip_unavailable_shards>1</skip_unavailable_shards>
    <connect_timeout_with_failover_ms>5000</connect_timeout_with_failover_ms>
  </default></profiles>
  <users>{ACCOUNT.format("default", "")}{ACCOUNT.format(USER, PASSWORD)}</users>
  <quotas><default/></quotas>
</yandex>"""


def new_database():
    return f"test_{uuid.uuid4().hex[:12]}"


class Server:
    def __init__(self, folder, held):
        self.folder, self.process = folder, None
        self.http_port, self.tcp_port = hold_port(held), hold_port(held)
        self.address = f"127.0.0.1:{self.http_port}"

    def configure(self, servers):
        self.folder.mkdir(parents=True)
        shards = "".join(SHARD.format(server.tcp_port) for server in servers)
        (self.folder / "config.xml").write_text(CONFIG.format(cluster=CLUSTER, shards=shards, **vars(self)))
        (self.folder / "users.xml").write_text(USERS)

    def command(self):
        return ["/usr/sbin/clickhouse-server", f"--config-file={self.folder}/config.xml"]

    def launch(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
            )

    def wait(self):
        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with contextlib.suppress(OSError, http.client.HTTPException):
                return self.sql("SELECT 1", None)

        wait_until(answers, f"ClickHouse, which logs to {self.folder}/log", 90)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def revive(self):
        if self.process.poll() is not None:
            self.launch()
            self.wait()

    def ask(self, request, database, **more):
        options = {"default_format": "JSONCompact", "output_format_json_quote_64bit_integers": 0}
        options |= {"database": database} if database else {}
        try:
            url = f"http://{self.address}/?{urllib.parse.urlencode(options | more)}"
            with urllib.request.urlopen(url, request, timeout=3600) as answer:
                return answer.read()
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{request[:2000].decode()}\n{refusal.read().decode()}") from None

    def sql(self, query, database="system"):
        """The rows, as lists."""
        body = self.ask(query.encode(), database)
        return json.loads(body)["data"] if body else []


class CurrentServer(Server):
    """A current engine behind chdb_server.py. It cannot be a shard."""

    def command(self):
        library = subprocess.check_output(ROOT / "scripts/install-chdb", text=True).strip()
        return [sys.executable, ROOT / "tests/support/chdb_server.py", library, self.folder, str(self.http_port)]

    def restrict(self, grants):
        """Starts again with an account that has only these."""
        queries = "".join(f"<query>{grant}</query>" for grant in grants)
        account = ACCOUNT.format("default", "").replace("</quota>", f"</quota><grants>{queries}</grants>")
        (self.folder / "users.xml").write_text(
            f"<yandex><profiles><default/></profiles><quotas><default/></quotas><users>{account}</users></yandex>"
        )
        config = f"<yandex><users_config>{self.folder}/users.xml</users_config></yandex>"
        (self.folder / "config.xml").write_text(config)
        self.kill()
        self.revive()


def hold_port(held):
    """A bound socket that never listens: the server can share its port, and no other test is given it."""
    holder = held.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


@contextlib.contextmanager
def servers(folder, count):
    """They are the shards of CLUSTER; each also serves alone."""
    with contextlib.ExitStack() as held:
        started = [Server(folder / f"clickhouse-{index}", held) for index in range(count)]
        for server in started:
            server.configure(started)
            held.callback(server.kill)
            server.launch()
        for server in started:
            server.wait()
        yield started


@contextlib.contextmanager
def current_server(folder):
    with contextlib.ExitStack() as held:
        server = CurrentServer(folder, held)
        held.callback(server.kill)
        server.launch()
        server.wait()
        assert int(server.sql("SELECT version()")[0][0].split(".")[0]) >= 26
        yield server


class Store:
    """A new database on one server or several."""

    def __init__(self, shards, addresses=None):
        self.shards, self.database = shards, new_database()
        self.suffix = "_local" if len(shards) > 1 else ""
        self.url = self.url_through(addresses or [shard.address for shard in shards])

    def url_through(self, addresses):
        return f"http://{','.join(addresses)}/{self.database}" + (f"?cluster={CLUSTER}" if self.suffix else "")

    def sql(self, query):
        return self.shards[0].sql(query, self.database)

    def count(self, table):
        return self.sql(f"SELECT count() FROM {table}")[0][0]

    def drop(self):
        for shard in self.shards:
            shard.sql(f"DROP DATABASE IF EXISTS {self.database}")
