"""The life of tracks, with a script in place of the network."""

import numpy as np
import pytest
import torch

from mottrack.errors import InputError
from mottrack_plugins.trackformer.tracker import (
    Outputs,
    Rules,
    TrackFormer,
)

A, B = (0, 0, 10, 20), (50, 0, 60, 20)


class Script:
    """A picture is (births, scores, moves): a list of (box, score[, class]), and dicts by a track's birth box."""

    labels = np.array([7, 9])

    def encode(self, image):
        return image.flat[0]

    def decode(self, features, previous, tracks, shape):
        births, scores, moves = features
        origins = [] if tracks is None else [(tuple(row[:4]), int(row[4])) for row in tracks.embeddings.tolist()]
        followed = [(box, moves.get(box, box), scores.get(box, 0.0), kind) for box, kind in origins]
        return outputs(followed), outputs([(box, box, score, *(kind or [0])) for box, score, *kind in births])


def outputs(rows):
    def column(values, width):
        return torch.tensor(values, dtype=torch.float64).view(-1, width)

    boxes = column([box for _, box, _, _ in rows], 4)
    scores = column([[score * (kind == index) for index in (0, 1)] for _, _, score, kind in rows], 2)
    return Outputs(column([[*origin, kind] for origin, _, _, kind in rows], 5), boxes, boxes, scores)


def step(tracker, births=(), scores=None, moves=None, **inputs):
    image = np.empty(1, object)
    image[0] = births, scores or {}, moves or {}
    return tracker.update(image=image, **inputs)


def ids_over(scores, **rules):
    """The ids shown after a birth, as its query gives these scores."""
    tracker = TrackFormer(Script(), Rules(**rules))
    step(tracker, [(A, 0.9)])
    return [step(tracker, scores={A: score}).ids.tolist() for score in scores]


def test_thresholds_are_strict():
    tracked = step(TrackFormer(Script(), Rules()), [(A, 0.4), (B, 0.41, 1)])
    assert [column.tolist() for column in tracked] == [[1], [list(B)], [-1], [0.41], [9]]
    assert ids_over([0.41, 0.4]) == [[1], []]


@pytest.mark.parametrize(("missed", "revived"), [(1, [1]), (5, [1]), (6, [])])
def test_a_track_first_missed_in_t_is_retried_until_t_plus_5(missed, revived):
    assert ids_over([0.0] * missed + [0.9]) == [[]] * missed + [revived]


def test_patience_can_be_off_or_a_budget_for_life():
    assert ids_over([0, 0.9], patience_frames=0) == [[], []]
    twice_lost = [0, 0, 0, 0.9] * 2
    assert ids_over(twice_lost)[-1] == [1]
    assert ids_over(twice_lost, renew_patience=False) == [[], [], [], [1], [], [], [], []]


def test_revival_has_its_own_threshold():
    assert ids_over([0.5, 0, 0.5, 0.8], revival_score=0.7) == [[1], [], [], [1]]


def test_an_older_track_suppresses_a_stronger_birth_of_its_class():
    tracker = TrackFormer(Script(), Rules())
    step(tracker, [(A, 0.9)])
    tracked = step(tracker, [(A, 0.99), (A, 0.8, 1), ((0, 0, 10, 17), 0.8)], {A: 0.5})
    assert (tracked.ids.tolist(), tracked.labels.tolist()) == ([1, 3, 4], [7, 9, 7])


def test_a_track_that_loses_nms_is_deleted_for_good():
    tracker = TrackFormer(Script(), Rules())
    step(tracker, [(A, 0.9), (B, 0.9)])
    assert step(tracker, scores={A: 0.6, B: 0.7}, moves={A: B}).ids.tolist() == [2]
    assert step(tracker, scores={A: 0.9, B: 0.9}).ids.tolist() == [2]


def test_the_filter_gates_births_but_neither_tracks_nor_revivals():
    tracker = TrackFormer(Script(), Rules(), lambda boxes, public: (boxes[:, None] == public).all(2).any(1))
    none = np.zeros((0, 4))
    assert "public" in tracker.needs - TrackFormer.needs
    assert step(tracker, [(A, 0.9), (B, 0.9)], public=np.array([B], float)).boxes.tolist() == [list(B)]
    shown = [step(tracker, [(A, 0.9)], {B: score}, public=none).ids.tolist() for score in (0.9, 0, 0.9)]
    assert shown == [[1], [], [1]]
    assert tracker.counts == {"births_admitted": 1, "births_refused": 4, "revivals": 1}
    with pytest.raises(InputError, match="public="):
        step(tracker)


def test_without_track_queries_every_frame_starts_anew():
    tracker = TrackFormer(Script(), Rules(track_queries=False))
    assert [step(tracker, [(A, 0.9)], {A: 0.9}).ids.tolist() for _ in range(3)] == [[1], [2], [3]]
