"""The text formats: MOTChallenge, KITTI, MOTS and YOLO folders. csv_format.py has CSV with named columns."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import corners
from mottrack.data.csv_format import parse_csv
from mottrack.data.files import read_text
from mottrack.data.masks import checked_masks, mask_boxes
from mottrack.data.parsed import ParsedFile
from mottrack.data.text_table import TextTable, is_number
from mottrack.errors import InputError

_MOTS_ROW = re.compile(r"\s*\d+\s+-?\d+(?:\s+\d+){3}\s+([0-o]+)(?:\s+\S+)?\s*$")


def parse_text(path: Path, expects_masks: bool = False) -> ParsedFile:
    """The rows of a text file in whichever format it has."""
    table = TextTable(path)
    parsers = {"mots": _parse_mots, "kitti": _parse_kitti, "csv": parse_csv, "mot": _parse_mot}
    return parsers[_format_of(table, expects_masks)](table)


def text_format(path: Path) -> str:
    """``mot``, ``kitti``, ``mots`` or ``csv``, judged by the first rows."""
    return _format_of(TextTable(path, head_only=True), expects_masks=False)


def _format_of(table: TextTable, expects_masks: bool) -> str:
    matches = [match for line in table.lines[:20] if (match := _MOTS_ROW.match(line))]
    # The encoding of a tiny mask can be all digits.
    if (
        matches
        and table.lines[0] == matches[0].string
        and any(expects_masks or not match[1].isdigit() for match in matches)
    ):
        return "mots"
    if table.width in (17, 18) and not is_number(table.first[2]) and all(map(is_number, table.first[3 : table.width])):
        return "kitti"
    return "csv" if table.headers else "mot"


def _parse_mot(table: TextTable) -> ParsedFile:
    """frame, id, left, top, width, height, and optionally score, class and visibility."""
    named = table.width > 7 and not is_number(table.first[7])
    numbers = [*range(6), *(column for column in (6, 7) if column < table.width), *[8] * (table.width == 9)]
    columns = table.columns(numbers, texts=[7] * named)
    classes = columns.get(7)
    # MOT15 keeps world coordinates in columns 8 to 10.
    if classes is not None and not named and ((classes < 0).all() or (table.width > 9 and _is_position(classes))):
        classes = None
    boxes = corners(columns[2], columns[3], columns[4], columns[5])
    extra = {"visibility": columns[8]} if 8 in columns else {}
    scores = columns.get(6, np.ones(len(table)))
    return ParsedFile(table.path, "mot", table.where, columns[0], columns[1], boxes, scores, classes, extra)


def _is_position(values: NDArray[Any]) -> bool:
    return bool(((values != np.floor(values)) | (values < -1)).any())


def _parse_kitti(table: TextTable) -> ParsedFile:
    columns = table.columns([0, 1, 3, 4, 6, 7, 8, 9, *[17] * (table.width == 18)], texts=[2])
    boxes = np.column_stack([columns[column] for column in range(6, 10)])
    extra = {"truncation": columns[3], "occlusion": columns[4]}
    scores = columns.get(17, np.ones(len(table)))
    return ParsedFile(
        table.path, "kitti", table.where, columns[0], columns[1], boxes, scores, columns[2], extra, first_frame=0
    )


def _parse_mots(table: TextTable) -> ParsedFile:
    """frame, id, class, picture height, picture width, COCO RLE, and optionally a score."""
    table.split_on_blanks()
    columns = table.columns([0, 1, 2, 3, 4, *[6] * (table.width == 7)], texts=[5])
    scores = columns.get(6, np.ones(len(table)))
    parsed = ParsedFile(
        table.path, "mots", table.where, columns[0], columns[1], np.zeros((len(table), 4)), scores, columns[2]
    )
    masks = checked_masks(parsed, columns[3], columns[4], columns[5])
    return replace(parsed, boxes=mask_boxes(masks), extra={"masks": masks})


def read_class_names(path: Path) -> list[str]:
    """One name a line, as in CVAT's labels.txt and YOLO's classes.txt."""
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


def name_numbers(parsed: ParsedFile, names_file: Path, first: int) -> ParsedFile:
    """Gives each class the name on its line of `names_file`, whose lines count from `first`."""
    if parsed.classes is None or parsed.classes.dtype == object:
        return parsed
    names, lines = np.array(read_class_names(names_file), object), parsed.classes - first
    parsed.refuse(
        ~np.isin(lines, range(len(names))),
        lambda row: f"{names_file} has no class {lines[row] + first:g}: its {len(names)} lines count from {first}.",
    )
    return replace(parsed, classes=names[lines.astype(int)])


def parse_yolo(folder: Path, frames: dict[Path, int]) -> ParsedFile:
    """One file a frame, of rows ``class cx cy width height [score] [id]`` in fractions of the picture."""
    places, values = [], []
    for path, frame in frames.items():
        for line, fields in enumerate(map(str.split, read_text(path).split("\n")), 1):
            if not fields or fields[0].startswith("#"):
                continue
            places.append((path, line))
            if len(fields) not in (5, 6, 7) or not all(map(is_number, fields)):
                raise InputError(
                    f"{path}, line {line}: expected the numbers class, cx, cy, width, height, and perhaps a score and "
                    f"an id; found {' '.join(fields)[:60]!r}. YOLO's rotated boxes, polygons and poses are not read."
                )
            values.append([frame, len(fields), *map(float, fields), *[1.0, -1.0][len(fields) - 5 :]])
    numbers, widths, classes, cx, cy, width, height, scores, ids = np.array(values).reshape(-1, 9).T
    # Without save_conf, Ultralytics puts the id where the score would be.
    is_whole = (widths < 7).all() and (scores == np.floor(scores)).all()
    if is_whole and ((scores == 1).all() or (scores > 1).any()):
        scores, ids = np.ones(len(ids)), np.where(widths == 6, scores, -1)

    def where(row: int) -> str:
        return "{}, line {}".format(*places[row])

    with np.errstate(all="ignore"):
        boxes = corners(cx - width / 2, cy - height / 2, width, height)
    parsed = ParsedFile(folder, "yolo", where, numbers, ids, boxes, scores, classes, unit="fraction")
    parsed.refuse(np.max([cx, cy, width, height], axis=0) > 2, "YOLO boxes are fractions of the picture, not pixels.")
    parsed.refuse((scores > 1) | (scores < 0), "column 6 is neither a score from 0 to 1 nor, in every row, an id.")
    listed = next((near / "classes.txt" for near in (folder, folder.parent) if (near / "classes.txt").is_file()), None)
    return name_numbers(parsed, listed, first=0) if listed else parsed
