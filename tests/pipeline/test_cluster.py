"""A real Dask scheduler and two worker processes, all bound to 127.0.0.1 and without dashboards."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mottrack
from mottrack.errors import MottrackError

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

PLUGINS = Path(__file__).with_name("compare_plugins.py")
DATA = "demo:sequences=4,frames=10,objects=4"

# Named in a worker's environment, so that one worker sees other code under the same path.
UNEVEN = """
import os, mottrack

class Odd:
    def update(self, boxes, scores, labels=None, embeddings=None): ...

@mottrack.hookimpl
def mottrack_trackers():
    if os.environ.get("WORKER") != "second":
        yield mottrack.Entry("rare", Odd)
    yield mottrack.Entry("dated", Odd, version="0" if os.environ.get("WORKER") == "second" else "1")
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, processes = tmp_path_factory.mktemp("dask"), {}

    def start(name, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", folder / "scheduler.json"]
        environment = {**os.environ, "WORKER": name, "CALL_LOG": str(folder / "calls")}
        processes[name] = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)

    try:
        start("scheduler", "scheduler", "--port", "0")
        for name in ("first", "second"):
            start(name, "worker", "--name", name, "--nthreads", "1", "--no-nanny", "--local-directory", folder)
        with distributed.Client(scheduler_file=folder / "scheduler.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
        yield json.loads((folder / "scheduler.json").read_text())["address"], processes, folder / "calls"
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


@pytest.mark.parametrize(("tracker", "reason"), [("rare", "lacks the tracker 'rare'"), ("dated", "another version")])
def test_a_worker_with_other_plugins_is_refused_by_name(cluster, tmp_path, tracker, reason):
    (tmp_path / "uneven.py").write_text(UNEVEN)
    with pytest.raises(MottrackError, match=f"worker second .*{reason}"):
        mottrack.compare(DATA, trackers=tracker, plugins=tmp_path / "uneven.py", scheduler=cluster[0])


def test_the_leaderboard_is_the_serial_one_although_a_worker_is_killed(cluster, tmp_path):
    address, processes, calls = cluster
    trackers = ["deepsort", "byrow:seconds=0.02", "byrow:seconds=0.021", "byrow:fault=raise"]
    grid = {"trackers": trackers, "embedders": "colour", "controls": False, "plugins": PLUGINS}
    calls.write_text("")
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(mottrack.compare, DATA, **grid, scheduler=address, out=tmp_path / "dask")
        while f"track {processes['second'].pid}" not in calls.read_text():
            assert not run.done(), run.result()
            time.sleep(0.005)
        assert not [one for one in psutil.Process().net_connections() if one.status == psutil.CONN_LISTEN]
        processes["second"].kill()
        run.result()
    shutil.rmtree(os.environ["MOTTRACK_CACHE"])
    mottrack.compare(DATA, **grid, jobs=0, out=tmp_path / "serial")
    assert (tmp_path / "dask/leaderboard.json").read_bytes() == (tmp_path / "serial/leaderboard.json").read_bytes()


def test_a_killed_scheduler_is_one_error_and_no_traceback(cluster, tmp_path):
    address, processes, calls = cluster
    calls.write_text("")
    command = [sys.executable, "-m", "mottrack", "compare", DATA, "--tracker", "byrow:seconds=0.5", "--plugin", PLUGINS]
    with subprocess.Popen(
        [*command, "--scheduler", address, "--out", tmp_path], stderr=subprocess.PIPE, text=True
    ) as run:
        while "track" not in calls.read_text() and run.poll() is None:
            time.sleep(0.01)
        processes["scheduler"].kill()
        said = run.stderr.read()
    assert run.returncode == 1 and "Error: The Dask cluster failed" in said and "Traceback" not in said
