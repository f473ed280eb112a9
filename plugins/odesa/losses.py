"""Losses over a batch of matching pairs. `anchors` and `positives` are (B, E) unit vectors, and row i matches row i."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Mining = Literal["anchors", "across", "all"]

# Negatives this close are taken for the same point found twice, as in HardNet's and SOSNet's training code.
DUPLICATE_DISTANCE = 0.008
_CROWDED = 0.6  # the nearest other vector lies at about 1 in a healthy batch, and at 0.2 in a collapsed one
_FAR = 10.0  # beyond any distance between unit vectors


@dataclass(frozen=True)
class TripletLoss:
    """Hardest-in-batch triplet loss, plus second-order similarity. The defaults are ODESA's equations 1 to 3.

    Attributes:
        mining: Where the hardest negative is sought. ``anchors``: among the other anchors. ``across``: from the
            anchor to other positives and from the positive to other anchors. ``all``: in all four directions.
        exponent: Of the hinge.
        neighbours: How many nearest pairs the second-order term compares. 0 leaves it out.
    """

    mining: Mining = "anchors"
    exponent: float = 1
    neighbours: int = 8
    margin: float = 1

    def __call__(self, anchors: Tensor, positives: Tensor) -> Tensor:
        among_anchors, among_positives = distances(anchors, anchors), distances(positives, positives)
        across = distances(anchors, positives)
        itself = torch.eye(len(anchors), dtype=torch.bool, device=anchors.device)
        directions = torch.stack([among_anchors, among_positives, across, across.T])
        others = directions.masked_fill(itself | (directions < DUPLICATE_DISTANCE), _FAR)
        hardest = {"anchors": others[:1], "across": others[2:], "all": others}[self.mining].amin(dim=(0, 2))
        loss = (self.margin + across.diagonal() - hardest).relu().pow(self.exponent).mean()
        if not self.neighbours:
            return loss
        searched = others if self.mining == "all" else others[:2]
        nearest = searched.topk(min(self.neighbours, len(anchors) - 1), dim=2, largest=False).indices
        near = torch.zeros_like(searched, dtype=torch.bool).scatter_(2, nearest, True).any(dim=0)
        if self.mining == "all":
            near = near | near.T
        return loss + ((among_anchors - among_positives).square().mul(near).sum(dim=1) + 1e-6).sqrt().mean()


def distances(first: Tensor, second: Tensor) -> Tensor:
    """(B, B) Euclidean distances between unit vectors. The constant keeps the root's gradient finite."""
    return ((2 - 2 * first @ second.T).clamp_min(0) + 1e-6).sqrt()


def contrastive_loss(
    anchors: Tensor,
    positives: Tensor,
    different: Tensor | None = None,
    logits: Callable[[Tensor], Tensor] = lambda cosines: cosines / 0.1,
) -> Tensor:
    """Cross-entropy of finding each vector's partner among all the others (InfoNCE).

    Unlike the hardest negative alone, it bears pairs that cannot be matched, such as a hidden object.
    `different` (B, B) says which pairs are known to show different objects; by default all do.
    """
    count, device = len(anchors), anchors.device
    if different is None:
        different = ~torch.eye(count, dtype=torch.bool, device=device)
    vectors = torch.cat([anchors, positives])
    partners = torch.arange(2 * count, device=device).roll(count)
    rivals = different.repeat(2, 2).scatter_(1, partners[:, None], True)
    return functional.cross_entropy(logits(vectors @ vectors.T).masked_fill(~rivals, -torch.inf), partners)


def guard_collapse(loss: TripletLoss, anchors: Tensor, positives: Tensor) -> Tensor:
    """`loss`, or the contrastive loss for a batch whose vectors have begun to crowd together.

    While partners are further apart than hardest negatives, the triplet loss is lowest with all vectors alike, and a
    network that gets there never recovers.
    """
    nearest = distances(anchors.detach(), anchors.detach()).fill_diagonal_(_FAR).amin(dim=1)
    return torch.where(nearest.mean() < _CROWDED, contrastive_loss(anchors, positives), loss(anchors, positives))


def halves_loss(learned: int, anchors: Tensor, positives: Tensor, different: Tensor | None = None) -> Tensor:
    """The contrastive loss of the histograms plus that of the last `learned` values, so neither leans on the other."""

    def half(values: slice) -> tuple[Tensor, Tensor]:
        return functional.normalize(anchors[:, values]), functional.normalize(positives[:, values])

    def by_ratio(cosines: Tensor) -> Tensor:
        """Only ratios of distances count, since all histograms of grey look-alikes lie close together."""
        return -8 * ((1 - cosines).clamp_min(0) + 1e-3).log()

    loss = contrastive_loss(*half(slice(-learned)), different, by_ratio)
    return loss + contrastive_loss(*half(slice(-learned, None)), different)
