"""A bundle as a dimension, and `why` on a full bundle and on one full member."""
import pytest

from support.collector import collector
from support.packets import EPOCH
from support.scene import CHI_LINK, SITES, Scene, socket, stream
from support.server import READER, SENDER, serving, token_options

SERVER = "10.2.0.1:873"
LINKS = "".join(f"[link ny-{it}]\nsite = ny\nspeed = 80k\nline_overhead_bytes = 0\n" for it in "abc")
BUNDLE = "[bundle ny-lag]\nlinks = ny-a, ny-b\n"


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + LINKS + BUNDLE)


def minute(scene, link, *rates):
    """A flow for each rate, which is in tenths of the link."""
    flows = [stream(0, 60, f"10.1.0.{n}:40000", SERVER, 60 * rate) for n, rate in enumerate(rates, 1) if rate]
    replies = stream(0, 60, SERVER, "10.1.0.1:40000", 60) if rates == (0,) else []
    return scene.spool([packet for flow in [*flows, replies] for packet in flow], link=link)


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
    assert {row["bundle"]: row["bytes"] for row in series["rows"]}["ny-lag"] == 180_000
    bundles = {link["link"]: link["bundle"] for link in series["links"]}
    assert bundles == {"ny-a": "ny-lag", "ny-b": "ny-lag", "ny-c": None}


@pytest.mark.parametrize("first, second, full, words", [
    ([10], [2], False, "A single flow, 10.1.0.1:40000 to 10.2.0.1:873, had 100% of the bytes on ny-a."),
    ([2] * 5, [2], False, "No single flow filled ny-a, as the largest had 20%"),
    ([5, 5], [9], True, "The whole bundle ny-lag was full, at 95%: ny-a at 100%; ny-b at 90%."),
    ([2] * 5, [0], False, "had room, at 50%: ny-a at 100%; ny-b carried next to nothing, and may be down."),
    ([10], None, None, "Whether its bundle ny-lag was full is not known: ny-a at 100%; ny-b has no data."),
])
def test_a_full_bundle_is_told_from_a_full_member(scene, first, second, full, words):
    spools = [minute(scene, "ny-a", *first)] + ([minute(scene, "ny-b", *second)] if second else [])
    (episode,) = scene.decode("why", *spools, "--where", "link=ny-a")["episodes"]
    assert (episode["bundle"]["name"], episode["bundle"]["full"]) == ("ny-lag", full)
    assert words in " ".join(episode["sentences"])
    assert scene.decode("why", *spools)["episodes"][0]["bundle"] == episode["bundle"]


def test_a_researcher_sees_the_bundle_but_not_another_teams_flow(scene, tmp_path):
    scene.configure(f"{SITES}{LINKS}{BUNDLE}[team netops]\nusers = admin\nsees = all\n")
    owners = scene.records([socket(f"10.1.0.{n}:40000", SERVER, f"quant{n}", 0, 60) for n in (1, 2)])
    files = [*minute(scene, "ny-a", 9, 1).glob("*.zst"), *minute(scene, "ny-b", 2).glob("*.zst"), owners]
    proxy = "proxy-0123456789abcdef"
    with serving(tmp_path, *scene.config, *token_options(tmp_path, readers=f"{READER}\n{proxy} proxy\n")) as server:
        for file in files:
            assert server.ask("/api/v1/batches", file.read_bytes(), SENDER).status == 200
        server.wait()

        def ask(user, path):
            return server.ask(path, None, proxy, headers={"X-Forwarded-User": user})

        users = "admin", "quant1", "quant2"
        bundles = {user: ask(user, "/api/v1/why").json["episodes"][0]["bundle"] for user in users}
        rows = ask("quant2", "/api/v1/report?by=bundle").json["rows"]
        metrics = ask("admin", "/metrics").text
    assert bundles["admin"]["largest_flow"]["src"] == "10.1.0.1" and bundles["quant1"] == bundles["admin"]
    assert bundles["quant2"] == bundles["admin"] | {"largest_flow": None}
    assert [(row["bundle"], row["bytes"]) for row in rows] == [("ny-lag", 720_000)]
    assert 'wanprobe_link_bundle_info{link="ny-b",bundle="ny-lag"} 1\n' in metrics


@pytest.mark.parametrize("section, message", [
    ("links = ny-a, ny-x\n", "has the unknown link 'ny-x'"),
    ("links = ny-a, chi-wan\n", "at different sites"),
    ("", "needs links"),
    ("links = ny-a\n" + BUNDLE, "ny-a is already in [bundle b]"),
])
def test_a_wrong_bundle_is_refused(scene, tmp_path, section, message):
    scene.configure(f"{SITES}{LINKS}{CHI_LINK}[bundle b]\n{section}")
    assert message in scene.run(tmp_path, status=2).stderr
