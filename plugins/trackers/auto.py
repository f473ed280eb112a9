"""`auto`: one configuration that adapts itself to the detector, the motion and the embedder. See docs/auto.md."""

import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from safetensors.numpy import load_file

from mottrack import Range
from mottrack.engine import Lifecycle, Memory, Motion, Network, Noise, Pairs, Recipe, Stage, Tracks, Values
from mottrack_plugins.trackers import options
from mottrack_plugins.trackers.auto_features import pair_features, track_features

WEIGHTS = Path(__file__).with_name("weights") / "auto.safetensors"

P = dict(meas=.04, pos=.025, vel=.002, smeas=.05, spos=.02, svel=.001, fv=.08, tau=4., stau=.15, shake=.6, adaptive=True, nf=1.7, gate=12., birth=.7, keep=2., sig=1, cd=.0, ng=1.5,bp=.3)


def auto_motion(fps: float) -> Motion:
    p = P
    step = 30 / fps
    def noise(scale, m, q, v, fv, tau):
        return Noise(m, q * step**0.5, v * step**1.5, 1.5 * m, fv * step**.75, scale, math.exp(-1 / (fps * tau)))
    axes = [noise(s, p["meas"], p["pos"], p["vel"], p["fv"], p["tau"]) for s in ("width", "height")]
    axes += [noise(s, p["smeas"], p["spos"], p["svel"], p["fv"] / 5, p["stau"]) for s in ("width", "height")]
    nf, ng = p["nf"], p["ng"]
    return Motion("width_height", tuple(axes), noise_factor=lambda box: np.exp(nf * (0.8 - box.reliability) + ng * (0.8 - box.gain)), camera=True, adaptive=p["adaptive"], shake_memory=math.exp(-1 / (fps * p["shake"])) if p["shake"] else 0)


def auto_recipe(same, real, fps, min_match=0.2, min_show=0.38, lost_seconds=2.5) -> Recipe:
    bp = P["bp"]
    gate, birth, keep = P["gate"], P["birth"], P["keep"]

    def plausible(pairs: Pairs) -> Values:
        ratio = pairs.detection.height / pairs.track.height
        return ((pairs.iou > 0.05) | (pairs.position_mahalanobis <= gate)) & (ratio > 0.4) & (ratio < 2.5)

    stage = Stage(lambda pairs: 1 / (1 + np.exp(same(pairs))), 1 - min_match, gate=plausible)
    bar = math.log(min_show / (1 - min_show))
    return Recipe(
        (stage,),
        auto_motion(fps),
        birth=lambda box: np.maximum(box.matched_iou, box.stronger_iou) < birth - bp * (1 - box.probability),
        lifecycle=Lifecycle(
            confirm=lambda track: track.hits >= 3,
            keep=lambda track: track.lost_at_most(lost_seconds) & (track.misses <= keep * track.hits),
            show=lambda track: real(track) > bar,
        ),
    )


def learned(tensors):
    a, b = (Network([tensors[f"{name}.{layer}"] for layer in range(3)]) for name in ("match", "show"))
    return (lambda pairs: a(*pair_features(pairs))), (lambda track: b(*track_features(track)))


def auto(fps: float) -> Recipe:
    return auto_recipe(*learned(load_file(WEIGHTS)), fps)
