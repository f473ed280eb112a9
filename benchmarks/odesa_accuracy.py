"""Embedders on people, footballers, fish and cars: rank-1 after 2 s, or HOTA under `auto` at a stride of 5.

python benchmarks/odesa_accuracy.py DATA odesa:weights=plus histogram osnet:weights=osnet_x0_25_msmt17.pth [--hota]
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

import mottrack


class Footage(NamedTuple):
    folder: str
    sequences: str = "*"
    detections: str | None = None
    classes: tuple[str, ...] = ()


GUIDING = {
    "SoccerNet": Footage("domains/SoccerNet"),
    "Larvae": Footage("domains/ZebrafishLarvae"),
    "Zebrafish": Footage("domains/Zebrafish-machine"),
    "MOT15": Footage("MOT15/train", detections="detections/MOT15-frcnn"),
    "MOT17-11": Footage("MOT17/train", "MOT17-11-FRCNN"),
}
HELD_OUT = {"KITTI cars": Footage("KITTI/clip", "0002", "detections/KITTI-clip-rrc", ("car", "van"))}


def rank1(data: Path, footage: Footage, specs: tuple[str, ...]) -> dict[str, float]:
    options = {"sequences": footage.sequences, "classes": footage.classes, "max_boxes": 2, "samples": 0}
    rows = mottrack.inspect(data / footage.folder, specs, gaps_seconds=[2], **options).rows
    return {row["embedder"]: row["rank1_every_frame"][0]["percent"] for row in rows}


def hota(data: Path, footage: Footage, specs: tuple[str, ...]) -> dict[str, float]:
    with TemporaryDirectory() as scratch:
        board = mottrack.compare(
            data / footage.folder,
            sequences=footage.sequences,
            detections=footage.detections and data / footage.detections,
            trackers="auto",
            embedders=specs,
            strides=5,
            out=Path(scratch) / "run",
        )
    rows = [row for row in board.rows if not footage.classes or row["class"] in footage.classes]
    return {row["embedder"] or f"control: {row['control']}": row["HOTA"] for row in rows}


def table(columns: list[str], rows: dict[str, list[float]]) -> Iterator[str]:
    yield f"| | {' | '.join(columns)} |"
    yield "|---|" + "--:|" * len(columns)
    for name, values in rows.items():
        yield f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("specs", nargs=-1, required=True)
@click.option("--hota", "tracks", is_flag=True, help="Track, with the controls, in place of rank-1.")
def main(data: Path, specs: tuple[str, ...], tracks: bool) -> None:
    rows: dict[str, list[float]] = defaultdict(list)
    for footage in (GUIDING | HELD_OUT).values():
        for name, value in (hota if tracks else rank1)(data, footage, specs).items():
            rows[name].append(value)
    for values in rows.values():
        values.insert(len(GUIDING), fmean(values[: len(GUIDING)]))
    print(*table([*GUIDING, "Mean", *HELD_OUT], rows), sep="\n")


if __name__ == "__main__":
    main()
