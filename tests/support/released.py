"""What release 6db4d86 stored, with the answers that it gave: tests/samples/make_collector_sample.py made them."""
import json
import subprocess

from support import clickhouse, programs

SAMPLE = programs.ROOT / "tests/samples/collector-6db4d86.tar.zst"
SHARD_COUNTS = {"sqlite": 0, "one-server": 1, "two-shards": 2}
DATABASE = "sample_database"  # stands for its name in the dump

# Ages count from arrival, so with less the sample would expire where it lies.
KEPT_FOR_GOOD = dict.fromkeys(("batches", "minutes", "hours"), "3650d")


def collector_section(store, **kept):
    settings = {f"keep_{tier}": time for tier, time in (KEPT_FOR_GOOD | kept).items()}
    settings |= {"store": store.url} if store else {}
    return "[collector]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def dump_database(store, folder):
    """For each shard, the statements that make its tables and views, and the rows of each table."""
    for index, shard in enumerate(store.shards):
        target = folder / f"shard-{index}"
        target.mkdir(parents=True)
        tables = shard.sql(
            "SELECT name, engine, create_table_query FROM tables "
            f"WHERE database = '{store.database}' ORDER BY engine = 'View', name"
        )
        (target / "schema.sql").write_text("".join(f"{row[2].replace(store.database, DATABASE)}\n" for row in tables))
        for name in (name for name, engine, _ in tables if "MergeTree" in engine):
            (target / f"{name}.tsv").write_bytes(shard.ask(f"SELECT * FROM {name} FORMAT TSV".encode(), store.database))


def load_database(store, folder):
    for index, shard in enumerate(store.shards):
        source = folder / f"shard-{index}"
        shard.sql(f"CREATE DATABASE {store.database}")
        for statement in (source / "schema.sql").read_text().splitlines():
            shard.sql(statement.replace(DATABASE, store.database), store.database)
        for rows in source.glob("*.tsv"):
            shard.ask(rows.read_bytes(), store.database, query=f"INSERT INTO {rows.stem} FORMAT TSV")


class Sample:
    """A fresh copy of one data folder, and of its database if it has one."""

    def __init__(self, folder, kind, servers=()):
        subprocess.run(["tar", "-xf", SAMPLE, "--no-same-owner", "--strip-components=1", kind], cwd=folder, check=True)
        self.folder, self.data = folder, folder / "data"
        self.store = clickhouse.Store(servers[: SHARD_COUNTS[kind]]) if SHARD_COUNTS[kind] else None
        self.recorded = json.loads((folder / "answers.json").read_text())
        if self.store:
            load_database(self.store, folder)
        self.network = (self.data / "collector.conf").read_text().partition("[collector]")[0]
        self.config = self.keep()
        (self.data / "collector.conf").write_text(self.config[1].read_text())

    def keep(self, **kept):
        (self.folder / "wanprobe.conf").write_text(self.network + collector_section(self.store, **kept))
        return ["--config", self.folder / "wanprobe.conf"]
