"""Plugins that fail, processes that die and disks that fill. These tests start real worker processes."""

import errno
import itertools
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import mottrack
from mottrack.errors import MottrackError
from mottrack.pipeline import worker
from mottrack.pipeline.execute import LocalExecutor
from mottrack.pipeline.worker import Call
from mottrack.progress import heartbeat

PLUGINS = Path(__file__).with_name("compare_plugins.py")
DATA = "demo:sequences=1,frames=40,objects=4"
GRID = {"detector": "noisy:seconds=0.005", "trackers": ["deepsort", "byrow"], "embedders": "colour", "controls": False}
FLAGS = [
    "--detector",
    GRID["detector"],
    "--tracker",
    "deepsort",
    "--tracker",
    "byrow",
    "--embedder",
    "colour",
    "--no-controls",
]


def results(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in [*folder.glob("leaderboard.*"), *folder.glob("tracks/*/*")]
    }


def digests(board):
    return {(row["tracker"], row["embedder"], row["post"]): row["tracks_digest"] for row in board if not row["error"]}


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTTRACK_CACHE", str(folder / "cache"))
        mottrack.compare(DATA, **GRID, plugins=PLUGINS, jobs=0, out=folder / "out")
    return results(folder / "out")


def test_with_default_settings_a_faulty_plugin_fails_only_its_own_rows(tmp_path, capfd):
    faults = {
        "raise": "out of order",
        "exit": "SystemExit",
        "nonsense": "one id twice",
        "counts": "finite numbers",
        "crash": "crashed",
        "early-raise": "out of order",
    }
    board = mottrack.compare(
        DATA,
        trackers=[
            "byrow:fault=vandal",
            *(f"byrow:fault={fault}" for fault in faults),
            "byrow:fault=chatty",
            "deepsort",
        ],
        embedders=["colour:fault=nan", "colour:fault=crash", "colour"],
        controls=False,
        plugins=PLUGINS,
        out=tmp_path,
    )
    errors = {row["embedder"] or row["tracker"]: row["error"] for row in board if row["error"]}
    expected = {f"byrow:fault={fault}": message for fault, message in faults.items()}
    expected |= {"colour:fault=nan": "NaN", "colour:fault=crash": "crashed"}
    assert errors.keys() == expected.keys() and all(expected[name] in error for name, error in errors.items())
    assert (
        len(list((tmp_path / "tracks").iterdir())) == 3 and "out of order" in (tmp_path / "leaderboard.md").read_text()
    )
    output = capfd.readouterr()
    assert "hello from a plugin" in output.err and not output.out
    alone = mottrack.compare(
        DATA, trackers=["byrow:fault=chatty", "deepsort"], embedders="colour", controls=False, plugins=PLUGINS, jobs=0
    )
    assert digests(alone).items() < digests(board).items()


def test_a_tracker_s_own_processes_neither_stall_the_run_nor_outlive_it(tmp_path, monkeypatch):
    psutil = pytest.importorskip("psutil")
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "calls"))
    trackers = ["byrow:fault=helper-crash", "byrow:fault=helper"]
    board = mottrack.compare(DATA, trackers=trackers, plugins=PLUGINS, jobs=1)
    assert {row.tracker: "crashed" in (row.error or "") for row in board} == dict(
        zip(trackers, (True, False), strict=True)
    )
    helpers = [int(line.split()[1]) for line in (tmp_path / "calls").read_text().splitlines()]
    assert len(helpers) == 2
    wait_for(lambda: not any(one.pid in helpers and one.status() != "zombie" for one in psutil.process_iter()))


def test_a_stuck_call_is_named_and_then_stopped_but_a_slow_one_is_not(monkeypatch, caplog):
    def slow():
        for _ in range(40):
            time.sleep(0.1)
            heartbeat()
        return "done"

    with LocalExecutor(None, jobs=1) as executor:
        executor.run_in_order([Call("the start", int)])
        monkeypatch.setattr(worker, "_NOTICE_SECONDS", 2)
        executor._workers[0]._timeout = 3
        done, stuck = executor.run_in_order(
            [Call("the slow row", slow), Call("the stuck row", partial(time.sleep, 600))]
        )
    assert done == "done" and "no progress for 3 seconds" in stuck.message
    assert "the stuck row" in caplog.text and "the slow row" not in caplog.text


@pytest.mark.parametrize("fault", ["raise", "crash"])
def test_tracks_survive_a_failure_of_scoring(tmp_path, fault):
    board = mottrack.compare(
        DATA, trackers="byrow", posts=f"spoil:fault={fault}", plugins=PLUGINS, jobs=1, out=tmp_path
    )
    online, failed = next(row for row in board if not row.post), next(row for row in board if row.post)
    assert online.is_scored and "scoring failed" in failed.error and failed.HOTA is None
    assert (tmp_path / failed.tracks / "demo-1.txt").read_bytes() == (
        tmp_path / online.tracks / "demo-1.txt"
    ).read_bytes()


def test_tracks_survive_a_failure_of_the_report(tmp_path, monkeypatch):
    monkeypatch.setattr("mottrack.pipeline.compare.rank_rows", lambda *_: 1 / 0)
    with pytest.raises(MottrackError, match="tracks are in"):
        mottrack.compare(DATA, trackers="sort", jobs=0, out=tmp_path)
    assert (tmp_path / "tracks/sort/demo-1.txt").stat().st_size


def test_a_post_cannot_alter_what_other_rows_see():
    options = {"trackers": ["byrow", "sort"], "plugins": PLUGINS, "jobs": 0}
    board = mottrack.compare(DATA, **options, posts=["vandal", "oneid"])
    assert digests(mottrack.compare(DATA, **options)).items() <= digests(board).items()
    assert all("one id twice in frame" in row["error"] for row in board if row["post"] == "oneid")


def test_a_failing_detector_spares_trackers_that_bring_their_own_boxes():
    board = mottrack.compare(
        DATA,
        detector="noisy:fault=raise",
        trackers=["deepsort", "brightest"],
        embedders="colour",
        plugins=PLUGINS,
        jobs=0,
    )
    assert {(row["tracker"], bool(row["error"])) for row in board} == {("deepsort", True), ("brightest", False)}


def test_after_kill_and_ctrl_c_the_next_run_resumes_with_the_same_bytes(undisturbed, tmp_path, monkeypatch):
    log, out = tmp_path / "calls", tmp_path / "out"
    monkeypatch.setenv("CALL_LOG", str(log))
    command = [
        sys.executable,
        "-m",
        "mottrack",
        "compare",
        DATA,
        *FLAGS,
        "--plugin",
        PLUGINS,
        "--jobs",
        "2",
        "--out",
        out,
    ]
    for stop, frame in ((signal.SIGINT, 3), (signal.SIGKILL, 34)):
        log.write_text("")
        # A shell that runs the tests in the background would hand on an ignored Ctrl-C.
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as run:
            wait_for(lambda frame=frame: f"detect {frame}\n" in log.read_text() or run.poll() is not None)
            os.kill(run.pid, stop)
            assert "Traceback" not in run.stderr.read()  # which ends only when the workers have gone too
        assert run.returncode != 0
    log.write_text("")
    subprocess.run(command, check=True, capture_output=True)
    assert results(out) == undisturbed and "detect 31\n" not in log.read_text()


@pytest.mark.parametrize("writes", [0, 3, 6])
def test_after_a_full_disk_the_next_run_gives_the_same_bytes(undisturbed, tmp_path, monkeypatch, writes):
    count = itertools.count()

    def write_half(path, content, original=Path.write_bytes):
        if next(count) < writes:
            return original(path, content)
        original(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises((MottrackError, OSError), match="No space left"):
        patch.setattr(Path, "write_bytes", write_half)
        mottrack.compare(DATA, **GRID, plugins=PLUGINS, jobs=0, out=tmp_path)
    assert not list(tmp_path.iterdir())
    mottrack.compare(DATA, **GRID, plugins=PLUGINS, jobs=0, out=tmp_path)
    assert results(tmp_path) == undisturbed
