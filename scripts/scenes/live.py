"""Real tools under several accounts share the lab's WAN link, watched by the probe and the agents."""
import shutil
from pathlib import Path

from lab import Lab, Process, curl, iperf3, metering, rsync, serve_iperf3, serve_rsync, serve_web

MEGABYTE = 10**6
TEAMS = """[team trading]
users = quant1, quant2, quant3

[team research]
users = research3, research7
"""


def start_clients(lab: Lab) -> list[Process]:
    ny1, ny2, ny3, chi1, chi2, chi3 = lab.hosts.values()
    dataset = serve_web(ny1, "research3", lab.make_file("dataset", 25 * MEGABYTE))
    manual = serve_web(ny1, "svc-docs", lab.make_file("manual", 4 * MEGABYTE), port=8080)
    ticks = serve_rsync(ny2, "svc-backup", lab.make_file("ticks", 15 * MEGABYTE), ipv6=True)
    serve_iperf3(chi2, "svc-replica")
    serve_iperf3(chi3, "quant4")
    job = "system.slice/slurmstepd.scope/job_88123/step_0"
    return [
        *(host.start(*curl(dataset), user="research7", cgroup=job) for host in (chi1, chi2)),
        chi1.start(*rsync(ticks), user="quant1"),
        chi1.start(*curl(manual), user="quant2"),
        ny2.start(*iperf3(chi2.ipv4, "--bytes", 20 * MEGABYTE), user="svc-replica"),
        # Neither of these hosts has an agent.
        ny3.start(*iperf3(chi3.ipv4, "--bytes", 3 * MEGABYTE), user="quant3"),
    ]


def play(folder: Path) -> list[Path]:
    spool = folder / "spool"
    with Lab(hosts_per_site=3, extra_config=TEAMS) as lab:
        print(f"Sites ny and chi are up: three hosts each, and a {lab.mbps} Mbit/s link between them.")
        shutil.copy(lab.config, folder)
        with metering(lab, spool, agents=[host for name, host in lab.hosts.items() if not name.endswith("-3")]) as wire:
            print("probe-capture reads its mirror through DPDK; probe-agent runs on all hosts but ny-3 and chi-3.")
            print("Running curl, rsync and iperf3 as five users, for about ten seconds...")
            for client in start_clients(lab):
                client.wait()
        print(f"For comparison, tcpdump counted {wire.bytes('tcp'):,} bytes of TCP on the mirror.")
    return [spool]
