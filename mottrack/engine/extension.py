"""How a plugin adds to the engine: fields of its own, and functions that run at fixed points of a frame."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mottrack.engine.compiler.formula import Formula, formula
from mottrack.engine.kernels import layout
from mottrack.engine.kernels.layout import Array, Record
from mottrack.engine.kernels.operations import Op
from mottrack.engine.pairs import Pairs, Tracks, Values
from mottrack.errors import PluginError

Hook = Callable[[Array, Array, Record], None]
ColumnShape = tuple[int, ...] | type[object]


@dataclass(frozen=True, eq=False)
class Extension:
    """Fields to add to the engine's records, and the functions that keep them up to date.

    Each function is plain Python, which the engine compiles. It gets ``(tracks, detections, scene)``: two arrays of
    records and one record, with the engine's fields and the extensions'. Rules read the new fields by name.

    Attributes:
        track: Names, and the number or array that each holds at a track's birth.
        detection: Likewise, for every new detection.
        scene: Likewise, once for the video. Options and weights belong here too, where they need no recompiling.
        columns: Further inputs, with the shape of one detection's numbers, or ``object`` for anything else.
            A track holds those of its last detection.
        before_predict: Runs when the detections are in and the tracks have not yet moved.
        after_predict: Runs before the stages.
        after_match: Runs when ``track.match`` is an index into the detections, or -1. Boxes are still predictions.
        after_update: Runs before the lifecycle's rules. Matches are taken in, and new tracks have an ``age`` of 0.
    """

    track: Mapping[str, Any] = field(default_factory=dict)
    detection: Mapping[str, Any] = field(default_factory=dict)
    scene: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, ColumnShape] = field(default_factory=dict)
    before_predict: Hook | None = None
    after_predict: Hook | None = None
    after_match: Hook | None = None
    after_update: Hook | None = None


class Loop(NamedTuple):
    """A plugin's function as the kernel calls it: with tracks, detections, scene, the current list and registers.

    The first register takes the result, and the following ones hold the rule's further values.
    """

    function: Callable[[Array, Array, Record, Array, Array], None]
    name: str


def hook_loop(hook: Hook) -> Loop:
    def run(tracks: Array, detections: Array, scene: Record, listed: Array, out: Array) -> None:
        hook(tracks, detections, scene)

    return Loop(run, f"function {hook.__name__!r}")


def for_each(function: Callable[..., float]) -> Callable[..., Values]:
    """Make a rule from a function of single records, which the engine compiles like an `Extension`'s.

    The rule takes pairs if the function takes ``(track, detection, scene)``, tracks if it takes ``(track, scene)``,
    and detections if it takes ``(detection, scene)``. A rule of pairs may be given further values, as in
    ``rule(pairs, pairs.iou, ...)``; the function then gets one pair's as an array, after the scene.
    """

    def over_pairs(tracks: Array, detections: Array, scene: Record, listed: Array, out: Array) -> None:
        for at in range(len(listed)):
            out[0, at] = function(tracks[listed[at].track], detections[listed[at].detection], scene)

    def over_tracks(tracks: Array, detections: Array, scene: Record, listed: Array, out: Array) -> None:
        for at in range(len(listed)):
            out[0, at] = function(tracks[listed[at].track], scene)

    def over_detections(tracks: Array, detections: Array, scene: Record, listed: Array, out: Array) -> None:
        for at in range(len(listed)):
            out[0, at] = function(detections[listed[at].detection], scene)

    def with_values(stop: int) -> Callable[..., None]:
        def over_pairs_and_values(tracks: Array, detections: Array, scene: Record, listed: Array, out: Array) -> None:
            for at in range(len(listed)):
                out[0, at] = function(
                    tracks[listed[at].track], detections[listed[at].detection], scene, out[1:stop, at]
                )

        return over_pairs_and_values

    def rule(subject: Any, *values: Values) -> Values:
        if hasattr(subject, "realise"):  # it is called from a rule that gets real arrays
            if not values:
                return subject.realise(rule(subject.symbol))
            return np.array(
                [
                    function(*records, row)
                    for records, row in zip(subject.records(), np.column_stack(values), strict=True)
                ]
            )
        loop = over_pairs if type(subject) is Pairs else over_tracks if type(subject) is Tracks else over_detections
        note = Loop(with_values(1 + len(values)) if values else loop, f"function {function.__name__!r}")
        return Formula(Op.RUN, *map(formula, values), note=note)

    rule.__qualname__ = function.__qualname__
    vars(rule)["traceable"] = True
    return rule


class Blanks(NamedTuple):
    """One record of each kind, (1,), with the engine's fields and then the extensions', at their first values."""

    scene: Array
    track: Array
    detection: Array


def columns_of(extensions: Iterable[Extension]) -> dict[str, ColumnShape]:
    return {name: shape for extension in extensions for name, shape in extension.columns.items()}


def blanks_of(extensions: list[Extension]) -> Blanks:
    # The columns come first, so that they are the same run of words in a track and in a detection.
    columns = [
        (name, np.zeros(shape) if isinstance(shape, tuple) else np.zeros((), layout.OBJECT))
        for name, shape in columns_of(extensions).items()
    ]
    return Blanks(
        _blank(layout.SCENE, [item for extension in extensions for item in extension.scene.items()]),
        _blank(layout.TRACK, columns + [item for extension in extensions for item in extension.track.items()]),
        _blank(layout.DETECTION, columns + [item for extension in extensions for item in extension.detection.items()]),
    )


def _blank(core: np.dtype[Any], added: list[tuple[str, Any]]) -> Array:
    fields: dict[str, np.dtype[Any]] = {}
    for name, first in added:
        if name in fields or name in (core.names or ()) or hasattr(np.record, name):
            raise PluginError(f"An extension's field cannot be named {name!r}: that name is taken.")
        value = np.asarray(first)
        if value.dtype.kind not in "biufV" or value.dtype.hasobject:
            raise PluginError(f"The first value of the field {name!r} must be a number or an array of numbers.")
        word = np.float64 if value.dtype.kind == "f" else np.int64
        fields[name] = np.dtype((value.dtype if value.ndim or value.dtype.names else word, value.shape))
    blank = np.zeros(1, _extended(core, tuple(fields.items())))
    for name, first in added:
        blank[name] = first
    return blank


@lru_cache
def _extended(core: np.dtype[Any], added: tuple[tuple[str, np.dtype[Any]], ...]) -> np.dtype[Any]:
    return np.dtype([*((name, core[name]) for name in core.names or ()), *added], align=True)


def class_row(scene: Record, group: int) -> int:
    """The row for a group of classes in `scene.classes`, a table with a `group` field that fills to `class_count`.

    A new group takes the next row. Groups beyond the table share its last one.
    """
    for row in range(scene.class_count):
        if scene.classes[row].group == group:
            return row
    if scene.class_count < len(scene.classes):
        scene.classes[scene.class_count].group = group
        scene.class_count += 1
    return scene.class_count - 1
