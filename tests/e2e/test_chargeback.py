"""probe-decode chargeback: volumes, the 95th percentile, and rows that sum to the total."""
import csv
import io

import pytest
from support.scene import CHI_LINK, NY_LINK, SITES, Scene, socket, stream

ENDS = {user: (f"10.1.0.{i}:40000", "10.2.0.9:443") for i, user in enumerate(["quant1", "quant2", "=evil", None], 1)}
TEAMS = "[team research]\nusers = quant1, quant2\n"
SAMPLES = 40
RECORDS = [socket(*ends, user, 0, 300 * SAMPLES) for user, ends in ENDS.items() if user]


def sample(index, user, frames, inbound=False):
    return stream(300 * index, 300 * index + 300, *ENDS[user][:: -1 if inbound else 1], frames, 750)


# quant1 is steady. Two peaks are the 5% that is set aside, and the third highest sets the bill.
PACKETS = [item for index in range(SAMPLES) for item in sample(index, "quant1", 30) + sample(index, "quant1", 3, True)]
PACKETS += (
    sample(5, "=evil", 200)
    + sample(6, "=evil", 150)
    + sample(20, "quant2", 60)
    + sample(20, None, 11)
    + sample(30, "quant2", 50)
)


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path, SITES + NY_LINK + TEAMS)
    scene.inputs = ["chargeback", scene.capture(PACKETS), scene.records(RECORDS)]
    return scene


def test_volume_and_part_in_the_95th_percentile(scene):
    answer = scene.decode(*scene.inputs)
    assert answer["links"] == [
        {
            "link": "ny-wan",
            "direction": "out",
            "p95_bps": 101 * 20,
            "samples": SAMPLES,
            "start": "2026-03-02T15:40:00Z",
            "end": "2026-03-02T15:45:00Z",
        }
    ]
    assert [(row["team"], row["user"], row["bytes"] // 750, row["p95_bps"]) for row in answer["rows"]] == [
        ("research", "quant1", 33 * SAMPLES, 600),
        ("research", "quant2", 110, 1200),
        (None, "=evil", 350, 0),
        (None, None, 11, 220),
    ]
    assert [(row["team"], row["p95_bps"]) for row in answer["teams"]] == [("research", 1800), (None, 0)]
    assert answer["unattributed"]["share"] == pytest.approx(11 / len(PACKETS))


def test_idle_time_counts_as_samples(scene):
    packets = sample(0, "quant1", 30) + sample(SAMPLES - 1, "quant1", 30)
    assert scene.decode("chargeback", scene.capture(packets))["links"][0]["p95_bps"] == 0


def test_rows_sum_to_the_total_across_links_and_under_sampling(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK + TEAMS)
    inputs = [scene.spool(PACKETS, "--sample", 3, "--seed", 1), scene.spool(PACKETS, link="chi-wan"), scene.inputs[2]]
    answer = scene.decode("chargeback", *inputs)
    assert (
        sum(row["bytes"] for row in answer["rows"])
        == answer["totals"]["bytes"]
        == scene.decode(*inputs)["totals"]["bytes"]
    )
    assert sum(row["p95_bps"] for row in answer["rows"]) == sum(link["p95_bps"] for link in answer["links"])
    assert answer["rows"][0]["error"] > 0 and answer["rows"][0]["p95_error_bps"] > 0


def test_a_filter_keeps_the_links_percentile(scene):
    answer = scene.decode(*scene.inputs, "--where", "user=quant2")
    assert (answer["links"][0]["p95_bps"], answer["totals"]["p95_bps"], len(answer["rows"])) == (2020, 1200, 1)


def test_csv_sums_to_the_total_and_runs_no_formula(scene):
    rows = list(csv.DictReader(io.StringIO(scene.run(*scene.inputs, "--format", "csv").stdout)))
    assert [row["user"] for row in rows] == ["quant1", "quant2", "'=evil", "(unattributed)"]
    assert sum(int(row["bytes"]) for row in rows) == 750 * len(PACKETS)
    assert "ny-wan out: 2.02 kbit/s of 40 samples" in scene.run(*scene.inputs).stdout
