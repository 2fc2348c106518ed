"""What release 6db4d86 stored, in SQLite or ClickHouse, upgrades by itself and gives the answers that it gave."""
import json
import random
import re

import pytest

from support import clickhouse, programs
from support.answers import assert_none, differences
from support.collector import collector
from support.kills import run_until_killed
from support.random_scene import RandomScene
from support.released import SHARD_COUNTS, Sample
from support.store_questions import as_options, essence

every_store = pytest.mark.parametrize("kind", [*SHARD_COUNTS, "current-engine"])


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with clickhouse.servers(tmp_path_factory.mktemp("servers"), 2) as started:
        yield started


@pytest.fixture(scope="module")
def current_server(tmp_path_factory):
    with clickhouse.current_server(tmp_path_factory.mktemp("chdb")) as started:
        yield started


@pytest.fixture
def sample(tmp_path, kind, request):
    if kind == "current-engine":
        sample = Sample(tmp_path, "one-server", [request.getfixturevalue("current_server")])
    else:
        sample = Sample(tmp_path, kind, request.getfixturevalue("servers") if SHARD_COUNTS[kind] else ())
    yield sample
    if sample.store:
        sample.store.drop()


def without_growth_shares(answer):
    """The release's share was of the rows' growth, where a cause's is of the users'."""
    return json.loads(re.sub(r"\d+% of all growth", "a part of all growth", json.dumps(answer)))


def api_differences(ask, recorded):
    assert recorded
    for each in recorded:
        place = f"{each['route']} {each['parameters']}: "
        # The release raised a step to each switch reading above its mean, and so found false episodes.
        for link in each["answer"]["links"] if each["route"] == "series" else ():
            link.pop("episodes", None)
        answers = ask(each["route"], **each["parameters"]), each["answer"]
        yield from differences(*map(without_growth_shares, answers), place)


def sql_differences(running, sample):
    def in_order(rows):
        return sorted(map(list, rows), key=lambda row: [repr(cell) for cell in row if not isinstance(cell, float)])

    for each in sample.recorded["sql"]:
        query = each["query"]
        rows = sample.store.sql(query) if sample.store else running.sql("rollups.sqlite", query)
        yield from differences(in_order(rows), in_order(each["rows"]), f"{query}: ")


def answers_of_readings(sample):
    return [each for each in sample.recorded["api"] if each["route"] in ("why", "ledger", "fleet")]


def assert_as_released(running, sample):
    running.wait()
    assert_none(api_differences(running.get, sample.recorded["api"]))

    # SQL's hours and days follow a little after minutes that were joined again.
    running.wait_for_none(lambda: sql_differences(running, sample))


@every_store
def test_the_api_and_sql_answer_as_the_release_did(sample):
    for _ in ("upgrading", "upgraded"):
        with collector(sample.data, *sample.config) as running:
            assert_as_released(running, sample)


@every_store
def test_the_command_line_answers_as_the_release_did_before_and_after_an_upgrade(sample):
    """A reader may not be allowed to write, and may be newer than the collector."""

    def ask(route, **parameters):
        return programs.decode(route, sample.data, *as_options(parameters))

    recorded = [each for each in sample.recorded["api"] if each["route"] not in ("series", "fleet")]
    assert_none(api_differences(ask, recorded))
    with collector(sample.data, *sample.config) as running:
        running.wait()
    assert_none(api_differences(ask, recorded))


@every_store
def test_an_upgrade_gains_facts_for_the_time_whose_batches_it_has(sample):
    with collector(sample.data, *sample.config) as running:
        running.wait()
    with collector(sample.data, *sample.keep(batches="1s")) as running:
        running.wait(running.has_no_batches)
        assert_none(api_differences(running.get, answers_of_readings(sample)))


@every_store
def test_time_that_had_lost_its_batches_is_no_all_clear(sample):
    with collector(sample.data, *sample.config) as running:
        running.wait()
        for tier in ("hours", "minutes"):
            for route in ("why", "ledger"):
                answer = running.get(route, **sample.recorded["ranges"][tier])
                assert not answer["complete"] and answer["warnings"], (tier, route)


@every_store
def test_an_upgraded_store_takes_new_data(sample):
    scene = RandomScene(sample.folder / "scene", seed=4, start_s=7 * 3600, faults=False)
    question = {"by": "link,user,host,dataset", "top": 0, **scene.range}
    with collector(sample.data, *sample.config) as running:
        running.post(*scene.uploads)
        running.wait()
        expected = scene.decode(*scene.uploads, *as_options(question))
        assert_none(differences(running.get("report", **question), essence(expected)))
        earlier = [each for each in sample.recorded["api"] if each["route"] == "report" and each["tier"] != "hours"]
        # Hosts of the sample's return in the new scene, which makes gaps of their silences.
        for each in earlier:
            del each["answer"]["complete"], each["answer"]["warnings"]
        assert_none(api_differences(running.get, earlier))


@every_store
def test_kills_in_an_upgrade_change_no_answer(sample, kind):
    """Each start gets a little further, so kills fall all through the upgrade and the joins after it."""
    chance, step = random.Random(kind), 0
    while step < 100:
        step += chance.randint(1, 2 + step // 4)
        run_until_killed(sample.data, step, *sample.config)
    with collector(sample.data, *sample.config) as running:
        assert_as_released(running, sample)
    with collector(sample.data, *sample.keep(batches="1s")) as running:
        running.wait(running.has_no_batches)
        assert_none(api_differences(running.get, answers_of_readings(sample)))
