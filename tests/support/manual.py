"""Reads the manual's pages, for the tests that run its examples and check its tables."""
import functools
import re

from support import programs

DOCS = programs.ROOT / "docs"
PROGRAMS = ("probe-agent", "probe-capture", "probe-decode", "probe-ship")
CODE_BLOCK = re.compile(r"(?ms)^ *```\w*\n(.*?)^ *```")


def section(page, title):
    """The text under the first heading with that title, with its subsections."""
    found = re.search(rf"(?ms)^(#+) {re.escape(title)}\n(.*?)(?=^(?!\1#)##+ |\Z)", (DOCS / page).read_text())
    assert found, f"{page} has no heading {title}"
    return found[2]


def table_rows(text):
    """For each name in backticks in a table's first column, the other cells of its row."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\| `.*", text)]
    return {name: row[1:] for row in rows for name in re.findall(r"`(.*?)`", row[0])}


@functools.cache
def help_of(*words):
    return programs.run(*words, "--help").stdout


def subcommands():
    return re.findall(r"(?m)^  (\w+)  ", help_of("probe-decode").partition("\nCommands")[2])
