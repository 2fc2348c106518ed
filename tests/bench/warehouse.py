#!/usr/bin/python3
"""Measure the ClickHouse store: a back-fill of 100 million rows, then questions about them.

usage: tests/bench/warehouse.py [MILLIONS OF ROWS]      after scripts/build; needs 8 GB of disk
"""
import json
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "scripts")]

from support import clickhouse, programs  # noqa: E402
from support.packets import EPOCH  # noqa: E402
from support.scene import CHI_LINK, NY_LINK, SITES  # noqa: E402

# Both probes see each flow, and each has a row of it. So ten hours make 100 million.
AGENTS, USERS, FLOWS_A_MINUTE, MINUTES_A_MILLION = 2000, 500, 83_334, 6
QUESTIONS = [
    ["--by", "user,program"],
    ["--by", "time,user", "--step", "10m"],
    ["--by", "host,peer_host"],
    ["--by", "src,dst", "--where", "user=quant7"],
    ["--by", "src,dst,dport", "--since", EPOCH, "--until", EPOCH + 300],
    ["--by", "src"],
]


def timed(*words):
    """The output of probe-decode, its wall time, and its CPU time."""
    def cpu():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    began, cpu_before = time.monotonic(), cpu()
    done = programs.run("probe-decode", *words, "--format", "json", timeout=7200)
    return done.stdout, time.monotonic() - began, cpu() - cpu_before


def measure(folder, millions):
    (folder / "wanprobe.conf").write_text(SITES + NY_LINK + CHI_LINK)
    config = ["--config", folder / "wanprobe.conf"]
    fleet = ["--agents", AGENTS, "--users", USERS, "--flows", FLOWS_A_MINUTE, "--interval", "1m"]
    made = programs.run(
        "mkfleet", "--out", folder / "fleet", *fleet, "--duration", f"{millions * MINUTES_A_MILLION}m", timeout=3600
    )
    truth = json.loads(made.stdout)

    with clickhouse.servers(folder, 1) as servers:
        store = clickhouse.Store(servers)
        _, wall, cpu = timed("export", folder / "fleet", *config, "--clickhouse", store.url)
        rows = store.count("flow_rows")
        print(
            f"{rows} rows of {truth['flows']} flows: {rows / cpu:,.0f} rows and {truth['flows'] / cpu:,.0f} flows a "
            f"second of our CPU time; {rows / wall:,.0f} rows a second of wall time, with the server beside it"
        )
        programs.wait_until(lambda: not servers[0].sql("SELECT 1 FROM merges"), "the server's merges", 3600)
        for table, count, size in servers[0].sql(
            f"SELECT table, sum(rows), sum(bytes_on_disk) FROM parts WHERE active AND database = '{store.database}' "
            "AND table LIKE '%_rows' GROUP BY table ORDER BY table"
        ):
            print(f"{table}: {count} rows, {size / count:.1f} bytes each")
        totals = json.loads(timed(store.url, *config)[0])["totals"]
        assert totals["bytes"] == truth["bytes"], (totals, truth)
        for question in QUESTIONS:
            seconds = statistics.median(timed(store.url, *config, *question)[1] for _ in range(3))
            print(f"{' '.join(map(str, question))}: {seconds:.2f} s", flush=True)


if len(sys.argv) > 2 or not all(map(str.isdigit, sys.argv[1:])):
    sys.exit(__doc__)
with tempfile.TemporaryDirectory() as scratch:
    measure(Path(scratch), int(sys.argv[1] if sys.argv[1:] else 100))
