"""A backup is one moment of a data folder, whatever its collector does meanwhile."""
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import programs
from support.scene import NY_LINK, SITES, codes, stream
from support.server import serving

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"


@pytest.fixture
def data(scene):
    """Of a stopped collector that got 120,000 bytes."""
    with serving(scene.folder, *scene.config) as server:
        server.post(scene.spool(stream(0, 120, CLIENT, SERVER, 120)))
        server.wait()
    return server.folder


def backup(data, to, *options, **process_options):
    return programs.run("probe-decode", "backup", "--data", data, "--to", to, *options, **process_options)


def restore(source, data, **process_options):
    return programs.run("probe-decode", "restore", "--from", source, "--data", data, **process_options)


def test_backups_under_load_have_every_upload_that_was_accepted(scene):
    spools = [scene.spool(stream(start, start + 10, CLIENT, SERVER, 10)) for start in range(0, 600, 10)]
    accepted, backups = [], {}

    def upload():
        for spool in spools:
            server.post(spool)
            accepted.append(spool)
            if len(accepted) % 6 == 0:
                server.wait()

    with serving(scene.folder, *scene.config) as server, ThreadPoolExecutor() as pool:
        uploading = pool.submit(upload)
        while not uploading.done():
            before = len(accepted)
            target = scene.folder / f"backup{len(backups)}"
            backup(server.folder, target)
            backups[target] = before
        uploading.result()
    for target, count in list(backups.items())[:: len(backups) // 12 + 1]:
        assert programs.decode("check", target)["ok"]
        home = target.with_suffix(".restored")
        restore(target, home / "data")
        with serving(home) as restored:
            restored.wait()
            totals = [restored.get("report", by=by)["totals"]["bytes"] for by in ("link", "src")]
            assert totals[0] == totals[1] >= count * 10_000
            assert "error" not in restored.daemon.log and "gone" not in restored.daemon.log


def test_a_restore_has_the_rollups_of_expired_time_and_knows_that_it_expired(scene, data):
    scene.configure(f"{SITES}{NY_LINK}[collector]\nkeep_batches = 1s\n")
    with serving(scene.folder, *scene.config) as server:
        server.wait(lambda: not programs.batch_files(data))
        expected = server.get("report", by="link,direction")
        backup(data, scene.folder / "backup")
    restore(scene.folder / "backup", scene.folder / "new/data")
    (scene.folder / "new/data/index.sqlite").unlink()
    with serving(scene.folder / "new") as server:
        assert server.get("report", by="link,direction") == expected and expected["totals"]["bytes"] == 120_000
        assert "expired" in codes(server.get("report", by="src"))


def test_batch_files_of_a_previous_backup_are_linked(tmp_path, data):
    backup(data, tmp_path / "monday")
    options = "--data", data, "--to", tmp_path / "tuesday", "--previous", tmp_path / "monday"
    (path,) = data.rglob("*.pb.zst")
    assert programs.decode("backup", *options)["linked_bytes"] == path.stat().st_size
    assert (tmp_path / "tuesday" / path.relative_to(data)).samefile(tmp_path / "monday" / path.relative_to(data))
    assert programs.bytes_by("src", tmp_path / "tuesday") == {("10.1.0.5",): 120_000}


def test_nothing_is_overwritten_or_copied_into_the_data_folder(tmp_path, data):
    backup(data, tmp_path / "backup")
    assert "is not empty" in backup(data, tmp_path / "backup", status=1).stderr
    assert "is not empty" in restore(tmp_path / "backup", data, status=1).stderr
    assert "lies within" in backup(data, data / "backups/monday", status=1).stderr
    assert "is no sound data folder" in backup(tmp_path, tmp_path.with_suffix(".copy"), status=1).stderr
    assert not (data / "backups").exists() and programs.decode("check", data)["ok"]


def test_a_copy_of_damaged_rollups_fails_and_is_refused_everywhere(tmp_path, data):
    with (data / "rollups.sqlite").open("r+b") as file:
        file.seek(-100, os.SEEK_END)
        file.write(b"damage")
    assert "rollups.sqlite is damaged" in backup(data, tmp_path / "backup", status=1).stderr
    for done in (
        restore(tmp_path / "backup", tmp_path / "new", status=1),
        programs.run("probe-decode", "check", tmp_path / "backup", status=1),
        programs.run("probe-decode", "serve", "--data", tmp_path / "backup", "--listen", "127.0.0.1:0", status=1),
    ):
        assert "did not finish" in done.stderr


def test_a_released_folder_is_backed_up_as_it_is(tmp_path):
    subprocess.run(["tar", "-xf", programs.ROOT / "tests/samples/data-version1.tar.zst", "-C", tmp_path], check=True)
    backup(tmp_path / "data", tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "new/data")
    with serving(tmp_path / "new") as server:
        server.wait()
        assert server.get("report")["totals"]["bytes"] == 120_000 and "error" not in server.daemon.log


@pytest.mark.root("gives files to another user")
def test_root_restores_for_the_owner_of_the_folder(tmp_path, data):
    target = tmp_path / "new"
    target.mkdir()
    os.chown(target, 12345, 54321)
    restore(data, target)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in target.rglob("*")} == {(12345, 54321)}
