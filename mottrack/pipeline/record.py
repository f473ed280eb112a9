"""``run.json``: what ran, on what, for how long, and what the reader should know."""

import json
import logging
import os
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mottrack.data.files import digest_files
from mottrack.digests import digest
from mottrack.pipeline.extract import Inputs
from mottrack.pipeline.job import Outcome
from mottrack.pipeline.notes import find_notes
from mottrack.pipeline.plan import Plan
from mottrack.plugin.sources import (
    LIBRARIES,
    PICTURE_LIBRARIES,
    commit_of,
    imported_versions,
    library_versions,
    source_digest,
)
from mottrack.records import Condition, Row
from mottrack.wording import listed

log = logging.getLogger(__name__)

FORMAT = 1
_TIMED_AS = {"detector": "detect", "embedder": "embed", "camera": "camera"}


def describe_run(
    plan: Plan, inputs: Mapping[Condition, list[Inputs]], outcomes: Mapping[str, list[Outcome]]
) -> dict[str, Any]:
    pictures = any(sequence.pictures for sequence in plan.sequences)
    versions = library_versions(LIBRARIES + PICTURE_LIBRARIES if pictures else LIBRARIES)
    # Those of the processes that ran the networks, which on a cluster are not this machine's.
    devices = {device for own in inputs.values() for one in own for device in one.devices}
    devices |= {outcome.device for own in outcomes.values() for outcome in own if outcome.device}
    machine = {"platform": f"{platform.system()} {platform.machine()}", "cores": os.cpu_count()}
    read_pictures = any(plan.stages(row.method) for row in plan.rows)
    return {
        "format": FORMAT,
        "experiment": plan.experiment.settings(),
        "versions": {"python": platform.python_version(), **versions},
        "machine": machine | {"device": ", ".join(sorted(devices)) or "cpu"},
        "sequences": [describe_sequence(one, read_pictures) for one in inputs[Condition()]],
        "components": describe_components(plan),
        "seconds": {
            row.id: _seconds(plan, row, inputs[row.condition], outcomes[row.id]) for row in plan.rows if not row.error
        },
        "notes": list(dict.fromkeys(map(str, find_notes(plan, inputs, outcomes)))),
    }


def join_records(names: list[str], records: list[dict[str, Any]]) -> dict[str, Any]:
    """One record of several, each under the name that its rows have as their ``source``."""
    return {
        "runs": [
            {"name": name} | {key: value for key, value in record.items() if key != "seconds"}
            for name, record in zip(names, records, strict=True)
        ],
        "seconds": {row: seconds for record in records for row, seconds in record.get("seconds", {}).items()},
        "notes": list(dict.fromkeys(note for record in records for note in record.get("notes", ()))),
        "plugins": [],
        "command": records[-1].get("command"),
    }


def describe_components(plan: Plan) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = []
    for (kind, spec), choice in plan.choices.items():
        entry, weights = choice.component.entry, plan.weights[kind, spec]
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
                "imports": imported_versions(choice.component.factory),
            }
        )
        if not choice.component.is_built_in:
            records[-1]["commit"] = commit_of(choice.component.factory)
        if (meaning := plan.loader.registry.stands_for(kind, spec)) != spec:
            records[-1] |= {"stands_for": meaning} if meaning else {"runnable": False}
    return records


def warn_of_changes(run: dict[str, Any], earlier_file: Path) -> None:
    """Say what differs from the run that is being repeated, since the results may then differ too."""
    try:
        earlier = json.loads(earlier_file.read_bytes())
        earlier = next((one for one in earlier.get("runs", ()) if one["experiment"] == run["experiment"]), earlier)
        changes = [
            f"{name} {version} (was {earlier['versions'][name]})"
            for name, version in run["versions"].items()
            if earlier["versions"].get(name, version) != version
        ]
        for key, name in (("components", "spec"), ("sequences", "name")):
            before = {(record.get("kind"), record[name]): record for record in earlier[key]}
            for record in json.loads(json.dumps(run[key])):
                old = before.get((record.get("kind"), record[name]), record)
                changes += [
                    f"the {part} of {record[name]}" for part in record if old.get(part, record[part]) != record[part]
                ]
    except (OSError, ValueError, KeyError, TypeError):
        return  # the file was written by hand, and repeats no run
    if changes:
        log.warning("This differs from the run that is repeated: %s.", listed(changes, 10))


def describe_sequence(inputs: Inputs, read_pictures: bool) -> dict[str, Any]:
    sequence, boxes = inputs.sequence, inputs.detections
    return {
        "name": sequence.name,
        "length": sequence.length,
        "fps": sequence.fps,
        "size": sequence.size,
        "rules": sequence.protocol,
        "synthetic": sequence.synthetic,
        "has_truth": sequence.has_truth,
        "labels": digest(sequence.truth()) if sequence.has_truth else None,
        "detections": inputs.detections_digest if boxes else None,
        "pictures": sequence.whole.pictures.digest if sequence.whole.pictures and read_pictures else None,
        "score_range": [float(boxes.scores.min()), float(boxes.scores.max())] if boxes else None,
    }


def _seconds(plan: Plan, row: Row, inputs: list[Inputs], outcomes: list[Outcome]) -> dict[str, float]:
    """By stage. Cached stages count with what they took when they were computed, for the frames of the row's stride."""
    seconds = {name: sum(one.seconds.get(name, 0.0) for one in outcomes) for name in ("track", "post", "score")}
    seconds |= dict.fromkeys(_TIMED_AS.values(), 0.0)
    seconds |= {_TIMED_AS[stage.kind]: sum(one.seconds[stage] for one in inputs) for stage in plan.stages(row.method)}
    return seconds | {"frames": row.frames, "boxes": sum(len(one.detections) for one in inputs)}
