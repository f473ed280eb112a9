"""MOTChallenge's layout: a folder for each sequence, with gt/gt.txt, det/det.txt, img1/ and seqinfo.ini.

`build_sequences` chooses the protocol, the classes and the frames, for bare files too.
"""

import configparser
import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from mottrack.api import (
    InputError,
    ParsedFile,
    check_size,
    distinct_classes,
    list_folder,
    name_classes,
    name_numbers,
    parse_text,
    read_class_names,
    read_detections,
    read_text,
    truth_labels,
    truth_table,
)
from mottrack.data.boxes import BoxTable
from mottrack.data.pictures import VIDEO_SUFFIXES, PictureFolder, Pictures, find_pictures, open_pictures
from mottrack.data.rules import CLASSLESS, PLAIN, Rules
from mottrack.data.sequence import ANY_OBJECT, DEFAULT_FPS, Sequence, regular_step

Protocol = Literal["auto", "plain", "classless", "mot15", "mot16", "mot17", "mot20", "dancetrack", "sportsmot"]
ProtocolOption = Annotated[Protocol, "The scoring rules. By default they follow from the names and the labels."]
FirstFrame = Annotated[int | None, "The number that the labels give to the first frame."]
Length = Annotated[int | None, "The number of frames, where nothing else states it."]

PEDESTRIAN = {1: "pedestrian"}
MOT_CLASSES = PEDESTRIAN | {
    2: "person on vehicle", 3: "car", 4: "bicycle", 5: "motorbike", 6: "non-motorised vehicle", 7: "static person",
    8: "distractor", 9: "occluder", 10: "occluder on the ground", 11: "full occluder", 12: "reflection", 13: "crowd",
}  # fmt: skip
_FORGIVEN = "pedestrians are scored; predictions matched to riders, static people, distractors, reflections"
MOT17 = Rules("mot17", f"{_FORGIVEN} are dropped", {1: (2, 7, 8, 12)}, matches_all_classes=True)
_LABEL_SUFFIXES = (".json", ".xml", ".csv", ".tsv", ".xlsx", ".h5", ".slp", ".mat", ".npz", ".parquet", ".pkl")
_LABEL_NAMES = ("annotations", "labels", "gt", "groundtruth", "ground_truth")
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
    truth: Path | ParsedFile | None = None
    label_names: Path | None = None
    detections: Path | None = None
    detected: ParsedFile | None = None  # the boxes in `detections`, if they have been read
    pictures: Pictures | None = None
    length: int | None = None
    fps: float | None = None
    size: tuple[int, int] | None = None
    labelled_frames: range | None = None
    notes: tuple[str, ...] = ()

    @cached_property
    def parsed(self) -> ParsedFile:
        assert self.truth is not None
        parsed = self.truth if isinstance(self.truth, ParsedFile) else parse_text(self.truth)
        parsed = parsed.with_ids()
        return name_numbers(parsed, self.label_names, first=1) if self.label_names else parsed


def mot(
    path: Path, protocol: ProtocolOption = "auto", first_frame: FirstFrame = None, length: Length = None
) -> list[Sequence] | None:
    """A sequence folder, its gt/gt.txt, or a folder of sequence folders. Every part of a sequence is optional."""
    found = [find_parts(folder) for folder in sequence_folders(path)]
    for one in found:
        one.length = one.length or length
    return build_sequences(found, protocol, first_frame) or None


def sequence_folders(path: Path) -> list[Path]:
    if path.parts[-2:] == ("gt", "gt.txt"):
        return [path.parents[1]]
    return [path] if _is_sequence(path) else [folder for folder in list_folder(path) if _is_sequence(folder)]


def _is_sequence(folder: Path) -> bool:
    return any((folder / part).exists() for part in ("seqinfo.ini", "gt/gt.txt", "det/det.txt", "img1"))


def find_parts(folder: Path) -> Found:
    def present(part: str) -> Path | None:
        return folder / part if (folder / part).is_file() else None

    found = Found(folder.name, folder, present("gt/gt.txt"), present("gt/labels.txt"), present("det/det.txt"))
    picture_folder = _read_seqinfo(folder / "seqinfo.ini", found) if present("seqinfo.ini") else "img1"
    found.pictures = find_pictures(folder, picture_folder) or find_pictures(folder, "video")
    if found.pictures is None and len(videos := list_folder(folder, *VIDEO_SUFFIXES)) == 1:
        found.pictures = open_pictures(videos[0])
    if found.truth is None:
        found.notes = unread_labels([*list_folder(folder), *list_folder(folder / "gt")])
    return found


def unread_labels(entries: list[Path]) -> tuple[str, ...]:
    """A note that names those of `entries` that look like labels, for a sequence that was found to have none."""
    names = [
        entry.name for entry in entries if entry.suffix.lower() in _LABEL_SUFFIXES or entry.stem.lower() in _LABEL_NAMES
    ]
    listed = ", ".join(names[:5]) + ", ..." * (len(names) > 5)
    return (f"Not read as labels, since the format or the place is not a known one: {listed}.",) if names else ()


def _read_seqinfo(path: Path, found: Found) -> str:
    """Fills in what the file states, and returns the name of the picture folder."""
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_string(read_text(path), str(path))
        section = next((parser[name] for name in parser.sections() if name.lower() == "sequence"), None)
        if section is None:
            raise ValueError("it has no [Sequence] section")
        found.length, found.fps = section.getint("seqLength"), section.getfloat("frameRate")
        width, height = section.getint("imWidth"), section.getint("imHeight")
        if found.length == 0 or found.fps == 0:
            raise ValueError("seqLength and frameRate must be above zero")
    except (configparser.Error, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if width and height:
        check_size(path, width, height)
        found.size = width, height
    return Path(section.get("imDir", "img1")).name or "img1"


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
    files = [one.parsed for one in found if one.truth is not None]
    if not files:
        detected = [one.detected for one in found if one.detected]
        named = [parsed for parsed in detected if parsed.classes is not None and parsed.classes.dtype == object]
        return {"class_names": name_classes(named) if named else {}}
    if protocol == "classless" or all(parsed.classes is None for parsed in files):
        return {"rules": CLASSLESS, "class_names": ANY_OBJECT}
    if protocol == "auto" and _is_like_mot17(files):
        note = "The labels look like MOT17's, with every class but 1 flagged 0. For MOT20, use --protocol mot20."
        return {**_benchmark("mot17"), "notes": (note,)}
    listed = [name for one in found if one.label_names for name in read_class_names(one.label_names)]
    names = dict(enumerate(dict.fromkeys(listed), 1)) if listed else name_classes(files)
    draft = Sequence("", 1, class_names=names)
    used = {label for parsed in files for label in np.unique(truth_labels(parsed, draft)[parsed.scores != 0]).tolist()}
    unused = [name for label, name in names.items() if label not in used]
    notes = (f"Not scored, since no labelled box has them: {', '.join(unused)}.",) if unused and used else ()
    return {"rules": PLAIN, "class_names": names, "scored_classes": tuple(sorted(used)), "notes": notes}


def _is_like_mot17(files: list[ParsedFile]) -> bool:
    classes: set[Any] = set()
    for parsed in filter(len, files):
        if parsed.classes is None or "visibility" not in parsed.extra or parsed.scores[parsed.classes != 1].any():
            return False
        classes.update(distinct_classes(parsed)[0])
    return {1} < classes <= MOT_CLASSES.keys()


def _build(one: Found, first_frame: int | None, notes: tuple[str, ...] = (), **protocol: Any) -> Sequence:
    # A benchmark's labels are read when they are needed; anyone else's have been read already.
    parsed = one.parsed if one.truth is not None and (one.length is None or "parsed" in vars(one)) else None
    boxes = one.detected if parsed is None else parsed
    numbers = boxes.frame_numbers() if boxes else np.zeros(0, np.int64)
    notes += one.notes
    if boxes is not None and boxes.first_frame is not None:  # CVAT's XML counts from 0, and MOT text still from 1
        first_frame = 1 if first_frame is None else first_frame
        numbers = numbers - boxes.first_frame + first_frame
    if first_frame is None:
        first_frame = _first_frame(one, numbers)
    if first_frame != 1:
        notes += (f"Frames are numbered from {first_frame}, in results and detections too.",)
    length = one.length or (len(one.pictures) if one.pictures else None)
    if inferred := length is None:
        # The frames up to the next labelled one may well exist.
        numbers = numbers + regular_step(np.flatnonzero(np.bincount(numbers.clip(0)))) - 1
        if one.labelled_frames:
            numbers = np.append(numbers, one.labelled_frames.stop - 1 + first_frame)
        if one.detections and not one.detected:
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
        label_first_frame=None if boxes is None else boxes.first_frame,
        length_inferred=inferred,
        fps_assumed=not fps,
        path=one.path,
        notes=notes,
        labelled_frames=one.labelled_frames,
        **protocol,
    )
    if parsed is None:
        return sequence
    if (partial_flags := int((parsed.scores != np.floor(parsed.scores)).sum())) > 0:
        notes += (
            f"{parsed.path}: {partial_flags} rows have a fraction in column 7. They count; only 0 excludes a row.",
        )
    return replace(sequence, truth_source=_flagged_truth(parsed, sequence), notes=notes)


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


def _flagged_truth(parsed: ParsedFile, sequence: Sequence) -> BoxTable:
    """Column 7 is a flag, and 0 excludes the row."""
    parsed.refuse(~np.isfinite(parsed.scores), "the flag in column 7 is not a finite number.")
    if len(parsed) and not parsed.scores.any():
        raise InputError(f"{parsed.path}: column 7 is 0 in every row, which excludes them all. Set it to 1.")
    classes = None if sequence.protocol == "mot15" else parsed.classes
    ignored = (parsed.scores == 0) | parsed.extra.get("ignored", False)
    return truth_table(replace(parsed, classes=classes, extra={**parsed.extra, "ignored": ignored}), sequence)
