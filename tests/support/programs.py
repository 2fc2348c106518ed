"""Finds and runs the built programs: those under $WANPROBE_BUILD, by default build/.

A sanitizer's report fails the test, whatever exit status the test expected.
"""
import contextlib
import glob
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from lab.process import BUILD, ROOT, Process, wait_until  # noqa: F401 (the tests take them from here)
from lab.process import find_program as find

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|:\d+: runtime error: ")
# The sanitizers' own exit status is 1, which the programs use for damaged input.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=86",
    "UBSAN_OPTIONS": "exitcode=86:halt_on_error=1:print_stacktrace=1",
}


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


class Daemon(Process):
    def stop(self, *args, **options):
        status = super().stop(*args, **options)
        check_sanitizers(self.name, self.log)
        return status


@contextlib.contextmanager
def daemon(name, *args, prefix=(), env=None, status=0, **options):
    """Starts a program and waits for `ready`; at the end stops it and checks its exit status."""
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        running = Daemon(name, command(name, *args, prefix=prefix), Path(log.name), env=environment(env), **options)
        try:
            running.wait_for(r"\bready\b")
            yield running
            ended = running.stop()
            assert status in (None, ended), f"{name} exited {ended}, not {status}:\n{running.log}"
        finally:
            running.process.kill()
            running.process.wait()


def batch_files(folder):
    """At any depth. Unlike Path.rglob, this passes over a folder that retention removes meanwhile."""
    return sorted(folder / name for name in glob.glob("**/*.pb.zst", root_dir=folder, recursive=True))
