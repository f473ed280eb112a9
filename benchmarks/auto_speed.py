"""Frames a second of `auto` through `update`, in CPU time, on four real detection files.

    python benchmarks/auto_speed.py DATA

It uses only the documented API, so it runs under any release.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import mottrack

FILES = {
    "dancetrack0005, YOLOX": ("detections/DanceTrack-yolox/dancetrack0005.txt", 20),
    "MOT20-01, public": ("MOT20/train/MOT20-01/det/det.txt", 25),
    "MOT17-04, YOLOX": ("detections/MOT17-yolox/MOT17-04*.txt", 30),
    "MOT17-02, YOLOX": ("detections/MOT17-yolox/MOT17-02*.txt", 30),
}


def frames_of(file):
    rows = np.loadtxt(file, delimiter=",", usecols=range(7))
    frames = (rows[rows[:, 0] == frame] for frame in np.unique(rows[:, 0]))
    return [(np.hstack([it[:, 2:4], it[:, 2:4] + it[:, 4:6]]), it[:, 6].copy()) for it in frames]


def speed(frames, fps):
    tracker = mottrack.create_tracker("auto", fps=fps)
    start = time.process_time()
    for boxes, scores in frames:
        tracker.update(boxes, scores)
    return len(frames) / (time.process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    root = parser.parse_args().data
    for name, (pattern, fps) in FILES.items():
        frames = frames_of(min(root.glob(pattern)))
        print(f"| {name} | {max(speed(frames, fps) for _ in range(3)):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
