"""What really happened in a scene. Times are seconds after packets.EPOCH, by a true clock."""
import bisect
from dataclasses import dataclass, field

LENGTH_S, INTERVAL_S, POLL_S = 480, 10, 30
HEADER_BYTES, ACK_BYTES, FCS_BYTES, OVERHEAD_BYTES = 66, 66, 4, 24
MIRROR_FAULTS = ("dead", "lossy", "doubled", "one-way")
PROBE_FAULTS = ("late-probe", "lost-probe", "dropping-probe")
AGENT_FAULTS = ("late-agent", "lost-agent", "skewed-agent")


@dataclass(eq=False)
class Link:
    name: str
    site: str
    speed_bps: int = 0
    polled: bool = False
    refresh_s: float = 0  # how often the switch renews the counters that it shows
    sample: int = 1
    ahead_s: float = 0  # the probe's clock
    crossings: list = field(default_factory=list)

    def occupied_bps(self, direction, start, end):
        ways = (each for each in self.crossings if each.direction == direction)
        return sum(each.packets(start, end) * (each.stream.size + OVERHEAD_BYTES) for each in ways) * 8 / (end - start)


@dataclass(eq=False)
class Host:
    name: str
    site: str
    address: int
    has_agent: bool
    ahead_s: float = 0


@dataclass(eq=False)
class Transfer:
    """One TCP connection. It moves `rates[i]` data packets a second from `times[i]` to `times[i + 1]`."""

    client: Host
    server: Host
    port: int
    user: str
    job: str | None
    pull: bool
    times: list
    rates: list
    streams: list = field(default_factory=list)  # what the client sends, then what the server sends

    def __post_init__(self):
        self.start, self.end, self.totals = self.times[0], self.times[-1], [0]
        for start, end, rate in zip(self.times, self.times[1:], self.rates):
            self.totals.append(self.totals[-1] + (end - start) * rate)

    def moved_by(self, time):
        index = bisect.bisect(self.times, time) - 1
        if index < 0 or index == len(self.rates):
            return self.totals[max(index, 0)]
        return self.totals[index] + (time - self.times[index]) * self.rates[index]

    @property
    def payer(self):
        return self.user if self.client.has_agent else "svc-files" if self.server.has_agent else None


@dataclass(eq=False)
class Stream:
    """One direction of a transfer: its data, or their acknowledgements."""

    transfer: Transfer
    src: Host
    dst: Host
    size: int
    per_data_packet: float
    crossings: list = field(default_factory=list)


@dataclass(eq=False)
class Crossing:
    """A stream at one link, `delay_s` after it was sent. The WAN has lost all but the share `arrives` of it."""

    stream: Stream
    link: Link
    direction: str
    delay_s: float = 0
    arrives: float = 1

    def packets(self, start, end):
        moved_by, scale = self.stream.transfer.moved_by, self.stream.per_data_packet * self.arrives
        return int(moved_by(end - self.delay_s) * scale) - int(moved_by(start - self.delay_s) * scale)


@dataclass
class Fault:
    kind: str
    at: Link | Host
    start: float = -LENGTH_S
    end: float = 2 * LENGTH_S
    shown: float = 1  # frames that the probe counts for each one that crosses
    directions: tuple = ("in", "out")

    def overlaps(self, start, end):
        return self.start < end and start < self.end

    def stands_out(self, crossing):
        """Whether it changes the count of this crossing by clearly more than WAN loss and sampling could."""
        hit = crossing.packets(max(self.start, 0), min(self.end, LENGTH_S)) * (crossing.direction in self.directions)
        change = hit * abs(1 - self.shown) if self.shown != 1 else hit
        sample = max(each.link.sample for each in crossing.stream.crossings)
        return change > max(0.03 * crossing.packets(0, LENGTH_S), 10 * (hit * (sample - 1)) ** 0.5)

    def __str__(self):
        when = f" {max(self.start, 0):.1f}-{min(self.end, LENGTH_S):.1f} s"
        shown = f" shows {self.shown:.2f} of {'+'.join(self.directions)}" if self.shown != 1 else ""
        return f"{self.kind} {self.at.name}{when}{shown}"


@dataclass
class Incident:
    link: Link
    direction: str
    start: float
    end: float
    cause: str
    job_count: int
    victims: set
    hosts: set  # whose agents name the cause and the victims


@dataclass
class Scene:
    seed: int
    sites: list = field(default_factory=list)
    links: list = field(default_factory=list)
    hosts: list = field(default_factory=list)
    transfers: list = field(default_factory=list)
    faults: list = field(default_factory=list)
    harmless: list = field(default_factory=list)  # in words; none of these may raise a warning
    incident: Incident | None = None
    part: tuple = (0, LENGTH_S)  # a range to ask about, besides the whole

    def faults_at(self, place, kinds=None):
        return [each for each in self.faults if each.at is place and (kinds is None or each.kind in kinds)]

    def links_of(self, site):
        return [link for link in self.links if link.site == site]

    def __str__(self):
        links = ", ".join(link.name + " (polled)" * link.polled for link in self.links)
        lines = [f"sites: {', '.join(self.sites)}; links: {links}"]
        lines += [f"fault: {fault}" for fault in self.faults]
        lines += [f"harmless: {'; '.join(self.harmless)}"] * bool(self.harmless)
        if planted := self.incident:
            lines.append(
                f"incident: {planted.link.name} {planted.direction} {planted.start:.1f}-{planted.end:.1f} s, "
                f"{planted.job_count} jobs of {planted.cause} squeeze {', '.join(sorted(planted.victims))}"
            )
        return "\n".join(lines)
