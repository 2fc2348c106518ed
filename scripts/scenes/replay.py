"""A generated incident goes through DPDK's net_pcap driver, which needs no privileges."""
import subprocess
from pathlib import Path

from incident import write_incident
from lab.meters import EAL_WITHOUT_HUGEPAGES
from lab.process import LabError, find_program


def play(folder: Path) -> list[Path]:
    print("Generating five minutes of traffic between three sites, and the hosts' socket records...")
    incident = write_incident(folder)
    spool = folder / "spool"
    for link, capture in incident.captures.items():
        print(f"Metering {capture.name} through DPDK...")
        # Run in the folder: DPDK's arguments have no way to quote a comma in a path.
        source = f"{EAL_WITHOUT_HUGEPAGES} --vdev net_pcap0,rx_pcap={capture.name}"
        options = ["--dpdk", source, "--config", incident.config.name, "--link", link, "--out", spool.name]
        done = subprocess.run([str(find_program("probe-capture")), *options], cwd=folder, stderr=subprocess.PIPE)
        if done.returncode != 0:
            raise LabError(f"probe-capture exited {done.returncode}:\n{done.stderr.decode(errors='replace')}")
    return [spool, incident.sockets, incident.usage, incident.counters]
