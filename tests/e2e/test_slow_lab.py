"""`slow` on real TCP transfers. tests/bench/tcp_limits.py runs each many times, and under every congestion control."""
from datetime import datetime

import pytest

from support import programs
from support.limits import INTERVAL_S, LIMITS, measured

pytestmark = pytest.mark.root("runs the agent in the lab")


@pytest.fixture(scope="module")
def transfers(tmp_path_factory):
    modest = [case for case in LIMITS if case not in ("greedy", "lossy")]
    with measured(tmp_path_factory.mktemp("limits"), delay_ms=20) as running:
        running.run(
            ([*modest, "lossy"], "cubic", False), (["reader", "window"], "mptcp:cubic", False),
            (["greedy", "quick-writer"], "reno", True),
        )
        running.run((["writer"], "cubic", True), seconds=0.001)
    return running


def test_each_transfer_gets_its_limit(transfers):
    assert [(it.case, it.row["limit"]) for it in transfers.all[:-1]] == [
        (it.case, LIMITS[it.case]) for it in transfers.all[:-1]
    ]
    told = {it.case: " ".join(it.row["sentences"]) for it in transfers.all}
    assert "window allowed" in told["window"] and "kept its window closed" in told["reader"]


def test_the_figures_are_the_kernels(transfers):
    for transfer in transfers.all[:-1]:
        assert not transfer.disagreements().keys() & {"rtt_ms", "min_rtt_ms", "retransmitted"}, transfer


def test_a_connection_of_a_moment_has_its_round_trip(transfers):
    assert transfers.all[-1].row["min_rtt_ms"] == pytest.approx(transfers.all[-1].ss("minrtt"), rel=0.1)


def test_a_stall_is_booked_in_intervals_without_a_packet_and_ends_with_its_connection(transfers):
    [deaf] = [it for it in transfers.all if it.case == "deaf"]
    inputs = transfers.spool, "--config", transfers.config, "--where", f"port={deaf.port}"
    steps = programs.decode("slow", *inputs, "--by", "time", "--top", 0)["rows"]
    silent = [row for row in steps if row["bytes"] == 0]
    times = sorted(datetime.fromisoformat(row["time"]).timestamp() for row in steps)
    assert silent and {row["limit"] for row in silent} == {"receiver"}
    assert times[-1] - times[0] == (len(steps) - 1) * INTERVAL_S
    assert deaf.row["connection_seconds"] == pytest.approx(deaf.ss("busy") / 1000, rel=0.1)
