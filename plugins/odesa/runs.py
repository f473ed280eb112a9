"""The settings that all trainers share, checked before any work."""

import math
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from mottrack.errors import InputError

# Steps and pairs per step. No number of steps means the paper's 20 epochs.
SCHEDULES = {
    "paper": {"full": (0, 512), "quick": (1500, 128)},
    "plus": {"full": (8000, 256), "quick": (2000, 128)},
    "adapt": {"full": (1000, 128), "quick": (250, 32)},
}
LEARNING_RATES = {"paper": 0.1, "plus": 3e-3, "adapt": 2e-3}
MAX_BATCH = 4096
MAX_STEPS = 10_000_000


@dataclass(frozen=True)
class Photographs:
    folder: Path
    max_scenes: int

    def __post_init__(self) -> None:
        check_range("max-scenes", self.max_scenes, 1, math.inf)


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
    check_range("steps", steps, 1, MAX_STEPS)
    check_range("batch", batch, 2, MAX_BATCH)
    check_range("learning-rate", learning_rate, 1e-9, 100)
    check_range("seed", seed, 0, 2**32 - 1)
    if out.exists():
        raise InputError(f"{out} already exists. Choose another --out, or delete it.")
    out.parent.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=out.parent).close()  # a folder that cannot be written should fail now, not after training
    usual_steps, usual_batch = SCHEDULES[method][schedule]
    return Run(out, steps or usual_steps, batch or usual_batch, learning_rate or LEARNING_RATES[method], seed, device)


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        limits = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"--{flag} must be {limits}, not {value}.")
