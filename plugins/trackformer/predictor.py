"""A trained network at inference, for the tracker and the detector."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_convert

from mottrack.api import LOWEST_SCORE, Detections, Frame
from mottrack.data.pictures import Picture
from mottrack.errors import InputError
from mottrack_plugins.trackformer.checkpoint import load_network
from mottrack_plugins.trackformer.classes import find_class
from mottrack_plugins.trackformer.features import FrozenEncoder
from mottrack_plugins.trackformer.network import Features, Queries


class Outputs(NamedTuple):
    """The last layer's outputs for some queries, on the CPU.

    Attributes:
        embeddings: (N, D)
        references: (N, 4) The boxes as the network gives and takes them.
        boxes: (N, 4) x1, y1, x2, y2 in pixels. They may reach out of the picture, as MOT17's labels do.
        scores: (N, classes) Zero for the classes that the data does not have.
    """

    embeddings: Tensor
    references: Tensor
    boxes: Tensor
    scores: Tensor


class Predictor:
    """Also a detector plugin: the object queries alone, with no track carried over.

    Attributes:
        labels: (classes,) The label of each of the network's classes, or -1.
    """

    def __init__(
        self, encoder: FrozenEncoder, class_names: Mapping[int, str] | None = None, cache_features: bool = False
    ) -> None:
        self.network = encoder.network
        self.encode = encoder.encode_cached if cache_features else encoder.encode
        classes = self.network.architecture.classes
        self.class_names = dict(class_names or enumerate(classes, 1))
        matches = (find_class(name, self.class_names) for name in classes)
        self.labels = np.array([-1 if label is None else label for label in matches])
        if (self.labels < 0).all():
            raise InputError(
                f"These TrackFormer weights know {', '.join(classes)}, but the data's classes are "
                f"{', '.join(self.class_names.values())}. Train on this data with: mottrack train trackformer"
            )

    @torch.no_grad()
    def decode(
        self, features: Features, previous: Features, tracks: Queries | None, shape: tuple[int, ...]
    ) -> tuple[Outputs, Outputs]:
        """The outputs of the track queries and of the object queries, for a picture of this array `shape`."""
        network = self.network
        tracks = network.no_tracks() if tracks is None else Queries(*(part.to(network.device) for part in tracks))
        decoded = network.decode(features, previous, tracks)
        references = decoded.boxes[-1].cpu()
        boxes = box_convert(references.double(), "cxcywh", "xyxy") * torch.tensor([shape[1], shape[0]] * 2)
        scores = network.probabilities(decoded.logits[-1]).cpu().double() * torch.from_numpy(self.labels >= 0)
        columns, count = (decoded.embeddings.cpu(), references, boxes, scores), len(tracks.boxes)
        return Outputs(*(column[:count] for column in columns)), Outputs(*(column[count:] for column in columns))

    def detect(self, frames: list[Frame]) -> list[Detections]:
        return [self._detect(frame.image) for frame in frames]

    def _detect(self, image: Picture) -> Detections:
        features = self.encode(image)
        _, found = self.decode(features, features, None, image.shape)
        scores, classes = found.scores.max(1)
        detections = Detections(found.boxes.numpy(), scores.numpy(), self.labels[classes.numpy()])
        return detections.select(detections.scores >= LOWEST_SCORE)


def shared_encoder(weights: Path, device: str) -> FrozenEncoder:
    """One network for all the trackers of a process, since each sequence gets a new tracker."""
    stat = weights.stat()
    return _load(weights.resolve(), (stat.st_ino, stat.st_size, stat.st_mtime_ns), device)


@lru_cache(maxsize=1)
def _load(weights: Path, version: tuple[int, ...], device: str) -> FrozenEncoder:
    return FrozenEncoder(load_network(weights).to(device))
