#!/usr/bin/python3
"""What probe-agent costs, by the kernel's own BPF run-time statistics. Needs root.

A TCP ping-pong is the dearest traffic: every packet comes with a send or a read. The lab's peer runs
on the same kernel, so the figures include the tracing hooks turning its calls away.
"""
import ctypes
import ctypes.util
import itertools
import os
import re
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))
from lab import Lab, start_agent  # noqa: E402

ROUNDS, CONNECTIONS, IDLE_SOCKETS = 50_000, 100_000, 10_000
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
for _ in range(2000):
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


def main():
    with Lab(mbps=10_000) as lab:
        client, near, far = (lab.hosts[name] for name in ("chi-1", "chi-2", "ny-1"))
        for server in (near, far):
            server.serve(7, sys.executable, "-c", ECHO)
        agent = start_agent(lab, client, lab.folder / "spool")

        def packets():
            counters = client.counters("eth0")
            return counters["rx_packets"] + counters["tx_packets"]

        # The statistics stay on for as long as this descriptor is open.
        statistics = ctypes.CDLL(ctypes.util.find_library("bpf")).bpf_enable_stats(0)
        loads = itertools.product([("ping-pong", PING_PONG), ("bulk", BULK)], [("WAN", far), ("same-site", near)])
        for (load, script), (path, server) in loads:
            before = fdinfo_sum(agent.pid, "run_time_ns"), fdinfo_sum(agent.pid, "run_cnt"), packets()
            client.run(sys.executable, "-c", script, server.ipv4)
            after = fdinfo_sum(agent.pid, "run_time_ns"), fdinfo_sum(agent.pid, "run_cnt"), packets()
            spent_ns, runs, count = (new - old for new, old in zip(after, before))
            print(f"{path} {load}: {spent_ns / count:.0f} ns a packet, in {runs / count:.1f} runs of a program")
        os.close(statistics)

        for name, script in [(f"{IDLE_SOCKETS} sockets", IDLE), (f"{CONNECTIONS} connections", CHURN)]:
            started, cpu = time.monotonic(), cpu_seconds(agent.pid)
            client.run(sys.executable, "-c", script, far.ipv4)
            taken = time.monotonic() - started
            share = (cpu_seconds(agent.pid) - cpu) / taken
            time.sleep(10 if script is CHURN else 0)
            print(f"{name} in {taken:.1f} s: {share:.2%} of a core, {memory(agent.pid)}")
        print(agent.finish(), end="")


if __name__ == "__main__":
    main()
