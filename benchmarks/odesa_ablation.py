"""The paper's ablation at equal budget: each input, with and without jitter, on the same pairs for the same steps.

python benchmarks/odesa_ablation.py PHOTOGRAPHS DATA --out runs/ablation

Models that are already in the folder are not trained again.
"""

from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
from odesa_rank1 import GUIDING, HELD_OUT, embedded, rank1_percent, table

from mottrack.scoring.retrieval import pair_distances
from mottrack_plugins.odesa.trainers import odesa

INPUTS = (("gray", 32), ("gray", 64), ("rgb", 64), ("hsv", 32), ("hsv", 64))
VARIANTS: dict[str, dict[str, Any]] = {
    f"{colour.upper()}{size}-{'jitter' if jitter else 'plain'}": {"colour": colour, "size": size}
    | ({} if jitter else {"jitter": "none"})
    for jitter, (colour, size) in product((True, False), INPUTS)
}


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
    ranks, accepted = np.zeros((2, len(specs), len(GUIDING + HELD_OUT)))
    for column, footage in enumerate(GUIDING + HELD_OUT):
        truth, embeddings = embedded(data, footage, specs, every_frame=False)
        for row, vectors in enumerate(embeddings):
            ranks[row, column] = rank1_percent(truth, vectors, footage.gap_frames)
            accepted[row, column] = pair_distances(vectors, truth.ids).true_accept_rate(0.01)
    columns = [*(footage.name for footage in GUIDING + HELD_OUT), "Mean", "TPR at FAR 0.01"]
    rows = np.column_stack([ranks, ranks.mean(axis=1), 100 * accepted.mean(axis=1)])
    print(*table(columns, dict(zip(paths, rows.tolist(), strict=True))), sep="\n")


if __name__ == "__main__":
    main()
