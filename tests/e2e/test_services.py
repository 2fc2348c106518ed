"""A service's bytes pass to the users and datasets that they were moved for."""
import pytest
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, Scene, codes, socket, stream

NY, CHI = "10.1.0.2:40000", "10.2.0.2:7000"
FRAME, PAYLOAD = 1054, 1000


@pytest.fixture
def scene(tmp_path):
    return Scene(
        tmp_path, SITES + NY_LINK + "[service replicator]\nusers = svc-replica\n[team research]\nusers = quant1\n"
    )


def usage(user, size, start=0, end=20, **fields):
    return {
        "type": "usage",
        "service": "replicator",
        "start": EPOCH + start,
        "end": EPOCH + end,
        "src_site": "ny",
        "dst_site": "chi",
        "user": user,
        "bytes": size,
        **fields,
    }


def copy(start, end, frames, weights=True, ends=(NY, CHI)):
    """The packets and both ends' records of the service sending that many frames, and their ACKs."""
    moved, none = (frames * PAYLOAD, 0) if weights else (None, None)
    packets = stream(start, end, *ends, frames, FRAME) + stream(start, end, *ends[::-1], frames, 60)
    return packets, [
        socket(*ends, "svc-replica", start, end, sent=moved, received=none),
        socket(*ends[::-1], "svc-replica", start, end, sent=none, received=moved),
    ]


def attribute(scene, copies, records, *options, by="user"):
    packets = [packet for part in copies for packet in part[0]]
    sockets = [record for part in copies for record in part[1]]
    return scene.bytes_by(by, scene.capture(packets), scene.records(sockets + records), *options)


def frames(count):
    return count * (FRAME + 60)


def test_bytes_and_their_acknowledgements_pass_to_users_and_datasets(scene):
    records = [usage("quant1", 75000, dataset="ticks"), usage("quant2", 25000)]
    assert attribute(scene, [copy(0, 20, 100)], records, by="user,team,dataset,service,basis,direction") == {
        ("quant1", "research", "ticks", "replicator", "service", "out"): 75 * FRAME,
        ("quant1", "research", "ticks", "replicator", "service", "in"): 75 * 60,
        ("quant2", None, None, "replicator", "service", "out"): 25 * FRAME,
        ("quant2", None, None, "replicator", "service", "in"): 25 * 60,
    }


@pytest.mark.parametrize("weights", [True, False])
def test_the_services_account_keeps_what_telemetry_does_not_explain(scene, weights):
    assert attribute(scene, [copy(0, 20, 100, weights)], [usage("quant1", 40000)], by="user,basis,service") == {
        ("quant1", "service", "replicator"): frames(40),
        ("svc-replica", "client", "replicator"): frames(60),
    }


def test_exaggerated_telemetry_creates_no_bytes(scene):
    records = [usage("quant1", 3 * 10**15), usage("quant2", 10**15)]
    assert attribute(scene, [copy(0, 20, 200)], records) == {("quant1",): frames(150), ("quant2",): frames(50)}


def test_a_long_record_covers_a_rate_that_varies(scene):
    copies = [copy(0, 10, 180), copy(10, 60, 20)]
    assert attribute(scene, copies, [usage("quant1", 200000, 0, 60)]) == {("quant1",): frames(200)}
    assert attribute(scene, copies, [usage("quant1", 100000, 0, 60)], "--until", EPOCH + 10) == {
        ("quant1",): frames(90),
        ("svc-replica",): frames(90),
    }


def test_usage_applies_only_to_its_own_time_and_sites(scene):
    records = [usage("quant1", 50000, 0, 10), usage("quant2", 50000, 10, 20, dst_site="oslo")]
    assert attribute(scene, [copy(0, 20, 100)], records) == {("quant1",): frames(50), ("svc-replica",): frames(50)}


def test_each_way_of_a_two_way_service_has_its_own_users(scene):
    copies = [copy(0, 20, 100), copy(0, 20, 40, ends=("10.2.0.2:40001", "10.1.0.2:7000"))]
    records = [usage("quant1", 100000), usage("quant2", 40000, src_site="chi", dst_site="ny")]
    assert attribute(scene, copies, records) == {("quant1",): frames(100), ("quant2",): frames(40)}


def test_a_service_that_pays_as_the_server_passes_bytes_on_too(scene):
    packets, records = copy(0, 20, 100, ends=("10.1.0.2:7000", "10.2.0.2:40000"))
    assert attribute(scene, [(packets, records[:1])], [usage("quant1", 50000)], by="user,basis") == {
        ("quant1", "service"): frames(50),
        ("svc-replica", "server"): frames(50),
    }


def test_records_given_twice_weigh_once(scene):
    packets, sockets = copy(0, 20, 100)
    assert attribute(scene, [(packets, sockets * 2)], [usage("quant1", 40000)] * 2) == {
        ("quant1",): frames(40),
        ("svc-replica",): frames(60),
    }


@pytest.mark.parametrize("mistake", [{"service": "replikator"}, {"dst_site": "chicago"}])
def test_usage_that_can_match_nothing_is_warned_of(scene, mistake):
    packets, sockets = copy(0, 20, 100)
    answer = scene.decode(scene.capture(packets), scene.records([*sockets, usage("quant1", 1, **mistake)]))
    assert codes(answer) == ["unused-usage"] and next(iter(mistake.values())) in answer["warnings"][0]["message"]


@pytest.mark.parametrize("nobody", ["", "-", None])
def test_anonymous_requests_stay_with_the_service(scene, nobody):
    records = [usage(nobody, 75000), usage("quant1", 25000)]
    assert attribute(scene, [copy(0, 20, 100, weights=False)], records) == {
        ("quant1",): frames(25),
        ("svc-replica",): frames(75),
    }
