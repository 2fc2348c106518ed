"""A sample of the simulator's scenes; tests/bench/simulate.py runs all 500."""
import pytest
from support.simulator.draw import draw
from support.simulator.judge import Verdict

HARD_SEEDS = {
    19: "skewed-agent",
    24: "lossy-under-sampling",
    59: "exact-total-beside-a-sampled-link",
    74: "late-probe",
    92: "one-of-two-mirrors-briefly-dead",
    93: "transfer-that-starts-within-the-skew-of-an-edge",
    114: "doubled-mirror",
    139: "late-agent",
    143: "brief-outage-that-only-the-switch-shows",
    147: "small-lossy-link-beside-a-large-one",
    161: "dropping-probe-with-counters",
    174: "one-way-mirror-and-unwatched-site",
    195: "last-interval-of-a-loss",
    291: "dead-mirror-and-loss-on-the-wan",
    310: "old-counters-after-a-step-in-load",
    393: "lossy-while-rates-change",
    849: "mirror-that-dies-as-the-range-ends",
}
SEEDS = {seed: str(seed) for seed in range(1, 19)} | HARD_SEEDS


@pytest.mark.parametrize("seed", SEEDS, ids=SEEDS.values())
def test_each_answer_is_right_or_flagged(tmp_path, seed):
    verdict = Verdict(draw(seed), tmp_path / "scene")
    assert not verdict.failures, str(verdict)


@pytest.mark.parametrize("seed", [19, 92, 114, 143], ids=HARD_SEEDS.get)
def test_so_is_each_of_a_collector(tmp_path, seed):
    verdict = Verdict(draw(seed), tmp_path / "scene", collected=True)
    assert not verdict.failures, str(verdict)
