"""What a collector tells a webhook and a real Alertmanager. tests/bench/notify_delay.py times it in the lab."""
import signal
import socket as sockets
import time

import pytest

from support import programs
from support.collector import collector
from support.exports import EXPORTER, Flow, Netflow9
from support.packets import EPOCH
from support.receivers import DIRECT, alertmanager, webhook
from support.scene import NY_LINK, SITES, Scene, socket, stream

SERVER, STEADY, GREEDY = "10.2.0.1:873", "10.1.0.1:40000", "10.1.0.2:40000"
SPEED = "speed = 80k\nline_overhead_bytes = 0\n"  # ten frames a second


@pytest.fixture
def hook():
    with webhook() as running:
        yield running


class Story:
    """A link is at 40% for a minute, then full from `full_at`, some seconds ago. Times are as in Scene."""

    def __init__(self, folder, config, ago):
        self.scene, self.data = Scene(folder, SITES + config), folder / "data"
        self.full_at = (int(time.time()) - ago) // 10 * 10 - EPOCH

    def owners(self, program="python3"):
        start, end = self.full_at - 60, self.full_at + 200
        return self.scene.records([
            socket(STEADY, SERVER, "svc_replica", start, end),
            socket(GREEDY, SERVER, "research7", start, end, program=program, job="slurm:77001", host="ny-gpu-07"),
        ])

    def traffic(self, start, end, steady, greedy=0, link="ny-wan"):
        """Rates are in tenths of the link."""
        flows = [(STEADY, steady), (GREEDY, greedy)]
        start, end = self.full_at + start, self.full_at + end
        packets = [it for src, rate in flows for it in stream(start, end, src, SERVER, (end - start) * rate)]
        return self.scene.spool(packets, link=link)

    def saved(self):
        return "".join(path.read_text() for path in self.data.glob(".notified/*.json"))

    def collector(self, **options):
        return collector(self.data, *self.scene.config, env=DIRECT, **options)


def test_one_message_for_an_episode_and_one_for_its_end(tmp_path, hook):
    with webhook() as paged, alertmanager(tmp_path / "am", paged.url) as manager:
        (tmp_path / "url").write_text(f"# the chat\r\n{hook.url}\r\n", encoding="utf-16")
        notify = "[notify chat]\nwebhook_file = url\nconsole = https://wan.example/console\n"
        story = Story(tmp_path, f"{NY_LINK}{SPEED}{notify}[notify pager]\nalertmanager = {manager.url}/\n", ago=100)
        hook.status = 503
        with story.collector() as running:
            running.post(story.owners(), story.traffic(-60, 0, 4), story.traffic(0, 40, 1, 9))
            running.wait(lambda: hook.refused and paged.messages)
            assert "secret" not in running.daemon.wait_for(".*not delivered.*status 503")[0]
        hook.status = 200
        with story.collector(status=None) as running:
            running.wait(lambda: hook.messages)
            running.wait(lambda: story.saved().count('"told":1') == 2)
            running.daemon.stop(signal.SIGKILL)
        with story.collector() as running:
            running.post(story.traffic(40, 50, 1, 9), story.traffic(50, 90, 4))
            running.wait(lambda: len(hook.messages) > 1 and len(paged.messages) > 1)
        assert manager.alerts() == []

    assert hook.events() == ["link-full", "link-recovered"]
    full, recovered = hook.messages
    assert full["text"].startswith("ny-wan is full outbound: 100% of 80")
    for words in ("research7's python3 (job slurm:77001)", "ny-gpu-07", "Squeezed: svc_replica", full["url"]):
        assert words in full["text"]
    assert full["url"].startswith("https://wan.example/console/?view=why&where=link%3Dny-wan&since=20")
    assert full["episode"]["cause"]["job"] == "slurm:77001"
    assert recovered["text"].startswith("ny-wan is no longer full outbound. It was for 50s")

    assert [message["status"] for message in paged.messages] == ["firing", "resolved"]
    (alert,) = paged.messages[0]["alerts"]
    assert alert["labels"] == {
        "alertname": "WanprobeLinkFull", "link": "ny-wan", "direction": "out",
        "user": "research7", "job": "slurm:77001",
    }
    assert "ny-gpu-07" in alert["annotations"]["description"]


def test_no_message_for_an_old_or_short_episode_and_names_stay_text(tmp_path, hook):
    story = Story(tmp_path, f"{NY_LINK}{SPEED}[notify chat]\nwebhook = {hook.url}\n", ago=60)
    name = "@channel <!here> *a* _b_ `c` [d](http://e) &#64;f\n# g :smile:"
    with story.collector() as running:
        running.post(story.traffic(-500, -400, 10), story.traffic(-400, -150, 1), story.traffic(-150, -130, 10))
        running.post(story.owners(name), story.traffic(-130, 0, 4), story.traffic(0, 40, 1, 9))
        running.wait(lambda: hook.messages)
    (message,) = hook.messages
    text = message["text"].removesuffix(message["url"])
    assert message["episode"]["cause"]["program"] == name
    assert "＠channel" in text and not set(text) & set("@<>*`[]&#") and "_b" not in text and "://" not in text
    assert ":smile:" not in text and "slurm:77001" in text


def test_a_routers_pending_records_are_no_all_clear(tmp_path, hook):
    exporter = EXPORTER.replace("10.1.0.254", "127.0.0.1")
    story = Story(tmp_path, f"{NY_LINK}{SPEED}{exporter}[notify chat]\nwebhook = {hook.url}\n", ago=0)
    options = ["--receive", "127.0.0.1:0", "--out", tmp_path / "spool", "--interval", "1s", *story.scene.config]
    with programs.daemon("probe-capture", *options) as receiver, story.collector() as running:
        port = int(receiver.wait_for(r"exports on \S+:(\d+)")[1])
        with sockets.socket(type=sockets.SOCK_DGRAM) as router:
            router.sendto(Netflow9().flows(0, Flow(GREEDY, SERVER, 400, 400 * 986, -55, -15))[1], ("127.0.0.1", port))
        programs.wait_until(lambda: len(list((tmp_path / "spool").glob("*.zst"))) > 42, "the batches")
        running.post(*sorted((tmp_path / "spool").glob("*.zst")))
        running.wait(lambda: hook.messages)
    assert hook.events() == ["link-full"] and hook.messages[0]["text"].startswith("ny-wan is full")


def test_a_link_that_only_hosts_count_recovers(tmp_path, hook):
    config = f"{NY_LINK}{SPEED}[attribution]\nhost_counts = yes\n[notify chat]\nwebhook = {hook.url}\n"
    story = Story(tmp_path, config, ago=200)
    at, client = story.full_at, {"role": "client", "received": 0}
    with story.collector() as running:
        running.post(story.scene.records([
            socket(STEADY, SERVER, "svc_replica", at - 60, at + 190, sent=250_000, **client),
            socket(GREEDY, SERVER, "research7", at, at + 60, sent=540_000, **client),
        ]))
        running.wait(lambda: len(hook.messages) > 1)
    assert hook.events() == ["link-full", "link-recovered"]


def test_sources_that_fall_silent_together_share_a_message(tmp_path, hook):
    links = NY_LINK + "[link ny-b]\nsite = ny\n"
    story = Story(tmp_path, f"{links}[notify chat]\nwebhook = {hook.url}\nsilent_for = 1s\n", ago=200)
    with collector(story.data) as running:
        running.post(story.traffic(0, 10, 1), story.traffic(0, 10, 1, link="ny-b"))
        running.wait()
    with story.collector() as running:
        running.wait(lambda: hook.messages)
        running.post(story.traffic(200, 210, 1, link="ny-b"))
        running.wait(lambda: len(hook.messages) > 1)
    assert hook.events() == ["source-silent", "source-back"]
    named = [sorted(it["link"] for it in message["sources"]) for message in hook.messages]
    assert named == [["ny-b", "ny-wan"], ["ny-b"]]
    assert "The probe of link ny-wan has sent nothing since" in hook.messages[0]["text"]


def test_a_full_bundle_is_one_message(tmp_path, hook):
    links = f"{NY_LINK}{SPEED}[link ny-b]\nsite = ny\n{SPEED}[bundle ny-lag]\nlinks = ny-wan, ny-b\n"
    story = Story(tmp_path, links, ago=100)
    with story.collector() as running:
        for link in ("ny-wan", "ny-b"):
            running.post(story.traffic(0, 40, 10, link=link), story.traffic(40, 90, 1, link=link))
        running.wait()
        story.scene.configure(f"{SITES}{links}[notify chat]\nwebhook = {hook.url}\n")
        running.daemon.process.send_signal(signal.SIGHUP)
        running.wait(lambda: story.saved().count('"told":2') == 2)
    assert hook.events() == ["link-full", "link-recovered"]
    assert "The whole bundle ny-lag was full" in hook.messages[0]["text"]


def test_a_secret_url_reaches_neither_the_data_folder_nor_a_backup(tmp_path, hook):
    pager = hook.url.replace("//", "//wanprobe:secret@").removesuffix("/hooks/secret")
    notify = f"[notify chat]\nwebhook = {hook.url}\n[notify pager]\nalertmanager = {pager}\n"
    story = Story(tmp_path, NY_LINK + notify, 0)
    with story.collector() as running:
        running.post(story.traffic(-10, 0, 1))
        running.wait()
    programs.run("probe-decode", "backup", "--data", story.data, "--to", tmp_path / "backup")
    files = [file for folder in (story.data, tmp_path / "backup") for file in folder.rglob("*") if file.is_file()]
    assert [file for file in files if b"secret" in file.read_bytes()] == []
    assert "webhook = withheld" in (tmp_path / "backup/collector.conf").read_text()
    with collector(story.data) as running:
        running.daemon.wait_for(r"nothing is sent to \[notify pager\].*give the original with --config")


def test_the_test_message(tmp_path, hook):
    with webhook() as broken:
        broken.status = 404
        scene = Scene(tmp_path, f"[notify chat]\nwebhook = {hook.url}\n[notify old]\nwebhook = {broken.url}\n")
        assert "[notify chat] took" in scene.run("notify", "--to", "chat", env=DIRECT).stdout
        assert "[notify old]: it answered with status 404" in scene.run("notify", status=1, env=DIRECT).stderr
    assert hook.events() == ["test", "test"]
    assert "there are chat, old" in scene.run("notify", "--to", "x", status=2).stderr


@pytest.mark.parametrize("section, message", [
    ("", ":1: [notify a] needs one of"),
    ("webhook = hooks.example/secret\n", ":2: webhook: it must be one URL"),
    ("webhook = http://127.0.0.1:9\nalertmanager = http://127.0.0.1:9\n", "needs only one of"),
    ("webhook_file = /nonexistent/url\n", "[notify a]: cannot read /nonexistent/url"),
])
def test_a_wrong_section_stops_the_collector(tmp_path, section, message):
    scene = Scene(tmp_path, "[notify a]\n" + section)
    done = scene.run("serve", "--data", tmp_path / "d", "--listen", "127.0.0.1:0", status=2)
    assert message in done.stderr and "secret" not in done.stderr
