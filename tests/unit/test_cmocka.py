"""Runs each cmocka program once, and reports each of its cases as a test."""
import functools
import re
from pathlib import Path

import pytest

from support import programs

SOURCES = sorted(Path(__file__).parent.glob("test_*.c"))
CASES = [
    (source.stem, case)
    for source in SOURCES
    for case in re.findall(r"^\s*cmocka_unit_test\w*\(\s*(\w+)", source.read_text(), re.MULTILINE)
]


@functools.cache
def outcome(program):
    return programs.run_unchecked(program, env={"CMOCKA_MESSAGE_OUTPUT": "stdout"}, timeout=300)


@pytest.mark.parametrize("program, case", CASES)
def test_case(program, case):
    done = outcome(program)
    assert f"[       OK ] {case}\n" in done.stdout, done.stderr


@pytest.mark.parametrize("program", [source.stem for source in SOURCES])
def test_program_ends_cleanly(program):
    """Leaks and failed group fixtures belong to no single case."""
    done = outcome(program)
    programs.check_sanitizers(program, done.stderr)
    assert done.returncode == 0, done.stderr
