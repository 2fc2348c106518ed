"""The packages under systemd, set up by the commands of docs/deployment.md: the step `boot` of scripts/clean-root.

The guest is collector, host and capture box at once. It has two links: ny-wan is a veth to a web server's namespace,
and chi-wan an emulated NIC under vfio. The tests follow each other on one guest.
"""
import json
import os
import re
import shutil
import socket
import struct
from pathlib import Path

import pytest

from support import programs
from support.guest import TIMEOUT_S, Guest, host, unpacked_kernel
from support.packets import frame, udp

SYSTEM = Path(os.environ["WANPROBE_ROOT"])
NIC = "0000:00:05.0"
SERVICES = "wanprobe-collector wanprobe-ship wanprobe-agent wanprobe-capture@ny-wan wanprobe-capture@chi-wan"
CONFIG = """
[site ny]
prefixes = 10.1.0.0/16
[site chi]
prefixes = 10.2.0.0/16
[link ny-wan]
site = ny
[link chi-wan]
site = chi
"""
NETWORK = """
echo 10.1.0.5 collector.example.org >>/etc/hosts
ip netns add far
ip link add wan type veth peer name wan netns far
ip address add 10.1.0.5/8 dev wan
ip -n far address add 10.2.0.9/8 dev wan
ip link set wan up
ip -n far link set wan up
"""


def documented(heading):
    """The first block of commands under a heading of the deployment page. The packages are there already."""
    page = (programs.ROOT / "docs/deployment.md").read_text()
    block = re.search(rf"(?ms)^#+ [^\n]*{heading}\n.*?^```sh\n(.*?)^```", page)[1]
    return re.sub(r"(?m)^apt install .*\n", "", block)


@pytest.fixture(scope="module")
def wire():
    ours, qemus = socket.socketpair()
    with ours, qemus:
        yield ours, qemus


@pytest.fixture(scope="module")
def box(tmp_path_factory, wire):
    (modules,) = unpacked_kernel().glob("lib/modules/*")
    shutil.copytree(modules, SYSTEM / "lib/modules" / modules.name, dirs_exist_ok=True)
    host("chroot", SYSTEM, "/sbin/depmod", modules.name)

    def boot():
        return Guest(
            tmp_path_factory.mktemp("box"), system=SYSTEM, pass_fds=[wire[1].fileno()],
            kernel_arguments="intel_iommu=on iommu=pt systemd.unit=multi-user.target", qemu=[
                "-machine", "kernel-irqchip=split", "-device", "intel-iommu,intremap=on,aw-bits=48",
                "-netdev", f"socket,id=mirror,fd={wire[1].fileno()}",
                "-device", "virtio-net-pci,disable-legacy=on,iommu_platform=on,netdev=mirror,addr=05.0,romfile=",
            ],
        )

    # A guest's changes end with it, so the settings of the first are carried over to the second.
    with boot() as guest:
        (guest.folder / "wanprobe.conf").write_text(CONFIG)
        guest.run(f"""
            cp wanprobe.conf /etc/wanprobe
            wanprobe-hugepages reserve 128M --nic {NIC} --persist
            wanprobe-bind-nic bind {NIC} --persist
            echo "OPTIONS=\\"--dpdk '-l 0-1 --in-memory -a {NIC}' --interval 1s --max-flows 4096 --sample 1\\"" \\
                >/etc/wanprobe/capture-chi-wan.env
            systemctl enable wanprobe-capture@chi-wan
            tar -C / -cf settings.tar etc/wanprobe etc/systemd/system
        """)
    host("tar", "-C", SYSTEM, "-xf", guest.folder / "settings.tar")
    with boot() as guest:
        yield guest
        print(guest.run("journalctl --no-pager --unit 'wanprobe-*'").stdout)


def show(box, name):
    return box.run(f"systemctl show --value --property {name} {SERVICES}").stdout.split()


def wait_for_row(box, by, wanted):
    def found():
        answer = box.run(f"probe-decode /var/lib/wanprobe --by {by} --format json", status=None).stdout
        return answer and [row for row in json.loads(answer)["rows"] if wanted(row)]

    programs.wait_until(found, f"a row by {by}", TIMEOUT_S)


def test_the_probe_starts_at_boot_on_its_hugepages_and_nic(box):
    box.run("systemctl is-system-running --wait", status=None)
    box.run("systemctl is-active wanprobe-capture@chi-wan")


def test_the_documented_commands_start_the_rest(box):
    box.run(NETWORK)
    box.run(documented("The collector"))
    box.run(documented("Every machine that sends").replace("TOKEN", "$(cat /etc/wanprobe/send-tokens)"))
    box.run(documented("Hosts"))
    box.run(documented("The capture box").replace("eth1", "wan"))
    assert show(box, "ActiveState") == ["active"] * 5


def test_frames_on_the_nic_reach_the_collector(box, wire):
    data = frame("10.2.7.7", "10.1.7.7", udp(5, 6), 1000)
    wire[0].sendall((struct.pack("!I", len(data)) + data) * 100)
    wait_for_row(box, "link,src", lambda row: (row["src"], row["bytes"]) == ("10.2.7.7", 100_000))


def test_a_download_has_its_owner(box):
    box.run("""
        useradd quant1
        head -c 1000000 /dev/urandom >/run/page
        systemd-run --property NetworkNamespacePath=/run/netns/far python3 -m http.server --directory /run 8000
        runuser -u quant1 -- curl -sSf --retry 60 --retry-delay 1 --retry-connrefused -o /dev/null 10.2.0.9:8000/page
    """)
    wait_for_row(box, "link,user,program", lambda row: (row["user"], row["program"]) == ("quant1", "curl")
                 and row["bytes"] > 1_000_000)
    assert "quant1" in box.run(documented("Look")).stdout
    box.run("runuser -u quant1 -- ls /var/spool/wanprobe", status=2)
    box.run("runuser -u quant1 -- ls /var/lib/wanprobe", status=2)


def test_services_feed_the_watchdog_and_survive_a_reload(box):
    before, fed = show(box, "MainPID"), show(box, "WatchdogTimestampMonotonic")
    box.run(f"systemctl reload {SERVICES}")
    programs.wait_until(
        lambda: all(map(str.__ne__, fed, show(box, "WatchdogTimestampMonotonic"))), "the watchdog", TIMEOUT_S
    )
    assert (show(box, "MainPID"), show(box, "NRestarts")) == (before, ["0"] * 5)


def test_an_upgrade_restarts_them_and_a_purge_stops_them(box):
    before = show(box, "MainPID")
    box.run("dpkg --install /packages/wanprobe-{agent,capture,decode,common}_*.deb", timeout=3 * TIMEOUT_S)
    assert show(box, "ActiveState") == ["active"] * 5 and not set(before) & set(show(box, "MainPID"))

    box.run("dpkg --purge wanprobe-{agent,capture,decode,common}", timeout=3 * TIMEOUT_S)
    assert show(box, "ActiveState") == ["inactive"] * 5
    assert box.run("find /etc/systemd/system -name 'wanprobe*'").stdout == ""
    box.run("ls /var/lib/wanprobe/batches")
