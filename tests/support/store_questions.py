"""What every store is asked about the generated incident, and the answers that its raw inputs give."""
import collections
import re

import pytest

from incident import write_incident
from support import programs
from support.packets import EPOCH

QUESTIONS = [
    {"top": 0, **question}
    for question in (
        {"by": "user,team,program,basis,reason"},
        {"by": "script,job,host,peer_host,peer_user,peer_program,service,dataset,port,proto,vlan,src_site,dst_site"},
        {"by": "link,direction,user"},
        {"by": "time,user", "step": "1m"},
        {"by": "time,host", "step": "1h"},
        {"by": "time,user", "step": "20s"},
        {"by": "time"},
        {"by": "src,dst,sport,dport"},
        {"by": "program,host", "where": ["user=research7", "user=svc-replica", "proto!=udp"]},
        {"by": "user", "where": ["link=chi-wan", "basis!=none"]},
        {"by": "user,program", "where": ["user~res*[0-9]", "user=svc-replica", "program!~?sync"]},
        {"by": "dst", "where": ["src=10.1.0.0/16", "dst!=10.2.0.7"]},
        {"by": "user", "since": EPOCH + 50, "until": EPOCH + 250, "top": 3},
    )
]


def essence(answer):
    return {key: answer[key] for key in ("rows", "rest", "totals", "reasons", "complete")}


def as_options(question):
    pairs = [(name, value if isinstance(value, list) else [value]) for name, value in question.items()]
    return [word for name, values in pairs for value in values for word in (f"--{name}", value)]


class Inputs:
    """Two probes' spools, one of them sampled so that errors are compared too, and the text records."""

    def __init__(self, folder):
        files = write_incident(folder)
        self.config = ["--config", files.config]
        self.records = [files.sockets, files.usage, files.counters]
        self.spools = [folder / link for link in files.captures]
        for (link, capture), sample in zip(files.captures.items(), (1, 4)):
            options = ["--link", link, "--out", folder / link, "--sample", sample, "--seed", 1]
            programs.run("probe-capture", "--read", capture, *options, *self.config)
        self.all = self.spools + self.records
        self.answers = {}
        self.total = self.expected(QUESTIONS[0])["totals"]["bytes"]

    def config_with(self, folder, store):
        path = folder / "with-store.conf"
        path.write_text(self.config[1].read_text() + (f"\n[collector]\nstore = {store.url}\n" if store else ""))
        return ["--config", path]

    def decode(self, *words):
        if words not in self.answers:
            self.answers[words] = programs.decode(*words, *self.all, *self.config)
        return self.answers[words]

    def expected(self, question):
        answer = essence(self.decode("report", *as_options(question)))
        assert answer["rows"], f"{question} compares nothing"
        return answer


# For each heading in docs/formats.md: the report that gives the same rows, and how one of its rows reads in SQL.
def by(dimensions, where=(), top=0, shown=None, **more):
    def plain(row):
        return (*(row[name] for name in dimensions.split(",")), row["bytes"])

    return {"by": dimensions, "where": list(where), "top": top, **more}, shown or plain


def load_of(row):
    minute = int(row["time"][14:16])
    return EPOCH + 60 * minute, row["direction"], pytest.approx(row["bytes"] * 8 / 60)


DOCUMENTED = {
    "Who sent the most": by("user,program", top=20),
    "A link's load by minute": by("time,direction", ["link=ny-wan"], shown=load_of, step="1m"),
    "Teams between sites": by("team,src_site,dst_site"),
    "One user's jobs in one hour": by("job,host,peer_host", ["user=research7"]),
    "What services moved, and for whom": by("service,dataset,user", ["service=replicator"]),
    "Why bytes have no owner": by("reason", ["basis=none"]),
    "Users by day": by("user", shown=lambda row: ("2026-03-02", row["user"], row["bytes"])),
    "The largest connections": by("src,sport,dst,dport,user", top=10),
    "Addresses that need an agent": by("src", ["reason=no-agent"]),
    "Users by day, with the error from sampling": by(
        "user", shown=lambda row: ("2026-03-02", row["user"], row["bytes"], pytest.approx(row["error"], 1e-4, 1))
    ),
}


def documented_sql(engine):
    """The queries of docs/formats.md for that engine, by title."""
    queries = collections.defaultdict(dict)
    for section in (programs.ROOT / "docs/formats.md").read_text().split("\n### On ")[1:]:
        for title, query in re.findall(r"#### ([^\n]+)\s+```sql\n(.*?)```", section, re.DOTALL):
            queries[section.partition("\n")[0]][title] = query
    assert {title for section in queries.values() for title in section} == set(DOCUMENTED)
    assert queries["both stores"] and queries[engine]
    return {**queries["both stores"], **queries[engine]}


def check_documented_sql(engine, run, inputs):
    for title, query in documented_sql(engine).items():
        question, shown = DOCUMENTED[title]
        expected = [shown(row) for row in inputs.expected(question)["rows"]]
        rows = [tuple(row) for row in run(query)]
        assert len(rows) == len(expected) and all(row in rows for row in expected), (title, rows, expected)
