"""probe-agent --usage: every line once, through rotation and restarts."""
import json
import shutil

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
