"""Clips from a user's own labels and detections."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from mottrack.api import InputError, read_detections
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence, take_frames
from mottrack_plugins.auto.simulation import Clip
from mottrack_plugins.auto.simulation.chance import Chance

log = logging.getLogger(__name__)

_FRAMES = 400


class Footage:
    """The sequences that have labelled boxes in consecutive frames, with their detections."""

    def __init__(self, sequences: list[Sequence], detections: Path | None) -> None:
        self.sequences: list[Sequence] = []
        self._clips: list[Clip] = []
        for sequence in sequences:
            if not sequence.has_truth or sequence.truth().holds_points:
                log.info("%s has no labelled boxes, and is left out.", sequence.name)
            elif clip := _labelled_part(sequence, _detections_of(sequence, detections)):
                self.sequences.append(sequence)
                self._clips.append(clip)
            else:
                log.info("%s has no detections in a run of labelled frames, and is left out.", sequence.name)
        if not self._clips:
            raise InputError("Training needs a sequence with detections, and with boxes labelled in every frame.")

    def draw(self, chance: Chance) -> Clip:
        """A stretch of a sequence, which may be mirrored, run backwards or thinned: labels are scarce."""
        clip = chance.one_of(self._clips, [clip.truth.length for clip in self._clips])
        frames = np.arange(clip.truth.length)[:: chance.choice([-1, 1]) * chance.one_of((1, 2), (3, 1))]
        frames = frames[chance.integers(max(len(frames) - _FRAMES, 0) + 1) :][:_FRAMES]
        truth, detections = (take_frames(table, frames)[0] for table in (clip.truth, clip.detections))
        if chance.happens(0.5):
            truth, detections = (
                replace(it, boxes=it.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1]) for it in (truth, detections)
            )
        return Clip(truth, detections, clip.fps)


def _detections_of(sequence: Sequence, files: Path | None) -> BoxTable:
    detections = sequence.view(read_detections(files, sequence))[0] if files else sequence.public()
    if detections is None:
        raise InputError(f"{sequence.name} comes with no detections. Give your detector's files with --detections.")
    return detections.select((detections.boxes[:, 2:] - detections.boxes[:, :2]).min(1) > 0)


def _labelled_part(sequence: Sequence, detections: BoxTable) -> Clip | None:
    """The longest run of labelled frames. Objects that are not scored count too: they move like the others."""
    edges = np.flatnonzero(np.diff(sequence.labelled, prepend=False, append=False)).reshape(-1, 2)
    frames = range(*max(edges.tolist(), key=lambda run: run[1] - run[0], default=(0, 0)))
    truth = sequence.truth()
    truth = take_frames(truth.select((truth.ids >= 0) & ~truth.extra["region"]), frames)[0]
    detections = take_frames(detections, frames)[0]
    if len(frames) < 2 or not len(truth) or not len(detections):
        return None
    ids = np.unique(np.column_stack([truth.labels, truth.ids]), axis=0, return_inverse=True)[1].ravel()
    return Clip(replace(truth, ids=ids), replace(detections, ids=np.full(len(detections), -1)), sequence.fps)
