"""How well the figures made without labels agree with the labels, which are hidden from all but the judging.

    python benchmarks/unlabelled.py DATA ranking|tuning|embedders|appearance [--sets GLOB] [--frames N]

ranking     eight published trackers, `auto`, and two damaged copies of it, by estimate and by HOTA
tuning      the HOTA of the options that a search by the estimate finds for bytetrack, against its defaults
embedders   rank-1 on sure tracklets against rank-1 on the labels
appearance  what an embedder adds to `auto`, by estimate and by HOTA

HOTA is counted by the compiled matcher.
"""

import argparse
from dataclasses import replace
from fnmatch import fnmatch
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sets import DOMAINS, SETS, Set, load

from mottrack.data.sequence import take_frames
from mottrack.pipeline.estimate import make_references, measure_agreement, row_figures
from mottrack.pipeline.extract import Inputs, embed_boxes
from mottrack.pipeline.inspect import labelled_boxes, tracklet_boxes
from mottrack.pipeline.job import Job
from mottrack.pipeline.run import Pipeline
from mottrack.pipeline.search import Search, run_search
from mottrack.plugin.loader import Loader
from mottrack.records import Method, Row
from mottrack.scoring.matcher import Scorer
from mottrack.scoring.retrieval import rank1
from mottrack.scoring.statistics import rank_rows

ALL_SETS = SETS | DOMAINS
WITH_PICTURES = {
    "MOT15, FRCNN": SETS["MOT15, FRCNN"],
    "MOT17-11, FRCNN": Set("MOT17", "MOT17/train", None, "MOT17-11-FRCNN"),
    "KITTI clips": Set("KITTI", "KITTI/clip", "KITTI-clip-rrc"),
    **{name: ALL_SETS[name] for name in ("SoccerNet", "Zebrafish-machine", "ZebrafishLarvae")},
}
PUBLISHED = ("sort", "bytetrack", "ocsort", "botsort", "cbiou", "hybridsort", "boosttrack", "tracktrack")
FORGETFUL, CUT = "auto:lost_seconds=0.1", "auto, 30% of its tracks cut in two"
EMBEDDERS = ("histogram", "odesa", "odesa:weights=plus", "hardnet:weights=bundled", "sosnet:weights=bundled")
LOADER, TRIALS = Loader(), 30


class Case:
    """One class of one set."""

    def __init__(self, name, loaded):
        self.name, self.labelled = name, [sequence for sequence, _ in loaded]
        self.scorers = list(map(Scorer, self.labelled))
        self.inputs = [Inputs(replace(sequence, truth_source=None), boxes) for sequence, boxes in loaded]
        self.references = list(map(make_references, self.inputs))

    def track(self, tracker, vectors=None, **options):
        return [
            Pipeline(LOADER, Method(tracker), one.sequence.fps, None, **options).run(one, vectors and vectors[index])
            for index, one in enumerate(self.inputs)
        ]

    def hota(self, tracks):
        return float(
            sum(sum(one.hota_counts(own).values()) for one, own in zip(self.scorers, tracks, strict=True)).hota
        )

    def row(self, name, tracks):
        parts = zip(self.inputs, self.references, tracks, strict=True)
        figures = row_figures([measure_agreement(one.sequence, references, own) for one, references, own in parts])
        return Row(figures, tracker=name, truth=self.hota(tracks), sequences={})


def shortened(loaded, frames):
    views = [(sequence.window(range(min(frames, sequence.length))), boxes) for sequence, boxes in loaded]
    return [(view, take_frames(boxes, range(view.length))[0]) for view, boxes in views]


def cases(sets):
    for name, loaded in sets:
        first = loaded[0][0]
        for label in first.scored_classes:
            own = [
                (replace(one, scored_classes=(label,)), boxes.select(boxes.labels == label)) for one, boxes in loaded
            ]
            yield Case(f"{name}, {first.class_names[label]}" if len(first.scored_classes) > 1 else name, own)


def cut(tracks):
    ids, random = tracks.ids.copy(), np.random.default_rng(0)
    for track in np.unique(ids):
        if random.random() < 0.3:
            rows = np.flatnonzero(tracks.ids == track)
            ids[rows[len(rows) // 2 :]] = ids.max() + 1
    return replace(tracks, ids=ids)


def ranking(sets):
    yield "Spearman", "Loss", "Loss at random", "auto", "forgetful", "cut", "Bias for auto", "Pairs apart", "Right"
    for case in cases(sets):
        auto = case.track("auto")
        rows = [case.row(name, case.track(name)) for name in PUBLISHED]
        added = {"auto": auto, FORGETFUL: case.track(FORGETFUL), CUT: list(map(cut, auto))}
        extra = [case.row(name, tracks) for name, tracks in added.items()]
        truth, estimate = (np.array([row[key] for row in rows]) for key in ("truth", "estimate"))
        # How many of the published trackers the estimate wrongly lets it pass, or wrongly puts above it.
        places = [int((truth > row["truth"]).sum() - (estimate > row.estimate).sum()) for row in extra]
        bias = extra[0].estimate - extra[0]["truth"] - (estimate - truth).mean()
        pairs = [rank_rows(list(map(Row, pair))) for pair in combinations(rows + extra, 2)]
        right = [first["truth"] > second["truth"] for first, second in pairs if second.rank > 1]
        losses = truth.max() - truth[estimate.argmax()], truth.max() - truth.mean()
        yield case.name, spearmanr(truth, estimate)[0], *losses, *places, bias, len(right), sum(right)


def tuning(sets):
    yield "Defaults", "Tuned", "Gain", "Gain with labels", "Gain in the estimate", "Its margin"
    for case in cases(sets):
        blind = [
            Job(LOADER, Method("bytetrack"), one, references=own)
            for one, own in zip(case.inputs, case.references, strict=True)
        ]
        told = [
            Job(LOADER, Method("bytetrack"), replace(one, sequence=sequence))
            for one, sequence in zip(case.inputs, case.labelled, strict=True)
        ]
        found = [
            run_search(Search([(job, [range(job.sequence.length)]) for job in jobs], TRIALS)) for jobs in (blind, told)
        ]
        rows = [case.row("bytetrack", case.track("bytetrack", **options)) for options in ({}, *found)]
        defaults, tuned, best = (row["truth"] for row in rows)
        second = rank_rows(rows[:2])[1]
        gap, (low, _) = second.estimate_difference, second.estimate_difference_interval
        yield case.name, defaults, tuned, tuned - defaults, best - defaults, -gap, gap - low


def rank1_of(boxes):
    """At one second, for each embedder and then for random vectors, on two frames a second."""
    counts = np.zeros((len(EMBEDDERS) + 1, 2))
    for sequence, table in boxes:
        step = round(sequence.fps / 2)
        table = table.select(table.frames % step == 0)
        noise = np.random.default_rng(0).normal(size=(len(table), 128))
        every = [*embed_boxes(sequence, table, EMBEDDERS), noise / np.linalg.norm(noise, axis=1, keepdims=True)]
        for label in np.unique(table.labels):
            own = table.labels == label
            counts += [rank1(table.select(own), vectors[own], 2 * step, every_frame=True) for vectors in every]
    return 100 * counts[:, 0] / counts[:, 1]


def embedders(sets):
    yield "Pearson", "Spearman", "Pearson without random", "Loss", "Mean excess", "Random last"
    for name, loaded in sets:
        truth = rank1_of(labelled_boxes([sequence for sequence, _ in loaded], [], 0.5))
        blind = rank1_of(tracklet_boxes({replace(one, truth_source=None): boxes for one, boxes in loaded}, [], 0.5))
        correlations = (
            np.corrcoef(truth, blind)[0, 1],
            spearmanr(truth, blind)[0],
            np.corrcoef(truth[:-1], blind[:-1])[0, 1],
        )
        yield (
            name,
            *correlations,
            truth.max() - truth[blind.argmax()],
            (blind - truth).mean(),
            int(blind[-1] < blind[:-1].min()),
        )


def appearance(sets):
    yield "Gain in HOTA", "Gain in the estimate"
    for case in cases(sets):
        vectors = [embed_boxes(one.sequence, one.detections, ["histogram"])[0] for one in case.inputs]
        without, with_it = (case.row("auto", case.track("auto", given)) for given in (None, vectors))
        yield case.name, with_it["truth"] - without["truth"], with_it.estimate - without.estimate


def print_row(name, cells):
    print(
        f"| {name} | {' | '.join(f'{cell:z.2f}' if isinstance(cell, float) else str(cell) for cell in cells)} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("table", choices=["ranking", "tuning", "embedders", "appearance"])
    parser.add_argument("--sets", default="*")
    parser.add_argument("--frames", type=int, default=10**7, help="use only so many of each sequence")
    arguments = parser.parse_args()
    chosen = ALL_SETS if arguments.table in ("ranking", "tuning") else WITH_PICTURES
    names = [name for name in chosen if fnmatch(name, arguments.sets)]
    sets = ((name, shortened(load(arguments.data, chosen[name]), arguments.frames)) for name in names)
    lines, values = globals()[arguments.table](sets), []
    print_row("Set", next(lines))
    for name, *cells in lines:
        print_row(name, cells)
        values.append(cells)
    print_row("Mean", np.mean(values, axis=0))


if __name__ == "__main__":
    main()
