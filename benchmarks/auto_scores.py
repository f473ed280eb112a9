"""The figures of docs/auto.md. Each table is one word:

    python benchmarks/auto_scores.py DATA nine domains reserved rivals after_others rates own_labels embedders

DATA holds MOT17/, KITTI/, detections/, domains/ and so on. HOTA is from the compiled matcher, which is tested to equal
TrackEval's. `own_labels` trains twice, and needs torch.
"""

import argparse
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sets import DOMAINS, SETS, Set, load

import mottrack
from mottrack.engine.sequence import track_sequence
from mottrack.pipeline.controls import control_vectors
from mottrack.pipeline.extract import embed_boxes
from mottrack.scoring.matcher import Scorer
from mottrack_plugins.auto import post

NINE = [*list(SETS)[:-1], "KITTI car, RRC", "KITTI pedestrian, RRC"]
PUBLISHED = ("sort", "bytetrack", "ocsort", "botsort", "hybridsort", "boosttrack", "cbiou", "tracktrack")
WITH_PICTURES = {
    **{name: DOMAINS[name] for name in ("SoccerNet", "ZebrafishLarvae", "Zebrafish-machine")},
    "MOT15, FRCNN": SETS["MOT15, FRCNN"],
    "MOT17-11, FRCNN": Set("MOT17", "MOT17/train", None, "MOT17-11-FRCNN"),
}
# Not scored until the tracker's weights were final.
RESERVED = (
    "MOT17-09", "MOT17-13", "dancetrack0025", "dancetrack0058", "dancetrack0094", "0001", "0007", "0013", "0019",
    "front-07", "BEE2413", "boat-3", "v_9MHDmAMxO5I", "v_i2_L4", "M0701", "M1301",
)  # fmt: skip
BENCHMARKS = [(chosen, 1) for chosen in SETS.values()]
OTHERS = [(chosen, stride) for chosen in DOMAINS.values() for stride in (1, 5)]
OTHER_NAMES = [f"{chosen.family}, stride {stride}" for chosen, stride in OTHERS]


class Nearest:
    """Optimal assignment on the squared distance between centres, up to two median box lengths."""

    def __init__(self):
        self.ids, self.centres, self.misses, self.born = np.zeros(0, int), np.zeros((0, 2)), np.zeros(0, int), 0

    def update(self, boxes, scores, labels=None, embeddings=None):
        rows = np.flatnonzero(scores >= 0.6)
        centres, ids = (boxes[rows, :2] + boxes[rows, 2:]) / 2, np.full(len(rows), -1)
        limit = (2 * np.median((boxes[rows, 2:] - boxes[rows, :2]).max(1))) ** 2 if len(rows) else 0
        costs = np.minimum(((self.centres[:, None] - centres) ** 2).sum(2), limit)
        old, new = linear_sum_assignment(costs)
        old, new = old[costs[old, new] < limit], new[costs[old, new] < limit]
        ids[new] = self.ids[old]
        ids[ids < 0] = self.born + np.arange((ids < 0).sum())
        self.born += len(rows)
        lost = ~np.isin(self.ids, ids) & (self.misses < 3)
        self.ids, self.centres = np.append(ids, self.ids[lost]), np.vstack([centres, self.centres[lost]])
        self.misses = np.append(np.zeros(len(ids), int), self.misses[lost] + 1)
        return mottrack.Tracked(ids, boxes[rows], rows, scores[rows], labels[rows])


@cache
def scored(root, chosen, stride):
    return [(sequence, detections, Scorer(sequence)) for sequence, detections in load(root, chosen, stride)]


def hota(runs, track):
    counts = [scorer.hota_counts(track(sequence, *inputs)) for sequence, *inputs, scorer in runs]
    return [sum(one[name] for one in counts).hota for name in counts[0]]


def column(root, rows, track):
    return np.concatenate([hota(scored(root, *row), track) for row in rows])


def online(spec="auto", rate=1.0, **options):
    def track(sequence, detections, embeddings=None):
        return mottrack.create_tracker(spec, fps=rate * sequence.fps, **options).track(detections, embeddings)

    return track


def repaired(track, weights):
    def track_and_repair(sequence, detections, embeddings=None):
        context = mottrack.PostContext(sequence.fps, detections, embeddings)
        return post.auto(track(sequence, detections, embeddings), context, weights=weights)

    return track_and_repair


def print_table(names, columns):
    print(f"\n| Set | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    values = np.column_stack(list(columns.values()))
    for name, row in zip([*names, "Mean"], [*values, values.mean(0)], strict=True):
        print(f"| {name} | {' | '.join(f'{value:.2f}' for value in row)} |", flush=True)


def nine(root, weights):
    auto = online(weights=weights)
    print_table(
        NINE, {"auto": column(root, BENCHMARKS, auto), "post": column(root, BENCHMARKS, repaired(auto, weights))}
    )


def domains(root, weights):
    auto = online(weights=weights)
    print_table(
        OTHER_NAMES, {"auto": column(root, OTHERS, auto), "post": column(root, OTHERS, repaired(auto, weights))}
    )


def reserved(root, weights):
    auto, rows = online(weights=weights), {}
    for chosen, stride in BENCHMARKS + OTHERS:
        runs = [run for run in scored(root, chosen, stride) if run[0].name.startswith(RESERVED)]
        if runs and stride == 1:
            scores = [
                hota(runs, track) for track in (online("bytetrack"), online("ocsort"), auto, repaired(auto, weights))
            ]
            rows[len(rows), chosen.family] = np.mean(scores, axis=1)
    columns = dict(zip(("bytetrack", "ocsort", "auto", "post"), np.transpose(list(rows.values())), strict=True))
    print_table([family for _, family in rows], columns)


def rivals(root, weights):
    recipe = np.max([column(root, OTHERS, online(name)) for name in PUBLISHED], axis=0)
    nearest = column(root, OTHERS, lambda _, detections: track_sequence(Nearest(), detections))
    print_table(OTHER_NAMES, {"Recipe": recipe, "Nearest": nearest})


def after_others(root, weights):
    rows, bytetrack = BENCHMARKS + OTHERS, online("bytetrack")
    columns = {"bytetrack": column(root, rows, bytetrack), "post": column(root, rows, repaired(bytetrack, weights))}
    print_table(NINE + OTHER_NAMES, columns)


def rates(root, weights):
    columns = {
        f"rate x {rate}": column(root, BENCHMARKS + OTHERS, online(rate=rate, weights=weights))
        for rate in (1, 100, 0.01)
    }
    print_table(NINE + OTHER_NAMES, columns)


def own_labels(root, weights):
    from mottrack_plugins.auto.training.command import train

    chosen = SETS["DanceTrack, YOLOX"]
    runs, before, after = scored(root, chosen, 1), [], []
    for taught, tested in ((runs[::2], runs[1::2]), (runs[1::2], runs[::2])):
        with tempfile.TemporaryDirectory() as folder:
            file, names = Path(folder, "own.safetensors"), ",".join(sequence.name for sequence, _, _ in taught)
            train(str(root / chosen.data), file, root / "detections" / chosen.detections, names)
            before += hota(tested, online())
            after += hota(tested, online(weights=file))
    print_table(["second, fourth, ...", "first, third, ..."], {"bundled": before, "trained on the other six": after})


def embedders(root, weights):
    """At stride 5. The true identities, as vectors, show what a perfect embedder would give."""
    specs, rng = ("histogram", "odesa:weights=plus"), np.random.default_rng(0)
    scores = []
    for chosen in WITH_PICTURES.values():
        runs = []
        for sequence, kept in load(root, chosen, 5):
            real, true = embed_boxes(sequence, kept, specs), control_vectors("identity", sequence, kept, seed=0)
            vectors = None, rng.normal(size=(len(kept), 64)), *real, true
            runs.append([(sequence, kept, one, Scorer(sequence)) for one in vectors])
        scores.append([hota(same, online(weights=weights))[0] for same in zip(*runs, strict=True)])
    print_table(
        WITH_PICTURES, dict(zip(("none", "random", *specs, "true identities"), np.transpose(scores), strict=True))
    )


def main():
    tables = {it.__name__: it for it in (nine, domains, reserved, rivals, after_others, rates, own_labels, embedders)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--weights", type=Path)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments.data, arguments.weights)


if __name__ == "__main__":
    main()
