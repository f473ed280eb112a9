"""``mottrack detect``"""

from pathlib import Path
from typing import Any

import click

from mottrack.cli.options import device_option, plugin_option, sequences_option


@click.command("detect")
@click.argument("data")
@click.option("--detector", metavar="SPEC", help="The detector, such as mmdet:config=detr-r50.")
@click.option("--embedder", metavar="SPEC", help="Also write its vectors, as NAME.npy for --embedder files.")
@click.option("--detections", type=click.Path(path_type=Path), help="Embed these boxes, in place of a detector's.")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FOLDER", help="Where the files go.")
@click.option("--overwrite", is_flag=True, help="Replace files that are already there.")
@sequences_option
@device_option
@plugin_option
def command(**options: Any) -> None:
    """Run a detector and save its boxes, or an embedder and save its vectors, one file per sequence.

    The files are in the data's own format, and --detections reads them. The detector's output is cached, so it is not
    run again for compare, or for another min_score or classes.
    """
    from mottrack.pipeline.detect import export_detections

    for path, count in export_detections(**options).items():
        click.echo(f"Wrote {count} {'vectors' if path.suffix == '.npy' else 'boxes'} to {path}.")
