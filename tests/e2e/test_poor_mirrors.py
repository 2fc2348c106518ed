"""A mirror that loses traffic is found by another probe or by the switch, and a sound one is never blamed."""
import random

import pytest
from support.packets import EPOCH, arp
from support.scene import CHI_LINK, NY_LINK, SITES, Scene, codes, packet, stream

NY, NY_OTHER, CHI, OSLO = "10.1.0.5:40000", "10.1.0.6:40000", "10.2.0.9:873", "10.3.0.1:873"
IDLE = [(EPOCH + second, arp()) for second in range(120)]
SENT = [packet(4 + i / 30, NY, CHI, ident=1 + i) for i in range(2700)]


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + NY_LINK + CHI_LINK)


def links(scene, **packets):
    return [f"{name.replace('_', '-')}={scene.capture(frames + IDLE)}" for name, frames in packets.items()]


def later(packets, seconds):
    return [(time + seconds, frame) for time, frame in packets]


def losing(packets, part, seed=1):
    chance = random.Random(seed)
    return [each for each in packets if chance.random() >= part]


def dead(packets, start, end):
    return [each for each in packets if not start <= each[0] - EPOCH < end]


def outcome(answer):
    return answer["totals"]["bytes"], codes(answer), answer["complete"]


def messages(answer):
    return " ".join(warning["message"] for warning in answer["warnings"])


FAULTS = {
    "loses 15%": lambda packets: losing(packets, 0.15),
    "dies for 17 s": lambda packets: dead(packets, 29, 46),
    "dies within an interval": lambda packets: dead(packets, 33, 38),
    "doubles": lambda packets: packets + [(time + 0.0001, b"\2" * 6 + frame[6:]) for time, frame in packets],
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("delay", [0, 0.02])
def test_the_receiver_stands_in_for_a_poor_mirror(scene, fault, delay):
    inputs = links(scene, ny_wan=FAULTS[fault](SENT), chi_wan=later(SENT, delay))
    answer = scene.decode(*inputs)
    assert answer["totals"]["bytes"] == pytest.approx(2_700_000, abs=1000 * bool(delay))
    assert answer["complete"] and "probe-passed-over" in codes(answer) and "ny-wan" in messages(answer)
    assert codes(scene.decode(*inputs, "--where", "link=ny-wan")) in (["lossy-mirror"], ["duplicate-frames"])
    assert outcome(scene.decode(*inputs, "--where", "link=chi-wan")) == (2_700_000, [], True)


@pytest.mark.parametrize("kept", [None, 0, 0.85], ids=["no data", "dead", "lossy"])
def test_the_poor_one_of_two_mirrors_is_named(scene, kept):
    scene.configure(SITES + NY_LINK + CHI_LINK + "[link ny-spare]\nsite = ny\n")
    other = stream(4, 94, NY_OTHER, CHI, 2700)
    spare = {} if kept is None else {"ny_spare": losing(other, 1 - kept)}
    answer = scene.decode(*links(scene, ny_wan=SENT, chi_wan=SENT + other, **spare))
    assert outcome(answer) == (5_400_000, ["probe-passed-over"], True)
    assert "ny-spare" in messages(answer) and "ny-wan" not in messages(answer)


@pytest.mark.parametrize("command", ["report", "ledger", "chargeback", "why"])
def test_a_link_whose_mirror_shows_no_frame_at_all_is_not_idle(scene, command):
    inputs = scene.spool(dead(SENT, 20, 80)), scene.spool(SENT, link="chi-wan")
    answer = scene.decode(command, *inputs, "--where", "link=ny-wan", "--since", EPOCH + 40, "--until", EPOCH + 60)
    assert "lossy-mirror" in codes(answer) and not answer["complete"]


def test_a_transit_site_stands_in(scene):
    sent = stream(4, 94, NY, OSLO, 2700)
    answer = scene.decode(*links(scene, ny_wan=losing(sent, 0.15), chi_wan=sent))
    assert outcome(answer) == (2_700_000, ["probe-passed-over"], True)


def test_a_doubled_mirror_at_the_receiver_is_no_witness(scene):
    answer = scene.decode(*links(scene, ny_wan=SENT, chi_wan=FAULTS["doubles"](SENT)))
    assert outcome(answer) == (2_700_000, ["duplicate-frames"], True)


def uneven_traffic(chance):
    """Transfers that start, stop, change their rate, or come in bursts that like the intervals' ends."""
    packets = []
    for port in range(chance.randint(1, 4)):
        client, time, bursts = f"10.1.0.5:{40000 + port}", chance.uniform(3, 40), chance.random() < 0.5
        while time < 100:
            length = chance.uniform(0.3, 2) if bursts else chance.uniform(3, 15)
            packets += stream(time, time + length, client, CHI, chance.randint(20, 150))
            time = time // 10 * 10 + chance.choice((9.5, 10, 14)) if bursts else time + length
            time += 0.4 * bursts
    return packets


@pytest.mark.parametrize("seed", range(12))
def test_delay_skew_and_loss_on_the_wan_blame_no_mirror(scene, seed):
    chance = random.Random(seed)
    sent = uneven_traffic(chance)
    arrived = later(losing(sent, chance.choice((0, 0, 0.1))), chance.choice((0.01, 0.15, 0.7, 1.9, -0.3, -1.5)))
    assert outcome(scene.decode(*links(scene, ny_wan=sent, chi_wan=arrived))) == (1000 * len(sent), [], True)


def test_two_links_of_a_site_may_have_different_clocks(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK + "[link ny-spare]\nsite = ny\n")
    ending, brief = stream(4, 55, NY, CHI, 5100), stream(44, 56, NY_OTHER, CHI, 6000)
    inputs = links(scene, ny_wan=later(ending, -1.5), ny_spare=brief, chi_wan=ending + brief)
    assert outcome(scene.decode(*inputs)) == (11_100_000, [], True)


DENSE = stream(4, 64, NY, CHI, 12000) + stream(4, 64, CHI, NY, 3000, 70)


@pytest.mark.parametrize("seed", range(3))
def test_sampling_noise_never_changes_the_observer(scene, seed):
    ny = scene.spool(DENSE + IDLE, "--sample", 10, "--seed", seed)
    chi = scene.spool(DENSE + IDLE, "--sample", 10, "--seed", 100 + seed, link="chi-wan")
    answer, alone = (scene.decode(*inputs, "--where", "src_site=ny") for inputs in ((ny, chi), (ny,)))
    assert outcome(answer) == (alone["totals"]["bytes"], [], True)


def test_exact_totals_show_a_lossy_mirror_under_sampling(scene):
    ny = scene.spool(losing(DENSE[:12000], 0.15) + DENSE[12000:] + IDLE, "--sample", 10, "--seed", 1)
    answer = scene.decode(ny, *links(scene, chi_wan=DENSE))
    assert outcome(answer) == (12_210_000, ["probe-passed-over"], True)


def test_traffic_that_only_the_poor_mirror_saw_leaves_the_answer_incomplete(scene):
    alone = stream(4, 94, NY_OTHER, "192.0.2.1:443", 900)
    answer = scene.decode(*links(scene, ny_wan=losing(SENT + alone, 0.15), chi_wan=SENT))
    assert outcome(answer)[1:] == (["no-whole-observer", "probe-passed-over"], False)


STEADY = stream(0, 180, NY, CHI, 5400)


def counters(scene, packets, refresh=None, age=0):
    """The readings of a switch that carried these packets out, polled every 30 s."""
    moments = {second: second - (second + age) % refresh if refresh else second for second in range(30, 181, 30)}
    return scene.records(
        {"type": "counter", "link": "ny-wan", "time": EPOCH + second, "in_octets": 1}
        | {"out_octets": 10**12 + sum(len(frame) + 4 for time, frame in packets if time < EPOCH + moment)}
        for second, moment in moments.items()
    )


@pytest.mark.parametrize(
    "seen",
    [losing(STEADY, 0.15), dead(STEADY, 69, 86), dead(STEADY, 74, 79), dead(STEADY, 87, 95), []],
    ids=["lossy", "dies", "blinks", "blinks at a reading", "dead"],
)
def test_the_switch_shows_the_loss_of_a_probe_that_is_alone(scene, seen):
    scene.configure(SITES + NY_LINK)
    inputs = scene.capture(seen + [(EPOCH, arp()), (EPOCH + 179, arp())]), counters(scene, STEADY)
    for command in ("report", "chargeback", "ledger"):
        answer = scene.decode(command, *inputs)
        assert (set(codes(answer)) - {"one-way-mirror"}, answer["complete"]) == ({"lossy-mirror"}, False)
        assert "link ny-wan" in messages(answer)


@pytest.mark.parametrize("refresh", [5.05, 7, 10, 13, 15.05, 16, 17, 20])
def test_counters_that_are_refreshed_late_blame_no_mirror(scene, refresh):
    scene.configure(SITES + NY_LINK)
    for sent in (STEADY, STEADY[:3600], dead(STEADY, 76, 84)):
        capture = scene.capture(sent + [(EPOCH + 179, arp())])
        for age in (0, 3, refresh - 1):
            assert outcome(scene.decode(capture, counters(scene, sent, refresh, age))) == (1000 * len(sent), [], True)


def test_a_loss_that_another_probe_makes_up_for_leaves_the_answer_complete(scene):
    answer = scene.decode(*links(scene, ny_wan=losing(STEADY, 0.15), chi_wan=STEADY), counters(scene, STEADY))
    assert outcome(answer) == (5_400_000, ["probe-passed-over"], True)
