"""HOTA of `auto` on the nine rows, and what each of its parts adds.

    python benchmarks/auto_scores.py DATA --folds FOLDS [--ablation] [--embedder SPEC]...

FOLDS holds FAMILY.safetensors from ``train_auto.py --leave-out FAMILY``. The first two rows are scored by TrackEval,
the others by the compiled matcher that is tested to equal it.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from appearance_limit import WITH_PICTURES
from sets import SETS, load

from mottrack.data.sequence import take_frames
from mottrack.data.writing import as_written
from mottrack.engine.tracker import RecipeTracker
from mottrack.pipeline.extract import embed_boxes
from mottrack.plugin.registry import load_registry
from mottrack.plugin.trackers import create_tracker
from mottrack.scoring.matcher import Scorer
from mottrack.scoring.metrics import combine, score_sequence, summary
from mottrack_plugins.trackers.auto import auto


def with_motion(**changes):
    return lambda recipe, boxes: (replace(recipe, motion=replace(recipe.motion, **changes)), boxes)


def with_show(rule):
    def change(recipe, boxes):
        learned = recipe.lifecycle.show
        return replace(recipe, lifecycle=replace(recipe.lifecycle, show=lambda track: rule(track, learned))), boxes

    return change


def with_scores(function):
    return lambda recipe, boxes: (recipe, replace(boxes, scores=function(boxes.scores)))


def with_iou(recipe, boxes):
    return replace(recipe, stages=(replace(recipe.stages[0], cost=lambda pairs: 1 - pairs.iou),)), boxes


def logits(scores):
    bounded = scores.min() >= 0 and scores.max() <= 1
    return np.log((scores + 1e-6) / (1 - scores + 1e-6)) if bounded else scores


ABLATIONS = {
    "IoU in place of the match network": with_iou,
    "three hits in place of the show network": with_show(lambda track, _: track.confirmed & (track.misses == 0)),
    "no boxes for unmatched tracks": with_show(lambda track, learned: learned(track) & (track.misses == 0)),
    "no scores": with_scores(np.ones_like),
    "fixed noise": with_motion(adaptive=False),
    "no camera motion from boxes": with_motion(shake_memory=0.0),
    "equal trust in every box": with_motion(noise_factor=None),
    "scores given as logits": with_scores(logits),
}


def trackeval_hota(runs):
    counts = [score_sequence(sequence, as_written(sequence, tracks)) for sequence, tracks in runs]
    return [summary(combine([one[name] for one in counts]))["HOTA"] for name in counts[0]]


def compiled_hota(runs):
    counts = [Scorer(sequence).hota_counts(tracks) for sequence, tracks in runs]
    return [sum(one[name] for one in counts).hota for name in counts[0]]


def nine_rows(root, weights, hota, change=lambda recipe, boxes: (recipe, boxes)):
    def track(sequence, detections, family):
        recipe, detections = change(auto(sequence.fps, weights=weights(family)), detections)
        return sequence, RecipeTracker(recipe, sequence.fps).track(detections)

    sets = ([track(*one, chosen.family) for one in load(root, chosen)] for chosen in SETS.values())
    return np.concatenate([hota(runs) for runs in sets])


def with_pictures(root, embedders, weights):
    """Every recipe that takes embeddings, averaged over the sets with pictures at strides 1 and 5."""
    registry, rng, cases = load_registry(), np.random.default_rng(0), []
    choices = [registry.choose("embedder", spec) for spec in embedders]
    for chosen in WITH_PICTURES:
        embedded = [
            (
                one,
                boxes,
                [*embed_boxes(one, boxes, embedders), rng.normal(size=(len(boxes), 64)), np.zeros((len(boxes), 1))],
            )
            for one, boxes in load(root, chosen)
        ]
        cases += [(chosen.family, stride, embedded) for stride in (1, 5)]
    print_row("Tracker", [*(choice.component.entry.name for choice in choices), "random", "none"])
    for name in (c.entry.name for c in registry.components("tracker") if "embeddings" in " ".join(c.entry.needs)):
        scores = np.zeros(len(choices) + 2)
        for family, stride, embedded in cases:
            options = {"weights": weights(family)} if name == "auto" else {}
            for column in range(len(scores)):
                counts = []
                for whole, boxes, vectors in embedded:
                    sequence, (kept, rows) = whole.strided(stride), take_frames(boxes, range(0, whole.length, stride))
                    tracks = create_tracker(name, fps=sequence.fps, **options).track(kept, vectors[column][rows])
                    counts += Scorer(sequence).hota_counts(tracks).values()
                scores[column] += sum(counts).hota / len(cases)
        print_row(name, [f"{score:.2f}" for score in scores])


def print_row(name, cells):
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=Path, required=True)
    parser.add_argument("--ablation", action="store_true")
    parser.add_argument("--embedder", action="append", help="compare recipes on the sets with pictures instead")
    arguments = parser.parse_args()

    def held_out(family):
        return arguments.folds / f"{family}.safetensors"

    if arguments.embedder:
        return with_pictures(arguments.data, arguments.embedder, held_out)
    print_row("", [*list(SETS)[:-1], "KITTI car", "KITTI pedestrian", "mean"])
    for name, weights in (("bundled", lambda family: None), ("held out", held_out)):
        scores = nine_rows(arguments.data, weights, trackeval_hota)
        print_row(name, [f"{score:.2f}" for score in (*scores, scores.mean())])
    for name, change in ABLATIONS.items() if arguments.ablation else ():
        gaps = nine_rows(arguments.data, held_out, compiled_hota, change) - scores
        print_row(name, [f"{gap:+.1f}" for gap in (*gaps, gaps.mean())])


if __name__ == "__main__":
    main()
