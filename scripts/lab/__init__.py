"""Two sites and a mirrored WAN link in network namespaces, for the demo and the tests. Needs root.

    with Lab() as lab:
        client, server = lab.hosts["chi-1"], lab.hosts["ny-1"]
        url = serve_web(server, "svc-docs", lab.make_file("data", 10**6))
        with metering(lab, spool) as wire:
            client.run(*curl(url), user="quant1")
        wire.bytes("tcp port 8000")

docs/contributing.md has a picture.
"""
from .meters import Capture, dpdk_source, metering, start_agent, start_probe
from .network import Lab, connect
from .node import ACCOUNTS, Host, Node
from .process import LabError, Process, wait_until
from .switch import await_reading, start_poller, start_switch
from .traffic import curl, iperf3, rsync, serve_iperf3, serve_rsync, serve_web

__all__ = [
    "ACCOUNTS", "Capture", "Host", "Lab", "LabError", "Node", "Process", "await_reading", "connect", "curl",
    "dpdk_source", "iperf3", "metering", "rsync", "serve_iperf3", "serve_rsync", "serve_web", "start_agent",
    "start_poller", "start_probe", "start_switch", "wait_until",
]
