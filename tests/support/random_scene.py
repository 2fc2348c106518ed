"""Five minutes of two sites, drawn from a seed, as the uploads that their sources would make.

Every scene has an episode on both links: a job in chi pulls from ny and squeezes the replicator. Around it are
other transfers, and the faults of real sources: hosts without an agent, a clock that is ahead, a probe that
samples or loses frames, and batches that never arrive.
"""
import collections
import ipaddress
import itertools
import json
import random
from typing import NamedTuple

from support.packets import EPOCH, arp
from support.scene import SITES, Scene, packet, socket, split_endpoint
from support.server import compress, pipe

LENGTH_S, INTERVAL_S, POLL_S = 300, 10, 30
SPEED_BPS, FRAME_BYTES, HEADER_BYTES, FCS_BYTES = 1_000_000, 9000, 54, 4
PROBED = {"1": "ny-wan", "2": "chi-wan"}
CONFIG = f"""{SITES}
[link ny-wan]
site = ny
speed = 1M
[link chi-wan]
site = chi
speed = 1M
[service replicator]
users = svc-replica
[team research]
users = research7, quant1
[team desk]
users = quant2
"""
CAUSE, VICTIM = "research7", "svc-replica"
ZSTD_MAGIC = bytes.fromhex("28b52ffd")


class End(NamedTuple):
    endpoint: str
    user: str
    program: str
    job: str | None = None

    @property
    def address(self):
        return split_endpoint(self.endpoint)[0]

    @property
    def site(self):
        return self.address[5 if ":" in self.address else 3]


class Transfer(NamedTuple):
    client: End
    server: End
    phases: list  # of start, end and the share of the link's speed
    pull: bool = False


class RandomScene(Scene):
    """`uploads` are its files. `start_s` is a whole minute, in seconds after EPOCH; `faults` allows lost batches."""

    def __init__(self, folder, seed, start_s=0, faults=True):
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(folder, CONFIG)
        self.chance, self.start_s, self.faults = random.Random(seed), start_s, faults
        self.range = {"since": EPOCH + start_s, "until": EPOCH + start_s + LENGTH_S}
        self.mirrored = {link: [] for link in PROBED.values()}
        self.octets = collections.Counter()  # by link, direction and polling period
        self.sockets, self.usage = collections.defaultdict(list), []
        self.unmirrored = self.chance.choice((0, 0.04))

        for transfer in self.draw_transfers():
            self.play(transfer)
        self.uploads = [*self.probe_files(), *self.host_files(), *self.in_parts(self.usage), self.counter_file()]

    def draw_transfers(self):
        chance, ports = self.chance, itertools.count(self.chance.randrange(33000, 60000))
        full = chance.randrange(70, 120), chance.randrange(190, 250)

        def client(address, *owner):
            return End(f"[{address}]:{next(ports)}" if ":" in address else f"{address}:{next(ports)}", *owner)

        yield Transfer(
            client("10.1.0.1", VICTIM, "replicator"),
            End("10.2.0.1:7000", VICTIM, "replicator"),
            [(1, full[0], 0.5), (*full, 0.08), (full[1], LENGTH_S - 2, 0.5)],
        )
        tasks, job = chance.randint(2, 4), f"slurm:{chance.randrange(10000, 99999)}"
        for task in range(tasks):
            puller = client(f"10.2.0.{2 + task}", CAUSE, "python3", job)
            yield Transfer(puller, End("10.1.0.2:8000", "svc-docs", "nginx"), [(*full, 0.88 / tasks)], pull=True)
        for _ in range(chance.randint(6, 12)):
            near, far = chance.choice(((1, 2), (2, 1), (1, 2), (2, 1), (1, 3), (3, 2), (1, 1)))
            form = chance.choice(("10.{}.0.{}",) * 4 + ("fd00:{}::{}",) * (max(near, far) < 3))
            server, start = form.format(far, chance.randint(6, 9)), chance.uniform(1, LENGTH_S - 30)
            yield Transfer(
                client(form.format(near, chance.randint(3, 9)), f"quant{chance.randint(1, 4)}", "rsync"),
                End(f"[{server}]:873" if ":" in server else f"{server}:873", "root", "rsyncd"),
                [(start, chance.uniform(start + 20, LENGTH_S - 2), chance.uniform(0.005, 0.02))],
                pull=chance.random() < 0.5,
            )

    def carry(self, time, src, dst, length, **options):
        time, frame = packet(self.start_s + time, src.endpoint, dst.endpoint, length, **options)
        for end, direction in ((src, "out"), (dst, "in"))[: 1 if src.site == dst.site else 2]:
            if link := PROBED.get(end.site):
                self.octets[link, direction, int(time - self.range["since"]) // POLL_S] += length + FCS_BYTES
                if link == "ny-wan" or self.chance.random() >= self.unmirrored:
                    self.mirrored[link].append((time, frame))

    def play(self, transfer):
        client, server = transfer.client, transfer.server
        sender, receiver = (server, client) if transfer.pull else (client, server)
        opened, payload = transfer.phases[0][0], collections.Counter()
        self.carry(opened, client, server, 80, flags=0x02)
        self.carry(opened + 0.01, server, client, 80, flags=0x12)
        for start, end, share in transfer.phases:
            time, gap_s = start, FRAME_BYTES * 8 / (share * SPEED_BPS)
            while (time := time + gap_s * self.chance.uniform(0.8, 1.2)) < end:
                self.carry(time, sender, receiver, FRAME_BYTES)
                payload[int(time // INTERVAL_S)] += FRAME_BYTES - HEADER_BYTES
                if self.chance.random() < 0.2:
                    self.carry(time, receiver, sender, 80)
        payload[int(opened // INTERVAL_S)] += 0
        for index, moved in sorted(payload.items()):
            span = self.start_s + max(index * INTERVAL_S, round(opened, 3)), self.start_s + (index + 1) * INTERVAL_S
            for role, end, peer in (("client", client, server), ("server", server, client)):
                sent, received = (moved, 0) if end is sender else (0, moved)
                self.sockets[end.address].append(
                    socket(end.endpoint, peer.endpoint, end.user, *span, program=end.program, job=end.job, role=role)
                    | {"sent": sent, "received": received}
                )
        if client.user == VICTIM:
            self.log_usage(payload)

    def log_usage(self, payload):
        """The service keeps a part for itself, and a record may span several minutes."""
        intervals = self.chance.choice((3, 6, 15))
        for first in range(0, LENGTH_S // INTERVAL_S, intervals):
            moved, start = sum(payload[first + i] for i in range(intervals)), self.range["since"] + first * INTERVAL_S
            self.usage += [
                {"type": "usage", "service": "replicator", "src_site": "ny", "dst_site": "chi", "user": user}
                | {"start": start, "end": start + intervals * INTERVAL_S, "dataset": dataset, "bytes": moved // part}
                for user, dataset, part in (("quant1", "ticks", 3), ("quant2", "books", 5))
            ]

    def write(self, content, suffix=".pb.zst"):
        path = self.new_path(suffix)
        path.write_bytes(content)
        return path

    def parts(self, items, may_lose=False):
        """Cuts a source's items into a few runs. One that is neither the first nor the last may be lost."""
        cuts = sorted(self.chance.sample(range(1, len(items)), min(self.chance.randint(2, 5), len(items) - 1)))
        parts = [items[start:end] for start, end in zip([0, *cuts], [*cuts, None])]
        if may_lose and self.faults and len(parts[1]) > 1 and self.chance.random() < 0.3:
            del parts[1][0]
        return parts

    def in_parts(self, records):
        return [self.records(part) for part in self.parts(records)]

    def probe_files(self):
        for link, frames in self.mirrored.items():
            frames += [(self.range["since"] + second + 0.5, arp()) for second in range(LENGTH_S)]
            sample = 1 if link == "ny-wan" else self.chance.choice((1, 1, 2))
            (joined,) = self.spool(frames, "--sample", sample, "--seed", 1, link=link).iterdir()
            batches = [ZSTD_MAGIC + batch for batch in joined.read_bytes().split(ZSTD_MAGIC)[1:]]
            yield from (self.write(b"".join(part)) for part in self.parts(batches, may_lose=link == "chi-wan"))

    def host_files(self):
        """Hosts 8 and 9 and all of oslo have no agent. The job's first host and the replicator's have a real one."""
        for address, records in self.sockets.items():
            if address.endswith(("8", "9")) or address.startswith("10.3."):
                continue
            ahead_s = self.chance.choice((0, 0, 0.25, 0.7))
            records = [each | {"start": each["start"] + ahead_s, "end": each["end"] + ahead_s} for each in records]
            if address in ("10.1.0.1", "10.2.0.2") or "." in address and self.chance.random() < 0.3:
                yield from self.agent_files(address, records)
            else:
                yield from self.in_parts(records) if len(records) > 1 else [self.records(records)]

    def agent_files(self, address, records):
        run, count, stops = self.chance.getrandbits(63), LENGTH_S // INTERVAL_S, self.chance.random() < 0.5
        batches = []
        for index in range(count):
            start = self.range["since"] + index * INTERVAL_S
            rows = [record for record in records if start <= record["start"] < start + INTERVAL_S]
            batches.append(agent_batch(address, run, index, start, stops and index == count - 1, rows))
        for part in self.parts(batches, may_lose=address != "10.1.0.1"):
            encoded = pipe("".join(part).encode(), "protoc", "--encode=wanprobe.v1.Segment", "wanprobe.proto")
            yield self.write(compress(encoded))

    def counter_file(self):
        lines = ["time,link,in_octets,out_octets"]
        for link in self.mirrored:
            totals = dict.fromkeys(("in", "out"), 2**41 + self.start_s * SPEED_BPS // 8)
            for period in range(LENGTH_S // POLL_S + 1):
                lines.append(f"{self.range['since'] + period * POLL_S},{link},{totals['in']},{totals['out']}")
                totals = {way: total + self.octets[link, way, period] for way, total in totals.items()}
        return self.write("\n".join([*lines, ""]).encode(), ".csv")


def deltas(values):
    return [after - before for before, after in zip([0, *values], values)]


def agent_batch(address, run, sequence, start, last, records):
    """In protobuf's text format. The addresses are IPv4."""
    host = f"host-{address}"
    names = sorted({host} | {row[key] for row in records for key in ("user", "program", "job") if key in row})
    ends = {key: [split_endpoint(row[key]) for row in records] for key in ("local", "remote")}
    addresses = sorted({each for key in ends for each, _ in ends[key]}, key=ipaddress.ip_address)
    columns = {
        **{key: [addresses.index(each) for each, _ in ends[key]] for key in ends},
        **{f"{key}_port": [port for _, port in ends[key]] for key in ends},
        **{
            key: [names.index(row[key]) + 1 if key in row else 0 for row in records]
            for key in ("host", "user", "program", "job")
        },
        **{key: [row[key] for row in records] for key in ("sent", "received")},
        "proto": [6] * len(records),
        "flags": [3] * len(records),
        "role": [1 if row["role"] == "client" else 2 for row in records],
        "start_ms": deltas([round(row["start"] * 1000) for row in records]),
        "duration_ms": [round((row["end"] - row["start"]) * 1000) for row in records],
    }
    return f"""batches {{
        header {{
            version: 1 kind: SOURCE_KIND_AGENT source: "{host}" run: {run} sequence: {sequence} parts: 1 last: {last}
            start_ns: {start * 10**9} end_ns: {(start + INTERVAL_S) * 10**9} interval_ns: {INTERVAL_S * 10**9}
            counts {{ sockets: {len(records)} }} addresses {{ ipv4: {int(ipaddress.ip_address(address))} }}
        }}
        names: {json.dumps(names)}
        addresses {{ ipv4: {deltas([int(ipaddress.ip_address(each)) for each in addresses])} }}
        sockets {{ {" ".join(f"{name}: {values}" for name, values in columns.items())} }}
    }}"""
