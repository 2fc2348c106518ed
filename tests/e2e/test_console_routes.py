"""The routes that the console adds to the API: series, fleet, info, and its own files."""
import json
import urllib.error
import urllib.request

import pytest

from incident import EPOCH, timestamp
from support import programs
from support.collector import collector
from support.scene import NY_LINK, SITES, Scene, handshake, socket, stream
from support.stall import collected_incident

WHOLE = {"since": EPOCH, "until": EPOCH + 300}
CLIENT, SERVER = "10.1.0.1:40000", "10.2.0.1:873"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@pytest.fixture(scope="module")
def stall(tmp_path_factory):
    with collected_incident(tmp_path_factory.mktemp("stall")) as collected:
        yield collected


def by_link(answer):
    return {(link["link"], link["direction"]): link for link in answer["links"]}


def refusal(running, route, **parameters):
    with pytest.raises(urllib.error.HTTPError) as caught:
        running.get(route, **parameters)
    return caught.value.code, json.load(caught.value)["error"]["message"]


@pytest.mark.parametrize("step", [10, 60], ids=["batches", "rollups"])
def test_a_series_is_the_report_over_time(stall, step):
    running, _, inputs = stall
    answer = running.get("series", **WHOLE, step=f"{step}s", top=3)
    users = programs.bytes_by("user", *inputs)
    cells = programs.bytes_by("link,direction,time,user", *inputs, "--step", f"{step}s")
    top = [row["user"] for row in answer["rows"]]

    assert top == ["research7", "quant1", "quant2"]
    assert [row["bytes"] for row in answer["rows"]] == [users[user,] for user in top]
    assert answer["unattributed"]["bytes"] == users[None,] == answer["reasons"]["no-agent"]
    assert (answer["rest"]["rows"], answer["totals"]["bytes"]) == (len(users) - 4, sum(users.values()))
    assert len(answer["links"]) == 4
    for key, link in by_link(answer).items():
        bands = dict(zip([*top, None], [*link["rows_bps"], link["unattributed_bps"]]))
        times = [timestamp(second).replace(".000", "") for second in range(0, 300, step)]
        for user, rates in bands.items():
            assert rates == pytest.approx([8 * cells.get((*key, time, user), 0) / step for time in times], abs=0.51)
        assert list(map(sum, zip(*bands.values(), link["rest_bps"]))) == pytest.approx(link["seen_bps"], abs=3)


def test_the_switch_and_the_episodes_are_the_ledgers_and_whys(stall):
    running, _, inputs = stall
    links = by_link(running.get("series", **WHOLE, where="user=quant3"))  # neither follows the conditions
    for ledger in programs.decode("ledger", *inputs)["links"]:
        for direction, figures in ledger["directions"].items():
            octets = sum(links[ledger["link"], direction]["switch_bps"]) * 10 / 8
            assert octets == pytest.approx(figures["switch"]["bytes"], abs=30)
    episodes = programs.decode("why", *inputs)["episodes"]
    assert len(episodes) == 2
    assert {key: link["episodes"] for key, link in links.items() if link["episodes"]} == {
        (it["link"], it["direction"]): [{key: it[key] for key in ("start", "end", "utilization")}] for it in episodes
    }


def test_the_defaults_are_the_last_hour_of_data_by_user(stall):
    answer, info = stall[0].get("series"), stall[0].get("info")
    assert (info["start"], info["end"]) == ("2026-03-02T14:00:00Z", "2026-03-02T14:05:00Z")
    assert (answer["since"], answer["until"], answer["step_seconds"]) == ("2026-03-02T13:05:00Z", info["end"], 60)
    assert [rate is not None for rate in answer["links"][0]["seen_bps"]] == [False] * 55 + [True] * 5
    assert answer["totals"]["average_bps"] == round(8 * answer["totals"]["bytes"] / 300)
    for dimension in set(info["dimensions"]) - {"time"}:
        grouped = stall[0].get("series", by=dimension)
        parts = [*grouped["rows"], grouped["rest"], grouped["unattributed"]]
        assert sum(part["bytes"] for part in parts) == grouped["totals"]["bytes"] >= answer["totals"]["bytes"]


@pytest.mark.parametrize(
    "route, parameters, message",
    [
        ("series", {"by": "time"}, "by time already"),
        ("series", {"top": 0}, "from 1 to 100"),
        ("series", {"since": EPOCH, "until": EPOCH + 86400, "step": "10s"}, "8640 points"),
        ("fleet", {"where": "user=quant1"}, "lists sources"),
    ],
)
def test_wrong_questions_are_refused(stall, route, parameters, message):
    status, said = refusal(stall[0], route, **parameters)
    assert status == 400 and message in said


def test_files_come_with_their_types_and_a_strict_policy(stall):
    for path, kind in (("/", "text/html"), ("/console/main.js", "text/javascript")):
        with urllib.request.urlopen(stall[0].url + path) as answer:
            policy = answer.headers["Content-Security-Policy"]
            assert answer.headers.get_content_type() == kind
            assert "default-src 'none'" in policy and "unsafe" not in policy


def test_the_p95_sets_the_busiest_twentieth_aside(tmp_path):
    scene = Scene(tmp_path)
    packets = [it for step in range(40) for it in stream(10 * step, 10 * step + 10, CLIENT, SERVER, step + 1)]
    with collector(tmp_path / "data", *scene.config) as running:
        running.post(scene.spool(packets))
        running.wait()
        totals = running.get("series", since=EPOCH, until=EPOCH + 400)["totals"]
    assert (totals["average_bps"], totals["peak_bps"], totals["p95_bps"]) == (20.5 * 800, 40 * 800, 38 * 800)


def test_too_costly_a_series_comes_from_the_rollups(tmp_path):
    scene = Scene(tmp_path)
    with collector(tmp_path / "data", *scene.config, "--query-limit", "1k") as running:
        running.post(scene.spool(stream(0, 300, CLIENT, SERVER, 300)))
        running.wait()
        for by, step in ("user", 10), ("program", 60):
            answer = running.get("series", **WHOLE, by=by)
            assert (answer["step_seconds"], answer["totals"]["bytes"], answer["complete"]) == (step, 300_000, True)
        assert refusal(running, "series", **WHOLE, by="program", step="10s")[0] == 422
        assert refusal(running, "series", **WHOLE, by="src")[0] == 422


def test_the_fleet_lists_the_worst_first(tmp_path):
    links = ["lossy", "missing", "sampled", "silent"]
    scene = Scene(tmp_path, SITES + NY_LINK + "".join(f"[link {name}]\nsite = oslo\n" for name in links))
    packets = stream(0, 60, "10.3.0.1:1", SERVER, 600)

    def spool_without(link, index):
        [path] = scene.spool(packets, link=link).iterdir()
        batches = path.read_bytes().split(ZSTD_MAGIC)[1:]
        del batches[index]
        path.write_bytes(b"".join(ZSTD_MAGIC + batch for batch in batches))
        return path

    clients = {"right": ("10.1.0.1", 0), "ahead": ("10.1.0.2", 30)}
    handshakes = [it for ip, _ in clients.values() for n in range(5) for it in handshake(n, f"{ip}:{4000 + n}", SERVER)]
    records = [
        socket(f"{ip}:{4000 + n}", SERVER, "quant1", n + ahead, n + ahead + 1, role="client", host=host)
        for host, (ip, ahead) in clients.items()
        for n in range(5)
    ]
    with collector(tmp_path / "data", *scene.config) as running:
        running.post(spool_without("lossy", 2), spool_without("silent", -1), scene.records(records))
        running.post(scene.spool(packets, "--sample", 4, link="sampled"), scene.spool(handshakes))
        running.wait()
        later = {it["link"] or it["host"]: it for it in running.get("fleet", **WHOLE)["sources"]}
        then = {it["link"]: it["state"] for it in running.get("fleet", since=EPOCH, until=EPOCH + 60)["sources"]}

    assert [(name, it["state"]) for name, it in later.items()] == [
        ("missing", "missing"),
        ("silent", "silent"),
        ("lossy", "lossy"),
        ("ahead", "skewed"),
        ("ny-wan", "stopped"),
        ("sampled", "stopped"),
        ("right", "unknown"),
    ]
    assert then["silent"] == "ok" and later["silent"]["last_seen"] == "2026-03-02T14:00:50Z"
    assert (later["lossy"]["gaps"], later["lossy"]["gap_seconds"], later["lossy"]["batches"]) == (1, 10, 5)
    assert (later["sampled"]["sample_max"], later["lossy"]["sample_max"]) == (4, 1)
    assert [later[host]["clock_offset_seconds"] for host in clients] == pytest.approx([0, 30], abs=0.01)
