"""What the parts of fleet.py share: a fleet's files, a filled data folder, CPU times, and the printing."""
import json
import os
import resource
import shutil
import time

from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.resources import cpu_seconds
from support.scene import SITES

INTERVAL_S, HOUR, DAY = 10, 3600, 86400
PATIENCE_S = 2 * HOUR


class Figures:
    missed = False

    def show(self, what, value, unit, at_most=None, at_least=None):
        met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
        target = f"at most {at_most}" if at_most else f"at least {at_least}" if at_least else None
        self.missed |= not met
        verdict = f"target {target}: {'met' if met else 'MISSED'}" if target else ""
        print(f"  {what:58}{value:12,.2f} {unit:10}{verdict}".rstrip(), flush=True)

    def fail(self, what, cause):
        self.missed = True
        print(f"  {what:58}MISSED: {cause}", flush=True)


class Fleet:
    """The spools of mkfleet. The links are as fast as their mean load, so that `why` has episodes to explain."""

    def __init__(self, folder, size, *options, start=EPOCH):
        self.spools, self.seconds, self.start = folder / "fleet", size.minutes * 60, start
        made = programs.run(
            "mkfleet", "--out", self.spools, "--agents", size.agents, "--users", size.users, "--start", start,
            "--flows", size.flows * INTERVAL_S, "--duration", f"{self.seconds}s", *options, timeout=PATIENCE_S,
        )  # fmt: skip
        self.bytes = json.loads(made.stdout)["bytes"]
        speed = f"speed = {self.bytes * 8 // 2 // self.seconds // 1000}k\n"
        links = "".join(f"[link {site}-wan]\nsite = {site}\n{speed}" for site in ("ny", "chi"))
        (folder / "wanprobe.conf").write_text(SITES + links)
        self.config = ["--config", folder / "wanprobe.conf"]

    def check(self, running):
        answer = running.get("report", since=self.start, until=self.start + self.seconds)
        assert (answer["totals"]["bytes"], answer["reasons"]) == (self.bytes, {}), answer


def wait_until_idle(running):
    """Looks seldom, since looking takes CPU from the collector."""
    deadline = time.monotonic() + PATIENCE_S
    while not running.is_idle():
        assert running.daemon.process.poll() is None and time.monotonic() < deadline, running.daemon.log
        time.sleep(0.2)


def fill(data, spools, config, *options):
    """Starts a collector on a new folder that holds the spools. Returns its wall and CPU seconds until it is idle."""
    shutil.copytree(spools, data / "incoming")
    os.sync()
    newest = max(path.stat().st_ctime for path in data.rglob("*"))
    programs.wait_until(lambda: time.time() > newest + 1, "the files to rest")
    began = time.monotonic()
    with collector(data, *config, *options) as running:
        wait_until_idle(running)
        return time.monotonic() - began, cpu_seconds(running.daemon.pid)


def decode_timed(*words):
    """An answer of the command line, and its CPU seconds."""

    def of_children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = of_children()
    return programs.decode(*words, timeout=PATIENCE_S), of_children() - before
