"""Compares embedders on labelled boxes, without a tracker."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.classes import match_class
from mottrack.data.sequence import Sequence
from mottrack.devices import numerics
from mottrack.errors import InputError, suggest
from mottrack.pipeline.extract import embed_boxes
from mottrack.pipeline.measure import Measures, draw_samples, probe
from mottrack.plugin.datasets import Data, open_data
from mottrack.plugin.footage import has_seen
from mottrack.plugin.loader import Loader
from mottrack.plugin.options import Limits, Option
from mottrack.progress import progress_bars
from mottrack.report.inspection import Inspection

EMBEDDERS = ("odesa", "histogram")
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
        data: A path, ``"demo"`` or a list of `Sequence` objects, with pictures and labels.
        embedders: SPECs; by default `EMBEDDERS`.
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
    labelled = _labelled_boxes(opened, classes, min_visibility)
    if out is not None:
        Inspection.claim(Path(out))

    measures = [Measures(gaps, max_boxes, seed) for _ in choices]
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
    known = dict(enumerate({name for sequence in usable for name in sequence.class_names.values()}))
    if unknown := [name for name in classes if match_class(name, known) is None]:
        raise InputError(f"The data has no class {unknown[0]!r}. {suggest(unknown[0], known.values())}")
    labelled = []
    for sequence in usable:
        table = _one_class(sequence, classes) if classes else sequence.scored_truth()
        if min_visibility and "visibility" in table.extra:
            visibility = table.extra["visibility"]
            table = table.select(~((visibility >= 0) & (visibility <= min_visibility)))  # -1 and NaN: not stated
        if len(table):
            labelled.append((sequence, table))
    if not labelled:
        raise InputError("No labelled box is left. Choose other classes, or a lower --min-visibility.")
    return labelled


def _one_class(sequence: Sequence, names: list[str]) -> BoxTable:
    truth = sequence.truth()
    labels = [label for name in names if (label := match_class(name, sequence.class_names)) is not None]
    table = truth.select(np.isin(truth.labels, labels) & ~truth.extra["region"])
    objects, numbers = np.unique(np.column_stack([table.labels, table.ids]), axis=0, return_inverse=True)
    if len(objects) > len(np.unique(table.ids)):  # each class numbers its own objects
        table = replace(table, ids=numbers.ravel())
    return replace(table, labels=np.zeros_like(table.labels))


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
