"""Writes what a scene's probes, agents and switches recorded: batches, counters as CSV, and the configuration.

Batches are written in protobuf's text format and encoded by the stock protoc, so no packet is ever made.
"""
import json
import math
import random
import subprocess

from support.packets import EPOCH
from support.server import pipe
from support.simulator.network import FCS_BYTES, HEADER_BYTES, INTERVAL_S, LENGTH_S, POLL_S

SERVER_PORT, ETHERNET_BYTES, CHECKED_FRAMES = 873, 14, 512
FIN, SYN, ACK = 0x01, 0x02, 0x10
STARTS = range(0, LENGTH_S, INTERVAL_S)


def deltas(values):
    return [after - before for before, after in zip([0, *values], values)]


def columns(rows):
    """Rows with the same keys, as a message of columns."""
    return " ".join(f"{key}: {[row[key] for row in rows]}" for key in rows[0]) if rows else ""


def binomial(chance, count, probability):
    if probability in (0, 1):
        return int(count * probability)
    mean = count * probability
    if mean > 30 and count - mean > 30:
        return min(count, max(0, round(chance.gauss(mean, math.sqrt(mean * (1 - probability))))))
    if probability > 0.5:
        return count - binomial(chance, count, 1 - probability)
    hits, position = -1, 0
    while position <= count:
        hits, position = hits + 1, position + 1 + int(math.log(1 - chance.random()) / math.log(1 - probability))
    return hits


class Source:
    """A probe or an agent. `batch(start)` gives the rest of a header, and the rows, by the source's own clock."""

    def __init__(self, scene, place, chance):
        self.scene, self.place, self.chance = scene, place, chance
        self.faults = scene.faults_at(place)

    def batches(self):
        run, missing = self.chance.getrandbits(63), [f for f in self.faults if f.kind.startswith(("late", "lost"))]
        for sequence, start in enumerate(STARTS):
            if not any(fault.overlaps(start, start + INTERVAL_S) for fault in missing):
                header, rows = self.batch(start)
                yield f"""batches {{ header {{ version: 1 run: {run} sequence: {sequence} parts: 1
                    start_ns: {(EPOCH + start) * 10**9} end_ns: {(EPOCH + start + INTERVAL_S) * 10**9}
                    interval_ns: {INTERVAL_S * 10**9} {header} }} {rows} }}"""


class Probe(Source):
    def shown(self, crossing, start, end):
        """The frames that reach the meter, the frames dropped, and when it saw any."""
        fault = next((f for f in self.faults if f.shown != 1 and crossing.direction in f.directions), None)
        transfer, shift = crossing.stream.transfer, self.place.ahead_s
        first = max(start - shift, transfer.start + crossing.delay_s)
        last = min(end - shift, transfer.end + crossing.delay_s)
        frames = crossing.packets(start - shift, end - shift)
        if fault and fault.kind == "dropping-probe":
            kept = binomial(self.chance, frames, fault.shown) if fault.overlaps(start, end) else frames
            return kept, frames - kept, first, last
        if not fault or not fault.overlaps(first, last):
            return frames, 0, first, last
        hit = crossing.packets(max(start - shift, fault.start), min(end - shift, fault.end))
        if fault.shown > 1:
            return frames + hit, 0, first, last
        if not fault.shown:
            first, last = fault.end if fault.start <= first else first, fault.start if last <= fault.end else last
        return frames - hit + binomial(self.chance, hit, fault.shown), 0, first, last

    def side(self, crossing, start, totals):
        """The columns of one direction of a flow, or None if the probe drew none of its frames."""
        frames, dropped, first, last = self.shown(crossing, start, start + INTERVAL_S)
        size, sample, transfer = crossing.stream.size, self.place.sample, crossing.stream.transfer
        for key, amount in (("frames", frames), ("bytes", frames * size), ("dropped", dropped)):
            totals[key] += amount
        if not (drawn := binomial(self.chance, frames, 1 / sample)):
            return None
        opens, closes = first == transfer.start + crossing.delay_s, last == transfer.end + crossing.delay_s
        flags = ACK | SYN * (opens and self.happens(1 / sample)) | FIN * (closes and self.happens(1 / sample))
        first, last = (min(int((t + self.place.ahead_s - start) * 1000), INTERVAL_S * 1000 - 1) for t in (first, last))
        return {
            "packets": drawn * sample,
            "extra_bytes": drawn * sample * size,
            "variance": drawn * sample * (sample - 1) * size**2,
            "tcp_flags": flags,
            "first": max(first, 0),
            "last": max(last, 0) - max(first, 0),
        }

    def copied_share(self, start):
        """A probe checks an interval's first frames, and so misses copies that begin later in it."""
        now, frames, copies = start - self.place.ahead_s, 0, 0
        doubled = [way for f in self.faults if f.shown > 1 and f.overlaps(now, now) for way in f.directions]
        for crossing in self.place.crossings if doubled else ():
            frames += (own := crossing.packets(now, now + 1))
            copies += own * (crossing.direction in doubled)
        return copies / max(frames + copies, 1)

    def happens(self, probability):
        return self.chance.random() < probability

    def flows(self, start, totals):
        seen = {}
        for crossing in self.place.crossings:
            transfer = crossing.stream.transfer
            if transfer.start - 2 < start + INTERVAL_S and start < transfer.end + 2:
                if side := self.side(crossing, start, totals):
                    seen.setdefault(transfer, [None, None])[transfer.streams.index(crossing.stream)] = side
                    if side["tcp_flags"] & SYN:
                        self.opened.add(transfer)
        return sorted(seen.items(), key=lambda item: (item[0].server.address, item[0].client.address))

    def batches(self):
        self.opened = set()
        return super().batches()

    def batch(self, start):
        link, sites, totals = self.place, self.scene.sites, dict.fromkeys(("frames", "bytes", "dropped"), 0)
        flows = self.flows(start, totals)
        addresses = sorted({host.address for transfer, _ in flows for host in (transfer.client, transfer.server)})
        paths = sorted({(transfer.client.site, transfer.server.site) for transfer, _ in flows})
        rows, sides, times, before = [], ([], []), [], None
        for transfer, (a, b) in flows:
            here = addresses.index(transfer.server.address), addresses.index(transfer.client.address)
            rows.append({
                "addr_b": here[0] - (before[0] if before else 0),
                "addr_a": here[1] - (before[1] if before and before[0] == here[0] else 0),
                "proto": 6, "port_b": SERVER_PORT, "port_a": transfer.port, "opening": 2 * (transfer in self.opened),
                "path": paths.index((transfer.client.site, transfer.server.site)),
            })
            before = here
            times += [time for side in (a, b) if side for time in (side["first"], side["first"] + side["last"])]
            if a and b:
                b |= {"first": b["first"] - a["first"], "last": b["first"] + b["last"] - a["first"] - a["last"]}
            for column, side in zip(sides, (a, b)):
                column.append(side or dict.fromkeys(a or b, 0))
        first_ns, last_ns = (((EPOCH + start) * 1000 + pick(times)) * 10**6 if times else 0 for pick in (min, max))
        checked = min(CHECKED_FRAMES, totals["frames"])
        header = f"""kind: SOURCE_KIND_PROBE source: "probe-{link.name}" link: "{link.name}" site: "{link.site}"
            counts {{ paths: {len(paths)} flows: {len(rows)} }} loss {{ nic_frames: {totals["dropped"]} }}
            frames: {totals["frames"]} bytes: {totals["bytes"]} sample_max: {link.sample}
            first_frame_ns: {first_ns} last_frame_ns: {last_ns}
            checked_frames: {checked} copied_frames: {int(checked * self.copied_share(start))}"""
        paths = [{"site_a": sites.index(a) + 1, "site_b": sites.index(b) + 1} for a, b in paths]
        return header, f"""names: {json.dumps(sites)} addresses {{ ipv4: {deltas(addresses)} }}
            paths {{ {columns(paths)} }} flows {{ {columns(rows)} a {{ {columns(sides[0])} }}
            b {{ {columns(sides[1])} }} framing_per_packet: {ETHERNET_BYTES} latest_ms: {max(times, default=0)} }}"""


class Agent(Source):
    def batch(self, start):
        host, names, rows = self.place, {}, []
        addresses, previous_ms = [each.address for each in self.scene.hosts], 0
        since, until = start - host.ahead_s, start + INTERVAL_S - host.ahead_s

        def name(text):
            return names.setdefault(text, len(names) + 1) if text else 0

        for transfer in self.scene.transfers:
            if host not in (transfer.client, transfer.server) or transfer.end <= since or until <= transfer.start:
                continue
            serves, moved = host is transfer.server, transfer.moved_by(until) - transfer.moved_by(since)
            out, back = transfer.streams[serves], transfer.streams[not serves]
            start_ms = EPOCH * 1000 + round((max(since, transfer.start) + host.ahead_s) * 1000)
            end_ms = EPOCH * 1000 + round((min(until, transfer.end) + host.ahead_s) * 1000)
            ports = transfer.port, SERVER_PORT
            rows.append({
                "host": name(host.name), "proto": 6, "role": 1 + serves, "flags": 3,
                "local": addresses.index(host.address), "local_port": ports[serves],
                "remote": addresses.index(out.dst.address), "remote_port": ports[not serves],
                "start_ms": start_ms - previous_ms, "duration_ms": end_ms - start_ms,
                "user": name("svc-files" if serves else transfer.user), "program": name("rsync" + "d" * serves),
                "job": name(not serves and transfer.job),
                "sent": int(moved * (out.size - HEADER_BYTES)), "received": int(moved * (back.size - HEADER_BYTES)),
            })
            previous_ms = start_ms
        header = f"""kind: SOURCE_KIND_AGENT source: "{host.name}" counts {{ sockets: {len(rows)} }}
            addresses {{ ipv4: {host.address} }}"""
        return header, f"""names: {json.dumps(list(names))} addresses {{ ipv4: {deltas(addresses)} }}
            sockets {{ {columns(rows)} }}"""


def counter_lines(scene, link, chance):
    """A switch shows its counters as they were at its last refresh. It does not always say that it reset them."""
    phase, base = chance.random() * link.refresh_s, chance.getrandbits(44)
    since, reset, admits = -POLL_S, scene.faults_at(link, ["reset-counters"]), chance.random() < 0.5
    for poll in range(0, LENGTH_S + 1, POLL_S):
        asked = poll + chance.uniform(0, 0.02)
        counted = asked - (asked - phase) % link.refresh_s if link.refresh_s else asked
        if restarted := bool(reset and since < reset[0].start <= counted):
            since, base = reset[0].start, 0
        octets = dict.fromkeys(("in", "out"), base)
        for crossing in link.crossings:
            octets[crossing.direction] += crossing.packets(since, counted) * (crossing.stream.size + FCS_BYTES)
        yield f"{EPOCH + asked:.3f},{link.name},{octets['in']},{octets['out']},{json.dumps(restarted and admits)}\n"


def configuration(scene):
    sites = (f"[site {site}]\nprefixes = 10.{number}.0.0/16\n" for number, site in enumerate(scene.sites, 1))
    links = (f"[link {link.name}]\nsite = {link.site}\nspeed = {link.speed_bps} bit/s\n" for link in scene.links)
    return "".join([*sites, *links])


def split_segment(encoded):
    """Each batch of an encoded Segment, as a Segment of its own: a tag, a length of seven bits a byte, the batch."""
    start = 0
    while start < len(encoded):
        length, size = 0, 0
        while not size or encoded[start + size] & 0x80:
            length, size = length | (encoded[start + size + 1] & 0x7F) << 7 * size, size + 1
        end = start + 1 + size + length
        yield encoded[start:end]
        start = end


def write(scene, folder):
    """Returns the operands and options that give probe-decode the scene."""
    chance, spool = random.Random(f"sources {scene.seed}"), folder / "spool"
    spool.mkdir(parents=True)
    sources = [Probe(scene, link, chance) for link in scene.links]
    sources += [Agent(scene, host, chance) for host in scene.hosts if host.has_agent]
    texts = {spool / f"{source.place.name}.pb": list(source.batches()) for source in sources}
    text = "".join(batch for batches in texts.values() for batch in batches)
    encoded = split_segment(pipe(text.encode(), "protoc", "--encode=wanprobe.v1.Segment", "wanprobe.proto"))
    for path, batches in texts.items():
        path.write_bytes(b"".join(next(encoded) for _ in batches))
    subprocess.run(["zstd", "-1q", "--rm", *texts], check=True)
    if lines := [line for link in scene.links if link.polled for line in counter_lines(scene, link, chance)]:
        (spool / "counters.csv").write_text("".join(["time,link,in_octets,out_octets,reset\n", *lines]))
    (folder / "wanprobe.conf").write_text(configuration(scene))
    return [spool, "--config", folder / "wanprobe.conf"]
