"""What a training run learns from, and with which settings. It needs no torch, so faults are found at once."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mottrack.api import label_fingerprints
from mottrack.data.boxes import BoxTable
from mottrack.data.files import read_text
from mottrack.data.pictures import PictureFolder, Pictures
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """`mottrack_plugins.trackformer.trainer.train` explains those that are flags.

    Attributes:
        background_weight: Of an object query's class loss when it should find nothing. Plain DETR only.
        rate_drop: The fraction of the run after which the rates are a tenth. None: they fall linearly to 0.
    """

    start: str
    freeze_encoder: bool
    short_side: int
    long_side: int
    epochs: float
    learning_rate: float
    batch_size: int
    clip_frames: int
    max_gap_frames: int
    drop_tracks: float
    false_tracks: float
    background_weight: float
    rate_drop: float | None


PRESETS = {
    "cpu": Settings(
        start="facebook/detr-resnet-50",
        freeze_encoder=True,
        short_side=480,
        long_side=768,
        epochs=5,
        learning_rate=1.5e-4,
        batch_size=1,
        clip_frames=6,
        max_gap_frames=2,
        drop_tracks=0.2,
        false_tracks=0.1,
        background_weight=0.3,
        rate_drop=None,
    ),
    "paper": Settings(
        start="SenseTime/deformable-detr-with-box-refine",
        freeze_encoder=False,
        short_side=800,
        long_side=1333,
        epochs=50,
        learning_rate=1e-4,
        batch_size=2,
        clip_frames=2,
        max_gap_frames=5,
        drop_tracks=0.4,
        false_tracks=0.1,
        background_weight=0.1,
        rate_drop=0.8,
    ),
}


class Source(NamedTuple):
    """Training data.

    Attributes:
        footage: Pictures and their objects, whose labels index `classes`. Still pictures count as frames.
        marks: What `Weights.footage` knows them by.
    """

    footage: list[tuple[Pictures, BoxTable]]
    classes: tuple[str, ...]
    description: str
    marks: tuple[str, ...]
    stills: bool = False


def from_sequences(sequences: Iterable[Sequence]) -> Source:
    """Those of the sequences that have pictures and labels."""
    footage: dict[str, tuple[Pictures, BoxTable]] = {}
    classes: dict[str, int] = {}
    used, lacking = [], []
    marks: list[str] = []
    for sequence in sequences:
        if sequence.pictures is None or not sequence.has_truth:
            lacking.append(sequence.name)
        elif sequence.pictures.digest not in footage:  # MOT17 lists each video once per detector
            indices = {k: classes.setdefault(sequence.class_names[k], len(classes)) for k in sequence.scored_classes}
            truth = sequence.scored_truth()
            labels = np.array([indices[label] for label in truth.labels.tolist()], np.int64)
            _, ids = np.unique(np.column_stack([labels, truth.ids]), axis=0, return_inverse=True)  # distinct by class
            footage[sequence.pictures.digest] = sequence.pictures, replace(truth, labels=labels, ids=ids.ravel())
            marks += [sequence.pictures.digest, *label_fingerprints(sequence)]
            frames = sequence.source_frames
            used.append(f"{sequence.name} (frames {frames[0] + 1}-{frames[-1] + 1})")
    if not any(len(truth) for _, truth in footage.values()):
        raise InputError("Training needs sequences with both pictures and labelled objects, and there are none.")
    if lacking:
        log.info("Left out for lack of pictures or labels: %s", ", ".join(lacking))
    return Source(list(footage.values()), tuple(classes), ", ".join(used), tuple(marks))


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
    pictures = PictureFolder(folder, names)
    return Source([(pictures, truth)], classes, description, (pictures.digest,), stills=True)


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
