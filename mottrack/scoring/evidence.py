"""What a report needs from one result beyond its scores, small enough to keep in the run record.

    truth    a digest of the scored labels, by which copies of a sequence are known
    cohorts  the sequence's `Counts`, split over groups of objects that appear at about the same time
    spans    [object id, first frame, last frame, track id] for each stretch that one track follows one object
    misses   [object id, first frame, last frame, boxes] for each run of an object's boxes that have no match
    strays   [track id, first frame, last frame, boxes] likewise for a track's
    longest_stray  the track id of the longest such run, and a few of its boxes as [frame, x1, y1, x2, y2]

Matches are CLEAR's, and frames are the sequence's, from 0. Two consecutive spans of an object are a switch.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import xxhash
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.scoring.counts import TRACKED_BOXES, WIDTH
from mottrack.scoring.overlaps import Integers, Overlaps

if TYPE_CHECKING:
    from mottrack.scoring.matcher import Matching

Evidence = dict[str, Any]

COHORTS = 10
_STRAY_BOXES = 4


def truth_digest(sequence: Sequence) -> str:
    """The same for copies of a sequence, such as MOT17's three, whatever their names."""
    return _digest(sequence.scored_truth())


def _digest(truth: BoxTable) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(part.tobytes() for part in (truth.offsets, truth.ids, truth.boxes)))


def gather_evidence(classes: Mapping[str, Overlaps]) -> dict[str, Evidence]:
    """The evidence for each class that `protocols.prepare` gave."""
    return {name: evidence_of(overlaps) for name, overlaps in classes.items()}


def evidence_of(overlaps: Overlaps) -> Evidence:
    from mottrack.scoring.matcher import Matching  # loads numba, which a process that only pools can do without

    matching = Matching(overlaps)
    truth, tracks = overlaps.truth, overlaps.tracks
    frames = np.arange(truth.length) if overlaps.frames is None else overlaps.frames
    true, tracked = matching.clear_matches
    follows = _runs(true, truth.ids[true], tracks.ids[tracked])
    followers = np.zeros(len(truth), np.int64)
    followers[true] = tracks.ids[tracked]
    misses, strays = _unmatched_runs(truth, true), _unmatched_runs(tracks, tracked)
    return {
        "truth": _digest(truth),
        "cohorts": cohort_counts(matching).round(4).tolist(),
        "spans": follows.listed(truth, frames, followers[follows.first]),
        "misses": misses.listed(truth, frames, misses.sizes),
        "strays": strays.listed(tracks, frames, strays.sizes),
        "longest_stray": _longest(strays, tracks, frames),
    }


def pool_evidence(classes: Iterable[Evidence]) -> Evidence:
    """The evidence for a row that combines classes. Its switches stay with the rows of each class."""
    classes = list(classes)
    cohorts = [cohort for evidence in classes for cohort in evidence["cohorts"]]
    truth = "".join(evidence["truth"] for evidence in classes)
    return {"truth": truth, "cohorts": cohorts, "spans": [], "misses": [], "strays": [], "longest_stray": None}


def cohort_counts(matching: "Matching") -> NDArray[np.float64]:
    """(cohorts, WIDTH). Cohorts depend on the truth alone, so that they pair up between rows.

    An error tends to involve objects that are in view together, so neighbours in time share a cohort.
    """
    overlaps, sizes = matching.overlaps, np.bincount(matching.objects)
    order = np.flatnonzero(sizes)
    order = order[np.argsort(np.bincount(matching.objects, overlaps.truth.frames)[order] / sizes[order], kind="stable")]
    shares = (np.cumsum(sizes[order]) - sizes[order] / 2) / max(1, int(sizes.sum()))
    cohorts = np.zeros(len(sizes), np.int64)
    cohorts[order] = np.unique((shares * COHORTS).astype(int), return_inverse=True)[1]
    if len(order) <= COHORTS:
        cohorts[order] = np.arange(len(order))
    counts = np.zeros((cohorts.max(initial=0) + 1, WIDTH))
    np.add.at(counts, cohorts, matching.by_object())
    # A tracked box goes with the object that it matches, and a stray one by its time.
    owners = overlaps.tracks.frames * len(counts) // overlaps.tracks.length
    pairs = matching.hota_pairs
    owners[overlaps.track_indices[pairs]] = cohorts[matching.objects[overlaps.truth_indices[pairs]]]
    counts[:, TRACKED_BOXES] = np.bincount(owners, minlength=len(counts))
    return counts


@dataclass(frozen=True)
class _Runs:
    """R runs of a table's boxes. `boxes` has their indices, run after run, and each run begins at one of `starts`."""

    boxes: Integers
    starts: Integers

    @property
    def sizes(self) -> Integers:
        return np.diff(self.starts, append=len(self.boxes))

    @property
    def first(self) -> Integers:
        return self.boxes[self.starts]

    def listed(self, table: BoxTable, frames: Integers, values: Integers) -> list[list[int]]:
        """[id, first frame, last frame, value] for each run."""
        first, last = frames[table.frames[[self.first, self.boxes[self.starts + self.sizes - 1]]]]
        return cast(list[list[int]], np.column_stack((table.ids[self.first], first, last, values)).tolist())


def _runs(boxes: Integers, *keys: Integers) -> _Runs:
    """A run ends where any of the keys changes."""
    is_start = np.ones(len(boxes), bool)
    is_start[1:] = np.diff(keys).any(axis=0)
    return _Runs(boxes, np.flatnonzero(is_start))


def _unmatched_runs(table: BoxTable, matched: Integers) -> _Runs:
    order = np.argsort(table.ids, kind="stable")
    is_matched = np.isin(order, matched, kind="table")
    return _runs(order[~is_matched], table.ids[order[~is_matched]], np.cumsum(is_matched, dtype=np.int64)[~is_matched])


def _longest(runs: _Runs, table: BoxTable, frames: Integers) -> dict[str, Any] | None:
    if not len(runs.boxes):
        return None
    start, size = runs.starts[runs.sizes.argmax()], runs.sizes.max()
    shown = runs.boxes[start + np.linspace(0, size - 1, min(size, _STRAY_BOXES)).astype(int)]
    boxes = np.column_stack((frames[table.frames[shown]], table.boxes[shown].round().astype(int)))
    return {"id": int(table.ids[shown[0]]), "boxes": boxes.tolist()}
