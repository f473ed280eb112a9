"""The networks of `auto` on disk, and what the bundled ones have seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open

from mottrack import Weights
from mottrack.errors import InputError
from mottrack_plugins.trackers import AUTO_TRAINED_ON

FORMAT = "mottrack-auto/1"
BUNDLED = Path(__file__).with_name("weights") / "auto.safetensors"

# Only for marking a leaderboard's rows: tracking never sees a name. MOT16 and MOTS20 share MOT17's footage.
_TRAINING_SEQUENCES = (
    *(f"MOT{set_}-{number:02}*" for set_ in ("16", "17", "S20") for number in (2, 4, 5, 9, 10, 11, 13)),
    *(f"dancetrack{number:04}" for number in (5, 10, 18, 25, 30, 35, 43, 58, 65, 77, 81, 94)),
    *(f"{number:04}" for number in range(21) if number != 17),
    *("MOT20-01", "PETS09-S2L1", "TUD-Campus", "TUD-Stadtmitte"),
)


def read_weights(file: Path | None) -> dict[str, Any]:
    with safe_open(file or BUNDLED, "numpy") as opened:
        if (opened.metadata() or {}).get("format") != FORMAT:
            raise InputError(f"{file} does not hold networks for `auto` in the format {FORMAT}.")
        return {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118


def describe_weights(options: Mapping[str, Any]) -> Weights:
    if options["weights"]:
        return Weights((options["weights"],))
    return Weights((BUNDLED,), AUTO_TRAINED_ON, sequences=_TRAINING_SEQUENCES)
