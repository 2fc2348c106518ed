"""The owner rules of docs/attribution.md, on captures and text records."""
import random

import pytest
from support.packets import EPOCH, Layer, frame, icmp
from support.scene import NY_LINK, SITES, handshake, packet, socket, stream

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"


def owners(scene, packets, records, by="user,basis,reason"):
    return scene.bytes_by(by, scene.capture(packets), scene.records(records))


def download(start=1, end=9, client=CLIENT, server=SERVER):
    """10,000 bytes to the client and 500 back."""
    return stream(start, end, server, client, 10) + stream(start, end, client, server, 5, 100)


@pytest.mark.parametrize("client,server", [(CLIENT, SERVER), ("[fd00:1::5]:40000", "[fd00:2::9]:873")])
def test_the_client_pays_for_both_directions_and_the_server_is_its_peer(scene, client, server):
    records = [
        socket(client, server, "quant1", job="slurm:1"),
        socket(server, client, "root", program="rsyncd", host="files"),
    ]
    by = "user,program,job,basis,port,peer_user,peer_program,peer_host"
    assert owners(scene, download(client=client, server=server), records, by) == {
        ("quant1", "rsync", "slurm:1", "client", 873, "root", "rsyncd", "files"): 10500
    }


LOW, HIGH = "10.1.0.5:900", "10.2.0.9:50000"
BOTH_ENDS = [socket(LOW, HIGH, "low", end=60), socket(HIGH, LOW, "high", end=60)]


def test_whoever_sent_the_syn_is_the_client_for_as_long_as_the_connection_lasts(scene):
    packets = handshake(1, LOW, HIGH) + stream(2, 50, HIGH, LOW, 24)
    assert owners(scene, packets, BOTH_ENDS, "user,port") == {("low", 50000): 24200}


def test_whoever_sent_the_first_datagram_is_the_client(scene):
    packets = [packet(1, LOW, HIGH, proto="udp")] + stream(2, 30, HIGH, LOW, 14, proto="udp")
    records = [{**record, "proto": "udp"} for record in BOTH_ENDS]
    assert owners(scene, packets, records, "user") == {("low",): 15000}


def test_without_an_opening_the_lower_port_is_the_server(scene):
    assert owners(scene, download(client=LOW, server=HIGH), BOTH_ENDS, "user,port") == {("high", 900): 10500}


@pytest.mark.parametrize(
    "evidence",
    [
        socket(HIGH, LOW, "high", role="server"),
        socket(LOW, HIGH, "low", role="client"),
        socket(HIGH, "10.1.0.77:1234", "high", role="server"),
    ],
)
def test_without_an_opening_a_port_that_is_listened_on_is_the_server(scene, evidence):
    assert owners(scene, download(client=LOW, server=HIGH), [*BOTH_ENDS, evidence], "user") == {("low",): 10500}


def test_the_server_pays_where_the_client_has_no_agent(scene):
    assert owners(scene, download(), [socket(SERVER, CLIENT, "svc-docs")]) == {("svc-docs", "server", None): 10500}


def test_nobody_pays_where_the_clients_agent_is_silent_and_the_peer_is_still_shown(scene):
    records = [socket(SERVER, CLIENT, "svc-docs"), socket("10.1.0.5:1", "10.2.0.1:2", "quant1", host="desk")]
    assert owners(scene, download(), records, "user,basis,reason,host,peer_user") == {
        (None, "none", "no-socket", "desk", "svc-docs"): 10500
    }


def test_traffic_that_no_record_can_explain_has_a_reason(scene):
    packets = download() + [
        (EPOCH + 1, frame("10.1.0.5", "10.2.0.9", icmp(), length=200)),
        (EPOCH + 2, frame("10.1.0.5", "10.2.0.9", Layer(50, bytes(20)), length=300)),
    ]
    assert scene.bytes_by("user,basis,reason", scene.capture(packets)) == {
        (None, "none", "no-agent"): 10500,
        (None, "none", "no-ports"): 200,
        (None, "none", "encrypted"): 300,
    }


def test_owners_of_a_shared_socket_split_each_direction_by_what_they_moved(scene):
    packets = stream(1, 9, SERVER, CLIENT, 10) + stream(1, 9, CLIENT, SERVER, 4)
    records = [
        socket(CLIENT, SERVER, "quant1", sent=100, received=900),
        socket(CLIENT, SERVER, "quant2", sent=300, received=100),
    ]
    assert owners(scene, packets, records, "user,direction") == {
        ("quant1", "in"): 9000,
        ("quant2", "in"): 1000,
        ("quant1", "out"): 1000,
        ("quant2", "out"): 3000,
    }


def test_bare_acknowledgements_follow_the_other_direction(scene):
    records = [
        socket(CLIENT, SERVER, "quant1", sent=0, received=800),
        socket(CLIENT, SERVER, "quant2", sent=0, received=200),
    ]
    assert owners(scene, download(), records, "user,direction") == {
        ("quant1", "in"): 8000,
        ("quant2", "in"): 2000,
        ("quant1", "out"): 400,
        ("quant2", "out"): 100,
    }


def test_payload_is_prorated_by_overlap_in_time(scene):
    records = [
        socket(CLIENT, SERVER, "quant1", -35, 5, received=8000),
        socket(CLIENT, SERVER, "quant2", 5, 9, received=4000),
    ]
    assert owners(scene, download(), records, "user") == {("quant1",): 2100, ("quant2",): 8400}


def test_several_owners_without_weights_are_ambiguous(scene):
    records = [socket(CLIENT, SERVER, "quant1"), socket(CLIENT, SERVER, "quant2", received=5)]
    assert owners(scene, download(), records) == {(None, "none", "ambiguous"): 10500}


def test_several_processes_of_one_owner_are_not_ambiguous(scene):
    records = [socket(CLIENT, SERVER, "quant1", pid=1), socket(CLIENT, SERVER, "quant1", pid=2)]
    assert owners(scene, download(), records) == {("quant1", "client", None): 10500}


def test_two_hosts_that_claim_one_address_at_once_are_ambiguous(scene):
    records = [socket(CLIENT, SERVER, user, host=user + "-box", received=5) for user in ("quant1", "quant2")]
    assert owners(scene, download(), records) == {(None, "none", "ambiguous"): 10500}


def test_a_record_that_overlaps_beats_one_within_the_skew(scene):
    records = [
        socket(CLIENT, SERVER, "quant1", 0, 0.9, received=10**9),
        socket(CLIENT, SERVER, "quant2", 8, 9, received=1),
    ]
    assert owners(scene, download(), records, "user") == {("quant2",): 10500}


@pytest.mark.parametrize(
    "spans,owner",
    [([(10.5, 12), (-3, 7.2)], "user0"), ([(11, 12), (-3, 8.5)], "user1"), ([(11.6, 12), (-3, 6.9)], None)],
)
def test_where_none_overlaps_the_nearest_within_the_skew_matches(scene, spans, owner):
    records = [socket(CLIENT, SERVER, f"user{i}", *span) for i, span in enumerate(spans)]
    assert owners(scene, download(9, 9.5), records, "user") == {(owner,): 10500}


def test_the_skew_is_configurable(scene):
    scene.configure(SITES + NY_LINK + "[attribution]\nclock_skew = 30s\n")
    assert owners(scene, download(), [socket(CLIENT, SERVER, "quant1", 35, 45)], "user") == {("quant1",): 10500}


def test_a_record_without_an_end_stays_open(scene):
    packets = download() + download(3601, 3609)
    assert owners(scene, packets, [socket(CLIENT, SERVER, "quant1", end=None)], "user") == {("quant1",): 21000}


def test_a_repeated_record_weighs_once(scene):
    one = socket(CLIENT, SERVER, "quant1", received=100)
    other = socket(CLIENT, SERVER, "quant2", received=100, id="a")
    records = [one, other, one, {**other, "received": 900}]
    assert owners(scene, download(), records, "user") == {("quant1",): 5250, ("quant2",): 5250}


def test_teams_and_services_come_from_the_configuration(scene):
    scene.configure(
        SITES + NY_LINK + "[team storage]\nusers = svc-replica\n[service replicator]\nusers = svc-replica\n"
    )
    assert owners(scene, download(), [socket(CLIENT, SERVER, "svc-replica")], "team,service") == {
        ("storage", "replicator"): 10500
    }


@pytest.mark.parametrize("seed", range(4))
def test_splits_keep_every_byte_and_ignore_the_order_of_records(scene, seed):
    rng = random.Random(seed)
    packets, records = [], []
    for number in range(60):
        ends = [f"10.1.0.{rng.randint(1, 5)}:{40000 + number}", f"10.2.0.{rng.randint(1, 5)}:443"]
        for _ in range(rng.randint(1, 30)):
            packets.append(packet(rng.uniform(0, 60), *rng.sample(ends, 2), rng.randint(60, 1514)))
        for _ in range(rng.randint(0, 8)):
            start = rng.randint(-10, 60)
            records.append(
                socket(
                    *rng.sample(ends, 2),
                    f"quant{rng.randint(1, 4)}",
                    start,
                    start + rng.randint(0, 40),
                    sent=rng.choice([0, rng.randint(1, 10**6)]),
                    received=rng.randint(0, 10**6),
                )
            )
    by = "user,peer_user,reason,sport,dport"
    first = owners(scene, packets, records, by)
    rng.shuffle(records)
    assert owners(scene, packets, records, by) == first
    assert sum(first.values()) == sum(len(data) for _, data in packets)
    assert all((user is None) != (reason is None) for user, _, reason, _, _ in first)
