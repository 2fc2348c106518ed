#!/usr/bin/python3
"""Fill the lab's link, with every setting at its default, and time the messages. Needs root."""
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "scripts")]

from lab import Lab, iperf3, serve_iperf3, start_agent, start_probe  # noqa: E402
from support import programs  # noqa: E402
from support.collector import collector  # noqa: E402
from support.receivers import DIRECT, alertmanager, webhook  # noqa: E402


def measure(lab, folder, chat, paged, manager):
    config, spool = folder / "wanprobe.conf", folder / "spool"
    notify = f"[notify chat]\nwebhook = {chat.url}\n[notify pager]\nalertmanager = {manager.url}\n"
    config.write_text(lab.config_without_switches() + notify)
    client, server = lab.hosts["ny-1"], lab.hosts["chi-1"]
    for host in (client, server):
        start_agent(lab, host, spool)
    start_probe(lab, spool, dpdk=False)
    for port in (5201, 5202):
        serve_iperf3(server, "svc-docs", port)
    with collector(folder / "data", "--config", config, env=DIRECT) as running:
        with programs.daemon("probe-ship", spool, running.url, env=DIRECT):
            client.start(*iperf3(server.ipv4, "--time", 200, "--bitrate", "2M"), user="svc-replica")
            running.wait(lambda: running.get("report", since="now-5m")["totals"]["bytes"] > 3e6)
            client.start(
                *iperf3(server.ipv4, "--time", 200, "--parallel", 8, port=5202), user="research7",
                cgroup="slurmstepd.scope/job_77001/step_0",
            )
            filled = time.monotonic()
            for name, receiver in (("the webhook", chat), ("Alertmanager's receiver", paged)):
                running.wait(lambda: receiver.messages, 120)
                print(f"{name} had it within {time.monotonic() - filled:.1f} s  target <= 60")
    print(chat.messages[0]["text"])
    if not all(words in str(it.messages) for it in (chat, paged) for words in ("slurm:77001", "ny-1")):
        sys.exit("a message lacks the job or the host")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, webhook() as chat, webhook() as paged:
        with alertmanager(Path(scratch, "am"), paged.url) as manager, Lab(hosts_per_site=1, mbps=5) as lab:
            measure(lab, Path(scratch), chat, paged, manager)
