"""Text records become batches on the way in, and lose nothing by it. Files of any size are read in pieces."""
import json
import re

from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.scene import Scene, codes, socket, stream
from support.stock_tools import protoc, unzstd

CLIENT, SERVER = "10.1.0.5:40000", "10.2.0.9:873"


def test_nanoseconds_and_open_ends_are_kept(tmp_path):
    times = [
        ("2026-03-02T14:00:00.000000001Z", "2026-03-02T14:00:00.000000001Z"),
        ("2026-03-02T14:00:01.123456789Z", "2026-03-02T14:00:02.999999999Z"),
        ("2026-03-02T14:00:03.000999999Z", None),
    ]
    path = Scene(tmp_path).records(
        {**socket(CLIENT, SERVER, "quant1"), "start": start, "end": end} for start, end in times
    )
    assert [(record["start"], record.get("end")) for record in programs.dump(path)] == times


def test_the_first_record_with_an_id_counts_whatever_its_time_or_file(tmp_path):
    scene = Scene(tmp_path)

    def counter(time, **more):
        return {"type": "counter", "link": "ny-wan", "time": EPOCH + time, "in_octets": time, "out_octets": 0, **more}

    first = scene.records([socket(CLIENT, SERVER, "a", 7200, 7210, id=1), socket(CLIENT, SERVER, "b", id=1),
                           counter(50, id=1)])
    second = scene.records([socket(CLIENT, SERVER, "c", id=1), socket(CLIENT, SERVER, "d", id=2),
                            counter(10, id=1), counter(20)])
    assert [record.get("user") or record["in_octets"] for record in programs.dump(first, second)] == ["d", "a", 20, 50]


def test_many_records_in_no_order_all_come_back(tmp_path):
    count = 40_000
    starts = [index * 7919 % count for index in range(count)]
    path = Scene(tmp_path).records(
        socket(CLIENT, SERVER, "quant1", start, start + 1 + start % 500, pid=start + 1) for start in starts
    )
    assert sorted(record["pid"] for record in programs.dump(path)) == list(range(1, count + 1))


def test_text_is_no_source_and_has_no_gaps(tmp_path):
    scene = Scene(tmp_path)
    inputs = [scene.spool(stream(0, 600, CLIENT, SERVER, 60)),
              scene.records([socket(CLIENT, SERVER, "quant1", 0, 10), socket(CLIENT, SERVER, "quant1", 500, 600)])]
    assert codes(scene.decode(*inputs)) == []
    assert {batch["kind"] for batch in programs.dump(*inputs, "--batches", type="batch")} == {"probe"}


def test_damage_far_into_a_large_file_is_placed_and_costs_only_itself(tmp_path):
    scene = Scene(tmp_path)
    early, late = (
        next(scene.spool(stream(start, start + 10, CLIENT, SERVER, 10)).iterdir()).read_bytes() for start in (0, 10)
    )
    copies = early * ((3 << 20) // len(early))
    path = tmp_path / "large.pb.zst"
    path.write_bytes(copies + b"junk" * (1 << 19) + late)
    answer = json.loads(programs.run_unchecked("probe-decode", path, "--format", "json").stdout)
    assert answer["totals"]["bytes"] == 20_000
    assert [warning["message"] for warning in answer["warnings"] if warning["code"] == "damaged-input"] == [
        f"{path}: offset {len(copies)}: no zstd frame starts here"
    ]


# The sample was forwarded by a collector that had been sent the text beside it. Neither ever changes.
SAMPLE = programs.ROOT / "tests/samples/version2-records.pb.zst"


def test_version_2_reads_as_the_text_that_it_was_made_from(tmp_path):
    text = SAMPLE.with_name("version2-records.jsonl")
    assert programs.dump(SAMPLE) == programs.dump(text) and len(programs.dump(SAMPLE)) == 4
    same_ids = tmp_path / "later.jsonl"
    same_ids.write_text("".join(line.replace("T14", "T15") for line in text.open() if '"id"' in line))
    assert programs.dump(SAMPLE, same_ids) == programs.dump(SAMPLE)


def test_text_is_forwarded_as_batches_which_alone_have_version_2(tmp_path):
    scene, forward = Scene(tmp_path), tmp_path / "forward"
    with collector(tmp_path / "data", *scene.config, "--forward", forward) as running:
        running.post(SAMPLE.with_name("version2-records.jsonl"), scene.spool(stream(0, 10, CLIENT, SERVER, 10)), SAMPLE)
        running.wait()
    decoded = protoc("--decode", unzstd(b"".join(path.read_bytes() for path in forward.iterdir()))).decode()
    assert sorted(re.findall(r"version: (\d)\s+kind: SOURCE_KIND_(\w+)", decoded)) == [
        ("1", "PROBE"), *[("2", "RECORDS")] * 4
    ]
