"""What costs and rules can read. Each attribute is an array with one value per pair, track or detection."""

from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from mottrack.engine.compiler.formula import Columns, Formula
from mottrack.engine.kernels import layout
from mottrack.engine.kernels.operations import Op
from mottrack.errors import PluginError

Values = Any  # a numpy array, or the `Formula` that stands in for one
_RECORDS = {Op.TRACK: layout.TRACK, Op.DETECTION: layout.DETECTION, Op.SCENE: layout.SCENE}


@cache
def locate(record: np.dtype[Any], path: str) -> tuple[int, bool]:
    """The column of a field such as ``"axes.0.value"``, and whether it holds integers."""
    offset = 0
    for part in path.split("."):
        if part.isdigit():
            record = record.base
            offset += int(part) * record.itemsize
        else:
            record, start = record.fields[part][:2]  # type: ignore[index]
            offset += start
    return offset // 8, record.kind == "i"


def added_fields(record: np.dtype[Any], core: np.dtype[Any]) -> tuple[str, ...]:
    """The names that extensions have added to one of the engine's records."""
    return (record.names or ())[len(core.names or ()) :]


def _read(source: Op, path: str, flag: bool = False, record: np.dtype[Any] | None = None) -> Values:
    column, integer = locate(record or _RECORDS[source], path)
    return Formula(source, a=column, b=integer, dtype=bool if flag else int if integer else float, note=path)


def _noted(value: Formula, note: str) -> Values:
    value.note = note
    return value


class Box:
    """A box in pixels."""

    def __init__(self, source: Op, field: str) -> None:
        self.x1, self.y1, self.x2, self.y2 = (_read(source, f"{field}.{name}") for name in ("x1", "y1", "x2", "y2"))
        self.boxes: Values = Columns((self.x1, self.y1, self.x2, self.y2))  # (N, 4)
        self.width, self.height = self.x2 - self.x1, self.y2 - self.y1
        self.center_x, self.center_y = (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2
        self.area = self.width * self.height


class Extended:
    """Offers the fields that extensions add to a record as attributes."""

    def _extend(self, source: Op, record: np.dtype[Any]) -> None:
        self._source, self._record = source, record
        self.added_fields = added_fields(record, _RECORDS[source])
        for name in self.added_fields:
            if name in dir(self):
                raise PluginError(f"An extension's field cannot be named {name!r}: the engine has one of that name.")

    def __getattr__(self, name: str) -> Values:
        if name not in vars(self).get("added_fields", ()):
            raise AttributeError(f"neither the engine nor the recipe's extensions give {type(self).__name__} {name!r}")
        field = self._record[name]
        if field.base not in (np.float64, np.int64) or field.ndim > 1:
            raise TypeError(f"{name} is neither a number nor a row of numbers; read it in a for_each function")
        if field.ndim:
            return Columns(_read(self._source, f"{name}.{at}", record=self._record) for at in range(field.shape[0]))
        return _read(self._source, name, record=self._record)


class Scene(Extended):
    """What the tracker knows of the video so far; the same for every entry."""

    def __init__(self, fps: float, record: np.dtype[Any]) -> None:
        self.fps = fps
        self.frame = _read(Op.SCENE, "frame")  # counted from 0, and again after a cut
        self.elapsed = _read(Op.SCENE, "elapsed")  # frames since the previous update; 1 unless times are given
        self.extent = Box(Op.SCENE, "extent")  # around all boxes seen
        self.appearance_limit = _read(Op.SCENE, "appearance_limit")  # a cosine distance; see `Memory`
        # Half the Euclidean distance from a track's memory to its own next box, and to another object's.
        self.same_mean, self.same_variance = _read(Op.SCENE, "same.mean"), _read(Op.SCENE, "same.variance")
        self.other_mean, self.other_variance = _read(Op.SCENE, "other.mean"), _read(Op.SCENE, "other.variance")
        self.other_count = _read(Op.SCENE, "other.count")
        self._extend(Op.SCENE, record)


class FrameDetections(Box, Extended):
    def __init__(self, scene: Scene, record: np.dtype[Any]) -> None:
        super().__init__(Op.DETECTION, "box")
        self.scene = scene
        self.row = _read(Op.DETECTION, "row")
        self.score = _read(Op.DETECTION, "score")
        self.label = _read(Op.DETECTION, "label")
        self.has_appearance = _read(Op.DETECTION, "has_appearance", flag=True)
        self.gain = _read(Op.DETECTION, "gain")  # limit - cost of its match; for rules that follow the stages
        self.stronger_iou = _read(Op.DETECTION, "stronger_iou")  # with any detection of a higher score
        self.matched_iou = _read(Op.DETECTION, "matched_iou")  # with any matched detection; for birth rules
        self.affinity = _read(Op.DETECTION, "affinity")  # see `Boost`
        self._extend(Op.DETECTION, record)


class Tracks(Box, Extended):
    """While stages run, the box is the prediction for this frame; in `Lifecycle` rules it has been corrected."""

    def __init__(self, scene: Scene, record: np.dtype[Any]) -> None:
        super().__init__(Op.TRACK, "box")
        self.scene = scene
        self.last = Box(Op.TRACK, "last")  # the last detection matched
        self.anchor = Box(Op.TRACK, "anchor")  # the oldest detection of the last three frames, or else the last
        self.heading = Box(Op.TRACK, "heading")  # how each coordinate moved from the anchor to the last detection
        self.has_id = _read(Op.TRACK, "id") > 0  # it has been shown at some time
        self.serial = _read(Op.TRACK, "serial")  # counts births, shown or not
        self.row = _read(Op.TRACK, "row")  # of the last detection
        self.label = _read(Op.TRACK, "label")
        self.confirmed = _read(Op.TRACK, "confirmed", flag=True)
        self.has_appearance = _read(Op.TRACK, "remembered") > 0
        self.age = _read(Op.TRACK, "age")  # frames since birth
        self.hits = _read(Op.TRACK, "hits")  # matches, the birth included
        self.streak = _read(Op.TRACK, "streak")  # matches in a row, the birth not included
        self.misses = _read(Op.TRACK, "misses")  # frames since the last match
        self.lost_frames = _read(Op.TRACK, "lost_frames")  # the same as a length of time: dropped frames count too
        self.score, self.previous_score = _read(Op.TRACK, "score"), _read(Op.TRACK, "previous_score")
        self.predicted_score = _read(Op.TRACK, "axes.4.value")  # when `Motion` has a fifth axis
        self.velocity_x, self.velocity_y = _read(Op.TRACK, "axes.0.velocity"), _read(Op.TRACK, "axes.1.velocity")
        self.spread = tuple(_read(Op.TRACK, f"axes.{axis}.spread") for axis in range(4))  # innovation variances
        # Against the confirmed tracks that were matched when the latest frame ended.
        self.occluded = _read(Op.TRACK, "occluded")  # the largest share of the box that a nearer one covers
        self.matched_iou = _read(Op.TRACK, "matched_iou")
        self.duplicate_iou = _read(Op.TRACK, "duplicate_iou")  # with an older track, one of the two being lost
        self._extend(Op.TRACK, record)

    def lost_at_most(self, seconds: float) -> Values:
        """Whether the time since the last match fits in `seconds`. Any positive time allows one miss."""
        frames = float(np.round(seconds * self.scene.fps))
        if frames > 1:
            return self.lost_frames <= frames
        # So short a life is meant as a number of misses, and one dropped frame must not end every track.
        return (self.misses <= int(seconds > 0)) & (self.lost_frames <= max(self.scene.fps, 1.0))


class Pairs:
    """Candidate matches between a track and a detection of the same class."""

    def __init__(
        self, form: int, fps: float, scene: np.dtype[Any], track: np.dtype[Any], detection: np.dtype[Any]
    ) -> None:
        self._form = form
        self.scene = Scene(fps, scene)
        self.track, self.detection = Tracks(self.scene, track), FrameDetections(self.scene, detection)
        self.iou = self.buffered_iou(0.0)
        self.last_iou: Values = Formula(Op.IOU, b=1)  # with the track's last detection
        self.cosine_distance: Values = Formula(Op.COSINE_DISTANCE)  # to the track's memory; 1 without appearance
        self.has_appearance = self.track.has_appearance & self.detection.has_appearance
        self.appearance_limit = self.scene.appearance_limit

    def buffered_iou(self, buffer: float) -> Values:
        """IoU after both boxes grow on every side by `buffer` times their size."""
        if buffer < 0:
            raise ValueError("a buffer cannot be negative")
        return Formula(Op.IOU, x=buffer)

    @cached_property
    def height_iou(self) -> Values:
        """The one-dimensional IoU of the two vertical extents."""
        a, b = self.track, self.detection
        shared = np.minimum(a.y2, b.y2) - np.maximum(a.y1, b.y1)
        return np.clip(shared / (np.maximum(a.y2, b.y2) - np.minimum(a.y1, b.y1)), 0, 1)

    @cached_property
    def center_distance(self) -> Values:
        """The distance between centres, in units of the square root of the track's area."""
        a, b = self.track, self.detection
        return _noted(np.hypot(a.center_x - b.center_x, a.center_y - b.center_y) / np.sqrt(a.area), "box_sizes")

    @cached_property
    def innovation(self) -> tuple[Values, ...]:
        """Detection minus prediction on the filter's four axes."""
        box = self.detection
        sizes = {
            layout.AREA_ASPECT: (box.area, box.width / box.height),
            layout.ASPECT_HEIGHT: (box.width / box.height, box.height),
            layout.WIDTH_HEIGHT: (box.width, box.height),
        }
        measured = (box.center_x, box.center_y, *sizes[self._form])
        return tuple(value - _read(Op.TRACK, f"axes.{axis}.value") for axis, value in enumerate(measured))

    @cached_property
    def position_mahalanobis(self) -> Values:
        """The squared Mahalanobis distance of the centre."""
        (x, y, _, _), spread = self.innovation, self.track.spread
        return _noted(x * x / spread[0] + y * y / spread[1], "mahalanobis")

    @cached_property
    def mahalanobis(self) -> Values:
        """The squared Mahalanobis distance over all four axes."""
        (_, _, u, v), spread = self.innovation, self.track.spread
        return _noted(self.position_mahalanobis + u * u / spread[2] + v * v / spread[3], "mahalanobis")

    def total(self, values: Values, per: str) -> Values:
        """The sum of `values` over the candidate pairs with the same ``"track"`` or ``"detection"``."""
        return Formula(Op.TOTAL, values, b=("detection", "track").index(per))

    def rival(self, values: Values, per: str, floor: float = 0.0) -> Values:
        """The largest of `values`, or `floor`, among the other pairs with the same ``"track"`` or ``"detection"``."""
        return Formula(Op.RIVAL, values, b=("detection", "track").index(per), x=floor)


symbolic_pairs = lru_cache(Pairs)
