"""A machine in the lab: network, mount and host-name namespaces, and a cgroup."""
import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .process import LabError, Process
from .sandbox import Sandbox

# In a range that neither Debian nor systemd hands out by default.
ACCOUNTS = {
    name: 60601 + index
    for index, name in enumerate(
        ["quant1", "quant2", "quant3", "quant4", "research3", "research7", "svc-replica", "svc-docs", "svc-backup"]
    )
}
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# A name cache would answer from the machine's own files.
BOOT = """
echo "$1" >/proc/sys/kernel/hostname
for file in "$2"/*; do mount --bind "$file" "/etc/${file##*/}"; done
if [ -d /run/nscd ]; then mount -t tmpfs none /run/nscd; fi
ip link set lo up
echo ready
exec sleep infinity
"""


def write_accounts(folder: Path) -> None:
    """Makes the accounts' homes, and the files that each node mounts over those in /etc."""
    passwd, group = "", ""
    for name, uid in ACCOUNTS.items():
        home = folder / "home" / name
        home.mkdir(parents=True)
        os.chown(home, uid, uid)
        passwd += f"{name}:*:{uid}:{uid}::{home}:/bin/sh\n"
        group += f"{name}:*:{uid}:\n"
    (folder / "home").chmod(0o755)
    (folder / "etc").mkdir()
    for name, text in {
        "passwd": passwd + Path("/etc/passwd").read_text(),
        "group": group + Path("/etc/group").read_text(),
        # No name server can be reached, and a program that asks for one waits for seconds.
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }.items():
        (folder / "etc" / name).write_text(text)
        (folder / "etc" / name).chmod(0o644)


class Node:
    def __init__(self, sandbox: Sandbox, name: str) -> None:
        self.name, self.cgroup, self._sandbox = name, sandbox.cgroup / name, sandbox
        boot = ["unshare", "--net", "--mount", "--uts", "sh", "-ec", BOOT, "boot", name, sandbox.folder / "etc"]
        holder = sandbox.start(f"node {name}", [*sandbox.joining(self.cgroup), *boot], env={"PATH": PATH})
        holder.wait_for("ready")
        self.pid = holder.pid

    def home(self, user: str) -> Path:
        return self._sandbox.folder / "home" / user if user in ACCOUNTS else self._sandbox.folder

    def prefix(self, user: str | int | None = None, cgroup: str = "") -> list[str]:
        """The words before a command that run it here, in the user's home, keeping its process id.

        `user` is one of ACCOUNTS, or a bare uid; by default root. `cgroup` is a path below the node's.
        """
        words = self._sandbox.joining(self.cgroup / cgroup)
        words += ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--root"]
        words += ["env", f"--chdir={self.home(str(user))}"]
        if user not in (None, "root"):
            uid = ACCOUNTS[user] if isinstance(user, str) else user
            words += ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        return words

    def _environment(self, user: str | int | None, extra: Mapping[str, str] | None) -> dict[str, str]:
        """Not the caller's, whose proxy and PATH would change what the tools do."""
        return {"PATH": PATH, "HOME": str(self.home(str(user))), **(extra or {})}

    def run(
        self, *command: object, user: str | int | None = None, cgroup: str = "",
        env: Mapping[str, str] | None = None, input: str = "", timeout: float = 120,
    ) -> str:
        """Runs a command, which must succeed, and returns its standard output."""
        words = [str(word) for word in command]
        done = subprocess.run(
            self.prefix(user, cgroup) + words, env=self._environment(user, env), input=input, timeout=timeout,
            capture_output=True, text=True, errors="replace",
        )
        if done.returncode != 0:
            raise LabError(f"on {self.name}, {shlex.join(words)} exited {done.returncode}:\n{done.stderr}")
        return done.stdout

    def start(
        self, *command: object, user: str | int | None = None, cgroup: str = "",
        env: Mapping[str, str] | None = None, **options: Any,
    ) -> Process:
        """Starts a command in the background. It ends with the lab, if not before."""
        name = f"{Path(str(command[0])).name} on {self.name}"
        words = [*self.prefix(user, cgroup), *command]
        return self._sandbox.start(name, words, env=self._environment(user, env), **options)

    def serve(self, port: int, *command: object, **options: Any) -> Process:
        """Like start(), and waits until a TCP or UDP socket listens on the port."""
        server = self.start(*command, **options)
        server.wait_while_running(lambda: self.run("ss", "-Hlntu", f"sport = :{port}"), f"listen on port {port}")
        return server

    def shell(self, script: str) -> str:
        """Runs shell commands as root, up to the first that fails."""
        return self.run("sh", "-e", input=script)

    def counters(self, interface: str) -> dict[str, int]:
        """The interface's rx_ and tx_ bytes, packets and dropped."""
        stats = json.loads(self.run("ip", "-json", "-stats", "link", "show", interface))[0]["stats64"]
        return {f"{way}_{what}": stats[way][what] for way in ("rx", "tx") for what in ("bytes", "packets", "dropped")}


class Host(Node):
    """A node on a site's LAN, through its interface eth0."""

    def __init__(self, sandbox: Sandbox, site: str, site_number: int, number: int) -> None:
        super().__init__(sandbox, f"{site}-{number}")
        self.site = site
        self.ipv4, self.ipv6 = f"10.{site_number}.0.{number}", f"fd00:{site_number}::{number}"
