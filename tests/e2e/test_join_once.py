"""The collector joins what new data can change and no more, and still answers as the batches do."""
import contextlib
import ipaddress
import json
import sqlite3
import sys
import time

import pytest

from support import clickhouse, programs
from support.answers import assert_none, differences
from support.packets import EPOCH
from support.released import collector_section
from support.scene import CHI_LINK, NY_LINK, SITES, Scene, codes, socket, stream
from support.server import UPLOAD, batch, serving
from support.store_questions import as_options

CLIENT, OTHER, SERVER = "10.1.0.5:40000", "10.1.0.6:40000", "10.2.0.9:873"
HOUR, DAY, YEAR = 3600, 86400, 365 * 86400
NETWORK = SITES + NY_LINK + "speed = 80kbit\n[service replicator]\nusers = svc-replica\n"


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, NETWORK)


@pytest.fixture(scope="module")
def database_server(tmp_path_factory):
    with clickhouse.servers(tmp_path_factory.mktemp("servers"), 1) as (started,):
        yield started


def this_minute():
    return int(time.time()) // 60 * 60


def heartbeat(scene, endpoint, start, sequence):
    """An agent's batch without records. `start` is in Unix seconds."""
    address = endpoint.partition(":")[0]
    addresses = f"addresses {{ ipv4: {int(ipaddress.ip_address(address))} }}"
    path = scene.new_path(".pb.zst")
    path.write_bytes(batch(f"host-{address}", start=start, sequence=sequence, header=addresses))
    return path


def joined(server):
    """Flows and seconds since the start."""
    server.wait()
    server.wait(lambda: server.metrics()["wanprobe_collector_pending_seconds"] == 0)
    server.reload()  # waits for the round
    published = server.metrics()
    return [published[f"wanprobe_collector_joined_{unit}_total"] for unit in ("flows", "seconds")]


def cost_of(server, *uploads):
    before = joined(server)
    server.post(*uploads)
    return [after - earlier for after, earlier in zip(joined(server), before)]


def check_against_batches(server, scene, **question):
    for route, more in (("report", {"by": "user,reason,host,time", "step": "1m", "top": 0}), ("ledger", {})):
        expected = scene.decode(route, server.folder / "batches", *as_options(question | more))
        assert_none(differences(server.get(route, **question, **more), expected, route))


def stepped_clock(folder, offset_s):
    (folder / "offset").write_bytes(offset_s.to_bytes(8, sys.byteorder, signed=True))
    return {
        "LD_PRELOAD": str(programs.find("libstepped_clock.so")),
        "STEPPED_CLOCK": str(folder / "offset"),
        "ASAN_OPTIONS": "exitcode=86:verify_asan_link_order=0",
    }


def post_history(server, scene, minutes=40):
    """CLIENT has a flow with an owner in each interval, and OTHER one without in minute 30."""
    packets = stream(0, 60 * minutes, CLIENT, SERVER, 6 * minutes) + stream(1800, 1810, OTHER, SERVER, 5)
    server.post(scene.records([socket(CLIENT, SERVER, "quant1", 0, 60 * minutes)]), scene.spool(packets))


# The present


def fleet_by_interval(folder, start, interval_s, count):
    """Its number of flows, and for each interval a file from each source."""
    options = "--agents", 2, "--start", start, "--interval", f"{interval_s}s", "--duration", f"{count * interval_s}s"
    made = programs.run("mkfleet", "--out", folder, "--live", *options)
    intervals = {}
    for path in sorted(folder.rglob("*.pb.zst")):
        intervals.setdefault(programs.decode("check", path)["files"][0]["start"], []).append(path)
    return json.loads(made.stdout)["flows"], [intervals[key] for key in sorted(intervals)]


def post_at_once(server, paths):
    assert server.ask(UPLOAD, b"".join(path.read_bytes() for path in paths)).status < 300


@pytest.mark.parametrize("interval_s, count", [(10, 8), (9, 9), (1, 5)])
def test_live_intervals_are_joined_once(scene, interval_s, count):
    scene.configure(SITES + NY_LINK + CHI_LINK)

    # The sources' clocks are ahead, so that a slow test is not late.
    flows, intervals = fleet_by_interval(scene.folder / "fleet", this_minute() + 70, interval_s, count)
    with serving(scene.folder, *scene.config) as server:
        post_at_once(server, intervals[0])
        for paths in intervals[1:]:
            server.wait()
            server.post(*paths[:2])
            server.wait(lambda: server.sql("index.sqlite", "SELECT 1 FROM times WHERE list = 'pending'"))
            server.post(*paths[2:])
        joined_flows, seconds = joined(server)
        assert joined_flows == flows and seconds <= 120
        check_against_batches(server, scene)


@pytest.mark.parametrize("interval_s", [9, 300])
def test_a_reload_or_a_kill_between_intervals_changes_no_answer(scene, interval_s):
    scene.configure(SITES + NY_LINK + CHI_LINK)
    start = this_minute() + (70 if interval_s < 60 else -900)
    _, intervals = fleet_by_interval(scene.folder / "fleet", start, interval_s, 4)
    for first, second in (intervals[:2], intervals[2:]):
        with serving(scene.folder, *scene.config, status=-9) as server:
            for paths in (first, second):
                post_at_once(server, paths)
                server.wait()
                check_against_batches(server, scene)
                server.reload()
            server.daemon.process.kill()
            server.daemon.process.wait()


def test_a_kill_in_a_minute_that_is_joined_again_loses_nothing(scene):
    start = this_minute() + 60
    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(start - EPOCH, start - EPOCH + 60, CLIENT, SERVER, 60)))
        server.wait()
    with serving(scene.folder, *scene.config, status=-9) as server:
        server.post(heartbeat(scene, OTHER, start, 0))
        server.wait(lambda: server.get("report")["totals"]["bytes"] == 10_000)
        server.daemon.process.kill()
        server.daemon.process.wait()
    with serving(scene.folder, *scene.config, env=stepped_clock(scene.folder, 600)) as server:
        server.wait()
        assert server.get("report")["totals"]["bytes"] == 60_000


def test_the_link_gauges_stay_while_the_collector_is_behind(scene):
    start = this_minute() - 600 - EPOCH
    gauge = 'wanprobe_link_bytes_per_second{link="ny-wan",direction="out"}'
    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(start, start + 300, CLIENT, SERVER, 300)))
        server.wait()
        with contextlib.closing(sqlite3.connect(server.folder / "rollups.sqlite")) as in_the_way:
            in_the_way.execute("BEGIN IMMEDIATE")
            server.post(scene.spool(stream(start + 300, start + 660, CLIENT, SERVER, 720)))
            server.wait(lambda: server.sql("index.sqlite", "SELECT 1 FROM times WHERE list = 'pending'"))
            behind = server.metrics()
        assert behind[gauge] == 1000 and behind["wanprobe_settled_minute_age_seconds"] >= 300
        assert behind["wanprobe_collector_pending_seconds"] >= 300
        server.wait(lambda: server.metrics().get(gauge) == 2000)


# Late data


def test_a_new_address_rejoins_only_where_it_had_no_owner(scene):
    with serving(scene.folder, *scene.config) as server:
        post_history(server, scene)
        assert cost_of(server, heartbeat(scene, "10.1.0.7:0", EPOCH + 2400, 0)) == [0, 60]
        flows, _ = cost_of(server, heartbeat(scene, OTHER, EPOCH + 2400, 0))
        assert 0 < flows <= 15 * 6 + 1
        assert scene.bytes_by("reason", server.folder)["agent-gap",] == 5000
        check_against_batches(server, scene)


@pytest.mark.parametrize("days_later", [0, 4])
def test_a_returning_host_rejoins_no_history_without_its_traffic(scene, days_later):
    with serving(scene.folder, *scene.config) as server:
        server.post(heartbeat(scene, "10.1.0.7:0", EPOCH, 0))
        post_history(server, scene)
        server.wait()
    with serving(scene.folder, *scene.config, env=stepped_clock(scene.folder, days_later * DAY)) as server:
        server.post(scene.spool(stream(2400, 2410, CLIENT, SERVER, 1)))
        flows, seconds = cost_of(server, heartbeat(scene, "10.1.0.7:0", EPOCH + 2470, 247))
        assert flows == 0 and seconds <= 120
        assert "gap" in codes(server.get("report", since=EPOCH + 600, until=EPOCH + 660))
        check_against_batches(server, scene)


def test_a_returning_host_changes_the_reason_of_its_own_traffic(scene):
    with serving(scene.folder, *scene.config) as server:
        server.post(heartbeat(scene, OTHER, EPOCH, 0))
        post_history(server, scene)
        server.wait()
        assert scene.bytes_by("reason", server.folder)["pending",] == 5000
        cost_of(server, heartbeat(scene, OTHER, EPOCH + 2400, 240))
        assert scene.bytes_by("reason", server.folder)["agent-gap",] == 5000
        check_against_batches(server, scene)


def test_a_usage_record_with_a_far_end_rejoins_no_history(scene):
    def post_minute(start):
        sockets = [socket(CLIENT, SERVER, "svc-replica", start, start + 60, sent=50_000, received=0, role="client")]
        server.post(scene.records(sockets), scene.spool(stream(start, start + 60, CLIENT, SERVER, 60)))

    usage = {"type": "usage", "service": "replicator", "src_site": "ny", "dst_site": "chi", "user": "quant2"}
    with serving(scene.folder, *scene.config) as server:
        post_history(server, scene)
        far = scene.records([usage | {"start": EPOCH + 2340, "end": EPOCH + 5 * YEAR, "bytes": 10**11}])
        assert cost_of(server, far) == [6, 60]
        for start in (2400, 2460, 2520, 2580):
            before, _ = joined(server)
            post_minute(start)
            assert joined(server)[0] - before <= 3 * 6
        assert scene.bytes_by("user", server.folder)["quant2",] > 0
        check_against_batches(server, scene)


# Wrong clocks


def test_a_probe_whose_clock_is_far_ahead_rejoins_nothing(scene):
    now = this_minute() - EPOCH
    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(now - 600, now - 300, CLIENT, SERVER, 300)))
        for start in range(now + YEAR, now + YEAR + 360, 120):
            flows, seconds = cost_of(server, scene.spool(stream(start, start + 60, CLIENT, SERVER, 60)))
            assert flows == 6 and seconds <= 180


def test_an_agents_batch_of_next_year_makes_no_gap_until_then(scene):
    start = this_minute() - 600
    with serving(scene.folder, *scene.config) as server:
        server.post(heartbeat(scene, OTHER, start, 0), heartbeat(scene, OTHER, start + YEAR, 1000))
        server.post(*(heartbeat(scene, OTHER, start + 10 * i, i) for i in range(1, 6)))
        server.post(scene.spool(stream(start - EPOCH, start - EPOCH + 60, CLIENT, SERVER, 60)))
        server.wait()
        assert codes(server.get("report", since=start, until=start + 60)) == []


def test_a_batch_of_1970_rejoins_no_history(scene):
    with serving(scene.folder, *scene.config) as server:
        post_history(server, scene)
        assert cost_of(server, scene.spool(stream(-EPOCH, 20 - EPOCH, CLIENT, SERVER, 20)))[0] <= 2 + 6
        assert server.get("report")["totals"]["bytes"] == 265_000
        assert server.get("ledger")["links"][0]["bytes"] == 265_000
        assert server.get("why")["episodes"] == []
        check_against_batches(server, scene, since=EPOCH)


# Expiry and damage


def test_why_from_minutes_counts_a_minute_once(scene):
    """The time before and the episode are apart, and each has a part of one minute."""
    steady = stream(0, 480, CLIENT, SERVER, 960)
    rising = [each for step in range(3) for each in stream(310 + 10 * step, 480, OTHER, SERVER, 340 - 20 * step)]
    full = stream(340, 480, OTHER, SERVER, 280)
    scene.configure(NETWORK + collector_section(None, batches="1s"))
    with serving(scene.folder, *scene.config) as server:
        records = scene.records([socket(CLIENT, SERVER, "quant1", 0, 480), socket(OTHER, SERVER, "quant2", 0, 480)])
        server.post(records, scene.spool(steady + rising + full))
        server.wait()
        server.wait(server.has_no_batches)
        answer = server.get("why", where="port=873")
    (episode,) = answer["episodes"]
    assert "from-minutes" in codes(answer)
    assert [row["user"] for row in episode["grew"]] == ["quant2"] and episode["shrank"] == []
    assert episode["grew"][0]["during_bps"] <= 64_000


def test_an_hour_says_that_it_lacks_what_came_after_its_minutes_expired(scene):
    scene.configure(NETWORK + collector_section(None, batches="1s", minutes="1s"))
    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(0, 60, CLIENT, SERVER, 60)))
        server.wait(lambda: "expired" in codes(server.get("report", since=EPOCH, until=EPOCH + 60)))
        assert server.get("report", since=EPOCH, until=EPOCH + HOUR)["complete"]
    scene.configure(NETWORK)
    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(1800, 1860, CLIENT, SERVER, 30)))
        server.wait()
        assert "expired" in codes(server.get("report", since=EPOCH, until=EPOCH + HOUR))
        assert server.get("report", since=EPOCH + 1800, until=EPOCH + 1860)["totals"]["bytes"] == 30_000


@pytest.mark.parametrize("cause", ["--rebuild", "late data"])
def test_a_damaged_batch_does_not_replace_good_rollups(scene, cause):
    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(0, 120, CLIENT, SERVER, 120)))
        server.wait()
    (path,) = (scene.folder / "data/batches").rglob("*.pb.zst")
    content = bytearray(path.read_bytes())
    content[-10] ^= 1
    path.write_bytes(content)
    with serving(scene.folder, *scene.config, *[cause] * (cause == "--rebuild")) as server:
        if cause == "late data":
            server.post(scene.records([socket(CLIENT, SERVER, "quant1", 0, 120)]))
        server.wait()
        assert "stay as they are" in server.daemon.log
        owned = {row["user"]: row["bytes"] for row in server.get("report", by="user")["rows"]}
        assert owned == ({None: 120_000} if cause == "--rebuild" else {"quant1": 60_000, None: 60_000})


# Schemas


def drop_sqlite_column(path):
    """Through a copy, as a file with page checksums takes another program's writes for damage."""
    with contextlib.closing(sqlite3.connect(path)) as old:
        script = "\n".join(old.iterdump())
        for name in ("user_version", "application_id"):
            script += f"PRAGMA {name} = {old.execute(f'PRAGMA {name}').fetchone()[0]};"
        (view,) = old.execute("SELECT sql FROM sqlite_schema WHERE name = 'minutes'").fetchone()
    for each in path.parent.glob(f"{path.name}*"):
        each.unlink()
    with contextlib.closing(sqlite3.connect(path)) as new:
        new.executescript(f"{script} DROP VIEW minutes; ALTER TABLE minutes_rows DROP COLUMN vlan;")
        new.execute(view.replace(", vlan", ""))
        new.execute("ALTER TABLE user_intervals_rows DROP COLUMN team")


@pytest.mark.parametrize("kind", ["sqlite", "clickhouse"])
def test_a_store_gains_the_column_that_it_lacks(scene, kind, request):
    store = clickhouse.Store([request.getfixturevalue("database_server")]) if kind == "clickhouse" else None
    scene.configure(NETWORK + collector_section(store))
    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(0, 60, CLIENT, SERVER, 60)))
        server.wait()
    if store:
        store.sql("DROP TABLE minutes")
        store.sql("ALTER TABLE minute_rows DROP COLUMN vlan")
        store.sql("CREATE VIEW minutes AS SELECT bytes FROM minute_rows")
    else:
        drop_sqlite_column(scene.folder / "data/rollups.sqlite")
    with serving(scene.folder, *scene.config) as server:
        assert joined(server)[0] == 0
        server.post(scene.spool(stream(HOUR, HOUR + 60, CLIENT, SERVER, 30, vlans=[7])))
        server.wait()
        rows = server.get("report", by="vlan", since=EPOCH, until=EPOCH + 60)["rows"]
        assert [(row["vlan"], row["bytes"]) for row in rows] == [(None, 60_000)]
        rows = server.get("report", by="team", since=EPOCH, until=EPOCH + 30)["rows"]
        assert [(row["team"], row["bytes"]) for row in rows] == [(None, 30_000)]
        query = "SELECT vlan, sum(bytes) AS total FROM minutes GROUP BY vlan ORDER BY total"
        stored = store.sql(query) if store else server.sql("rollups.sqlite", query)
        assert [tuple(row) for row in stored] == [(7, 30_000), (None, 60_000)]
