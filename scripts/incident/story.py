"""Who talks to whom, when and how fast. Times are seconds from EPOCH."""
import functools
import ipaddress
import random
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import NamedTuple

EPOCH = 1772460000  # 2026-03-02T14:00:00Z
LENGTH_S = 300
LINK_MBPS = 20
SITES = {"ny": 1, "chi": 2, "oslo": 3}
PROBED_SITES = ("ny", "chi")
SERVICE, SERVICE_ACCOUNT = "replicator", "svc-replica"


class Phase(NamedTuple):
    start: float
    end: float
    mbps: float


# The replicator's worst time, and what it then gets.
STALL = Phase(120, 240, 1)


@dataclass(frozen=True)
class End:
    """One end of a TCP connection. Without a user, its host has no agent."""

    site: str
    number: int
    port: int
    user: str | None = None
    program: str | None = None
    job: str | None = None
    ipv6: bool = False

    @property
    def host(self) -> str:
        return f"{self.site}-{self.number:03}"

    @functools.cached_property
    def address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        site = SITES[self.site]
        return ipaddress.ip_address(f"fd00:{site}::{self.number:x}" if self.ipv6 else f"10.{site}.0.{self.number}")

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if self.ipv6 else f"{self.address}:{self.port}"


class Transfer(NamedTuple):
    client: End
    server: End
    phases: list[Phase]
    pull: bool = False  # whether the server sends the payload


def timestamp(seconds: float) -> str:
    moment = datetime.fromtimestamp(EPOCH + seconds, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def replication_stall(rng: random.Random) -> list[Transfer]:
    """A replicator copies from ny to chi until a job on 40 hosts pulls from a web server and starves it."""
    def client(site: str, number: int, *owner: str, ipv6: bool = False) -> End:
        user, program, job = (*owner, None, None, None)[:3]
        return End(site, number, rng.randrange(32768, 61000), user, program, job, ipv6)

    def steady(mbps: float) -> list[Phase]:
        return [Phase(0.1, LENGTH_S - 1, mbps)]

    job = f"slurm:{rng.randrange(10000, 99999)}"
    web = End("ny", 3, 8000, "research3", "python3")
    sshd = End("chi", 9, 22, "root", "sshd")
    first_ssh = client("ny", 5, "quant3", "ssh")
    return [
        Transfer(
            client("ny", 2, SERVICE_ACCOUNT, SERVICE), End("chi", 2, 7000, SERVICE_ACCOUNT, SERVICE),
            [Phase(0.1, STALL.start, 12), STALL, Phase(STALL.end, LENGTH_S - 1, 12)],
        ),
        *(
            Transfer(
                client("chi", 100 + task, "research7", "python3", job), web,
                [Phase(STALL.start + rng.random(), STALL.end - 0.1, 17.4 / 40)], pull=True,
            )
            for task in range(40)
        ),
        Transfer(
            client("ny", 4, "quant2", "rsync", ipv6=True), End("chi", 4, 873, "root", "rsync", ipv6=True), steady(0.5)
        ),
        # Two users follow each other on one tuple.
        Transfer(first_ssh, sshd, [Phase(11, 38, 0.6)]),
        Transfer(End("ny", 5, first_ssh.port, "quant4", "ssh"), sshd, [Phase(62, 97, 0.9)]),
        # No agent at either end, then none at the client's.
        Transfer(client("ny", 6), End("chi", 6, 9000), steady(0.3)),
        Transfer(client("chi", 7), End("ny", 7, 443, "svc-docs", "nginx"), steady(0.2), pull=True),
        # From a site without a probe.
        Transfer(client("chi", 8, "quant5", "curl"), End("oslo", 8, 443), steady(0.2), pull=True),
        # Within one site.
        Transfer(client("ny", 10, "quant6", "nc"), End("ny", 11, 9100), steady(0.05)),
    ]
