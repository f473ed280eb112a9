"""Train the two networks of `auto`.

    python benchmarks/train_auto.py DATA --out plugins/trackers/weights/auto.safetensors
    python benchmarks/train_auto.py DATA --leave-out MOT17 --out FOLDS/MOT17.safetensors

Each round tracks with the networks of the round before, labels what they saw, and fits new ones, so that they learn
from their own mistakes. The first round starts from plain IoU. A family that is left out takes no part in any round.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from auto_clutter import add_clutter
from auto_examples import Clip
from safetensors.numpy import save_file
from sets import SETS, Set, load

from mottrack.data.sequence import take_frames
from mottrack.engine.kernels.layout import NETWORK_WIDTH
from mottrack_plugins.trackers.auto import learned_rules
from mottrack_plugins.trackers.auto_weights import FORMAT

TRAINING_SETS = [*SETS.values(), Set("MOT15", "MOT15/train")]
SHARED_FOOTAGE = {"KITTI-17", "0017"}  # in both MOT15 and KITTI, so in neither's training
EXAMPLES = {"MOT17": 36_000, "MOT20": 30_000, "MOT15": 15_000, "DanceTrack": 90_000, "KITTI": 90_000}  # per set
CLIP_FRAMES = {"MOT17": 400, "DanceTrack": 400}


def near_perfect(sequence, rng):
    """The labelled boxes that can be seen, a little displaced, with a few missing."""
    truth = sequence.scored_truth()
    truth = truth.select((truth.extra.get("visibility", 1.0) > 0.15) & (rng.random(len(truth)) > rng.uniform(0, 0.1)))
    sizes = np.tile(truth.boxes[:, 2:] - truth.boxes[:, :2], 2)
    boxes = truth.boxes + sizes * rng.normal(0, rng.uniform(0, 0.04), sizes.shape)
    return replace(truth, boxes=boxes, scores=rng.uniform(0.6, 1.0) - rng.choice([0, 0.2]) * rng.random(len(truth)))


def disturb(detections, fps, rng):
    """Now and then, stand in for another kind of detector."""
    scores, draw = detections.scores, rng.random()
    bounded = scores.min() >= 0 and scores.max() <= 1 and len(np.unique(scores)) > 2
    if draw < 0.2:
        kept = detections.select(scores >= np.quantile(scores, 0.2))
        bar = -np.inf if draw < 0.08 else np.quantile(kept.scores, 0.6)
        return replace(kept, scores=1.0 * (kept.scores >= bar))
    if draw < 0.3 and bounded:
        return replace(detections, scores=scores * rng.uniform(0.5, 0.9))
    return add_clutter(detections, fps, rng) if draw < 0.65 and bounded else detections


def clips(root, chosen, rng):
    for stride in (1, rng.choice([2, 3, 5])):
        for sequence, detections in load(root, chosen, stride):
            length = min(sequence.length, CLIP_FRAMES.get(chosen.family, 800))
            start = rng.integers(sequence.length - length + 1)
            frames = range(start, start + length)
            window = sequence.window(frames)
            detections = near_perfect(window, rng) if rng.random() < 0.06 else take_frames(detections, frames)[0]
            if sequence.name not in SHARED_FOOTAGE and len(detections) > 50:
                yield Clip(window, disturb(detections, sequence.fps, rng))


def sample(examples, count, rng):
    features, targets = (np.concatenate(column) for column in zip(*examples, strict=True))
    rows = rng.permutation(len(targets))[:count]
    return features[rows], targets[rows].astype(np.float32)


def fit(features, targets, steps):
    """The three matrices of a `Network`, with the standardisation of its inputs folded into the first."""
    mean, deviation = features.mean(0), features.std(0) + 0.02
    inputs, targets = torch.from_numpy((features - mean) / deviation), torch.from_numpy(targets)
    layers = [torch.nn.Linear(*size) for size in ((len(mean), NETWORK_WIDTH), (NETWORK_WIDTH,) * 2, (NETWORK_WIDTH, 1))]
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
        rows = torch.randint(len(targets), (768,))
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(network(inputs[rows])[:, 0], targets[rows]).backward()
        optimizer.step()
    matrices = [np.vstack((layer.weight.detach().T.numpy(), layer.bias.detach().numpy())) for layer in layers]
    matrices[0][:-1] /= deviation[:, None]
    matrices[0][-1] -= mean @ matrices[0][:-1]
    return [np.ascontiguousarray(matrix) for matrix in matrices]


def train(root, leave_out=None, rounds=4, seed=0):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    rules = (
        lambda pairs: 8 * pairs.iou + 2 * pairs.detection.probability + pairs.track.confirmed - 4.2,
        lambda track: track.hits - 2.5 - 9 * track.misses,
    )
    pools = defaultdict(list)
    for done in range(rounds):
        if done == 1:
            pools.clear()  # what plain IoU saw is too unlike what the networks will
        for chosen in (chosen for chosen in TRAINING_SETS if chosen.family != leave_out):
            found, count = list(clips(root, chosen, rng)), EXAMPLES[chosen.family]
            # A cap for each clip keeps one crowded video from standing for its whole set.
            capped = [
                [sample([part], 3 * count // len(found), rng) for part in clip.examples(*rules)] for clip in found
            ]
            for name, parts in zip(("match", "show"), zip(*capped, strict=True), strict=True):
                pools[name].append(sample(parts, count, rng))
        steps = 4000 if done == rounds - 1 else 1000
        fitted = {name: fit(*sample(pool, None, rng), steps) for name, pool in pools.items()}
        tensors = {f"{name}.{layer}": matrix for name in fitted for layer, matrix in enumerate(fitted[name])}
        rules = learned_rules(tensors)
        print(f"round {done + 1} of {rounds}", flush=True)
    return tensors


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--leave-out", choices=sorted(EXAMPLES))
    parser.add_argument("--rounds", type=int, default=4)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    save_file(train(arguments.data, arguments.leave_out, arguments.rounds), arguments.out, {"format": FORMAT})


if __name__ == "__main__":
    main()
