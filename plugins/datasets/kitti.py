"""KITTI tracking: label_02/0000.txt, image_02/0000/ and a seqmap."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.files import list_folder, list_names, read_text
from mottrack.data.pictures import find_pictures
from mottrack.data.reading import truth_table
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack.data.text_formats import parse_text, text_format
from mottrack.errors import InputError
from mottrack_plugins.datasets.files import label_files
from mottrack_plugins.datasets.mot import Length

CLASSES = {
    1: "car",
    2: "van",
    3: "truck",
    4: "pedestrian",
    5: "person",
    6: "cyclist",
    7: "tram",
    8: "misc",
    9: "dontcare",
}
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
    if not (path / "image_02").is_dir() and not (filled and text_format(filled) == "kitti"):
        return None
    if not (path / "label_02").is_dir() and (path / "image_02").is_dir():
        labels = []
    root = labels[0].parents[1] if labels else path
    lengths = read_seqmaps(root, "evaluate_tracking.seqmap*")
    protocol: dict[str, Any] = {
        "class_names": CLASSES,
        "scored_classes": (1, 4),
        "rules": KITTI,
        "file_format": "kitti",
    }
    return kitti_sequences(labels, root / "image_02", lengths, length, _read_truth, first_frame=0, **protocol) or None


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
                length_inferred=inferred, path=file or picture_root / name, **protocol,
            )
        )  # fmt: skip
    return sequences


def read_seqmaps(folder: Path, pattern: str) -> dict[str, int]:
    """The last field of each row of the form ``0000 empty 000000 000154``, by its first."""
    numbers = {}
    # Training and test sequences have the same names, so the maps of the wrong kind are left out.
    maps = [path for path in list_folder(folder) if path.match(pattern)]
    for path in [path for path in maps if (path.suffix == ".test") == (folder.name == "testing")]:
        for line, fields in enumerate(map(str.split, read_text(path).split("\n")), 1):
            if len(fields) == 4 and fields[3].isdecimal() and len(fields[3]) < 20:
                numbers[fields[0]] = int(fields[3])
            elif fields:
                raise InputError(f"{path}, line {line}: expected a row like '0000 empty 000000 000154'.")
    return numbers


def _read_truth(path: Path, sequence: Sequence) -> BoxTable:
    rows = parse_text(path)
    if rows.classes is None or "truncation" not in rows.extra:
        rows.refuse(np.ones(len(rows), bool), "expected KITTI's 17 columns.")
        return truth_table(rows, sequence)
    region = np.array([name.lower() == "dontcare" for name in rows.classes])
    ignored = (rows.extra["truncation"] >= 1) | (rows.extra["occlusion"] >= 3)  # TrackEval cuts off fractions
    rows = replace(rows, extra={"region": region, "ignored": ignored})
    return truth_table(rows.select(region | (rows.ids >= 0)) if (rows.ids >= 0).any() else rows, sequence)
