"""What `meson install` makes of the build, and the settings of its units."""
import json
import re
import shlex
import subprocess
from collections import defaultdict
from pathlib import Path

from support import programs


def output(*command, **options):
    """The standard output of a command that succeeds without a word of complaint."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, ""), f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


class Installation:
    def __init__(self, destdir):
        self.destdir = Path(destdir)
        self.install()
        listed = json.loads((programs.BUILD / "meson-info/intro-buildoptions.json").read_text())
        options = {option["name"]: option["value"] for option in listed}
        self.prefix = self.below(options["prefix"])
        self.bin = self.prefix / "bin"
        self.settings = self.below(Path(options["prefix"], options["sysconfdir"], "wanprobe"))
        self.units = self.prefix / "lib/systemd/system"

    def install(self):
        output("meson", "install", "-C", programs.BUILD, "--no-rebuild", "--destdir", self.destdir)

    def below(self, path):
        return self.destdir / Path(path).relative_to("/")

    def unit_text(self, name):
        """With the paths of our own files and folders moved below the DESTDIR."""
        ours = r"(?<=[= -])/[^\s=]*/(probe-|wanprobe)"
        return re.sub(ours, lambda path: f"{self.destdir}{path[0]}", (self.units / name).read_text())

    def service(self, name):
        """The words of each of a unit's keys."""
        words = defaultdict(list)
        for key, value in re.findall(r"(?m)^(\w+)=(.*)$", self.unit_text(name)):
            words[key] += shlex.split(value)
        return dict(words)
