#!/usr/bin/python3
"""How often a user's bytes by sampled exports lie within the stated error of tcpdump's. Needs root."""
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parents[2] / folder) for folder in ("scripts", "tests")]

from lab import Lab  # noqa: E402
from support.exported_transfers import measure, serve  # noqa: E402

EXPORTERS = [("netflow9", 1), ("ipfix", 1), ("sflow", 1), ("netflow9", 17), ("ipfix", 31), ("sflow", 16)]


def main(runs):
    held, worst = Counter(), Counter()
    with Lab(hosts_per_site=1, mbps=20) as lab:
        urls = serve(lab, 2_000_000)
        for _ in range(runs):
            with tempfile.TemporaryDirectory() as folder:
                truth, reports = measure(lab, urls, Path(folder), EXPORTERS)
            for key, report in reports.items():
                rows = {row["user"]: row for row in report["rows"]}
                for user, size in truth.items():
                    held[key] += abs(rows[user]["bytes"] - size) <= rows[user]["error"]
                    worst[key] = max(worst[key], abs(rows[user]["bytes"] / size - 1))
    for protocol, rate in EXPORTERS:
        within = f", {held[protocol, rate]} of {runs * len(truth)} within the error" if rate > 1 else ""
        print(f"{protocol}, 1 in {rate}: at most {worst[protocol, rate]:.2%} off{within}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
