"""TrackEval's counts, remembered by the content of the tracks and labels. Scoring takes far longer than tracking."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import RunError
from mottrack.pipeline import cache
from mottrack.plugin.sources import loaded_source_digest
from mottrack.scoring.metrics import score_sequence
from mottrack.scoring.protocols import prepare


def cached_scores(sequence: Sequence, tracks: BoxTable) -> tuple[dict[str, Any], dict[str, Any]]:
    """The counts and the evidence, each by class name."""
    classes = [(label, sequence.class_names[label]) for label in sequence.scored_classes]
    about = classes, sorted(sequence.class_names), asdict(sequence.rules), sequence.size
    key = digest(tracks, sequence.truth(), about, loaded_source_digest(_score))
    entry = None
    with suppress(RunError):  # a full or unreadable cache only costs time here
        entry = cache.load("scores", key)
    if entry is None:
        entry = _score(sequence, tracks)
        with suppress(RunError):
            cache.store("scores", key, entry)
    return entry["counts"], entry["evidence"]


def _score(sequence: Sequence, tracks: BoxTable) -> dict[str, Any]:
    from mottrack.scoring.evidence import gather_evidence

    classes = prepare(sequence, tracks)
    evidence = gather_evidence(classes)
    return {"counts": score_sequence(sequence, tracks, classes), "evidence": evidence}
