"""Training on clips: the outputs of one frame become the track queries of the next, bound to their identities."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert, generalized_box_iou, generalized_box_iou_loss, sigmoid_focal_loss

from mottrack_plugins.odesa.loop import train
from mottrack_plugins.trackformer.clips import Clips, Objects, Shot
from mottrack_plugins.trackformer.network import Decoded, Queries, TrackingNetwork
from mottrack_plugins.trackformer.settings import Settings

CLASS_WEIGHT, L1_WEIGHT, GIOU_WEIGHT = 2.0, 5.0, 2.0
FALSE_TRACK = -1  # the identity of a track query that follows nothing
_ALPHA, _GAMMA = 0.25, 2.0  # of the focal loss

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


@torch.no_grad()
def assign(network: TrackingNetwork, decoded: Decoded, track_ids: Tensor, objects: Objects) -> Tensor:
    """(layers, Q) The object that each output must predict, or -1 for background.

    A track query gets the object of its identity, if that is still there. The Hungarian method shares the other
    objects among the object queries, in each layer anew.
    """
    tracks = len(track_ids)
    targets = torch.full(decoded.boxes.shape[:2], -1, device=track_ids.device)
    bound = track_ids[:, None] == objects.ids
    queries, followed = bound.nonzero(as_tuple=True)
    targets[:, queries] = followed
    new = (~bound.any(0)).nonzero()[:, 0]

    scores = network.probabilities(decoded.logits[:, tracks:])[..., objects.classes[new]]
    boxes, wanted = decoded.boxes[:, tracks:], objects.boxes[new]
    overlap = generalized_box_iou(corners(boxes).flatten(0, 1), corners(wanted)).view_as(scores)
    costs = (
        CLASS_WEIGHT * (-scores if network.softmax_scores else _focal_cost(scores))
        + L1_WEIGHT * (boxes[:, :, None] - wanted).abs().sum(-1)
        - GIOU_WEIGHT * overlap
    )
    for layer, cost in zip(targets, costs.nan_to_num().cpu().numpy(), strict=True):
        rows, columns = linear_sum_assignment(cost)
        layer[tracks + rows] = new[columns]
    return targets


def set_loss(
    network: TrackingNetwork, decoded: Decoded, targets: Tensor, objects: Objects, background_weight: float
) -> Tensor:
    """The loss per object, summed over the decoder's layers. `background_weight` applies to softmax scores."""
    found = targets >= 0
    background = len(network.architecture.classes)
    classes = torch.full_like(targets, background)
    classes[found] = objects.classes[targets[found]]
    if network.softmax_scores:
        weights = torch.where(found, 1.0, background_weight)
        # Ending a track is rare and matters as much as going on, so only object queries are weighted down.
        weights[:, : targets.shape[1] - network.architecture.config["num_queries"]] = 1.0
        class_loss = weights * functional.cross_entropy(decoded.logits.transpose(1, 2), classes, reduction="none")
    else:
        wanted_scores = functional.one_hot(classes, background + 1)[..., :-1].float()
        class_loss = sigmoid_focal_loss(decoded.logits, wanted_scores, _ALPHA, _GAMMA)
    boxes, wanted = decoded.boxes[found], objects.boxes[targets[found]]
    total = (
        CLASS_WEIGHT * class_loss.sum()
        + L1_WEIGHT * (boxes - wanted).abs().sum()
        + GIOU_WEIGHT * generalized_box_iou_loss(corners(boxes), corners(wanted), reduction="sum")
    )
    return total / max(1, len(objects.ids))


def corners(boxes: Tensor) -> Tensor:
    return box_convert(boxes, "cxcywh", "xyxy")


def _focal_cost(scores: Tensor) -> Tensor:
    """How much the focal loss changes when an output's target turns from background to this class."""
    scores = scores.clamp(1e-6, 1 - 1e-6)
    return (1 - _ALPHA) * scores**_GAMMA * (1 - scores).log() - _ALPHA * (1 - scores) ** _GAMMA * scores.log()
