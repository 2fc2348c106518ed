"""probe-decode check, and compressed text records."""
import gzip

from support import programs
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


def test_compressed_records_beside_a_configuration(tmp_path):
    path = Scene(tmp_path).records([socket("10.1.0.1:1", "10.2.0.1:2", "quant1")])
    path.write_bytes(gzip.compress(path.read_bytes()))
    files = programs.decode("check", tmp_path)["files"]
    assert [(file["status"], file["rows"]) for file in files] == [("ok", 1), ("ignored", 0)]


def test_a_gzip_bomb_is_refused(tmp_path):
    path = tmp_path / "bomb.gz"
    path.write_bytes(gzip.compress((b"#" * 999999 + b"\n") * 4) + gzip.compress(b"#" * 10**7) * 1000)
    assert "expands more than" in programs.run("probe-decode", "check", path, status=1).stderr
