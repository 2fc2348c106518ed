"""probe-decode report and dump as a user meets them: options, formats and bad input."""
import csv
import io
import subprocess

import pytest
from support import programs
from support.packets import EPOCH
from support.scene import Scene, codes, socket, stream

SERVER = "10.2.0.9:873"
PACKETS = (
    stream(0, 60, "10.1.0.1:40001", SERVER, 60, 1000)
    + stream(0, 30, "10.1.0.2:40002", SERVER, 30, 500, vlans=[7])
    + stream(0, 60, "10.1.1.3:40003", "192.0.2.1:53", 10, 200, proto="udp")
    + stream(0, 60, "10.1.0.1:1", "10.1.0.2:2", 9)
)
RECORDS = [
    socket("10.1.0.1:40001", SERVER, "quant1", end=60),
    socket("10.1.0.2:40002", SERVER, "quant2", end=60, program="curl"),
]


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path)
    scene.inputs = [scene.spool(PACKETS), scene.records(RECORDS)]
    return scene


def test_with_no_options_it_shows_users_and_programs_then_what_is_unattributed(scene):
    assert (
        scene.run(*scene.inputs, env={"LC_ALL": "C"}).stdout
        == """\
2026-03-02T14:00:00Z to 2026-03-02T14:01:00Z (1m)

USER    PROGRAM    BYTES         RATE   SHARE
quant1  rsync    60.0 kB  8.00 kbit/s   77.9%  ####################
quant2  curl     15.0 kB  2.00 kbit/s   19.5%  #####
-       -        2.00 kB    267 bit/s    2.6%  #
total            77.0 kB  10.3 kbit/s  100.0%

Unattributed: 2.00 kB (2.6%)
  no-agent    2.00 kB  neither end has an agent
"""
    )


def test_top_sums_the_other_rows(scene):
    answer = scene.decode(*scene.inputs, "--top", 1)
    assert answer["rows"] == [{"user": "quant1", "program": "rsync", "bytes": 60000, "packets": 60, "error": 0}]
    assert answer["rest"] == {"rows": 2, "bytes": 17000, "packets": 40, "error": 0}
    assert answer["totals"] == {"bytes": 77000, "packets": 100, "error": 0}
    assert (answer["complete"], answer["warnings"], answer["reasons"]) == (True, [], {"no-agent": 2000})


def test_dimensions_of_the_wire(scene):
    assert scene.bytes_by("src,dst,proto,sport,dport,vlan,src_site,dst_site", *scene.inputs) == {
        ("10.1.0.1", "10.2.0.9", 6, 40001, 873, None, "ny", "chi"): 60000,
        ("10.1.0.2", "10.2.0.9", 6, 40002, 873, 7, "ny", "chi"): 15000,
        ("10.1.1.3", "192.0.2.1", 17, 40003, 53, None, "ny", "external"): 2000,
    }


@pytest.mark.parametrize(
    "conditions,total",
    [
        (["user=quant1"], 60000),
        (["user=quant1", "user=quant2"], 75000),
        (["user!=quant1"], 17000),
        (["user="], 2000),
        (["user=quant1", "program=curl"], 0),
        (["src=10.1.0.0/24"], 75000),
        (["proto=UDP"], 2000),
        (["proto=6"], 75000),
        (["port=873", "vlan=null"], 60000),
        (["reason=no-agent"], 2000),
        (["direction=in"], 0),
        (["user=nobody"], 0),
    ],
)
def test_where(scene, conditions, total):
    options = [word for condition in conditions for word in ("--where", condition)]
    assert scene.decode(*scene.inputs, *options)["totals"]["bytes"] == total


def test_since_until_and_step(scene):
    options = ["--where", "user=quant1", "--since", "2026-03-02T09:00:10-05:00", "--until", EPOCH + 50, "--step", "30s"]
    assert scene.bytes_by("time", *scene.inputs, *options) == {
        ("2026-03-02T14:00:00Z",): 20000,
        ("2026-03-02T14:00:30Z",): 20000,
    }


def test_a_time_within_an_interval_is_warned_of_but_a_raw_capture_is_cut_there(scene):
    options = ["--since", EPOCH + 13, "--where", "src=10.1.0.1"]
    from_spool, from_capture = scene.decode(*scene.inputs, *options), scene.decode(scene.capture(PACKETS), *options)
    assert (from_spool["totals"]["bytes"], codes(from_spool)) == (40000, ["unaligned-time"])
    assert (from_capture["totals"]["bytes"], codes(from_capture)) == (47000, [])


def test_without_a_configuration_all_traffic_counts_and_sites_are_null(scene):
    assert programs.bytes_by("src_site,link,direction", scene.capture(PACKETS)) == {(None, None, None): 86000}


def test_a_long_name_is_whole_and_widens_only_its_own_row(scene):
    inputs = [scene.inputs[0], scene.records([{**RECORDS[0], "program": "x" * 4000}, *RECORDS[1:]])]
    lines = scene.run(*inputs, "--by", "program,user").stdout.splitlines()
    (wide,) = [line for line in lines if len(line) > 120]
    assert wide.split()[:2] == ["x" * 4000, "quant1"]


def test_users_text_stays_text(scene):
    name = '=cmd|"x",\n\x1b[2J'
    inputs = [scene.inputs[0], scene.records([{**RECORDS[0], "program": name}]), "--by", "program"]
    assert scene.decode(*inputs)["rows"][0]["program"] == name
    assert '=cmd|"x",\\x0a\\x1b[2J' in scene.run(*inputs).stdout
    assert list(csv.reader(io.StringIO(scene.run(*inputs, "--format", "csv", "--top", 1).stdout))) == [
        ["program", "bytes", "packets", "error"],
        ['\'=cmd|"x",\\x0a\\x1b[2J', "60000", "60", "0"],
        ["(rest)", "17000", "40", "0"],
    ]


@pytest.mark.parametrize("kind", ["capture", "batches", "records"])
def test_any_input_may_come_through_a_pipe(scene, kind):
    paths = {"capture": scene.capture(PACKETS), "batches": next(scene.inputs[0].iterdir()), "records": scene.inputs[1]}
    other = scene.inputs[kind != "records"]
    with subprocess.Popen(["cat", paths[kind]], stdout=subprocess.PIPE) as cat:
        assert scene.bytes_by("user", "-", other, stdin=cat.stdout)["quant1",] == 60000


def test_dump_prints_flows_and_records_that_read_back(scene):
    lines = programs.dump(*scene.inputs, *scene.config)
    assert sum(line["bytes"] for line in lines if line["type"] == "flow") == 77000
    sockets = scene.records([line for line in lines if line["type"] == "socket"])
    assert scene.bytes_by("user", scene.inputs[0], sockets) == scene.bytes_by("user", *scene.inputs)
    assert {line["type"] for line in programs.dump(*scene.inputs, "--where", "user=quant2")} == {"socket"}
    assert sum(line["frames"] for line in programs.dump(*scene.inputs, "--batches", type="batch")) == len(PACKETS)


@pytest.mark.parametrize(
    "options,words",
    [
        (["--by", "usr"], ["usr", "user, team"]),
        (["--by", "user,user"], ["twice"]),
        (["--where", "user"], ["DIM=VALUE"]),
        (["--where", "reason=lost"], ["lost", "no-agent"]),
        (["--where", "port=70000"], ["70000", "65535"]),
        (["--format", "xml"], ["xml", "table, csv, json"]),
        (["--tpo", "3"], ["--tpo", "--top"]),
        (["--since", "soon"], ["--since", "soon"]),
        (["--since", "20", "--until", "10"], ["before"]),
        (["--link", "la"], ["ny-wan"]),
    ],
)
def test_wrong_usage_says_what_is_allowed(scene, options, words):
    done = scene.run(*scene.inputs, *options, status=2)
    assert not done.stdout and all(word in done.stderr for word in words), done.stderr


def test_a_missing_input_is_named(scene):
    assert "nowhere.pcap" in scene.run("nowhere.pcap", status=1).stderr
    assert "did you mean report" in scene.run("reprot", *scene.inputs, status=2).stderr


def damaged_answer(scene, path, *others):
    done = scene.run(path, *others, "--format", "json", status=1)
    answer = scene.decode(path, *others, status=1)
    assert not answer["complete"] and "damaged-input" in codes(answer) and path.name in done.stderr
    return answer, done.stderr


def test_a_cut_batch_file_gives_what_is_readable(scene):
    path = next(scene.inputs[0].iterdir())
    path.write_bytes(path.read_bytes()[:-10])
    answer, log = damaged_answer(scene, path)
    assert answer["totals"]["bytes"] == 77000 - 10200 and "offset" in log


def test_a_corrupt_batch_costs_its_own_interval_unless_a_sound_copy_is_given(scene):
    sound = next(scene.inputs[0].iterdir())
    data = bytearray(sound.read_bytes())
    data[data.index(data[:4], 4) - 1] ^= 1  # the first frame's checksum
    path = scene.folder / "corrupt.pb.zst"
    path.write_bytes(data)
    answer, log = damaged_answer(scene, path)
    assert answer["totals"]["bytes"] == 77000 - 15400 and "offset 0" in log
    for inputs in ([path, sound], [sound, path]):
        assert scene.decode(*inputs, status=None)["totals"]["bytes"] == 77000


def test_a_missing_batch_is_a_gap(scene):
    path = next(scene.inputs[0].iterdir())
    magic = path.read_bytes()[:4]
    frames = path.read_bytes().split(magic)
    path.write_bytes(magic.join(frames[:2] + frames[3:]))
    answer = scene.decode(path)
    assert (answer["complete"], codes(answer)) == (False, ["gap"])
    assert "10s, first at 2026-03-02T14:00:10Z" in answer["warnings"][0]["message"]


def test_a_cut_capture_gives_what_is_readable(scene):
    path = scene.capture(PACKETS)
    path.write_bytes(path.read_bytes()[:-10])
    answer, log = damaged_answer(scene, path)
    assert answer["totals"]["bytes"] == 76000 and "offset" in log


def test_a_bad_record_costs_its_own_line(scene):
    path = scene.records([RECORDS[0], {**RECORDS[1], "local": "10.1.0.999:1"}, RECORDS[1]])
    answer, log = damaged_answer(scene, path, scene.inputs[0])
    assert answer["unattributed"]["bytes"] == 2000 and "line 2" in log and "10.1.0.999" in log


def test_a_file_of_no_known_kind_is_damage_if_named_and_ignored_in_a_folder(scene):
    path = scene.inputs[0] / "notes"
    path.write_bytes(bytes(range(256)))
    damaged_answer(scene, path)
    assert codes(scene.decode(*scene.inputs)) == ["ignored-file"]
