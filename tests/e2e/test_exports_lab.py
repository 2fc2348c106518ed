"""softflowd and pmacct on real traffic, with no probe. tests/bench/exports_error.py repeats the sampled runs."""
import pytest

from lab import Lab
from support.exported_transfers import measure, serve

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")


def test_each_users_bytes_agree_with_tcpdump(tmp_path):
    with Lab(hosts_per_site=1, mbps=20) as lab:
        exporters = [("netflow9", 1), ("ipfix", 1), ("sflow", 1), ("ipfix", 7), ("sflow", 8)]
        truth, reports = measure(lab, serve(lab, 2_000_000), tmp_path, exporters)
    for (protocol, rate), report in reports.items():
        rows = {row["user"]: row for row in report["rows"]}
        assert report["warnings"] == [], protocol  # as there would be, had the agent's counts stood in
        for user, size in truth.items():
            assert (rows[user]["error"] > 0) == (rate > 1)
            assert rows[user]["bytes"] == pytest.approx(size, rel=0.01, abs=3 * rows[user]["error"]), (protocol, rate)
