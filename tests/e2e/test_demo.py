"""scripts/demo, run as its user runs it, with the commands that it suggests."""
import re
import subprocess

import pytest

from incident import write_incident
from support import programs
from support.collector import Collector


def demo(*args, status=0):
    done = subprocess.run(
        ["scripts/demo", *args], cwd=programs.ROOT, env=programs.environment(), capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def check_suggestions(output):
    commands = re.findall(r"^  (\S*probe-decode .*)$", output, re.MULTILINE)
    assert len(commands) >= 3
    for command in commands:
        done = subprocess.run(command, shell=True, cwd=programs.ROOT, capture_output=True, text=True)
        programs.check_sanitizers(command, done.stderr)
        assert done.returncode == 0, f"{command}: {done.stderr}"
        assert re.search(r"research7|curl|python3|10\.1\.0\.|\"type\"", done.stdout), f"{command}: {done.stdout}"


def check_cause_and_victim(*inputs):
    episodes = programs.decode("why", *inputs, "--where", "link=ny-wan")["episodes"]
    episode = max(episodes, key=lambda each: each["grew"][0]["during_bps"])
    assert episode["grew"][0]["user"] == "research7" and episode["grew"][0]["job"].startswith("slurm:")
    assert episode["shrank"][0]["service"] == "replicator"
    for row in programs.decode("slow", *inputs, "--where", "service=replicator")["rows"][:2]:
        assert (row["episode"]["link"], row["episode"]["cause"]["job"]) == ("ny-wan", episode["grew"][0]["job"])


def test_the_replay_gives_the_known_answers(tmp_path):
    data = tmp_path / "the demo, replayed"
    command = ["scripts/demo", "--replay", "--out", data, "--serve", "127.0.0.1:0"]
    running = programs.Daemon("the demo", command, tmp_path / "log", cwd=programs.ROOT, env=programs.environment())
    try:
        running.wait_for("The console is at", timeout=600)
        served = Collector(running, data / "collector")
        served.wait()
        assert served.get("series")["rows"][0]["user"] == "research7"
    finally:
        output = running.finish()

    assert re.search(r"research7 +python3", output) and "no-agent" in output
    assert re.search(r"held back by ny-wan, which research7's job slurm:\d+ filled", " ".join(output.split()))
    check_suggestions(output)
    inputs = [data / "spool", data / "sockets.jsonl", "--config", data / "wanprobe.conf"]
    assert programs.bytes_by("user,program,job,basis", *inputs) == write_incident(tmp_path / "reference").owners
    check_cause_and_victim(*inputs, data / "usage.jsonl", data / "counters.csv")


@pytest.mark.root("runs the live lab")
def test_the_live_demo_names_its_users_and_replaces_older_data(tmp_path):
    (tmp_path / ".wanprobe-demo").touch()
    (tmp_path / "stale").touch()
    output = demo("--out", tmp_path).stdout

    assert not (tmp_path / "stale").exists()
    assert re.search(r"research7 +curl", output) and "no-agent" in output
    assert re.search(r"held back by ny-wan, which research7's job slurm:\d+ filled", " ".join(output.split()))
    check_suggestions(output)
    assert "switch =" not in (tmp_path / "wanprobe.conf").read_text(), "a collector would poll it outside the lab"
    reported = programs.bytes_by("user,program", tmp_path / "spool", "--config", tmp_path / "wanprobe.conf")
    assert {user for user, _ in reported} - {"svc-replica"} == {"research7", "quant1", "quant2", None}
    check_cause_and_victim(tmp_path / "spool", "--config", tmp_path / "wanprobe.conf")
    counted = int(re.search(r"tcpdump counted ([\d,]+) bytes", output)[1].replace(",", ""))
    assert sum(reported.values()) == pytest.approx(counted, rel=0.001)


def test_the_demo_leaves_other_files_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "not the demo's" in demo("--replay", "--out", tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
