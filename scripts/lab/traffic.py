"""Real servers, and the command lines of their clients, for Node.run() or Node.start()."""
from pathlib import Path

from .node import Host


def endpoint(host: Host, port: int, ipv6: bool) -> str:
    return f"[{host.ipv6}]:{port}" if ipv6 else f"{host.ipv4}:{port}"


def serve_web(host: Host, user: str, file: Path, port: int = 8000, ipv6: bool = False) -> str:
    """Serves the file's folder over HTTP, and returns the file's URL."""
    host.serve(port, "python3", "-m", "http.server", "--bind", "::", "--directory", file.parent, port, user=user)
    return f"http://{endpoint(host, port, ipv6)}/{file.name}"


def serve_rsync(host: Host, user: str, file: Path, port: int = 8730, ipv6: bool = False) -> str:
    """Serves the file's folder with an rsync daemon, and returns the file's URL."""
    config = host.home(user) / f"rsyncd-{host.name}-{port}.conf"
    config.write_text(f"use chroot = no\nreverse lookup = no\nlog file = /dev/null\n[files]\npath = {file.parent}\n")
    config.chmod(0o644)
    host.serve(port, "rsync", "--daemon", "--no-detach", f"--config={config}", f"--port={port}", user=user)
    return f"rsync://{endpoint(host, port, ipv6)}/files/{file.name}"


def serve_iperf3(host: Host, user: str, port: int = 5201) -> None:
    host.serve(port, "iperf3", "--server", "--port", port, user=user)


def curl(url: str, *options: object) -> list[object]:
    return ["curl", "--silent", "--show-error", "--fail", "--output", "/dev/null", *options, url]


def rsync(url: str, *options: object) -> list[object]:
    """Copies the whole file into the user's home, even if it is there already."""
    return ["rsync", "--ignore-times", "--whole-file", *options, url, "."]


def iperf3(address: str, *options: object, port: int = 5201) -> list[object]:
    return ["iperf3", "--client", address, "--port", port, *options]
