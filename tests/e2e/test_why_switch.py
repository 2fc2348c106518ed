"""When a link counts as full: switches whose counters lag, mirrors that lose, and the line's overhead."""
import bisect
import json

import pytest
from support.collector import collector
from support.packets import EPOCH
from support.scene import Scene, codes
from test_server_metrics import RULES, promtool
from test_why import CONFIG, FRAME, only_episode, play, steps, why

LENGTH = 600
# Seconds between polls, between the switch's refreshes, and from an interval's start to a poll.
POLLING = [(30, 13, 0), (30, 11, 4), (30, 9.6, 0), (30, 3, 7), (10, 13, 0), (5, 13, 1), (60, 14, 3), (30, 0.001, 4)]
MIRRORS = {
    "sound": lambda index, second: True,
    "lossy": lambda index, second: index % 4,
    "lossy for a time": lambda index, second: index % 4 or not 240 <= second < 420,
    "dead for a time": lambda index, second: not 240 <= second < 420,
    "dead for a moment": lambda index, second: not 312 <= second < 329,
}


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, CONFIG)


def answers(scene, load, mirror):
    packets, records = play({"quant1": load}, LENGTH)
    times = sorted(time - EPOCH for time, _ in packets)
    spool = scene.spool([item for i, item in enumerate(packets) if MIRRORS[mirror](i, item[0] - EPOCH)])
    for poll, refresh, offset in POLLING:
        counters = [
            {
                "type": "counter",
                "link": "ny-wan",
                "time": EPOCH + second,
                "in_octets": 0,
                "out_octets": (FRAME + 4) * bisect.bisect(times, second // refresh * refresh),
            }
            for second in range(offset + 30, LENGTH, poll)
        ]
        yield (poll, refresh, offset), scene.decode("why", spool, scene.records(records + counters))


@pytest.mark.parametrize("mirror", MIRRORS)
def test_counters_that_lag_make_no_episode(scene, mirror):
    for polling, answer in answers(scene, steps((0, 82)), mirror):
        assert answer["episodes"] == [], polling
        assert max(peak["utilization"] for peak in answer["peaks"]) == pytest.approx(0.83, abs=0.05), polling


@pytest.mark.parametrize("mirror", MIRRORS)
def test_counters_that_lag_still_show_a_full_link(scene, mirror):
    for polling, answer in answers(scene, steps((0, 40), (240, 99), (420, 40)), mirror):
        spans = [
            [60 * int(episode[edge][14:16]) + int(episode[edge][17:19]) for edge in ("start", "end")]
            for episode in answer["episodes"]
        ]
        assert spans == [pytest.approx([240, 420], abs=0 if mirror == "sound" else 60)], polling
        assert mirror != "sound" or answer["episodes"][0]["unseen_bps"] < 20_000, polling


def test_an_episode_that_only_the_switch_saw_is_incomplete(scene):
    counter = {"type": "counter", "link": "ny-wan", "in_octets": 0}
    counters = scene.records({**counter, "time": EPOCH + at, "out_octets": at * 124_000} for at in range(0, 241, 30))
    answer = scene.decode("why", scene.spool(play({"quant1": steps((0, 99))}, 60)[0]), counters)
    assert len(answer["episodes"]) == 1 and (codes(answer), answer["complete"]) == (["no-traffic-data"], False)


def test_a_short_episode_that_is_barely_full_is_found_through_lag_and_loss(scene):
    for polling, answer in answers(scene, steps((0, 60), (240, 96), (360, 60)), "lossy for a time"):
        assert len(answer["episodes"]) == 1 or polling[0] > 30, (polling, answer["peaks"])


@pytest.mark.parametrize("load, polled, episodes", [(50, True, 0), (80, False, 0), (97, True, 1), (97, False, 1)])
def test_a_doubled_mirror_shows_only_the_episodes_that_there_are(scene, load, polled, episodes):
    packets, _ = play({"quant1": steps((0, load))}, 120)
    counter = {"type": "counter", "link": "ny-wan", "in_octets": 0}
    counters = [{**counter, "time": EPOCH + at, "out_octets": at * load * (FRAME + 4)} for at in range(0, 121, 30)]
    numbered = [(time, data[:18] + i.to_bytes(2, "big") + data[20:]) for i, (time, data) in enumerate(packets, 1)]
    inputs = scene.spool(numbered * 2), *[scene.records(counters)] * polled
    answer = scene.decode("why", *inputs)
    assert "duplicate-frames" in codes(answer) and len(answer["episodes"]) == episodes
    if polled:
        with collector(scene.folder / "data", *scene.config) as running:
            running.post(*inputs)
            running.wait()
            assert len(running.get("why")["episodes"]) == episodes
            assert sum(len(it["episodes"]) for it in running.get("series")["links"]) == episodes


def test_sampling_noise_makes_no_episode_and_hides_none(scene):
    packets, _ = play({"quant1": steps((0, 82), (300, 40), (400, 100), (520, 40))}, LENGTH)
    for seed in range(1, 6):
        answer = scene.decode("why", scene.spool(packets, "--sample", 6, "--seed", seed))
        assert [episode["start"][14:16] for episode in answer["episodes"]] == ["06"], seed


@pytest.mark.parametrize(
    "settings, overhead",
    [("", 24), ("switch_counts_fcs = no", 24), ("line_overhead_bytes = 0", 0), ("line_overhead_bytes = 38", 38)],
)
def test_the_lines_overhead_has_a_setting_of_its_own(scene, settings, overhead):
    scene.configure(CONFIG.replace("speed = 1M", "speed = 1M\n" + settings))
    episode = only_episode(why(scene, play({"quant1": steps((0, 95))}, 30)))
    assert episode["utilization"] == round(95 * (FRAME + overhead) * 8 / 1e6, 4)


@pytest.mark.parametrize("value", ["-1", "256", "24 bytes", "yes"])
def test_a_wrong_overhead_is_refused(scene, value):
    scene.configure(CONFIG.replace("speed = 1M", f"line_overhead_bytes = {value}"))
    result = scene.run("why", scene.records([]), status=2)
    assert all(words in result.stderr for words in ("wanprobe.conf", "line_overhead_bytes", value))


def test_the_alert_heeds_the_switch_but_not_its_lag(tmp_path):
    links = {  # each minute's load by the probe and by the switch
        "hidden": ("60x20", "85 107 98 " * 7),
        "lagging": ("82x20", "71 95 80 " * 7),
        "unpolled": ("95x20", None),
        "unmirrored": (None, "97x20"),
    }
    series = []
    for link, loads in links.items():
        series.append({"series": f'wanprobe_link_speed_bytes_per_second{{link="{link}"}}', "values": "100x20"})
        for name, values in zip(("bytes", "switch_bytes"), loads):
            labels = f'{{link="{link}",direction="out"}}'
            if values:
                series.append({"series": f"wanprobe_link_{name}_per_second{labels}", "values": values.strip()})
    firing = [{"labels": f'{{link="{link}"}}', "value": 1} for link in links if link != "lagging"]
    expr = 'count by (link) (ALERTS{alertname="WanLinkFull"})'
    checks = [{"expr": expr, "eval_time": f"{minute}m", "exp_samples": firing} for minute in (10, 11, 12)]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")
