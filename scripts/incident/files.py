"""Plays transfers past each site's switch, mirror and agents, and writes what each would record.

The observers have the faults of real ones: chi's clocks are 0.7 s ahead, and its mirror loses 5% of
what comes in during the stall.
"""
import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from .story import (
    LENGTH_S, LINK_MBPS, PROBED_SITES, SERVICE, SERVICE_ACCOUNT, SITES, STALL, End, Transfer, replication_stall,
    timestamp,
)
from .wire import ARP_FRAME, DELAY_S, Frame, Segment, segments, write_pcap

FCS_BYTES = 4
POLL_S = 30
QUEUE_US = 45_000
CLOCK_AHEAD_S = {"chi": 0.7}
MIRROR_LOSS = {"chi": 0.05}
Owner = tuple[str | None, str | None, str | None, str]
Record = dict[str, object]


class Link:
    """A site's WAN link: what its switch counts, and what its mirror shows."""

    def __init__(self) -> None:
        self.mirrored: list[Frame] = []
        self.octets: Counter[tuple[int, str]] = Counter()  # by polling period and direction
        self.ledger = Counter(frames=0, bytes=0, attributed=0, unattributed=0, local=0, non_ip=0, unseen=0)

    def carry(self, frame: Frame, direction: str, part: str) -> None:
        """`part` is the ledger's name for where the frame's bytes go."""
        self.octets[int(frame.time // POLL_S), direction] += frame.length + FCS_BYTES
        if part == "unseen":
            self.ledger[part] += frame.length + FCS_BYTES
        else:
            self.mirrored.append(frame)
            self.ledger.update({"frames": 1, "bytes": frame.length, part: frame.length})

    def counter_lines(self, name: str, base: int) -> Iterator[str]:
        octets_in = octets_out = base
        for period in range(LENGTH_S // POLL_S + 1):
            yield f"{timestamp(period * POLL_S)},{name},{octets_in},{octets_out}"
            octets_in += self.octets[period, "in"]
            octets_out += self.octets[period, "out"]


class Incident:
    """The files, and the answers that they must give.

    captures        by link name
    owners          bytes by (user, program, job, basis), without the usage records
    ledgers         by link name: the keys of `probe-decode ledger`, and `unseen`
    service_shares  each user's part of the replicator's bytes, by the usage records
    job             the first job among the transfers: the cause of the stall
    """

    def __init__(self, folder: Path, transfers: list[Transfer], rng: random.Random) -> None:
        self.config, self.counters = folder / "wanprobe.conf", folder / "counters.csv"
        self.sockets, self.usage = folder / "sockets.jsonl", folder / "usage.jsonl"
        self.captures = {f"{site}-wan": folder / f"{site}-wan.pcap" for site in PROBED_SITES}
        self.owners: Counter[Owner] = Counter()
        self.job = next((transfer.client.job for transfer in transfers if transfer.client.job), None)
        share = rng.uniform(0.55, 0.8)
        self.service_shares = {"quant1": share, "quant2": 1 - share}
        self._rng = rng
        self._links = {site: Link() for site in PROBED_SITES}
        self.ledgers = {f"{site}-wan": link.ledger for site, link in self._links.items()}

        for second in range(LENGTH_S):
            self._links["ny"].carry(Frame(second + 0.5, len(ARP_FRAME), ARP_FRAME), "out", "non_ip")
        played = [(transfer, self._play(transfer)) for transfer in transfers]
        folder.mkdir(parents=True, exist_ok=True)
        write_lines(self.sockets, (json.dumps(record) for each in played for record in socket_records(*each)))
        write_lines(self.usage, (json.dumps(record) for each in played for record in self._usage_records(*each)))
        write_lines(self.config, config_lines())
        self._write_links()

    def _play(self, transfer: Transfer) -> Counter[int]:
        """Returns the payload moved in each minute."""
        payer = transfer.client if transfer.client.user else transfer.server
        basis = "none" if not payer.user else "client" if payer is transfer.client else "server"
        payload: Counter[int] = Counter()
        for segment in segments(transfer, self._rng):
            self._send(segment, (payer.user, payer.program, payer.job, basis))
            if segment.payload_bytes:
                payload[int(segment.frame.time // 60)] += segment.payload_bytes
        return payload

    def _send(self, segment: Segment, owner: Owner) -> None:
        src, dst, frame = segment.src.site, segment.dst.site, segment.frame
        part = "local" if src == dst else "attributed" if owner[0] else "unattributed"
        if src in self._links:
            self._links[src].carry(frame, "out", part)
            if src != dst:
                self.owners[owner] += frame.length
        if dst in self._links and src != dst:
            frame = frame._replace(time=frame.time + DELAY_S)
            lost = STALL.start <= frame.time < STALL.end and self._rng.random() < MIRROR_LOSS.get(dst, 0)
            self._links[dst].carry(frame, "in", "unseen" if lost else part)
            if src not in self._links and not lost:
                self.owners[owner] += frame.length

    def _usage_records(self, transfer: Transfer, payload: Counter[int]) -> Iterator[Record]:
        if transfer.client.user != SERVICE_ACCOUNT:
            return
        src, dst = sender_and_receiver(transfer)
        for minute, moved in payload.items():
            for user, share in self.service_shares.items():
                yield {
                    "type": "usage", "service": SERVICE, "start": timestamp(minute * 60),
                    "end": timestamp(minute * 60 + 60), "src_site": src.site, "dst_site": dst.site,
                    "user": user, "bytes": round(moved * share),
                }

    def _write_links(self) -> None:
        counters = ["time,link,in_octets,out_octets"]
        for (name, capture), link in zip(self.captures.items(), self._links.values()):
            write_pcap(capture, link.mirrored)
            counters += link.counter_lines(name, base=self._rng.randrange(2**40, 2**44))
        write_lines(self.counters, counters)


def sender_and_receiver(transfer: Transfer) -> tuple[End, End]:
    return (transfer.server, transfer.client) if transfer.pull else (transfer.client, transfer.server)


def tcp_health(transfer: Transfer, start: float, stop: float, moved: int) -> Record:
    """A sender's, for part of a minute. During the stall the link's queue holds the replicator and the job."""
    greedy = transfer.client.user == SERVICE_ACCOUNT or transfer.client.job
    held = greedy and STALL.start <= start < STALL.end
    rtt_us = round(2 * DELAY_S * 1e6)
    return {
        "network_ms" if held else "application_ms": round(1000 * (stop - start)), "min_rtt_us": rtt_us,
        "rtt_us": rtt_us + QUEUE_US if held else rtt_us, "retransmitted": moved // 100 if held else 0,
    }


def socket_records(transfer: Transfer, payload: Counter[int]) -> Iterator[Record]:
    """One a minute from each end that has an agent."""
    opened, closed = transfer.phases[0].start, transfer.phases[-1].end + 2 * DELAY_S
    sender, _ = sender_and_receiver(transfer)
    for role, end, peer in (("client", transfer.client, transfer.server), ("server", transfer.server, transfer.client)):
        if not end.user:
            continue
        ahead_s = CLOCK_AHEAD_S.get(end.site, 0)
        for minute, moved in payload.items():
            start, stop = max(opened, minute * 60), min(closed, minute * 60 + 60)
            yield {
                "type": "socket", "host": end.host, "proto": "tcp", "local": str(end), "remote": str(peer),
                "role": role, "start": timestamp(start + ahead_s), "end": timestamp(stop + ahead_s),
                "user": end.user, "program": end.program, **({"job": end.job} if end.job else {}),
                "sent": moved if end is sender else 0, "received": 0 if end is sender else moved,
                **(tcp_health(transfer, start, stop, moved) if end is sender else {"retransmitted": 0}),
            }


def config_lines() -> Iterator[str]:
    for site, number in SITES.items():
        yield f"[site {site}]\nprefixes = 10.{number}.0.0/16, fd00:{number}::/32\n"
    for site in PROBED_SITES:
        yield f"[link {site}-wan]\nsite = {site}\nspeed = {LINK_MBPS}M\n"
    yield f"[service {SERVICE}]\nusers = {SERVICE_ACCOUNT}"


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def write_incident(folder: Path, seed: int = 1) -> Incident:
    """Writes the transfers of replication_stall()."""
    rng = random.Random(seed)
    return Incident(folder, replication_stall(rng), rng)
