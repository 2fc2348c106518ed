"""What the collector deletes, and when: by age, by the folder's size, and on a full disk."""
import contextlib
import ctypes
import mmap
import os
import random
import shutil
import subprocess
import time

import pytest

from support import programs
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, codes, stream
from support.server import batch, serving, UPLOAD

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"
HOUR, DAY, YEAR = 3600, 86400, 365 * 86400


def keep(scene, **settings):
    scene.configure(f"{SITES}{NY_LINK}[collector]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()))
    return scene.config


def traffic(scene, start, seconds=120):
    """1,000 bytes a second."""
    return scene.spool(stream(start, start + seconds, CLIENT, SERVER, seconds))


def stored(server):
    return programs.batch_files(server.folder / "batches")


@pytest.mark.parametrize("key, default", [("keep_batches", "7d"), ("keep_minutes", "62d"), ("keep_hours", "400d")])
def test_check_says_that_a_small_bare_retention_is_ignored(scene, key, default):
    def advice(value):
        items = programs.decode("check", *keep(scene, **{key: value}))["config"]["advice"]
        return [item["message"] for item in items if "keep_" in item["message"]]

    for value in ("7", "0.5", "3599"):
        (message,) = advice(value)
        assert f"{key} = {value} " in message and f"default of {default} applies" in message
    assert advice("3600") == advice("8s") == advice("7 d") == []


def test_the_log_says_so_at_the_start_and_on_a_reload(scene):
    with serving(scene.folder, *keep(scene, keep_batches=1)) as server:
        assert "keep_batches = 1 on line" in server.daemon.log
        server.post(traffic(scene, 0))
        server.wait()
        keep(scene, keep_batches="2s", keep_hours=30)
        server.reload()
        assert "keep_hours = 30 on line" in server.daemon.log
        server.wait(lambda: not stored(server), seconds=60)


def test_a_piped_configuration_is_saved_and_outlasts_a_reload(scene):
    text = scene.config[1].read_bytes()
    reading, writing = os.pipe()
    os.write(writing, text)
    os.close(writing)
    with serving(scene.folder, "--config", f"/dev/fd/{reading}", pass_fds=[reading]) as server:
        os.close(reading)
        assert (server.folder / "collector.conf").read_bytes() == text
        assert "not reloaded" not in server.reload()
        assert (server.folder / "collector.conf").read_bytes() == text
        server.post(traffic(scene, 0))
        server.wait()
        assert [row["direction"] for row in server.get("report", by="direction")["rows"]] == ["out"]


def total(server, **question):
    answer = server.get("report", **question)
    return answer["totals"]["bytes"], answer["complete"]


class SteppedClock:
    """The wall clock of programs that are started with `env`."""

    def __init__(self, folder):
        path = folder / "offset"
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self.offset_s = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 8))
        self.env = {
            "LD_PRELOAD": str(programs.find("libstepped_clock.so")),
            "STEPPED_CLOCK": str(path),
            "ASAN_OPTIONS": "exitcode=86:verify_asan_link_order=0",
        }


def await_upkeep(server, ahead_s):
    """Until the collector has noticed the step, and that run of upkeep is over: a reload waits for it."""
    later_ns = int(time.time() + ahead_s - DAY) * 10**9
    server.wait(lambda: server.sql("index.sqlite", f"SELECT 1 FROM clock WHERE seen_ns > {later_ns}"))
    server.reload()


@pytest.mark.parametrize("when", ["running", "stopped"])
def test_a_forward_step_of_the_clock_ages_nothing(scene, when):
    clock = SteppedClock(scene.folder)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(serving(scene.folder, *keep(scene), env=clock.env))
        server.post(traffic(scene, 0))
        server.wait()
        if when == "stopped":
            stack.close()
        clock.offset_s.value = 3 * YEAR
        if when == "stopped":
            server = stack.enter_context(serving(scene.folder, *scene.config, env=clock.env))
        await_upkeep(server, 3 * YEAR)
        assert "does not count towards the age" in server.daemon.log
        assert total(server, by="src") == (120_000, True)

    # The step is remembered, and short retentions still work, for data from before it and after it.
    with serving(scene.folder, *keep(scene, keep_batches="2s"), env=clock.env) as server:
        server.post(traffic(scene, 2 * HOUR))
        server.wait()
        server.wait(lambda: not stored(server), seconds=60)
        server.reload()
        assert total(server, by="time", step="1m", until=EPOCH + 120) == (120_000, True)
        keep(scene, keep_batches="2s", keep_minutes="2s", keep_hours="2s")
        server.reload()
        server.wait(lambda: total(server, by="user") == (0, False), seconds=60)


def test_what_came_while_the_clock_was_ahead_expires_once_it_is_right(scene):
    clock = SteppedClock(scene.folder)
    clock.offset_s.value = YEAR
    with serving(scene.folder, *keep(scene), env=clock.env) as server:
        server.post(traffic(scene, 0))
        server.wait()
        clock.offset_s.value = 0
        keep(scene, keep_batches="2s")
        server.reload()
        server.wait(lambda: not stored(server), seconds=60)


def test_a_batch_from_next_year_hides_no_silence(scene):
    def probe_batch(start, sequence):
        return batch("ny-1", "PROBE", start, header='link: "ny-wan"', sequence=sequence)

    last = int(time.time()) // 10 * 10 - HOUR
    with serving(scene.folder, *scene.config) as server:
        for sequence, start in enumerate([last - 10, last + YEAR]):
            assert server.ask(UPLOAD, probe_batch(start, sequence)).status < 300
            server.wait()
        metrics = server.metrics()
        assert HOUR <= metrics['wanprobe_link_data_age_seconds{link="ny-wan"}'] < 2 * HOUR
        assert metrics['wanprobe_silent_sources{kind="probe"}'] == 1
        assert metrics["wanprobe_collector_stored_batches_total"] == 2
        for route in "info", "series":
            assert server.get(route)["end"] <= server.get("info")["now"]


def test_a_new_index_knows_what_has_expired(scene):
    with serving(scene.folder, *keep(scene, keep_batches="1s")) as server:
        server.post(traffic(scene, 0))
        server.wait()
        server.wait(lambda: not stored(server))
        extent = server.get("info")
    for path in server.folder.glob("index.sqlite*"):
        path.unlink()
    with serving(scene.folder, *keep(scene)) as server:
        assert "expired" in codes(server.get("report", by="src"))
        assert server.get("info")["start"] == extent["start"]
        server.post(traffic(scene, 0, seconds=10))
        server.wait()
        assert total(server) == (120_000, True)


def wide_hour(scene, hour):
    """10 MB in flows that each have a service port of their own, and so a row in the rollups."""
    choice = random.Random(hour)  # or the batches compress to nothing

    def client():
        return f"10.1.{choice.randrange(256)}.{choice.randrange(256)}:{choice.randrange(40000, 60000)}"

    packets = [
        packet
        for port in range(1, 1001)
        for start in range(hour * HOUR, hour * HOUR + 600, 60)
        for packet in stream(start, start + 60, client(), f"10.2.0.9:{port}", 1)
    ]
    return scene.spool(packets)


def folder_bytes(server):
    with contextlib.suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in server.folder.rglob("*") if path.is_file())


def test_max_size_takes_the_oldest_detail_first(scene):
    def whole_hours(**question):
        spans = [{"since": EPOCH + hour * HOUR, "until": EPOCH + (hour + 1) * HOUR} for hour in range(6)]
        answers = [server.get("report", **span, **question) for span in spans]
        assert all(answer["totals"]["bytes"] == 10_000_000 or "expired" in codes(answer) for answer in answers)
        return ["expired" not in codes(answer) for answer in answers]

    def limit(size):
        keep(scene, max_size=size)
        server.reload()
        server.wait(lambda: (folder_bytes(server) or size + 1) <= size)
        server.wait(lambda: server.metrics()["wanprobe_collector_folder_bytes"] <= size)

    with serving(scene.folder, *keep(scene)) as server:
        for hour in range(6):
            server.post(wide_hour(scene, hour))
            server.wait()
        server.wait(lambda: server.sql("rollups.sqlite", "SELECT count(DISTINCT time) FROM hours") == [(6,)])
        batch_bytes = sum(path.stat().st_size for path in stored(server))
    compact = folder_bytes(server)

    with serving(scene.folder, *scene.config) as server:
        limit(compact - batch_bytes // 2)
        kept = whole_hours(by="src")
        assert kept == sorted(kept) and not kept[0] and kept[-1]
        assert all(whole_hours(by="time,port", step="1m"))
        assert "of batches are deleted early" in server.daemon.log
        metrics = server.metrics()
        assert metrics["wanprobe_collector_trimmed_batch_bytes_total"] > 0
        assert metrics["wanprobe_collector_trimmed_rollup_bytes_total"] == 0

        limit((compact - batch_bytes) * 2 // 3)
        kept = whole_hours(by="time,port", step="1m")
        assert kept == sorted(kept) and not kept[0] and not stored(server)
        assert all(whole_hours(by="port"))
        assert "of rollups are deleted early" in server.daemon.log
        assert server.metrics()["wanprobe_collector_trimmed_rollup_bytes_total"] > 0
        assert server.ask("/healthz").status == 200


def test_max_size_needs_a_plausible_size(scene):
    assert "at least 1M" in programs.run("probe-decode", "check", *keep(scene, max_size=500), status=1).stderr


@contextlib.contextmanager
def small_disk(folder):
    """Gives a prefix for commands that see it at `folder`, and its path for everyone else."""
    folder.mkdir()
    script = 'mount -t tmpfs -o size=16m disk "$0" && echo mounted && exec cat'
    command = ["unshare", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        beside = "nsenter", "--mount", "--root", f"--target={holder.pid}"
        yield beside, type(folder)(f"/proc/{holder.pid}/root{folder}")


def fill(disk):
    with contextlib.suppress(OSError), open("/dev/zero", "rb") as zeros, open(disk / "filler", "ab", 0) as filler:
        shutil.copyfileobj(zeros, filler, 4096)


@pytest.mark.root("mounts a small disk")
@pytest.mark.parametrize("first, then", [("8s", "8s"), ("1d", "1ms")])
def test_a_full_disk_is_unhealthy_and_retention_goes_on(scene, first, then):
    def batches():
        return programs.batch_files(disk / "data/batches")

    folder = scene.folder / "disk"
    with small_disk(folder) as (prefix, disk):
        with serving(folder, *keep(scene, keep_batches=first), prefix=prefix) as server:
            server.post(wide_hour(scene, 0))
            server.wait(lambda: total(server, by="link") == (10_000_000, True))
            server.wait(lambda: server.metrics()["wanprobe_collector_pending_seconds"] == 0)
        assert batches()
        fill(disk)
        with serving(folder, *keep(scene, keep_batches=then), prefix=prefix) as server:
            server.wait(lambda: server.ask("/healthz").status == 503)
            server.wait(lambda: not batches(), seconds=60)
            server.wait(lambda: "expired" in codes(server.get("report", by="src")))
            assert server.ask("/healthz").status == 503
            assert server.metrics()["wanprobe_collector_disk_free_bytes"] < 2**20
            (disk / "filler").unlink()
            server.wait(lambda: server.ask("/healthz").status == 200)
            assert total(server, by="link") == (10_000_000, True)
