"""Parents, pods and pids in answers, and usage records as proxies write them."""
import pytest
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, Scene, codes, socket, stream

SERVER = "10.2.0.9:22"
CONFIG = """
speed = 100k
[team ml]
namespaces = training
[team research]
users = quant1
[service proxy]
users = squid
"""


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + NY_LINK + CONFIG)


def downloads(scene, owners, start=0, end=10):
    """A capture and records in which each owner fetches so many frames of 1,054 bytes."""
    packets, records = [], []
    for port, (user, frames, fields) in enumerate(owners, 40000):
        packets += stream(start, end, SERVER, f"10.1.0.5:{port}", frames, 1054)
        records += [socket(f"10.1.0.5:{port}", SERVER, user, start, end, sent=0, received=frames * 1000, **fields)]
    return scene.capture(packets), scene.records(records)


def test_a_namespace_gives_the_team_before_the_user_does(scene):
    inputs = downloads(scene, [
        ("quant1", 1, {"namespace": "training", "pod": "bert-0", "program": "ssh", "parent": "git"}),
        ("quant1", 2, {"namespace": "research", "pod": "notebook"}),
        ("training", 3, {}),
    ])
    assert scene.bytes_by("user,team,namespace,pod,parent", *inputs) == {
        ("quant1", "ml", "training", "bert-0", "git"): 1054,
        ("quant1", "research", "research", "notebook", None): 2108,
        ("training", None, None, None, None): 3162,
    }


def test_a_namespace_has_one_team(scene):
    scene.configure("[team a]\nnamespaces = x\nusers = x\n[team b]\nnamespaces = x\n")
    assert "wanprobe.conf:5:" in scene.run(scene.records([]), status=2).stderr


def test_an_episode_names_the_busiest_process_of_a_host(scene):
    inputs = downloads(scene, [("quant1", 100, {"pid": 900}), ("quant1", 600, {"pid": 31})], end=60)
    (episode,) = scene.decode("why", *inputs)["episodes"]
    assert [(host["host"], host["pid"]) for host in episode["grew"][0]["hosts"]] == [("host-10.1.0.5", 31)]
    assert "host-10.1.0.5 (pid 31)" in " ".join(episode["sentences"])


def usage(**fields):
    return {"type": "usage", "service": "proxy", "end": EPOCH + 10, "src_site": "chi", "dst_site": "ny", **fields}


@pytest.mark.parametrize("fields, user", [
    ({"duration": 10, "user": "quant1"}, "quant1"),
    ({"duration": "10000ms", "user": "-", "client": "10.1.0.7"}, "10.1.0.7"),
    ({"duration": 9.5, "user": "quant1", "client": "x", "src_site": SERVER, "dst_site": "fd00:1::5"}, "quant1"),
])
def test_usage_by_duration_client_and_addresses(scene, fields, user):
    inputs = *downloads(scene, [("squid", 10, {})]), scene.records([usage(bytes=6000, **fields)])
    assert scene.bytes_by("user", *inputs) == {(user,): 6324, ("squid",): 4216}
    assert codes(scene.decode(*inputs)) == []


def test_a_start_and_a_duration_describe_the_same_record(scene):
    records = [usage(user="quant1", bytes=3000, **when) for when in ({"start": EPOCH}, {"duration": 10})]
    inputs = *downloads(scene, [("squid", 10, {})]), scene.records(records)
    assert scene.bytes_by("user", *inputs)["quant1",] == 3162


@pytest.mark.parametrize("fields, message", [
    ({"user": "quant1"}, 'needs "start" or "duration"'),
    ({"duration": 1}, 'needs "user" or "client"'),
    ({"duration": -1, "user": "quant1"}, "duration: '-1' is not a duration"),
    ({"duration": [1], "user": "quant1"}, "duration: an object or array"),
])
def test_usage_that_lacks_its_time_or_user(scene, fields, message):
    assert message in scene.run("check", scene.records([usage(bytes=1, **fields)]), status=None).stderr
