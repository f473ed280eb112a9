"""The digests by which rows are known to share their data and their detections."""

from collections.abc import Iterable

from mottrack.data.sequence import Sequence
from mottrack.digests import digest

DIGITS = 16  # of a digest in a record


def labels_digest(sequence: Sequence) -> str:
    return digest(sequence.truth() if sequence.has_truth else sequence.length, sequence.scored_classes)


def joint_digest(digests: Iterable[str]) -> str:
    """One for all sequences, in any order, so that renaming them changes nothing."""
    return digest(sorted(digests))[:DIGITS]
