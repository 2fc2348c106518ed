"""probe-decode review: a day, week or month against the one before, from batches and from a collector."""
import datetime

import pytest
from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import SITES, codes
from support.weeks import END, FULL, LAST_DAY, Weeks, at, office_bytes

OSLO = ["--time-zone", "Europe/Oslo"]
THE_DAY = ["--since", "2026-03-29", "--until", "2026-03-30", *OSLO]


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    return Weeks(tmp_path_factory.mktemp("days"), 2)


@pytest.fixture(scope="module")
def answer(days):
    return days.decode("review", *days.inputs, *THE_DAY)


def direction(answer, way):
    return next(link for link in answer["links"] if link["direction"] == way)


def test_a_day_of_23_hours_is_compared_with_the_day_before_by_rates(days, answer):
    assert answer["complete"] and answer["warnings"] == []
    now, before = days.bytes_of(LAST_DAY, END), days.bytes_of(at(28), LAST_DAY)
    for name, start, hours, sums in ("period", "28T23", 23, now), ("previous", "27T23", 24, before):
        assert [answer[name][key] for key in ("start", "measured_seconds", "bytes")] == [
            f"2026-03-{start}:00:00Z", hours * 3600, sums.total()
        ]  # fmt: skip
    assert [row["user"] for row in answer["grew"]] == ["quant3", "quant1", None]
    (stopped,) = answer["shrank"]
    assert [stopped[key] for key in ("user", "bytes", "previous_bytes", "previous_average_bps")] == [
        "quant2", 35000, before["quant2"], 80
    ]  # fmt: skip
    assert {(row["src_site"], row["dst_site"]): (row["bytes"], row["previous_bytes"]) for row in answer["sites"]} == {
        ("ny", "chi"): (now["quant1"], before["quant1"]),
        ("oslo", "ny"): (0, before["quant2"]),
        ("ny", "oslo"): (now["quant3"], 0),
        ("chi", "ny"): (now["svc"], 0),
        ("ny", "external"): (now[None], before[None]),
    }


def test_hours_full_and_their_causes(days, answer):
    out = direction(answer, "out")
    assert (out["period"]["full_seconds"], out["period"]["episodes"], out["previous"]["full_seconds"]) == (2400, 2, 0)
    (cause,) = answer["causes"]
    assert (cause["user"], cause["full_seconds"], cause["episodes"]) == ("quant3", 2400, 2)
    assert (cause["longest"]["job"], cause["longest"]["start"]) == ("slurm:7", "2026-03-29T03:00:00Z")
    assert out["period"]["p95_bps"] == days.decode("chargeback", *days.inputs, *THE_DAY)["links"][0]["p95_bps"]
    assert out["forecast"]["outlook"] == "too-short" and out["forecast"]["earliest"] is None


def test_hours_of_the_week_are_the_zones(answer):
    hours = direction(answer, "out")["hour_of_week_bps"]
    sunday = hours[6 * 24:]
    assert hours[: 6 * 24] == [None] * (6 * 24) and sunday[2] is None
    assert [hour for hour, bps in enumerate(sunday) if bps and bps > 600] == list(range(9, 17))
    assert sunday[10] == pytest.approx(1000 * (office_bytes(at(29, 10) + 1650) + 200) / FULL, abs=1)


def test_only_whole_copies_to_one_site_are_repeated(answer):
    assert answer["repeated_copies"] == [
        {"dataset": "ticks", "dst_site": "ny", "copies": 3, "bytes": 53000, "repeated_bytes": 35000,
         "users": ["quant1", "quant2"]}
    ]  # fmt: skip


def test_the_collector_gives_the_same_from_its_hours(days, answer, tmp_path):
    with collector(tmp_path / "data", *days.config) as running:
        running.post(*days.inputs)
        running.wait()
        running.wait(lambda: running.sql("rollups.sqlite", "SELECT sum(site_count > 0) FROM commits")[0][0] >= 49)
        assert running.get("review", since="2026-03-29", until="2026-03-30", time_zone="Europe/Oslo") == answer
        week = running.get("review", week="2026-W13", by="team", where="direction=out", time_zone="Europe/Oslo")
    assert week == days.decode("review", *days.inputs, "--week", "2026-03-29", "--by", "team", *OSLO,
                               "--where", "direction=out")  # fmt: skip
    assert codes(week) == ["part-of-period"] and not week["complete"]
    assert week["previous"]["average_bps"] is None and week["grew"][0]["change_bps"] is None


def test_no_data_and_no_speed_are_no_all_clear(days, tmp_path):
    empty = days.decode("review", *days.inputs, "--month", "2026-04")
    assert (empty["period"]["full_seconds"], empty["shrank"], empty["complete"]) == (None, [], False)
    assert empty["previous"]["start"] == "2026-03-01T00:00:00Z"
    (tmp_path / "conf").write_text(SITES + "[link ny-wan]\nsite = ny\n")
    unknown = programs.decode("review", *days.inputs, *THE_DAY, "--config", tmp_path / "conf")
    assert (unknown["period"]["full_seconds"], unknown["causes"]) == (None, [])
    assert direction(unknown, "out")["forecast"]["outlook"] == "no-speed"


def test_tables_csv_and_refusals(days):
    text = days.run("review", *days.inputs, *THE_DAY).stdout
    for part in ("A link was full for 40m, in 2 episodes", "2026-03-29T05:00:00+02:00", "needs 4 whole weeks", "Sun |"):
        assert part in text
    assert days.run("review", *days.inputs, *THE_DAY, "--format", "csv").stdout.splitlines()[-1].startswith("quant2,no")
    assert "a year at most" in days.run("review", *days.inputs, "--since", "2020-01-01T00:00Z", status=2).stderr
    assert "time cannot group" in days.run("review", *days.inputs, "--by", "time", status=2).stderr


def test_four_weeks_forecast_the_day_that_the_link_fills(tmp_path):
    weeks = Weeks(tmp_path, 29)
    answer = weeks.decode("review", *weeks.inputs)
    assert answer["complete"] and answer["period"]["end"] == "2026-03-29T22:00:00Z"
    forecast = direction(answer, "out")["forecast"]
    days = {key: (datetime.datetime.fromisoformat(forecast[key]).timestamp() - EPOCH - END) / 86400
            for key in ("earliest", "likely", "latest")}  # fmt: skip
    true_days = 7 * (0.4 - 200 / FULL) / 0.035
    assert days["earliest"] < true_days < days["latest"] < days["earliest"] + 60
    assert days["likely"] == pytest.approx(true_days, abs=20) and len(forecast["weeks"]) == 4
