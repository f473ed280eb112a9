"""One row on one sequence: tracking, post-processing and scoring. Tracking is never cached."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import with_masks
from mottrack.data.sequence import Sequence
from mottrack.data.writing import as_written, format_tracks
from mottrack.devices import prefetch
from mottrack.engine.protocol import Tracker, inputs_of, needs_of
from mottrack.errors import PluginError
from mottrack.pipeline.caching.entries import EmbeddingEntries
from mottrack.pipeline.caching.models import uses_device
from mottrack.pipeline.caching.scores import cached_scores
from mottrack.pipeline.camera import count_identities
from mottrack.pipeline.comparison.grid import Appetite, Method, Row
from mottrack.pipeline.controls import control_vectors
from mottrack.pipeline.workers.toolbox import Toolbox
from mottrack.plugin.posts import PostContext, apply_post, split_chain


class Inputs(NamedTuple):
    """What a tracker reads. `embeddings` is (N, E) for the detections, and `warps` is (T, 2, 3)."""

    detections: BoxTable
    embeddings: NDArray[np.float32] | None = None
    warps: NDArray[np.float64] | None = None
    public: BoxTable | None = None


@dataclass
class Outcome:
    """The result of a job.

    Attributes:
        text: The result file.
        scores: TrackEval's counts by class name; empty without ground truth.
        evidence: By class name, for intervals and the gallery.
        counts: The tracker's own, such as births admitted and refused.
        seconds: By stage.
    """

    text: str
    scores: dict[str, Any]
    evidence: dict[str, Any]
    counts: dict[str, Any]
    seconds: dict[str, float]


@dataclass(frozen=True)
class Job:
    """Everything that a process needs to run `row` on `sequence`, which is already strided.

    Attributes:
        inputs: All but the embeddings, which `load` adds.
        embeddings: Where the cache holds them, and the (N,) rows of those that belong to the detections.
        options: These override the options in the tracker's SPEC.
    """

    toolbox: Toolbox
    row: Row
    sequence: Sequence
    inputs: Inputs
    embeddings: tuple[EmbeddingEntries, NDArray[np.int64]] | None = None
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict, init=False)

    def load(self) -> Inputs:
        if self.row.control:
            vectors = control_vectors(self.row.control, self.sequence, self.inputs.detections, self.seed)
        elif self.embeddings:
            entries, rows = self.embeddings
            vectors = entries.load(rows)
        else:
            return self.inputs
        vectors.flags.writeable = False
        return self.inputs._replace(embeddings=vectors)

    def track(self, inputs: Inputs, **options: Any) -> tuple[BoxTable, dict[str, Any]]:
        """The tracks as a result file would hold them, and the tracker's counts."""
        from mottrack.engine.sequence import track_sequence  # loads numba, which the parent of the workers is spared

        tracker = _create_tracker(self.toolbox, self.row.method, self.sequence, **{**self.options, **options})
        wanted, pictures = inputs_of(tracker), self.sequence.pictures
        with self._timing("track"):
            tracks = track_sequence(
                tracker,
                inputs.detections,
                embeddings=inputs.embeddings if "embeddings" in wanted else None,
                warps=inputs.warps if "warp" in wanted else None,
                public=inputs.public if "public" in wanted else None,
                images=prefetch(pictures.read(range(self.sequence.length))) if pictures and "image" in wanted else None,
            )
        context = PostContext(self.sequence.fps, inputs.detections, inputs.embeddings, inputs.warps)
        for spec in split_chain(self.row.post):
            with self._timing("post"):
                tracks = apply_post(self.toolbox.choose("post", spec), tracks, context)
        counts = _counts_of(tracker)
        if inputs.warps is not None:
            counts["identity_warps"] = count_identities(inputs.warps)
        return as_written(self.sequence, with_masks(tracks, inputs.detections)), counts

    def finish(self, tracks: BoxTable, counts: dict[str, Any]) -> Outcome:
        with self._timing("score"):
            scores, evidence = cached_scores(self.sequence, tracks) if self.sequence.has_truth else ({}, {})
        return Outcome(format_tracks(self.sequence, tracks), scores, evidence, counts, dict(self.seconds))

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start


def run_job(job: Job) -> Outcome:
    return job.finish(*job.track(job.load()))


def find_appetite(question: tuple[Toolbox, Method, Sequence]) -> Appetite:
    """Create the tracker to ask what it reads, since its cost and its birth filter have a say in that."""
    toolbox, method, sequence = question
    tracker = _create_tracker(toolbox, method, sequence)
    parts: list[Any] = [tracker, *(toolbox.choose("post", spec).component.factory for spec in split_chain(method.post))]
    needs, inputs = (frozenset().union(*map(read, parts)) for read in (needs_of, inputs_of))
    if "own_boxes" in needs:
        inputs -= {"embeddings"}  # they belong to the detections, which it ignores
    return Appetite(needs, inputs, uses_device(toolbox.choose("tracker", method.tracker)))


def _counts_of(tracker: Tracker) -> dict[str, Any]:
    counts = {str(name): np.asarray(count).tolist() for name, count in getattr(tracker, "counts", {}).items()}
    if not all(isinstance(count, int | float) and math.isfinite(count) for count in counts.values()):
        raise PluginError(f"A tracker's counts must be finite numbers, not {counts}.")
    return counts


def _create_tracker(toolbox: Toolbox, method: Method, sequence: Sequence, /, **options: Any) -> Tracker:
    return toolbox.create_tracker(
        method.tracker,
        fps=sequence.fps,
        cost=method.cost,
        public_filter=method.public_filter,
        class_names=sequence.class_names,
        **options,
    )
