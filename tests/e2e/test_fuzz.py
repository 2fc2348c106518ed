"""Each fuzz target builds, and finds nothing in a short run from its seeds."""
import os
import re
import subprocess

import pytest

from support.programs import ROOT

TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in ROOT.glob("tests/fuzz/fuzz_*.c"))


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_run_finds_nothing(target, tmp_path):
    done = subprocess.run(
        [ROOT / "scripts/fuzz", target, "3", "-seed=1"], env={**os.environ, "WANPROBE_CORPUS": str(tmp_path)},
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace",
    )
    assert done.returncode == 0, done.stdout
    assert re.search(r"Done [1-9]\d* runs", done.stdout), done.stdout
