"""From pictures and boxes to unit vectors, through any embedder plugin."""

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mottrack.data.boxes import checked_boxes
from mottrack.data.crops import cut_crops
from mottrack.devices import Batcher, download, prefetch, upload
from mottrack.errors import InputError
from mottrack.plugin.component import Choice
from mottrack.plugin.model import Model, batches, checked_image
from mottrack.plugin.registry import Registry, load_registry

Vectors = NDArray[np.float32]


class Crops(NamedTuple):
    """The (M, h, w, 3) crops of one frame, and (N,) which of its boxes have one. Cutting them took `seconds`."""

    pixels: Any
    filled: NDArray[np.bool_]
    seconds: float = 0.0


class Embedder(Model):
    """An embedder plugin, with cropping and batching in front of it and checks behind it.

    Attributes:
        input_size: Height and width of its crops.
        crop_device: Where its crops are cut and handed over as tensors, or None for arrays.
        seconds: The time spent so far on cutting and encoding its boxes.
    """

    def __init__(self, choice: Choice, device: str = "auto", **supplied: Any) -> None:
        if "detections" in choice.component.entry.needs:
            raise InputError(f"The {choice.component} reads stored vectors, which only compare and tune can use.")
        super().__init__(choice, device, **supplied)
        size = np.asarray(getattr(self.model, "input_size", ()))
        if size.shape != (2,) or size.min() < 1 or not callable(getattr(self.model, "encode", None)):
            raise self._broken("must have input_size = (height, width) and encode(crops)")
        self.input_size = (int(size[0]), int(size[1]))
        self.crop_device: str | None = getattr(self.model, "crop_device", None)
        self.batcher = Batcher(getattr(self.model, "batch_size", 64), self.device)
        self.seconds = 0.0
        self._length: int | None = None

    @cached_property
    def dimensions(self) -> int:
        """The length of its vectors."""
        # Noise, since a plugin may divide by the contrast of a flat crop.
        crop = np.random.default_rng(0).integers(0, 256, (1, *self.input_size, 3), np.uint8)
        return self._length or self.encode(crop).shape[1]

    def embed(self, image: Any, boxes: ArrayLike) -> Vectors:
        """(N, E) vectors of unit length. A box with no pixel in the picture gets zeros: no appearance.

        Args:
            image: (H, W, 3) uint8 RGB, as an array or a tensor.
            boxes: (N, 4) x1, y1, x2, y2.
        """
        return self.encode_frames(_cut_frame([self], image, boxes))[0]

    def encode(self, crops: Any) -> Vectors:
        """(N, E) vectors of unit length for (N, h, w, 3) uint8 crops of `input_size`."""
        if len(crops) == 0:
            return np.zeros((0, self.dimensions), np.float32)
        return np.concatenate(self._run(self._encode_batch, crops))

    def encode_frames(self, frames: Sequence[Crops]) -> list[Vectors]:
        """The vectors of each frame, computed together."""
        start = time.perf_counter()
        vectors = self.encode(_join([frame.pixels for frame in frames if len(frame.pixels)]))
        self.seconds += time.perf_counter() - start + sum(frame.seconds for frame in frames)
        filled = np.concatenate([frame.filled for frame in frames])
        rows = np.zeros((len(filled), vectors.shape[1]), np.float32)
        rows[filled] = vectors
        return [rows[a:b] for a, b in pairwise(accumulate((len(frame.filled) for frame in frames), initial=0))]

    def _encode_batch(self, crops: Any) -> Vectors:
        given = upload(crops, self.crop_device) if self.crop_device else crops
        vectors = download(self.model.encode(given)).astype(np.float64)
        if vectors.ndim != 2 or len(vectors) != len(crops) or vectors.shape[1] == 0:
            raise self._broken(f"returned the shape {vectors.shape} for {len(crops)} crops; expected (N, E)")
        if self._length not in (None, vectors.shape[1]):
            raise self._broken(f"returned vectors of length {self._length}, then of {vectors.shape[1]}")
        if not np.isfinite(vectors).all():
            raise self._broken("returned NaN or infinity")
        self._length = vectors.shape[1]
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def create_embedder(spec: str, *, device: str = "auto", registry: Registry | None = None, **options: Any) -> Embedder:
    """Load the embedder that `spec` names. `options` override those in its text."""
    return Embedder((registry or load_registry()).choose("embedder", spec, options), device)


def embed_frames(
    embedders: Sequence[Embedder], frames: Iterable[tuple[Any, ArrayLike]], *, max_frames: int = 32
) -> Generator[list[Vectors], None, None]:
    """For each (image, boxes) in order, the (N, E) vectors of each embedder.

    A background thread reads `frames` and cuts the crops, which are encoded in batches that span up to `max_frames`
    frames. If `frames` raises an error, the frames before it are yielded first.
    """
    cut = (_cut_frame(embedders, image, boxes) for image, boxes in frames)
    limit = max((embedder.batcher.size for embedder in embedders), default=1)

    def fits(group: list[list[Crops]], frame: list[Crops]) -> bool:
        return sum(len(crops[0].pixels) for crops in (*group, frame) if crops) <= limit

    with closing(prefetch(cut, min(max_frames, 8))) as ready:
        for group in batches(ready, fits, is_full=lambda group: len(group) >= max_frames):
            encoded = [embedder.encode_frames([frame[i] for frame in group]) for i, embedder in enumerate(embedders)]
            for position in range(len(group)):
                yield [vectors[position] for vectors in encoded]


def _cut_frame(embedders: Sequence[Embedder], image: Any, boxes: ArrayLike) -> list[Crops]:
    """The crops for each embedder. The picture moves once per device, and is cut once per size."""
    boxes = checked_boxes(download(boxes))
    if len(boxes) == 0 or not embedders:
        return [Crops((), np.zeros(0, bool))] * len(embedders)
    image = checked_image(image)
    wanted = [(embedder.crop_device, embedder.input_size) for embedder in embedders]
    copies = {device: upload(image, device) if device else download(image) for device in dict(wanted)}
    crops = {}
    for device, size in set(wanted):
        start = time.perf_counter()
        crops[device, size] = Crops(*cut_crops(copies[device], boxes, size), time.perf_counter() - start)
    # A plugin that writes into its crops must not change those of the next.
    return [
        crops[key]._replace(pixels=crops[key].pixels + 0) if key in wanted[:position] else crops[key]
        for position, key in enumerate(wanted)
    ]


def _join(parts: list[Any]) -> Any:
    if len(parts) <= 1:
        return parts[0] if parts else ()
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import torch

    return torch.cat(parts)
