"""Scoring from files, beside stock TrackEval and the peers: CPU time on one thread, and peak memory.

    python benchmarks/scoring.py mot17 DATA/MOT17/train [--peers PYTHON]
    python benchmarks/scoring.py long DATA/MOT17/train [--times 10]     MOT17 FRCNN end to end, as one sequence
    python benchmarks/scoring.py many DATA/MOT17/train [--times 10]     the same frames as separate sequences
    python benchmarks/scoring.py crowd [--frames 3300] [--objects 200]  synthetic, the size of MOT20-05

On real data the results are mottrack's `bytetrack` on the FRCNN detections. Each scorer has a process of its own.
"Scoring" is the best of --repeats calls after the imports; "process" is a whole process that scores once.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def mottrack_scorer(fast):
    import mottrack

    return lambda truth, results, lengths: mottrack.score(truth, results, protocol="mot17", fast=fast)[0]["HOTA"]


def trackeval_scorer():
    import trackeval

    def score(truth, results, lengths):
        quiet = {"PRINT_CONFIG": False}
        off = ("PRINT_RESULTS", "TIME_PROGRESS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES")
        evaluator = trackeval.Evaluator({**quiet, **dict.fromkeys(off, False), "LOG_ON_ERROR": None})
        places = {"GT_FOLDER": str(truth), "TRACKERS_FOLDER": str(results.parent), "TRACKERS_TO_EVAL": [results.name]}
        layout = {"TRACKER_SUB_FOLDER": "", "SKIP_SPLIT_FOL": True, "SEQ_INFO": lengths}
        metrics = [trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(quiet), trackeval.metrics.Identity(quiet)]
        found, _ = evaluator.evaluate([trackeval.datasets.MotChallenge2DBox(quiet | places | layout)], metrics)
        return 100 * found["MotChallenge2DBox"][results.name]["COMBINED_SEQ"]["pedestrian"]["HOTA"]["HOTA"].mean()

    return score


def boxmot_scorer():
    from boxmot.engine.eval.motmetrics import run_motmetrics

    def score(truth, results, lengths):
        results = results.with_name("results-boxmot")
        options = argparse.Namespace(exp_dir=results, benchmark="MOT17", source=truth, split="train", classes=None)
        found = run_motmetrics(options, [truth / name for name in lengths], results, truth, seq_info=lengths)
        return next(iter(found.values()))["HOTA"]

    return score


def trackers_scorer():
    from trackers.eval import evaluate_mot_sequences

    metrics = ["CLEAR", "HOTA", "Identity"]
    return lambda truth, results, lengths: (
        100 * evaluate_mot_sequences(truth, results, metrics=metrics).aggregate.HOTA.HOTA
    )


SCORERS = {
    "TrackEval": trackeval_scorer,
    "mottrack": lambda: mottrack_scorer(fast=False),
    "mottrack --fast": lambda: mottrack_scorer(fast=True),
    "boxmot": boxmot_scorer,
    "trackers": trackers_scorer,
}
PEERS = ("boxmot", "trackers")


def cpu_seconds():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(name, folder, repeats):
    """Runs in the scorer's own process."""
    score, lengths = SCORERS[name](), json.loads((folder / "lengths.json").read_text())
    ends = [cpu_seconds()]
    with contextlib.redirect_stdout(io.StringIO()):
        for _ in range(repeats):
            hota = score(folder / "truth", folder / "results", lengths)
            ends.append(cpu_seconds())
    # ru_maxrss would start from the parent's size.
    peak = next(line.split()[1] for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(json.dumps([hota, min(np.diff(ends)), ends[1], int(peak) / 1024]))


def write_sequence(folder, name, length, truth, results):
    (folder / "truth" / name / "gt").mkdir(parents=True)
    (folder / "results").mkdir(exist_ok=True)
    (folder / "truth" / name / "seqinfo.ini").write_text(f"[Sequence]\nname={name}\nseqLength={length}\n")
    for path, rows in ((folder / "truth" / name / "gt/gt.txt", truth), (folder / "results" / f"{name}.txt", results)):
        if isinstance(rows, Path):
            shutil.copy(rows, path)
        else:
            np.savetxt(path, rows, "%.9g", ",")
    return {name: length}


def write_mot17(folder, data, case, times):
    from mottrack import create_tracker
    from mottrack.data.writing import write_tracks
    from mottrack.engine.sequence import track_sequence
    from mottrack.plugin.datasets import open_data

    parts = []
    for one in open_data(data, sequences="*-FRCNN"):
        write_tracks(
            folder / one.file_name, one, track_sequence(create_tracker("bytetrack", fps=one.fps), one.public())
        )
        parts.append((one.length, one.path / "gt/gt.txt", folder / one.file_name))
    lengths = {}
    if case != "long":
        for index, part in enumerate(parts * (times if case == "many" else 1)):
            lengths |= write_sequence(folder, f"MOT17-{index:02d}", *part)
        return lengths
    tables = [(length, *(np.loadtxt(file, delimiter=",") for file in files)) for length, *files in parts]
    start, joined = np.zeros((2, 2)), ([], [])  # the frame and id offsets of the truth and of the results
    for length, *both in tables * times:
        for side, rows in enumerate(both):
            joined[side].append(np.hstack([rows[:, :2] + start[side], rows[:, 2:]]))
            start[side] += length, rows[:, 1].max() + 1
    return write_sequence(folder, "MOT17-00", int(start[0, 0]), *map(np.vstack, joined))


def write_crowd(folder, length, objects):
    """Walkers who stay for 550 frames. The tracks miss a tenth of the boxes and change ids every 300 frames."""
    random = np.random.default_rng(0)
    frames, slots = (axis.ravel() for axis in np.mgrid[:length, :objects])
    lap, age = np.divmod(frames + slots * 550 // objects, 550)
    ids = lap * objects + slots
    ends = random.uniform(0, (1600, 980), (2, ids.max() + 1, 2))[:, ids]
    boxes = np.hstack([ends[0] + (ends[1] - ends[0]) * age[:, None] / 550, np.tile((45, 100), (len(ids), 1))]).round()
    ones = np.ones((len(ids), 3))
    truth = np.column_stack([frames + 1, ids + 1, boxes, ones])
    noisy = (boxes + random.normal(0, 3, boxes.shape)).round(2)
    results = np.column_stack([frames + 1, 2 * ids + age // 300, noisy, ones[:, 0], -ones])
    return write_sequence(folder, "MOT17-00", length, truth, results[random.random(len(ids)) > 0.1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=["mot17", "long", "many", "crowd", "measure"])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--peers", help="the Python that has boxmot and trackers")
    parser.add_argument("--only", nargs="+", choices=SCORERS, default=list(SCORERS))
    for name, default in (("times", 10), ("frames", 3300), ("objects", 200), ("repeats", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    repeats = options.repeats or (3 if options.case == "mot17" else 1)
    if options.case == "measure":
        return measure(options.only[0], options.data, repeats)
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "HF_HUB_OFFLINE", "PIP_NO_INDEX"), "1")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.case == "crowd":
            lengths = write_crowd(folder, options.frames, options.objects)
        else:
            lengths = write_mot17(folder, options.data, options.case, options.times)
        (folder / "lengths.json").write_text(json.dumps(lengths))
        (folder / "results-boxmot").mkdir()
        for file in (folder / "results").iterdir():  # boxmot takes only its own nine columns, with a class
            (folder / "results-boxmot" / file.name).write_text(file.read_text().replace(",-1,-1,-1\n", ",1,-1\n"))
        print(f"{len(lengths)} sequences, {sum(lengths.values()):,} frames")
        print(f"{'':16}{'HOTA':>12}{'scoring, s':>12}{'process, s':>12}{'peak, MiB':>12}")
        for name in (name for name in options.only if options.peers or name not in PEERS):
            python = options.peers if name in PEERS else sys.executable
            command = [python, __file__, "measure", scratch, "--only", name, "--repeats", str(repeats)]
            output = subprocess.run(command, env=os.environ | one_thread, stdout=subprocess.PIPE, check=True).stdout
            print(
                "{:16}{:12.6f}{:12.2f}{:12.2f}{:12.0f}".format(name, *json.loads(output.splitlines()[-1])), flush=True
            )


if __name__ == "__main__":
    main()
