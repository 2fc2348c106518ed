"""The manual's links lead somewhere, and the commands that it and --help show work as written."""
import functools
import gzip
import os
import re
import shutil
import subprocess

import pytest

from incident import write_incident
from support import programs
from support.collector import collector

PAGES = [programs.ROOT / "README.md", *sorted(programs.ROOT.glob("docs/*.md"))]
PROGRAMS = ("probe-agent", "probe-capture", "probe-decode", "probe-ship")
SUBCOMMANDS = ("report", "ledger", "why", "slow", "top", "chargeback", "dump", "check", "export", "poll", "serve")
SUBCOMMANDS += ("backup", "restore", "review")
# These need a NIC, a peer or a terminal, or do not end. tests/install/boot.py runs the deployment's.
NOT_RUN = re.compile(
    r"https:|--interface|--receive|--exports|"
    r"-a 0000|--ipfix |--clickhouse|probe-(agent|ship)|probe-decode (serve|poll|top)|/backup/"
)
SYNOPSIS = re.compile(r"\b(INPUT|DIR|FILE)\b")


def commands_in(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [
        found[1] for line in lines if (found := re.match(r"\s*(?:\$ |sudo )?((?:probe-\w+|cat spool\S+) .*)", line))
    ]


def examples_in(page):
    return commands_in("".join(re.findall(r"(?ms)^```\w*\n(.*?)^```", page.read_text())))


@functools.cache
def help_of(*words):
    return programs.run(*words, "--help").stdout


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    """A folder with every file that an example names."""
    folder = tmp_path_factory.mktemp("examples")
    write_incident(folder)
    for name in ("ny.pcap", "monday.pcap", "tuesday.pcapng"):
        shutil.copy(folder / "ny-wan.pcap", folder / name)
    (folder / "sockets.jsonl.gz").write_bytes(gzip.compress((folder / "sockets.jsonl").read_bytes()))
    (folder / "proto").symlink_to(programs.ROOT / "proto")
    config = ["--config", folder / "wanprobe.conf"]
    programs.run("probe-capture", "--read", folder / "ny.pcap", *config, "--link", "ny-wan", "--out", folder / "spool")
    with collector(folder / "data", *config) as running:
        running.post(*(folder / "spool").glob("*.pb.zst"), folder / "sockets.jsonl")
        running.wait()
    return folder


def run_examples(commands, folder):
    path = os.pathsep.join([*(str(programs.find(name).parent) for name in PROGRAMS), os.environ["PATH"]])
    for command in commands:
        if NOT_RUN.search(command) or SYNOPSIS.search(command):
            continue
        command = command.replace("/var/spool/wanprobe", "spool").replace("/var/lib/wanprobe", "data")
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command.replace("--out spool", "--out $(mktemp -dp .)")],
            cwd=folder,
            env=programs.environment({"PATH": path}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command}: {done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_options_and_commands(page, example_files):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
    for command in examples_in(page):
        words = re.sub(r"'.*?'|[|#].*", "", command).split()
        if words[0] in PROGRAMS:
            known = re.findall(r"--[\w-]+", help_of(*words[: 2 if words[1] in SUBCOMMANDS else 1]))
            assert set(re.findall(r"--[\w-]+", " ".join(words))) <= set(known), command
    run_examples(examples_in(page), example_files)


@pytest.mark.parametrize("words", [("probe-capture",), *(("probe-decode", name) for name in SUBCOMMANDS)], ids=" ".join)
def test_the_examples_of_help(words, example_files):
    commands = commands_in(help_of(*words).partition("\nexamples:\n")[2])
    assert commands
    run_examples(commands, example_files)


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text())) == {page.name for page in PAGES[1:]}
