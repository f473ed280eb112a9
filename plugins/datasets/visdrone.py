"""VisDrone-MOT: annotations/NAME.txt and sequences/NAME/."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mottrack.api import list_folder, list_names, parse_text, truth_table
from mottrack.data.boxes import BoxTable
from mottrack.data.rules import Rules
from mottrack.data.sequence import DEFAULT_FPS, Sequence
from mottrack_plugins.datasets.kitti import kitti_sequences
from mottrack_plugins.datasets.mot import Length

CLASSES = dict(enumerate((
    "ignored region", "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus",
    "motor", "others",
)))  # fmt: skip
VISDRONE = Rules(
    "visdrone",
    "pedestrians, cars, vans, trucks and buses are scored; boxes half covered by ignored regions are dropped first",
    regions_first=True,
)


def visdrone(path: Path, length: Length = None) -> list[Sequence] | None:
    """The folder that holds annotations/ and sequences/, or one of the files named uav*.txt."""
    labels = [path] if path.is_file() else list_folder(path / "annotations", ".txt")
    if path.is_dir():  # the toolkit saves filtered copies beside the labels
        labels = [file for file in labels if not file.stem.endswith("_clean")]
    pictures = (path.parent.parent if path.is_file() else path) / "sequences"
    names = [file.name for file in labels] or list_names(pictures)
    if not (any(name.startswith("uav0") for name in names) or (path.is_dir() and labels and pictures.is_dir())):
        return None
    protocol = {"class_names": CLASSES, "scored_classes": (1, 4, 5, 6, 9), "rules": VISDRONE, "file_format": "visdrone"}
    return kitti_sequences(labels, pictures, {}, length, _read_truth, 1, DEFAULT_FPS, fps_assumed=True, **protocol)


def _read_truth(path: Path, sequence: Sequence) -> BoxTable:
    parsed = parse_text(path)
    region = np.isin(parsed.classes, (0, 11)) if parsed.classes is not None else np.zeros(len(parsed), bool)
    return truth_table(replace(parsed, extra={"region": region, "ignored": parsed.scores == 0}), sequence)
