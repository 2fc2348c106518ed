"""Ways to move bytes, run inside the lab:  agent_peers.py FUNCTION ARGUMENT...

Those that start as root take the uids that they hand the socket to. mptcp:FUNCTION uses MPTCP in place of TCP.
"""
import array
import ctypes
import mmap
import os
import socket
import struct
import sys
import tempfile

SIZE = 1_000_000
SO_SNDBUFFORCE = 32
stream_protocol = socket.IPPROTO_TCP
LIBC = ctypes.CDLL(None, use_errno=True)


def family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def listener(port, kind=socket.SOCK_STREAM, reuse=socket.SO_REUSEADDR):
    """Dual-stack, so IPv4 peers have v4-mapped addresses."""
    server = socket.socket(socket.AF_INET6, kind, stream_protocol if kind == socket.SOCK_STREAM else 0)
    server.setsockopt(socket.SOL_SOCKET, reuse, 1)
    server.bind(("::", int(port)))
    if kind == socket.SOCK_STREAM:
        server.listen(4096)
    return server


def connect(address, port, local_port=0):
    client = socket.socket(family(address), proto=stream_protocol)
    if local_port:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        client.bind(("", int(local_port)))
    client.connect((address, int(port)))
    return client


def read_all(connection):
    while connection.recv(65536):
        pass


def finish(connection):
    connection.shutdown(socket.SHUT_WR)
    read_all(connection)


def start_as_user(uid, work):
    if os.fork() == 0:
        os.setuid(int(uid))
        work()
        os._exit(0)


def as_user(uid, work):
    start_as_user(uid, work)
    assert os.wait()[1] == 0


def await_go():
    print("waiting", flush=True)
    sys.stdin.readline()


def sink(port):
    server = listener(port)
    while True:
        with server.accept()[0] as connection:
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


def reuseport_source(port, uid):
    """One of several servers on a port, which they bind as root. It says who it is first."""
    server = listener(port, reuse=socket.SO_REUSEPORT)
    os.setuid(int(uid))
    print("listening", flush=True)
    while True:
        with server.accept()[0] as connection:
            connection.sendall(b"%9d" % os.getuid() + bytes(SIZE // 20))


def gated_sink(port):
    """Reads nothing until it is told to."""
    server = listener(port)
    with server.accept()[0] as connection:
        await_go()
        read_all(connection)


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


class Ring:
    """An io_uring with one call in flight, made by a worker thread. The numbers are from <linux/io_uring.h>."""
    SETUP, ENTER, SEND, RECV, ASYNC, GETEVENTS, SQES = 425, 426, 26, 27, 16, 1, 0x10000000

    def __init__(self):
        parameters = (ctypes.c_uint32 * 30)()
        self.fd = LIBC.syscall(self.SETUP, 1, parameters)
        assert self.fd >= 0, os.strerror(ctypes.get_errno())
        self.sq_tail, self.cq_head, self.cqes = (parameters[index] // 4 for index in (11, 20, 25))
        self.words = memoryview(mmap.mmap(self.fd, parameters[16] + 4)).cast("i")
        self.entry = mmap.mmap(self.fd, 64, offset=self.SQES)

    def call(self, opcode, client, size):
        buffer = ctypes.create_string_buffer(size)
        struct.pack_into("BBHiQQI", self.entry, 0, opcode, self.ASYNC, 0, client.fileno(), 0,
                         ctypes.addressof(buffer), size)
        self.words[self.sq_tail] += 1
        assert LIBC.syscall(self.ENTER, self.fd, 1, 1, self.GETEVENTS, None, None) == 1
        result = self.words[self.cqes + self.words[self.cq_head] % 2 * 4 + 2]
        self.words[self.cq_head] += 1
        assert result >= 0, os.strerror(-result)
        return result


def uring_out(client):
    ring, left = Ring(), SIZE
    while left:
        left -= ring.call(Ring.SEND, client, left)


def uring_in(client):
    ring = Ring()
    while ring.call(Ring.RECV, client, 65536):
        pass


def exec_out(client):
    os.dup2(client.fileno(), 1)
    os.execvp("head", ["head", "-c", str(SIZE), "/dev/zero"])


MOVES = {
    "exec_out": exec_out,
    "uring_out": uring_out,
    "uring_in": uring_in,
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


def queued(address, port, first_uid, second_uid):
    """The first user's bytes are still in the send buffer when the second adds a tenth as many."""
    client = connect(address, port)
    client.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 4 * SIZE)
    as_user(first_uid, lambda: client.sendall(bytes(SIZE)))
    await_go()
    as_user(second_uid, lambda: client.sendall(bytes(SIZE // 10)))
    print("queued", flush=True)
    finish(client)


def upload(address, port, local_port=0):
    with connect(address, port, local_port) as client:
        client.sendall(bytes(SIZE))
        finish(client)


def download(address, port, local_port=0):
    """The server closes first, so the local port is free again at once."""
    with connect(address, port, local_port) as client:
        read_all(client)


def ask_who(address, port, count):
    """Prints the local port and the server's uid of each connection to reuseport_source()."""
    for _ in range(int(count)):
        with connect(address, port) as client:
            print(client.getsockname()[1], int(client.recv(9, socket.MSG_WAITALL)))
            read_all(client)


def brief(address, port, count, *uids):
    """Processes that connect, send and die. Each user has a thousand ports, from 20000."""
    def send(local_port):
        connect(address, port, local_port).send(bytes(1000))

    for number in range(int(count)):
        for place, uid in enumerate(uids):
            as_user(uid, lambda: send(20000 + 1000 * place + number))


def send_many(address, port, uid):
    """Root connects a datagram socket, and a user sends 50 datagrams in one sendmmsg()."""
    client = socket.socket(family(address), socket.SOCK_DGRAM)
    client.connect((address, int(port)))
    payload = ctypes.create_string_buffer(1000)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(payload), len(payload))
    messages = struct.pack("PIPNPNi0PI0P", 0, 0, ctypes.addressof(vector), 1, 0, 0, 0, 0) * 50
    as_user(uid, lambda: os._exit(LIBC.sendmmsg(client.fileno(), messages, 50, 0) != 50))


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
    """Short connections with a byte each. Each 20,000 go to the next port, so no tuple comes twice."""
    for number in range(int(count)):
        with connect(address, int(port) + number // 20000, 10000 + number % 20000) as client:
            client.send(b"x")


def scan(address, _, count):
    """One datagram to each of `count` ports, from one socket."""
    with socket.socket(family(address), socket.SOCK_DGRAM) as client:
        for port in range(int(count)):
            client.sendto(b"x", (address, 20000 + port))


def forking_scan(address, _, count):
    """Likewise, each from a process of its own."""
    for _ in range(int(count)):
        as_user(os.getuid(), lambda: scan(address, None, 1))


def call(name, *arguments):
    global stream_protocol
    if name.startswith("mptcp:"):
        stream_protocol = socket.IPPROTO_MPTCP
    globals()[name.removeprefix("mptcp:")](*arguments)


def together(*commands):
    """Runs several of these functions, each given as one word, for the price of one interpreter's start."""
    for name, *arguments in map(str.split, commands):
        start_as_user(0, lambda: call(name, *arguments))
    assert not any(os.wait()[1] for _ in commands)


if __name__ == "__main__":
    call(*sys.argv[1:])
