"""From the outcomes of a row's jobs to its lines in the leaderboard."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from statistics import fmean
from typing import Any

from mottrack.digests import digest
from mottrack.pipeline.comparison.grid import Row
from mottrack.pipeline.comparison.jobs import Outcome
from mottrack.pipeline.comparison.plan import Plan
from mottrack.pipeline.comparison.supply import Portion
from mottrack.pipeline.results.identity import DIGITS, joint_digest
from mottrack.plugin.detectors import detector_inputs
from mottrack.plugin.entry import Weights
from mottrack.scoring.metrics import class_rows

Line = dict[str, Any]

_UNSCORED = dict.fromkeys(("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW", "FP", "FN"))


@dataclass
class Result:
    """What became of a row.

    Attributes:
        outcomes: By the sequence's position. Their `text` is dropped once it is written.
        digests: Those of the result files, likewise.
        errors: Likewise; -1 stands for the row as a whole.
    """

    row: Row
    portions: list[Portion]
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    digests: dict[int, str] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    tuned: dict[str, Any] | None = None

    @property
    def error(self) -> str | None:
        """The first in the order of the sequences, so that it does not depend on which job ended first."""
        return self.errors[min(self.errors)] if self.errors else None

    def total(self, attribute: str) -> dict[str, Any]:
        """The sum of the outcomes' ``counts`` or ``seconds``."""
        totals: Counter[str] = Counter()
        for _, outcome in sorted({} if self.errors else self.outcomes.items()):
            totals.update(getattr(outcome, attribute))
        return dict(totals)


def leaderboard_lines(plan: Plan, results: list[Result]) -> list[Line]:
    """One line for each row and class, not yet ranked."""
    described = [_describe(plan, result) for result in results]
    scored = [_score(result) for result in results]
    sequence = plan.sequences[0]
    # A row without scores is listed once, in the table that heads the others.
    classes = [line["class"] for lines in scored for line in lines]
    classes = classes or [
        sequence.class_names[label] for label in sequence.scored_classes if len(sequence.scored_classes) == 1
    ]
    headline = "detection-averaged" if "detection-averaged" in classes else next(iter(classes), "all")
    lines = []
    for common, by_class in zip(described, scored, strict=True):
        for scores in by_class or [{"class": headline, **_UNSCORED, "sequences": {}}]:
            line = {"tracker": common["tracker"], "embedder": common["embedder"], "class": None, **common, **scores}
            conditions = ("data", "detections", "protocol", "rules", "class", "stride", "offline")
            lines.append(line | {"group": digest([line[key] for key in conditions])[:DIGITS]})
    return lines


def _score(result: Result) -> list[Line]:
    sequences = {index: portion.sequence for index, portion in enumerate(result.portions) if portion.sequence.has_truth}
    if result.errors or not sequences:
        return []
    return class_rows(
        next(iter(sequences.values())).rules,
        {sequence.name: result.outcomes[index].scores for index, sequence in sequences.items()},
        {sequence.name: result.outcomes[index].evidence for index, sequence in sequences.items()},
    )


def _describe(plan: Plan, result: Result) -> Line:
    row, portions = result.row, result.portions
    sequences = [portion.sequence for portion in portions]
    damage = ", ".join(
        f"{name}={value:g}" for name, value in (("dropout", row.dropout), ("jitter", row.jitter)) if value
    )
    detections = joint_digest(portion.detections_digest for portion in portions)
    weights = [plan.weights[choice.component.kind, choice.spec] for choice in plan.choices_of(row)]
    return {
        **asdict(row),
        "id": row.id,
        "tracks": None if result.errors else f"tracks/{row.id}",
        "control": row.control,
        "offline": bool(row.post),
        "degradation": damage or None,
        "protocol": _protocol(plan, result),
        "rules": next((sequence.protocol for sequence in sequences if sequence.has_truth), None),
        "split": plan.experiment.split,
        "camera": plan.experiment.camera if plan.reads_warps(row) else None,
        "synthetic": any(sequence.synthetic for sequence in sequences),
        "adapted": any(_has_seen(one, portion) for one in weights for portion in portions),
        "tuned": result.tuned,
        "frames": sum(sequence.length for sequence in sequences),
        "fps": fmean(sequence.fps for sequence in sequences),
        "data": joint_digest(portion.data_digest for portion in portions),
        "detections": detections if plan.reads_detections(row) else None,
        "tracks_digest": None if result.errors else joint_digest(result.digests.values()),
        "counts": result.total("counts"),
        "error": result.error,
    }


def _has_seen(weights: Weights, portion: Portion) -> bool:
    if any(fnmatchcase(portion.sequence.name, pattern) for pattern in weights.sequences):
        return True
    return bool(weights.footage) and not _pictures_digests(portion).isdisjoint(weights.footage)


def _pictures_digests(portion: Portion) -> set[str]:
    """The digests of the footage and of those of its halves that are scored."""
    scored = portion.feed.sequence
    views = [scored.whole.part(split) for split in ("all", "train-half", "val-half") if scored.whole.length > 2]
    overlapping = (view for view in (scored, *views) if not set(view.source_frames).isdisjoint(scored.source_frames))
    return {view.pictures.digest for view in overlapping if view.pictures}


def _protocol(plan: Plan, result: Result) -> str:
    """Which of the things that are all called "public detections" the row did, or ``private``."""
    row, detector = result.row, plan.experiment.detector
    if not plan.reads_detections(row):
        source = "private"
    elif detector:
        source = "refined" if "public" in detector_inputs(plan.choices["detector", detector]) else "private"
    else:
        source = "public" if plan.has_public_detections else "private"
    return f"gated:{row.public_filter}" if row.public_filter and source != "public" else source
