"""The text formats: MOTChallenge, KITTI, MOTS, CSV with named columns, and YOLO folders."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import corners
from mottrack.data.files import list_folder, read_text
from mottrack.data.masks import checked_masks, mask_boxes
from mottrack.data.rows import Rows, numbered_ids, numbers_or_names
from mottrack.data.text_table import TextTable, is_number
from mottrack.errors import InputError

# Names are compared in lower case, without units or punctuation. The first that a file has wins, since
# MOTChallenge's own header has both bb_left and x.
COLUMN_NAMES = {
    "frame": "frame frameid frameidx frameindex framenumber framenum frameno framenr timestep fn",
    "id": "trackid trackerid trackingid objectid targetid instanceid identity track id",
    "x1": "bbleft bboxleft bboxx1 left xmin x1 xtl bboxx x",
    "y1": "bbtop bboxtop bboxy1 top ymin y1 ytl bboxy y",
    "x2": "bbright bboxright bboxx2 right xmax x2 xbr",
    "y2": "bbbottom bboxbottom bboxy2 bottom ymax y2 ybr",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "width": "bbwidth bboxwidth bboxw w width",
    "height": "bbheight bboxheight bboxh h height",
    "score": "score conf confidence probability prob flag notignored",
    "class": "classname categoryname class label category objectcategory type classid categoryid labelid cls",
    "visibility": "visibility vis",
    "sequence": "sequence seq sequencename video videoname videoid clip",
}
_MOTS_ROW = re.compile(r"\s*\d+\s+-?\d+(?:\s+\d+){3}\s+([0-o]+)(?:\s+\S+)?\s*$")


def parse_text(path: Path, expects_masks: bool = False) -> Rows:
    """The rows of a text file in whichever format it has."""
    table = TextTable(path)
    parsers = {"mots": _parse_mots, "kitti": _parse_kitti, "csv": _parse_named, "mot": _parse_mot}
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


def _parse_mot(table: TextTable) -> Rows:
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
    return Rows(
        table.path, table.where, columns[0], columns[1], boxes, columns.get(6, np.ones(len(table))), classes, extra
    )


def _is_position(values: NDArray[Any]) -> bool:
    return bool(((values != np.floor(values)) | (values < -1)).any())


def _parse_kitti(table: TextTable) -> Rows:
    columns = table.columns([0, 1, 3, 4, 6, 7, 8, 9, *[17] * (table.width == 18)], texts=[2])
    boxes = np.column_stack([columns[column] for column in range(6, 10)])
    extra = {"truncation": columns[3], "occlusion": columns[4]}
    scores = columns.get(17, np.ones(len(table)))
    return Rows(table.path, table.where, columns[0], columns[1], boxes, scores, columns[2], extra, first_frame=0)


def _parse_mots(table: TextTable) -> Rows:
    """frame, id, class, picture height, picture width, COCO RLE, and optionally a score."""
    table.split_on_blanks()
    columns = table.columns([0, 1, 2, 3, 4, *[6] * (table.width == 7)], texts=[5])
    scores = columns.get(6, np.ones(len(table)))
    rows = Rows(table.path, table.where, columns[0], columns[1], np.zeros((len(table), 4)), scores, columns[2])
    masks = checked_masks(rows, columns[3], columns[4], columns[5])
    return replace(rows, boxes=mask_boxes(masks), extra={"masks": masks})


def _parse_named(table: TextTable) -> Rows:
    header = max(table.headers, key=lambda names: len(_find_columns(names)))
    found = _find_columns(header)
    shapes = (("x1", "y1", "x2", "y2"), ("cx", "cy", "width", "height"), ("x1", "y1", "width", "height"))
    shape = next((shape for shape in shapes if found.keys() >= set(shape)), None)
    if shape is None or "frame" not in found:
        raise InputError(
            f"{table.path}: its header ({', '.join(header)[:200]}) does not name "
            f"{'the box' if 'frame' in found else 'the frame'}. Name the columns frame, id, and x1, y1, x2, y2 or "
            "left, top, width, height or cx, cy, width, height. Without a header they are read in MOTChallenge's order."
        )
    if table.lines and len(table.first) > len(header) and table.width > len(header):
        raise InputError(f"{table.where(0)}: {table.width} columns, where the header names {len(header)}.")
    if twice := [header[column] for column in found.values() if header.count(header[column]) > 1]:
        raise InputError(f"{table.path}: two columns are named {twice[0]!r}.")
    texts = [name for name in ("id", "class", "sequence") if name in found]
    numbers = [name for name in ("frame", *shape, "score", "visibility") if name in found]
    parsed = table.columns((found[name] for name in numbers), (found[name] for name in texts))
    columns = {name: parsed[found[name]] for name in numbers + texts}
    x, y, third, fourth = (columns[name] for name in shape)
    if shape[0] == "cx":
        x, y = x - third / 2, y - fourth / 2
    boxes = np.column_stack([x, y, third, fourth]) if shape[2] == "x2" else corners(x, y, third, fourth)
    ids = numbered_ids(columns["id"]) if "id" in columns else np.full(len(table), -1)
    rows = Rows(table.path, table.where, columns["frame"], ids, boxes, columns.get("score", np.ones(len(table))))
    for name in {"class", "sequence"} & columns.keys():
        rows.refuse(columns[name] == "", f"the {name} is empty.")
    classes = numbers_or_names(columns["class"]) if "class" in columns else None
    if classes is not None and classes.dtype != object and (classes < 0).all():
        classes = None
    extra: dict[str, NDArray[Any]] = {name: columns[name] for name in ("visibility", "sequence") if name in columns}
    return replace(rows, classes=classes, extra=extra)


def _find_columns(header: list[str]) -> dict[str, int]:
    names = [re.sub(r"[(\[].*?[)\]]|[\W_]", "", name.lower()) for name in header]
    known = {role: [name for name in aliases.split() if name in names] for role, aliases in COLUMN_NAMES.items()}
    return {role: names.index(present[0]) for role, present in known.items() if present}


def read_class_names(path: Path) -> list[str]:
    """One name a line, as in CVAT's labels.txt and YOLO's classes.txt."""
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


def parse_yolo(folder: Path, frames: dict[Path, int], size: tuple[int, int]) -> Rows:
    """One file a frame, of rows ``class cx cy width height [score] [id]`` in fractions of the picture's `size`."""
    tables = [table for table in map(TextTable, frames) if table.lines]
    values = [np.zeros((0, 7))]
    for table in tables:
        if table.width not in (5, 6, 7):
            raise InputError(
                f"{table.where(0)}: expected class, cx, cy, width, height and a score; found {table.width} columns."
            )
        columns = table.columns(range(table.width))
        values.append(
            np.column_stack([*columns.values(), *[np.ones(len(table)), np.full(len(table), -1)][table.width - 5 :]])
        )
    classes, cx, cy, width, height, scores, ids = np.concatenate(values).T
    counts = [len(table) for table in tables]
    starts = np.cumsum([0, *counts])

    def where(row: int) -> str:
        index = np.searchsorted(starts, row, "right") - 1
        return tables[index].where(row - starts[index])

    numbers = np.repeat(np.array([frames[table.path] for table in tables], float), counts)
    boxes = corners(cx - width / 2, cy - height / 2, width, height) * np.tile(size, 2)
    rows = Rows(folder, where, numbers, ids, boxes, scores, classes)
    rows.refuse(np.max([cx, cy, width, height], axis=0) > 2, "YOLO boxes are fractions of the picture, not pixels.")
    rows.refuse(scores > 1, "the score is above 1. Is this an id? Save YOLO's labels with save_conf=True.")
    listed = next(
        (path for near in (folder, folder.parent) for path in list_folder(near) if path.name == "classes.txt"), None
    )
    if listed is None:
        return rows
    names = np.array(read_class_names(listed), object)
    rows.refuse(~np.isin(classes, range(len(names))), lambda row: f"{listed} has no class {classes[row]:g}.")
    return replace(rows, classes=names[classes.astype(int)])
