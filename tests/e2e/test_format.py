"""Batch files open with stock zstd and protoc, and those of version 1 read as they always did."""
import re

import pytest
from support import programs
from support.scene import Scene, stream
from support.stock_tools import protoc, unzstd

SAMPLE = programs.ROOT / "tests/samples/version1.pb.zst"


def decode(data):
    return protoc("--decode", unzstd(data)).decode()


def test_the_schema_still_encodes_version_1_to_the_same_bytes():
    assert protoc("--encode", SAMPLE.with_name("version1.txtpb").read_bytes()) == unzstd(SAMPLE.read_bytes())


def test_cat_merges_files():
    one = decode(SAMPLE.read_bytes())
    assert 'link: "ny-wan"' in one
    assert decode(SAMPLE.read_bytes() * 3) == one * 3


def test_a_real_spool_goes_through_cat_zstd_and_protoc(tmp_path):
    scene = Scene(tmp_path)
    scene.spool(stream(0, 30, "10.1.0.1:1", "10.2.0.1:2", 30))
    scene.spool(stream(30, 40, "[fd00:1::1]:1", "[fd00:2::1]:443", 7, 200))
    text = decode(b"".join(path.read_bytes() for path in sorted(tmp_path.glob("*/*.pb.zst"), key=lambda p: p.name)))
    assert re.findall(r"^    bytes: (\d+)", text, re.M) == ["10000", "10000", "10000", "1400"]
    assert re.findall(r"^    port_b: (\d+)", text, re.M) == ["2", "2", "2", "443"]
    assert not re.search(r"^ *\d+[: ]", text, re.M), "a field is not in the schema"


# The probe, the agent and the poller wrote these files. They never change.
DAY, LATER = "2026-03-02T14:", "2026-12-25T07:32:"
SAMPLES = {
    "flows": ("time src sport dst dport proto vlan direction bytes ip_bytes packets tcp_flags", [
        (DAY + "00:00Z", "10.2.0.7", 40112, "10.1.0.9", 873, 6, None, "in", 100, 86, 1, 2),
        (DAY + "00:00Z", "10.1.0.9", 873, "10.2.0.7", 40112, 6, None, "out", 6156, 6086, 5, 18),
        (DAY + "00:00Z", "fd00:2::7", 5353, "fd00:1::9", 53, 17, 7, "in", 120, 102, 1, 0),
        (DAY + "00:10Z", "10.1.0.9", 873, "10.2.0.7", 40112, 6, None, "out", 6056, 6000, 4, 16),
    ]),
    "sockets": ("host proto local remote role start end uid user pid program sent received", [
        ("chi-1", "tcp", "10.2.0.1:40112", "10.1.0.1:8000", "client", LATER + "35.256Z", LATER + "35.271Z",
         60601, "quant1", 2699, "curl", 81, 100204),
    ]),
    "usage": ("id service start end src_site dst_site user dataset bytes", [
        ("wanprobe:7e45713382dcde2e", "replicator", DAY + "00:00Z", DAY + "01:00.500Z", "ny", "chi", "quant2",
         "ticks-2025", 52428800),
    ]),
    "counters": ("link time in_octets out_octets in_discards out_discards speed", [
        ("ny-wan", LATER + "36.989531917Z", 1152921504606846976, 1152921504606846977, 3, 4, 100000000000),
    ]),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_version_1_of_each_kind(kind):
    keys, rows = SAMPLES[kind]
    path = SAMPLE.with_name(f"version1-{kind}.pb.zst")
    assert [tuple(record[key] for key in keys.split()) for record in programs.dump(path)] == rows
    assert f"  {kind} {{" in decode(path.read_bytes())


def test_a_logged_line_still_has_the_id_that_version_1_stored():
    line = (
        '{"type":"usage","id":"t1","service":"replicator","start":0,"end":1,"src_site":"ny","dst_site":"chi",'
        '"user":"quant2","bytes":1}'
    )
    assert programs.dump("-", input=line)[0]["id"] == "wanprobe:7e45713382dcde2e"
