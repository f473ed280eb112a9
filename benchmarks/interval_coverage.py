"""How often are equal methods called different, and how often does an interval hold the truth?

    python benchmarks/interval_coverage.py DATA [--replicas 16] [--draws 500]

A method here is ByteTrack on real detections that are thinned and jittered with its own seed, so all are equal by
construction while making different mistakes. Each draw ranks a few of them exactly as a leaderboard does.
"""

import argparse
from pathlib import Path

import numpy as np

from mottrack.data.reading import read_detections
from mottrack.engine.sequence import track_sequence
from mottrack.pipeline.controls import jittered, survivors
from mottrack.plugin.datasets import open_data
from mottrack.plugin.trackers import create_tracker
from mottrack.records import Row
from mottrack.scoring.counts import Counts
from mottrack.scoring.evidence import evidence_of
from mottrack.scoring.metrics import evaluate, summary
from mottrack.scoring.protocols import Preprocessor
from mottrack.scoring.statistics import rank_rows

SETS = {
    "MOT17": ("MOT17/train", "*FRCNN", None),
    "DanceTrack": ("DanceTrack/val", "*", "DanceTrack-yolox"),
    "KITTI cars": ("KITTI/training", "*", "KITTI-rrc"),
    "MOT15": ("MOT15/train", "*", "MOT15-frcnn"),
}
ROW_COUNTS = (2, 5, 12)


def replicas(sequence, detections, count):
    prepare, results = Preprocessor(sequence), []
    for seed in range(count):
        boxes = jittered(detections, 0.02, seed).select(survivors(detections, 0.05, seed))
        tracks = track_sequence(create_tracker("bytetrack", fps=sequence.fps), boxes)
        overlaps = next(iter(prepare(tracks).values()))
        counts = evaluate(overlaps)
        results.append({**summary(counts), "counts": counts, "evidence": evidence_of(overlaps)})
    return results


def row_of(results):
    total = sum(Counts.from_trackeval(result["counts"]) for result in results.values())
    return Row(
        tracker="bytetrack", sequences=results, **{name: float(total.metric(name)) for name in ("HOTA", "MOTA", "IDF1")}
    )


def false_calls(pool, sequences, rows, draws, rng):
    """The share of leaderboards on which some row does not share the first rank."""
    calls = []
    for _ in range(draws):
        picks = {name: rng.permutation(len(pool[name])) for name in rng.choice(list(pool), sequences, replace=False)}
        board = [row_of({name: pool[name][order[row]] for name, order in picks.items()}) for row in range(rows)]
        if rank_rows(board)[0]["interval_method"]:
            calls.append(any(row["rank"] > 1 for row in board))
    return np.mean(calls)


def coverage(pool, sequences, draws, rng):
    """How often the interval of sequences drawn with replacement holds the score of the whole set."""
    results = [{key: one[0][key] for key in ("TP", "FN", "counts")} for one in pool.values()]
    truth = row_of(dict(enumerate(results)))["HOTA"]
    rows = (row_of(dict(enumerate(rng.choice(results, sequences)))) for _ in range(draws))
    intervals = filter(None, (rank_rows([row])[0]["HOTA_interval"] for row in rows))
    return np.mean([low <= truth <= high for low, high in intervals])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds MOT17/, MOT15/, KITTI/, DanceTrack/ and detections/")
    parser.add_argument("--replicas", type=int, default=16)
    parser.add_argument("--draws", type=int, default=500)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    print("| Data | Sequences | " + " | ".join(f"{rows} rows" for rows in ROW_COUNTS) + " | Coverage |")
    for title, (folder, pattern, detections) in SETS.items():
        pool = {}
        for sequence in open_data(arguments.data / folder, sequences=pattern, needs_pictures=False):
            boxes = read_detections(arguments.data / "detections" / detections, sequence) if detections else None
            pool[sequence.name] = replicas(sequence, boxes or sequence.public(), arguments.replicas)
        for sequences in sorted({size for size in (1, 4, 5, len(pool)) if size <= len(pool)}):
            rates = (f"{false_calls(pool, sequences, rows, arguments.draws, rng):.1%}" for rows in ROW_COUNTS)
            covered = f"{coverage(pool, sequences, arguments.draws, rng):.0%}" if sequences >= 5 else "-"
            print(f"| {title} | {sequences} | {' | '.join(rates)} | {covered} |", flush=True)


if __name__ == "__main__":
    main()
