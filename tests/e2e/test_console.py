"""The console in a real browser: its numbers are the command line's, and users' names stay text."""
import json
import time

import pytest
from selenium.webdriver import Keys

from incident import EPOCH, STALL
from support import browser, programs
from support.browser import shown_bytes
from support.collector import collector
from support.scene import Scene, socket, stream
from support.stall import collected_incident

chromium, page = browser.chromium, browser.page  # fixtures

NY_OUT = 2  # of the charts
CLIENT, SERVER = "10.1.0.1:40000", "10.2.0.1:873"


@pytest.fixture(scope="module")
def stall(tmp_path_factory):
    with collected_incident(tmp_path_factory.mktemp("stall")) as collected:
        yield collected


@pytest.fixture
def inputs(stall, page):
    """Opens the first screen, and gives the command line's arguments for the same data."""
    page.open(stall[0].url)
    return stall[2]


def reported_bytes(by, *args):
    report = programs.bytes_by(by, *args)
    return {" · ".join(map(str, key)) if any(key) else "unattributed": size for key, size in report.items()}


def test_the_first_screen_has_the_reports_numbers(page, inputs, stall):
    assert shown_bytes(page) == reported_bytes("user", *inputs)
    steps = programs.bytes_by("time", *inputs, "--where", "user=research7").values()
    row = page.table()["research7"]
    assert (row["Average"], row["Peak"], row["Error"]) == (round(8 * sum(steps) / 300), round(8 * max(steps) / 10), 0)

    requests = page.script("return performance.getEntriesByType('resource').map((it) => it.name)")
    assert len(requests) > 10 and all(name.startswith(stall[0].url + "/") for name in requests)


def test_a_chart_stacks_owners_to_the_load_under_the_switchs_line(page, inputs):
    switch, *bands = page.script(
        """const chart = Chart.getChart(document.querySelectorAll("canvas")[arguments[0]]);
        return chart.data.datasets.map((set) => [set.backgroundColor, set.data.map(({ y }) => y)])""",
        NY_OUT,
    )
    where = ["--where", "link=ny-wan", "--where", "direction=out"]
    load = [8 * size / 10 for size in programs.bytes_by("time", *inputs, *where).values()]
    colour, top = bands[-1]

    assert top[::2] == pytest.approx(load, abs=len(bands))
    assert sum(switch[1]) == pytest.approx(sum(top), rel=0.01)
    channels = bytes.fromhex(colour[1:])
    assert max(channels) - min(channels) < 24, "what has no owner is grey"
    assert page.text().count("full 2 min at 14:02") == 2


def test_clicks_drill_from_user_to_peer(page, inputs, stall):
    middle = EPOCH + 180, 5e6
    page.drag(NY_OUT, middle, middle)
    where = ["user=research7"]
    for dimension in ("job", "program", "host", "peer_host"):
        assert page.state == {"by": [dimension], "where": where}
        if dimension == "host":
            page.click("30 more")
        shown = shown_bytes(page)
        assert shown == reported_bytes(dimension, *inputs, *(f"--where={it}" for it in where))
        where.append(f"{dimension}={min(shown)}")
        page.click(min(shown))

    assert where[1] == f"job={stall[1].job}" and where[-1] == "peer_host=ny-003"
    page.driver.back()
    page.wait_for("Top by peer_host")
    page.click("All traffic")
    assert page.state == {}


def test_a_drag_zooms_and_the_address_brings_it_back(page, inputs):
    page.drag(NY_OUT, (EPOCH + 65, 1e6), (EPOCH + 145, 1e6))
    since, until = "2026-03-02T14:01:00Z", "2026-03-02T14:02:30Z"
    expected = reported_bytes("user", *inputs, "--since", since, "--until", until)

    assert page.state == {"since": [since], "until": [until]}
    assert shown_bytes(page) == expected
    page.driver.refresh()
    page.settle()
    assert shown_bytes(page) == expected


def test_any_dimension_groups_and_filters(page, inputs):
    page.choose("#by", "dst_site")
    page.choose("#then", "port")
    page.choose("#filter [name=dimension]", "src")
    page.choose("#filter [name=relation]", "!=")
    page.find("#filter input").send_keys("10.1.0.0/30", Keys.ENTER)
    page.settle()
    page.click(" more")
    assert shown_bytes(page) == reported_bytes("dst_site,port", *inputs, "--where", "src!=10.1.0.0/30")


def test_an_episode_leads_to_why(page, inputs):
    above_the_load = EPOCH + (STALL.start + STALL.end) / 2, 20.5e6
    page.drag(NY_OUT, above_the_load, above_the_load)
    [episode] = programs.decode("why", *inputs, "--where", "link=ny-wan")["episodes"]

    assert page.state["view"] == ["why"]
    assert page.text(".sentences").split("\n\n") == episode["sentences"]
    assert {user: (row["Before"], row["During"]) for user, row in page.table().items()} == {
        mover["user"]: (mover["before_bps"], mover["during_bps"]) for mover in episode["grew"] + episode["shrank"]
    }


def test_the_ledger_has_the_command_lines_numbers(page, inputs):
    page.click("Ledger")
    tables = map(page.table, range(page.script("return document.querySelectorAll('#view table').length")))
    ledgers = [rows for rows in tables if "Probe saw" in rows]
    for rows, link in zip(ledgers, programs.decode("ledger", *inputs)["links"], strict=True):
        for column, figures in (("Total", link), ("In", link["directions"]["in"]), ("Out", link["directions"]["out"])):
            expected = {
                "Switch counted": figures["switch"]["bytes"],
                "unseen": figures["switch"]["unseen"],
                "Probe saw": figures["bytes"],
                "attributed": figures["attributed"],
                "no-agent": figures["reasons"]["no-agent"],
            }
            assert {name: rows[name][column] for name in expected} == expected
    assert "install the agent on 10.1.0.6" in page.text()


def test_chargeback_has_the_command_lines_numbers_and_file(page, inputs, stall, tmp_path):
    page.click("Chargeback")
    rows, answer = page.table(), programs.decode("chargeback", *inputs)
    assert len(answer["rows"]) > 5
    for row in answer["rows"]:
        shown = rows[row["user"] or "unattributed"]
        assert shown["Bytes"] == row["bytes"]
        assert shown["Part in p95"] == pytest.approx(row["p95_bps"], abs=1)  # rates are summed in another order

    file = page.download(tmp_path)
    assert file.name == "chargeback_2026-03-02T140000Z_2026-03-02T140500Z.csv"
    assert file.read_text() == programs.run("probe-decode", "chargeback", stall[0].folder, "--format", "csv").stdout


def test_the_keyboard_alone_will_do(page, inputs):
    page.press("5")
    assert float(page.table(1)["chi-100 · records"]["Clock offset"].split()[0]) == pytest.approx(0.7, abs=0.05)
    page.press("1")
    page.press("+")
    assert page.state == {"since": ["2026-03-02T14:01:10Z"], "until": ["2026-03-02T14:03:50Z"]}
    page.press("/", "research7", Keys.ENTER)
    assert list(shown_bytes(page)) == ["research7"]

    def tab_to(selector):
        for _ in range(30):
            page.press(Keys.TAB)
            if page.script("return document.activeElement.matches(arguments[0])", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("canvas")
    page.press(Keys.END, Keys.LEFT)
    assert "14:03:30 – 14:03:40" in page.text("#tooltip") and "research7" in page.text("#tooltip")
    tab_to("tbody a")
    page.press(Keys.ENTER)
    assert page.state["by"] == ["job"]


def test_the_theme_is_kept_and_a_narrow_page_fits(page, inputs):
    def background():
        return page.find("body").value_of_css_property("background-color")

    first = background()
    page.find("#theme").click()
    page.driver.refresh()
    page.settle()
    assert background() != first
    page.find("#theme").click()
    assert background() == first

    with page.phone() as width:
        for key in "23451":
            page.press(key)
            assert page.script("return document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    "state, message, way_out",
    [
        ({"where": "usr=quant1"}, '"usr" is not a dimension', "Remove the last condition"),
        ({"where": "user=nobody"}, "No traffic meets these conditions", "Remove the last condition"),
        ({"since": "2020-01-01", "until": "2020-01-02"}, "has data for 2026-03-02 14:00:00", "Show the latest data"),
    ],
)
def test_a_dead_end_says_why_and_has_a_way_out(page, stall, state, message, way_out):
    page.open(stall[0].url, **state)
    assert message in page.text()
    page.click(way_out)
    assert "research7" in page.table()


def test_names_stay_text(page, tmp_path):
    name = "<img src=x onerror=window.ran=1>"
    scene = Scene(tmp_path, "[site ny]\nprefixes = 10.1.0.0/16\n[link ny-wan]\nsite = ny\nspeed = 8k\n")
    record = socket(CLIENT, SERVER, name, 30, 60, role="client", host=name, job=name + "\u202e&x=#")
    spool = scene.spool(stream(0, 30, "10.1.0.2:1", SERVER, 3) + stream(30, 60, CLIENT, SERVER, 30))

    def check(times):
        assert page.text("body").count(name) >= times
        assert page.script("return [document.images.length, window.ran]") == [1, None]  # the logo

    with collector(tmp_path / "data", *scene.config) as running:
        running.post(spool, scene.records([{**record, "program": name}]))
        running.wait()
        for view, times in (("why", 4), ("chargeback", 1), ("fleet", 1)):
            page.open(running.url, view=view)
            check(times)
        page.open(running.url, by="program,job")
        assert shown_bytes(page)[f"{name} · {name}\\xe2\\x80\\xae&x=#"] == 30_000
        page.find("canvas").send_keys(Keys.END)
        check(4)
        page.click(name)
        assert page.table()["Total"]["Bytes"] == 30_000
        check(3)
        page.open(running.url, where=f"port={name}")  # an error quotes it
        check(2)


def test_an_open_page_follows_the_collector(page, tmp_path):
    scene, token = Scene(tmp_path), tmp_path / "token"
    token.touch(0o600)
    token.write_text("reader-0123456789abcdef0123456789\n")
    now = time.time() // 10 * 10 - EPOCH
    spool = scene.spool(stream(now - 10, now, CLIENT, SERVER, 20))
    records = scene.records([socket(CLIENT, SERVER, "quant1", now - 10, now, role="client")])

    with collector(tmp_path / "data", *scene.config, "--read-tokens", token) as running:
        page.open(running.url)
        page.press("wrong", Keys.ENTER)
        page.wait_for("does not allow reading", "#token-dialog")
        page.press(token.read_text().strip(), Keys.ENTER)
        page.wait_for("No probe has reported yet")
        assert "reader" not in json.dumps(page.state)

        running.post(records, spool)
        page.wait_for("quant1")
        assert shown_bytes(page) == {"quant1": 20_000}
    page.wait_for("The collector does not answer")
    assert "not up to date" in page.text() and shown_bytes(page) == {"quant1": 20_000}
