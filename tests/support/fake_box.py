"""A made-up /sys, /proc and /etc, with as much of a kernel behind them as the capture-box scripts meet.

The scripts are loaded as modules. Their ROOT, write() and run() are all that reaches a machine, and are replaced.
"""
import json
import re
import runpy
import shutil

from support.programs import ROOT


class FakeBox:
    def __init__(self, root, capsys):
        self.root, self.capsys = root, capsys
        self.routes, self.addresses = {"-4": [], "-6": []}, {}
        self.native, self.vfio_refuses = {}, set()
        self.most_pages, self.most_pages_compacted = {}, {}
        self.put("proc/mounts", "")
        for folder in ("run", "dev/vfio", "etc/systemd/system", "sys/module"):
            (root / folder).mkdir(parents=True)

    def put(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(str(text))

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / target).mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(self.root / target)

    def snapshot(self):
        return {
            path: path.readlink() if path.is_symlink() else path.is_file() and path.read_text()
            for path in self.root.rglob("*")
        }

    def units(self):
        return {unit.name: unit.read_text() for unit in self.root.glob("etc/systemd/system/*.wants/*")}

    def add_node(self, node, gigabytes, page_kbs=(2048, 1048576)):
        self.put(f"sys/devices/system/node/node{node}/meminfo", f"Node {node} MemTotal:  {gigabytes << 20} kB\n")
        self.put(f"sys/devices/system/node/node{node}/compact", "")
        for page_kb in page_kbs:
            self.set_pages(node, 0, page_kb=page_kb)

    def pool(self, node, page_kb):
        return self.root / f"sys/devices/system/node/node{node}/hugepages/hugepages-{page_kb}kB"

    def set_pages(self, node, pages, used=0, page_kb=2048):
        self.put(self.pool(node, page_kb) / "nr_hugepages", pages)
        self.put(self.pool(node, page_kb) / "free_hugepages", pages - used)

    def pages(self, node, page_kb=2048):
        return int((self.pool(node, page_kb) / "nr_hugepages").read_text())

    def add_device(self, address, driver, interface=None, group=None, node=-1, kind="0x020000"):
        folder = f"sys/bus/pci/devices/{address}"
        attributes = {"class": kind, "numa_node": node, "vendor": "0x8086", "device": "0x1572", "driver_override": "\n"}
        for name, value in attributes.items():
            self.put(f"{folder}/{name}", value)
        self.native[address] = driver
        self.link(f"{folder}/driver", f"sys/bus/pci/drivers/{driver}")
        if group is not None:
            self.link(f"{folder}/iommu_group", f"sys/kernel/iommu_groups/{group}")
            self.link(f"sys/kernel/iommu_groups/{group}/devices/{address}", folder)
        if interface:
            self.link(f"sys/class/net/{interface}", f"{folder}/net/{interface}")
            self.link(f"sys/class/net/{interface}/device", folder)

    def stack(self, *interfaces):
        for lower, upper in zip(interfaces, interfaces[1:]):
            self.link(f"sys/class/net/{lower}/upper_{upper}", f"sys/class/net/{upper}")

    def driver(self, address):
        return (self.root / f"sys/bus/pci/devices/{address}/driver").readlink().name

    def write(self, path, text):
        assert path.is_relative_to(self.root)
        device = self.root / "sys/bus/pci/devices" / text[:12]
        if path.name == "nr_hugepages":
            node, page_kb = map(int, re.search(r"node(\d+)/hugepages/hugepages-(\d+)", str(path)).groups())
            self.set_pages(node, min(int(text), self.most_pages.get(node, 1 << 30)), page_kb=page_kb)
        elif path.name == "compact":
            self.most_pages.update(self.most_pages_compacted)
        elif path.name == "unbind":
            (device / "driver").unlink()
            shutil.rmtree(device / "net", ignore_errors=True)
        elif path.name == "drivers_probe":
            driver = (device / "driver_override").read_text().strip() or self.native[text]
            if driver != "vfio-pci":
                self.link(device / "driver", f"sys/bus/pci/drivers/{driver}")
            elif text not in self.vfio_refuses and (self.root / "sys/module/vfio_pci").exists():
                self.link(device / "driver", "sys/bus/pci/drivers/vfio-pci")
                self.put(f"dev/vfio/{(device / 'iommu_group').readlink().name}", "")
        else:
            path.write_text(text)

    def run(self, *command):
        mounts = (self.root / "proc/mounts").read_text()
        match command:
            case "ip", "-json", version, "route", *_:
                return json.dumps(self.routes[version])
            case "ip", "-json", "address", *_, interface:
                return json.dumps([{"addr_info": self.addresses.get(interface, [])}])
            case "modprobe", module:
                (self.root / "sys/module" / module).mkdir(exist_ok=True)
            case "mount", *_, options, _, point:
                shown = options.replace("1G", "1024M")
                self.put("proc/mounts", f"{mounts}hugetlbfs {point} hugetlbfs rw,{shown} 0 0\n")
            case "umount", point:
                self.put("proc/mounts", re.sub(f".* {point} .*\n", "", mounts))
            case _:
                raise AssertionError(f"unexpected command: {command}")

    def call(self, script, *words, status=0):
        """Runs a script, and returns all that it printed."""
        main = runpy.run_path(str(ROOT / "scripts" / script))["main"]
        main.__globals__.update(ROOT=self.root, write=self.write, run=self.run)
        try:
            ended = main([str(word) for word in words])
        except SystemExit as exit:
            ended = exit.code
        output = "".join(self.capsys.readouterr())
        assert ended == status, output
        return output

    def call_without_change(self, *words, **options):
        before = self.snapshot()
        output = self.call(*words, **options)
        assert self.snapshot() == before
        return output
