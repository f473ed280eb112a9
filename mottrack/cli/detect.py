"""``mottrack detect``"""

from pathlib import Path
from typing import Any

import click

from mottrack.cli.options import device_option, plugin_option, sequences_option


@click.command("detect")
@click.argument("data")
@click.option("--detector", required=True, metavar="SPEC", help="The detector, such as mmdet:config=detr-r50.")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="FOLDER", help="Where the files go.")
@click.option("--overwrite", is_flag=True, help="Replace files that are already there.")
@sequences_option
@device_option
@plugin_option
def command(**options: Any) -> None:
    """Run a detector and save its boxes, one file per sequence.

    The files are in the data's own format, and --detections reads them. The detector's output is cached, so it is not
    run again for compare, or for another min_score or classes.
    """
    from mottrack.pipeline.detect import export_detections

    for path, count in export_detections(**options).items():
        click.echo(f"Wrote {count} boxes to {path}.")
