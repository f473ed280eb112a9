"""Reading a file of synthetic detections in each format, beside a parser that checks nothing. CPU time.

python benchmarks/reader_speed.py
"""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from mottrack.data.reading import read_detections
from mottrack.data.sequence import Sequence

PER_FRAME = 20
LINES = {
    "MOT": ("", "{frame},-1,{x},{y},40.25,90.5,{score},-1,-1,-1"),
    "CSV with names": ("frame,x,y,w,h,score,class\n", "{frame},{x},{y},40.25,90.5,{score},car"),
    "KITTI": ("", "{index} -1 Car -1 -1 -10 {x} {y} 1900.25 1050.5 -1 -1 -1 -1000 -1000 -1000 -10 {score}"),
}


def seconds(function):
    times = []
    for _ in range(3):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def write_files(folder, count):
    """Each format's file, and how to parse it with no checks."""
    values = np.random.default_rng(0).uniform((0, 0, 0), (1800, 900, 1), (count, 3)).round(2).tolist()
    rows = [
        {"index": at // PER_FRAME, "frame": at // PER_FRAME + 1, "x": x, "y": y, "score": score}
        for at, (x, y, score) in enumerate(values)
    ]
    for name, (header, line) in LINES.items():
        path = folder / f"{name}.txt"
        path.write_text(header + "\n".join(line.format_map(row) for row in rows))
        columns = [at for at, cell in enumerate(line.replace(",", " ").split()) if cell.lower() != "car"]
        delimiter = "," if "," in line else None
        yield name, path, partial(np.loadtxt, path, delimiter=delimiter, skiprows=header.count("\n"), usecols=columns)
    path = folder / "coco.json"
    boxes = [
        {"image_id": r["frame"], "category_id": 1, "bbox": [r["x"], r["y"], 40, 90], "score": r["score"]} for r in rows
    ]
    path.write_text(json.dumps(boxes))
    yield "COCO results", path, lambda: json.loads(path.read_bytes())


def main():
    print("| Format | Boxes | mottrack, ms | `numpy.loadtxt` or `json.loads` alone, ms |\n|---|--:|--:|--:|")
    for count in (10_000, 500_000):
        with tempfile.TemporaryDirectory() as folder:
            for name, path, bare in write_files(Path(folder), count):
                sequence = Sequence(path.stem, count // PER_FRAME, 30, class_names={1: "car"})
                assert len(read_detections(path, sequence)) == count
                ours = seconds(partial(read_detections, path, sequence))
                print(f"| {name} | {count:,} | {1000 * ours:.0f} | {1000 * seconds(bare):.0f} |", flush=True)


if __name__ == "__main__":
    main()
