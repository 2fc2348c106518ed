"""probe-agent on Debian's kernel, in a guest: its other hooks, NFS, cgroup v1, the whole host, and clock steps.

The guest is 10.2.0.1, in chi. Its network namespace `ny` is the far site, and the veth between is the WAN.
Emulation makes each packet and each program's start dear, so frames are jumbo and waits look only once a second.
"""
import collections
import contextlib
import re
import shlex

import pytest

from support import agent_peers, programs
from support.agent_wire import assert_owners, wire_bytes
from support.guest import Guest

USERS = {"quant1": 60601, "quant2": 60602, "quant3": 60603}
FAR = "10.1.0.1"
PEERS = f"/usr/bin/python3 -S {agent_peers.__file__}"
UNUSED = "10.1.0.99"
IN_NY = "nsenter --net=/run/netns/ny"
NETWORK = f"""
    echo 'passwd: files' >/etc/nsswitch.conf
    printf '%s:*:%s:100::/:/bin/sh\\n' {" ".join(f"{name} {uid}" for name, uid in USERS.items())} >>/etc/passwd
    ip -batch - <<END
        netns add ny
        link add wan mtu 9000 type veth peer name wan mtu 9000 netns ny
        address add 10.2.0.1/8 dev wan
        address add fd00:2::1/16 dev wan nodad
        link set wan gso_max_segs 1 up
END
    ip -netns ny -batch - <<END
        address add {FAR}/8 dev wan
        address add 10.1.0.3/8 dev wan
        address add 10.1.0.4/8 dev wan
        address add fd00:1::3/16 dev wan nodad
        link set wan gso_max_segs 1 up
        link set lo up
END
"""


class Site:
    def __init__(self, guest):
        self.guest, self.folder, self.config = guest, guest.folder, guest.folder / "wanprobe.conf"
        self.config.write_text(
            "[site ny]\nprefixes = 10.1.0.0/16, fd00:1::/32\n[site chi]\nprefixes = 10.2.0.0/16, fd00:2::/32\n"
            "[link wan]\nsite = chi\n"
        )
        guest.run(NETWORK)

    def agent(self, spool, *options, interval="1h", **daemon_options):
        return self.guest.daemon(
            "probe-agent", "--out", self.folder / spool, "--config", self.config, "--host", spool,
            "--interval", interval, *options, **daemon_options,
        )

    @contextlib.contextmanager
    def capture(self, name):
        self.guest.run(f"""
            tcpdump -i wan -s 128 -B 32768 --immediate-mode -U -Z root -w /run/{name} 2>/run/{name}.log &
            echo $! >/run/tcpdump.pid
            until grep -qs listening /run/{name}.log; do sleep 0.1; done
        """)
        yield
        self.guest.run(f"""
            # Once an ARP request of our own is in the file, so is all that came before it.
            until [[ $(tcpdump -r /run/{name} -n -Z root arp host {UNUSED} 2>/dev/null) ]]; do
                echo >/dev/udp/{UNUSED}/9
            done
            kill $(</run/tcpdump.pid)
            until grep -q 'dropped by kernel' /run/{name}.log; do sleep 0.1; done
            grep '^0 packets dropped by kernel' /run/{name}.log
            cp /run/{name} {name}.pcap
        """)

    def await_ports(self, *ports):
        wanted = " or ".join(f"sport = :{port}" for port in ports)
        self.guest.run(f'until (($({IN_NY} ss -Hlntu "( {wanted} )" | wc -l) == {len(ports)})); do sleep 1; done')

    def serve(self, *commands):
        self.guest.run(f"{IN_NY} {PEERS} together {shlex.join(commands)} &")
        self.await_ports(*(command.split()[1] for command in commands))

    def report(self, by, capture, spool, *where, interval="1h"):
        """Under emulation NSS can outlast the agent's patience, so a uid stands for its name."""
        names, rows = {str(uid): name for name, uid in {**USERS, "root": 0}.items()}, collections.Counter()
        for key, size in programs.bytes_by(
            by, self.folder / f"{capture}.pcap", self.folder / spool, "--config", self.config, "--interval", interval,
            *(word for condition in where for word in ("--where", condition)),
        ).items():
            rows[tuple(names.get(value, value) for value in key)] += size
        return dict(rows)

    def wire(self, capture, expression):
        return wire_bytes(self.folder / f"{capture}.pcap", expression)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Guest(tmp_path_factory.mktemp("guest"), modules=["veth", "tcp_diag", "udp_diag"], cpus=1) as guest:
        running = Site(guest)
        running.serve(*(f"{'source' if move in READS else 'sink'} {port}" for move, port in MOVES.items()),
                      *(f"sink {port}" for port in (SLURM, BEFORE, AHEAD, BACK, REFUSED)), f"mptcp:sink {MPTCP}")
        yield running


READS = ["recv", "splice_in", "uring_in"]
MOVES = {move: port for port, move in enumerate(["send", "sendfile", "splice_out", "uring_out", *READS], 7000)}
SLURM, READER4, READER6, BEFORE, AHEAD, BACK, REFUSED, MPTCP = range(7100, 7108)

# Where each mount's server is, and its options. Each user writes so many MiB through each, and reads them back.
MOUNTS = {
    "v3": ("10.1.0.3", "vers=3,nolock"),
    "v3-nconnect-ipv6": ("fd00:1::3", "vers=3,nolock,nconnect=2"),
    "v4-nconnect": ("10.1.0.4", "vers=4.2,nconnect=3"),
}
MIB = {"quant1": 4, "quant2": 2, "quant3": 1}
NFS_SERVER = f"""
    echo $$ >/sys/fs/cgroup/server/cgroup.procs
    modprobe nfsd
    mkdir -p /srv/export
    mount -t tmpfs -o mode=1777 export /srv/export
    {IN_NY} unshare --mount sh -ec '
        mount -t nfsd nfsd /proc/fs/nfsd
        mkdir -p /run/rpcbind
        rpcbind
        exportfs -i -o rw,fsid=0,no_subtree_check "*:/srv/export"
        rpc.mountd
        rpc.nfsd --grace-time 10 4'
"""


def as_user(user):
    return f"setpriv --reuid={USERS[user]} --regid=100 --clear-groups"


def use_mount(name):
    address, options = MOUNTS[name]
    server = f"[{address}]" if ":" in address else address
    script = f"""
        mkdir -p /mnt/{name}
        mount -t nfs -o {options} {server}:{"/" if "vers=4" in options else "/srv/export"} /mnt/{name}
        cd /mnt/{name}
    """
    # quant1 does not sync, so it is a kernel worker that writes those pages back.
    for user, size in MIB.items():
        script += f"""
            {as_user(user)} sh -ec '
                exec 3>{name}-{user}
                dd if=/dev/zero bs=1M count={size} {"" if user == "quant1" else "oflag=direct"} >&3
                until [ $(stat -c %s /srv/export/{name}-{user}) = {size << 20} ]; do sleep 1; done
                dd if={name}-{user} of=/dev/null bs=1M iflag=direct' &
        """
    return script + "for job in $(jobs -p); do wait $job; done"


@pytest.fixture(scope="module")
def busy_hour(site):
    """All the traffic that needs no clock of its own, under an agent for the whole host and one for ny's servers."""
    guest = site.guest
    guest.run("mkdir /sys/fs/cgroup/server; echo 10 >/proc/sys/vm/dirty_expire_centisecs")
    guest.run("echo 10 >/proc/sys/vm/dirty_writeback_centisecs")
    server_agent = site.agent("server", "--cgroup", "/sys/fs/cgroup/server", prefix=IN_NY.split())
    with site.agent("host") as log, server_agent as server_log:
        # NFS comes after the agents, as it does with an automounter.
        guest.run(NFS_SERVER)
        for each in (log, server_log):
            programs.wait_until(lambda: "NFS" in each.read_text(), "the agent to see NFS", 300)
        guest.run(f"""
            echo $$ >/sys/fs/cgroup/server/cgroup.procs
            {IN_NY} {PEERS} together 'handed_reader {READER4} {USERS["quant2"]}' \
                'handed_reader {READER6} {USERS["quant3"]}' &
        """)
        site.await_ports(READER4, READER6)
        with site.capture("hour"):
            guest.run([*PEERS.split(), "together", f"datagrams {READER4} go {FAR}", f"datagrams {READER6} go fd00:1::3",
                       f"mptcp:inherited {FAR} {MPTCP} send {USERS['quant3']}",
                       *(f"inherited {FAR} {port} {move} {USERS['quant1']}" for move, port in MOVES.items())])
            guest.run(f"""
                mkdir /run/freezer
                mount -t cgroup -o freezer freezer /run/freezer
                step=/run/freezer/slurm_node7/uid_{USERS["quant2"]}/job_4242/step_0
                mkdir -p $step
                echo $$ >$step/tasks
                {PEERS} inherited {FAR} {SLURM} send {USERS["quant2"]}
            """)
            guest.run(f"{IN_NY} ping -c 1 10.2.0.1")
            for name in MOUNTS:
                guest.run(use_mount(name))
        guest.run(["umount", *(f"/mnt/{name}" for name in MOUNTS)])
    return log.read_text()


def test_every_hook_is_there(busy_hour):
    assert "warning" not in busy_hour


@pytest.mark.parametrize("move", MOVES)
def test_whoever_moves_the_bytes_owns_them(site, busy_hour, move):
    reported = site.report("user,basis", "hour", "host", f"port={MOVES[move]}")
    assert_owners(reported, {("quant1", "client"): site.wire("hour", f"port {MOVES[move]}")})


@pytest.mark.parametrize("port, user", [(READER4, "quant2"), (READER6, "quant3")])
def test_datagrams_belong_to_their_reader(site, busy_hour, port, user):
    reported = site.report("user,basis", "hour", "server", f"port={port}")
    assert_owners(reported, {(user, "server"): site.wire("hour", f"port {port}")})


def test_mptcp_is_its_senders(site, busy_hour):
    reported = site.report("user", "hour", "host", f"port={MPTCP}")
    assert_owners(reported, {("quant3",): site.wire("hour", f"port {MPTCP}")})


def test_a_slurm_job_under_cgroup_v1(site, busy_hour):
    reported = site.report("user,job", "hour", "host", f"port={SLURM}")
    assert_owners(reported, {("quant2", "slurm:4242"): site.wire("hour", f"port {SLURM}")})


def test_the_kernel_answers_a_ping_in_its_own_name(site, busy_hour):
    reported = site.report("user,peer_user", "hour", "host", "proto=icmp")
    assert_owners(reported, {("root", "kernel"): site.wire("hour", "icmp")})


@pytest.mark.parametrize("agent", ["host", "server"], ids=["client", "server"])
@pytest.mark.parametrize("mount", MOUNTS)
def test_nfs_is_split_between_its_users(site, busy_hour, mount, agent):
    address = MOUNTS[mount][0]
    for end in ("src", "dst"):
        reported = site.report("user,basis", "hour", agent, "port=2049", f"{end}={address}")
        total = site.wire("hour", f"port 2049 and {end} host {address}")
        assert sum(reported.values()) == total > sum(MIB.values()) << 20
        shares = {user: reported.pop((user, "nfs")) / total for user in MIB}
        assert shares == pytest.approx({user: size / sum(MIB.values()) for user, size in MIB.items()}, rel=0.01)
        # Root made the mount, and the kernel keeps it alive.
        assert {user for user, _ in reported} <= {"root", "kernel"}


@pytest.mark.parametrize("mount", MOUNTS)
def test_nfs_names_the_program_that_waits_for_it(site, busy_hour, mount):
    reported = site.report("program", "hour", "host", "user=quant2", f"src={MOUNTS[mount][0]}")
    assert reported[("dd",)] > 0.99 * sum(reported.values())


def test_nfs_users_have_their_connections_health(site, busy_hour):
    inputs = [site.folder / name for name in ("hour.pcap", "host", "server")]
    options = "--config", site.config, "--interval", "1h", "--where", "basis=nfs", "--by", "user,src_site", "--top", 0
    rows = programs.decode("slow", *inputs, *options)["rows"]
    large = [row for row in rows if row["bytes"] > 1 << 20]
    assert len(large) == 2 * len(MIB) and all(row["rtt_ms"] and row["limit"] != "unknown" for row in large)


def test_clock_steps_move_no_byte_to_another_user(site):
    """Back by two seconds, the clock passes through intervals that already have batches."""
    steps = [(BEFORE, "quant1", "+1 hour"), (AHEAD, "quant2", "-2 seconds"), (BACK, "quant3", None)]
    with site.agent("steps", interval="1s") as log:
        for count, (port, user, step) in enumerate(steps, 1):
            with site.capture(user):
                site.guest.run(f"{PEERS} inherited {FAR} {port} send {USERS[user]}")
            if step:
                site.guest.run(["date", "--set", step])
                programs.wait_until(lambda: log.read_text().count("clock stepped") == count, "the step to be seen")
    for port, user, _ in steps:
        reported = site.report("user", user, "steps", f"port={port}", interval="1s")
        assert_owners(reported, {(user,): site.wire(user, f"port {port}")})


def test_refused_hooks_cost_only_their_features(site):
    """With two functions' names swapped in the BTF that the agent reads, the kernel refuses an fexit program."""
    site.guest.run(r"""
        sed 's/\x00inet_recvmsg\x00/\x00inet_recvmsX\x00/; s/\x00inet_release\x00/\x00inet_recvmsg\x00/' \
            /sys/kernel/btf/vmlinux >/run/btf
    """)
    prefix = ["unshare", "--mount", "sh", "-ec", 'mount --bind /run/btf /sys/kernel/btf/vmlinux; exec "$@"', "sh"]
    with site.agent("refused", prefix=prefix) as log, site.capture("refused"):
        site.guest.run(f"{as_user('quant1')} /usr/bin/python3 -S - upload {FAR} {REFUSED} <{agent_peers.__file__}")
    assert re.findall("no usable hook on (.*?),", log.read_text()) == ["inet_recvmsg"]
    records = programs.dump(site.folder / "refused", type="socket")
    assert sum(record["sent"] for record in records if record["proto"] == "tcp") == agent_peers.SIZE
    reported = site.report("user", "refused", "refused", f"port={REFUSED}")
    assert_owners(reported, {("quant1",): site.wire("refused", f"port {REFUSED}")})
