"""Meter WAN traffic with DPDK, and report whose bytes they were.

As root it runs real tools in a lab of network namespaces. Otherwise it replays a generated capture.
"""
import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from lab.process import ROOT, LabError, find_program

from . import console, live, replay

MARKER = ".wanprobe-demo"
LISTEN = "127.0.0.1:8750"
# From the complaint to its cause, and then whether the figures can be trusted.
STORY = {"report": None, "slow": "service=replicator", "why": "link=ny-wan", "ledger": "link=ny-wan"}
QUESTIONS = {
    "Which jobs and hosts, and whose servers?": "--by user,job,host,peer_user --top 8",
    "What did one user do, over time?": "--by time,program --where user=research7",
    "Which addresses have no owner?": "--by src,dst,port --where basis=none",
    "The same report for a script:": "--format json",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "--host",
        nargs=argparse.REMAINDER,
        help="instead show who uses this host's own network; what follows are options of wanprobe-top",
    )
    parser.add_argument("--replay", action="store_true", help="replay a generated capture, also as root")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default=ROOT / "demo-data", help="where to leave the data (demo-data)"
    )
    parser.add_argument(
        "--serve",
        metavar="ADDRESS:PORT",
        nargs="?",
        const=LISTEN,
        help=f"then serve the console on the data ({LISTEN})",
    )
    return parser.parse_args()


def renew(folder: Path) -> None:
    """Empties a folder that an earlier demo filled, and refuses any other that is not empty."""
    if (folder / MARKER).exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise LabError(f"{folder} holds files that are not the demo's: name another folder with --out")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()


def hand_over(folder: Path) -> None:
    """Under sudo, gives the data to the person who will try the commands."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        for path in (folder, *folder.rglob("*")):
            os.chown(path, int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"]), follow_symlinks=False)


def prepare(lab_too: bool) -> None:
    print("Building...")
    if lab_too:
        subprocess.run([ROOT / "scripts/install-packages", "build", "lab"], check=True)
    subprocess.run([ROOT / "scripts/build"], check=True)


def watch_this_host(options: list[str]) -> None:
    """Becomes wanprobe-top, with the programs of this build."""
    if os.geteuid() != 0:
        raise LabError("the agent needs root: run sudo scripts/demo --host")
    prepare(lab_too=False)
    folders = [str(find_program(name).parent) for name in ("probe-agent", "probe-decode")]
    top = ROOT / "scripts/top"
    os.execve(top, [str(top), *options], {**os.environ, "PATH": os.pathsep.join([*folders, os.environ["PATH"]])})


def as_typed(path: Path) -> str:
    return f"./{path.relative_to(Path.cwd())}" if path.is_relative_to(Path.cwd()) else str(path)


def show(folder: Path, inputs: list[Path]) -> int:
    decoder = as_typed(find_program("probe-decode"))
    data = [*map(as_typed, inputs), "--config", as_typed(folder / "wanprobe.conf")]
    report = shlex.join([decoder, *data])
    print(f"\nThe data stays in {as_typed(folder)}. Try:")
    for question, options in QUESTIONS.items():
        print(f"\n  # {question}\n  {report} {options}")
    print(f"\n  # The records themselves:\n  {shlex.join([decoder, 'dump', as_typed(inputs[0])])} | head")
    status = 0
    for command, condition in STORY.items():
        words = [decoder, command, *data, *(["--where", condition] if condition else [])]
        print(f"\n$ {shlex.join(words)}")
        status = max(status, abs(subprocess.run(words).returncode))
    return status


def main() -> int:
    arguments = parse_arguments()
    folder = arguments.out.resolve()
    is_live = os.geteuid() == 0 and not arguments.replay and arguments.host is None
    is_played = False
    try:
        if arguments.host is not None:
            watch_this_host(arguments.host)
        renew(folder)
        try:
            prepare(lab_too=is_live)
            inputs = (live if is_live else replay).play(folder)
            if arguments.serve:
                console.deliver(folder, inputs)
        finally:
            hand_over(folder)
        is_played = True
        status = show(folder, inputs)
        if not is_live:
            print("\nThis was a replay. For live traffic and the eBPF agent: sudo scripts/demo")
        if arguments.serve:
            console.serve(folder, arguments.serve)
        else:
            print("\nTo see it in the console, add --serve.")
    except (LabError, OSError, subprocess.SubprocessError) as error:
        print(f"scripts/demo: {error}", file=sys.stderr)
        if is_live and not is_played and (folder / MARKER).exists():
            print("Where the live lab cannot run, try scripts/demo --replay.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


if __name__ == "__main__":
    sys.exit(main())
