"""From pictures to embeddings: mottrack beside mmdet's inference_detector plus torchreid's FeatureExtractor.

    python benchmarks/detect_and_embed.py DATA/MOT15/train --sequences 'TUD-*' --osnet osnet_x0_25_market1501.pth

Both sides use the same weights, are loaded and warmed up first, and read the picture files while they are timed.
The baseline goes frame by frame. mottrack runs the stage that `compare` runs, into an empty cache. The boxes and
vectors of each then go through the same tracker.
"""

import argparse
import os
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import torch

from mottrack import Detections, create_tracker
from mottrack.data.opencv import load_cv2
from mottrack.data.sequence import Sequence
from mottrack.devices import resolve_device
from mottrack.engine.sequence import track_sequence
from mottrack.pipeline.extract import Inputs, Stage, extract
from mottrack.plugin.datasets import open_data
from mottrack.plugin.detectors import as_table
from mottrack.plugin.loader import Loader
from mottrack.plugin.spec import format_spec
from mottrack.scoring.metrics import combine, score_sequence, summary
from mottrack_plugins.detectors.mmdet_model import load_model


class FrameByFrame:
    def __init__(self, options, device):
        self.model = load_model(options.config, options.weights, device)
        self.person = list(self.model.dataset_meta["classes"]).index("person")
        self.min_score = options.min_score
        from torchreid.reid.utils import FeatureExtractor

        with redirect_stdout(StringIO()):
            self.extractor = FeatureExtractor("osnet_x0_25", options.osnet, device=device, verbose=False)

    def __call__(self, sequence):
        from mmdet.apis import inference_detector

        cv2, folder = load_cv2(), sequence.whole.pictures
        found, vectors = [], [np.zeros((0, 512), np.float32)]
        for frame in sequence.source_frames:
            bgr = cv2.imread(str(folder.path / folder.names[frame]))
            result = inference_detector(self.model, bgr).pred_instances
            people = result[(result.labels == self.person) & (result.scores >= self.min_score)].cpu().numpy()
            labels = np.full(len(people), sequence.scored_classes[0])
            found.append(Detections(people.bboxes, people.scores, labels))
            rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
            height, width = rgb.shape[:2]
            corners = people.bboxes.round().astype(int).clip(0, [width - 1, height - 1, width, height])
            if crops := [rgb[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)] for x1, y1, x2, y2 in corners]:
                vectors.append(torch.nn.functional.normalize(self.extractor(crops)).cpu().numpy())
        return as_table(found), np.concatenate(vectors)


class Mottrack:
    def __init__(self, options, device):
        given = {name: getattr(options, name) for name in ("config", "weights", "min_score")}
        detector = format_spec("mmdet", {"classes": "person", **given})
        self.stages = [Stage("detector", detector), Stage("embedder", format_spec("osnet", {"weights": options.osnet}))]
        self.loader, self.network_seconds = Loader(device=device), 0.0
        network = self.loader.load(self.loader.choose("detector", detector), Sequence("any", 1)).model.model
        untimed = network.predict

        def predict(*arguments, **keywords):
            start = time.perf_counter()
            result = untimed(*arguments, **keywords)
            self.network_seconds += time.perf_counter() - start
            return result

        network.predict = predict

    def __call__(self, sequence):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["MOTTRACK_CACHE"] = cache
            found = extract(Inputs.without_boxes(sequence), self.stages, self.loader)
            return found.detections, found.embeddings[self.stages[1].spec].load()


def hota(sequences, outputs, tracker):
    counts = []
    for sequence, (boxes, vectors) in zip(sequences, outputs, strict=True):
        tracks = track_sequence(create_tracker(tracker, fps=sequence.fps), boxes, embeddings=vectors)
        counts += score_sequence(sequence, tracks).values()
    return summary(combine(counts))["HOTA"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="Labelled sequences with folders of pictures.")
    parser.add_argument("--sequences", nargs="+", default=(), metavar="GLOB")
    parser.add_argument("--osnet", required=True, help="A checkpoint of OSNet x0.25.")
    parser.add_argument("--config", default="detr-r50")
    parser.add_argument("--weights", help="The detector's checkpoint, if not the published one.")
    parser.add_argument("--min-score", type=float, default=0.5)
    parser.add_argument("--trackers", nargs="+", default=["deepsort", "botsort"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--frames", type=int, help="Use only the first N frames of each sequence.")
    parser.add_argument("--repeats", type=int, default=3, help="The median time of so many passes is shown.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    device = resolve_device(options.device)
    sequences = open_data(options.data, sequences=options.sequences)
    sequences = [one.window(range(min(options.frames or one.length, one.length))) for one in sequences]
    frames = sum(sequence.length for sequence in sequences)
    print(torch.cuda.get_device_name(device) if "cuda" in device else device, f"torch {torch.__version__}", sep=", ")
    medians = []
    for side in (FrameByFrame(options, device), Mottrack(options, device)):
        side(sequences[0].window(range(1)))
        side.network_seconds, seconds = 0.0, []
        for _ in range(options.repeats):
            start = time.perf_counter()
            outputs = [side(sequence) for sequence in sequences]
            seconds.append(time.perf_counter() - start)
        medians.append(np.median(seconds))
        passes = ", ".join(f"{frames / one:.2f}" for one in seconds)
        scores = ", ".join(f"{tracker} {hota(sequences, outputs, tracker):.2f}" for tracker in options.trackers)
        boxes = sum(len(table) for table, _ in outputs)
        print(f"{type(side).__name__}: {frames / medians[-1]:.2f} frames/s ({passes}), {boxes} boxes, HOTA {scores}")
    print(f"{frames} frames; mottrack is {medians[0] / medians[1]:.2f} times as fast.")
    if device == "cpu":  # a GPU works on after the call returns
        print(f"Outside the detector's network: {1 - side.network_seconds / sum(seconds):.1%} of mottrack's time.")


if __name__ == "__main__":
    main()
