"""What a report needs from one result beyond its scores, small enough to keep in the run record.

    truth    a digest of the scored labels, by which copies of a sequence are known
    cohorts  the sequence's `Counts`, split over groups of objects that appear at about the same time
    spans    [object id, first frame, last frame, track id] for each stretch that one track follows one object

Two consecutive spans of an object are one of CLEAR's identity switches.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.scoring.counts import TRACKED_BOXES, WIDTH
from mottrack.scoring.overlaps import Overlaps

if TYPE_CHECKING:
    from mottrack.scoring.matcher import Matching

Evidence = dict[str, Any]

COHORTS = 10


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

    matching, digest = Matching(overlaps), _digest(overlaps.truth)
    return {"truth": digest, "cohorts": _cohort_counts(matching).round(4).tolist(), "spans": _spans(matching).tolist()}


def pool_evidence(classes: Iterable[Evidence]) -> Evidence:
    """The evidence for a row that combines classes. Its switches stay with the rows of each class."""
    classes = list(classes)
    cohorts = [cohort for evidence in classes for cohort in evidence["cohorts"]]
    return {"truth": "".join(evidence["truth"] for evidence in classes), "cohorts": cohorts, "spans": []}


def _cohort_counts(matching: "Matching") -> NDArray[np.float64]:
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
    owners[overlaps.track_rows[pairs]] = cohorts[matching.objects[overlaps.truth_rows[pairs]]]
    counts[:, TRACKED_BOXES] = np.bincount(owners, minlength=len(counts))
    return counts


def _spans(matching: "Matching") -> NDArray[np.int64]:
    rows, columns = matching.clear_matches
    truth, tracks = matching.overlaps.truth, matching.overlaps.tracks
    objects, frames, followers = truth.ids[rows], truth.frames[rows], tracks.ids[columns]
    if matching.overlaps.frames is not None:
        frames = matching.overlaps.frames[frames]
    starts = np.ones(len(rows), bool)
    starts[1:] = (objects[1:] != objects[:-1]) | (followers[1:] != followers[:-1])
    return np.column_stack((objects[starts], frames[starts], frames[np.roll(starts, -1)], followers[starts]))
