from pathlib import Path
from typing import Any

import click

from mottrack.cli.options import device_option, fps_option, plugin_option, sequences_option, split_option


@click.command("inspect")
@click.argument("data")
@click.option(
    "--embedder",
    "embedders",
    multiple=True,
    metavar="SPEC",
    help="Repeatable.  [default: odesa:weights=plus, odesa, histogram]",
)
@click.option(
    "--detections",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="For data without labels.  [default: its own]",
)
@click.option("--detector", metavar="SPEC", help="A detector to run in place of reading detections.")
@sequences_option
@split_option
@click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="NAME",
    help="Take all boxes of these classes, as one class. Repeatable.  [default: the scored boxes, by class]",
)
@click.option(
    "--min-visibility", default=0.5, show_default=True, help="Keep boxes more visible than this; 0 keeps all."
)
@click.option(
    "--gap",
    "gaps_seconds",
    multiple=True,
    type=float,
    metavar="SECONDS",
    help="A time gap for rank-1. Repeatable.  [default: 0.1 to 4]",
)
@click.option("--max-boxes", default=10_000, show_default=True, help="Boxes of a sequence and class that form pairs.")
@click.option("--samples", default=12, show_default=True, help="Boxes for the maps and the timing; 0 leaves those out.")
@click.option("--seed", default=0, show_default=True, help="For the samples, the noise and the t-SNE map.")
@fps_option
@device_option
@plugin_option
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="FOLDER", help="Write the plots, JSON and Markdown here."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the tables.")
def command(as_json: bool, **options: Any) -> None:
    """Compare embedders by themselves, on labelled boxes or on sure tracklets of detections."""
    from mottrack.pipeline.inspect import inspect

    inspection = inspect(**options)
    if as_json:
        click.echo(inspection.to_json())
        return
    inspection.print()
    out = options["out"]
    click.echo(f"Tables and plots: {out / 'inspection.md'}" if out else "Add --out FOLDER for the plots.", err=True)
