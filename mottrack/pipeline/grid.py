"""Runs the rows of a plan: extracts their inputs, tracks and scores them, and gives each class its row."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from math import gcd
from typing import cast

from mottrack.data.masks import require_masks
from mottrack.data.sequence import take_frames
from mottrack.digests import digest
from mottrack.pipeline.controls import jittered, survivors
from mottrack.pipeline.estimate import Agreement, References, make_references, row_figures
from mottrack.pipeline.execute import Executor
from mottrack.pipeline.extract import Inputs, extract_all
from mottrack.pipeline.job import Job, Outcome
from mottrack.pipeline.plan import Plan
from mottrack.pipeline.run_folder import RunFolder
from mottrack.pipeline.score import DIGITS, Scores, joint_digest, labels_digest, scored_rows
from mottrack.pipeline.worker import Call, Failure
from mottrack.records import DETECTION_AVERAGED, Condition, Method, Row
from mottrack.scoring.alignment import require_aligned

log = logging.getLogger(__name__)

_UNSCORED = dict.fromkeys(("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW", "FP", "FN"))


def extract_inputs(plan: Plan, executor: Executor) -> dict[Condition, list[Inputs]]:
    """What the rows read of each sequence under each condition. `Condition()` is there even if no row has it."""
    experiment, stride = plan.experiment, gcd(*plan.experiment.strides)

    def extracted(every: list[Inputs], jitter: float, shared: tuple[str, ...] = ()) -> list[Inputs]:
        wanted = ((row.jitter, stage) for row in plan.rows for stage in plan.stages(row.method))
        stages = {
            stage: None for own, stage in wanted if stage.kind in shared or (stage.kind, own) == ("embedder", jitter)
        }
        return extract_all(
            every, sorted(stages, key=lambda stage: stage.kind != "detector"), plan.loader, executor, stride
        )

    by_jitter = {0.0: extracted(plan.inputs, 0.0, ("detector", "camera"))}
    for one in by_jitter[0.0]:
        if any(stage.kind == "detector" for stage in one.seconds):
            require_masks(one.sequence, one.detections)
            require_aligned(one.sequence, one.detections, f"The detector {experiment.detector.only}", 0, "")
    for jitter in dict.fromkeys(row.jitter for row in plan.rows if row.jitter):  # a jittered box is cropped afresh
        moved = [one.with_detections(jittered(one.detections, jitter, experiment.seed)) for one in by_jitter[0.0]]
        by_jitter[jitter] = extracted(moved, jitter)
    return {
        condition: [
            one.thinned(condition.stride, survivors(one.detections, condition.dropout, experiment.seed))
            for one in by_jitter[condition.jitter]
        ]
        for condition in dict.fromkeys([Condition(), *(row.condition for row in plan.rows)])
    }


def obstacle(plan: Plan, method: Method, inputs: list[Inputs]) -> str | None:
    """Why the method cannot run, if so."""
    failures = (one.failures[stage] for one in inputs for stage in plan.stages(method) if stage in one.failures)
    return plan.failure(method) or next(failures, None)


def make_job(plan: Plan, method: Method, inputs: Inputs) -> Job:
    """It gets only what the method reads, so that nothing that other rows asked for can reach it."""
    needs = plan.needs(method)
    own = replace(
        inputs if needs.reads_detections else Inputs.without_boxes(inputs.sequence),
        embeddings={spec: vectors for spec, vectors in inputs.embeddings.items() if spec == method.embedder},
        warps=(inputs.warps if needs.reads_detections else inputs.raw_warps) if needs.watches_camera else None,
        raw_warps=None,
        cuts=inputs.cuts if needs.watches_camera else None,
    )
    return Job(plan.loader, method, own, needs, plan.experiment.seed)


def run_rows(
    plan: Plan, inputs: dict[Condition, list[Inputs]], executor: Executor, folder: RunFolder | None
) -> dict[str, list[Outcome]]:
    """Track and score, write the result files, and complete the rows. Returns the outcomes of those with tracks."""
    errors = {row.id: {-1: error} for row in plan.rows if (error := obstacle(plan, row.method, inputs[row.condition]))}
    runnable = [row for row in plan.rows if row.id not in errors]
    jobs = {row.id: [make_job(plan, row.method, one) for one in inputs[row.condition]] for row in runnable}
    if not any(sequence.has_truth for sequence in plan.sequences):
        jobs = _with_references(runnable, jobs, inputs[Condition()], executor)
    outcomes: dict[str, dict[int, Outcome]] = {row.id: {} for row in plan.rows}
    digests: dict[str, list[str]] = {row.id: [] for row in plan.rows}
    for row, position, outcome in (_run_tuned if plan.experiment.tune else _run_plain)(plan, runnable, jobs, executor):
        sequence = jobs[row.id][position].sequence
        if isinstance(outcome, Failure) and outcome.saved:
            outcome = outcome.saved._replace(scores=outcome)
        if isinstance(outcome, Failure):
            errors.setdefault(row.id, {})[position] = f"{sequence.name}: {outcome.message}"
            continue
        if isinstance(outcome.scores, Failure):
            message = f"{sequence.name}: the tracks are kept, but scoring failed. {outcome.scores.message}"
            errors.setdefault(row.id, {})[position] = message
        text = outcome.text.encode()
        outcomes[row.id][position] = outcome._replace(text="")
        digests[row.id].append(digest(text))
        if folder:
            folder.stage(f"tracks/{row.id}/{sequence.file_name}", text)

    labels = {condition: joint_digest(labels_digest(one.sequence) for one in own) for condition, own in inputs.items()}
    for row in plan.rows:
        tracked = len(outcomes[row.id]) == len(plan.inputs)
        in_order = [outcome for _, outcome in sorted(outcomes[row.id].items())] if tracked else []
        boxes = joint_digest(one.detections_digest for one in inputs[row.condition])
        row.tracks = f"tracks/{row.id}" if tracked else None
        row.data, row.detections = labels[row.condition], boxes if plan.needs(row.method).reads_detections else None
        row.tracks_digest = joint_digest(digests[row.id]) if tracked else None
        row.counts = _total(outcome.counts for outcome in in_order)
        if tracked and all(isinstance(outcome.scores, Agreement) for outcome in in_order):
            row.update(row_figures([cast(Agreement, outcome.scores) for outcome in in_order]))
        # The first in the order of the sequences, so that it does not depend on which job ended first.
        row.error = min(errors[row.id].items())[1] if row.id in errors else None
        if row.error:
            log.warning("The row %s failed. %s", row.id, row.error)
        if folder and not tracked:
            shutil.rmtree(folder.staging / "tracks" / row.id, ignore_errors=True)
    return {row.id: [outcomes[row.id][n] for n in range(len(plan.inputs))] for row in plan.rows if row.tracks}


def _with_references(
    rows: list[Row], jobs: dict[str, list[Job]], clean: list[Inputs], executor: Executor
) -> dict[str, list[Job]]:
    """References see every frame and the undamaged detections. A tracker that finds its own boxes gets none."""
    calls = [Call(f"the reference tracks of {one.sequence.name}", partial(make_references, one)) for one in clean]
    wanted = any(own[0].needs.reads_detections for own in jobs.values())
    found = executor.run_in_order(calls, "Making references") if wanted else []
    if failure := next((one for one in found if isinstance(one, Failure)), None):
        log.warning("No row gets an estimate, since the reference tracks failed. %s", failure.message)
        found = []

    @cache
    def references(position: int, stride: int) -> References:
        return tuple(take_frames(table, range(0, table.length, stride))[0] for table in found[position])

    return {
        row.id: [
            replace(job, references=references(position, row.stride) if found and job.needs.reads_detections else ())
            for position, job in enumerate(jobs[row.id])
        ]
        for row in rows
    }


def _total(counts: Iterable[dict[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for one in counts:
        total.update(one)
    return dict(total)


def _run_plain(
    plan: Plan, rows: list[Row], jobs: dict[str, list[Job]], executor: Executor
) -> Iterator[tuple[Row, int, Outcome | Failure]]:
    """Each outcome as it comes, after its row and the position of its sequence."""
    for network in (True, False):
        queue = [(row, *job) for row in rows for job in enumerate(jobs[row.id]) if job[1].needs.network == network]
        queue.sort(key=lambda item: -item[2].sequence.length)  # so that no worker is left with a long one at the end
        calls = [Call(f"the row {row.id} on {job.sequence.name}", job) for row, _, job in queue]
        for index, outcome in executor.run(calls, "Tracking", network):
            yield *queue[index][:2], outcome


def _run_tuned(
    plan: Plan, rows: list[Row], jobs: dict[str, list[Job]], executor: Executor
) -> Iterator[tuple[Row, int, Outcome | Failure]]:
    from mottrack.pipeline.tune import tune_rows  # loads numba

    for row, tuned in zip(rows, tune_rows(jobs, plan.experiment.tune, executor), strict=True):
        if isinstance(tuned, Failure):
            yield row, 0, tuned
        else:
            outcomes, row.tuned = tuned
            yield from ((row, position, outcome) for position, outcome in enumerate(outcomes))


def rows_by_class(plan: Plan, inputs: dict[Condition, list[Inputs]], outcomes: dict[str, list[Outcome]]) -> list[Row]:
    scored: dict[str, list[Row]] = {}
    for row in (row for row in plan.rows if not row.error):
        pairs = zip(inputs[row.condition], outcomes[row.id], strict=True)
        if scores := [(one.sequence, outcome.scores) for one, outcome in pairs if isinstance(outcome.scores, Scores)]:
            scored[row.id] = scored_rows(row, scores)
    # A row without scores is listed once, in the table that heads the others.
    classes = [row.class_name for rows in scored.values() for row in rows]
    if not classes and len(labels := plan.sequences[0].scored_classes) == 1:
        classes = [plan.sequences[0].class_names[labels[0]]]
    headline = DETECTION_AVERAGED if DETECTION_AVERAGED in classes else next(iter(classes), "all")
    unscored = {"class": headline, **_UNSCORED}
    rows = [one for row in plan.rows for one in scored.get(row.id) or [Row(row, **unscored, sequences={})]]
    for row in rows:
        shared = [row.data, row.detections, row.protocol, row.rules, row.class_name, row.stride, row.offline]
        row["group"] = digest(shared)[:DIGITS]  # as format 1 defines it; `Row.identity` is what mottrack goes by
    return rows
