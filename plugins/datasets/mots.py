"""MOTS20 and KITTI-MOTS, with masks as text."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mottrack.api import check_no_overlaps, list_folder, parse_text, require_masks, text_format, truth_table
from mottrack.data.boxes import BoxTable
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack_plugins.datasets.files import label_files
from mottrack_plugins.datasets.kitti import kitti_sequences, read_seqmaps
from mottrack_plugins.datasets.mot import Length, build_sequences, find_parts, sequence_folders

IGNORE_REGION = 10
_SUMMARY = "masks are compared; unmatched predictions more than half inside the ignore region are dropped"


def _protocol(name: str, scored: tuple[int, ...]) -> dict[str, Any]:
    return {
        "class_names": {1: "car", 2: "pedestrian", IGNORE_REGION: "ignore region"},
        "scored_classes": scored,
        "rules": Rules(name, _SUMMARY, masks=True, combines_classes=False),
        "file_format": "mots",
    }


def mots(
    path: Path,
    kitti: Annotated[bool | None, "KITTI-MOTS: frames count from 0, and cars are scored too."] = None,
    length: Length = None,
) -> list[Sequence] | None:
    """MOTS20's sequence folders, a folder that holds instances_txt or label_02, or one label file."""
    if folders := sequence_folders(path):
        first = folders[0] / "gt" / "gt.txt"
        is_mots = folders[0].name.startswith("MOTS20-") or (first.is_file() and text_format(first) == "mots")
        return [_mots20(folder) for folder in folders] if is_mots else None
    inner = (path / name for name in ("instances_txt", "label_02"))
    labels = label_files(next((folder for folder in inner if folder.is_dir()), path))
    if not labels or text_format(labels[0]) != "mots":
        return None
    root = labels[0].parents[1]
    maps = [path for path in list_folder(root) if ".seqmap" in path.name]
    if kitti is None:
        kitti = bool(maps and labels[0].parent.name == "label_02") or any(_is_kitti(file) for file in labels)
    # mots_tools keeps both benchmarks' maps in one folder, and both have a sequence 0002.
    challenge = [path for path in maps if "motschallenge" in path.name.lower()]
    last_frames = read_seqmaps([path for path in maps if path not in challenge] if kitti else challenge or maps)
    first_frame = 0 if kitti else 1
    lengths = {name: last + 1 - first_frame for name, last in last_frames.items()}
    places = (root / name for name in ("image_02", "training/image_02", "images"))
    pictures = next((place for place in places if place.is_dir()), root / "image_02")
    protocol = (
        _protocol("kitti-mots", (1, 2)) if kitti else _protocol("mots20", (2,)) | {"fps": 30.0, "fps_assumed": True}
    )
    return kitti_sequences(labels, pictures, lengths, length, _read_truth, first_frame, **protocol)


def _is_kitti(file: Path) -> bool:
    parsed = parse_text(file, expects_masks=True)
    return bool(np.any(parsed.frames == 0) or np.any(parsed.classes == 1))


def _mots20(folder: Path) -> Sequence:
    found = find_parts(folder)
    truth = found.truth
    if found.length is None and found.pictures is None and isinstance(truth, Path):
        found.length = int(parse_text(truth, expects_masks=True).frame_numbers().max(initial=1))
    (sequence,) = build_sequences([replace(found, truth=None)])
    source = partial(_read_truth, truth) if isinstance(truth, Path) else None
    return replace(sequence, truth_source=source, **_protocol("mots20", (2,)))


def _read_truth(path: Path, sequence: Sequence) -> BoxTable:
    parsed = parse_text(path, expects_masks=True)
    if "masks" not in parsed.extra:
        parsed.refuse(np.ones(len(parsed), bool), "expected frame, id, class, height, width and a run-length encoding.")
    region = np.full(len(parsed), parsed.classes == IGNORE_REGION)
    table = truth_table(replace(parsed, extra={**parsed.extra, "region": region}), sequence)
    require_masks(sequence, table)
    check_no_overlaps(path, table.select(~table.extra["region"]), sequence.first_frame)
    return table
