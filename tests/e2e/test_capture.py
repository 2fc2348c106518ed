"""probe-capture's command line, and the sources that need no privileges: files, net_pcap and net_null."""
import os
import random
import re
import signal
from pathlib import Path

import pytest

from support import packets, programs
from support.packets import EPOCH, ETHERTYPE_QINQ, frame, tcp, udp, write_pcap
from support.spool_totals import spool_totals

EAL = "--no-pci --no-telemetry --no-huge -m 256 --no-shconf"
FLOW = "src,dst,proto,sport,dport,vlan"


def capture(*args, **options):
    return programs.run("probe-capture", *args, **options)


def file_port(*paths, extra=""):
    return ["--dpdk", f"{EAL} --vdev 'net_pcap0,{','.join(f'rx_pcap={path}' for path in paths)}{extra}'"]


def answer(spool):
    return spool_totals(spool), programs.rows(f"time,{FLOW}", spool, "--step", "10s")


def received(log):
    return tuple(map(int, re.search(r"received (\d+) frames, (\d+) bytes, dropped (\d+) frames", log).groups()))


def mixed_traffic(seed, count=600):
    """Frames of every shape whose length is hard to recover once they are cut."""
    rng = random.Random(seed)

    def one():
        src, dst = rng.choice([("10.1.0.1", "10.2.0.1"), ("10.2.0.1", "10.1.0.1"), ("fd00:1::1", "fd00:2::1")])
        transport = rng.choice([tcp, udp])(rng.randrange(40000, 40010), 873)
        vlans = rng.choice([(), (7,), ((ETHERTYPE_QINQ, 5), 7)])
        bare = frame(src, dst, transport, vlans=vlans)
        sized = frame(src, dst, transport, rng.choice([100, 1514, 2049, 9018]), vlans)
        lldp = packets.ethernet(bytes(300), 0x88CC)
        return rng.choice([sized, sized, sized, bare, bare.ljust(60, b"\0"), sized + bytes(12), packets.arp(), lldp])

    return [(EPOCH + i / 16, one()) for i in range(count)]


@pytest.mark.parametrize("args, message", [
    ([], "give one of --dpdk, --interface, --receive and --read"),
    (["--read", "a", "--interface", "b", "--out", "o"], "only one"),
    (["--read", "a"], "give --out"),
    (["--interface", "a", "b", "--out", "o"], 'unexpected "b"'),
    (["--read", "a", "--out", "o", "--sample", "0"], "neither auto nor a number"),
    (["--read", "a", "--out", "o", "--filter", "tcp prot 80"], "pcap-filter"),
    (["--read", "a", "--out", "o", "--queues", "2"], "need --dpdk"),
    (["--bench", "--sample", "8"], "takes only --duration"),
    (["--interface", "a", "--out", "o", "--outgoing", "yes"], "auto, count or ignore"),
    (["--dpdk", "--vdev 'net_null0", "--out", "o"], "quote is not closed"),
])
def test_wrong_usage(args, message, tmp_path):
    assert message in capture(*args, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_help_and_version():
    assert "examples:" in capture("--help").stdout
    assert re.fullmatch(r"probe-capture \d\S+\n", capture("--version").stdout)


def test_bench_gives_a_rate_for_each_load(tmp_path):
    """It fails by itself unless every frame is in a flow."""
    table = capture("--bench", "--duration", "20ms", cwd=tmp_path).stdout
    rows = re.findall(r"^(\S.*?)  +([\d.]+) +([\d.]+) +(\d+) +(\d+)$", table, re.M)
    assert len(rows) == 6 and {"Ethernet", "MPLS", "mirror = erspan"} < {row[0] for row in rows}
    assert all(int(cores) >= 33 / (float(mpps) + 0.05) for _, _, mpps, _, cores in rows)
    assert not list(tmp_path.iterdir())


def test_read_takes_several_files(tmp_path):
    traffic = mixed_traffic(1)
    files = [write_pcap(tmp_path / "b.pcap", traffic[250:]), write_pcap(tmp_path / "a.pcap", traffic[:250])]
    capture("--read", *files, "--out", tmp_path / "spool")
    link = spool_totals(tmp_path / "spool")
    assert (link["frames"], link["bytes"]) == (len(traffic), sum(len(data) for _, data in traffic))


@pytest.mark.parametrize("snaplen, mbuf_size", [(262144, 2048), (262144, 32), (96, 2048), (54, 2048), (3000, 40)])
def test_file_port_agrees_with_read(snaplen, mbuf_size, tmp_path):
    traffic = mixed_traffic(snaplen)
    path = write_pcap(tmp_path / "a $HOME b.pcap", traffic, snaplen, nanoseconds=snaplen == 96)
    capture("--read", path, "--out", tmp_path / "read")
    done = capture(*file_port(path), "--mbuf-size", mbuf_size, "--out", tmp_path / "dpdk")
    assert "EAL" not in done.stdout + done.stderr
    assert spool_totals(tmp_path / "dpdk")["bytes"] == sum(len(data) for _, data in traffic)
    assert answer(tmp_path / "dpdk") == answer(tmp_path / "read")


def test_files_of_several_queues_merge_by_time(tmp_path):
    traffic = mixed_traffic(2)
    parts = [write_pcap(tmp_path / f"{i}.pcap", part) for i, part in enumerate([traffic[::2], [], traffic[1::2]])]
    capture(*file_port(*parts), "--out", tmp_path / "dpdk")
    capture("--read", write_pcap(tmp_path / "all.pcap", traffic), "--out", tmp_path / "read")
    assert answer(tmp_path / "dpdk") == answer(tmp_path / "read")


@pytest.mark.parametrize("source", [file_port, lambda path: ["--read", path]], ids=["dpdk", "read"])
class TestEitherFileSource:
    TRAFFIC = [(EPOCH + i, frame("10.1.0.1", "10.2.0.1", udp(5, 6), 100)) for i in range(200)]

    def test_cut_file_is_named_and_the_rest_metered(self, source, tmp_path):
        path = write_pcap(tmp_path / "cut.pcap", self.TRAFFIC)
        path.write_bytes(path.read_bytes()[:-10])
        log = capture(*source(path), "--out", tmp_path / "spool", status=1).stderr
        assert "cut.pcap" in log and str(24 + 199 * 116) in log
        assert spool_totals(tmp_path / "spool")["frames"] == 199

    def test_duration_is_packet_time(self, source, tmp_path):
        path = write_pcap(tmp_path / "a.pcap", self.TRAFFIC)
        capture(*source(path), "--duration", "70s", "--out", tmp_path / "spool")
        assert spool_totals(tmp_path / "spool")["frames"] == 70


@pytest.mark.parametrize("arguments, message", [
    ("", "found no ports"),
    ("--frobnicate", "refused its arguments"),
    ("net_null0", "not an EAL option"),
    ("--vdev net_null0 --vdev net_pcap0,rx_pcap=missing.pcap", "could not open net_pcap0,rx_pcap=missing.pcap"),
    ("--vdev net_pcap0,rx_pcap=raw.pcap", "raw.pcap: the link type is Raw IP"),
    ("--vdev net_pcap0,rx_pcap=good.pcap --vdev net_null0", "one reads a file and one is live"),
])
def test_start_up_failure_says_why(arguments, message, tmp_path):
    write_pcap(tmp_path / "raw.pcap", [], linktype=packets.LINKTYPE_RAW)
    write_pcap(tmp_path / "good.pcap", mixed_traffic(3, 5))
    done = capture("--dpdk", f"{EAL} {arguments}", "--out", "spool", status=1, cwd=tmp_path)
    assert message in done.stderr.splitlines()[-1]
    assert done.stdout == ""


def test_eal_log_is_shown_when_asked_for(tmp_path):
    arguments = f"{EAL} --log-level=lib.eal:info --vdev net_null0"
    assert "EAL: " in capture("--dpdk", arguments, "--duration", "100ms", "--out", tmp_path).stderr


@pytest.mark.parametrize("src, dst, vlans", [("10.1.0.1", "10.2.0.1", ()), ("fd00:1::1", "fd00:2::1", (5, 7))])
def test_looped_file_is_live_and_recovers_lengths(src, dst, vlans, tmp_path):
    path = write_pcap(tmp_path / "a.pcap", [(EPOCH, frame(src, dst, udp(5, 6), 1400, vlans))] * 10, snaplen=96)
    log = capture(*file_port(path, extra=",infinite_rx=1"), "--duration", "300ms", "--out", tmp_path / "spool").stderr
    frames, size, dropped = received(log)
    assert frames > 10 and (size, dropped) == (1400 * frames, 0)
    (row,) = programs.rows("src", tmp_path / "spool", "--since", EPOCH + 86400 * 30).values()
    assert (row["bytes"], row["error"]) == (size, 0)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_queues_share_an_lcore_and_a_signal_keeps_the_interval(stop, tmp_path):
    arguments = f"{EAL} -l {min(os.sched_getaffinity(0))} --vdev net_null0 --vdev net_null1"
    with programs.daemon("probe-capture", "--dpdk", arguments, "--queues", 2, "--out", tmp_path) as probe:
        assert probe.stop(stop) == 0
        log = probe.log
    assert "4 queues share 1 lcore" in log
    link = spool_totals(tmp_path)
    assert (link["frames"], link["bytes"], 0) == received(log)


def test_only_the_loop_runs_on_a_polling_core(tmp_path):
    cpus = os.sched_getaffinity(0)
    arguments = f"{EAL} -l {min(cpus)} --vdev net_null0"
    with programs.daemon("probe-capture", "--dpdk", arguments, "--out", tmp_path) as probe:
        others = [int(task.name) for task in Path(f"/proc/{probe.pid}/task").iterdir() if int(task.name) != probe.pid]
        assert os.sched_getaffinity(probe.pid) == {min(cpus)}
        assert len(others) >= 2
        assert all(os.sched_getaffinity(task) == (cpus - {min(cpus)} or cpus) for task in others)


def test_lopsided_queues_are_reported(tmp_path):
    """An empty file makes a queue that gets nothing."""
    files = write_pcap(tmp_path / "a.pcap", mixed_traffic(4, 10), 96), write_pcap(tmp_path / "b.pcap", [])
    with programs.daemon("probe-capture", *file_port(*files, extra=",infinite_rx=1"), "--out", tmp_path / "o") as probe:
        probe.wait_for("queue 0 takes 100% of the frames.*use --spread")
