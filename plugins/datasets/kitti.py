"""KITTI tracking: label_02/0000.txt, image_02/0000/ and a seqmap."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.api import (
    InputError,
    NamedClasses,
    list_folder,
    list_names,
    parse_text,
    read_text,
    text_format,
    truth_table,
)
from mottrack.data.boxes import BoxTable
from mottrack.data.pictures import find_pictures
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack_plugins.datasets.files import label_files
from mottrack_plugins.datasets.mot import Length

CLASSES = NamedClasses(
    enumerate(("car", "van", "truck", "pedestrian", "person", "cyclist", "tram", "misc", "dontcare"), 1)
)
KITTI = Rules(
    "kitti",
    "cars and pedestrians are scored apart; predictions on vans, sitting people, truncated or hidden objects, "
    "and unmatched ones of 25 px or less or in DontCare regions are dropped",
    distractors={1: (2,), 4: (5,)},
    forgives_ignored=True,
    min_height=25,
    combines_classes=False,
)


def kitti(path: Path, length: Length = None) -> list[Sequence] | None:
    """The folder that holds label_02 or image_02, the label_02 folder, or one label file."""
    labels = label_files(path / "label_02" if (path / "label_02").is_dir() else path)
    filled = next((file for file in labels if file.stat().st_size), None)
    if not (path / "image_02").is_dir() and not (filled and _holds_labels(filled)):
        return None
    if not (path / "label_02").is_dir() and (path / "image_02").is_dir():
        labels = []
    root = labels[0].parents[1] if labels else path
    lengths = read_seqmaps([path for path in list_folder(root) if path.match("evaluate_tracking.seqmap*")])
    protocol: dict[str, Any] = {
        "class_names": CLASSES,
        "scored_classes": (1, 4),
        "rules": KITTI,
        "file_format": "kitti",
    }
    return kitti_sequences(labels, root / "image_02", lengths, length, _read_truth, first_frame=0, **protocol) or None


def _holds_labels(file: Path) -> bool:
    """Detections in KITTI's columns are left to the layout `files`."""
    return text_format(file) == "kitti" and (file.parent.name == "label_02" or not parse_text(file).lacks_ids)


def kitti_sequences(
    labels: list[Path],
    picture_root: Path,
    lengths: dict[str, int],
    default_length: int | None,
    read_truth: Callable[[Path, Sequence], BoxTable],
    first_frame: int,
    fps: float = 10.0,
    **protocol: Any,
) -> list[Sequence]:
    """One sequence for each label file, or, with no labels at all, for each picture folder."""
    files: dict[str, Path | None] = {file.stem: file for file in labels}
    sequences = []
    for name, file in (files or dict.fromkeys(Path(name).stem for name in list_names(picture_root))).items():
        pictures = find_pictures(picture_root, name)
        length = lengths.get(name) or (len(pictures) if pictures else default_length)
        if inferred := length is None:
            if file is None:
                continue
            length = int(parse_text(file).frame_numbers().max(initial=first_frame)) + 1 - first_frame
        truth = partial(read_truth, file) if file else None
        sequences.append(
            Sequence(
                name, length, fps, pictures=pictures, truth_source=truth, first_frame=first_frame,
                label_first_frame=first_frame, length_inferred=inferred, path=file or picture_root / name, **protocol,
            )
        )  # fmt: skip
    return sequences


def read_seqmaps(paths: list[Path]) -> dict[str, int]:
    """The last field of each row of the form ``0000 empty 000000 000154``, by its first."""
    numbers = {}
    for path in paths:
        # Training and test sequences have the same names, so the maps of the wrong kind are left out.
        if ("test" in re.split(r"[._-]", path.name.lower())) != (path.parent.name == "testing"):
            continue
        for line, fields in enumerate(map(str.split, read_text(path).split("\n")), 1):
            if len(fields) == 4 and fields[3].isdecimal() and len(fields[3]) < 20:
                numbers[fields[0]] = int(fields[3])
            elif fields:
                raise InputError(f"{path}, line {line}: expected a row like '0000 empty 000000 000154'.")
    return numbers


def _read_truth(path: Path, sequence: Sequence) -> BoxTable:
    parsed = parse_text(path)
    if parsed.classes is None or parsed.format != "kitti":
        parsed.refuse(np.ones(len(parsed), bool), "expected KITTI's 17 columns.")
        return truth_table(parsed, sequence)
    region = np.array([name.lower() == "dontcare" for name in parsed.classes])
    ignored = (parsed.extra["truncation"] >= 1) | (parsed.extra["occlusion"] >= 3)  # TrackEval cuts off fractions
    return truth_table(replace(parsed, extra={"region": region, "ignored": ignored}), sequence)
