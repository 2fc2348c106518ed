"""The command line against a collector's URL prints what it prints on the collector's folder."""
import re

import pytest
from support import programs
from support.server import READER, RECORD, SENDER, serving, tls_options, token_options, write_secret
from support.store_questions import Inputs

OPTIONS = {
    "report": [
        ("--by", "time,user,link", "--step", "1m", "--time-zone", "Asia/Kolkata", "--where", "user!=a&b c"),
        ("--where", "src_site=nowhere"),
    ],
    "why": [("--threshold", "50%", "--top", "1")],
    "chargeback": [("--month", "2026-03", "--basis", "volume", "--by", "team")],
    "top": [("--window", "1m", "--by", "job", "--top", "2")],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    incident = Inputs(folder)
    with serving(folder, *incident.config, *token_options(folder), *tls_options(folder)) as running:
        for path in incident.all:
            running.drop(path)
        running.wait()
        running.token, running.ca = write_secret(folder / "token", READER), folder / "cert.pem"
        running.access = "--token-file", running.token, "--ca-file", running.ca
        yield running


def shown(*args, **options):
    done = programs.run("probe-decode", *args, **options)
    return re.sub(r"data is \S+ old", "", done.stdout), done.stderr


def test_every_question_prints_the_same(server):
    commands = re.findall(r"(?m)^  (\w+) ", shown("--help")[0].partition("\nCommands")[2])
    questions = [name for name in commands if "$WANPROBE_TOKEN_FILE" in shown(name, "--help")[0]]
    assert set(questions) >= {*OPTIONS, "ledger"}
    for name in questions:
        once = ["--count", 1] if name == "top" else []
        for options in [("--format", "json"), ("--format", "csv"), *OPTIONS.get(name, [()])]:
            local = shown(name, server.folder, *options, *once)
            assert local[0] and shown(name, server.url, *server.access, *options, *once) == local, (name, options)


def test_bars_follow_the_askers_locale(server):
    for locale, bar in ("C.UTF-8", "█"), ("C", "#"):
        assert bar in shown(server.url, *server.access, env={"LC_ALL": locale})[0]


def test_the_environment_stands_in_for_url_and_files(server):
    variables = {"WANPROBE_URL": server.url, "WANPROBE_TOKEN_FILE": server.token, "WANPROBE_CA_FILE": server.ca}
    assert shown("why", env={key: str(value) for key, value in variables.items()}) == shown("why", server.folder)


def test_a_refusal_says_what_to_do(server, tmp_path):
    trust, sender = ("--ca-file", server.ca), write_secret(tmp_path / "token", SENDER)
    for args, status, message in [
        ((server.url, *trust), 1, "reading needs a token"),
        ((server.url, *trust, "--token-file", sender), 1, "this token is not for reading"),
        ((server.url, "--token-file", server.token), 1, "see --ca-file"),
        ((server.url, "--link", "ny-wan"), 2, "try --where link=NAME"),
        ((server.url, server.folder), 2, "must be the only INPUT"),
        (("dump", server.url), 2, "dump needs batches"),
        ((server.folder, *server.access), 2, "are for a collector's URL"),
    ]:
        assert message in shown(*args, status=status)[1]


def test_the_shipper_waits_for_its_spool(server, tmp_path):
    spool, sender = tmp_path / "spool", write_secret(tmp_path / "token", SENDER)
    with programs.daemon("probe-ship", spool, server.url, "--token-file", sender, "--ca-file", server.ca) as shipper:
        assert "waiting for" in shipper.log
        (tmp_path / "made").mkdir()
        (tmp_path / "made/counters.jsonl").write_bytes(RECORD + b"\n")
        (tmp_path / "made").rename(spool)
        shipper.wait_while_running(lambda: not any(spool.glob("*.jsonl")), "ship the file")
