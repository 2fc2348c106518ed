"""Stored facts answer for time whose batches are gone, and say no more and no less than the batches would."""
import contextlib
import json
import urllib.error

import pytest

from support import clickhouse, programs
from support.answers import assert_none, differences
from support.collector import collector
from support.packets import EPOCH
from support.released import collector_section
from support.resources import cpu_seconds, open_sockets
from support.scene import CHI_LINK, NY_LINK, SITES, codes, socket, stream
from support.server import serving
from support.store_questions import Inputs, as_options

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"
HOUR = 3600
INCIDENT = {"since": EPOCH, "until": EPOCH + 300}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with clickhouse.servers(tmp_path_factory.mktemp("servers"), 1) as (started,):
        yield started


@pytest.fixture(params=["sqlite", "clickhouse"])
def store(request):
    return clickhouse.Store([request.getfixturevalue("server")]) if request.param == "clickhouse" else None


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    return Inputs(tmp_path_factory.mktemp("incident"))


@contextlib.contextmanager
def keeping(folder, network, store, **kept):
    """A collector on folder/data; `network` is the option that names its sites and links."""
    config = folder / "kept.conf"
    config.write_text(network[1].read_text() + collector_section(store, **kept))
    with collector(folder / "data", "--config", config) as running:
        yield running


@contextlib.contextmanager
def without_batches(folder, network, store, uploads):
    with keeping(folder, network, store) as running:
        running.post(*uploads)
        running.wait()
    with keeping(folder, network, store, batches="1s") as running:
        running.wait(running.has_no_batches)
        yield running


def test_why_and_the_ledger_outlive_the_batches(tmp_path, incident, store):
    with without_batches(tmp_path, incident.config, store, incident.all) as running:
        for route in ("why", "ledger"):
            expected = incident.decode(route)
            assert_none(differences(running.get(route), expected, f"API {route}"))
            for source in [running.folder, *([store.url] if store else [])]:
                answer = programs.decode(route, source, "--config", tmp_path / "kept.conf")
                assert_none(differences(answer, expected, f"{route} {source}"))
        episodes = running.get("why")["episodes"]
    assert {(each["link"], each["direction"]) for each in episodes} == {("ny-wan", "out"), ("chi-wan", "in")}
    for episode in episodes:
        assert (episode["grew"][0]["user"], episode["grew"][0]["host_count"]) == ("research7", 40)
        assert {row["user"] for row in episode["shrank"] if row["service"] == "replicator"} >= {"quant1", "quant2"}


def test_hours_stand_in_for_expired_minutes_and_say_so(tmp_path, incident, store):
    def figures(ledger):
        keys = "link", "frames", "bytes", "attributed", "unattributed", "reasons", "local", "non_ip"
        return [{key: link[key] for key in keys} for link in ledger["links"]]

    def counts(fleet):
        return {(each["kind"], each["link"] or each["host"], each["batches"]) for each in fleet["sources"]}

    with without_batches(tmp_path, incident.config, store, incident.all) as running:
        fine = {route: running.get(route, **INCIDENT) for route in ("why", "ledger", "fleet")}
    with keeping(tmp_path, incident.config, store, batches="1s", minutes="1s") as running:
        running.wait(lambda: not running.get("report", by="time", step="1m")["complete"])
        coarse = {route: running.get(route, **INCIDENT) for route in fine}
        (episode,) = running.get("why", threshold="50%", where="link=ny-wan", **INCIDENT)["episodes"]

    for route in fine:
        assert set(codes(coarse[route])) - set(codes(fine[route])), f"{route} does not say that it is by the hour"
    assert figures(coarse["ledger"]) == figures(incident.decode("ledger"))
    assert counts(coarse["fleet"]) == counts(fine["fleet"]) >= {("probe", "ny-wan", 30), ("probe", "chi-wan", 30)}
    mean_bps = incident.decode("report", "--where", "link=ny-wan", "--where", "direction=out")["totals"]["bytes"] / 37.5
    assert (episode["direction"], episode["seen_bps"]) == ("out", pytest.approx(mean_bps, rel=0.01))


def test_a_series_since_0_has_all_the_data(scene):
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(*(scene.spool(stream(start, start + 60, CLIENT, SERVER, 60)) for start in (0, 3 * HOUR)))
        running.wait()
        assert running.get("series")["totals"]["bytes"] == 60_000
        for since in (EPOCH, 1, 0):
            assert running.get("series", since=since)["totals"]["bytes"] == 120_000, since


@pytest.mark.parametrize("interval", ["10s", "2m"])
def test_the_store_warns_of_unaligned_time_as_the_batches_do(scene, store, interval):
    spool, warned = scene.spool(stream(0, 600, CLIENT, SERVER, 600), "--interval", interval), set()
    with keeping(scene.folder, scene.config, store) as running:
        running.post(spool)
        running.wait()
        for question in (
            {"since": EPOCH + 120, "until": EPOCH + 480},
            {"since": EPOCH + 60},
            {"until": EPOCH + 300},
            {"since": EPOCH + 65},
            {"since": EPOCH - 5},
            {"by": "time", "step": "1m"},
            {"by": "time", "step": "3m"},
            {"by": "time", "step": "25s"},
        ):
            expected = scene.decode(spool, *as_options(question))
            for answer in running.get("report", **question), programs.decode(running.folder, *as_options(question)):
                assert (answer["totals"], codes(answer)) == (expected["totals"], codes(expected)), question
            warned.add("unaligned-time" in codes(expected))
    assert warned == {False, True}


@pytest.mark.parametrize("destination", ["--ipfix-file", "--clickhouse"])
def test_an_export_of_expired_time_fails(scene, destination, request):
    expired = scene.spool(stream(0, 60, CLIENT, SERVER, 60))
    with without_batches(scene.folder, scene.config, None, [expired]):
        pass
    with keeping(scene.folder, scene.config, None) as running:
        running.post(scene.spool(stream(3 * HOUR, 3 * HOUR + 60, CLIENT, SERVER, 60)))
        running.wait()
    target = scene.folder / "flows.ipfix"
    if destination == "--clickhouse":
        target = clickhouse.Store([request.getfixturevalue("server")]).url
    scene.run("export", expired, destination, target)
    export = "probe-decode", "export", running.folder, destination, target
    for span in ({}, INCIDENT):
        assert "expired" in programs.run(*export, *as_options(span), status=1).stderr
    programs.run(*export, "--since", EPOCH + 3 * HOUR)
    if destination == "--clickhouse":
        assert scene.decode(target)["totals"]["bytes"] == 120_000, "nothing took the place of the expired minute"


def test_the_query_limit_refuses_or_answers_but_makes_no_gap(scene):
    """`why` looks back for an hour, and under some limits can afford only a part of that."""
    scene.configure(SITES + NY_LINK + "speed = 10k\n")
    packets = stream(0, 2 * HOUR, CLIENT, SERVER, 2400) + stream(7000, 7100, "10.1.0.6:40000", SERVER, 100)
    uploads = [scene.spool(packets), scene.records([socket(CLIENT, SERVER, "quant1", 0, 2 * HOUR)])]
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(*uploads)
        running.wait()
    span, answered = {"since": EPOCH + 6900, "until": EPOCH + 7200}, set()
    for limit_kib in (2**power for power in range(12)):
        with collector(scene.folder / "data", *scene.config, "--query-limit", f"{limit_kib}K") as running:
            for route in ("report", "series", "chargeback", "why", "ledger", "fleet"):
                for question in (span, {"since": EPOCH + HOUR + 60}):
                    try:
                        assert "gap" not in codes(running.get(route, **question)), (route, question, limit_kib)
                        answered.add(route)
                    except urllib.error.HTTPError as refusal:
                        assert refusal.code == 422
    assert len(answered) == 6


def test_a_cancelled_request_stops_computing(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK)
    made = programs.run("mkfleet", "--out", scene.folder / "fleet", "--flows", 20_000, "--duration", "5m")
    with serving(scene.folder, *scene.config) as running:
        running.post(*(scene.folder / "fleet").iterdir())
        running.wait()
    with serving(scene.folder, *scene.config) as running:
        pid = running.daemon.pid
        began_s = cpu_seconds(pid)
        assert running.get("report", by="src")["totals"]["bytes"] == json.loads(made.stdout)["bytes"]
        whole_s, began_s, sockets = cpu_seconds(pid) - began_s, cpu_seconds(pid), open_sockets(pid)

        with running.socket() as client:
            client.sendall(b"GET /api/v1/report?by=src HTTP/1.1\r\nHost: localhost\r\n\r\n")
            programs.wait_until(lambda: cpu_seconds(pid) > began_s + whole_s / 20, "the question to begin")
        cancelled_s = cpu_seconds(pid)
        programs.wait_until(lambda: open_sockets(pid) <= sockets, "the collector to be done with the connection")
        assert cpu_seconds(pid) - cancelled_s < whole_s / 4
