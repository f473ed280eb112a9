"""Examples for the tracker's networks: what they saw during a run, labelled afterwards from the ground truth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mottrack.api import RecipeTracker, best_pairs, box_pairs, cached
from mottrack.data.boxes import BoxTable
from mottrack_plugins.auto.arrays import Array, as_axes, paired_iou
from mottrack_plugins.auto.model.networks import NAMES
from mottrack_plugins.auto.model.showing import LOG_GAP
from mottrack_plugins.auto.simulation import Clip
from mottrack_plugins.auto.simulation.chance import Chance
from mottrack_plugins.auto.tracker import auto_recipe
from mottrack_plugins.auto.weights_file import Layers

Examples = dict[str, Array]  # "inputs", and whatever the network's loss reads; a row for each example

_LOG_ROWS = 6000  # for one frame
_MISSED, _NOTHING = -2, -1
_FUTURE = 40  # frames that must follow before a track can be said not to have found its object again


def identified(clip: Clip) -> Clip:
    """Give the detections that show no known object the id of a labelled one that they cover, if it has no other."""
    truth, detections = clip.truth, clip.detections
    objects, rows, iou = box_pairs(truth.offsets, truth.boxes, detections.offsets, detections.boxes)
    rank = detections.scores.argsort().argsort() / len(detections)
    taken = np.isin(truth.frames * 2**32 + truth.ids, detections.frames * 2**32 + detections.ids)
    free = (detections.ids[rows] < 0) & ~taken[objects] & (iou > 0.4)
    chosen = best_pairs(objects, rows, free * (iou**2 + 0.1 * rank[rows]))
    ids = detections.ids.copy()
    ids[rows[chosen]] = truth.ids[objects[chosen]]
    return replace(clip, detections=replace(detections, ids=ids))


class Truth:
    def __init__(self, truth: BoxTable) -> None:
        keys = truth.ids * 2**24 + truth.frames
        order = np.argsort(keys)
        self._keys, self._axes = keys[order], as_axes(truth.boxes[order])

    def at(self, ids: Array, frames: Array) -> Array:
        """(N, 4) The objects' boxes on the four axes, or NaN."""
        keys = ids * 2**24 + frames
        rows = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(((self._keys[rows] == keys) & (ids >= 0))[:, None], self._axes[rows], np.nan)


@dataclass
class Questions:
    """One network's part of the log. `rows` are those of the detections."""

    log: Array
    at: Array
    frames: Array
    serials: Array
    rows: Array

    def __getitem__(self, field: str) -> Array:
        return self.log[field][self.at]

    def sample(self, chances: Array, count: int, chance: Chance) -> Array:
        """Up to `count` questions. Their chances may depend on what the network saw, but never on the answer."""
        return chance.permutation(np.flatnonzero(chance.random(len(chances)) < chances))[:count]

    def inputs(self, chosen: Array) -> Array:
        return self.log["inputs"][self.at[chosen], : self.log["count"][self.at[0]]]


def recorder(layers: Mapping[str, Layers], longest_gap: float) -> RecipeTracker:
    """A tracker that logs. It gives lost tracks more chances than usual, to learn what becomes of them."""
    recipe = auto_recipe(layers, min_hope=0.035, longest_gap=longest_gap, rival_gap=math.inf, log_rows=_LOG_ROWS)
    return RecipeTracker(recipe)


def record(clip: Clip, tracker: RecipeTracker, dropped: Array) -> dict[str, Questions]:
    tracker.reset()
    detections, scene, parts, is_timed = clip.detections, tracker.scene, [], dropped.any()
    for frame in range(detections.length):
        at = detections.rows(frame)
        scene["logged"] = 0
        embeddings = None if clip.embeddings is None else clip.embeddings[at]
        if not dropped[frame]:
            time = frame / scene["fps"] if is_timed else None
            tracker.update(detections.boxes[at], detections.scores[at], detections.labels[at], embeddings, time=time)
        parts.append(scene["log"][: scene["logged"]].view(np.uint8).copy())
    log = np.concatenate(parts).view(scene["log"].dtype)
    frames = np.repeat(np.arange(len(parts)), [len(part) // log.itemsize for part in parts])
    rows = np.where(log["row"] < 0, -1, log["row"] + detections.offsets[frames])
    serials, networks = log["serial"].astype(np.int64), log["network"].copy()
    places = {name: np.flatnonzero(networks == network) for network, name in enumerate(NAMES)}
    return {name: Questions(log, at, frames[at], serials[at], rows[at]) for name, at in places.items()}


class Run:
    """A tracked clip, with the object that each track followed after each frame."""

    def __init__(self, clip: Clip, tracker: RecipeTracker, chance: Chance) -> None:
        self._chance, self._shows, self._length = chance, clip.detections.ids, clip.detections.length
        self._truth, self._detected = Truth(clip.truth), as_axes(clip.detections.boxes)
        share = chance.between(0.03, 0.3) if chance.happens(0.1) else 0.0  # of the frames, which a stream may drop
        self._dropped = np.append(chance.spells((self._length,), chance.between(0.5, 8), share), True)
        self._frames, self._questions = clip.detections.frames, record(clip, tracker, self._dropped[:-1])
        ends = self._questions["assess"]
        self._seen = np.where(ends.rows < 0, _MISSED, self._shows[ends.rows])
        self._follows, self._support, self._found_again = _identities(ends.serials, self._seen)
        keys = ends.serials * 2**24 + ends.frames
        self._order = np.argsort(keys)
        self._keys = keys[self._order]
        self._drift, self._shift = np.zeros((2, self._length + 1, 4))
        self._drift[ends.frames, :2], self._shift[ends.frames, :2] = np.hsplit(ends["scale"], 2)

    def examples(self) -> dict[str, Examples]:
        """A crowded clip gives more, but not in proportion."""
        count = int(12 * len(self._shows) ** 0.5)
        makers = self._predict, self._match, self._match, self._correct, self._assess
        asked = ((name, make, self._questions[name]) for name, make in zip(NAMES, makers, strict=True))
        return {name: make(questions, count) for name, make, questions in asked if len(questions.at)}

    def _before(self, questions: Questions) -> Array:
        """For each question, the row in which its track was last assessed."""
        return self._order[np.searchsorted(self._keys, questions.serials * 2**24 + questions.frames) - 1]

    def _motion(self, questions: Questions, chosen: Array, **targets: Array) -> Examples:
        """The targets are in pixels, and become units."""
        at = questions.at[chosen]
        units = np.ones((len(at), 4))
        units[:, :2] = questions.log["unit"][at, None]
        given = {name: questions.log[name][at] for name in ("bases", "scale")}
        return {"inputs": questions.inputs(chosen), **given, **{k: v[chosen] / units for k, v in targets.items()}}

    def _predict(self, questions: Questions, count: int) -> Examples:
        before = self._before(questions)
        objects, origin = self._follows[before], questions["origin"] + self._shift[questions.frames]
        truth = self._truth.at(objects, questions.frames)
        keys = self._shows * 2**24 + self._frames
        order = np.argsort(keys)
        wanted = objects * 2**24 + questions.frames
        rows = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        detected = np.where((keys[rows] == wanted)[:, None], self._detected[rows], np.nan)
        usual = (self._seen[before] >= 0) & (self._support[before] > 5) & ~self._dropped[questions.frames - 1]
        chosen = questions.sample(np.isfinite(truth[:, 0]) * np.where(usual, 0.4, 1.0), count, self._chance)
        return self._motion(questions, chosen, truth=truth - origin, detected=detected - origin)

    def _correct(self, questions: Questions, count: int) -> Examples:
        objects, frames = self._follows[self._before(questions)], questions.frames
        objects = np.where(objects < 0, self._shows[questions.rows], objects)
        now, following = self._truth.at(objects, frames), self._truth.at(objects, frames + 1)
        step = following - now - self._drift[frames + 1] - self._shift[frames + 1]
        step[self._dropped[frames + 1]] = np.nan
        chosen = questions.sample(np.isfinite(now[:, 0]), count, self._chance)
        return self._motion(questions, chosen, truth=now - questions["origin"], step=step)

    def _match(self, questions: Questions, count: int) -> Examples:
        before, shows = self._before(questions), self._shows[questions.rows]
        follows = self._follows[before]
        same = (follows == shows) & (follows >= 0)
        # Clutter may link as it likes, and may take a new object's first box.
        known = (follows >= 0) | np.isin(questions.rows, questions.rows[same])
        right = best_of(questions.rows, self._support[before], same)
        doubt = 1 / np.cosh(questions["odds"].clip(-30, 30) / 2)
        chosen = questions.sample(known * (doubt + 0.02), 2 * count, self._chance)
        return {"inputs": questions.inputs(chosen), "right": right[chosen]}

    def _assess(self, questions: Questions, count: int) -> Examples:
        fit = np.nan_to_num(paired_iou(questions["origin"], self._truth.at(self._follows, questions.frames)))
        places = np.unique(self._follows * 2**24 + questions.frames, return_inverse=True)[1]
        fit *= best_of(places, self._support, fit > 0.3) | ((fit <= 0.3) & (self._seen >= 0))
        gaps = np.expm1(questions.log["inputs"][questions.at, LOG_GAP])
        again = np.where(questions.frames < self._length - _FUTURE - gaps, self._found_again, np.nan)
        chosen = questions.sample(
            np.where(questions["odds"] > 0.7, 0.15, np.where(questions["odds"] < -3, 0.3, 1)), count, self._chance
        )
        return {"inputs": questions.inputs(chosen), "fit": fit[chosen], "again": again[chosen]}


def best_of(groups: Array, strength: Array, eligible: Array) -> Array:
    """Marks the strongest eligible entry of each group: of two tracks on one object, the longer is the right one."""
    best = np.zeros(groups.max() + 1)
    np.maximum.at(best, groups[eligible], strength[eligible])
    return eligible & (strength == best[groups])


@cached()
def _identities(serials: Array, seen: Array) -> tuple[Array, Array, Array]:
    """For each row: the object that its track follows, for how many matches it has, and whether it has another.

    A track keeps its object through up to three matches with something else.
    """
    tracks = serials.max() + 1
    follows, support, again = np.empty_like(serials), np.empty_like(serials), np.zeros(len(serials), np.bool_)
    current, count, credit = np.full(tracks, _NOTHING), np.zeros(tracks, np.int64), np.zeros(tracks, np.int64)
    for row in range(len(serials)):
        track = serials[row]
        if seen[row] == current[track]:
            count[track], credit[track] = count[track] + 1, min(credit[track] + 1, 3)
        elif seen[row] != _MISSED:
            credit[track] -= 1
            if credit[track] < 0 or current[track] < 0:
                current[track], count[track], credit[track] = seen[row], 1, 1
        follows[row], support[row] = current[track], count[track]
    current[:] = _NOTHING
    for row in range(len(serials) - 1, -1, -1):
        again[row] = follows[row] >= 0 and current[serials[row]] == follows[row]
        if seen[row] >= 0 and seen[row] == follows[row]:
            current[serials[row]] = seen[row]
    return follows, support, again
