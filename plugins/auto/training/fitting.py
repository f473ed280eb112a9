"""Fits a perceptron to examples, and says what each of `auto`'s is to get right."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from mottrack_plugins.auto.model.motion import DEVIATION, DOUBT, ECHO, PLACE_BASES, REACH
from mottrack_plugins.auto.model.networks import MAX_BASES
from mottrack_plugins.auto.training.examples import Examples
from mottrack_plugins.auto.weights_file import Layers

Batch = Mapping[str, Tensor]
Loss = Callable[[Tensor, Batch], Tensor]

_BATCH = 512
_MISSED_BY_REACH = 0.01


def _surprise(error: Tensor, scale: Tensor) -> Tensor:
    """Student's t with three degrees of freedom, so that a swapped identity does not pull the fit."""
    return 2 * torch.log1p((error / scale) ** 2 / 3)


def _terms(outputs: Tensor, batch: Batch) -> Tensor:
    return outputs[:, : 4 * MAX_BASES].view(-1, 4, MAX_BASES) * batch["bases"]


def predict_loss(outputs: Tensor, batch: Batch) -> Tensor:
    terms, scale = _terms(outputs, batch), batch["scale"]
    guess, log_factor = terms[..., :ECHO].sum(2), outputs[:, DEVIATION : DEVIATION + 4].clamp(-4, 4)
    deviation, offset = scale * log_factor.exp(), batch["detected"] - guess - terms[..., ECHO]
    distance = offset.detach()[:, :2].norm(dim=1) / scale[:, :2].sum(1)
    beyond = (distance + 1e-3).log() - outputs[:, REACH]
    detected = (_surprise(offset, deviation) + log_factor).mean(1) + 5 * (beyond.relu() - _MISSED_BY_REACH * beyond)
    return (detected * batch["has_detected"]).mean() + _surprise(
        batch["truth"] - guess, deviation.detach() + 0.01
    ).mean()


def correct_loss(outputs: Tensor, batch: Batch) -> Tensor:
    terms, scale, log_factor = _terms(outputs, batch), batch["scale"], outputs[:, DOUBT : DOUBT + 4].clamp(-4, 4)
    place = _surprise(batch["truth"] - terms[..., :PLACE_BASES].sum(2), scale * log_factor.exp()) + log_factor
    step = _surprise(batch["step"] - terms[..., PLACE_BASES:].sum(2), 0.3 * scale).mean(1)
    return place.mean() + 0.5 * (step * batch["has_step"]).mean()


def match_loss(outputs: Tensor, batch: Batch) -> Tensor:
    return cross_entropy(batch["inputs"][:, 0] + outputs[:, 0], batch["right"])


def assess_loss(outputs: Tensor, batch: Batch) -> Tensor:
    fit = cross_entropy(batch["inputs"][:, 0] + outputs[:, 0], batch["fit"])
    return fit + 0.3 * cross_entropy(outputs[:, 1], batch["again"], batch["has_again"])


def redraw_loss(outputs: Tensor, batch: Batch) -> Tensor:
    moves = (outputs[:, 1:].view(batch["bases"].shape) * batch["bases"]).sum(2)
    error = torch.log1p(((batch["truth"] - moves) / (batch["scale"] + 0.015)) ** 2).mean(1)
    return cross_entropy(batch["inputs"][:, 0] + outputs[:, 0], batch["fit"]) + (error * batch["has_truth"]).mean()


def fit(layers: Layers, examples: Examples, loss: Loss, steps: int, rate: float) -> tuple[Layers, float]:
    """Better layers, and their loss. A target that is NaN is passed as 0, with a 0 in ``has_NAME``.

    Inputs are decorrelated while fitting, which takes several times fewer steps.
    """
    data = {name: torch.from_numpy(np.nan_to_num(column.astype(np.float32))) for name, column in examples.items()}
    for name in examples.keys() & {"detected", "step", "again", "truth"}:
        data[f"has_{name}"] = torch.from_numpy(~np.isnan(examples[name].reshape(len(data[name]), -1)[:, 0])).float()
    some = examples["inputs"][:: 1 + len(examples["inputs"]) // 50_000].astype(np.float64)
    mean, deviation = some.mean(0), some.std(0) + 0.02
    values, vectors = np.linalg.eigh(np.cov((some - mean) / deviation, rowvar=False))
    whiten = vectors / np.sqrt(values + 0.1) @ vectors.T / deviation[:, None]
    first = np.vstack([np.linalg.solve(whiten, layers[0][:-1]), layers[0][-1] + mean @ layers[0][:-1]])
    data["white"] = (data["inputs"] - torch.tensor(mean).float()) @ torch.tensor(whiten).float()
    data["inputs"] = data["inputs"][:, :1].clone()

    weights = [torch.tensor(matrix[:-1], dtype=torch.float32, requires_grad=True) for matrix in (first, *layers[1:])]
    biases = [torch.tensor(matrix[-1], dtype=torch.float32, requires_grad=True) for matrix in (first, *layers[1:])]
    groups: list[dict[str, Any]] = [{"params": weights}, {"params": biases, "weight_decay": 0.0}]
    optimizer, recent = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.02, fused=True), 0.0
    for step in range(steps):
        for group in optimizer.param_groups:
            group["lr"] = rate * min(1 - step / steps, (step + 1) / 30)
        rows = torch.randint(len(data["white"]), (_BATCH,))
        batch = {name: column.index_select(0, rows) for name, column in data.items()}
        outputs = batch["white"]
        for at in range(3):
            outputs = torch.addmm(biases[at], outputs.relu() if at else outputs, weights[at])
        optimizer.zero_grad()
        (error := loss(outputs, batch)).backward()
        optimizer.step()
        recent += (error.item() - recent) / min(step + 1, 100)

    fitted = [
        np.vstack([weight.detach().numpy(), bias.detach().numpy()])
        for weight, bias in zip(weights, biases, strict=True)
    ]
    fitted[0][:-1] = whiten @ fitted[0][:-1]
    fitted[0][-1] -= mean @ fitted[0][:-1]
    return tuple(fitted), recent
