import json
import os
import shutil

import pytest

from mottrack.report.rows import printable

webdriver = pytest.importorskip("selenium.webdriver")

QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in ["headless", "window-size=1280,900", *QUIET.split(), *["no-sandbox"] * as_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given a driver, Selenium downloads nothing and reports nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def page(browser, hostile_board, tmp_path):
    """The open report. Whatever a test does on it must cause no request and no message in the console."""
    path = tmp_path / "report.html"
    path.write_text(hostile_board.to_html(), encoding="utf-8")
    browser.get_log("performance")
    browser.get(path.as_uri())
    wait_for_charts(browser)
    yield browser
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    requests = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in requests if not url.startswith(("data:", "chrome"))} == {path.as_uri()}
    assert browser.get_log("browser") == []


def wait_for_charts(browser):
    from selenium.webdriver.support.wait import WebDriverWait

    script = "return all('.chart').every((chart) => !chart.clientWidth || chart.clientWidth == chart.dataset.width)"
    WebDriverWait(browser, 120, 0.05).until(lambda _: browser.execute_script(script))


def shown(page, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.textContent)"
    )
    return page.execute_script(script, selector)


def trackers(page):
    return shown(page, ".leaderboard td:nth-child(2)")


def test_sorting_and_filtering(page, hostile_names):
    best_first = list(map(printable, hostile_names))
    assert trackers(page) == best_first
    heading = page.find_element("xpath", "//th[.='HOTA']")
    heading.click()
    assert trackers(page) == best_first
    heading.click()
    assert trackers(page) == best_first[::-1]
    page.find_element("xpath", "//th[.='IDSW']").click()  # 0 to 20 in fives, which sort otherwise as text
    assert trackers(page) == best_first
    page.find_element("css selector", ".filter").send_keys("B&C")
    assert trackers(page) == ["a_b&c|d"]


def test_names_stay_text(page, hostile_names):
    assert page.execute_script("return window.ran") is None
    for name in map(printable, hostile_names):
        assert name in shown(page, "th") and name in shown(page, ".heat .ytick")
    assert "a_b&c|d + a_b&c|d" in shown(page, ".legendtext")
    assert hostile_names[0] in shown(page, "pre") and hostile_names[0] in shown(page, ".switch")[0]


def test_views_metrics_and_themes(page):
    from selenium.webdriver.support.select import Select

    assert len(shown(page, ".chart .main-svg:first-child")) == 4
    Select(page.find_element("css selector", ".metric")).select_by_visible_text("IDSW")
    assert shown(page, ".curves h3") == ["IDSW against frame rate"]
    Select(page.find_element("id", "view")).select_by_index(1)
    wait_for_charts(page)
    assert "stride 5" in shown(page, "h2")[0] and not shown(page, ".switch")
    before = page.find_element("tag name", "body").value_of_css_property("background-color")
    page.find_element("id", "theme").click()
    assert page.find_element("tag name", "body").value_of_css_property("background-color") != before


def test_a_phone_does_not_scroll_sideways(page):
    size = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    wait_for_charts(page)
    width = page.execute_script("return document.documentElement.scrollWidth")
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 360
