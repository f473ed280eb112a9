"""How the time of `compare` changes with cores and with frames, and how long the warm demo takes.

    python benchmarks/scaling.py cores DATA/MOT17/train [--jobs 2]      all 21 sequences, six trackers, two dropouts
    python benchmarks/scaling.py frames DATA/MOT17/train [--times 10]   ByteTrack on copies of MOT17 FRCNN
    python benchmarks/scaling.py demo

But for the demo, every run starts with an empty cache. Times are whole commands.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from whole_job import TRACKERS, flags, time_command

from mottrack.plugin.datasets import open_data


def cores(arguments):
    grid = ["compare", arguments.data, *flags("tracker", TRACKERS), "--camera=none", "--dropout=0", "--dropout=0.1"]
    runs = {jobs: time_command(*grid, "--jobs", jobs) for jobs in (1, arguments.jobs)}
    for jobs, (wall, cpu, board) in runs.items():
        same = "identical" if board == runs[1][2] else "DIFFERENT"
        print(f"--jobs {jobs}: {wall:.1f} s ({cpu:.1f} s of CPU), {runs[1][0] / wall:.2f}x, leaderboard {same}")
    # Two threads of one core, or a busy machine, cannot double the speed of anything.
    alone, together = (time_busy_loops(count) for count in (1, arguments.jobs))
    print(f"Independent Python loops reach {arguments.jobs * alone / together:.2f}x on this machine.")


def time_busy_loops(count):
    start = time.perf_counter()
    for loop in [subprocess.Popen([sys.executable, "-c", "for i in range(50_000_000): i * i"]) for _ in range(count)]:
        loop.wait()
    return time.perf_counter() - start


def frames(arguments):
    sequences = open_data(arguments.data, sequences="*-FRCNN", needs_pictures=False)
    names = ("gt/gt.txt", "det/det.txt")
    parts = [(one.length, *(np.loadtxt(one.path / name, delimiter=",") for name in names)) for one in sequences]
    for joined, times in ((False, 1), (False, arguments.times), (True, 1), (True, arguments.times)):
        # Each copy's detections move a little, so that no score can come from the cache.
        copies = [
            (length, truth, boxes[:, :7] + 0.01 * copy * np.eye(7)[2])
            for copy in range(times)
            for length, truth, boxes in parts
        ]
        with tempfile.TemporaryDirectory() as scratch:
            for index, (length, *tables) in enumerate([join(copies)] if joined else copies):
                folder = Path(scratch, f"MOT17-{index:03d}")
                for name, table in zip(names, tables, strict=True):
                    (folder / name).parent.mkdir(parents=True)
                    np.savetxt(folder / name, table, "%.9g", ",")
                (folder / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={length}\nframeRate=30\n")
            wall, cpu, _ = time_command("compare", scratch, "--tracker=bytetrack", "--jobs=1")
        count, shape = sum(length for length, *_ in copies), "one sequence" if joined else f"{len(copies)} sequences"
        print(f"{count:,} frames in {shape}: {wall:.1f} s ({cpu:.1f} s of CPU)", flush=True)


def join(parts):
    frame, last_id, truths, detections = 0, 0, [], []
    for length, truth, boxes in parts:
        truths.append(np.hstack([truth[:, :2] + [frame, last_id], truth[:, 2:]]))
        detections.append(np.hstack([boxes[:, :1] + frame, boxes[:, 1:]]))
        frame, last_id = frame + length, last_id + truth[:, 1].max()
    return frame, np.vstack(truths), np.vstack(detections)


def demo(arguments):
    with tempfile.TemporaryDirectory() as scratch:
        seconds = []
        for _ in range(6):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "mottrack", "compare", "demo", "--out", scratch], check=True, capture_output=True
            )
            seconds.append(time.perf_counter() - start)
    print(f"warm demo: {np.median(seconds[1:]):.2f} s (median of five)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cases = {case.__name__: case for case in (cores, frames, demo)}
    parser.add_argument("case", choices=cases)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--times", type=int, default=10)
    arguments = parser.parse_args()
    time_command("compare", "demo:sequences=1,frames=5", "--tracker=sort")  # compiles the kernels, if need be
    cases[arguments.case](arguments)


if __name__ == "__main__":
    main()
