"""Rank-1 of embedders on the labelled footage: the four sequences that guided the models, and two that did not.

python benchmarks/odesa_rank1.py DATA odesa odesa:weights=plus histogram osnet:weights=osnet_x0_25_market1501.pth
python benchmarks/odesa_rank1.py DATA --adapt runs/adapted
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence, take_frames
from mottrack.pipeline.extract import embed_boxes
from mottrack.plugin.datasets import open_data
from mottrack.scoring.retrieval import rank1
from mottrack_plugins.odesa.trainers import odesa


@dataclass(frozen=True)
class Footage:
    folder: str
    name: str
    gap_frames: int
    classes: tuple[str, ...] = ()
    detections: str | None = None

    def open(self, data: Path) -> tuple[Sequence, BoxTable]:
        (sequence,) = open_data(data / self.folder, sequences=[self.name])
        truth = sequence.scored_truth()
        if self.classes:
            labels = [label for label, name in sequence.class_names.items() if name.lower() in self.classes]
            truth = sequence.truth().select(np.isin(sequence.truth().labels, labels))
        return sequence, truth.select(truth.extra["visibility"] > 0.5) if "MOT17" in self.name else truth


GUIDING = (
    Footage("MOT15/train", "PETS09-S2L1", 7),
    Footage("MOT15/train", "TUD-Stadtmitte", 6),
    Footage("MOT17/train", "MOT17-11-FRCNN", 15),
    Footage("KITTI/clip", "0002", 5, ("car", "van"), "detections/KITTI-clip-rrc"),
)
HELD_OUT = (Footage("MOT15/train", "TUD-Campus", 6), Footage("MOT15/train", "KITTI-17", 5))


def embedded(data: Path, footage: Footage, specs: list[str], every_frame: bool) -> tuple[BoxTable, list[np.ndarray]]:
    sequence, truth = footage.open(data)
    truth = truth if every_frame else truth.select(truth.frames % footage.gap_frames == 0)
    return truth, embed_boxes(sequence, truth, specs)


def rank1_percent(truth: BoxTable, vectors: np.ndarray, gap_frames: int) -> float:
    """Pooled over every starting frame that has boxes."""
    counts = np.zeros(2)
    for first in range(gap_frames):
        later = take_frames(truth, range(first, truth.length))[0]
        counts += rank1(later, vectors[truth.offsets[first] :], gap_frames)
    return 100 * counts[0] / counts[1]


def adapted_model(data: Path, footage: Footage, folder: Path, schedule: str) -> Path:
    path = folder / f"{footage.name}.safetensors"
    if not path.exists():
        detections = data / footage.detections if footage.detections else None
        odesa(
            adapt=str(data / footage.folder), sequences=footage.name, detections=detections, out=path, schedule=schedule
        )  # type: ignore[arg-type]
    return path


def table(columns: list[str], rows: dict[str, list[float]]) -> Iterator[str]:
    yield f"| | {' | '.join(columns)} |"
    yield "|---|" + "--:|" * len(columns)
    for name, values in rows.items():
        yield f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("specs", nargs=-1)
@click.option(
    "--adapt", type=Path, help="Also score plus adapted on each sequence. Its models are kept in this folder."
)
@click.option("--schedule", type=click.Choice(["full", "quick"]), default="quick", help="For --adapt.")
@click.option("--every-frame", is_flag=True, help="Start from every frame, not every n-th: more trials, less noise.")
def main(data: Path, specs: tuple[str, ...], adapt: Path | None, schedule: str, every_frame: bool) -> None:
    rows: dict[str, list[float]] = {}
    for footage in GUIDING + HELD_OUT:
        named = {spec: spec for spec in specs}
        if adapt:
            named["adapted"] = f"odesa:weights={adapted_model(data, footage, adapt, schedule)}"
        truth, embeddings = embedded(data, footage, list(named.values()), every_frame)
        for name, vectors in zip(named, embeddings, strict=True):
            rows.setdefault(name, []).append(rank1_percent(truth, vectors, footage.gap_frames))
    columns = [footage.name for footage in GUIDING + HELD_OUT]
    columns.insert(len(GUIDING), "Mean")
    for values in rows.values():
        values.insert(len(GUIDING), float(np.mean(values[: len(GUIDING)])))
    print(*table(columns, rows), sep="\n")


if __name__ == "__main__":
    main()
