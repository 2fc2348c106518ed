"""A replicator is starved by a job that pulls from a home-made web server, with real tools on the lab's link."""
import time
from pathlib import Path

from lab import (
    Lab, Process, await_reading, curl, iperf3, metering, serve_iperf3, serve_web, start_agent, start_poller,
)

from . import replicator

QUIET_S, LENGTH_S = 7, 29
REPLICATOR_MBPS = 50
JOB = "system.slice/slurmstepd.scope/job_88123/step_0"
GROUPS = """[service replicator]
users = svc-replica

[team trading]
users = quant1, quant2, quant3

[team research]
users = research3, research7
"""


def start_replicator(lab: Lab) -> Process:
    program = lab.folder / "replicator"
    program.write_text("#!/usr/bin/python3\n" + Path(replicator.__file__).read_text())
    program.chmod(0o755)
    source, target = lab.hosts["ny-2"], lab.hosts["chi-4"]
    target.serve(replicator.PORT, program, "receive", user="svc-replica")
    return source.start(program, target.ipv4, REPLICATOR_MBPS, LENGTH_S, user="svc-replica")


def tell_story(lab: Lab) -> None:
    hosts = lab.hosts
    dataset = serve_web(hosts["ny-1"], "research3", lab.make_file("dataset", 17 * 10**6))
    serve_iperf3(hosts["chi-3"], "quant4")
    print("The replicator copies datasets from ny to chi for quant1 and quant2...")
    running = [
        start_replicator(lab),
        hosts["ny-3"].start(*iperf3(hosts["chi-3"].ipv4, "--bitrate", "2M", "--time", LENGTH_S), user="quant3"),
    ]
    time.sleep(QUIET_S)
    print("A job of research7's starts on three hosts, and pulls from research3's web server...")
    running += [
        hosts[name].start(*curl(dataset), user="research7", cgroup=JOB)
        for name in ("chi-1", "chi-2", "chi-4") for _ in range(4)
    ]
    for process in running:
        process.wait()


def play(folder: Path) -> list[Path]:
    spool = folder / "spool"
    with Lab(hosts_per_site=4, extra_config=GROUPS) as lab:
        print(f"Sites ny and chi are up, with a {lab.mbps} Mbit/s link between them.")
        (folder / "wanprobe.conf").write_text(lab.config_without_switches())
        source = lab.hosts["ny-2"]
        usage = source.home("svc-replica") / "usage.jsonl"
        daemons = [start_poller(lab, spool), start_agent(lab, source, spool, "--interval", "1s", "--usage", usage)]
        with metering(lab, spool, agents=[lab.hosts[name] for name in ("ny-1", "chi-1", "chi-2", "chi-4")]) as wire:
            print("probe-capture reads its mirror through DPDK, and probe-decode polls the router by SNMP v3.")
            print("probe-agent runs on the hosts, but not on ny-3 and chi-3.")
            await_reading(spool)
            tell_story(lab)
            await_reading(spool)
        for daemon in daemons:
            daemon.finish()
        print(f"For comparison, tcpdump counted {wire.bytes('tcp'):,} bytes of TCP on the mirror.")
    return [spool]
