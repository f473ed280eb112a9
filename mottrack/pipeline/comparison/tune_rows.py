"""Cross-validated tuning of a grid's rows: no part of the data is scored with options that were found on it."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import InputError
from mottrack.pipeline.caching.models import uses_device
from mottrack.pipeline.comparison.jobs import Job, Outcome
from mottrack.pipeline.comparison.tune_search import Options, Search, run_search, search_space
from mottrack.pipeline.workers.executors import Executor
from mottrack.pipeline.workers.worker import Failure
from mottrack.plugin.component import Choice
from mottrack.plugin.spec import format_spec, parse_spec
from mottrack.scoring.matcher_kernels import best_pairs, box_pairs, link_pairs
from mottrack.scoring.metrics import class_rows, score_sequence
from mottrack.scoring.protocols import MIN_IOU

log = logging.getLogger(__name__)

FOLDS = 3

Fold = dict[int, range]  # the frames that it holds out, by the index of their sequence
Tuned = tuple[list[Outcome], dict[str, Any] | None]


def tune_rows(rows: list[list[Job]], trials: int, executor: Executor, seed: int = 0) -> list[Tuned | Failure]:
    """For each row, given as one job per sequence: its held-out outcomes and what was found, or why it failed.

    Every row gets one search of `trials` per fold, and one more on all the data for the SPEC to use from now on.
    A tracker with nothing to tune runs as it is, and gets None for what was found.
    """
    folds = [split_folds([job.sequence for job in jobs]) if _has_options(jobs[0]) else [] for jobs in rows]
    searches = [
        [_search(jobs, fold, trials, seed, number) for number, fold in enumerate([{}, *held])] if held else []
        for jobs, held in zip(rows, folds, strict=True)
    ]
    network = any(uses_device(_tracker(jobs[0])) for jobs in rows)
    found = _map_groups(partial(executor.map, run_search, network=network, title="Tuning"), searches)
    runs = [
        [] if isinstance(best, Failure) else [(job, _schedule(index, held, best[1:])) for index, job in enumerate(jobs)]
        for jobs, held, best in zip(rows, folds, found, strict=True)
    ]
    scored = _map_groups(partial(executor.map, _run, network=network, title="Scoring"), runs)
    results: list[Tuned | Failure] = []
    for jobs, held, best, done in zip(rows, folds, found, scored, strict=True):
        if isinstance(best, Failure) or isinstance(done, Failure):
            results.append(best if isinstance(best, Failure) else done)
        else:
            record = _record(jobs, held, best, [untuned for _, untuned in done]) | {"trials": trials} if held else None
            results.append(([outcome for outcome, _ in done], record))
    return results


def split_folds(sequences: list[Sequence]) -> list[Fold]:
    """Folds of whole sequences with about as many boxes each; or stretches of time, if there is only one scene."""
    scenes, sizes = defaultdict(list), {}
    for index, sequence in enumerate(sequences):
        # Copies of one video, as MOT17 has, go to the same fold.
        truth = sequence.scored_truth()
        scenes[scene := digest(truth.offsets, truth.boxes)].append(index)
        sizes[scene] = len(truth)
    if sum(size > 0 for size in sizes.values()) < 2:
        scene = max(sizes, key=sizes.__getitem__)
        sequence = sequences[scenes[scene][0]]
        offsets = sequence.scored_truth().offsets
        edges = np.unique([0, *offsets.searchsorted(np.arange(1, FOLDS) * offsets[-1] / FOLDS), sequence.length])
        if len(edges) < 3 or (np.diff(offsets[edges]) > 0).sum() < 2:
            raise InputError(f"{sequence.name} has too few labelled frames to tune on some and score on the others.")
        folds = [dict.fromkeys(scenes[scene], range(*ends)) for ends in pairwise(edges.tolist())]
        folds[0] |= {index: range(one.length) for index, one in enumerate(sequences) if index not in scenes[scene]}
        return folds
    folds = [{} for _ in range(min(FOLDS, sum(size > 0 for size in sizes.values())))]
    loads = [0] * len(folds)
    for scene in sorted(scenes, key=lambda scene: -sizes[scene]):
        lightest = loads.index(min(loads))
        folds[lightest] |= {index: range(sequences[index].length) for index in scenes[scene]}
        loads[lightest] += sizes[scene]
    return folds


def _tracker(job: Job) -> Choice:
    return job.toolbox.choose("tracker", job.row.tracker)


def _has_options(job: Job) -> bool:
    if not (space := search_space(_tracker(job))):
        log.warning("The tracker %s has no free option with a range, so it is not tuned.", job.row.tracker)
    return bool(space)


def _search(jobs: list[Job], fold: Fold, trials: int, seed: int, number: int) -> Search:
    parts = []
    for index, job in enumerate(jobs):
        held = fold.get(index, range(0))
        if windows := list(filter(None, (range(held.start), range(held.stop, job.sequence.length)))):
            parts.append((job, windows))
    return Search(parts, trials, seed, f"{jobs[0].row.id}, {f'fold {number}' if number else 'all data'}")


def _schedule(index: int, folds: list[Fold], best: list[Options]) -> list[tuple[int, Options]]:
    """From which frame of a sequence each fold's options apply."""
    return [(fold[index].start, options) for fold, options in zip(folds, best, strict=True) if index in fold]


def _map_groups(run: Callable[[list[Any]], Iterator[tuple[int, Any]]], groups: list[list[Any]]) -> list[Any]:
    """The results in the shape of `groups`, with a `Failure` in place of a group that had one."""
    items = [item for group in groups for item in group]
    results = map(dict(run(items)).get, range(len(items)))
    grouped = [list(islice(results, len(group))) for group in groups]
    return [next((one for one in group if isinstance(one, Failure)), group) for group in grouped]


def _run(task: tuple[Job, list[tuple[int, Options]]]) -> tuple[Outcome, dict[str, Any]]:
    """The held-out outcome, and TrackEval's counts for the defaults."""
    job, schedule = task
    inputs = job.load()
    tracks, counts = job.track(inputs)
    untuned = score_sequence(job.sequence, tracks)
    for start, options in schedule:
        job = replace(job, options=options)  # a new job also starts its timing afresh
        later, counts = job.track(inputs)
        tracks = splice(tracks, later, start) if start else later
    return job.finish(tracks, counts), untuned


def splice(earlier: BoxTable, later: BoxTable, frame: int) -> BoxTable:
    """`earlier` up to `frame` and `later` from there. Both cover the whole sequence.

    A later track takes the id of the earlier one that it most recently coincided with, so that the seam itself
    causes no identity switch. No labels are read.
    """
    head, tail = earlier.select(earlier.frames < frame), later.frames >= frame
    old_ids, old = np.unique(head.ids, return_inverse=True)
    new_ids, new = np.unique(later.ids, return_inverse=True)
    rows, columns, ious = box_pairs(head.offsets, head.boxes, later.offsets, later.boxes)
    alike = (ious >= MIN_IOU) & (head.labels[rows] == later.labels[columns])
    same = best_pairs(rows, columns, ious * alike) & np.isin(new[columns], new[tail])
    links, link_old, link_new = link_pairs(old[rows[same]], new[columns[same]])
    recency = np.zeros(len(link_old))
    np.maximum.at(recency, links, 1 / (frame - head.frames[rows[same]]))
    joined = best_pairs(link_old, link_new, recency)
    ids = np.arange(len(new_ids)) + old_ids.max(initial=0) + 1
    ids[link_new[joined]] = old_ids[link_old[joined]]
    parts = head, replace(later, ids=ids[new]).select(tail)
    columns_of = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in ("frames", "boxes", "scores", "labels", "ids")
    }
    extra = {name: np.concatenate([part.extra[name] for part in parts]) for name in head.extra}
    return BoxTable.from_rows(later.length, **columns_of, **extra)


def _record(jobs: list[Job], folds: list[Fold], best: list[Options], untuned: list[dict[str, Any]]) -> dict[str, Any]:
    name, pinned = parse_spec(jobs[0].row.tracker)
    sequences = [job.sequence for job in jobs]
    defaults = class_rows(
        sequences[0].rules, {one.name: counts for one, counts in zip(sequences, untuned, strict=True)}
    )

    def held_out(fold: Fold) -> dict[str, list[int]]:
        """The first and last frame, as the data's files number them."""
        return {
            sequences[index].name: [
                sequences[index].source_frames[frames[end]] + sequences[index].first_frame for end in (0, -1)
            ]
            for index, frames in fold.items()
        }

    return {
        "spec": format_spec(name, pinned | best[0]),
        "untuned_HOTA": {row["class"]: row["HOTA"] for row in defaults},
        "folds": [
            {"held_out": held_out(fold), "spec": format_spec(name, pinned | options)}
            for fold, options in zip(folds, best[1:], strict=True)
        ],
    }
