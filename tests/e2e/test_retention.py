"""What the collector deletes, and when: by age, by the folder's size, and on a full disk."""
import os

import pytest

from support import programs
from support.scene import NY_LINK, SITES, Scene, stream
from support.server import serving

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


def keep(scene, **settings):
    scene.configure(f"{SITES}{NY_LINK}[collector]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items()))
    return scene.config


def traffic(scene, start, seconds=120):
    """1,000 bytes a second."""
    return scene.spool(stream(start, start + seconds, CLIENT, SERVER, seconds))


def stored(server):
    return sorted((server.folder / "batches").rglob("*.pb.zst"))


@pytest.mark.parametrize("key, default", [("keep_batches", "7d"), ("keep_minutes", "62d"), ("keep_hours", "400d")])
def test_check_says_that_a_small_bare_retention_is_ignored(scene, key, default):
    def advice(value):
        items = programs.decode("check", *keep(scene, **{key: value}))["config"]["advice"]
        return [item["message"] for item in items if "keep_" in item["message"]]

    for value in ("7", "0.5", "3599"):
        (message,) = advice(value)
        assert f"{key} = {value} " in message and f"default of {default} applies" in message
    assert advice("3600") == advice("8s") == advice("7 d") == []


def test_the_log_says_so_at_the_start_and_on_a_reload(scene):
    with serving(scene.folder, *keep(scene, keep_batches=1)) as server:
        assert "keep_batches = 1 on line" in server.daemon.log
        server.post(traffic(scene, 0))
        server.wait()
        keep(scene, keep_batches="2s", keep_hours=30)
        server.reload()
        assert "keep_hours = 30 on line" in server.daemon.log
        server.wait(lambda: not stored(server), seconds=60)


def test_a_piped_configuration_is_saved_and_outlasts_a_reload(scene):
    text = scene.config[1].read_bytes()
    reading, writing = os.pipe()
    os.write(writing, text)
    os.close(writing)
    with serving(scene.folder, "--config", f"/dev/fd/{reading}", pass_fds=[reading]) as server:
        os.close(reading)
        assert (server.folder / "collector.conf").read_bytes() == text
        assert "not reloaded" not in server.reload()
        assert (server.folder / "collector.conf").read_bytes() == text
        server.post(traffic(scene, 0))
        server.wait()
        assert [row["direction"] for row in server.get("report", by="direction")["rows"]] == ["out"]
