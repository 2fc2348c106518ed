#!/usr/bin/python3
"""Whether `slow` finds what limits real TCP transfers, and agrees with `ss -ti`. Needs root.

Each repeat runs every case in both directions: alone, beside the others, and beside a full link.
There is a lab for each congestion control and path, and they run at the same time.
With --guest it all runs under Debian's kernel in qemu, in one lab after another.
"""
import argparse
import collections
import concurrent.futures
import itertools
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "scripts"), str(ROOT / "tests")]
from lab.process import BUILD  # noqa: E402
from support.guest import Guest  # noqa: E402
from support.limits import LIMITS, NEED_DELAY, measured  # noqa: E402


def play(controls, delay_ms, arguments):
    cases = [case for case in LIMITS if delay_ms or case not in NEED_DELAY]
    modest = [case for case in cases if case not in ("greedy", "lossy")]
    with tempfile.TemporaryDirectory() as folder, measured(Path(folder), delay_ms, arguments.mbps) as transfers:
        for _, control, pulled in itertools.product(range(arguments.repeats), controls, (False, True)):
            # Loss on the way of a full link counts as the link's, so that transfer goes the other way.
            rounds = [[([*modest, "lossy"], control, pulled)]]
            rounds += [[([*modest, "greedy"], control, pulled), (["lossy"], control, not pulled)]]
            rounds += [[([case], control, pulled)] for case in cases if not arguments.together]
            for groups in rounds:
                transfers.run(*groups, seconds=arguments.seconds)
    return [(delay_ms, transfer) for transfer in transfers.all]


def run_in_guest():
    words = [word for word in sys.argv[1:] if word != "--guest"]
    with tempfile.TemporaryDirectory() as folder, Guest(folder, cpus=1) as guest:
        done = guest.run(["env", f"WANPROBE_BUILD={BUILD}", Path(__file__).resolve(), "--serial", *words],
                         status=None, timeout=None)
        print(guest.run("uname -r").stdout, done.stdout, done.stderr, sep="", end="")
    return done.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--mbps", type=int, default=20)
    parser.add_argument("--controls", nargs="+", default=["reno", "cubic", "bbr"], help="also mptcp:cubic and so on")
    parser.add_argument("--delays", nargs="+", type=int, default=[0, 20], help="milliseconds each way")
    parser.add_argument("--together", action="store_true", help="leave out the runs of each case alone")
    parser.add_argument("--verbose", action="store_true", help="show each figure that disagrees")
    parser.add_argument("--serial", action="store_true", help="one lab at a time, for a slow machine")
    parser.add_argument("--guest", action="store_true")
    arguments = parser.parse_args()
    if arguments.guest:
        return run_in_guest()
    right, agreed = collections.defaultdict(list), collections.defaultdict(list)
    groups = [arguments.controls] if arguments.serial else [[control] for control in arguments.controls]
    labs = list(itertools.product(groups, arguments.delays))
    with concurrent.futures.ThreadPoolExecutor(1 if arguments.serial else len(labs)) as pool:
        played = list(itertools.chain(*pool.map(lambda lab: play(*lab, arguments), labs)))
    for delay_ms, it in played:
        right[it.case, it.control].append(it.row["limit"] == LIMITS[it.case])
        for name in it.figures():
            agreed[name, it.control].append(name not in it.disagreements())
        if not right[it.case, it.control][-1] or arguments.verbose and it.disagreements():
            print(it.case, it.control, f"{delay_ms} ms", it.port, it.row["limits"], it.disagreements())
    for title, counts in (("The right limit", right), ("Within 10% of the kernel's", agreed)):
        print(f"\n{title:28}", *(f"{control:>11}" for control in arguments.controls))
        for name in dict.fromkeys(name for name, _ in counts):
            each = (counts[name, control] for control in arguments.controls)
            print(f"{name:28}", *(f"{f'{sum(results)}/{len(results)}':>11}" for results in each))
    return not all(map(all, right.values()))


if __name__ == "__main__":
    sys.exit(main())
