"""probe-decode serve through reloads, stops and a failing disk, and with a switch to poll."""
import concurrent.futures
import contextlib
import http.client
import itertools
import json
import socket
import ssl
import subprocess

import pytest
from e2e.test_poll import switch, v3  # noqa: F401 (a fixture)
from support import programs
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, Scene, stream
from support.scene import socket as socket_record
from support.server import READER, RECORD, SENDER, UPLOAD, serving, tls_options, token_options, write_secret

RELOADED = "probe-decode: reloaded\n"
NEW_READER = "new-reader-0123456789abcdef"
ENDS = "10.1.0.1:40000", "10.2.0.1:443"


def transfer(scene, start):
    """The uploads for 50,000 bytes of quant1's."""
    spool = scene.spool(stream(start, start + 10, *ENDS, 50))
    return [*spool.iterdir(), scene.records([socket_record(*ENDS, "quant1", start, start + 10)])]


def bytes_by(server, dimension, **parameters):
    server.wait()
    return {row[dimension]: row["bytes"] for row in server.get("report", by=dimension, **parameters)["rows"]}


def test_a_reload_replaces_tokens_and_certificate_but_no_connection(tmp_path):
    with serving(tmp_path, *tls_options(tmp_path), *token_options(tmp_path)) as server:
        server.trusted = old = tmp_path / "old.pem"
        old.write_text((tmp_path / "cert.pem").read_text())
        kept = server.connect()
        assert server.ask("/metrics", token=READER, connection=kept).status == 200

        tls_options(tmp_path)
        write_secret(tmp_path / "read", NEW_READER)
        assert server.reload() == RELOADED
        assert server.ask("/metrics", token=READER, connection=kept).status == 401
        with pytest.raises(ssl.SSLCertVerificationError):
            server.ask("/healthz")
        server.trusted = tmp_path / "cert.pem"
        assert server.ask("/metrics", token=NEW_READER).status == 200


def test_one_bad_file_leaves_everything_as_it_was(tmp_path):
    scene = Scene(tmp_path)
    with serving(tmp_path, *scene.config, *tls_options(tmp_path), *token_options(tmp_path)) as server:
        server.trusted = tmp_path / "cert.pem"
        write_secret(tmp_path / "read", NEW_READER)
        lost_secrets = "switch = 127.0.0.1:1\nswitch_interface = Et1\nswitch_secrets = " + str(tmp_path / "lost")
        for name, bad, named in [
            ("wanprobe.conf", "[site ny]\nprefixes = 10.1.0.0/99\n", "wanprobe.conf:2"),
            ("wanprobe.conf", SITES + NY_LINK + lost_secrets, "lost"),
            ("send", "", "send holds no token"),
            ("key.pem", "half a key", "key.pem"),
        ]:
            good = (tmp_path / name).read_text()
            (tmp_path / name).write_text(bad)
            line = server.reload()
            assert "error: not reloaded" in line and named in line
            assert server.metrics(token=READER)["wanprobe_collector_reload_failed"] == 1
            assert server.ask(UPLOAD, RECORD, SENDER).status == 200
            assert (server.folder / "collector.conf").read_text() == SITES + NY_LINK
            (tmp_path / name).write_text(good)
        assert server.reload() == RELOADED
        assert server.metrics(token=NEW_READER)["wanprobe_collector_reload_failed"] == 0


def test_a_reloaded_configuration_is_used_for_new_data(tmp_path):
    scene = Scene(tmp_path)
    with serving(tmp_path, *scene.config) as server:
        server.post(*transfer(scene, 0))
        assert bytes_by(server, "service") == {None: 50000}
        scene.configure(SITES + NY_LINK + "[team research]\nusers = quant1\n[service mover]\nusers = quant1\n")
        assert server.reload() == RELOADED
        server.post(*transfer(scene, 600))
        assert bytes_by(server, "service", since=EPOCH + 600) == {"mover": 50000}
        assert bytes_by(server, "team") == {"research": 100000}
    assert "[team research]" in (server.folder / "collector.conf").read_text()


def test_reloads_refuse_nothing_and_a_stop_loses_nothing(tmp_path):
    scene, numbers, accepted = Scene(tmp_path), itertools.count(), []

    def send_and_ask(server):
        with contextlib.suppress(ConnectionError, http.client.HTTPException):
            for number in numbers:
                record = {**json.loads(RECORD), "time": EPOCH + number, "in_octets": number}
                assert server.ask(UPLOAD, json.dumps(record)).status == 200
                accepted.append(number)
                assert server.ask("/api/v1/report?by=team").status == 200

    with concurrent.futures.ThreadPoolExecutor() as pool, serving(tmp_path, *scene.config) as server:
        clients = [pool.submit(send_and_ask, server) for _ in range(3)]
        for team in range(3):
            scene.configure(f"{SITES}{NY_LINK}[team t{team}]\nusers = quant1\n")
            assert server.reload() == RELOADED
        assert not any(client.done() for client in clients)
    assert [client.result() for client in clients] == [None] * 3
    stored = {record["in_octets"] for record in programs.dump(server.folder, type="counter")}
    assert accepted and stored >= set(accepted)


@pytest.mark.root("mounts a small disk")
@pytest.mark.parametrize(
    "harm, repair, cause",
    [
        ("cat /dev/zero >filler || true", "rm filler", "No space left"),
        ("mount --bind -o ro data data", "umount --lazy data", "Read-only"),
    ],
    ids=["full", "read-only"],
)
def test_a_failing_disk_gives_503_until_it_is_repaired(tmp_path, harm, repair, cause):
    scene, disk = Scene(tmp_path), tmp_path / "disk"
    disk.mkdir()
    own_disk = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=16m disk "$0" && exec "$@"', disk
    with serving(disk, *scene.config, prefix=own_disk) as server:
        beside = "nsenter", "--mount", "--root", f"--target={server.daemon.pid}"

        def on_disk(script):
            subprocess.run([*beside, "sh", "-c", f'cd "$0" || exit; {script}', disk], check=True, capture_output=True)

        def rolled_up():
            return [(row["user"], row["bytes"]) for row in server.get("report", by="user")["rows"]]

        first, second = transfer(scene, 0), transfer(scene, 600)
        server.post(*first)
        server.wait(lambda: rolled_up() == [("quant1", 50000)])
        on_disk(harm)
        answer = server.ask(UPLOAD, second[0].read_bytes())
        assert answer.refusal == (503, "cannot-store") and cause in answer.message and answer.headers["Retry-After"]
        assert server.ask("/healthz").status == 503
        assert server.metrics()["wanprobe_collector_failing"] == 1
        assert rolled_up() == [("quant1", 50000)]
        assert server.reload() == RELOADED

        on_disk(repair)
        server.post(*second)
        server.wait(lambda: rolled_up() == [("quant1", 100000)] and server.ask("/healthz").status == 200)


def test_it_feeds_the_watchdog(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        with serving(tmp_path, env={"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "400000"}):
            heard = b" ".join(systemd.recv(1000) for _ in range(3))
    assert b"READY=1" in heard and heard.count(b"WATCHDOG=1") == 2


def test_it_polls_the_switches_and_takes_a_corrected_password(switch):  # noqa: F811
    switch.link(secrets=v3(auth_password="hush-wrong"))
    with serving(switch.folder, "--config", switch.config, "--poll-interval", "1s") as server:
        server.daemon.wait_for("check auth and auth_password")
        write_secret(switch.folder / "wan.secrets", v3())
        assert server.reload() == RELOADED
        server.wait(lambda: programs.dump(server.folder, type="counter"))
        server.wait(lambda: server.metrics()['wanprobe_sources{kind="poller"}'] == 1)
    reading = programs.dump(server.folder, type="counter")[0]
    assert (reading["link"], reading["in_octets"], reading["out_octets"]) == ("wan", 2**60, 2**60 + 1)
