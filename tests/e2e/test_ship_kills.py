"""Whenever the shipper or the collector is killed, the collector ends up with the spool's totals."""
import contextlib
import random
import re
import signal
import time
import uuid

from support import programs
from support.collector import Collector
from support.scene import Scene
from support.shipping import fill, make_frames, put, waiting

KILLS, FILES_A_KILL = 100, 6


class Victim:
    """A daemon that is started again after each kill."""

    def __init__(self, log, *command):
        self.log_path, self.command, self.daemon = log, command, None

    def revive(self):
        if not self.daemon:
            name = self.command[0]
            self.daemon = programs.Daemon(
                name, programs.command(*self.command), self.log_path, env=programs.environment()
            )
        return self.daemon

    def kill(self):
        daemon, self.daemon = self.daemon, None
        if daemon:
            assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL, f"it had ended by itself:\n{daemon.log}"


def test_a_hundred_kills_lose_nothing_and_count_nothing_twice(tmp_path):
    scene, chance = Scene(tmp_path), random.Random(7)
    frames, owners = make_frames(scene, KILLS * FILES_A_KILL, flows=40)
    copy, spool, data = fill(tmp_path / "copy", frames), fill(tmp_path / "spool", frames[:1]), tmp_path / "data"
    # An address of its own keeps other tests off the port while the collector is down.
    address = "127.{}.{}.{}".format(*(byte % 250 + 1 for byte in uuid.uuid4().bytes[:3]))
    serve = ["probe-decode", "serve", "--data", data, *scene.config, "--listen"]
    with programs.daemon(*serve, f"{address}:0") as first:
        url, listen = re.search(r"http://([\d.]+:\d+)", first.log).group(0, 1)
    server = Victim(tmp_path / "serve.log", *serve, listen)
    shipper = Victim(tmp_path / "ship.log", "probe-ship", spool, url)

    def await_an_upload():
        """The moments that matter follow the arrival of a body, and are short."""
        deadline, before = time.monotonic() + 0.3, (data / ".accepted").stat().st_mtime_ns
        while (data / ".accepted").stat().st_mtime_ns == before and time.monotonic() < deadline:
            time.sleep(0.0005)

    with contextlib.ExitStack() as stack:
        stack.callback(server.kill)
        stack.callback(shipper.kill)
        rounds_with_progress = 0
        for number in range(KILLS):
            first_file = number * FILES_A_KILL
            fill(spool, frames[first_file:first_file + FILES_A_KILL], first_file)
            if number == KILLS // 2:
                put(spool, "owners.jsonl", owners.read_bytes())
            before = len(waiting(spool))
            server.revive()
            if chance.random() < 0.8:
                server.daemon.wait_for("ready")
            shipper.revive()
            if chance.random() < 0.6:
                await_an_upload()
                time.sleep(chance.expovariate(1 / 0.003))
            else:
                time.sleep(chance.uniform(0, 0.25))
            for victim in chance.choice([[shipper], [server], [server, shipper]]):
                victim.kill()
            rounds_with_progress += len(waiting(spool)) < before
        print(f"files left the spool in {rounds_with_progress} of {KILLS} rounds")
        assert rounds_with_progress

        shipper.kill()
        server.revive().wait_for("ready")
        programs.run("probe-ship", spool, url, "--once")
        running = Collector(server.daemon, data)
        running.wait()
        answer = running.get("report", by="user,time", step="1m", since=0, top=0)

    right = scene.decode("report", copy, owners, "--by", "user,time", "--step", "1m", "--top", 0)
    assert answer["complete"] and answer["totals"] == right["totals"]
    assert sorted(map(str, answer["rows"])) == sorted(map(str, right["rows"]))
    assert scene.decode("ledger", data)["links"] == scene.decode("ledger", copy, owners)["links"]
    # Readers drop copies too, so look at the disk itself.
    assert sum(path.stat().st_size for path in (data / "batches").rglob("*.pb.zst")) >= sum(map(len, frames))
    assert not list(spool.iterdir()) and not list(data.glob("rejected/*"))
