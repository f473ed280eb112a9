"""Cuts tracks where they may have gone wrong, and describes the ways to join the pieces."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mottrack.api import best_pairs, box_pairs, cached
from mottrack_plugins.auto.arrays import Array, as_boxes, length, run, squash
from mottrack_plugins.auto.weights_file import Layers

LONGEST_GAP, _LONGEST_LOOSE_GAP = 150, 4  # frames; the second is for boxes that the tracker left out
_CANDIDATES = 5  # for each end, and for each start
_CONTEXT = 24  # boxes behind an end
_MEMORIES = (0.8, 3.0, 12.0)  # frames, of the lines that are fitted to them
_LINKED = 1  # the feature that says whether the pieces are now consecutive in one track
_EPISODE = 12  # two tracks that stay close are cut once in this many frames


@dataclass(frozen=True)
class Trails:
    """Detected boxes, ordered by track and then by frame.

    Attributes:
        axes: (N, 4) The centre, and the logarithms of width and height.
        quality: (N, 2) The rank of the score, and the score on a scale of 0 to 1.
        rows: In the detections.
        given: The id that the tracker gave, or -1 for a box that it left out.
        hindsight: The same from `auto`, run from the last frame to the first.
        certainty: The probability of the link to the track's next box.
    """

    tracks: Array
    frames: Array
    axes: Array
    quality: Array
    labels: Array
    rows: Array
    given: Array
    hindsight: Array
    certainty: Array

    def regrouped(self, tracks: Array, kept: Array | slice = slice(None)) -> Self:
        order = np.arange(len(tracks))[kept][np.lexsort((self.frames[kept], tracks[kept]))]
        columns = {name: getattr(self, name)[order] for name in self.__annotations__}
        return replace(self, **columns | {"tracks": np.unique(tracks[order], return_inverse=True)[1]})

    @cached_property
    def units(self) -> Array:
        return np.exp(self.axes[:, 2:].mean(1))

    @cached_property
    def continues(self) -> Array:
        """Whether the next row is the same track's box in the next frame."""
        return np.append((np.diff(self.tracks) == 0) & (np.diff(self.frames) == 1), False)

    @cached_property
    def camera(self) -> Array:
        """(T, 4) Where the picture has drifted to, going by the median step in each frame that has three."""
        steps, frames = np.diff(self.axes, axis=0)[self.continues[:-1]], self.frames[self.continues] + 1
        counts = np.bincount(frames, minlength=self.frames.max() + 1)
        starts, moves = (np.cumsum(counts) - counts)[counts >= 3], np.zeros((len(counts), 4))
        for axis in range(2):
            ordered, sizes = steps[np.lexsort((steps[:, axis], frames)), axis], counts[counts >= 3]
            moves[counts >= 3, axis] = (ordered[starts + sizes // 2] + ordered[starts + (sizes - 1) // 2]) / 2
        return np.cumsum(moves, axis=0)

    @cached_property
    def jolts(self) -> Array:
        """(N, 4) Each box's change of velocity, in units; NaN where it has no box on one side."""
        return self._bends(self.axes)

    def _bends(self, axes: Array) -> Array:
        bends = np.abs(np.roll(axes, 1, 0) - 2 * axes + np.roll(axes, -1, 0))
        bends[:, :2] /= self.units[:, None]
        return np.where((self.continues & np.roll(self.continues, 1) & (self.given >= 0))[:, None], bends, np.nan)

    @cached_property
    def habits(self) -> Array:
        """What the whole video says about its motion, its detector and its comings and goings."""
        steady, tracked = ~np.isnan(self.jolts[:, 0]), self.given >= 0
        if not steady.any():
            return np.array([-3, -3, -3, -3, -3, -3, -3, 0, 0.5, -3, -3, 0.0])
        jolts, steadied = self.jolts[steady], self._bends(self.axes - self.camera[self.frames])[steady]
        steps = length(np.roll(self.axes, -1, 0) - self.axes)[steady] / self.units[steady]
        sizes = np.bincount(self.tracks[tracked])
        in_view = tracked.sum() / len(np.unique(self.frames[tracked]))
        room = np.prod(np.ptp(self.axes[:, :2], axis=0) + self.units.mean())
        typical = (*jolts.mean(0), np.median(length(jolts)), steps.mean(), np.median(steps))
        return np.array(
            [
                *np.log(np.add(typical, 0.003)),
                np.log((steadied[:, :2].mean() + 0.003) / (jolts[:, :2].mean() + 0.003)),
                np.sqrt(1 - self.continues[tracked].mean()),
                np.log(max((sizes >= 5).sum() - in_view, 0) / tracked.sum() + 1e-3),
                np.log(in_view * np.median(self.units) ** 2 / room + 1e-3),
                squash(in_view, 10),
            ]
        )

    def overlaps(self, growth: float = 0.0) -> tuple[Array, Array, Array]:
        return overlapping(self.frames, as_boxes(self.axes) + growth * self.units[:, None] * [-1, -1, 1, 1])


def overlapping(frames: Array, boxes: Array) -> tuple[Array, Array, Array]:
    """Both ways round, every two rows of one frame that overlap, and their IoU."""
    order = np.argsort(frames, kind="stable")
    offsets = np.searchsorted(frames[order], np.arange(frames.max() + 2))
    one, other, iou = box_pairs(offsets, boxes[order], offsets, boxes[order])
    return order[one[one != other]], order[other[one != other]], iou[one != other]


def _doubtful(trails: Trails) -> Array:
    """The rows after which to cut: at gaps, at jolts, and where two tracks come closest."""
    cut, jolts = (
        ~trails.continues | (trails.given < 0),
        np.nan_to_num(length(trails.jolts) + length(trails.jolts[:, 2:]) / 2),
    )
    usual = np.exp(trails.habits[:4]).sum() / 2
    jolted = (jolts > 3 * usual + 0.05) & (jolts >= np.maximum(np.roll(jolts, 1), np.roll(jolts, -1)))
    one, other, iou = trails.overlaps(growth=min(np.exp(trails.habits[:2]).sum(), 2.0))
    close = (iou > 0.3) & (trails.given[one] >= 0) & (trails.given[other] >= 0)
    one, other, iou = one[close], other[close], iou[close]
    episodes = np.column_stack([trails.tracks[one], trails.tracks[other], trails.frames[one] // _EPISODE])
    order = np.lexsort((-iou, *episodes.T))
    cut[one[order][np.diff(episodes[order], axis=0, prepend=-1).any(1)]] = True
    jolted[other[jolted[one]]] = True  # a swap needs both tracks cut at once
    cut |= (trails.hindsight != np.roll(trails.hindsight, -1)) & (trails.hindsight >= 0)
    return cut | jolted | np.roll(jolted, -1) | np.roll(trails.given < 0, -1)


class Side(NamedTuple):
    """What lies behind each end of a piece, or ahead of each start, along its track as it now is.

    Attributes:
        window: (P, _CONTEXT) The rows, nearest first, and `weights` which of them belong to the track.
        places, velocities: (P, 3, 4) Of lines fitted with each memory.
        steadied: (P, 4) The middle line's velocity with the camera's motion taken out.
        summary: (P, F) Features that need no other piece.
    """

    rows: Array
    window: Array
    weights: Array
    places: Array
    velocities: Array
    steadied: Array
    sizes: Array
    scatter: Array
    summary: Array


def _side(trails: Trails, rows: Array, direction: int, crowding: Array) -> Side:
    window = rows[:, None] + direction * np.arange(_CONTEXT)
    own = (window >= 0) & (window < len(trails.tracks))
    window = np.where(own, window, rows[:, None])
    own &= trails.tracks[window] == trails.tracks[rows, None]
    window = np.where(own, window, rows[:, None])
    times, values = trails.frames[window] - trails.frames[rows, None], trails.axes[window] - trails.axes[rows, None]
    trust = own * (1.05 - crowding[window])

    def line(values: Array, memory: float) -> tuple[Array, Array]:
        weights = trust * np.exp(-np.arange(_CONTEXT) / memory)
        weights /= weights.sum(1, keepdims=True)
        mean_time, mean = (weights * times).sum(1, keepdims=True), np.einsum("pk,pka->pa", weights, values)
        slope = np.einsum("pk,pka->pa", weights * (times - mean_time), values)
        slope /= (weights * (times - mean_time) ** 2).sum(1, keepdims=True) + 0.01
        return mean - slope * mean_time, slope

    places, velocities = (np.stack(part, 1) for part in zip(*(line(values, it) for it in _MEMORIES), strict=True))
    steadied = line(values - trails.camera[trails.frames[window]], 2 * _MEMORIES[1])[1]
    units, count, shares = trails.units[rows], own.sum(1), trust / trust.sum(1, keepdims=True)
    jolts = np.where(own[:, 1:, None], trails.jolts[window[:, 1:]], np.nan)
    scatter = (np.nansum(jolts, 1) + 2 * np.exp(trails.habits[:4])) / ((~np.isnan(jolts)).sum(1) + 2)
    low, high = trails.axes[:, :2].min(0), trails.axes[:, :2].max(0)
    margin = np.minimum(trails.axes[rows, :2] - low, high - trails.axes[rows, :2]).min(1) / units
    summary = np.column_stack(
        [
            1 / count,
            count / _CONTEXT,
            trails.quality[rows],
            np.einsum("pk,pka->pa", shares, trails.quality[window]),
            trails.given[rows] >= 0,
            trails.hindsight[rows] >= 0,
            crowding[rows],
            squash(margin, 1),
            squash(np.minimum(trails.frames[rows], trails.frames.max() - trails.frames[rows]), 5),
            np.log(length(velocities[:, 1]) / units + 0.003),
            np.log(length(scatter)),
            np.log(length(scatter[:, 2:])),
            squash(length(places[:, 1]) / units / length(scatter), 1),
        ]
    )
    sizes = np.einsum("pk,pka->pa", shares, trails.axes[window, 2:])
    return Side(rows, window, own, places + trails.axes[rows, None], velocities, steadied, sizes, scatter, summary)


@cached()
def _nearest(one: Array, others: Array, direction: int, usual: float) -> Array:
    """For each row of `one`, its likeliest rows of `others`, or -1. Rows: frame, label, gap, x, y, unit, vx, vy."""
    order = np.argsort(direction * others[:, 0], kind="mergesort")
    times, best = direction * others[order, 0], np.full((len(one), _CANDIDATES), -1)
    for row in range(len(one)):
        frame, label, longest, x, y, unit, speed_x, speed_y = one[row]
        costs, worst = np.full(_CANDIDATES, np.inf), 0
        for at in range(np.searchsorted(times, direction * frame + 0.5), len(times)):
            other, gap = others[order[at]], times[at] - direction * frame
            if gap > longest:
                break
            if other[1] != label or gap > other[2] or not 0.35 < other[5] / unit < 2.8:
                continue
            ahead = direction * gap / (1 + gap / 40) / 2
            distance = np.hypot(
                other[3] - x - ahead * (speed_x + other[6]), other[4] - y - ahead * (speed_y + other[7])
            )
            spread = unit * (0.15 + usual * gap**0.75)
            cost = (1 + distance / spread) * gap**0.5 * max(other[5] / unit, unit / other[5])
            if cost < costs[worst] and distance < 25 * spread:
                costs[worst], best[row, worst] = cost, order[at]
                worst = int(costs.argmax())
    return best


class Joins:
    """The pieces of some trails, and the candidate joins from the end of piece `before` to the start of `after`."""

    def __init__(self, trails: Trails, embeddings: Array | None) -> None:
        self.trails, last = trails, np.flatnonzero(_doubtful(trails))
        one, _, iou = trails.overlaps()
        crowding = np.zeros(len(trails.tracks))
        np.maximum.at(crowding, one, iou)
        self.ends, self.starts = (
            _side(trails, last, -1, crowding),
            _side(trails, np.append(0, last[:-1] + 1), 1, crowding),
        )
        self.before, self.after = self._candidates()
        self.features = np.column_stack([*self._geometry(), *self._appearance(embeddings)])
        habits = np.broadcast_to(trails.habits, (len(self.before), len(trails.habits)))
        self.features = np.hstack(
            [self.features, self.ends.summary[self.before], self.starts.summary[self.after], habits]
        )

    def _candidates(self) -> tuple[Array, Array]:
        trails, count = self.trails, len(self.ends.rows)

        def table(side: Side) -> Array:
            longest = np.where(trails.given[side.rows] < 0, _LONGEST_LOOSE_GAP, LONGEST_GAP)
            known = trails.frames[side.rows], trails.labels[side.rows], longest, trails.axes[side.rows, :2]
            return np.column_stack([*known, trails.units[side.rows], side.velocities[:, 1, :2]])

        ends, starts, usual = table(self.ends), table(self.starts), float(np.exp(trails.habits[:2]).mean())
        forward, backward, pieces = (
            _nearest(ends, starts, 1, usual),
            _nearest(starts, ends, -1, usual),
            np.arange(count),
        )
        linked = pieces[:-1][trails.tracks[self.ends.rows[:-1]] == trails.tracks[self.starts.rows[1:]]]
        keys = (pieces[:, None] * count + forward)[forward >= 0], (backward * count + pieces[:, None])[backward >= 0]
        order = np.lexsort((trails.frames, trails.hindsight))
        earlier, later = order[:-1], order[1:]
        seen = (trails.hindsight[earlier] == trails.hindsight[later]) & (trails.hindsight[later] >= 0)
        seen &= np.isin(earlier, self.ends.rows) & np.isin(later, self.starts.rows)
        backwards = np.searchsorted(self.ends.rows, earlier[seen]) * count + np.searchsorted(
            self.starts.rows, later[seen]
        )
        return np.divmod(np.unique(np.concatenate([*keys, backwards, linked * count + linked + 1])), count)

    def _votes(self, ids: Array) -> list[Array]:
        """Whether a tracker gave the two sides one id or two: at the join itself, and some way off on both sides."""
        votes = []
        for reach in (0, 4, 16):
            old, new = (
                ids[side.window[pieces, np.minimum(side.weights.sum(1) - 1, reach)[pieces]]]
                for side, pieces in ((self.ends, self.before), (self.starts, self.after))
            )
            known = (old >= 0) & (new >= 0)
            votes += [known & (old == new), known & (old != new)]
        return votes

    def _geometry(self) -> list[Array]:
        trails, ends, starts, before, after = self.trails, self.ends, self.starts, self.before, self.after
        last, first = ends.rows[before], starts.rows[after]
        gap = (trails.frames[first] - trails.frames[last])[:, None]
        unit = np.sqrt(trails.units[last] * trails.units[first])
        scatter = (ends.scatter[before] + starts.scatter[after]) / 2
        spread = unit * (length(scatter) + 0.01) * gap[:, 0] ** 0.75
        ahead, moved = gap / (1 + gap / 60), trails.axes[first] - trails.axes[last]
        steadied = moved - trails.camera[trails.frames[first]] + trails.camera[trails.frames[last]]
        misses, turns = [moved, steadied, steadied - ahead * (ends.steadied[before] + starts.steadied[after]) / 2], []
        for line in range(len(_MEMORIES)):
            step = starts.places[after, line] - ends.places[before, line]
            old, new = ends.velocities[before, line], starts.velocities[after, line]
            misses += [step - ahead * old, step - ahead * new, step - ahead * (old + new) / 2]
            turns.append(2 * (old * new)[:, :2].sum(1) / (length(old) ** 2 + length(new) ** 2 + 1e-9))
        resized, middle = np.abs(starts.sizes[after] - ends.sizes[before]), misses[8]
        linked = (first == last + 1) & (trails.tracks[last] == trails.tracks[first])
        backwards = self._votes(trails.hindsight)
        far = np.log1p(length(misses[5]) / spread)
        bottom = middle[:, 1] + (np.exp(starts.places[after, 1, 3]) - np.exp(ends.places[before, 1, 3])) / 2
        return [
            # A rough answer, for the network to improve on.
            2.5 * linked + 2.5 * backwards[0] - 1.5 - 1.5 * far - 0.3 * np.log(gap[:, 0]),
            linked,
            *self._votes(trails.given),
            *backwards,
            np.log(gap),
            gap == 1,
            *(np.log(0.2 + length(miss) / spread) for miss in misses),
            *turns,
            squash(np.abs(middle[:, :2]) / unit[:, None], 0.3),
            squash(np.abs(bottom) / unit, 0.2),
            squash(np.abs(2 * middle[:, 1] - bottom) / unit, 0.2),
            squash(np.abs(moved[:, 2:]) / (scatter[:, 2:] + 0.01), 1.5),
            squash(np.abs(middle[:, 2:]), 0.15),
            squash(resized, 0.15),
            squash(np.abs(np.logaddexp(*(2 * starts.sizes[after].T)) - np.logaddexp(*(2 * ends.sizes[before].T))), 0.3),
            np.abs(ends.summary[before, 2:6] - starts.summary[after, 2:6]),
        ]

    def _appearance(self, embeddings: Array | None) -> list[Array]:
        """Evidence for each join, and how well the embedder tells objects apart here; 0 if no better than chance."""
        nothing, trails = [np.zeros(len(self.before))] * 2, self.trails
        if embeddings is None:
            return nothing
        ends, starts = (self._looks(side, embeddings) for side in (self.ends, self.starts))
        valid = (abs(ends).sum(1)[self.before] > 0) & (abs(starts).sum(1)[self.after] > 0)
        distance = np.sqrt(np.maximum(1 - np.einsum("pe,pe->p", ends[self.before], starts[self.after]), 0))
        full = valid & (self.ends.weights[:, 5])[self.before] & (self.starts.weights[:, 5])[self.after]
        same = trails.tracks[self.ends.rows][self.before] == trails.tracks[self.starts.rows][self.after]
        own, others = distance[full & same & (self.after == self.before + 1)], distance[full & ~same]
        if min(len(own), len(others)) < 5:
            return nothing
        span = np.median(others) - np.median(own)
        separation = (
            span / np.sqrt((own.var() + others.var()) / 2 + 1e-6) - 0.3 - 3 / np.sqrt(min(len(own), len(others)))
        )
        trust = valid * squash(max(separation, 0.0), 2.0)
        return [trust * np.clip(0.6 - (distance - np.median(own)) / max(span, 1e-6), -1, 1), trust]

    def _looks(self, side: Side, embeddings: Array) -> Array:
        total = np.zeros((len(side.rows), embeddings.shape[1]), np.float32)
        for at in range(0, _CONTEXT, 2):
            total += side.weights[:, at, None] * embeddings[self.trails.rows[side.window[:, at]]]
        return total / np.maximum(np.linalg.norm(total, axis=1, keepdims=True), 1e-12)

    def with_rivals(self, layers: Layers) -> Array:
        """The features again, led by each join's odds once the ends and starts are shared out among their suitors."""
        odds = self.features[:, 0] + run(layers, self.features)[:, 0]
        weight, free = np.exp(odds.clip(max=12)), np.ones(len(odds))
        for _ in range(6):  # belief propagation
            claim = weight / (1 + np.bincount(self.before, weight * free)[self.before] - weight * free)
            free = 1 / (1 + np.bincount(self.after, claim)[self.after] - claim)
        return np.column_stack(
            [np.log(claim * free + 1e-5), odds, np.log(free), np.log(claim + 1e-5), self.features[:, 1:]]
        )

    def choose(self, glance: Layers, judge: Layers, min_join: float, loyalty: float = 0.0) -> Trails:
        """The trails after the best set of joins. `loyalty` is added to the probability of those that they had."""
        features = self.with_rivals(glance)
        probability = 1 / (1 + np.exp(-(features[:, 0] + run(judge, features)[:, 0]).clip(-30, 30)))
        chosen = best_pairs(self.before, self.after, probability - min_join + loyalty * self.features[:, _LINKED])
        heads = np.arange(len(self.ends.rows))
        heads[self.after[chosen]] = self.before[chosen]
        while (heads != heads[heads]).any():
            heads = heads[heads]
        certainty = np.ones(len(self.trails.tracks))
        certainty[self.ends.rows[self.before[chosen]]] = probability[chosen]
        return replace(self.trails, certainty=certainty).regrouped(
            np.repeat(heads, self.ends.rows - self.starts.rows + 1)
        )
