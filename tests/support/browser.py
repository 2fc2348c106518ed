"""Headless Chromium on the console, and the few things that a reader does there."""
import contextlib
import os
import shutil
import urllib.parse

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from support.programs import wait_until

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,1100""".split()

# A cell is its exact figure where it has one, and else its text.
READ_TABLE = """
    const table = document.querySelectorAll("#view table")[arguments[0]];
    const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    const read = (cell) => (cell.querySelector("data[value]") ? Number(cell.firstChild.value) : cell.textContent);
    return [...table.tBodies[0].rows].map((row) =>
        [row.cells[0].textContent, Object.fromEntries([...row.cells].map((cell, i) => [titles[i], read(cell)]))]);
"""
LOCATE = """
    const [index, seconds, rate] = arguments, canvas = document.querySelectorAll("canvas")[index];
    const { scales } = Chart.getChart(canvas), box = canvas.getBoundingClientRect();
    return [box.left + scales.x.getPixelForValue(1000 * seconds), box.top + scales.y.getPixelForValue(rate)];
"""

HOLD = """
    const [route] = arguments, { fetch } = window, released = new Promise((resolve) => (window.release = resolve));
    window.fetch = (url, options) =>
        (url.includes(route) ? released.then(() => fetch(url, options)) : fetch(url, options));
"""


class Page:
    def __init__(self, driver):
        self.driver, self.script = driver, driver.execute_script

    def settle(self):
        """Waits for the answer to the last thing that was done."""
        wait_until(lambda: self.script("return document.querySelector('#view[aria-busy=false]')"), "the page's answer")

    def open(self, url, **state):
        self.driver.get(f"{url}/?{urllib.parse.urlencode(state, doseq=True)}")
        self.settle()

    @property
    def state(self):
        return urllib.parse.parse_qs(self.script("return location.search.slice(1)"))

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector="main"):
        return self.script("return document.querySelector(arguments[0]).innerText", selector)

    def wait_for(self, text, selector="main"):
        wait_until(lambda: text in self.text(selector), f"the page to show {text!r}")

    def table(self, index=0):
        """The rows of one of the view's tables, by their first cell; each has its cells by their column's title."""
        return dict(self.script(READ_TABLE, index))

    def click(self, link_text):
        self.driver.find_element(By.PARTIAL_LINK_TEXT, link_text).click()
        self.settle()

    def choose(self, selector, value):
        Select(self.find(selector)).select_by_value(value)
        self.settle()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()
        self.settle()

    def drag(self, chart, start, end):
        """Between two places in a chart, each a Unix time and a rate. In one place, it is a click."""
        actions = ActionChains(self.driver, duration=0)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(*self.script(LOCATE, chart, *start)).pointer_down()
        pointer.move_to_location(*self.script(LOCATE, chart, *end)).pointer_up()
        actions.perform()
        self.settle()

    def touch(self, chart, *places):
        """Puts a finger on a chart, moves it through the places, and lifts it."""
        points = [dict(zip("xy", self.script(LOCATE, chart, *place))) for place in places]
        for kind, touches in ("touchStart", points[:1]), *(("touchMove", [it]) for it in points[1:]), ("touchEnd", []):
            self.driver.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
        self.settle()

    def download(self, folder):
        """Clicks the view's button, and returns the file."""
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})
        self.find("#download").click()
        return wait_until(lambda: next((it for it in folder.glob("*.csv") if it.stat().st_size), None), "the download")

    @contextlib.contextmanager
    def holding(self, route):
        """Requests for the route wait until the block ends, as with a slow collector."""
        self.script(HOLD, f"api/v1/{route}")
        yield
        self.script("release()")
        self.settle()

    @contextlib.contextmanager
    def phone(self, width=380):
        command = self.driver.execute_cdp_cmd
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        command("Emulation.setDeviceMetricsOverride", screen)
        command("Emulation.setTouchEmulationEnabled", {"enabled": True})
        try:
            yield width
        finally:
            command("Emulation.setTouchEmulationEnabled", {"enabled": False})
            command("Emulation.clearDeviceMetricsOverride", {})

    @contextlib.contextmanager
    def emulating(self, command, setting, usual):
        self.driver.execute_cdp_cmd(f"Emulation.{command}", setting)
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd(f"Emulation.{command}", usual)

    def in_zone(self, name):
        return self.emulating("setTimezoneOverride", {"timezoneId": name}, {"timezoneId": ""})

    def on_paper(self):
        return self.emulating("setEmulatedMedia", {"media": "print"}, {"media": ""})

    def complaints(self):
        """What the browser has logged since the last call: exceptions, failed requests, breaches of policy."""
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]


@contextlib.contextmanager
def browser():
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and chromedriver, "chromium or its driver is missing: run scripts/install-packages test"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.accept_insecure_certs = True  # the tests' collectors sign their own
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(chromedriver, env=os.environ | {"TZ": "UTC"}), options=options) as driver:
        yield Page(driver)


@pytest.fixture(scope="module")
def chromium():
    with browser() as page:
        yield page


@pytest.fixture
def page(chromium):
    chromium.driver.get("about:blank")
    chromium.complaints()
    yield chromium
    # Refusals are logged too, and so are the polls of a page whose collector has gone.
    expected = ("/api/v1/", "Failed to load resource")
    assert [line for line in chromium.complaints() if not all(part in line for part in expected)] == []


def shown_bytes(page):
    return {name: row["Bytes"] for name, row in page.table().items() if name != "Total"}
