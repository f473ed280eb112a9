"""Joins a network, its training pairs and a loss, trains it, and writes the model file."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mottrack.api import InputError, digest, resolve_device
from mottrack_plugins.odesa.collage import draw_collages
from mottrack_plugins.odesa.loop import begun_settings, describe_pairs, train
from mottrack_plugins.odesa.losses import TripletLoss, contrastive_loss, guard_collapse, halves_loss
from mottrack_plugins.odesa.model_file import PARTS, PLUS, Architecture, Description, save_model
from mottrack_plugins.odesa.networks import PartFinder, PartsNet, PlusNet, build_network
from mottrack_plugins.odesa.patches import KeypointPatches, create_keypoint_detector, lower_resolution
from mottrack_plugins.odesa.sampling import Atlas, add_noise
from mottrack_plugins.odesa.scenes import Scene
from mottrack_plugins.odesa.tracklets import TrackletPairs, Tracklets

log = logging.getLogger(__name__)
Net = TypeVar("Net", bound=nn.Module)

# Steps and pairs per step. No number of steps means the paper's 20 epochs.
SCHEDULES = {
    "paper": {"full": (0, 512), "quick": (1500, 128)},
    "plus": {"full": (8000, 256), "quick": (2000, 64)},
    "adapt": {"full": (1000, 128), "quick": (250, 32)},
}
LEARNING_RATES = {"paper": 0.1, "plus": 3e-3, "adapt": 2e-3}
EPOCHS = 20
PART_SHARPNESS = 0.4  # parts learned on synthetic objects pick out too few pixels of real ones


@dataclass(frozen=True)
class Run:
    out: Path
    steps: int
    batch: int
    learning_rate: float
    seed: int
    device: str

    @property
    def checkpoint(self) -> Path:
        return self.out.with_name(f"{self.out.name}.checkpoint")


def plan_run(
    method: str,
    out: Path,
    schedule: str,
    steps: int | None,
    batch: int | None,
    learning_rate: float | None,
    seed: int,
    device: str,
) -> Run:
    """Fill in what the user left open from the method's schedule."""
    if out.exists():
        raise InputError(f"{out} already exists. Choose another --out, or delete it.")
    out.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=out.parent).close()  # a folder that cannot be written should fail now, not after training
    usual_steps, usual_batch = SCHEDULES[method][schedule]
    return Run(
        out,
        steps or usual_steps,
        batch or usual_batch,
        learning_rate or LEARNING_RATES[method],
        seed,
        resolve_device(device),
    )


def fit_descriptor(
    run: Run, scenes: list[Scene], architecture: Architecture, loss: TripletLoss, keypoints: str, jitter: str
) -> None:
    """The paper's method. With their own losses it also makes HardNet and SOSNet."""
    torch.manual_seed(run.seed)
    patches = KeypointPatches(scenes, create_keypoint_detector(keypoints, run.device), run.device)
    log.info("%d keypoints in %d scenes give %d pairs.", len(patches), len(scenes), patches.pair_count)
    network = _for_training(build_network(architecture), run.device)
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


def fit_plus(run: Run, scenes: list[Scene]) -> None:
    atlas = Atlas([scene.pictures[0] for scene in scenes], "cpu")
    torch.manual_seed(run.seed)
    architecture = PARTS if begun_settings(run.checkpoint).get("network") == PARTS.network else PLUS
    network = _for_training(PartsNet(PARTS) if architecture == PARTS else PlusNet(PLUS), run.device)

    def next_loss() -> Tensor:
        pairs = draw_collages(atlas, run.batch, PLUS.size).to(run.device)
        return halves_loss(network.LEARNED, *describe_pairs(network, pairs))

    optimizer = torch.optim.AdamW(network.parameters(), run.learning_rate, weight_decay=0.05)
    description = _describe(architecture, scenes, "synthetic objects textured from")
    _fit(run, run.steps, network, next_loss, optimizer, description, lambda: network.soften_parts(PART_SHARPNESS))


def fit_tracklets(run: Run, network: nn.Module, start: Description, tracklets: Tracklets) -> None:
    pairs, begun = TrackletPairs(tracklets, run.device), begun_settings(run.checkpoint)
    # A checkpoint of 0.1.0 has no "labels". Its digests rest on that release's `plus` and `auto`, so none can match.
    from_first_release = "start" in begun and "labels" not in begun and not tracklets.labelled
    if from_first_release and begun["network"] == PARTS.network and start.architecture == PLUS:
        network, start = PartsNet(PARTS), Description(PARTS, "as `plus` of mottrack 0.1.0")
    network = _for_training(network, run.device)
    loss: Callable[..., Tensor] = contrastive_loss
    if isinstance(network, PartFinder):
        loss = partial(halves_loss, network.LEARNED)
        network.trust_learned_features()

    def next_loss() -> Tensor:
        crops, different = pairs.draw(run.batch)
        return loss(*describe_pairs(network, crops), different)

    labels = "with labels" if tracklets.labelled else "without labels"
    weights = digest(*(tensor.cpu().numpy() for tensor in network.state_dict().values()))
    training = {"start": weights, "data": digest(tracklets.crops, tracklets.ids), "labels": tracklets.labelled}
    if from_first_release:
        log.warning("%s is from mottrack 0.1.0. It is taken to have begun on this footage.", run.checkpoint)
        training = {name: begun[name] for name in ("start", "data")}
    description = Description(
        start.architecture,
        f"{start.trained_on}; adapted, {labels}, on {tracklets.description}",
        tuple(dict.fromkeys(start.footage + tracklets.marks)),
        training,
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
