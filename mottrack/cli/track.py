"""``mottrack track``"""

from pathlib import Path
from typing import Any

import click

from mottrack.cli.options import class_map_option, device_option, fps_option, plugin_option, shift_option

_FILE = click.Path(path_type=Path)


@click.command("track")
@click.argument("source")
@click.option("--detector", metavar="SPEC", help="The detector, such as hf:classes=person.")
@click.option("--detections", type=_FILE, metavar="FILE", help="Read the boxes from a file instead.")
@click.option("--tracker", metavar="SPEC", help="The tracker.  [default: auto]")
@click.option("--embedder", metavar="SPEC", help="The appearance embedder, for trackers that use one.")
@click.option("--cost", metavar="SPEC", help="Replace the tracker's matching cost.")
@click.option(
    "--out", type=_FILE, default="tracks.txt", show_default=True, metavar="FILE", help="The tracks, as MOT text."
)
@click.option("--video", type=_FILE, metavar="FILE.mp4", help="Also write a video with boxes, ids and trails.")
@click.option(
    "--camera",
    type=click.Choice(["flow", "ecc", "none"]),
    default="flow",
    show_default=True,
    help="How to estimate the camera's motion, for trackers that use it.",
)
@click.option("--max-frames", type=click.IntRange(1), metavar="N", help="Stop after this many frames.")
@fps_option
@shift_option
@class_map_option
@device_option
@plugin_option
def command(**options: Any) -> None:
    """Track objects in a video, a folder of pictures or a camera.

    SOURCE is a file, a folder, or a camera's number such as 0. Ctrl-C stops, and leaves valid files.

    \b
        mottrack track street.mp4 --detector hf:classes=person --video tracked.mp4
        mottrack track frames/ --detections det.txt --tracker bytetrack --fps 25
    """
    from mottrack.pipeline.track import track

    summary = track(**{name: value for name, value in options.items() if value is not None})
    written = " and ".join(str(options[name]) for name in ("out", "video") if options[name])
    speed = summary.frames / summary.seconds
    click.echo(f"Tracked {summary.frames} frames at {speed:.1f} a second, with ids up to {summary.highest_id}.")
    if unmeasured := summary.counts.get("identity_warps"):
        click.echo(f"No camera motion could be measured in {unmeasured} of them.")
    if summary.class_names:
        click.echo("Classes: " + ", ".join(f"{label} {name}" for label, name in summary.class_names.items()) + ".")
    click.echo(f"Wrote {written}.")
