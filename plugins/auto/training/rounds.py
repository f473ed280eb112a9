"""Training in rounds. Each runs the networks so far on new clips, so that they learn from their own mistakes."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from mottrack import create_tracker
from mottrack_plugins.auto import post
from mottrack_plugins.auto.model import motion
from mottrack_plugins.auto.model.networks import MAX_BASES
from mottrack_plugins.auto.redrawing import BASES
from mottrack_plugins.auto.relinking import Joins
from mottrack_plugins.auto.simulation import Clip
from mottrack_plugins.auto.simulation.chance import Array, Chance
from mottrack_plugins.auto.tracker import LONGEST_GAP
from mottrack_plugins.auto.training import fitting
from mottrack_plugins.auto.training.examples import Examples, Run, recorder
from mottrack_plugins.auto.training.post_examples import join_examples, redraw_examples, with_swaps
from mottrack_plugins.auto.weights_file import Layers

log = logging.getLogger(__name__)

AllLayers = dict[str, Layers]
_BLUR = 0.3  # of an input's deviation


class Round(NamedTuple):
    """New clips are tracked, and then each network is fitted for so many steps.

    Attributes:
        rate: The first learning rate.
        memory: How many rounds' examples are fitted, this one's included.
        longest_gap: Untrained networks never give up on a track, so at first something else must.
    """

    clips: int
    steps: int
    rate: float
    memory: int
    longest_gap: float = LONGEST_GAP


class Design(NamedTuple):
    """A network's shape, and what it answers before it is trained."""

    inputs: int
    width: int
    first_answer: list[float]
    loss: fitting.Loss


def _plain_filter() -> tuple[list[float], list[float]]:
    """Answers that make constant velocity with fixed gains."""
    predict, correct = np.zeros((2, 4, MAX_BASES))
    predict[:, 0], correct[:, 0] = (1, 1, 0.2, 0.2), 0.3
    correct[:, motion.PLACE_BASES], correct[:, motion.PLACE_BASES + 1] = 1, 0.3
    return [*predict.flat, 0, 0, 0, 0, 2], [*correct.flat, 0, 0, 0, 0]


DESIGNS = {
    "predict": Design(76, 64, _plain_filter()[0], fitting.predict_loss),
    "glance": Design(87, 32, [0], fitting.match_loss),
    "judge": Design(97, 64, [0], fitting.match_loss),
    "correct": Design(80, 64, _plain_filter()[1], fitting.correct_loss),
    "assess": Design(67, 64, [0, -1], fitting.assess_loss),
    "join_glance": Design(90, 64, [0], fitting.match_loss),
    "join_judge": Design(93, 64, [0], fitting.match_loss),
    "redraw": Design(67, 64, [0] * (1 + 4 * BASES), fitting.redraw_loss),
}


def untrained(chance: Chance) -> AllLayers:
    def layers(design: Design) -> Layers:
        hidden = [chance.normal(0, size**-0.5, (size + 1, design.width)) for size in (design.inputs, design.width)]
        last = np.vstack([np.zeros((design.width, len(design.first_answer))), design.first_answer])
        return tuple(matrix.astype(np.float32) for matrix in (*hidden, last))

    return {name: layers(design) for name, design in DESIGNS.items()}


def tracker_examples(
    layers: AllLayers, clips: Iterable[Clip], plan: Round, chance: Chance
) -> Iterator[dict[str, Examples]]:
    tracker = recorder(layers, plan.longest_gap)
    return (Run(clip, tracker, chance).examples() for clip in clips)


def post_examples(
    layers: AllLayers, clips: Iterable[Clip], plan: Round, chance: Chance
) -> Iterator[dict[str, Examples]]:
    """`--post auto` follows any tracker, so some clips are tracked by others."""
    own = recorder(layers, LONGEST_GAP)
    for clip in clips:
        other = chance.one_of((None, "bytetrack", "ocsort"), (8, 1, 1))
        tracker: Any = create_tracker(other, fps=clip.fps) if other else own
        tracker.reset()
        tracks = tracker.track(clip.detections, clip.embeddings)
        if not (tracks.extra["rows"] >= 0).any():
            continue
        if chance.happens(0.2):
            tracks = with_swaps(tracks, chance)
        count, vectors = int(12 * len(clip.detections) ** 0.5), post.unit_vectors(clip.embeddings)
        trails = post.trails_of(tracks, clip.detections, post.hindsight_of(own, clip.detections, clip.embeddings))
        for _ in range(post.PASSES):
            joins = Joins(trails, vectors)
            yield join_examples(clip, joins, layers["join_glance"], count, chance)
            trails = joins.choose(layers["join_glance"], layers["join_judge"], post.MIN_JOIN)
        yield redraw_examples(clip, post.without_strays(trails), 2 * count, chance)


def _blur(inputs: Array, clips: list[Array], chance: Chance) -> None:
    """Add noise to the inputs that hardly vary within a clip, or a network would learn the clips by heart from them."""
    within = np.mean([clip.var(0) for clip in clips if len(clip)], axis=0)
    variance = inputs[::7].var(0) + 1e-9
    noise = _BLUR * np.sqrt(variance) * (1 - within / variance).clip(0) ** 2
    for column in np.flatnonzero(noise > 0.02 * np.sqrt(variance)):
        inputs[:, column] += (column > 0) * noise[column] * chance.standard_normal(len(inputs), np.float32)


def train_in_rounds(
    layers: AllLayers,
    rounds: Iterable[Round],
    collect: Callable[[AllLayers, Iterable[Clip], Round, Chance], Iterator[dict[str, Examples]]],
    clip_at: Callable[[int], Clip],
    chance: Chance,
) -> Iterator[AllLayers]:
    """The networks after each round."""
    pools: list[dict[str, list[Examples]]] = []
    for plan in rounds:
        torch.manual_seed(chance.integers(2**32))
        pools.append(defaultdict(list))
        del pools[: -plan.memory]
        for found in collect(layers, map(clip_at, chance.integers(2**62, size=plan.clips).tolist()), plan, chance):
            for name, examples in found.items():
                pools[-1][name].append(examples)
        layers = dict(layers)
        for name in list(pools[-1]):
            parts = [part for pool in pools for part in pool[name]]
            examples = {column: np.concatenate([it[column] for it in parts], dtype=np.float32) for column in parts[0]}
            if len(examples["inputs"]) > 1:
                _blur(examples["inputs"], [part["inputs"] for part in parts], chance)
                layers[name], loss = fitting.fit(layers[name], examples, DESIGNS[name].loss, plan.steps, plan.rate)
                log.debug("%s: loss %.3f on %d examples", name, loss, len(examples["inputs"]))
        yield layers
