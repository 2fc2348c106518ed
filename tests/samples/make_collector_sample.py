#!/usr/bin/python3
"""Make a sample of what a release's collector stores, with the answers that it gives.

usage: WANPROBE_BUILD=RELEASE/build tests/samples/make_collector_sample.py FILE.tar.zst

The sample has a folder for each store. Each holds three scenes: one is left only by the hour, one by the minute,
and the last, which crosses an hour, still has its batches. Waiting reads the tables of release 6db4d86.
"""
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "scripts")]

from support import clickhouse, released  # noqa: E402
from support.collector import collector  # noqa: E402
from support.packets import EPOCH  # noqa: E402
from support.random_scene import CONFIG, RandomScene  # noqa: E402
from support.store_questions import documented_sql  # noqa: E402

HOUR = 3600
OWNERS = "user,team,program,service,link,direction,basis,reason"
DETAILS = "user,script,job,host,peer_host,peer_user,peer_program,dataset,port,proto,vlan,src_site,dst_site"
VIEWS = ["minutes", "hours", "owner_minutes", "owner_hours"]


def questions(scenes, store):
    """For each, the finest tier of the time that it asks about, its route and its parameters."""
    hours = {"since": EPOCH, "until": EPOCH + 6 * HOUR}
    for by in ("user,program", OWNERS, DETAILS):
        yield "hours", "report", {"by": by, "top": 0, **hours}
    yield "hours", "report", {"by": "time,user", "step": "1h", "top": 0}
    yield "hours", "report", {"by": "team", **scenes["hours"].range, "until": EPOCH + HOUR}
    yield "hours", "report", {"by": "time", "step": "1m", **scenes["hours"].range}
    yield "hours", "series", {"step": "1h", **hours}
    for tier in ("minutes", "batches"):
        span = scenes[tier].range
        yield tier, "report", {"by": f"time,{OWNERS}", "step": "1m", "top": 0, **span}
        yield tier, "report", {"by": DETAILS, "top": 0, **span}
        yield tier, "report", {"by": "host", "where": ["team=research", "link=chi-wan"], "top": 2, **span}
        yield tier, "series", {"step": "1m", **span}
        yield tier, "chargeback", span
        if store or tier == "batches":
            yield tier, "report", {"by": "src,dst,sport,dport", "top": 0, **span}
    span = scenes["batches"].range
    yield "batches", "report", {"by": "time,user", "step": "10s", "top": 0, **span}
    yield "batches", "series", {"step": "10s", **span}
    for route in ("why", "ledger", "fleet"):
        yield "batches", route, span


def statements(run, store):
    """The manual's queries, and every row of every view by the columns that it has now."""
    yield from documented_sql("ClickHouse" if store else "SQLite").values()
    for view in [*VIEWS, "flows" if store else "owner_days"]:
        columns = run(f"DESCRIBE TABLE {view}" if store else f"SELECT name FROM pragma_table_info('{view}')")
        yield f"SELECT {', '.join(column[0] for column in columns)} FROM {view}"


def fill(folder, scenes, store):
    data, config = folder / "data", folder / "wanprobe.conf"
    folder.mkdir()

    def keep(**kept):
        config.write_text(CONFIG + released.collector_section(store, **kept))
        return collector(data, "--config", config)

    def run(query):
        return store.sql(query) if store else running.sql("rollups.sqlite", query)

    def total(view, scene):
        hours = scene.range["since"] // HOUR * HOUR, scene.range["until"]
        return sum(row[0] for row in run(f"SELECT bytes FROM {view} WHERE time >= {hours[0]} AND time < {hours[1]}"))

    for tier, scene in scenes.items():
        with keep() as running:
            running.post(*scene.uploads)
            running.wait()
            running.wait(lambda: total("hours", scene) == total("minutes", scene), 900)
            running.wait(lambda: store or not run("SELECT 1 FROM periods WHERE stale"))
        if tier != "batches":
            with keep(batches="1s", **({"minutes": "1s"} if tier == "hours" else {})) as running:
                running.wait(running.has_no_batches)
                running.wait(lambda: tier != "hours" or not total("minutes", scene))
    with keep() as running:
        recorded = {
            "ranges": {tier: scene.range for tier, scene in scenes.items()},
            "api": [
                {"tier": tier, "route": route, "parameters": parameters, "answer": running.get(route, **parameters)}
                for tier, route, parameters in questions(scenes, store)
            ],
            "sql": [{"query": query, "rows": run(query)} for query in statements(run, store)],
        }
    (folder / "answers.json").write_text(json.dumps(recorded, indent=1))
    config.unlink()
    if store:
        released.dump_database(store, folder)


def main(target):
    with tempfile.TemporaryDirectory() as scratch, clickhouse.servers(Path(scratch), 2) as servers:
        scratch = Path(scratch)
        starts = {"hours": 600, "minutes": 2 * HOUR + 600, "batches": 5 * HOUR - 180}
        scenes = {
            tier: RandomScene(scratch / tier, seed, start_s, faults=False)
            for seed, (tier, start_s) in enumerate(starts.items(), 1)
        }
        for kind, count in released.SHARD_COUNTS.items():
            fill(scratch / kind, scenes, clickhouse.Store(servers[:count]) if count else None)
        archive = ["tar", "-I", "zstd -19", "-cf", "sample", "--sort=name", *released.SHARD_COUNTS]
        subprocess.run(archive, cwd=scratch, check=True)
        shutil.move(scratch / "sample", target)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
