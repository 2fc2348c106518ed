"""The demo's service: pushes its users' datasets to a peer, and logs each second what it moved for whom."""
import json
import socket
import sys
import time

PORT = 7000
CHUNK = bytes(20_000)
TURNS = [("quant1", "ticks-2025"), ("quant1", "ticks-2025"), ("quant2", "fx-books")]


def receive() -> None:
    with socket.create_server(("", PORT)) as server, server.accept()[0] as peer:
        while peer.recv(1 << 20):
            pass


def send(address: str, mbps: float, seconds: float) -> None:
    stop = time.time() + seconds
    with socket.create_connection((address, PORT)) as peer, open("usage.jsonl", "a", buffering=1) as log:
        # So that what is logged has left the host.
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, len(CHUNK))
        while (start := time.time()) < stop:
            moved = dict.fromkeys(TURNS, 0)
            while (due := time.time()) < start + 1:
                for turn in TURNS:
                    peer.sendall(CHUNK)
                    moved[turn] += len(CHUNK)
                time.sleep(max(0, due + len(TURNS) * len(CHUNK) * 8 / (mbps * 1e6) - time.time()))
            for (user, dataset), size in moved.items():
                print(json.dumps({
                    "type": "usage", "service": "replicator", "start": start, "end": due, "src_site": "ny",
                    "dst_site": "chi", "user": user, "dataset": dataset, "bytes": size,
                }), file=log)


if __name__ == "__main__":
    if sys.argv[1] == "receive":
        receive()
    else:
        send(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]))
