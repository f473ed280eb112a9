"""One row on one sequence, as a worker process runs it: tracking, then scoring."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.data.writing import as_written, format_tracks
from mottrack.devices import numerics
from mottrack.pipeline.controls import control_vectors
from mottrack.pipeline.estimate import Agreement, References, measure_agreement
from mottrack.pipeline.extract import Inputs
from mottrack.pipeline.run import Needs, Pipeline, Vectors
from mottrack.pipeline.score import Scores, cached_scores
from mottrack.pipeline.worker import Failure, Saved
from mottrack.plugin.loader import Loader
from mottrack.progress import report
from mottrack.records import Method


def find_needs(loader: Loader, method: Method, sequence: Sequence) -> Needs:
    """The tracker must be created to be asked, since its options, its cost and its birth filter have a say."""
    return Pipeline(loader, method, sequence.fps, sequence.class_names).needs


class Outcome(NamedTuple):
    """The result of a job.

    Attributes:
        text: The result file.
        boxes: How many it holds.
        counts: See `Pipeline.counts`.
        seconds: By stage.
        device: The kind that the tracker's network ran on, if it has one.
        scores: None with neither ground truth nor references. A `Failure` here leaves the tracks as they are.
    """

    text: str
    boxes: int
    counts: dict[str, Any]
    seconds: dict[str, float]
    device: str | None
    scores: Scores | Agreement | Failure | None = None


@dataclass(frozen=True)
class Job:
    """All that a process needs to run a method on one sequence.

    Attributes:
        references: What stands in for the ground truth, if no sequence has any.
    """

    loader: Loader
    method: Method
    inputs: Inputs
    needs: Needs = field(default_factory=Needs)
    seed: int = 0
    references: References | None = None

    @property
    def sequence(self) -> Sequence:
        return self.inputs.sequence

    @cached_property
    def embeddings(self) -> Vectors | None:
        embedder, control = self.method.embedder, self.method.control
        if not embedder or (control == "none" and "embeddings" not in self.needs.required):
            return None  # a tracker need not take zeros to mean no appearance
        if control:
            vectors = control_vectors(control, self.sequence, self.inputs.detections, self.seed)
        else:
            vectors = self.inputs.embeddings[embedder].load()
        vectors.flags.writeable = False
        return vectors

    def __call__(self) -> Outcome:
        return self.finish(*self.track())

    def track(self, **options: Any) -> tuple[BoxTable, Pipeline]:
        """The tracks as a result file would hold them, and the pipeline that made them."""
        sequence = self.sequence
        pipeline = Pipeline(self.loader, self.method, sequence.fps, sequence.class_names, **options)
        return as_written(sequence, pipeline.run(self.inputs, self.embeddings)), pipeline

    def finish(self, tracks: BoxTable, pipeline: Pipeline) -> Outcome:
        device = numerics(self.loader.device) if pipeline.needs.network else None
        outcome = Outcome(format_tracks(self.sequence, tracks), len(tracks), pipeline.counts, pipeline.seconds, device)
        if not self.sequence.has_truth and self.references is None:
            return outcome
        report(Saved(outcome))
        start = time.perf_counter()
        try:
            scores = self._score(tracks)
        except Exception as error:
            return outcome._replace(scores=Failure.of(error))
        return outcome._replace(scores=scores, seconds=pipeline.seconds | {"score": time.perf_counter() - start})

    def _score(self, tracks: BoxTable) -> Scores | Agreement:
        if self.references is None:
            return cached_scores(self.sequence, tracks)
        return measure_agreement(self.sequence, self.references, tracks)
