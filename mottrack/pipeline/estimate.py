"""Without labels: reference tracks made with the whole video in view, and a row's figures against them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable, ids_across_classes
from mottrack.data.sequence import Sequence, take_frames
from mottrack.pipeline.extract import Inputs
from mottrack.pipeline.run import has_own_times
from mottrack.plugin.posts import PostContext, apply_post, split_chain
from mottrack.plugin.registry import load_registry
from mottrack.plugin.trackers import create_tracker
from mottrack.scoring.agreement import Cohorts, deviations, estimate_of, totals
from mottrack.scoring.counts import TRUE_BOXES
from mottrack.scoring.evidence import cohort_counts
from mottrack.scoring.overlaps import Overlaps

if TYPE_CHECKING:
    from mottrack.scoring.matcher import Matching

# A learned tracker and a hand-made one, each with its offline steps. Both run forwards and backwards in time.
# The steps are bolder than their defaults, since true objects go on while they are hidden.
_JOIN = "link:max_gap_seconds=6,limit=6+interpolate:max_gap_seconds=3,min_seconds=0"
LEARNED, HAND_MADE = ("auto", f"{_JOIN}+smooth"), ("cbiou", _JOIN)
FRAGMENT_SECONDS = 1.0
_SURE = 0.5  # the share of boxes with its score that are tracked

References = tuple[BoxTable, ...]


class Agreement(NamedTuple):
    """A row's tracks on one sequence.

    Attributes:
        cohorts: Empty where there are no references.
        seconds: (K,) From the first box of each track to its last.
    """

    cohorts: Cohorts
    seconds: NDArray[np.float64]


def make_references(inputs: Inputs) -> References:
    """They depend on the boxes and their times alone. Warps, cuts and embeddings are there only if some row asks."""
    learned = [track_offline(inputs, *LEARNED, backwards) for backwards in (False, True)]
    inputs = inputs.with_detections(as_probabilities(inputs.detections, learned[0]))
    hand_made = [track_offline(inputs, *HAND_MADE, backwards) for backwards in (False, True)]
    return tuple(replace(tracks, extra={}) for tracks in (*learned, *hand_made))


def track_offline(inputs: Inputs, tracker: str, posts: str | None = None, backwards: bool = False) -> BoxTable:
    """Built-in components on boxes alone. The tracks' ``rows`` are those of the detections in either direction."""
    from mottrack.engine.sequence import track_sequence  # loads numba

    sequence, registry = inputs.sequence, load_registry()
    frames = np.arange(sequence.length)
    times = sequence.pictures.timestamps if sequence.pictures and has_own_times(sequence) else None
    if backwards:
        frames = frames[::-1]
        times = None if times is None else times[-1] - times[::-1]
    boxes, rows = take_frames(replace(inputs.detections, extra={}), frames)
    supplied: dict[str, Any] = {"fps": sequence.fps, "class_names": sequence.class_names}
    tracks = track_sequence(create_tracker(tracker, registry=registry, **supplied), boxes, times=times)
    for post in split_chain(posts):
        tracks = apply_post(registry.choose("post", post), tracks, PostContext(sequence.fps, boxes), **supplied)
    return take_frames(replace(tracks, extra={"rows": np.append(rows, -1)[tracks.extra["rows"]]}), frames)[0]


def as_probabilities(detections: BoxTable, tracks: BoxTable) -> BoxTable:
    """Each score becomes the share of such boxes that are in `tracks`, so fixed thresholds suit any detector."""
    from scipy.optimize import isotonic_regression

    if not len(detections):
        return detections
    _, level, counts = np.unique(detections.scores, return_inverse=True, return_counts=True)
    is_tracked = np.isin(np.arange(len(detections)), tracks.extra["rows"])
    shares = isotonic_regression(np.bincount(level, is_tracked) / counts, weights=counts).x
    return replace(detections, scores=shares[level].clip(0, 1))


def sure_tracklets(sequence: Sequence, detections: BoxTable) -> BoxTable:
    """The detections that are surely objects, with an id that lasts while tracking forwards and backwards agree."""
    inputs = Inputs(sequence, detections)
    forwards, backwards = (track_offline(inputs, LEARNED[0], None, back) for back in (False, True))
    ids = np.full((len(detections), 2), -1)
    for side, tracks in enumerate((forwards, backwards)):
        rows = tracks.extra["rows"]
        ids[rows[rows >= 0], side] = tracks.ids[rows >= 0]
    is_sure = (ids >= 0).all(axis=1) & (as_probabilities(detections, forwards).scores >= _SURE)
    return replace(detections, ids=np.unique(ids, axis=0, return_inverse=True)[1].ravel(), extra={}).select(is_sure)


def overlaps_of(first: BoxTable, second: BoxTable) -> Overlaps:
    """Two sets of tracks, with `first` in the place of the truth. Classes are pooled, and never match each other."""
    from mottrack.scoring.matcher_kernels import box_pairs  # loads numba

    rows, columns, ious = box_pairs(first.offsets, first.boxes, second.offsets, second.boxes)
    alike = first.labels[rows] == second.labels[columns]
    return Overlaps(_distinct(first), _distinct(second), rows[alike], columns[alike], ious[alike])


def match(first: BoxTable, second: BoxTable) -> "Matching":
    from mottrack.scoring.matcher import Matching

    return Matching(overlaps_of(first, second))


def _distinct(tracks: BoxTable) -> BoxTable:
    return replace(tracks, ids=ids_across_classes(tracks.frames, tracks.labels, tracks.ids))


def measure_agreement(sequence: Sequence, references: References, tracks: BoxTable) -> Agreement:
    ids, frames = _distinct(tracks).ids, tracks.frames
    first, last = (np.unique(ids[::step], return_index=True)[1] for step in (1, -1))
    seconds = (frames[::-1][last] - frames[first] + 1) / sequence.fps
    return Agreement([cohort_counts(match(reference, tracks)) for reference in references], seconds)


def row_figures(sequences: list[Agreement]) -> dict[str, Any]:
    """The keys of a row without labels."""
    seconds, cohorts = np.concatenate([one.seconds for one in sequences]), [one.cohorts for one in sequences]
    figures: dict[str, Any] = {
        "track_count": len(seconds),
        "median_track_seconds": float(np.median(seconds)) if len(seconds) else None,
        "fragments": int((seconds < FRAGMENT_SECONDS).sum()),
    }
    if all(cohorts) and (counts := totals(cohorts))[:, TRUE_BOXES].any():
        figures |= {"estimate": estimate_of(counts), "estimate_deviations": deviations(cohorts)}
    return figures
