"""A running `probe-decode serve` on loopback, and what tests do with one."""
import contextlib
import json
import os
import re
import shutil
import sqlite3
import time
import urllib.parse
import urllib.request
import uuid

from support import programs
from support.answers import assert_none


class Collector:
    def __init__(self, daemon, folder):
        self.daemon, self.folder = daemon, folder
        self.url = re.search(r"http://[\d.]+:\d+", daemon.log)[0]

    def post(self, *paths):
        """Uploads files, or the files in folders."""
        for path in paths:
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                urllib.request.urlopen(f"{self.url}/api/v1/batches", file.read_bytes(), timeout=60).close()

    def drop(self, path):
        """Copies a file or folder into the data folder, as rsync would."""
        target = self.folder / "incoming" / uuid.uuid4().hex
        target.mkdir(parents=True)
        shutil.copytree(path, target / path.name) if path.is_dir() else shutil.copy(path, target)

    def get(self, route, **parameters):
        query = urllib.parse.urlencode(parameters, doseq=True)
        with urllib.request.urlopen(f"{self.url}/api/v1/{route}?{query}", timeout=60) as answer:
            return json.load(answer)

    def sql(self, database, query):
        with contextlib.closing(sqlite3.connect(f"file:{self.folder / database}?mode=ro", uri=True)) as connection:
            return connection.execute(query).fetchall()

    def is_idle(self):
        inbox = [
            path for name in (".accepted", "incoming") for path in (self.folder / name).rglob("*") if path.is_file()
        ]
        return not inbox and not self.sql("index.sqlite", "SELECT 1 FROM times WHERE list = 'pending'")

    def has_no_batches(self):
        return not any(name[0] != "." for _, _, names in os.walk(self.folder / "batches") for name in names)

    def wait(self, condition=None, seconds=90):
        """Until the condition holds; by default, until everything that arrived is joined."""
        deadline = time.monotonic() + seconds
        while not (condition or self.is_idle)():
            assert time.monotonic() < deadline, f"the collector did not get there:\n{self.daemon.log}"
            time.sleep(0.05)

    def wait_for_none(self, find_differences):
        deadline = time.monotonic() + 90
        self.wait(lambda: time.monotonic() > deadline or not any(find_differences()), 180)
        assert_none(find_differences())


@contextlib.contextmanager
def collector(folder, *options, **process_options):
    with programs.daemon(
        "probe-decode", "serve", "--data", folder, "--listen", "127.0.0.1:0", *options, **process_options
    ) as daemon:
        yield Collector(daemon, folder)
