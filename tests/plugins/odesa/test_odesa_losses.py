from functools import partial

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from mottrack_plugins.odesa.losses import TripletLoss, contrastive_loss, guard_collapse, halves_loss


def unit_pairs(seed, count=12):
    random = np.random.default_rng(seed)
    anchors = random.normal(size=(count, 6))
    both = np.stack([anchors, anchors + 0.4 * random.normal(size=anchors.shape)])
    return both / np.linalg.norm(both, axis=2, keepdims=True)


def by_the_equations(anchors, positives, mining, exponent, k):
    aa, pp, ap = cdist(anchors, anchors), cdist(positives, positives), cdist(anchors, positives)
    count = len(anchors)

    def others(i):
        return [j for j in range(count) if j != i]

    def near(i):
        searched = (aa, pp, ap, ap.T) if mining == "all" else (aa, pp)
        return {j for matrix in searched for j in sorted(others(i), key=matrix[i].__getitem__)[:k]}

    total = 0
    for i in range(count):
        mined = {"anchors": [aa], "across": [ap, ap.T], "all": [aa, pp, ap, ap.T]}[mining]
        total += max(0, 1 + ap[i, i] - min(matrix[i, j] for matrix in mined for j in others(i))) ** exponent
        neighbours = [j for j in others(i) if j in near(i) or (mining == "all" and i in near(j))]
        total += np.sqrt(sum((aa[i, j] - pp[i, j]) ** 2 for j in neighbours))
    return total / count


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", [("anchors", 1, 3), ("across", 1, 0), ("all", 2, 2), ("anchors", 1, 50)])
def test_triplet_loss_follows_the_equations(seed, settings):
    pairs = unit_pairs(seed)
    loss = TripletLoss(*settings)(*torch.from_numpy(pairs))
    assert loss.item() == pytest.approx(by_the_equations(*pairs, *settings), abs=1e-4)


def test_a_point_found_twice_is_not_its_own_negative():
    vectors = torch.eye(3)[[0, 0, 1, 2]].requires_grad_()
    loss = TripletLoss(neighbours=0)(vectors, vectors)
    assert loss.item() == 0
    TripletLoss()(vectors, vectors).backward()
    assert vectors.grad.isfinite().all()


def test_contrastive_loss_counts_only_known_negatives():
    pairs = unit_pairs(0, count=5)
    different = np.triu(np.random.default_rng(1).random((5, 5)) < 0.6, 1)
    different |= different.T
    expected = []
    for side, i in np.ndindex(2, 5):
        rivals = np.vstack([pairs[1 - side, i], *pairs[:, different[i]]])
        logits = rivals @ pairs[side, i] / 0.2
        expected.append(logsumexp(logits) - logits[0])
    loss = contrastive_loss(*torch.from_numpy(pairs), torch.from_numpy(different), lambda cosines: cosines / 0.2)
    assert loss.item() == pytest.approx(np.mean(expected))


def test_crowded_vectors_are_spread_out_where_the_triplet_loss_would_merge_them():
    def spread_after_training(loss):
        torch.manual_seed(0)
        scale = torch.tensor(0.05, requires_grad=True)
        optimizer = torch.optim.SGD([scale], 0.002)
        for _ in range(60):
            views = torch.randn(64, 32) + 0.8 * torch.randn(2, 64, 32)
            optimizer.zero_grad()
            loss(*torch.nn.functional.normalize(torch.eye(32)[0] + scale * views, dim=2)).backward()
            optimizer.step()
        return scale.abs().item()

    assert spread_after_training(TripletLoss()) < 0.02
    assert spread_after_training(partial(guard_collapse, TripletLoss())) > 0.06


def test_the_guard_leaves_a_healthy_batch_alone():
    pairs = torch.nn.functional.normalize(torch.randn(2, 64, 32, generator=torch.Generator().manual_seed(0)), dim=2)
    assert guard_collapse(TripletLoss(), *pairs) == TripletLoss()(*pairs)


def test_histograms_are_judged_by_ratios_of_distances_and_features_by_cosines():
    histograms, features = unit_pairs(0), unit_pairs(1)
    flat = histograms.reshape(24, -1)
    odds = (cdist(flat, flat, "cosine") + 1e-3) ** -8 * (1 - np.eye(24))
    by_ratio = -np.log(odds[np.arange(24), np.roll(np.arange(24), 12)] / odds.sum(axis=1)).mean()
    found = halves_loss(6, *torch.from_numpy(np.concatenate([0.3 * histograms, 2 * features], axis=2)))
    assert found.item() == pytest.approx(by_ratio + contrastive_loss(*torch.from_numpy(features)).item())
