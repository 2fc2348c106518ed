"""Made-up weeks of one link, in steps of five minutes, that end with Oslo's 29 March 2026.

quant1 works Oslo's office hours and grows day by day; quant2 is steady until the last day, and then stops. On that day
quant3 fills the link twice, and a replicator copies datasets. Each step of a user is one frame.
"""
import datetime
import zoneinfo
from collections import Counter

from support.packets import EPOCH
from support.scene import SITES, Scene, packet, socket

OSLO, STEP = zoneinfo.ZoneInfo("Europe/Oslo"), 300
FULL = 37500  # bytes a step, at the link's 1 kbit/s
CONFIG = SITES + (
    "[link ny-wan]\nsite = ny\nspeed = 1k\nline_overhead_bytes = 0\nmonthly_cost = 12000\n"
    "[team research]\nusers = quant1, quant2\n[service replicator]\nusers = svc\n"
)
ENDS = {
    "quant1": ("10.1.0.1:40000", "10.2.0.9:443"),
    "quant2": ("10.3.0.2:873", "10.1.0.2:40000"),
    "quant3": ("10.1.0.3:40000", "10.3.0.9:443"),
    "svc": ("10.2.0.4:7000", "10.1.0.4:7000"),
    None: ("10.1.0.5:40000", "192.0.2.1:443"),
}


def at(day, hour=0):
    """Oslo's clocks, as seconds after the scenes' start."""
    return int(datetime.datetime(2026, 3, day, hour, tzinfo=OSLO).timestamp()) - EPOCH


END, LAST_DAY = at(30), at(29)
EPISODES = [(at(29, 5), 1800), (at(29, 21), 600)]

# Each takes two steps. The last two are no copies: one is a part, and the other is alone.
COPIES = [(4, "quant1", "ticks", 9000), (8, "quant1", "ticks", 9000), (9, "quant2", "ticks", 8500)]
COPIES += [(12, "quant3", "ticks", 500), (14, "quant2", "<b>quotes", 9000)]


def office_bytes(time):
    """In the last days it is 60% of the link, and it gains 3.5 points a week."""
    busy = 9 <= datetime.datetime.fromtimestamp(EPOCH + time, OSLO).hour < 17
    return round(FULL * (0.6 + 0.035 * (time - END) / (7 * 86400)) * (1 if busy else 0.2))


class Weeks(Scene):
    def __init__(self, folder, days):
        super().__init__(folder, CONFIG)
        self.start, self.frames, usage = LAST_DAY - (days - 1) * 86400, [], []
        for time in range(self.start, END, STEP):
            self.frames += [(time, "quant1", office_bytes(time)), (time, None, 200)]
            self.frames += [(time, "quant2", 3000)] * (time < LAST_DAY)
        for start, seconds in EPISODES:
            self.frames += [(t, "quant3", FULL - 200 - office_bytes(t)) for t in range(start, start + seconds, STEP)]
        for hour, user, dataset, size in COPIES:
            start = at(29, hour) - STEP
            self.frames += [(start, "svc", size), (start + STEP, "svc", size)]
            usage.append(
                {"type": "usage", "service": "replicator", "start": EPOCH + start, "end": EPOCH + start + 2 * STEP,
                 "src_site": "chi", "dst_site": "ny", "user": user, "dataset": dataset, "bytes": 2 * size}
            )  # fmt: skip
        owners = [
            socket(*sorted(ends), user, self.start, END, job="slurm:7" if user == "quant3" else None)
            for user, ends in ENDS.items() if user
        ]  # fmt: skip
        packets = [packet(time, *ENDS[user], size) for time, user, size in self.frames]
        packets.append(packet(END - 1, *ENDS[None], 100))
        self.frames.append((END - 1, None, 100))
        self.inputs = [self.spool(packets, "--interval", "5m"), self.records(owners + usage)]

    def bytes_of(self, start, end):
        """By the account that moved them."""
        sums = Counter()
        for time, user, size in self.frames:
            sums[user] += size * (start <= time < end)
        return sums
