#!/usr/bin/python3
"""How long a new transfer takes to appear, with its owner, on a console that is open. Needs root.

The lab's probe, agents and shipper, the collector and the page all have their default settings.
"""
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "scripts")]

from lab import Lab, iperf3, serve_iperf3, start_agent, start_probe  # noqa: E402
from support import programs  # noqa: E402
from support.browser import browser  # noqa: E402
from support.collector import collector  # noqa: E402

INTERVAL_S = 10
STARTS = {"quant1": 0.1, "quant2": 3, "quant3": 6, "quant4": 9}  # seconds into an interval


def measure(lab, page):
    client, server = lab.hosts["ny-1"], lab.hosts["chi-1"]
    for port, (user, offset_s) in enumerate(STARTS.items(), 5201):
        serve_iperf3(server, "svc-replica", port)
        time.sleep((offset_s - time.time()) % INTERVAL_S)
        began = time.monotonic()
        transfer = client.start(*iperf3(server.ipv4, "--bitrate", "20M", "--time", 60, port=port), user=user)
        page.wait_for(user)
        print(f"began {offset_s:3} s into an interval: on the page after {time.monotonic() - began:.1f} s", flush=True)
        transfer.stop()


def main():
    with tempfile.TemporaryDirectory() as name, Lab(hosts_per_site=1) as lab, browser() as page:
        spool, config = Path(name, "spool"), Path(name, "wanprobe.conf")
        spool.mkdir()
        config.write_text(lab.config_without_switches())
        with collector(Path(name, "data"), "--config", config) as running:
            daemons = [*(start_agent(lab, host, spool) for host in lab.hosts.values()), start_probe(lab, spool)]
            with programs.daemon("probe-ship", spool, running.url):
                page.open(running.url)
                measure(lab, page)
            for daemon in daemons:
                daemon.finish()


if __name__ == "__main__":
    main()
