"""Short labelled clips to train on, cut from sequences or made from still pictures."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torchvision.ops import box_convert

from mottrack.api import progress_bars, upload
from mottrack.data.boxes import BoxTable
from mottrack.data.pictures import Picture, Pictures
from mottrack_plugins.trackformer.features import FrozenEncoder
from mottrack_plugins.trackformer.network import Features, TrackingNetwork
from mottrack_plugins.trackformer.settings import Settings

JITTER = 0.01  # of a picture's size, for each frame of a sequence
STILL_MOTION = 0.05  # likewise, for the frames that are made from one picture
STILL_VIEWS = 4  # under a frozen encoder a still picture has only so many, so that their features can be cached


class Objects(NamedTuple):
    """A frame's labels: boxes (N, 4) as in `Decoded`, class indices (N,), and identities (N,) from 0."""

    boxes: Tensor
    classes: Tensor
    ids: Tensor


# Pictures, and their objects with class indices for labels. Each picture of a set of stills is one frame.
Footage = tuple[Pictures, BoxTable]
Shot = tuple[Features, Objects]


class Clips:
    """Draws clips with torch's generator. With a frozen encoder, sequences are encoded once and not augmented."""

    def __init__(self, footage: list[Footage], stills: bool, network: TrackingNetwork, settings: Settings) -> None:
        self.footage, self.stills, self.network, self.settings = footage, stills, network, settings
        self.encoder = FrozenEncoder(network) if settings.freeze_encoder else None
        self._lengths = torch.tensor([float(truth.length) for _, truth in footage])
        self._stored = self._store(self.encoder) if self.encoder and not stills else []

    def draw(self) -> Iterator[Shot]:
        """The frames of a clip, each encoded when it is asked for."""
        source = int(torch.multinomial(self._lengths, 1))
        pictures, truth = self.footage[source]
        if self.stills:
            return self._from_still(pictures, truth, _randint(truth.length))
        frames = self._draw_frames(truth.length)
        if self.encoder:
            paths = self._stored[source]
            return ((self.encoder.load(paths[f]), self._objects(truth, f, _window(pictures.size))) for f in frames)
        ascending = sorted(set(frames))
        images = dict(zip(ascending, pictures.read(ascending), strict=True))
        flip = bool(_randint(2))
        return (self._shot(images[f], truth, f, JITTER * (2 * torch.rand(4).numpy() - 1), flip) for f in frames)

    def _draw_frames(self, length: int) -> list[int]:
        """Frames up to `max_gap_frames` apart, forwards or backwards in time."""
        gaps = torch.randint(1, self.settings.max_gap_frames + 1, (self.settings.clip_frames - 1,))
        offsets = torch.cat([gaps.new_zeros(1), gaps.cumsum(0)]).clamp(max=length - 1)
        frames = (_randint(length - int(offsets[-1])) + offsets).tolist()
        return frames[::-1] if _randint(2) else frames

    def _from_still(self, pictures: Pictures, truth: BoxTable, frame: int) -> Iterator[Shot]:
        (image,) = pictures.read([frame])
        flip = not self.encoder and bool(_randint(2))
        for _ in range(self.settings.clip_frames):
            view = [frame, _randint(STILL_VIEWS if self.encoder else 2**31)]
            yield self._shot(image, truth, frame, np.random.default_rng(view).uniform(-1, 1, 4) * STILL_MOTION, flip)

    def _shot(self, image: Picture, truth: BoxTable, frame: int, motion: NDArray[np.floating], flip: bool) -> Shot:
        """The picture with each edge moved by `motion` (4,), in fractions of its size, which shifts and scales it."""
        size = image.shape[1], image.shape[0]
        window = _window(size) + motion * (size * 2)
        if flip:
            window = window[[2, 1, 0, 3]]
        moved = Image.fromarray(image).transform(
            size, Image.Transform.EXTENT, window.tolist(), Image.Resampling.BILINEAR
        )
        if self.encoder:
            features = self.encoder.encode_cached(np.asarray(moved))
        else:
            features = self.network.encode(upload(np.asarray(moved), str(self.network.device)))
        return features, self._objects(truth, frame, window)

    def _objects(self, truth: BoxTable, frame: int, window: NDArray[np.float64]) -> Objects:
        """The objects whose centres lie in `window`, relative to it. A window with x1 > x2 mirrors them."""
        rows = truth.rows(frame)
        origin, extent = np.tile(window[:2], 2), np.tile(window[2:] - window[:2], 2)
        boxes = box_convert(torch.tensor((truth.boxes[rows] - origin) / extent).float(), "xyxy", "cxcywh")
        boxes[:, 2:] = boxes[:, 2:].abs().clamp(max=1)
        visible = ((boxes > 0) & (boxes <= 1)).all(1)
        columns = boxes, torch.tensor(truth.labels[rows]), torch.tensor(truth.ids[rows])
        return Objects(*(column[visible].to(self.network.device) for column in columns))

    def _store(self, encoder: FrozenEncoder) -> list[list[Path]]:
        with progress_bars() as bars:
            return [
                [encoder.store(image) for image in bars.track(pictures, len(pictures), description="Encoding pictures")]
                for pictures, _ in self.footage
            ]


def _window(size: tuple[int, int]) -> NDArray[np.float64]:
    return np.array([0, 0, *size], np.float64)


def _randint(limit: int) -> int:
    return int(torch.randint(limit, ()))
