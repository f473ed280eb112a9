"""``run.json``: what ran, on what, for how long, and what the reader should know."""

import json
import logging
import os
import platform
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.data.files import digest_files
from mottrack.devices import numerics
from mottrack.digests import digest
from mottrack.pipeline.caching.models import uses_device
from mottrack.pipeline.comparison.feeds import Feed
from mottrack.pipeline.comparison.lines import Result
from mottrack.pipeline.comparison.plan import Plan
from mottrack.pipeline.comparison.supply import Supply
from mottrack.plugin.sources import source_digest
from mottrack.plugin.trackers import threshold_note
from mottrack.wording import listed

log = logging.getLogger(__name__)

FORMAT = 1
_LIBRARIES = ("mottrack", "numpy", "numba", "lap", "scipy", "trackeval")
_PICTURE_LIBRARIES = (
    "opencv-python", "pillow", "av", "torch", "torchvision", "onnxruntime", "torchreid", "kornia", "timm", "mmdet",
    "transformers",
)  # fmt: skip


def describe_run(plan: Plan, supply: Supply, results: list[Result]) -> dict[str, Any]:
    pictures = any(sequence.pictures for sequence in plan.sequences)
    libraries = (*_LIBRARIES, *_PICTURE_LIBRARIES) if pictures else _LIBRARIES
    versions = {name: found.version for name in libraries for found in distributions(name=name)}
    device = numerics(plan.experiment.device) if any(map(uses_device, plan.choices.values())) else "cpu"
    return {
        "format": FORMAT,
        "experiment": plan.experiment.settings(),
        "versions": {"python": platform.python_version(), **versions},
        "machine": {"platform": f"{platform.system()} {platform.machine()}", "cores": os.cpu_count(), "device": device},
        "sequences": [_describe_sequence(feed) for feed in supply.feeds[0.0]],
        "components": describe_components(plan),
        "seconds": {result.row.id: _seconds(supply, result) for result in results if not result.errors},
        "notes": list(dict.fromkeys(_notes(plan, results))),
    }


def describe_components(plan: Plan) -> list[dict[str, Any]]:
    records = []
    for (kind, spec), choice in plan.choices.items():
        entry, weights = choice.component.entry, plan.weights[kind, choice.spec]
        records.append(
            {
                "kind": kind,
                "spec": spec,
                "options": json.loads(json.dumps(dict(choice.options), default=str), parse_constant=str),
                "provider": choice.component.provider,
                "version": entry.version,
                "reference": entry.reference,
                "source": source_digest(choice.component.factory, with_libraries=False),
                "weights": [{"file": str(file), "checksum": digest_files([file])} for file in weights.files],
                "trained_on": weights.trained_on,
            }
        )
    return records


def warn_of_changes(run: dict[str, Any], earlier_file: Path) -> None:
    """Say what differs from the run that is being repeated, since the results may then differ too."""
    try:
        earlier = json.loads(earlier_file.read_bytes())
        changes = [
            f"{name} {version} (was {earlier['versions'][name]})"
            for name, version in run["versions"].items()
            if earlier["versions"].get(name, version) != version
        ]
        for key, name in (("components", "spec"), ("sequences", "name")):
            before = {(record.get("kind"), record[name]): record for record in earlier[key]}
            for record in json.loads(json.dumps(run[key])):
                old = before.get((record.get("kind"), record[name]), record)
                changes += [f"the {part} of {record[name]}" for part in record if old.get(part) != record[part]]
    except (OSError, ValueError, KeyError, TypeError):
        return  # the file was written by hand, and repeats no run
    if changes:
        log.warning("This differs from the run that is repeated: %s.", listed(changes, 10))


def _describe_sequence(feed: Feed) -> dict[str, Any]:
    sequence, boxes = feed.sequence, feed.detections
    used_pictures = feed.embeddings or feed.seconds
    return {
        "name": sequence.name,
        "length": sequence.length,
        "fps": sequence.fps,
        "size": sequence.size,
        "rules": sequence.protocol,
        "synthetic": sequence.synthetic,
        "has_truth": sequence.has_truth,
        "labels": digest(sequence.truth()) if sequence.has_truth else None,
        "detections": None if boxes is None else digest(boxes),
        "pictures": sequence.whole.pictures.digest if sequence.whole.pictures and used_pictures else None,
        "score_range": [float(boxes.scores.min()), float(boxes.scores.max())] if boxes else None,
    }


def _seconds(supply: Supply, result: Result) -> dict[str, Any]:
    stages = dict.fromkeys(("track", "post", "score"), 0.0) | supply.seconds(result.row) | result.total("seconds")
    return stages | {
        "frames": sum(portion.sequence.length for portion in result.portions),
        "boxes": sum(len(portion.detections) for portion in result.portions),
    }


def _notes(plan: Plan, results: list[Result]) -> Iterator[str]:
    rows = [result.row for result in results if not result.errors]
    embedded = {row.tracker for row in plan.rows if row.embedder}
    once = [row.tracker for row in rows if row.tracker not in embedded]
    if plain := [spec for spec in once if embedded or plan.experiment.embedders]:
        takers = {row.tracker for row in rows if "embeddings" in plan.appetites[row.method].inputs}
        for spec in plain:
            reason = (
                "ran on boxes alone; name an --embedder to give it one"
                if spec in takers
                else "uses no embeddings, so it ran once"
            )
            yield f"{spec} {reason}."
    if (
        any(row.public_filter and not row.jitter and plan.reads_detections(row) for row in rows)
        and plan.has_public_detections
    ):
        yield "The detections are the public boxes themselves, so the public filter has nothing to refuse."
    unlabelled = [sequence.name for sequence in plan.sequences if not sequence.has_truth]
    if 0 < len(unlabelled) < len(plan.sequences):
        yield f"Tracked but left out of every score, for lack of ground truth: {listed(unlabelled)}."
    for result in (result for result in results if not result.row.control):
        scores = np.concatenate([portion.detections.scores for portion in result.portions])
        if len(scores) and (
            note := threshold_note(result.row.tracker, result.total("counts"), scores.min(), scores.max())
        ):
            yield note
    read = [portion.detections.scores for one in results if plan.reads_detections(one.row) for portion in one.portions]
    ends = [end for scores in read if len(scores) for end in (scores.min(), scores.max())]
    if ends and (min(ends) < 0 or max(ends) > 1):
        yield (
            f"The detections' scores run from {min(ends):.3g} to {max(ends):.3g}. Most trackers' defaults assume "
            "0 to 1, so a low rank may only reflect the scale."
        )
