"""The live lab: that it can be trusted, and that the report agrees with tcpdump on real traffic."""
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lab import ACCOUNTS, Capture, Lab, LabError, curl, iperf3, metering, rsync, serve_iperf3, serve_rsync, serve_web
from support import programs

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")


@pytest.fixture(scope="module")
def lab():
    with Lab(mirrors=("ny", "chi")) as running:
        yield running


def test_accounts_have_names_in_the_lab_alone(lab):
    assert lab.hosts["ny-1"].run("sh", "-c", "id -un; uname -n", user="svc-replica").split() == ["svc-replica", "ny-1"]
    assert f":{ACCOUNTS['svc-replica']}:" not in Path("/etc/passwd").read_text()


def test_a_command_runs_in_its_hosts_cgroup(lab):
    assert "/chi-2/job_7/step_0\n" in lab.hosts["chi-2"].run("cat", "/proc/self/cgroup", cgroup="job_7/step_0")


def test_a_failed_command_is_an_error(lab):
    with pytest.raises(LabError, match="on ny-1, cat /missing exited 1"):
        lab.hosts["ny-1"].run("cat", "/missing")


@pytest.mark.parametrize("ipv6, port", [(False, 8004), (True, 8006)])
def test_mirrors_show_what_the_router_counts(lab, ipv6, port):
    url = serve_web(lab.hosts["ny-1"], "svc-docs", lab.make_file("page", 2_000_000), port, ipv6)
    lab.settle(quiet_s=1.1)  # a new interface repeats its multicast report within a second
    captures = [Capture(lab, site) for site in lab.captures]
    before = lab.routers["ny"].counters("wan")
    lab.hosts["chi-1"].run(*curl(url), user="quant1")
    lab.settle()
    after = lab.routers["ny"].counters("wan")
    for capture in captures:
        capture.finish()
        assert capture.bytes() == sum(after[way] - before[way] for way in ("rx_bytes", "tx_bytes")) > 2_000_000
        assert max(capture.lengths("ip6" if ipv6 else "ip")) == 1514


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_nothing_outlives_a_lab(signal_number):
    script = """if True:
        import lab, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with lab.Lab(hosts_per_site=1) as running:
            host = running.hosts["ny-1"]
            host.run("setsid", "--fork", "sh", "-c", "exec sleep 600 >/dev/null 2>&1", user="quant1")
            print(host.cgroup.parent, running.folder, flush=True)
            signal.pause()
    """
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=programs.ROOT / "scripts", stdout=subprocess.PIPE, text=True
    ) as owner:
        cgroup, folder = map(Path, owner.stdout.readline().split())
        assert cgroup.exists() and folder.exists()
        owner.send_signal(signal_number)
    # A cgroup cannot be removed while it holds a process.
    programs.wait_until(lambda: not cgroup.exists() and not folder.exists(), "the lab to be removed")


@pytest.mark.parametrize("dpdk", [True, False], ids=["dpdk", "libpcap"])
def test_each_users_bytes_agree_with_tcpdump(dpdk, tmp_path):
    with Lab() as lab:
        ny1, ny2, chi1, chi2 = (lab.hosts[name] for name in ("ny-1", "ny-2", "chi-1", "chi-2"))
        with metering(lab, tmp_path, dpdk=dpdk) as wire:
            page = serve_web(ny1, "svc-docs", lab.make_file("page", 3_000_000))
            archive = serve_rsync(ny2, "svc-backup", lab.make_file("archive", 8_000_000), ipv6=True)
            serve_iperf3(chi2, "svc-replica")
            serve_iperf3(ny2, "svc-replica", port=5202)
            # quant1 and quant2 share a host and a server: only the agent can tell them apart.
            clients = [
                chi1.start(*curl(page, "--local-port", "20000-20099"), user="quant1"),
                chi1.start(*curl(page, "--local-port", "21000-21099", "--limit-rate", "2M"), user="quant2"),
                chi2.start(*rsync(archive), user="quant3"),
                ny1.start(*iperf3(chi2.ipv4, "--bytes", "8M", "--parallel", 3), user="quant4"),
                chi1.start(*iperf3(ny2.ipv6, "--time", 2, "--bitrate", "10M", port=5202), user="research7"),
                ny2.start(*curl(page), user="research3"),  # never leaves ny
            ]
            for client in clients:
                client.wait()
        expected = {
            ("quant1", "curl"): wire.bytes("tcp portrange 20000-20099"),
            ("quant2", "curl"): wire.bytes("tcp portrange 21000-21099"),
            ("quant3", "rsync"): wire.bytes("port 8730"),
            ("quant4", "iperf3"): wire.bytes("port 5201"),
            ("research7", "iperf3"): wire.bytes("port 5202"),
        }
        reported = programs.bytes_by("user,program", tmp_path, "--config", lab.config)

    assert min(expected.values()) > 1_000_000
    owned = {owner: size for owner, size in reported.items() if owner[0] is not None}
    assert owned == pytest.approx(expected, rel=0.001)
    assert sum(reported.values()) == pytest.approx(sum(expected.values()), rel=0.001)
