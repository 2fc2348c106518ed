"""The manual's links lead somewhere, its commands work as written, and its tables agree with the code."""
import gzip
import os
import re
import shutil
import subprocess
import urllib.error

import pytest

from incident import write_incident
from support import programs
from support.collector import collector
from support.manual import CODE_BLOCK, DOCS, PROGRAMS, help_of, section, subcommands, table_rows

README = programs.ROOT / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
# These need a NIC, a peer or an installation, or run for long. tests/install/boot.py runs the deployment's.
NOT_RUN = re.compile(
    r"https?:|--interface|--receive|--exports|--bench|-a 0000|--ipfix |"
    r"probe-(agent|ship)|probe-decode (serve|poll|notify)|/backup/|\b(INPUT|DIR|FILE)\b"
)
COMMAND = re.compile(r"(?m)^\s*(\$ )?((?:probe-\w+|cat spool\S+) .*)")
FIGURE = re.compile(r"\d[\w.:-]*\w|\d")


def examples_in(text):
    """Each command, and the output that is shown under it if it has a prompt."""
    _, *parts = COMMAND.split(text.replace("\\\n", " "))
    return [(command, after if prompt else "") for prompt, command, after in zip(*[iter(parts)] * 3)]


def source(path):
    return (programs.ROOT / path).read_text()


def options_in(help_text):
    return set(re.findall(r"(?m)^  (--[\w-]+)", help_text)) - {"--help", "--version"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """A collector with the data of `scripts/demo --replay`. Beside its folder is every file that an example names."""
    folder = tmp_path_factory.mktemp("examples")
    incident = write_incident(folder)
    for name in ("ny.pcap", "monday.pcap", "tuesday.pcapng"):
        shutil.copy(incident.captures["ny-wan"], folder / name)
    (folder / "sockets.jsonl.gz").write_bytes(gzip.compress(incident.sockets.read_bytes()))
    (folder / "proto").symlink_to(programs.ROOT / "proto")
    config = ["--config", incident.config]
    for link, capture in incident.captures.items():
        programs.run("probe-capture", "--read", capture, *config, "--link", link, "--out", folder / "spool")
    with collector(folder / "data", *config) as running:
        running.post(*(folder / "spool").glob("*.pb.zst"), incident.sockets, incident.usage, incident.counters)
        running.wait()
        yield running


def run_example(command, demo):
    for written, here in {
        "/var/spool/wanprobe": "spool",
        "/var/lib/wanprobe": "data",
        "--out spool": "--out $(mktemp -dp .)",
        "probe-decode top": "probe-decode top --count 1",
    }.items():
        command = command.replace(written, here)
    path = os.pathsep.join([*(str(programs.find(name).parent) for name in PROGRAMS), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=demo.folder.parent,
        env=programs.environment({"PATH": path, "WANPROBE_URL": demo.url}),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_work_and_print_the_figures_that_it_shows(page, demo):
    for block in CODE_BLOCK.findall(page.read_text()):
        for command, shown in examples_in(block):
            words = re.sub(r"'.*?'|[|#].*", "", command).split()
            if words[0] in PROGRAMS:
                known = options_in(help_of(*words[: 2 if words[1] in subcommands() else 1]))
                assert set(re.findall(r"--[\w-]+", " ".join(words))) <= known, command
            if NOT_RUN.search(command):
                assert page.name not in ("walkthrough.md", "runbook.md"), command
            else:
                printed = run_example(command, demo)
                assert set(FIGURE.findall(shown)) <= set(FIGURE.findall(printed)), f"{command} prints:\n{printed}"


def test_the_examples_of_help(demo):
    for words in (["probe-capture"], *(["probe-decode", name] for name in subcommands())):
        examples = examples_in(help_of(*words).partition("\nexamples:\n")[2])
        assert examples, words
        for command, _ in examples:
            if not NOT_RUN.search(command):
                run_example(command, demo)


def assert_leads_somewhere(origin, target, anchor):
    assert target.exists(), f"{origin} refers to {target}"
    if anchor:
        titles = re.findall(r"(?m)^#+ (.*)", CODE_BLOCK.sub("", target.read_text()))
        anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
        assert anchor in anchors, f"{origin} refers to {target}#{anchor}"


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            assert_leads_somewhere(page, page.parent / name if name else page, anchor)


def test_the_code_names_real_pages():
    folders = "agent common decoder dpdk packaging probe proto scripts ship".split()
    files = [path for name in folders for path in (programs.ROOT / name).rglob("*") if path.is_file()]
    for path in (*files, DOCS / "alerts.yml"):
        for name, anchor in re.findall(r"([a-z-]+\.md)(?![a-z])#?([\w-]*[a-z])?", path.read_text(errors="replace")):
            assert_leads_somewhere(path, DOCS / name, anchor)


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\| \[.*?\]\(docs/(.*?)\)", README.read_text())) == {page.name for page in PAGES[1:]}


def test_the_tables_of_options():
    def listed(title):
        return {name.split()[0] for name in table_rows(section("commands.md", title)) if name.startswith("--")}

    common = listed("Common options")
    assert common == options_in(help_of("probe-decode", "report"))
    for name in subcommands():
        assert listed(name) == options_in(help_of("probe-decode", name)) - common, name
    for name in ("probe-agent", "probe-capture", "probe-ship"):
        assert listed(name) == options_in(help_of(name)), name


def test_the_tables_of_configuration_keys(tmp_path):
    def offered(text):
        """What the error for an unknown section or key offers instead."""
        (tmp_path / "wrong.conf").write_text(text)
        error = programs.run("probe-decode", "check", "--config", tmp_path / "wrong.conf", status=1).stderr
        return set(re.search(r"(?:sections are|takes) (.*)", error)[1].split(", "))

    headings = dict(re.findall(r"(?m)^## (\[(\w+).*)", (DOCS / "configuration.md").read_text()))
    assert set(headings.values()) == offered("[unknown]\nunknown = 1\n")
    for heading in headings:
        assert set(table_rows(section("configuration.md", heading))) == offered(f"{heading}\nunknown = 1\n"), heading


def test_the_table_of_dimensions(demo):
    assert set(table_rows(section("commands.md", "Dimensions"))) == set(demo.get("info")["dimensions"])


def test_the_table_of_routes(demo):
    listed = {name.split()[1]: cells for name, cells in table_rows(section("api.md", "Routes")).items()}
    routes = re.findall(r'\{"(/.*?)", ROUTE_', source("decoder/server/routes.c"))
    assert set(listed) == {"/", "/api/v1/batches", *routes}
    for path in (path for path in routes if path.startswith("/api/v1/")):
        with pytest.raises(urllib.error.HTTPError) as refused:
            demo.get(path.removeprefix("/api/v1/"), unknown=1)
        taken = set(re.search(r'takes (.*?)"', refused.value.read().decode())[1].split(", "))
        own = taken - {"since", "until", "time_zone", "where", "print", "format", "unicode"}
        assert set(re.findall(r"`(\w+)`", listed[path][-1])) == own, path


def test_the_table_of_errors():
    codes = re.findall(r"\[REFUSAL_(\w+)\] = \{\d", source("decoder/server/reply.c"))
    assert set(table_rows(section("api.md", "Errors"))) == {code.lower().replace("_", "-") for code in codes}


def test_the_table_of_the_sources_metrics():
    """test_server_metrics.py checks those of the collector."""
    names = re.findall(r'"(?:wanprobe_probe_)?(\w+)",\s+(?:METRIC_|"What)', source("proto/spool_metrics.c"))
    assert set(table_rows(section("api.md", "Metrics of the probe and the agent"))) == set(names)


def test_every_warning_has_a_cause_and_a_fix():
    kinds = re.findall(r'\] = \{"([\w-]+)", (true|false)\}', source("decoder/input/warnings.c"))
    rows = table_rows(section("troubleshooting.md", "Warnings"))
    listed = {code: cells[0] for code, cells in rows.items() if len(cells) == 3 and all(cells)}
    assert listed == {code: "yes" if incomplete == "true" else "no" for code, incomplete in kinds}


def test_every_reason_has_a_cause_and_a_fix():
    reasons = re.findall(r'\[REASON_\w+\] = "([\w-]+)"', source("decoder/facts/columns.c"))
    rows = table_rows(section("troubleshooting.md", "Reasons"))
    assert {reason for reason, cells in rows.items() if all(cells)} == set(reasons)
