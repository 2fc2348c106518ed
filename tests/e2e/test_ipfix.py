"""IPFIX carries what the report shows: nfcapd and tshark are the judges."""
import collections
import ipaddress
import random
import socket as sockets
import time
from datetime import datetime

import pytest

from support import ipfix, programs
from support.collector import collector
from support.packets import ACK, EPOCH, SYN
from support.scene import CHI_LINK, NY_LINK, SITES, packet, socket, stream

CLIENT, SERVER = "10.1.0.1:40000", "10.2.0.1:873"
VOLUME = ("bytes", "packets")
ETHERNET_HEADER = 14


@pytest.fixture
def day(scene):
    """Both families and every direction, seen by two probes, and one packet that three users share."""
    scene.configure(SITES + NY_LINK + CHI_LINK)
    draw, packets, records = random.Random(1), [], []
    for i in range(150):
        ends = draw.choice([("10.1.0.1", "10.2.0.1"), ("[fd00:1::1]", "[fd00:2::1]"), ("10.3.0.1", "10.4.0.1")])
        client, server = f"{ends[0]}:{1024 + i}", f"{ends[1]}:873"
        packets += stream(0, 30, client, server, 16, draw.randrange(100, 1500)) + stream(1, 29, server, client, 4, 90)
        if i % 5:
            records.append(socket(client, server, f"quant{i % 3}", end=30, program=f"tool{i % 4}"))
    packets.append(packet(5, CLIENT, SERVER))
    records += [socket(CLIENT, SERVER, user, role="client", sent=300, received=0) for user in ("a", "b", "c")]
    return [scene.spool(packets), scene.spool(packets, link="chi-wan"), scene.records(records)]


def sums(rows, by):
    totals = collections.defaultdict(lambda: [0, 0])
    for row in rows:
        for i, name in enumerate(VOLUME):
            totals[tuple(row.get(key) or None for key in by.split(","))][i] += row[name]
    return dict(totals)


def assert_as_reported(scene, flows, *question, by="src,dst,sport,dport,user,program,direction"):
    rows = scene.decode(*question, "--by", by, "--top", 0)["rows"]
    assert rows
    assert sums(flows, by) == sums([{k: v for k, v in row.items() if v != "transit"} for row in rows], by)


def export_file(scene, *question):
    path = scene.folder / "flows.ipfix"
    scene.run("export", *question, "--ipfix-file", path)
    return ipfix.decode(path.read_bytes())


def export_datagrams(scene, *question, host="127.0.0.1"):
    with sockets.socket(sockets.AF_INET6 if ":" in host else sockets.AF_INET, sockets.SOCK_DGRAM) as receiver:
        receiver.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 1 << 22)
        receiver.bind((host, 0))
        done = scene.run("export", *question, "--ipfix", f"udp://[{host}]:{receiver.getsockname()[1]}")
        receiver.setblocking(False)
        datagrams = []
        while True:
            try:
                datagrams.append(receiver.recv(65536))
            except BlockingIOError:
                return datagrams, done.stderr


def through_nfcapd(scene, question):
    folder = scene.folder / "nfcapd"
    with ipfix.nfcapd(folder) as target:
        scene.run("export", *question, "--ipfix", target)
    assert "Sequence failures: 0" in ipfix.nfdump(folder, "-I")
    lines = ipfix.nfdump(folder, "-q", "-N", "-6", "-o", "fmt:%sa %pkt %byt").splitlines()
    received = collections.defaultdict(lambda: [0, 0])
    for src, packets, size in map(str.split, lines):
        received[str(ipaddress.ip_address(src))][0] += int(packets)
        received[str(ipaddress.ip_address(src))][1] += int(size)
    rows = programs.rows("src", *question, *scene.config)
    assert received == {
        src or "0.0.0.0": [row["packets"], row["bytes"] - ETHERNET_HEADER * row["packets"]]
        for (src,), row in rows.items()
    }
    return received


def test_nfcapd_receives_every_packet_once_with_its_ip_bytes(scene, day):
    assert sum(packets for packets, _ in through_nfcapd(scene, day).values()) == 150 * 20 + 1


def test_nfcapd_receives_overflow(scene):
    packets = [packet(i / 1000, f"10.1.0.1:{1024 + i}", SERVER) for i in range(2000)]
    received = through_nfcapd(scene, [scene.spool(packets, "--max-flows", 1024)])
    assert received["0.0.0.0"][0] > 0 and received["0.0.0.0"][0] + received["10.1.0.1"][0] == 2000


def test_nfcapd_receives_samples_already_scaled(scene):
    spool = scene.spool(stream(0, 10, CLIENT, SERVER, 4000), "--sample", 8, "--seed", 1)
    assert through_nfcapd(scene, [spool])["10.1.0.1"][0] == pytest.approx(4000, rel=0.2)


def test_a_file_and_tcp_carry_the_report(scene, day):
    flows = export_file(scene, *day)
    assert_as_reported(scene, flows, *day)
    assert sorted(flow["packets"] for flow in flows if flow["user"] in ("a", "b", "c")) == [0, 0, 1]
    with ipfix.TcpReceiver() as receiver:
        scene.run("export", *day, "--ipfix", receiver.target)
    assert receiver.flows() == flows


@pytest.mark.parametrize(
    "choice",
    [
        ["--where", "user=quant1", "--since", EPOCH + 10, "--until", EPOCH + 20],
        ["--where", "link=chi-wan"],
    ],
)
def test_conditions_choose_as_in_a_report(scene, day, choice):
    assert_as_reported(scene, export_file(scene, *day, *choice), *day, *choice)


def test_every_field_of_a_record(scene):
    packets = [packet(1.25, CLIENT, SERVER, 100, SYN, vlans=[7]), packet(3.5, CLIENT, SERVER, 900, ACK, vlans=[7])]
    assert export_file(scene, scene.spool(packets), scene.records([socket(CLIENT, SERVER, "quant1")])) == [
        {
            "start_ms": EPOCH * 1000 + 1250,
            "end_ms": EPOCH * 1000 + 3500,
            "bytes": 1000,
            "ip_bytes": 964,
            "packets": 2,
            "src": "10.1.0.1",
            "dst": "10.2.0.1",
            "sport": 40000,
            "dport": 873,
            "proto": 6,
            "flags": SYN | ACK,
            "vlan": 7,
            "direction": "out",
            "link": "ny-wan",
            "user": "quant1",
            "program": "rsync",
        }
    ]


def test_long_and_foreign_names(scene):
    names = ["Zoë-数据", "x" * 254, "y" * 255, "z" * 256, "数" * 1365]
    clients = [f"10.1.0.1:{1024 + i}" for i in range(len(names))]
    inputs = [
        scene.spool([packet(1, client, SERVER) for client in clients]),
        scene.records(socket(client, SERVER, name, program=name) for client, name in zip(clients, names)),
    ]

    def owners(flows):
        return [(flow["user"], flow["program"]) for flow in sorted(flows, key=lambda flow: flow["sport"])]

    assert owners(export_file(scene, *inputs)) == [(name, name) for name in names]
    datagrams, log = export_datagrams(scene, *inputs)
    assert owners(ipfix.decode(b"".join(datagrams))) == [(name, name) for name in names[:-1] + ["数" * (420 // 3)]]
    assert "names were cut to 420 bytes" in log and max(map(len, datagrams)) <= 1400 - 28


def test_udp_is_paced_fits_the_mtu_and_repeats_its_templates(scene, day):
    began = time.monotonic()
    datagrams, _ = export_datagrams(scene, *day, "--ipfix-mtu", 512, "--ipfix-rate", 500, "--ipfix-domain", 77)
    seconds = time.monotonic() - began
    flows = ipfix.decode(b"".join(datagrams))
    assert_as_reported(scene, flows, *day)
    assert seconds > (len(flows) - 20) / 500 > 1
    assert max(map(len, datagrams)) <= 512 - 28
    assert {int.from_bytes(datagram[12:16], "big") for datagram in datagrams} == {77}
    templates = [i for i, datagram in enumerate(datagrams) if datagram[16:18] == b"\0\2"]
    assert templates[0] == 0 and len(templates) >= len(datagrams) / 65 > 2


@pytest.mark.parametrize("scheme, kind", [("udp", sockets.SOCK_DGRAM), ("tcp", sockets.SOCK_STREAM)])
def test_a_closed_port_is_an_error(scene, day, scheme, kind):
    target = f"{scheme}://127.0.0.1:{ipfix.free_port(kind)}"
    error = scene.run("export", *day, "--ipfix", target, status=1).stderr
    assert f"{target}: nothing listens on that {scheme.upper()} port" in error


def test_a_cut_connection_is_an_error(scene, day):
    with ipfix.TcpReceiver(cut_after=1) as receiver:
        error = scene.run("export", *day, "--ipfix", receiver.target, "--ipfix-rate", 100, status=1).stderr
    assert "the export is incomplete" in error and "the peer closed the connection" in error


def test_a_full_disk_is_an_error_and_other_files_are_kept(scene, day):
    assert "No space left" in scene.run("export", *day, "--ipfix-file", "/dev/full", status=1).stderr
    before = day[-1].read_bytes()
    assert "is no IPFIX file" in scene.run("export", day[0], "--ipfix-file", day[-1], status=1).stderr
    assert day[-1].read_bytes() == before


@pytest.mark.parametrize("target", ["", ":1", "127.0.0.1:0", "127.0.0.1:65536", "::1:9", "[::1", "sctp://127.0.0.1:1"])
def test_a_wrong_target_is_wrong_usage(scene, target):
    assert "is not HOST:PORT" in scene.run("export", scene.folder, "--ipfix", target, status=2).stderr


def relay(scene, target):
    return collector(
        scene.folder / "data", *scene.config, "--ipfix", target, "--ipfix-delay", "1s", "--ipfix-since", EPOCH
    )


def exported_until(running, seconds):
    position = running.folder / ".ipfix" / "position"
    running.wait(lambda: datetime.fromisoformat(position.read_text().split()[0]).timestamp() == EPOCH + seconds)


def two_minutes(scene, start):
    """The last packet only shows that the probe has passed them."""
    packets = stream(start, start + 120, CLIENT, SERVER, 240) + [packet(start + 125, CLIENT, "10.1.0.2:1")]
    return scene.spool(packets)


def test_serve_sends_each_minute_once_across_a_restart(scene):
    inputs = [scene.records([socket(CLIENT, SERVER, "quant1", end=300)]), two_minutes(scene, 0)]
    with ipfix.TcpReceiver() as receiver:
        with relay(scene, receiver.target) as running:
            running.post(*inputs)
            exported_until(running, 120)
        inputs.append(two_minutes(scene, 180))
        with relay(scene, receiver.target) as running:
            running.post(*inputs)
            exported_until(running, 300)
    flows = receiver.flows()
    assert sums(flows, "user") == {("quant1",): [480_000, 480]}
    assert_as_reported(scene, flows, *inputs)


def test_serve_waits_for_a_peer_that_is_away(scene):
    port = ipfix.free_port(sockets.SOCK_STREAM)
    with relay(scene, f"tcp://127.0.0.1:{port}") as running:
        running.post(two_minutes(scene, 0))
        running.daemon.wait_for("the export waits, and will catch up")
        with ipfix.TcpReceiver(port) as receiver:
            exported_until(running, 120)
            assert running.daemon.stop() == 0
    assert sums(receiver.flows(), "user") == {(None,): [240_000, 240]}
