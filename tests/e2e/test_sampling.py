"""Sampled answers show their error, and the truth lies within it as often as it should."""
import csv
import io
import math
import random

import pytest

from support import programs
from support.scene import packet, socket

SERVER = "10.2.0.1:873"
FLOWS, FRAMES, SEEDS = 30, 2000, 16
USERS = {"quant1": 0.75, "quant2": 0.25}


def client(flow):
    return f"10.1.0.{flow + 1}:40000"


def sample(scene, capture, seed):
    spool = scene.folder / f"spool-{seed}"
    programs.run("probe-capture", "--read", capture, "--sample", 8, "--seed", seed, "--out", spool, *scene.config)
    return spool


def test_every_format_shows_the_error(scene):
    spool = sample(scene, scene.capture(packet(i / 1000, client(0), SERVER) for i in range(4000)), 1)
    [row] = scene.decode(spool, "--by", "src")["rows"]
    assert row["error"] == pytest.approx(1.96 * math.sqrt(row["packets"] / 8 * 8 * 7 * 1000**2), abs=20)

    [line] = csv.DictReader(io.StringIO(scene.run(spool, "--by", "src", "--format", "csv").stdout))
    assert (int(line["bytes"]), int(line["error"])) == (row["bytes"], row["error"])
    [line] = [line for line in scene.run(spool, "--by", "src").stdout.splitlines() if line.startswith(row["src"])]
    assert f"{round(row['error'] / 1000)} kB" in line


def test_intervals_hold_for_flows_split_between_owners_and_summed_again(scene):
    draw = random.Random(1)
    lengths = [draw.choices([64, 594, 1514], [7, 4, 1], k=FRAMES) for _ in range(FLOWS)]
    capture = scene.capture(
        packet(i / 400, client(flow), SERVER, length) for flow in range(FLOWS) for i, length in enumerate(lengths[flow])
    )
    records = scene.records(
        socket(client(flow), SERVER, user, role="client", sent=int(share * 100000), received=0)
        for flow in range(FLOWS)
        for user, share in USERS.items()
    )
    truth = {client(flow).split(":")[0]: sum(lengths[flow]) for flow in range(FLOWS)}

    def covers(row, size):
        return abs(row["bytes"] - size) <= row["error"]

    shares, sums = [], []
    for seed in range(SEEDS):
        inputs = [sample(scene, capture, seed), records, *scene.config]
        split, whole = programs.rows("src,user", *inputs), programs.rows("src", inputs[0], *scene.config)
        for src, size in truth.items():
            parts = [split[src, user] for user in USERS]
            summed = {"bytes": sum(p["bytes"] for p in parts), "error": math.hypot(*(p["error"] for p in parts))}
            assert summed == pytest.approx({key: whole[src,][key] for key in summed}, abs=2)
            shares += [covers(part, size * share) for part, share in zip(parts, USERS.values())]
            sums.append(covers(summed, size))
    assert 0.91 <= sum(sums) / len(sums) <= 0.98
    assert sum(shares) / len(shares) >= 0.94
