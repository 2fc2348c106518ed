"""A router's exports beside probes: the lesser witness counts only where no probe has sound data."""
import random
import struct
from collections import Counter, defaultdict

import pytest

from incident import write_incident
from support.collector import collector
from support.exports import EXPORTER, LAN_PORT, WAN_PORT, Flow, Ipfix, Netflow9, Sflow, sample
from support.packets import EPOCH
from support.scene import CHI_LINK, NY_LINK, SITES, Scene, codes, socket, stream

NY, CHI = "10.1.0.1:40000", "10.2.0.1:873"
PACKETS = stream(0, 60, NY, CHI, 60)  # 1,000 bytes a second


def minute_of_exports(scene, link="ny-wan", **ports):
    """Says 1,100 bytes a second, so that a total shows who counted."""
    return scene.exports([Netflow9().flows(61, Flow(NY, CHI, 60, 60 * 1086, 0, 60, **ports))], "--link", link)


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + NY_LINK + EXPORTER)


def test_the_links_probe_counts_alone_and_lost_exports_do_not_matter(scene):
    router = Netflow9()
    first, _, last = (router.flows(time, Flow(NY, CHI, start=time - 5, end=time)) for time in (10, 30, 50))
    inputs = [scene.spool(PACKETS), scene.exports([first, last])]
    assert scene.bytes_by("measured_by", *inputs) == scene.bytes_by("measured_by", *inputs, "--where", "link=ny-wan")
    assert scene.bytes_by("measured_by", *inputs) == {("probe",): 60_000}
    assert scene.decode(*inputs)["warnings"] == []
    assert scene.decode("ledger", *inputs)["links"][0]["bytes"] == 60_000


def test_exports_fill_a_probes_gap_and_say_so(scene):
    inputs = [scene.spool(PACKETS[:20]), scene.spool(PACKETS[40:]), minute_of_exports(scene)]
    assert scene.bytes_by("measured_by", *inputs) == {("probe",): 40_000, ("export",): 22_000}
    answer = scene.decode(*inputs)
    assert answer["complete"] and codes(answer) == ["exports-stood-in"]


def test_exports_stand_in_for_a_dead_mirror(scene):
    inputs = [scene.spool([PACKETS[0], PACKETS[-1]]), minute_of_exports(scene)]
    assert scene.bytes_by("measured_by", *inputs) == {("probe",): 2000, ("export",): 22_000}
    assert codes(scene.decode(*inputs)) == ["exports-stood-in"]


def test_the_receivers_probe_comes_before_the_senders_router(scene):
    scene.configure(SITES + NY_LINK + EXPORTER + CHI_LINK + EXPORTER)
    at_ny, at_chi = minute_of_exports(scene), minute_of_exports(scene, "chi-wan", input=WAN_PORT, output=LAN_PORT)
    probe = scene.spool(PACKETS, link="chi-wan")
    assert scene.bytes_by("measured_by", at_ny, at_chi) == {("export",): 66_000}
    assert scene.bytes_by("measured_by", at_ny, at_chi, probe) == {("probe",): 60_000}
    assert scene.decode(at_ny, at_chi, probe)["warnings"] == []
    by_link = scene.bytes_by("link,measured_by", at_ny, probe)
    assert by_link == {("ny-wan", "export"): 66_000, ("chi-wan", "probe"): 60_000}


def test_a_collector_takes_late_additions_and_then_a_probe(scene, tmp_path):
    router = Ipfix()
    flows = [(time, Flow(NY, CHI, 600, 600 * 986, time - 600, time)) for time in range(600, 1300, 100)]
    exports = scene.exports([router.flows(time, flow) for time, flow in flows], "--max-flows", 20)
    sockets, probe = scene.records([socket(NY, CHI, "quant1", 0, 1200)]), scene.spool(PACKETS)
    with collector(tmp_path / "data", *scene.config) as running:
        for more, inputs in (([exports, sockets], [exports, sockets]), ([probe], [exports, sockets, probe])):
            running.post(*more)
            running.wait()
            for since in (0, 720):
                stored = running.get("report", by="measured_by,user", since=EPOCH + since, until=EPOCH + 1260)
                direct = scene.decode(*inputs, "--by", "measured_by,user", "--since", EPOCH + since)
                assert stored["rows"] == direct["rows"] and stored["warnings"] == direct["warnings"] == []
    assert scene.bytes_by("measured_by", tmp_path / "data") == {("probe",): 60_000, ("export",): 4_140_000}


def frames_of(path):
    data, at = path.read_bytes(), 24
    while at < len(data):
        seconds, microseconds, size, length = struct.unpack_from("<IIII", data, at)
        yield seconds - EPOCH + microseconds / 1e6, length, data[at + 16:at + 16 + size]
        at += 16 + size


def ports_of(data):
    from_ny = data[26:28] == b"\x0a\x01" or data[22:26] == b"\xfd\0\0\x01"
    return (LAN_PORT, WAN_PORT) if from_ny else (WAN_PORT, LAN_PORT)


def as_sflow(frames):
    rng, router = random.Random(1), Sflow()
    return [router.datagram(time, sample(data, 8, *ports_of(data), length=length))
            for time, length, data in frames if rng.random() < 1 / 8]


def as_ipfix(frames):
    """With an active timeout of 30 s."""
    router, cache = Ipfix(), defaultdict(lambda: defaultdict(Counter))
    for time, length, data in frames:
        if data[12:14] != b"\x08\x06":
            start, size = (26, 4) if data[12:14] == b"\x08\0" else (22, 16)
            record = cache[int(time // 30)][data[start:start + 2 * size + 4], size, ports_of(data)]
            record.update({1: length - 14, 2: 1})
            record[153] = round((EPOCH + time) * 1000)
            record.setdefault(152, record[153])
    return [
        router.records(30 * period + 31, *(
            {8 if size == 4 else 27: key[:size], 12 if size == 4 else 28: key[size:-4], 7: key[-4:-2], 11: key[-2:],
             4: 6, 10: ports[0], 14: ports[1], **record}
            for (key, size, ports), record in flows.items()
        ))
        for period, flows in cache.items()
    ]


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    return write_incident(tmp_path_factory.mktemp("incident"))


@pytest.mark.parametrize("export", [as_sflow, as_ipfix])
def test_the_incidents_cause_is_named_from_exports_alone(scene, incident, export):
    scene.configure(SITES + NY_LINK + "speed = 20M\n" + EXPORTER)
    capture = incident.captures["ny-wan"]
    exports = scene.exports(export(frames_of(capture)))
    (episode,) = scene.decode("why", exports, incident.sockets)["episodes"]
    assert (episode["cause"]["user"], episode["cause"]["job"]) == ("research7", incident.job)
    by, probed = "measured_by,user,job", [f"ny-wan={capture}", incident.sockets]
    assert scene.bytes_by(by, exports, *probed, "--until", EPOCH + 300) == scene.bytes_by(by, *probed)


def test_hosts_alone_name_the_same_cause_and_add_nothing_to_the_other_two(scene, incident):
    scene.configure(SITES + NY_LINK + "speed = 20M\n" + EXPORTER + CHI_LINK + "[attribution]\nhost_counts = yes\n")
    (episode,) = scene.decode("why", incident.sockets, incident.counters, "--where", "link=ny-wan")["episodes"]
    assert (episode["cause"]["user"], episode["cause"]["job"]) == ("research7", incident.job)
    probes = [f"{link}={capture}" for link, capture in incident.captures.items()]
    exports = scene.exports(as_ipfix(frames_of(incident.captures["ny-wan"])))
    total = scene.bytes_by("measured_by", *probes)
    assert scene.bytes_by("measured_by", *probes, exports, incident.sockets) == total
