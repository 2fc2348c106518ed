"""A collector on the demo's data, for its console."""
import os
import shutil
import signal
from pathlib import Path
from typing import Any

from lab.process import Process, find_program

DATA = "collector"


def deliver(folder: Path, inputs: list[Path]) -> None:
    """Copies the inputs into a data folder, as rsync would: the collector takes what it finds."""
    incoming = folder / DATA / "incoming"
    incoming.mkdir(parents=True)
    for path in inputs:
        if path.is_dir():
            shutil.copytree(path, incoming / path.name)
        else:
            shutil.copy(path, incoming)


def as_owner_of(folder: Path) -> dict[str, Any]:
    """Options for subprocess. Under sudo the data has been handed over, and a server needs no root."""
    status = folder.stat()
    return {"user": status.st_uid, "group": status.st_gid, "extra_groups": []} if os.geteuid() == 0 else {}


def serve(folder: Path, listen: str) -> None:
    """Until Ctrl-C or SIGTERM."""
    command = [find_program("probe-decode"), "serve", "--data", folder / DATA, "--config", folder / "wanprobe.conf"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    collector = Process(
        "probe-decode serve", [*command, "--listen", listen], folder / "collector.log", **as_owner_of(folder)
    )
    try:
        url = collector.wait_for(r"ready: (\S+)")[1]
        print(f"\nThe console is at {url} until you press Ctrl-C.")
        collector.process.wait()
    except KeyboardInterrupt:
        pass
    finally:
        collector.finish()
