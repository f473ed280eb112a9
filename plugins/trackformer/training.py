"""Training on clips: the outputs of one frame become the track queries of the next."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mottrack_plugins.odesa.loop import train
from mottrack_plugins.trackformer.clips import Clips, Shot
from mottrack_plugins.trackformer.loss import FALSE_TRACK, Objects, assign, set_loss
from mottrack_plugins.trackformer.network import Decoded, Queries, TrackingNetwork
from mottrack_plugins.trackformer.settings import Settings

_WEIGHT_DECAY = 1e-4
_MAX_GRADIENT_NORM = 0.1
_WARM_UP = 0.02  # of the run
# Deformable DETR's sampling positions learn as slowly as its backbone.
_SLOW_PARTS, _SLOW_RATE = ("backbone", "reference_points", "sampling_offsets"), 0.1


def fit(clips: Clips, seed: int, checkpoint: Path, identity: dict[str, Any]) -> None:
    """Train the network of `clips`. `identity` tells the checkpoint of this run from that of another."""
    network, settings = clips.network, clips.settings
    if settings.freeze_encoder:
        network.frozen_parts().requires_grad_(False)
    learning = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    slow = {name for name in learning if any(part in name for part in _SLOW_PARTS)}
    groups: list[dict[str, Any]] = [
        {"params": [parameter for name, parameter in learning.items() if name not in slow]},
        {"params": [learning[name] for name in sorted(slow)], "lr": _SLOW_RATE * settings.learning_rate},
    ]
    optimizer = torch.optim.AdamW(groups, settings.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)

    def clip_gradients(*_: Any) -> None:
        nn.utils.clip_grad_norm_(learning.values(), _MAX_GRADIENT_NORM)

    def next_loss() -> Tensor:
        return torch.stack([clip_loss(network, clips.draw(), settings) for _ in range(settings.batch_size)]).mean()

    optimizer.register_step_pre_hook(clip_gradients)
    frames = sum(truth.length for _, truth in clips.footage)
    train(
        nn.ParameterList(learning.values()),  # all that a checkpoint must hold
        next_loss,
        optimizer,
        steps=math.ceil(settings.epochs * frames / (settings.batch_size * (settings.clip_frames - 1))),
        seed=seed,
        checkpoint=checkpoint,
        settings=identity,
        schedule=partial(_rate_factor, drop=settings.rate_drop),
    )
    network.eval()


def clip_loss(network: TrackingNetwork, clip: Iterator[Shot], settings: Settings) -> Tensor:
    """The mean loss of all frames but the first, which only starts the tracks. No gradient flows through time."""
    with torch.no_grad():
        network.eval()
        previous, objects = next(clip)
        decoded = network.decode(previous, previous, network.no_tracks())
        targets = assign(network, decoded, objects.ids[:0], objects)
    network.train()
    losses = []
    for features, next_objects in clip:
        tracks, track_ids = next_tracks(network, decoded, targets[-1], objects, settings)
        decoded, objects = network.decode(features, previous, tracks), next_objects
        targets = assign(network, decoded, track_ids, objects)
        losses.append(set_loss(network, decoded, targets, objects, settings.background_weight))
        previous = features
    return torch.stack(losses).mean()


def next_tracks(
    network: TrackingNetwork, decoded: Decoded, targets: Tensor, objects: Objects, settings: Settings
) -> tuple[Queries, Tensor]:
    """The track queries that a frame hands on, and their identities. `targets` (Q,) is from `assign`.

    Dropping some teaches the object queries to start tracks. Adding outputs that found nothing teaches track
    queries to end; the confident ones are the likelier picks, since it is they that start false tracks.
    """
    found, spare = (targets >= 0).nonzero()[:, 0], (targets < 0).nonzero()[:, 0]
    kept = found[torch.rand(len(found)) >= settings.drop_tracks]
    count = min(len(spare), int((torch.rand(len(found)) < settings.false_tracks).sum()))
    confidence = network.probabilities(decoded.logits[-1, spare].detach()).amax(1).nan_to_num() + 1e-3
    false = spare[torch.multinomial(confidence, count)] if count else spare[:0]
    ids = torch.cat([objects.ids[targets[kept]], torch.full_like(false, FALSE_TRACK)])
    return decoded.queries().select(torch.cat([kept, false])), ids


def _rate_factor(done: float, drop: float | None) -> float:
    if drop is None:
        return min(1 - done, 0.1 + done / _WARM_UP)
    return 1.0 if done < drop else 0.1
