"""probe-agent --usage: every line once, through rotation and restarts."""
import json
import shutil
import subprocess

import pytest

from lab import Lab, start_agent
from support import programs


@pytest.mark.root("loads eBPF programs")
def test_every_line_is_written_once(tmp_path):
    log, spool, sizes = tmp_path / "usage.jsonl", tmp_path / "spool", []

    def line():
        sizes.append(len(sizes) + 1)
        return json.dumps({
            "type": "usage", "service": "s", "start": 1772460000, "end": 1772460001, "src_site": "ny",
            "dst_site": "chi", "user": "quant1", "bytes": sizes[-1],
        }) + "\n"

    def append(text, path=log):
        with path.open("a") as out:
            out.write(text)

    def written():
        return sorted(record["bytes"] for record in programs.dump(spool, type="usage", status=None))

    def catch_up():
        programs.wait_until(lambda: written() == sizes, "the lines", timeout=10)

    with Lab(hosts_per_site=1) as lab:
        options = lab, lab.hosts["ny-1"], spool, "--interval", "200ms", "--usage", log
        agent = start_agent(*options)
        append(line() + "nonsense\n")
        catch_up()
        halved = line()
        append(halved[:30])
        agent.wait_for("usage.jsonl:2: ")
        append(halved[30:])
        append(line(), log.rename(f"{log}.1"))
        append(line())
        catch_up()
        append(line())
        shutil.copy(log, f"{log}.2")
        log.write_text(line() + line())
        catch_up()
        assert "usage.jsonl:3" not in agent.finish()
        for number in 3, 4:
            append(line())
            log.rename(f"{log}.{number}")
        append(line())
        start_agent(*options).finish()
    assert written() == sizes


@pytest.mark.root("loads eBPF programs")
def test_lines_that_rotation_took_away_are_warned_of(tmp_path):
    log = tmp_path / "usage.jsonl"

    def append(text):
        with log.open("a") as out:
            out.write(f"# {text}\n")

    def compress(number):
        subprocess.run(["zstd", "--quiet", "--rm", log.rename(f"{log}.{number}")], check=True)
        append(f"file {number}")

    with Lab(hosts_per_site=1) as lab:
        options = lab, lab.hosts["ny-1"], tmp_path / "spool", "--usage", log
        append("read")
        start_agent(*options).finish()
        append("not read")
        compress(1)
        assert start_agent(*options).finish().count("usage.jsonl.1.zst, which cannot be read") == 1
        compress(2)
        assert "lost" not in start_agent(*options).finish()
        for path in tmp_path.glob("usage.jsonl*"):
            path.unlink()
        assert "any lines after line 1 are lost" in start_agent(*options).finish()
