"""A collector that is killed in the middle of its work, at a step that killed_at_step.c counts."""
import contextlib
import http.client
import re
import signal
import urllib.error
import urllib.request

from support import programs
from support.collector import Collector


def run_until_killed(folder, step, *options, uploads=()):
    """Starts a collector and sends it the uploads in turn until it dies. Returns those that got no receipt."""
    preload = {
        "LD_PRELOAD": str(programs.find("libkilled_at_step.so")),
        "KILLED_AT_STEP": str(step),
        "ASAN_OPTIONS": "exitcode=86:verify_asan_link_order=0",
    }
    words = programs.command("probe-decode", "serve", "--data", folder, "--listen", "127.0.0.1:0", *options)
    daemon = programs.Daemon("probe-decode", words, folder.parent / "killed.log", env=programs.environment(preload))
    left = list(uploads)

    def is_dead():
        """Each answer is a step, so asking ends even a collector that has nothing left to do."""
        if re.search(r"\bready\b", daemon.log):
            running = Collector(daemon, folder)
            with cut_off():
                while left:
                    running.post(left[0])
                    del left[0]
                urllib.request.urlopen(f"{running.url}/", timeout=60).close()
        return daemon.process.poll() is not None

    try:
        programs.wait_until(is_dead, f"step {step}")
    finally:
        status = daemon.stop(signal.SIGKILL)
    assert status == -signal.SIGKILL, daemon.log
    return left


@contextlib.contextmanager
def cut_off():
    """Passes over a broken connection, but not over a refusal."""
    try:
        yield
    except urllib.error.HTTPError:
        raise
    except (OSError, http.client.HTTPException):
        pass
