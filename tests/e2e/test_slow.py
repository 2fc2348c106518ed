"""What `slow` and `why` make of TCP's health, from made-up records. test_slow_lab.py has real transfers."""
import csv
import io
import json

import pytest

from support import browser, programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import Scene, socket, stream
from support.slow_day import CONFIG, QUESTIONS, inputs_of, play, transfer

chromium, page = browser.chromium, browser.page  # fixtures

CLIENT, SERVER = "10.1.0.1:40000", "10.2.0.1:873"


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, CONFIG)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("day"), CONFIG)
    return scene, play(scene)


@pytest.fixture(scope="module")
def served(day):
    scene, inputs = day
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(*inputs)
        running.wait()
        yield running


def rows(scene, by, *args):
    return {row[by]: row for row in scene.decode("slow", *args, "--by", by, "--top", 0)["rows"]}


def test_hosts_alone_give_the_same_limits_but_for_the_link(day):
    scene, inputs = day
    probed, alone = rows(scene, "program", *inputs), rows(scene, "program", inputs[-1])
    own = {name: row["limit"] for name, row in probed.items() if row["limit"] not in ("link", "unknown")}
    assert own and {name: alone[name]["limit"] for name in own} == own


def test_each_limit_is_named_with_who_can_act(day):
    scene, inputs = day
    found = rows(scene, "program", *inputs)
    assert {program: row["limit"] for program, row in found.items()} == {
        "replicator": "link", "curl": "link", "lossy": "path", "narrow": "receiver", "deaf": "receiver",
        "cramped": "send-buffer", "lazy": "application", "old": "unknown",
    }
    assert [row["limit"] for row in found.values()][-2:] == ["application", "unknown"]
    told = {program: " ".join(row["sentences"]) for program, row in found.items()}
    assert "ny-wan, which research7's job slurm:4711 filled; the round trip rose from 16 to 61 ms" in told["replicator"]
    assert "Who can act: research7" in told["replicator"]
    assert "100 B window allowed each connection 8.00 kbit/s at 100 ms: raise it to 12.5 kB" in told["narrow"]
    assert "read nothing" in told["deaf"] and "tcp_wmem" in told["cramped"] and "no agent" in told["old"]
    assert "9.1% of the bytes were retransmitted" in told["lossy"]
    assert found["lossy"]["retransmitted"] == pytest.approx(1 / 11, abs=1e-5) and found["lossy"]["episode"] is None
    assert [found["old"][key] for key in ("rtt_ms", "retransmitted", "limits")] == [None, None, {"unknown": 1}]


@pytest.mark.parametrize("suffered, who", [
    ({"rtt_us": 40_000, "retransmitted": 1000}, "the network team"),
    ({"rtt_us": 90_000}, "the network team"),
    ({"rtt_us": 41_000}, "the program's owner or the sending host's admin"),
])
def test_the_network_team_is_called_only_for_loss_or_a_queue(scene, suffered, who):
    part = transfer(1, "quant1", "curl", 0, 10, 5, network_ms=10_000, min_rtt_us=40_000, **suffered)
    [row] = scene.decode("slow", *inputs_of(scene, [part]))["rows"]
    assert row["limit"] == "path" and row["sentences"][1].startswith(f"Who can act: {who},")


def test_a_services_users_share_its_wait(day):
    scene, inputs = day
    found = scene.decode("slow", *inputs, "--where", "service=replicator")["rows"]
    assert [(row["user"], row["src_site"], row["dst_site"]) for row in found] == [
        ("quant1", "ny", "chi"), ("quant2", "ny", "chi"),
    ]
    assert [row["connection_seconds"] for row in found] == [225, 75]
    assert [row["bps"] for row in found] == [62_400, 20_800]
    for row in found:
        assert row["limits"] == {"link": 0.6, "application": 0.4}
        assert (row["rtt_ms"], row["min_rtt_ms"]) == (43, 16)
        assert (row["episode"]["link"], row["episode"]["cause"]["job"]) == ("ny-wan", "slurm:4711")


def test_a_stall_without_a_flow_is_in_slow_and_in_no_report(day, served):
    scene, inputs = day
    deaf = rows(scene, "program", *inputs)["deaf"]
    assert (deaf["bytes"], deaf["bps"], deaf["connection_seconds"]) == (0, 0, 300)
    assert ("deaf",) not in scene.bytes_by("program", *inputs)
    assert "deaf" not in [row["program"] for row in served.get("report", by="program")["rows"]]


@pytest.mark.parametrize("parameters", QUESTIONS, ids=str)
def test_the_collector_answers_as_the_batches_do(day, served, parameters):
    scene, inputs = day
    options = [f"--{name}={value}" for name, value in parameters.items()]
    assert served.get("slow", **parameters)["rows"] == scene.decode("slow", *inputs, *options)["rows"]


def test_the_figures_are_the_senders_whoever_pays(scene):
    packets = stream(0, 10, SERVER, CLIENT, 50) + stream(0, 10, CLIENT, SERVER, 25, length=66)
    users = [socket(CLIENT, SERVER, user, role="client", nfs=True, sent=0, received=size, retransmitted=0)
             for user, size in (("quant1", 30_000), ("quant2", 10_000))]
    sender = socket(SERVER, CLIENT, "kernel", role="server", sent=40_000, send_buffer_ms=10_000, rtt_us=5000)
    answer = scene.decode("slow", scene.spool(packets), scene.records([*users, sender, sender]))
    assert [(row["user"], row["src_site"], row["limit"], row["connection_seconds"]) for row in answer["rows"]] == [
        ("quant1", "chi", "send-buffer", 7.5), ("quant2", "chi", "send-buffer", 2.5),
    ]


def test_a_full_link_at_the_far_site_holds_a_transfer_too(scene):
    scene.configure(CONFIG + "[link chi-wan]\nsite = chi\nspeed = 1M\n")
    own, records = transfer(1, "quant1", "rsync", 0, 60, 5, network_ms=60_000)
    flood = stream(0, 60, "10.3.0.1:9", "10.2.0.7:9", 60 * 120, proto="udp")
    inputs = scene.spool(own), scene.spool(own + flood, link="chi-wan"), scene.records(records)
    for options in ([], ["--where", "link=ny-wan"]):
        [row] = scene.decode("slow", *inputs, *options)["rows"]
        assert (row["limits"], row["episode"]["link"], row["bytes"]) == ({"link": 1}, "chi-wan", 300_000)


def test_dump_gives_health_back_as_it_takes_it(scene):
    health = {
        "retransmitted": 1, "rtt_us": 2, "min_rtt_us": 3, "network_ms": 4, "window_ms": 5, "reader_ms": 6,
        "send_buffer_ms": 7, "application_ms": 8,
    }
    [record] = programs.dump(scene.records([socket(CLIENT, SERVER, "quant1", **health)]), type="socket")
    assert record.items() >= health.items()
    wrong = scene.records([socket(CLIENT, SERVER, "quant1", rtt_us=-1)])
    assert "line 1: rtt_us" in scene.run("dump", wrong, status=1).stderr


def test_the_table_and_csv_have_the_answer(day):
    scene, inputs = day
    table = scene.run("slow", *inputs, "--where", "service=replicator").stdout
    assert "link 60%" in table and "user=quant1 program=replicator" in table and "slurm:4711" in table
    lines = list(csv.DictReader(io.StringIO(scene.run("slow", *inputs, "--by", "program", "--format", "csv").stdout)))
    assert {line["program"]: line["limit"] for line in lines} == {
        program: row["limit"] for program, row in rows(scene, "program", *inputs).items()
    }
    assert "No TCP transfer matches" in scene.run("slow", *inputs, "--where", "user=nobody").stdout
    local = scene.run("slow", *inputs, "--by", "time", "--step", "day", "--time-zone", "America/Chicago").stdout
    assert "time=2026-03-02T00:00:00-06:00" in local and "between 2026-03-02T08:00:00-06:00" in local


def test_why_proves_its_victims(day, served):
    scene, inputs = day
    [episode] = scene.decode("why", *inputs)["episodes"]
    victims = {(it["user"], it["program"]): it for it in episode["victims"]}
    assert {key: it["evidence"] for key, it in victims.items()} == {
        ("quant1", "replicator"): "tcp", ("quant2", "replicator"): "tcp", ("quant4", "old"): "rate",
    }
    proven = victims["quant1", "replicator"]
    assert (proven["held"], proven["before_rtt_ms"], proven["rtt_ms"]) == (1, 16, 61)
    assert [it["squeezed"] for it in episode["shrank"] if it["program"] == "lazy"] == [False]
    told = [sentence for sentence in episode["sentences"] if sentence.startswith("Squeezed")]
    assert "rose from 16 to 61 ms" in told[0] and ["probable" in it for it in told].count(True) == 1
    assert served.get("why")["episodes"][0]["victims"] == episode["victims"]


def test_the_collector_keeps_a_victim_that_moved_nothing(scene):
    parts = [transfer(1, "research7", "curl", 60, 120, 80, network_ms=60_000)]
    parts += [transfer(10 + i, f"user{i}", "rsync", 0, 120, 1, application_ms=120_000) for i in range(40)]
    parts += [transfer(2, "quant1", "rsync", 60, 120, 0, network_ms=60_000)]
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(*inputs_of(scene, parts))
        running.wait()
        assert [it["user"] for it in running.get("why")["episodes"][0]["victims"]] == ["quant1"]


def test_why_shows_a_link_that_drops_in_bursts(scene):
    parts = [transfer(1, "quant1", "rsync", 0, 240, 40, network_ms=240_000, retransmitted=200_000)]
    counters = [
        {"type": "counter", "link": "ny-wan", "time": EPOCH + second, "in_octets": 0, "out_octets": 40_160 * second,
         "in_discards": 9 * second, "out_discards": 2 * min(max(second - 60, 0), 60)}
        for second in range(0, 241, 30)
    ]
    inputs = *inputs_of(scene, parts), scene.records(counters)
    answer = scene.decode("why", *inputs)
    [burst] = answer["bursts"]
    assert answer["episodes"] == []
    assert [burst[key] for key in ("direction", "start", "end", "discards", "user")] == [
        "out", "2026-03-02T14:01:00Z", "2026-03-02T14:02:00Z", 120, "quant1",
    ]
    assert (burst["utilization"], burst["retransmitted"]) == pytest.approx((0.32, 0.02), rel=0.03)
    assert "discarded 120 packets in 1m" in scene.run("why", *inputs).stdout
    assert "out, 2026-03-02T15:01:00+01:00 to" in scene.run("why", *inputs, "--time-zone", "Europe/Oslo").stdout
    assert "ny-wan dropped packets in bursts" in json.dumps(scene.decode("slow", *inputs))


def test_the_console_tells_a_limit_and_leads_to_its_episode(page, served):
    page.open(served.url, view="slow")
    assert page.table()["quant4"]["Limit"] == "unknown 100%"
    page.open(served.url, view="slow", where="service=replicator")
    assert page.table()["quant1"]["Round trip"] == 43
    page.find("tbody a").click()
    page.settle()
    assert list(page.table()) == ["quant1"] and "research7's job slurm:4711 filled" in page.text()
    page.click("Why ny-wan was full")
    assert page.state["view"] == ["why"]
    assert (page.table()["quant1"]["Squeezed"], page.table()["quant4"]["Squeezed"]) == ("yes", "probably")
