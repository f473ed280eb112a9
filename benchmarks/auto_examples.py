"""Training examples for `auto`: what its networks saw during a run, labelled afterwards from the ground truth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.engine.compiler.formula import Formula
from mottrack.engine.compiler.trace import Call
from mottrack.engine.kernels.operations import Op
from mottrack.engine.tracker import RecipeTracker
from mottrack.plugin.options import read_options
from mottrack.scoring.matcher_kernels import best_pairs, box_pairs
from mottrack_plugins.trackers.auto import auto, auto_recipe
from mottrack_plugins.trackers.auto_features import pair_features, track_features

Array = NDArray[Any]
Examples = tuple[Array, Array]  # (N, F) features and (N,) targets

SETTINGS = {name: option.default for name, option in read_options(auto).items() if name != "weights"}


class Recorder:
    """Wraps one of `auto`'s rules, and keeps the features and keys of every call."""

    traceable = True

    def __init__(self, rule: Callable[..., Any], features: Callable[..., Any], keys: Callable[..., Any]) -> None:
        self._rule, self._features, self._keys, self._rows = rule, features, keys, []

    def __call__(self, subject: Any) -> Formula:
        keys = self._keys(subject)
        self._key_count = len(keys)
        return self._rule(subject) + Formula(
            Op.CALL, *keys, *self._features(subject), note=Call(self._keep, "recorder")
        )

    def _keep(self, rows: Array) -> Array:
        self._rows.append(rows.astype(np.float32))
        return np.zeros(len(rows))

    def columns(self) -> tuple[Array, Array]:
        rows = np.concatenate(self._rows)
        return rows[:, : self._key_count].T, rows[:, self._key_count :]


@dataclass
class Clip:
    """Detections, and the labelled object that each one shows or -1."""

    sequence: Sequence
    detections: BoxTable

    def __post_init__(self) -> None:
        truth = self.sequence.truth()
        self.truth = truth = truth.select(truth.ids >= 0)
        self.objects = np.unique(truth.ids, return_inverse=True)[1]
        scored = self.sequence.scored_truth()
        self.is_scored = np.isin(truth.frames * 10**6 + truth.ids, scored.frames * 10**6 + scored.ids)
        truth_indices, rows, iou = box_pairs(truth.offsets, truth.boxes, self.detections.offsets, self.detections.boxes)
        rank = self.detections.scores.argsort().argsort() / len(self.detections)
        visible = truth.extra["visibility"][truth_indices] if "visibility" in truth.extra else 1.0
        chosen = best_pairs(truth_indices, rows, (iou > 0.35) * (iou**2 + 0.1 * rank[rows] + 0.1 * visible))
        self.shows = np.full(len(self.detections), -1)
        self.shows[rows[chosen]] = self.objects[truth_indices[chosen]]

    def examples(self, match: Callable[..., Any], show: Callable[..., Any]) -> tuple[Examples, Examples]:
        pairs = Recorder(match, pair_features, lambda p: (p.scene.frame, p.track.serial, p.detection.row))
        tracks = Recorder(
            show, track_features, lambda t: (t.scene.frame, t.serial, t.row, t.misses, t.x1, t.y1, t.x2, t.y2)
        )
        recipe = auto_recipe(pairs, tracks, self.sequence.fps, **SETTINGS)
        RecipeTracker(recipe, self.sequence.fps).track(self.detections)

        keys, shown_features = tracks.columns()
        frame, serial, row, misses = keys[:4].astype(np.int64)
        follows, support = _identities(serial, np.where(misses == 0, self.shows[row], -2), serial.max() + 1)
        show_targets, counted = self._fits(frame, keys[4:].T.astype(np.float64), follows, support)

        pair_keys, features = pairs.columns()
        pair_frame, pair_serial, pair_row = pair_keys.astype(np.int64)
        before = np.searchsorted(frame * 10**7 + serial, (pair_frame - 1) * 10**7 + pair_serial)
        same = (follows[before] == self.shows[pair_row]) & (follows[before] >= 0)
        known = (follows[before] >= 0) | (self.shows[pair_row] >= 0)  # clutter may link as it likes
        known &= (follows[before] >= 0) | np.isin(pair_row, pair_row[same])
        targets = _best_of(pair_row, support[before], same)
        return (features[known], targets[known]), (shown_features[counted], show_targets[counted])

    def _fits(self, frame: Array, boxes: Array, follows: Array, support: Array) -> tuple[Array, Array]:
        """Each track's IoU with its object, or 0 for a duplicate; and whether the benchmark scores that object."""
        offsets = np.searchsorted(frame, np.arange(self.truth.length + 1))
        truth_indices, rows, iou = box_pairs(self.truth.offsets, self.truth.boxes, offsets, np.ascontiguousarray(boxes))
        own = _best_of(truth_indices, support[rows], (self.objects[truth_indices] == follows[rows]) & (iou > 0.3))
        fits, counted = np.zeros(len(frame)), np.ones(len(frame), bool)
        fits[rows[own]] = iou[own]
        counted[rows[(iou > 0.5) & ~self.is_scored[truth_indices] & (fits[rows] <= iou)]] = False
        return fits, counted


def _best_of(groups: Array, strength: Array, eligible: Array) -> Array:
    """Marks the strongest eligible entry of each group: of two tracks on one object, the longer is the right one."""
    best = np.zeros(groups.max() + 1)
    np.maximum.at(best, groups[eligible], strength[eligible])
    return eligible & (strength == best[groups])


@njit(cache=True)
def _identities(serial: Array, seen: Array, tracks: int) -> tuple[Array, Array]:
    """For each row, the object that its track follows, and for how many matches it has. `seen` is -2 for a miss.

    A track keeps its object through up to four matches with something else.
    """
    follows, support = np.empty(len(serial), np.int64), np.empty(len(serial), np.int64)
    current, count, credit = np.full(tracks, -1), np.zeros(tracks, np.int64), np.zeros(tracks, np.int64)
    for row in range(len(serial)):
        track = serial[row]
        if seen[row] == current[track]:
            count[track], credit[track] = count[track] + 1, min(credit[track] + 1, 4)
        elif seen[row] > -2:
            credit[track] -= 1
            if credit[track] < 0 or current[track] < 0:
                current[track], count[track], credit[track] = seen[row], 1, 1
        follows[row], support[row] = current[track], count[track]
    return follows, support
