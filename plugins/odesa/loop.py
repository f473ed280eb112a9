"""The training loop: seeded, resumable, with a progress bar."""

import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mottrack import MottrackError
from mottrack.api import InputError, progress_bars, write_atomically

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
CHECKPOINT_SECONDS = 30.0
_REPORT_STEPS = 10  # reading the loss makes the CPU wait for the GPU
_ADVICE = "Delete it to start afresh, or choose another --out."


def train(
    network: nn.Module,
    next_loss: Callable[[], Tensor],
    optimizer: torch.optim.Optimizer,
    *,
    steps: int,
    seed: int,
    checkpoint: Path,
    settings: dict[str, Any],
    schedule: Callable[[float], float] = lambda done: 1 - done,
) -> None:
    """Run `steps` updates, going on from `checkpoint` if it exists.

    `next_loss` draws its batch from torch's generators. They are seeded anew for each step, so a resumed run sees
    the batches that an unbroken one would. `settings` holds everything else that decides the result.
    `schedule` maps the fraction of steps done to a factor on the learning rate.
    """
    rates = [group["lr"] for group in optimizer.param_groups]
    first = _resume(checkpoint, network, optimizer, settings) if checkpoint.exists() else 0
    seeds = np.random.SeedSequence(seed).generate_state(steps).tolist()
    saved_at = time.monotonic()
    with progress_bars() as bars:
        bar = bars.add_task("Training", total=steps, completed=first)
        for step in range(first, steps):
            torch.manual_seed(seeds[step])
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * schedule(step / steps)
            optimizer.zero_grad()
            loss = next_loss()
            loss.backward()
            optimizer.step()
            done = step + 1
            due = time.monotonic() - saved_at >= CHECKPOINT_SECONDS
            tenth = 10 * done // steps > 10 * step // steps
            if due or tenth or step % _REPORT_STEPS == 0:
                if not math.isfinite(value := loss.item()):
                    raise MottrackError(f"The loss became {value} by step {done}. Try a lower --learning-rate.")
                bars.update(bar, description=f"Training, loss {value:.3f}")
                if tenth and bars.disable:
                    log.info("Step %d of %d: loss %.3f", done, steps, value)
            bars.advance(bar)
            if due:
                state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
                with write_atomically(checkpoint) as temporary:
                    torch.save({"format": CHECKPOINT_FORMAT, "settings": settings, "step": done, **state}, temporary)
                saved_at = time.monotonic()


def begun_settings(checkpoint: Path) -> dict[str, Any]:
    """The settings of the run that `checkpoint` would resume, or none if it does not exist."""
    return _read(checkpoint)["settings"] if checkpoint.exists() else {}


def _read(checkpoint: Path) -> dict[str, Any]:
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        version, _ = state["format"], state["settings"]
    except (UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError):
        raise InputError(f"The checkpoint {checkpoint} cannot be read. {_ADVICE}") from None
    if version != CHECKPOINT_FORMAT:
        raise InputError(f"The checkpoint {checkpoint} has format {version}, not {CHECKPOINT_FORMAT}. {_ADVICE}")
    return state


def _resume(checkpoint: Path, network: nn.Module, optimizer: torch.optim.Optimizer, settings: dict[str, Any]) -> int:
    state = _read(checkpoint)
    if changed := [name for name in settings if state["settings"].get(name) != settings[name]]:
        raise InputError(f"The checkpoint {checkpoint} is from a run that differs in {', '.join(changed)}. {_ADVICE}")
    network.load_state_dict(state["network"])
    optimizer.load_state_dict(state["optimizer"])
    log.info("Resuming from step %d of %s", state["step"], checkpoint)
    return state["step"]


def describe_pairs(network: nn.Module, pairs: Tensor) -> tuple[Tensor, Tensor]:
    """The float32 unit vectors of anchors and of positives, from (2B, 3, size, size) patches with the anchors first."""
    device = pairs.device.type
    with torch.autocast(device, torch.bfloat16, enabled=_has_bfloat16(device)):
        vectors = network(pairs.contiguous(memory_format=torch.channels_last))
    anchors, positives = functional.normalize(vectors.float()).chunk(2)
    return anchors, positives


def _has_bfloat16(device: str) -> bool:
    """Whether the hardware computes in it. Emulation is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
