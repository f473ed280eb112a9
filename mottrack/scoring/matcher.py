"""The compiled matcher: HOTA, CLEAR and Identity as TrackEval defines them, fast enough for a search.

It serves tuning, intervals, error events, and sequences with too many ids for TrackEval. The two can differ only
where several matchings are exactly as good, such as two identical boxes in one frame.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.assignment import best_pairs
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.scoring import counts as layout
from mottrack.scoring.counts import THRESHOLDS, Counts
from mottrack.scoring.matcher_kernels import box_pairs, clear_pairs, link_pairs
from mottrack.scoring.overlaps import EPSILON, Integers, Overlaps
from mottrack.scoring.protocols import MIN_IOU, Preprocessor


class Scorer:
    """Scores many results on one sequence, under its protocol. `sum` combines the counts of sequences."""

    def __init__(self, sequence: Sequence) -> None:
        self._prepare = Preprocessor(sequence, pairs=box_pairs, match=best_pairs)
        self._empty = dict.fromkeys(sequence.scored_names, Counts(np.zeros(layout.WIDTH)))

    def counts(self, tracks: BoxTable, only_hota: bool = False) -> dict[str, Counts]:
        """The counts of each class."""
        return self._empty | {name: Matching(pairs).total(only_hota) for name, pairs in self._prepare(tracks).items()}

    def hota_counts(self, tracks: BoxTable) -> dict[str, Counts]:
        """Quicker, and good for HOTA, DetA and AssA only."""
        return self.counts(tracks, only_hota=True)


class Matching:
    """The matches between one class's truth and tracks. A link is an (object, track) pair that overlaps somewhere.

    Attributes:
        objects: (N,) For each true box, its object, numbered from 0.
        tracks: (M,) For each tracked box, its track, numbered from 0.
    """

    def __init__(self, overlaps: Overlaps) -> None:
        self.overlaps = overlaps
        self.objects, self.tracks = _numbered(overlaps.truth.ids), _numbered(overlaps.tracks.ids)
        self._object_sizes, self._track_sizes = np.bincount(self.objects), np.bincount(self.tracks)
        self._pairs = overlaps.truth_indices, overlaps.track_indices
        self._links, self._link_objects, self._link_tracks = link_pairs(
            self.objects[overlaps.truth_indices], self.tracks[overlaps.track_indices]
        )
        self._link_sizes = self._object_sizes[self._link_objects] + self._track_sizes[self._link_tracks]

    @cached_property
    def hota_pairs(self) -> Integers:
        """The pairs of HOTA's one assignment, which its thresholds then filter."""
        (rows, columns), similarity = self._pairs, self.overlaps.similarity
        rivalry = np.bincount(columns, similarity)[columns] + np.bincount(rows, similarity)[rows] - similarity
        shares = np.divide(similarity, rivalry, out=np.zeros_like(similarity), where=rivalry > EPSILON)
        potential = np.bincount(self._links, shares)
        alignment = potential / (self._link_sizes - potential)
        return np.flatnonzero(best_pairs(rows, columns, alignment[self._links] * similarity))

    @cached_property
    def clear_matches(self) -> tuple[Integers, Integers]:
        """The indices of the true and the tracked boxes that CLEAR matches, ordered by object and then by frame."""
        truth, tracks, similarity = self.overlaps.truth, self.overlaps.tracks, self.overlaps.similarity
        eligible = np.flatnonzero(similarity >= MIN_IOU - EPSILON)
        rows, columns = (side[eligible] for side in self._pairs)
        both = (np.diff(truth.offsets) > 0) & (np.diff(tracks.offsets) > 0)
        offsets = np.append(np.searchsorted(rows, truth.offsets[:-1][both]), len(rows))
        chosen = clear_pairs(offsets, rows, columns, similarity[eligible], self.objects[rows], self.tracks[columns])
        rows, columns = rows[chosen], columns[chosen]
        order = np.argsort(self.objects[rows], kind="stable")
        return rows[order], columns[order]

    def by_object(self, only_hota: bool = False) -> NDArray[np.float64]:
        """(objects, WIDTH) Each object's part of the counts. Tracked boxes are left at 0: some have no object."""
        counts = np.zeros((len(self._object_sizes), layout.WIDTH))
        counts[:, layout.TRUE_BOXES] = self._object_sizes
        self._add_hota(counts)
        if not only_hota:
            self._add_clear(counts)
            self._add_identity(counts)
        return counts

    def total(self, only_hota: bool = False) -> Counts:
        values = self.by_object(only_hota).sum(0)
        values[layout.TRACKED_BOXES] = len(self.tracks)
        return Counts(values)

    def _add_hota(self, counts: NDArray[np.float64]) -> None:
        links, levels = self._links[self.hota_pairs], len(THRESHOLDS) + 1
        passed = np.searchsorted(THRESHOLDS - EPSILON, self.overlaps.similarity[self.hota_pairs], "right")
        is_used = np.bincount(links) > 0
        used, links = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[links]
        histogram = np.bincount(links * levels + passed, minlength=len(used) * levels).reshape(-1, levels)
        matches = histogram[:, :0:-1].cumsum(1)[:, ::-1]
        objects, starts = np.unique(self._link_objects[used], return_index=True)
        counts[objects, layout.MATCHES] = np.add.reduceat(matches, starts)
        counts[objects, layout.ASSOCIATION] = np.add.reduceat(
            matches**2 / (self._link_sizes[used, None] - matches), starts
        )

    def _add_clear(self, counts: NDArray[np.float64]) -> None:
        rows, columns = self.clear_matches
        objects = self.objects[rows]
        switched = (np.diff(objects) == 0) & (np.diff(self.tracks[columns]) != 0)
        counts[:, layout.CLEAR_MATCHES] = np.bincount(objects, minlength=len(counts))
        counts[:, layout.SWITCHES] = np.bincount(objects[1:][switched], minlength=len(counts))

    def _add_identity(self, counts: NDArray[np.float64]) -> None:
        shared = np.bincount(self._links, self.overlaps.similarity >= MIN_IOU).astype(float)
        chosen = best_pairs(self._link_objects, self._link_tracks, shared)
        counts[self._link_objects[chosen], layout.IDENTITY_MATCHES] = shared[chosen]


def trackeval_fields(overlaps: Overlaps) -> dict[str, Any]:
    """The fields that TrackEval's `combine_sequences` reads. Neither side may be empty."""
    matching = Matching(overlaps)
    by_object = matching.by_object()
    by_object = by_object[by_object[:, layout.TRUE_BOXES] > 0]
    totals = by_object.sum(axis=0)
    counts = _hota_means(matching) | _clear_details(matching)
    for prefix, matches in (
        ("HOTA_", totals[layout.MATCHES]),
        ("CLR_", int(totals[layout.CLEAR_MATCHES])),
        ("ID", int(totals[layout.IDENTITY_MATCHES])),
    ):
        counts[f"{prefix}TP"] = matches
        counts[f"{prefix}FN"], counts[f"{prefix}FP"] = len(overlaps.truth) - matches, len(overlaps.tracks) - matches
    tracked = by_object[:, layout.CLEAR_MATCHES] / by_object[:, layout.TRUE_BOXES]
    mostly, lost = int((tracked > 0.8).sum()), int((tracked < 0.2).sum())
    return counts | {
        "AssA": totals[layout.ASSOCIATION] / np.maximum(1, totals[layout.MATCHES]),
        "IDSW": int(totals[layout.SWITCHES]),
        "MT": mostly,
        "ML": lost,
        "PT": len(tracked) - mostly - lost,
        "CLR_Frames": overlaps.truth.length,
    }


def _hota_means(matching: Matching) -> dict[str, Any]:
    """AssRe, AssPr and LocA at each threshold."""
    overlaps, pairs = matching.overlaps, matching.hota_pairs
    object_sizes, track_sizes = np.bincount(matching.objects), np.bincount(matching.tracks)
    keys = (
        matching.objects[overlaps.truth_indices[pairs]] * len(track_sizes)
        + matching.tracks[overlaps.track_indices[pairs]]
    )
    keys, links = np.unique(keys, return_inverse=True)
    objects, tracks = np.divmod(keys, len(track_sizes))
    similarity, means = overlaps.similarity[pairs], []
    for threshold in layout.THRESHOLDS:
        passed = similarity >= threshold - EPSILON
        squares = np.bincount(links, passed) ** 2
        sums = (squares / object_sizes[objects]).sum(), (squares / track_sizes[tracks]).sum(), similarity @ passed
        means.append(np.divide(sums, max(1, int(passed.sum()))))
    return dict(zip(("AssRe", "AssPr", "LocA"), np.transpose(means), strict=True))


def _clear_details(matching: Matching) -> dict[str, Any]:
    overlaps, (rows, columns) = matching.overlaps, matching.clear_matches
    partners = np.full(len(overlaps.truth), -1)
    partners[rows] = columns
    # A frame that lacks truth or tracks altogether interrupts nothing.
    steps = np.cumsum((np.diff(overlaps.truth.offsets) > 0) & (np.diff(overlaps.tracks.offsets) > 0))
    resumed = (np.diff(matching.objects[rows]) == 0) & (np.diff(steps[overlaps.truth.frames[rows]]) > 1)
    matched = partners[overlaps.truth_indices] == overlaps.track_indices
    return {"MOTP_sum": float(overlaps.similarity[matched].sum()), "Frag": int(resumed.sum())}


def _numbered(ids: Integers) -> Integers:
    """Small numbers in place of ids. They may have gaps, which spares a sort."""
    if len(ids) and ids.min() >= 0 and ids.max() <= len(ids) // 8:
        return ids.copy()
    return np.unique(ids, return_inverse=True)[1]
