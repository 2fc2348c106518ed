"""The two ends of TCP transfers that are each limited in one way. Runs on the lab's hosts.

    limited_peers.py listen|ADDRESS send|receive [mptcp:]CONGESTION_CONTROL SECONDS PORT:CASE...

A sender prints, for each port, what `ss -ti` said at the end and the mean of the round trips that it saw.
"""
import contextlib
import json
import os
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time

WRITES = {"writer": (8000, 0.1), "quick-writer": (500, 0.01), "buffer": (1400, 0)}  # bytes, and the pause after them
SMALL_BUFFER = 5000
TCP_INFO_RTT = struct.Struct("68xI")


def send(peer, case):
    size, pause_s = WRITES.get(case, (65536, 0))
    while True:
        peer.sendall(bytes(size))
        time.sleep(pause_s)


def receive(peer, case):
    while case != "deaf" and peer.recv(8000 if case == "reader" else 1 << 20):
        time.sleep(0.1 if case == "reader" else 0)


def until_reset(work, *args):
    with contextlib.suppress(OSError):
        work(*args)


def configured(case, sends, control):
    end = socket.socket(proto=socket.IPPROTO_MPTCP if control.startswith("mptcp:") else 0)
    end.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, control.removeprefix("mptcp:").encode())
    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if case == ("buffer" if sends else "window"):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF if sends else socket.SO_RCVBUF, SMALL_BUFFER)
    return end


def watch(peers, seconds):
    round_trips = {port: [] for port in peers}
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for port, peer in peers.items():
            info = peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO_RTT.size)
            round_trips[port] += TCP_INFO_RTT.unpack(info)
        time.sleep(0.03)
    lines = subprocess.run(["ss", "-tinHO"], capture_output=True, text=True, check=True).stdout.splitlines()
    return {
        port: {"rtt_ms": statistics.mean(each) / 1000, "ss": next(line for line in lines if f":{port} " in line)}
        for port, each in round_trips.items()
    }


def main(address, role, control, seconds, *transfers):
    cases = {int(port): case for port, case in (transfer.split(":") for transfer in transfers)}
    peers = {port: configured(case, role == "send", control) for port, case in cases.items()}
    if address == "listen":
        for port, end in peers.items():
            end.bind(("", port))
            end.listen()
        print("listening", flush=True)
        peers = {port: end.accept()[0] for port, end in peers.items()}
    else:
        for port, end in peers.items():
            end.connect((address, port))

    for port, peer in peers.items():
        work = (send if role == "send" else receive, peer, cases[port])
        threading.Thread(target=until_reset, args=work, daemon=True).start()
        # A reset ends the transfer at once, whatever is still queued.
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if role == "send":
        print(json.dumps(watch(peers, float(seconds))), flush=True)
        os._exit(0)  # at once, or the agent would see more than ss did
    else:
        threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
