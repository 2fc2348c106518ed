"""probe-decode why: an episode's cause, who was squeezed, and where it ends."""
import pytest
from support.packets import EPOCH
from support.scene import CHI_LINK, Scene, codes, packet, socket
from test_facts import without_batches
from test_why import BURST, CONFIG, FRAME, SQUEEZED, only_episode, play, steps, users, why


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, CONFIG)


def named(cause):
    return tuple(cause[key] for key in ("user", "program", "job", "job_count", "service", "reason"))


ARRAY = {
    **{("quant1", f"slurm:{i}", i): steps((120, 5), (240, 0)) for i in range(12)},
    "quant2": steps((120, 12), (240, 0)),
    "quant3": steps((0, 60), (120, 23), (240, 60)),
}


def test_the_cause_is_a_user_summed_over_their_jobs_whatever_the_conditions(scene):
    packets, records = play(ARRAY)
    inputs = ["why", scene.spool(packets), scene.records(records)]
    episode = only_episode(scene.decode(*inputs))
    assert users(episode["grew"])[0] == "quant2"
    assert named(episode["cause"]) == ("quant1", "rsync", None, 12, None, None)
    assert (episode["cause"]["share"], episode["cause"]["during_bps"]) == (round(60 / 72, 4), 60 * FRAME * 8)
    assert "The cause: quant1's rsync (12 jobs) grew" in episode["text"] and "from 12 hosts" in episode["text"]
    for condition, grew in ("user=quant2", ["quant2"]), ("host=node2", ["quant1"]), ("user=nobody", []):
        chosen = only_episode(scene.decode(*inputs, "--where", condition))
        assert (chosen["cause"], users(chosen["grew"])) == (episode["cause"], grew)
        assert chosen["sentences"][:4] == episode["sentences"][:4]


def test_a_user_who_only_changed_jobs_is_no_cause(scene):
    loads = {
        ("quant1", "slurm:1", 1): steps((0, 60), (120, 0)),
        ("quant1", "slurm:2", 2): steps((120, 60)),
        "quant2": steps((120, 35), (240, 0)),
    }
    cause = only_episode(why(scene, play(loads)))["cause"]
    assert (cause["user"], cause["share"]) == ("quant2", 1)


def test_a_steady_job_is_no_part_of_the_cause(scene):
    episode = only_episode(
        why(scene, play({("quant1", "slurm:1", 1): steps((0, 10)), ("quant1", "slurm:2", 2): BURST}))
    )
    assert named(episode["cause"]) == ("quant1", "rsync", "slurm:2", 1, None, None)
    assert "quant1, mostly through rsync (job slurm:2), grew" in episode["text"] and "from node2," in episode["text"]


def test_a_cause_without_an_owner_has_a_reason(scene):
    episode = only_episode(why(scene, play({"quant1": SQUEEZED, "stranger": BURST})))
    assert named(episode["cause"]) == (None, None, None, 0, None, "no-agent")


def test_only_those_who_were_slowed_are_squeezed(scene):
    victims = {
        "slowed": steps((0, 8), (120, 2), (240, 8)),
        "slowed-then-done": steps((0, 8), (120, 3), (175, 0)),
        "starved": steps((0, 8), (120, 0), (240, 8)),
    }
    others = {
        "done-before": steps((0, 8), (95, 0)),
        "done-just-before": steps((0, 8), (118, 0)),
        "done-during": steps((0, 8), (155, 0)),
        "slower-before": steps((0, 8), (100, 2)),
        "periodic": steps((0, 8), (100, 0), (245, 8)),
    }
    loads = {**victims, **others, "steady": steps((90, 0)), "quant1": steps((120, 88), (240, 0))}
    loads["steady"] = lambda second: 64 - sum(load(second) for load in others.values()) - 24 if second < 120 else 0
    episode = only_episode(why(scene, play(loads)))
    squeezed = {row["user"]: row["squeezed"] for row in episode["shrank"] if row["user"] != "steady"}
    assert squeezed == {**dict.fromkeys(victims, True), **dict.fromkeys(others, False)}
    assert {text.split()[1].partition("'")[0] for text in episode["sentences"] if "Squeezed" in text} == set(victims)


@pytest.mark.parametrize("until", [121, 130, 185])
def test_an_episode_is_followed_past_the_range(scene, until):
    packets, records = play({"quant2": SQUEEZED, "quant1": BURST})
    inputs = ["why", scene.spool(packets), scene.records(records)]
    whole = only_episode(scene.decode(*inputs))
    assert (whole["end"], whole["ongoing"]) == ("2026-03-02T14:04:00Z", False)
    assert only_episode(scene.decode(*inputs, "--until", EPOCH + until)) == whole
    assert scene.decode(*inputs, "--until", EPOCH + 120)["episodes"] == []


@pytest.mark.parametrize("length", [200, 201, 205])
def test_an_episode_is_ongoing_where_the_data_ends_first(scene, length):
    episode = only_episode(why(scene, play({"quant2": SQUEEZED, "quant1": BURST}, length), "--until", EPOCH + 150))
    assert episode["ongoing"] and "when the data ends" in episode["text"]
    assert [row["squeezed"] for row in episode["shrank"]] == [True]


def test_a_range_without_data_is_no_all_clear(scene):
    packets, records = play({"quant1": steps((0, 20))}, 60)
    spool = scene.spool(packets)
    for since in 600, 7200, -600:
        span = "--since", EPOCH + since, "--until", EPOCH + since + 60
        answer = scene.decode("why", spool, *span)
        assert (answer["peaks"], codes(answer)) == ([], ["no-traffic-data"])
        assert "There is no data" in scene.run("why", spool, *span).stdout

    scene.configure(CONFIG + CHI_LINK + "speed = 1M\n")
    longer = scene.spool(play({"quant1": steps((0, 20))}, 200)[0], link="chi-wan")
    answer = scene.decode("why", spool, longer, "--since", EPOCH + 120)
    assert {peak["link"] for peak in answer["peaks"]} == {"chi-wan"}
    assert ["ny-wan" in item["message"] for item in answer["warnings"] if item["code"] == "no-traffic-data"] == [True]


def test_the_store_finds_a_user_of_many_small_jobs_and_the_end_of_a_long_episode(scene):
    """Each job has under a thousandth of an interval's bytes, so the store keeps few of them as movers."""
    scene.configure(CONFIG.replace("speed = 1M", "speed = 400k"))
    jobs, packets, records = 1500, [], []
    for job in range(jobs):
        ends = f"10.1.1.{job % 20 + 1}:{20000 + job}", "10.2.0.1:443"
        packets += [packet(second + job / jobs * 10, *ends, 176) for second in range(120, 240, 10)]
        records.append(socket(*ends, "quant1", 0, 300, job=f"slurm:{job}"))
    others = play({"quant2": steps((0, 2), (120, 14), (240, 36), (1200, 2))}, 1260)
    inputs = scene.spool(packets + others[0]), scene.records(records + others[1])
    with without_batches(scene.folder, scene.config, None, inputs) as running:
        assert only_episode(running.get("why", threshold="85%", until=EPOCH + 130))["end"] == "2026-03-02T14:20:00Z"
        short = only_episode(running.get("why", threshold="92%", until=EPOCH + 130))
    assert named(short["cause"]) == ("quant1", "rsync", None, jobs, None, None)
    assert short["cause"] == only_episode(scene.decode("why", *inputs, "--threshold", "92%"))["cause"]
