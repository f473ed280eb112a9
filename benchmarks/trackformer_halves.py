"""TrackFormer on second halves, against SORT on the same network's detections and against itself without tracks.

python benchmarks/trackformer_halves.py DATA/MOT15/train trackformer.safetensors
"""

from pathlib import Path
from typing import Any

import click

from mottrack import compare
from mottrack.plugin.spec import format_spec

METRICS = ("IDF1", "HOTA", "MOTA", "IDSW", "FP", "FN")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True))
@click.argument("weights", type=click.Path(exists=True, path_type=Path))
@click.option("--sequences", multiple=True, metavar="GLOB")
@click.option("--untrained", type=click.Path(exists=True, path_type=Path), help="Weights from --epochs 0, for SORT.")
def main(data: str, weights: Path, sequences: tuple[str, ...], untrained: Path | None) -> None:
    def network(file: Path = weights, **options: Any) -> str:
        return format_spec("trackformer", {"weights": file, "cache_features": True, **options})

    def sort_runs(name: str, file: Path, *scores: float) -> dict[str, dict[str, Any]]:
        return {f"SORT, {name} from {s}": {"trackers": "sort", "detector": network(file, min_score=s)} for s in scores}

    runs = {
        "TrackFormer": {"trackers": network()},
        **sort_runs("its detections", weights, 0.4, 0.7),
        "TrackFormer, IoU filter": {"trackers": network(), "public_filters": "iou"},
        "TrackFormer, centre filter": {"trackers": network(), "public_filters": "center"},
        "TrackFormer, track queries cut": {"trackers": network(track_queries=False)},
        **(sort_runs("untrained DETR's detections", untrained, 0.4, 0.7, 0.9) if untrained else {}),
    }
    click.echo(f"| | {' | '.join(METRICS)} | IDF1 of each sequence |")
    for title, options in runs.items():
        (row,) = compare(data, sequences=sequences, split="val-half", jobs=0, **options).rows
        if row["error"]:
            raise click.ClickException(row["error"])
        cells = (f"{round(row[metric], 1):g}" for metric in METRICS)
        each = ", ".join(f"{name} {scores['IDF1']:.1f}" for name, scores in row["sequences"].items())
        click.echo(f"| {title} | {' | '.join(cells)} | {each} |")


if __name__ == "__main__":
    main()
