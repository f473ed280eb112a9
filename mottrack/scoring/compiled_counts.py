"""TrackEval's counts from the compiled matcher, which needs no table of all true ids by all track ids."""

from typing import Any

import numpy as np

from mottrack.scoring import counts as layout
from mottrack.scoring.matcher import Matching
from mottrack.scoring.overlaps import EPSILON, Overlaps


def compiled_counts(overlaps: Overlaps) -> dict[str, Any]:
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
    keys = matching.objects[overlaps.truth_rows[pairs]] * len(track_sizes) + matching.tracks[overlaps.track_rows[pairs]]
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
    matched = partners[overlaps.truth_rows] == overlaps.track_rows
    return {"MOTP_sum": float(overlaps.similarity[matched].sum()), "Frag": int(resumed.sum())}
