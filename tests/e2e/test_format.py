"""Batch files open with stock zstd and protoc, also after cat has merged them."""
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "tests/samples/version1.pb.zst"


def pipe(command, data):
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True, cwd=ROOT / "proto").stdout


def decode(data):
    return pipe(["protoc", "--decode=wanprobe.v1.Segment", "wanprobe.proto"], pipe(["zstd", "-dc"], data)).decode()


def test_the_schema_still_encodes_version_1_to_the_same_bytes():
    text = SAMPLE.with_name("version1.txtpb").read_bytes()
    encoded = pipe(["protoc", "--encode=wanprobe.v1.Segment", "wanprobe.proto"], text)
    assert encoded == pipe(["zstd", "-dc"], SAMPLE.read_bytes())


def test_cat_merges_files():
    one = decode(SAMPLE.read_bytes())
    assert 'link: "ny-wan"' in one
    assert decode(SAMPLE.read_bytes() * 3) == one * 3
