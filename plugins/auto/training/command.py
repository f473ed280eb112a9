"""``mottrack train auto``."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

import torch

from mottrack import open_data
from mottrack.api import InputError, format_spec, label_fingerprints, write_atomically
from mottrack_plugins.auto.simulation import Clip, simulate
from mottrack_plugins.auto.simulation.chance import Chance
from mottrack_plugins.auto.training.examples import identified
from mottrack_plugins.auto.training.footage import Footage
from mottrack_plugins.auto.training.rounds import Round, post_examples, tracker_examples, train_in_rounds, untrained
from mottrack_plugins.auto.weights_file import Networks, read_networks

log = logging.getLogger(__name__)

# The rounds of the tracker, and then of the post-processor.
FROM_NOTHING = (
    [
        Round(30, 250, 0.01, 1, longest_gap=6),
        Round(40, 400, 0.008, 1, longest_gap=30),
        Round(80, 700, 0.007, 1, longest_gap=80),
        Round(120, 1200, 0.006, 2),
        Round(220, 2500, 0.005, 3),
        Round(320, 4000, 0.004, 3),
    ],
    [Round(40, 500, 0.008, 1), Round(150, 1500, 0.006, 1), Round(330, 6000, 0.004, 2)],
)
FROM_BUNDLED = (
    [Round(50, 400, 0.0015, 1), Round(50, 500, 0.0015, 2), Round(50, 800, 0.001, 3)],
    [Round(50, 400, 0.001, 1)],
)
_OWN_SHARE = 0.6  # of the clips; simulated ones keep the networks from forgetting all else


def train(
    data: str | None = None,
    out: Annotated[Path, "the weights file to write"] = Path("auto.safetensors"),
    detections: Annotated[Path | None, "detection files for DATA, in place of its own"] = None,
    sequences: Annotated[str | None, "patterns of the sequences to use, with commas between"] = None,
    split: Annotated[Literal["all", "train-half"], "the frames of each sequence to train on"] = "all",
    effort: Annotated[float, "multiplies the numbers of clips and of steps"] = 1.0,
    seed: Annotated[int, "of every random choice"] = 0,
    overwrite: Annotated[bool, "replace --out if it exists"] = False,
    registry: Any = None,
) -> str:
    """Train the networks of the tracker `auto` and of `--post auto`.

    Without DATA they learn from simulated scenes alone, as the bundled ones did. With DATA, the bundled ones go on
    to learn from its labels and detections too.
    """
    if not (0 < effort <= 20 and seed >= 0):
        raise InputError("--effort must be above 0 and at most 20, and --seed cannot be negative.")
    if out.is_dir() or (out.exists() and not overwrite):
        raise InputError(f"{out} exists. Choose another --out{'' if out.is_dir() else ', or add --overwrite'}.")
    if data is None and (detections or sequences or split != "all"):
        raise InputError("--detections, --sequences and --split describe DATA, and none was given.")
    footage = None
    if data is not None:
        patterns = [pattern.strip() for pattern in sequences.split(",")] if sequences else []
        footage = Footage(
            open_data(data, sequences=patterns, split=split, registry=registry, needs_pictures=False), detections
        )

    def clip_at(number: int) -> Clip:
        chance = Chance(number, 1)
        own = footage.draw(chance) if footage and chance.happens(_OWN_SHARE) else None
        return identified(own if own and len(own.truth) and len(own.detections) else simulate(number))

    torch.set_num_threads(1)  # the networks are too small to gain from more, and the result is then repeatable
    layers = dict(read_networks(None).layers) if footage else untrained(Chance(seed))
    parts = zip(
        ("tracker", "post-processor"),
        (tracker_examples, post_examples),
        FROM_BUNDLED if footage else FROM_NOTHING,
        strict=True,
    )
    with write_atomically(out) as unfinished:
        for part, (name, collect, rounds) in enumerate(parts, 1):
            rounds = [
                it._replace(clips=1 + int((it.clips - 1) * effort), steps=1 + int((it.steps - 1) * effort))
                for it in rounds
            ]
            for done, latest in enumerate(train_in_rounds(layers, rounds, collect, clip_at, Chance(seed, part)), 1):
                log.info("The %s has had round %d of %d.", name, done, len(rounds))
                layers = latest
        used = footage.sequences if footage else []
        trained_on = f"simulated scenes, then the labels of {', '.join(it.name for it in used)}" if used else ""
        marks = tuple(mark for sequence in used for mark in label_fingerprints(sequence))
        Networks(layers, trained_on=trained_on, footage=marks).save(unfinished)
    spec = format_spec("auto", {"weights": out})
    return f"Wrote {out}. Use it with: --tracker {spec} --post {spec}"
