"""The ClickHouse store: one server or two shards answer as the batches do, whatever is repeated, late or killed."""
import contextlib
import http.client
import http.server
import threading
import urllib.error
import urllib.parse
import urllib.request

import pytest

from support import clickhouse, programs, slow_day
from support.clickhouse import Store
from support.collector import collector
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, codes, socket, stream
from support.store_questions import QUESTIONS, Inputs, as_options, check_documented_sql, essence

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"
ROW_TABLES = ("flow_rows", "minute_rows", "owner_minute_rows", "hour_rows", "owner_hour_rows")
VIEWS = ("flows", "minutes", "owner_minutes", "hours", "owner_hours")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with clickhouse.servers(tmp_path_factory.mktemp("servers"), 2) as started:
        yield started


@pytest.fixture
def shards(cluster):
    yield cluster
    for server in cluster:
        server.revive()


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    return Inputs(tmp_path_factory.mktemp("incident"))


def two_minutes(scene, user="quant1"):
    """120,000 bytes, and their owner."""
    return [scene.spool(stream(0, 120, CLIENT, SERVER, 120)), scene.records([socket(CLIENT, SERVER, user, 0, 120)])]


def use_store(scene, url, more=""):
    scene.configure(f"{SITES}{NY_LINK}[collector]\nstore = {url}\n{more}")


def totals_of_views(store):
    return {store.sql(f"SELECT sum(bytes) FROM {view} WHERE counted")[0][0] for view in VIEWS}


def assert_answers(incident, ask, questions=QUESTIONS):
    for question in questions:
        assert essence(ask(**question)) == incident.expected(question), question


def ask_url(store, incident):
    return lambda **question: programs.decode(store.url, *incident.config, *as_options(question))


def ask_api(running):
    return lambda **question: running.get("report", **question)


@pytest.mark.parametrize("shard_count", [1, 2])
def test_an_export_answers_as_its_inputs_do_however_often_it_runs(shards, incident, shard_count):
    store = Store(shards[:shard_count])
    for inputs in (incident.spools, incident.all, incident.all):
        programs.run("probe-decode", "export", *inputs, *incident.config, "--clickhouse", store.url)
    assert_answers(incident, ask_url(store, incident))
    assert programs.decode("chargeback", store.url, *incident.config) == incident.decode("chargeback")
    assert totals_of_views(store) == {incident.total}
    check_documented_sql("ClickHouse", store.sql, incident)
    assert all(shard.sql(f"SELECT 1 FROM flow_rows{store.suffix} LIMIT 1", store.database) for shard in store.shards)
    programs.wait_until(
        lambda: all(store.count(table) == store.count(view) for table, view in zip(ROW_TABLES, VIEWS)),
        "replaced rows to be removed",
    )


@pytest.mark.parametrize("shard_count", [0, 1, 2], ids=["sqlite", "one-server", "two-shards"])
def test_a_collector_answers_as_its_inputs_do_after_late_records_and_copies(shards, incident, tmp_path, shard_count):
    store = Store(shards[:shard_count]) if shard_count else None
    with collector(tmp_path / "data", *incident.config_with(tmp_path, store)) as running:
        running.post(*incident.spools)
        running.wait()
        early = {"by": "user,reason", "top": 0}
        assert essence(running.get("report", **early)) == essence(
            programs.decode(*incident.spools, *incident.config, *as_options(early))
        )
        running.post(*incident.all, *incident.all)
        running.wait()
        assert_answers(incident, ask_api(running))
        for command in ("ledger", "chargeback"):
            assert running.get(command) == incident.decode(command)
        assert essence(programs.decode(running.folder, *as_options(QUESTIONS[0]))) == incident.expected(QUESTIONS[0])
        if not store:
            running.wait(lambda: not running.sql("rollups.sqlite", "SELECT 1 FROM periods WHERE stale"))
            check_documented_sql("SQLite", lambda query: running.sql("rollups.sqlite", query), incident)


def test_an_export_has_tcps_health(shards, scene):
    store = Store(shards)
    scene.configure(slow_day.CONFIG)
    inputs = slow_day.play(scene)
    scene.run("export", *inputs, "--clickhouse", store.url)
    for question in slow_day.QUESTIONS:
        options = [f"--{name}={value}" for name, value in question.items()]
        assert scene.decode("slow", store.url, *options)["rows"] == scene.decode("slow", *inputs, *options)["rows"]


def test_two_collectors_in_a_ring_answer_as_one_does(shards, incident, tmp_path):
    """Each is sent one site's probe, and the records go to one only."""
    store = Store(shards)
    config = incident.config_with(tmp_path, store)
    forwards = [tmp_path / "forward-1", tmp_path / "forward-2"]

    def start(turn):
        return collector(tmp_path / f"data-{turn}", *config, "--turn", f"{turn}/2", "--forward", forwards[turn - 1])

    def pass_on(forward, receiver):
        programs.run("probe-ship", forward, receiver.url, "--once")
        assert not list(forward.glob("forward-*"))
        receiver.wait()

    with start(1) as first:
        first.post(incident.spools[0], *incident.records)
        first.wait()
        assert store.sql("SELECT DISTINCT period % 120 FROM commits WHERE unit = 0") == [[0]]
        assert "not-joined-yet" in codes(first.get("report")) and not first.get("report")["complete"]
        assert "not-joined-yet" in codes(programs.decode(store.url, *config))
        assert programs.decode(first.folder)["totals"] == programs.decode(incident.spools[0], *config)["totals"]

        with start(2) as second:
            second.post(incident.spools[1])
            second.wait()
            pass_on(forwards[0], second)
            pass_on(forwards[1], first)
            pass_on(forwards[0], second)
            assert not any(
                path for forward in forwards for path in forward.glob("forward-*")
            ), "copies go round for ever"
            assert_answers(incident, ask_api(first))
            assert_answers(incident, ask_api(second), QUESTIONS[:2])
            assert first.get("ledger") == second.get("ledger") == incident.decode("ledger")
            assert store.sql("SELECT sum(bytes) FROM flows WHERE counted") == [[incident.total]]


@contextlib.contextmanager
def saboteur(server, table, how):
    """An address that passes requests on to the server, and breaks the first insert into the table.

    "kill" kills the server in the middle of the rows; "mute" lets the insert succeed and hangs up.
    """
    struck = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            query = dict(urllib.parse.parse_qsl(self.path)).get("query", "").encode() or body
            strike = not struck.is_set() and query.startswith(f"INSERT INTO {table}".encode())
            self.close_connection = True
            with contextlib.closing(http.client.HTTPConnection(server.address)) as onward, contextlib.suppress(OSError):
                if strike and how == "kill":
                    rows = body * (2**22 // len(body) + 1)  # the server begins only once its buffer is full
                    onward.request("POST", self.path, rows, {"Content-Length": 2 * len(rows)})
                    running = "SELECT 1 FROM processes WHERE query LIKE 'INSERT%'"
                    programs.wait_until(lambda: server.sql(running), "the insert to begin")
                    server.kill()
                    return struck.set()
                onward.request("POST", self.path, body, dict(self.headers))
                answer = onward.getresponse()
                content = answer.read()
                if strike:
                    return struck.set()
                self.close_connection = False
                self.wfile.write(
                    f"HTTP/1.1 {answer.status} -\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content
                )

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{proxy.server_port}", struck
        finally:
            proxy.shutdown()


@pytest.mark.parametrize("shard_count", [1, 2])
def test_a_server_killed_in_an_insert_is_an_error_and_is_caught_up(shards, incident, tmp_path, shard_count):
    victim = shards[shard_count - 1]
    with saboteur(victim, "flow_rows", "kill") as (address, struck):
        store = Store(shards[:shard_count], [shards[0].address][: shard_count - 1] + [address])
        config = incident.config_with(tmp_path, store)
        with collector(tmp_path / "data", *config) as running:
            running.post(*incident.spools)
            running.wait(struck.is_set)
            with pytest.raises(urllib.error.HTTPError) as refusal:
                running.get("report")
            assert refusal.value.code >= 500 and b"ClickHouse" in refusal.value.read()
            failed = programs.run("probe-decode", store.url, status=1)
            assert "ClickHouse" in failed.stderr and not failed.stdout

        with collector(tmp_path / "data", *config) as running:
            running.post(*incident.records)
            with urllib.request.urlopen(f"{running.url}/metrics") as metrics:
                assert b"\nwanprobe_collector_failing 1\n" in metrics.read()
            victim.revive()
            running.wait()
            assert_answers(incident, ask_api(running))


@pytest.mark.parametrize("table", [*ROW_TABLES, "facts", "commits"])
def test_an_insert_whose_answer_is_lost_counts_once(shards, scene, table):
    inputs = two_minutes(scene)
    with saboteur(shards[0], table, "mute") as (address, struck):
        store = Store(shards[:1], [address])
        scene.run("export", *inputs, "--clickhouse", store.url, status=1)
        assert struck.is_set() and totals_of_views(store) <= {0, 120_000}
        scene.run("export", *inputs, "--clickhouse", store.url)
        assert totals_of_views(store) == {120_000}


def test_a_shard_that_lost_rows_is_an_error(shards, scene):
    store = Store(shards)
    scene.run("export", *two_minutes(scene), "--clickhouse", store.url)
    shards[1].sql("TRUNCATE TABLE flow_rows_local", store.database)
    assert "a shard has lost data" in scene.run(store.url, "--by", "src", status=1).stderr


def test_a_collector_fills_a_store_that_is_new_or_emptied(shards, scene):
    store, data = Store(shards[:1]), scene.folder / "data"
    with collector(data, *scene.config) as running:
        running.post(*two_minutes(scene))
        running.wait()
    use_store(scene, store.url)
    with collector(data, *scene.config) as running:

        def is_filled():
            with contextlib.suppress(urllib.error.HTTPError):
                return running.get("report")["totals"]["bytes"] == 120_000

        running.wait(is_filled)
        running.wait(lambda: store.count("hours"))
        store.drop()
        running.wait(is_filled)


def test_minutes_and_then_hours_expire(shards, scene):
    store, data = Store(shards), scene.folder / "data"

    def keep(**tiers):
        use_store(scene, store.url, "".join(f"keep_{tier} = {time}\n" for tier, time in tiers.items()))
        return collector(data, *scene.config)

    def ask(**question):
        answer = running.get("report", **question)
        return answer["totals"]["bytes"], "expired" in codes(answer), answer["complete"]

    with keep(batches="1s") as running:
        running.post(*two_minutes(scene))
        running.wait()
        running.wait(lambda: not programs.batch_files(data / "batches"))
        assert ask(by="src") == (120_000, False, True)
    with keep(minutes="1s") as running:
        running.wait(lambda: not any(map(store.count, ROW_TABLES[:3])))
        assert ask(by="src") == ask(by="time", step="1m") == (0, True, False)
        assert ask(by="time,host", step="1h") == (120_000, False, True)
    with keep(minutes="1s", hours="1s") as running:
        running.wait(lambda: not any(map(store.count, (*ROW_TABLES, "facts"))))
        assert ask(by="user") == (0, True, False)


def test_values_stay_values(shards, scene):
    users = ["o'brien", "back\\", "x') OR 1=1 --", 'a"b`c', "%s%n{0}&query=", "naïve 名前", "u" * 200]
    ends = [f"[fd00:1::{index + 1}]:40000" for index in range(len(users))]
    far = "[fd00:2::9]:873"
    packets = [each for index, end in enumerate(ends) for each in stream(0, 10, end, far, index + 1)]
    inputs = [scene.spool(packets), scene.records([socket(end, far, user) for end, user in zip(ends, users)])]
    store = Store(shards)
    scene.run("export", *inputs, "--clickhouse", store.url)
    assert store.sql("SELECT user, src FROM flows ORDER BY bytes") == [
        [user, f"fd00:1::{index + 1}"] for index, user in enumerate(users)
    ]
    for index, user in enumerate(users):
        assert scene.bytes_by("user", store.url, "--where", f"user={user}") == {(user,): 1000 * (index + 1)}
    many = [
        word for name in (*(f"nobody-{n:030}" for n in range(300)), users[0]) for word in ("--where", f"user={name}")
    ]
    assert scene.bytes_by("user", store.url, *many) == {(users[0],): 1000}


def test_an_export_keeps_the_minutes_between_its_own(shards, scene):
    store = Store(shards[:1])
    middle = scene.spool(stream(600, 660, CLIENT, SERVER, 60))
    around = [scene.spool(stream(start, start + 60, CLIENT, SERVER, 60)) for start in (0, 7200)]
    for inputs in ([middle], around):
        scene.run("export", *inputs, "--clickhouse", store.url)
    answer, expected = scene.decode(store.url), scene.decode(middle, *around)
    assert essence(answer) == essence(expected) and codes(answer) == codes(expected) == ["gap"]
    assert scene.decode(store.url, "--since", EPOCH + 7200)["complete"]


def test_a_writer_that_lacks_a_link_leaves_the_store_as_it_is(shards, incident, tmp_path):
    store = Store(shards[:1])
    config = incident.config_with(tmp_path, store)

    def export(*words, status=0):
        return programs.run("probe-decode", "export", *words, *config, "--clickhouse", store.url, status=status)

    export(*incident.spools, *incident.records)
    both = programs.bytes_by("link,user", store.url)
    assert "--overwrite" in export(incident.spools[0], status=1).stderr
    with collector(tmp_path / "data", *config) as running:
        running.post(incident.spools[0])
        running.daemon.wait_for("the store has link .* several collectors")
    assert programs.bytes_by("link,user", store.url) == both
    export(incident.spools[0], "--overwrite")
    assert len(programs.bytes_by("link", store.url)) == 1


def test_credentials_come_from_a_file_and_are_never_shown(shards, scene):
    store, inputs, netrc = Store(shards[:1]), two_minutes(scene), scene.folder / "netrc"
    use_store(scene, store.url, f"store_netrc = {netrc}\n")
    assert f"cannot read store_netrc {netrc}" in scene.run(store.url, status=1).stderr
    for password, status in (("wrong-s3cret", 1), (clickhouse.PASSWORD, 0)):
        netrc.write_text(f"machine 127.0.0.1 login {clickhouse.USER} password {password}\n")
        assert "s3cret" not in scene.run("export", *inputs, "--clickhouse", store.url, status=status).stderr

    in_url = store.url.replace("//", "//collector:s3cret@")
    refusals = [scene.run(in_url, status=1), scene.run("export", *inputs, "--clickhouse", in_url, status=2)]
    use_store(scene, in_url)
    refusals.append(scene.run("serve", "--data", scene.folder / "data", status=2))
    assert all("netrc" in done.stderr and "s3cret" not in done.stderr for done in refusals)


def test_a_schema_that_is_newer_or_laid_out_otherwise_is_refused(shards, scene):
    store, inputs = Store(shards), two_minutes(scene)

    def refusal(url):
        return scene.run("export", *inputs, "--clickhouse", url, status=1).stderr

    scene.run("export", *inputs, "--clickhouse", store.url)
    assert "another ?cluster=" in refusal(f"http://{shards[0].address}/{store.database}")
    store.sql(f"INSERT INTO schema_versions VALUES (99, '{clickhouse.CLUSTER}')")
    assert "schema version 99" in refusal(store.url) and "schema version 99" in scene.run(store.url, status=1).stderr


def test_wrong_usage_is_explained(shards, scene):
    records, url = scene.records([socket(CLIENT, SERVER, "quant1")]), Store(shards[:1]).url
    serve = ["serve", "--data", scene.folder / "data", "--listen", "127.0.0.1:0"]
    for status, message, words in [
        (2, "needs a database", ["export", records, "--clickhouse", url + ";b"]),
        (2, "need ?cluster=", ["export", records, "--clickhouse", Store(shards).url.partition("?")[0]]),
        (2, "only ?cluster=", ["export", records, "--clickhouse", url + "?password=x"]),
        (2, "no --where", ["export", records, "--clickhouse", url, "--where", "user=quant1"]),
        (2, "whole minutes", ["export", records, "--clickhouse", url, "--since", EPOCH + 10]),
        (1, "the rest need batches", ["dump", url]),
        (1, "needs a store to share", [*serve, "--turn", "1/2"]),
        (2, "not a turn", [*serve, "--turn", "3/2"]),
        (1, "outside the data folder", [*serve, "--forward", scene.folder / "data" / "out"]),
    ]:
        assert message in scene.run(*words, status=status).stderr
