"""A protocol, as data: which boxes count, and which predictions are forgiven."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Rules:
    """How ground truth and predictions are filtered before each class is scored.

    Two boolean columns of the truth's `extra` take part. Boxes marked ``ignored`` do not count. Those marked
    ``region`` are areas, not objects: an unmatched prediction that lies more than half inside one is dropped.

    Attributes:
        name: The protocol's name in reports.
        summary: What it does, in a sentence for the user.
        distractors: For a scored label, the labels whose matched predictions are dropped.
        matches_all_classes: True boxes of any class compete for predictions, not only the class and its distractors.
        forgives_ignored: Predictions matched to ignored boxes are dropped, where otherwise they are false positives.
        min_height: Unmatched predictions no taller than this, in pixels, are dropped.
        regions_first: Before any matching, drop all boxes, true ones too, that the union of the regions half covers.
        masks: Similarity is the IoU of masks.
        combines_classes: Scores over all classes are reported too.
        averages_empty_classes: A class with no boxes at all enters the class average, as zero.
        same_classes: Labels of predictions that are scored as another label.
        absent_classes: TAO's rule. Of any class that is not listed here, predictions count only in the frames that
            have a true box of it. None turns the rule off.
        incomplete_classes: Not all of their objects are labelled, so their unmatched predictions are dropped.
        match_distance: For labels that are points: how near a prediction must be. See `Sequence.match_distance`.
        benchmark: The protocol is a published benchmark's. Every sequence reports every class, as in TrackEval, and
            frames without labels are taken to be empty unless the labels are plainly cut off.
    """

    name: str
    summary: str
    distractors: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    matches_all_classes: bool = False
    forgives_ignored: bool = False
    min_height: float | None = None
    regions_first: bool = False
    masks: bool = False
    combines_classes: bool = True
    averages_empty_classes: bool = False
    same_classes: Mapping[int, int] = field(default_factory=dict)
    absent_classes: tuple[int, ...] | None = None
    incomplete_classes: tuple[int, ...] = ()
    match_distance: float | None = None
    benchmark: bool = True


PLAIN = Rules("plain", "each class is scored on its own, and none is a distractor", benchmark=False)
CLASSLESS = Rules("classless", "all boxes are of one class, and none is a distractor", benchmark=False)
