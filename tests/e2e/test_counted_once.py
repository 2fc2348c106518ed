"""Nothing counts twice: not traffic that several probes saw, and not input that is given again."""
import shutil

import pytest
from support.packets import EPOCH, arp
from support.scene import CHI_LINK, NY_LINK, SITES, Scene, codes, stream

NY, CHI, OSLO, LIMA = "10.1.0.5:40000", "10.2.0.9:873", "10.3.0.1:40000", "10.4.0.1:873"
IDLE = [(EPOCH + second, arp()) for second in range(60)]


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + NY_LINK + CHI_LINK)


def seen(src, dst, length, start=0, end=60):
    """A frame a second. Each link is given its own length, so that the sum tells which was counted."""
    return stream(start, end, src, dst, end - start, length)


def by_sender(scene, *inputs):
    answer = scene.decode(*inputs, "--by", "src_site")
    return {row["src_site"]: row["bytes"] for row in answer["rows"]}, codes(answer), answer["complete"]


def links(scene, **packets):
    return [f"{name.replace('_', '-')}={scene.capture(frames + IDLE)}" for name, frames in packets.items()]


AT_NY = seen(NY, CHI, 1000) + seen(CHI, NY, 100)
AT_CHI = seen(NY, CHI, 1001) + seen(CHI, NY, 101)


def test_the_senders_site_observes(scene):
    assert by_sender(scene, *links(scene, ny_wan=AT_NY, chi_wan=AT_CHI)) == ({"ny": 60000, "chi": 6060}, [], True)


def test_naming_the_link_shows_all_that_crossed_it(scene):
    inputs = links(scene, ny_wan=AT_NY, chi_wan=AT_CHI)
    assert scene.bytes_by("link,direction", *inputs) == {
        ("ny-wan", "out"): 60000,
        ("ny-wan", "in"): 6000,
        ("chi-wan", "in"): 60060,
        ("chi-wan", "out"): 6060,
    }
    assert scene.bytes_by("src_site", *inputs, "--where", "link=chi-wan") == {("ny",): 60060, ("chi",): 6060}


@pytest.mark.parametrize("at_ny", [[], seen(CHI, NY, 100)], ids=["dead", "one-way"])
def test_a_blind_mirror_at_the_senders_site_is_passed_over_with_a_warning(scene, at_ny):
    assert by_sender(scene, *links(scene, ny_wan=at_ny, chi_wan=AT_CHI)) == (
        {"ny": 60060, "chi": 6060},
        ["probe-passed-over"],
        True,
    )


def test_a_missing_probe_is_passed_over_with_a_warning(scene):
    assert by_sender(scene, *links(scene, chi_wan=AT_CHI)) == ({"ny": 60060, "chi": 6060}, ["probe-passed-over"], True)


def test_a_probe_that_stops_is_passed_over_from_then_on(scene):
    ny = f"ny-wan={scene.capture(seen(NY, CHI, 1000, 0, 30))}"
    assert by_sender(scene, ny, *links(scene, chi_wan=seen(NY, CHI, 1001)))[0] == {"ny": 30000 + 30030}


def test_a_packet_that_arrives_in_the_next_interval_counts_once(scene):
    inputs = links(scene, ny_wan=stream(9.999, 10, NY, CHI, 1), chi_wan=stream(10.008, 11, NY, CHI, 1))
    assert by_sender(scene, *inputs) == ({"ny": 1000}, [], True)


def test_a_sites_links_add_up(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK + "[link ny-spare]\nsite = ny\n")
    inputs = links(
        scene, ny_wan=seen(NY, CHI, 1000, 0, 20), ny_spare=seen(NY, CHI, 1000, 20, 60), chi_wan=seen(NY, CHI, 1001)
    )
    assert by_sender(scene, *inputs) == ({"ny": 60000}, [], True)
    assert by_sender(scene, inputs[0], inputs[2]) == ({"ny": 60060}, ["probe-passed-over"], True)


def test_the_best_there_is_is_marked_incomplete(scene):
    scene.configure(SITES + NY_LINK + "[link ny-spare]\nsite = ny\n")
    assert by_sender(scene, *links(scene, ny_wan=seen(NY, CHI, 1000))) == ({"ny": 60000}, ["no-whole-observer"], False)


def test_transit_traffic_counts_on_one_link_of_one_site(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK + "[link ny-spare]\nsite = ny\n")
    passing = seen(OSLO, LIMA, 500)
    assert by_sender(scene, *links(scene, ny_wan=passing, ny_spare=passing, chi_wan=passing)) == (
        {"oslo": 30000},
        [],
        True,
    )


def test_the_points_of_a_link_add_up(scene):
    halves = [
        scene.spool(seen(*ends, 1000), "--point", point) for point, ends in (("tx", (NY, OSLO)), ("rx", (OSLO, NY)))
    ]
    assert by_sender(scene, *halves) == ({"ny": 60000, "oslo": 60000}, [], True)


def test_a_sampling_probe_is_not_passed_over_for_drawing_no_packet_of_a_pair(scene):
    rare = stream(25, 26, NY, CHI, 1)
    ny = scene.spool(stream(0, 60, NY, OSLO, 3000) + rare, "--sample", 50, "--seed", 1)
    assert ("chi",) not in scene.bytes_by("dst_site", ny), "the seed must miss the rare packet"
    assert ("chi",) not in scene.bytes_by("dst_site", ny, *links(scene, chi_wan=rare))


def test_probes_with_different_intervals_meet(scene):
    ny, chi = scene.spool(AT_NY, "--interval", "1s"), scene.spool(AT_CHI, "--interval", "15s", link="chi-wan")
    assert by_sender(scene, ny, chi) == ({"ny": 60000, "chi": 6060}, [], True)


def test_spools_carry_their_sites_to_a_decoder_without_a_configuration(scene):
    ny, chi = scene.spool(AT_NY), scene.spool(AT_CHI, link="chi-wan")
    scene.config = []
    assert by_sender(scene, ny, chi) == ({"ny": 60000, "chi": 6060}, [], True)


OUTBOUND = seen(NY, OSLO, 1000)


def test_a_copy_of_a_batch_counts_once(scene):
    spool = scene.spool(OUTBOUND)
    copy = shutil.copytree(spool, scene.folder / "copy")
    joined = scene.folder / "joined"
    joined.write_bytes(b"".join(path.read_bytes() for path in spool.iterdir()) * 2)
    assert by_sender(scene, spool, spool, copy, joined) == ({"ny": 60000}, [], True)


def test_a_capture_counts_once_however_often_it_is_given_or_replayed(scene):
    capture = f"ny-wan={scene.capture(OUTBOUND)}"
    spools = [scene.spool(OUTBOUND), scene.spool(OUTBOUND, "--sample", 4)]
    assert by_sender(scene, capture, capture)[0] == {"ny": 60000}
    for inputs in (spools, [capture, spools[0]]):
        assert by_sender(scene, *inputs) == ({"ny": 60000}, ["overlapping-runs"], True)


def test_runs_that_share_an_interval_but_no_packets_both_count(scene):
    assert by_sender(scene, scene.spool(OUTBOUND[:15]), scene.spool(OUTBOUND[15:])) == ({"ny": 60000}, [], True)


def test_time_between_runs_is_a_gap(scene):
    inputs = scene.spool(OUTBOUND[:20]), scene.spool(OUTBOUND[40:])
    assert by_sender(scene, *inputs) == ({"ny": 40000}, ["gap"], False)
    assert by_sender(scene, *inputs, "--until", EPOCH + 20) == ({"ny": 20000}, [], True)
