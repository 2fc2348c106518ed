"""The lab's sites, routers, WAN link and mirror ports.

    ny-1, ny-2 ... -- ny-router -- carrier -- chi-router -- chi-1, chi-2 ...
                                   |     |
                           ny-capture   chi-capture

Each router shapes what it sends on its interface `wan`. The carrier copies frames after the shapers,
so a mirror shows what crossed the link and agrees with the routers' counters.
"""
import os
import re
import time
from pathlib import Path

from .node import Host, Node, write_accounts
from .process import LabError, wait_until
from .sandbox import Sandbox

SITES = {"ny": 1, "chi": 2}
# Without these a veth carries 64 KiB frames, which no wire does.
OFFLOADS_OFF = "tso off gso off gro off tx off"


def connect(near: Node, near_name: str, far: Node, far_name: str, mtu: int) -> None:
    """Joins two nodes by a veth pair that sends nothing of its own."""
    near.run("ip", "link", "add", near_name, "type", "veth", "peer", "name", far_name, "netns", far.pid)
    for node, name in ((near, near_name), (far, far_name)):
        node.shell(f"""
            ethtool -K {name} {OFFLOADS_OFF}
            ip link set {name} mtu {mtu} addrgenmode none
            ip link set {name} up
        """)


def shape(node: Node, interface: str, mbps: float, queue_ms: int = 50) -> None:
    node.shell(f"tc qdisc replace dev {interface} root tbf rate {mbps}mbit burst 64kb latency {queue_ms}ms")


class Lab:
    """Use it in a `with` statement. Several can run at once, and none touches the machine's network.

    hosts     by name: ny-1 is 10.1.0.1 and fd00:1::1, chi-2 is 10.2.0.2 and fd00:2::2
    routers   by site; the WAN interface is `wan`
    captures  by mirrored site; both directions of the link arrive on the interface `mirror`
    config    a wanprobe.conf with the sites, and a link SITE-wan for each mirror
    secrets   for the routers' SNMP agents, once start_poller() has started them
    folder    scratch space that every account can read, removed with the lab
    """

    def __init__(
        self, hosts_per_site: int = 2, mbps: int = 100, mirrors: tuple[str, ...] = ("ny",), mtu: int = 1500,
        extra_config: str = "",
    ) -> None:
        self.mbps, self.mtu = mbps, mtu
        self._sandbox = Sandbox()
        self.folder = self._sandbox.folder
        self.config = self.folder / "wanprobe.conf"
        self.secrets = self.folder / "snmp.secrets"
        self.hosts: dict[str, Host] = {}
        self.routers: dict[str, Node] = {}
        self.captures: dict[str, Node] = {}
        try:
            write_accounts(self.folder)
            self.carrier = self.add_node("carrier")
            for site in SITES:
                self._add_site(site, hosts_per_site)
            for site in mirrors:
                self._add_mirror(site)
            self._join_sites()
            self._write_config(extra_config)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._sandbox.close()

    def add_node(self, name: str) -> Node:
        """A node with no links yet: see connect()."""
        return Node(self._sandbox, name)

    def make_file(self, name: str, size: int) -> Path:
        """A file of random bytes, in a folder of such files that every account can read."""
        path = self.folder / "files" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(os.urandom(size))
        path.parent.chmod(0o755)
        path.chmod(0o644)
        return path

    def limit_mirror(self, site: str, mbps: float) -> None:
        """Makes a mirror port lose what exceeds this rate, as an oversubscribed one does."""
        shape(self.carrier, f"{site}-mirror", mbps)

    def lengthen(self, delay_ms: int) -> None:
        """Delays each direction behind the mirrors: with netem, or in user space where the kernel lacks it."""
        try:
            for site in SITES:
                self.carrier.shell(f"tc qdisc add dev {site} root netem delay {delay_ms}ms limit 100000")
        except LabError:
            self._lengthen_with_wirefilter(delay_ms)

    def _lengthen_with_wirefilter(self, delay_ms: int) -> None:
        """Each direction has one of its own, because one that carries much both ways loses frames."""
        for site, other in zip(SITES, reversed(SITES)):
            taps = [f"{site}-near", f"{site}-far"]
            for tap in taps:
                self.carrier.shell(f"""
                    ip tuntap add {tap} mode tap
                    ip link set {tap} mtu {self.mtu} addrgenmode none txqueuelen 10000
                    ip link set {tap} up
                """)
            near, far = (f"vde_plug tap://{tap}" for tap in taps)
            script = f"sleep infinity | {near} | wirefilter --delay {delay_ms} | {far}"
            self.carrier.start("nice", "-n", "-15", "sh", "-c", script).wait_while_running(
                lambda: all("LOWER_UP" in self.carrier.run("ip", "link", "show", tap) for tap in taps), "open its taps"
            )
            self.carrier.shell(f"""
                tc qdisc add dev {site}-far ingress
                tc filter add dev {site}-far ingress protocol all u32 match u32 0 0 \
                    action mirred egress redirect dev {other}
                tc filter delete dev {site} ingress
            """)
            self._carry(site, f"{site}-near")

    def settle(self, quiet_s: float = 0.5) -> None:
        """Waits until the WAN link has been silent for a while: the last ACKs have crossed and been read."""
        def silent() -> bool:
            before = self.routers["ny"].counters("wan")
            time.sleep(quiet_s)
            return self.routers["ny"].counters("wan") == before

        wait_until(silent, "the WAN link to fall silent")

    def _add_site(self, site: str, host_count: int) -> None:
        here = SITES[site]
        router = self.routers[site] = self.add_node(f"{site}-router")
        router.shell(f"""
            echo 1 >/proc/sys/net/ipv4/ip_forward
            echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
            echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
            ip link add lan address 02:00:00:00:01:0{here} type bridge mcast_snooping 0
            ip address add 10.{here}.255.254/16 dev lan
            ip address add fd00:{here}::fffe/64 dev lan nodad
            ip link set lan up
        """)
        connect(router, "wan", self.carrier, site, self.mtu)
        shape(router, "wan", self.mbps)
        for number in range(1, host_count + 1):
            host = Host(self._sandbox, site, here, number)
            self.hosts[host.name] = host
            connect(host, "eth0", router, host.name, self.mtu)
            router.run("ip", "link", "set", host.name, "master", "lan")
            host.shell(f"""
                ip address add {host.ipv4}/16 dev eth0
                ip address add {host.ipv6}/64 dev eth0 nodad
                ip route add default via 10.{here}.255.254
                ip route add default via fd00:{here}::fffe
            """)

    def _add_mirror(self, site: str) -> None:
        self.captures[site] = self.add_node(f"{site}-capture")
        connect(self.carrier, f"{site}-mirror", self.captures[site], "mirror", self.mtu)

    def _carry(self, site: str, interface: str) -> None:
        """Copies what the site sends to the mirrors, and passes it to that interface of the carrier's."""
        copies = " ".join(f"action mirred egress mirror dev {mirrored}-mirror" for mirrored in self.captures)
        self.carrier.shell(f"""
            tc filter add dev {site} ingress protocol all u32 match u32 0 0 \
                {copies} action mirred egress redirect dev {interface}
        """)

    def _join_sites(self) -> None:
        for site, other in zip(SITES, reversed(SITES)):
            here, there = SITES[site], SITES[other]
            self.carrier.run("tc", "qdisc", "add", "dev", site, "ingress")
            self._carry(site, other)
            # Fixed neighbours keep ARP and neighbour discovery off the link.
            self.routers[site].shell(f"""
                ip link set wan address 02:00:00:00:00:0{here}
                ip address add 10.0.0.{here}/24 dev wan
                ip address add fd00::{here}/64 dev wan nodad
                ip neighbour add 10.0.0.{there} lladdr 02:00:00:00:00:0{there} dev wan
                ip neighbour add fd00::{there} lladdr 02:00:00:00:00:0{there} dev wan
                ip route add 10.{there}.0.0/16 via 10.0.0.{there}
                ip route add fd00:{there}::/32 via fd00::{there}
            """)

    def config_without_switches(self) -> str:
        """For a collector outside the lab, which must not poll whoever has the routers' addresses there."""
        return re.sub(r"(?m)^switch(_interface|_secrets)? =.*\n", "", self.config.read_text())

    def _write_config(self, extra: str) -> None:
        sections = [f"[site {site}]\nprefixes = 10.{n}.0.0/16, fd00:{n}::/32\n" for site, n in SITES.items()]
        sections += [
            f"[link {site}-wan]\nsite = {site}\nspeed = {self.mbps}M\nswitch = 10.{SITES[site]}.255.254\n"
            f"switch_interface = wan\nswitch_secrets = {self.secrets}\nswitch_counts_fcs = no\n"
            "line_overhead_bytes = 0\n"
            for site in self.captures
        ]
        self.config.write_text("\n".join([*sections, extra]))
        self.config.chmod(0o644)
