"""The main job: a grid of trackers and embedders, under identical detections, to a ranked leaderboard."""

import logging
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from mottrack import extras
from mottrack.data.boxes import BoxTable
from mottrack.data.files import safe_name
from mottrack.data.sequence import Sequence
from mottrack.engine.recipe import Recipe
from mottrack.errors import InputError, MottrackError, RunError, suggest
from mottrack.pipeline.add import EarlierBoard
from mottrack.pipeline.execute import Executor, LocalExecutor
from mottrack.pipeline.experiment import DEFAULT_TRIALS, Experiment, flags_as_keywords
from mottrack.pipeline.gallery import build_gallery
from mottrack.pipeline.grid import extract_inputs, make_job, obstacle, rows_by_class, run_rows
from mottrack.pipeline.plan import Plan, make_plan, row_id
from mottrack.pipeline.record import describe_run, join_records, warn_of_changes
from mottrack.pipeline.run_folder import RunFolder, open_run_folder
from mottrack.pipeline.score import joint_digest, labels_digest
from mottrack.pipeline.stretches import worth_labelling
from mottrack.pipeline.study import REPEAT_FILE, Part, make_study, to_toml
from mottrack.pipeline.worker import Failure
from mottrack.plugin.datasets import Data
from mottrack.plugin.loader import Loader
from mottrack.plugin.named import shared_names
from mottrack.records import DETECTION_AVERAGED, Condition, Method
from mottrack.report.leaderboard import SAVED_FILES, Leaderboard
from mottrack.scoring.statistics import rank_rows
from mottrack.wording import listed

log = logging.getLogger(__name__)

Texts = str | Iterable[str] | None
Methods = (
    str | Callable[..., Any] | Recipe | Iterable[Any] | Mapping[str, Any] | None
)  # a SPEC or an object, a list of them, or a dict of them by name
Datasets = Data | Iterable[str | Path | Mapping[str, Any]] | Mapping[str, Any]
Shares = float | Iterable[float] | None
Paths = str | Path | Iterable[str | Path] | None


@flags_as_keywords
def compare(
    data: Datasets,
    *,
    trackers: Methods = None,
    embedders: Methods = None,
    costs: Methods = None,
    posts: Methods = None,
    public_filters: Methods = None,
    strides: int | Iterable[int] | None = None,
    dropouts: Shares = None,
    jitters: Shares = None,
    detections: Paths = None,
    detector: Methods = None,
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
    baseline: str | None = None,
    fail_below: float | None = None,
    plugins: Paths = None,
    folder: str | Path | None = None,
    device: str | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    add: bool | None = None,
) -> Leaderboard:
    """Run every combination of the given methods and conditions on `data`, and rank them.

        board = mottrack.compare("demo", trackers=["odesa"], embedders=["odesa", "histogram"])

    None stands for the default, or for what an experiment file says. A row whose plugin fails has an ``error`` and no
    scores, and the other rows are unaffected.

    Args:
        data: A path, ``"demo"``, an experiment's TOML file, or a list of `Sequence` objects. For several data sets, a
            list of paths, or a dict by name of paths or of dicts such as ``{"path": ..., "split": "val-half"}``.
        trackers: SPECs, each ``name`` or ``name:key=value,key=value``, where ``key=1|2|3`` sweeps an option. Classes,
            functions and objects may stand among them, and a dict gives each a name. Likewise for the next four.
        embedders: SPECs, for each tracker that uses one.
        costs: SPECs or sums such as ``"0.7*iou+0.3*cosine"``, in place of each tracker's own.
        posts: Chains of offline steps, such as ``"link+interpolate"``.
        public_filters: ``iou``, ``center`` or ``none``: start tracks only at the data's public detections.
        strides: Use every N-th frame.
        dropouts: Shares of the detections to remove at random.
        jitters: Noise to add to each side of a detection, as a share of its size.
        detections: A file, or a folder with one for each sequence. By default, the data's own. Or several.
        detector: A SPEC to run in place of reading detections, once for all rows. Or several.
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
        baseline: The id or the name of a row, from which every row gets a paired difference.
        fail_below: Once all is saved, raise an error if a row is more than so many HOTA points behind the baseline.
        plugins: Plugin files to load.
        folder: What the paths inside SPECs start from.
        device: Where networks run: ``auto``, ``cpu``, ``cuda[:N]`` or ``mps``.
        jobs: Worker processes: by default one for each core, up to 8. 0 runs everything in this process.
        timeout: Seconds without progress after which a worker's row fails; 600 by default.
        scheduler: The address of a Dask scheduler.
        out: The folder for the tracks, the records and the report. Without it, no file is written.
        add: Keep the rows that `out` holds, and run only those that it lacks or whose plugins have changed.
    """
    return _run(make_study(**locals()))


@flags_as_keywords
def tune(
    data: Datasets,
    tracker: Methods = None,
    trials: int = DEFAULT_TRIALS,
    *,
    trackers: Methods = None,
    embedders: Methods = None,
    costs: Methods = None,
    posts: Methods = None,
    public_filters: Methods = None,
    strides: int | Iterable[int] | None = None,
    dropouts: Shares = None,
    jitters: Shares = None,
    detections: Paths = None,
    detector: Methods = None,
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
    baseline: str | None = None,
    fail_below: float | None = None,
    plugins: Paths = None,
    folder: str | Path | None = None,
    device: str | None = None,
    jobs: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    add: bool | None = None,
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
    return _run(make_study(tune=options.pop("trials"), **options))


def _run(parts: list[Part]) -> Leaderboard:
    board = run_study(parts)
    require_level(board, parts[0].experiment.fail_below)
    return board


def run_study(parts: list[Part], command: str | None = None) -> Leaderboard:
    """Plan, extract, track and score, rank, and save. `command` is the command line to record."""
    common, started = parts[0].experiment, datetime.now(UTC).isoformat(timespec="seconds")
    if common.add and not common.out:
        raise InputError("To add rows to a leaderboard, name its folder with out=.")
    names = {key: meaning for part in parts for key, meaning in part.experiment.names.items()}
    with shared_names(names) as names_file, open_run_folder(common.out) if common.out else nullcontext() as folder:
        earlier = EarlierBoard(folder.path) if folder and common.add else None
        loader = Loader(common.plugins, common.folder, common.device, names_file)
        with _open_executor(common, loader) as executor:
            plans = _make_plans(parts, loader, executor, earlier)
            baseline = _find_baseline(common.baseline, plans, earlier)
            if folder:
                tracks = (
                    f"tracks/{row.id}/{one.file_name}" for plan in plans for row in plan.rows for one in plan.sequences
                )
                folder.refuse_clashes([*SAVED_FILES, REPEAT_FILE, *tracks])
            inputs = [extract_inputs(plan, executor) for plan in plans]
            results = [
                (plan, own, run_rows(plan, own, executor, folder)) for plan, own in zip(plans, inputs, strict=True)
            ]
        with closing(loader), _keeping_tracks(None if earlier else folder):
            records = [describe_run(*result) | {"started": started, "command": command} for result in results]
            if common.file and common.file.name == REPEAT_FILE:
                for record in records:
                    warn_of_changes(record, common.file.with_name("run.json"))
            rows = [row for result in results for row in rows_by_class(*result)]
            if earlier:
                rows, run = earlier.joined(rows, records)
            else:
                run = records[0] if len(plans) == 1 else join_records([plan.part.name for plan in plans], records)
            board = Leaderboard(rank_rows(rows, baseline), run)
            if folder:
                _save(board, plans, folder, earlier)
    return board


def require_level(board: Leaderboard, points: float | None) -> None:
    """Raise if a row is more than `points` behind the baseline, or has no score. Single classes do not count."""
    if points is None:
        return
    combined = {row.id for row in board if row.class_name == DETECTION_AVERAGED}
    judged = [
        row for row in board if not row.control and (row.id not in combined or row.class_name == DETECTION_AVERAGED)
    ]
    if unknown := [row.id for row in judged if row.baseline_difference is None]:
        raise MottrackError(f"--fail-below needs a score and a scored baseline, which {listed(unknown)} lacks.")
    if behind := [f"{row.id} ({gap:.2f})" for row in judged if (gap := row["baseline_difference"]) < -points]:
        raise MottrackError(f"More than {points:g} HOTA behind the baseline: {listed(behind, 10)}.")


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
    (part,) = make_study(
        [replace(sequence, truth_source=None)],
        **options,
        public_filter=method.public_filter,
        detections=detections,
        detector=detector,
        device=device,
        plugins=plugins,
        controls=False,
    )
    loader = Loader(part.experiment.plugins, device=device)
    with Executor(loader) as executor:
        plan = make_plan(part, loader, executor)
        plan.rows = [row for row in plan.rows if row.post == method.post][:1]
        (inputs,) = extract_inputs(plan, executor)[Condition()]
        if message := obstacle(plan, plan.rows[0].method, [inputs]):
            raise MottrackError(message)
        return make_job(plan, plan.rows[0].method, inputs).track()[0]


def _open_executor(experiment: Experiment, loader: Loader) -> Executor:
    if experiment.scheduler:
        extras.require("dask", "--scheduler")
        from mottrack.pipeline.cluster import DaskExecutor

        return DaskExecutor(loader, experiment.scheduler, experiment.timeout)
    return Executor(loader) if experiment.jobs == 0 else LocalExecutor(loader, experiment.jobs, experiment.timeout)


def _make_plans(parts: list[Part], loader: Loader, executor: Executor, earlier: EarlierBoard | None) -> list[Plan]:
    """All of them before any work, so that a fault in the last is found at once."""
    plans = [make_plan(part, loader, executor) for part in parts]
    for before, plan in pairwise(plans):
        if before.part.dataset == plan.part.dataset:  # a tracker that finds its own boxes has run already
            plan.rows = [row for row in plan.rows if plan.needs(row.method).reads_detections]
    if earlier:
        for plan in plans:
            earlier.admit(plan)
    return plans


def _find_baseline(name: str | None, plans: list[Plan], earlier: EarlierBoard | None) -> Method | None:
    rows = [*(row for plan in plans for row in plan.rows), *(earlier.board if earlier else ())]
    if name is None:
        return next((row.method for row in rows if row.baseline == row.id), None)
    ids = {row_id(row.method, Condition()): row.method for row in rows}
    named = {row.method for row in rows if row.id == name} or {ids.get(safe_name(name))} - {None}
    named = named or {row.method for row in rows if row.tracker == name and not (row.control or row.post)}
    if len(named) != 1:
        raise InputError(f"--baseline {name} names {len(named) or 'no'} rows. {suggest(name, ids)}")
    return named.pop()


@contextmanager
def _keeping_tracks(folder: RunFolder | None) -> Iterator[None]:
    """A fault of mottrack's own in the statistics or the report must not cost the tracks."""
    try:
        yield
    except Exception as error:
        if folder is None or isinstance(error, MottrackError | OSError):
            raise
        folder.publish()
        cause = Failure.of(error).message
        raise RunError(f"The report failed ({cause}). The tracks are in {folder.path / 'tracks'}.") from error


def _save(board: Leaderboard, plans: list[Plan], folder: RunFolder, earlier: EarlierBoard | None) -> None:
    if text := to_toml([plan.part for plan in plans]):
        name = earlier.repeat_file if earlier else REPEAT_FILE
        folder.stage(name, text.encode(errors="backslashreplace"))
        repeat = shlex.join(["mottrack", "compare", str(folder.path / name)])
        board.run["repeat"] = earlier.repeat_with(repeat) if earlier else repeat
        board.run["command"] = board.run["command"] or repeat
    for advice in filter(None, (worth_labelling(board.rows, plan, folder) for plan in plans)):
        board.run.setdefault("worth_labelling", []).extend(advice.stretches)
        board.run.setdefault("advice", []).extend(advice.notes())
    shown: set[str | None] = set()
    for plan in plans:  # rows are compared across detectors, and with those that were there before
        strides = {row.stride for row in board}
        labels = {joint_digest(labels_digest(one.strided(stride)) for one in plan.sequences) for stride in strides}
        rows = [row for row in board if row.data in labels and row.tracks not in shown]
        board.gallery += build_gallery(rows, plan.sequences)
        shown |= {row.tracks for row in rows}
    if earlier:
        others = {row.tracks for row in board} - shown
        board.gallery += [card for card in earlier.board.gallery if card["made_by"] in others]
    board.save(folder.path, folder.staging)
    if earlier:
        folder.extend()
    else:
        folder.publish()
