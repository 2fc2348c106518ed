"""--check, on made-up parts of /sys and /dev that a mount namespace puts in place of the real ones."""
import ctypes
import re
import shlex

import pytest

from lab import Lab
from support import programs
from support.fake_box import FakeBox

NIC = "0000:3b:00.0"
DEVICE = f"sys/bus/pci/devices/{NIC}"
pytestmark = pytest.mark.root("mounts in a namespace of its own, and loads eBPF programs")


def after_mounts(*commands):
    return ["unshare", "--mount", "sh", "-ec", "\n".join([*commands, 'exec "$@"']), "sh"]


def findings(name, *args, status, **options):
    """What is not in order, as (verdict, subject): the text with its fix."""
    output = programs.run(name, *args, "--check", status=status, **options).stdout
    assert ("It can run" in output) == (status == 0)
    found = re.findall(r"^(warning|MISSING) +(\S+) +(.*(?:\n +fix: .*)?)", output, re.MULTILINE)
    return {(verdict, subject): text for verdict, subject, text in found if subject not in ("clock", "configuration")}


@pytest.fixture
def box(tmp_path, capsys):
    """One that is ready, with the NIC on node 1."""
    box = FakeBox(tmp_path / "box", capsys)
    box.put(f"{DEVICE}/numa_node", "1\n")
    box.link(f"{DEVICE}/driver", "sys/bus/pci/drivers/vfio-pci")
    box.link(f"{DEVICE}/iommu_group", "sys/kernel/iommu_groups/2")
    box.put("dev/vfio/2", "")
    for node, cpus in enumerate(("0-15\n", "16-23,28-31\n")):
        box.put(f"sys/devices/system/node/node{node}/cpulist", cpus)
        box.put(f"sys/devices/system/node/node{node}/hugepages/hugepages-2048kB/free_hugepages", "1024\n")
    return box


def check_box(box, eal=f"-l 16-19,28 --in-memory -a {NIC}", status=1, before=()):
    mounts = [f"mount --bind {shlex.quote(str(box.root / name))} /{name}" for name in ("sys", "dev")]
    prefix = ["unshare", "--net", *after_mounts(*before, *mounts)]
    found = findings("probe-capture", "--dpdk", eal, "--out", box.root / "spool", status=status, prefix=prefix)
    assert not (box.root / "spool").exists()
    found.pop(("warning", "disk"), None)
    return found


@pytest.mark.parametrize("nic", [f"-a {NIC}", "-a3B:00.0,rxq=1", f"--allow={NIC}", f"--allow {NIC}", ""])
def test_a_box_that_is_ready(box, nic):
    box.link(f"sys/bus/pci/drivers/vfio-pci/{NIC}", DEVICE)
    assert check_box(box, f"-l 16-19,28 --in-memory {nic}", status=0) == {}


def test_a_bare_box_is_told_every_step(box):
    (box.root / DEVICE / "iommu_group").unlink()
    (box.root / DEVICE / "driver").unlink()
    box.link(f"{DEVICE}/driver", "sys/bus/pci/drivers/i40e")
    box.put("sys/devices/system/node/node1/hugepages/hugepages-2048kB/free_hugepages", "0\n")
    found = check_box(box, f"-l 14-17 --in-memory -a {NIC}")
    assert "intel_iommu=on" in found.pop(("MISSING", "IOMMU"))
    assert re.search(f"bound to i40e.*\n.*wanprobe-bind-nic bind {NIC}", found.pop(("MISSING", "NIC")))
    assert re.search(f"node 1\n.*wanprobe-hugepages reserve 2G --nic {NIC}", found.pop(("MISSING", "hugepages")))
    assert re.search("2 of the 4 lcores\n.*16-23,28-31", found.pop(("warning", "NUMA")))
    assert not found


def test_a_bifurcated_driver_needs_neither_vfio_nor_an_iommu(box):
    (box.root / DEVICE / "iommu_group").unlink()
    (box.root / DEVICE / "driver").unlink()
    box.link(f"{DEVICE}/driver", "sys/bus/pci/drivers/mlx5_core")
    assert check_box(box, status=0) == {}


def test_a_bifurcated_nic_that_the_machine_depends_on(box):
    (box.root / DEVICE / "driver").unlink()
    box.link(f"{DEVICE}/driver", "sys/bus/pci/drivers/mlx5_core")
    box.link(f"sys/bus/pci/drivers/mlx5_core/{NIC}", DEVICE)
    box.link("sys/class/net/ens3", f"{DEVICE}/net/ens3")
    box.stack("ens3", "lan")
    links = ["ip link add ens3 type veth peer name lan", "ip link set ens3 up", "ip link set lan up"]
    unnamed, routed = "-l 16-19 --in-memory", [*links, "ip route add default dev ens3"]

    assert check_box(box, status=0, before=links) == {}
    found = check_box(box, status=0, before=[*links, "ip address add 10.0.0.9/24 dev lan"])
    assert "(ens3) carries an address" in found["warning", "NIC"]
    assert "default route" in check_box(box, before=[*links, "ip -6 route add default dev lan"])["MISSING", "NIC"]
    assert "(ens3) carries the default route" in check_box(box, unnamed, before=routed)["MISSING", "NIC"]
    assert "none is named" in check_box(box, f"{unnamed} -b {NIC}", before=routed)["MISSING", "NIC"]


def test_ice_needs_its_package(box):
    box.put(f"{DEVICE}/vendor", "0x8086\n")
    box.put(f"{DEVICE}/device", "0x1592\n")
    box.put("lib/firmware/other.bin", "")
    lib = [f"mount -t overlay -o lowerdir={box.root}/lib:/lib none /lib", "mount -t tmpfs none /lib/firmware"]
    safe = f"-l 16-19 --in-memory -a {NIC},safe-mode-support=1"
    package = ["mkdir -p /lib/firmware/intel/ice/ddp", "touch /lib/firmware/intel/ice/ddp/ice.pkg.xz"]

    assert "ddp/ice.pkg" in check_box(box, before=lib)["MISSING", "firmware"]
    assert "no RSS" in check_box(box, safe, status=0, before=lib)["warning", "firmware"]
    assert check_box(box, status=0, before=[*lib, *package]) == {}


def test_a_mirror_port_needs_room_for_jumbo_frames(tmp_path):
    def check(*more):
        links = ["ip link add mirror type veth peer name port", "ip link set port up", "ip link set mirror up"]
        prefix = ["unshare", "--net", *after_mounts(*links, *more)]
        found = findings("probe-capture", "--interface", "mirror", "--out", tmp_path, status=0, prefix=prefix)
        return found.get(("warning", "MTU"))

    assert "ip link set mirror mtu 9000" in check()
    assert not check("ip link set mirror mtu 9000")
    assert not check("ip address add 10.0.0.9/24 dev mirror")


def test_a_nic_that_is_not_there_or_not_open_to_us(box):
    assert "no PCI device 0000:3c:00.0" in check_box(box, "--in-memory -a 3c:00.0")["MISSING", "NIC"]
    assert "none is bound" in check_box(box, "--in-memory")["MISSING", "NIC"]
    (box.root / "dev/vfio/2").unlink()
    assert "/dev/vfio/2" in check_box(box)["MISSING", "privileges"]


@pytest.mark.parametrize(
    "source", [["--interface", "{}"], ["--dpdk", "--no-huge --no-pci --vdev net_af_packet0,iface={}"]]
)
def test_an_interface_needs_to_be_up_and_no_hugepages(tmp_path, source):
    def check(name, *before, status=1, user=()):
        prefix = ["unshare", "--net", *after_mounts(*before), *user]
        found = findings(
            "probe-capture", source[0], source[1].format(name), "--out", "/tmp", status=status, prefix=prefix
        )
        return {subject: text for (verdict, subject), text in found.items() if verdict == "MISSING"}

    assert check("lo", "ip link set lo up", status=0) == {}
    assert "ip link set lo up" in check("lo")["interface"]
    assert "there is no eth9" in check("eth9")["interface"]
    assert list(check("lo", "ip link set lo up", user=["setpriv", "--bounding-set=-net_raw"])) == ["privileges"]


@pytest.mark.parametrize(
    "mount, verdict, text",
    [("size=64k", "MISSING", "make room"), ("size=64m", "warning", "67.1 MB free"), ("ro", "MISSING", "remount,rw")],
)
def test_the_disk(tmp_path, mount, verdict, text):
    prefix = after_mounts(f"mount -t tmpfs -o {mount} none {shlex.quote(str(tmp_path))}")
    found = findings(
        "probe-capture", "--read", "-", "--out", tmp_path / "a/b", status=int(verdict == "MISSING"), prefix=prefix
    )
    assert text in found[verdict, "disk"]


def test_the_clock_is_judged_as_the_kernel_does(tmp_path):
    time_error = 5
    synchronised = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) != time_error
    output = programs.run("probe-capture", "--interface", "none", "--out", tmp_path, "--check", status=1).stdout
    assert re.search(r"^(\w+) +clock", output, re.MULTILINE)[1] == ("ok" if synchronised else "warning")


def test_the_agent(tmp_path):
    with Lab(hosts_per_site=1) as lab:

        def check(*prefix, cgroup=lab.hosts["ny-1"].cgroup, status=1):
            found = findings("probe-agent", "--cgroup", cgroup, "--out", tmp_path, status=status, prefix=prefix)
            return {subject: text for (verdict, subject), text in found.items() if verdict == "MISSING"}

        assert check(status=0) == {}
        assert "CAP_BPF" in check("setpriv", "--bounding-set=-bpf,-sys_admin")["privileges"]
        assert "CONFIG_DEBUG_INFO_BTF" in check(*after_mounts("mount -t tmpfs none /sys/kernel/btf"))["BTF"]
        assert "not a cgroup v2 folder" in check(cgroup=tmp_path)["cgroup2"]
    assert not list(tmp_path.iterdir())
