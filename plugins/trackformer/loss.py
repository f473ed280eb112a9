"""The set prediction loss, with track queries bound to their identities."""

from typing import NamedTuple

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert, generalized_box_iou, generalized_box_iou_loss, sigmoid_focal_loss

from mottrack_plugins.trackformer.network import Decoded, TrackingNetwork

CLASS_WEIGHT, L1_WEIGHT, GIOU_WEIGHT = 2.0, 5.0, 2.0
FALSE_TRACK = -1  # the identity of a track query that follows nothing
_ALPHA, _GAMMA = 0.25, 2.0  # of the focal loss


class Objects(NamedTuple):
    """A frame's labels: boxes (N, 4) as in `Decoded`, class indices (N,), and identities (N,) from 0."""

    boxes: Tensor
    classes: Tensor
    ids: Tensor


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
