"""CVAT's XML, "for video" and "for images". Frames are those of the source video, and count from 0."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.files import read_text
from mottrack.data.json_formats import expecting
from mottrack.data.limits import MAX_FRAMES, MAX_LINES, check_size
from mottrack.data.parsed import ParsedFile, numbers_or_names, objects, upright
from mottrack.data.sequence import ANY_OBJECT, Sequence
from mottrack.errors import InputError

log = logging.getLogger(__name__)

_BOX_KEYS = ("xtl", "ytl", "xbr", "ybr")


class Task(NamedTuple):
    """An export: its boxes, and what its header says of the footage.

    Attributes:
        frames: Those that were labelled.
        source: The name of the video.
    """

    parsed: ParsedFile
    frames: range | None
    size: tuple[int, int] | None
    source: str


class _Shape(NamedTuple):
    frame: int
    track: int
    label: str
    kind: str
    box: list[float] | None
    degrees: float
    score: float


def is_cvat(path: Path) -> bool:
    with path.open("rb") as file:
        return re.search(rb"<annotations[\s>]", file.read(2000)) is not None


def parse_cvat(path: Path) -> Task:
    root = _load(path)
    with expecting("CVAT's format", lambda: path):
        frames, size = _labelled_frames(root), _size(path, root)
        shapes = list(_shapes(root))
        if root.find("track/*[@keyframe='0']") is None:  # CVAT itself writes the frames in between too
            shapes += _interpolated(path, root, frames.step if frames else 1)
        shapes = _usable(path, shapes)
        numbers = np.array([(one.frame, one.track, *(one.box or ()), one.degrees, one.score) for one in shapes], float)
    numbers = numbers.reshape(-1, 8)

    def where(row: int) -> str:
        return f"{path}, track {shapes[row].track}, frame {shapes[row].frame}"

    boxes = upright(path, numbers[:, 2:6], numbers[:, 6])
    classes = numbers_or_names(objects([shape.label for shape in shapes]))
    parsed = ParsedFile(path, "cvat", where, numbers[:, 0], numbers[:, 1], boxes, numbers[:, 7], classes, first_frame=0)
    return Task(parsed, frames, size, root.findtext("meta/source") or root.findtext("meta/task/source") or "")


def _load(path: Path) -> Element:
    text = read_text(path)
    if "<!ENTITY" in text:  # a few of them can expand to gigabytes
        raise InputError(f"{path} declares XML entities, which CVAT's files do not.")
    try:
        root = ElementTree.fromstring(text.lstrip() or "<annotations/>")  # an empty file means no boxes
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None
    if root.tag != "annotations":
        raise InputError(f"{path} holds <{root.tag}>. Of the XML formats, only CVAT's <annotations> is read.")
    if len(root.findall("meta/project/tasks/task")) > 1:
        raise InputError(f"{path} is a CVAT project of several tasks. Export each task by itself.")
    return root


def _labelled_frames(root: Element) -> range | None:
    start, stop = root.findtext("meta//start_frame"), root.findtext("meta//stop_frame")
    if not stop:
        count = root.findtext("meta/*/size")
        stop = count and str(int(start or 0) + int(count) - 1)
    if not stop:
        return None
    step = re.search(r"step\s*=\s*(\d+)", root.findtext("meta//frame_filter") or "")
    frames = range(int(start or 0), int(stop) + 1, int(step[1]) if step else 1)
    if not 0 <= frames.start < frames.stop <= MAX_FRAMES:
        raise ValueError(f"its frames run from {frames.start} to {stop}")
    return frames


def _size(path: Path, root: Element) -> tuple[int, int] | None:
    width, height = (root.findtext(f"meta//original_size/{side}") for side in ("width", "height"))
    if not width or not height:
        return None
    check_size(path, int(width), int(height))
    return int(width), int(height)


def _shapes(root: Element) -> Iterator[_Shape]:
    for track in root.iterfind("track"):
        for element in track.iterfind("*[@frame]"):
            if element.get("outside") != "1":
                yield _shape(element, int(element.attrib["frame"]), int(track.attrib["id"]), track.attrib["label"])
    for image in root.iterfind("image"):
        for element in image:
            if element.tag != "tag" and element.get("outside") != "1":
                track_id = element.findtext("attribute[@name='track_id']") or element.get("track_id") or -1
                yield _shape(element, int(image.attrib["id"]), int(track_id), element.attrib["label"])


def _shape(element: Element, frame: int, track: int, label: str) -> _Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(element.attrib[key]) for key in keys]

    box, degrees = None, float(element.get("rotation") or 0)
    if element.tag == "box":
        box = numbers(*_BOX_KEYS)
    elif element.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        across, down, degrees = np.hypot(across * cos, down * sin), np.hypot(across * sin, down * cos), 0
        box = [x - across, y - down, x + across, y + down]
    elif element.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        box = [x, y, x + width, y + height]
    elif element.tag == "polygon" or (element.tag == "points" and ";" not in element.attrib["points"]):
        points = np.array(re.split("[;,]", element.attrib["points"]), float).reshape(-1, 2)
        box = [*points.min(axis=0), *points.max(axis=0)]
    score = element.findtext("attribute[@name='score']") if len(element) else None
    return _Shape(frame, track, label, element.tag, box, degrees, float(score or 1))


def _interpolated(path: Path, root: Element, step: int) -> list[_Shape]:
    """The boxes between keyframes, on a straight line as in CVAT."""
    shapes: list[_Shape] = []
    for track in root.iterfind("track"):
        keys = sorted(track.iterfind("*[@frame]"), key=lambda element: int(element.attrib["frame"]))
        for before, after in pairwise(keys):
            start, stop = int(before.attrib["frame"]), int(after.attrib["frame"])
            if stop - start <= step or before.get("outside") == "1":
                continue
            if len(shapes) + (stop - start) // step > MAX_LINES // 10:
                raise InputError(f"{path}: its keyframes stand for more than {MAX_LINES // 10:,} boxes.")
            first, last = (_shape(key, 0, int(track.attrib["id"]), track.attrib["label"]) for key in (before, after))
            if first.box is None or last.box is None:
                continue
            turn = (last.degrees - first.degrees + 180) % 360 - 180
            for frame in range(start + step, stop, step):
                share = (frame - start) / (stop - start)
                box = [old + share * (new - old) for old, new in zip(first.box, last.box, strict=True)]
                shapes.append(first._replace(frame=frame, box=box, degrees=first.degrees + share * turn))
    return shapes


def _usable(path: Path, shapes: list[_Shape]) -> list[_Shape]:
    """The shapes that have an area or, if there are none, the single points. The rest are counted."""
    has_areas = any(shape.box and shape.kind != "points" for shape in shapes)
    usable, left_out = [], Counter[str]()
    for shape in shapes:
        if shape.box and (shape.kind != "points" or not has_areas):
            usable.append(shape)
        else:
            left_out[shape.kind] += 1
    if left_out:
        counts = ", ".join(f"{count} {kind}" for kind, count in left_out.items())
        log.warning("%s: shapes that are not boxes are left out: %s.", path, counts)
    if kinds := sorted({shape.kind for shape in usable} - {"box", "points"}):
        log.warning("%s: the upright box around each %s is used.", path, " and ".join(kinds))
    return usable


def format_cvat(sequence: Sequence, tracks: BoxTable) -> str:
    """CVAT for video 1.1, to upload to a task on the whole video. A track that changes its class becomes two."""
    frames, labels = sequence.source_frames, np.unique(tracks.labels).tolist()
    names = {label: _printable(sequence.class_names.get(label, _unnamed(label, labels))) for label in labels}
    root = Element("annotations")
    _add_texts(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    _add_texts(task, name=_printable(sequence.name), size=len(frames), mode="interpolation", start_frame=frames[0])
    _add_texts(task, stop_frame=frames[-1], frame_filter=f"step={frames.step}" if frames.step > 1 else "")
    listed = SubElement(task, "labels")
    for name in names.values():
        _add_texts(SubElement(listed, "label"), name=name)
    if size := sequence.size or (sequence.pictures and sequence.pictures.size):
        _add_texts(SubElement(task, "original_size"), width=size[0], height=size[1])
    in_view = tracks.frames.tolist()
    order = np.lexsort((tracks.labels, tracks.ids)).tolist()
    for (track_id, label), group in groupby(order, lambda row: (tracks.ids[row], tracks.labels[row])):
        track, rows = SubElement(root, "track", id=str(track_id), label=names[label]), list(group)
        for row, following in zip(rows, [*(in_view[row] for row in rows[1:]), len(frames)], strict=True):
            box = {key: f"{value:.3f}" for key, value in zip(_BOX_KEYS, tracks.boxes[row], strict=True)}
            box |= {"keyframe": "1", "occluded": "0", "z_order": "0"}
            SubElement(track, "box", {"frame": str(frames[in_view[row]]), "outside": "0", **box})
            if following > in_view[row] + 1:  # or CVAT would carry the box on through the gap
                SubElement(track, "box", {"frame": str(frames[in_view[row] + 1]), "outside": "1", **box})
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _unnamed(label: int, labels: list[int]) -> str:
    return ANY_OBJECT[1] if len(labels) == 1 else str(label)


def _printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub("[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)


def _add_texts(parent: Element, **texts: object) -> None:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)
