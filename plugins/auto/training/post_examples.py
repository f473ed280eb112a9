"""Examples for the networks of `--post auto`."""

from dataclasses import replace

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack_plugins.auto.arrays import Array, paired_iou
from mottrack_plugins.auto.redrawing import Drafts
from mottrack_plugins.auto.relinking import Joins, Side, Trails, overlapping
from mottrack_plugins.auto.simulation import Clip
from mottrack_plugins.auto.simulation.chance import Chance
from mottrack_plugins.auto.training.examples import Examples, Truth, best_of
from mottrack_plugins.auto.weights_file import Layers


def with_swaps(tracks: BoxTable, chance: Chance) -> BoxTable:
    """The tracks as a careless tracker would give them: where two overlap, they now and then trade ids."""
    one, other, iou = overlapping(tracks.frames, tracks.boxes)
    ids, swapped = tracks.ids.copy(), (iou > 0.5) & (chance.random(len(iou)) < chance.between(0.005, 0.05))
    for a, b in zip(one[swapped][:50], other[swapped][:50], strict=True):
        later, pair = ids[tracks.offsets[tracks.frames[a] + 1] :], (ids[a], ids[b])
        later[:] = np.where(np.isin(later, pair), sum(pair) - later, later)
    return replace(tracks, ids=ids)


def _identity(side: Side, shows: Array) -> Array:
    """The object that most of the boxes beside each end or start show, the nearer counting for more."""
    seen, weights = shows[side.window[:, :8]], side.weights[:, :8] * 0.85 ** np.arange(8)
    votes = ((seen[:, :, None] == seen[:, None]) * weights[:, None]).sum(2) * np.where(seen < 0, 0.5, 1)
    return seen[np.arange(len(seen)), votes.argmax(1)]


def join_examples(clip: Clip, joins: Joins, glance: Layers, count: int, chance: Chance) -> dict[str, Examples]:
    """A join is right if it leads to the very next piece of the same object."""
    trails, before, after = joins.trails, joins.before, joins.after
    shows = clip.detections.ids[trails.rows]
    old, new = _identity(joins.ends, shows)[before], _identity(joins.starts, shows)[after]
    gap = trails.frames[joins.starts.rows[after]] - trails.frames[joins.ends.rows[before]]
    # Of two joins over one gap, that between the longer stretches is the right one.
    nearness = 1 / (gap + 0.4 * (joins.ends.summary[before, 0] + joins.starts.summary[after, 0]))
    same = (old == new) & (old >= 0)
    right = best_of(before, nearness, same) & best_of(after, nearness, same)
    features = joins.with_rivals(glance)
    doubt = 1 / np.cosh(features[:, 1].clip(-30, 30) / 2)
    chosen = chance.permutation(np.flatnonzero(((old >= 0) | (new >= 0)) & (chance.random(len(gap)) < doubt + 0.05)))[
        :count
    ]
    return {
        "join_glance": {"inputs": joins.features[chosen], "right": right[chosen]},
        "join_judge": {"inputs": features[chosen], "right": right[chosen]},
    }


def redraw_examples(clip: Clip, trails: Trails, count: int, chance: Chance) -> dict[str, Examples]:
    drafts, shows, truth = Drafts(trails, clip.truth.length), clip.detections.ids[trails.rows], Truth(clip.truth)
    # A stray box does not change whom its track follows.
    agreed = (np.roll(shows, 1) == np.roll(shows, -1)) & (np.roll(trails.tracks, 1) == np.roll(trails.tracks, -1))
    shows = np.where(agreed, np.roll(shows, 1), shows)
    nearer = np.where(
        2 * drafts.frames <= trails.frames[drafts.earlier] + trails.frames[drafts.later], drafts.earlier, drafts.later
    )
    wanted = truth.at(shows[nearer], drafts.frames)
    fit = np.nan_to_num(
        paired_iou(drafts.origin + drafts.bases[..., 1] * ~drafts.detected[:, None] * drafts.units, wanted)
    )
    places = np.unique(shows[nearer] * 2**24 + drafts.frames, return_inverse=True)[1]
    fit *= best_of(places, np.bincount(trails.tracks)[trails.tracks[nearer]] + 1e6 * drafts.detected, fit > 0)
    offsets = np.where(fit[:, None] > 0.1, (wanted - drafts.origin) / drafts.units, np.nan)
    chosen = chance.permutation(np.flatnonzero(chance.random(len(fit)) < np.where(drafts.detected, 0.5, 1)))[:count]
    columns = {"inputs": drafts.features, "bases": drafts.bases, "scale": drafts.scale, "fit": fit, "truth": offsets}
    return {"redraw": {name: column[chosen] for name, column in columns.items()}}
