"""Ways to move bytes, run inside the lab:  agent_peers.py FUNCTION ARGUMENT...

Those that start as root take the uids that they hand the socket to.
"""
import array
import os
import socket
import sys
import tempfile
import threading
import time

SIZE = 1_000_000


def family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def listener(port, kind=socket.SOCK_STREAM):
    """Dual-stack, so IPv4 peers have v4-mapped addresses."""
    server = socket.socket(socket.AF_INET6, kind)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    server.bind(("::", int(port)))
    if kind == socket.SOCK_STREAM:
        server.listen(4096)
    return server


def connect(address, port):
    client = socket.socket(family(address))
    client.connect((address, int(port)))
    return client


def read_all(connection):
    while connection.recv(65536):
        pass


def finish(connection):
    connection.shutdown(socket.SHUT_WR)
    read_all(connection)


def as_user(uid, work):
    if os.fork() == 0:
        os.setuid(int(uid))
        work()
        os._exit(0)
    assert os.wait()[1] == 0


def await_go():
    print("waiting", flush=True)
    sys.stdin.readline()


def sink(port, delay_s=0):
    server = listener(port)
    while True:
        with server.accept()[0] as connection:
            time.sleep(float(delay_s))
            read_all(connection)


def source(port):
    server = listener(port)
    while True:
        with server.accept()[0] as connection:
            connection.sendall(bytes(SIZE))


def forking_source(port, uid):
    server = listener(port)
    while True:
        with server.accept()[0] as connection:
            as_user(uid, lambda: connection.sendall(bytes(SIZE)))


def echo(port):
    server = listener(port, socket.SOCK_DGRAM)
    while True:
        server.sendto(*server.recvfrom(65536))


def handed_reader(port, uid):
    """Root binds, and a user only reads."""
    server = listener(port, socket.SOCK_DGRAM)
    as_user(uid, lambda: read_all(server))


def send_file(client):
    with tempfile.TemporaryFile(dir="/tmp") as file:
        file.truncate(SIZE)
        client.sendfile(file)


def splice_out(client):
    read_end, write_end = os.pipe()
    for _ in range(SIZE // 4000):
        os.write(write_end, bytes(4000))
        left = 4000
        while left:
            left -= os.splice(read_end, client.fileno(), left)


def splice_in(client):
    read_end, write_end = os.pipe()
    while size := os.splice(client.fileno(), write_end, 65536):
        os.read(read_end, size)


MOVES = {
    "send": lambda client: client.sendall(bytes(SIZE)),
    "sendfile": send_file,
    "splice_out": splice_out,
    "recv": read_all,
    "splice_in": splice_in,
}


def inherited(address, port, move, uid):
    client = connect(address, port)
    as_user(uid, lambda: MOVES[move](client))
    finish(client)


def passed(address, port, uid):
    """The user's process is older than the socket."""
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        os.setuid(int(uid))
        socket.socket(fileno=socket.recv_fds(theirs, 1, 1)[1][0]).sendall(bytes(SIZE))
        os._exit(0)
    client = connect(address, port)
    ours.sendmsg([b"x"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [client.fileno()]))])
    assert os.wait()[1] == 0
    finish(client)


def shared(address, port, first_uid, second_uid):
    client = connect(address, port)
    for _ in range(5):
        as_user(first_uid, lambda: client.sendall(bytes(30_000)))
        as_user(second_uid, lambda: client.sendall(bytes(10_000)))
    finish(client)


def blocked(address, port, uid):
    """Root greets; then one send of the user's lasts until the peer reads, or we are killed."""
    client = connect(address, port)
    client.sendall(b"hello")
    as_user(uid, lambda: client.send(bytes(100 * SIZE)))


def older(address, port, move):
    client = connect(address, port)
    client.sendall(bytes(777))
    await_go()
    if move in MOVES:
        MOVES[move](client)
    finish(client)


def hang_up(address, port):
    connect(address, port).close()


def datagrams(port, wait, *addresses):
    client = socket.socket(family(addresses[0]), socket.SOCK_DGRAM)
    client.settimeout(30)
    for size, address in enumerate(addresses, 1):
        for _ in range(10):
            client.sendto(bytes(100 * size), (address, int(port)))
            if wait == "wait":
                client.recv(65536)


def churn(address, port, count):
    """Short connections, each from a port of its own, with a byte each."""
    def run(numbers):
        for number in numbers:
            with socket.socket() as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                client.bind(("", 10000 + number))
                client.connect((address, int(port)))
                client.send(b"x")

    threads = [threading.Thread(target=run, args=[range(first, int(count), 2)]) for first in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
