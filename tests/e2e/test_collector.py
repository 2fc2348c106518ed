"""The data folder: whatever arrives, in any order and however often, its rollups equal a join of the batches."""
import os
import shutil
import subprocess

import pytest

from incident import write_incident
from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, codes, socket, stream

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"
HOUR, DAY = 3600, 86400
ZSTD_MAGIC = bytes.fromhex("28b52ffd")


def essence(answer):
    return {key: answer[key] for key in ("rows", "rest", "totals", "reasons", "complete")}


def as_options(question):
    return [word for name, value in question.items() for word in (f"--{name}", value)]


def from_api(running, by, **question):
    rows = running.get("report", by=by, top=0, **question)["rows"]
    return {tuple(row[name] for name in by.split(",")): row["bytes"] for row in rows}


def live_files(spool):
    """Splits a replay's file into one for each batch, as a live probe would have left them."""
    (joined,) = spool.iterdir()
    frames = joined.read_bytes().split(ZSTD_MAGIC)[1:]
    joined.unlink()
    for index, frame in enumerate(frames):
        (spool / f"{index:04}.pb.zst").write_bytes(ZSTD_MAGIC + frame)
    return sorted(spool.iterdir())


def stored_files(data):
    return programs.batch_files(data / "batches")


def wait_for_tiers(running):
    running.wait()
    running.wait(lambda: not running.sql("rollups.sqlite", "SELECT 1 FROM periods WHERE stale"))


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """A running collector that was sent two probes' spools and the text records; and those inputs."""
    folder = tmp_path_factory.mktemp("incident")
    files = write_incident(folder)
    config = ["--config", files.config]
    inputs = [files.sockets, files.usage, files.counters]
    for link, capture in files.captures.items():
        inputs.append(folder / link)
        programs.run("probe-capture", "--read", capture, "--link", link, "--out", inputs[-1], *config)
    with collector(folder / "data", *config) as running:
        running.post(*reversed(inputs))
        wait_for_tiers(running)
        yield running, [*inputs, *config]


@pytest.mark.parametrize(
    "question",
    [
        {"by": "user,program,basis,reason"},
        {"by": "job,host,peer_host,peer_user,service,dataset,port,proto,vlan,src_site,dst_site"},
        {"by": "link,direction,user"},
        {"by": "time,user", "step": "1m"},
        {"by": "time,user", "step": "1h"},
        {"by": "time,user", "step": "20s"},
        {"by": "src,dst,sport,dport"},
        {"by": "program,host", "where": "user=research7"},
        {"by": "user", "where": "link=chi-wan"},
        {"by": "user", "since": EPOCH + 50, "until": EPOCH + 250},
    ],
    ids=str,
)
def test_the_api_and_the_folder_answer_as_the_inputs_do(incident, question):
    running, inputs = incident
    question = {**question, "top": 0}
    expected = essence(programs.decode(*inputs, *as_options(question)))
    assert expected["rows"]
    assert essence(running.get("report", **question)) == expected
    assert essence(programs.decode(running.folder, *as_options(question))) == expected


@pytest.mark.parametrize("command", ["ledger", "why", "chargeback"])
def test_the_folder_is_an_input_for_other_subcommands(incident, command):
    running, inputs = incident
    assert programs.decode(command, running.folder) == programs.decode(command, *inputs)


def test_rollups_hold_the_totals_and_no_addresses(incident):
    running, inputs = incident
    total = programs.decode(*inputs)["totals"]["bytes"]
    for tier in ("minutes", "hours", "owner_minutes", "owner_hours", "owner_days"):
        assert running.sql("rollups.sqlite", f"SELECT sum(bytes) FROM {tier} WHERE counted") == [(total,)]
        columns = {row[1] for row in running.sql("rollups.sqlite", f"PRAGMA table_info({tier})")}
        assert "user" in columns and not columns & {"src", "dst", "sport", "dport"}


def test_a_batch_is_stored_once_however_it_comes(scene, data):
    spool = scene.spool(stream(0, 120, CLIENT, SERVER, 120))
    joined = scene.folder / "joined.pb.zst"
    joined.write_bytes(b"".join(path.read_bytes() for path in live_files(spool)))
    for _ in range(2):
        with collector(data, *scene.config) as running:
            running.post(spool, joined)
            running.drop(spool)
            running.wait()
            assert from_api(running, "link") == {("ny-wan",): 120_000}
    assert programs.bytes_by("src", data) == {("10.1.0.5",): 120_000}
    assert sum(path.stat().st_size for path in stored_files(data)) == joined.stat().st_size


def test_late_records_find_their_bytes(scene, data):
    def records(start, end):
        return scene.records([socket(CLIENT, SERVER, "quant1", start, end)])

    inputs = [scene.spool(stream(0, 600, CLIENT, SERVER, 600))]
    with collector(data, *scene.config) as running:
        owned = []
        for late in (None, records(0, 120), records(480, 600), records(120, 480)):
            inputs += [late] if late else []
            running.post(inputs[-1])
            running.wait()
            answer = from_api(running, "time,user,reason", step="1m")
            assert answer == scene.bytes_by("time,user,reason", *inputs, "--step", "1m")
            owned.append(sum(size for (_, user, _), size in answer.items() if user))
    assert owned == sorted(set(owned)) and (owned[0], owned[-1]) == (0, 600_000)


def test_a_missing_batch_is_a_gap_until_it_comes(scene, data):
    files = live_files(scene.spool(stream(0, 300, CLIENT, SERVER, 300)))
    late = files.pop(15)
    with collector(data, *scene.config) as running:
        running.post(*files)
        running.wait()
        assert running.get("report")["complete"] is False
        assert codes(running.get("report")) == codes(scene.decode(*files))
        assert running.get("report", until=EPOCH + 120)["complete"] is True
        running.post(late)
        running.wait()
        answer = running.get("report")
        assert (answer["totals"]["bytes"], answer["complete"]) == (300_000, True)


def test_days_hours_and_minutes_make_up_any_range(scene, data):
    packets = stream(0, 3 * DAY, CLIENT, SERVER, 500)
    inputs = [scene.spool(packets, "--interval", "1m"), scene.records([socket(CLIENT, SERVER, "quant1", 0, 2 * DAY)])]
    with collector(data, *scene.config) as running:
        running.post(*inputs)
        wait_for_tiers(running)
        for since, until in ((0, 3 * DAY), (HOUR + 420, 2 * DAY + 5 * HOUR + 60), (DAY, DAY + 1800)):
            question = {"by": "user,reason", "since": EPOCH + since, "until": EPOCH + until}
            assert essence(running.get("report", **question)) == essence(scene.decode(*inputs, *as_options(question)))


def test_small_files_are_merged(scene, data):
    files = live_files(scene.spool(stream(0, 400, CLIENT, SERVER, 400)))
    hour = data / "batches" / "2026-03-02" / "14"
    shutil.copytree(files[0].parent, hour)
    with collector(data, *scene.config) as running:
        running.wait(lambda: len(stored_files(data)) == 1)
        assert len(files) == 40 and from_api(running, "src") == {("10.1.0.5",): 400_000}


def test_what_is_sound_in_a_damaged_file_is_stored(scene, data):
    first, second = live_files(scene.spool(stream(0, 20, CLIENT, SERVER, 20)))
    damaged = data / "incoming" / "cut.pb.zst"
    damaged.parent.mkdir(parents=True)
    damaged.write_bytes(first.read_bytes() + second.read_bytes()[:-9])
    content = damaged.read_bytes()
    with collector(data, *scene.config) as running:
        running.wait()
        assert from_api(running, "link") == {("ny-wan",): 10_000}
        assert "cut.pb.zst" in running.daemon.log
    assert [path.read_bytes() for path in (data / "rejected").iterdir()] == [content]


def test_a_bad_line_is_rejected_and_leaves_later_answers_whole(scene, data):
    shares = [("quant1", {"id": "a", "sent": 3}), ("quant2", {"sent": 1})]
    sound = scene.records([socket(CLIENT, SERVER, user, 0, 20, received=0, **more) for user, more in shares])
    data.mkdir()
    (data / "bad.jsonl").write_text(sound.read_text().replace("\n", "\ngarbage\n", 1))
    with collector(data, *scene.config) as running:
        running.post(scene.spool(stream(0, 20, CLIENT, SERVER, 20)))
        running.wait(lambda: list(data.glob("rejected/*bad.jsonl")))
        assert "bad.jsonl: line 2" in running.daemon.log
        for _ in ("salvaged", "and beside the sound file"):
            running.wait()
            assert from_api(running, "user") == {("quant1",): 15_000, ("quant2",): 5_000}
            assert running.get("ledger")["complete"] and programs.decode("ledger", data)["complete"]
            running.post(sound)


def test_a_copy_that_pauses_is_taken_when_it_ends(scene, data):
    first, second = live_files(scene.spool(stream(0, 20, CLIENT, SERVER, 20)))
    with collector(data, *scene.config) as running:
        (data / "incoming").mkdir()
        with open(data / "incoming/slow.pb.zst", "wb", buffering=0) as copy:
            copy.write(first.read_bytes())
            # A file that comes later is taken, so this one has rested long enough too.
            later = shutil.copy(scene.records([socket(CLIENT, SERVER, "quant1")]), data / "incoming")
            running.wait(lambda: not os.path.exists(later))
            copy.write(second.read_bytes())
        running.wait()
        assert from_api(running, "link") == {("ny-wan",): 20_000}


def test_the_command_line_joins_what_a_stopped_collector_has_not(scene, data):
    with collector(data, *scene.config) as running:
        running.post(scene.spool(stream(0, 120, CLIENT, SERVER, 120)))
        running.wait()
    running.drop(scene.records([socket(CLIENT, SERVER, "quant1", 0, 120)]))
    assert programs.bytes_by("user", data) == {("quant1",): 120_000}


@pytest.mark.parametrize("removed", ["rollups.sqlite", "index.sqlite", "*.sqlite"])
def test_the_databases_are_made_again_from_the_batches(scene, data, removed):
    inputs = [
        scene.spool(stream(0, 120, CLIENT, SERVER, 120)),
        scene.records([socket(CLIENT, SERVER, "quant1", 0, 120)]),
    ]
    with collector(data, *scene.config) as running:
        running.post(*inputs)
        running.wait()
    for path in data.glob(removed + "*"):
        path.unlink()
    with collector(data, *scene.config) as running:
        running.wait()
        assert from_api(running, "user") == {("quant1",): 120_000}


def test_a_rebuild_applies_a_new_configuration_to_the_past(scene, data):
    with collector(data, *scene.config) as running:
        running.post(
            scene.spool(stream(0, 60, CLIENT, SERVER, 60)), scene.records([socket(CLIENT, SERVER, "quant1", 0, 60)])
        )
        running.wait()
    scene.configure(SITES + NY_LINK + "[team research]\nusers = quant1\n")
    assert scene.bytes_by("team", data) == {("research",): 60_000}
    for options, team in ((scene.config, None), ((), None), (("--rebuild",), "research")):
        with collector(data, *options) as running:
            running.wait()
            assert from_api(running, "team") == {(team,): 60_000}
            assert ("old-configuration" in codes(running.get("report"))) == (team is None)
    scene.configure(SITES + NY_LINK + "# a note\n[team research]\nusers = quant1\n[collector]\nkeep_hours = 500d\n")
    with collector(data, *scene.config) as running:
        assert codes(running.get("report")) == []
        assert "unknown-name" in codes(running.get("report", where="team=reserach"))


def test_each_tier_expires_by_its_age_since_arrival(scene, data):
    def keep(**tiers):
        settings = "".join(f"keep_{tier} = {time}\n" for tier, time in tiers.items())
        scene.configure(f"{SITES}{NY_LINK}[collector]\n{settings}")
        return collector(data, *scene.config)

    def rows(tier):
        return running.sql("rollups.sqlite", f"SELECT count(*) FROM {tier}")[0][0]

    def ask(**question):
        answer = running.get("report", **question)
        return answer["totals"]["bytes"], "expired" in codes(answer), answer["complete"]

    with keep(batches="1h", minutes="1h", hours="1h") as running:
        running.post(scene.spool(stream(0, 120, CLIENT, SERVER, 120)))
        wait_for_tiers(running)
        assert ask(by="src") == (120_000, False, True)
    with keep(batches="1s") as running:
        running.wait(lambda: not stored_files(data))
        assert ask(by="src") == (0, True, False)
        assert ask(by="time", step="1m") == (120_000, False, True)
    with keep(batches="1s", minutes="1s") as running:
        running.wait(lambda: not rows("minutes"))
        assert ask(by="time", step="1m") == (0, True, False)
        assert ask(by="time,host", step="1h") == (120_000, False, True)
    with keep(batches="1s", minutes="1s", hours="1s") as running:
        running.wait(lambda: not rows("hours"))
        assert ask(by="user") == (0, True, False)


def test_a_folder_has_one_collector(scene, data):
    with collector(data, *scene.config):
        error = scene.run("serve", "--data", data, "--listen", "127.0.0.1:0", status=1).stderr
    assert f"another collector is using {data}" in error


def test_a_folder_of_version_1_opens_whole(tmp_path, data):
    subprocess.run(["tar", "-xf", programs.ROOT / "tests/samples/data-version1.tar.zst", "-C", tmp_path], check=True)
    expected = {("quant1", "research"): 120_000}
    assert programs.bytes_by("user,team", data) == expected
    assert programs.bytes_by("user,sport", data) == {("quant1", 40000): 120_000}
    shutil.copy(data / "collector.conf", tmp_path)
    with collector(data, "--config", tmp_path / "collector.conf") as running:
        assert from_api(running, "user,team") == expected
