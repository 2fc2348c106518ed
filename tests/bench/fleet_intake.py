"""What it costs the collector to keep up with a fleet, and to catch up with one."""
import collections
import http.client
import random
import re
import resource
import shutil
import statistics
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from bench.fleet_data import INTERVAL_S, PATIENCE_S, Fleet, decode_timed, fill, wait_until_idle
from support.collector import collector
from support.resources import cpu_seconds, memory_mib

SENDERS = 16
PAGE_REFRESH_S = 3  # of the console, as in decoder/web/main.js


def fleet_that_begins_soon(folder, size):
    """The collector treats the present differently from the past, so the batches must be of the present."""
    lead_s = 5 + size.minutes * (size.flows / 20_000 + size.agents / 400)
    while True:
        began = time.time()
        fleet = Fleet(folder, size, "--live", start=int(began + lead_s) // 60 * 60 + 60)
        if time.time() < fleet.start:
            return fleet
        lead_s = 1.5 * (time.time() - began)
        shutil.rmtree(fleet.spools)


def files_by_source(fleet):
    """A file's name is LABEL-TIME-RUN-SEQUENCE."""
    sources = collections.defaultdict(list)
    for path in sorted(fleet.spools.glob("*/*")):
        sources[path.name.split("-")[-2]].append(path)
    return list(sources.values())


def send(running, fleet, sources):
    """Each source has its own connection, and its own moment in the interval after the one that it reports."""
    uploads = []
    for paths in sources:
        offset_s = random.Random(paths[0].name.split("-")[0] + paths[0].parent.name).uniform(0, INTERVAL_S)
        connection = http.client.HTTPConnection(running.url.removeprefix("http://"), timeout=600)
        uploads += [(fleet.start + n * INTERVAL_S + offset_s, path, connection) for n, path in enumerate(paths, 1)]
    for due, path, connection in sorted(uploads):
        time.sleep(max(due - time.time(), 0))
        connection.request("POST", "/api/v1/batches", path.read_bytes())
        answer = connection.getresponse()
        assert answer.read() and answer.status == 200, answer.status


def watch(running, fleet, senders):
    """Asks as often as an open page does. Returns pairs of a time and the bytes that had an owner by then."""
    seen, total = [], 0
    while total < fleet.bytes:
        assert time.time() < fleet.start + fleet.seconds + PATIENCE_S
        for sender in senders:
            if sender.done():
                sender.result()
        time.sleep(PAGE_REFRESH_S - time.time() % PAGE_REFRESH_S)
        answer = running.get("report", by="user", since=fleet.start)
        total = answer["totals"]["bytes"] - answer["unattributed"]["bytes"]
        seen.append((time.time(), total))
    return seen


def merge_by_source(sources, folder):
    """As a replay leaves them. Opening a file for each batch would make `report` slower, and our ratio better."""
    folder.mkdir()
    for paths in sources:
        (folder / paths[0].name).write_bytes(b"".join(path.read_bytes() for path in paths))
    return folder


def run_live(folder, size, figures, times_report=None, cores=None, mib=None):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    fleet = fleet_that_begins_soon(folder, size)
    sources = files_by_source(fleet)
    with collector(folder / "data", *fleet.config) as running, ThreadPoolExecutor(SENDERS) as pool:
        senders = [pool.submit(send, running, fleet, sources[first::SENDERS]) for first in range(SENDERS)]
        time.sleep(max(fleet.start + INTERVAL_S - time.time(), 0))
        seen = watch(running, fleet, senders)
        for sender in senders:
            sender.result()
        wait_until_idle(running)
        cpu_s, peak_mib = cpu_seconds(running.daemon.pid), memory_mib(running.daemon.pid)
        fleet.check(running)
        with urllib.request.urlopen(f"{running.url}/metrics") as answer:
            joined_s = float(re.search(r"^\w+_joined_seconds_total (.*)", answer.read().decode(), re.M)[1])

    merged = merge_by_source(sources, folder / "merged")
    report_s = decode_timed(merged, *fleet.config)[1]
    lags_s, total = [], 0
    for n, row in enumerate(decode_timed(merged, *fleet.config, "--by", "time", "--top", 0)[0]["rows"], 1):
        total += row["bytes"]
        lags_s.append(next(when for when, shown in seen if shown >= total) - fleet.start - n * INTERVAL_S)
    third = max(len(lags_s) // 3, 1)

    figures.show("CPU of the collector, with a report every 3 s", cpu_s / fleet.seconds, "cores", at_most=cores)
    figures.show("CPU of `report` on the same batches", report_s, "s")
    figures.show("the collector against `report`", cpu_s / report_s, "times", at_most=times_report)
    figures.show("each interval was joined", joined_s / fleet.seconds, "times")
    figures.show("most memory", peak_mib, "MiB", at_most=mib)
    figures.show("from an interval's start to all its owners shown, worst", max(lags_s) + INTERVAL_S, "s", at_most=30)
    figures.show("lag behind an interval's end, first third", statistics.mean(lags_s[:third]), "s")
    growth_s = statistics.mean(lags_s[-third:]) - statistics.mean(lags_s[:third])
    figures.show("its growth by the last third", growth_s, "s", at_most=PAGE_REFRESH_S)


def site(folder, size, figures):
    """One site in real time, each source uploading at its own moment: CPU against `report`, delay to the page."""
    run_live(folder, size, figures, times_report=6)


def live(folder, size, figures):
    """The same for a large fleet: CPU, memory and lag."""
    run_live(folder, size, figures, cores=0.5, mib=1024)


def backfill(folder, size, figures):
    """A back-fill on one thread against one on two."""
    fleet, walls_s = Fleet(folder, size), {}
    for threads in (1, 2):
        data = folder / f"data-{threads}"
        walls_s[threads], cpu_s = fill(data, fleet.spools, fleet.config, "--threads", threads)
        with collector(data, *fleet.config) as running:
            fleet.check(running)
        figures.show(f"--threads {threads}, with {cpu_s:.1f} s of CPU", walls_s[threads], "s")
    figures.show("two threads against one", walls_s[1] / walls_s[2], "times", at_least=1.6)
