"""BDD100K box tracking: one JSON list of frames for each video."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np

from mottrack.api import (
    InputError,
    NamedClasses,
    is_scalabel,
    list_folder,
    load_json,
    parse_scalabel,
    scalabel_frames,
    truth_labels,
    truth_table,
)
from mottrack.data.boxes import BoxTable
from mottrack.data.pictures import find_pictures
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence

CLASSES = NamedClasses(enumerate((
    "pedestrian", "rider", "other person", "car", "bus", "truck", "train", "trailer", "other vehicle", "motorcycle",
    "bicycle",
), 1))  # fmt: skip
REGIONS = (3, 8, 9)
BDD100K = Rules(
    "bdd100k",
    "eight classes are scored; unmatched predictions more than half inside a crowd, trailer or 'other' box are dropped",
    averages_empty_classes=True,
)


def bdd100k(
    path: Path, images: Annotated[Path | None, "The folder with a picture folder for each video."] = None
) -> list[Sequence] | None:
    """A folder such as labels/box_track_20/val, or one file of it. Pictures are sought in images/track/val."""
    files = [path] if path.suffix.lower() == ".json" else list_folder(path, ".json")
    if not files or not is_scalabel(load_json(files[0])):
        return None
    split = files[0].parent
    images = images or split.parent.parent.parent / "images" / "track" / split.name
    return [
        Sequence(
            file.stem,
            _count_frames(file),
            fps=5.0,
            class_names=CLASSES,
            scored_classes=tuple(label for label in CLASSES if label not in REGIONS),
            rules=BDD100K,
            pictures=find_pictures(images, file.stem),
            truth_source=partial(_read_truth, file),
            file_format="bdd100k",
            first_frame=0,
            label_first_frame=0,
            path=file,
        )
        for file in files
    ]


def _count_frames(path: Path) -> int:
    indices = [index for index, _ in scalabel_frames(path, load_json(path))]
    for expected, index in enumerate(indices):
        if index != expected:
            raise InputError(
                f"{path}: frame {index} stands where {expected} should. A file lists each frame of one video once."
            )
    return len(indices)


def _read_truth(path: Path, sequence: Sequence) -> BoxTable:
    parsed = parse_scalabel(path, load_json(path))
    region = parsed.extra["region"] | np.isin(truth_labels(parsed, sequence), REGIONS)
    return truth_table(replace(parsed, extra={"region": region}), sequence)
