"""Hosts alone, on real traffic: against tcpdump, and as the one command for one host."""
import os
import signal
import time
from pathlib import Path

import pytest

from lab import Capture, Lab, curl, iperf3, serve_iperf3, serve_web, start_agent
from support import programs

pytestmark = pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")


@pytest.fixture(scope="module")
def lab():
    with Lab(hosts_per_site=2) as running:
        yield running


def test_bulk_transfers_are_within_3_percent_of_tcpdump(lab, tmp_path):
    both, client_only, file = lab.hosts["ny-1"], lab.hosts["ny-2"], lab.make_file("bulk", 10_000_000)
    client = lab.hosts["chi-1"]
    serve_iperf3(both, "svc-docs")
    transfers = {
        "quant1": (8004, curl(serve_web(both, "svc-docs", file, 8004))),
        "quant2": (8006, curl(serve_web(client_only, "svc-docs", file, 8006, ipv6=True))),
        "quant3": (5201, iperf3(both.ipv4, "--bytes", "10M")),
    }
    agents = [start_agent(lab, host, tmp_path, "--interval", "1s") for host in (both, client)]
    wire = Capture(lab)
    for user, (_, command) in transfers.items():
        client.run(*command, user=user)
    lab.settle()
    wire.finish()
    for agent in agents:
        agent.finish()
    counted = programs.bytes_by("user,measured_by", tmp_path, "--config", lab.config)
    ratios = {user: counted[user, "host"] / wire.bytes(f"port {port}") for user, (port, _) in transfers.items()}
    print(ratios)
    assert ratios == pytest.approx(dict.fromkeys(transfers, 1), abs=0.03)


def start_top(host, folder, *options, command=("scripts/top",)):
    path = os.pathsep.join([*(str(programs.find(name).parent) for name in ("probe-agent", "probe-decode")), os.defpath])
    environment = programs.environment({"PATH": path, "TMPDIR": str(folder)})
    return host.start(programs.ROOT / command[0], *command[1:], "--cgroup", host.cgroup, *options, env=environment)


@pytest.mark.parametrize("command, port", [(["scripts/top"], 8010), (["scripts/demo", "--host"], 8011)])
def test_one_command_shows_who_uses_a_host_and_leaves_nothing(lab, tmp_path, command, port):
    host, url = lab.hosts["chi-2"], serve_web(lab.hosts["ny-1"], "svc-docs", lab.make_file("page", 2_000_000), port)
    began = time.monotonic()
    top = start_top(host, tmp_path, command=command)
    top.wait_for("Waiting|latest data", timeout=600)
    host.run(*curl(url), user="research7")
    top.wait_for(r"research7 +curl +[\d.]+ [kM]B")
    print(f"shown after {time.monotonic() - began:.1f} s\n{top.log}")
    assert top.stop() == 143 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("option, statuses", [("--cgroup=/missing", (1, 2)), ("--by=missing", (2,))])
def test_either_programs_refusal_is_shown(lab, tmp_path, option, statuses):
    top = start_top(lab.hosts["chi-2"], tmp_path, option)
    top.wait_for("missing")
    assert top.process.wait(60) in statuses and not list(tmp_path.iterdir())


def test_it_does_not_go_on_without_its_agent(lab, tmp_path):
    top = start_top(lab.hosts["chi-2"], tmp_path)
    top.wait_for("Waiting|latest data")
    running = (lab.hosts["chi-2"].cgroup / "cgroup.procs").read_text().split()
    (agent,) = (pid for pid in running if Path(f"/proc/{pid}/comm").read_text() == "probe-agent\n")
    os.kill(int(agent), signal.SIGKILL)
    assert top.process.wait(60) == 1 and "the agent has stopped" in top.log
