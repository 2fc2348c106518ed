"""For random scenes, upload orders, delays, repeats and kills, the store answers as the batches alone do.

WANPROBE_SEEDS=100-200 runs those seeds instead of the usual few.
"""
import contextlib
import os
import random
import time

import pytest

from support import clickhouse, programs
from support.answers import assert_none, differences
from support.collector import collector
from support.kills import run_until_killed
from support.packets import EPOCH
from support.random_scene import CONFIG, LENGTH_S, RandomScene
from support.released import collector_section
from support.store_questions import as_options

DIMENSIONS = """user team program job host service dataset peer_user peer_program peer_host src_site dst_site link
    direction proto port basis reason""".split()
CONDITIONS = ["user=research7", "user!=quant1", "user=", "team=research", "link=chi-wan", "direction=out", "port=873"]

# No flow has this address, and only batches can tell.
NEEDS_BATCHES = "src!=192.0.2.1"


def seeds(*usual):
    first, _, last = os.environ.get("WANPROBE_SEEDS", "").partition("-")
    return range(int(first), int(last or first) + 1) if first else usual


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with clickhouse.servers(tmp_path_factory.mktemp("servers"), 2) as started:
        yield started


def draw_range(chance, scene, step_s):
    since, until = sorted(chance.sample(range(scene.range["since"], scene.range["until"] + 1, step_s), 2))
    return {"since": since, "until": until}


def draw_questions(chance, scene):
    """Pairs of a route and its parameters, all of which stored facts can answer."""
    yield "report", {"by": ",".join(["time", *DIMENSIONS]), "step": "1m", "top": 0, **scene.range}
    for span in (scene.range, draw_range(chance, scene, 60), draw_range(chance, scene, 60)):
        by, where = ",".join(chance.sample(DIMENSIONS, 2)), chance.sample(CONDITIONS, chance.randint(0, 2))
        yield "report", {"by": by, "where": where, "top": chance.choice((0, 3)), **span}
        yield "series", {"by": chance.choice(("user", "host", "team,program")), "step": "1m", **span}
        for route in ("chargeback", "why", "ledger", "fleet"):
            yield route, span
    yield "why", {"threshold": "80%", "where": ["link=chi-wan"], **draw_range(chance, scene, 10)}
    yield "ledger", {"where": ["link=ny-wan"], **draw_range(chance, scene, 10)}


def answers_from_batches(scene, questions):
    """The command line has no series or fleet, so those come from a collector that finds all files at its start."""
    data = scene.folder / "reference"
    (data / "incoming").mkdir(parents=True)
    for path in scene.uploads:
        (data / "incoming" / path.name).write_bytes(path.read_bytes())
    with collector(data, *scene.config) as running:
        running.wait()
        for route, parameters in questions:
            if route == "series":
                yield running.get(route, where=NEEDS_BATCHES, **parameters)
            elif route == "fleet":
                yield running.get(route, **parameters)
            else:
                yield programs.decode(route, *scene.uploads, *scene.config, *as_options(parameters))


def deliver(chance, scene, data, config):
    """Every upload gets a receipt at least once, from a collector that is killed, stopped or left to catch up."""
    left = scene.uploads + chance.choices(scene.uploads, k=len(scene.uploads) // 4)
    chance.shuffle(left)
    while left:
        count = chance.randint(4, 24)
        now, left = left[:count], left[count:]
        if chance.random() < 0.5:
            left += run_until_killed(data, chance.randint(1, 80), *config, uploads=now)
            continue
        with collector(data, *config) as running:
            for path in now:
                (running.drop if chance.random() < 0.03 else running.post)(path)
                if chance.random() < 0.1:
                    running.wait()
            if chance.random() < 0.7:
                running.wait()


def check(folder, seed, store=None, start_s=None):
    chance, data, config = random.Random(seed), folder / "data", folder / "collector.conf"
    start_s = chance.choice((0, 3600 - 120, 10 * 3600 - 180)) if start_s is None else start_s  # across hours and days
    scene = RandomScene(folder / "scene", seed, start_s)
    questions = list(draw_questions(chance, scene))
    expected = list(answers_from_batches(scene, questions))

    @contextlib.contextmanager
    def keeping(**kept):
        config.write_text(CONFIG + collector_section(store, **kept))
        with collector(data, "--config", config) as running:
            running.wait()
            yield running

    def compare(running):
        for (route, parameters), answer in zip(questions, expected):
            yield from differences(running.get(route, **parameters), answer, f"{route} {parameters}: ")

    config.write_text(CONFIG + collector_section(store))
    deliver(chance, scene, data, ["--config", config])
    with keeping() as running:
        assert_none(compare(running))
    with keeping(batches="1s") as running:
        running.wait(running.has_no_batches)
        assert_none(compare(running))


@pytest.mark.parametrize("seed", seeds(1, 2, 3, 4))
def test_sqlite(tmp_path, seed):
    check(tmp_path, seed)


@pytest.mark.parametrize("seed", seeds(7))
def test_sqlite_with_a_scene_that_has_just_ended(tmp_path, seed):
    """Only the latest intervals wait for their sources."""
    check(tmp_path, seed, start_s=int(time.time()) // 60 * 60 - LENGTH_S - EPOCH)


@pytest.mark.parametrize("seed", seeds(8, 9))
def test_clickhouse(tmp_path, seed, servers):
    check(tmp_path, seed, clickhouse.Store(servers[: 1 + seed % 2]))
