"""Hands each row its share of the feeds: the frames of its stride, less the detections that drop out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence, take_frames
from mottrack.digests import digest
from mottrack.pipeline.camera import chain_warps
from mottrack.pipeline.comparison.feeds import Feed, gather_feeds
from mottrack.pipeline.comparison.grid import Row
from mottrack.pipeline.comparison.jobs import Inputs, Job
from mottrack.pipeline.comparison.plan import Plan
from mottrack.pipeline.controls import survivors
from mottrack.pipeline.extract import no_boxes
from mottrack.pipeline.results.identity import labels_digest
from mottrack.pipeline.workers.executors import Executor


@dataclass(frozen=True)
class Portion:
    """A feed under one stride and dropout. `rows` (N,) are those of the feed that `detections` took."""

    feed: Feed
    sequence: Sequence
    detections: BoxTable
    rows: NDArray[np.int64]
    warps: NDArray[np.float64] | None
    detections_digest: str
    data_digest: str


class Supply:
    """Creating it runs the stages that read pictures, as far as the cache lacks their results."""

    def __init__(self, plan: Plan, executor: Executor) -> None:
        self._plan, self._toolbox = plan, executor.toolbox
        experiment, rows = plan.experiment, [row for row in plan.rows if row.method not in plan.broken]
        embedders = {
            jitter: tuple(
                dict.fromkeys(row.embedder for row in rows if row.jitter == jitter and row.embedder and not row.control)
            )
            for jitter in dict.fromkeys(row.jitter for row in plan.rows)
        }
        self.feeds = gather_feeds(
            [Feed(*pair) for pair in zip(plan.sequences, plan.detections, strict=True)],
            experiment.detector if any(map(plan.reads_detections, rows)) else None,
            embedders,
            experiment.camera if any(map(plan.reads_warps, rows)) else None,
            experiment.strides,
            experiment.seed,
            executor,
        )
        self._portions: dict[tuple[int, float, float], list[Portion]] = {}

    def portions(self, row: Row) -> list[Portion]:
        """One for each sequence. Rows under the same conditions share them."""
        if (key := (row.stride, row.dropout, row.jitter)) not in self._portions:
            self._portions[key] = [self._cut(feed, row) for feed in self.feeds[row.jitter]]
        return self._portions[key]

    def failure(self, row: Row) -> str | None:
        """Why the row cannot run, if so."""
        parts = (
            "--detector" * self._plan.reads_detections(row),
            row.embedder,
            "--camera" * self._plan.reads_warps(row),
        )
        messages = (feed.failures[part] for feed in self.feeds[row.jitter] for part in parts if part in feed.failures)
        return self._plan.broken.get(row.method) or next(messages, None)

    def jobs(self, row: Row) -> list[Job]:
        plan, jobs = self._plan, []
        for portion in self.portions(row):
            inputs = Inputs(
                portion.detections if plan.reads_detections(row) else no_boxes(portion.sequence),
                warps=portion.warps if plan.reads_warps(row) else None,
                public=portion.sequence.public() if "public" in plan.appetites[row.method].inputs else None,
            )
            entries = portion.feed.embeddings.get(row.embedder or "")
            embeddings = (entries, portion.rows) if entries else None
            jobs.append(Job(self._toolbox, row, portion.sequence, inputs, embeddings, plan.experiment.seed))
        return jobs

    def seconds(self, row: Row) -> dict[str, float]:
        """What the row's cached inputs cost when they were computed, for the frames of its stride."""
        feeds, plan = self.feeds[row.jitter], self._plan
        embedded = (feed.embeddings[row.embedder] for feed in feeds if row.embedder in feed.embeddings)
        totals = {
            "detect": sum(feed.seconds.get("detect", 0.0) for feed in feeds) * plan.reads_detections(row),
            "embed": sum(entries.seconds for entries in embedded),
            "camera": sum(feed.seconds.get("camera", 0.0) for feed in feeds) * plan.reads_warps(row),
        }
        return {stage: total / row.stride for stage, total in totals.items()}

    def _cut(self, feed: Feed, row: Row) -> Portion:
        sequence, frames = feed.sequence.strided(row.stride), range(0, feed.sequence.length, row.stride)
        every = no_boxes(feed.sequence) if feed.detections is None else feed.detections
        detections, rows = take_frames(every, frames)
        if row.dropout:
            kept = survivors(every, row.dropout, self._plan.experiment.seed)[rows]
            detections, rows = detections.select(kept), rows[kept]
        warps = None if feed.warps is None else chain_warps(feed.warps, frames)
        return Portion(feed, sequence, detections, rows, warps, digest(detections), labels_digest(sequence))
