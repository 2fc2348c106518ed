"""The console's review, bill, local time and previous period, in a real browser in Oslo."""
import base64
import datetime

import pytest
from support import browser
from support.collector import collector
from support.weeks import OSLO, Weeks

chromium = browser.chromium  # a fixture
utc_page = browser.page

THE_DAY = {"since": "2026-03-28T23:00:00Z", "until": "2026-03-29T22:00:00Z"}
CHART = "const chart = Chart.getChart(document.querySelector('canvas'));"


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    days = Weeks(tmp_path_factory.mktemp("days"), 2)
    with collector(days.folder / "data", *days.config) as days.running:
        days.running.post(*days.inputs)
        days.running.wait()
        yield days


@pytest.fixture
def page(utc_page):
    with utc_page.in_zone("Europe/Oslo"):
        yield utc_page


def test_a_review_has_the_answers_figures_and_leads_to_the_episode(page, days):
    answer = days.running.get("review", **THE_DAY, time_zone="Europe/Oslo")
    page.open(days.running.url, view="review", **THE_DAY)
    assert "Review of 2026-03-29" in page.text() and "00:00 UTC+1 – 2026-03-30 00:00 UTC+2" in page.text()
    assert page.table(0)["ny-wan out"]["Full"] == "40 min" and "No forecast" in page.text()
    assert page.table(2)["quant3"]["Episodes"] == 2
    assert [row["Bytes"] for row in page.table(3).values()] == [row["bytes"] for row in answer["grew"]]
    assert page.table(5)["oslo"]["ny"].endswith("−100%") and page.table(6)["ticks"]["Copies"] == 3

    cells = "[...document.querySelectorAll('.heat-map')[1].children]"
    sunday = page.script(f"return {cells}.slice(-24).map((it) => it.className)")
    assert (sunday[2], sunday[10]) == ("unmeasured", "heat-8")
    page.click("quant3")
    assert page.state["view"] == ["why"] and "2026-03-29 05:00:00 – 05:30:00 UTC+2" in page.text()


def test_a_review_fits_a_phone_and_prints_light_with_its_warnings(page, days):
    page.open(days.running.url, view="review", since="2026-03-22T23:00:00Z", until=THE_DAY["until"], where="user!=svc")
    assert "Review of the week of 2026-03-23" in page.text()
    with page.phone() as width:
        assert page.script("return document.documentElement.scrollWidth") <= width
    page.script("document.documentElement.dataset.theme = 'dark'")
    with page.on_paper():
        assert page.find(".card").value_of_css_property("background-color") == "rgba(255, 255, 255, 1)"
        assert "user ≠ svc" in page.text("body")
        assert "Group by" not in page.text("body") and "has no data for 5d" in page.text("body")
    assert base64.b64decode(page.driver.print_page()).count(b"/Type /Page\n") in (1, 2)


def test_a_months_bill_is_the_command_lines(page, days, tmp_path):
    page.open(days.running.url, view="chargeback", **THE_DAY)
    page.click("Bill this month")
    page.click("Volume")
    assert "Bill for 2026-03" in page.text() and "The month has gaps" in page.text()
    assert page.table(1)["Total"]["Amount"] == 12000 and "first at 2026-03-01 00:00:00 UTC+1" in page.text()
    asked = ["--month", "2026-03", "--time-zone", "Europe/Oslo", "--basis", "volume", "--format", "csv"]
    assert page.download(tmp_path).read_text() == days.run("chargeback", *days.inputs, *asked).stdout


def test_times_are_the_browsers_and_links_are_utc(page, days):
    page.open(days.running.url)
    page.choose("#last", "choose")
    for name, text in ("since", "2026-03-29"), ("until", "2026-03-30 00:00"):
        page.script("document.querySelector(`#range-dialog [name=${arguments[0]}]`).value = arguments[1]", name, text)
    page.find("#range-dialog .primary").click()
    page.wait_for("2026-03-29 00:00:00 UTC+1", "footer")
    page.settle()
    assert {name: page.state[name][0] for name in THE_DAY} == THE_DAY
    ticks = page.script(CHART + "return chart.scales.x.ticks.map((it) => it.label)")
    assert ticks[0] == "03-29" and "12:00" in ticks and "02:00" not in ticks
    page.press("[")
    assert page.state["since"] == ["2026-03-27T23:00:00Z"] and page.state["until"] == [THE_DAY["since"]]


@pytest.mark.parametrize("preset", ["yesterday", "last week", "last month"])
def test_presets_are_the_collectors_words(page, days, preset):
    def start():
        since = days.running.get("info", since=preset, time_zone="Europe/Oslo")["since"]
        return f"{datetime.datetime.fromisoformat(since).astimezone(OSLO):%F %T}"

    before = start()
    page.open(days.running.url, last=preset.replace(" ", "-"))
    assert page.text("footer")[:19] in (before, start())


def test_the_previous_period_lies_at_the_same_time_of_day(page, days):
    page.open(days.running.url, **THE_DAY)
    page.find("#compare").click()
    page.settle()
    points = page.script(CHART + "return chart.data.datasets[0].data.filter(({ y }, i) => i % 2 === 0 && y > 400)")
    first, last = (datetime.datetime.fromtimestamp(it["x"] / 1000, OSLO) for it in (points[0], points[-1]))
    assert (f"{first:%d %H:%M}", f"{last:%d %H}") == ("29 09:00", "29 16")
    assert page.state["compare"] == ["1"] and "The previous period is 2026-03-28 00:00:00" in page.text()
