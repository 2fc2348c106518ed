"""The hosts' own counts stand in where no probe does."""
import pytest
from support import browser, programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import CHI_LINK, NY_LINK, SITES, codes, socket, stream
from support.simulator.draw import draw
from support.simulator.sources import write

chromium, page = browser.chromium, browser.page  # fixtures

CLIENT, SERVER, OSLO, LIMA = "10.1.0.1:40000", "10.2.0.1:873", "10.3.0.1:40000", "10.4.0.1:873"
ANYWHERE = "[attribution]\nhost_counts = yes\n"
# A thousand full segments, and what crosses each way for them.
PAYLOAD, DATA, ACKS = 1448_000, 1514_000, 66 * 250


def sending(client=CLIENT, server=SERVER, user="quant1", start=0, end=10, units=1):
    return socket(client, server, user, start, end, role="client", sent=units * PAYLOAD, received=0)


def receiving(start=0, end=10, units=1):
    return socket(SERVER, CLIENT, "svc-files", start, end, role="server", sent=0, received=units * PAYLOAD)


@pytest.mark.parametrize(
    "records, payer",
    [
        ([sending()], "quant1"),
        ([sending(), sending()], "quant1"),
        ([sending(), receiving()], "quant1"),
        ([sending(), receiving(10.5, 11)], "quant1"),
        ([sending(start=3, end=247), receiving(3, 247)], "quant1"),
        ([socket(CLIENT, SERVER, "quant1", role="client"), receiving()], "quant1"),
        ([receiving()], "svc-files"),
    ],
    ids=["sender", "a copy", "both ends", "read late", "over many intervals", "no count at the sender", "receiver"],
)
def test_a_connection_counts_once(scene, records, payer):
    path = scene.records(records)
    rows = scene.bytes_by("user,src_site,measured_by", path)
    assert rows == {(payer, "ny", "host"): DATA, (payer, "chi", "host"): pytest.approx(ACKS, rel=0.03)}
    answer = scene.decode("chargeback", path)
    assert answer["totals"]["bytes"] == sum(rows.values())
    assert codes(answer) == ["host-counts"] and not answer["complete"]


def test_without_a_configuration_directions_are_the_hosts(scene):
    assert programs.bytes_by("direction,link", scene.records([sending()])) == {("out", None): DATA, ("in", None): ACKS}


@pytest.mark.parametrize(
    "record", [socket(CLIENT, SERVER, "quant1"), sending(end=None), sending(end=10**8), sending(server="10.1.0.2:1")]
)
def test_what_is_no_count_of_the_wan_gives_no_bytes(scene, record):
    answer = scene.decode("report", scene.records([record]))
    assert not answer["rows"] and answer["warnings"]


def test_each_sites_link_shows_it_and_the_total_has_it_once(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK)
    path = scene.records([sending(), receiving(), sending(OSLO, LIMA, "quant2")])
    assert scene.bytes_by("link", path) == dict.fromkeys([("ny-wan",), ("chi-wan",), (None,)], DATA + ACKS)
    assert scene.bytes_by("user", path) == dict.fromkeys([("quant1",), ("quant2",)], DATA + ACKS)


def with_a_gap(scene):
    """The probe covers the first and the third minute of three. No probe sees oslo."""
    spools = [scene.spool(stream(start, start + 60, CLIENT, SERVER, 60)) for start in (0, 120)]
    return *spools, scene.records([sending(end=180, units=18), sending(OSLO, LIMA, "quant2", 0, 180, 18)])


def test_beside_a_probe_they_count_only_if_asked_to_and_change_nothing_that_it_saw(scene):
    inputs, probes = with_a_gap(scene), {("quant1", "probe"): 120_000}
    assert scene.bytes_by("user,measured_by", *inputs) == probes
    assert codes(scene.decode("report", *inputs)) == ["gap"]
    scene.configure(SITES + NY_LINK + ANYWHERE)
    hosts = {("quant1", "host"): 6 * (DATA + ACKS), ("quant2", "host"): 18 * (DATA + ACKS)}
    assert scene.bytes_by("user,measured_by", *inputs) == probes | hosts
    assert codes(scene.decode("report", *inputs)) == ["gap", "host-counts"]
    assert scene.decode("report", *inputs, "--where", "src_site=ny", "--until", EPOCH + 60)["complete"]
    (link,) = scene.decode("ledger", *inputs)["links"]
    assert (link["bytes"], link["by_hosts"]) == (120_000, False)
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(*reversed(inputs))
        running.wait()
        answer = running.get("report", by="user,measured_by")
        assert {(row["user"], row["measured_by"]): row["bytes"] for row in answer["rows"]} == probes | hosts
        assert codes(answer) == ["gap", "host-counts"]


def test_what_a_site_between_saw_is_not_counted_again(scene):
    scene.configure(SITES + NY_LINK + ANYWHERE)
    inputs = scene.spool(stream(0, 10, OSLO, LIMA, 10)), scene.records([sending(OSLO, LIMA)])
    assert scene.bytes_by("measured_by", *inputs, "--where", "src_site=oslo") == {("probe",): 10_000}


def test_a_collector_uses_them_until_its_first_probe(scene, page):
    def by_witness():
        running.wait()
        return {row["measured_by"]: row["bytes"] for row in running.get("report", by="measured_by")["rows"]}

    with collector(scene.folder / "data", *scene.config) as running:
        running.post(scene.records([sending(end=300, units=30)]))
        assert by_witness() == {"host": 30 * (DATA + ACKS)}
        page.open(running.url)
        assert "quant1" in page.table() and "hosts' own counts" in page.text("#warnings")
        running.post(scene.spool(stream(120, 180, CLIENT, SERVER, 60)))
        assert by_witness() == {"host": 12 * (DATA + ACKS), "probe": 60_000}


def test_the_ledger_says_how_much_of_the_link_they_explain(scene):
    counters = [
        {"type": "counter", "link": "ny-wan", "time": EPOCH + 10 * n}
        | {"in_octets": 17_500 * n, "out_octets": 3_053_500 * n}
        for n in range(0, 13, 3)
    ]
    answer = scene.decode("ledger", scene.records([sending(end=120, units=12), *counters]))
    (link,) = answer["links"]
    assert link["by_hosts"] and link["switch"]["explained"] == pytest.approx(0.5)
    assert "explain 50%" in answer["verdict"]["text"] and codes(answer) == ["host-counts"]


def has_a_plain_incident(scene):
    planted = scene.incident
    return planted and not scene.faults and planted.link.polled and len(scene.links_of(planted.link.site)) == 1


def test_why_names_the_cause_from_agents_and_counters(tmp_path):
    for scene in list(filter(has_a_plain_incident, map(draw, range(1, 60))))[:3]:
        spool, *config = write(scene, tmp_path / str(scene.seed))
        for link in scene.links:
            (spool / f"{link.name}.pb.zst").unlink()
        answer = programs.decode("why", spool, *config, "--where", f"link={scene.incident.link.name}")
        assert [episode["cause"]["user"] for episode in answer["episodes"]] == [scene.incident.cause], scene.seed
        assert codes(answer) == ["host-counts"]
    assert any(tmp_path.iterdir())
