"""A link whose frames the probe cannot read is never taken for an idle one."""
import pytest
from support.collector import collector
from support.packets import EPOCH, arp, ethernet, write_pcap
from support.scene import NY_LINK, SITES, Scene, codes, socket, stream

NY, CHI = "10.1.0.5:40000", "10.2.0.9:873"
KINDS = {"MACsec": 0x88E5, "EtherType 0x88b5": 0x88B5, "wrong IPv4 version": 0x0800}


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + NY_LINK + "speed = 100k\nrouter_mac = 02:00:00:00:00:02\n")


def unreadable(start, end, ethertype=0x88E5, a_second=11):
    return [(EPOCH + start + i / a_second, ethernet(b"\x2c" * 982, ethertype, vlans=[7]))
            for i in range((end - start) * a_second)]


@pytest.mark.parametrize("label", KINDS)
def test_a_report_warns_with_the_cause(scene, label):
    capture = scene.capture(unreadable(0, 10, KINDS[label]))
    answer = scene.decode(capture)
    assert (codes(answer), answer["complete"]) == (["unreadable-frames"], False)
    assert f"100% of its bytes ({label})" in answer["warnings"][0]["message"]
    assert "No WAN traffic." not in scene.run(capture).stdout


def test_control_frames_and_a_few_odd_ones_are_no_cause_for_warning(scene):
    idle = [(EPOCH + i / 100, arp()) for i in range(1000)]
    assert codes(scene.decode(scene.capture(idle))) == []
    assert codes(scene.decode(scene.capture(stream(0, 10, NY, CHI, 200) + unreadable(0, 10, a_second=1)))) == []


def test_unreadable_frames_fill_a_link_and_are_its_cause(scene):
    capture = scene.capture(stream(0, 60, NY, CHI, 30) + stream(60, 120, NY, CHI, 60) + unreadable(60, 120))
    inputs = capture, scene.records([socket(NY, CHI, "quant1", end=120)])
    episode, = scene.decode("why", *inputs)["episodes"]
    assert (episode["direction"], episode["cause"]["reason"]) == ("out", "unreadable")
    assert episode["cause"]["share"] == pytest.approx(11 / 11.5, abs=0.01)
    link, = scene.decode("ledger", *inputs)["links"]
    assert (link["non_ip"], link["unattributed"]) == (660000, 0)


def test_the_store_keeps_the_load_and_the_warning(scene):
    spool = scene.spool(stream(0, 120, NY, CHI, 60) + unreadable(60, 120))
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(spool)
        running.wait()
        answer = running.get("why")
    assert [episode["cause"]["reason"] for episode in answer["episodes"]] == ["unreadable"]
    assert codes(answer) == ["unreadable-frames"]


def test_an_unknown_link_type_is_refused_by_name(scene):
    capture = write_pcap(scene.new_path(".pcap"), [(EPOCH, bytes(99))], linktype=239)
    done = scene.run(capture, status=1)
    assert "cannot read link type 239 (NFLOG)" in done.stdout + done.stderr
    assert "link type 239 (NFLOG)" in scene.run("check", capture, status=1).stderr
