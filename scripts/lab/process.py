"""Finds the built programs, and runs a program in the background."""
import functools
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("WANPROBE_BUILD", "build")
T = TypeVar("T")


class LabError(Exception):
    """A step failed; the message says which, with the program's own words."""


@functools.cache
def find_program(name: str) -> Path:
    """The shallowest executable of that name in the build folder, leaving out nested builds."""
    nested = [ninja.parent for ninja in BUILD.glob("*/build.ninja")]
    found = [
        path
        for path in BUILD.rglob(name)
        if path.is_file() and os.access(path, os.X_OK) and not any(map(path.is_relative_to, nested))
    ]
    if not found:
        raise LabError(f"{name} is not in {BUILD}: run scripts/build")
    return min(found, key=lambda path: len(path.parts))


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


class Process:
    """A running program. Its output goes to a file, so it never blocks on a full pipe."""

    def __init__(self, name: str, command: Sequence[object], log_path: Path, **options: Any) -> None:
        self.name, self.log_path = name, log_path
        with log_path.open("wb") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = subprocess.Popen([str(word) for word in command], **(streams | options))
        self.pid = self.process.pid

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def failure(self) -> LabError:
        return LabError(f"{self.name} exited {self.process.returncode}:\n{self.log}")

    def wait_while_running(self, condition: Callable[[], T | None], what: str, timeout: float = 60) -> T:
        """Like wait_until(), but gives up as soon as the program has ended."""
        def met() -> T | None:
            ended = self.process.poll() is not None
            if not (value := condition()) and ended:
                raise self.failure()
            return value

        return wait_until(met, f"{self.name} to {what}", timeout)

    def wait_for(self, pattern: str, timeout: float = 60) -> re.Match[str]:
        """Waits until the log matches a regular expression, and returns the match."""
        return self.wait_while_running(lambda: re.search(pattern, self.log), f"log {pattern!r}", timeout)

    def wait(self, timeout: float = 120) -> str:
        """Waits for the program to succeed, and returns its log."""
        if self.process.wait(timeout) != 0:
            raise self.failure()
        return self.log

    def stop(self, signal_number: int = signal.SIGTERM, timeout: float = 60) -> int:
        """Signals the program, if it still runs, and returns its exit status."""
        self.process.send_signal(signal_number)
        return self.process.wait(timeout)

    def finish(self) -> str:
        """Stops a daemon, which must then succeed, and returns its log."""
        self.stop()
        return self.wait()
