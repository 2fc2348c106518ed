"""Batch files as zstd and protoc see them, with none of our code."""
import subprocess

from support.programs import ROOT


def pipe(command, data):
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True, cwd=ROOT / "proto").stdout


def unzstd(data):
    return pipe(["zstd", "-dc"], data)


def protoc(option, data):
    """`option` is --encode or --decode."""
    return pipe(["protoc", f"{option}=wanprobe.v1.Segment", "wanprobe.proto"], data)
