"""A database that is damaged, old or emptied is noticed and made good; no answer is wrong and called complete."""
import contextlib
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess

import pytest

from support import programs
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, Scene, codes, socket, stream
from support.server import serving

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"
HOUR, DAY, PAGE = 3600, 86400, 4096
DATABASES = ["index.sqlite", "rollups.sqlite"]
QUESTION = {"by": "user,port", "top": 0}


def send(server, scene, start, ports=1):
    """Two minutes of quant1's, with 120,000 bytes to each port."""
    peers = [f"10.2.0.9:{port}" for port in range(1, ports + 1)]
    server.post(
        scene.spool([packet for peer in peers for packet in stream(start, start + 120, CLIENT, peer, 120)]),
        scene.records([socket(CLIENT, peer, "quant1", start, start + 120) for peer in peers]),
    )
    server.wait()


def keeping_batches(scene, time):
    scene.configure(f"{SITES}{NY_LINK}[collector]\nkeep_batches = {time}\n")
    return scene.config


def stored(data):
    return programs.batch_files(data / "batches")


def expire_batches(scene, data):
    with serving(scene.folder, *keeping_batches(scene, "1s")) as server:
        server.wait(lambda: not stored(data))
    keeping_batches(scene, "7d")


def essence(answer):
    return answer["rows"], answer["totals"], answer["complete"]


def ask(server, start):
    answer = server.get("report", by="user", since=EPOCH + start, until=EPOCH + start + 120)
    return answer["totals"]["bytes"], answer["complete"]


def check_command_line(data, expected):
    """It may fail or warn, but not be wrong."""
    done = programs.run("probe-decode", data, "--by", QUESTION["by"], "--top", 0, "--format", "json", status=None)
    assert done.returncode in (0, 1), done.stderr
    if done.returncode == 0 and json.loads(done.stdout)["complete"]:
        assert essence(json.loads(done.stdout)) == expected


def overwrite(path, offset, change):
    with path.open("r+b") as file:
        file.seek(offset)
        changed = change(file.read(PAGE))
        file.seek(offset)
        file.write(changed)


def flip(path, bit):
    overwrite(path, bit // 8, lambda old: bytes([old[0] ^ 1 << bit % 8]))


def shell(path, *commands, options=("-readonly",)):
    return subprocess.run(["sqlite3", *options, path, *commands], check=True, capture_output=True, text=True).stdout


def put_back(copy, path, keep_log=False):
    for log in () if keep_log else path.parent.glob(path.name + "-*"):
        log.unlink()
    shutil.copy(copy, path)


def pages_of(path, table):
    query = f"SELECT pageno - 1 FROM dbstat WHERE name = '{table}' AND pagetype = 'leaf' ORDER BY path"
    return [int(line) for line in shell(path, query).split()]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A stopped collector's folder, and its answer."""
    scene = Scene(tmp_path_factory.mktemp("sound"))
    with serving(scene.folder, *scene.config) as server:
        send(server, scene, 0, ports=200)
        server.wait(lambda: server.sql("rollups.sqlite", "SELECT 1 FROM owner_days"))
        answer = server.get("report", **QUESTION)
    assert answer["complete"] and answer["totals"]["bytes"] == 200 * 120_000
    return server.folder, essence(answer)


@pytest.mark.parametrize("name", DATABASES)
def test_no_flipped_bit_gives_a_wrong_answer(sound, data, name):
    folder, expected = sound
    shutil.copytree(folder, data)
    content = (data / name).read_bytes()
    used = [at for at, byte in enumerate(content) if byte]
    choice = random.Random(1)
    for at in choice.sample(used, 150) + list(range(16, 100, 2)):
        bit = at * 8 + choice.randrange(8)
        flip(data / name, bit)
        check_command_line(data, expected)
        flip(data / name, bit)


HARMS = {
    "bit": lambda path: flip(path, 8 * (path.stat().st_size - 100)),
    "bit of the header": lambda path: flip(path, 20 * 8 + 4),
    "page": lambda path: overwrite(path, path.stat().st_size - PAGE, lambda old: old[::-1]),
    "zeroed pages": lambda path: overwrite(path, 2 * PAGE, lambda old: bytes(8 * PAGE)),
    "first page": lambda path: overwrite(path, 0, lambda old: b"x" * PAGE),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 9]),
    "emptied": lambda path: path.write_bytes(b""),
    "rows deleted": lambda path: shell(path, f"DELETE FROM {'files' if 'index' in path.name else 'names'}", options=()),
}


@pytest.mark.parametrize("name", DATABASES)
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_database_is_set_aside_and_made_again(sound, tmp_path, data, name, harm):
    folder, expected = sound
    shutil.copytree(folder, data)
    HARMS[harm](data / name)
    damaged = (data / name).read_bytes()
    check_command_line(data, expected)
    assert name in programs.run("probe-decode", "check", data, status=1).stderr
    with serving(tmp_path) as server:
        server.wait()
        assert essence(server.get("report", **QUESTION)) == expected
        assert name in server.daemon.log
        if damaged:
            assert damaged in [path.read_bytes() for path in (data / "rejected").iterdir()]
            assert server.metrics()["wanprobe_collector_repaired_databases_total"] == 1
    assert programs.decode("check", data)["ok"]


def test_damage_is_repaired_while_the_collector_runs(sound, tmp_path, data):
    folder, expected = sound
    shutil.copytree(folder, data)
    pages = [page for table in ("hours_rows", "minutes_rows") for page in pages_of(data / "rollups.sqlite", table)]

    def is_right():
        answer = server.ask("/api/v1/report?by=user,port&top=0")
        assert answer.status == 500 or not answer.json["complete"] or essence(answer.json) == expected
        return answer.status == 200 and answer.json["complete"]

    with serving(tmp_path) as server:
        for page in pages:
            overwrite(data / "rollups.sqlite", page * PAGE + 3000, lambda old: b"damage")
        server.wait(is_right)
        server.wait(lambda: server.metrics()["wanprobe_collector_repaired_databases_total"] == 1)


def test_without_batches_a_flipped_bit_is_mended_and_a_lost_page_is_told(scene, data):
    days = [0, 3 * DAY, 6 * DAY]
    with serving(scene.folder, *scene.config) as server:
        for start in days:
            send(server, scene, start, ports=200)
    expire_batches(scene, data)
    pages = pages_of(data / "rollups.sqlite", "minutes_rows")
    flip(data / "rollups.sqlite", (pages[0] * PAGE + 4000) * 8)
    with serving(scene.folder, *scene.config) as server:
        assert "every row of it was saved" in server.daemon.log
        assert [ask(server, start) for start in days] == [(24_000_000, True)] * 3

    pages = pages_of(data / "rollups.sqlite", "minutes_rows")
    overwrite(data / "rollups.sqlite", pages[len(pages) // 2] * PAGE, lambda old: old[::-1])
    for run in "repairs", "remembers":
        with serving(scene.folder, *scene.config) as server:
            assert ("may lack traffic" in server.daemon.log) == (run == "repairs")
            assert ask(server, days[0]) == ask(server, days[2]) == (24_000_000, True)
            answer = server.get("report", by="time,port", step="1m", since=EPOCH + days[1], until=EPOCH + days[1] + 120)
            assert "lost-rollups" in codes(answer) and not answer["complete"]
            assert 12_000_000 < answer["totals"]["bytes"] < 24_000_000
            server.wait(lambda: server.metrics()["wanprobe_collector_lost_seconds"] == 120)
    assert [gap["source"] for gap in programs.decode("check", data)["gaps"]] == ["rollups.sqlite"]


@pytest.mark.parametrize("names", [DATABASES[:1], DATABASES[1:], DATABASES], ids="+".join)
@pytest.mark.parametrize("end", ["stopped", "killed"])
def test_an_older_database_is_noticed(scene, data, names, end):
    """After a kill, the later file's log lies beside the old file."""
    with serving(scene.folder, *scene.config) as server:
        send(server, scene, 0)
        for name in names:
            shell(data / name, f".backup '{scene.folder / name}'")
        send(server, scene, 120)
    with serving(scene.folder, *scene.config, status=None) as server:
        send(server, scene, 240)
        expected = essence(server.get("report", **QUESTION))
        if end == "killed":
            server.daemon.process.send_signal(signal.SIGKILL)
    assert expected[1]["bytes"] == 360_000
    for name in names:
        put_back(scene.folder / name, data / name, keep_log=end == "killed")
    check_command_line(data, expected)
    assert names[0] in programs.run("probe-decode", "check", data, status=1).stderr
    with serving(scene.folder, *scene.config) as server:
        server.wait()
        assert essence(server.get("report", **QUESTION)) == expected
        assert server.get("report", by="src")["totals"]["bytes"] == 360_000
        assert "is older than" in server.daemon.log and not (data / "rejected").exists()


def test_an_older_index_does_not_take_merged_files_for_expired(scene, data):
    with serving(scene.folder, *scene.config) as server:
        send(server, scene, 0)
        shell(data / "index.sqlite", f".backup '{scene.folder / 'index'}'")
        first = stored(data)
        for start in range(120, 480, 10):
            server.post(scene.spool(stream(start, start + 10, CLIENT, SERVER, 10)))
            server.wait()
        server.wait(lambda: not any(path.exists() for path in first))
    put_back(scene.folder / "index", data / "index.sqlite")
    with serving(scene.folder, *scene.config) as server:
        server.wait()
        answer = server.get("report", by="src")
        assert answer["totals"]["bytes"] == 480_000 and "expired" not in codes(answer)


def test_old_rollups_say_what_they_lack_once_the_batches_are_gone(scene, data):
    path = data / "rollups.sqlite"
    with serving(scene.folder, *scene.config) as server:
        send(server, scene, 0)
        shell(path, f".backup '{scene.folder / 'old'}'")
        send(server, scene, 2 * HOUR)
    expire_batches(scene, data)
    shutil.copy(path, scene.folder / "latest")
    whole, lacking = (120_000, True), (0, False)
    for copy, expected in (("old", [whole, lacking]), (None, [lacking, lacking]), ("latest", [whole, whole])):
        put_back(scene.folder / copy, path) if copy else path.unlink()
        assert programs.decode(data, "--since", EPOCH + 2 * HOUR)["complete"] == (copy == "latest")
        with serving(scene.folder, *scene.config) as server:
            assert [ask(server, 0), ask(server, 2 * HOUR)] == expected


def test_a_kill_loses_no_commit_and_any_sqlite_may_take_up_the_log(scene, data):
    with serving(scene.folder, *scene.config, status=None) as server:
        send(server, scene, 0)
        server.daemon.process.send_signal(signal.SIGKILL)
    (data / "rollups.sqlite-shm").unlink()
    with contextlib.closing(sqlite3.connect(data / "rollups.sqlite")) as connection:
        assert connection.execute("SELECT sum(bytes) FROM minutes WHERE counted").fetchall() == [(120_000,)]
    assert not (data / "rollups.sqlite-wal").exists()
    with serving(scene.folder, *scene.config) as server:
        assert ask(server, 0) == (120_000, True) and "error" not in server.daemon.log


def test_a_copy_that_the_shell_vacuumed_gets_new_checksums(sound, tmp_path, data):
    folder, expected = sound
    shutil.copytree(folder, data)
    shell(data / "rollups.sqlite", f"VACUUM INTO '{tmp_path / 'copy'}'")
    put_back(tmp_path / "copy", data / "rollups.sqlite")
    with serving(tmp_path) as server:
        assert "adding checksums" in server.daemon.log and "error" not in server.daemon.log
        assert essence(server.get("report", **QUESTION)) == expected


@pytest.mark.parametrize("call", ["fsync", "rename", "unlink", "fdatasync"])
def test_released_files_get_checksums_whenever_a_kill_comes(tmp_path, data, call):
    """strace kills the collector at its first such call, then at its second, until it gets ready."""
    sample = programs.ROOT / "tests/samples/data-version1.tar.zst"
    for count in range(1, 100):
        shutil.rmtree(data, ignore_errors=True)
        subprocess.run(["tar", "-xf", sample, "-C", tmp_path], check=True)
        killer = "strace", "-o/dev/null", f"-etrace={call}", f"-einject={call}:signal=KILL:when={count}"
        with subprocess.Popen(
            programs.command("probe-decode", "serve", "--data", data, "--listen", "127.0.0.1:0", prefix=killer),
            stderr=subprocess.PIPE, text=True, env=programs.environment(), start_new_session=True,
        ) as process:  # fmt: skip
            survived = any("ready" in line for line in process.stderr)
            if survived:
                os.killpg(process.pid, signal.SIGKILL)
        with serving(tmp_path) as server:
            server.wait()
            assert ask(server, 0) == (120_000, True) and not (data / "rejected").exists()
        for name in DATABASES:
            assert (data / name).read_bytes()[PAGE - 12:PAGE - 8] == b"wanp"
            assert shell(data / name, "PRAGMA integrity_check") == "ok\n"
        if survived:
            break
    assert survived and count > 1


@pytest.mark.parametrize("harm", ["a flipped bit", "its last batch cut off"])
def test_a_rebuild_keeps_the_rollups_of_a_damaged_batch(scene, data, harm):
    def teams(start):
        answer = server.get("report", by="team", since=EPOCH + start, until=EPOCH + start + 120)
        return [(row["team"], row["bytes"]) for row in answer["rows"]]

    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(0, 120, CLIENT, SERVER, 120)))
        send(server, scene, 2 * HOUR)
    path = stored(data)[0]
    last = path.read_bytes().rindex(bytes.fromhex("28b52ffd"))
    flip(path, 8 * path.stat().st_size - 80) if harm == "a flipped bit" else os.truncate(path, last)
    assert path.name in programs.run("probe-decode", "check", data, status=1).stderr
    scene.configure(SITES + NY_LINK + "[team research]\nusers = quant1\n")
    with serving(scene.folder, *scene.config, "--rebuild") as server:
        server.wait()
        assert path.name in server.daemon.log and "stay as they are, for they were made before" in server.daemon.log
        assert (teams(0), teams(2 * HOUR)) == ([(None, 120_000)], [("research", 120_000)])


def test_check_compares_the_batches_with_the_index_and_the_rollups(scene, data):
    def problems():
        return [file["problem"] for file in programs.decode("check", data, status=1)["files"] if file["problem"]]

    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(0, 60, CLIENT, SERVER, 60)))
        server.wait()
        assert programs.decode("check", data)["ok"]
    (path,) = stored(data)
    unlisted = path.with_name("unlisted.pb.zst")
    shutil.copy(path, unlisted)
    os.utime(unlisted, (EPOCH, EPOCH))
    assert [problem[:26] for problem in problems()] == ["the index does not list it"]
    unlisted.unlink()

    (longer,) = scene.spool(stream(0, 120, CLIENT, SERVER, 120)).iterdir()
    shutil.copy(longer, path)
    (problem,) = problems()
    assert "the rollups have 60000 bytes" in problem and "the batches 120000" in problem


@pytest.mark.parametrize("batches", ["kept", "expired"])
def test_after_any_damaged_page_the_collector_starts_and_is_right_or_says_so(scene, data, batches):
    questions = [QUESTION, {"by": "time,user", "step": "1m"}, {"by": "user"}]
    with serving(scene.folder, *scene.config) as server:
        send(server, scene, 0, ports=40)
        server.wait(lambda: server.sql("rollups.sqlite", "SELECT 1 FROM owner_days"))
        expected = [essence(server.get("report", **question)) for question in questions]
    if batches == "expired":
        expire_batches(scene, data)
    original = data.rename(scene.folder / "original")
    choice = random.Random(2)
    for name in DATABASES:
        pages = range((original / name).stat().st_size // PAGE)
        for page in choice.sample(pages, min(len(pages), 10)):
            shutil.rmtree(data, ignore_errors=True)
            shutil.copytree(original, data)
            overwrite(data / name, (page + 1) * PAGE - 16 - choice.randrange(8, 200), lambda old: choice.randbytes(8))
            with serving(scene.folder, *scene.config) as server:
                server.wait()
                for question, right in zip(questions, expected):
                    answer = server.get("report", **question)
                    is_told = batches == "expired" and "lost-rollups" in codes(answer)
                    assert essence(answer) == right or is_told, (name, page, answer["warnings"], server.daemon.log)
                assert server.ask("/healthz").status == 200, server.daemon.log


def test_rollups_that_another_program_wrote_to_can_be_taken_back(scene, data):
    with serving(scene.folder, *scene.config) as server:
        send(server, scene, 0)
    expire_batches(scene, data)
    shell(data / "rollups.sqlite", "CREATE TABLE mine (note)", options=())
    with serving(scene.folder, *scene.config) as server:
        assert ask(server, 0) == (0, False) and "VACUUM INTO" in server.daemon.log
    (aside,) = (data / "rejected").glob("rollups.sqlite-????????")
    shell(aside, f"VACUUM INTO '{scene.folder / 'copy'}'")
    put_back(scene.folder / "copy", data / "rollups.sqlite")
    with serving(scene.folder, *scene.config) as server:
        assert ask(server, 0) == (120_000, True)
