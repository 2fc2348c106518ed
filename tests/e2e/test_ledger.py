"""probe-decode ledger: the probe's side, the switch's counters, and the hosts' clocks."""
import csv
import io

import pytest
from support.packets import EPOCH, arp
from support.scene import NY_LINK, SITES, Scene, codes, handshake, socket, stream

OWNED, STRANGER, SERVER = "10.1.0.1:40001", "10.1.0.6:40002", "10.2.0.9:873"
PARTS = ("attributed", "unattributed", "local", "non_ip", "malformed", "duplicate")
# Each second: 1,500 bytes out in two frames, and 100 in.
WAN = (
    stream(0, 120, OWNED, SERVER, 120)
    + stream(0, 120, STRANGER, SERVER, 120, 500)
    + stream(0, 120, SERVER, OWNED, 120, 100)
)
OTHER = stream(0, 120, OWNED, "10.1.0.2:1", 12, 300) + [(EPOCH + 1, arp()), (EPOCH + 2, bytes(10))]
RECORDS = [socket(OWNED, SERVER, "quant1", end=120)]


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + NY_LINK + "speed = 10M\n")


def ledger(scene, packets, records, *options):
    answer = scene.decode("ledger", scene.capture(packets), scene.records(records), *options)
    return {**answer, **answer["links"][0]}


def counters(seconds, start=10**12, fcs=4):
    return [
        {
            "type": "counter",
            "link": "ny-wan",
            "time": EPOCH + second,
            "in_octets": start + second * (100 + fcs),
            "out_octets": start + second * (1500 + 2 * fcs),
        }
        for second in seconds
    ]


def test_every_byte_is_in_one_part(scene):
    link = ledger(scene, WAN + OTHER, RECORDS)
    assert [link[part] for part in PARTS] == [132000, 60000, 3600, 60, 10, 0]
    assert (link["frames"], link["bytes"], link["residual"], link["switch"]) == (374, 195670, 0, None)
    assert [link["directions"][way]["bytes"] for way in ("in", "out")] == [12000, 180000]
    assert link["reasons"] == link["directions"]["out"]["reasons"] == {"no-agent": 60000}
    assert {"part": "non_ip", "name": "ARP", "frames": 1, "bytes": 60} in link["details"]
    assert link["addresses"] == [
        {
            "address": "10.1.0.6",
            "host": None,
            "reason": "no-agent",
            "bytes": 60000,
            "fix": "install the agent on 10.1.0.6",
        }
    ]


def test_the_agent_is_not_to_be_installed_outside_the_sites(scene):
    link = ledger(scene, stream(0, 10, "192.0.2.1:40000", "10.1.0.9:443", 5), RECORDS)
    assert link["addresses"][0]["address"] == "10.1.0.9"


def test_under_sampling_totals_stay_exact_and_the_residual_closes_the_sum(scene):
    link = scene.decode("ledger", scene.spool(WAN + OTHER, "--sample", 7, "--seed", 1))["links"][0]
    assert link["bytes"] == 195670 == sum(link[part] for part in PARTS) + link["residual"]
    assert 0 < abs(link["residual"]) <= 2 * link["error"]


def test_what_the_mirror_lost_is_unseen(scene):
    link = ledger(scene, WAN[7:], RECORDS + counters(range(0, 121, 30)))
    assert (link["switch"]["bytes"], link["switch"]["unseen"]) == (120 * 1612, 7 * 1004)
    assert [link["directions"][way]["switch"]["unseen"] for way in ("in", "out")] == [0, 7 * 1004]


def test_a_probe_that_saw_more_than_the_switch_is_not_trusted(scene):
    records = [*RECORDS, socket(STRANGER, SERVER, "quant2", end=120), *counters(range(0, 121, 30))]
    assert ledger(scene, WAN, records)["verdict"]["trusted"]
    verdict = ledger(scene, WAN + stream(0.5, 120, OWNED, SERVER, 20, 900), records)["verdict"]
    assert not verdict["trusted"] and "too high" in verdict["text"] and "only the WAN port" in verdict["fix"]


@pytest.mark.parametrize("change, fix", [
    (lambda frame: frame[:96], "frames_are_sliced"),
    (lambda frame: frame[:12] + b"\x12\x34" + frame[14:], "--survey"),
], ids=["sliced", "unreadable"])
def test_the_verdicts_fix_is_that_of_the_fault(scene, change, fix):
    verdict = ledger(scene, [(time, change(frame)) for time, frame in WAN], RECORDS)["verdict"]
    assert not verdict["trusted"] and fix in verdict["fix"]


def test_a_port_that_counts_no_fcs(scene):
    scene.configure(SITES + NY_LINK + "switch_counts_fcs = no\n")
    assert ledger(scene, WAN, counters([0, 120], fcs=0))["switch"]["unseen"] == 0


def test_only_time_that_both_cover_is_compared(scene):
    switch = ledger(scene, WAN, counters(range(-40, 200, 30)))["switch"]
    assert (switch["start"], switch["end"]) == ("2026-03-02T14:00:20Z", "2026-03-02T14:01:50Z")
    assert (switch["bytes"], switch["probe_bytes"], switch["probe_frames"], switch["unseen"]) == (
        90 * 1612,
        90 * 1600,
        270,
        0,
    )

    link = ledger(scene, WAN, counters([-300, 300]))
    assert (link["switch"], codes(link)) == (None, ["no-common-time"])


def test_a_gap_in_the_probes_data_is_not_compared(scene):
    spools = [scene.spool([item for item in WAN if start <= item[0] - EPOCH < start + 40]) for start in (0, 80)]
    switch = scene.decode("ledger", *spools, scene.records(counters(range(0, 121, 30))))["links"][0]["switch"]
    assert (switch["seconds"], switch["unseen"]) == (60, 0)


def test_readings_within_an_interval_are_prorated(scene):
    switch = ledger(scene, WAN, counters([13, 47, 106]))["switch"]
    assert abs(switch["unseen"]) < switch["bytes"] / 100


@pytest.mark.parametrize("bits", [32, 53, 64])
def test_a_wrap_loses_nothing(scene, bits):
    readings = scene.new_path(".csv")
    readings.write_text(
        "time,link,in_octets,out_octets\n"
        + "".join(
            f"{row['time']},ny-wan,{row['in_octets'] % 2**bits},{row['out_octets'] % 2**bits}\n"
            for row in counters(range(0, 121, 30), start=2**bits - 5000)
        )
    )
    link = ledger(scene, WAN, RECORDS, readings)
    assert (link["switch"]["bytes"], link["switch"]["unseen"], link["warnings"]) == (120 * 1612, 0, [])


@pytest.mark.parametrize("start", [0, 10**14], ids=["restart", "jump"])
def test_a_reset_costs_one_step_and_makes_no_spike(scene, start):
    link = ledger(scene, WAN, counters([0, 30], 3 * 10**9) + counters([60, 90, 120], start))
    assert (link["switch"]["seconds"], link["switch"]["unseen"], codes(link)) == (90, 0, ["counter-reset"])


def test_a_poll_that_is_missed_or_written_as_zero_loses_nothing(scene):
    failed = [{**row, "in_octets": 0, "out_octets": 0} for row in counters([30, 45])]
    failed += [{**row, "out_octets": 0} for row in counters([90])]
    link = ledger(scene, WAN, counters([0, 60, 120]) + failed)
    assert (link["switch"]["bytes"], link["switch"]["unseen"], link["warnings"]) == (120 * 1612, 0, [])


def test_a_one_way_mirror_is_warned_of(scene):
    assert codes(ledger(scene, WAN[:120], RECORDS)) == ["one-way-mirror"]


@pytest.mark.parametrize("offset,warned", [(0.25, False), (-7.5, True), (3600.5, True)])
def test_clock_offsets_are_estimated_from_handshakes(scene, offset, warned):
    clients = {f"10.1.0.1:{40000 + i}": 3 + 11 * i for i in range(5)}
    packets = [item for client, time in clients.items() for item in handshake(time, client, SERVER)]
    records = [
        socket(client, SERVER, "quant1", time + offset, time + offset + 1, host="desk")
        for client, time in clients.items()
    ]
    link = ledger(scene, packets, records)
    assert link["clocks"] == [{"host": "desk", "offset_seconds": pytest.approx(offset, abs=0.002), "samples": 5}]
    assert ("clock-offset" in codes(link)) == warned


@pytest.mark.parametrize("offset,skew", [(50, "2s"), (-50, "2s"), (30, "2s"), (50, "90s")])
def test_a_reused_port_does_not_mislead_the_clock_offset(scene, offset, skew):
    scene.configure(f"{SITES}{NY_LINK}[attribution]\nclock_skew = {skew}\n")
    packets = handshake(63, OWNED, SERVER) + handshake(93, OWNED, SERVER)
    records = [socket(OWNED, SERVER, "quant1", time + offset, time + offset + 2) for time in (63, 93)]
    assert [(clock["offset_seconds"], clock["samples"]) for clock in ledger(scene, packets, records)["clocks"]] == [
        (offset, 2)
    ]


def test_records_that_are_rounded_or_reuse_a_tuple_raise_no_alarm(scene):
    packets = handshake(47, OWNED, SERVER) + handshake(11, STRANGER, SERVER) + handshake(62, STRANGER, SERVER)
    records = [
        socket(OWNED, SERVER, "quant1", 0, 60),
        socket(STRANGER, SERVER, "quant1", 11, 38),
        socket(STRANGER, SERVER, "quant2", 62, 97),
    ]
    assert codes(ledger(scene, packets, records)) == []


def test_where_leaves_only_the_traffic_that_matches(scene):
    link = ledger(scene, WAN + OTHER, RECORDS + counters([0, 120]), "--where", "user=quant1")
    assert (link["bytes"], link["attributed"], link["switch"]) == (132000, 132000, None)


def test_table_and_csv_show_the_same_figures(scene):
    inputs = ["ledger", scene.capture(WAN[7:] + OTHER[:1]), scene.records(RECORDS + counters([0, 120]))]
    rows = {row["direction"]: row for row in csv.DictReader(io.StringIO(scene.run(*inputs, "--format", "csv").stdout))}
    assert (rows["out"]["unseen"], rows["all"]["local"], rows["in"]["attributed"]) == ("7028", "300", "12000")
    table = scene.run(*inputs).stdout
    assert "7.03 kB" in table and "install the agent on 10.1.0.6" in table
