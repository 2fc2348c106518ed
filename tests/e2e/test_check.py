"""probe-decode check, and compressed text records."""
import csv
import gzip

from support import programs
from support.collector import collector
from support.scene import Scene, socket, stream


def test_a_changed_checksum_is_damage(tmp_path):
    scene = Scene(tmp_path)
    spool = scene.spool(stream(0, 30, "10.1.0.1:1", "10.2.0.1:2", 30))
    answer = scene.decode("check", spool)
    assert answer["ok"] and "has no speed" in answer["config"]["advice"][0]["message"]
    path, = spool.iterdir()
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    answer = scene.decode("check", spool, status=1)
    assert [file["status"] for file in answer["files"]] == ["damaged"] and len(answer["gaps"]) == 1
    assert "damaged" in scene.run("check", spool, status=1).stdout


def test_a_bad_configuration_fails_with_its_line(tmp_path):
    assert "conf:2:" in Scene(tmp_path, "[site ny]\nprefix = 10.1.0.0/16\n").run("check", status=1).stderr


def test_a_team_of_namespaces_alone_is_no_mistake(tmp_path):
    teams = "[team pods]\nnamespaces = training\n[team nobody]\n"
    advice = [it["message"] for it in Scene(tmp_path, teams).decode("check")["config"]["advice"]]
    assert [message for message in advice if "team" in message] == ["[team nobody] has no users"]


def test_compressed_records_beside_a_configuration(tmp_path):
    path = Scene(tmp_path).records([socket("10.1.0.1:1", "10.2.0.1:2", "quant1")])
    path.write_bytes(gzip.compress(path.read_bytes()))
    files = programs.decode("check", tmp_path)["files"]
    assert [(file["status"], file["rows"]) for file in files] == [("ok", 1), ("ignored", 0)]


def test_a_gzip_bomb_is_refused(tmp_path):
    path = tmp_path / "bomb.gz"
    path.write_bytes(gzip.compress((b"#" * 999999 + b"\n") * 4) + gzip.compress(b"#" * 10**7) * 1000)
    assert "expands more than" in programs.run("probe-decode", "check", path, status=1).stderr


def test_each_kind_of_file_sound_and_cut_in_each_format(tmp_path):
    scene = Scene(tmp_path)
    packets = stream(0, 30, "10.1.0.1:1", "10.2.0.1:2", 30)
    records = scene.records([socket("10.1.0.1:1", "10.2.0.1:2", user) for user in ("quant1", "quant2")])
    paths = [scene.capture(packets), *scene.spool(packets).iterdir(), records]
    for path in list(paths):
        paths.append(path.with_name("cut-" + path.name))
        paths[-1].write_bytes(path.read_bytes()[:-9])
    expected = [
        ("ok", "capture", 30), ("ok", "batches", 3), ("ok", "records", 2),
        ("damaged", "capture", 29), ("damaged", "batches", 2), ("damaged", "records", 1),
    ]
    answer = programs.decode("check", *paths, status=1)
    table = programs.run("probe-decode", "check", *paths, status=1).stdout.splitlines()
    sheet = programs.run("probe-decode", "check", *paths, "--format", "csv", status=1).stdout.splitlines()
    for files in answer["files"], list(csv.DictReader(sheet)):
        assert [(file["status"], file["kind"], int(file["rows"])) for file in files] == expected
        assert [(file["problem"] or "").split(" ")[0] for file in files] == ["", "", "", "offset", "offset", "line"]
    assert [line.split()[:3] for line in table[1:7]] == [list(map(str, row)) for row in expected]
    assert not answer["ok"]


def test_a_data_folder_is_checked_with_its_configuration_index_and_rollups(tmp_path):
    scene, data = Scene(tmp_path), tmp_path / "data"
    with collector(data, *scene.config) as running:
        running.drop(scene.spool(stream(0, 30, "10.1.0.1:1", "10.2.0.1:2", 30)))
        running.wait()
        answer = programs.decode("check", data)
    assert answer["config"]["links"][0]["name"] == "ny-wan"
    assert [(file["status"], file["rows"]) for file in answer["files"]] == [("ok", 3)]

    def problems():
        return [file["problem"][:23] for file in programs.decode("check", data, status=1)["files"]]

    next(data.rglob("*.pb.zst")).unlink()
    assert problems() == ["the index lists it, but"]
    for name in "index.sqlite", "rollups.sqlite":
        (data / f"{name}-wal").unlink(missing_ok=True)
        with (data / name).open("r+b") as database:
            database.seek(4096)
            database.write(b"x" * 16384)
    assert problems() == ["the database is corrupt"] * 2


def test_a_configuration_given_as_input_is_pointed_out(tmp_path):
    for command in "check", "report":
        done = programs.run("probe-decode", command, Scene(tmp_path).config[1], status=2)
        assert "is a configuration: write --config before it" in done.stderr
