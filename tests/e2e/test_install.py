"""`meson install`: the programs, units, settings, manual pages and completion. scripts/clean-root does more."""
import os
import re
import socket
import tempfile
from pathlib import Path

import pytest

from lab import ACCOUNTS, Capture, Lab, curl, serve_web
from lab.meters import EAL_WITHOUT_HUGEPAGES
from support import programs
from support.installed import Installation, output

PROGRAMS = ["probe-agent", "probe-capture", "probe-decode", "probe-ship"]
SCRIPTS = ["wanprobe-bind-nic", "wanprobe-hugepages"]
UNITS = [f"wanprobe-{name}.service" for name in ("agent", "capture@", "collector", "receiver", "ship")]
SOURCES = {
    "interface": ["--interface", "mirror"],
    "dpdk": ["--dpdk", f"{EAL_WITHOUT_HUGEPAGES} --vdev net_af_packet0,iface=mirror"],
}
# It stands in for the units' user, whom the tests do not add to the machine.
SERVICE_UID = ACCOUNTS["svc-backup"]


@pytest.fixture(scope="module")
def installed():
    # Not pytest's folder, which only its own user may enter.
    with tempfile.TemporaryDirectory(prefix="wanprobe-install-", dir="/tmp") as destdir:
        os.chmod(destdir, 0o755)
        yield Installation(destdir)


def helps(installed, name):
    """A program's --help, and that of each of its commands, by the words that ask for it."""
    program = installed.prefix / ("sbin" if name in SCRIPTS else "bin") / name
    text = output(program, "--help")
    commands = re.findall(r"(?m)^ {2,4}([a-z]+)  ", text.partition("Commands")[2] + text.partition("  COMMAND\n")[2])
    assert bool(commands) == (name in ["probe-decode", *SCRIPTS])
    return {(): text, **{(command,): output(program, command, "--help") for command in commands}}


def options_in(help):
    return set(re.findall(r"(?m)^  (?:-h, )?(--[\w-]+)", help))


def complete(installed, *words, cwd=None):
    """What Tab offers for the last word."""
    script = """
        source "$0" && COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) && read -r _ _ completer _ < <(complete -p "$1")
        "$completer" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
    """
    file = installed.prefix / "share/bash-completion/completions" / words[0]
    return set(output("bash", "-c", script, file, *words, cwd=cwd, env={"PATH": f"{installed.bin}:/usr/bin"}).split())


@pytest.mark.parametrize("name", PROGRAMS)
def test_version_and_examples(installed, name):
    version = re.match(r"wanprobe \((.*?)\)", (programs.ROOT / "debian/changelog").read_text())[1]
    assert output(installed.bin / name, "--version") == f"{name} {version}\n"
    for command, help in helps(installed, name).items():
        assert name in help.partition("\nexamples:\n")[2], command


@pytest.mark.parametrize("name", PROGRAMS + SCRIPTS)
def test_manual_page_has_every_command_and_option(installed, name):
    environment = {"PATH": "/usr/bin", "MANPATH": installed.prefix / "share/man", "MANWIDTH": "500", "LC_ALL": "C"}
    page = output("man", "--warnings", name, env=environment)
    wanted = set()
    for command, help in helps(installed, name).items():
        assert " ".join((name, *command)) in re.sub(r"[][]", "", page)
        wanted |= options_in(help)
    listed = re.findall(r"(?m)^ {7}(--[\w-]+)(?: \w, (--[\w-]+))?", page)
    assert {option for line in listed for option in line if option} == wanted


@pytest.mark.parametrize("name", PROGRAMS)
def test_completion_offers_every_option(installed, name):
    for command, help in helps(installed, name).items():
        assert complete(installed, name, *command, "--") == options_in(help)


def test_completion_offers_commands_and_values(installed, tmp_path):
    (tmp_path / "spool").mkdir()
    (tmp_path / "site.conf").touch()
    for words, offers in {
        "probe-decode s": {"serve", "slow", "spool", "site.conf"},
        "probe-decode why s": {"spool", "site.conf"},
        "probe-decode ledger --format ": {"table", "csv", "json"},
        "probe-decode spool --by user,pe": {"user,peer_user", "user,peer_program", "user,peer_host"},
        "probe-decode spool --top ": set(),
        "probe-capture --outgoing ": {"auto", "count", "ignore"},
        "probe-capture --interface lo": {"lo"},
        "probe-agent --out = s": {"spool"},
        "probe-ship sp": {"spool"},
    }.items():
        assert complete(installed, *words.split(" "), cwd=tmp_path) == offers, words


def test_only_the_probe_links_dpdk_and_only_the_agent_libbpf(installed):
    libraries = {name: output("ldd", installed.bin / name) for name in PROGRAMS}
    assert [name for name in PROGRAMS if "librte_" in libraries[name]] == ["probe-capture"]
    assert [name for name in PROGRAMS if "libbpf" in libraries[name]] == ["probe-agent"]


def test_example_configuration_is_valid_with_and_without_its_settings(installed, tmp_path):
    example, in_force = installed.settings / "wanprobe.conf", tmp_path / "wanprobe.conf"
    in_force.write_text(re.sub(r"(?m)^#(?=\S)", "", example.read_text()))
    assert "ny-wan" not in programs.run("probe-decode", "check", "--config", example).stdout
    assert "ny-wan" in programs.run("probe-decode", "check", "--config", in_force).stdout


def test_installing_again_keeps_the_settings(installed):
    (installed.settings / "agent.env").write_text("OPTIONS=--verbose\n")
    installed.install()
    assert (installed.settings / "agent.env").read_text() == "OPTIONS=--verbose\n"


def test_packages_are_built_with_what_the_tree_is():
    listed = re.search(r"\[build\]\n(.*?)\n\n", (programs.ROOT / "scripts/packages.txt").read_text(), re.DOTALL)[1]
    depends = re.findall(r"(?m)^ (\S+),$", (programs.ROOT / "debian/control").read_text().partition("\n\n")[0])
    assert set(listed.split()) - set(depends) == {"gcc", "libc6-dev"}  # build-essential has these


def test_systemd_accepts_the_units_and_finds_them_confined(installed, tmp_path):
    assert sorted(path.name for path in installed.units.iterdir()) == UNITS
    for name in UNITS:
        unit = tmp_path / name.replace("@", "@ny-wan")
        unit.write_text(installed.unit_text(name))
        environment = {"PATH": "/usr/bin", "MANPATH": installed.prefix / "share/man"}
        assert output("systemd-analyze", "verify", unit, env=environment) == ""
        output("systemd-analyze", "security", "--offline=yes", "--threshold=30", unit)


class Service:
    """A unit's command on a lab's node, with the privileges that the unit grants and systemd's notifications."""

    def __init__(self, installed, node, name, *options, url=None):
        unit = installed.service(name)
        assert (unit["User"], unit["Type"]) == (["wanprobe"], ["notify"])

        def only(key):
            return ",".join(["-all", *(f"+{word[4:].lower()}" for word in unit.get(key, []))])

        granted = only("AmbientCapabilities")
        assert only("CapabilityBoundingSet") == granted and "CapabilityBoundingSet" in unit
        words = ["setpriv", f"--reuid={SERVICE_UID}", f"--regid={SERVICE_UID}", "--clear-groups", "--no-new-privs"]
        words += [f"--{kind}={granted}" for kind in ("bounding-set", "inh-caps", "ambient-caps")]
        for word in unit["ExecStart"]:
            words += {"$OPTIONS": options, "${URL}": [url], "%i": ["ny-wan"]}.get(word, [word])

        folder = Path(tempfile.mkdtemp(dir=installed.destdir))
        self.systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.systemd.bind(str(folder / "notify"))
        self.systemd.setblocking(False)
        for path in (folder, folder / "notify"):
            os.chown(path, SERVICE_UID, SERVICE_UID)
        variables = {"NOTIFY_SOCKET": f"{folder}/notify", "RUNTIME_DIRECTORY": str(folder), "WATCHDOG_USEC": "20000000"}
        self.reload_command = unit["ExecReload"]
        self.process = node.start(*words, env=programs.SANITIZER_OPTIONS | variables, umask=int(unit["UMask"][0], 8))
        self.said = ""
        self.wait_to_say("READY=1")

    def wait_to_say(self, message):
        def has_said():
            try:
                self.said += self.systemd.recv(4096).decode()
            except BlockingIOError:
                pass
            return message in self.said

        self.process.wait_while_running(has_said, f"say {message}")

    def reload(self):
        output(*self.reload_command, env={"MAINPID": str(self.process.pid)})

    def stop(self):
        with self.systemd:
            self.wait_to_say("WATCHDOG=1")
            programs.check_sanitizers(self.process.name, self.process.finish())


@pytest.mark.root("runs the services in the lab")
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_services_do_their_job_with_what_their_units_grant(installed, source):
    installed = Installation(Path(tempfile.mkdtemp(dir=installed.destdir)) / "root")
    installed.destdir.parent.chmod(0o755)
    spool, data = installed.below("/var/spool/wanprobe"), installed.below("/var/lib/wanprobe")
    for folder in (spool, data):
        folder.mkdir(parents=True)
        os.chown(folder, SERVICE_UID, SERVICE_UID)

    with Lab(hosts_per_site=1) as lab:
        client, box = lab.hosts["chi-1"], lab.captures["ny"]
        (installed.settings / "wanprobe.conf").write_text(re.sub(r"(?m)^switch.*\n", "", lab.config.read_text()))
        collector = Service(installed, box, "wanprobe-collector.service")
        shipper = Service(installed, box, "wanprobe-ship.service", url="http://127.0.0.1:8750")
        agent = Service(installed, client, "wanprobe-agent.service", "--cgroup", client.cgroup, "--interval", "1s")
        probe = Service(installed, box, "wanprobe-capture@.service", *source, "--interval", "1s", "--sample", 1)
        for service in (collector, shipper, agent, probe):
            service.reload()

        wire = Capture(lab)
        page = lab.make_file("page", 200_000)  # fits the smallest ring, since a test cannot raise the locked memory
        client.run(*curl(serve_web(lab.hosts["ny-1"], "svc-docs", page)), user="quant1")
        lab.settle()
        wire.finish()
        probe.stop()
        agent.stop()
        shipper.process.wait_while_running(lambda: not list(spool.glob("*.pb.zst")), "empty the spool")
        shipper.stop()
        collector.stop()

        assert programs.bytes_by("user,program", data)["quant1", "curl"] == wire.bytes("tcp port 8000")
        assert [path for path in data.rglob("*") if path.stat().st_mode & 0o007] == []
