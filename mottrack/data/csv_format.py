"""CSV whose header names the columns. A column that changes what a box means is applied or refused, never ignored."""

import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import corners
from mottrack.data.parsed import ParsedFile, numbered_ids, numbers_or_names, upright
from mottrack.data.text_table import TextTable, is_number
from mottrack.errors import InputError

log = logging.getLogger(__name__)

# Names are compared in lower case, without units or punctuation. The first that a file has wins, since
# MOTChallenge's own header has both bb_left and x.
COLUMN_NAMES = {
    "frame": "frame frameid frameidx frameindex framenumber framenum frameno framenr timestep fn",
    "id": "trackid trackerid trackingid objectid targetid instanceid identity track id particle",
    "x1": "bbleft bboxleft bboxx1 left xmin x1 xtl bboxx x",
    "y1": "bbtop bboxtop bboxy1 top ymin y1 ytl bboxy y",
    "x2": "bbright bboxright bboxx2 right xmax x2 xbr",
    "y2": "bbbottom bboxbottom bboxy2 bottom ymax y2 ybr",
    "cx": "cx xc xcenter xcentre centerx centrex centroidx positionx posx",
    "cy": "cy yc ycenter ycentre centery centrey centroidy positiony posy",
    "width": "bbwidth bboxwidth bboxw w width",
    "height": "bbheight bboxheight bboxh h height",
    "score": "score conf confidence probability prob flag notignored",
    "class": "classname categoryname class label category objectcategory type classid categoryid labelid cls",
    "visibility": "visibility vis",
    "sequence": "sequence seq sequencename video videoname videoid clip",
    "unit": "unit units",
    "outside": "outside outofview outofframe absent lost",
    "ignored": "ignore ignored",
    "region": "iscrowd crowd",
}
_CORNERS, _CENTRED, _TOP_LEFT = (
    ("x1", "y1", "x2", "y2"),
    ("cx", "cy", "width", "height"),
    ("x1", "y1", "width", "height"),
)
_POINT, _POLYGON = ("cx", "cy"), ("polygon",)
_TEXTS = ("id", "class", "sequence", "unit")
_FLAGS = ("outside", "ignored", "region")
_ANGLES = {"angle", "ang", "rotation", "rot", "theta", "phi", "deg", "degrees", "rad", "radians"}
_HEADINGS = {"r", "orientation", "heading", "yaw"}  # these turn a box only if it is given by its centre
_SIZES = re.compile(r"width|height|radius|diameter|major|minor|poly|box|^(b?[wh]|[xy]\d+)$")
_UNITS = {
    **dict.fromkeys(("", "px", "pix", "pxl", "pixel", "pixels"), "pixel"),
    **dict.fromkeys(("fraction", "norm", "normalised", "normalized", "rel", "relative", "0-1", "0..1"), "fraction"),
    **dict.fromkeys(("%", "percent", "pct"), "percent"),
}
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


def parse_csv(table: TextTable) -> ParsedFile:
    header = max(table.headers, key=lambda names: len(_find_columns(names)))
    shape, found = _find_shape(table, header)
    if table.lines and len(table.first) > len(header) and table.width > len(header):
        raise InputError(f"{table.where(0)}: {table.width} columns, where the header names {len(header)}.")
    if twice := [header[column] for column in found.values() if header.count(header[column]) > 1]:
        raise InputError(f"{table.path}: two columns are named {twice[0]!r}.")
    texts = [found[role] for role in (*_TEXTS, *_FLAGS) if role in found]
    others = [
        column
        for column, (name, field) in enumerate(zip(header, table.first, strict=False))
        if name and column not in found.values() and (is_number(field) or not field)
    ]
    read = table.columns([column for column in found.values() if column not in texts], texts, optional=others)
    columns = {role: read[column] for role, column in found.items()}
    unit = _find_unit(table, header, found, columns)
    parsed = ParsedFile(
        table.path,
        "csv",
        table.where,
        columns["frame"],
        numbered_ids(columns["id"]) if "id" in columns else np.full(len(table), -1),
        _boxes(table, shape, columns) / (100 if unit == "percent" else 1),
        columns.get("score", np.ones(len(table))),
        extra={role: columns[role] for role in ("visibility", "sequence") if role in columns},
        own_columns={header[column]: read[column] for column in others if column in read},
        unit="fraction" if unit == "percent" else unit,
    )
    for role in {"class", "sequence"} & columns.keys():
        parsed.refuse(columns[role] == "", f"the {role} is empty.")
    classes = numbers_or_names(columns["class"]) if "class" in columns else None
    if classes is not None and classes.dtype != object and (classes < 0).all():
        classes = None
    if "angle" in columns:
        parsed = _turned(parsed, shape, header[found["angle"]], columns["angle"])
    flags = {role: _is_set(columns[role]) for role in _FLAGS if role in columns}
    outside = flags.pop("outside", np.zeros(len(parsed), bool))  # as in CVAT, such a row only ends its track
    return replace(parsed, classes=classes, extra=parsed.extra | flags).select(~outside)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", _BRACKETS.sub("", name).lower())


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _find_columns(header: list[str]) -> dict[str, int]:
    names = [_plain(name) for name in header]
    known = {role: [name for name in aliases.split() if name in names] for role, aliases in COLUMN_NAMES.items()}
    return {role: names.index(present[0]) for role, present in known.items() if present}


def _find_shape(table: TextTable, header: list[str]) -> tuple[tuple[str, ...], dict[str, int]]:
    """How the header gives a box, and the position of each column that is needed, by its role."""
    names = [_plain(name) for name in header]
    positions = {name: column for column, name in enumerate(names)}
    numbers = [name[1:] for name in positions if re.fullmatch(r"x\d+", name) and f"y{name[1:]}" in positions]
    vertices = [positions[axis + number] for number in numbers for axis in "xy"] if len(numbers) > 2 else []
    found = _find_columns(["" if column in vertices else name for column, name in enumerate(header)])
    shape: tuple[str, ...] = next(
        (shape for shape in (_CORNERS, _CENTRED, _TOP_LEFT) if found.keys() >= set(shape)), ()
    )
    if not shape and vertices:
        shape, found = _POLYGON, found | {f"vertex {index}": column for index, column in enumerate(vertices)}
    elif not shape and not any(map(_SIZES.search, names)) and not {"x2", "y2"} & found.keys():
        found = {f"c{axis}": positions[axis] for axis in "xy" if axis in positions} | found
        shape = _POINT if found.keys() >= set(_POINT) else ()
    if not shape or "frame" not in found:
        raise InputError(
            f"{table.path}: its header ({', '.join(header)[:200]}) does not name "
            f"{'the box' if 'frame' in found else 'the frame'}. Name the columns frame, id, and x1, y1, x2, y2 or "
            "left, top, width, height or cx, cy, width, height, or for points only x, y. Without a header they are "
            "read in MOTChallenge's order."
        )
    found = {role: column for role, column in found.items() if role in shape or role not in (*_CORNERS, *_CENTRED)}
    turning = _ANGLES | _HEADINGS - set("r" * ("g" in names)) if shape == _CENTRED else _ANGLES
    # KITTI's rotation_y turns the object in space, and not its box in the picture.
    angles = [column for column, name in enumerate(header) if _words(name) & turning and names[column] != "rotationy"]
    if angles and shape not in (_POINT, _POLYGON):
        if len(angles) > 1:
            raise InputError(f"{table.path}: both {header[angles[0]]!r} and {header[angles[1]]!r} may turn the box.")
        found["angle"] = angles[0]
    return shape, found


def _boxes(table: TextTable, shape: tuple[str, ...], columns: dict[str, NDArray[Any]]) -> NDArray[np.float64]:
    if shape == _POLYGON:
        log.warning("%s holds polygons, and the upright box around each is used.", table.path)
        vertices = np.array([values for role, values in columns.items() if role.startswith("vertex")])
        return np.column_stack(
            [vertices[0::2].min(0), vertices[1::2].min(0), vertices[0::2].max(0), vertices[1::2].max(0)]
        )
    values = [columns[role] for role in shape]
    if shape == _POINT:
        return np.column_stack(values * 2)
    if shape == _CORNERS:
        return np.column_stack(values)
    x, y, width, height = values
    with np.errstate(all="ignore"):
        return corners(x - width / 2, y - height / 2, width, height) if shape == _CENTRED else corners(*values)


def _turned(parsed: ParsedFile, shape: tuple[str, ...], name: str, angles: NDArray[np.float64]) -> ParsedFile:
    if not angles.any():
        return parsed
    way_out = "If the boxes are upright as they are, remove that column."
    if shape != _CENTRED or parsed.unit == "fraction":
        raise InputError(
            f"{parsed.path}: the column {name!r} turns the boxes, which must then be cx, cy, width, height in pixels. "
            f"{way_out}"
        )
    in_radians = bool(_words(name) & {"rad", "radians"})
    if not (in_radians or _words(name) & {"deg", "degrees"} or "°" in name) and (np.abs(angles) < 6.3).all():
        raise InputError(
            f"{parsed.path}: the column {name!r} may hold radians or degrees. Name it angle_rad or angle_deg. {way_out}"
        )
    return replace(parsed, boxes=upright(parsed.path, parsed.boxes, np.degrees(angles) if in_radians else angles))


def _find_unit(table: TextTable, header: list[str], found: dict[str, int], columns: dict[str, NDArray[Any]]) -> str:
    """From brackets in the header, a row of units below it, or a column of units."""
    places = [column for role, column in found.items() if role in (*_CORNERS, *_CENTRED) or role.startswith("vertex")]
    stated = [unit for column in places for unit in _BRACKETS.findall(header[column])]
    for row in table.headers[table.headers.index(header) + 1 :][-1:]:
        stated += [row[column].strip("()[]") for column in places if column < len(row)]
    stated += set(columns.get("unit", ()))
    units = sorted({_UNITS.get(unit.strip().lower(), unit.strip()) for unit in stated})
    if len(units) > 1:
        raise InputError(f"{table.path}: the boxes are in several units: {', '.join(units[:5])}. Give them in pixels.")
    return units[0] if units else "pixel"


def _is_set(texts: NDArray[Any]) -> NDArray[np.bool_]:
    return np.array([text.lower() not in ("", "0", "0.0", "false", "no") for text in texts], bool)
