"""What `update` accepts and refuses, and what a third party's tracker may return."""

import numpy as np
import pytest

import mottrack
from mottrack import Tracked
from mottrack.engine.sequence import track_sequence
from mottrack.errors import InputError, PluginError

BOXES, SCORES, LABELS, VECTORS = [[0, 0, 40, 100], [200, 0, 240, 100]], [0.75, 0.875], [1, 2], [[1, 0], [0, 1]]


def as_tensor(values):
    import torch

    return torch.tensor(values, dtype=torch.bfloat16, requires_grad=True)


def read_only(values):
    array = np.array(values, float)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        as_tensor,
        read_only,
        lambda values: np.array(values, np.float16),
        lambda values: np.array(values, ">f8"),
        lambda values: np.asfortranarray(values),
        lambda values: np.repeat(values, 2, axis=0)[::2],
    ],
)
def test_any_kind_of_array_gives_the_same_tracks(convert):
    tracker = mottrack.create_tracker("odesa")
    for _ in range(2):
        tracked = tracker.update(*map(convert, (BOXES, SCORES, LABELS, VECTORS)))
    assert [column.tolist() for column in tracked] == [[1, 2], BOXES, [0, 1], SCORES, LABELS]


@pytest.mark.parametrize("empty", [[], np.zeros(0), np.zeros((0, 4))])
def test_an_empty_frame_gives_empty_columns(empty):
    tracked = mottrack.create_tracker("deepsort").update(empty, [])
    assert [column.shape for column in tracked] == [(0,), (0, 4), (0,), (0,), (0,)]


def test_results_and_inputs_are_not_overwritten(scene):
    tracker = mottrack.create_tracker("botsort")
    inputs = [array.copy() for array in scene.frame(0)]
    first = tracker.update(*inputs)
    kept = [column.copy() for column in first]
    tracker.update(*scene.frame(1))
    for found, expected in zip([*first, *inputs], [*kept, *scene.frame(0)], strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": np.zeros((2, 6))}, r"boxes must have the shape \(N, 4\)"),
        ({"boxes": [[0, 0, 9, 9], [0, 0, 9]]}, "boxes must be an array of numbers"),
        ({"scores": [0.9]}, r"scores must have the shape \(2,\)"),
        ({"labels": ["car", "bus"]}, "labels must be"),
        ({"labels": [0.9, 0.8]}, "labels must be"),
        ({"embeddings": None}, "needs embeddings"),
        ({"embeddings": np.ones((3, 2))}, r"embeddings must have the shape \(2, E\)"),
        ({"embeddings": np.ones((2, 5))}, "5 values, but earlier ones had 2"),
        ({"embeddings": [[1, 0], [np.nan, 1]]}, "Row 1 of frame 2: the embedding is not finite"),
        ({"warp": np.eye(3)}, r"\(2, 3\)"),
        ({"warp": np.full((2, 3), np.nan)}, "finite"),
        ({"boxes": np.tile(BOXES, (60_000, 1)), "scores": np.ones(120_000), "labels": None,
          "embeddings": np.ones((120_000, 2))}, "the limit is 100,000"),
    ],
)  # fmt: skip
def test_bad_input_is_explained_and_the_tracker_goes_on(change, message):
    tracker, good = mottrack.create_tracker("strongsort", min_hits=2), {"boxes": BOXES, "scores": SCORES}
    good |= {"labels": LABELS, "embeddings": VECTORS}
    tracker.update(**good)
    with pytest.raises(InputError, match=message):
        tracker.update(**good | change)
    assert tracker.update(**good).ids.tolist() == [1, 2]


def test_optional_embeddings_may_be_absent_or_all_zero(scene):
    absent = scene._replace(embeddings=None).track(mottrack.create_tracker("botsort"))
    zeros = scene._replace(embeddings=np.zeros((len(scene.table), 1))).track(mottrack.create_tracker("botsort"))
    np.testing.assert_array_equal(absent, zeros)
    assert not np.array_equal(absent, scene.track(mottrack.create_tracker("botsort")))


class Outsider:
    def __init__(self, respond):
        self.update = lambda boxes, scores, labels, embeddings: respond(boxes)


def test_an_outside_tracker_gets_scores_labels_and_table_rows_filled_in(scene):
    def first_box(boxes):
        boxes += 1  # its own copy
        return Tracked([7], boxes[:1], [0]) if len(boxes) else Tracked([7], [[0, 0, 1, 1]], [-1])

    table = scene.table
    found = track_sequence(Outsider(first_box), table)
    rows, matched = found.extra["rows"], np.diff(table.offsets) > 0
    np.testing.assert_array_equal(rows, np.where(matched, table.offsets[:-1], -1))
    np.testing.assert_array_equal(found.boxes[matched], table.boxes[rows[matched]] + 1)
    np.testing.assert_array_equal(found.scores[matched], table.scores[rows[matched]])
    np.testing.assert_array_equal(found.labels, table.labels[np.maximum.accumulate(rows)])


@pytest.mark.parametrize(
    ("respond", "message"),
    [
        (lambda boxes: Tracked([1, 1], boxes[:2], [0, 1]), "one id twice"),
        (lambda boxes: Tracked([1], boxes[:2], [0]), "1 ids"),
        (lambda boxes: Tracked([1], boxes[:1] * np.nan, [0]), "not finite"),
        (lambda boxes: Tracked([1], boxes[:1], [99]), "rows"),
        (lambda boxes: Tracked([1.5], boxes[:1], [0]), "whole numbers"),
        (lambda boxes: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_an_outside_trackers_faults_name_it_and_the_frame(respond, message, scene):
    with pytest.raises(PluginError, match=f"Frame 1: The tracker Outsider failed.*{message}"):
        track_sequence(Outsider(respond), scene.table)
