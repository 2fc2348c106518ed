"""Makes up a scene from a seed: sites, links, routes, transfers, an incident, and faults that each have a witness."""
import itertools
import random

from support.simulator.network import (
    ACK_BYTES, AGENT_FAULTS, INTERVAL_S, LENGTH_S, MIRROR_FAULTS, PROBE_FAULTS,
    Crossing, Fault, Host, Incident, Link, Scene, Stream, Transfer,
)

SITE_NAMES = ("ny", "chi", "oslo", "lima")
BEFORE, AFTER = -100, LENGTH_S + 100  # the ends of a transfer that outlasts the scene
FULL, NOT_FULL = (0.97, 0.995), (0.3, 0.6, 0.8, 0.82, 0.84)


class Drawing:
    def __init__(self, seed):
        self.chance, self.scene = random.Random(seed), Scene(seed)
        self.ports = itertools.count(self.chance.randrange(33000, 60000))
        self.unit_bytes = self.chance.choice((1e5, 1e6, 1e7))  # a second, of a small transfer
        self.asymmetric, self.delays, self.arrives = set(), {}, {}

    def happens(self, probability):
        return self.chance.random() < probability

    def sites(self):
        chance, scene = self.chance, self.scene
        scene.sites = list(SITE_NAMES[: chance.randint(2, 4)])
        for number, site in enumerate(scene.sites, 1):
            unwatched = site == scene.sites[-1] and self.happens(0.35)
            count = 0 if unwatched else chance.choice((1, 1, 2))
            scene.links += [Link(f"{site}-{letter}", site, polled=self.happens(0.6)) for letter in "ab"[:count]]
            scene.hosts += [Host(f"{site}-host{n}", site, 10 << 24 | number << 16 | n, n < 3) for n in (1, 2, 3)]
            if count == 2 and self.happens(0.4):
                self.asymmetric.add(site)
                scene.harmless.append(f"{site} sends on {site}-a and receives on {site}-b")
        for pair in itertools.permutations(scene.sites, 2):
            self.delays[pair] = self.delays.get(pair[::-1]) or chance.uniform(0.002, 0.09)
            self.arrives[pair] = 1 - self.happens(0.15) * chance.uniform(0.001, 0.02)
            if self.arrives[pair] < 1:
                scene.harmless.append(f"the WAN loses {1 - self.arrives[pair]:.1%} from {pair[0]} to {pair[1]}")

    def host(self, site, needs_agent=False):
        hosts = [each for each in self.scene.hosts if each.site == site and each.has_agent >= needs_agent]
        return self.chance.choice(hosts)

    def transfer(self, src, dst, user, phases, job=None, by=None, owned=False, jitter=0.02):
        """Data goes from site `src` to `dst`, over the link `by` if given. A phase is a start, an end and a rate."""
        chance, size, pull = self.chance, self.chance.choice((1514, 1514, 9014, 600)), self.happens(0.5)
        times, rates = [phases[0][0]], []
        for _, end, units in phases:
            while times[-1] < end:
                times.append(min(end, times[-1] + chance.uniform(3, 25)))
                rates.append(units * self.unit_bytes / (size + 24) * chance.uniform(1 - jitter, 1 + jitter))
        client, server = self.host(dst if pull else src, owned), self.host(src if pull else dst)
        transfer = Transfer(client, server, next(self.ports), user, job, pull, times, rates)
        links = {site: chance.choice(self.scene.links_of(site) or [None]) for site in (src, dst)}
        links |= {by.site: by} if by else {}
        for sender, receiver in ((client, server), (server, client)):
            stream = Stream(transfer, sender, receiver, *((size, 1) if sender.site == src else (ACK_BYTES, 0.5)))
            self.route(stream, links)
            transfer.streams.append(stream)
        self.scene.transfers.append(transfer)
        return transfer

    def route(self, stream, links):
        pair = stream.src.site, stream.dst.site
        for site, direction, *wan in ((pair[0], "out"), (pair[1], "in", self.delays[pair], self.arrives[pair])):
            if link := self.scene.links_of(site)[direction == "in"] if site in self.asymmetric else links[site]:
                stream.crossings.append(Crossing(stream, link, direction, *wan))
                link.crossings.append(stream.crossings[-1])

    def background(self):
        """Every link carries something each way that its routes allow, so a silent mirror always hides traffic."""
        chance, scene = self.chance, self.scene
        for number, link in enumerate(scene.links):
            pair = [link.site, chance.choice([site for site in scene.sites if site != link.site])]
            chance.shuffle(pair)
            self.transfer(*pair, f"steady{number}", [(BEFORE, AFTER, chance.uniform(1, 3))], by=link)
        for _ in range(chance.randint(3, 8)):
            start = chance.uniform(5, LENGTH_S - 60)
            phase = start, chance.uniform(start + 40, LENGTH_S - 5), chance.uniform(0.3, 2)
            self.transfer(*chance.sample(scene.sites, 2), f"quant{chance.randint(1, 4)}", [phase], jitter=0.5)

    def incident(self):
        """One user's jobs fill a link. Another's single flow may be larger than any of them, and a third has ended."""
        chance, scene = self.chance, self.scene
        link, direction = chance.choice(scene.links), chance.choice(("in", "out"))
        if link.site in self.asymmetric:
            direction = "out" if link.name.endswith("a") else "in"
        other = chance.choice([site for site in scene.sites if site != link.site])
        pair = (link.site, other) if direction == "out" else (other, link.site)
        start = chance.uniform(130, 250)
        end = start + chance.uniform(65, 170)

        def plant(user, phases, job=None):
            return self.transfer(*pair, user, phases, job, by=link, owned=True, jitter=0.01)

        victims, named = {f"victim{n}" for n in range(chance.randint(1, 3))}, []
        for user in sorted(victims):
            usual = chance.uniform(80, 160) / len(victims)
            squeezed = usual * chance.uniform(0.1, 0.6)
            named.append(plant(user, [(BEFORE, start, usual), (start, end, squeezed), (end, AFTER, usual)]))
        jobs, growth = chance.choice((1, 1, 2, 5, 12)), chance.uniform(250, 400)
        named += [plant("research7", [(start, end, growth / jobs)], f"slurm:{7000 + n}") for n in range(jobs)]
        if self.happens(0.6):
            named.append(plant("bystander", [(start, end, growth * chance.uniform(0.1, 0.5))]))
        if self.happens(0.5):
            plant("finished", [(BEFORE, start - chance.uniform(12, 30), chance.uniform(10, 30))])
        scene.incident = Incident(link, direction, start, end, "research7", jobs, victims, {t.client for t in named})

    def speeds(self):
        """Chosen after the traffic, so that only the incident's link is ever above 85%, by any probe's intervals."""
        for link in self.scene.links:
            seconds = range(0, LENGTH_S, INTERVAL_S // 2)
            peak = max(link.occupied_bps(way, at, at + INTERVAL_S / 2) for way in ("in", "out") for at in seconds)
            full = self.scene.incident and self.scene.incident.link is link
            link.speed_bps = int(peak / (self.chance.uniform(*FULL) if full else self.chance.choice(NOT_FULL)))

    def harmless(self):
        chance, scene = self.chance, self.scene
        sampling, skewed = self.happens(0.3), self.happens(0.3)
        for link in scene.links:
            if sampling and self.happens(0.7):
                link.sample = chance.choice((4, 16) if self.unit_bytes < 1e6 else (4, 16, 64, 256))
                scene.harmless.append(f"{link.name} samples 1 in {link.sample}")
            if skewed and self.happens(0.6):
                link.ahead_s = chance.uniform(-0.9, 0.9)
                scene.harmless.append(f"{link.name}'s clock is {link.ahead_s:+.2f} s")
            if link.polled and self.happens(0.5):
                link.refresh_s = chance.choice((1, 3, 5, 7, 13))
        for host in scene.hosts:
            host.ahead_s = chance.uniform(-0.9, 0.9) * skewed

    def window(self, shortest_s):
        start = self.chance.uniform(20, LENGTH_S - 40 - shortest_s)
        return start, start + self.chance.choice((shortest_s, self.chance.uniform(shortest_s, LENGTH_S - 20 - start)))

    def mirror_fault(self):
        chance, kind, link = self.chance, self.chance.choice(MIRROR_FAULTS), self.chance.choice(self.scene.links)
        fault = Fault(kind, link, shown={"lossy": chance.uniform(0.4, 0.95), "doubled": 2}.get(kind, 0))
        if kind == "one-way" or kind == "doubled" and self.happens(0.3):
            fault.directions = (chance.choice(sorted({each.direction for each in link.crossings})),)
        if kind != "one-way" and self.happens(0.6):
            fault.start, fault.end = self.window(17 if kind == "dead" else 60)
        # The far probe is a witness only for what leaves: what it sent and did not arrive, the WAN may have lost.
        hit = [each for each in link.crossings if each.direction in fault.directions]
        far_probe_shows = any(each.direction == "out" and fault.stands_out(each) for each in hit)
        if not far_probe_shows or any(len(each.stream.crossings) == 1 for each in hit):
            link.polled = True
            # Counters that may be a refresh old cannot show the loss of less than a refresh's traffic.
            if abs(1 - fault.shown) * (min(fault.end, LENGTH_S) - max(fault.start, 0)) < 3 * link.refresh_s:
                link.refresh_s = 0
        return fault

    def probe_fault(self):
        """Sequence numbers, the count of drops, or the other sources' later batches are the witness."""
        kind, link = self.chance.choice(PROBE_FAULTS), self.chance.choice(self.scene.links)
        fault = Fault(kind, link, *self.whole_intervals(kind))
        fault.shown = self.chance.uniform(0.5, 0.98) if kind == "dropping-probe" else 1
        return fault

    def whole_intervals(self, kind):
        start, end = (time // INTERVAL_S * INTERVAL_S for time in self.window(INTERVAL_S + 1))
        return start, 2 * LENGTH_S if kind.startswith("late") else end

    def agent_fault(self):
        kind, scene = self.chance.choice(AGENT_FAULTS), self.scene
        if kind != "skewed-agent":
            return Fault(kind, self.host(self.chance.choice(scene.sites), True), *self.whole_intervals(kind))
        # The witness is a handshake, which only a sound probe that does not sample is sure to see.
        for transfer in scene.transfers:
            links = [each.link for stream in transfer.streams for each in stream.crossings]
            sound = all(link.sample == 1 and not scene.faults_at(link) for link in links)
            if sound and transfer.client.has_agent and 40 < transfer.start < LENGTH_S - 80:
                transfer.client.ahead_s = self.chance.choice((-1, 1)) * self.chance.uniform(5, 35)
                return Fault(kind, transfer.client)
        return None

    def faults(self):
        """At most one link is at fault, so that whatever else saw its traffic is sound."""
        scene = self.scene
        if self.happens(0.75):
            if self.happens(0.8):
                scene.faults.append(self.mirror_fault() if self.happens(0.72) else self.probe_fault())
            if self.happens(0.3 if scene.faults else 0.8):
                scene.faults += filter(None, [self.agent_fault()])
            spare = [link for link in scene.links if link.polled and not scene.faults_at(link)]
            if spare and self.happens(0.25):
                time = self.chance.uniform(40, LENGTH_S - 40)
                scene.faults.append(Fault("reset-counters", self.chance.choice(spare), time, time))
        cached = (link for link in scene.links if link.refresh_s)
        scene.harmless += [f"{link.name}'s switch refreshes each {link.refresh_s} s" for link in cached]


def draw(seed):
    drawing = Drawing(seed)
    drawing.sites()
    drawing.background()
    if drawing.happens(0.6):
        drawing.incident()
    drawing.speeds()
    drawing.harmless()
    drawing.faults()
    start = drawing.chance.randrange(0, LENGTH_S - 120, INTERVAL_S)
    drawing.scene.part = start, drawing.chance.randrange(start + 120, LENGTH_S + 1, INTERVAL_S)
    return drawing.scene
