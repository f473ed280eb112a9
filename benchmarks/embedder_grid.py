"""Four embedders under two trackers, from pictures to scores, beside a frame-by-frame script over the same networks.

    python benchmarks/embedder_grid.py DATA --osnet osnet_x0_25_market1501.pth [--sequences "TUD-*"]

mottrack runs twice with no embedding or score cached; the first run also exports its networks to ONNX. The script is
a careful one: it decodes each picture once, runs each network once a frame for both trackers, and is lent mottrack's
trackers and scoring.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from whole_job import flags, time_command

TRACKERS = ("odesa", "deepsort")
BUNDLED = {"odesa": "paper", "hardnet:weights=bundled": "hardnet", "sosnet:weights=bundled": "sosnet"}


def plain_network(weights):
    import torch

    from mottrack_plugins.odesa.model_file import find_model, read_description
    from mottrack_plugins.odesa.networks import load_model

    path = find_model(weights)
    network, size = load_model(path).eval(), read_description(path).architecture.size

    def embed(picture, boxes):
        crops = [
            Image.fromarray(picture[y1:y2, x1:x2]).resize((size, size), Image.BILINEAR) for x1, y1, x2, y2 in boxes
        ]
        with torch.inference_mode():
            return network(torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2) / 255).numpy()

    return embed


def script(data, detections, pattern, osnet):
    import torch  # noqa: F401 - so that it takes all cores before embed_speed asks for one thread
    from embed_speed import feature_extractor

    from mottrack import create_tracker
    from mottrack.data.boxes import BoxTable
    from mottrack.data.reading import read_detections
    from mottrack.plugin.datasets import open_data
    from mottrack.scoring.metrics import score_sequence

    networks = [feature_extractor(str(osnet)), *map(plain_network, BUNDLED.values())]
    for sequence in open_data(data, sequences=pattern):
        table, limits = read_detections(detections, sequence), np.array(sequence.pictures.size * 2)
        runs = [[(create_tracker(name, fps=sequence.fps), []) for name in TRACKERS] for _ in networks]
        for frame, picture in enumerate(sequence.pictures):
            boxes, scores = table.boxes[table.rows(frame)], table.scores[table.rows(frame)]
            regions = np.clip(boxes.round(), [0, 0, 1, 1], limits - [1, 1, 0, 0]).astype(int)
            for embed, trackers in zip(networks, runs, strict=True):
                vectors = embed(picture, regions) if len(boxes) else None
                for tracker, found in trackers:
                    tracked = tracker.update(boxes, scores, embeddings=vectors)
                    found.append(np.column_stack([np.full(len(tracked.ids), frame), tracked.ids, tracked.boxes]))
        for rows in (np.vstack(found) for trackers in runs for _, found in trackers):
            score_sequence(sequence, BoxTable.from_rows(sequence.length, rows[:, 0], rows[:, 2:], ids=rows[:, 1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, metavar="DATA", help="holds MOT15/train and detections/MOT15-frcnn")
    parser.add_argument("--osnet", type=Path, required=True, help="weights of OSNet x0.25")
    parser.add_argument("--sequences", default="*")
    arguments = parser.parse_args()
    data, detections = arguments.root / "MOT15/train", arguments.root / "detections/MOT15-frcnn"
    grid = [*flags("tracker", TRACKERS), *flags("embedder", [f"osnet:weights={arguments.osnet}", *BUNDLED])]
    time_command("compare", "demo:sequences=1,frames=5", "--tracker=sort")  # compiles the kernels, if need be
    inputs = [data, "--detections", detections, "--sequences", arguments.sequences]
    ours = {}
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first run", "networks already exported"):
            ours[name] = time_command("compare", *inputs, *grid, "--no-controls", "--device=cpu", cache=cache)[:2]
            for kind in ("embeddings", "scores"):
                shutil.rmtree(Path(cache, kind))
    start, start_cpu = time.perf_counter(), time.process_time()
    script(data, detections, arguments.sequences, arguments.osnet)
    script_wall, script_cpu = time.perf_counter() - start, time.process_time() - start_cpu
    print(f"script: {script_wall:.1f} s ({script_cpu:.1f} s of CPU)")
    for name, (wall, cpu) in ours.items():
        print(
            f"mottrack, {name}: {wall:.1f} s, {script_wall / wall:.1f}x ({cpu:.1f} s of CPU, {script_cpu / cpu:.1f}x)"
        )


if __name__ == "__main__":
    main()
