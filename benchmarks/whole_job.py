"""Six trackers on MOT17 FRCNN, from det.txt to scores, beside boxmot's Python trackers and stock TrackEval.

    python benchmarks/whole_job.py DATA/MOT17/train --peers PYTHON [--sequences "*-09-FRCNN"]

Start-up counts on both sides, and neither estimates camera motion. mottrack starts with an empty cache, and with its
kernels compiled. It also writes its report. The peers run as a plain script does, on one core.
"""

import argparse
import contextlib
import io
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scoring import trackeval_scorer
from tracker_matchups import matchups
from tracker_peers import Clip, PeerProcess, add_peer_options, tracks_of

from mottrack.data.writing import mot_lines
from mottrack.plugin.datasets import open_data

TRACKERS = ("bytetrack", "ocsort", "botsort", "deepocsort", "hybridsort", "boosttrack")


def time_command(*arguments, cache=None):
    """The wall and CPU seconds of a mottrack command (by default on an empty cache), and its leaderboard."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "mottrack", *map(str, arguments), "--out", f"{scratch}/out"]
        cpu, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        done = subprocess.run(
            command, env=os.environ | {"MOTTRACK_CACHE": cache or scratch}, capture_output=True, text=True
        )
        wall = time.perf_counter() - start
        if done.returncode:
            sys.exit(done.stderr)
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
        return wall, cpu, Path(scratch, "out/leaderboard.json").read_text()


def flags(name, values):
    return [f"--{name}={value}" for value in values]


def peer_job(arguments):
    sequences = open_data(arguments.data, sequences=arguments.sequences, needs_pictures=False)
    peers = {matchup.tracker: matchup.peer for matchup in matchups() if matchup.peer.library == "boxmot"}
    start = time.perf_counter()
    process, score = PeerProcess(arguments.peers, arguments.install), trackeval_scorer()
    with tempfile.TemporaryDirectory() as scratch:
        for name in TRACKERS:
            folder = Path(scratch, name)
            folder.mkdir()
            for sequence in sequences:
                boxes = sequence.public()
                frames = process.call(tracks_of, peers[name], Clip(boxes.offsets, boxes.boxes, boxes.scores))
                numbers, rows = np.repeat(np.arange(len(frames)) + 1, list(map(len, frames))), np.vstack(frames)
                (folder / sequence.file_name).write_text(mot_lines(numbers, rows[:, 0], rows[:, 1:], 1.0))
            with contextlib.redirect_stdout(io.StringIO()):
                hota = score(arguments.data, folder, {sequence.name: sequence.length for sequence in sequences})
            print(f"  boxmot {name}: HOTA {hota:.2f}, {time.perf_counter() - start:.1f} s so far", flush=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sequences", default="*-FRCNN")
    add_peer_options(parser)
    arguments = parser.parse_args()
    grid = [*flags("tracker", TRACKERS), "--camera=none"]
    time_command("compare", "demo:sequences=1,frames=5", *grid)  # compiles the kernels, if that is still to do
    walls = {}
    for name, jobs in (("mottrack", []), ("mottrack --jobs 1", ["--jobs=1"])):
        walls[name], cpu, _ = time_command("compare", arguments.data, "--sequences", arguments.sequences, *grid, *jobs)
        print(f"{name}: {walls[name]:.1f} s ({cpu:.1f} s of CPU)", flush=True)
    if arguments.peers:
        peer = peer_job(arguments)
        print(
            f"boxmot + TrackEval: {peer:.1f} s:",
            ", ".join(f"{peer / wall:.1f}x {name}" for name, wall in walls.items()),
        )


if __name__ == "__main__":
    main()
