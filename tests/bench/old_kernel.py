"""The agent on an older kernel, in a guest. It prints what the agent says is lost there.

    KERNEL_DEB=linux-image-5.10.0-32-amd64_5.10.223-1_amd64.deb python3 -m pytest -s tests/bench/old_kernel.py
"""
import os

from e2e.test_agent_guest import FAR, PEERS, USERS, Site
from support.agent_wire import assert_owners
from support.guest import Guest, unpack_kernel

NEW, OLD, DATAGRAMS = 7000, 7001, 7002


def test_connections_have_their_owners(tmp_path):
    kernel = unpack_kernel(os.environ["KERNEL_DEB"], tmp_path / "kernel")

    def as_user(user):
        return f"setpriv --reuid={USERS[user]} --regid=100 --clear-groups {PEERS}"

    with Guest(tmp_path / "guest", modules=["veth", "tcp_diag", "udp_diag"], cpus=1, kernel=kernel) as guest:
        site = Site(guest)
        site.serve(f"sink {NEW}", f"sink {OLD}", f"echo {DATAGRAMS}")
        guest.run(f"""
            mkdir -p /sys/fs/cgroup/watched/job_7
            echo $$ >/sys/fs/cgroup/watched/cgroup.procs
            mkfifo /run/go
            {as_user("quant2")} older {FAR} {OLD} send <>/run/go >/run/older &
            until grep -qs waiting /run/older; do sleep 0.1; done
        """)
        with site.agent("host", "--cgroup", "/sys/fs/cgroup/watched") as log, site.capture("all"):
            guest.run(f"""
                echo $$ >/sys/fs/cgroup/watched/job_7/cgroup.procs
                echo >/run/go
                {as_user("quant1")} upload {FAR} {NEW}
                {as_user("quant3")} datagrams {DATAGRAMS} wait {FAR}
                while [[ $(ss -Htn state established "dport = :{OLD}") ]]; do sleep 0.1; done
            """)
        print(guest.run("uname -r").stdout, log.read_text())

    reported = site.report("user,job,parent", "all", "host", *(f"port={port}" for port in (NEW, OLD, DATAGRAMS)))
    assert_owners({key[:2]: size for key, size in reported.items()}, {
        ("quant1", "slurm:7"): site.wire("all", f"port {NEW}"),
        ("quant2", None): site.wire("all", f"port {OLD}"),
        ("quant3", "slurm:7"): site.wire("all", f"port {DATAGRAMS}"),
    })
    assert ("quant1", "slurm:7", "bash") in reported
