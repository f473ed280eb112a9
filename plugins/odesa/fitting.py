"""Joins a network, its training pairs and a loss, trains it, and writes the model file."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mottrack.api import digest
from mottrack.devices import resolve_device
from mottrack_plugins.odesa.atlas import Atlas
from mottrack_plugins.odesa.camera import add_noise, lower_resolution
from mottrack_plugins.odesa.collage import draw_collages
from mottrack_plugins.odesa.keypoints import create_keypoint_detector
from mottrack_plugins.odesa.loop import describe_pairs, train
from mottrack_plugins.odesa.losses import TripletLoss, contrastive_loss, guard_collapse, halves_loss
from mottrack_plugins.odesa.model_file import PLUS, Architecture, Description, save_model
from mottrack_plugins.odesa.networks import PartsNet, build_network
from mottrack_plugins.odesa.patches import KeypointPatches
from mottrack_plugins.odesa.runs import Photographs, Run
from mottrack_plugins.odesa.scenes import Scene, read_scenes
from mottrack_plugins.odesa.tracklet_pairs import TrackletPairs, Tracklets

log = logging.getLogger(__name__)
Net = TypeVar("Net", bound=nn.Module)

EPOCHS = 20
PART_SHARPNESS = 0.5  # parts learned on synthetic objects pick out too few pixels of real ones
ADAPTED_COLOUR_SHARE = 0.4  # the learned half deserves more weight once it has seen real objects


def fit_descriptor(
    run: Run, photographs: Photographs, architecture: Architecture, loss: TripletLoss, keypoints: str, jitter: str
) -> None:
    """The paper's method. With their own losses it also makes HardNet and SOSNet."""
    device = resolve_device(run.device)
    scenes = read_scenes(photographs.folder, photographs.max_scenes, run.seed)
    torch.manual_seed(run.seed)
    patches = KeypointPatches(scenes, create_keypoint_detector(keypoints, device), device)
    log.info("%d keypoints in %d scenes give %d pairs.", len(patches), len(scenes), patches.pair_count)
    network = _for_training(build_network(architecture), device)
    optimizer = torch.optim.SGD(network.parameters(), run.learning_rate, momentum=0.9, weight_decay=1e-4)

    def next_loss() -> Tensor:
        progress = 1 - optimizer.param_groups[0]["lr"] / run.learning_rate  # since the rate falls linearly
        pairs = patches.draw(run.batch, architecture.size, jitter, progress)
        # Views warped from one photograph share its grain and sharpness, which two real pictures never do.
        return guard_collapse(loss, *describe_pairs(network, add_noise(lower_resolution(pairs), 0.02)))

    _fit(
        run,
        run.steps or math.ceil(EPOCHS * patches.pair_count / min(run.batch, len(patches))),
        network,
        next_loss,
        optimizer,
        _describe(architecture, scenes, "keypoint patches of", keypoints=keypoints, jitter=jitter, **asdict(loss)),
    )


def fit_plus(run: Run, photographs: Photographs) -> None:
    device = resolve_device(run.device)
    scenes = read_scenes(photographs.folder, photographs.max_scenes, run.seed)
    atlas = Atlas([scene.pictures[0] for scene in scenes], device)
    torch.manual_seed(run.seed)
    network = _for_training(PartsNet(PLUS), device)
    _fit(
        run,
        run.steps,
        network,
        lambda: halves_loss(*describe_pairs(network, draw_collages(atlas, run.batch, PLUS.size))),
        torch.optim.AdamW(network.parameters(), run.learning_rate, weight_decay=0.05),
        _describe(PLUS, scenes, "synthetic objects cut from"),
        finish=lambda: network.soften_parts(PART_SHARPNESS),
    )


def fit_tracklets(run: Run, network: nn.Module, start: Description, tracklets: Tracklets) -> None:
    device = resolve_device(run.device)
    pairs = TrackletPairs(tracklets, device)
    network = _for_training(network, device)
    loss: Callable[..., Tensor] = contrastive_loss
    if isinstance(network, PartsNet):
        loss = halves_loss
        network.colour_share.fill_(ADAPTED_COLOUR_SHARE)

    def next_loss() -> Tensor:
        crops, different = pairs.draw(run.batch)
        return loss(*describe_pairs(network, crops), different)

    weights = digest(*(tensor.cpu().numpy() for tensor in network.state_dict().values()))
    description = Description(
        start.architecture,
        f"{start.trained_on}; adapted, without labels, on {', '.join(tracklets.names)}",
        tuple(dict.fromkeys(start.footage + tracklets.footage)),
        {"start": weights, "data": digest(tracklets.crops, tracklets.ids)},
    )
    optimizer = torch.optim.AdamW(network.parameters(), run.learning_rate, weight_decay=0.05)
    _fit(run, run.steps, network, next_loss, optimizer, description)


def _for_training(network: Net, device: str) -> Net:
    return network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]


def _describe(architecture: Architecture, scenes: list[Scene], pairs: str, **settings: Any) -> Description:
    data = digest(*(array for scene in scenes for array in (*scene.pictures, scene.homographies)))
    trained_on = f"{pairs} {len(scenes)} photographed scenes, without identity labels (not the authors' weights)"
    return Description(architecture, trained_on, training={"data": data, **settings})


def _fit(
    run: Run,
    steps: int,
    network: nn.Module,
    next_loss: Callable[[], Tensor],
    optimizer: torch.optim.Optimizer,
    description: Description,
    finish: Callable[[], None] = lambda: None,
) -> None:
    started = time.monotonic()
    schedule = {"steps": steps, "batch": run.batch, "learning_rate": run.learning_rate, "seed": run.seed}
    description = replace(description, training=description.training | schedule)
    settings = asdict(description.architecture) | description.training
    log.info("Training for %d steps of %d pairs. If it stops, the same command resumes it.", steps, run.batch)
    train(network, next_loss, optimizer, steps=steps, seed=run.seed, checkpoint=run.checkpoint, settings=settings)
    finish()
    save_model(run.out, network, description)
    run.checkpoint.unlink(missing_ok=True)
    log.info("Trained in %.0f s. Use it with --embedder odesa:weights=%s", time.monotonic() - started, run.out)
