"""What answers cost the collector, in CPU and memory, and what it stores for them."""
import statistics
import urllib.error

from bench.fleet_data import DAY, HOUR, INTERVAL_S, PATIENCE_S, Fleet, decode_timed, fill, wait_until_idle
from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.resources import cpu_seconds, memory_mib
from support.scene import SITES, Scene, socket, stream

ROUTES = [
    ("report", {"by": "user,program"}),
    ("report", {"by": "host,peer_host", "where": "user=quant7"}),
    *((route, {}) for route in ("series", "chargeback", "why", "ledger", "fleet")),
]


def cpu_of(running, route, **parameters):
    """The median of three, and the answer."""
    times_s = []
    for _ in range(3):
        before = cpu_seconds(running.daemon.pid)
        answer = running.get(route, **parameters)
        times_s.append(cpu_seconds(running.daemon.pid) - before)
    return statistics.median(times_s), answer


def show_routes(running, title, since, until, target_s, figures):
    for route, parameters in ROUTES:
        what = f"{title}: {route} {' '.join(parameters.values())}"
        try:
            cpu_s, answer = cpu_of(running, route, since=since, until=until, **parameters)
        except urllib.error.HTTPError as refusal:
            figures.fail(what, f"{refusal.code} {refusal.read().decode().strip()}")
            continue
        figures.show(what, cpu_s, "s of CPU", at_most=target_s)
        if not answer["complete"]:
            figures.fail(what, f"incomplete: {[warning['message'] for warning in answer['warnings']]}")


def show_sizes(running, seconds, figures):
    """Tables by the hour or day are as large after a few minutes as at its end, since the owners stay the same."""
    batches = sum(path.stat().st_size for path in (running.folder / "batches").rglob("*") if path.is_file())
    figures.show("batches", batches * DAY / seconds / 1e6, "MB a day")
    for database in sorted(running.folder.glob("*.sqlite")):
        for table, size, pages in running.sql(
            database.name,
            "SELECT tbl_name, sum(pgsize), count(*) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1 ORDER BY 1",
        ):
            step_s = DAY if "day" in table else HOUR if "hour" in table else 1
            if pages > 4:
                figures.show(f"{database.name}: {table}", size * DAY / max(step_s, seconds) / 1e6, "MB a day")


def month(folder, size, figures):
    """CPU of each route for 12 minutes, a day and 30 days of one site, and the bytes a day of each table."""
    fleet, data = Fleet(folder, size), folder / "data"
    fill(data, fleet.spools, fleet.config)
    until = EPOCH + fleet.seconds
    with collector(data, *fleet.config) as running:
        running.wait(lambda: running.sql("rollups.sqlite", "SELECT 1 FROM owner_days LIMIT 1"), PATIENCE_S)
        fleet.check(running)
        show_routes(running, f"{size.minutes} minutes", EPOCH, until, 0.5, figures)
        show_sizes(running, fleet.seconds, figures)
    programs.run("mkhistory", data, size.days, timeout=PATIENCE_S)
    with collector(data, *fleet.config) as running:
        wait_until_idle(running)
        for days in sorted({1, size.days}):
            show_routes(running, f"{days} days" if days > 1 else "a day", until - days * DAY, until, 1, figures)
        cpu_s, _ = cpu_of(running, "review", since=until - size.days * DAY, until=until)
        figures.show(f"{size.days} days: review", cpu_s, "s of CPU", at_most=2)


def chargeback(folder, size, figures):
    """Chargeback of 100 links against ten, from batches and from the store."""
    seconds, server, times_s = size.minutes * 60, "10.2.0.9:873", {}
    clients = {f"quant{n}": f"10.1.0.5:{10000 + n}" for n in range(size.users)}
    scene = Scene(folder, SITES + "".join(f"[link wan-{n}]\nsite = ny\n" for n in range(size.links)))
    capture = scene.capture(
        [each for client in clients.values() for each in stream(0, seconds, client, server, seconds // INTERVAL_S)]
    )
    spools, made = folder / "spools", 0
    spools.mkdir()
    scene.records([socket(end, server, user, 0, seconds) for user, end in clients.items()]).rename(spools / "s.jsonl")
    for count in (max(size.links // 10, 1), size.links):
        for n in range(made, count):
            programs.run("probe-capture", "--read", capture, "--link", f"wan-{n}", "--out", spools, *scene.config)
        made = count
        expected, batches_s = decode_timed("chargeback", spools, *scene.config)
        fill(folder / f"data-{count}", spools, scene.config)
        with collector(folder / f"data-{count}", *scene.config) as running:
            store_s, answer = cpu_of(running, "chargeback")
        assert answer["totals"] == expected["totals"] and len(answer["links"]) == count
        for source, cpu_s in (("batches", batches_s), ("the store", store_s)):
            figures.show(f"{count} links, from {source}", cpu_s, "s of CPU")
            times_s.setdefault(source, []).append(cpu_s / count)
    for source, (few_s, many_s) in times_s.items():
        figures.show(f"CPU for each link, many against few, from {source}", many_s / few_s, "times", at_most=1.5)


def memory(folder, size, figures):
    """A question's memory for ten times the range."""
    fleet, data = Fleet(folder, size), folder / "data"
    fill(data, fleet.spools, fleet.config)
    for route, parameters in [("report", {"by": "src"}), *ROUTES]:
        what, peaks_mib = f"{route} {' '.join(parameters.values())}".strip(), []
        for seconds in (fleet.seconds // 10, fleet.seconds):
            with collector(data, *fleet.config, "--query-limit", "1000G") as running:
                running.get(route, since=EPOCH, until=EPOCH + seconds, **parameters)
                peaks_mib.append(memory_mib(running.daemon.pid))
        what += f": {peaks_mib[0]:.0f} MiB, then {peaks_mib[1]:.0f}"
        figures.show(what, peaks_mib[1] / peaks_mib[0], "times", at_most=1.5)
