"""The size of a large report, and the time to write it and to open it in Chromium with every chart drawn.

    python benchmarks/report_size.py [--rows 200] [--out FOLDER]

The rows are variants of DeepSORT on the synthetic demo, each with the histogram and the three controls, all in one
table. With --out, the run is kept and used again.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

from selenium import webdriver

import mottrack
from mottrack.report.leaderboard import Leaderboard
from mottrack.scoring.statistics import rank_rows

DRAWN = """
const done = arguments[0];
const drawn = () => all('.chart').every((chart) => !chart.clientWidth || chart.dataset.width);
const check = () => (drawn() ? done(performance.now()) : setTimeout(check, 5));
check();
"""


def time_to_open(page):
    """Seconds until the page first shows, until it has loaded, and until its last chart is drawn."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless window-size=1280,900 disable-gpu disable-background-networking disable-component-update"
    for flag in [*flags.split(), *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.get(page.absolute().as_uri())
        milliseconds = browser.execute_async_script(DRAWN)
        loaded = browser.execute_script("return performance.getEntriesByType('navigation')[0].loadEventEnd")
        shown = browser.execute_script("return performance.getEntriesByName('first-contentful-paint')[0].startTime")
    return shown / 1000, loaded / 1000, milliseconds / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        if not (out / "leaderboard.json").exists():
            trackers = [f"deepsort:lost_seconds={0.1 * (n + 1):.1f}" for n in range(arguments.rows // 4)]
            mottrack.compare("demo", protocol="classless", trackers=trackers, embedders=["histogram"], out=out)
        board = Leaderboard.load(out)
        start = time.process_time()
        rank_rows(board.rows)
        board.save(out)
        print(f"{len(board)} rows: ranked and written in {time.process_time() - start:.2f} s of CPU time")
        print(f"report.html: {(out / 'report.html').stat().st_size / 1e6:.1f} MB")
        seconds = time_to_open(out / "report.html")
        print("first shown after {:.2f} s, loaded after {:.2f} s, every chart drawn after {:.2f} s".format(*seconds))


if __name__ == "__main__":
    main()
