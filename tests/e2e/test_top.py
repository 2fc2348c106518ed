"""probe-decode top follows a spool."""
import os
import pty
import select
import subprocess
import termios

from support import programs
from support.scene import Scene, socket, stream

SERVER = "10.2.0.9:873"
CLIENTS = {"quant1": "10.1.0.1:40001", "quant2": "10.1.0.2:40002"}
RECORDS = [socket(client, SERVER, user, end=600) for user, client in CLIENTS.items()]


def test_it_sums_the_latest_window(tmp_path):
    scene = Scene(tmp_path)
    spool = scene.spool(stream(0, 40, CLIENTS["quant1"], SERVER, 40) + stream(40, 60, CLIENTS["quant2"], SERVER, 20))
    answer = scene.decode("top", spool, scene.records(RECORDS), "--count", 1)
    assert [(row["user"], row["bytes"]) for row in answer["rows"]] == [("quant2", 20000), ("quant1", 10000)]


def test_on_a_terminal_it_shows_new_batches_and_leaves_on_q(tmp_path):
    scene = Scene(tmp_path)
    followed = tmp_path / "followed"
    followed.mkdir()
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    command = programs.command(
        "probe-decode", "top", followed, scene.records(RECORDS), "--refresh", "50ms", *scene.config
    )

    def wait_for(words):
        shown = b""
        while words not in shown:
            assert select.select([ours], [], [], 30)[0] and len(shown) < 10**6, shown[-1000:]
            shown += os.read(ours, 65536)

    top = subprocess.Popen(command, stdin=theirs, stdout=theirs, env=programs.environment({"TERM": "xterm"}))
    try:
        wait_for(b"Waiting for a probe")
        for index, (user, client) in enumerate(CLIENTS.items()):
            scene.spool(stream(60 * index, 60 * index + 60, client, SERVER, 60)).rename(followed / user)
            wait_for(user.encode())
        os.write(ours, b"q")
        wait_for(b"\033[?1049l")
        assert top.wait(30) == 0 and termios.tcgetattr(theirs) == before
    finally:
        top.kill()
        top.wait()
        os.close(ours)
        os.close(theirs)
