"""What the reader of a run should know that its rows do not show. Each fact is found first, and worded by itself."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from mottrack.pipeline.extract import Inputs
from mottrack.pipeline.job import Outcome
from mottrack.pipeline.plan import Plan
from mottrack.records import Condition
from mottrack.wording import listed


@dataclass(frozen=True)
class NoEmbedder:
    """Other rows have embedders, and this tracker has none."""

    tracker: str
    could_use_one: bool

    def __str__(self) -> str:
        if self.could_use_one:
            return f"{self.tracker} ran on boxes alone; name an --embedder to give it one."
        return f"{self.tracker} uses no embeddings, so it ran once."


@dataclass(frozen=True)
class NoCameraMotion:
    trackers: tuple[str, ...]
    without_pictures: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"{listed(self.trackers)} ran without camera motion on every sequence, since there are no pictures for "
            f"{listed(self.without_pictures)}."
        )


@dataclass(frozen=True)
class IdleFilter:
    def __str__(self) -> str:
        return "The detections are the public boxes themselves, so the public filter has nothing to refuse."


@dataclass(frozen=True)
class Unlabelled:
    sequences: tuple[str, ...]

    def __str__(self) -> str:
        return f"Tracked but left out of every score, for lack of ground truth: {listed(self.sequences)}."


@dataclass(frozen=True)
class PartlyLabelled:
    sequences: tuple[str, ...]
    labelled: int
    frames: int

    def __str__(self) -> str:
        return (
            f"Only the labelled frames of {listed(self.sequences)} are scored: {self.labelled:,} of {self.frames:,}. "
            "The trackers saw them all."
        )


@dataclass(frozen=True)
class Points:
    """The labels are points, which match within a distance that may differ between sequences."""

    least: float
    most: float

    def __str__(self) -> str:
        within = " to ".join(dict.fromkeys(f"{distance:.3g}" for distance in (self.least, self.most)))
        return f"The labels are points, which match within {within} pixels; see --match-distance."


@dataclass(frozen=True)
class HighThreshold:
    """A tracker ignored this `share` of the detections, whose scores run from `low` to `high`."""

    tracker: str
    share: float
    low: float
    high: float

    @classmethod
    def find(cls, tracker: str, counts: Mapping[str, Any], low: float, high: float) -> Self | None:
        discarded, total = counts.get("detections_below_threshold", 0), counts.get("detections", 0)
        return cls(tracker, discarded / total, low, high) if discarded > total / 2 > 0 else None

    def __str__(self) -> str:
        return (
            f"The score threshold of {self.tracker} discards {self.share:.0%} of the detections, whose scores run from "
            f"{self.low:.3g} to {self.high:.3g}. See: mottrack describe {self.tracker.partition(':')[0]}"
        )


@dataclass(frozen=True)
class FewTracks:
    """A tracker's results hold next to nothing, although it ignored few detections: they start no tracks."""

    tracker: str
    boxes: int
    detections: int
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"{self.tracker} tracked {self.boxes:,} boxes from {self.detections:,} detections, whose scores run from "
            f"{self.low:.3g} to {self.high:.3g}. Its score to start a track may be too high; --tune sets it."
        )


@dataclass(frozen=True)
class OtherScale:
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"The detections' scores run from {self.low:.3g} to {self.high:.3g}. Published trackers' thresholds "
            "assume 0 to 1; --tune sets them for this scale."
        )


@dataclass(frozen=True)
class BlindToAppearance:
    def __str__(self) -> str:
        return "The estimate sees boxes alone, so it cannot credit an embedder. To compare those: mottrack inspect"


def find_notes(
    plan: Plan, inputs: Mapping[Condition, list[Inputs]], outcomes: Mapping[str, list[Outcome]]
) -> Iterator[object]:
    rows = [row for row in plan.rows if not row.error]
    embedded = {row.tracker for row in plan.rows if row.embedder}
    takers = {row.tracker for row in rows if "embeddings" in plan.needs(row.method).used}
    if embedded or plan.experiment.embedders:
        yield from (NoEmbedder(row.tracker, row.tracker in takers) for row in rows if row.tracker not in embedded)
    if any(row.is_estimated and row.embedder for row in rows):
        yield BlindToAppearance()
    blind = tuple(sequence.name for sequence in plan.sequences if not sequence.pictures)
    unmoved = tuple(row.tracker for row in rows if "warp" in (row.ran_without or ()))
    if unmoved and plan.experiment.camera != "none" and 0 < len(blind) < len(plan.sequences):
        yield NoCameraMotion(unmoved, blind)
    if any(row.public_filter and row.protocol == "public" for row in rows):
        yield IdleFilter()
    unlabelled = tuple(sequence.name for sequence in plan.sequences if not sequence.has_truth)
    if 0 < len(unlabelled) < len(plan.sequences):
        yield Unlabelled(unlabelled)
    if partly := [sequence for sequence in plan.sequences if not sequence.labelled.all()]:
        labelled = sum(int(one.labelled.sum()) for one in partly)
        yield PartlyLabelled(tuple(one.name for one in partly), labelled, sum(one.length for one in partly))
    if distances := [sequence.match_distance for sequence in plan.sequences if sequence.match_distance]:
        yield Points(min(distances), max(distances))
    scores = [one.detections.scores for one in inputs[Condition()] if len(one.detections)]
    if scores and (readers := [row for row in rows if row.detections and not row.control]):
        low, high = min(float(one.min()) for one in scores), max(float(one.max()) for one in scores)
        for row in readers:
            given = sum(len(one.detections) for one in inputs[row.condition])
            if threshold := HighThreshold.find(row.tracker, row.counts or {}, low, high):
                yield threshold
            elif (boxes := sum(one.boxes for one in outcomes[row.id])) < given / 50:
                yield FewTracks(row.tracker, boxes, given, low, high)
        if low < 0 or high > 1:
            yield OtherScale(low, high)
