"""The main job: a grid of trackers and embedders, under identical detections, to a ranked leaderboard."""

import logging
import shlex
import shutil
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from mottrack.digests import digest
from mottrack.pipeline.comparison.jobs import Outcome, run_job
from mottrack.pipeline.comparison.lines import Result, leaderboard_lines
from mottrack.pipeline.comparison.plan import Plan, make_plan
from mottrack.pipeline.comparison.provenance import describe_run, warn_of_changes
from mottrack.pipeline.comparison.supply import Supply
from mottrack.pipeline.experiment import REPEAT_FILE, Experiment, make_experiment
from mottrack.pipeline.gallery import build_gallery
from mottrack.pipeline.results.run_folder import RunFolder, open_run_folder
from mottrack.pipeline.workers.executors import Executor, open_executor
from mottrack.pipeline.workers.toolbox import Toolbox
from mottrack.pipeline.workers.worker import Failure
from mottrack.report.leaderboard import SAVED_FILES, Leaderboard
from mottrack.scoring.statistics import rank_rows

log = logging.getLogger(__name__)

Finished = tuple[Result, int, Outcome | Failure]  # with the position of its sequence


def compare(data: Any, **options: Any) -> Leaderboard:
    """Run every combination of the given trackers, embedders and conditions on `data`, and rank them.

        board = mottrack.compare("demo", trackers=["odesa"], embedders=["odesa", "histogram"])

    Args:
        data: A path, ``"demo"``, an experiment's TOML file, or a list of `Sequence` objects.
        options: The flags of ``mottrack compare``; `Experiment` lists them. Files are written only with ``out=``.

    A row whose plugin fails has an ``error`` and no scores, and the other rows are unaffected.
    """
    return run_experiment(make_experiment(data, options))


def run_experiment(experiment: Experiment, command: str | None = None) -> Leaderboard:
    """`command` is the command line to record."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    toolbox = Toolbox(experiment.plugins, experiment.folder, experiment.device)
    with open_run_folder(experiment.out) if experiment.out else nullcontext() as folder:
        with open_executor(toolbox, experiment.jobs, experiment.scheduler) as executor:
            plan = make_plan(experiment, executor)
            if folder:
                tracks = (f"tracks/{row.id}/{sequence.file_name}" for row in plan.rows for sequence in plan.sequences)
                folder.refuse_clashes([*SAVED_FILES, REPEAT_FILE, *tracks])
            supply = Supply(plan, executor)
            results = _run_rows(plan, supply, executor, folder)
        run = describe_run(plan, supply, results) | {"started": started, "command": command}
        if experiment.file and experiment.file.name == REPEAT_FILE:
            warn_of_changes(run, experiment.file.with_name("run.json"))
        board = Leaderboard(rank_rows(leaderboard_lines(plan, results)), run)
        if folder:
            _save(board, plan, folder)
    return board


def _run_rows(plan: Plan, supply: Supply, executor: Executor, folder: RunFolder | None) -> list[Result]:
    results = [Result(row, supply.portions(row)) for row in plan.rows]
    for result in results:
        if message := supply.failure(result.row):
            result.errors[-1] = message
    run = _run_tuned if plan.experiment.tune else _run_plain
    for result, position, outcome in run(plan, supply, [result for result in results if not result.errors], executor):
        sequence = result.portions[position].sequence
        if isinstance(outcome, Failure):
            result.errors[position] = f"{sequence.name}: {outcome.message}"
            continue
        text = outcome.text.encode()
        result.outcomes[position], result.digests[position] = replace(outcome, text=""), digest(text)
        if folder:
            path = folder.staging / "tracks" / result.row.id / sequence.file_name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    for result in results:
        if result.errors:
            log.warning("The row %s failed. %s", result.row.id, result.error)
            if folder:
                shutil.rmtree(folder.staging / "tracks" / result.row.id, ignore_errors=True)
    return results


def _run_plain(plan: Plan, supply: Supply, results: list[Result], executor: Executor) -> Iterator[Finished]:
    for network in (True, False):
        queue = [
            (result, position, job)
            for result in results
            if plan.appetites[result.row.method].network == network
            for position, job in enumerate(supply.jobs(result.row))
        ]
        queue.sort(key=lambda item: -item[2].sequence.length)  # so that no worker is left with a long one at the end
        for index, outcome in executor.map(run_job, [job for *_, job in queue], network, "Tracking"):
            yield *queue[index][:2], outcome


def _run_tuned(plan: Plan, supply: Supply, results: list[Result], executor: Executor) -> Iterator[Finished]:
    from mottrack.pipeline.comparison.tune_rows import tune_rows

    jobs = [supply.jobs(result.row) for result in results]
    for result, tuned in zip(
        results, tune_rows(jobs, plan.experiment.tune, executor, plan.experiment.seed), strict=True
    ):
        if isinstance(tuned, Failure):
            result.errors[-1] = tuned.message
        else:
            outcomes, result.tuned = tuned
            yield from ((result, position, outcome) for position, outcome in enumerate(outcomes))


def _save(board: Leaderboard, plan: Plan, folder: RunFolder) -> None:
    if isinstance(plan.experiment.data, str):
        (folder.staging / REPEAT_FILE).write_text(plan.experiment.to_toml(), "utf-8", "backslashreplace")
        board.run["repeat"] = shlex.join(["mottrack", "compare", str(folder.path / REPEAT_FILE)])
        board.run["command"] = board.run["command"] or board.run["repeat"]
    board.gallery = build_gallery(board.rows, plan.sequences)
    board.save(folder.path, folder.staging)
    folder.publish()
