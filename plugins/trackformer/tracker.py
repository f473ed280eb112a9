"""A trained network at inference: its outputs, and the life of track queries from frame to frame."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.ops import batched_nms, box_convert

from mottrack import Detections, Frame, Tracked
from mottrack.api import LOWEST_SCORE, BirthFilter, InputError
from mottrack.data.pictures import Picture
from mottrack_plugins.trackformer.checkpoint import find_class, load_network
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


@dataclass(frozen=True)
class Rules:
    """The options of `mottrack_plugins.trackformer.factories.trackformer`, which explains them."""

    birth_score: float = 0.4
    track_score: float = 0.4
    revival_score: float = 0.4
    nms_iou: float = 0.9
    patience_frames: int = 5
    renew_patience: bool = True
    track_queries: bool = True


class _Tracks(NamedTuple):
    """Columns. `embeddings` and `references` are from the last frame in which a track was active."""

    ids: Tensor
    classes: Tensor
    misses: Tensor
    active: Tensor
    embeddings: Tensor
    references: Tensor
    boxes: Tensor
    scores: Tensor

    def select(self, rows: Tensor) -> "_Tracks":
        return _Tracks(*(column[rows] for column in self))


class TrackFormer:
    """An online tracker for one sequence, which finds its own boxes."""

    needs = frozenset({"image", "own_boxes"})
    accepts = frozenset({"public"})

    def __init__(self, predictor: Predictor, rules: Rules, birth_filter: BirthFilter | None = None) -> None:
        self.predictor, self.rules, self.birth_filter = predictor, rules, birth_filter
        if birth_filter is not None:
            self.needs |= {"public"}
        self.counts = Counter(births_admitted=0, births_refused=0, revivals=0)
        self._tracks: _Tracks | None = None
        self._previous: Features | None = None
        self._next_id = 1

    @torch.no_grad()
    def update(
        self,
        boxes: Any = None,
        scores: Any = None,
        labels: Any = None,
        embeddings: Any = None,
        *,
        image: NDArray[np.uint8] | None = None,
        public: NDArray[np.float64] | None = None,
    ) -> Tracked:
        """Track into an (H, W, 3) RGB `image`. `public` (M, 4) is for the birth filter. Detections are ignored."""
        if image is None or (public is None and self.birth_filter is not None):
            wanted = "image=" if image is None else "public=, the frame's public boxes, for its birth filter"
            raise InputError(f"The tracker 'trackformer' needs {wanted}.")
        tracks = self._tracks if self.rules.track_queries else None
        queries = None if tracks is None else Queries(tracks.embeddings, tracks.references)
        features = self.predictor.encode(image)
        followed, found = self.predictor.decode(features, self._previous or features, queries, image.shape)
        births = self._start(found, public)
        tracks = births.select(births.ids[:0]) if tracks is None else self._continue(tracks, followed)

        # Older tracks suppress births, whatever their scores.
        seniority = torch.cat([tracks.scores + 1, births.scores])
        tracks = _Tracks(*map(torch.cat, zip(tracks, births, strict=True)))
        tracks = tracks.select(self._survivors(tracks, seniority))
        self._tracks, self._previous = tracks, features

        shown = tracks.select(tracks.active)
        return Tracked(
            ids=shown.ids.numpy(),
            boxes=shown.boxes.numpy(),
            rows=np.full(len(shown.ids), -1),
            scores=shown.scores.numpy(),
            labels=self.predictor.labels[shown.classes.numpy()],
        )

    def _continue(self, tracks: _Tracks, outputs: Outputs) -> _Tracks:
        """Continue or revive the tracks whose queries score well, and drop those that are out of patience."""
        scores = outputs.scores.gather(1, tracks.classes[:, None])[:, 0]
        active = scores > torch.where(tracks.active, self.rules.track_score, self.rules.revival_score)
        self.counts["revivals"] += int((active & ~tracks.active).sum())
        # Misses count the frames in which a track was retried: one first missed in t is retried from t + 1.
        misses = tracks.misses + ~tracks.active
        tracks = tracks._replace(
            misses=misses * ~active if self.rules.renew_patience else misses,
            active=active,
            embeddings=torch.where(active[:, None], outputs.embeddings, tracks.embeddings),
            references=torch.where(active[:, None], outputs.references, tracks.references),
            boxes=outputs.boxes,
            scores=scores,
        )
        return tracks.select(active | (tracks.misses < self.rules.patience_frames))

    def _start(self, outputs: Outputs, public: NDArray[np.float64] | None) -> _Tracks:
        """The tracks that the object queries start, as far as the birth filter admits them."""
        scores, classes = outputs.scores.max(1)
        rows = (scores > self.rules.birth_score).nonzero()[:, 0]
        if self.birth_filter is not None and public is not None:
            admitted = torch.tensor(self.birth_filter(outputs.boxes[rows].numpy(), public), dtype=torch.bool)
            self.counts["births_refused"] += int((~admitted).sum())
            rows = rows[admitted]
        self.counts["births_admitted"] += len(rows)
        ids = self._next_id + torch.arange(len(rows))
        self._next_id += len(rows)
        return _Tracks(
            ids=ids,
            classes=classes[rows],
            misses=torch.zeros_like(ids),
            active=torch.ones_like(ids, dtype=torch.bool),
            embeddings=outputs.embeddings[rows],
            references=outputs.references[rows],
            boxes=outputs.boxes[rows],
            scores=scores[rows],
        )

    def _survivors(self, tracks: _Tracks, seniority: Tensor) -> Tensor:
        """(N,) The inactive tracks, and the active ones that NMS within each class leaves."""
        rows = tracks.active.nonzero()[:, 0]
        keep = ~tracks.active
        keep[rows[batched_nms(tracks.boxes[rows], seniority[rows], tracks.classes[rows], self.rules.nms_iou)]] = True
        return keep
