"""What a probe wrote in its batches' headers, read with zstd and protoc alone."""
import re
import subprocess

from support.programs import ROOT


def spool_totals(spool):
    """The frames, bytes and dropped_frames of every batch in a folder."""
    segment = subprocess.check_output(["zstd", "-dc", *sorted(spool.glob("*.pb.zst"))], stdin=subprocess.DEVNULL)
    protoc = ["protoc", "--decode=wanprobe.v1.Segment", "wanprobe.proto"]
    text = subprocess.check_output(protoc, input=segment, cwd=ROOT / "proto").decode()
    headers = "".join(re.findall(r"^  header {$.*?^  }$", text, re.MULTILINE | re.DOTALL))
    fields = {"frames": "frames", "bytes": "bytes", "dropped_frames": "(?:nic|mbuf|kernel)_frames"}
    return {name: sum(map(int, re.findall(rf" {field}: (\d+)", headers))) for name, field in fields.items()}
