"""What a running process has used, from /proc."""
import contextlib
import os
import time
from pathlib import Path


def cpu_seconds(pid):
    """Of all its threads, those that have ended too. This is the number that clock_getcpuclockid() gives."""
    return time.clock_gettime(~pid << 3 | 2)


def memory_mib(pid):
    """The most that it has had resident."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def open_sockets(pid):
    targets = set()
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.add(os.readlink(path))
    return {target for target in targets if target.startswith("socket:")}
