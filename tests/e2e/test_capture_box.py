"""A capture box for real, in a guest: hugepages, vfio-pci, and the probe on an emulated PCI NIC."""
import json
import re
import socket
import struct
from typing import NamedTuple

import pytest

from support import packets, programs
from support.guest import TIMEOUT_S, Guest
from support.packets import frame, tcp, udp
from support.spool_totals import spool_totals

HUGEPAGES, BIND_NIC = programs.ROOT / "scripts/hugepages", programs.ROOT / "scripts/bind-nic"


class Nic(NamedTuple):
    address: str
    device: str
    driver: str


MIRRORS = {
    "virtio": Nic("0000:00:05.0", "virtio-net-pci,disable-legacy=on,iommu_platform=on", "virtio-pci"),
}
# Two functions of one card, which share an IOMMU group.
TWINS = [Nic("0000:00:06.0", "e1000,multifunction=on", "e1000"), Nic("0000:00:06.1", "e1000", "e1000")]
MACHINE = [
    "-machine", "kernel-irqchip=split", "-device", "intel-iommu,intremap=on,aw-bits=48",
    "-object", "memory-backend-ram,id=m0,size=1G", "-numa", "node,memdev=m0,cpus=0",
    "-object", "memory-backend-ram,id=m1,size=1G", "-numa", "node,memdev=m1,cpus=1",
]


@pytest.fixture(scope="module")
def wires():
    """Each NIC's cable is a pair of sockets: the test's end, and qemu's."""
    pairs = {nic: socket.socketpair() for nic in [*MIRRORS.values(), *TWINS]}
    yield pairs
    for pair in pairs.values():
        for end in pair:
            end.close()


@pytest.fixture(scope="module")
def box(tmp_path_factory, wires):
    qemu = list(MACHINE)
    for number, (nic, (_, end)) in enumerate(wires.items()):
        qemu += ["-netdev", f"socket,id=n{number},fd={end.fileno()}"]
        qemu += ["-device", f"{nic.device},netdev=n{number},addr={nic.address[-4:]},romfile="]
    with Guest(
        tmp_path_factory.mktemp("box"), modules=["e1000", "virtio_net"], qemu=qemu,
        kernel_arguments="intel_iommu=on iommu=pt", pass_fds=[end.fileno() for _, end in wires.values()],
    ) as guest:
        guest.run("mkdir -p /etc/systemd/system")
        yield guest


def driver(box, nic):
    return box.run(f"basename $(readlink /sys/bus/pci/devices/{nic.address}/driver)").stdout.strip()


def pages(box):
    return box.run("cat /sys/devices/system/node/node*/hugepages/hugepages-2048kB/nr_hugepages").stdout.split()


def run_units(box, pattern):
    """What systemd would do at boot."""
    box.run(f"sed -n 's/^ExecStart=//p' /etc/systemd/system/sysinit.target.wants/{pattern} | sh -e")


def test_hugepages_are_reserved_kept_and_taken_back(box):
    box.run([HUGEPAGES, "reserve", "64M", "--node", 1, "--persist"])
    assert pages(box) == ["0", "32"]
    assert re.search(r"^1 +2M +32 +32 +64M +64M +/dev/hugepages-2M$", box.run([HUGEPAGES]).stdout, re.MULTILINE)

    box.run("echo 0 >/proc/sys/vm/nr_hugepages; umount /dev/hugepages-2M; rm /run/wanprobe-hugepages.json")
    run_units(box, "wanprobe-hugepages-*")
    assert pages(box) == ["0", "32"]

    box.run([HUGEPAGES, "undo"])
    assert pages(box) == ["0", "0"]
    assert "hugepages-2M" not in box.run("cat /proc/mounts; ls -R /etc/systemd/system").stdout


def test_default_route_is_found_through_a_bond_a_vlan_and_a_bridge(box):
    nic = TWINS[0]
    box.run(f"""
        ip link add bond type bond
        ip link set "$(ls /sys/bus/pci/devices/{nic.address}/net)" master bond
        ip link add link bond name vlan type vlan id 7
        ip link add lan type bridge
        ip link set vlan master lan
        for link in bond vlan lan; do ip link set $link up; done
    """)
    for version, table in (("4", "main"), ("6", "100")):
        box.run(f"ip -{version} route add default dev lan table {table}")
        refusal = box.run([BIND_NIC, "bind", "--force", *(twin.address for twin in TWINS)], status=1).stderr
        assert re.search(rf"IPv{version} default route \(eth\d > bond > vlan > lan\)", refusal)
        box.run(f"ip -{version} route del default dev lan table {table}")
    box.run("ip link del lan; ip link del bond")
    assert driver(box, nic) == nic.driver


def test_interface_of_another_namespace_is_seen(box):
    nic = TWINS[1]
    box.run(f"ip netns add other; ip link set $(ls /sys/bus/pci/devices/{nic.address}/net) netns other")
    assert "another network namespace" in box.run([BIND_NIC, "bind", nic.address], status=1).stderr
    box.run("ip -n other link set $(ip netns exec other ls /sys/class/net | grep eth) netns 1")


def test_a_group_is_bound_whole(box):
    addresses = [twin.address for twin in TWINS]
    assert f"with {addresses[1]} (e1000)" in box.run([BIND_NIC, "bind", addresses[0]], status=1).stderr
    box.run([BIND_NIC, "bind", *addresses, "--persist"])
    assert [driver(box, twin) for twin in TWINS] == ["vfio-pci"] * 2

    box.run(f"cp -a /etc/systemd/system /run/units; '{BIND_NIC}' undo {' '.join(addresses)}")
    assert [driver(box, twin) for twin in TWINS] == ["e1000"] * 2
    box.run("cp -a /run/units/. /etc/systemd/system")
    run_units(box, f"wanprobe-bind-nic-{addresses[0]}.service")
    assert [driver(box, twin) for twin in TWINS] == ["vfio-pci"] * 2


@pytest.mark.parametrize("nic", MIRRORS.values(), ids=MIRRORS)
def test_probe_meters_a_mirror_through_vfio(nic, box, wires):
    multicast = packets.ethernet(packets.ip("10.1.0.5", "239.1.1.1", udp(7, 8, bytes(100))), dst="01:00:5e:01:01:01")
    frames = {
        ("10.1.0.1", None): frame("10.1.0.1", "10.2.0.1", udp(5, 6), 60),
        ("10.1.0.2", None): frame("10.1.0.2", "10.2.0.1", tcp(40000, 80), 1514),
        ("10.1.0.3", 7): frame("10.1.0.3", "10.2.0.1", tcp(40001, 80), 1518, vlans=[7]),
        ("10.1.0.4", None): frame("10.1.0.4", "10.2.0.1", tcp(40002, 80), 9014),
        ("10.1.0.5", None): multicast,
        ("2001:db8::1", None): frame("2001:db8::1", "2001:db8:1::1", udp(9, 10), 333),
    }
    times, spool = 500, box.folder / f"spool-{nic.driver}"
    box.run([HUGEPAGES, "reserve", "128M"])
    box.run([BIND_NIC, "bind", nic.address])
    assert driver(box, nic) == "vfio-pci"

    def all_counted():
        report = programs.run("probe-decode", "report", spool, "--by", "proto", "--format", "json", status=None)
        return report.returncode == 0 and sum(row["packets"] for row in json.loads(report.stdout)["rows"]) >= sent

    options = ["--sample", 1, "--interval", "1s", "--max-flows", 4096, "--out", spool]
    with box.daemon("probe-capture", "--dpdk", f"-l 0-1 --in-memory -a {nic.address}", *options) as log:
        programs.wait_until(lambda: "link is up" in log.read_text(), "the link", TIMEOUT_S)
        wires[nic][0].settimeout(TIMEOUT_S)
        wires[nic][0].sendall(b"".join(struct.pack("!I", len(data)) + data for data in frames.values()) * times)
        sent = times * len(frames)
        assert "is open in process" in box.run([BIND_NIC, "undo", nic.address], status=1).stderr
        assert "are in use" in box.run([HUGEPAGES, "undo"], status=1).stderr
        programs.wait_until(all_counted, "the frames to be counted", TIMEOUT_S)

    assert programs.bytes_by("src,vlan", spool) == {key: times * len(data) for key, data in frames.items()}
    assert spool_totals(spool) == {"frames": sent, "bytes": times * sum(map(len, frames.values())), "dropped_frames": 0}
    box.run([BIND_NIC, "undo", nic.address])
    box.run([HUGEPAGES, "undo"])
    assert (driver(box, nic), pages(box)) == (nic.driver, ["0", "0"])
