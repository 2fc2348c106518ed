"""The collector's /metrics, and the example alert rules, as Prometheus's own tool reads them."""
import contextlib
import json
import re
import subprocess
import time
import urllib.parse
import urllib.request

import pytest
from lab.process import Process
from support import programs
from support.clickhouse import hold_port
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, Scene, socket, stream
from support.server import UPLOAD, batch, serving, tls_options

RULES = programs.ROOT / "docs/alerts.yml"
ODD = 'a"} 1\nevil{x="\\'
ODD_ESCAPED = r"a\"} 1\nevil{x=\"\\"


def promtool(*args, **options):
    done = subprocess.run(["promtool", *args], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A steady load from minutes ago until minutes from now, so that any minute gives the same."""
    scene = Scene(tmp_path_factory.mktemp("metrics"), SITES + NY_LINK + "speed = 8M\n")
    now = int(time.time()) // 60 * 60
    start, end = now - 180 - EPOCH, now + 180 - EPOCH
    packets, records = stream(start, end, "10.2.0.99:1", "10.1.0.99:2", 36, 3000), []
    for number, user in enumerate([*(f"user{i}" for i in range(1, 12)), ODD], 1):
        ends = f"10.1.0.{number}:40000", "10.2.0.1:443"
        packets += stream(start, end, *ends, 36, 100 * number)
        records.append(socket(*ends, user, start, end))
    for t in range(0, 361, 30):
        octets = {"in_octets": 310 * t, "out_octets": 800 * t}
        records.append({"type": "counter", "link": "ny-wan", "time": EPOCH + start + t, **octets})
    lossy = b"".join(
        batch("lossy", start=now - 180 + 60 * i, seconds=60, sequence=i, header="loss { agent_events: 1 }")
        for i in range(6)
    )
    others = batch(ODD, start=now - 600) + batch("off", start=now - 600, header="last: true") + batch("gone") + lossy

    with serving(scene.folder, *scene.config, *tls_options(scene.folder)) as running:
        running.trusted = scene.folder / "cert.pem"
        for file in [*scene.spool(packets).iterdir(), scene.records(records)]:
            assert running.ask(UPLOAD, file.read_bytes()).status == 200
        assert running.ask(UPLOAD, others).status == 200
        running.wait()
        yield running


def test_promtool_accepts_the_output(server):
    answer = server.ask("/metrics")
    assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    promtool("check", "metrics", input=answer.text)
    assert "\nevil" not in answer.text


def test_the_link_has_its_load_and_its_ten_largest_owners(server):
    metrics = server.metrics()
    for name, value in {
        'bytes_per_second{link="ny-wan",direction="out"}': 780,
        'bytes_per_second{link="ny-wan",direction="in"}': 300,
        'switch_bytes_per_second{link="ny-wan",direction="out"}': 800,
        'switch_bytes_per_second{link="ny-wan",direction="in"}': 310,
        'speed_bytes_per_second{link="ny-wan"}': 1e6,
        'attributed_ratio{link="ny-wan"}': 780 / 1080,
        'dropped_frames_per_second{link="ny-wan"}': 0,
    }.items():
        assert metrics[f"wanprobe_link_{name}"] == pytest.approx(value), name
    owners = {name.partition('user="')[2][:-2]: value for name, value in metrics.items() if "_owner_" in name}
    assert owners == {ODD_ESCAPED: 120, **{f"user{i}": 10 * i for i in range(3, 12)}}


def test_the_fleet_has_its_silent_and_lossy_sources(server):
    metrics = server.metrics()
    assert [metrics[f'wanprobe_{which}sources{{kind="agent"}}'] for which in ("", "silent_", "lossy_")] == [3, 1, 1]
    assert metrics[f'wanprobe_source_silence_seconds{{kind="agent",name="{ODD_ESCAPED}",point=""}}'] >= 590


def test_the_collector_tells_of_itself(server):
    refused = 'wanprobe_collector_refused_requests_total{code="invalid-upload"}'
    before = server.metrics()
    server.ask(UPLOAD, b"junk")
    assert server.metrics()[refused] == before[refused] + 1
    assert before["wanprobe_collector_failing"] == 0
    days = (before["wanprobe_collector_certificate_expiry_timestamp_seconds"] - time.time()) / 86400
    assert round(days) == 30


def test_senders_cannot_make_series_without_bound(tmp_path):
    start = int(time.time()) - 600
    one = subprocess.check_output(["zstd", "-dc"], input=batch("p000", "PROBE", start, header='link: "p000"'))
    many = b"".join(one.replace(b"p000", b"p%03d" % i) for i in range(210))
    with serving(tmp_path) as server:
        assert server.ask(UPLOAD, subprocess.check_output(["zstd", "-c"], input=many)).status == 200
        server.wait()
        metrics = server.metrics()
    assert metrics['wanprobe_silent_sources{kind="probe"}'] == 210
    assert [sum(part in name for name in metrics) for part in ("_silence_", "_data_age_")] == [50, 200]


def test_the_manual_and_the_rules_name_real_metrics(server):
    real = set(re.findall(r"# TYPE (\w+)", server.ask("/metrics").text))
    assert set(re.findall(r"\bwanprobe_\w+", RULES.read_text())) <= real
    assert set(re.findall(r"\| `(wanprobe_\w+)`", RULES.with_name("api.md").read_text())) == real


@contextlib.contextmanager
def prometheus(server, folder):
    """Scrapes the server, and gives a function that runs a query."""
    job = {"job_name": "wanprobe", "scheme": "https", "tls_config": {"ca_file": str(server.trusted)},
           "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
    (folder / "prometheus.yml").write_text(json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]}))
    with contextlib.ExitStack() as held:
        address = f"127.0.0.1:{hold_port(held)}"
        process = Process("prometheus", [
            "prometheus", f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb",
            f"--web.listen-address={address}",
        ], folder / "log")
        held.callback(process.stop)
        process.wait_for("ready to receive")

        def query(text):
            with urllib.request.urlopen(f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}") as answer:
                return json.load(answer)["data"]["result"]

        process.wait_while_running(lambda: query("count_over_time(wanprobe_collector_failing[5m]) > 1"), "scrape")
        yield query


def test_every_query_of_the_dashboard_has_an_answer(server, tmp_path):
    dashboard, shown = json.loads(RULES.with_name("grafana.json").read_text()), {}
    with prometheus(server, tmp_path) as query:
        metric, label = re.findall(r"\w+", dashboard["templating"]["list"][1]["query"])[1:]
        assert [row["metric"][label] for row in query(metric)] == ["ny-wan"]
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                rows = query(target["expr"].replace("$link", "ny-wan").replace("$__rate_interval", "1m"))
                assert rows or (panel["title"], target["refId"]) == ("Largest users, in", "A"), target  # no owners
                for row in rows:
                    legend = re.sub(r"{{(\w+)}}", lambda name: row["metric"][name[1]], target["legendFormat"])
                    shown[panel["title"], legend] = float(row["value"][1])
    assert shown["Fullest link", "ny-wan out"] == pytest.approx(780 / 1e6)
    assert shown["Probe and switch", "ny-wan out, switch"] == 8 * 800
    assert shown["Largest users, out", "user11"] == 8 * 110
    assert [shown[f"Largest users, {way}", "others and unattributed"] for way in ("out", "in")] == [8 * 30, 8 * 300]


# Each series is healthy for an hour and then is not.
OUT = '{link="wan",direction="out"}'
SERIES = {
    f"wanprobe_link_bytes_per_second{OUT}": (5e6, 9.5e6),
    f"wanprobe_link_switch_bytes_per_second{OUT}": (5.1e6, 19e6),
    'wanprobe_link_speed_bytes_per_second{link="wan"}': (1e7, 1e7),
    'wanprobe_owner_bytes_per_second{link="wan",direction="out",user="quant1"}': (4e6, 7.6e6),
    'wanprobe_owner_bytes_per_second{link="wan",direction="out",user="quant2"}': (1e6, 1e6),
    'wanprobe_link_attributed_ratio{link="wan"}': (0.99, 0.5),
    'wanprobe_link_data_age_seconds{link="wan"}': (12, 900),
    'wanprobe_link_dropped_frames_per_second{link="wan"}': (0, 3),
    'wanprobe_sources{kind="agent"}': (100, 100),
    'wanprobe_silent_sources{kind="agent"}': (1, 20),
    'up{job="wanprobe"}': (1, 0),
    "wanprobe_collector_failing": (0, 1),
    "wanprobe_collector_pending_seconds": (60, 7200),
    "wanprobe_collector_reload_failed": (0, 1),
    "wanprobe_collector_disk_free_bytes": (100e9, 1e9),
    "wanprobe_collector_repaired_databases_total": (0, 1),
    "wanprobe_collector_certificate_expiry_timestamp_seconds": (30 * 86400, 86400),
}


def test_each_rule_fires_on_its_fault_and_not_before(tmp_path):
    promtool("check", "rules", RULES)
    series = [{"series": name, "values": f"{good:f}x59 {bad:f}x60"} for name, (good, bad) in SERIES.items()]
    series.append({"series": 'wanprobe_collector_refused_requests_total{code="too-large"}', "values": "4x59 5+1x60"})
    alerts = re.findall(r"- alert: (\w+)", RULES.read_text())
    firing = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts]
    culprit = {
        "exp_labels": {"link": "wan", "direction": "out", "user": "quant1", "severity": "warning"},
        "exp_annotations": {"summary": "quant1 has 80% of the full link wan"},
    }
    test = {
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [
            {"expr": "ALERTS", "eval_time": "55m", "exp_samples": []},
            {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "115m", "exp_samples": firing},
        ],
        "alert_rule_test": [{"alertname": "WanLinkTakenByOneUser", "eval_time": "115m", "exp_alerts": [culprit]}],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")
