"""The main job: a grid of trackers and embedders, under identical detections, to a ranked leaderboard."""

import logging
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from math import gcd
from pathlib import Path

from mottrack import extras
from mottrack.data.boxes import BoxTable
from mottrack.data.masks import require_masks
from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import InputError, MottrackError, RunError
from mottrack.pipeline.controls import jittered, survivors
from mottrack.pipeline.execute import Executor, LocalExecutor
from mottrack.pipeline.experiment import DEFAULT_TRIALS, REPEAT_FILE, Experiment, flags_as_keywords, make_experiment
from mottrack.pipeline.extract import Inputs, extract_all
from mottrack.pipeline.gallery import build_gallery
from mottrack.pipeline.job import Job, Outcome
from mottrack.pipeline.plan import Plan, make_plan
from mottrack.pipeline.record import describe_run, warn_of_changes
from mottrack.pipeline.run_folder import RunFolder, open_run_folder
from mottrack.pipeline.score import DIGITS, Scores, joint_digest, labels_digest, scored_rows
from mottrack.pipeline.worker import Call, Failure
from mottrack.plugin.datasets import Data
from mottrack.plugin.loader import Loader
from mottrack.records import DETECTION_AVERAGED, Condition, Method, Row
from mottrack.report.leaderboard import SAVED_FILES, Leaderboard
from mottrack.scoring.alignment import require_aligned
from mottrack.scoring.statistics import rank_rows

log = logging.getLogger(__name__)

Texts = str | Iterable[str] | None
Shares = float | Iterable[float] | None
Paths = str | Path | Iterable[str | Path] | None

_UNSCORED = dict.fromkeys(("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW", "FP", "FN"))


@flags_as_keywords
def compare(
    data: Data,
    *,
    trackers: Texts = None,
    embedders: Texts = None,
    costs: Texts = None,
    posts: Texts = None,
    public_filters: Texts = None,
    strides: int | Iterable[int] | None = None,
    dropouts: Shares = None,
    jitters: Shares = None,
    detections: str | Path | None = None,
    detector: str | None = None,
    shift_frames: int | None = None,
    class_map: str | None = None,
    sequences: Texts = None,
    split: str | None = None,
    labelled_frames: str | None = None,
    protocol: str | None = None,
    match_distance: float | None = None,
    fps: float | None = None,
    length: int | None = None,
    camera: str | None = None,
    controls: bool | None = None,
    tune: int | None = None,
    seed: int | None = None,
    plugins: Paths = None,
    folder: str | Path | None = None,
    device: str | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
) -> Leaderboard:
    """Run every combination of the given methods and conditions on `data`, and rank them.

        board = mottrack.compare("demo", trackers=["odesa"], embedders=["odesa", "histogram"])

    None stands for the default, or for what an experiment file says. A row whose plugin fails has an ``error`` and no
    scores, and the other rows are unaffected.

    Args:
        data: A path, ``"demo"``, an experiment's TOML file, or a list of `Sequence` objects.
        trackers: SPECs, each ``name`` or ``name:key=value,key=value``.
        embedders: SPECs, for each tracker that uses one.
        costs: SPECs or sums such as ``"0.7*iou+0.3*cosine"``, in place of each tracker's own.
        posts: Chains of offline steps, such as ``"link+interpolate"``.
        public_filters: ``iou``, ``center`` or ``none``: start tracks only at the data's public detections.
        strides: Use every N-th frame.
        dropouts: Shares of the detections to remove at random.
        jitters: Noise to add to each side of a detection, as a share of its size.
        detections: A file, or a folder with one for each sequence. By default, the data's own.
        detector: A SPEC to run in place of reading detections, once for all rows.
        shift_frames: Added to the detections' frame numbers. 0 says that they are meant as they are.
        class_map: The detections' classes in the data's terms, like ``"0=car,2=bus"``.
        sequences: Glob patterns for the names to keep.
        split: ``all``, ``train-half`` or ``val-half``.
        labelled_frames: Which frames were labelled, if not all: ``all``, ``present`` or ``FIRST-LAST``.
        protocol: The scoring rules, in place of those that the data suggests.
        match_distance: For labels that are points, the distance in pixels within which two match.
        fps: The frame rate, in place of the data's.
        length: The number of frames, where the labels do not state it.
        camera: How to estimate the camera's motion: ``flow`` (the default), ``ecc`` or ``none``.
        controls: Whether embedders are joined by the three reference rows, as they are by default.
        tune: Trials of a cross-validated search for each row.
        seed: For the controls, dropout, jitter and tuning.
        plugins: Plugin files to load.
        folder: What the paths inside SPECs start from.
        device: Where networks run: ``auto``, ``cpu``, ``cuda[:N]`` or ``mps``.
        jobs: Worker processes: by default one for each core, up to 8. 0 runs everything in this process.
        timeout: Seconds without progress after which a worker's row fails; 600 by default.
        scheduler: The address of a Dask scheduler.
        out: The folder for the tracks, the records and the report. Without it, no file is written.
    """
    return run_experiment(make_experiment(**locals()))


@flags_as_keywords
def tune(
    data: Data,
    tracker: Texts = None,
    trials: int = DEFAULT_TRIALS,
    *,
    trackers: Texts = None,
    embedders: Texts = None,
    costs: Texts = None,
    posts: Texts = None,
    public_filters: Texts = None,
    strides: int | Iterable[int] | None = None,
    dropouts: Shares = None,
    jitters: Shares = None,
    detections: str | Path | None = None,
    detector: str | None = None,
    shift_frames: int | None = None,
    class_map: str | None = None,
    sequences: Texts = None,
    split: str | None = None,
    labelled_frames: str | None = None,
    protocol: str | None = None,
    match_distance: float | None = None,
    fps: float | None = None,
    length: int | None = None,
    camera: str | None = None,
    controls: bool = False,
    seed: int | None = None,
    plugins: Paths = None,
    folder: str | Path | None = None,
    device: str | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
) -> Leaderboard:
    """Search the options of each row's tracker, and score it on data that the search did not see.

        board = mottrack.tune("demo", "bytetrack", trials=50)
        board[0]["tuned"]["spec"], board[0]["HOTA"]   # the SPEC found on all the data, and the held-out score

    Args:
        tracker: A SPEC, or several. Options that a SPEC sets are held fixed.
        trials: For each row and fold. The other arguments are those of `compare`.
    """
    options = dict(locals())
    if trials < 1:
        raise InputError(f"Tuning needs at least one trial, not {trials}.")
    return run_experiment(make_experiment(tune=options.pop("trials"), **options))


def run_experiment(experiment: Experiment, command: str | None = None) -> Leaderboard:
    """Plan, extract, track and score, rank, and save. `command` is the command line to record."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    loader = Loader(experiment.plugins, experiment.folder, experiment.device)
    with open_run_folder(experiment.out) if experiment.out else nullcontext() as folder:
        with _open_executor(experiment, loader) as executor:
            plan = make_plan(experiment, loader, executor)
            if folder:
                tracks = (f"tracks/{row.id}/{sequence.file_name}" for row in plan.rows for sequence in plan.sequences)
                folder.refuse_clashes([*SAVED_FILES, REPEAT_FILE, *tracks])
            inputs = _extract(plan, executor)
            outcomes = _run_rows(plan, inputs, executor, folder)
        try:
            run = describe_run(plan, inputs, outcomes) | {"started": started, "command": command}
            if experiment.file and experiment.file.name == REPEAT_FILE:
                warn_of_changes(run, experiment.file.with_name("run.json"))
            board = Leaderboard(rank_rows(_rows_by_class(plan, inputs, outcomes)), run)
            if folder:
                _save(board, plan, folder)
        except (MottrackError, OSError):
            raise
        except Exception as error:
            if not folder:
                raise
            folder.publish()
            cause = Failure.of(error).message
            raise RunError(f"The report failed ({cause}). The tracks are in {folder.path / 'tracks'}.") from error
    return board


def make_tracks(
    sequence: Sequence,
    method: Method,
    *,
    detections: str | Path | None = None,
    detector: str | None = None,
    device: str = "auto",
    plugins: Paths = None,
) -> BoxTable:
    """The tracks that `compare` would give `method` on one sequence, for a trainer. No label is read.

    Args:
        sequence: From `open_data`.
        method: Its embedder is left out if the tracker uses none.
        detections: A file, or a folder with one for each sequence. By default, the data's own.
        detector: A SPEC to run in place of reading detections.
        device: Where networks run.
        plugins: Plugin files to load.
    """
    options = {"tracker": method.tracker, "embedder": method.embedder, "cost": method.cost, "post": method.post}
    experiment = make_experiment(
        [replace(sequence, truth_source=None)],
        **options,
        public_filter=method.public_filter,
        detections=detections,
        detector=detector,
        device=device,
        plugins=plugins,
        controls=False,
    )
    loader = Loader(experiment.plugins, experiment.folder, device)
    with Executor(loader) as executor:
        plan = make_plan(experiment, loader, executor)
        plan.rows = [row for row in plan.rows if row.post == method.post][:1]
        (inputs,) = _extract(plan, executor)[Condition()]
        if message := _obstacle(plan, plan.rows[0].method, [inputs]):
            raise MottrackError(message)
        return _job(plan, plan.rows[0].method, inputs).track()[0]


def _open_executor(experiment: Experiment, loader: Loader) -> Executor:
    if experiment.scheduler:
        extras.require("dask", "--scheduler")
        from mottrack.pipeline.cluster import DaskExecutor

        return DaskExecutor(loader, experiment.scheduler, experiment.timeout)
    return Executor(loader) if experiment.jobs == 0 else LocalExecutor(loader, experiment.jobs, experiment.timeout)


def _extract(plan: Plan, executor: Executor) -> dict[Condition, list[Inputs]]:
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
            require_aligned(one.sequence, one.detections, f"The detector {experiment.detector}", 0, "")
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


def _obstacle(plan: Plan, method: Method, inputs: list[Inputs]) -> str | None:
    """Why the method cannot run, if so."""
    failures = (one.failures[stage] for one in inputs for stage in plan.stages(method) if stage in one.failures)
    return plan.failure(method) or next(failures, None)


def _job(plan: Plan, method: Method, inputs: Inputs) -> Job:
    """It gets only what the method reads, so that nothing that other rows asked for can reach it."""
    needs, stages = plan.needs(method), dict(plan.stages(method))
    own = replace(
        inputs if needs.reads_detections else Inputs.without_boxes(inputs.sequence),
        embeddings={spec: vectors for spec, vectors in inputs.embeddings.items() if spec == method.embedder},
        warps=inputs.warps if "camera" in stages else None,
    )
    return Job(plan.loader, method, own, needs, plan.experiment.seed)


def _run_rows(
    plan: Plan, inputs: dict[Condition, list[Inputs]], executor: Executor, folder: RunFolder | None
) -> dict[str, list[Outcome]]:
    """Track and score, write the result files, and complete the rows. Returns the outcomes of those with tracks."""
    errors = {row.id: {-1: error} for row in plan.rows if (error := _obstacle(plan, row.method, inputs[row.condition]))}
    runnable = [row for row in plan.rows if row.id not in errors]
    jobs = {row.id: [_job(plan, row.method, one) for one in inputs[row.condition]] for row in runnable}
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
        # The first in the order of the sequences, so that it does not depend on which job ended first.
        row.error = min(errors[row.id].items())[1] if row.id in errors else None
        if row.error:
            log.warning("The row %s failed. %s", row.id, row.error)
        if folder and not tracked:
            shutil.rmtree(folder.staging / "tracks" / row.id, ignore_errors=True)
    return {row.id: [outcomes[row.id][n] for n in range(len(plan.inputs))] for row in plan.rows if row.tracks}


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


def _rows_by_class(plan: Plan, inputs: dict[Condition, list[Inputs]], outcomes: dict[str, list[Outcome]]) -> list[Row]:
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


def _save(board: Leaderboard, plan: Plan, folder: RunFolder) -> None:
    if isinstance(plan.experiment.data, str):
        folder.stage(REPEAT_FILE, plan.experiment.to_toml().encode(errors="backslashreplace"))
        board.run["repeat"] = shlex.join(["mottrack", "compare", str(folder.path / REPEAT_FILE)])
        board.run["command"] = board.run["command"] or board.run["repeat"]
    board.gallery = build_gallery(board.rows, plan.sequences)
    board.save(folder.path, folder.staging)
    folder.publish()
