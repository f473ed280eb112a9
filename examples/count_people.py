"""Count the people who cross a line in a video. Needs ``pip install ".[supervision]"``.

python examples/count_people.py street.mp4 onnx:weights=yolo11n.onnx,classes=person 960 0 960 1080
"""

import argparse

import supervision as sv

import mottrack
from mottrack.data.pictures import open_pictures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video")
    parser.add_argument("detector", help="A SPEC.")
    parser.add_argument("line", type=int, nargs=4, help="x1 y1 x2 y2")
    parser.add_argument("--plugin", action="append", default=[])
    options = parser.parse_args()

    pictures = open_pictures(options.video)
    pipeline = mottrack.create_pipeline(detector=options.detector, fps=pictures.fps, plugins=options.plugin)
    start, end = sv.Point(*options.line[:2]), sv.Point(*options.line[2:])
    line = sv.LineZone(start, end, triggering_anchors=[sv.Position.BOTTOM_CENTER])
    for seconds, picture in pictures.timed():
        tracked = pipeline.step(picture, time=seconds)
        line.trigger(mottrack.to_supervision(tracked))
    print(f"{line.in_count} in, {line.out_count} out")


if __name__ == "__main__":
    main()
