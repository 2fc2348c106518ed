"""Uploads, questions and reloads all at once. scripts/races runs this under ThreadSanitizer."""
import itertools
import json
import signal
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import CHI_LINK, Scene

ROUTES = ["report", "series", "ledger", "why", "fleet", "chargeback"]


def test_the_collector_stays_exact_while_all_its_threads_work(tmp_path):
    scene = Scene(tmp_path)
    scene.configure(scene.config[1].read_text() + CHI_LINK)
    made = programs.run("mkfleet", "--out", tmp_path / "fleet", "--flows", 200, "--duration", "2m", "--live")
    files = sorted((tmp_path / "fleet").glob("*/*"), key=lambda path: path.name.split("-")[-3:])

    with collector(tmp_path / "data", *scene.config) as running, ThreadPoolExecutor(8) as pool:
        uploads = [pool.submit(running.post, *files[first::4], *files[first::8]) for first in range(4)]

        def is_over():
            return all(upload.done() for upload in uploads) and running.is_idle()

        def ask(routes):
            for route in itertools.cycle(routes):
                running.get(route, since=EPOCH, until=EPOCH + 120)
                urllib.request.urlopen(f"{running.url}/metrics").close()
                if is_over():
                    return

        readers = [pool.submit(ask, routes) for routes in (ROUTES, ROUTES[::-1])]
        for reloads in itertools.count(1):
            running.daemon.process.send_signal(signal.SIGHUP)
            running.daemon.wait_while_running(lambda: running.daemon.log.count(": reloaded") >= reloads, "reload")
            if is_over():
                break
        for task in uploads + readers:
            task.result()
        answer = running.get("report")
    assert (answer["totals"]["bytes"], answer["reasons"]) == (json.loads(made.stdout)["bytes"], {})
