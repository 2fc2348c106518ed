"""A cgroup and a scratch folder that hold everything a lab makes, and are always removed.

Namespaces have no names: they live as long as their processes, which are all in the cgroup. A
janitor outside it waits for the end of a pipe, so it cleans up even if its parent is killed.
"""
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .process import LabError, Process

JANITOR = """
read -r _
echo 1 >"$1/cgroup.kill"
while grep -q 'populated 1' "$1/cgroup.events"; do sleep 0.02; done
find "$1" -depth -type d -delete && rm -rf --one-file-system "$2"
"""


def cgroup2_mount() -> Path:
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, mount_point, kind = line.split()[:3]
        if kind == "cgroup2":
            return Path(mount_point)
    raise LabError("the lab needs cgroup v2: mount -t cgroup2 none /sys/fs/cgroup")


class Sandbox:
    def __init__(self) -> None:
        if os.geteuid() != 0:
            raise LabError("the lab needs root, to make network namespaces and cgroups")
        mount = cgroup2_mount()
        try:
            self.cgroup = Path(tempfile.mkdtemp(prefix="wanprobe-lab-", dir=mount))
        except OSError as error:
            raise LabError(f"the lab cannot make a cgroup in {mount}: {error.strerror}") from error
        if not (self.cgroup / "cgroup.kill").exists():
            self.cgroup.rmdir()
            raise LabError("the lab needs Linux 5.14 or later, for cgroup.kill")
        # Not under $TMPDIR, which may be closed to the lab's accounts.
        self.folder = Path(tempfile.mkdtemp(prefix="wanprobe-lab-", dir="/tmp"))
        self._janitor = subprocess.Popen(
            ["sh", "-c", JANITOR, "janitor", self.cgroup, self.folder], stdin=subprocess.PIPE, start_new_session=True
        )
        self._processes: list[Process] = []
        self.cgroup.chmod(0o755)
        self.folder.chmod(0o755)

    def joining(self, cgroup: Path) -> list[str]:
        """The words before a command that run it in a cgroup, which is made if need be."""
        cgroup.mkdir(parents=True, exist_ok=True)
        return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup)]

    def start(self, name: str, command: Sequence[object], **options: Any) -> Process:
        """Starts a command that joins a cgroup. In a session of its own, Ctrl-C does not reach it."""
        log_path = self.folder / f"{len(self._processes)}.log"
        self._processes.append(Process(name, command, log_path, start_new_session=True, **options))
        return self._processes[-1]

    def close(self) -> None:
        # One that has only just started may not be in the cgroup yet.
        for started in self._processes:
            started.process.kill()
        for started in self._processes:
            started.process.wait()
        self._janitor.communicate()
        if self._janitor.returncode != 0:
            raise LabError(f"could not remove {self.cgroup} and {self.folder}")
