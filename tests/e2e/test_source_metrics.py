"""--metrics on the probe and the agent, in the lab."""
import re
import socket
import subprocess
import time

import pytest

from lab import Lab, curl, serve_web, start_agent, start_probe
from support import programs


def scrape(node, daemon):
    text = node.run("curl", "--fail", "--silent", re.search(r"http://\S+/metrics", daemon.log)[0])
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    return {name: float(value) for name, value in re.findall(r"^wanprobe_(\S+) (\S+)$", text, re.MULTILINE)}


def scrape_next_interval(node, daemon, kind):
    """Once an interval that began after this call has been written."""
    after = time.time() + 1
    return programs.wait_until(
        lambda: (found := scrape(node, daemon))[f"{kind}_last_interval_timestamp_seconds"] > after and found,
        "an interval to end",
    )


@pytest.mark.root("makes network namespaces and cgroups, and loads eBPF programs")
def test_they_agree_with_the_spool(tmp_path):
    options = ["--interval", "1s", "--metrics", "localhost:0"]
    with Lab(hosts_per_site=1, mirrors=("ny",)) as lab:
        url = serve_web(lab.hosts["ny-1"], "svc-docs", lab.make_file("page", 10**6))
        probe = start_probe(lab, tmp_path / "probe", *options)
        agent = start_agent(lab, lab.hosts["chi-1"], tmp_path / "agent", *options)
        lab.hosts["chi-1"].run(*curl(url), user="quant1")
        lab.settle()
        of_probe = scrape_next_interval(lab.captures["ny"], probe, "probe")
        of_agent = scrape_next_interval(lab.hosts["chi-1"], agent, "agent")
        probe.finish()
        agent.finish()
        until = of_probe["probe_last_interval_timestamp_seconds"]
        (link,) = programs.decode("ledger", tmp_path, "--config", lab.config, "--until", int(until))["links"]

    assert (of_probe["probe_frames_total"], of_probe["probe_bytes_total"]) == (link["frames"], link["bytes"])
    assert link["bytes"] > 10**6 and of_probe["probe_sample_one_in"] == 1
    assert of_probe['probe_dropped_frames_total{cause="kernel"}'] == link["dropped_frames"]
    sizes = [path.stat().st_size for path in sorted((tmp_path / "agent").glob("*.pb.zst"))]
    assert of_agent["agent_written_bytes_total"] == sum(sizes[: int(of_agent["agent_intervals_total"])])
    assert of_agent["agent_lost_events_total"] == of_agent["agent_write_failures_total"] == 0
    assert not any("frames" in name for name in of_agent)


def test_a_port_in_use_is_an_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = programs.run("probe-capture", "--read", "-", "--out", tmp_path, "--metrics", address, input="", status=1)
    assert f"--metrics: cannot listen on {address}: Address already in use" in done.stderr
