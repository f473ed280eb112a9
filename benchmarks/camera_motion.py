"""Camera motion beside boxmot's and Roboflow's: time per frame, and what each one's warps do for `botsort`.

    python benchmarks/camera_motion.py DATA/MOT17/train/MOT17-11-FRCNN --peers PYTHON [--frames N]

All estimators take turns on each frame in one process, on one thread. Decoding is not timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def estimators(with_peers):
    """By name, functions from an RGB picture, its BGR copy and its boxes to a warp."""
    from mottrack.pipeline.camera import CameraMotion

    def ours(method):
        motion = CameraMotion(method)
        return lambda rgb, bgr, boxes: motion.update(rgb).behind(boxes, np.ones(len(boxes)))

    def theirs(estimate):
        return lambda rgb, bgr, boxes: estimate(bgr, boxes)

    found = {"mottrack flow": ours("flow"), "mottrack ecc": ours("ecc")}
    if with_peers:
        from boxmot.motion.cmc import create_cmc
        from trackers.utils.cmc import CMC

        found["boxmot sof"] = theirs(create_cmc("sof").apply)
        found["boxmot ecc"] = theirs(create_cmc("ecc").apply)
        found["trackers flow"] = theirs(CMC().estimate)
    return found


def estimate_all(video, folder, with_peers):
    """Runs in the peers' environment, where of mottrack only the camera module is imported."""
    import cv2

    runners = estimators(with_peers)
    cv2.setNumThreads(1)
    capture = cv2.VideoCapture(video, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    detections = np.load(folder / "boxes.npz")
    warps, seconds = {name: [] for name in runners}, dict.fromkeys(runners, 0.0)
    for boxes in np.split(detections["boxes"].astype(np.float32), detections["offsets"][1:-1]):
        bgr = capture.read()[1]
        rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        for name, run in runners.items():
            start = time.process_time()
            warps[name].append(np.array(run(rgb, bgr, boxes), float)[:2])
            seconds[name] += time.process_time() - start
    np.savez(folder / "warps.npz", **warps)
    np.savez(folder / "seconds.npz", **seconds)


def botsort_scores(sequence, warps):
    from mottrack.engine.sequence import track_sequence
    from mottrack.pipeline.camera import chain_warps
    from mottrack.plugin.trackers import create_tracker
    from mottrack.scoring.metrics import score_sequence, summary

    warps = chain_warps(warps, sequence.source_frames)
    tracks = track_sequence(create_tracker("botsort", fps=sequence.fps), sequence.public(), warps=warps)
    (counts,) = score_sequence(sequence, tracks).values()
    return summary(counts)


def main():
    from mottrack.plugin.datasets import open_data

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sequence", help="A sequence folder with a video, labels and public detections.")
    parser.add_argument("--peers", metavar="PYTHON", help="An interpreter that has boxmot and trackers.")
    parser.add_argument("--frames", type=int, help="Use only the first N frames.")
    parser.add_argument("--strides", type=int, nargs="+", default=[1, 3, 6], help="Frame strides to track at.")
    options = parser.parse_args()
    (sequence,) = open_data(options.sequence)
    video = sequence.pictures.path
    sequence = sequence.window(range(min(options.frames or sequence.length, sequence.length)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "boxes.npz", boxes=sequence.public().boxes, offsets=sequence.public().offsets)
        offline = {"HF_HUB_OFFLINE": "1", "PIP_NO_INDEX": "1", "OMP_NUM_THREADS": "1"}
        environment = {**os.environ, **offline, "PYTHONPATH": str(Path(__file__).resolve().parents[1])}
        command = [options.peers or sys.executable, "-P", __file__, "--estimate", video, folder, options.peers or ""]
        subprocess.run(command, env=environment, check=True)
        warps, seconds = dict(np.load(folder / "warps.npz")), dict(np.load(folder / "seconds.npz"))
    warps = {"none": np.tile(np.eye(2, 3), (sequence.length, 1, 1)), **warps}
    print(f"{'':14}ms/frame", *(f"HOTA/IDSW, stride {stride}" for stride in options.strides), sep="  ")
    for name in warps:
        scores = (botsort_scores(sequence.strided(stride), warps[name]) for stride in options.strides)
        cells = (f"{score['HOTA']:13.2f} {score['IDSW']:5}" for score in scores)
        print(f"{name:14}{1000 * seconds.get(name, 0) / sequence.length:8.2f}", *cells, sep="  ")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--estimate"]:
        estimate_all(sys.argv[2], Path(sys.argv[3]), bool(sys.argv[4]))
    else:
        main()
