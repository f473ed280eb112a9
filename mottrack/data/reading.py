"""Detections, results and ground truth, from files in any of the known formats."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable, FileRows, iou_matrix
from mottrack.data.classes import UNKNOWN, predicted_labels, truth_labels
from mottrack.data.cvat import parse_cvat
from mottrack.data.files import digest_files, safe_name
from mottrack.data.json_formats import check_images, is_scalabel, load_json, on_frames, parse_coco, parse_scalabel
from mottrack.data.locating import CVAT_FILE, find_file, yolo_files
from mottrack.data.masks import overlapping_masks, require_masks
from mottrack.data.parsed import ParsedFile
from mottrack.data.pictures import PictureFolder, trailing_number
from mottrack.data.sequence import Sequence
from mottrack.data.text_formats import parse_text, parse_yolo
from mottrack.errors import InputError

log = logging.getLogger(__name__)

_TRUTH_COLUMNS = {"ignored", "region", "visibility", "masks"}
_RESERVED = {*_TRUTH_COLUMNS, "rows", "predicted"}  # a CSV's own columns must not pass for these
_STEPS_PER_SIDE = 3
_SAMPLED_BOXES = 200


def read_detections(path: str | Path, sequence: Sequence, *, shift: int = 0, class_map: str | None = None) -> BoxTable:
    """The detections of the whole sequence, from a file or from a folder with one for each sequence.

    `shift` is added to the file's frame numbers. `class_map` is like ``"0=car,2=bus"``, and drops other classes.
    """
    return _read(path, sequence.whole, shift, class_map, tracks=False)


def read_tracks(path: str | Path, sequence: Sequence, *, shift: int = 0, class_map: str | None = None) -> BoxTable:
    """As `read_detections`, with ids. The file numbers the frames of a split or strided sequence from its start."""
    return _read(path, sequence, shift, class_map, tracks=True)


def _read(path: str | Path, sequence: Sequence, shift: int, class_map: str | None, tracks: bool) -> BoxTable:
    parsed = _parse(find_file(path, sequence), sequence)
    if parsed.format == "cvat" and sequence.whole is not sequence:  # it keeps the frame numbers of the whole video
        return sequence.view(_predictions(parsed, sequence.whole, shift, class_map, tracks))[0]
    return _predictions(parsed, sequence, shift, class_map, tracks)


def _predictions(parsed: ParsedFile, sequence: Sequence, shift: int, class_map: str | None, tracks: bool) -> BoxTable:
    if not tracks:
        parsed = replace(parsed, file_rows=FileRows(np.arange(len(parsed)), len(parsed)))
    if parsed.format == "kitti" and parsed.classes is not None:  # KITTI's labels, given as detections or results
        parsed = parsed.select(np.array([name.lower() != "dontcare" for name in parsed.classes], bool))
    columns = {} if tracks else {name: values for name, values in parsed.own_columns.items() if name not in _RESERVED}
    parsed = replace(parsed, extra=columns | {name: values for name, values in parsed.extra.items() if name == "masks"})
    parsed = _in_pixels(parsed.with_ids() if tracks else parsed, sequence)
    labels = predicted_labels(parsed, sequence, class_map)
    left_out = parsed.select(labels == UNKNOWN)
    parsed, labels = parsed.select(labels != UNKNOWN), labels[labels != UNKNOWN]
    parsed.check_boxes(allow_swapped=tracks)  # a tracker's box may turn inside out, which makes it a false positive
    first = _first_frame(parsed, sequence)
    if sequence.length_inferred and sequence.whole is sequence and isinstance(sequence.labelled_frames, range):
        # The labels say that they cover a stretch, so the footage may go on after it.
        is_reached = ~(parsed.frames >= first - shift + sequence.length)
        parsed, labels = parsed.select(is_reached), labels[is_reached]
    ids = parsed.track_ids(labels, sequence.protocol == "classless") if tracks else -1
    table = parsed.table(first - shift, sequence.length, labels, ids, _advice(parsed, sequence, first))
    if class_map is None and len(left_out) and sequence.has_truth:
        _refuse_renamed_classes(left_out, table, sequence, first - shift)
    try:
        require_masks(sequence, table)
    except InputError as error:
        raise InputError(f"{parsed.path}: {error}") from None
    if tracks and sequence.rules.masks:
        check_no_overlaps(parsed.path, table, first - shift)
    return _squares_around_points(parsed.path, table) if table.holds_points and not tracks else table


def _refuse_renamed_classes(left_out: ParsedFile, kept: BoxTable, sequence: Sequence, first: int) -> None:
    """A class that the data lacks may be one of its own by another name, if it lies on objects that are missed."""
    truth = sequence.scored_truth()
    sample = np.arange(len(truth))[:: len(truth) // _SAMPLED_BOXES + 1]
    sampled, found = Counter[int](), Counter[int]()
    claimed = defaultdict[tuple[int, Any], list[int]](list)  # the objects of a label that a foreign class lies on
    assert left_out.classes is not None
    order = np.argsort(left_out.frames, kind="stable")
    frames = left_out.frames[order] - first
    for index, frame, label in zip(sample, truth.frames[sample], truth.labels[sample].tolist(), strict=True):
        box, rows = truth.boxes[index : index + 1], kept.rows(frame)
        others = order[slice(*frames.searchsorted([frame, frame + 1]))]
        sampled[label] += 1
        found[label] += bool((iou_matrix(box, kept.boxes[rows][kept.labels[rows] == label]) >= 0.5).any())
        for row in others[iou_matrix(box, left_out.boxes[others])[0] >= 0.5][:1]:
            claimed[label, left_out.classes[row]].append(truth.ids[index])
    # Among many classes, a classifier is easily wrong about an object or two all along.
    enough = 3 if len(sequence.scored_classes) > 20 else 1
    for (label, other), ids in claimed.items():
        if not found[label] and len(ids) >= max(5, sampled[label] / 2) and len(set(ids)) >= enough:
            name, other = sequence.class_names[label], other if isinstance(other, str) else f"{other:.0f}"
            raise InputError(
                f"{left_out.path}: {sequence.name} has no class {other!r}, but such boxes lie on its objects of the "
                f"class {name!r}. Say which is which for each class to keep, as in --class-map {other}={name},..."
            )


def _first_frame(parsed: ParsedFile, sequence: Sequence) -> int:
    """The number that the file gives to frame 0."""
    if parsed.first_frame is not None:
        return parsed.first_frame
    if parsed.format == "csv":
        return sequence.first_label_frame
    if parsed.format == "mot" and sequence.file_format not in ("mot", "visdrone"):
        return 1  # also for data whose own format counts from 0
    return sequence.first_frame


def _in_pixels(parsed: ParsedFile, sequence: Sequence) -> ParsedFile:
    """Other units can stay only where no picture says what a pixel is."""
    boxes = parsed.boxes
    looks_relative = len(parsed) > 0 and boxes.max() <= 2 and bool((boxes != np.floor(boxes)).any())
    if parsed.unit == "pixel" and not looks_relative:
        return parsed
    size = sequence.size or (sequence.pictures and sequence.pictures.size)
    if not size:
        if parsed.unit == "fraction":
            raise InputError(
                f"{parsed.path} holds fractions of the picture, which need the picture size, and {sequence.name} "
                "has neither pictures nor a seqinfo.ini that states it."
            )
        return parsed
    if parsed.unit == "pixel":
        raise InputError(
            f"{parsed.path}: all boxes lie within 2 pixels of the corner, so they seem to be fractions of the "
            "picture. Give pixels, or a CSV whose header says so, as in: cx (fraction)."
        )
    if parsed.unit != "fraction":
        raise InputError(f"{parsed.path} gives its boxes in {parsed.unit!r}. Give pixels, or fractions of the picture.")
    parsed.refuse(np.abs(boxes).max(axis=1) > 3, "the box should be in fractions of the picture.")
    return replace(parsed, boxes=boxes * np.tile(size, 2), unit="pixel")


def _squares_around_points(path: Path, points: BoxTable) -> BoxTable:
    """Trackers compare boxes, so each point gets a square that mostly overlaps its object's in the next frame."""
    from scipy.spatial import KDTree

    filled = np.flatnonzero(np.diff(points.offsets)).tolist()
    places = points.boxes[:, :2]
    steps = [
        KDTree(places[points.rows(earlier)]).query(places[points.rows(later)])[0]
        for earlier, later in list(pairwise(filled))[:: len(filled) // 500 + 1]
    ]
    usual_step = np.quantile(np.concatenate(steps), 0.75) if steps else 0
    side = max(_STEPS_PER_SIDE * usual_step, np.ptp(places, axis=0).max() / 200) or 1
    log.info("%s holds points. They are tracked as squares with a side of %.3g.", path, side)
    return replace(points, boxes=points.boxes + np.array([-1, -1, 1, 1]) * side / 2)


def _advice(parsed: ParsedFile, sequence: Sequence, first: int) -> str:
    low, high = parsed.frames.min(initial=first), parsed.frames.max(initial=first)
    if sequence.whole is not sequence and low >= first and high < first + sequence.whole.length:
        return "If the file covers the whole sequence, use --whole-results."
    shift = first - low if low < first else first + sequence.length - 1 - high
    longer = sequence.length_inferred * (
        " If the sequence is longer than its labels show, give --length, and for partial labels --labelled-frames."
    )
    if len(parsed) and np.ptp(parsed.frames) >= sequence.length:
        return f"No shift makes it fit: is it the file of {sequence.name}?{longer}"
    return (
        f"If the file counts frames from {first - shift:.0f}, use --shift-frames {shift:.0f}.{longer * int(shift < 0)}"
    )


def check_no_overlaps(path: Path, table: BoxTable, first: int) -> None:
    if (overlapping := overlapping_masks(table)).any():
        raise InputError(f"{path}: masks overlap in frame {overlapping.argmax() + first}, which MOTS forbids.")


def truth_table(parsed: ParsedFile, sequence: Sequence) -> BoxTable:
    """Checked ground truth. Regions need no ids; see `Rules` for the columns of `parsed.extra` that scoring reads."""
    parsed = _in_pixels(parsed.with_ids(), sequence)
    labels = truth_labels(parsed, sequence)
    parsed.check_boxes()
    objects = ~parsed.regions
    ids = np.full(len(parsed), -1)
    ids[objects] = parsed.select(objects).track_ids(labels[objects], sequence.protocol == "classless")
    extra = {name: column for name, column in parsed.extra.items() if name in _TRUTH_COLUMNS}
    parsed = replace(parsed, scores=np.ones(len(parsed)), extra=extra)
    first = sequence.first_frame if parsed.first_frame is None else parsed.first_frame
    return parsed.table(first, sequence.length, labels, ids)


def _parse(path: Path, sequence: Sequence) -> ParsedFile:
    if path.is_dir():
        return _parse_yolo(path, sequence)
    own_name = path.parent.name if path.name == CVAT_FILE else path.stem
    shared = sequence.has_siblings and own_name not in (Path(sequence.name).name, safe_name(sequence.name), "det")
    parsed = (
        _parse_shared(path, sequence.rules.masks, digest_files([path]))
        if shared
        else _parse_file(path, sequence.rules.masks)
    )
    if "image" in parsed.extra:
        parsed = _place_images(parsed, sequence)
    if "sequence" in parsed.extra:
        if sequence.name in parsed.groups:
            return parsed.take(parsed.groups[sequence.name])
        if len(parsed.groups) > 1:
            raise InputError(f"{path} has rows of several sequences, but none of {sequence.name}.")
    if shared and len(parsed) and not ("image" in parsed.extra and sequence.image_ids):
        raise InputError(
            f"{path} is one file, and the data has several sequences. Give a folder with a file for each, or choose "
            "one with --sequences."
        )
    return parsed


def _parse_file(path: Path, expects_masks: bool) -> ParsedFile:
    if path.suffix.lower() == ".xml":
        return parse_cvat(path).parsed
    if path.suffix.lower() != ".json":
        return parse_text(path, expects_masks)
    document = load_json(path)
    return parse_scalabel(path, document) if is_scalabel(document) else parse_coco(path, document)


@lru_cache(maxsize=1)
def _parse_shared(path: Path, expects_masks: bool, digest: str) -> ParsedFile:
    """A file that holds all sequences is parsed once, not once for each."""
    return _parse_file(path, expects_masks)


def _place_images(parsed: ParsedFile, sequence: Sequence) -> ParsedFile:
    """Gives COCO rows their frames, and leaves out those of other sequences."""
    images = parsed.extra["image"]
    if sequence.image_ids:
        check_images(parsed, sequence.known_image_ids)
        return on_frames(parsed, [sequence.image_ids[frame] for frame in sequence.source_frames])
    stems = _picture_frames(sequence)  # Ultralytics writes the picture's name, or its number
    frames = np.array([stems.get(image, trailing_number(f"{image}.")) for image in images], float)
    parsed.refuse(np.isnan(frames), lambda row: f"the image_id {images[row]!r} names no frame.")
    return replace(parsed, frames=frames, first_frame=sequence.first_frame)


def _picture_frames(sequence: Sequence) -> dict[str, int]:
    """The number that files give to the frame of each picture, by its name."""
    pictures = sequence.whole.pictures
    names = pictures.names if isinstance(pictures, PictureFolder) else []
    return {Path(name).stem: frame for frame, name in enumerate(names, sequence.first_frame)}


def _parse_yolo(folder: Path, sequence: Sequence) -> ParsedFile:
    files, stems = yolo_files(folder), _picture_frames(sequence)
    if sequence.has_siblings and sequence.name not in (folder.name, folder.parent.name):
        files = [file for file in files if file.stem.rpartition("_")[0] == sequence.name]
        if not files:
            raise InputError(f"{folder} has no files for the sequence {sequence.name}: expected a folder of that name.")
    frames: dict[int, Path] = {}
    for file in files:
        number = stems.get(file.stem, trailing_number(file.name))
        if number is None or number in frames:
            raise InputError(
                f"{file}: the name must be a picture's, or end in the number of a frame that no other file has."
            )
        frames[number] = file
    parsed = parse_yolo(folder, {file: number for number, file in frames.items()})
    return replace(parsed, first_frame=sequence.first_frame)
