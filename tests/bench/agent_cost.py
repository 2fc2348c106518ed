#!/usr/bin/python3
"""What probe-agent costs, by the kernel's own BPF run-time statistics. Needs root.

A TCP ping-pong is the dearest traffic: every packet comes with a send or a read. Tracing hooks run
for the whole kernel, and the lab's hosts share one, so one agent watches both ends and the packets
of both count. Then the same loads run with and without the agent, in pairs.
"""
import contextlib
import ctypes
import ctypes.util
import itertools
import os
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))
from lab import Lab, start_agent  # noqa: E402

ROUNDS, CONNECTIONS, IDLE_SOCKETS, PAIRS = 20_000, 100_000, 10_000, 5
ECHO = """
import socket
server = socket.create_server(("", 7))
while True:
    with server.accept()[0] as peer:
        while data := peer.recv(1 << 17):
            if data == b"x":
                peer.send(data)
"""
PING_PONG = f"""
import socket, sys
peer = socket.create_connection((sys.argv[1], 7))
for _ in range({ROUNDS}):
    peer.send(b"x")
    peer.recv(64)
"""
BULK = """
import socket, sys
peer = socket.create_connection((sys.argv[1], 7))
for _ in range(1000):
    peer.sendall(bytes(1 << 17))
"""
# Nobody listens, so one process makes connections as fast as the kernel refuses them.
CHURN = f"""
import socket, sys
for number in range({CONNECTIONS}):
    with socket.socket() as peer:
        peer.connect_ex((sys.argv[1], 10000 + number % 50000))
"""
IDLE = f"""
import resource, socket, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, ({IDLE_SOCKETS + 100},) * 2)
peers = [socket.socket(type=socket.SOCK_DGRAM) for _ in range({IDLE_SOCKETS})]
for _ in range(4):
    for peer in peers:
        peer.sendto(b"x", (sys.argv[1], 9))
    time.sleep(5)
"""


def fdinfo_sum(pid, field):
    text = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return sum(map(int, re.findall(rf"^{field}:\s+(\d+)", text, re.MULTILINE)))


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def memory(pid):
    peak_kib = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return f"{peak_kib / 1024:.0f} MiB at peak + {fdinfo_sum(pid, 'memlock') / 2**20:.0f} MiB of maps"


@contextlib.contextmanager
def watched(lab):
    host = lab.hosts["chi-1"]
    agent = start_agent(lab, host, lab.folder / "spool", "--cgroup", host.cgroup.parent)
    yield agent
    agent.finish()


def cases(lab):
    loads = [("ping-pong", PING_PONG), ("bulk", BULK)]
    for (load, script), (path, host) in itertools.product(loads, [("WAN", "ny-1"), ("same-site", "chi-2")]):
        yield f"{path} {load}", script, lab.hosts[host]


def run(lab, script, server):
    """Returns the seconds taken."""
    started = time.monotonic()
    lab.hosts["chi-1"].run(sys.executable, "-c", script, server.ipv4)
    return time.monotonic() - started


def measure_hooks(lab, agent):
    def readings():
        counters = lab.hosts["chi-1"].counters("eth0")
        packets = 2 * (counters["rx_packets"] + counters["tx_packets"])
        return fdinfo_sum(agent.pid, "run_time_ns"), fdinfo_sum(agent.pid, "run_cnt"), packets

    # The statistics stay on for as long as this descriptor is open.
    descriptor = ctypes.CDLL(ctypes.util.find_library("bpf")).bpf_enable_stats(0)
    for name, script, server in cases(lab):
        figures = []
        for _ in range(PAIRS):
            before = readings()
            run(lab, script, server)
            spent_ns, runs, packets = (new - old for new, old in zip(readings(), before))
            figures.append(spent_ns / packets)
        print(f"{name}: {statistics.median(figures):.0f} ns a packet (best {min(figures):.0f}),"
              f" in {runs / packets:.1f} runs of a program")
    os.close(descriptor)


def measure_slowdown(lab):
    ratios = {name: [] for name, _, _ in cases(lab)}
    for _ in range(PAIRS):
        bare = {name: run(lab, script, server) for name, script, server in cases(lab)}
        with watched(lab):
            for name, script, server in cases(lab):
                ratios[name].append(run(lab, script, server) / bare[name])
    for name, each in ratios.items():
        print(f"{name}: {statistics.median(each):.2f} times as long with the agent ({min(each):.2f}-{max(each):.2f})")


def measure_daemon(lab, agent):
    for name, script in [(f"{IDLE_SOCKETS} sockets", IDLE), (f"{CONNECTIONS} connections", CHURN)]:
        cpu = cpu_seconds(agent.pid)
        taken = run(lab, script, lab.hosts["ny-1"])
        share = (cpu_seconds(agent.pid) - cpu) / taken
        time.sleep(10 if script is CHURN else 0)
        print(f"{name} in {taken:.1f} s: {share:.2%} of a core, {memory(agent.pid)}")


def main():
    with Lab(mbps=10_000) as lab:
        for name in ("chi-2", "ny-1"):
            lab.hosts[name].serve(7, sys.executable, "-c", ECHO)
        with watched(lab) as agent:
            measure_hooks(lab, agent)
            measure_daemon(lab, agent)
            print(agent.log, end="")
        measure_slowdown(lab)


if __name__ == "__main__":
    main()
