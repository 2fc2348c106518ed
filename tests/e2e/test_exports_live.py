"""probe-capture --receive, with datagrams that the tests send to it over loopback."""
import contextlib
import re
import signal
import socket
import time
import urllib.request

import pytest

from support import programs
from support.collector import collector
from support.exports import WAN_PORT, Flow, Ipfix, Netflow9, Sflow
from support.scene import NY_LINK, SITES, Scene, codes

OUT, OUT_BYTES = Flow("10.1.0.1:40000", "10.2.0.1:873"), 10_140
CONFIG = f"{SITES}{NY_LINK}exporter = 127.0.0.1\nexporter_interface = {WAN_PORT}\n"


@pytest.fixture
def scene(tmp_path):
    scene = Scene(tmp_path, CONFIG)
    scene.out = tmp_path / "spool"
    return scene


@contextlib.contextmanager
def receiver(scene, *options, **daemon_options):
    options = ("--receive", "127.0.0.1:0", "--out", scene.out, "--interval", "200ms", *scene.config, *options)
    with programs.daemon("probe-capture", *options, **daemon_options) as daemon:
        daemon.ports = [int(port) for port in re.findall(r":(\d+)", re.search(r"exports on (.*) into", daemon.log)[1])]
        yield daemon


def send(daemon, *datagrams, source="127.0.0.1", port=0):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind((source, 0))
        for _, data in datagrams:
            sender.sendto(data, ("127.0.0.1", daemon.ports[port]))


def written(scene):
    return programs.decode(scene.out, status=None)["totals"]["bytes"] if any(scene.out.glob("*.zst")) else 0


def test_only_configured_routers_are_listened_to(scene):
    done = programs.run("probe-capture", "--receive", "127.0.0.1:0", "--out", scene.out, status=2)
    assert "exporter = ADDRESS" in done.stderr
    with receiver(scene, "--receive", "127.0.0.1:0") as daemon:
        send(daemon, Netflow9().flows(0, OUT), (0, b"noise"), source="127.0.0.2")
        send(daemon, Netflow9().flows(0, OUT))
        send(daemon, Sflow().flows(0, OUT), port=1)
        taken = programs.run(
            "probe-capture", "--receive", f"127.0.0.1:{daemon.ports[0]}", "--out", scene.out, *scene.config, status=1
        )
        assert "in use" in taken.stderr
        daemon.wait_for("no link has exporter = 127.0.0.2")
    answer = scene.decode(scene.out)
    assert (answer["totals"]["bytes"], answer["warnings"]) == (2 * OUT_BYTES, [])


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_templates_rates_and_sequence_outlast_a_restart(scene, ending):
    router, state = Ipfix(epoch=time.time()), scene.out / ".templates.json"
    with receiver(scene, status=None) as daemon:
        send(daemon, router.options(0, {149: 0}, {34: 10}), router.flows(0, OUT))
        programs.wait_until(lambda: written(scene) and state.exists() and "257" in state.read_text(), "a batch")
        daemon.stop(ending)
    router.flows(0, OUT, OUT, OUT)
    with receiver(scene) as daemon:
        send(daemon, router.flows(0, OUT, templates=False))
    answer = scene.decode(scene.out)
    assert answer["totals"]["bytes"] == 20 * OUT_BYTES
    assert any("(records missing from the sequence: 3)" in warning["message"] for warning in answer["warnings"])


def test_damaged_saved_templates_are_a_warning(scene):
    scene.out.mkdir()
    (scene.out / ".templates.json").write_text('{"domains": [{"expor')
    with receiver(scene) as daemon:
        send(daemon, Netflow9().flows(0, OUT))
        assert ".templates.json: at byte" in daemon.log
    assert written(scene) == OUT_BYTES


def test_what_the_socket_drops_is_a_loss_and_a_metric(scene):
    router = Sflow()
    with receiver(scene, "--metrics", "127.0.0.1:0") as daemon:
        send(daemon, router.flows(0, OUT))
        daemon.process.send_signal(signal.SIGSTOP)
        send(daemon, *[(0, bytes(60_000))] * 1400, source="127.0.0.2")
        daemon.process.send_signal(signal.SIGCONT)
        url = daemon.wait_for(r"http://\S+")[0]
        pattern = r'wanprobe_probe_lost_exports_total\{cause="socket_drops"\} [1-9]'
        programs.wait_until(lambda: re.search(pattern, urllib.request.urlopen(url).read().decode()), "the metric")
    assert "dropped by the receiver's socket" in scene.decode(scene.out)["warnings"][0]["message"]


def test_a_reload_takes_a_new_router_and_keeps_the_templates(scene):
    router = Netflow9()
    with receiver(scene) as daemon:
        send(daemon, router.flows(0, OUT))
        programs.wait_until(lambda: written(scene), "a batch")
        scene.configure(CONFIG + "[link ny-b]\nsite = ny\nexporter = 127.0.0.2\n")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for("reloaded")
        send(daemon, router.flows(0, OUT, templates=False))
        send(daemon, Netflow9().flows(0, OUT), source="127.0.0.2")
    assert scene.bytes_by("link", scene.out) == {("ny-wan",): 2 * OUT_BYTES, ("ny-b",): OUT_BYTES}
    assert scene.decode(scene.out, "--where", "link=ny-wan")["warnings"] == []


def test_the_present_is_incomplete_while_records_are_due(scene, tmp_path):
    with receiver(scene) as daemon, collector(tmp_path / "data", *scene.config) as running:
        send(daemon, Netflow9().flows(0, OUT._replace(start=-3)))
        programs.wait_until(lambda: written(scene) == OUT_BYTES, "the batches")
        assert codes(scene.decode(scene.out)) == ["late-exports"]
        running.post(*sorted(scene.out.glob("*.zst")))
        running.wait(lambda: running.get("report", since="now-10m")["totals"]["bytes"] == OUT_BYTES)
        assert "late-exports" in codes(running.get("report", since="now-10m"))
    assert scene.decode(scene.out)["warnings"] == []
