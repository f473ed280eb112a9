"""``mottrack train osnet``. torch is imported only once the options and the data have been checked."""

import logging
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from mottrack import Limits
from mottrack.api import InputError, cut_crops, digest, digest_files, format_spec, resolve_device, upload
from mottrack.data.boxes import BoxTable
from mottrack.data.pictures import Pictures
from mottrack_plugins.embedders import reid
from mottrack_plugins.embedders.checkpoints import save_weights
from mottrack_plugins.embedders.labelled import Patterns, Source, Split, check_out, open_source
from mottrack_plugins.embedders.pixel_scale import IMAGENET

log = logging.getLogger(__name__)

Crops = NDArray[np.uint8]  # (N, height, width, 3), all of one object

_OBJECTS, _VIEWS = 8, 4  # a batch holds so many crops of so many objects
_MOST_CROPS, _MOST_VIEWS = 10_000, 64  # kept in memory, in all (1 GB) and of one object
_MIN_VISIBILITY = 0.3  # where the labels state it; a crop of a hidden object shows another
_MARGIN = 0.3  # torchreid's default
_SHIFT_PIXELS = 10


def train(
    data: str,
    out: Annotated[Path, "the weights file to write"] = Path("osnet.safetensors"),
    split: Split = "train-half",
    sequences: Patterns = None,
    start: Annotated[Path | None, "a torchreid checkpoint or an earlier --out; by default the authors' weights"] = None,
    variant: Annotated[reid.Variant | None, "of the authors' weights; x1_0 by default"] = None,
    steps: Annotated[int, Limits(1, 10**7), "batches of 32 crops"] = 300,
    learning_rate: Annotated[float, Limits(1e-9, 1), "Adam's, at the first step; it falls to 0"] = 3e-4,
    seed: Annotated[int, Limits(0, 2**32 - 1), "of the batches"] = 0,
    overwrite: Annotated[bool, "replace --out if it exists"] = False,
    device: str = "auto",
    registry: Any = None,
) -> str:
    """Fine-tune OSNet to tell apart the labelled objects of each sequence of DATA.

    An interrupted run goes on when the same command is given again.
    """
    check_out(out, overwrite)
    device = resolve_device(device)
    earlier = reid.osnet_weights({"variant": variant, "weights": start})
    source = open_source(data, sequences, split, registry)
    network = reid.load_osnet(earlier.files[0], variant).to(device)
    scenes = _cut_objects(source, np.random.default_rng(seed))

    settings = {"steps": steps, "learning_rate": learning_rate, "seed": seed}
    inputs = {"start": digest_files(earlier.files), "data": digest(source.marks, *(t for _, t in source.footage))}
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    _fit(network, scenes, device, checkpoint, settings | inputs)
    record = {
        "format": reid.RECORD_FORMAT,
        "settings": settings,
        "trained_on": f"{earlier.trained_on}, then {source.description}",
        "footage": [*earlier.footage, *source.marks],
    }
    save_weights(out, network, reid.RECORD_KEY, record)
    checkpoint.unlink(missing_ok=True)
    return f"Wrote {out}. Use it with: --embedder {format_spec('osnet', {'weights': out})}"


def _cut_objects(source: Source, random: np.random.Generator) -> list[list[Crops]]:
    """The objects of each sequence that has several. Large data is sampled, to bound the memory."""
    tracks = [_tracks(truth) for _, truth in source.footage]
    count = max(sum(map(len, tracks)), 1)
    views = int(np.clip(_MOST_CROPS // count, _VIEWS, _MOST_VIEWS))
    scenes = []
    for (pictures, truth), objects in zip(source.footage, tracks, strict=True):
        kept = random.permutation(len(objects))[: max(_OBJECTS, len(objects) * _MOST_CROPS // (views * count))]
        crops = _cut(pictures, truth, [_spread(objects[index], views) for index in kept])
        if len(crops) > 1:
            scenes.append(crops)
    if not scenes:
        raise InputError("Training needs a sequence with two objects that are each labelled in two frames or more.")
    log.info("Learning from %d objects.", sum(map(len, scenes)))
    return scenes


def _tracks(truth: BoxTable) -> list[NDArray[np.intp]]:
    """For each object that is seen more than once, the rows in which it is."""
    visibility = truth.extra.get("visibility", np.ones(len(truth)))
    rows = np.flatnonzero(~((visibility >= 0) & (visibility < _MIN_VISIBILITY)))  # -1 is "not known"
    rows = rows[np.argsort(truth.ids[rows], kind="stable")]
    return [track for track in np.split(rows, np.flatnonzero(np.diff(truth.ids[rows])) + 1) if len(track) > 1]


def _spread(rows: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).round().astype(int)]


def _cut(pictures: Pictures, truth: BoxTable, tracks: list[NDArray[np.intp]]) -> list[Crops]:
    """Reads each picture once. A box with no pixel in the picture gives no crop."""
    chosen = np.zeros(len(truth), bool)
    for rows in tracks:
        chosen[rows] = True
    truth = truth.select(chosen)
    frames = np.unique(truth.frames).tolist()
    by_object: dict[int, list[Any]] = {}
    for frame, image in zip(frames, pictures.read(frames), strict=True):
        crops, filled = cut_crops(image, truth.boxes[truth.rows(frame)], reid.INPUT_SIZE)
        for identity, crop in zip(truth.ids[truth.rows(frame)][filled].tolist(), crops, strict=True):
            by_object.setdefault(identity, []).append(crop)
    return [np.stack(crops) for crops in by_object.values() if len(crops) > 1]


def _fit(network: Any, scenes: list[list[Crops]], device: str, checkpoint: Path, settings: dict[str, Any]) -> None:
    """Minimise torchreid's batch-hard triplet loss on unit vectors, which is how trackers compare them."""
    import torch
    from torch.nn.functional import normalize

    from mottrack_plugins.odesa import loop

    triplet_loss = reid.torchreid_file("losses/hard_mine_triplet_loss").TripletLoss(_MARGIN)
    gain, offset = (upload(factor, device) for factor in IMAGENET.factors())
    network.loss = "triplet"  # in training it then returns its vectors too
    network.train().to(memory_format=torch.channels_last)

    def next_loss() -> Any:
        crops, identities = _draw_batch(scenes, np.random.default_rng(int(torch.randint(2**31, ()))))
        _, vectors = network(upload(crops, device).permute(0, 3, 1, 2) * gain - offset)
        return triplet_loss(normalize(vectors), upload(identities, device))

    optimizer = torch.optim.Adam(network.parameters(), settings["learning_rate"])
    loop.train(
        network,
        next_loss,
        optimizer,
        steps=settings["steps"],
        seed=settings["seed"],
        checkpoint=checkpoint,
        settings=settings,
    )


def _draw_batch(scenes: list[list[Crops]], random: np.random.Generator) -> tuple[Crops, NDArray[np.int64]]:
    """Crops, mirrored and shifted at random, and their objects. These share a sequence, as a tracker's rivals do."""
    sizes = np.array([len(objects) for objects in scenes])
    objects = scenes[random.choice(len(scenes), p=sizes / sizes.sum())]
    identities = np.resize(random.permutation(len(objects))[:_OBJECTS], _OBJECTS * _VIEWS)
    height, width = reid.INPUT_SIZE
    batch = []
    for identity in identities:
        crop = objects[identity][random.integers(len(objects[identity]))]
        padded = np.pad(crop[:, :: random.choice([1, -1])], [(_SHIFT_PIXELS,) * 2] * 2 + [(0, 0)], "edge")
        top, left = random.integers(2 * _SHIFT_PIXELS + 1, size=2)
        batch.append(padded[top : top + height, left : left + width])
    return np.stack(batch), identities
