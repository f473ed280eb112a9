"""A sequence: its frames, classes, labels and pictures, and views of some of its frames."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.files import safe_name
from mottrack.data.limits import MAX_FRAMES
from mottrack.data.pictures import Pictures
from mottrack.data.rules import PLAIN, Rules
from mottrack.errors import InputError, suggest

DEFAULT_FPS = 30.0
ANY_OBJECT = {1: "object"}  # the classes of data that has none

# A table, or a picklable function that is given the whole sequence and reads one when it is first needed.
Source = BoxTable | Callable[["Sequence"], BoxTable] | None
LabelledFrames = Literal["all", "present"] | range | tuple[int, ...] | None


@dataclass(frozen=True)
class _Remembered:
    """A source that is read once per process, however often its sequence is sent there."""

    read: Callable[["Sequence"], BoxTable] = field(compare=False)
    key: UUID = field(default_factory=uuid4)

    def __call__(self, sequence: "Sequence") -> BoxTable:
        slot = _slot(self.key)
        if not slot:
            slot.append(self.read(sequence))
        return slot[0]


@lru_cache(maxsize=64)
def _slot(key: UUID) -> list[BoxTable]:
    return []


@dataclass(frozen=True, eq=False)
class Sequence:
    """What a dataset plugin returns. Frames count from 0.

    Attributes:
        length: The number of frames.
        size: Width and height in pixels, where the labels state them.
        class_names: All labels, those that are not scored too. Empty if the data names none.
        scored_classes: The labels that are scored; by default, all.
        truth_source: The ground truth. See `Rules` for its ``ignored`` and ``region`` columns.
        labelled_frames: The frames of the whole sequence that were labelled, empty ones too. Only they are scored.
            ``"present"`` means those that have a label. With None, or within a range, a regular step is found.
        public_source: The detections that come with the data.
        file_format: The format of its result files.
        first_frame: The number of frame 0 in those files.
        label_first_frame: The number of frame 0 in the label file, where that differs. CSV results count from it.
        image_ids: For each frame, the id that COCO detection results call it by.
        known_image_ids: Those of all sequences of the data set.
        length_inferred: The length is only that of the labels, and the footage may go on.
        fps_assumed: Nothing states the frame rate.
        has_siblings: Other sequences were opened with it, so a file must say which one it is for. Set by the core.
        notes: What was inferred or assumed, for the user to read.
    """

    name: str
    length: int
    fps: float = DEFAULT_FPS
    size: tuple[int, int] | None = None
    class_names: Mapping[int, str] = field(default_factory=ANY_OBJECT.copy)
    scored_classes: tuple[int, ...] = ()
    rules: Rules = PLAIN
    pictures: Pictures | None = None
    truth_source: Source = field(default=None, repr=False)
    public_source: Source = field(default=None, repr=False)
    file_format: Literal["mot", "kitti", "mots", "visdrone", "bdd100k"] = "mot"
    first_frame: int = 1
    image_ids: tuple[str, ...] = field(default=(), repr=False)
    known_image_ids: frozenset[str] = field(default=frozenset(), repr=False)
    length_inferred: bool = False
    fps_assumed: bool = False
    has_siblings: bool = False
    synthetic: bool = False
    path: Path | None = None
    notes: tuple[str, ...] = ()
    label_first_frame: int | None = None
    labelled_frames: LabelledFrames = field(default=None, repr=False)
    _viewed: "tuple[Sequence, range] | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not 0 < self.length <= MAX_FRAMES:
            raise InputError(f"{self.path or self.name} has {self.length:,} frames; 1 to {MAX_FRAMES:,} are allowed.")
        if not 0 < self.fps < math.inf:
            raise InputError(f"{self.path or self.name}: the frame rate must be above zero, not {self.fps}.")
        if not self.scored_classes:
            object.__setattr__(self, "scored_classes", tuple(self.class_names))
        names = self.scored_names
        if len(set(names)) < len(names):  # scores are kept by name
            raise InputError(f"{self.path or self.name}: two classes are named {max(names, key=names.count)!r}.")
        for name in ("truth_source", "public_source"):
            if callable(source := getattr(self, name)) and not isinstance(source, _Remembered):
                object.__setattr__(self, name, _Remembered(source))

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # without the tables read so far

    @property
    def protocol(self) -> str:
        return self.rules.name

    @property
    def scored_names(self) -> list[str]:
        return [self.class_names[label] for label in self.scored_classes]

    @property
    def first_label_frame(self) -> int:
        """The number that the label file gives to frame 0."""
        return self.first_frame if self.label_first_frame is None else self.label_first_frame

    @property
    def suffix(self) -> str:
        return ".json" if self.file_format == "bdd100k" else ".txt"

    @property
    def file_name(self) -> str:
        """The name of its file in a folder of results or detections."""
        return safe_name(self.name) + self.suffix

    @property
    def has_truth(self) -> bool:
        return self.truth_source is not None

    @property
    def has_public(self) -> bool:
        return self.public_source is not None

    def truth(self) -> BoxTable:
        """The ground truth of the labelled frames: distractors, ignored boxes and regions too."""
        if self._truth is None:
            raise InputError(f"The sequence {self.name} has no ground truth.")
        return self._truth

    def scored_truth(self) -> BoxTable:
        """The objects that a tracker is asked to find."""
        truth = self.truth()
        return truth.select(
            np.isin(truth.labels, self.scored_classes) & ~truth.extra["ignored"] & ~truth.extra["region"]
        )

    def public(self) -> BoxTable | None:
        return self._public

    @cached_property
    def _truth(self) -> BoxTable | None:
        table = self._load("_truth", self.truth_source)
        if table is None:
            return None
        if not self._viewed and isinstance(self.labelled_frames, range | tuple):
            table = table.select(np.isin(table.frames, self.labelled_frames))
        unmarked = np.zeros(len(table), bool)
        return replace(table, extra={"ignored": unmarked, "region": unmarked, **table.extra})

    @cached_property
    def _public(self) -> BoxTable | None:
        return self._load("_public", self.public_source)

    def _load(self, name: str, source: Source) -> BoxTable | None:
        if self._viewed and source is not None:
            return self.view(getattr(self.whole, name))[0]
        return source(self) if callable(source) else source

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        """(T,) The frames that are scored. Trackers see the others too."""
        if self._viewed:
            view = self.source_frames
            return self.whole.labelled[view.start : view.stop : view.step]
        stated, frames = self.labelled_frames, np.arange(self.length)
        if stated == "all" or not self.has_truth:
            return np.ones(self.length, bool)
        if isinstance(stated, tuple):
            return np.isin(frames, stated)
        filled = self.truth().offsets[1:] > self.truth().offsets[:-1]
        if stated == "present":
            return filled
        labelled = np.ones(self.length, bool) if stated is None else np.isin(frames, stated)
        if (step := regular_step(frames[filled])) > 1:
            labelled &= filled | ((frames - frames[filled][1]) % step == 0)
        return labelled

    @cached_property
    def match_distance(self) -> float | None:
        """How near a prediction must be to a labelled point to match it. None if the labels are boxes.

        Unless the rules state it, it is half the usual distance from a point to its nearest neighbour, and at most a
        fiftieth of the diagonal of the picture, or else of the area that the points cover.
        """
        if self._viewed or not self.has_truth:
            return self.whole.match_distance if self._viewed else None
        if not (truth := self.truth()).holds_points:
            return None
        if self.rules.match_distance:
            return self.rules.match_distance
        from scipy.spatial import KDTree

        points = truth.boxes[:, :2]
        diagonal = float(np.hypot(*(self.size or np.ptp(points, axis=0)))) or 50.0
        apart = np.column_stack((points, truth.frames * diagonal))  # so that neighbours are of the same frame
        nearest = KDTree(apart).query(apart[:: len(apart) // 10_000 + 1], k=[2])[0]
        return float(f"{min(float(np.median(nearest)) / 2 or diagonal, diagonal / 50):.2g}")

    @property
    def labelled_note(self) -> str | None:
        """What to tell the user if some frames are not scored."""
        if self.labelled.all():
            return None
        return f"{self.name} is scored on its {self.labelled.sum():,} labelled frames, of {self.length:,}."

    def with_labelled_frames(self, choice: str | None) -> "Sequence":
        """Applies ``all``, ``present`` or ``FIRST-LAST``, in the frame numbers of the labels' files."""
        if choice is None:
            return self
        frames: Any = choice.strip().lower()
        if numbers := re.fullmatch(r"([0-9]{1,9}) *- *([0-9]{1,9})", frames):
            first, last = (int(number) - self.first_label_frame for number in numbers.groups())
            frames = range(max(first, 0), min(last + 1, self.whole.length))
            if not frames:
                raise InputError(
                    f"--labelled-frames {choice} names no frame of {self.name}, which has the frames "
                    f"{self.first_label_frame} to {self.first_label_frame + self.whole.length - 1}."
                )
        elif frames not in ("all", "present"):
            raise InputError(f"--labelled-frames takes all, present or FIRST-LAST, such as 1-140, not {choice!r}.")
        viewed = self._viewed and (replace(self.whole, labelled_frames=frames), self.source_frames)
        return replace(self, labelled_frames=frames, _viewed=viewed)

    @property
    def whole(self) -> "Sequence":
        """The sequence before any split or stride."""
        return self._viewed[0] if self._viewed else self

    @property
    def source_frames(self) -> range:
        """The frames of `whole` that are in view."""
        return self._viewed[1] if self._viewed else range(self.length)

    def window(self, frames: range) -> "Sequence":
        """A view of these frames, renumbered from 0."""
        source = self.source_frames[frames.start : frames.stop : frames.step]
        if source == self.source_frames and frames.step == 1:
            return self
        if not source:
            raise InputError(f"The sequence {self.name} is too short to split: it has {self.length} frames.")
        whole = self.whole
        pictures = whole.pictures and whole.pictures.view(source)
        return replace(self, length=len(source), fps=self.fps / frames.step, pictures=pictures, _viewed=(whole, source))

    def strided(self, stride: int) -> "Sequence":
        """Every `stride`-th frame, at a rate lower by as much."""
        if stride < 1:
            raise InputError(f"The stride must be at least 1, not {stride}.")
        return self.window(range(0, self.length, stride))

    def part(self, split: str) -> "Sequence":
        """CenterTrack's halves, which ByteTrack and its successors use. Its KITTI halves meet one frame earlier."""
        middle = self.length // 2 + (self.file_format != "kitti")
        parts = {"all": range(self.length), "train-half": range(middle), "val-half": range(middle, self.length)}
        if split not in parts:
            raise InputError(f"There is no split {split!r}. {suggest(split, parts)}")
        return self.window(parts[split])

    def view(self, table: BoxTable) -> tuple[BoxTable, NDArray[np.int64]]:
        """The part of a table of the whole sequence that is in view, and the (N,) indices of its boxes."""
        return take_frames(table, self.source_frames)

    def in_view(self, table: BoxTable) -> BoxTable:
        """The boxes in view, from a table of either the whole sequence or the frames in view."""
        return table if table.length == self.length else self.view(table)[0]


def regular_step(frames: NDArray[np.int64]) -> int:
    """The step at which these ascending frames were labelled, or 1.

    A labelled frame may be empty, so some steps may be skipped. Tools add the first and the last frame out of step.
    """
    gaps = np.diff(frames)
    if len(gaps) >= 5:
        gaps = gaps[1:-1]
    if len(gaps) < 2:
        return 1
    step = int(np.gcd.reduce(gaps))
    return step if np.mean(gaps == step) > 0.5 else 1


def take_frames(table: BoxTable, frames: range | NDArray[np.int64]) -> tuple[BoxTable, NDArray[np.int64]]:
    """A table of these frames, in this order and renumbered from 0, and the (N,) indices of the boxes that it took."""
    if isinstance(frames, range):
        if frames == range(table.length):
            return table, np.arange(len(table))
        frames = np.arange(frames.start, min(frames.stop, table.length), frames.step)
    starts = table.offsets[frames]
    counts = table.offsets[frames + 1] - starts
    offsets = np.concatenate(([0], np.cumsum(counts)))
    taken = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
    return take_boxes(table, taken, offsets), taken


def take_boxes(table: BoxTable, indices: NDArray[np.int64], offsets: NDArray[np.int64]) -> BoxTable:
    """A table of the boxes at `indices`, which `offsets` divides into frames."""
    extra = {name: column[indices] for name, column in table.extra.items()}
    return BoxTable(
        offsets, table.boxes[indices], table.scores[indices], table.labels[indices], table.ids[indices], extra
    )
