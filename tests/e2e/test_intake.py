"""How uploads and dropped files get into the archive: each once, none in silence, and into files that suit a join."""
import concurrent.futures
import contextlib
import gzip
import os
import re
import sqlite3
import subprocess
import urllib.request

import pytest

from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, codes, socket, stream
from support.stock_tools import unzstd
from support.upload_log import log_entry

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"
HOUR = 3600
ZSTD_MAGIC = bytes.fromhex("28b52ffd")


def traffic(scene, start, end):
    """A frame of 1,000 bytes a second."""
    return scene.spool(stream(start, end, CLIENT, SERVER, end - start))


def frames_of(spool):
    return [ZSTD_MAGIC + rest for path in sorted(spool.iterdir()) for rest in path.read_bytes().split(ZSTD_MAGIC)[1:]]


def post(running, body):
    urllib.request.urlopen(f"{running.url}/api/v1/batches", body, timeout=60).close()


def users(running, **question):
    return {row["user"]: row["bytes"] for row in running.get("report", by="user", top=0, **question)["rows"]}


def metric(running, name):
    with urllib.request.urlopen(f"{running.url}/metrics", timeout=60) as answer:
        return float(re.search(rf"^wanprobe_collector_{name} (\S+)", answer.read().decode(), re.MULTILINE)[1])


def stored_files(data):
    return programs.batch_files(data / "batches")


def zstd(content):
    return subprocess.run(["zstd", "-c"], input=content, stdout=subprocess.PIPE, check=True).stdout


@contextlib.contextmanager
def index_locked(data):
    """The collector can accept uploads and claim files meanwhile, but cannot file them."""
    with contextlib.closing(sqlite3.connect(data / "index.sqlite", timeout=60)) as index:
        index.execute("BEGIN IMMEDIATE")
        yield


# Dropped files


@pytest.mark.parametrize("name, pack", [("sockets.jsonl.gz", gzip.compress), ("sockets.jsonl.zst", zstd)])
def test_compressed_text_is_read_while_it_waits_and_then_filed(scene, data, name, pack):
    with collector(data, *scene.config) as running:
        running.post(traffic(scene, 0, 60))
        running.wait()
    (data / name).write_bytes(pack(scene.records([socket(CLIENT, SERVER, "quant1", 0, 60)]).read_bytes()))
    assert programs.bytes_by("user", data) == {("quant1",): 60_000}
    with collector(data) as running:
        running.wait(lambda: not list(data.glob(f"*{name}")))
        running.wait()
        assert users(running) == {"quant1": 60_000}
    assert {path.name.partition(".")[2] for path in (data / "batches").rglob("[!.]*.*")} == {"pb.zst"}


def test_a_file_that_is_no_input_stays_and_is_named_once(scene, data):
    data.mkdir()
    (data / "notes.txt").write_text("remember the milk\n")
    scene.capture(stream(0, 1, CLIENT, SERVER, 1)).rename(data / "raw.pcap")
    with collector(data, *scene.config) as running:
        running.daemon.wait_for("raw.pcap is left alone: it is a raw capture")
        with open(data / "notes.txt", "a") as notes:
            notes.write("and the bread\n")
        running.drop(traffic(scene, 0, 10))
        running.wait()
        assert running.daemon.log.count("notes.txt is left alone: it holds neither batches nor text records") == 1
    assert (data / "notes.txt").read_text().count("\n") == 2 and (data / "raw.pcap").exists()


def test_a_file_that_replaces_one_of_the_same_size_is_read_too(scene, data, tmp_path):
    first, second = (
        scene.records([socket(CLIENT, SERVER, user, start, start + 20, pid=pid) for pid in range(1, 50_000)])
        for user, start in (("quant1", 0), ("quant2", 100))
    )
    assert first.stat().st_size == second.stat().st_size
    with collector(data, *scene.config) as running:
        running.post(traffic(scene, 0, 20), traffic(scene, 100, 120))
        (data / "incoming").mkdir()
        target = first.rename(data / "incoming/sockets.jsonl")
        running.wait(lambda: not target.exists())
        second.rename(target)
        running.wait()
        assert users(running) == {"quant1": 20_000, "quant2": 20_000}


def test_a_file_that_was_claimed_before_a_kill_is_filed_and_so_is_its_successor(scene, data):
    (data / "incoming").mkdir(parents=True)
    for name, start in ((".claimed.a.pb.zst", 0), ("a.pb.zst", 10)):
        (data / "incoming" / name).write_bytes(b"".join(frames_of(traffic(scene, start, start + 10))))
    with collector(data, *scene.config) as running:
        running.wait()
        assert users(running) == {None: 20_000}


def test_files_that_are_truncated_while_they_are_read_crash_nothing(scene, data):
    (frame,) = frames_of(traffic(scene, 0, 10))
    content = frame * ((4 << 20) // len(frame))
    with collector(data, *scene.config) as running, concurrent.futures.ThreadPoolExecutor() as pool:
        post(running, frame)
        running.wait()
        with open(data / "large.pb.zst", "wb", buffering=0) as file:
            questions = pool.submit(
                lambda: [programs.run_unchecked("probe-decode", data).returncode for _ in range(20)]
            )
            while not questions.done():
                os.pwrite(file.fileno(), content, 0)
                running.get("report")
                file.truncate(0)
        assert min(questions.result()) >= 0
        assert users(running) == {None: 10_000}


def test_text_that_waits_holds_back_only_its_own_time(scene, data):
    with collector(data, *scene.config) as running:
        running.post(traffic(scene, 0, 60), traffic(scene, HOUR, HOUR + 60), traffic(scene, 2 * HOUR, 2 * HOUR + 60))
        running.wait()
        with open(data / "sockets.jsonl", "wb", buffering=0) as still_open:
            still_open.write(scene.records([socket(CLIENT, SERVER, "quant1", HOUR, HOUR + 60)]).read_bytes())
            running.wait(lambda: metric(running, "waiting_files") == 1)
            found = [codes(running.get("report", since=EPOCH + start, until=EPOCH + start + 60))
                     for start in (0, HOUR, 2 * HOUR)]
            assert found == [[], ["not-joined-yet"], []]


# Ids


@pytest.mark.parametrize("first, later", [(0, 3 * HOUR), (3 * HOUR, 0)])
@pytest.mark.parametrize("together", [True, False])
def test_of_two_sockets_with_one_id_the_first_to_come_counts(scene, data, first, later, together):
    records = [socket(CLIENT, SERVER, user, start, start + 60, id="x") for user, start in (("a", first), ("b", later))]
    texts = [scene.records(records)] if together else [scene.records([record]) for record in records]
    spools = [traffic(scene, start, start + 60) for start in (first, later)]
    assert scene.bytes_by("user", *spools, *texts) == {("a",): 60_000, (None,): 60_000}
    with collector(data, *scene.config) as running:
        for path in (*spools, *texts, *reversed(texts)):
            running.post(path)
            running.wait()
        assert users(running) == {"a": 60_000, None: 60_000}
    with collector(data, "--rebuild") as running:
        running.wait()
        assert users(running) == {"a": 60_000, None: 60_000}
    assert programs.bytes_by("user,sport", data) == {("a", 40000): 60_000, (None, 40000): 60_000}


def test_of_two_usage_records_with_one_id_the_first_to_come_counts(scene, data):
    scene.configure(SITES + NY_LINK + "[service replicator]\nusers = svc\n")
    inputs = []
    for start in (0, 3 * HOUR):
        usage = {"type": "usage", "id": "x", "service": "replicator", "start": EPOCH + start, "end": EPOCH + start + 60,
                 "src_site": "ny", "dst_site": "chi", "user": "quant1", "bytes": 10**6}
        inputs += [traffic(scene, start, start + 60),
                   scene.records([usage, socket(CLIENT, SERVER, "svc", start, start + 60, role="client")])]
    with collector(data, *scene.config) as running:
        for path in inputs:
            running.post(path)
            running.wait()
        assert users(running) == {"quant1": 60_000, "svc": 60_000}
    assert scene.bytes_by("user", *inputs) == {("quant1",): 60_000, ("svc",): 60_000}


def test_text_that_comes_again_is_stored_once(scene, data):
    text = scene.records([socket(CLIENT, SERVER, "quant1")])
    with collector(data, *scene.config) as running:
        running.post(text)
        running.wait()
        running.drop(text)
        running.wait(lambda: metric(running, "repeated_batches_total") == 1)
        assert metric(running, "stored_batches_total") == len(stored_files(data)) == 1


# Mending


def flip(content, offset):
    return content[:offset] + bytes([content[offset] ^ 0x10]) + content[offset + 1:]


DAMAGE = {
    "rows": lambda frames: frames[0] + flip(frames[1], len(frames[1]) - 8) + b"".join(frames[2:]),
    "magic": lambda frames: frames[0] + flip(frames[1], 0) + b"".join(frames[2:]),
    "header": lambda frames: frames[0] + flip(frames[1], 30) + b"".join(frames[2:]),
    "zeros": lambda frames: frames[0] + bytes(len(frames[1] + frames[2])) + b"".join(frames[3:]),
    "cut": lambda frames: frames[0] + frames[1][:-20],
    "emptied": lambda frames: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_sending_batches_again_mends_a_damaged_file(scene, data, damage):
    frames = frames_of(traffic(scene, 0, 60))
    with collector(data, *scene.config) as running:
        post(running, b"".join(frames))
        running.wait()
    (stored,) = stored_files(data)
    stored.write_bytes(DAMAGE[damage](frames))
    assert programs.run_unchecked("probe-decode", "check", data).returncode != 0
    with collector(data, "--rebuild") as running:
        running.wait()
        for frame in frames[:2]:
            post(running, frame)
            running.wait()
        post(running, b"".join(frames[2:]))
        running.wait()
        running.wait(lambda: not stored.exists())
        for by in ("user", "sport"):
            answer = running.get("report", by=by)
            assert (answer["totals"]["bytes"], answer["warnings"]) == (60_000, [])
    programs.run("probe-decode", "check", data)


def test_a_large_frame_of_many_batches_is_mended_too(scene, data, tmp_path):
    programs.run("mkfleet", "--out", tmp_path / "fleet", "--agents", 2, "--flows", 1000, "--duration", "1m")
    packed = zstd(unzstd(b"".join(frames_of(tmp_path / "fleet/ny-wan"))))
    (tmp_path / "packed.pb.zst").write_bytes(packed)
    with collector(data, *scene.config) as running:
        post(running, packed)
        running.wait()
        (stored,) = stored_files(data)
        stored.write_bytes(flip(packed, len(packed) // 2))
        running.drop(tmp_path / "packed.pb.zst")
        running.wait(lambda: not stored.exists())
        assert [path.read_bytes() for path in stored_files(data)] == [packed]


def test_damage_that_was_not_sent_again_is_still_reported(scene, data):
    frames = frames_of(traffic(scene, 0, 40))
    with collector(data, *scene.config) as running:
        post(running, b"".join(frames))
        running.wait()
        (stored,) = stored_files(data)
        stored.write_bytes(frames[0] + flip(frames[1], len(frames[1]) - 8) + flip(frames[2], len(frames[2]) - 8)
                           + frames[3])
        post(running, frames[1])
        running.wait()
        answer = running.get("report", by="sport")
        assert answer["totals"]["bytes"] == 30_000 and "damaged-input" in codes(answer)


# Uploads


def test_uploads_that_wait_are_pending_time_and_survive_a_kill(scene, data):
    frames = frames_of(traffic(scene, 0, 600))
    with collector(data, *scene.config, status=-9) as running, index_locked(data):
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda frame: post(running, frame), frames))
        waiting = [metric(running, name) for name in ("waiting_uploads", "waiting_upload_bytes", "pending_seconds")]
        assert waiting == [60, sum(map(len, frames)), 600]
        running.daemon.process.kill()
        running.daemon.process.wait()
    assert programs.bytes_by("user", data) == {(None,): 600_000}
    with collector(data) as running:
        running.wait(lambda: metric(running, "pending_seconds") == 0)
        assert users(running) == {None: 600_000} and metric(running, "waiting_uploads") == 0


def test_an_upload_that_a_crash_cut_short_is_dropped_whole(scene, data):
    frames = frames_of(traffic(scene, 0, 30))
    (data / ".accepted").mkdir(parents=True)
    (data / ".accepted/0000000000000007.log").write_bytes(log_entry(frames[0]) + log_entry(frames[1] + frames[2])[:-5])
    with collector(data, *scene.config) as running:
        running.wait()
        assert users(running) == {None: 10_000} and not (data / "rejected").exists()


@pytest.mark.parametrize("offset, kept", [(10, 30_000), (-8, 20_000)])
def test_damage_in_a_log_costs_no_other_upload(scene, data, offset, kept):
    entries = [log_entry(frame) for frame in frames_of(traffic(scene, 0, 30))]
    (data / ".accepted").mkdir(parents=True)
    (data / ".accepted/0000000000000001.log").write_bytes(entries[0] + flip(entries[1], offset) + entries[2])
    with collector(data, *scene.config) as running:
        running.wait()
        assert users(running) == {None: kept}
        assert re.search(r"0001\.log: offset \d+: .* is corrupt", running.daemon.log)
    assert len(list((data / "rejected").iterdir())) == 1


def test_uploads_that_an_earlier_release_accepted_are_filed(scene, data):
    (data / ".accepted").mkdir(parents=True)
    (data / ".accepted" / ("0123" * 6)).write_bytes(b"".join(frames_of(traffic(scene, 0, 10))))
    scene.records([socket(CLIENT, SERVER, "quant1")]).rename(data / ".accepted" / ("abcd" * 6))
    with collector(data, *scene.config) as running:
        running.wait()
        assert users(running) == {"quant1": 10_000}


# Stored files


def test_a_record_that_reaches_far_does_not_widen_its_neighbours_file(scene, data):
    records = [socket(CLIENT, SERVER, "quant1", 0, end) for end in (10, 1800, 5 * HOUR, None)]
    with collector(data, *scene.config) as running:
        running.post(scene.records(records), traffic(scene, 0, 10))
        running.wait()
        lengths = running.sql("index.sqlite", "SELECT DISTINCT (end_ns - start_ns) / 1e9 FROM files ORDER BY 1")
        assert lengths[:-1] == [(10,), (1800,), (5 * HOUR,)]


def test_a_filing_that_fails_half_way_leaves_no_files_behind(scene, data):
    body = b"".join(frames_of(traffic(scene, 0, 10)) + frames_of(traffic(scene, HOUR, HOUR + 10)))
    with collector(data, *scene.config) as running:
        obstacle = data / "batches/2026-03-02/15"
        obstacle.parent.mkdir()
        obstacle.touch()
        post(running, body)
        running.daemon.wait_for("will try again")
        obstacle.unlink()
        running.wait()
        assert sum(path.stat().st_size for path in stored_files(data)) == len(body)


def test_a_busy_back_fill_is_stored_in_files_of_one_minute_at_most(scene, data, tmp_path):
    programs.run("mkfleet", "--out", tmp_path / "fleet", "--agents", 20, "--flows", 20_000, "--duration", "3m")
    with collector(data, *scene.config) as running:
        running.drop(tmp_path / "fleet")
        running.wait()
        files = running.sql("index.sqlite", "SELECT (end_ns - start_ns) / 1e9 FROM files WHERE NOT retired")
    assert len(files) >= 3 and max(files) <= (60,)


def test_text_that_an_earlier_release_stored_becomes_batches_of_the_same_age(scene, data):
    text = data / "batches/records/0123456789abcdef-1.txt"
    text.parent.mkdir(parents=True)
    scene.records([socket(CLIENT, SERVER, "quant1")]).rename(text)
    arrived_ns = text.stat().st_mtime_ns - 2 * 86400 * 10**9
    os.utime(text, ns=(arrived_ns, arrived_ns))
    with collector(data, *scene.config) as running:
        running.wait(lambda: not text.parent.exists())
        assert running.sql("index.sqlite", "SELECT arrived_ns FROM files WHERE NOT retired") == [(arrived_ns,)]
        running.post(traffic(scene, 0, 10))
        running.wait()
        assert users(running) == {"quant1": 10_000}
