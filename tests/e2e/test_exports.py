"""Routers' exports from captures: what is counted, when and how often, and what answers say of losses."""
import random
import struct

import pytest

from support import programs
from support.exports import (
    EXPORTER, LAN_PORT, ROUTER, UPTIME_MS, WAN_PORT, Flow, Ipfix, Netflow5, Netflow9, Sflow, counters, sample, uptime,
    write_exports,
)
from support.packets import EPOCH, ICMP, arp, ethernet, frame, ip, tcp, udp
from support.scene import NY_LINK, SITES, Scene, codes, socket

NY, CHI = "10.1.0.1:40000", "10.2.0.1:873"
OUT, BACK = Flow(NY, CHI), Flow(CHI, NY, 5, 500, input=WAN_PORT, output=LAN_PORT)
OUT_BYTES, BACK_BYTES = 10_140, 570
FLOW_FORMATS = [Netflow5, Netflow9, Ipfix]
NTP_EPOCH = EPOCH + 2208988800


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, SITES + NY_LINK + EXPORTER)


def by_time(scene, spool):
    sizes = scene.bytes_by("time", spool, "--step", "10s")
    return {int(time[14:16]) * 60 + int(time[17:19]): size for (time,), size in sizes.items()}


def read(scene, *captures):
    return programs.run("probe-capture", "--read", *captures, "--exports", "--out", scene.folder / "s", *scene.config)


def causes(answer):
    return [code for code in codes(answer) if code != "no-whole-observer"]


def total(scene, *datagrams):
    answer = scene.decode(scene.exports(datagrams))
    return answer["totals"]["bytes"], causes(answer)


@pytest.mark.parametrize("router", [Sflow, *FLOW_FORMATS])
def test_the_wan_port_picks_records_and_gives_their_direction(scene, router):
    elsewhere, reversed_by_port = OUT._replace(output=4), BACK._replace(src="10.1.0.2:1", dst="10.2.0.2:2")
    spool = scene.exports([router().flows(1, OUT, BACK, elsewhere, reversed_by_port)])
    assert scene.bytes_by("measured_by,link,direction,src,dport", spool) == {
        ("export", "ny-wan", "out", "10.1.0.1", 873): OUT_BYTES,
        ("export", "ny-wan", "in", "10.2.0.1", 40000): BACK_BYTES,
        ("export", "ny-wan", "in", "10.1.0.2", 2): BACK_BYTES,
    }
    assert scene.decode(spool)["warnings"] == []


def test_one_router_serves_several_links_and_strangers_none(scene):
    second = f"[link ny-b]\nsite = ny\nexporter = {ROUTER}\nexporter_interface = 8, 9\nexporter_header_bytes = 18\n"
    scene.configure(SITES + NY_LINK + EXPORTER + second)
    ours = write_exports(scene.new_path(".pcap"), [Ipfix().flows(1, OUT, OUT._replace(output=9))])
    relayed = [Ipfix().flows(1, OUT), Sflow().flows(2, BACK), Sflow("10.1.0.77").flows(3, OUT)]
    others = write_exports(scene.new_path(".pcap"), relayed, source="10.1.0.66")
    done = read(scene, ours, others)
    assert "no link has exporter = 10.1.0.66" in done.stderr and "ignored 2 datagrams" in done.stderr
    assert scene.bytes_by("link", scene.folder / "s") == {("ny-wan",): OUT_BYTES + BACK_BYTES, ("ny-b",): 10_180}


def test_a_wrong_interface_is_no_idle_link(scene):
    capture = write_exports(scene.new_path(".pcap"), [Ipfix().flows(1, OUT._replace(output=12))])
    done = read(scene, capture)
    assert "entered by ifIndex 3 and left by 12" in done.stderr
    assert not list((scene.folder / "s").iterdir())


def test_sampled_headers_go_through_the_parser(scene):
    inner = ethernet(ip("fd00:1::1", "fd00:2::1", tcp(1, 2)))
    tunnelled = frame("10.1.0.9", "10.2.0.9", udp(9, 4789, bytes.fromhex("0800000000000700") + inner), vlans=[5])
    section = {10: LAN_PORT, 14: WAN_PORT, (315, 0xFFFF): frame("10.1.0.3", "10.2.0.3", udp(3, 4), 900)[:64], 34: 10}
    spool = scene.exports([
        Sflow().datagram(1, sample(tunnelled, expanded=True), sample(arp())),
        Ipfix().records(1, section, section | {312: 904}),
    ])
    assert scene.bytes_by("src,dport,vlan", spool) == {
        ("fd00:1::1", 2, 5): 100 * len(tunnelled), ("10.1.0.3", 4, None): 9000 + 9040,
    }
    assert scene.decode("ledger", spool)["links"][0]["non_ip"] == 6000


def test_bytes_with_link_headers_stand_in_for_ips(scene):
    router = Ipfix()
    plain = router.fields(OUT)
    uncounted = {key: value for key, value in plain.items() if key != 1}
    assert total(scene, router.records(1, uncounted | {352: 10_180})) == (10_180, [])
    assert total(scene, router.records(1, plain | {352: 10_180})) == (OUT_BYTES, [])
    capture = write_exports(scene.new_path(".pcap"), [router.records(1, uncounted)])
    assert "count no bytes" in read(scene, capture).stderr


def test_unusual_fields(scene):
    router = Ipfix()
    plain = router.fields(OUT)
    totals = {key: value for key, value in plain.items() if key > 2}
    totals |= {(85, 3): 700, (86, 1): 1, (9, 5, 0xFFFF): b"name"}
    records = [
        plain | {85: 10**6, 86: 999, 27: bytes(16), 28: bytes(16), (0, 0): b""},
        totals | {7: 1, (29305, 85, 2): 300, (29305, 86, 2): 2},
        router.fields(OUT._replace(src="[fd00:1::1]:5", dst="[fd00:2::1]:6")) | {8: bytes(4), 12: bytes(4)},
        plain | {4: ICMP, 11: 0x800, 14: 0, 253: WAN_PORT},
        plain | {7: 2, 89: 0x83},  # dropped on its way out
    ]
    time, data = router.records(1, *records)
    assert scene.bytes_by("src,proto,sport,direction", scene.exports([(time, data + bytes(40))])) == {
        ("10.1.0.1", 6, 40000, "out"): OUT_BYTES, ("10.1.0.1", 6, 1, "out"): 714, ("10.2.0.1", 6, 873, "in"): 328,
        ("fd00:1::1", 6, 5, "out"): OUT_BYTES, ("10.1.0.1", ICMP, 0, "out"): OUT_BYTES,
    }


# Time

SPREAD = {0: 507_000, 10: 1_014_000, 20: 1_014_000, 30: 507_000}
LONG = Flow(NY, CHI, 3000, 3_000_000, 5, 35)


@pytest.mark.parametrize("router", FLOW_FORMATS)
def test_a_late_record_is_spread_over_its_time_whatever_the_routers_date(scene, router):
    spool = scene.exports([router(epoch=EPOCH - 86400 * 400).flows(335, LONG)])
    assert by_time(scene, spool) == SPREAD
    assert scene.decode(spool)["warnings"] == []


@pytest.mark.parametrize("times", [
    {150: EPOCH + 5, 151: EPOCH + 35},
    {154: NTP_EPOCH + 5 << 32, 155: NTP_EPOCH + 35 << 32},
    {158: 55_000_000, 159: 25_000_000},
    {152: (EPOCH + 5) * 1000, 161: 30_000},
    {22: uptime(5), 21: uptime(35), 160: EPOCH * 1000 - UPTIME_MS},
], ids=lambda times: str(min(times)))
def test_each_kind_of_time(scene, times):
    router = Ipfix()
    assert by_time(scene, scene.exports([router.records(60, router.fields(LONG) | times)])) == SPREAD


@pytest.mark.parametrize("stated", [True, False])
def test_uptimes_count_from_an_option_or_from_the_promptest_record(scene, stated):
    router = Ipfix()
    prompt = router.fields(OUT._replace(output=4)) | {22: uptime(50), 21: uptime(50)}
    first = router.options(50, {143: 1}, {160: EPOCH * 1000 - UPTIME_MS}) if stated else router.records(50, prompt)
    spool = scene.exports([first, router.records(60, router.fields(LONG) | {22: uptime(5), 21: uptime(35)})])
    assert by_time(scene, spool) == SPREAD


def test_spreading_keeps_every_sum_however_little_is_held(scene):
    rng, router = random.Random(1), Netflow9()
    flows = []
    for port in range(1, 301):
        end, packets = rng.uniform(0, 600), rng.choice([1, 2, 3, 77, 10**7])
        flows.append(Flow(f"10.1.0.1:{port}", CHI, packets, packets * 41 + port, end - rng.expovariate(0.02), end))
    spool = scene.exports([router.flows(700 + n, *flows[n::20]) for n in range(20)], "--max-flows", 500)
    rows = programs.rows("sport", spool, *scene.config)
    assert {port: (row["packets"], row["bytes"]) for (port,), row in rows.items()} == {
        port: (flow.packets, flow.ip_bytes + 14 * flow.packets) for port, flow in enumerate(flows, 1)
    }
    assert scene.decode(spool)["warnings"] == []


def test_bytes_spread_over_a_pause_keep_their_owner(scene):
    sockets = scene.records([socket(NY, CHI, "quant1", 0, 1), socket(NY, CHI, "quant1", 59, 60)])
    spool = scene.exports([Netflow9().flows(61, Flow(NY, CHI, 600, 600_000, 0, 60))])
    assert scene.bytes_by("user", spool, sockets) == {("quant1",): 608_400}


def test_a_long_silence_is_a_gap(scene):
    router = Sflow()
    assert total(scene, router.flows(0, OUT), router.flows(300, OUT)) == (2 * OUT_BYTES, [])
    assert total(scene, router.flows(0, OUT), router.flows(3000, OUT)) == (2 * OUT_BYTES, ["gap"])


# Rates

@pytest.mark.parametrize("router, scope, values, own, rate", [
    (Netflow9, {}, {34: 8}, {}, 8),
    (Netflow9, {1: 0}, {34: 8}, {34: 0}, 8),
    (Netflow9, {1: 0}, {34: 8}, {34: 5}, 5),
    (Netflow9, {1: 0}, {48: 2, 50: 16}, {48: 2}, 16),
    (Netflow9, {(5, 2): 300}, {34: 8}, {}, 1),
    (Ipfix, {302: 1}, {305: 1, 309: 2, 310: 64}, {302: 1}, 32),
    (Ipfix, {143: 9}, {305: 2, 306: 3}, {}, 2.5),
    (Ipfix, {149: 0, 145: 257}, {305: 1, 306: 99}, {}, 100),
    (Ipfix, {149: 0}, {311: struct.pack("!d", 0.25)}, {48: 0}, 4),
])
def test_rates(scene, router, scope, values, own, rate):
    router = router()
    assert total(scene, router.options(0, scope, values), router.flows(1, OUT, extra=own)) == (rate * OUT_BYTES, [])


@pytest.mark.parametrize("router, scope", [(Netflow9, (2, 4)), (Ipfix, 10)])
def test_each_port_has_its_own_rate(scene, router, scope):
    router = router()
    rates = [router.options(0, {scope: port}, {34: rate}) for port, rate in [(LAN_PORT, 10), (WAN_PORT, 1000), (9, 5)]]
    assert total(scene, *rates, router.flows(1, OUT, BACK)) == (10 * OUT_BYTES + 1000 * BACK_BYTES, [])


def test_a_sampler_is_known_from_other_domains_if_they_agree(scene):
    one, other = (Netflow9(domain).options(0, {1: 0}, {48: 2, 50: rate}) for domain, rate in [(6, 100), (7, 200)])
    flows = Netflow9(256).flows(1, OUT, extra={48: 2})
    assert total(scene, one, flows) == (100 * OUT_BYTES, [])
    assert total(scene, one, other, flows) == (OUT_BYTES, ["unknown-sampling-rate"])


def test_records_that_came_before_their_domains_rate_are_in_doubt(scene):
    router, later = Ipfix(), OUT._replace(start=200, end=200)
    datagrams = [router.flows(1, OUT), router.options(40, {144: 1}, {34: 1000}), router.flows(200, later)]
    spool = scene.exports(datagrams)
    assert causes(scene.decode(spool)) == ["unknown-sampling-rate"]
    assert not scene.decode(spool, "--until", EPOCH + 10)["complete"]
    assert scene.decode(spool, "--since", EPOCH + 100)["complete"]
    scene.configure(SITES + NY_LINK + EXPORTER + "exporter_sampling_rate = 1000\n")
    assert total(scene, *datagrams) == (2000 * OUT_BYTES, [])


def test_an_unknown_rate_is_a_warning_until_it_is_set(scene):
    datagrams = [Netflow9().flows(1, OUT, extra={48: 1}), Netflow5(rate=10).flows(1, BACK)]
    assert total(scene, *datagrams) == (OUT_BYTES + 10 * BACK_BYTES, ["unknown-sampling-rate"])
    scene.configure(SITES + NY_LINK + EXPORTER + "exporter_sampling_rate = 1:500\n")
    assert total(scene, *datagrams) == (500 * OUT_BYTES + 10 * BACK_BYTES, [])


def test_records_that_name_none_of_the_routers_samplers_have_an_unknown_rate(scene):
    sampler, flows = Netflow9(6).options(0, {1: 0}, {48: 2, 50: 100}), Netflow9(256).flows(1, OUT)
    assert total(scene, sampler, flows) == (OUT_BYTES, ["unknown-sampling-rate"])
    assert total(scene, sampler, Netflow9(256).flows(1, OUT, extra={48: 0})) == (OUT_BYTES, [])
    scene.configure(SITES + NY_LINK + EXPORTER + "exporter_sampling_rate = 1\n")
    assert total(scene, sampler, flows) == (OUT_BYTES, [])


def test_a_frame_without_a_rate_has_an_unknown_one(scene):
    section = {10: LAN_PORT, 14: WAN_PORT, (315, 0xFFFF): frame("10.1.0.3", "10.2.0.3", udp(3, 4), 900)[:64]}
    assert total(scene, Ipfix().records(1, section)) == (900, ["unknown-sampling-rate"])


@pytest.mark.parametrize("sizes", [[1500], [52, 1500]], ids=["bulk", "mixed"])
def test_the_error_holds_the_truth(scene, sizes):
    rng, router, flows = random.Random(2), Netflow5(rate=20), []
    for port in range(1, 301):
        picked = [size for size in sizes * (1000 // len(sizes)) if rng.random() < 1 / 20]
        flows.append(Flow(f"10.1.0.1:{port}", CHI, len(picked), sum(picked), 0, 40))
    rows = programs.rows("sport", scene.exports([router.flows(41, *flows[n::10]) for n in range(10)]), *scene.config)
    truth = 1000 * (sum(sizes) / len(sizes) + 14)
    assert 0.92 <= sum(abs(row["bytes"] - truth) <= row["error"] for row in rows.values()) / 300 <= 0.98


# Counted once

@pytest.mark.parametrize("router", [Sflow, Netflow9, Ipfix])
@pytest.mark.parametrize("exporter", [EXPORTER, f"exporter = {ROUTER}\n"], ids=["port", "no port"])
def test_a_packet_reported_entering_and_leaving_counts_once(scene, router, exporter):
    scene.configure(SITES + NY_LINK + exporter)
    entering, leaving = [OUT, BACK], [OUT._replace(egress=True), BACK._replace(egress=True)]
    for reports in ([entering], [leaving], [entering, leaving], [leaving, entering]):
        sender = router()
        datagrams = [sender.flows(1 + n, *flows) for n, flows in enumerate(reports)]
        assert total(scene, *datagrams) == (OUT_BYTES + BACK_BYTES, [])


def test_captures_given_twice_count_once_and_in_parts_add_up(scene):
    router = Netflow9()
    datagrams = [router.flows(40 + n, LONG) for n in range(40)]
    whole = write_exports(scene.new_path(".pcap"), datagrams)
    read(scene, whole, whole)
    for spools in ([scene.folder / "s"], [scene.exports(datagrams), scene.exports(datagrams)],
                   [scene.exports(datagrams[:9]), scene.exports(datagrams[9:])]):
        assert scene.decode(*spools)["totals"]["packets"] == 40 * 3000


# Losses

@pytest.mark.parametrize("router, lost", [
    (Sflow, "datagrams"), (Netflow5, "records"), (Netflow9, "datagrams"), (Ipfix, "records"),
])
def test_a_gap_in_the_sequence_is_a_loss_and_overtaking_is_none(scene, router, lost):
    router = router()
    a, b, c, d = (router.flows(1 + n / 10, OUT, BACK) for n in range(4))
    assert total(scene, a, c, (c[0], b[1]), d) == (4 * (OUT_BYTES + BACK_BYTES), [])
    answer = scene.decode(scene.exports([a, b, d]))
    assert not answer["complete"] and causes(answer) == ["lost-exports"]
    assert f"{lost} missing from the sequence: {1 + (lost == 'records')})" in answer["warnings"][0]["message"]


def test_a_loss_casts_doubt_on_the_time_that_records_reach_back_to(scene):
    router = Netflow9()
    datagrams = [router.flows(time, OUT._replace(start=time - 60, end=time)) for time in range(60, 301, 20)]
    spool = scene.exports(datagrams[:-2] + datagrams[-1:])
    assert scene.decode(spool, "--until", EPOCH + 190)["complete"]
    assert causes(scene.decode(spool, "--since", EPOCH + 220, "--until", EPOCH + 240)) == ["lost-exports"]


def test_a_routers_restart_is_no_loss(scene):
    old = Netflow9()
    old.sequence = 5000
    assert total(scene, old.flows(1, OUT), Netflow9().flows(90, OUT)) == (2 * OUT_BYTES, [])


def test_data_waits_for_its_own_domains_template(scene):
    one, other = Ipfix(1), Ipfix(2)
    early, orphan = one.flows(1, OUT, templates=False), other.flows(2, OUT, templates=False)
    template = one.flows(30, BACK)
    assert total(scene, early, template) == (OUT_BYTES + BACK_BYTES, [])
    answer = scene.decode(scene.exports([early, orphan, template]))
    assert answer["totals"]["bytes"] == OUT_BYTES + BACK_BYTES
    assert "sets without a template: 1" in answer["warnings"][0]["message"]


@pytest.mark.parametrize("router", [Sflow, *FLOW_FORMATS])
def test_a_cut_datagram_counts_as_far_as_it_goes(scene, router):
    time, data = router().flows(1, OUT, BACK)
    assert total(scene, (time, data[:-9])) == (OUT_BYTES, ["lost-exports"])


def test_samples_that_the_switch_dropped_are_a_loss(scene):
    router, data = Sflow(), frame("10.1.0.1", "10.2.0.1", udp(1, 2))
    spool = scene.exports([router.datagram(n, sample(data, drops=drops)) for n, drops in enumerate([50, 50, 53])])
    assert "samples dropped by the router: 3" in scene.decode(spool)["warnings"][0]["message"]


def test_a_flood_of_templates_is_forgotten_and_real_ones_return(scene):
    wide = {(9, n, 1): 0 for n in range(1000)}
    _, template = Ipfix().message(0, Ipfix().sets(wide)[0], 0)
    flood = [
        (1, template[:12] + struct.pack("!I4sH", n % 300, template[16:20], 256 + n) + template[22:]) for n in range(900)
    ]
    capture = write_exports(scene.new_path(".pcap"), [*flood, Ipfix(7777).flows(2, OUT)])
    done = read(scene, capture)
    assert "the oldest are forgotten" in done.stderr
    assert scene.decode(scene.folder / "s")["totals"]["bytes"] == OUT_BYTES


# Counters

def test_counter_samples_of_a_links_ports_are_its_switch_counters(scene):
    scene.configure(SITES + NY_LINK + EXPORTER + "exporter_interface = 8\n")
    router, data = Sflow(), frame("10.1.0.1", "10.2.0.1", udp(1, 2), 996)
    spool = scene.exports([
        router.datagram(0, counters(7, 5, 100), counters(8, 0, 0), counters(9, 1, 1)),
        *(router.datagram(time, sample(data)) for time in range(1, 30)),
        router.datagram(30, counters(8, 0, 900_000), counters(7, 5, 2_000_100)),
    ])
    assert [(it["out_octets"], it["speed"]) for it in programs.dump(spool, type="counter")] == [
        (100, 2 * 10**9), (2_900_100, 2 * 10**9),
    ]
    (link,) = scene.decode("ledger", spool)["links"]
    assert (link["switch"]["bytes"], link["switch"]["unseen"]) == (2_900_000, 0)
