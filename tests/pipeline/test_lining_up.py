"""Inputs that do not line up are never ranked, by any command; and partial labels are scored where they are."""

import numpy as np
import pytest

import mottrack
from mottrack.errors import InputError
from mottrack.pipeline.check import check

LENGTH = 60


def walkers(seed):
    """Rows of frame, id, x, y, width and height for four walkers."""
    generator = np.random.default_rng(seed)
    frames, ids = (axis.ravel() for axis in np.indices((LENGTH, 4)))
    starts, speeds = (
        generator.uniform(600, 900, (4, 2)),
        generator.choice([-1, 1], (4, 2)) * generator.uniform(3, 6, (4, 2)),
    )
    places = starts[ids] + [0, 300] * ids[:, None] + speeds[ids] * frames[:, None]
    return np.column_stack([frames + 1, ids + 1, places, np.tile([50, 110], (len(ids), 1))])


def save(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack([rows, np.ones(len(rows))]), "%g", ",")
    return path


def sequence(folder, labels, detections):
    save(folder / "gt/gt.txt", labels)
    save(folder / "det/det.txt", detections * [1, 0, 1, 1, 1, 1] - [0, 1, 0, 0, 0, 0])
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nframeRate=30\nseqLength={LENGTH}\n")
    return folder


def shifted(rows, frames):
    rows = rows + np.array([frames, 0, 0, 0, 0, 0])
    return rows[(rows[:, 0] >= 1) & (rows[:, 0] <= LENGTH)]


@pytest.mark.parametrize("seed", range(6))
def test_every_command_sees_the_same_misfit(seed, tmp_path):
    labels = boxes = walkers(seed)
    frames = int(np.random.default_rng(seed).choice([-3, -1, 1, 2]))
    if seed % 3 == 0:
        boxes, cause = shifted(labels, frames), f"--shift-frames {-frames}"
    elif seed % 3 == 1:
        boxes, cause = labels * [1, 1, 2, 2, 2, 2], "scale"
    else:
        labels, cause = labels[labels[:, 0] <= 20], "--labelled-frames 1-20"
    data, results = sequence(tmp_path / "walk", labels, boxes), save(tmp_path / "results/walk.txt", boxes)
    assert cause in " ".join(check(data).sequences[0].errors)
    for command in (
        lambda: mottrack.compare(data, trackers="sort", jobs=0),
        lambda: mottrack.tune(data, "sort", 2, jobs=0),
        lambda: mottrack.score(data, results),
        lambda: mottrack.merge_runs(results, data=data),
    ):
        with pytest.raises(InputError, match=cause):
            command()


def test_the_named_flags_put_it_right(tmp_path):
    rows = walkers(0)
    late = sequence(tmp_path / "late", rows, shifted(rows, 2))
    assert mottrack.compare(late, trackers="bytetrack", shift_frames=-2, jobs=0)[0].HOTA > 90
    partly = sequence(tmp_path / "partly", rows[rows[:, 0] <= 20], rows)
    board = mottrack.compare(partly, trackers="bytetrack", labelled_frames="1-20", jobs=0)
    assert board[0].FP == 0 and any("20 of 60" in note for note in board.notes())


def test_detections_of_one_half_are_not_split_again(tmp_path):
    rows = walkers(0)
    data, half = sequence(tmp_path / "walk", rows, rows), save(tmp_path / "half.txt", shifted(rows, -31))
    with pytest.raises(InputError, match="val-half"):
        mottrack.compare(data, split="val-half", detections=half, trackers="sort", jobs=0)


@pytest.mark.parametrize("step", [2, 5, 9])
def test_labels_at_a_step_are_scored_there_while_the_tracker_sees_every_frame(step, tmp_path):
    rows = walkers(step)
    data = sequence(tmp_path / "walk", rows[rows[:, 0] % step == 1], rows)
    board = mottrack.compare(data, trackers="deepsort", embedders="control:none", jobs=0, out=tmp_path / "run")
    plain = next(row for row in board if row.control == "none")
    assert plain.FP == plain.IDSW == 0 and "identity" not in {row.control for row in board}
    assert len(np.unique(np.loadtxt(tmp_path / "run" / plain.tracks / "walk.txt", delimiter=",")[:, 0])) > LENGTH - 5
    assert pytest.approx(100) == mottrack.score(data, save(tmp_path / "perfect.txt", rows))[0].HOTA
