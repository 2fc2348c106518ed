"""scripts/hugepages and scripts/bind-nic on a made-up machine. test_capture_box.py has a real kernel."""
import os
import re

import pytest

from support.fake_box import FakeBox

UPLINK, MIRROR, TWIN_A, TWIN_B = "0000:01:00.0", "0000:3b:00.0", "0000:5e:00.0", "0000:5e:00.1"
MELLANOX, NO_IOMMU = "0000:af:00.0", "0000:d8:00.0"
GIGABYTE_KB = 1 << 20


@pytest.fixture
def box(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    box = FakeBox(tmp_path, capsys)
    box.add_node(0, 16)
    box.add_node(1, 16)
    box.add_node(2, 0)
    box.add_device(UPLINK, "igb", "eno1", group=1)
    box.add_device(MIRROR, "i40e", "ens1", group=2, node=1)
    box.add_device("0000:3a:00.0", "pcieport", group=2, kind="0x060400")
    box.add_device(TWIN_A, "ixgbe", "ens2f0", group=3)
    box.add_device(TWIN_B, "ixgbe", "ens2f1", group=3)
    box.add_device(MELLANOX, "mlx5_core", "ens3", group=4)
    box.add_device(NO_IOMMU, "ice", "ens4")
    box.add_device("0000:02:00.0", "nvme", group=5, kind="0x010802")
    box.routes["-4"] = [{"dev": "eno1"}]
    return box


@pytest.mark.parametrize("words", [
    ("hugepages", "reserve", "2G", "--persist"),
    ("bind-nic", "bind", MIRROR, TWIN_A, TWIN_B, "--persist"),
])
def test_dry_run_tells_what_the_first_run_does_and_the_second_does_nothing(box, words):
    undo = (words[0], "undo", *(word for word in words if ":" in word))
    for command in (words, undo):
        plan = box.call_without_change(*command, "--dry-run")
        assert plan.startswith("would ")
        assert box.call(*command) == plan.replace("would ", "")
        assert box.call_without_change(*command) == "nothing to change\n"
    assert box.units() == {}


@pytest.mark.parametrize("words", [("hugepages", "reserve", "2G"), ("bind-nic", "bind", MIRROR)])
def test_only_root_changes_anything(box, words, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "must be root" in box.call_without_change(*words, status=1)
    assert "would" in box.call_without_change(*words, "--dry-run")


@pytest.mark.parametrize("words", [("hugepages", "reserve", "2G"), ("bind-nic", "bind", MIRROR)])
def test_persistence_needs_systemd(box, words):
    (box.root / "etc/systemd/system").rmdir()
    assert "needs systemd" in box.call_without_change(*words, "--persist", status=1)
    assert "examples:" in box.call_without_change(words[0], "--help")


@pytest.mark.parametrize("words, pages", [
    (["2G"], [1024, 1024]),
    (["3m", "--node", 0], [2, 0]),
    (["1GiB", "--nic", "ens1"], [0, 512]),
    (["1G", "--nic", "3B:00.0"], [0, 512]),
    (["1G", "--nic", UPLINK], [512, 0]),
])
def test_pages_go_to_the_chosen_nodes(box, words, pages):
    box.call("hugepages", "reserve", *words)
    assert [box.pages(0), box.pages(1)] == pages


def test_gigabyte_pages_get_their_own_mount(box):
    box.put("proc/mounts", "hugetlbfs /dev/hugepages hugetlbfs rw,relatime,pagesize=2M 0 0\n")
    assert "mount" not in box.call("hugepages", "reserve", "1G")
    box.call("hugepages", "reserve", "4G", "--page-size", "1G", "--node", 1, "--persist")
    assert [box.pages(0, GIGABYTE_KB), box.pages(1, GIGABYTE_KB)] == [0, 4]
    assert "reserve 4G --page-size 1G --node 1\n" in box.units()["wanprobe-hugepages-1G-node1.service"]
    assert box.call("hugepages").splitlines()[-1].split() == ["1", "1G", "4", "4", "4G", "4G", "/dev/hugepages-1G"]
    assert "at the next boot" in box.call("hugepages", "reserve", "2G", "--page-size", "1G", "--node", 1)
    box.call("hugepages", "undo")
    assert (box.root / "proc/mounts").read_text().split()[1::6] == ["/dev/hugepages"]


def test_undo_restores_what_was_there_first(box):
    box.set_pages(0, 100)
    box.call("hugepages", "reserve", "1G", "--node", 0)
    box.call("hugepages", "reserve", "2G")
    box.call("hugepages", "undo")
    assert [box.pages(0), box.pages(1)] == [100, 0]


def test_short_grant_is_retried_after_compaction_and_else_taken_back(box):
    box.most_pages[1], box.most_pages_compacted[1] = 300, 600
    assert "granted 600 of 1024 2M pages on node 1" in box.call("hugepages", "reserve", "2G", status=1)
    assert [box.pages(0), box.pages(1)] == [0, 0]


def test_pages_in_use_are_kept(box):
    box.call("hugepages", "reserve", "1G")
    box.set_pages(1, 512, used=40)
    for words in (["undo"], ["reserve", "2M"]):
        assert "40 2M pages on node 1 are in use" in box.call_without_change("hugepages", *words, status=1)


@pytest.mark.parametrize("words, status, message", [
    (["15G"], 1, "over 90% of node 0's 16G"),
    (["1G", "--node", 2], 1, "no NUMA node 2 with memory"),
    (["1G", "--node", 3, "--page-size", "1G"], 1, "has no 1G pages"),
    (["1G", "--nic", "eth9"], 1, "'eth9' is neither"),
    (["1G", "--nic", ""], 1, "'' is neither"),
    (["1G", "--page-size", "4M"], 2, "invalid choice"),
    *(([amount], 2, "not a whole amount") for amount in ("1024", "1.5G", "", "G", "２G", "9" * 5000 + "G")),
], ids=lambda value: str(value)[:30])
def test_wrong_reservations_are_refused(box, words, status, message):
    box.add_node(3, 16, page_kbs=[2048])
    assert message in box.call_without_change("hugepages", "reserve", *words, status=status)


@pytest.mark.parametrize("name", ["ens1", MIRROR, "3B:00.0"])
def test_nic_is_bound_and_returned(box, name):
    box.addresses["ens1"] = [{"local": "fe80::1", "scope": "link"}]
    box.call("bind-nic", "bind", name)
    assert [box.driver(MIRROR), box.driver(UPLINK)] == ["vfio-pci", "igb"]
    box.call("bind-nic", "undo", MIRROR)
    assert box.driver(MIRROR) == "i40e"


@pytest.mark.parametrize("version", "46")
@pytest.mark.parametrize("above", [[], ["bond0"], ["ens1.7"], ["bond0", "bond0.7", "br0"]])
@pytest.mark.parametrize("multipath", [False, True])
def test_default_route_is_never_taken(box, version, above, multipath):
    chain = ["ens1", *above]
    box.stack(*chain)
    hop = {"dev": chain[-1]}
    box.routes[f"-{version}"] += [{"type": "unreachable"}, {"nexthops": [{"dev": "eno1"}, hop]} if multipath else hop]
    refusal = box.call_without_change("bind-nic", "bind", TWIN_A, TWIN_B, MIRROR, "--force", status=1)
    assert f"IPv{version} default route ({' > '.join(chain)})" in refusal


@pytest.mark.parametrize("use, message", [
    (lambda box: box.addresses.update(ens1=[{"local": "10.0.0.5", "scope": "global"}]), "has the address 10.0.0.5"),
    (lambda box: box.stack("ens1", "br0"), "lies under br0"),
    (lambda box: box.put(f"sys/bus/pci/devices/{MIRROR}/sriov_numvfs", 4), "has virtual functions"),
])
def test_nic_in_use_needs_force(box, use, message):
    use(box)
    assert message in box.call_without_change("bind-nic", "bind", MIRROR, status=1)
    box.call("bind-nic", "bind", MIRROR, "--force")
    assert box.driver(MIRROR) == "vfio-pci"


@pytest.mark.parametrize("name, message", [
    (NO_IOMMU, "behind no IOMMU"),
    (TWIN_A, f"shares IOMMU group 3 with {TWIN_B} (ixgbe)"),
    *((name, "is not the address or interface of a PCI NIC") for name in ("0000:02:00.0", "eth9", "", "../..")),
])
def test_wrong_nics_are_refused(box, name, message):
    assert message in box.call_without_change("bind-nic", "bind", MIRROR, name, "--force", status=1)


def test_bifurcated_driver_is_left_alone(box):
    assert "stays with mlx5_core" in box.call_without_change("bind-nic", "bind", MELLANOX, "--persist")


def test_bifurcated_driver_is_refused_on_the_management_port(box):
    box.addresses["ens3"] = [{"scope": "global", "local": "10.0.0.9"}]
    assert "has the address 10.0.0.9" in box.call_without_change("bind-nic", "bind", MELLANOX, status=1)
    assert "stays with" in box.call_without_change("bind-nic", "bind", MELLANOX, "--force")
    box.routes["-4"] = [{"dev": "ens3"}]
    assert "default route (ens3)" in box.call_without_change("bind-nic", "bind", MELLANOX, "--force", status=1)


def test_failed_binding_returns_every_nic(box):
    box.vfio_refuses.add(TWIN_B)
    assert f"did not take {TWIN_B}" in box.call("bind-nic", "bind", TWIN_A, TWIN_B, "--persist", status=1)
    assert [box.driver(TWIN_A), box.driver(TWIN_B), box.units()] == ["ixgbe", "ixgbe", {}]


def test_group_is_returned_whole_and_not_while_it_is_open(box):
    box.call("bind-nic", "bind", TWIN_A, TWIN_B)
    assert "undo them together" in box.call_without_change("bind-nic", "undo", TWIN_A, status=1)
    (box.root / "proc/77/fd").mkdir(parents=True)
    (box.root / "proc/77/fd/9").symlink_to("/dev/vfio/3")
    assert "open in process 77" in box.call_without_change("bind-nic", "undo", TWIN_A, TWIN_B, status=1)


def test_unit_of_a_removed_card_can_be_undone(box):
    box.call("bind-nic", "bind", MIRROR, "--persist")
    (box.root / "sys/bus/pci/devices" / MIRROR).rename(box.root / "shelf")
    box.call("bind-nic", "undo", MIRROR)
    assert box.units() == {}


def test_status_lists_nics_alone(box):
    box.call("bind-nic", "bind", MIRROR, "--persist")
    rows = {row[0]: row[1:] for row in (re.split("  +", line) for line in box.call("bind-nic").splitlines()[1:])}
    assert list(rows) == [UPLINK, MIRROR, TWIN_A, TWIN_B, MELLANOX, NO_IOMMU]
    assert rows[MIRROR] == ["8086:1572", "vfio-pci", "-", "1", "2", "vfio-pci", "-"]
    notes = [rows[address][-1] for address in (UPLINK, MELLANOX, NO_IOMMU)]
    assert notes == ["carries the IPv4 default route (eno1)", "needs no binding", "no IOMMU"]
