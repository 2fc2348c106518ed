"""Finding things: patterns, what is near a value that nothing has, and outside destinations by name."""
import pytest
from support import programs
from support.collector import collector
from support.scene import NY_LINK, SITES, Scene, codes, socket, stream

OWNERS = [
    ("quant1", "python3", "slurm:77001", "10.2.0.9"),
    ("quant2", "python3.11", None, "198.51.100.7"),
    ("backup", "rsync", "slurm:5", "203.0.113.9"),
]
STORE = "[site object-store]\nprefixes_file = store.txt\n"


def day(scene):
    """The owners send 1, 2 and 3 kB."""
    ends = [(f"10.1.0.{i}:40000", f"{owner[3]}:443") for i, owner in enumerate(OWNERS, 1)]
    packets = [item for count, pair in enumerate(ends, 1) for item in stream(0, 60, *pair, count)]
    records = [socket(*pair, it[0], 0, 60, program=it[1], job=it[2]) for pair, it in zip(ends, OWNERS)]
    return scene.spool(packets), scene.records(records)


@pytest.fixture(scope="module", params=["batches", "collector"])
def ask(request, tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("finding"))
    inputs = day(scene)
    if request.param == "batches":
        yield lambda *where: scene.decode(*inputs, *(f"--where={it}" for it in where))
        return
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(*inputs)
        running.wait()
        yield lambda *where: running.get("report", where=where)


@pytest.mark.parametrize("where, kilobytes", [
    (["program~python*"], 3), (["program !~ python*"], 3), (["user~quant[2-9]", "user=backup"], 5),
    (["user~quant?", "program!=python3"], 2), (["job~*"], 4), (["job!~slurm:7*"], 5), (["dst_site~ext*"], 5),
])
def test_patterns(ask, where, kilobytes):
    answer = ask(*where)
    assert (answer["totals"]["bytes"], codes(answer)) == (1000 * kilobytes, [])


@pytest.mark.parametrize("where, advice", [
    (["job=77001"], "did you mean slurm:77001?"),
    (["user=QUANT1"], "did you mean quant1?"),
    (["user=quant3"], "did you mean quant2, quant1?"),
    (["user=backup", "program=rsinc"], "did you mean rsync?"),
    (["user=bakcup"], "did you mean backup?"),
    (["link=ny_wan"], "did you mean ny-wan?"),
    (["program=python*"], "for a pattern, write program~python*"),
    (["program~ython*"], "did you mean python3.11, python3?"),
    (["user=backup", "program=python3"], None),
    (["user=nobody"], None),
])
def test_a_value_that_nothing_has(ask, where, advice):
    answer = ask(*where)
    told = [it["message"].partition("; ")[2] for it in answer["warnings"] if it["code"] == "no-match"]
    assert not answer["rows"] and told == [advice] * bool(advice)


@pytest.mark.parametrize("command", ["why", "slow", "ledger", "chargeback", "review"])
def test_every_answer_suggests(tmp_path, command):
    scene = Scene(tmp_path, SITES + NY_LINK + "speed = 0.5k\n")
    assert "did you mean slurm:77001?" in str(scene.decode(command, *day(scene), "--where", "job=77001")["warnings"])


def test_only_names_take_a_pattern(tmp_path):
    assert "give a prefix" in programs.run("probe-decode", tmp_path, "--where", "src~10.1.*", status=2).stderr


def test_a_destination_from_a_file_is_kept_with_the_data(tmp_path):
    (tmp_path / "store.txt").write_bytes('# ours\r\n"198.51.100.0/24",\r\n\r\n2001:db8::/32 ; v6\r\n'.encode("utf-16"))
    scene = Scene(tmp_path, STORE + SITES + NY_LINK)
    expected = {("chi",): 1000, ("object-store",): 2000, ("external",): 3000}
    inputs = day(scene)
    assert scene.bytes_by("dst_site", *inputs) == expected
    assert scene.decode(*inputs, "--where", "src_site=ny", "--where", "dst_site=object-store")["complete"]
    with collector(tmp_path / "data", *scene.config) as running:
        running.post(*inputs)
        running.wait()
    (tmp_path / "store.txt").write_text("203.0.113.0/24\n")
    assert programs.bytes_by("dst_site", tmp_path / "data") == expected
    assert scene.bytes_by("dst_site", tmp_path / "data")[("object-store",)] == 3000


@pytest.mark.parametrize("text, message", [
    (None, "wanprobe.conf:2: prefixes_file: cannot open"),
    ("# nothing\n", "store.txt holds no prefix"),
    ("192.0.2.0/24\n<html>\n", "store.txt:2: '<html>'"),
    ("10.2.0.0/16\n", "is already in [site object-store]"),
])
def test_a_wrong_file_of_prefixes(tmp_path, text, message):
    if text:
        (tmp_path / "store.txt").write_text(text)
    assert message in Scene(tmp_path, STORE + SITES).run(tmp_path, status=2).stderr
