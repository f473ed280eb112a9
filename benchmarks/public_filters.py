"""How much of each public detector's quality survives a public filter, on MOT17 val-half.

    python benchmarks/public_filters.py DATA [--tracker bytetrack]

The tracker always reads the same YOLOX boxes. Only the public boxes that gate its births differ, so a filter that
tests the public detector keeps DPM, FRCNN and SDP apart, and a lenient one brings them all up to the private score.
"""

import argparse
import tempfile
from pathlib import Path

import mottrack

DETECTORS = ("DPM", "FRCNN", "SDP")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, metavar="DATA", help="holds MOT17/train and detections/MOT17-yolox")
    parser.add_argument("--tracker", default="bytetrack")
    arguments = parser.parse_args()
    rows = {}
    with tempfile.TemporaryDirectory() as boxes:
        for detector in DETECTORS:
            for file in (arguments.root / "detections/MOT17-yolox").glob("*.txt"):
                Path(boxes, file.name.replace("FRCNN", detector)).write_bytes(file.read_bytes())
            board = mottrack.compare(
                arguments.root / "MOT17/train",
                sequences=f"*-{detector}",
                split="val-half",
                detections=boxes,
                trackers=arguments.tracker,
                public_filters=["none", "iou", "center"],
                camera="none",
                jobs=0,
            )
            rows |= {(row["public_filter"], detector): row for row in board}
    print(f"| Filter | Metric | {' | '.join(DETECTORS)} | Spread |\n|---|---|---|---|---|---|")
    for name in (None, "iou", "center"):
        for metric in ("HOTA", "MOTA", "IDF1"):
            values = [rows[name, detector][metric] for detector in DETECTORS]
            cells = " | ".join(f"{value:.1f}" for value in (*values, max(values) - min(values)))
            print(f"| {name or 'none'} | {metric} | {cells} |")
        if name:
            counts = [rows[name, detector]["counts"] for detector in DETECTORS]
            cells = " | ".join(f"{count['births_admitted']:,} / {count['births_refused']:,}" for count in counts)
            print(f"| {name} | births admitted / refused | {cells} | |")


if __name__ == "__main__":
    main()
