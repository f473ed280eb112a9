"""Compares embedders on labelled boxes or, where there are none, on the tracklets that boxes alone make sure."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable, areas
from mottrack.data.classes import match_class
from mottrack.data.reading import read_detections
from mottrack.data.sequence import Sequence
from mottrack.devices import numerics
from mottrack.errors import InputError, suggest
from mottrack.pipeline.estimate import sure_tracklets
from mottrack.pipeline.extract import Inputs, Stage, embed_boxes, extract
from mottrack.pipeline.measure import Measures, draw_samples, probe
from mottrack.plugin.datasets import Data, open_data
from mottrack.plugin.footage import has_seen
from mottrack.plugin.loader import Loader
from mottrack.plugin.options import Limits, Option
from mottrack.progress import progress_bars
from mottrack.report.inspection import Inspection
from mottrack.scoring.overlaps import intersections

EMBEDDERS = ("odesa:weights=plus", "odesa", "histogram")
GAPS_SECONDS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
_LIMITS = {
    "gap": Limits(1e-6, 10**6), "min_visibility": Limits(0, 0.999), "max_boxes": Limits(2), "samples": Limits(0),
    "seed": Limits(0),
}  # fmt: skip

Labelled = list[tuple[Sequence, BoxTable]]


def inspect(
    data: Data,
    embedders: Iterable[str] = (),
    *,
    detections: str | Path | None = None,
    detector: str | None = None,
    sequences: Iterable[str] = (),
    split: str = "all",
    classes: Iterable[str] = (),
    min_visibility: float = 0.5,
    gaps_seconds: Iterable[float] = (),
    max_boxes: int = 10_000,
    samples: int = 12,
    seed: int = 0,
    fps: float | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
    out: str | Path | None = None,
) -> Inspection:
    """Measure how well each embedder tells the objects of `data` apart.

    Args:
        data: A path, ``"demo"`` or a list of `Sequence` objects, with pictures.
        embedders: SPECs; by default `EMBEDDERS`.
        detections: For data without labels: a file, or a folder with one for each sequence. By default, its own.
        detector: A SPEC to run in place of reading those.
        sequences: Glob patterns for the names to keep.
        split: ``all``, ``train-half`` or ``val-half``.
        classes: Take every labelled box of these classes, as one class. By default: the scored boxes, by class.
        min_visibility: Keep boxes that are more visible than this, where the labels say. 0 keeps all.
        gaps_seconds: The time gaps for rank-1; by default `GAPS_SECONDS`.
        max_boxes: Pairs are formed among at most this many boxes of a sequence and class, drawn at random.
        samples: Boxes for the occlusion and misalignment maps and for timing. 0 leaves those out.
        seed: For the samples, the noise and the map.
        fps: The frame rate, in place of the data's.
        device: Where networks run: ``auto``, ``cpu``, ``cuda[:N]`` or ``mps``.
        plugins: Plugin files to load.
        out: A folder for the JSON, the Markdown page and the plots.
    """
    gaps, classes = tuple(sorted(set(gaps_seconds))) or GAPS_SECONDS, _listed(classes)
    given = {
        "gap": gaps,
        "min_visibility": [min_visibility],
        "max_boxes": [max_boxes],
        "samples": [samples],
        "seed": [seed],
    }
    for name, values in given.items():
        for value in values:
            Option(name, float, None, limits=_LIMITS[name]).checked(value, "An inspection")
    loader = Loader(tuple(map(Path, _listed(plugins))), device=device)
    specs = list(dict.fromkeys(_listed(embedders) or EMBEDDERS))
    choices = [loader.choose("embedder", spec) for spec in specs]
    weights = [choice.weights() for choice in choices]
    kind_of_device = numerics(device)
    opened = open_data(data, sequences=_listed(sequences), split=split, registry=loader.registry, fps=fps)
    if not (usable := [sequence for sequence in opened if sequence.pictures is not None]):
        raise InputError("No sequence here has pictures, and inspect needs them.")
    has_labels = any(sequence.has_truth for sequence in usable)
    if has_labels and (detections or detector):
        raise InputError("This data has labels, and inspect uses their boxes. Leave out --detections and --detector.")
    labelled = labelled_boxes(usable, classes, min_visibility) if has_labels else []
    if out is not None:
        Inspection.claim(Path(out))
    if not has_labels:
        labelled = tracklet_boxes(
            {one: _detect(one, detections, detector, loader) for one in usable}, classes, min_visibility
        )

    measures = [Measures(gaps, max_boxes, seed, has_labels) for _ in choices]
    for sequence, table in labelled:
        for measure, vectors in zip(measures, embed_boxes(sequence, table, specs, loader), strict=True):
            measure.add(sequence, table, vectors)
    rows = [
        {
            "embedder": spec,
            "trained_on": used.trained_on,
            "adapted": any(has_seen(used, sequence) for sequence, _ in labelled),
            **measure.record(),
        }
        for spec, used, measure in zip(specs, weights, measures, strict=True)
    ]
    with closing(loader), progress_bars() as bars:
        drawn = draw_samples(labelled, samples, seed)
        for row, choice in zip(rows, choices, strict=True):
            row |= {"ms_per_crop": None, "occlusion": None, "misalignment": None}
            if drawn:
                task = bars.add_task(f"Probing {choice.component.entry.name}", total=len(drawn))
                row |= probe(loader.load(choice, labelled[0][0]), drawn, seed, partial(bars.advance, task))
    source = str(data) if isinstance(data, str | Path) else None
    settings: dict[str, Any] = {"data": source, "split": split, "classes": classes}
    settings |= {"min_visibility": min_visibility, "max_boxes": max_boxes, "samples": samples, "seed": seed}
    inspection = Inspection(
        {
            "format": 1,
            "labelled": has_labels,
            "settings": {**settings, "device": kind_of_device, "mottrack": version("mottrack")},
            "sequences": [{"name": each.name, "fps": each.fps, "boxes": len(table)} for each, table in labelled],
            "notes": _notes(opened, labelled, rows, max_boxes),
            "rows": rows,
        }
    )
    if out is not None:
        inspection.save(out)
    return inspection


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | Path) else list(values)


def labelled_boxes(sequences: list[Sequence], classes: list[str], min_visibility: float) -> Labelled:
    usable = [sequence for sequence in sequences if sequence.has_truth]
    _require_classes(usable, classes)
    labelled = []
    for sequence in usable:
        table = _one_class(sequence, sequence.truth(), classes) if classes else sequence.scored_truth()
        if min_visibility and "visibility" in table.extra:
            visibility = table.extra["visibility"]
            table = table.select(~((visibility >= 0) & (visibility <= min_visibility)))  # -1 and NaN: not stated
        if len(table):
            labelled.append((sequence, table))
    if not labelled:
        raise InputError("No labelled box is left. Choose other classes, or a lower --min-visibility.")
    return labelled


def _require_classes(sequences: Iterable[Sequence], classes: list[str]) -> None:
    known = dict(enumerate({name for sequence in sequences for name in sequence.class_names.values()}))
    if unknown := [name for name in classes if match_class(name, known) is None]:
        raise InputError(f"The data has no class {unknown[0]!r}. {suggest(unknown[0], known.values())}")


def _detect(sequence: Sequence, file: str | Path | None, detector: str | None, loader: Loader) -> BoxTable:
    if file and detector:
        raise InputError("Give --detections or --detector, not both.")
    if detector:
        return extract(Inputs.without_boxes(sequence), [Stage("detector", detector)], loader).detections
    if (whole := read_detections(file, sequence) if file else sequence.whole.public()) is None:
        raise InputError(f"{sequence.name} has no labels and no detections. Give --detections or --detector SPEC.")
    return sequence.view(whole)[0]


def tracklet_boxes(detections: dict[Sequence, BoxTable], classes: list[str], min_visibility: float) -> Labelled:
    _require_classes(detections, classes)
    found = []
    for sequence, boxes in detections.items():
        table = sure_tracklets(sequence, boxes)
        if min_visibility:
            table = table.select(_visibility(table) > min_visibility)
        if len(table := _one_class(sequence, table, classes) if classes else table):
            found.append((sequence, table))
    if not found:
        raise InputError("No box could be followed with confidence. Try other detections, or a lower --min-visibility.")
    return found


def _visibility(table: BoxTable) -> NDArray[np.float64]:
    """(N,) The share of each box that the one that overlaps it most leaves free. Which is in front is not known."""
    rows, others, shared = intersections(table.offsets, table.boxes, table.offsets, table.boxes)
    covered = np.zeros(len(table))
    np.maximum.at(covered, rows, shared / areas(table.boxes)[rows] * (rows != others))
    return 1 - covered


def _one_class(sequence: Sequence, table: BoxTable, names: list[str]) -> BoxTable:
    labels = [label for name in names if (label := match_class(name, sequence.class_names)) is not None]
    table = table.select(np.isin(table.labels, labels) & ~table.extra.get("region", np.False_))
    objects, numbers = np.unique(np.column_stack([table.labels, table.ids]), axis=0, return_inverse=True)
    if len(objects) > len(np.unique(table.ids)):  # each class numbers its own objects
        table = replace(table, ids=numbers.ravel())
    return replace(table, labels=np.zeros_like(table.labels))


def _notes(opened: list[Sequence], labelled: Labelled, rows: list[dict[str, Any]], max_boxes: int) -> list[str]:
    used = [sequence for sequence, _ in labelled]
    boxes = sum(len(table) for _, table in labelled)
    kind = "labelled boxes" if used[0].has_truth else "detections"
    notes = [f"{boxes:,} {kind} of {', '.join(sequence.name for sequence in used)}."]
    if not used[0].has_truth:
        notes.append("There are no labels, so these are estimates: an object is a tracklet that boxes alone make sure.")
    if any(sequence.synthetic for sequence in used):
        notes.append("This data is synthetic.")
    if skipped := [sequence.name for sequence in opened if sequence not in used]:
        notes.append(f"Left out for want of pictures or {kind}: {', '.join(skipped)}.")
    if any(np.unique(table.labels, return_counts=True)[1].max() > max_boxes for _, table in labelled):
        notes.append(f"Pairs were formed among a random {max_boxes:,} boxes of each sequence and class.")
    return notes + [f"{row['embedder']} was adapted on this footage." for row in rows if row["adapted"]]
