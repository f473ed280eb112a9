import shlex
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import mottrack
from mottrack.cli.main import main
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.pipeline import search as tune_search
from mottrack.pipeline.tune import splice, split_folds

FRAMES = 30


def scene(name, real_score, stray_score=None, seed=0):
    """Four objects detected with `real_score`, and four steady false alarms with `stray_score`."""
    frames, ids = (axis.ravel() for axis in np.indices((FRAMES, 8)))
    boxes = np.outer(ids * 60 + frames + seed, [1, 0, 1, 0]) + np.array([0, 0, 40, 80])
    real = ids < 4
    truth = BoxTable.from_rows(FRAMES, frames[real], boxes[real], ids=ids[real])
    detections = BoxTable.from_rows(FRAMES, frames, boxes, np.where(real, real_score, stray_score or 0))
    return Sequence(name, FRAMES, truth_source=truth, public_source=detections.select(real | bool(stray_score)))


def tuned(sequences, tracker="deepsort", trials=12, **options):
    (row,) = mottrack.tune(sequences, tracker, trials, jobs=0, embedders=["control:none"], **options)
    return row


PINNED = "deepsort:min_iou=0.3,min_hits=1,lost_seconds=1,gallery=1,false_accept_rate=0.05"  # min_score is free


def test_the_printed_spec_does_what_the_search_found():
    sequences = [scene(name, 0.95, 0.5, seed) for seed, name in enumerate("abc")]
    row = tuned(sequences, PINNED)
    assert row["HOTA"] > row["tuned"]["untuned_HOTA"]["object"] + 20
    assert row["tuned"]["spec"].startswith(f"{PINNED},min_score=")
    (pasted,) = mottrack.compare(
        sequences, trackers=[row["tuned"]["spec"]], embedders=["control:none"], controls=False, jobs=0
    )
    assert pasted["HOTA"] == pytest.approx(row["HOTA"])


def test_no_sequence_is_scored_with_options_found_on_it():
    """A threshold above 0.5 suits one sequence and ruins the other, which an honest score must show."""
    row = tuned([scene("noisy", 0.95, 0.5), scene("faint", 0.4, seed=1)], PINNED)
    assert row["sequences"]["faint"]["HOTA"] == 0
    assert row["sequences"]["noisy"]["FP"] > 100
    assert row["HOTA"] < row["tuned"]["untuned_HOTA"]["object"]


def test_one_sequence_is_cross_validated_over_time_without_seams():
    row = tuned([scene("only", 0.95, 0.5)], PINNED)
    assert [fold["held_out"] for fold in row["tuned"]["folds"]] == [{"only": [n + 1, n + 10]} for n in (0, 10, 20)]
    assert (row["IDSW"], row["FP"]) == (0, 0) and row["HOTA"] > 85


def test_a_stretch_of_time_is_tuned_without_its_own_labels():
    sequence = scene("only", 0.95)
    boxes = sequence.public()
    strays = scene("only", 0.95, 0.5).public()
    late = strays.select((strays.frames >= 20) | (strays.scores > 0.9))
    row = tuned([replace(sequence, public_source=late)], PINNED)
    assert len(late) > len(boxes) and row["FP"] >= 36  # only the last third could have taught it to drop them


def test_a_search_resumes_and_keeps_to_its_budget(monkeypatch, tmp_path):
    sequences, calls = [scene("a", 0.95, 0.5), scene("b", 0.7, 0.35, 1)], []
    score = tune_search.Objective.__call__
    monkeypatch.setattr(tune_search.Objective, "__call__", lambda *arguments: calls.append(1) or score(*arguments))
    short = tuned(sequences, trials=3)
    assert len(calls) == 3 * 3  # two folds, and all the data
    resumed = tuned(sequences, trials=13)
    assert len(calls) == 3 * 3 + 3 * (10 + 1)  # the defaults are always rerun
    assert tuned(sequences, trials=3) == short
    monkeypatch.setenv("MOTTRACK_CACHE", str(tmp_path))
    assert tuned(sequences, trials=13) == resumed


def test_copies_of_a_video_share_a_fold():
    folds = split_folds([scene("a-DPM", 0.3), scene("b", 0.9, seed=1), scene("a-SDP", 0.9)])
    assert sorted(map(sorted, folds)) == [[0, 2], [1]]


def test_a_single_frame_cannot_be_cross_validated():
    with pytest.raises(InputError, match="too few frames with objects"):
        split_folds([scene("a", 0.9).window(range(1))])


def test_splice_carries_ids_over_a_gap_at_the_seam():
    left, right = [0, 0, 9, 9], [50, 0, 59, 9]
    earlier = BoxTable.from_rows(5, [0, 1, 4], [left] * 3, ids=7)
    later = BoxTable.from_rows(5, [0, 1, 4, 4], [left] * 3 + [right], ids=[1, 1, 1, 7])
    joined = splice(earlier, later, 3)
    assert joined.frames.tolist() == [0, 1, 4, 4]
    assert joined.ids[:3].tolist() == [7, 7, 7] and joined.ids[3] != 7


def test_the_command_prints_flags_to_paste(tmp_path):
    common = ["demo", "--sequences", "demo-[12]", "--jobs", "0", "--out", str(tmp_path)]
    result = CliRunner().invoke(main, ["tune", *common, "--tracker", "sort", "--trials", "3"])
    assert result.exit_code == 0, result.output
    flags = shlex.split(result.stdout.splitlines()[-1])
    assert flags[0] == "--tracker" and flags[1].startswith("sort")
    assert "held-out" in result.stdout
    assert CliRunner().invoke(main, ["compare", *common, *flags]).exit_code == 0
