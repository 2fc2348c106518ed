"""probe-ship on loopback: against the collector, and against a stand-in where it must misbehave."""
import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

from support import programs
from support.collector import collector
from support.programs import wait_until
from support.scene import Scene
from support.shipping import Credentials, fill, make_frames, put, receipt, stand_in, waiting


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("scene"))
    scene.frames, scene.owners = make_frames(scene, 60)
    return scene


def ship(*args, **options):
    return programs.run("probe-ship", *args, "--once", **options).stderr


def stored(scene, running):
    """What the collector has, once it has joined it all."""
    running.wait()
    return {row["user"]: row["bytes"] for row in running.get("report", by="user", since=0)["rows"]}


def expected(scene, *inputs):
    return {user: count for (user,), count in scene.bytes_by("user", *inputs, status=None).items()}


def test_a_spool_arrives_whole_in_few_uploads_and_other_files_stay(scene, tmp_path):
    spool = fill(tmp_path / "spool", scene.frames[:50])
    fill(spool / "below", scene.frames[50:], 50)
    put(spool, "owners.jsonl", scene.owners.read_bytes())
    right = expected(scene, spool)
    others = [put(spool, name, b"a,b\n") for name in (".new.pb.zst.tmp", ".hidden.pb.zst", "notes.txt", "prices.csv")]
    (spool / "link.pb.zst").symlink_to(others[0])
    os.mkfifo(spool / "pipe.pb.zst")
    with collector(tmp_path / "data", *scene.config) as running:
        log = ship(spool, running.url + "/")
        assert stored(scene, running) == right and set(right) == {"quant1", "quant2", "quant3"}
    assert int(re.search(r"sent 61 files, .* in (\d+) uploads", log)[1]) <= 3
    assert waiting(spool) == ["link.pb.zst", "notes.txt", "pipe.pb.zst", "prices.csv"]
    assert waiting(spool / "below") == [] and all(path.exists() for path in others)


def test_invalid_files_are_set_aside_and_what_is_sound_arrives(scene, tmp_path):
    frames = scene.frames
    flipped = frames[41][:-1] + bytes([frames[41][-1] ^ 1])
    bad = {"cut": frames[0][:-9], "empty": b"", "junk": b"junk" * 99, "middle": frames[40] + flipped + frames[42]}
    spool = fill(tmp_path / "spool", frames[:40])
    for number, (name, data) in enumerate(bad.items()):
        put(spool, f"{name}.pb.zst", data, (spool / f"{number * 9:05}.pb.zst").stat().st_mtime)
    put(spool / "rejected", "junk.pb.zst", b"from before")
    with collector(tmp_path / "data", *scene.config) as running:
        log = ship(spool, running.url, status=1)
        assert stored(scene, running) == expected(scene, fill(tmp_path / "sound", frames[:41] + frames[42:43]))
        assert "sent 0 files" in ship(spool, running.url)
    assert waiting(spool) == [] and "set aside: 4" in log
    assert f"middle.pb.zst is refused from byte {len(frames[40])}" in log
    assert sorted(path.read_bytes() for path in (spool / "rejected").iterdir()) == sorted(
        [*bad.values(), b"from before"]
    )


def test_a_large_file_goes_in_whole_frames(scene, tmp_path):
    whole = b"".join(scene.frames) * 100
    put(tmp_path, "large.pb.zst", whole)
    with stand_in() as server:
        ship(tmp_path, server.url)
    assert b"".join(server.bodies) == whole and len(server.bodies) > 1
    assert all(body.endswith(tuple(scene.frames)) for body in server.bodies)


def test_only_a_receipt_for_the_very_bytes_removes_a_file(tmp_path):
    def wrong(body):
        return [
            (200, "<html>Welcome to the guest network</html>" * 999),
            receipt(b"X" + body[1:]),
            (500, receipt(body)[1]),
            (400, "Bad Request"),
            (507, json.dumps({"error": {"code": "cannot-store", "message": "the disk is \x1b[31mfull"}})),
        ][len(server.bodies) - 1]

    fill(tmp_path, [b"batch"])
    with stand_in(wrong) as server:
        log = ship(tmp_path, server.url, status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["00000.pb.zst"] and len(server.bodies) == 5
    assert "is that the collector?" in log and r"the disk is \x1b[31mfull (HTTP 507)" in log
    pauses = [float(n) / (1000 if ms else 1) for n, ms in re.findall(r"again in ([\d.]+)(m?)s$", log, re.M)]
    assert len(pauses) == 4 and all(2**i / 8 <= pause <= 2**i / 4 for i, pause in enumerate(pauses)), log


def test_a_proxys_size_limit_makes_uploads_smaller_and_condemns_nothing(tmp_path):
    fill(tmp_path, [b"a" * 300] * 20 + [b"b" * 2000])
    with stand_in(lambda body: (413, "too large") if len(body) > 1000 else receipt(body)) as server:
        ship(tmp_path, server.url, status=1)
    assert waiting(tmp_path) == ["00020.pb.zst"]


def test_a_file_that_grew_during_its_upload_goes_again(tmp_path):
    def grow(body):
        if body == b"first":
            with (tmp_path / "00000.pb.zst").open("ab") as file:
                file.write(b" second")
        return receipt(body)

    fill(tmp_path, [b"first"])
    with stand_in(grow) as server:
        ship(tmp_path, server.url)
    assert server.bodies == [b"first", b"first second"] and not waiting(tmp_path)


def test_fresh_files_overtake_a_backlog_without_starving_it(tmp_path):
    def reply(body):
        """Fresh data comes faster than it goes: this server takes longer than the shipper between two scans."""
        if len(server.bodies) <= 4:
            for number in range(2):
                put(
                    tmp_path,
                    f"new-{len(server.bodies)}-{number}.csv",
                    b"time,link,in_octets,out_octets\n",
                    time.time() - 9,
                )
            time.sleep(0.55)
        return receipt(body)

    # Text files go one at a time, so the order shows.
    for number in range(10):
        put(tmp_path, f"old-{number}.jsonl", b'{"type":"usage","id":%d}' % number, 1000 + number)
    with stand_in(reply) as server, programs.daemon("probe-ship", tmp_path, server.url):
        wait_until(lambda: len(server.bodies) >= 5, "five uploads")
    order = [json.loads(body)["id"] if body.startswith(b"{") else "new" for body in server.bodies[:5]]
    assert order[0] == 9 and order[3] == 0 and "new" in order


def test_the_rate_limit_holds_over_many_small_uploads(tmp_path):
    for number in range(50):
        put(tmp_path, f"{number}.jsonl", b'{"type":"usage"}'.ljust(2000))
    with stand_in() as server:
        start = time.monotonic()
        ship(tmp_path, server.url, "--rate-limit", "800k")
        assert time.monotonic() - start > 0.9
    assert sum(map(len, server.bodies)) == 100_000


def test_sigterm_ends_an_upload_that_hangs(tmp_path):
    over = threading.Event()
    fill(tmp_path, [b"batch"])
    with stand_in(lambda body: over.wait() and (500, "")) as server:
        with programs.daemon("probe-ship", tmp_path, server.url) as shipper:
            wait_until(lambda: server.bodies, "the upload")
            assert shipper.stop(timeout=30) == 0
        over.set()
    assert waiting(tmp_path) == ["00000.pb.zst"]


def test_two_shippers_send_each_file_once(tmp_path):
    lines = [b"%05d\n" % number * 100 for number in range(600)]
    fill(tmp_path, lines)
    with stand_in() as server, (tmp_path / "00007.pb.zst").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        arguments = ["probe-ship", tmp_path, server.url, "--rate-limit", "4M"]
        with programs.daemon(*arguments) as one, programs.daemon(*arguments) as other:
            wait_until(lambda: waiting(tmp_path) == ["00007.pb.zst"], "all but the locked file")
            fcntl.flock(held, fcntl.LOCK_UN)
            wait_until(lambda: not waiting(tmp_path), "the last file")
            assert "warning" not in one.log + other.log
    assert sorted(b"".join(server.bodies).split()) == b"".join(lines).split()


def test_tls_and_a_token_that_sighup_replaces(scene, tmp_path):
    keys = Credentials(tmp_path, "127.0.0.1")
    good, bound = keys.send.read_text(), "b" * 32
    keys.send.write_text(f"{good}{bound} another-host\n")
    spool, token = fill(tmp_path / "spool", scene.frames[:3]), put(tmp_path, "token", b"w" * 32)
    serve = ["probe-decode", "serve", "--data", tmp_path / "data", "--listen", "127.0.0.1:0", *keys.serve]
    with programs.daemon(*serve, *scene.config) as server:
        url = re.search(r"https://[\d.]+:\d+", server.log)[0]
        with programs.daemon("probe-ship", spool, url, "--token-file", keys.send) as untrusting:
            untrusting.wait_for("certificate.*--ca-file")
        with programs.daemon("probe-ship", spool, url, "--token-file", token, "--ca-file", keys.cert) as shipper:
            shipper.wait_for("HTTP 401")
            for text, effect in ("short", "nothing changes"), (bound, "00000.pb.zst waits: this token may not"):
                token.write_text(text)
                shipper.process.send_signal(signal.SIGHUP)
                shipper.wait_for(effect)
            assert len(waiting(spool)) == 3
            token.write_text(f"# for the collector\r\n{good}")
            shipper.process.send_signal(signal.SIGHUP)
            wait_until(lambda: not waiting(spool), "the files to go")
            assert good.strip() not in shipper.log and not (spool / "rejected").exists()


@pytest.mark.root("runs the shipper as another user")
def test_a_member_of_the_spools_group_ships_it_and_nobody_else_reads_it(scene):
    with tempfile.TemporaryDirectory() as name, stand_in() as server:
        top = Path(name)
        os.chown(top, 0, 60700)
        top.chmod(0o2755)
        spool, program = top / "spool", shutil.copy(programs.find("probe-ship"), top)
        programs.run("probe-capture", "--read", next(scene.folder.glob("*.pcap")), "--out", spool, umask=0o022)
        assert [path.stat().st_mode & 0o777 for path in (spool, *spool.iterdir())] == [0o770, 0o640]

        def ship_as(group):
            user = {"user": 60701, "group": group, "extra_groups": [], "cwd": top, "env": programs.environment()}
            return subprocess.run([program, spool, server.url, "--once"], capture_output=True, text=True, **user)

        assert "run as a member of its group" in ship_as(60701).stderr
        assert ship_as(60700).returncode == 0 and not waiting(spool) and server.bodies


def test_rsync_into_the_collectors_folder_counts_once_beside_the_shipper(scene, tmp_path):
    spool = fill(tmp_path / "spool", scene.frames)
    put(spool, "owners.jsonl", scene.owners.read_bytes())
    right = expected(scene, spool)
    with collector(tmp_path / "data", *scene.config) as running:
        ship(fill(tmp_path / "copies", scene.frames[20:30]), running.url)
        rsync = ["rsync", "-a", "--remove-source-files", "--exclude", ".*", f"{spool}/", f"{running.folder}/incoming/"]
        subprocess.run(rsync, check=True)
        assert stored(scene, running) == right and not waiting(spool)
    assert "collector's data folder" in ship(running.folder, running.url, status=1)
    assert "sent 0 files" in ship(tmp_path, running.url)


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (".", 2, "give the spool folder and the collector's URL"),
        (". 127.0.0.1:9", 2, "not a URL such as"),
        (". file:///dev/null", 2, "not a URL such as"),
        (". http://127.0.0.1:99999", 2, "not a URL"),
        (". http://me:hush@127.0.0.1:9", 2, "use --token-file"),
        (". http://127.0.0.1:9/?x", 2, "no ? or #"),
        (". http://collector.invalid --token-file none", 2, "in the clear"),
        (". http://127.0.0.1:9 --token-file none", 2, "--token-file none: cannot be read"),
        (". http://127.0.0.1:9 --token-file /dev/null", 2, "holds no token"),
        (". http://127.0.0.1:9 --ca-file none", 2, "needs a URL that starts with https"),
        (". https://127.0.0.1:9 --ca-file none", 2, "--ca-file none: cannot be read"),
        (". http://127.0.0.1:9 --rate-limit 100", 2, "too slow"),
        ("none http://127.0.0.1:9", 1, "cannot open the folder none"),
    ],
)
def test_mistakes_are_told_before_anything_is_sent(tmp_path, arguments, status, message):
    log = ship(*arguments.split(), status=status, cwd=tmp_path)
    assert message in log and "hush" not in log
