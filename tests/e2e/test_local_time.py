"""--time-zone and calendar steps, from batches and from a collector, across Oslo's change to summer time."""
import datetime
import urllib.error
import zoneinfo

import pytest
from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import Scene, socket, stream

ENDS = "10.1.0.1:40000", "10.2.0.9:443"
START = int(datetime.datetime.fromisoformat("2026-03-28T00:00Z").timestamp()) - EPOCH
END = START + 5 * 86400
A_QUARTER = 1000  # bytes in each quarter of an hour


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Gives the command line's arguments, and a collector that has the same."""
    scene = Scene(tmp_path_factory.mktemp("days"))
    spool = scene.spool(stream(START, END, *ENDS, (END - START) // 900), "--interval", "15m")
    records = scene.records([socket(*ENDS, "quant1", START, END)])
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(spool, records)
        running.wait()
        yield [spool, records, *scene.config], running


def hours_by_time(answer):
    return {row["time"]: row["bytes"] / A_QUARTER / 4 for row in answer["rows"]}


@pytest.mark.parametrize(
    "zone, step, hours",
    [
        ("Europe/Oslo", "day", {"03-27T23:00": 23, "03-28T23:00": 23, "03-29T22:00": 24, "03-30T22:00": 24,
                                "03-31T22:00": 24, "04-01T22:00": 2}),
        ("Europe/Oslo", "week", {"03-22T23:00": 46, "03-29T22:00": 74}),
        ("Asia/Kathmandu", "month", {"02-28T18:15": 90.25, "03-31T18:15": 29.75}),
        ("UTC", "month", {"03-01T00:00": 96, "04-01T00:00": 24}),
    ],
)  # fmt: skip
def test_steps_follow_the_zones_calendar(days, zone, step, hours):
    inputs, running = days
    expected = {f"2026-{start}:00Z": count for start, count in hours.items()}
    assert hours_by_time(programs.decode(*inputs, "--by", "time", "--step", step, "--time-zone", zone)) == expected
    assert hours_by_time(running.get("report", by="time", step=step, time_zone=zone)) == expected

    series = running.get("series", since=0, step=step, time_zone=zone)
    assert (series["step_starts"], series["step_seconds"]) == (list(expected), None)
    out = next(link for link in series["links"] if link["direction"] == "out")
    assert out["seen_bps"] == out["rows_bps"][0] == [round(8 * A_QUARTER / 900)] * len(expected)


def test_oslos_29_march_has_23_hours_in_tables_and_utc_in_json(days):
    inputs, running = days
    asked = [*inputs, "--since", "2026-03-29", "--until", "2026-03-30 00:00", "--time-zone", "Europe/Oslo"]
    for command in ("report", "ledger", "chargeback"):
        assert "2026-03-29T00:00:00+01:00 to 2026-03-30T00:00:00+02:00 (23h)" in programs.run(
            "probe-decode", command, *asked
        ).stdout
    for answer in (
        programs.decode(*asked),
        running.get("report", since="2026-03-29", until="2026-03-30", time_zone="Europe/Oslo"),
        running.get("report", where="time=2026-03-29", step="day", time_zone="Europe/Oslo") | {"start": None},
    ):
        assert answer["totals"]["bytes"] == 23 * 4 * A_QUARTER and answer["start"] in ("2026-03-28T23:00:00Z", None)
    rows = programs.run("probe-decode", *asked, "--by", "time", "--step", "1h", "--format", "csv").stdout.splitlines()
    assert [row[11:25] for row in rows[2:4]] == ["01:00:00+01:00", "03:00:00+02:00"]


@pytest.mark.parametrize("name", ["Pacific/Auckland", "America/Los_Angeles"])
def test_words_for_days_weeks_and_months(days, name):
    zone, day = zoneinfo.ZoneInfo(name), datetime.timedelta(days=1)
    words = {
        "today": lambda today: today,
        "Yesterday": lambda today: today - day,
        "yesterday 14:30": lambda today: (today - day).replace(hour=14, minute=30),
        "this week": lambda today: today - today.weekday() * day,
        "last week": lambda today: today - (today.weekday() + 7) * day,
        "last-month": lambda today: (today.replace(day=1) - day).replace(day=1),
    }
    for word, start_of in words.items():
        info = days[1].get("info", since=word, time_zone=name)
        now = datetime.datetime.fromisoformat(info["now"]).astimezone(zone)
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        if now - midnight > datetime.timedelta(seconds=10):  # or the day changed within the request
            assert datetime.datetime.fromisoformat(info["since"]) == start_of(midnight), word


def test_what_is_unclear_is_refused(days):
    inputs, running = days
    for options, message in [
        (["--time-zone", "UTC+2"], '--time-zone: "UTC+2" is not in the zone database'),
        (["--since", "2026-03-29 14:00"], "name a time zone"),
        (["--until", "2026-03-29 02:30", "--time-zone", "Europe/Oslo"], "--until: clocks in Europe/Oslo skip"),
        (["--step", "fortnight"], "is not day, week, month"),
    ]:
        assert message in programs.run("probe-decode", *inputs, *options, status=2).stderr
    with pytest.raises(urllib.error.HTTPError) as refusal:
        running.get("report", time_zone="Oslo")
    assert refusal.value.code == 400 and "time_zone" in refusal.value.read().decode()
