#!/usr/bin/python3
"""Send the same datagrams over loopback to probe-capture and to nfcapd or sfcapd, and compare CPU times."""
import argparse
import os
import random
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parents[2] / folder) for folder in ("scripts", "tests")]

from support import programs  # noqa: E402
from support.exports import (  # noqa: E402
    EXPORTER, LAN_PORT, ROUTER, WAN_PORT, Flow, Ipfix, Netflow9, Sflow, flow_set, sample,
)
from support.packets import frame, tcp  # noqa: E402
from support.scene import NY_LINK, SITES  # noqa: E402

RECORDS_A_DATAGRAM, SAMPLES_A_DATAGRAM = 28, 7


def connections(rng, count):
    """Between 2,000 hosts at each site. Half of the records and samples are of either direction."""
    def host(site):
        return f"10.{site}.{rng.randrange(8)}.{rng.randrange(1, 251)}"

    for _ in range(count // 2):
        client, server = (host(1), rng.randrange(32768, 61000)), (host(2), rng.choice([22, 443, 873, 2049]))
        yield client, server, (LAN_PORT, WAN_PORT)
        yield server, client, (WAN_PORT, LAN_PORT)


def flow_datagrams(router, rng, count):
    """Every record is a flow of its own. Nine in ten last under a second, and the rest up to a minute."""
    records = []
    for number, (src, dst, ports) in enumerate(connections(rng, count)):
        if number % 2 == 0:
            end = -15 - rng.random()
            start = end - rng.random() * (60 if rng.random() < 0.1 else 1)
        packets = int(rng.paretovariate(1.1) * (1 + end - start))
        flow = Flow("%s:%d" % src, "%s:%d" % dst, packets, packets * rng.randrange(52, 1500), start, end, *ports)
        template, data = router.sets(router.fields(flow) | router.times(flow))
        records.append(data[4:])
    parts = [records[at:at + RECORDS_A_DATAGRAM] for at in range(0, count, RECORDS_A_DATAGRAM)]
    return [router.message(0, template, 0)[1]] + [
        router.message(0, flow_set(256, b"".join(part)), len(part))[1] for part in parts
    ]


def sflow_datagrams(rng, count):
    """Of 100,000 flows, whose sizes follow Zipf's law."""
    samples = [
        sample(frame(src[0], dst[0], tcp(src[1], dst[1]), 128), 1000, *ports, length=1514)
        for src, dst, ports in connections(rng, 100_000)
    ]
    drawn, router = rng.choices(samples, [1 / rank for rank in range(1, len(samples) + 1)], k=count), Sflow("127.0.0.1")
    return [router.datagram(0, *drawn[at:at + SAMPLES_A_DATAGRAM])[1] for at in range(0, count, SAMPLES_A_DATAGRAM)]


def repeated(datagrams, name, times):
    """With sequence numbers that run on; and flow records get other addresses, or they would be summed."""
    at, first = {"netflow9": (12, 24), "ipfix": (8, 20), "sflow": (16, None)}[name]
    step = RECORDS_A_DATAGRAM * (len(datagrams) - 1) if name == "ipfix" else len(datagrams)
    for turn in range(times):
        shift = bytes((octet + turn) % 256 for octet in range(256))
        for number, datagram in enumerate(map(bytearray, datagrams)):
            datagram[at:at + 4] = (int.from_bytes(datagram[at:at + 4], "big") + turn * step).to_bytes(4, "big")
            for last_octet in (3, 7) if first and number else ():
                octets = slice(first + last_octet, None, (len(datagrams[1]) - first) // RECORDS_A_DATAGRAM)
                datagram[octets] = datagram[octets].translate(shift)
            yield datagram


def socket_state(port):
    """The bytes queued and the datagrams dropped, or None while nobody listens."""
    for fields in map(str.split, Path("/proc/net/udp").read_text().splitlines()):
        if fields[1] == f"0100007F:{port:04X}":
            return int(fields[4].split(":")[1], 16), int(fields[-1])
    return None


def cpu_seconds(command, datagrams, rate):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        with socket.socket(type=socket.SOCK_DGRAM) as spare:
            spare.bind(("127.0.0.1", 0))
            port = spare.getsockname()[1]
        words = [str(word).replace("PORT", str(port)) for word in command]
        child = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            programs.wait_until(lambda: socket_state(port), "the receiver to listen")
            started = time.monotonic()
            for number, datagram in enumerate(datagrams):
                if number % 10 == 0:
                    time.sleep(max(started + number / rate - time.monotonic(), 0))
                sender.sendto(datagram, ("127.0.0.1", port))
            programs.wait_until(lambda: socket_state(port)[0] == 0, "the receiver to read")
            if dropped := socket_state(port)[1]:
                sys.exit(f"{words[0]} dropped {dropped} datagrams: lower --rate")
        finally:
            os.kill(child.pid, signal.SIGTERM)
        usage = os.wait4(child.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=["netflow9", "ipfix", "sflow"])
    parser.add_argument("--records", type=int, default=280_000)
    parser.add_argument("--times", type=int, default=10, help="that they are sent, so that starting counts for little")
    parser.add_argument("--rate", type=int, default=40_000, help="datagrams a second")
    parser.add_argument("--loads", type=Path, default=programs.BUILD / "loads", help="where the datagrams are kept")
    options = parser.parse_args()
    options.loads.mkdir(exist_ok=True)
    for name in options.formats:
        kept, rng = options.loads / f"{name}-{options.records}.datagrams", random.Random(1)
        if not kept.exists():
            made = sflow_datagrams(rng, options.records) if name == "sflow" else flow_datagrams(
                Ipfix() if name == "ipfix" else Netflow9(), rng, options.records
            )
            kept.write_bytes(b"".join(struct.pack("!H", len(datagram)) + datagram for datagram in made))
        with kept.open("rb") as file:
            datagrams = [file.read(int.from_bytes(size, "big")) for size in iter(lambda: file.read(2), b"")]
        datagrams, records = list(repeated(datagrams, name, options.times)), options.records * options.times
        peer, runs = "sfcapd" if name == "sflow" else "nfcapd", []
        for _ in range(2):
            with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
                config = Path(ours, ".conf")
                config.write_text(SITES + NY_LINK + EXPORTER.replace(ROUTER, "127.0.0.1"))
                commands = (
                    programs.command("probe-capture", "--receive", "127.0.0.1:PORT", "--config", config, "--out", ours),
                    [peer, "-b", "127.0.0.1", "-p", "PORT", "-w", theirs, "-y", "-B", 32 << 20],
                )
                runs.append([cpu_seconds(command, datagrams, options.rate) for command in commands])
                stats = subprocess.check_output(["nfdump", "-R", theirs, "-I"], text=True)
                packets = int(stats.split("Packets: ")[1].split()[0])
                if programs.decode(ours)["totals"]["packets"] != packets:
                    sys.exit(f"{name}: the packets differ from {peer}'s {packets}")
        our_s, their_s = map(min, zip(*runs))
        print(f"{name:9} {their_s / our_s:5.2f} times {peer}  target >= 2  "
              f"{records / our_s / 1e6:.2f} against {records / their_s / 1e6:.2f} million a CPU-second")


if __name__ == "__main__":
    main()
