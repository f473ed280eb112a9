"""The paper's ablation at equal budget: each input, with and without jitter, on the same pairs for the same steps.

python benchmarks/odesa_ablation.py PHOTOGRAPHS DATA --out runs/ablation

Models that are already in the folder are not trained again.
"""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
from odesa_accuracy import table

from mottrack import open_data
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.pipeline.extract import embed_boxes
from mottrack.scoring.retrieval import pair_distances, rank1
from mottrack_plugins.odesa.trainers import odesa

INPUTS = (("gray", 32), ("gray", 64), ("rgb", 64), ("hsv", 32), ("hsv", 64))
VARIANTS: dict[str, dict[str, Any]] = {
    f"{colour.upper()}{size}-{'jitter' if jitter else 'plain'}": {"colour": colour, "size": size}
    | ({} if jitter else {"jitter": "none"})
    for jitter, (colour, size) in product((True, False), INPUTS)
}


@dataclass(frozen=True)
class Footage:
    folder: str
    name: str
    gap_frames: int
    classes: tuple[str, ...] = ()

    def open(self, data: Path) -> tuple[Sequence, BoxTable]:
        (sequence,) = open_data(data / self.folder, sequences=[self.name])
        truth = sequence.scored_truth()
        if self.classes:
            labels = [label for label, name in sequence.class_names.items() if name.lower() in self.classes]
            truth = sequence.truth().select(np.isin(sequence.truth().labels, labels))
        truth = truth.select(truth.frames % self.gap_frames == 0)
        return sequence, truth.select(truth.extra["visibility"] > 0.5) if "MOT17" in self.name else truth


FOOTAGE = (
    Footage("MOT15/train", "PETS09-S2L1", 7),
    Footage("MOT15/train", "TUD-Stadtmitte", 6),
    Footage("MOT17/train", "MOT17-11-FRCNN", 15),
    Footage("KITTI/clip", "0002", 5, ("car", "van")),
    Footage("MOT15/train", "TUD-Campus", 6),
    Footage("MOT15/train", "KITTI-17", 5),
)


@click.command(help=__doc__)
@click.argument("photographs", type=Path)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=Path, required=True, help="The folder of the models.")
@click.option("--steps", default=250, show_default=True)
@click.option("--batch", default=128, show_default=True)
def main(photographs: Path, data: Path, out: Path, steps: int, batch: int) -> None:
    paths = {name: out / f"{name}.safetensors" for name in VARIANTS}
    for name, path in paths.items():
        if not path.exists():
            odesa(photographs, out=path, steps=steps, batch=batch, **VARIANTS[name])
    specs = [f"odesa:weights={path}" for path in paths.values()]
    ranks, accepted = np.zeros((2, len(specs), len(FOOTAGE)))
    for column, footage in enumerate(FOOTAGE):
        sequence, truth = footage.open(data)
        for row, vectors in enumerate(embed_boxes(sequence, truth, specs)):
            hits, trials = rank1(truth, vectors, footage.gap_frames)
            ranks[row, column] = 100 * hits / trials
            accepted[row, column] = pair_distances(vectors, truth.ids).true_accept_rate(0.01)
    columns = [*(footage.name for footage in FOOTAGE), "Mean", "TPR at FAR 0.01"]
    rows = np.column_stack([ranks, ranks.mean(axis=1), 100 * accepted.mean(axis=1)])
    print(*table(columns, dict(zip(paths, rows.tolist(), strict=True))), sep="\n")


if __name__ == "__main__":
    main()
