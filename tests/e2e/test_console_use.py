"""The console as people use it: odd ranges and filters, slow answers, phones, and a collector in trouble."""
import re
import signal
import time
import urllib.parse

import pytest
from selenium.webdriver import ActionChains, Keys

from incident import EPOCH, timestamp
from support import browser, clickhouse, programs
from support.browser import shown_bytes
from support.collector import collector
from support.scene import NY_LINK, SITES, Scene, socket, stream
from support.server import READER, SENDER, UPLOAD, batch, serving, tls_options, token_options

chromium, page = browser.chromium, browser.page  # fixtures

SERVER = "10.2.0.1:873"
ALICE, BOB, CAROL, NOBODY = (f"10.1.0.{host}:40000" for host in (1, 2, 3, 4))
CONFIG = SITES + NY_LINK + "speed = 80k\n[team quant]\nusers = alice\n"
OUT = 0  # of the charts

# Alice fills the link for two minutes in every five, fifty times. After a gap, the probe samples.
EPISODES, BUSY_END = 50, 15_000
GAP_END = BUSY_END + 40 * 60
END = GAP_END + 300
HOSTS = 1000


def between(since, until):
    return {"since": timestamp(since)[:19] + "Z", "until": timestamp(until)[:19] + "Z"}


FIRST_TEN_MINUTES = between(0, 600)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scene = Scene(tmp_path_factory.mktemp("site"), CONFIG)
    busy = [it for n in range(EPISODES) for it in stream(300 * n + 60, 300 * n + 180, ALICE, SERVER, 132, 9000)]
    for client, length in (BOB, 300), (CAROL, 200), (NOBODY, 100):
        busy += stream(0, BUSY_END, client, SERVER, BUSY_END // 10, length)
    records = [
        socket(ALICE, SERVER, "alice", 0, END, role="client", job="slurm:7"),
        socket(BOB, SERVER, "bob", 0, END, role="client"),
        socket(CAROL, SERVER, "carol", 0, END, role="client"),
        *(socket(f"10.1.{1 + n // 250}.{1 + n % 250}:1", SERVER, "idle", host=f"node{n}") for n in range(HOSTS)),
    ]
    with collector(scene.folder / "data", *scene.config) as running:
        agent = scene.folder / "agent.pb.zst"
        before, after = batch("away", start=EPOCH + BUSY_END - 10), batch("away", start=EPOCH + GAP_END, sequence=241)
        agent.write_bytes(before + after)
        sampled = scene.spool(stream(GAP_END, END, BOB, SERVER, 1200, 100), "--sample", 4)
        running.post(scene.records(records), agent, scene.spool(busy), sampled)
        running.wait()
        yield running


def total(page):
    return page.table()["Total"]["Bytes"]


def reported(site, **parameters):
    return site.get("report", **parameters)["totals"]["bytes"]


def asked(page, route):
    """The parameters of the page's latest request for the route."""
    names = page.script("return performance.getEntriesByType('resource').map((it) => it.name)")
    return dict(urllib.parse.parse_qsl([name for name in names if f"/{route}?" in name][-1].partition("?")[2]))


def as_shown(sentence):
    """The page writes the times in the collector's sentences in its own way."""
    return re.sub(r"(\d{4}-\d\d-\d\d)T([\d:]+)Z", r"\1 \2 UTC", sentence)


def type_keys(page, *keys):
    """Without waiting for the answer."""
    ActionChains(page.driver).send_keys(*keys).perform()


# Filters


def test_a_click_replaces_the_filter_on_its_dimension(page, site):
    page.open(site.url, where=["User = alice", "user=bob", "user!=carol"], **FIRST_TEN_MINUTES)
    assert list(shown_bytes(page)) == ["alice", "bob"]
    page.find("tbody tr:nth-child(2) a").click()
    page.settle()
    assert page.state["where"] == ["user!=carol", "user=bob"]
    assert total(page) == 60 * 300


def test_the_filter_completes_values_and_takes_patterns(page, site):
    def offered():
        return page.driver.execute_script("return [...document.querySelectorAll('#values option')].map(it => it.value)")

    page.open(site.url, by="port", **FIRST_TEN_MINUTES)
    type_keys(page, "/")
    programs.wait_until(lambda: offered() == ["alice", "bob", "carol"], "the busiest users")
    type_keys(page, "RO")
    programs.wait_until(lambda: offered() == ["carol"], "the users with that text")
    page.press(Keys.BACKSPACE, Keys.BACKSPACE, "Carol", Keys.ENTER)
    assert "did you mean carol?" in page.text("#warnings")

    page.open(site.url, **FIRST_TEN_MINUTES)
    page.choose("[name=relation]", "~")
    page.press("/", "*o*", Keys.ENTER)
    assert list(shown_bytes(page)) == ["bob", "carol"] and "user ~ *o*" in page.text("#crumbs")


@pytest.mark.parametrize("by", ["team", "job"])
def test_a_row_without_a_value_leaves_out_what_has_no_owner(page, site, by):
    page.open(site.url, by=by, **FIRST_TEN_MINUTES)
    assert (shown_bytes(page)[f"no {by}"], shown_bytes(page)["unattributed"]) == (60 * 500, 60 * 100)
    page.click(f"no {by}")
    assert total(page) == 60 * 500 and "unattributed" not in page.table()


def test_a_filtered_p95_is_a_share_of_the_links(page, site):
    page.open(site.url, view="chargeback", **FIRST_TEN_MINUTES)
    share = page.table()["bob"]["Share of p95"]
    page.open(site.url, view="chargeback", where="user=bob", **FIRST_TEN_MINUTES)
    assert page.table()["bob"]["Share of p95"] == page.table()["Total"]["Share of p95"] == share == "0.7%"


# Time


@pytest.mark.parametrize(
    "query, since, until",
    [
        (f"since={EPOCH + 60}&until=@{EPOCH + 120}", 60, 120),
        ("since=2026-03-02T15:01+01:00&until=2026-03-02T09:02-0500", 60, 120),
        ("since=20260302T1401Z&until=Mon, 02 Mar 2026 14:02:00 GMT", 60, 120),
        ("since=2026-03-02 14:01&until=2026-03-02T14:02:00", 60, 120),
        ("since=2026-03-02T14:00:53Z&until=2026-03-02T14:01:51Z", 60, 120),
        ("until=2026-03-02T14:02Z", 0, 120),
        ("since=2026-03-02T18:50Z", GAP_END, END),
    ],
)
def test_an_address_takes_the_command_lines_times(page, site, query, since, until):
    with page.in_zone("America/Chicago"):
        page.driver.get(f"{site.url}/?{query}")
        page.settle()
    assert asked(page, "series").items() >= between(since, until).items()
    assert total(page) == reported(site, **between(since, until))


def test_a_time_before_now_is_asked_in_whole_minutes(page, site):
    page.open(site.url, since="-15m")
    since = site.get("info", since=asked(page, "series")["since"])["since"]
    assert since.endswith(":00Z") and site.get("info", since="-17m")["since"] < since
    assert since < site.get("info", since="-15m")["since"]


def test_a_day_that_does_not_exist_is_refused(page, site):
    page.open(site.url, since="2026-02-31T00:00:00Z", until="2026-03-04T00:00:00Z")
    assert "not on the calendar" in page.text() and not page.text("#view")
    page.click("Show the latest data")

    page.choose("#last", "choose")
    for text in "2026-02-31 14:00", "2026-03-02 14:00":
        page.find("[name=since]").clear()
        page.find("[name=since]").send_keys(text, Keys.ENTER)
        if "02-31" in text:
            page.wait_for("not on the calendar", "#range-dialog")
    programs.wait_until(lambda: page.state, "the range to be taken")
    assert page.state == {name: [text] for name, text in between(0, END).items()}


def test_a_zoom_is_on_whole_minutes_unless_the_collector_keeps_less(page, site):
    for by, expected in ("user", between(70, 150)), ("program", between(60, 180)):
        page.open(site.url, by=by, **FIRST_TEN_MINUTES)
        page.drag(OUT, (EPOCH + 75, 1000), (EPOCH + 145, 1000))
        assert asked(page, "series").items() >= expected.items()


def test_quick_keys_all_count(page, site):
    page.open(site.url, **FIRST_TEN_MINUTES)
    with page.holding(""):
        type_keys(page, "]]]4[-")
    assert page.state == {"view": ["chargeback"]} | {name: [text] for name, text in between(300, 1500).items()}
    page.find("#last").send_keys("1")
    assert "view" not in page.state and "since" in page.state


def test_traffic_and_chargeback_agree_off_the_grid(page, site):
    times = between(130, 7330)
    page.open(site.url, **times)
    traffic = page.table()
    assert "14:02:10 – 16:02:10" in page.text()
    page.click("Chargeback")
    assert total(page) == traffic["Total"]["Bytes"] == reported(site, **times)
    for name in "alice", "bob", "unattributed", "Total":
        assert traffic[name]["Part in p95"] == pytest.approx(page.table()[name]["Part in p95"], abs=1)


# Episodes


def test_a_day_marks_each_of_fifty_episodes_and_a_click_finds_one(page, site):
    page.open(site.url, **between(-36_000, 50_400))
    assert "49 earlier" in page.text() and "full 2 min at 18:06" in page.text()
    just_after_the_last = EPOCH + BUSY_END + 60, 60_000
    page.drag(OUT, just_after_the_last, just_after_the_last)
    assert "18:06:00 – 18:08:00" in page.text() and page.text().count("% full") == 1


def test_fifty_episodes_are_a_list_with_their_causes(page, site):
    page.open(site.url, view="why", **between(0, BUSY_END))
    listed = page.table(1)
    assert len(listed) == EPISODES
    assert {(row["Cause"], row["For"]) for row in listed.values()} == {("alice · rsync · slurm:7", "2 min")}
    page.click("14:06:00")
    assert "14:06:00 – 14:08:00" in page.text() and page.text().count("% full") == 1


def test_no_data_is_no_all_clear(page, site):
    page.open(site.url, view="why", **between(BUSY_END + 600, BUSY_END + 1200))
    assert "No link was full" not in page.text() and "No traffic in this time" in page.text()


@pytest.fixture(scope="module")
def lossy(tmp_path_factory):
    """The mirror shows 80% of the switch's count. Bob finishes, Alice squeezes Carol, and Dave serves a stranger."""
    scene = Scene(tmp_path_factory.mktemp("lossy"), CONFIG.replace("80k", "80k\nswitch_counts_fcs = no"))
    dave = "10.1.0.5:873"
    packets = stream(0, 280, BOB, SERVER, 280) + stream(300, 420, ALICE, SERVER, 120, 9000)
    packets += stream(0, 300, CAROL, SERVER, 300, 3000) + stream(300, 420, CAROL, SERVER, 120, 600)
    packets += stream(0, 420, dave, "10.2.0.9:50000", 42)
    owners = ("alice", ALICE), ("bob", BOB), ("carol", CAROL)
    records = [socket(it, SERVER, user, 0, 280 if user == "bob" else 420, role="client") for user, it in owners]
    records.append(socket(dave, "10.2.0.9:50000", "dave", 0, 420, role="server"))
    for second in range(30, 400, 30):
        sent = sum(len(frame) for moment, frame in packets if moment < EPOCH + second)
        counts = {"in_octets": 0, "out_octets": sent * 5 // 4}
        records.append({"type": "counter", "link": "ny-wan", "time": EPOCH + second, **counts})
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(scene.records(records), scene.spool(packets))
        running.wait()
        yield running


def test_why_tells_who_was_squeezed_and_that_it_goes_on(page, lossy):
    page.open(lossy.url, view="why")
    squeezed = {user: row["Squeezed"] for user, row in page.table().items()}
    assert squeezed == {"alice": "", "bob": "no", "carol": "probably"}
    assert "ongoing" in page.text(".card-head")


# The ledger


@pytest.mark.parametrize("where", [[], ["direction=out"]])
def test_the_ledger_opens_with_a_verdict_and_adds_up_to_one_total(page, lossy, where):
    page.open(lossy.url, view="ledger", where=where)
    verdict = lossy.get("ledger", where=where)["verdict"]
    totals = {it: row["Total"] for it, row in page.table().items()}
    first_line = page.text().splitlines()[0]

    assert not verdict["trusted"] and as_shown(verdict["text"]) in first_line and verdict["fix"] in first_line
    assert totals["unseen"] == pytest.approx(totals["Switch counted"] / 5, rel=0.01)
    assert totals["Switch counted"] - totals["unseen"] + totals["in time not compared"] == totals["Probe saw"]
    assert [name for name in totals if "probe" in name.lower()] == ["Probe saw"]


def test_the_ledger_says_why_it_does_not_compare(page, site, lossy):
    for running, where, reason in (site, [], "no-counters"), (lossy, ["user=bob"], "filtered"):
        page.open(running.url, view="ledger", where=where, **FIRST_TEN_MINUTES)
        cause = running.get("ledger", where=where, **FIRST_TEN_MINUTES)["links"][0]["not_compared"]
        assert cause["reason"] == reason and cause["text"] in page.text(".card-note")


def test_bytes_billed_to_a_server_are_shown_apart(page, lossy):
    page.open(lossy.url, view="ledger")
    assert page.table()["billed to a server"]["Total"] == page.table(1)["10.2.0.9"]["Billed to a server"] == 42_000
    page.click("Chargeback")
    assert page.table()["dave"]["Billed as server"] == page.table(2)["10.2.0.9"]["Billed to a server"] == 42_000


# Slow answers


def test_a_slow_question_says_so_and_the_old_answer_cannot_be_downloaded(page, site, tmp_path):
    page.open(site.url, view="chargeback", where="user!=bob", **FIRST_TEN_MINUTES)
    with page.holding("chargeback"):
        type_keys(page, "-")
        programs.wait_until(page.find("#loading").is_displayed, "the sign of loading")
        assert not page.find("#download").is_enabled()
    assert not page.find("#loading").is_displayed()

    file = page.download(tmp_path)
    assert file.name == "chargeback_2026-03-02T135500Z_2026-03-02T141500Z_user!=bob.csv"
    sizes = [int(line.split(",")[2]) for line in file.read_text().splitlines()[1:]]
    assert sum(sizes) == reported(site, where="user!=bob", **between(0, 900))


def test_a_tooltip_goes_with_its_data(page, site):
    page.open(site.url, **FIRST_TEN_MINUTES)
    page.find("canvas").send_keys(Keys.END)
    assert "14:09:50" in page.text("#tooltip") and page.find("#tooltip").is_displayed()
    page.press("]")
    assert not page.find("#tooltip").is_displayed()


# Gaps, sampling and the fleet


def test_a_gap_is_blank_and_makes_the_answer_incomplete(page, site):
    page.open(site.url, **between(BUSY_END - 600, END))
    rates = page.script("return Chart.getChart(document.querySelector('canvas')).data.datasets.at(-1).data")
    assert [point["y"] is None for point in rates[::2]] == [False] * 10 + [True] * 40 + [False] * 5
    assert page.text("#warnings").startswith("Incomplete")


def test_the_banner_leads_with_what_makes_the_answer_incomplete(page, site):
    asked = {"where": ["src_site=ny", "src_site=nowhere"], **between(BUSY_END - 600, END)}
    note, *others = site.get("series", **asked)["warnings"]
    assert note["code"] == "unknown-name" and "incomplete" not in note
    page.open(site.url, **asked)
    shown = page.text("#warnings summary")
    first = next(it for it in others if it.get("incomplete"))
    assert shown.startswith("Incomplete") and as_shown(first["message"]) in shown


def test_a_sampled_figure_has_its_error(page, site):
    for view in "traffic", "chargeback":
        page.open(site.url, view=view, **between(GAP_END, END))
        row = page.table()["bob"]
        assert 0 < row["Error"] == site.get("report", **between(GAP_END, END))["totals"]["error"]
        assert abs(row["Bytes"] - 120_000) < 2 * row["Error"] and "±" in page.text()


def test_the_fleet_is_of_the_whole_range(page, site):
    page.open(site.url, view="fleet", last="6h")
    [probe] = page.table().values()
    assert probe["Gaps"] == page.table(1)["away"]["Gaps"] == "1 (40 min)"
    assert probe["Sampling"] == 4 and "With gaps or drops\n2" in page.text()


def test_a_thousand_hosts_can_be_searched_and_sorted(page, site):
    def hosts():
        return page.script("return [...document.querySelectorAll('td:first-child a')].map((it) => it.text)")

    page.open(site.url, view="fleet", **between(0, END))
    page.press("/", "NODE99")
    assert sorted(hosts()) == ["node99", *(f"node{n}" for n in range(990, 1000))]
    page.click("Host")
    page.click("Host")
    assert hosts() == [*(f"node{n}" for n in range(999, 989, -1)), "node99"]
    page.driver.refresh()
    page.settle()
    assert hosts()[0] == "node999" and page.find("#find").get_property("value") == "NODE99"

    page.press("/", "x")
    page.click("Show all")
    page.click("Gaps")
    assert hosts()[:2] == ["ny-wan", "away"]


# A phone


def test_a_phones_header_has_three_rows(page, site):
    with page.phone(340) as width:
        page.open(site.url, **between(0, 86_400))
        boxes = page.script(
            """return [...document.querySelectorAll("header a, header select, header button:not([hidden]), #freshness")]
                .map((it) => it.getBoundingClientRect())"""
        )
        assert all(0 <= box["left"] and box["right"] <= width for box in boxes)
        middles = sorted(box["top"] + box["height"] / 2 for box in boxes)
        assert sum(later - earlier > 3 for earlier, later in zip(middles, middles[1:])) == 2


def test_a_finger_reads_drills_and_zooms(page, site):
    with page.phone():
        page.open(site.url, **FIRST_TEN_MINUTES)
        alice = EPOCH + 125, 30_000
        page.touch(OUT, alice)
        assert page.find("#tooltip").is_displayed() and "14:02:00 – 14:02:10" in page.text("#tooltip")
        assert "where" not in page.state
        page.touch(OUT, alice)
        assert page.state["where"] == ["user=alice"]
        page.touch(OUT, *((EPOCH + second, 30_000) for second in (75, 150, 225, 285)))
        assert asked(page, "series").items() >= between(60, 300).items()


# Other collectors


def recent_traffic(scene, user, client, seconds_ago):
    """20,000 bytes in ten seconds, and their owner."""
    start = time.time() // 10 * 10 - EPOCH - seconds_ago
    records = scene.records([socket(client, SERVER, user, start, start + 10, role="client")])
    return records, scene.spool(stream(start, start + 10, client, SERVER, 20))


def test_a_live_page_outlasts_a_hang_and_a_restart(page, tmp_path):
    scene = Scene(tmp_path)
    with serving(tmp_path, *scene.config) as running:
        running.post(*recent_traffic(scene, "alice", ALICE, 40))
        running.wait()
        page.open(running.url)
        assert page.text("#freshness") == "live" and shown_bytes(page) == {"alice": 20_000}

        running.daemon.process.send_signal(signal.SIGSTOP)
        page.wait_for("waiting", "#freshness")
        page.wait_for("offline", "#freshness")
        assert "it hangs" in page.text() and "not up to date" in page.text()
        running.daemon.process.send_signal(signal.SIGCONT)

    with serving(tmp_path, *scene.config, listen=f"127.0.0.1:{running.port}") as running:
        running.post(*recent_traffic(scene, "bob", BOB, 20))
        page.wait_for("bob")
        assert shown_bytes(page) == {"alice": 20_000, "bob": 20_000}
        assert page.text("#freshness") == "live" and not page.text("#problem")


def test_tls_a_pasted_header_a_range_to_come_and_signing_out(page, tmp_path):
    with serving(tmp_path, *tls_options(tmp_path), *token_options(tmp_path)) as running:
        running.trusted = tmp_path / "cert.pem"
        now = int(time.time()) // 10 * 10
        for host, start in ("awake", now - 10), ("asleep", now - 600):
            assert running.ask(UPLOAD, batch(host, start=start), SENDER).status == 200
        running.wait()

        assert running.url.startswith("https:")
        page.open(running.url, view="fleet", since=now - 3600, until=now + 86_400)
        assert not page.find("#sign-out").is_displayed()
        page.press(f"Bearer {READER}", Keys.ENTER)
        page.wait_for("awake")
        assert {host: row["State"] for host, row in page.table().items()} == {"awake": "ok", "asleep": "silent"}

        page.find("#sign-out").click()
        page.wait_for("A reading token is needed")
        assert "awake" not in page.text("body") and page.script("return sessionStorage.length") == 0


def test_every_view_works_on_clickhouse(page, tmp_path):
    with clickhouse.servers(tmp_path, 1) as shards:
        scene = Scene(tmp_path, f"{CONFIG}[collector]\nstore = {clickhouse.Store(shards).url}\n")
        packets = stream(60, 180, ALICE, SERVER, 132, 9000) + stream(0, 300, BOB, SERVER, 30, 300)
        records = [socket(it, SERVER, user, 0, 300, role="client") for user, it in (("alice", ALICE), ("bob", BOB))]
        with collector(tmp_path / "data", *scene.config) as running:
            running.post(scene.records(records), scene.spool(packets))
            running.wait()
            page.open(running.url)
            assert shown_bytes(page) == {"alice": 1_188_000, "bob": 9000}
            page.click("why?")
            assert "alice" in page.text(".sentences")
            page.open(running.url, view="ledger")
            assert page.table()["attributed"]["Total"] == 1_197_000
            page.click("Chargeback")
            assert page.table()["quant"]["Bytes"] == 1_188_000
            page.click("Fleet")
            assert [row["State"] for row in page.table().values()] == ["stopped"]
            assert not page.text("#problem")
