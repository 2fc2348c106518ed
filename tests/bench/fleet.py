#!/usr/bin/python3
"""Measure the collector: a large fleet in real time on one core, then questions over 30 days.

usage: tests/bench/fleet.py [live] [month]      after scripts/build
"""
import collections
import http.client
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "scripts")]

from support import programs  # noqa: E402
from support.collector import collector  # noqa: E402
from support.packets import EPOCH  # noqa: E402
from support.scene import CHI_LINK, NY_LINK, SITES  # noqa: E402

AGENTS, USERS, FLOWS_A_SECOND, INTERVAL_S, LIVE_S = 2000, 500, 100_000, 10, 130


def make_fleet(folder, *options):
    (folder / "wanprobe.conf").write_text(SITES + NY_LINK + CHI_LINK)
    done = programs.run("mkfleet", "--out", folder / "fleet", "--users", USERS, *options, timeout=900)
    return json.loads(done.stdout)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


def upload(connection, path):
    connection.request("POST", "/api/v1/batches", path.read_bytes())
    answer = connection.getresponse()
    assert answer.read() and answer.status == 200, answer.status


def live(folder):
    """Every source uploads each interval as it ends, in a request of its own."""
    truth = make_fleet(
        folder, "--agents", AGENTS, "--flows", FLOWS_A_SECOND * INTERVAL_S, "--duration", LIVE_S, "--live"
    )
    by_interval = collections.defaultdict(list)
    for path in (folder / "fleet").glob("*/*"):
        by_interval[path.name.split("-")[-3]].append(path)

    with collector(
        folder / "data", "--config", folder / "wanprobe.conf", prefix=["taskset", "--cpu-list", "0"]
    ) as running:
        pid, began = running.daemon.process.pid, time.monotonic()
        for index, (_, paths) in enumerate(sorted(by_interval.items())):
            time.sleep(max(began + index * INTERVAL_S - time.monotonic(), 0))
            connection = http.client.HTTPConnection(running.url.removeprefix("http://"))
            for path in paths:
                upload(connection, path)
            connection.close()
        due = began + LIVE_S - INTERVAL_S
        uploaded = time.monotonic() - due
        running.wait(seconds=600)
        lag, cpu = time.monotonic() - due, cpu_seconds(pid)
        answer = running.get("report")
        assert (answer["totals"]["bytes"], answer["reasons"]) == (truth["bytes"], {}), answer
        print(
            f"{AGENTS} agents, {truth['flows'] // LIVE_S} flows a second for {LIVE_S} s: "
            f"{cpu / LIVE_S:.0%} of one core, {peak_mib(pid)} MiB at most, "
            f"and the last interval was uploaded {uploaded:.1f} s and joined {lag:.1f} s after it was due"
        )


def month(folder):
    """Hourly intervals make as many hour and day rows as short ones would, from a 360th of the flows."""
    truth = make_fleet(folder, "--agents", 2 * USERS, "--flows", 10_000, "--interval", "1h", "--duration", "30d")
    with collector(folder / "data", "--config", folder / "wanprobe.conf") as running:
        running.drop(folder / "fleet")
        running.wait(seconds=1800)
        running.wait(lambda: not running.sql("rollups.sqlite", "SELECT 1 FROM periods WHERE stale"), seconds=1800)
        print("rows:", dict(running.sql("rollups.sqlite", "SELECT tier, sum(rows) FROM periods GROUP BY 1")))
        period = {"since": EPOCH, "until": EPOCH + 30 * 86400}
        assert running.get("report", **period)["totals"]["bytes"] == truth["bytes"]
        for question in (
            {"by": "user,program"},
            {"by": "time,user", "step": "6h"},
            {"by": "host,peer_host", "where": "user=quant7"},
        ):
            times = []
            for _ in range(5):
                began = time.monotonic()
                running.get("report", **period, **question)
                times.append(time.monotonic() - began)
            print(f"30 days, {question}: {statistics.median(times):.2f} s")


PARTS = {"live": live, "month": month}

if set(sys.argv[1:]) - set(PARTS):
    sys.exit(__doc__)
for name in sys.argv[1:] or PARTS:
    with tempfile.TemporaryDirectory() as scratch:
        PARTS[name](Path(scratch))
