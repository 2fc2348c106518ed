#!/usr/bin/python3
"""What probe-agent costs, by the kernel's own BPF run-time statistics. Needs root.

The statistics read the clock twice for each run, which can take longer than the program. An empty
program beside the agent's shows how long, and that is taken off.

A TCP ping-pong is the dearest traffic: every packet comes with a send or a read. Tracing hooks run
for the whole kernel, and the lab's hosts share one, so one agent watches both ends and the packets
of both count. Then the same loads run with and without the agent, in pairs.

With --against it compares the hooks' time and the batches' size with another build's agent instead.
"""
import argparse
import collections
import contextlib
import ctypes
import ctypes.util
import itertools
import os
import re
import statistics
import struct
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts"))
from lab import Lab  # noqa: E402
from lab.process import find_program  # noqa: E402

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
FILES = """
import asyncio
async def serve(reader, writer):
    while size := await reader.readline():
        writer.write(bytes(int(size)))
    writer.close()
async def main():
    await (await asyncio.start_server(serve, port=8, backlog=1000)).serve_forever()
asyncio.run(main())
"""
# So many clients each make so many connections, and ask for files of any size over each.
FETCH = """
import asyncio, random, sys
async def client(seed):
    draw = random.Random(seed)
    for _ in range({connections}):
        reader, writer = await asyncio.open_connection(sys.argv[1], 8)
        for _ in range({requests}):
            await asyncio.sleep(draw.random() * {pause_s})
            size = int(10 ** draw.uniform(2, 4.7))
            writer.write(b"%d%s\\n" % (size, b" " * draw.randrange(400)))
            await reader.readexactly(size)
        writer.close()
async def main():
    await asyncio.gather(*map(client, range({clients})))
asyncio.run(main())
"""
SHORT = FETCH.format(clients=50, connections=20, requests=1, pause_s=0.05)
LASTING = FETCH.format(clients=300, connections=1, requests=12, pause_s=1)


def fdinfo_sum(pid, field, files="*"):
    text = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").glob(files))
    return sum(map(int, re.findall(rf"^{field}:\s+(\d+)", text, re.MULTILINE)))


def cpu_seconds(pid):
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def memory(pid):
    peak_kib = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return f"{peak_kib / 1024:.0f} MiB at peak + {fdinfo_sum(pid, 'memlock') / 2**20:.0f} MiB of maps"


@contextlib.contextmanager
def watched(lab, program=None, interval="10s", spool="spool"):
    host, sites = lab.hosts["chi-1"], lab.folder / "sites.conf"
    sites.write_text(lab.config.read_text().partition("[link")[0])  # an older agent may not know a link's keys
    agent = host.start(
        program or find_program("probe-agent"), "--config", sites, "--out", lab.folder / spool,
        "--cgroup", host.cgroup.parent, "--interval", interval,
    )
    agent.wait_for(r"\bready\b")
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


@contextlib.contextmanager
def statistics_on(lab):
    """Yields the descriptor of a program that lets each of the lab's incoming packets in, and does nothing else."""
    cgroup_skb, ingress = 8, 0
    code = struct.pack("BBhiBBhi", 0xb7, 0, 0, 1, 0x95, 0, 0, 0)  # r0 = 1; exit
    libbpf = ctypes.CDLL(ctypes.util.find_library("bpf"))
    cgroup = os.open(lab.hosts["chi-1"].cgroup.parent, os.O_RDONLY)
    empty = libbpf.bpf_prog_load(cgroup_skb, b"empty", b"GPL", code, ctypes.c_size_t(2), None)
    descriptors = cgroup, empty, libbpf.bpf_link_create(empty, cgroup, ingress, None), libbpf.bpf_enable_stats(0)
    assert min(descriptors) >= 0, descriptors
    yield empty
    for descriptor in descriptors:
        os.close(descriptor)


def hook_costs(lab, agents, script, server):
    """For each agent and packet: nanoseconds without the statistics' own, with them, and runs of a program."""
    def packets():
        counters = lab.hosts["chi-1"].counters("eth0")
        return 2 * (counters["rx_packets"] + counters["tx_packets"])

    def readings(pid, files="*"):
        return collections.Counter({field: fdinfo_sum(pid, field, files) for field in ("run_time_ns", "run_cnt")})

    with statistics_on(lab) as empty:
        packets_before, before = packets(), [readings(agent.pid) for agent in agents]
        run(lab, script, server)
        spent, floor = [readings(agent.pid) - old for agent, old in zip(agents, before)], readings("self", str(empty))
        count = packets() - packets_before
    floor_ns = floor["run_time_ns"] / floor["run_cnt"]
    each = [(it["run_time_ns"] / count, it["run_cnt"] / count) for it in spent]
    return [(gross_ns - runs * floor_ns, gross_ns, runs) for gross_ns, runs in each]


def measure_hooks(lab, agent):
    for name, script, server in cases(lab):
        figures = [hook_costs(lab, [agent], script, server)[0] for _ in range(PAIRS)]
        net, gross, runs = map(statistics.median, zip(*figures))
        print(f"{name}: {net:.0f} ns a packet ({gross:.0f} with the statistics' own), in {runs:.1f} runs of a program")


def compare_hooks(lab, other):
    """Both agents watch the same packets. The first to run warms the caches for the second, so they take turns."""
    figures = {name: [] for name, _, _ in cases(lab)}
    for order in (1, -1):
        first, second = [None, other][::order]
        with watched(lab, first, spool="first") as one, watched(lab, second, spool="second") as two:
            for (name, script, server), _ in itertools.product(cases(lab), range(PAIRS)):
                ours, theirs = hook_costs(lab, [one, two][::order], script, server)
                figures[name].append((*ours[:2], *theirs[:2]))
    for name, runs in figures.items():
        ours, our_gross, theirs, their_gross = (
            (statistics.median(each[:PAIRS]) + statistics.median(each[PAIRS:])) / 2 for each in zip(*runs)
        )
        print(f"{name}: {ours:.0f} ns a packet against {theirs:.0f}, {ours / theirs:.2f} times;"
              f" with the statistics' own, {our_gross:.0f} against {their_gross:.0f}")


def compare_batches(lab, other):
    lab.lengthen(10)
    for name, script in [("short connections", SHORT), ("lasting connections", LASTING)]:
        with watched(lab, None, "2s", f"{name} 0"), watched(lab, other, "2s", f"{name} 1"):
            run(lab, script, lab.hosts["ny-1"])
        sizes = [sum(file.stat().st_size for file in (lab.folder / f"{name} {side}").iterdir()) for side in (0, 1)]
        print(f"{name}: {sizes[0]} bytes of batches against {sizes[1]}, {sizes[0] / sizes[1]:.2f} times")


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PROBE_AGENT", type=Path)
    other = parser.parse_args().against
    # Which CPU wakes the peer changes the figures threefold, so all of it runs on one.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with Lab(mbps=10_000) as lab:
        for name in ("chi-2", "ny-1"):
            lab.hosts[name].serve(7, sys.executable, "-c", ECHO)
        if other:
            lab.hosts["ny-1"].serve(8, sys.executable, "-c", FILES)
            compare_hooks(lab, other.resolve())
            compare_batches(lab, other.resolve())
            return
        with watched(lab) as agent:
            measure_hooks(lab, agent)
            measure_daemon(lab, agent)
            print(agent.log, end="")
        measure_slowdown(lab)


if __name__ == "__main__":
    main()
