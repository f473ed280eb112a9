import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mottrack
from mottrack.api import label_fingerprints
from mottrack.cli.main import main
from mottrack.data.writing import write_detections
from mottrack.errors import InputError
from mottrack.plugin.datasets import open_data

PLUGINS = Path(__file__).with_name("compare_plugins.py")
DATA = "demo:sequences=2,frames=12,objects=5"


def compare(data=DATA, **options):
    return mottrack.compare(data, **{"plugins": [PLUGINS], "jobs": 0, **options})


def headline(board):
    return {row["id"]: row for row in board if row["class"] not in ("person", "car", "class-averaged")}


def files(folder):
    timed = ("run.json", "report.html")
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name not in timed}


@pytest.fixture
def calls(tmp_path, monkeypatch):
    log = tmp_path / "calls"
    log.touch()
    monkeypatch.setenv("CALL_LOG", str(log))
    return log


def test_the_grid_and_its_groups():
    board = compare(trackers=["odesa", "sort"], embedders=["colour", "histogram"], strides=[1, 2])
    rows = headline(board)
    embedders = ["colour", "histogram", "control:none", "control:random", "control:identity"]
    methods = [("sort", None), *(("odesa", embedder) for embedder in embedders)]
    assert {(row["tracker"], row["embedder"], row["stride"]) for row in rows.values()} == {
        (*method, stride) for method in methods for stride in (1, 2)
    }
    assert "sort uses no embeddings, so it ran once." in board.notes()
    assert len({(row["stride"], row["group"], row["detections"]) for row in rows.values()}) == 2
    assert all((row["rank"] is None) == bool(row["control"]) for row in rows.values())
    assert rows["odesa@control=identity"]["AssA"] > rows["odesa@control=random"]["AssA"]


def test_scores_are_those_of_the_written_files(tmp_path):
    board = compare(trackers="sort", posts="interpolate+smooth", stride=2, split="val-half", out=tmp_path)
    stored = json.loads((tmp_path / "leaderboard.json").read_text())
    assert stored["format"] == 1 and len(stored["rows"]) == len(board)
    for row in headline(stored["rows"]).values():
        rescored = mottrack.score(DATA, tmp_path / row["tracks"], stride=2, split="val-half")
        (again,) = (line for line in rescored if line["class"] == row["class"])
        assert [again[key] for key in ("HOTA", "MOTA", "IDF1", "IDSW")] == [
            row[key] for key in ("HOTA", "MOTA", "IDF1", "IDSW")
        ]
    online, offline = sorted(headline(board).values(), key=lambda row: row["offline"])
    assert (online["offline"], offline["offline"]) == (False, True)
    assert online["group"] != offline["group"] and online["rank"] == offline["rank"] == 1


def test_a_run_is_repeated_from_its_record_in_another_directory(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("w.bin").write_text("weights")
    options = {"trackers": "deepsort:min_hits=1", "embedders": "colour:weights=w.bin", "dropouts": 0.2, "seed": 3}
    board = compare(**options, controls=False, out="first")
    (tracker,) = (one for one in board.run["components"] if one["kind"] == "tracker")
    assert len(tracker["options"]) > 2 and "trackeval" in board.run["versions"]
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setenv("MOTTRACK_CACHE", str(tmp_path / "other cache"))
    mottrack.compare(tmp_path / "first/repeat.toml", out=tmp_path / "second", jobs=0)
    assert files(tmp_path / "first") == files(tmp_path / "second")
    assert "differs" not in caplog.text
    (tmp_path / "w.bin").write_text("other weights")
    mottrack.compare(tmp_path / "first/repeat.toml", jobs=0)
    assert "the weights of colour:weights=w.bin" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trackers": ["deepsort", "sort:min_hist=1"]}, "Did you mean 'min_hits'"),
        ({"trackers": ["deepsort", "byrow"], "costs": "iou"}, "not a recipe"),
        ({"costs": "iuo"}, "Did you mean 'iou'"),
        ({"posts": "interpolate+smoth"}, "Did you mean 'smooth'"),
        ({"public_filter": "centre"}, "Did you mean 'center'"),
        ({"embedders": ["colour", "osnet:weights=missing.pth"]}, "missing.pth"),
        ({"embeder": "colour"}, "Did you mean 'embedders'"),
        ({"strides": [1, 0]}, "from 1"),
        ({"device": "gpu"}, "no device"),
        ({"detections": "somewhere"}, "somewhere"),
    ],
)
def test_every_option_is_checked_before_any_work(options, message, calls, tmp_path):
    with pytest.raises(InputError, match=message):
        compare(**{"trackers": "deepsort", "embedders": "colour", "detector": "noisy", **options}, out=tmp_path / "a/b")
    assert not calls.read_text() and not (tmp_path / "a").exists()


def test_protocols_are_labelled_and_ranked_apart(tmp_path):
    own = headline(compare(trackers=["sort", "brightest"], public_filters=["none", "iou"]))
    assert {name: row["protocol"] for name, row in own.items()} == {
        "sort": "public", "sort@filter=iou": "public", "brightest": "private", "brightest@filter=iou": "gated:iou",
    }  # fmt: skip
    assert own["brightest"]["detections"] is None and len({row["group"] for row in own.values()}) == 3
    for sequence in open_data(DATA):
        stray = sequence.public().boxes + 300 * (np.arange(len(sequence.public())) % 5 == 0)[:, None]
        write_detections(tmp_path / sequence.file_name, sequence, replace(sequence.public(), boxes=stray))
    given = headline(compare(trackers="sort", detections=tmp_path, public_filters=["none", "center"]))
    assert (given["sort"]["protocol"], given["sort@filter=center"]["protocol"]) == ("private", "gated:center")
    counts = given["sort@filter=center"]["counts"]
    assert counts["births_admitted"] > 0 and counts["births_refused"] > 0
    assert compare(trackers="sort", public_filters="iou", jitters=0.1)[0].protocol == "gated:iou"
    assert compare(trackers="sort", detector="refiner")[0]["protocol"] == "refined"


def test_warps_reach_the_trackers_that_accept_them():
    rows = headline(compare(trackers=["warpreader", "byrow"], strides=[1, 2]))
    assert (rows["warpreader"]["camera"], rows["byrow"]["camera"]) == ("flow", None)
    assert (rows["warpreader"]["counts"]["warps"], rows["warpreader@stride=2"]["counts"]["warps"]) == (24, 12)
    assert rows["warpreader"]["counts"]["travel"] > 1
    assert compare(trackers="warpreader", camera="none")[0]["counts"]["warps"] == 0


def test_degraded_detections_are_shared_seeded_and_ranked_apart():
    def run(seed):
        return headline(compare(trackers=["sort", "byrow"], dropouts=[0, 0.5], jitters=[0, 0.2], seed=seed))

    rows, again, other = run(0), run(0), run(1)
    assert len(rows) == 8 and len({row["detections"] for row in rows.values()}) == 4
    assert rows["byrow@dropout=0.5"]["FN"] > rows["byrow"]["FN"]
    assert rows["byrow@jitter=0.2"]["LocA"] < rows["byrow"]["LocA"]
    assert rows == again
    assert [name for name in sorted(rows) if rows[name]["detections"] == other[name]["detections"]] == ["byrow", "sort"]


@pytest.mark.parametrize(("scale", "notes"), [(1, 0), (50, 1)])
def test_scores_that_are_not_probabilities_are_noted_once(scale, notes):
    sequences = [
        replace(one, public_source=replace(one.public(), scores=one.public().scores * scale)) for one in open_data(DATA)
    ]
    board = compare(sequences, trackers=["bytetrack", "sort"], strides=[1, 5])
    assert sum("assume 0 to 1" in note for note in board.notes()) == notes


def test_the_notes_tell_of_thresholds_and_identical_tracks():
    sequences = [
        replace(one, public_source=replace(one.public(), scores=one.public().scores - 1)) for one in open_data(DATA)
    ]
    low = min(one.public().scores.min() for one in sequences)
    assert f"discards 100% of the detections, whose scores run from {low:.3g}" in " ".join(
        compare(sequences, trackers="bytetrack").notes()
    )
    twins = compare(trackers="deepsort", embedders=["colour:tag=a", "colour:tag=b"], controls=False)
    assert any(note.startswith("Identical tracks") for note in twins.notes())
    assert {row["rank"] for row in twins} == {1}


def test_weights_adapted_on_the_scored_footage_are_marked():
    half = open_data(DATA, split="train-half")[1].pictures.digest
    options = {"trackers": "deepsort", "embedders": [f"adapted:tag={half}", "colour"], "controls": False}
    marked = {
        split: [row["embedder"] for row in headline(compare(**options, split=split)).values() if row["adapted"]]
        for split in ("all", "val-half")
    }
    assert marked == {"all": [f"adapted:tag={half}"], "val-half": []}


@pytest.mark.parametrize(
    ("trained", "scored", "marked"), [("all", "val-half", True), ("train-half", "val-half", False)]
)
def test_weights_are_marked_by_the_content_of_the_labels_and_not_by_a_name(monkeypatch, trained, scored, marked):
    seen, other = open_data("demo:sequences=2,frames=40,objects=5")
    monkeypatch.setenv("FOOTAGE", " ".join(label_fingerprints(seen.part(trained))))
    grid = {"trackers": ["schooled", "looker"], "embedders": "colour", "split": scored}
    board = compare([replace(seen, name="renamed")], **grid)
    assert {row.tracker for row in board if row.adapted} == ({"schooled"} if marked else set())
    assert all(row.adapted_components == [{"kind": "tracker", "spec": "schooled"}] for row in board if row.adapted)
    assert not any(row.adapted for row in compare([replace(other, name=seen.name)], **grid))


def test_the_control_without_appearance_is_the_run_without_an_embedder():
    for tracker in ("looker", "botsort", "auto"):
        (plain,) = headline(compare(trackers=tracker)).values()
        (control,) = headline(compare(trackers=tracker, embedders="control:none", controls=False)).values()
        assert control.tracks_digest == plain.tracks_digest


def test_camera_motion_is_used_on_every_sequence_or_on_none():
    with_pictures, other = open_data(DATA)
    board = compare([with_pictures, replace(other, pictures=None)], trackers=["warpreader", "botsort", "sort"])
    rows = headline(board)
    assert (rows["warpreader"].counts["warps"], rows["warpreader"].camera) == (0, None)
    assert {name: row.ran_without for name, row in rows.items()} == {
        "warpreader": ["warp"], "botsort": ["embeddings", "warp"], "sort": None,
    }  # fmt: skip
    assert any(note.startswith("warpreader and botsort ran without") and "demo-2" in note for note in board.notes())


def test_every_kind_of_plugin_is_given_the_data_s_rate_and_classes(calls):
    grid = {"detector": "told", "embedders": "told", "posts": "told", "public_filters": "told"}
    compare(trackers="deepsort", controls=False, fps=7, **grid)
    told = {line for line in calls.read_text().splitlines() if line.startswith("told")}
    assert told == {f"told {kind} 7 2" for kind in ("detector", "embedder", "post", "filter")}


def test_without_ground_truth_it_tracks_and_gives_no_hota(tmp_path):
    labelled = open_data(DATA)
    unlabelled = [replace(one, truth_source=None) for one in labelled]
    board = compare(unlabelled, trackers="deepsort", embedders="colour", out=tmp_path)
    assert [row["embedder"] for row in board] == ["colour", "control:none", "control:random"]
    assert all(row["HOTA"] is None for row in board) and [row["rank"] for row in board] == [1, None, None]
    assert (tmp_path / board[0]["tracks"] / "demo-2.txt").stat().st_size
    assert any("cannot credit an embedder" in note for note in board.notes())
    mixed = compare([labelled[0], unlabelled[1]], trackers="sort")
    assert mixed[0].estimate is None
    assert list(mixed[0]["sequences"]) == ["demo-1"] and "lack of ground truth: demo-2." in " ".join(mixed.notes())


def test_without_pictures_the_defaults_use_boxes_alone():
    sequences = [replace(one, pictures=None) for one in open_data(DATA)]
    board = compare(sequences)
    assert len(headline(board)) > 1 and all(row["embedder"] is None and row["HOTA"] for row in board)
    with pytest.raises(InputError, match="needs pictures"):
        compare(sequences, trackers="deepsort")


def test_renaming_a_sequence_changes_nothing():
    sequences = open_data(DATA)
    renamed = [replace(one, name=name) for one, name in zip(sequences[::-1], ("<b>/x", "=y"), strict=True)]
    options = {"trackers": "deepsort", "embedders": "control:random", "controls": False, "jitters": 0.05}
    before, after = (compare(data, **options)[0] for data in (sequences, renamed))
    assert (before["group"], before["tracks_digest"]) == (after["group"], after["tracks_digest"])


def test_an_edited_tracker_is_never_answered_from_the_cache(tmp_path):
    plugin = Path(shutil.copy(PLUGINS, tmp_path))
    before = compare(trackers="byrow", plugins=plugin)[0]
    plugin.write_text(plugin.read_text().replace("+ 1, boxes, rows", "+ 1, boxes + 9, rows"))
    assert compare(trackers="byrow", plugins=plugin)[0]["HOTA"] < before["HOTA"]


def test_tuning_marks_its_rows():
    (row,) = headline(compare(trackers="sort", tune=2)).values()
    assert row["tuned"]["spec"].startswith("sort") and row["HOTA"] > 0


def test_the_command_writes_a_report_and_fails_if_a_row_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("grid.toml").write_text(f'data = "{DATA}"\ntracker = ["sort", "byrow:fault=raise"]\nstride = 3\njobs = 0')
    result = CliRunner().invoke(main, ["compare", "grid.toml", "--plugin", str(PLUGINS), "--stride", "2"])
    assert result.exit_code == 1 and "1 of 2 rows failed" in result.stderr and "sort" in result.stdout
    assert "out of order" in Path("runs/grid/report.html").read_text()
    assert [path.name for path in Path("runs/grid/tracks").iterdir()] == ["sort@stride=2"]


def test_a_cached_or_box_only_run_never_imports_torch():
    options = {"trackers": ["odesa", "bytetrack"], "embedders": "odesa", "controls": False, "jobs": 0}
    mottrack.compare(DATA, **options)
    script = f"import sys, mottrack; assert mottrack.compare({DATA!r}, **{options})[0]['HOTA']; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert "numpy" in modules and not {"torch", "onnxruntime"} & set(modules)


def test_real_detections_and_pictures(shared, tmp_path):
    board = compare(
        shared / "data/MOT15/train",
        sequences="TUD-Campus",
        detections=shared / "data/detections/MOT15-frcnn",
        trackers=["bytetrack", "odesa"],
        embedders="histogram",
        out=tmp_path,
    )
    scores = {row["id"]: row["HOTA"] for row in board}
    assert min(scores["bytetrack"], scores["odesa+histogram"]) > max(40, scores["odesa@control=random"])


def test_by_default_every_embedder_runs_under_auto_and_odesa_and_auto_also_runs_without():
    rows = [row for row in headline(compare("demo:sequences=1,frames=8")).values() if not row.control]
    embedders = {tracker: {row.embedder for row in rows if row.tracker == tracker} for tracker in ("auto", "odesa")}
    assert "odesa:weights=plus" in embedders["odesa"] and embedders["auto"] == {None, *embedders["odesa"]}
    assert [row.embedder for row in headline(compare(trackers="auto")).values()] == [None]
