"""Jobs of real Slurm and containerd, which the test suite does not install. As root:

    apt-get install slurmd slurmctld slurm-client munge containerd
    python3 -m pytest tests/bench/real_jobs.py
"""
from e2e.test_agent_guest import FAR, PEERS, Site, as_user
from support.agent_scene import lab, scene  # noqa: F401 (fixtures)
from support.agent_wire import assert_owners
from support.containers import busybox_root, run_privately, upload_command
from support.guest import Guest

SLURM = """
hostname node7
echo 10.2.0.1 node7 >>/etc/hosts
mkdir -m 755 -p /run/munge /run/slurm/state /run/slurm/spool /sys/fs/cgroup/system.slice/slurmd.service
mungekey --keyfile /run/slurm/key
munged --force --key-file /run/slurm/key
printf '%s\\n' CgroupPlugin=cgroup/v2 IgnoreSystemd=yes >/etc/slurm/cgroup.conf
printf '%s\\n' ClusterName=lab SlurmctldHost=node7 SlurmUser=root FirstJobId=88123 MpiDefault=none MessageTimeout=100 \\
    ProctrackType=proctrack/cgroup TaskPlugin=task/none MailProg=/bin/true \\
    StateSaveLocation=/run/slurm/state SlurmdSpoolDir=/run/slurm/spool \\
    NodeName=node7 'PartitionName=all Nodes=ALL Default=YES' >/etc/slurm/slurm.conf
echo +cpuset +cpu +memory | tee /sys/fs/cgroup/{,system.slice/}cgroup.subtree_control
echo $$ >/sys/fs/cgroup/system.slice/slurmd.service/cgroup.procs
slurmctld -D &
slurmd -D &
until [[ $(sinfo) = *idle* ]]; do kill -0 $!; sleep 1; done
"""


def test_slurm(tmp_path):
    """In a guest, as slurmd refuses a machine that has both versions of cgroups."""
    with Guest(tmp_path, modules=["veth", "tcp_diag"], cpus=1) as guest:
        site = Site(guest)
        site.serve("sink 7000")
        guest.run(SLURM, timeout=900)
        with site.agent("host"), site.capture("job"):
            title = guest.run(
                f"{as_user('quant1')} srun --chdir / sh -c '{PEERS} upload {FAR} 7000; cat /proc/$PPID/cmdline'",
                timeout=900,
            ).stdout
    assert_owners(site.report("user,job", "job", "host", "port=7000"),
                  {("quant1", "slurm:88123"): site.wire("job", "port 7000")})
    assert title.startswith("slurmstepd: [88123.0]")


def test_containerd(scene):  # noqa: F811
    scene.serve("sink")
    with scene.agent(), scene.captured():
        run_privately(scene.client, f"""
            echo 'disabled_plugins = ["cri", "opt"]' >/run/containerd.toml
            containerd --config /run/containerd.toml >/dev/null 2>&1 &
            trap "kill $!" EXIT
            until ctr version; do sleep 0.2; done
            ctr run --rm --net-host --cpu-shares 0 --rootfs {busybox_root(scene.lab.folder / "root")} fetcher \\
                {upload_command(scene)}
        """)
    scene.assert_all_goes_to(job="containerd:fetcher")
