"""Recognises, by content, the footage that a component's weights learned from."""

import numpy as np
from numpy.typing import NDArray

from mottrack.data.sequence import Sequence
from mottrack.plugin.entry import Weights

_PATH_BOXES = 5  # one box could recur in other footage by chance; an object's path over several frames does not
_FINGERPRINTS = 128
_PREFIX = "labels/1:"


def label_fingerprints(sequence: Sequence) -> tuple[str, ...]:
    """For `Weights.footage`: hashes of a few objects' paths in the frames in view, which reveal no box.

    They outlast a new name, file format or frame numbering, and a choice of classes or frames.
    """
    return tuple(f"{_PREFIX}{value:016x}" for value in _path_hashes(sequence)[:_FINGERPRINTS].tolist())


def has_seen(weights: Weights, sequence: Sequence) -> bool:
    """Whether the weights learned from the labels or the pictures of any frames in view."""
    paths = [int(mark.removeprefix(_PREFIX), 16) for mark in weights.footage if mark.startswith(_PREFIX)]
    if paths and np.isin(np.array(paths, np.uint64), _path_hashes(sequence)).any():
        return True
    return len(paths) < len(weights.footage) and not _picture_digests(sequence).isdisjoint(weights.footage)


def _path_hashes(sequence: Sequence) -> NDArray[np.uint64]:
    """Sorted, so that the first ones are an even sample. A path that recurs, as at a standstill, marks no frames."""
    if not sequence.has_truth:
        return np.zeros(0, np.uint64)
    truth = sequence.whole.truth()
    order = np.lexsort((truth.ids, truth.labels))
    frames, ids, corners = truth.frames[order], truth.ids[order], truth.boxes[order].round().astype(np.int64)
    first = np.arange(max(0, len(truth) - _PATH_BOXES + 1))
    last = first + _PATH_BOXES - 1
    hashes = np.zeros(len(first), np.uint64)
    for step in range(_PATH_BOXES):
        for coordinate in corners[first + step].T.astype(np.uint64):
            hashes = (hashes + coordinate) * np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(29)
    view = sequence.source_frames
    in_view = (ids[first] == ids[last]) & (frames[first] >= view.start) & (frames[last] < view.stop)
    distinct, where, counts = np.unique(hashes, return_index=True, return_counts=True)
    return distinct[(counts == 1) & in_view[where]]


def _picture_digests(sequence: Sequence) -> set[str]:
    """Those of the frames in view, and of the whole and each half that shares a frame with them."""
    whole = sequence.whole
    views = [whole.part(split) for split in ("all", "train-half", "val-half") if whole.length > 2]
    in_view = set(sequence.source_frames)
    overlapping = (view for view in (sequence, *views) if not in_view.isdisjoint(view.source_frames))
    return {view.pictures.digest for view in overlapping if view.pictures}
