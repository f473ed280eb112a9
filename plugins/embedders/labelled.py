"""The labelled pictures that a trainer learns from."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from mottrack import open_data
from mottrack.api import InputError, check_images, expecting, label_fingerprints, load_json, on_frames, parse_coco
from mottrack.data.boxes import BoxTable
from mottrack.data.pictures import PictureFolder, Pictures
from mottrack.data.sequence import Sequence

log = logging.getLogger(__name__)

Split = Annotated[Literal["all", "train-half"], "the frames of each sequence to train on"]
Patterns = Annotated[str | None, "patterns of the sequences to use, with commas between"]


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
    if not annotations.is_file():
        raise InputError(f"With --stills, DATA must be a COCO JSON file, and {annotations} is no file.")
    document = load_json(annotations)
    with expecting("COCO's format", lambda: annotations):
        names = [str(image["file_name"]) for image in document["images"]]
        image_ids = [str(image["id"]) for image in document["images"]]
        categories = {float(category["id"]): str(category["name"]) for category in document["categories"]}
        parsed = parse_coco(annotations, document)
        check_images(parsed, frozenset(image_ids))
        parsed = on_frames(parsed.select(~parsed.regions), image_ids)
        parsed.check_boxes()
        class_names = np.array([categories[key] for key in np.asarray(parsed.classes)])
        classes, labels = np.unique(class_names, return_inverse=True)
    truth = BoxTable.from_rows(len(names), parsed.frames - 1, parsed.boxes, labels=labels, ids=np.arange(len(parsed)))
    if not len(truth):
        raise InputError(f"{annotations} holds no boxes.")
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise InputError(f"{len(missing)} pictures of {annotations} are not in {folder}, such as {missing[0]}.")
    description = f"{len(names)} still pictures ({annotations.name})"
    pictures = PictureFolder(folder, names)
    return Source([(pictures, truth)], tuple(classes.tolist()), description, (pictures.digest,), stills=True)


def open_source(data: str, sequences: str | None, split: str, registry: Any) -> Source:
    patterns = [pattern.strip() for pattern in sequences.split(",")] if sequences else []
    return from_sequences(open_data(data, sequences=patterns, split=split, registry=registry))


def check_out(out: Path, overwrite: bool) -> None:
    if out.is_dir() or (out.exists() and not overwrite):
        raise InputError(f"{out} exists. Choose another --out{'' if out.is_dir() else ', or add --overwrite'}.")
