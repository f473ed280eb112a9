"""Grids beyond one data set and installed plugins: sweeps, names, objects, stored vectors, baselines and additions."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mottrack
from mottrack.cli.main import main
from mottrack.data.writing import write_detections, write_tracks
from mottrack.engine import Recipe, Stage, confirm_by_hits, declare_cost
from mottrack.errors import InputError, MottrackError
from mottrack.pipeline import run_folder
from mottrack.plugin.spec import expand_sweeps

PLUGINS = Path(__file__).with_name("compare_plugins.py")
DATA, OTHER = "demo:sequences=1,frames=20,objects=6", "demo:sequences=1,frames=16,objects=7,seed=3"


def compare(data=DATA, **options):
    return mottrack.compare(data, **{"jobs": 0, **options})


def pooled(board):
    return [row for row in board if row.class_name not in ("person", "car", "class-averaged")]


def tracks(board):
    return [row.tracks_digest for row in pooled(board)]


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("spec", "is_sum", "expected"),
    [
        ("a:x=1|2,y=3", False, ["a:x=1,y=3", "a:x=2,y=3"]),
        ("a:x=1|2,y=3|4", False, ["a:x=1,y=3", "a:x=1,y=4", "a:x=2,y=3", "a:x=2,y=4"]),
        ("a:classes=car+bus|ignore", False, ["a:classes=car+bus", "a:classes=ignore"]),
        ("iou:limit=1e+0|2+0.5*cosine", True, ["iou:limit=1e+0+0.5*cosine", "iou:limit=2+0.5*cosine"]),
        ("a:weights=odd|name.pth", False, ["a:weights=odd|name.pth"]),
    ],
)
def test_sweeps_are_spelt_out(spec, is_sum, expected, tmp_path):
    (tmp_path / "odd|name.pth").touch()
    assert [text for text, _ in expand_sweeps(spec, is_sum, tmp_path)] == expected


def test_a_sweep_keeps_its_order_and_is_repeated_from_its_file(tmp_path):
    values = ["0.99", "0.3", "0.9"]
    board = compare(trackers=["bytetrack:high_score=" + "|".join(values)], out=tmp_path / "a")
    assert [row.sweep["value"] for row in pooled(board)] == values
    assert pooled(board)[0].HOTA < pooled(board)[1].HOTA and "Use bytetrack:high_score=0.3" in board.findings()[0]
    assert tracks(board)[1] == tracks(compare(trackers="bytetrack:high_score=0.3"))[0]
    assert compare(tmp_path / "a/repeat.toml", out=tmp_path / "b").to_json() == board.to_json()


def test_data_sets_and_detectors_are_ranked_apart_and_equal_their_own_runs(tmp_path):
    detectors = ["oracle", "oracle:seed=1|2"]
    board = compare(
        {"one": DATA, "two": {"path": OTHER, "split": "val-half"}},
        detector=detectors,
        trackers=["sort", "ocsort"],
        out=tmp_path / "a",
    )
    rows = {(row.dataset, row.detector, row.tracker): row for row in pooled(board)}
    assert len(rows) == len({row.tracks for row in rows.values()}) == 12
    assert all((tmp_path / "a" / row.tracks / "demo-1.txt").is_file() for row in rows.values())
    (alone,) = pooled(compare(OTHER, split="val-half", detector="oracle:seed=2", trackers="sort"))
    row, other = rows["two", "oracle:seed=2", "sort"], rows["two", "oracle", "sort"]
    assert (row.HOTA, row.HOTA_interval) == (alone.HOTA, alone.HOTA_interval)
    assert row.detector_differences["oracle"]["difference"] == row.HOTA - other.HOTA
    assert rows["one", "oracle", "sort"].ranking != other.ranking
    again = compare(tmp_path / "a/repeat.toml", out=tmp_path / "b")
    assert [(row.id, row.HOTA) for row in again] == [(row.id, row.HOTA) for row in board]
    assert len(mottrack.merge_runs(tmp_path / "a")) == len(board)


def test_each_data_set_takes_the_folders_of_detections_that_are_its_own(tmp_path):
    for name, data in (("left", DATA), ("right", OTHER)):
        (sequence,) = mottrack.open_data(data)
        write_tracks(tmp_path / name / f"{name}.txt", sequence, sequence.truth())
        write_detections(tmp_path / f"{name}-boxes/{name}.txt", sequence, sequence.public())
    folders = ["--detections", tmp_path / "left-boxes", "--detections", tmp_path / "right-boxes"]
    data = [tmp_path / name / f"{name}.txt" for name in ("left", "right")]
    result = cli(
        "compare",
        *data,
        *folders,
        "--tracker",
        "sort",
        "--jobs",
        0,
        "--json",
        "--out",
        tmp_path / "run",
        "--protocol",
        "classless",
    )
    assert {row["dataset"] for row in json.loads(result.stdout)["rows"]} == {"left.txt", "right.txt"}


@pytest.mark.parametrize("jobs", [0, 2])
def test_objects_run_under_the_user_s_names_and_equal_their_plugins(jobs):
    class ByRow:
        def update(self, boxes, scores, labels=None, embeddings=None):
            return mottrack.Tracked(np.arange(len(boxes)) + 1, boxes, np.arange(len(boxes)))

    recipe = Recipe(stages=(Stage(lambda pairs: 1 - pairs.iou, limit=0.7),), lifecycle=confirm_by_hits(1, 1.0))
    named = {"Ours: v2 (class)": ByRow, "instance": ByRow(), "a/b": recipe, "Byte": "bytetrack", "sort": "ocsort"}
    board = compare(trackers=named, jobs=jobs)
    found = {row.tracker: row.tracks_digest for row in pooled(board)}
    plain = {
        row.tracker: row.tracks_digest for row in compare(trackers=["byrow", "bytetrack", "ocsort"], plugins=PLUGINS)
    }
    assert (
        found.keys() == named.keys()
        and found["a/b"]
        and found["instance"] == found["Ours: v2 (class)"] == plain["byrow"]
    )
    assert (found["Byte"], found["sort"]) == (plain["bytetrack"], plain["ocsort"])
    records = {one["spec"]: one for one in board.run["components"]}
    assert records["Byte"]["stands_for"] == "bytetrack" and records["instance"]["runnable"] is False


def test_a_cost_function_and_a_named_sum_equal_their_specs():
    costs = {"mine + more": declare_cost(limit=0.7)(lambda pairs: 1 - pairs.iou), "sum": "0.5*iou+0.5*giou"}
    found = {row.cost: row.tracks_digest for row in compare(trackers="sort", costs=costs)}
    assert [found[name] for name in costs] == [
        tracks(compare(trackers="sort", costs=spec))[0] for spec in ("iou", costs["sum"])
    ]


def test_a_torch_module_is_an_embedder_and_new_weights_are_never_served_old_vectors():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 4, 16))
    network.input_size = (8, 4)
    grid = {"trackers": "odesa", "embedders": {"mine": network}, "controls": False, "device": "cpu"}
    before = pooled(compare(**grid))[0]
    network[1].weight.data[2:] = network[1].bias.data[2:] = 0
    after = pooled(compare(**grid))[0]
    assert before.embedder == "mine" and before.HOTA > after.HOTA and network.training


@pytest.fixture
def stored(tmp_path):
    """A sequence whose detections' file is in no order, and the vectors that `detect` writes for it."""
    (sequence,) = mottrack.open_data(DATA)
    write_detections(tmp_path / "boxes/demo-1.txt", sequence, sequence.public())
    lines = (tmp_path / "boxes/demo-1.txt").read_text().splitlines(keepends=True)
    (tmp_path / "boxes/demo-1.txt").write_text("".join(np.random.default_rng(0).permutation(lines)))
    assert (
        cli(
            "detect", DATA, "--detections", tmp_path / "boxes", "--embedder", "histogram", "--out", tmp_path / "vectors"
        ).exit_code
        == 0
    )
    return {"detections": tmp_path / "boxes", "trackers": "odesa", "controls": False}, tmp_path / "vectors"


def test_stored_vectors_give_the_tracks_of_the_embedder_that_wrote_them(stored):
    grid, folder = stored
    grid |= {"split": "val-half", "strides": [1, 2], "dropouts": [0, 0.3]}
    blind = [replace(one, pictures=None) for one in mottrack.open_data(DATA)]
    expected = tracks(compare(**grid, embedders="histogram"))
    assert tracks(compare(blind, **grid, embedders=f"files:path={folder}")) == expected
    lines = np.loadtxt(grid["detections"] / "demo-1.txt", delimiter=",")
    by_frame = np.argsort(lines[:, 0], kind="stable")
    np.save(folder / "demo-1.npy", np.hstack([lines, np.load(folder / "demo-1.npy")])[by_frame])  # as deep_sort does
    assert tracks(compare(blind, **grid, embedders=f"files:path={folder}")) == expected


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda table: table[1:], r"demo-1.npy has \d+ rows, and demo-1 has"),
        (lambda table: table * np.nan, "row 1: NaN"),
        (np.ravel, "shape"),
    ],
)
def test_stored_vectors_that_do_not_fit_are_refused_by_name(stored, damage, message):
    grid, folder = stored
    np.save(folder / "demo-1.npy", damage(np.load(folder / "demo-1.npy")))
    with pytest.raises(InputError, match=message):
        compare(**grid, embedders=f"files:path={folder}")


def test_a_baseline_gives_paired_differences_and_a_gate_for_ci(tmp_path):
    grid = [
        "compare",
        DATA,
        "--tracker",
        "bytetrack",
        "--tracker",
        "bytetrack:high_score=0.99",
        "--jobs",
        0,
        "--out",
        tmp_path,
    ]
    result = cli(*grid, "--baseline", "bytetrack", "--fail-below", 1, "--json")
    base, weak = (row for row in json.loads(result.stdout)["rows"] if row["class"] == "detection-averaged")
    assert result.exit_code == 1 and "behind the baseline" in result.stderr and base["baseline_difference"] == 0
    assert weak["baseline_difference_interval"] == weak["HOTA_difference_interval"]
    assert cli(*grid, "--baseline", "bytetrack:high_score=0.99", "--fail-below", 1).exit_code == 0
    assert "names no rows" in cli(*grid, "--baseline", "bytetrak").stderr


def test_adding_runs_only_what_is_new_or_has_changed(tmp_path, monkeypatch):
    plugin, out = Path(shutil.copy(PLUGINS, tmp_path)), tmp_path / "run"
    ran = []
    monkeypatch.setattr(
        "mottrack.pipeline.job.Job.__call__", lambda job: ran.append(job.method.tracker) or job.finish(*job.track())
    )
    many = ["sort:min_iou=" + "|".join(f"0.{n:02}" for n in range(10, 59)), "byrow"]
    first = compare(trackers=many, plugins=plugin, out=out, baseline="byrow")
    kept, ran[:] = files(out / "tracks"), []
    board = compare(trackers=[*many, "ocsort"], plugins=plugin, out=out, add=True)
    assert ran == ["ocsort"] and len(pooled(first)) == 50 and kept.items() < files(out / "tracks").items()
    together = compare(trackers=[*many, "ocsort"], plugins=plugin, baseline="byrow")
    keys = ("id", "HOTA", "rank", "HOTA_difference_interval", "baseline_difference")
    assert [[row[key] for key in keys] for row in mottrack.Leaderboard.load(out)] == [
        [row[key] for key in keys] for row in together
    ]
    plugin.write_text(plugin.read_text().replace("+ 1, boxes, rows", "+ 1, boxes + 3, rows"))
    ran.clear()
    edited = compare(trackers=["byrow", "ocsort"], plugins=plugin, out=out, add=True)
    assert ran == ["byrow"] and len(edited) == len(board) and kept.items() < files(out / "tracks").items()
    assert len(compare(OTHER, trackers="ocsort", out=out, add=True)) == len(board) + 4


def test_a_failed_or_interrupted_addition_leaves_the_board_as_it_was(tmp_path, monkeypatch):
    compare(trackers="sort", out=tmp_path)
    before = files(tmp_path)
    with pytest.raises(MottrackError, match="stays as it was"):
        compare(trackers=["ocsort", "byrow:fault=raise"], plugins=PLUGINS, out=tmp_path, add=True)
    assert files(tmp_path) == before
    for allowed in (0, 3, 9):
        moves = iter(range(allowed))

        def move(*paths, moves=moves, original=run_folder._move):
            if next(moves, None) is None:
                raise KeyboardInterrupt
            original(*paths)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(run_folder, "_move", move)
            compare(trackers="ocsort", out=tmp_path, add=True)
        assert files(tmp_path) == before


def test_the_record_holds_a_plugin_s_commit_and_the_versions_of_what_it_imports(tmp_path):
    plugin = Path(shutil.copy(PLUGINS, tmp_path))

    def git(*arguments):
        return subprocess.check_output(
            ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments], text=True
        )

    def record():
        return compare(trackers="byrow", plugins=plugin).run["components"][0]

    git("init", "-q")
    assert record()["commit"] is None and record()["imports"]["numpy"] == np.__version__
    git("add", plugin.name)
    git("commit", "-qm", "Add the plugin")
    assert record()["commit"] == git("rev-parse", "HEAD").strip()
    plugin.write_text(plugin.read_text() + "\n")
    assert record()["commit"].endswith("-dirty")
