"""`Pipeline.step`: its speed beside boxmot's BoT-SORT, its ids beside those of `compare`, and its memory.

    python benchmarks/pipeline_step.py speed|ids|memory DATA/MOT17/train/MOT17-11-FRCNN --osnet osnet_x0_25_msmt17.pth

`speed` needs the extra `boxmot`. The two take turns on each frame, on one thread, and decoding is not timed.
"""

import argparse
import os
import pickle
import tempfile
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path

os.environ.update(HF_HUB_OFFLINE="1", PIP_NO_INDEX="1", OMP_NUM_THREADS="1")

import numpy as np

import mottrack
from mottrack.data.opencv import load_cv2
from mottrack.data.reading import read_tracks

WARM_UP_FRAMES = 10


def frames_of(sequence):
    found = sequence.public()
    for frame, picture in enumerate(sequence.pictures):
        yield picture, found.boxes[found.rows(frame)], found.scores[found.rows(frame)]


def speed(sequence, options):
    import torch
    from boxmot import BotSort

    ours = mottrack.create_pipeline("botsort", embedder=options.embedder, fps=sequence.fps, device="cpu")
    theirs = BotSort(reid_weights=options.osnet, device="cpu", frame_rate=round(sequence.fps))
    torch.set_num_threads(1)
    load_cv2().setNumThreads(1)
    own, other, by_count = [], [], defaultdict(list)
    for frame, (picture, boxes, scores) in enumerate(islice(frames_of(sequence), options.frames)):
        bgr, rows = picture[..., ::-1].copy(), np.column_stack((boxes, scores, 0 * scores)).astype(np.float32)
        start = time.thread_time()  # the decoder has threads of its own
        ours.step(picture, boxes, scores)
        middle = time.thread_time()
        if frame < options.peer_frames:
            theirs.update(rows, bgr)
        if frame >= WARM_UP_FRAMES:
            by_count[len(boxes)].append(middle - start)
            if frame < options.peer_frames:
                own.append(middle - start)
                other.append(time.thread_time() - middle)
    print(f"{len(own)} frames: mottrack {1000 * np.mean(own):.1f} ms, boxmot {1000 * np.mean(other):.1f} ms", end=", ")
    print(f"{sum(other) / sum(own):.1f} times as fast")
    relative = np.concatenate([np.divide(times, np.median(times)) for times in by_count.values() if len(times) >= 10])
    print(f"{len(relative)} frames: the 99th percentile is {np.percentile(relative, 99):.2f} times the median")


def ids(sequence, options):
    with tempfile.TemporaryDirectory() as folder:
        trackers = ["auto", "botsort", "deepsort"]
        board = mottrack.compare(
            sequence.path, trackers=trackers, embedders=options.embedder, controls=False, out=folder
        )
        wanted = [read_tracks(Path(folder, row.tracks), sequence) for row in board]
    pipelines, wrong = [mottrack.create_pipeline(row) for row in board], np.zeros(len(wanted), int)
    for frame, given in enumerate(frames_of(sequence)):
        if frame == sequence.length // 2:
            pipelines = pickle.loads(pickle.dumps(pipelines))
        for index, (pipeline, tracks) in enumerate(zip(pipelines, wanted, strict=True)):
            tracked, rows = pipeline.step(*given), tracks.rows(frame)
            same_ids = np.array_equal(tracked.ids, tracks.ids[rows])
            wrong[index] += not (same_ids and np.allclose(tracked.boxes, tracks.boxes[rows], atol=0.01))
    for row, count in zip(board, wrong, strict=True):
        print(f"{row.tracker}: HOTA {row.HOTA:.2f}; {count} of {sequence.length} frames differ")


def memory(sequence, options):
    """The sequence's boxes over and over, on a tenth of the size of its first pictures, so that it ends soon."""
    pictures = [np.ascontiguousarray(picture[::10, ::10]) for picture in sequence.pictures.read(range(20))]
    pictures += pictures[::-1]
    found, pipeline = sequence.public(), mottrack.create_pipeline(embedder="histogram", fps=sequence.fps)
    for frame in range(100_001):
        rows = found.rows(frame % sequence.length)
        tracked = pipeline.step(pictures[frame % len(pictures)], found.boxes[rows] / 10, found.scores[rows])
        if frame in (1000, 10_000, 50_000, 100_000):
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            print(f"frame {frame:,}: {resident / 2**20:.1f} MiB, ids up to {tracked.ids.max(initial=0)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["speed", "ids", "memory"])
    parser.add_argument("sequence", help="A sequence folder with pictures and public detections.")
    parser.add_argument("--osnet", type=Path, help="Weights of OSNet x0.25.")
    parser.add_argument("--embedder", help="A SPEC, in place of OSNet.")
    parser.add_argument("--frames", type=int, help="For speed, use only the first N frames.")
    parser.add_argument("--peer-frames", type=int, default=150, help="boxmot runs on so many of them.")
    options = parser.parse_args()
    options.embedder = options.embedder or f"osnet:weights={options.osnet}"
    (sequence,) = mottrack.open_data(options.sequence)
    {"speed": speed, "ids": ids, "memory": memory}[options.measure](sequence, options)


if __name__ == "__main__":
    main()
