"""A bundle as a dimension, and `why` on a full bundle and on one full member."""
import json

import pytest

from support.collector import collector
from support.packets import EPOCH
from support.scene import CHI_LINK, SITES, Scene, stream

SERVER = "10.2.0.1:873"
LINKS = "".join(f"[link ny-{it}]\nsite = ny\nspeed = 80k\nline_overhead_bytes = 0\n" for it in "abc")
BUNDLE = "[bundle ny-lag]\nlinks = ny-a, ny-b\n"


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + LINKS + BUNDLE)


def minute(scene, link, *rates):
    """A flow for each rate, which is in tenths of the link."""
    flows = [stream(0, 60, f"10.1.0.{n}:40000", SERVER, 60 * rate) for n, rate in enumerate(rates, 1)]
    return scene.spool([packet for flow in flows for packet in flow], link=link)


def test_a_bundle_is_a_dimension_also_of_what_was_stored_before_it(scene, tmp_path):
    spools = [minute(scene, f"ny-{link}", rate) for link, rate in zip("abc", (1, 2, 4))]
    scene.configure(SITES + LINKS)
    with collector(tmp_path / "data", *scene.config) as running:
        running.post(*spools)
        running.wait()
    scene.configure(SITES + LINKS + BUNDLE)
    for inputs in (spools, [tmp_path / "data"]):
        assert scene.bytes_by("bundle", *inputs) == {("ny-lag",): 180_000, (None,): 240_000}
    for where, links in {
        "bundle=ny-lag": "ab", "bundle!=ny-lag": "c", "bundle=": "c", "bundle=ny-lag link!=ny-a": "b",
        "bundle=ny-lag link=ny-c": "", "bundle=typo": "",
    }.items():
        options = [word for condition in where.split() for word in ("--where", condition)]
        assert sorted(scene.bytes_by("link", *spools, *options)) == [(f"ny-{link}",) for link in links], where
    with collector(tmp_path / "data", *scene.config) as running:
        ledger = running.get("ledger", where="bundle=ny-lag")
        series = running.get("series", by="bundle", since=EPOCH, until=EPOCH + 60)
    assert [link["link"] for link in ledger["links"]] == ["ny-a", "ny-b"]
    assert '"bundle": "ny-lag"' in json.dumps(series)


@pytest.mark.parametrize("first, second, full, words", [
    ([10], [2], False, "A single flow, 10.1.0.1:40000 to 10.2.0.1:873, had 100% of the bytes on ny-a."),
    ([2] * 5, [2], False, "No single flow filled ny-a, as the largest had 20%"),
    ([5, 5], [9], True, "The whole bundle ny-lag was full, at 95%: ny-a at 100%, ny-b at 90%."),
    ([10], None, None, "Whether its bundle ny-lag was full is not known: ny-a at 100%, ny-b has no data."),
])
def test_a_full_bundle_is_told_from_a_full_member(scene, first, second, full, words):
    spools = [minute(scene, "ny-a", *first)] + ([minute(scene, "ny-b", *second)] if second else [])
    (episode,) = scene.decode("why", *spools, "--where", "link=ny-a")["episodes"]
    assert (episode["bundle"]["name"], episode["bundle"]["full"]) == ("ny-lag", full)
    assert words in " ".join(episode["sentences"])


@pytest.mark.parametrize("section, message", [
    ("links = ny-a, ny-x\n", "has the unknown link 'ny-x'"),
    ("links = ny-a, chi-wan\n", "at different sites"),
    ("", "needs links"),
    ("links = ny-a\n" + BUNDLE, "ny-a is already in [bundle b]"),
])
def test_a_wrong_bundle_is_refused(scene, tmp_path, section, message):
    scene.configure(f"{SITES}{LINKS}{CHI_LINK}[bundle b]\n{section}")
    assert message in scene.run(tmp_path, status=2).stderr
