"""The store's own SQL, and the manual's, on a current ClickHouse: the engine that npm's chdb embeds."""
import re

import pytest

from support import clickhouse, programs
from support.collector import collector
from support.store_questions import QUESTIONS, Inputs, as_options, check_documented_sql, essence


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with clickhouse.current_server(tmp_path_factory.mktemp("chdb")) as started:
        yield started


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


def test_the_manuals_grants_are_enough_for_a_database_that_exists(incident, tmp_path):
    manual = "".join(page.read_text() for page in (programs.ROOT / "docs").glob("*.md"))
    with clickhouse.current_server(tmp_path) as server:
        server.sql("CREATE DATABASE wanprobe")
        server.restrict(re.findall(r"(?m)^(GRANT .*) TO collector", manual))
        export = "probe-decode", "export", *incident.all, *incident.config, "--clickhouse"
        url = f"http://{server.address}/wanprobe"
        for _ in range(2):
            programs.run(*export, url)
        answer = programs.decode(url, *incident.config, *as_options(QUESTIONS[0]))
        assert essence(answer) == incident.expected(QUESTIONS[0])
        assert "sees no database other, and cannot create it" in programs.run(
            *export, f"http://{server.address}/other", status=1
        ).stderr
