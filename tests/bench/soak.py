#!/usr/bin/python3
"""Run every daemon in the lab under flow churn; fail unless they stay flat and the ledger closes.

usage: tests/bench/soak.py [MINUTES]      as root, after scripts/build; 30 by default
"""
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "scripts")]

from lab import Lab, await_reading, iperf3, serve_iperf3, start_agent, start_poller, start_probe  # noqa: E402
from support import programs  # noqa: E402
from support.collector import collector  # noqa: E402

PORT, SAMPLE_S = 9000, 5

SERVER = f"""
import socket
with socket.create_server(("", {PORT}), family=socket.AF_INET6, dualstack_ipv6=True, backlog=512) as listener:
    while True:
        with listener.accept()[0] as client:
            client.sendall(bytes(int(client.recv(16))))
"""

# About 50 connections and as many datagrams a second, from a new process for every ten.
CLIENT = f"""
import os, random, socket, sys, time
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    if os.fork():
        assert os.wait()[1] == 0
        continue
    for _ in range(10):
        with socket.create_connection((random.choice(sys.argv[2:]), {PORT})) as stream:
            stream.sendall(b"%d" % random.expovariate(1 / 8000))
            while stream.recv(65536):
                pass
            with socket.socket(stream.family, socket.SOCK_DGRAM) as datagrams:
                datagrams.sendto(bytes(200), (stream.getpeername()[0], random.randrange(20000, 30000)))
        time.sleep(0.02)
    os._exit(0)
"""


def start_traffic(lab, seconds):
    hosts = lab.hosts
    for name in ("ny-1", "chi-1"):
        hosts[name].serve(PORT, "/usr/bin/python3", "-Sc", SERVER, user="svc-docs")
    serve_iperf3(hosts["chi-2"], "svc-docs")
    return [
        hosts[near].start("/usr/bin/python3", "-Sc", CLIENT, seconds, hosts[far].ipv4, hosts[far].ipv6, user=user)
        for near, far, user in (("chi-1", "ny-1", "quant1"), ("chi-2", "ny-1", "quant2"), ("ny-2", "chi-1", "quant3"))
    ] + [hosts["ny-2"].start(*iperf3(hosts["chi-2"].ipv4, "--bitrate", "10M", "--time", seconds), user="research7")]


def measure(daemon):
    """Its own memory in MiB, without mapped files; and its descriptors."""
    folder = Path(f"/proc/{daemon.process.pid}")
    assert (folder / "comm").read_text().startswith("probe-"), daemon.log
    return int((folder / "status").read_text().split("RssAnon:")[1].split()[0]) / 1024, len(os.listdir(folder / "fd"))


def judge_growth(name, samples):
    """The first third is for warming up; the last must be no larger than the second."""
    third = len(samples) // 3
    (mib, files), (late_mib, late_files) = (
        map(statistics.median, zip(*part)) for part in (samples[third:-third], samples[-third:])
    )
    print(f"{name:14} {mib:6.1f} then {late_mib:6.1f} MiB, {files:3.0f} then {late_files:3.0f} descriptors")
    return late_mib <= 1.05 * mib + 0.5 and late_files <= files


def judge_ledger(data):
    answer = programs.decode("ledger", data, timeout=600)
    (link,) = answer["links"]
    switch = link["switch"]
    print(
        f"{link['frames']} frames, {link['bytes']} bytes, {link['attributed'] / link['bytes']:.4%} attributed; "
        f"unseen: {switch['unseen']} of the switch's {switch['bytes']}; reasons: {link['reasons']}; "
        f"warnings: {answer['warnings']}"
    )
    rolled_up = programs.decode(data)["totals"]["bytes"]
    return (
        answer["complete"]
        and not programs.decode("check", data, timeout=600)["gaps"]
        and link["residual"] == 0
        and rolled_up == link["attributed"] + link["unattributed"]
        # Nobody listens for the datagrams, and the kernel's ICMP errors have no socket.
        and link["attributed"] >= 0.999 * (rolled_up - link["reasons"]["no-ports"])
        and abs(switch["unseen"]) <= 0.005 * switch["bytes"]
    )


def soak(folder, seconds):
    spool, config = folder / "spool", folder / "wanprobe.conf"
    with Lab(hosts_per_site=2, mirrors=("ny",)) as lab:
        config.write_text(lab.config_without_switches())
        sources = {f"agent {name}": start_agent(lab, host, spool) for name, host in lab.hosts.items()}
        sources |= {"poller": start_poller(lab, spool), "probe": start_probe(lab, spool)}
        with collector(folder / "data", "--config", config) as running:
            with programs.daemon("probe-ship", spool, running.url) as shipper:
                daemons = {**sources, "shipper": shipper, "collector": running.daemon}
                samples = {name: [] for name in daemons}
                await_reading(spool)
                traffic = start_traffic(lab, seconds)
                while any(client.process.poll() is None for client in traffic):
                    for name, daemon in daemons.items():
                        samples[name].append(measure(daemon))
                    running.get("series", since="-5m")
                    time.sleep(SAMPLE_S)
                for client in traffic:
                    client.wait()
                lab.settle()
                await_reading(spool)
                for daemon in reversed(sources.values()):
                    daemon.finish()
                running.wait(lambda: not any(spool.glob("*.pb.zst")) and running.is_idle())
    return all([*map(judge_growth, samples, samples.values()), judge_ledger(folder / "data")])


if len(sys.argv) > 2 or not all(map(str.isdigit, sys.argv[1:])):
    sys.exit(__doc__)
with tempfile.TemporaryDirectory() as scratch:
    sys.exit(0 if soak(Path(scratch), 60 * int(sys.argv[1] if sys.argv[1:] else 30)) else "the soak failed")
