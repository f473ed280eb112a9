"""``mottrack train trackformer``. torch is imported only once the options and the data have been checked."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from mottrack import Limits
from mottrack.api import digest, format_spec, resolve_device
from mottrack_plugins.embedders.labelled import Patterns, Source, Split, check_out, from_stills, open_source
from mottrack_plugins.trackformer.checkpoint import read_header, save_network, start_network
from mottrack_plugins.trackformer.settings import PRESETS, Settings


def train(
    data: str,
    out: Annotated[Path, "the weights file to write"] = Path("trackformer.safetensors"),
    preset: Annotated[Literal["cpu", "paper"], "the defaults of the options from --start on"] = "cpu",
    split: Split = "train-half",
    sequences: Patterns = None,
    stills: Annotated[Path | None, "a folder of still pictures; DATA is then their COCO JSON file"] = None,
    seed: Annotated[int, Limits(0, 2**32), "of the new weights and of the clips"] = 0,
    overwrite: Annotated[bool, "replace --out if it exists"] = False,
    start: Annotated[str | None, "a DETR or Deformable DETR (hub name or folder), or an earlier --out"] = None,
    freeze_encoder: Annotated[bool | None, "train only the decoder, on cached features"] = None,
    short_side: Annotated[int | None, Limits(32, 4096), "pixels on a picture's shorter side"] = None,
    long_side: Annotated[int | None, Limits(32, 4096), "the most pixels on its longer side"] = None,
    epochs: Annotated[float | None, Limits(0, 10**6), "how often a frame is learnt from, on average"] = None,
    learning_rate: Annotated[float | None, Limits(0, 1), "the backbone gets a tenth of it"] = None,
    batch_size: Annotated[int | None, Limits(1), "clips in one step"] = None,
    clip_frames: Annotated[int | None, Limits(2), "frames in a clip; the first only starts the tracks"] = None,
    max_gap_frames: Annotated[int | None, Limits(1, 10**6), "how far apart a clip's frames may be"] = None,
    drop_tracks: Annotated[float | None, Limits(0, 1), "the chance that a track query is removed"] = None,
    false_tracks: Annotated[float | None, Limits(0, 1), "the chance of a false track query, per object"] = None,
    device: str = "auto",
    registry: Any = None,
) -> str:
    """Teach a DETR to track, on the sequences of DATA that have pictures and labels.

    The preset `cpu` trains the decoder of facebook/detr-resnet-50. The preset `paper` trains a whole Deformable DETR
    and needs a GPU. An interrupted run goes on when the same command is given again.
    """
    given = {name: value for name, value in locals().items() if name in Settings.__annotations__ and value is not None}
    settings = replace(PRESETS[preset], **given)
    check_out(out, overwrite)
    source = from_stills(Path(data).expanduser(), stills) if stills else open_source(data, sequences, split, registry)
    train_on(source, settings, out, seed, resolve_device(device))
    return f"Wrote {out}. Use it with: --tracker {format_spec('trackformer', {'weights': out})}"


def train_on(source: Source, settings: Settings, out: Path, seed: int = 0, device: str = "cpu") -> None:
    """Write weights to `out`. Until then, a checkpoint beside it lets the same call resume."""
    import torch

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
