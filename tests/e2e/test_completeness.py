"""An answer is incomplete for what touches it and for nothing else, and says who pays in whose stead.

Each question is asked of the batches and of a store whose batches are gone.
"""
import contextlib

from support import programs
from support.answers import assert_none, differences
from support.collector import collector
from support.packets import EPOCH
from support.random_scene import ZSTD_MAGIC, agent_batch
from support.released import collector_section
from support.scene import CHI_LINK, NY_LINK, SITES, codes, handshake, socket, stream
from support.server import READER, SENDER, compress, pipe, serving, token_options
from support.store_questions import as_options

OWNED, LATE, STRANGER, SERVER = "10.1.0.1:40001", "10.1.0.2:40002", "10.1.0.6:40006", "10.2.0.9:873"
OUTSIDER, WEB = "192.0.2.1:40000", "10.1.0.9:443"
RANGE = {"since": EPOCH, "until": EPOCH + 120}


def agent(scene, endpoint, intervals, stops=True):
    """The batches of those 10 s intervals, in which quant1 sends to the server."""
    batches = []
    for i in intervals:
        record = socket(endpoint, SERVER, "quant1", 10 * i, 10 * i + 10, role="client", sent=1, received=0)
        batches.append(agent_batch(endpoint.split(":")[0], 7, i, EPOCH + 10 * i, stops and i == 11, [record]))
    path = scene.new_path(".pb.zst")
    encoded = pipe("".join(batches).encode(), "protoc", "--encode=wanprobe.v1.Segment", "wanprobe.proto")
    path.write_bytes(compress(encoded))
    return path


def readings(scene, out_a_second, in_a_second=0):
    return scene.records(
        {"type": "counter", "link": "ny-wan", "time": EPOCH + at}
        | {"in_octets": 1 + at * in_a_second, "out_octets": 1 + at * out_a_second}
        for at in range(0, 121, 30)
    )


@contextlib.contextmanager
def asking(scene, packets, *others):
    uploads, config = [*scene.spool(packets).iterdir(), *others], scene.folder / "kept.conf"

    def keeping(**kept):
        config.write_text(scene.config[1].read_text() + collector_section(None, **kept))
        return collector(scene.folder / "data", "--config", config)

    def ask(route, *where):
        question = {"where": list(where), **RANGE}
        answer = programs.decode(route, *uploads, *scene.config, *as_options(question))
        assert_none(differences(running.get(route, **question), answer))
        return answer

    with keeping() as running:
        running.post(*uploads)
        running.wait()
    with keeping(batches="1s") as running:
        running.wait(running.has_no_batches)
        yield ask


def state(answer):
    return codes(answer), answer["complete"]


def test_pending_bytes_leave_an_answer_incomplete(scene):
    packets = stream(0, 120, OWNED, SERVER, 120) + stream(0, 120, LATE, "10.3.0.1:873", 120)
    with asking(scene, packets, agent(scene, OWNED, range(12)), agent(scene, LATE, [0], stops=False)) as ask:
        for answer in (ask("report"), ask("chargeback"), ask("report", "user=quant1")):
            assert state(answer) == (["pending"], False) and "host-10.1.0.2" in answer["warnings"][0]["message"]
        assert state(ask("report", "host=host-10.1.0.1")) == ([], True)


def as_a_researcher(scene, packets, *others, question):
    proxy = "proxy-0123456789abcdef"
    tokens = token_options(scene.folder, readers=f"{READER}\n{proxy} proxy\n")
    with serving(scene.folder, *scene.config, *tokens) as server:
        for file in [*scene.spool(packets).iterdir(), *others]:
            assert server.ask("/api/v1/batches", file.read_bytes(), SENDER).status == 200
        server.wait()
        return server.ask(f"/api/v1/report?{question}", token=proxy, headers={"X-Forwarded-User": "quant1"}).json


def test_a_researchers_filter_hides_no_pending_bytes(scene):
    packets = stream(0, 120, OWNED, SERVER, 120) + stream(0, 120, LATE, "10.3.0.1:874", 120)
    spools = agent(scene, OWNED, range(12)), agent(scene, LATE, [0], stops=False)
    answer = as_a_researcher(scene, packets, *spools, question="where=proto=tcp")
    assert state(answer) == (["pending"], False) and "10.1.0.2" not in str(answer)


def test_a_researcher_is_told_that_a_clock_cost_owners(scene):
    clients = [f"10.1.0.1:{4000 + n}" for n in range(5)]
    packets = [it for n, client in enumerate(clients) for it in handshake(n, client, SERVER)]
    records = [socket(client, SERVER, "quant1", n + 30, n + 31, role="client") for n, client in enumerate(clients)]
    records.append(socket(OWNED, SERVER, "quant1", 0, 60))
    answer = as_a_researcher(scene, packets, scene.records(records), question="where=user=quant1")
    assert state(answer) == (["clock-offset"], False) and "10.1.0.1" not in str(answer)


def test_an_agents_gap_matters_only_where_it_cost_an_owner(scene):
    packets = stream(0, 120, OWNED, SERVER, 120) + stream(0, 120, LATE, SERVER, 120, proto="udp")
    with asking(scene, packets, agent(scene, OWNED, range(12)), agent(scene, LATE, [0, 1, 2, 9, 10, 11])) as ask:
        assert state(ask("report")) == state(ask("report", "user=quant1")) == (["gap"], False)
        for route in ("report", "chargeback"):
            assert state(ask(route, "proto=tcp")) == state(ask(route, "proto=tcp", "user=quant1")) == (["gap"], True)


def test_a_loss_that_the_switch_shows_is_known_without_batches(scene):
    packets = stream(0, 120, OWNED, SERVER, 2400) + stream(0, 120, SERVER, OWNED, 120, 96)
    with asking(scene, packets, readings(scene, 30 * 1004, 100)) as ask:
        assert state(ask("report")) == state(ask("chargeback")) == (["lossy-mirror"], False)
        answer = ask("ledger")
        assert not answer["verdict"]["trusted"] and "mirror" in answer["verdict"]["fix"]
        assert answer["links"][0]["unseen_fix"] == answer["verdict"]["fix"]


def test_bytes_billed_to_a_server_are_shown_with_their_clients(scene):
    packets = stream(0, 120, OWNED, SERVER, 120) + stream(0, 120, SERVER, STRANGER, 60)
    packets += stream(0, 120, WEB, OUTSIDER, 30)
    records = [
        socket(OWNED, SERVER, "quant1", end=120, role="client"),
        socket(SERVER, STRANGER, "svc-data", end=120, role="server"),
        socket(WEB, OUTSIDER, "www", end=120, role="server"),
    ]
    clients = [
        {"address": "10.1.0.6", "bytes": 60000, "fix": "install the agent on 10.1.0.6"},
        {"address": "192.0.2.1", "bytes": 30000, "fix": "none: the client is outside the sites"},
    ]
    with asking(scene, packets, scene.records(records)) as ask:
        (link,), bill = ask("ledger")["links"], ask("chargeback")
        assert (link["attributed"], link["billed_to_server"], link["addresses"]) == (210000, 90000, [])
        assert link["directions"]["in"]["billed_to_server"] == 60000
        assert link["clients_without_agent"] == bill["clients_without_agent"] == clients
        assert link["verdict"]["fix"] == clients[0]["fix"]
        by_user = {row["user"]: row["billed_to_server"] for row in bill["rows"]}
        assert by_user == {"quant1": 0, "svc-data": 60000, "www": 30000}
        assert (bill["totals"]["bytes"], bill["totals"]["billed_to_server"]) == (210000, 90000)
        assert ask("chargeback", "user=www")["clients_without_agent"] == clients[1:]
        assert ask("ledger", "user=www")["links"][0]["billed_to_server"] == 30000
    for command in ("ledger", "chargeback"):
        assert clients[0]["fix"] in scene.run(command, scene.capture(packets), scene.records(records)).stdout


def test_the_ledger_says_whether_and_why_not_it_is_compared(scene):
    capture = scene.capture(stream(0, 120, OWNED, SERVER, 120) + stream(0, 120, SERVER, OWNED, 120, 100))
    inputs = capture, scene.records([socket(OWNED, SERVER, "quant1", end=120)]), readings(scene, 1004, 104)

    def link(*args):
        return scene.decode("ledger", *args)["links"][0]

    assert (link(*inputs)["not_compared"], link(*inputs)["verdict"]["trusted"]) == (None, True)
    assert link(capture)["not_compared"]["reason"] == "no-counters"
    assert link(*inputs, "--until", EPOCH + 20)["not_compared"]["reason"] == "no-common-time"
    assert link(*inputs, "--where", "user=quant1")["not_compared"]["reason"] == "filtered"
    inbound = link(*inputs, "--where", "direction=in")
    assert inbound["switch"] == inbound["directions"]["in"]["switch"] == link(*inputs)["directions"]["in"]["switch"]
    assert (inbound["bytes"], inbound["switch"]["bytes"]) == (12000, 12480)
    assert inbound["directions"]["out"]["switch"] is None


def test_replies_that_return_by_another_link_are_no_one_way_mirror(scene):
    scene.configure(SITES + NY_LINK + "[link ny-spare]\nsite = ny\n")
    out, back = (scene.capture(stream(0, 120, *ends, 120)) for ends in ((OWNED, SERVER), (SERVER, OWNED)))
    for where in ((), ("--where", "link=ny-wan")):
        assert codes(scene.decode("ledger", f"ny-wan={out}", f"ny-spare={back}", *where)) == []
    assert codes(scene.decode("ledger", f"ny-wan={out}", f"ny-spare={out}")) == ["one-way-mirror"]
    counted_both_ways = readings(scene, 1004, 1004)
    assert "one-way-mirror" in codes(scene.decode("ledger", f"ny-wan={out}", f"ny-spare={back}", counted_both_ways))


def test_a_connection_that_began_in_an_agents_gap_says_nothing_of_its_clock(scene):
    packets = handshake(43, OWNED, SERVER) + stream(44, 120, OWNED, SERVER, 76)
    spools = agent(scene, "10.1.0.1:39999", [0, 1]), agent(scene, OWNED, [9, 10, 11])
    assert "clock-offset" not in codes(scene.decode("ledger", scene.capture(packets), *spools))


def test_a_probe_that_falls_silent_leaves_its_link_incomplete(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK)
    packets = stream(0, 120, OWNED, SERVER, 120)
    (whole,) = scene.spool(packets).iterdir()
    whole.write_bytes(ZSTD_MAGIC.join(whole.read_bytes().split(ZSTD_MAGIC)[:5]))
    inputs = whole, scene.spool(packets, link="chi-wan")
    assert state(scene.decode(*inputs, "--where", "link=ny-wan")) == (["gap"], False)
    assert state(scene.decode(*inputs, "--where", "link=chi-wan")) == ([], True)


def test_a_site_without_a_probe_is_unwatched_and_not_idle(scene):
    capture = scene.capture(stream(0, 10, OWNED, SERVER, 10))
    answer = scene.decode(capture, "--where", "src_site=oslo")
    assert state(answer) == (["unwatched-site"], False) and "oslo" in answer["warnings"][0]["message"]
    assert state(scene.decode(capture, "--where", "src_site=oslo", "--where", "dst_site=ny")) == ([], True)
    assert state(scene.decode(capture, "--where", "dst_site=ny")) == ([], True)
    assert scene.decode(capture, "--where", "src_site~os*")["warnings"] == answer["warnings"]
    assert state(scene.decode(capture, "--where", "src_site=oslo", "--where", "dst_site~n?")) == ([], True)


def test_a_link_without_data_is_not_idle_beside_one_that_has_some(scene):
    scene.configure(f"{SITES}{NY_LINK}{CHI_LINK}[link ny-b]\nsite = ny\n[bundle ny-lag]\nlinks = ny-wan, ny-b\n")
    packets = stream(0, 120, OWNED, SERVER, 120) + stream(0, 120, SERVER, OWNED, 120)
    with asking(scene, packets) as ask:
        for where in (["bundle=ny-lag"], ["link~ny-*"], ["link=ny-wan", "link=ny-b"]):
            for route in ("report", "chargeback", "ledger"):
                answer = ask(route, *where)
                assert state(answer) == (["no-traffic-data"], False) and "ny-b" in answer["warnings"][0]["message"]
        assert state(ask("report", "link=ny-wan")) == state(ask("report", "link!=chi-wan")) == ([], True)
    spool = scene.spool(packets)
    assert state(scene.decode(spool, "--by", "bundle")) == (["no-traffic-data"], False)
    assert state(scene.decode(spool, "--by", "link")) == ([], True)
