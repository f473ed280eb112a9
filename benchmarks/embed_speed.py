"""From decoded pictures and boxes to vectors: `embed` beside torchreid's FeatureExtractor, on one CPU thread.

python benchmarks/embed_speed.py DATA/MOT15/train/PETS09-S2L1 --osnet osnet_x0_25_market1501.pth
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import resource
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import click
import numpy as np

from mottrack import create_embedder
from mottrack.data.sequence import Sequence
from mottrack.plugin.datasets import open_data
from mottrack.plugin.embedders import embed_frames

BASELINE = "torchreid FeatureExtractor, OSNet x0.25"
SPECS = ("odesa", "odesa:weights=plus", "hardnet:weights=bundled", "histogram")


def labelled_frames(sequence: Sequence, frames: range) -> Iterator[tuple[Any, Any]]:
    """Pictures with their labelled boxes in whole pixels, so that both sides cut the same regions."""
    assert sequence.pictures is not None
    truth = sequence.scored_truth()
    for frame, picture in zip(frames, sequence.pictures.read(frames), strict=True):
        boxes = np.clip(truth.boxes[truth.rows(frame)].round(), 0, sequence.pictures.size * 2).astype(int)
        if len(boxes := boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]):
            yield picture, boxes


def feature_extractor(weights: str) -> Callable[[Any, Any], Any]:
    with warnings.catch_warnings(action="ignore"):
        from torchreid.reid.utils import FeatureExtractor

    extractor = FeatureExtractor("osnet_x0_25", weights, device="cpu", verbose=False)
    return lambda picture, boxes: extractor([picture[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes]).numpy()


def side_by_side(sequence: Sequence, weights: str, specs: tuple[str, ...], count: int) -> None:
    contenders = {BASELINE: feature_extractor(weights)}
    contenders["osnet"] = create_embedder("osnet", weights=weights, device="cpu").embed
    contenders |= {spec: create_embedder(spec, device="cpu").embed for spec in specs}
    frames = list(labelled_frames(sequence, range(0, sequence.length, max(1, sequence.length // count))))
    for embed in contenders.values():
        embed(*frames[0])
    seconds: dict[str, float] = defaultdict(float)
    lowest_cosine = 1.0
    for frame in frames:  # taking turns, so that a busy machine slows all alike
        vectors = {}
        for name, embed in contenders.items():
            start = time.process_time()
            vectors[name] = embed(*frame)
            seconds[name] += time.process_time() - start
        cosines = (vectors["osnet"] * vectors[BASELINE]).sum(axis=1) / np.linalg.norm(vectors[BASELINE], axis=1)
        lowest_cosine = min(lowest_cosine, cosines.min())
    crops = sum(len(boxes) for _, boxes in frames)
    print(f"\n{sequence.name}: {crops} crops in {len(frames)} frames")
    for name, spent in seconds.items():
        print(f"{name:44}{1000 * spent / crops:7.2f} ms per crop{seconds[BASELINE] / spent:7.1f}x")
    print(f"Lowest cosine between osnet and the FeatureExtractor: {lowest_cosine:.5f}")


def streaming(sequence: Sequence, spec: str) -> None:
    """The whole sequence from its files: wall time with and without overlap, and peak memory along the way."""
    embedder = create_embedder(spec, device="cpu")
    frames = partial(labelled_frames, sequence, range(sequence.length))
    start = time.perf_counter()
    peaks = [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024 for _ in embed_frames([embedder], frames())]
    overlapped, start = time.perf_counter() - start, time.perf_counter()
    for frame in frames():
        embedder.embed(*frame)
    print(f"{spec}: embed_frames {overlapped:.1f} s, frame by frame {time.perf_counter() - start:.1f} s")
    print(
        f"Peak memory after each quarter of {len(peaks)} frames:", peaks[len(peaks) // 4 - 1 :: len(peaks) // 4], "MiB"
    )


@click.command(help=__doc__)
@click.argument("data")
@click.option("--osnet", "weights", required=True, type=click.Path(exists=True), help="Weights of OSNet x0.25.")
@click.option("--embedder", "specs", multiple=True, default=SPECS, show_default=True)
@click.option("--frames", default=60, show_default=True, help="About this many, evenly spaced.")
@click.option("--stream", is_flag=True, help="Time embed_frames over the whole sequence instead, decoding included.")
def main(data: str, weights: str, specs: tuple[str, ...], frames: int, stream: bool) -> None:
    for sequence in open_data(data):
        if stream:
            streaming(sequence, f"osnet:weights={weights}")
        else:
            side_by_side(sequence, weights, specs, frames)


if __name__ == "__main__":
    main()
