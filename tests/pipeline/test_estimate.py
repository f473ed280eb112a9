"""Ranking, tuning and inspecting without labels, and the way from there to a few labels."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import mottrack
from mottrack.cli.main import main
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.data.writing import mot_lines
from mottrack.digests import digest
from mottrack.pipeline import search
from mottrack.pipeline.estimate import make_references, measure_agreement, row_figures, sure_tracklets, track_offline
from mottrack.pipeline.extract import Inputs
from mottrack.pipeline.stretches import find_stretches
from mottrack.report.leaderboard import Leaderboard
from mottrack.scoring.matcher import Scorer

FRAMES, OBJECTS = 120, 8
FORGETFUL = "bytetrack:lost_seconds=0.01"


def walkers(name="walk", seed=0, score=0.9, frames=FRAMES):
    """Objects in lanes of their own. Each is missed now and then for three frames."""
    random = np.random.default_rng(seed)
    times, ids = (axis.ravel() for axis in np.indices((frames, OBJECTS)))
    boxes = np.outer(ids * 70, [0, 1, 0, 1]) + np.outer(times + 10, [1, 0, 1, 0]) + np.array([0, 10, 30, 60])
    seen = (times + 3 * ids + seed) % 30 < 27
    noisy = boxes + random.normal(0, 0.5, boxes.shape)
    detections = BoxTable.from_rows(frames, times, noisy, score * random.uniform(0.95, 1, len(ids))).select(seen)
    truth = BoxTable.from_rows(frames, times, boxes, ids=ids + 1)
    return Sequence(name, frames, 10, truth_source=truth, public_source=detections)


def unlabelled(*arguments, **options):
    return replace(walkers(*arguments, **options), truth_source=None)


def compare(data, trackers, **options):
    return mottrack.compare(data, trackers=trackers, jobs=0, **options)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_rows_are_ranked_as_the_labels_would_and_never_given_hota(tmp_path):
    trackers = [FORGETFUL, "bytetrack", "bytetrack:lost_seconds=2"]
    board, labelled = compare([unlabelled()], trackers, out=tmp_path), compare([walkers()], trackers)
    assert [(row.tracker, row.rank) for row in board] == [(row.tracker, row.rank) for row in labelled]
    assert [row.rank for row in board] == [1, 1, 3]
    saved = json.loads((tmp_path / "leaderboard.json").read_text())["rows"]
    assert all(row["HOTA"] is None and 0 < row["estimate"] < 100 for row in saved)
    assert (board[0].track_count, board[0].fragments) == (OBJECTS, 0) and board[0].median_track_seconds > 11
    assert board[2].track_count > 4 * OBJECTS and board[2].fragments > 0
    assert "without labels, this footage cannot tell it from" in board.findings()[1]
    assert all(word in str(board) for word in ("Estimate", "Fragments", "ms/frame", "vs leader"))
    assert Leaderboard.load(tmp_path).rows == board.rows
    assert all(row.estimate is None for row in labelled)


def test_an_estimate_depends_on_no_other_row():
    (alone,) = compare([unlabelled()], ["bytetrack"])
    crowded = compare([unlabelled()], {"auto": FORGETFUL, "cbiou": "sort", "it": "bytetrack"}, strides=[1, 2])
    (same,) = [row for row in crowded if (row.tracker, row.stride) == ("it", 1)]
    assert same.estimate == alone.estimate


def test_damage_is_judged_by_references_that_did_not_suffer_it():
    clean, damaged = sorted(compare([unlabelled()], ["bytetrack"], dropouts=[0, 0.4]), key=lambda row: row.dropout)
    assert damaged.estimate < clean.estimate - 20


def test_the_estimate_is_the_mean_hota_against_all_but_the_closest_reference():
    sequence = unlabelled()
    references = make_references(Inputs(sequence, sequence.public()))
    own = references[0]
    scores = [Scorer(replace(sequence, truth_source=one)).counts(own)["object"].hota for one in references]
    assert scores[0] == pytest.approx(100) and max(scores[1:]) < 100
    assert row_figures([measure_agreement(sequence, references, own)])["estimate"] == pytest.approx(np.mean(scores[1:]))


@pytest.mark.parametrize("score", [0.9, 0.3, 8.0])
def test_references_follow_the_objects_on_any_scale_of_scores(score):
    sequence = walkers(score=score)
    for reference in make_references(Inputs(sequence, sequence.public())):
        assert Scorer(sequence).counts(reference)["object"].hota > 80


def test_references_ignore_what_only_some_rows_ask_for():
    bare = Inputs(unlabelled(), unlabelled().public())
    watched = replace(bare, cuts=np.arange(FRAMES) == 50, warps=np.tile(2 * np.eye(2, 3), (FRAMES, 1, 1)))
    assert digest(*make_references(watched)) == digest(*make_references(bare))


def test_backward_tracks_point_at_their_detections():
    sequence = unlabelled()
    tracks = track_offline(Inputs(sequence, sequence.public()), "sort", backwards=True)
    assert len(tracks) and np.array_equal(sequence.public().frames[tracks.extra["rows"]], tracks.frames)


def test_a_box_of_another_class_does_not_agree():
    sequence = walkers()
    truth = sequence.truth()
    for label, estimate in ((1, 100), (2, 0)):
        agreement = measure_agreement(sequence, (truth, truth), replace(truth, labels=truth.labels * label))
        assert row_figures([agreement])["estimate"] == pytest.approx(estimate)


def test_no_detections_give_no_estimate(tmp_path):
    empty = Sequence("empty", 5, public_source=BoxTable.from_rows(5, [], []))
    board = compare([empty], ["sort", "bytetrack"], out=tmp_path)
    assert [(row.estimate, row.rank, row.track_count, row.error) for row in board] == [(None, None, 0, None)] * 2
    assert compare([empty, unlabelled()], ["bytetrack"])[0].estimate > 50


def test_a_tracker_that_starts_no_track_is_pointed_out():
    notes = " ".join(compare([walkers(score=0.3)], ["bytetrack", "sort"]).notes())
    assert "bytetrack tracked 0 boxes from 864 detections" in notes and "sort tracked" not in notes


def test_one_object_cannot_separate_rows():
    sequence = unlabelled()
    alone = replace(sequence, public_source=sequence.public().select(sequence.public().boxes[:, 1] < 50))
    assert [row.rank for row in compare([alone], ["bytetrack", FORGETFUL])] == [1, 1]


@pytest.mark.parametrize("count", [1, 2])
def test_tuning_without_labels_finds_the_detector_s_scale(count):
    scenes = [walkers(f"walk-{seed}", seed, score=0.5) for seed in range(count)]
    pinned = "bytetrack:low_score=0.1,limit=0.9,lost_seconds=1"
    (row,) = mottrack.tune([replace(one, truth_source=None) for one in scenes], {"ours": pinned}, 10, jobs=0)
    assert row.HOTA is None and row.estimate > row.tuned["untuned_estimate"] + 50
    assert compare(scenes, [row.tuned["spec"]])[0].HOTA > 70


def test_tuning_keeps_the_defaults_for_a_gain_too_small_to_believe(monkeypatch):
    monkeypatch.setattr(search.Objective, "__call__", lambda _, options: 50.9 if options else 50.0)
    (row,) = mottrack.tune([unlabelled()], "bytetrack", 2, jobs=0)
    assert row.tuned["spec"] == "bytetrack"


def test_sure_tracklets_hold_one_object_each():
    sequence = unlabelled()
    tracklets = sure_tracklets(sequence, sequence.public())
    lanes = (tracklets.boxes[:, 1] // 70).astype(int)
    assert len(set(zip(tracklets.ids, lanes, strict=True))) == len(set(tracklets.ids)) <= 2 * OBJECTS
    assert len(tracklets) > 0.9 * len(sequence.public())


def test_the_stretch_with_a_swap_is_worth_labelling():
    sequence = walkers(frames=200)
    truth = sequence.truth()
    swapped = replace(truth, ids=np.where((truth.frames >= 125) & (truth.ids <= 2), 3 - truth.ids, truth.ids))
    (stretch,) = find_stretches({sequence: [truth, swapped]}, ["a", "b"])
    assert (stretch["first_frame"], stretch["last_frame"], stretch["disagreement"]) == (101, 150, 12.5)
    assert find_stretches({sequence: [truth, truth]}, ["a", "b"]) == []


@pytest.fixture(params=["folder", "text", "csv"])
def data(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    boxes = walkers().public()
    text = mot_lines(boxes.frames + 1, -1, boxes.boxes, boxes.scores)
    if request.param == "csv":
        lines = (",".join([cells[0], *cells[2:7], "cow"]) for cells in (line.split(",") for line in text.splitlines()))
        (tmp_path / "walk.csv").write_text("\n".join(["frame,left,top,width,height,score,class", *lines]))
        return "walk.csv"
    if request.param == "text":
        (tmp_path / "walk.txt").write_text(text)
        return "walk.txt"
    (tmp_path / "walk/det").mkdir(parents=True)
    (tmp_path / "walk/det/det.txt").write_text(text)
    (tmp_path / "walk/seqinfo.ini").write_text(f"[Sequence]\nname=walk\nframeRate=10\nseqLength={FRAMES}\n")
    return "walk"


def test_the_printed_commands_lead_from_no_labels_to_scores_on_a_stretch(data, tmp_path):
    trackers = ["--tracker", "bytetrack", "--tracker", FORGETFUL, "--jobs", 0]
    trackers += [] if data == "walk" else ["--fps", 10]
    printed = run("compare", data, *trackers, "--out", "first").stdout
    stretch = Leaderboard.load("first").run["worth_labelling"][0]
    assert "Worth labelling" in printed
    exported = run(*shlex.split(printed.splitlines()[-1])[1:])
    assert exported.exit_code == 0, exported.output
    way_back = shlex.split(exported.stdout.splitlines()[-1])[1:]
    result = run(*way_back, *trackers, "--out", "second")
    assert result.exit_code == 0, result.output
    leader, other = Leaderboard.load("second")
    lines = (tmp_path / "first/tracks/bytetrack/walk.txt").read_text().splitlines()
    covered = [line for line in lines if stretch["first_frame"] <= int(line.split(",")[0]) <= stretch["last_frame"]]
    assert (leader.tracker, leader.TP, leader.FP, leader.FN) == ("bytetrack", len(covered), 0, 0)
    assert pytest.approx(100) == leader.HOTA and other.HOTA < 90

    labels = tmp_path / "cvat/walk.xml"
    labels.write_text(labels.read_text().replace('outside="0"', 'outside="1"', 1))  # a correction: one box less
    run(*way_back, *trackers, "--out", "third")
    assert Leaderboard.load("third")[0].FP == 1
    assert "may hold corrections" in run("export", data, "first/tracks/bytetrack", "--format", "cvat").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--format cvat --frames 500-600", "names no frame"),
        ("--format cvat --frames soon", "FIRST-LAST"),
        ("--format cvat --out a.zip", "a folder or a FILE.xml"),
        ("--frames 1-5 --out a.zip", "neither --frames"),
        ("", "needs --out"),
    ],
)
def test_export_refuses_what_it_cannot_do(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "walk.txt").write_text("1,1,5,5,10,10,1\n2,1,5,5,10,10,1\n")
    assert message in run("export", "walk.txt", "walk.txt", *words.split()).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["walk.txt"]
