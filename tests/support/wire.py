"""A mirror's cable: a veth between two network namespaces."""
import contextlib

from lab.network import connect
from lab.node import Node, write_accounts
from lab.sandbox import Sandbox
from support import programs

SEND = """
import socket, sys
out = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
out.bind((sys.argv[1], 0))
for data in [bytes.fromhex(line) for line in sys.stdin] * int(sys.argv[2]):
    out.send(data)
"""


def wait_until_up(node, interface):
    programs.wait_until(lambda: "state UP" in node.run("ip", "link", "show", interface), f"{interface} to come up")


class Wire:
    """What `switch` sends on its `port` arrives on the `mirror` of `box`."""

    def __init__(self, sandbox, spool):
        write_accounts(sandbox.folder)
        self.switch, self.box, self.spool = Node(sandbox, "switch"), Node(sandbox, "box"), spool
        connect(self.switch, "port", self.box, "mirror", 9000)
        wait_until_up(self.switch, "port")
        wait_until_up(self.box, "mirror")

    @classmethod
    @contextlib.contextmanager
    def laid(cls, spool):
        with contextlib.closing(Sandbox()) as sandbox:
            yield cls(sandbox, spool)

    def probe(self, *args, **options):
        return programs.daemon("probe-capture", *args, "--out", self.spool, prefix=self.box.prefix(), **options)

    def send(self, frames, times=1, node=None, interface="port"):
        lines = "\n".join(data.hex() for data in frames)
        (node or self.switch).run("/usr/bin/python3", "-c", SEND, interface, times, input=lines)
