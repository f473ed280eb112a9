"""Crops of the confident tracks in unlabelled video. Nothing here reads ground truth."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.data.crops import cut_crops
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.plugin.registry import Registry
from mottrack.plugin.spec import format_spec
from mottrack.progress import progress_bars
from mottrack_plugins.odesa.model_file import read_description
from mottrack_plugins.odesa.tracklet_pairs import Tracklets

log = logging.getLogger(__name__)

MAX_GAP_SECONDS = 1.0  # a track that was lost for longer may have come back on another object
MIN_SECONDS = 0.3
MAX_CROPS = 50_000  # 600 MB. Beyond it, frames are skipped evenly


class TrackletFinder:
    """Tracks the detections, with the help of the model in `weights`, and cuts out the tracks' boxes."""

    def __init__(
        self,
        weights: Path,
        tracker: str,
        detections: Path | None,
        detector: str | None,
        device: str,
        registry: Registry | None,
    ) -> None:
        # Filled gaps are where a detector missed the object: the hardest views of it.
        fill = format_spec("interpolate", {"max_gap_seconds": MAX_GAP_SECONDS})
        method = mottrack.Method(tracker, post=fill, embedder=format_spec("odesa", {"weights": weights.absolute()}))
        plugins = registry.files if registry else ()
        self.track = partial(
            mottrack.make_tracks,
            method=method,
            detections=detections,
            detector=detector,
            device=device,
            plugins=plugins,
        )
        self._size = read_description(weights).architecture.size

    def collect(self, sequences: list[Sequence]) -> Tracklets:
        for sequence in sequences:
            if sequence.pictures is None:
                raise InputError(f"{sequence.name} has no pictures. Choose the others with --sequences.")
        tables = [confident_tracklets(self.track(sequence), sequence.fps) for sequence in sequences]
        stride = max(1, math.ceil(sum(map(len, tables)) / MAX_CROPS))
        with progress_bars() as bars:
            frames = list(bars.track(self._cut(sequences, tables, stride), description="Cutting crops"))
        if not any(len(ids) >= 2 for _, ids, _ in frames):
            raise InputError("Adaptation needs frames with two or more tracked objects, and the data has none.")
        crops, ids, numbers = (np.concatenate(column) for column in zip(*frames, strict=True))
        distinct, ids = np.unique(ids, return_inverse=True)
        log.info("Learning from %d crops of %d tracklets.", len(crops), len(distinct))
        fps = fmean(sequence.fps for sequence in sequences) / stride
        footage = tuple(sequence.pictures.digest for sequence in sequences if sequence.pictures)
        return Tracklets(crops, ids, numbers, fps, tuple(sequence.name for sequence in sequences), footage)

    def _cut(self, sequences: list[Sequence], tables: list[BoxTable], stride: int) -> Iterator[tuple[NDArray, ...]]:
        """For each frame: its crops, and their tracklet and frame numbers, which count on across sequences."""
        first_id = first_frame = 0
        for sequence, table in zip(sequences, tables, strict=True):
            assert sequence.pictures is not None
            frames = np.unique(table.frames)[::stride].tolist()
            for frame, image in zip(frames, sequence.pictures.read(frames), strict=True):
                rows = table.rows(frame)
                crops, filled = cut_crops(image, table.boxes[rows], (self._size, self._size))
                yield crops, first_id + table.ids[rows][filled], np.full(len(crops), first_frame + frame)
            first_id += int(table.ids.max(initial=0)) + 1
            first_frame += sequence.length


def confident_tracklets(tracks: BoxTable, fps: float) -> BoxTable:
    """Split tracks where they were lost for long, and drop the short pieces. The new ids count from 0."""
    order = np.argsort(tracks.ids, kind="stable")
    missed = np.diff(tracks.frames[order], prepend=0) - 1
    starts = (np.diff(tracks.ids[order], prepend=-1) != 0) | (missed > MAX_GAP_SECONDS * fps)
    ids = np.empty_like(tracks.ids)
    ids[order] = starts.cumsum() - 1
    return replace(tracks, ids=ids).select(np.bincount(ids)[ids] >= max(2, MIN_SECONDS * fps))
