"""Five made-up minutes with a transfer for each limit. A job fills the link from the second to the fourth."""
from support.packets import EPOCH
from support.scene import SITES, socket, stream

CONFIG = SITES + "[link ny-wan]\nsite = ny\nspeed = 1M\n[service replicator]\nusers = svc-replica\n"
QUESTIONS = [{"by": "user,src_site"}, {"by": "program"}, {"by": "link,direction"}, {"where": "service=replicator"}]


def transfer(number, user, program, start, end, frames_a_second, back=False, **fields):
    """Frames of 1,000 bytes from ny to chi, or back, and their sender's record."""
    ends = [f"10.1.0.{number}:40000", f"10.2.0.{number}:873"]
    sender, receiver = reversed(ends) if back else ends
    count = frames_a_second * (end - start)
    record = socket(sender, receiver, user, start, end, program=program, role="client", sent=1000 * count, **fields)
    return stream(start, end, sender, receiver, count), [record]


def inputs_of(scene, parts, more=()):
    """The inputs that hold these transfers."""
    packets, records = ([item for part in parts for item in part[index]] for index in (0, 1))
    return scene.spool(packets), scene.records([*records, *more])


def play(scene):
    parts, usage = [], []
    for start in range(0, 300, 60):
        times, is_full = (start, start + 60), 60 <= start < 240
        calm = {"application_ms": 60_000, "rtt_us": 16_000, "min_rtt_us": 16_000}
        held = {"network_ms": 60_000, "rtt_us": 61_000, "min_rtt_us": 16_000}
        rate = 4 if is_full else 20
        parts += [
            transfer(1, "svc-replica", "replicator", *times, rate, **(held if is_full else calm)),
            transfer(2, "quant3", "lazy", *times, 2 if is_full else 10, **calm),
            transfer(3, "quant4", "old", *times, 1 if is_full else 9),
            transfer(4, "quant5", "narrow", *times, 1, window_ms=60_000, rtt_us=100_000),
            transfer(5, "quant5", "cramped", *times, 1, send_buffer_ms=60_000, rtt_us=100_000),
            transfer(6, "quant5", "deaf", *times, 0, reader_ms=60_000),
            transfer(7, "quant6", "lossy", *times, 1, back=True, network_ms=60_000, retransmitted=6000),
        ]
        if is_full:
            parts.append(transfer(8, "research7", "curl", *times, 111, job="slurm:4711", **held))
        usage += [
            {"type": "usage", "service": "replicator", "start": EPOCH + start, "end": EPOCH + start + 60,
             "src_site": "ny", "dst_site": "chi", "user": user, "bytes": 15_000 * rate * quarters}
            for user, quarters in (("quant1", 3), ("quant2", 1))
        ]
    return inputs_of(scene, parts, usage)
