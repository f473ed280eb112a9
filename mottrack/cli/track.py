"""``mottrack track``"""

from functools import partial
from pathlib import Path
from typing import Any

import click

from mottrack.cli.options import class_map_option, device_option, fps_option, plugin_option, shift_option

_FILE = click.Path(path_type=Path)


@click.command("track")
@click.argument("source", required=False)
@click.option("--detector", metavar="SPEC", help="The detector, such as hf:classes=person.")
@click.option("--detections", type=_FILE, metavar="FILE", help="Read the boxes from a file instead.")
@click.option("--tracker", metavar="SPEC", help="The tracker.  [default: auto]")
@click.option("--embedder", metavar="SPEC", help="The appearance embedder, for trackers that use one.")
@click.option("--cost", metavar="SPEC", help="Replace the tracker's matching cost.")
@click.option(
    "--out",
    type=_FILE,
    default="tracks.txt",
    show_default=True,
    metavar="FILE",
    help="The tracks: MOT text, or by the name's ending .csv or .jsonl. With -, JSON lines on standard output.",
)
@click.option("--video", type=_FILE, metavar="FILE.mp4", help="Also write a video with boxes, ids and trails.")
@click.option(
    "--camera",
    type=click.Choice(["flow", "ecc", "none"]),
    default="flow",
    show_default=True,
    help="How to measure the camera's motion and find cuts.",
)
@click.option("--detect-every", type=click.IntRange(1), metavar="N", help="Run the detector on every N-th frame.")
@click.option(
    "--reconnect-seconds",
    type=click.FloatRange(0),
    metavar="S",
    help="How long to try to reach a live stream again after a break.  [default: 30]",
)
@click.option("--max-frames", type=click.IntRange(1), metavar="N", help="Stop after this many frames.")
@fps_option
@shift_option
@class_map_option
@device_option
@plugin_option
def command(**options: Any) -> None:
    """Track objects in a video, a folder of pictures, a camera or a stream.

    SOURCE is a file, a folder, a camera's number such as 0, an RTSP or HTTP address, or - for standard input.
    It can also be a file of detections, with no pictures. Ctrl-C stops, and leaves valid files.

    \b
        mottrack track street.mp4 --detector hf:classes=person --video tracked.mp4
        mottrack track frames/ --detections det.txt --tracker bytetrack --fps 25
        mottrack track rtsp://camera/live --detector onnx:weights=yolo.onnx --out -
    """
    from mottrack.pipeline.track import track

    summary = track(**{name: value for name, value in options.items() if value is not None})
    is_piped = str(options["out"]) == "-"
    say = partial(click.echo, err=is_piped)
    speed = summary.frames / summary.seconds
    say(f"Tracked {summary.frames} frames at {speed:.1f} a second, with ids up to {summary.highest_id}.")
    if summary.dropped:
        say(f"{summary.dropped} more were dropped to keep up, or lost in a break.")
    if unmeasured := summary.counts.get("identity_warps"):
        say(f"No camera motion could be measured in {unmeasured} of them.")
    if summary.class_names:
        say("Classes: " + ", ".join(f"{label} {name}" for label, name in summary.class_names.items()) + ".")
    if written := [str(path) for path in (None if is_piped else options["out"], options["video"]) if path]:
        say(f"Wrote {' and '.join(written)}.")
