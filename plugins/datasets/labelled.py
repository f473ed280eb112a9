"""Sequences from ground truth in MOTChallenge's columns or in named ones: chooses the protocol, classes and frames."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.classes import distinct_classes, name_classes, truth_labels
from mottrack.data.pictures import PictureFolder, Pictures
from mottrack.data.reading import read_detections, truth_table
from mottrack.data.rows import Rows
from mottrack.data.rules import CLASSLESS, PLAIN, Rules
from mottrack.data.sequence import ANY_OBJECT, DEFAULT_FPS, Sequence
from mottrack.data.text_formats import parse_text, read_class_names
from mottrack.errors import InputError

Protocol = Literal["auto", "plain", "classless", "mot15", "mot16", "mot17", "mot20", "dancetrack", "sportsmot"]

PEDESTRIAN = {1: "pedestrian"}
MOT_CLASSES = PEDESTRIAN | {
    2: "person on vehicle", 3: "car", 4: "bicycle", 5: "motorbike", 6: "non-motorised vehicle", 7: "static person",
    8: "distractor", 9: "occluder", 10: "occluder on the ground", 11: "full occluder", 12: "reflection", 13: "crowd",
}  # fmt: skip
_FORGIVEN = "pedestrians are scored; predictions matched to riders, static people, distractors, reflections"
MOT17 = Rules("mot17", f"{_FORGIVEN} are dropped", {1: (2, 7, 8, 12)}, matches_all_classes=True)
_BENCHMARKS = {  # protocol: the names of its sequences, and its rules
    "mot15": (
        r"TUD-(Campus|Crossing|Stadtmitte)|PETS09-S2L[12]|ETH-\w+|ADL-Rundle-\d|KITTI-1\d|Venice-\d|AVG-TownCentre",
        Rules("mot15", "pedestrians are scored, and no class is a distractor"),
    ),
    "mot16": (r"MOT16-\d\d", replace(MOT17, name="mot16")),
    "mot17": (r"MOT17-\d\d(-\w+)?", MOT17),
    "mot20": (
        r"(MOT20|CVPR19)-\d\d",
        Rules(
            "mot20", f"{_FORGIVEN}, non-motorised vehicles are dropped", {1: (2, 6, 7, 8, 12)}, matches_all_classes=True
        ),
    ),
    "dancetrack": (r"dancetrack\d{4}", Rules("dancetrack", "people are scored, and no class is a distractor")),
    "sportsmot": (r"v_.{11}_c\d{3}", Rules("sportsmot", "players are scored, and no class is a distractor")),
}


@dataclass
class Found:
    """What a layout found for one sequence. What is None is worked out from the rest."""

    name: str
    path: Path
    truth: Path | Rows | None = None
    label_names: Path | None = None
    detections: Path | None = None
    pictures: Pictures | None = None
    length: int | None = None
    fps: float | None = None
    size: tuple[int, int] | None = None

    @cached_property
    def rows(self) -> Rows:
        assert self.truth is not None
        rows = self.truth if isinstance(self.truth, Rows) else parse_text(self.truth)
        if self.label_names is None or rows.classes is None or rows.classes.dtype == object:
            return rows
        names = np.array(read_class_names(self.label_names), object)  # in CVAT, a class is a line number
        unlisted = ~np.isin(rows.classes, np.arange(1, len(names) + 1))
        rows.refuse(unlisted, f"the class is not the number of a line of {self.label_names}, which has {len(names)}.")
        return replace(rows, classes=names[rows.classes.astype(int) - 1])


def build_sequences(found: list[Found], protocol: Protocol = "auto", first_frame: int | None = None) -> list[Sequence]:
    """Benchmarks are known by their sequences' names. The rest share one protocol and one list of classes."""
    named = {
        one.name: _benchmark_of(one) if protocol == "auto" else _BENCHMARKS.get(protocol) and protocol for one in found
    }
    own = [one for one in found if not named[one.name]]
    shared = _own_protocol(own, protocol)
    return [
        _build(one, first_frame, **(_benchmark(str(named[one.name])) if named[one.name] else shared)) for one in found
    ]


def _benchmark_of(one: Found) -> str | None:
    matching = (name for name, (pattern, _) in _BENCHMARKS.items() if re.fullmatch(pattern, one.name))
    return None if one.label_names else next(matching, None)


def _benchmark(name: str) -> dict[str, Any]:
    rules = _BENCHMARKS[name][1]
    return {"rules": rules, "class_names": MOT_CLASSES if rules.distractors else PEDESTRIAN, "scored_classes": (1,)}


def _own_protocol(found: list[Found], protocol: Protocol) -> dict[str, Any]:
    files = [one.rows for one in found if one.truth is not None]
    if not files:
        return {"class_names": {}}
    if protocol == "classless" or all(rows.classes is None for rows in files):
        return {"rules": CLASSLESS, "class_names": ANY_OBJECT}
    if protocol == "auto" and _is_like_mot17(files):
        note = "The labels look like MOT17's, with every class but 1 flagged 0. For MOT20, use --protocol mot20."
        return {**_benchmark("mot17"), "notes": (note,)}
    listed = [name for one in found if one.label_names for name in read_class_names(one.label_names)]
    names = dict(enumerate(dict.fromkeys(listed), 1)) if listed else name_classes(files)
    draft = Sequence("", 1, class_names=names)
    used = {label for rows in files for label in np.unique(truth_labels(rows, draft)[rows.scores != 0]).tolist()}
    unused = [name for label, name in names.items() if label not in used]
    notes = (f"Not scored, since no labelled box has them: {', '.join(unused)}.",) if unused and used else ()
    return {"rules": PLAIN, "class_names": names, "scored_classes": tuple(sorted(used)), "notes": notes}


def _is_like_mot17(files: list[Rows]) -> bool:
    classes: set[Any] = set()
    for rows in filter(len, files):
        if rows.classes is None or "visibility" not in rows.extra or rows.scores[rows.classes != 1].any():
            return False
        classes.update(distinct_classes(rows)[0])
    return {1} < classes <= MOT_CLASSES.keys()


def _build(one: Found, first_frame: int | None, notes: tuple[str, ...] = (), **protocol: Any) -> Sequence:
    # A benchmark's labels are read when they are needed; anyone else's have been read already.
    rows = one.rows if one.truth is not None and (one.length is None or "rows" in vars(one)) else None
    numbers = rows.frame_numbers() if rows is not None else np.zeros(0, np.int64)
    if first_frame is None:
        first_frame = _first_frame(one, numbers)
    if first_frame != 1:
        notes += (f"Frames are numbered from {first_frame}, in results and detections too.",)
    length = one.length or (len(one.pictures) if one.pictures else None)
    if inferred := length is None:
        if one.detections:
            numbers = np.append(numbers, parse_text(one.detections).frame_numbers())
        if not len(numbers):
            raise InputError(f"{one.path} has no boxes, no pictures and no seqinfo.ini, so its length is unknown.")
        length = max(int(numbers.max()) - first_frame + 1, 1)
    fps = one.fps or (one.pictures.fps if one.pictures else None)
    sequence = Sequence(
        one.name,
        length,
        fps or DEFAULT_FPS,
        one.size,
        pictures=one.pictures,
        truth_source=partial(_read_truth, one.truth) if isinstance(one.truth, Path) else None,
        public_source=partial(read_detections, one.detections) if one.detections else None,
        first_frame=first_frame,
        length_inferred=inferred,
        fps_assumed=not fps,
        path=one.path,
        notes=notes,
        **protocol,
    )
    if rows is None:
        return sequence
    if (partial_flags := int((rows.scores != np.floor(rows.scores)).sum())) > 0:
        notes += (f"{rows.path}: {partial_flags} rows have a fraction in column 7. They count; only 0 excludes a row.",)
    return replace(sequence, truth_source=_flagged_truth(rows, sequence), notes=notes)


def _first_frame(one: Found, numbers: np.ndarray[Any, Any]) -> int:
    if (numbers == 0).any():
        return 0
    if isinstance(one.pictures, PictureFolder) and re.fullmatch(
        r"[0-9]{1,7}", stem := Path(one.pictures.names[0]).stem
    ):
        # CVAT takes a picture's name for its frame number, and so do the labels of a clip cut from a longer sequence.
        is_clip = len(numbers) > 0 and numbers.min() >= int(stem) > 1 and numbers.max() > len(one.pictures)
        if is_clip or (one.label_names and one.length is None):
            return int(stem)
    return 1


def _read_truth(path: Path, sequence: Sequence) -> BoxTable:
    return _flagged_truth(parse_text(path), sequence)


def _flagged_truth(rows: Rows, sequence: Sequence) -> BoxTable:
    """Column 7 is a flag, and 0 excludes the row."""
    rows.refuse(~np.isfinite(rows.scores), "the flag in column 7 is not a finite number.")
    if len(rows) and not rows.scores.any():
        raise InputError(f"{rows.path}: column 7 is 0 in every row, which excludes them all. Set it to 1.")
    classes = None if sequence.protocol == "mot15" else rows.classes
    return truth_table(replace(rows, classes=classes, extra={**rows.extra, "ignored": rows.scores == 0}), sequence)
