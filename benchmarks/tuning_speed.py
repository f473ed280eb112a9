"""One tuning trial (track and score MOT17 FRCNN), beside Roboflow's ByteTrack and stock TrackEval.

    python benchmarks/tuning_speed.py DATA/MOT17/train --peers PYTHON [--trials 30]

CPU time on one thread, after imports and compilation. The peer is charged only for its `update` calls and for
TrackEval's evaluation, not for reading detections or writing results.
"""

import argparse
import contextlib
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

PEER = """
import sys, time
from pathlib import Path
import numpy as np, supervision
from trackers import ByteTrackTracker

seconds = 0.0
for file in Path(sys.argv[1]).glob("*.npz"):
    data, lines = dict(np.load(file)), []
    tracker = ByteTrackTracker(frame_rate=float(data["fps"]))
    for frame, (start, stop) in enumerate(zip(data["offsets"], data["offsets"][1:]), 1):
        detections = supervision.Detections(xyxy=data["boxes"][start:stop], confidence=data["scores"][start:stop])
        seconds -= time.process_time()
        tracked = tracker.update(detections)
        seconds += time.process_time()
        for id, (x1, y1, x2, y2) in zip(tracked.tracker_id, tracked.xyxy):
            lines += [f"{frame},{id},{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},1,-1,-1,-1\\n"] * int(id >= 0)
    file.with_suffix(".txt").write_text("".join(lines))
print(seconds)
"""


def peer_trial(python, data, sequences):
    from scoring import trackeval_scorer

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "results")
        folder.mkdir()
        for one in sequences:
            boxes = one.public()
            np.savez(folder / one.name, fps=one.fps, offsets=boxes.offsets, boxes=boxes.boxes, scores=boxes.scores)
        switches = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "HF_HUB_OFFLINE", "PIP_NO_INDEX"), "1")
        tracking = float(subprocess.check_output([python, "-c", PEER, folder], env=os.environ | switches))
        score = trackeval_scorer()
        start = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            hota = score(data, folder, {one.name: one.length for one in sequences})
        return tracking, time.process_time() - start, hota


def our_trials(sequences, trials):
    """The mean CPU seconds of a trial with the options that a search proposes, and of a proposal; the first HOTA."""
    from mottrack import Method
    from mottrack.pipeline.extract import Inputs
    from mottrack.pipeline.job import Job
    from mottrack.pipeline.search import Objective, proposer
    from mottrack.plugin.loader import Loader

    loader = Loader()
    jobs = [Job(loader, Method("bytetrack"), Inputs(one, one.public())) for one in sequences]
    objective = Objective([(job, [range(job.sequence.length)]) for job in jobs])
    propose = proposer(loader.choose("tracker", "bytetrack"), seed=0)
    history, times = [{"options": {}, "HOTA": objective({})}], []
    for _ in range(trials):
        start = time.process_time()
        options = propose(history)
        proposed = time.process_time()
        history.append({"options": options, "HOTA": objective(options)})
        times.append((time.process_time() - proposed, proposed - start))
    return *np.mean(times, axis=0), history[0]["HOTA"]


def main():
    from mottrack.plugin.datasets import open_data

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", help="the Python that has Roboflow's trackers")
    parser.add_argument("--trials", type=int, default=30)
    arguments = parser.parse_args()
    sequences = open_data(arguments.data, sequences="*-FRCNN", needs_pictures=False)
    trial, proposal, hota = our_trials(sequences, arguments.trials)
    print(f"mottrack: {trial:.3f} s a trial, and {proposal:.3f} s for Optuna to propose it (defaults: HOTA {hota:.2f})")
    if arguments.peers:
        tracking, scoring, hota = peer_trial(arguments.peers, arguments.data, sequences)
        print(f"Roboflow's ByteTrack {tracking:.2f} s + TrackEval {scoring:.2f} s (HOTA {hota:.2f})")
        total = tracking + scoring
        print(f"{total / trial:.0f} times faster; {total / (trial + proposal):.0f} times with the proposal")


if __name__ == "__main__":
    main()
