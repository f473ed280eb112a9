"""Compares embedders on labelled boxes, without a tracker."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.devices import numerics
from mottrack.errors import InputError, suggest
from mottrack.pipeline.extract import cached_embeddings
from mottrack.pipeline.inspection.measures import Measures
from mottrack.pipeline.inspection.probes import draw_samples, probe
from mottrack.plugin.component import Choice
from mottrack.plugin.datasets import open_data
from mottrack.plugin.embedders import Embedder
from mottrack.plugin.registry import load_registry
from mottrack.progress import progress_bars
from mottrack.report.inspection import Inspection

EMBEDDERS = ("odesa", "histogram")
GAPS_SECONDS = (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)

Labelled = list[tuple[Sequence, BoxTable]]


def inspect(
    data: Any,
    embedders: Iterable[str] = (),
    *,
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
    """Measure how well each embedder tells the labelled objects of `data` apart.

    Args:
        embedders: SPECs; by default `EMBEDDERS`.
        classes: Take every labelled box of these classes, as one class. By default: the scored boxes, by class.
        min_visibility: Keep boxes that are more visible than this, where the labels say. 0 keeps all.
        gaps_seconds: The time gaps for rank-1; by default `GAPS_SECONDS`.
        max_boxes: Pairs are formed among at most this many boxes of a sequence and class, drawn at random.
        samples: Boxes for the occlusion and misalignment maps and for timing. 0 leaves those out.
        out: A folder for the JSON, the Markdown page and the plots.
    """
    gaps, classes = tuple(sorted(set(gaps_seconds))) or GAPS_SECONDS, _listed(classes)
    if not (all(0 < gap < math.inf for gap in gaps) and 0 <= min_visibility < 1):
        raise InputError("Time gaps must be above 0 seconds, and the least visibility from 0 up to below 1.")
    if max_boxes < 2 or samples < 0 or seed < 0:
        raise InputError("Pairs need at least 2 boxes, and neither the samples nor the seed can be negative.")
    registry = load_registry(_listed(plugins))
    choices = [registry.choose("embedder", spec) for spec in dict.fromkeys(_listed(embedders) or EMBEDDERS)]
    weights = [choice.weights() for choice in choices]
    kind_of_device = numerics(device)
    opened = open_data(data, sequences=_listed(sequences), split=split, registry=registry, fps=fps)
    labelled = _labelled_boxes(opened, classes, min_visibility)
    if out is not None:
        Inspection.claim(Path(out))

    footage = {sequence.whole.pictures.digest for sequence, _ in labelled if sequence.whole.pictures}
    measures = [Measures(gaps, max_boxes, seed) for _ in choices]
    for sequence, table in labelled:
        for measure, vectors in zip(measures, cached_embeddings(sequence, table, choices, device), strict=True):
            measure.add(sequence, table, vectors)
    rows = [
        {
            "embedder": choice.spec,
            "trained_on": used.trained_on,
            "adapted": not footage.isdisjoint(used.footage),
            **measure.record(),
        }
        for choice, used, measure in zip(choices, weights, measures, strict=True)
    ]
    _add_probes(rows, choices, labelled, samples, seed, device)
    source = str(data) if isinstance(data, str | Path) else None
    settings: dict[str, Any] = {"data": source, "split": split, "classes": classes}
    settings |= {"min_visibility": min_visibility, "max_boxes": max_boxes, "samples": samples, "seed": seed}
    inspection = Inspection(
        {
            "format": 1,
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


def _labelled_boxes(sequences: list[Sequence], classes: list[str], min_visibility: float) -> Labelled:
    usable = [sequence for sequence in sequences if sequence.has_truth and sequence.pictures is not None]
    if not usable:
        raise InputError("No sequence here has both pictures and ground truth, and inspect needs both.")
    known = {name.lower() for sequence in usable for name in sequence.class_names.values()}
    wanted = {name.lower() for name in classes}
    if unknown := sorted(wanted - known):
        raise InputError(f"The data has no class {unknown[0]!r}. {suggest(unknown[0], known)}")
    labelled = []
    for sequence in usable:
        table = _one_class(sequence, wanted) if wanted else sequence.scored_truth()
        if min_visibility and "visibility" in table.extra:
            visibility = table.extra["visibility"]
            table = table.select(~((visibility >= 0) & (visibility <= min_visibility)))  # -1 and NaN: not stated
        if len(table):
            labelled.append((sequence, table))
    if not labelled:
        raise InputError("No labelled box is left. Choose other classes, or a lower --min-visibility.")
    return labelled


def _one_class(sequence: Sequence, names: set[str]) -> BoxTable:
    truth = sequence.truth()
    labels = [label for label, name in sequence.class_names.items() if name.lower() in names]
    table = truth.select(np.isin(truth.labels, labels) & ~truth.extra["region"])
    objects, numbers = np.unique(np.column_stack([table.labels, table.ids]), axis=0, return_inverse=True)
    if len(objects) > len(np.unique(table.ids)):  # each class numbers its own objects
        table = replace(table, ids=numbers.ravel())
    return replace(table, labels=np.zeros_like(table.labels))


def _add_probes(
    rows: list[dict[str, Any]], choices: list[Choice], labelled: Labelled, count: int, seed: int, device: str
) -> None:
    samples = draw_samples(labelled, count, seed)
    with progress_bars() as bars:
        for row, choice in zip(rows, choices, strict=True):
            row |= {"ms_per_crop": None, "occlusion": None, "misalignment": None}
            if samples:
                task = bars.add_task(f"Probing {choice.component.entry.name}", total=len(samples))
                row |= probe(Embedder(choice, device), samples, seed, partial(bars.advance, task))


def _notes(opened: list[Sequence], labelled: Labelled, rows: list[dict[str, Any]], max_boxes: int) -> list[str]:
    used = [sequence for sequence, _ in labelled]
    boxes = sum(len(table) for _, table in labelled)
    notes = [f"{boxes:,} labelled boxes of {', '.join(sequence.name for sequence in used)}."]
    if any(sequence.synthetic for sequence in used):
        notes.append("This data is synthetic.")
    if skipped := [sequence.name for sequence in opened if sequence not in used]:
        notes.append(f"Left out for want of pictures or labelled boxes: {', '.join(skipped)}.")
    if any(np.unique(table.labels, return_counts=True)[1].max() > max_boxes for _, table in labelled):
        notes.append(f"Pairs were formed among a random {max_boxes:,} boxes of each sequence and class.")
    return notes + [f"{row['embedder']} was adapted on this footage." for row in rows if row["adapted"]]
