#!/usr/bin/python3
"""Measure the collector under made-up fleets. Each figure is printed beside its target; exits 1 if one is missed.

Build first, with scripts/build -Dtests=enabled. A part's size can be changed, but its targets are for the usual one.
"""
import argparse
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "scripts")]

from bench import fleet_intake, fleet_questions  # noqa: E402
from bench.fleet_data import Figures  # noqa: E402

SITE = {"agents": 1000, "flows": 20_000, "users": 500}
PARTS = {
    "site": (fleet_intake.site, SITE | {"minutes": 5}),
    "live": (fleet_intake.live, SITE | {"agents": 2000, "flows": 100_000, "minutes": 15}),
    "backfill": (fleet_intake.backfill, SITE | {"minutes": 15}),
    "month": (fleet_questions.month, SITE | {"minutes": 12, "days": 30}),
    "chargeback": (fleet_questions.chargeback, {"links": 100, "users": 500, "minutes": 10}),
    "memory": (fleet_questions.memory, SITE | {"minutes": 20}),
}
SIZES = {
    "agents": "hosts",
    "flows": "flows a second",
    "users": "accounts",
    "minutes": "of batches",
    "days": "of stored facts",
    "links": "to bill",
}


def main():
    parts = "".join(f"\n  {name:12}{part.__doc__.splitlines()[0]}" for name, (part, _) in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"parts:{parts}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    for name, meaning in SIZES.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=meaning)
    given, figures = parser.parse_args(), Figures()
    for name in set(given.parts) - set(PARTS):
        parser.error(f"there is no part {name}; choose from {', '.join(PARTS)}")

    for name in given.parts or PARTS:
        part, usual = PARTS[name]
        size = {key: getattr(given, key) or value for key, value in usual.items()}
        print(f"{name}: {', '.join(f'{value:,} {key}' for key, value in size.items())}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch), argparse.Namespace(**size), figures)
    return 1 if figures.missed else 0


if __name__ == "__main__":
    sys.exit(main())
