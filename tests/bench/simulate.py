#!/usr/bin/python3
"""Judge probe-decode's answers on simulated scenes. Each figure is printed beside its target; exits 1 on a miss.

A seed always gives the same scene. Build first; $WANPROBE_BUILD names another build than build/.
"""
import argparse
import collections
import shlex
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "scripts")]

from support.packets import EPOCH  # noqa: E402
from support.simulator.draw import draw  # noqa: E402
from support.simulator.judge import Verdict  # noqa: E402
from support.simulator.network import LENGTH_S  # noqa: E402

SHARES = (  # of the second count in the first, and the least percentage that meets the target
    ("unsampled figures", "unsampled figures within 0.5%", 100),
    ("sampled figures", "sampled figures within their error", 93),
    ("incidents", "incidents named", 99),
    ("hidden incidents", "hidden incidents named", None),
    ("scenes", "scenes without a failure", 100),
)
NEVER = ("healthy scenes with a warning", "false episodes")


def seed_range(text):
    first, _, last = text.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    if not seeds:
        raise argparse.ArgumentTypeError(f"{text} holds no seed")
    return seeds


def show_figures(counts):
    """Returns whether every target is met."""
    figures = []
    for whole, part, least in SHARES:
        percent = 100 * counts[part] / counts[whole] if counts[whole] else 100
        target = least and f"at least {least}%"
        figures.append((part, f"{counts[part]} of {counts[whole]}, {percent:.2f}%", target, percent >= (least or 0)))
    figures += [(name, counts[name], "0", not counts[name]) for name in NEVER]
    figures += [(name, counts[name], None, True) for name in ("healthy scenes", "flagged figures")]
    for name, value, target, met in figures:
        print(f"{name:36}{value:>26}" + (f"   target {target}: {'met' if met else 'MISSED'}" if target else ""))
    return all(met for *_, met in figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seed_range, default=[range(1, 501)], help="N or N-M; by default 1-500")
    parser.add_argument("--brief", action="store_true", help="list the seeds by kind of failure, without each scene")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave each scene's files in DIR/SEED, a new folder")
    parser.add_argument("--collector", action="store_true", help="ask a collector's store instead of the batches")
    given = parser.parse_args()
    counts, seeds_by_kind = collections.Counter(), collections.defaultdict(list)

    for seed in (seed for seeds in given.seeds for seed in seeds):
        if given.keep and (given.keep / str(seed)).exists():
            parser.error(f"{given.keep / str(seed)} exists already")
        with tempfile.TemporaryDirectory() as scratch:
            verdict = Verdict(draw(seed), (given.keep or Path(scratch)) / str(seed), given.collector)
        counts += verdict.counts + collections.Counter({"scenes": 1, "scenes without a failure": not verdict.failures})
        for kind in dict(verdict.failures):
            seeds_by_kind[kind].append(seed)
        if given.keep or verdict.failures and not given.brief:
            print(verdict, flush=True)
        if given.keep:
            words = *verdict.inputs, "--since", EPOCH, "--until", EPOCH + LENGTH_S
            print(f"  probe-decode report {shlex.join(map(str, words))}")
    for kind, seeds in sorted(seeds_by_kind.items()):
        print(f"{len(seeds):4} x {kind}: seeds {' '.join(map(str, seeds[:8]))}")
    return 0 if show_figures(counts) else 1


if __name__ == "__main__":
    sys.exit(main())
