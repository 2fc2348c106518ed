"""Asks probe-decode about a scene, and compares the answers with the truth.

A figure is right within 0.5%, or a sampled one within its error. One that is not must come from a fault that left
no sound source for it, in an answer that is incomplete and has a warning that fits the fault.
"""
import collections
import re
from datetime import datetime

from support import programs
from support.collector import collector
from support.packets import EPOCH
from support.simulator import sources
from support.simulator.network import AGENT_FAULTS, INTERVAL_S, LENGTH_S, MIRROR_FAULTS, PROBE_FAULTS

TOLERANCE = 0.005
# One sampled figure in twenty is outside its error by chance. Three times the error is six standard deviations.
GROSS_ERRORS = 3
FEW_FRAMES = 12
WHOLE = 0, LENGTH_S
LINK_FAULTS = MIRROR_FAULTS + PROBE_FAULTS
NOT_SEEN = {"probe-passed-over", "no-whole-observer"}
WARNINGS = {
    **dict.fromkeys(("dead", "lossy", "one-way"), NOT_SEEN | {"lossy-mirror", "one-way-mirror"}),
    "doubled": NOT_SEEN | {"lossy-mirror", "duplicate-frames"},
    **dict.fromkeys(("late-probe", "lost-probe"), NOT_SEEN | {"gap", "no-traffic-data"}),
    "dropping-probe": NOT_SEEN | {"dropped-frames"},
    "late-agent": {"pending"},
    "lost-agent": {"gap"},
    "skewed-agent": {"clock-offset"},
    "reset-counters": {"counter-reset"},
}
KEYS = {
    "src_site": lambda crossing: crossing.stream.src.site,
    "dst_site": lambda crossing: crossing.stream.dst.site,
    "user": lambda crossing: crossing.stream.transfer.payer,
    "link": lambda crossing: crossing.link.name,
    "direction": lambda crossing: crossing.direction,
}


def seconds(text):
    return datetime.fromisoformat(text).timestamp() - EPOCH


class Truth:
    """The bytes of one figure lie between `low` and `high`. `faults` left no sound source for some of them."""

    def __init__(self):
        self.low, self.high, self.faults = 0, 0, []
        self.drawn_bytes = 0  # the most that one frame drawn by a sampling probe adds


class Verdict:
    """`failures` are pairs of a kind and what was wrong. `counts` are summed over scenes for the figures."""

    def __init__(self, scene, folder, collected=False):
        """With `collected`, a collector takes the batches, and its store answers."""
        self.scene, self.failures, self.counts = scene, [], collections.Counter()
        self.inputs = sources.write(scene, folder)
        if collected:
            spool, *config = self.inputs
            with collector(folder / "data", *config) as running:
                running.post(spool)
                running.wait()
            self.inputs = [running.folder, *config]
        self.check_report("src_site,dst_site", WHOLE, names_faults=True)
        self.check_report("user", WHOLE)
        self.check_report("src_site,dst_site,user", scene.part)
        self.check_report("link,direction", WHOLE)
        self.check_chargeback()
        self.check_ledger()
        self.check_why()
        self.counts["healthy scenes"] += not scene.faults
        self.counts["healthy scenes with a warning"] += any(kind == "warning when healthy" for kind, _ in self.failures)

    def __str__(self):
        lines = [*str(self.scene).splitlines(), *(f"WRONG {kind}: {what}" for kind, what in self.failures)]
        return "\n  ".join([f"seed {self.scene.seed}", *lines])

    def fail(self, kind, what, faults=()):
        self.failures.append((f"{kind} ({', '.join(sorted({f.kind for f in faults}))})" if faults else kind, what))

    def ask(self, *question, span=WHOLE):
        """Without a range, an answer is only about the time that probes covered, and says which that is."""
        limits = "--since", EPOCH + span[0], "--until", EPOCH + span[1]
        answer = programs.decode(question[0], *self.inputs, *question[1:], *limits)
        answer["question"] = " ".join(map(str, question + limits * (span != WHOLE)))
        for warning in answer["warnings"]:
            if not any(warning["code"] in WARNINGS[fault.kind] for fault in self.scene.faults):
                kind = f"unfounded {warning['code']}" if self.scene.faults else "warning when healthy"
                self.fail(kind, f"{answer['question']}: {warning['code']}: {warning['message']}")
        if not answer["complete"] and not answer["warnings"]:
            self.fail("incomplete without a warning", answer["question"])
        return answer

    @staticmethod
    def warns_of(answer, fault):
        """A warning must name the host, or the link or its site."""
        place = fault.at.name if fault.kind in AGENT_FAULTS else fault.at.site
        fitting = (each for each in answer["warnings"] if each["code"] in WARNINGS[fault.kind])
        return any(re.search(rf"\b{place}\b", each["message"]) for each in fitting)

    def flags(self, answer, faults):
        return not answer["complete"] and any(self.warns_of(answer, fault) for fault in faults)

    def faults_of(self, crossing, span):
        faults = self.scene.faults_at(crossing.link, LINK_FAULTS)
        return [f for f in faults if crossing.direction in f.directions and f.overlaps(span[0] - 1, span[1] + 1)]

    def bytes_between(self, crossings, span):
        """The least and the most that sound probes at these crossings can make of one stream.

        Each cuts the range by its own clock. What the WAN lost is known only while the sender's site counts exactly.
        """
        stream, scene = crossings[0].stream, self.scene
        packets = [each.packets(*(time - each.link.ahead_s for time in span)) for each in crossings]
        if len(crossings) == 2:
            senders = scene.links_of(stream.src.site)
            if all(link.sample == 1 and not scene.faults_at(link, LINK_FAULTS) for link in senders):
                packets[1] /= crossings[1].arrives
            # Where one probe takes over from another, nothing shows which packets lay between their clocks.
            links = senders + scene.links_of(stream.dst.site)
            apart_s = abs(crossings[0].link.ahead_s - crossings[1].link.ahead_s)
            for fault in (fault for link in links for fault in scene.faults_at(link, LINK_FAULTS)):
                for time in (time for time in (fault.start, fault.end) if span[0] < time < span[1]):
                    near = time - INTERVAL_S, time, time + INTERVAL_S
                    slack = max(crossings[0].packets(at, at + apart_s) for at in near)
                    packets = [min(packets) - slack, max(packets) + slack]
        return min(packets) * stream.size, max(packets) * stream.size

    def truths(self, by, span):
        truths, scene = collections.defaultdict(Truth), self.scene
        for stream in (stream for transfer in scene.transfers for stream in transfer.streams):
            transfer = stream.transfer
            for crossings in [[each] for each in stream.crossings] if "link" in by else [stream.crossings]:
                truth = truths[tuple(KEYS[dimension](crossings[0]) for dimension in by)]
                low, high = self.bytes_between(crossings, span)
                truth.low, truth.high = truth.low + low, truth.high + high
                if high and (sample := max(each.link.sample for each in crossings)) > 1:
                    truth.drawn_bytes = max(truth.drawn_bytes, sample * stream.size)
                if all(faults := [self.faults_of(each, span) for each in crossings]):
                    truth.faults += faults[0]
                if "user" in by:
                    payer = transfer.client if transfer.client.has_agent else transfer.server
                    faults = [each for each in scene.faults_at(payer) if each.overlaps(span[0] - 2, span[1] + 2)]
                    truth.faults += faults
                    # What an agent's fault takes from a user goes to the row without one.
                    unowned = tuple(None if each == "user" else KEYS[each](crossings[0]) for each in by)
                    truths[unowned].faults += faults
        return truths

    def check_figure(self, answer, name, row, truth):
        found, error = row["bytes"], row.get("error", 0)
        off = max(truth.low - found, found - truth.high, 0)
        if self.flags(answer, truth.faults) and (error or off > TOLERANCE * truth.high):
            self.counts["flagged figures"] += 1
            return
        # A sampling probe that draws few frames or none states too small an error, or none.
        few_frames = off <= FEW_FRAMES * truth.drawn_bytes
        if error or few_frames and off > TOLERANCE * truth.high:
            self.counts["sampled figures"] += 1
            self.counts["sampled figures within their error"] += off <= error
            right = few_frames or off <= GROSS_ERRORS * error + TOLERANCE * truth.high
        else:
            right = off <= TOLERANCE * truth.high
            self.counts["unsampled figures"] += 1
            self.counts["unsampled figures within 0.5%"] += right
        if not right:
            kind = "wrong and not flagged" if truth.faults else "wrong though a sound probe saw it"
            codes = ",".join(sorted({each["code"] for each in answer["warnings"]})) or "no warning"
            self.fail(
                kind,
                f"{answer['question']}: {name} is {found:,} +-{error:,}, not {truth.low:,.0f} to {truth.high:,.0f} "
                f"({found / max(truth.high, 1):.1%}); {'complete' if answer['complete'] else 'incomplete'}, {codes}",
                truth.faults or [fault for fault in self.scene.faults if fault.kind in LINK_FAULTS],
            )

    def check_rows(self, answer, by, span):
        rows, truths = {tuple(row[each] for each in by): row for row in answer["rows"]}, self.truths(by, span)
        for key in sorted({*rows, *(key for key, truth in truths.items() if truth.high)}, key=str):
            self.check_figure(answer, "/".join(map(str, key)), rows.get(key, {"bytes": 0}), truths[key])

    def check_report(self, by, span, names_faults=False):
        answer = self.ask("report", "--by", by, "--top", 0, span=span)
        self.check_rows(answer, by.split(","), span)
        for fault in self.scene.faults if names_faults else ():
            if fault.kind not in LINK_FAULTS or self.warns_of(answer, fault):
                continue
            if any(fault.stands_out(each) for each in fault.at.crossings if each is each.stream.crossings[0]):
                self.fail("fault not named", f"{answer['question']}: {fault}", [fault])

    def check_chargeback(self):
        self.check_figure(answer := self.ask("chargeback"), "the total", answer["totals"], self.truths([], WHOLE)[()])

    def check_ledger(self):
        """Its bytes claim only to be what the probe saw, so a warning is enough where they are not the link's."""
        answer = self.ask("ledger") | {"complete": False}
        found = {link["link"]: link for link in answer["links"]}
        truths = self.truths(["link"], WHOLE)
        for link in self.scene.links:
            self.check_figure(answer, link.name, {"bytes": found[link.name]["bytes"]}, truths[link.name,])

    def check_why(self):
        answer, planted, scene = self.ask("why"), self.scene.incident, self.scene
        found = []
        for episode in answer["episodes"]:
            start, end = seconds(episode["start"]), seconds(episode["end"])
            at_link = planted and (episode["link"], episode["direction"]) == (planted.link.name, planted.direction)
            if at_link and start < planted.end and planted.start < end:
                found.append(episode)
            else:
                link = next(link for link in scene.links if link.name == episode["link"])
                load = link.occupied_bps(episode["direction"], start, end) / link.speed_bps
                self.counts["false episodes"] += 1
                what = f"{link.name} {episode['direction']} {start:.0f}-{end:.0f} s, truly at {load:.0%}"
                self.fail("false episode", what, scene.faults_at(link))
        if planted:
            wrong, hiding = self.misjudged(found), self.hiding_faults()
            self.counts["hidden incidents" if hiding else "incidents"] += 1
            self.counts["hidden incidents named" if hiding else "incidents named"] += not wrong
            if wrong and not self.flags(answer, hiding):
                kind = f"why: {wrong[0]}" + ", and not flagged" * bool(hiding)
                self.fail(kind, wrong[1], hiding or scene.faults_at(planted.link))

    def hiding_faults(self):
        """Those that took away the only record of who used the full link, before the incident or during it."""
        planted = self.scene.incident
        faults = [fault for host in planted.hosts for fault in self.scene.faults_at(host)]
        for fault in self.scene.faults_at(planted.link, LINK_FAULTS):
            in_proportion = fault.kind == "lossy" and planted.link.polled and fault.start < 0
            faults += [fault] * (planted.direction in fault.directions and not in_proportion)
        return [fault for fault in faults if fault.overlaps(0, planted.end + INTERVAL_S)]

    def misjudged(self, episodes):
        """A kind of mistake and its details, or None."""
        planted = self.scene.incident
        if len(episodes) != 1:
            return "episode split" if episodes else "episode missed", f"{len(episodes)} episodes"
        (episode,), cause = episodes, episodes[0].get("cause") or {}
        if (cause.get("user"), cause.get("job_count")) != (planted.cause, planted.job_count):
            return "wrong cause", f"{cause}"
        squeezed = {row["user"] for row in episode["shrank"] if row.get("squeezed")}
        if missed := planted.victims - squeezed:
            return "victim missed", f"{sorted(missed)} not among {squeezed}"
        # A transfer that slowed down by itself during the episode looks the same as one that was squeezed.
        running = (each.stream.transfer for each in planted.link.crossings if each.packets(planted.start, planted.end))
        if blameless := squeezed - {transfer.payer for transfer in running}:
            return "not a victim", f"{blameless} moved nothing during the episode"
        return None
