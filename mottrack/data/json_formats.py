"""The JSON formats: COCO annotations and results, and BDD100K's Scalabel frames."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.data.boxes import corners
from mottrack.data.files import read_text
from mottrack.data.parsed import ParsedFile, numbered_ids, numbers_or_names, objects, upright
from mottrack.errors import InputError

_ROTATION_KEYS = {"angle", "rotation", "theta", "rbox", "obb"}


def load_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text) if text.strip() else []
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} holds JSON that is nested too deeply, or a number that is too long.") from None


@contextmanager
def expecting(layout: str, where: Callable[[], object]) -> Iterator[None]:
    """Reports a missing key or a value of the wrong kind as the file's fault."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{where()}: {error} is missing; it is needed in {layout}.") from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{where()}: this does not fit {layout} ({error}).") from None


def first_of(record: Mapping[str, Any], *keys: str, default: Any = None) -> Any:
    """The value under whichever of its usual names the record has."""
    for key in keys:
        if record.get(key) is not None:
            return record[key]
    if default is None:
        raise KeyError(keys[0])
    return default


def is_scalabel(document: Any) -> bool:
    frames = document.get("frames") if isinstance(document, dict) else document
    return (
        isinstance(frames, list)
        and bool(frames)
        and isinstance(frames[0], dict)
        and (bool({"index", "frameIndex"} & frames[0].keys()) and "bbox" not in frames[0])
    )


def scalabel_frames(path: Path, document: Any) -> list[tuple[int, dict[str, Any]]]:
    """Each frame's index, which counts from 0, and its record."""
    with expecting("BDD100K's format", lambda: path):
        frames = document["frames"] if isinstance(document, dict) else document
        return sorted(
            ((int(first_of(frame, "index", "frameIndex")), frame) for frame in frames), key=lambda item: item[0]
        )


def parse_scalabel(path: Path, document: Any) -> ParsedFile:
    numbers, ids, classes, videos, places = [], [], [], [], []
    for index, frame in scalabel_frames(path, document):
        with expecting("BDD100K's format", lambda: f"{path}, frame {index}"):  # noqa: B023
            for position, label in enumerate(frame.get("labels") or (), 1):
                box, crowd = label["box2d"], first_of(label.get("attributes") or {}, "Crowd", "crowd", default=False)
                _refuse_rotation(box)
                values = (index, box["x1"], box["y1"], box["x2"], box["y2"], first_of(label, "score", default=1), crowd)
                numbers.append([float(value) for value in values])
                ids.append(first_of(label, "id", default=-1))
                classes.append(str(label["category"]))
                videos.append(str(first_of(frame, "videoName", "video_name", default=path.stem)))
                places.append((index, position))
    table = np.array(numbers).reshape(-1, 7)
    extra = {"region": table[:, 6] != 0}
    if len(set(videos)) > 1:
        extra["sequence"] = objects(videos)

    def where(row: int) -> str:
        return "{}, frame {}, label {}".format(path, *places[row])

    frames, boxes, scores = table[:, 0], table[:, 1:5], table[:, 5]
    return ParsedFile(
        path,
        "scalabel",
        where,
        frames,
        numbered_ids(objects(ids)),
        boxes,
        scores,
        objects(classes),
        extra,
        first_frame=0,
    )


def parse_coco(path: Path, document: Any) -> ParsedFile:
    """Annotations or results. The frames are not yet set: see `on_frames`."""
    numbers: list[list[float]] = []
    ids, classes, images = [], [], []
    with expecting("COCO's format", lambda: path):
        records = list(document["annotations"] if isinstance(document, dict) else document)

    def where(row: int) -> str:
        return f"{path}, annotation {row + 1}"

    with expecting("COCO's format", lambda: where(len(numbers))):
        for record in records:
            _refuse_rotation(record)
            if len(record["bbox"]) != 4 or record.get("bbox_mode", 1) != 1:  # 1 is Detectron2's name for this form
                raise ValueError("a bbox is x, y, width, height in pixels, and no more")
            x, y, width, height = record["bbox"]
            attributes = record["attributes"] if isinstance(record.get("attributes"), dict) else {}  # CVAT's
            degrees = attributes.get("rotation") or 0
            crowd, score = record.get("iscrowd") or record.get("ignore") or 0, first_of(record, "score", default=1)
            images.append(str(record["image_id"]))
            classes.append(record["category_id"])
            holder = attributes if "track_id" in attributes else record
            ids.append(first_of(holder, "track_id", "instance_id", "tracking_id", default=-1))
            numbers.append([float(value) for value in (x, y, width, height, score, crowd, degrees)])
    table = np.array(numbers).reshape(-1, 7)
    extra = {"region": table[:, 5] != 0, "image": objects(images)}
    boxes, labels = upright(path, corners(*table[:, :4].T), table[:, 6]), numbers_or_names(objects(classes))
    return ParsedFile(
        path, "coco", where, np.zeros(len(table)), numbered_ids(objects(ids)), boxes, table[:, 4], labels, extra
    )


def _refuse_rotation(record: Mapping[str, Any]) -> None:
    """Neither format says in which unit such a key is, nor about which point it turns the box."""
    for key in _ROTATION_KEYS & record.keys():
        if record[key]:
            raise ValueError(f"it has upright boxes, and {key!r} turns this one")


def on_frames(parsed: ParsedFile, image_ids: Iterable[str]) -> ParsedFile:
    """The COCO rows of these images, which become frames 1, 2, 3 and so on."""
    groups = [parsed.groups.get(image, []) for image in image_ids]
    frames = np.repeat(np.arange(1, len(groups) + 1), [len(group) for group in groups])
    return replace(parsed.take([row for group in groups for row in group]), frames=frames, first_frame=1)


def check_images(parsed: ParsedFile, known: frozenset[str]) -> None:
    if unknown := parsed.groups.keys() - known:
        row, image = min((parsed.groups[image][0], image) for image in unknown)
        raise InputError(f"{parsed.where(row)}: the data has no image with the id {image}.")
