"""Cross-validated tuning of a grid's rows: no part of the data is scored with options that were found on it."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.pipeline.estimate import measure_agreement, row_figures
from mottrack.pipeline.execute import Executor
from mottrack.pipeline.job import Job, Outcome
from mottrack.pipeline.search import Options, Search, run_search, search_space
from mottrack.pipeline.worker import Call, Failure
from mottrack.plugin.spec import format_spec, parse_spec
from mottrack.records import Tuning
from mottrack.scoring.evidence import truth_digest
from mottrack.scoring.matcher_kernels import best_pairs, box_pairs, link_pairs
from mottrack.scoring.metrics import class_rows, score_sequence
from mottrack.scoring.protocols import MIN_IOU

log = logging.getLogger(__name__)

FOLDS = 3

Fold = dict[int, range]  # the frames that it holds out, by the index of their sequence
Tuned = tuple[list[Outcome], Tuning | None]


def tune_rows(rows: dict[str, list[Job]], trials: int, executor: Executor) -> list[Tuned | Failure]:
    """For each row, given by its id as one job per sequence: its held-out outcomes and what was found, or a failure.

    Every row gets one search of `trials` per fold, and one more on all the data for the SPEC to use from now on.
    A tracker with nothing to tune runs as it is, and gets None for what was found.
    """
    network = any(jobs[0].needs.network for jobs in rows.values())

    def run_all(calls: dict[str, list[Call]], title: str) -> dict[str, Any]:
        """The results of each row's calls, or the first `Failure` among them."""
        results = iter(executor.run_in_order([call for own in calls.values() for call in own], title, network))
        grouped = {row: list(islice(results, len(own))) for row, own in calls.items()}
        return {row: next((one for one in own if isinstance(one, Failure)), own) for row, own in grouped.items()}

    folds = {row: split_folds(list(map(_judged, jobs))) if _has_options(jobs[0]) else [] for row, jobs in rows.items()}
    best = run_all({row: list(_searches(row, jobs, folds[row], trials)) for row, jobs in rows.items()}, "Tuning")
    runs = {
        row: list(_runs(row, rows[row], folds[row], found[1:]))
        for row, found in best.items()
        if isinstance(found, list)
    }
    results = best | run_all(runs, "Scoring")
    tuned: list[Tuned | Failure] = []
    for row, done in results.items():
        if isinstance(done, Failure):
            tuned.append(replace(done, saved=None))
        else:
            outcomes, untuned = map(list, zip(*done, strict=True))
            tuned.append((outcomes, _record(rows[row], folds[row], best[row], untuned, trials) if folds[row] else None))
    return tuned


def split_folds(sequences: list[Sequence]) -> list[Fold]:
    """Folds of whole sequences with about as many boxes each; or stretches of time, if there is only one scene."""
    scenes, sizes = defaultdict(list), {}
    for index, sequence in enumerate(sequences):
        # Copies of one video, as MOT17 has, go to the same fold.
        scenes[scene := truth_digest(sequence)].append(index)
        sizes[scene] = len(sequence.scored_truth())
    if sum(size > 0 for size in sizes.values()) < 2:
        scene = max(sizes, key=sizes.__getitem__)
        sequence = sequences[scenes[scene][0]]
        offsets = sequence.scored_truth().offsets
        edges = np.unique([0, *offsets.searchsorted(np.arange(1, FOLDS) * offsets[-1] / FOLDS), sequence.length])
        if len(edges) < 3 or (np.diff(offsets[edges]) > 0).sum() < 2:
            raise InputError(
                f"{sequence.name} has too few frames with objects to tune on some and score on the others."
            )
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


def _judged(job: Job) -> Sequence:
    """Without labels, the folds are balanced by the boxes of a reference."""
    if job.references == ():
        raise InputError(f"Tuning {job.method.tracker} needs ground truth, since it can be given no estimate.")
    if not job.references:
        return job.sequence
    classes = {label: str(label) for label in np.unique(job.references[0].labels).tolist()}
    return Sequence(job.sequence.name, job.sequence.length, class_names=classes, truth_source=job.references[0])


def _has_options(job: Job) -> bool:
    if not (space := search_space(job.loader.choose("tracker", job.method.tracker))):
        log.warning("The tracker %s has no free option with a range, so it is not tuned.", job.method.tracker)
    return bool(space)


def _searches(row: str, jobs: list[Job], folds: list[Fold], trials: int) -> Iterator[Call]:
    """First on all the data, then on all but each fold."""
    for number, fold in enumerate([{}, *folds] if folds else []):
        parts = []
        for index, job in enumerate(jobs):
            held = fold.get(index, range(0))
            if windows := list(filter(None, (range(held.start), range(held.stop, job.sequence.length)))):
                parts.append((job, windows))
        title = f"{row}, {f'fold {number}' if number else 'all data'}"
        yield Call(f"the search of {title}", partial(run_search, Search(parts, trials, title)))


def _runs(row: str, jobs: list[Job], folds: list[Fold], best: list[Options]) -> Iterator[Call]:
    for index, job in enumerate(jobs):
        schedule = [(fold[index].start, options) for fold, options in zip(folds, best, strict=True) if index in fold]
        yield Call(f"the row {row} on {job.sequence.name}", partial(_run_held_out, job, schedule))


def _run_held_out(job: Job, schedule: list[tuple[int, Options]]) -> tuple[Outcome, Any]:
    """The outcome with each fold's options from its first frame on, and the counts or agreement of the defaults."""
    tracks, pipeline = job.track()
    if job.references is None:
        untuned: Any = score_sequence(job.sequence, tracks)
    else:
        untuned = measure_agreement(job.sequence, job.references, tracks)
    for start, options in schedule:
        later, pipeline = job.track(**options)
        tracks = splice(tracks, later, start) if start else later
    return job.finish(tracks, pipeline), untuned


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


def _record(jobs: list[Job], folds: list[Fold], best: list[Options], untuned: list[Any], trials: int) -> Tuning:
    tracker = jobs[0].method.tracker
    name, pinned = parse_spec(jobs[0].loader.registry.stands_for("tracker", tracker) or tracker)
    sequences = [job.sequence for job in jobs]

    def held_out(fold: Fold) -> dict[str, list[int]]:
        """The first and last frame, as the data's files number them."""
        return {
            sequences[index].name: [
                sequences[index].source_frames[frames[end]] + sequences[index].first_frame for end in (0, -1)
            ]
            for index, frames in fold.items()
        }

    record: Tuning = {
        "spec": format_spec(name, pinned | best[0]),
        "untuned_HOTA": {},
        "folds": [
            {"held_out": held_out(fold), "spec": format_spec(name, pinned | options)}
            for fold, options in zip(folds, best[1:], strict=True)
        ],
        "trials": trials,
    }
    if jobs[0].references:
        record["untuned_estimate"] = row_figures(untuned).get("estimate")
    else:
        counts = {one.name: own for one, own in zip(sequences, untuned, strict=True)}
        record["untuned_HOTA"] = {row["class"]: row["HOTA"] for row in class_rows(sequences[0].rules, counts)}
    return record
