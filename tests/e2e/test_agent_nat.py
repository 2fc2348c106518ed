"""Containers behind NAT: the report names their users, by the tuple that the WAN sees."""
import pytest

from lab import connect
from support import programs
from support.agent_scene import lab, scene  # noqa: F401 (fixtures)
from support.agent_wire import assert_owners

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")
INSIDE, INSIDE6, SERVICE = "172.17.0.2", "fd17::2", "172.20.0.10"
CONTAINER_ID = "3f4e1a9c07b2d5e8"


def add_container(lab, host):
    """Every container has the same address. Its cgroup is below its host's, which is what the agent watches."""
    container = lab.add_node(f"{host.name}/docker-{CONTAINER_ID}.scope")
    connect(container, "eth0", host, "docker0", lab.mtu)
    container.shell(f"""
        ip address add {INSIDE}/16 dev eth0
        ip address add {INSIDE6}/64 dev eth0 nodad
        ip route add default via 172.17.0.1
        ip route add default via fd17::1
        echo 0 2147483647 >/proc/sys/net/ipv4/ping_group_range
    """)
    host.shell(f"""
        echo 1 >/proc/sys/net/ipv4/ip_forward
        echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
        ip address add 172.17.0.1/16 dev docker0
        ip address add fd17::1/64 dev docker0 nodad
        ip address add fe80::1/64 dev docker0 nodad
        ip address add fe80::{host.ipv6[-1]}/64 dev eth0 nodad
        nft -f - <<END
            table inet docker {{
                chain published {{
                    type nat hook prerouting priority dstnat
                    iifname eth0 tcp dport 7000-7999 dnat ip to {INSIDE}:8080
                    ip daddr {SERVICE} dnat ip to {lab.hosts["ny-1"].ipv4}
                }}
                chain outside {{
                    type nat hook postrouting priority srcnat
                    iifname docker0 masquerade fully-random
                }}
            }}
END
    """)
    return container


@pytest.fixture(scope="module")
def containers(lab):
    return {name: add_container(lab, lab.hosts[name]) for name in ("chi-1", "chi-2", "ny-2")}


@pytest.mark.parametrize("address", ["10.1.0.1", "fd00:1::1", SERVICE], ids=["ipv4", "ipv6", "service-address"])
def test_a_process_behind_masquerade(scene, containers, address):
    scene.serve("sink")
    with scene.agent(), scene.captured():
        scene.run("upload", address=address, host=containers["chi-1"], user="quant1")
    scene.assert_all_goes_to(user="quant1", host="chi-1", job=f"docker:{CONTAINER_ID[:12]}", basis="client")


def test_the_same_private_tuple_on_two_hosts(scene, containers):
    users = {"chi-1": "quant1", "chi-2": "quant2"}
    scene.serve("source")
    with scene.agent(), scene.agent(host=scene.lab.hosts["chi-2"]), scene.captured():
        for name, user in users.items():
            scene.run("download", 30000, host=containers[name], user=user)
    assert_owners(scene.report("user,host"), {
        (user, name): scene.wire(f"port {scene.port} and host {scene.lab.hosts[name].ipv4}")
        for name, user in users.items()
    })


def test_datagrams_behind_masquerade(scene, containers):
    scene.serve("echo")
    with scene.agent(), scene.captured():
        containers["chi-1"].run(*scene.peers, "datagrams", scene.port, "wait", scene.server.ipv4, user="quant1")
    scene.assert_all_goes_to(user="quant1")


@pytest.mark.parametrize("address, proto, name", [("10.1.0.1", 1, "icmp"), ("fd00:1::1", 58, "icmp6")])
def test_ping_behind_masquerade(scene, containers, address, proto, name):
    with scene.agent(), scene.captured():
        containers["chi-1"].run("ping", "-c2", "-i0.01", address, user="quant1")
    reported = scene.report("user,program", f"proto={proto}")
    assert_owners(reported, {("quant1", "ping"): scene.wire(name)})


def test_a_server_behind_a_published_port(scene, containers):
    host = scene.lab.hosts["ny-2"]
    containers["ny-2"].serve(8080, *scene.peers, "source", 8080, user="quant3")
    with scene.agent(host=host), scene.captured():
        scene.run("download", address=host.ipv4)
    scene.assert_all_goes_to(user="quant3", host="ny-2", basis="server")


def test_a_connection_that_the_tracker_forgets_within_the_interval(scene, containers):
    scene.interval = "1h"
    scene.serve("source")
    timeouts = [f"/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_{state}" for state in ("time_wait", "close")]
    scene.client.run("tee", *timeouts, input="8")
    with scene.agent():
        with scene.captured():
            scene.run("download", host=containers["chi-1"], user="quant1")

        def is_tracked():
            return f"dport={scene.port} " in scene.client.run("cat", "/proc/net/nf_conntrack")

        assert is_tracked()
        programs.wait_until(lambda: not is_tracked(), "the tracker to forget the connection")
    scene.assert_all_goes_to(user="quant1")


def test_a_container_that_stays_in_its_site_is_left_out(scene, containers):
    neighbour = scene.lab.hosts["chi-2"]
    scene.port += 1000  # not a published one
    scene.serve("sink", host=neighbour)
    scene.serve("sink")
    with scene.agent():
        scene.run("upload", address=neighbour.ipv4, host=containers["chi-1"], user="quant1")
        scene.run("upload", host=containers["chi-1"], user="quant2")
    assert {record["user"] for record in scene.records()} == {"quant2"}
