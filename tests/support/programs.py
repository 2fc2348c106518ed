"""Finds and runs the built programs: those under $WANPROBE_BUILD, by default build/.

A sanitizer's report fails the test, whatever exit status the test expected.
"""
import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("WANPROBE_BUILD", "build")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|:\d+: runtime error: ")
# The sanitizers' own exit status is 1, which the programs use for damaged input.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=86",
    "UBSAN_OPTIONS": "exitcode=86:halt_on_error=1:print_stacktrace=1",
}


@functools.cache
def find(name):
    """The shallowest executable of that name in the build folder, leaving out nested builds."""
    nested = [ninja.parent for ninja in BUILD.glob("*/build.ninja")]
    found = [
        path
        for path in BUILD.rglob(name)
        if path.is_file() and os.access(path, os.X_OK) and not any(map(path.is_relative_to, nested))
    ]
    assert found, f"{name} is not in {BUILD}: run scripts/build"
    return min(found, key=lambda path: len(path.parts))


def environment(extra=None):
    return {**SANITIZER_OPTIONS, **os.environ, **(extra or {})}


def command(name, *args, prefix=()):
    return [str(word) for word in (*prefix, find(name), *args)]


def check_sanitizers(name, stderr):
    assert not SANITIZER_REPORT.search(stderr), f"{name}: a sanitizer reported:\n{stderr}"


def run_unchecked(name, *args, prefix=(), env=None, timeout=120, **options):
    return subprocess.run(
        command(name, *args, prefix=prefix), env=environment(env), timeout=timeout,
        capture_output=True, encoding="utf-8", errors="surrogateescape", **options,
    )


def run(name, *args, status=0, **options):
    """Runs a program to its end and checks its exit status; `status=None` accepts any.

    `prefix` goes before the program (nsenter, setpriv), `env` adds to the environment, and other
    options go to subprocess.run. Returns the CompletedProcess, with text output.
    """
    done = run_unchecked(name, *args, **options)
    check_sanitizers(name, done.stderr)
    assert status in (None, done.returncode), f"{name} exited {done.returncode}, not {status}:\n{done.stderr}"
    return done


def decode(*args, **options):
    """The JSON answer of probe-decode."""
    return json.loads(run("probe-decode", *args, "--format", "json", **options).stdout)


def dump(*args, type=None, **options):
    """The records that `probe-decode dump` prints, or those of one type."""
    records = map(json.loads, run("probe-decode", "dump", *args, **options).stdout.splitlines())
    return [record for record in records if type in (None, record["type"])]


def rows(by, *args, **options):
    """Every row of a report, keyed by the tuple of its values for `by`, such as "user,program"."""
    answer = decode("report", *args, "--by", by, "--top", 0, **options)["rows"]
    keyed = {tuple(row[dimension] for dimension in by.split(",")): row for row in answer}
    assert len(keyed) == len(answer), f"the report by {by} repeats a row"
    return keyed


def bytes_by(by, *args, **options):
    """Like rows(), with each row's bytes alone."""
    return {key: row["bytes"] for key, row in rows(by, *args, **options).items()}


def wait_until(condition, what, timeout=60):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.02)
    return value


class Daemon:
    """A running program. Its output goes to a file, so it never blocks on a full pipe."""

    def __init__(self, name, process, log_path):
        self.name, self.process, self.pid, self.log_path = name, process, process.pid, log_path

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for(self, pattern, timeout=60):
        """Waits until the log matches a regular expression, and returns the match."""
        def logged():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, f"{self.name} exited {self.process.returncode}:\n{self.log}"
            return match

        return wait_until(logged, f"{self.name} to log {pattern!r}", timeout)

    def stop(self, signal_number=signal.SIGTERM, timeout=60):
        """Signals the program, if it still runs, and returns its exit status."""
        self.process.send_signal(signal_number)
        status = self.process.wait(timeout)
        check_sanitizers(self.name, self.log)
        return status


@contextlib.contextmanager
def daemon(name, *args, prefix=(), env=None, status=0, **options):
    """Starts a program and waits for `ready`; at the end stops it and checks its exit status."""
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        process = subprocess.Popen(
            command(name, *args, prefix=prefix), env=environment(env),
            stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options,
        )
        try:
            running = Daemon(name, process, Path(log.name))
            running.wait_for(r"\bready\b")
            yield running
            ended = running.stop()
            assert status in (None, ended), f"{name} exited {ended}, not {status}:\n{running.log}"
        finally:
            process.kill()
            process.wait()
