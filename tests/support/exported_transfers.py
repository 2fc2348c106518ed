"""Three users' transfers across the lab's link, as real exporters report them and as tcpdump counts them."""
from lab import Capture, curl, serve_web, start_agent
from lab.exporters import Exporter
from support import programs

USERS = {"quant1": 20000, "quant2": 21000, "quant3": 22000}


def serve(lab, size):
    file = lab.make_file("data", size)
    return [serve_web(lab.hosts["ny-1"], "svc-docs", file, 8000 + ipv6, ipv6) for ipv6 in (False, True)]


def measure(lab, urls, folder, exporters):
    """`exporters` are (protocol, rate). Gives tcpdump's bytes by user, and each exporter's report by user."""
    client = lab.hosts["chi-1"]
    agent = start_agent(lab, client, folder / "agent", "--interval", "1s")
    running = {key: Exporter(lab, folder / f"{key[0]}-{key[1]}", *key) for key in exporters}
    wire = Capture(lab)
    transfers = [
        client.start(*curl(urls[user == "quant3"], "--local-port", f"{port}-{port + 999}"), user=user)
        for user, port in USERS.items()
    ]
    for transfer in transfers:
        transfer.wait()
    lab.settle(quiet_s=1.5)  # the exporters read their sockets, and pmacctd sends, once a second
    wire.finish()
    for exporter in running.values():
        exporter.finish()
    agent.finish()
    reports = {
        key: programs.decode(folder / f"{key[0]}-{key[1]}", folder / "agent", "--by", "user", "--config", lab.config)
        for key in running
    }
    return {user: wire.bytes(f"tcp portrange {port}-{port + 999}") for user, port in USERS.items()}, reports
