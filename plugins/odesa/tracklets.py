"""Training pairs from video: two crops of a tracklet match, and tracklets that are in view together do not."""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from mottrack.api import InputError, cut_crops, progress_bars
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack_plugins.embedders.labelled import Source, from_sequences
from mottrack_plugins.odesa.sampling import Dice, add_noise, affine, pixel_centres, project

log = logging.getLogger(__name__)

MAX_GAP_SECONDS = 1.0  # a track that was lost for longer may have come back on another object
MIN_SECONDS = 0.3
MIN_VISIBILITY = 0.3  # where the labels state it; the crop of a hidden object shows another
MAX_CROPS = 50_000  # 600 MB. Beyond it, frames are skipped evenly
RUN = 8  # anchors come in runs of neighbouring rows, so that a batch from a long video still holds negatives
# The share of positives that lie within a second. It is high without labels, since a long track may hide a switch.
NEAR_TRACKED, NEAR_LABELLED = 0.8, 0.3


@dataclass(frozen=True)
class Tracklets:
    """Crops in frame order, over all sequences.

    Attributes:
        crops: (N, size, size, 3) RGB.
        ids: (N,) Tracklet numbers from 0.
        frames: (N,) Counted on from one sequence to the next.
        fps: How many crops a tracklet has in a second.
        labelled: Whether the ids come from labels, and not from a tracker.
        description, marks: The footage in words, and what `Weights.footage` knows it by.
    """

    crops: NDArray[np.uint8]
    ids: NDArray[np.int64]
    frames: NDArray[np.int64]
    fps: float
    labelled: bool = False
    description: str = ""
    marks: tuple[str, ...] = ()


def collect_tracklets(sequences: list[Sequence], track: Callable[[Sequence], BoxTable] | None, size: int) -> Tracklets:
    """Cut out the confident pieces of what `track` finds or, without it, the labelled objects."""
    source = _track_all(sequences, track) if track else _visible(from_sequences(sequences))
    stride = max(1, math.ceil(sum(len(table) for _, table in source.footage) / MAX_CROPS))
    with progress_bars() as bars:
        frames = list(bars.track(_cut(source, size, stride), description="Cutting crops"))
    if not any(len(ids) >= 2 for _, ids, _ in frames):
        kind = "tracked" if track else "labelled"
        raise InputError(f"Adaptation needs frames with two or more {kind} objects, and the data has none.")
    crops, ids, numbers = (np.concatenate(column) for column in zip(*frames, strict=True))
    distinct, ids = np.unique(ids, return_inverse=True)
    log.info("Learning from %d crops of %d tracklets.", len(crops), len(distinct))
    fps = fmean(sequence.fps for sequence in sequences) / stride
    return Tracklets(crops, ids, numbers, fps, track is None, source.description, source.marks)


def _track_all(sequences: list[Sequence], track: Callable[[Sequence], BoxTable]) -> Source:
    pictures = []
    for sequence in sequences:
        if sequence.pictures is None:
            raise InputError(f"{sequence.name} has no pictures. Choose the others with --sequences.")
        pictures.append(sequence.pictures)
    tables = [confident_tracklets(track(sequence), sequence.fps) for sequence in sequences]
    names, digests = ", ".join(sequence.name for sequence in sequences), tuple(each.digest for each in pictures)
    return Source(list(zip(pictures, tables, strict=True)), (), names, digests)


def _visible(source: Source) -> Source:
    footage = []
    for pictures, truth in source.footage:
        visibility = truth.extra.get("visibility", np.ones(len(truth)))
        footage.append((pictures, truth.select(~((visibility >= 0) & (visibility < MIN_VISIBILITY)))))  # -1: not known
    return source._replace(footage=footage)


def _cut(source: Source, size: int, stride: int) -> Iterator[tuple[NDArray, ...]]:
    """For each frame: its crops, and their tracklet and frame numbers, which count on across sequences."""
    first_id = first_frame = 0
    for pictures, table in source.footage:
        frames = np.unique(table.frames)[::stride].tolist()
        for frame, image in zip(frames, pictures.read(frames), strict=True):
            rows = table.rows(frame)
            crops, filled = cut_crops(image, table.boxes[rows], (size, size))
            yield crops, first_id + table.ids[rows][filled], np.full(len(crops), first_frame + frame)
        first_id += int(table.ids.max(initial=0)) + 1
        first_frame += table.length


def confident_tracklets(tracks: BoxTable, fps: float) -> BoxTable:
    """Split tracks where they were lost for long, and drop the short pieces. The new ids count from 0."""
    order = np.argsort(tracks.ids, kind="stable")
    missed = np.diff(tracks.frames[order], prepend=0) - 1
    starts = (np.diff(tracks.ids[order], prepend=-1) != 0) | (missed > MAX_GAP_SECONDS * fps)
    ids = np.empty_like(tracks.ids)
    ids[order] = starts.cumsum() - 1
    return replace(tracks, ids=ids).select(np.bincount(ids)[ids] >= max(2, MIN_SECONDS * fps))


class TrackletPairs:
    def __init__(self, tracklets: Tracklets, device: str) -> None:
        arrays = (tracklets.crops, tracklets.ids, tracklets.frames)
        self._crops, self._ids, frames = (torch.from_numpy(array).to(device) for array in arrays)
        self._reach = math.ceil(tracklets.fps)
        self._near = NEAR_LABELLED if tracklets.labelled else NEAR_TRACKED
        self._by_tracklet = self._ids.argsort(stable=True)
        self._places = self._by_tracklet.argsort()
        self._sizes = self._ids.bincount()
        self._starts = self._sizes.cumsum(0) - self._sizes
        self._first = frames[self._by_tracklet[self._starts]]
        self._last = frames[self._by_tracklet[self._starts + self._sizes - 1]]

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """(2 count, 3, size, size) anchors then positives, and (count, count) which pairs show different objects."""
        device, total = self._ids.device, len(self._ids)
        pair = Dice(device, count)
        place = torch.arange(count, device=device)
        anchors = (pair.below(total)[place // RUN] + place % RUN) % total
        ids = self._ids[anchors]
        reach = torch.where(pair.chance(self._near), self._reach, total)
        low = self._starts[ids].maximum(self._places[anchors] - reach)
        high = (self._starts + self._sizes)[ids].minimum(self._places[anchors] + reach + 1)
        positives = self._by_tracklet[low + pair.below(high - low)]
        overlap = self._first[ids, None] <= self._last[ids]
        crops = self._crops[torch.cat([anchors, positives])].permute(0, 3, 1, 2) / 255
        return _disturb(crops), overlap & overlap.T & (ids[:, None] != ids)


def _disturb(crops: Tensor) -> Tensor:
    """Another box error, perhaps mirrored, and another exposure, white balance, shadow, gamma, haze and noise."""
    device, count = crops.device, len(crops)
    box, crop, channel = Dice(device, count), Dice(device, count, 1, 1, 1), Dice(device, count, 3, 1, 1)
    x, y = pixel_centres(crops.shape[-1], device)
    # Sides err more than top and bottom, since limbs move sideways.
    maps = affine(box.normal(0.07), box.normal(0.03), box.factor(0.08), box.factor(0.035), box.normal(0.02))
    maps[:, :, 0] *= box.mirror(0.2)[:, None]
    grid = torch.stack(project(maps, x, y), dim=-1)
    crops = functional.grid_sample(crops, grid, padding_mode="reflection", align_corners=False)
    exposure = crop.normal(0.075) + channel.normal(0.0125) + crop.normal(0.05) * x + crop.normal(0.04) * y
    return add_noise((crops * exposure.exp()).clamp(0, 1) ** crop.factor(0.03) + crop.normal(0.006), 0.0075)
