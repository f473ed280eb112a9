"""Table 4 of the ODESA paper: id switches when tracks are matched by appearance alone, for each embedder.

python benchmarks/odesa_table4.py DATA --embedder osnet:weights=osnet_x0_25_market1501.pth
"""

from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from mottrack import compare
from mottrack.data.reading import read_tracks
from mottrack.plugin.datasets import open_data
from mottrack.report.rows import Names
from mottrack.scoring.kitti_switches import devkit_switches

EMBEDDERS = ("odesa", "odesa:weights=plus", "hardnet:weights=bundled", "sosnet:weights=bundled", "histogram")
# The data, its sequences that have pictures, and their detections. MOT15's KITTI-17 is KITTI's 0017 again.
SETS = {
    "KITTI": ("KITTI/clip", (), "detections/KITTI-clip-rrc"),
    "MOT15": ("MOT15/train", ("TUD-*", "PETS09-*"), "detections/MOT15-frcnn"),
    "MOT17-11": ("MOT17/train", ("MOT17-11-FRCNN",), None),
}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--embedder", "more", multiple=True, metavar="SPEC", help="In addition to the bundled ones.")
@click.option("--set", "sets", multiple=True, type=click.Choice(list(SETS)), default=list(SETS))
@click.option("--tracker", default="odesa:preset=appearance", show_default=True)
def main(data: Path, more: tuple[str, ...], sets: tuple[str, ...], tracker: str) -> None:
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for title in sets:
        folder, globs, detections = SETS[title]
        sequences = open_data(data / folder, sequences=globs)
        with TemporaryDirectory() as scratch:
            out = Path(scratch) / "run"
            board = compare(
                data / folder,
                sequences=globs,
                detections=detections and data / detections,
                trackers=[tracker],
                embedders=[*EMBEDDERS, *more],
                out=out,
            )
            names = Names(board.rows)
            for row in board.rows:
                if row["error"]:
                    raise click.ClickException(row["error"])
                label = next(label for label, name in sequences[0].class_names.items() if name == row["class"])
                old = sum(devkit_switches(each, read_tracks(out / row["tracks"], each), label) for each in sequences)
                cells[names.embedder(row)][f"{title} {row['class']}"] = f"{old} / {row['IDSW']} / {row['HOTA']:.1f}"
    columns = list(next(iter(cells.values())))
    print("Switches by the old KITTI devkit / TrackEval's IDSW / HOTA\n")
    print(f"| Embedder | {' | '.join(columns)} |\n|:--|{'--:|' * len(columns)}")
    for name, row_cells in sorted(cells.items()):
        print(f"| {name} | {' | '.join(row_cells[column] for column in columns)} |")


if __name__ == "__main__":
    main()
