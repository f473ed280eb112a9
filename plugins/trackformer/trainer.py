"""``mottrack train trackformer``. torch is imported only once the options and the data have been checked."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from mottrack.api import InputError, format_spec, resolve_device
from mottrack_plugins.embedders.labelled import Patterns, Source, Split, check_out, open_source
from mottrack_plugins.trackformer.checkpoint import read_header, save_network, start_network
from mottrack_plugins.trackformer.plan import PRESETS, Settings, from_stills


def train(
    data: str,
    out: Annotated[Path, "the weights file to write"] = Path("trackformer.safetensors"),
    preset: Annotated[Literal["cpu", "paper"], "the defaults of the options from --start on"] = "cpu",
    split: Split = "train-half",
    sequences: Patterns = None,
    stills: Annotated[Path | None, "a folder of still pictures; DATA is then their COCO JSON file"] = None,
    seed: Annotated[int, "of the new weights and of the clips"] = 0,
    overwrite: Annotated[bool, "replace --out if it exists"] = False,
    start: Annotated[str | None, "a DETR or Deformable DETR (hub name or folder), or an earlier --out"] = None,
    freeze_encoder: Annotated[bool | None, "train only the decoder, on cached features"] = None,
    short_side: Annotated[int | None, "pixels on a picture's shorter side"] = None,
    long_side: Annotated[int | None, "the most pixels on its longer side"] = None,
    epochs: Annotated[float | None, "how often a frame is learnt from, on average"] = None,
    learning_rate: Annotated[float | None, "the backbone gets a tenth of it"] = None,
    batch_size: Annotated[int | None, "clips in one step"] = None,
    clip_frames: Annotated[int | None, "frames in a clip; the first only starts the tracks"] = None,
    max_gap_frames: Annotated[int | None, "how far apart a clip's frames may be"] = None,
    drop_tracks: Annotated[float | None, "the chance that a track query is removed"] = None,
    false_tracks: Annotated[float | None, "the chance, per object, that a false track query is added"] = None,
    device: str = "auto",
    registry: Any = None,
) -> str:
    """Teach a DETR to track, on the sequences of DATA that have pictures and labels.

    The preset `cpu` trains the decoder of facebook/detr-resnet-50. The preset `paper` trains a whole Deformable DETR
    and needs a GPU. An interrupted run goes on when the same command is given again.
    """
    given = {name: value for name, value in locals().items() if name in Settings.__annotations__ and value is not None}
    settings = replace(PRESETS[preset], **given)
    _check(settings, seed)
    check_out(out, overwrite)
    source = from_stills(Path(data).expanduser(), stills) if stills else open_source(data, sequences, split, registry)
    train_on(source, settings, out, seed, resolve_device(device))
    return f"Wrote {out}. Use it with: --tracker {format_spec('trackformer', {'weights': out})}"


def train_on(source: Source, settings: Settings, out: Path, seed: int = 0, device: str = "cpu") -> None:
    """Write weights to `out`. Until then, a checkpoint beside it lets the same call resume."""
    import torch

    from mottrack.api import digest
    from mottrack_plugins.trackformer.clips import Clips
    from mottrack_plugins.trackformer.training import fit

    out.parent.mkdir(parents=True, exist_ok=True)
    start = Path(settings.start)
    earlier = read_header(start) if start.is_file() else {"trained_on": _public_name(start), "footage": []}
    torch.manual_seed(seed)
    network = start_network(settings.start, source.classes, settings.short_side, settings.long_side).to(device)

    footage = [pictures.digest for pictures, _ in source.footage]
    recipe = {**asdict(settings), "seed": seed}
    identity = {**recipe, "data": digest(footage, source.classes, *(truth for _, truth in source.footage))}
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    fit(Clips(source.footage, source.stills, network, settings), seed, checkpoint, identity)
    save_network(
        out,
        network,
        settings={**recipe, "start": _public_name(start)},
        trained_on=f"{earlier['trained_on']}, then {source.description}",
        footage=[*earlier["footage"], *source.marks],
    )
    checkpoint.unlink(missing_ok=True)


def _public_name(start: Path) -> str:
    """Weights get shared, so they do not record the folders of the machine that made them."""
    return start.name if start.exists() else start.as_posix()


def _check(settings: Settings, seed: int) -> None:
    limits = {
        "short_side": (32, 4096),
        "long_side": (32, 4096),
        "epochs": (0, 10**6),
        "learning_rate": (0, 1),
        "batch_size": (1, math.inf),
        "clip_frames": (2, math.inf),
        "max_gap_frames": (1, 10**6),
        "drop_tracks": (0, 1),
        "false_tracks": (0, 1),
        "seed": (0, 2**32),
    }
    values = {**asdict(settings), "seed": seed}
    for name, (low, high) in limits.items():
        if not low <= values[name] <= high:
            wanted = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise InputError(f"--{name.replace('_', '-')} must be {wanted}, not {values[name]}.")
