"""probe-decode why, on incidents of several shapes."""
import random

import pytest
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, Scene, codes, packet, socket

# A frame takes 1,250 bytes of the line, so 100 a second fill it: frames a second are percent.
FRAME = 1226
CONFIG = SITES + NY_LINK + "speed = 1M\n[service replicator]\nusers = svc-replica\n"


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, CONFIG)


def steps(*levels):
    """A load from (second, percent) pairs, each holding until the next."""
    return lambda second: next((level for start, level in reversed(levels) if second >= start), 0)


def play(loads, length=300, inbound=(), seed=1):
    """`loads` maps a user, or (user, job, number), to their load over time. "stranger" has no agent."""
    rng, packets, records = random.Random(seed), [], []
    for number, (who, load) in enumerate(loads.items(), 1):
        user, job, _ = who if isinstance(who, tuple) else (who, None, 0)
        ends = f"10.1.0.{number}:40000", f"10.2.0.{number}:443"
        for second in range(length):
            count = int(load(second) + rng.random())
            way = ends[::-1] if user in inbound else ends
            packets += [packet(second + (i + 0.5) / count, *way, FRAME) for i in range(count)]
        if user != "stranger":
            records.append(socket(*ends, user, 0, length, job=job, host=f"node{number}"))
    return packets, records


def why(scene, played, *options):
    return scene.decode("why", scene.capture(played[0]), scene.records(played[1]), *options)


def only_episode(answer):
    assert len(answer["episodes"]) == 1, answer["episodes"]
    episode = answer["episodes"][0]
    return {**episode, "text": " ".join(episode["sentences"])}


def users(rows):
    return [row["user"] for row in rows]


SQUEEZED = steps((0, 60), (120, 10), (240, 60))
BURST = steps((120, 85), (240, 0))


def test_a_job_is_summed_over_its_hosts_and_the_service_it_starved_is_named(scene):
    job = {("research7", "slurm:1", i): steps((120, 7), (240, 0)) for i in range(10)}
    episode = only_episode(
        why(scene, play({"svc-replica": SQUEEZED, "quant1": steps((0, 3), (120, 15), (240, 3)), **job}))
    )
    assert (episode["link"], episode["direction"]) == ("ny-wan", "out")
    assert (episode["start"], episode["end"]) == ("2026-03-02T14:02:00Z", "2026-03-02T14:04:00Z")
    assert episode["utilization"] == pytest.approx(0.95, abs=0.001)
    assert [
        (row["user"], row["job"], row["host_count"], row["before_bps"], row["during_bps"]) for row in episode["grew"]
    ] == [("research7", "slurm:1", 10, 0, 70 * FRAME * 8), ("quant1", None, 1, 3 * FRAME * 8, 15 * FRAME * 8)]
    assert [row["service"] for row in episode["shrank"]] == ["replicator"]
    for words in ("No known service was responsible", "from 10 hosts", "10.2.0.", "Nothing is unexplained"):
        assert words in episode["text"]


def test_a_slow_ramp_is_compared_with_the_time_before_it_began(scene):
    loads = {
        "quant1": lambda second: min(max(second - 120, 0) / 12, 45),
        "quant2": steps((0, 42)),
        "quant3": steps((0, 2), (650, 8)),
    }
    episode = only_episode(why(scene, play(loads, 800)))
    assert users(episode["grew"]) == ["quant1", "quant3"] and episode["grew"][0]["before_bps"] < 3 * FRAME * 8


def test_a_steady_user_who_started_shortly_before_is_no_cause(scene):
    episode = only_episode(why(scene, play({"quant1": steps((0, 1), (70, 60), (120, 10)), "quant2": BURST})))
    assert (users(episode["grew"]), users(episode["shrank"])) == (["quant2"], ["quant1"])


def test_two_causes_are_both_named(scene):
    episode = only_episode(
        why(
            scene,
            play({"svc-replica": SQUEEZED, "quant1": steps((120, 50), (240, 0)), "quant2": steps((120, 35), (240, 0))}),
        )
    )
    assert users(episode["grew"]) == ["quant1", "quant2"]
    assert "The main cause: quant1's rsync" in episode["text"] and "Also: quant2's rsync" in episode["text"]


def test_an_inbound_flood(scene):
    episode = only_episode(
        why(scene, play({"quant1": steps((0, 50)), "quant2": steps((120, 99), (240, 0))}, inbound=["quant2"]))
    )
    assert (episode["direction"], users(episode["grew"]), episode["shrank"]) == ("in", ["quant2"], [])


def test_a_cause_with_no_agent_is_named_by_its_address(scene):
    episode = only_episode(why(scene, play({"svc-replica": SQUEEZED, "stranger": BURST})))
    cause = episode["grew"][0]
    assert (cause["user"], cause["reason"], cause["hosts"][0]["address"]) == (None, "no-agent", "10.1.0.2")
    assert "Unexplained: 89.5%" in episode["text"] and "10.1.0.2" in episode["text"]


@pytest.mark.parametrize("load, told", [(99, 99), (101, 100), (150, 150)])
def test_a_link_is_told_as_more_than_full_only_with_what_to_check(scene, load, told):
    episode = only_episode(why(scene, play({"quant1": steps((0, 20), (120, load), (240, 20))})))
    assert episode["utilization"] == load / 100 and f"at {told}% of 1" in episode["text"]
    assert ("check `speed`" in episode["text"]) == (told > 100)


def test_the_service_itself(scene):
    episode = only_episode(why(scene, play({"quant1": SQUEEZED, "svc-replica": BURST})))
    assert episode["grew"][0]["service"] == "replicator" and "service replicator was responsible" in episode["text"]


def test_a_quiet_link_has_no_episode_until_the_threshold_is_lowered(scene):
    played = play({"quant1": steps((0, 20), (120, 70), (240, 20))})
    answer = why(scene, played)
    assert (answer["episodes"], answer["peaks"][0]["utilization"]) == ([], 0.7)
    for threshold in ("60%", "60", "0.6"):
        assert only_episode(why(scene, played, "--threshold", threshold))["start"] == "2026-03-02T14:02:00Z"


def test_a_short_dip_does_not_end_an_episode_but_a_long_one_does(scene):
    played = play(
        {"quant1": steps((0, 5), (60, 95), (90, 50), (100, 95), (120, 5)), "quant2": steps((200, 90), (260, 0))}
    )
    episodes = why(scene, played)["episodes"]
    assert [(episode["start"][14:19], episode["end"][14:19], users(episode["grew"])) for episode in episodes] == [
        ("01:00", "02:00", ["quant1"]),
        ("03:20", "04:20", ["quant2"]),
    ]


def test_since_within_an_episode_still_finds_its_cause(scene):
    episode = only_episode(why(scene, play({"svc-replica": SQUEEZED, "quant1": BURST}), "--since", EPOCH + 200))
    assert (users(episode["grew"]), users(episode["shrank"])) == (["quant1"], ["svc-replica"])


def test_with_no_time_before_the_largest_are_shown(scene):
    episode = only_episode(why(scene, play({"quant1": steps((0, 95))}, 60)))
    assert (episode["before"], episode["grew"][0]["before_bps"]) == (None, None) and "The largest: quant1" in episode[
        "text"
    ]


def test_without_a_speed_the_given_range_is_explained(scene):
    scene.configure(SITES + NY_LINK)
    played = play({"quant1": SQUEEZED, "quant2": BURST})
    assert (why(scene, played)["episodes"], codes(why(scene, played))) == ([], ["no-speed"])
    episode = only_episode(why(scene, played, "--since", EPOCH + 120, "--until", EPOCH + 240))
    assert (episode["utilization"], users(episode["grew"]), users(episode["shrank"])) == (None, ["quant2"], ["quant1"])


@pytest.mark.parametrize("offset", [0, 4], ids=["aligned", "unaligned"])
def test_the_switch_finds_an_episode_that_a_lossy_mirror_hides(scene, offset):
    packets, records = play({"svc-replica": SQUEEZED, "quant1": BURST})
    counters = [
        {
            "type": "counter",
            "link": "ny-wan",
            "time": EPOCH + second,
            "in_octets": 0,
            "out_octets": (FRAME + 4) * sum(time < EPOCH + second for time, _ in packets),
        }
        for second in range(offset, 301, 30)
    ]
    mirrored = [item for i, item in enumerate(packets) if i % 4 or not 120 <= item[0] - EPOCH < 240]
    assert why(scene, (mirrored, records))["episodes"] == []

    episode = only_episode(why(scene, (mirrored, records + counters)))
    assert episode["start"] == f"2026-03-02T14:02:{10 if offset else 0:02}Z" and users(episode["grew"]) == ["quant1"]
    assert episode["utilization"] == pytest.approx(0.95, abs=0.02)
    assert episode["unseen_bps"] == pytest.approx(episode["seen_bps"] / 3, rel=0.1)


def test_the_terminal_shows_a_timeline_sentences_and_a_table(scene):
    packets, records = play({"svc-replica": SQUEEZED, "quant1": BURST})
    inputs = ["why", scene.capture(packets), scene.records(records)]
    text = scene.run(*inputs, env={"LC_ALL": "C"}).stdout
    for words in (
        "1.00 Mbit/s |" + " " * 24 + "#" * 24,
        "-" * 24 + "^" * 24,
        "ny-wan was full outbound for 2m, at 95%",
        "+834 kbit/s",
    ):
        assert words in text, text
    assert scene.run(*inputs, "--format", "csv").stdout.splitlines()[1].endswith("quant1,rsync,,,,1,0,833680,0")


def test_one_who_was_squeezed_out_is_shown_where_they_were(scene):
    episode = only_episode(why(scene, play({"quant1": steps((0, 50), (120, 0)), "quant2": steps((120, 95))})))
    assert [(row["during_bps"], row["host_count"], row["hosts"][0]["host"]) for row in episode["shrank"]] == [
        (0, 1, "node1")
    ]
