"""Detections, results and ground truth, from files in any of the known formats."""

import logging
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.classes import UNKNOWN, predicted_labels, truth_labels
from mottrack.data.files import digest_files, safe_name
from mottrack.data.json_formats import check_images, is_scalabel, load_json, on_frames, parse_coco, parse_scalabel
from mottrack.data.locating import find_file, yolo_files
from mottrack.data.masks import overlapping_masks, require_masks
from mottrack.data.pictures import PictureFolder, trailing_number
from mottrack.data.rows import Rows
from mottrack.data.sequence import Sequence
from mottrack.data.text_formats import parse_text, parse_yolo
from mottrack.errors import InputError

log = logging.getLogger(__name__)

_TRUTH_COLUMNS = {"ignored", "region", "visibility", "masks"}


def read_detections(path: str | Path, sequence: Sequence, *, shift: int = 0, class_map: str | None = None) -> BoxTable:
    """The detections of the whole sequence, from a file or from a folder with one for each sequence.

    `shift` is added to the file's frame numbers. `class_map` is like ``"0=car,2=bus"``, and drops other classes.
    """
    return _read(path, sequence.whole, shift, class_map, tracks=False)


def read_tracks(path: str | Path, sequence: Sequence, *, shift: int = 0, class_map: str | None = None) -> BoxTable:
    """As `read_detections`, with ids. The file numbers the frames of a split or strided sequence from its start."""
    return _read(path, sequence, shift, class_map, tracks=True)


def _read(path: str | Path, sequence: Sequence, shift: int, class_map: str | None, tracks: bool) -> BoxTable:
    rows = _parse(find_file(path, sequence), sequence)
    if "truncation" in rows.extra:  # KITTI's labels, given as detections or results, and its unconfirmed tracks
        assert rows.classes is not None
        rows = rows.select(np.array([name.lower() != "dontcare" for name in rows.classes], bool))
        if tracks and (rows.ids >= 0).any() and (rows.ids < 0).any():
            log.warning("%s: %d rows with negative ids are left out, as in KITTI.", rows.path, (rows.ids < 0).sum())
            rows = rows.select(rows.ids >= 0)
    labels = predicted_labels(rows, sequence, class_map)
    rows = replace(rows, extra={name: column for name, column in rows.extra.items() if name == "masks"})
    rows, labels = rows.select(labels != UNKNOWN), labels[labels != UNKNOWN]
    if not tracks:
        rows.check_corners()  # a tracker's box may turn inside out, which makes it a false positive
    first = rows.first_frame
    if first is None:  # MOT text counts from 1, also for data whose own format does not
        first = sequence.first_frame if "masks" in rows.extra or sequence.file_format in ("mot", "visdrone") else 1
    ids = rows.track_ids(labels, sequence.protocol == "classless") if tracks else -1
    table = rows.table(first - shift, sequence.length, labels, ids, _advice(rows, sequence, first))
    try:
        require_masks(sequence, table)
    except InputError as error:
        raise InputError(f"{rows.path}: {error}") from None
    if tracks and sequence.rules.masks:
        check_no_overlaps(rows.path, table, first - shift)
    return table


def _advice(rows: Rows, sequence: Sequence, first: int) -> str:
    low, high = rows.frames.min(initial=first), rows.frames.max(initial=first)
    if sequence.whole is not sequence and low >= first and high < first + sequence.whole.length:
        return "If the file covers the whole sequence, use --whole-results."
    shift = first - low if low < first else first + sequence.length - 1 - high
    longer = " If the sequence is longer than its labels show, give --length." if sequence.length_inferred else ""
    if len(rows) and np.ptp(rows.frames) >= sequence.length:
        return f"No shift makes it fit: is it the file of {sequence.name}?{longer}"
    return (
        f"If the file counts frames from {first - shift:.0f}, use --shift-frames {shift:.0f}.{longer * int(shift < 0)}"
    )


def check_no_overlaps(path: Path, table: BoxTable, first: int) -> None:
    if (overlapping := overlapping_masks(table)).any():
        raise InputError(f"{path}: masks overlap in frame {overlapping.argmax() + first}, which MOTS forbids.")


def truth_table(rows: Rows, sequence: Sequence) -> BoxTable:
    """Checked ground truth. Regions need no ids; see `Rules` for the columns of `rows.extra` that scoring reads."""
    labels = truth_labels(rows, sequence)
    rows.check_corners()
    objects = ~rows.extra.get("region", np.zeros(len(rows), bool))
    ids = np.full(len(rows), -1)
    ids[objects] = rows.select(objects).track_ids(labels[objects], sequence.protocol == "classless")
    extra = {name: column for name, column in rows.extra.items() if name in _TRUTH_COLUMNS}
    rows = replace(rows, scores=np.ones(len(rows)), extra=extra)
    return rows.table(sequence.first_frame, sequence.length, labels, ids)


def _parse(path: Path, sequence: Sequence) -> Rows:
    if path.is_dir():
        return _parse_yolo(path, sequence)
    shared = sequence.has_siblings and path.stem not in (Path(sequence.name).name, safe_name(sequence.name), "det")
    rows = (
        _parse_shared(path, sequence.rules.masks, digest_files([path]))
        if shared
        else _parse_file(path, sequence.rules.masks)
    )
    if "image" in rows.extra:
        rows = _place_images(rows, sequence)
    if "sequence" in rows.extra:
        if sequence.name in rows.groups:
            return rows.take(rows.groups[sequence.name])
        if len(rows.groups) > 1:
            raise InputError(f"{path} has rows of several sequences, but none of {sequence.name}.")
    if shared and len(rows) and not ("image" in rows.extra and sequence.image_ids):
        raise InputError(
            f"{path} is one file, and the data has several sequences. Give a folder with a file for each, or choose "
            "one with --sequences."
        )
    return rows


def _parse_file(path: Path, expects_masks: bool) -> Rows:
    if path.suffix.lower() != ".json":
        return parse_text(path, expects_masks)
    document = load_json(path)
    return parse_scalabel(path, document) if is_scalabel(document) else parse_coco(path, document)


@lru_cache(maxsize=1)
def _parse_shared(path: Path, expects_masks: bool, digest: str) -> Rows:
    """A file that holds all sequences is parsed once, not once for each."""
    return _parse_file(path, expects_masks)


def _place_images(rows: Rows, sequence: Sequence) -> Rows:
    """Gives COCO rows their frames, and leaves out those of other sequences."""
    images = rows.extra["image"]
    if sequence.image_ids:
        check_images(rows, sequence.known_image_ids)
        return on_frames(rows, [sequence.image_ids[frame] for frame in sequence.source_frames])
    stems = _picture_frames(sequence)  # Ultralytics writes the picture's name, or its number
    frames = np.array([stems.get(image, trailing_number(f"{image}.")) for image in images], float)
    rows.refuse(np.isnan(frames), lambda row: f"the image_id {images[row]!r} names no frame.")
    return replace(rows, frames=frames, first_frame=sequence.first_frame)


def _picture_frames(sequence: Sequence) -> dict[str, int]:
    """The number that files give to the frame of each picture, by its name."""
    pictures = sequence.whole.pictures
    names = pictures.names if isinstance(pictures, PictureFolder) else []
    return {Path(name).stem: frame for frame, name in enumerate(names, sequence.first_frame)}


def _parse_yolo(folder: Path, sequence: Sequence) -> Rows:
    size = sequence.size or (sequence.pictures and sequence.pictures.size)
    if not size:
        raise InputError(
            f"{folder} holds YOLO boxes, which need the picture size, and {sequence.name} does not state it."
        )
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
    rows = parse_yolo(folder, {file: number for number, file in frames.items()}, size)
    return replace(rows, first_frame=sequence.first_frame)
