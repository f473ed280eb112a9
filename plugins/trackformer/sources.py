"""What to train on: labelled sequences, or still pictures with boxes in a COCO file."""

import json
import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.files import read_text
from mottrack.data.pictures import PictureFolder, Pictures
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError

log = logging.getLogger(__name__)


class Source(NamedTuple):
    """Training data.

    Attributes:
        footage: Pictures and their objects, whose labels index `classes`. Still pictures count as frames.
    """

    footage: list[tuple[Pictures, BoxTable]]
    classes: tuple[str, ...]
    description: str
    stills: bool = False


def from_sequences(sequences: Iterable[Sequence]) -> Source:
    """Those of the sequences that have pictures and labels."""
    footage: dict[str, tuple[Pictures, BoxTable]] = {}
    classes: dict[str, int] = {}
    used, lacking = [], []
    for sequence in sequences:
        if sequence.pictures is None or not sequence.has_truth:
            lacking.append(sequence.name)
        elif sequence.pictures.digest not in footage:  # MOT17 lists each video once per detector
            indices = {k: classes.setdefault(sequence.class_names[k], len(classes)) for k in sequence.scored_classes}
            truth = sequence.scored_truth()
            labels = np.array([indices[label] for label in truth.labels.tolist()], np.int64)
            _, ids = np.unique(np.column_stack([labels, truth.ids]), axis=0, return_inverse=True)  # distinct by class
            footage[sequence.pictures.digest] = sequence.pictures, replace(truth, labels=labels, ids=ids.ravel())
            frames = sequence.source_frames
            used.append(f"{sequence.name} (frames {frames[0] + 1}-{frames[-1] + 1})")
    if not any(len(truth) for _, truth in footage.values()):
        raise InputError("Training needs sequences with both pictures and labelled objects, and there are none.")
    if lacking:
        log.info("Left out for lack of pictures or labels: %s", ", ".join(lacking))
    return Source(list(footage.values()), tuple(classes), ", ".join(used))


def from_stills(annotations: Path, folder: Path) -> Source:
    """COCO's detection format. Crowd regions are left out, and every other box is an object of its own."""
    try:
        names, classes, truth = _parse_coco(json.loads(read_text(annotations)))
    except OSError as error:
        raise InputError(f"With --stills, DATA must be a COCO JSON file. {annotations}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{annotations}, line {error.lineno}: this is not JSON ({error.msg}).") from None
    except KeyError as error:
        raise InputError(f"{annotations} is not in COCO's format: the key or id {error} is missing.") from None
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{annotations} is not in COCO's format: {error}.") from None
    if not len(truth):
        raise InputError(f"{annotations} holds no boxes.")
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise InputError(f"{len(missing)} pictures of {annotations} are not in {folder}, such as {missing[0]}.")
    description = f"{len(names)} still pictures ({annotations.name})"
    return Source([(PictureFolder(folder, names), truth)], classes, description, stills=True)


def _parse_coco(content: Any) -> tuple[list[str], tuple[str, ...], BoxTable]:
    frames = {image["id"]: frame for frame, image in enumerate(content["images"])}
    names = {category["id"]: str(category["name"]) for category in content["categories"]}
    objects = [item for item in content["annotations"] if not item.get("iscrowd")]
    boxes = np.array([item["bbox"] for item in objects], np.float64).reshape(len(objects), 4)
    if (faulty := ~np.isfinite(boxes).all(1) | (boxes[:, 2:] < 0).any(1)).any():
        raise ValueError(f"the bbox {boxes[faulty][0].tolist()} is no x, y, width and height")
    boxes[:, 2:] += boxes[:, :2]
    classes, labels = np.unique([names[item["category_id"]] for item in objects], return_inverse=True)
    rows = [frames[item["image_id"]] for item in objects]
    truth = BoxTable.from_rows(len(content["images"]), rows, boxes, labels=labels, ids=np.arange(len(objects)))
    return [str(image["file_name"]) for image in content["images"]], tuple(classes.tolist()), truth
