"""Rewrites results/recipe_scores.csv, the HOTA of every built-in recipe at its defaults. The tests compare with it.

    python benchmarks/recipe_scores.py DATA     without DATA, only the rows of the synthetic demo are rewritten

A name that ends in "+vectors" ran with synthetic embeddings made from the labels. Those rows guard the code; they
say nothing about any embedder.
"""

import argparse
import csv
from pathlib import Path

from identity_vectors import identity_vectors, true_ids
from sets import SETS, load

import mottrack
from mottrack.engine.protocol import inputs_of, needs_of
from mottrack.engine.sequence import track_sequence
from mottrack.plugin.datasets import open_data
from mottrack.scoring.matcher import Scorer

TABLE = Path(__file__).with_name("results") / "recipe_scores.csv"
DEMO = "demo (synthetic)"
WITH_VECTORS = (DEMO, "MOT17 val-half, YOLOX", "MOT15, FRCNN")
Scores = dict[tuple[str, str], float]  # by class and recipe


def recipes() -> list[str]:
    entries = (component.entry for component in mottrack.load_registry().components("tracker"))
    packages = "mottrack_plugins.auto.", "mottrack_plugins.trackers."
    return [entry.name for entry in entries if str(entry.target).startswith(packages)]


def measure(name: str, root: Path | None = None) -> Scores:
    loaded = [(s, s.public()) for s in open_data("demo")] if name == DEMO else load(root, SETS[name])
    totals = {}
    for sequence, detections in loaded:
        scorer, inputs = Scorer(sequence), {"": None}
        if name in WITH_VECTORS:
            inputs["+vectors"] = identity_vectors(true_ids(sequence, detections), 16)
        for recipe in recipes():
            for suffix, vectors in inputs.items():
                tracker = mottrack.create_tracker(recipe, fps=sequence.fps)
                if "embeddings" in inputs_of(tracker) if suffix else "embeddings" not in needs_of(tracker):
                    tracks = track_sequence(tracker, detections, embeddings=vectors)
                    for label, counts in scorer.hota_counts(tracks).items():
                        totals[label, recipe + suffix] = counts + totals.get((label, recipe + suffix), 0)
    return {key: float(counts.hota) for key, counts in sorted(totals.items())}


def committed() -> dict[str, Scores]:
    table: dict[str, Scores] = {}
    for row in csv.DictReader(TABLE.read_text().splitlines()):
        table.setdefault(row["set"], {})[row["class"], row["recipe"]] = float(row["HOTA"])
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    root = parser.parse_args().data
    table = {name: measure(name, root) for name in (DEMO, *SETS)} if root else committed() | {DEMO: measure(DEMO)}
    with TABLE.open("w", newline="") as file:
        rows = [(name, *key, f"{hota:.2f}") for name, scores in table.items() for key, hota in scores.items()]
        csv.writer(file, lineterminator="\n").writerows([("set", "class", "recipe", "HOTA"), *rows])


if __name__ == "__main__":
    main()
