"""A series counts the time that was asked for, and its episodes and 5-minute percentile do not depend on its step."""
import pytest
from support.packets import EPOCH
from support.scene import Scene, codes
from test_facts import keeping, without_batches
from test_why import CONFIG, play, steps

DAY = {"since": EPOCH - 43200, "until": EPOCH + 43200}
RANGES = [(70, 1130), (130, 170), (290, 1500), (-7, 615)]


@pytest.fixture(scope="module", params=["batches", "store alone"])
def running(request, tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("series"), CONFIG)
    packets, records = play(
        {
            ("quant1", "slurm:1", 1): steps((0, 3), (100, 7), (700, 1)),
            ("quant1", "slurm:2", 2): steps((0, 2)),
            "quant2": steps((530, 86), (650, 0)),
            "stranger": steps((0, 1)),
        },
        1200,
    )
    inputs = scene.spool(packets), scene.records(records)
    if request.param == "batches":
        with keeping(scene.folder, scene.config, None) as started:
            started.post(*inputs)
            started.wait()
            yield started
    else:
        with without_batches(scene.folder, scene.config, None, inputs) as started:
            yield started


def by_user(answer, key):
    return {row["user"]: row[key] for row in answer["rows"] if row["user"]}


@pytest.mark.parametrize("since, until", RANGES)
def test_one_range_has_one_total_and_one_percentile(running, since, until):
    span = {"since": EPOCH + since, "until": EPOCH + until}
    report, bill = running.get("report", by="user", **span), running.get("chargeback", **span)
    for options in {}, {"step": "5m"}, {"step": "1h"}, {"by": "job"}, {"by": "job", "step": "1h"}:
        series = running.get("series", **span, **options)
        assert series["complete"], (options, series["warnings"])
        assert series["totals"]["bytes"] == report["totals"]["bytes"] == bill["totals"]["bytes"], options
        assert series["totals"]["average_bps"] == pytest.approx(
            8 * report["totals"]["bytes"] / (min(until + -until % 10, 1200) - max(since, 0)), abs=1
        )
        assert series["totals"]["p95_5m_bps"] == bill["totals"]["p95_bps"] > 0, options
        if "by" not in options:
            assert by_user(series, "bytes") == by_user(report, "bytes")
            assert by_user(series, "p95_5m_bps") == pytest.approx(by_user(bill, "p95_bps"), abs=1)


def test_jobs_in_part_of_a_minute_are_exact_or_said_to_be_divided(running):
    series = running.get("series", by="job", where="user=quant1", since=EPOCH + 110, until=EPOCH + 300)
    jobs = {row["job"]: row["bytes"] // 1226 for row in series["rows"]}
    if running.has_no_batches():
        assert (jobs, codes(series)) == (pytest.approx({"slurm:1": 1330, "slurm:2": 380}, abs=10), ["from-minutes"])
    else:
        assert (jobs, codes(series)) == ({"slurm:1": 1330, "slurm:2": 380}, [])


def test_a_short_episode_is_marked_at_any_zoom(running):
    (episode,) = running.get("why")["episodes"]
    for options in DAY, {**DAY, "step": "1h"}, {"since": EPOCH - 29 * 86400, "until": EPOCH + 86400}, {}:
        marked = [each for link in running.get("series", **options)["links"] for each in link["episodes"]]
        assert marked == [{key: episode[key] for key in ("start", "end", "utilization")}], options
