"""A training run's settings, and its still pictures. It needs no torch, so faults are found at once."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.api import InputError, read_text
from mottrack.data.boxes import BoxTable
from mottrack.data.pictures import PictureFolder
from mottrack_plugins.embedders.labelled import Source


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
