"""From a detector's raw output to the classes and scores that a run uses."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import ANY_OBJECT, Sequence
from mottrack.errors import InputError, suggest
from mottrack.pipeline.components.detector_protocol import Detections
from mottrack.plugin.component import Choice

# Names that detection and tracking data sets give to one kind of object.
_SYNONYMS = (
    ("person", "pedestrian", "people", "human", "dancer"),
    ("motorcycle", "motorbike"),
    ("airplane", "aeroplane"),
)


class Selection:
    """Applies the options ``min_score`` and ``classes``, and translates labels by name.

    Args:
        detector_names: The detector's classes, or None if its labels are already the data's.
        sequence: The data, whose scored classes are the targets. If it has none, classes are numbered from 1.

    Attributes:
        class_names: The meaning of the labels that come out.
    """

    def __init__(
        self, choice: Choice, detector_names: Mapping[int, str] | None, sequence: Sequence | None = None
    ) -> None:
        self._min_score = choice.options["min_score"]
        self._labels: dict[int, int] | None = None
        self.class_names = dict(sequence.class_names) if sequence else {}
        classes, detector = choice.options["classes"], f"The {choice.component}"
        if not detector_names and not classes:
            return
        sources = detector_names or self.class_names
        targets = _targets(classes, sources, detector)
        if sequence is None or not self.class_names:
            self.class_names = scored = dict(enumerate(dict.fromkeys(targets.values()), 1))
        else:
            scored = {label: sequence.class_names[label] for label in sequence.scored_classes}
        if scored == ANY_OBJECT and (classes or len(sources) == 1):
            self._labels = dict.fromkeys(targets, *scored)
        elif classes and classes != "all":
            self._labels = {label: _find(name, scored, "The data") for label, name in targets.items()}
        else:
            matches = {label: match_class(name, scored) for label, name in targets.items()}
            self._labels = {label: match for label, match in matches.items() if match is not None}
        if not self._labels:
            detected = [name for name in dict.fromkeys(sources.values()) if name != "N/A"]  # COCO's unused numbers
            example = next(iter(detected), "all")
            example += "" if scored == ANY_OBJECT else f":{next(iter(scored.values()), '')}"
            raise InputError(
                f"{detector} has no class named like the data's ({', '.join(scored.values())}). Say which to use "
                f"in its options, as in classes={example}. It detects: {', '.join(detected)}."
            )

    def frame(self, raw: Detections) -> Detections:
        kept = raw.select(self._keeps(raw))
        return kept._replace(labels=self._translate(kept.labels))

    def table(self, raw: BoxTable) -> BoxTable:
        kept = raw.select(self._keeps(raw))
        return replace(kept, labels=self._translate(kept.labels))

    def _keeps(self, raw: Detections | BoxTable) -> Any:
        confident = raw.scores >= self._min_score
        return confident if self._labels is None else confident & np.isin(raw.labels, list(self._labels))

    def _translate(self, labels: NDArray[np.int64]) -> NDArray[np.int64]:
        if self._labels is None:
            return labels
        return np.array([self._labels[label] for label in labels.tolist()], np.int64)


def _targets(classes: str | None, sources: Mapping[int, str], detector: str) -> dict[int, str]:
    """For ``person+truck:car``, each chosen label of the detector and the name that it is to have."""
    if classes in (None, "all"):
        return dict(sources)
    items = (item.partition(":") for item in str(classes).replace(",", "+").split("+") if item.strip())
    return {_find(source.strip(), sources, detector): (target or source).strip() for source, _, target in items}


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def match_class(name: str, names: Mapping[int, str]) -> int | None:
    """The label with this name, or failing that with a synonym."""
    labels = {_plain(text): label for label, text in reversed(list(names.items()))}
    synonyms = next((group for group in _SYNONYMS if _plain(name) in group), ())
    return next((labels[word] for word in (_plain(name), *synonyms) if word in labels), None)


def _find(name: str, names: Mapping[int, str], owner: str) -> int:
    label = match_class(name, names)
    if label is None:
        raise InputError(f"{owner} has no class {name!r}. {suggest(name, set(names.values()))}")
    return label
