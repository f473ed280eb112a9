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
def board(hostile_board):
    return hostile_board


@pytest.fixture
def page(browser, board, tmp_path):
    """The open report. Whatever a test does on it must cause no request and no message in the console."""
    path = tmp_path / "report.html"
    path.write_text(board.to_html(), encoding="utf-8")
    browser.get_log("performance")
    resize(browser, 1280)
    browser.get(path.as_uri())
    wait_for_charts(browser)
    yield browser
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    requests = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in requests if not url.startswith(("data:", "chrome", "about:"))} == {path.as_uri()}
    assert browser.get_log("browser") == []


def resize(browser, width):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def wait_for_charts(browser):
    from selenium.webdriver.support.wait import WebDriverWait

    script = "return all('.chart').every((chart) => !chart.clientWidth || chart.clientWidth == chart.dataset.width)"
    WebDriverWait(browser, 120, 0.05).until(lambda _: browser.execute_script(script))


def shown(page, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => e.textContent)"
    )
    return page.execute_script(script, selector)


def methods(page):
    return shown(page, ".leaderboard .method span:first-child")


def choose(page, selector, index):
    from selenium.webdriver.support.select import Select

    Select(page.find_element("css selector", selector)).select_by_index(index)


def filtered(page, text):
    box = page.find_element("css selector", ".view:not([hidden]) .filter")
    box.clear()
    box.send_keys(text)
    return methods(page)


def sort_by(page, title):
    page.find_element("xpath", f"//article[not(@hidden)]//th[.='{title}']").click()


def outside(page, selector, frame):
    """The text of the elements that reach past the sides of the nearest `frame` around them."""
    script = """return all(arguments[0]).filter((one) => {
        const [inner, outer] = [one, one.closest(arguments[1])].map((part) => part.getBoundingClientRect());
        return one.checkVisibility() && (inner.left < outer.left - 1 || inner.right > outer.right + 1);
    }).map((one) => one.textContent)"""
    assert shown(page, selector)
    return page.execute_script(script, selector, frame)


def test_sorting(page, hostile_names):
    best_first = [f"{name} + {name}" for name in map(printable, hostile_names)]
    assert methods(page) == best_first
    sort_by(page, "HOTA")
    assert methods(page) == best_first
    sort_by(page, "HOTA")
    assert methods(page) == best_first[::-1]
    sort_by(page, "IDSW")  # 0 to 20 in fives, which sort otherwise as text
    assert methods(page) == best_first


def test_names_stay_text(page, hostile_names):
    assert page.execute_script("return window.ran") is None
    for name in map(printable, hostile_names):
        assert name in shown(page, "th") and name in shown(page, ".heat .method")
    assert filtered(page, "B&C") == ["a_b&c|d + a_b&c|d"] and "a_b&c|d + a_b&c|d" in shown(page, ".legend li")
    assert hostile_names[0] in shown(page, "pre") and hostile_names[0] in shown(page, ".event figcaption")[0]


def test_views_metrics_and_themes(page):
    assert len(shown(page, ".chart .main-svg:first-child")) == 3
    choose(page, ".metric", 5)
    assert shown(page, ".curves h3") == ["IDSW against frame rate"]
    choose(page, "#view", 1)
    wait_for_charts(page)
    assert "stride 5" in shown(page, ".scope")[0] and not shown(page, ".event")
    before = page.find_element("tag name", "body").value_of_css_property("background-color")
    page.find_element("id", "theme").click()
    assert page.find_element("tag name", "body").value_of_css_property("background-color") != before


class TestAGridOfTrackersAndEmbedders:
    @pytest.fixture
    def board(self, make_board, make_row, with_controls):
        rows = []
        for stride in (1, 5):
            common = {"stride": stride, "fps": 30 / stride}
            rows += [
                make_row("auto", "odesa", 0, adapted=True, ran_without=["warp"], **common),
                make_row("odesa", "hardnet:weights=bundled,half=false", 2, **common),
                make_row("odesa", "odesa", 4, **common),
                make_row("sort", None, 7, cost="iou+height", **common),
                *with_controls(8, 0, "odesa", **common),
            ]
        seconds = {row["id"]: {"track": 1 + row["IDSW"], "frames": 30} for row in rows}
        board = make_board(*rows, seconds=seconds, components=[])
        moments = [{"frame": 3, "step": 2, "id": 1}, {"frame": 4, "step": 3, "id": 101}]
        card = {"kind": "switch", "step": 3, "sequence": "walk", "class": "person", "object": 1, "moments": moments}
        board.gallery = [card | {"made_by": rows[1]["tracks"], "avoided_by": [rows[0]["tracks"]]}]
        return board

    def test_the_filter_tells_trackers_from_embedders(self, page):
        assert filtered(page, "auto + odesa") == filtered(page, "auto+odesa") == ["auto + odesa"]
        assert filtered(page, "+ odesa") == ["auto + odesa", "odesa + odesa"]
        assert {name.split()[0] for name in filtered(page, "odesa +")} == {"odesa"}
        assert filtered(page, "iou+height") == ["sort (iou+height)"] and not shown(page, ".no-match")
        assert filtered(page, "adapted") == ["auto + odesa"]
        assert filtered(page, "nothing") == [] and "No row matches" in shown(page, ".no-match")[0]

    def test_back_and_reload_show_what_the_controls_say(self, page):
        def state():
            values = "return [byId('view').value, ...all('.view:not([hidden]) .filter').map((box) => box.value)]"
            return page.execute_script(values), shown(page, ".scope"), methods(page), shown(page, "th[aria-sort]")

        first = state()
        choose(page, "#view", 1)
        filtered(page, "+ odesa")
        sort_by(page, "ms/frame")
        sort_by(page, "ms/frame")
        second = state()
        assert second[0] == ["person · stride 5 (6 fps)", "+ odesa"] and "stride 5" in second[1][0]
        assert second[2:] == (["odesa + odesa", "auto + odesa"], ["ms/frame"])
        page.refresh()
        assert state() == second
        page.get("about:blank")
        page.back()
        assert state() == second
        page.back()
        assert state() == first

    def test_on_a_phone_no_label_is_cut(self, page):
        resize(page, 360)
        wait_for_charts(page)
        assert page.execute_script("return document.documentElement.scrollWidth") <= 360
        for labels in (".legend li", ".heat th", ".heat td", ".chart text"):
            assert outside(page, labels, "figure") == []
        assert "odesa + hardnet:weights=bundled,half=false" in shown(page, ".legend li")
        page.execute_script("all('.scroll').forEach((table) => (table.scrollLeft = 10000))")
        assert outside(page, ".leaderboard .method", ".scroll") == []

    def test_on_a_laptop_the_advice_and_every_column_are_in_sight(self, page):
        assert outside(page, ".leaderboard :is(th, .mark)", ".scroll") == []
        assert shown(page, ".leaderboard .mark")[:2] == ["adapted", "no camera motion"]
        assert page.execute_script("return document.querySelector('.usage').getBoundingClientRect().bottom") < 800
        explained = shown(page, ".terms b")
        assert all(term in explained for term in shown(page, ".leaderboard :is(th.number, .mark)"))

    def test_two_methods_stand_side_by_side(self, page):
        def ids():
            return shown(page, ".event tr:not(:first-child)")

        assert shown(page, ".side > span.switch") == ["0 switches", "2 switches"]
        assert ids() == ["Aid 1id 1", "Bid 1id 101"] and shown(page, ".pins button") == ["1"]
        choose(page, "#a", 3)
        assert shown(page, ".side > span.switch") == ["7 switches", "2 switches"] and ids()[0] == "Aid 1id 101"
        assert not shown(page, ".event li")
        page.find_element("css selector", ".event summary").click()
        assert shown(page, ".event li") == ["auto + odesa"]
