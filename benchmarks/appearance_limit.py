"""What does the label-free appearance limit lose to the best fixed limit, found by a sweep with the labels?

    python benchmarks/appearance_limit.py DATA --embedder histogram --embedder odesa [--stride 1 --stride 5]

A case is one data set at one stride. "One limit" is the best single limit over all cases of an embedder and tracker.
"Per case" picks a limit for each case on the very labels that it is scored on, so it also collects the sweep's luck.
--rate adds other false-accept rates beside the tracker's default.
"""

import argparse
from pathlib import Path

import numpy as np
from sets import Set, load

from mottrack.data.sequence import take_frames
from mottrack.engine.sequence import track_sequence
from mottrack.pipeline.extract import embed_boxes
from mottrack.plugin.trackers import create_tracker
from mottrack.scoring.matcher import Scorer

WITH_PICTURES = (
    Set("MOT15", "MOT15/train", "MOT15-frcnn"),
    Set("MOT17", "MOT17/train", None, "MOT17-11-FRCNN"),
    Set("KITTI", "KITTI/clip", "KITTI-clip-rrc"),
)
LIMITS = np.geomspace(0.02, 1.0, 20)  # cosine distances


def cases(root, embedder, strides):
    for chosen in WITH_PICTURES:
        embedded = [(one, boxes, embed_boxes(one, boxes, [embedder])[0]) for one, boxes in load(root, chosen)]
        for stride in strides:
            parts = []
            for whole, boxes, vectors in embedded:
                sequence, (detections, rows) = whole.strided(stride), take_frames(boxes, range(0, whole.length, stride))
                parts.append((sequence.fps, Scorer(sequence), detections, vectors[rows]))
            yield f"{chosen.family}/{stride}", parts


def hota(parts, tracker, **options):
    counts = []
    for fps, scorer, detections, vectors in parts:
        tracks = track_sequence(create_tracker(tracker, fps=fps, **options), detections, embeddings=vectors)
        counts += scorer.hota_counts(tracks).values()
    return sum(counts).hota


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    for name, kind in (("embedder", str), ("tracker", str), ("stride", int), ("rate", float)):
        parser.add_argument(f"--{name}", type=kind, action="append", default=[])
    parser.add_argument("--verbose", action="store_true", help="print every case's sweep")
    arguments = parser.parse_args()
    rates = [{}, *({"false_accept_rate": rate} for rate in arguments.rate)]
    others = "".join(f" Rate {rate:g} |" for rate in arguments.rate)
    print(f"| Embedder | Tracker | Best limit | Loss to one limit | Loss per case | Label-free HOTA |{others}")
    for embedder in arguments.embedder or ["histogram", "odesa"]:
        prepared = dict(cases(arguments.data, embedder, arguments.stride or [1, 5, 15]))
        for tracker in arguments.tracker or ["deepsort", "odesa"]:
            swept = np.array([[hota(case, tracker, appearance_limit=x) for x in LIMITS] for case in prepared.values()])
            free = np.array([[hota(case, tracker, **rate) for rate in rates] for case in prepared.values()])
            for name, *scores in zip(prepared, swept, free, strict=True) if arguments.verbose else ():
                print(f"{name:10}", " | ".join(" ".join(f"{x:4.1f}" for x in part) for part in scores))
            means, overall = free.mean(0), swept.mean(0)
            cells = [LIMITS[overall.argmax()], overall.max() - means[0], swept.max(1).mean() - means[0], *means]
            print(f"| {embedder} | {tracker} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
