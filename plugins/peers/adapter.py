"""What the adapters share: the shape of a step, and options that are checked against the library's own."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack import Tracked
from mottrack.api import InputError, read_option, suggest

Array = NDArray[Any]


class Adapter(ABC):
    """Another library's tracker. A step has three parts, so that a benchmark can time the library's part alone."""

    needs: tuple[str, ...] = ()
    accepts: tuple[str, ...] = ()

    @abstractmethod
    def prepare(
        self, boxes: Array, scores: Array, labels: Array, embeddings: Array | None, image: Array | None
    ) -> Callable[[], Any]:
        """The library's `update`, bound to a frame's inputs in the form that it takes."""

    @abstractmethod
    def read(self, found: Any) -> Tracked:
        """What that `update` returned, with the library's own ids and boxes."""

    def update(
        self, boxes: Any, scores: Any, labels: Any = None, embeddings: Any = None, image: Array | None = None
    ) -> Tracked:
        boxes, scores = np.array(boxes, np.float64).reshape(-1, 4), np.array(scores, np.float64)
        labels = np.ones(len(boxes), np.int64) if labels is None else np.asarray(labels, np.int64)
        return self.read(self.prepare(boxes, scores, labels, embeddings, image)())


def to_bgr(image: Array | None) -> Array | None:
    return None if image is None else np.ascontiguousarray(image[..., ::-1])


def with_area(boxes: Array) -> Array:
    """The rows of the boxes that have a width and a height in float32. A filter on their ratio fails on the others."""
    corners = boxes.astype(np.float32)
    return np.flatnonzero((corners[:, 2:] > corners[:, :2]).all(axis=1))


def from_columns(found: Array, given: Array) -> Tracked:
    """Read rows of x1, y1, x2, y2, id, score, class and an index into `given`, which holds the detections' rows."""
    table = np.asarray(found, np.float64).reshape(-1, 8)
    ids, labels, indices = table[:, [4, 6, 7]].astype(np.int64).T
    rows = np.append(given, -1)[np.where((indices >= 0) & (indices < len(given)), indices, -1)]
    return Tracked(ids, table[:, :4], rows, table[:, 5], labels)


def defaults_of(*classes: type) -> dict[str, Any]:
    """The options that these classes' constructors name, with the defaults of the first that names each."""
    defaults: dict[str, Any] = {}
    for kind in classes:
        for name, parameter in inspect.signature(kind).parameters.items():
            if parameter.default is not parameter.empty:
                defaults.setdefault(name, parameter.default)
    return defaults


def convert_options(
    spec: str, given: Mapping[str, str], defaults: Mapping[str, Any], refused: Mapping[str, str]
) -> dict[str, Any]:
    """Turn each option's text into the type of its default. `refused` gives the reason for each that is not offered."""
    owner, converted = f"The tracker {spec}", {}
    for name, text in given.items():
        if name in refused:
            raise InputError(f"{owner} cannot take {name}: {refused[name]}.")
        if name not in defaults:
            raise InputError(f"{owner} has no option {name!r}. {suggest(name, defaults.keys() - refused.keys())}")
        default = defaults[name]
        kind = type(default) if isinstance(default, int | float) else int if text.isdecimal() else str
        converted[name] = read_option(name, kind, default).checked(text, owner)
    return converted
