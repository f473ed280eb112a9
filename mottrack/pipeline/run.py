"""The one way from a sequence's inputs to its tracks, whole or frame by frame. Tracking is never cached."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import with_masks
from mottrack.data.sequence import Sequence
from mottrack.devices import prefetch
from mottrack.engine.protocol import Tracked, inputs_of, needs_of
from mottrack.errors import InputError, PluginError
from mottrack.pipeline.camera import CameraMotion, count_identities, is_identity
from mottrack.pipeline.extract import Inputs
from mottrack.plugin.datasets import require_inputs
from mottrack.plugin.detectors import Detections, Frame
from mottrack.plugin.embedders import Embedder, embed_frames
from mottrack.plugin.loader import Loader
from mottrack.plugin.posts import PostContext, apply_post, split_chain
from mottrack.plugin.spec import locate
from mottrack.plugin.trackers import create_tracker
from mottrack.progress import heartbeat
from mottrack.records import Method

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Needs:
    """What a method reads besides detections. `engine.protocol.Tracker` lists the names.

    Attributes:
        required: What it cannot run without.
        used: That, and what it takes when it is at hand.
        network: Whether its tracker runs one.
    """

    required: frozenset[str] = frozenset()
    used: frozenset[str] = frozenset()
    network: bool = False

    @property
    def reads_detections(self) -> bool:
        return "own_boxes" not in self.required

    def check(self, tracker: str, sequences: list[Sequence], camera: str | None) -> None:
        if "warp" in self.required and camera in (None, "none"):
            raise InputError(f"The tracker {tracker} needs the camera's motion, which --camera none turns off.")
        require_inputs(f"The tracker {tracker}", self.required, sequences)


class Pipeline:
    """A method, ready for one video. `options` override those in the tracker's SPEC.

    Attributes:
        seconds: Spent so far in ``track`` and ``post``.
    """

    def __init__(
        self, loader: Loader, method: Method, fps: float, class_names: Mapping[int, str] | None, /, **options: Any
    ) -> None:
        self._supplied: dict[str, Any] = {"fps": fps, "class_names": class_names, "device": loader.device}
        self.tracker = create_tracker(
            locate(method.tracker, loader.folder),
            cost=method.cost,
            public_filter=method.public_filter,
            registry=loader.registry,
            **self._supplied,
            **options,
        )
        self._posts = [loader.choose("post", spec) for spec in split_chain(method.post)]
        parts: list[Any] = [self.tracker, *(post.component.factory for post in self._posts)]
        required, used = (frozenset().union(*map(read, parts)) for read in (needs_of, inputs_of))
        if "own_boxes" in required:
            used -= {"embeddings"}  # they belong to the detections, which it ignores
        self.needs = Needs(required, used, loader.choose("tracker", method.tracker).takes("device"))
        self.seconds: dict[str, float] = {}
        self._identity_warps: int | None = None

    @property
    def counts(self) -> dict[str, Any]:
        """The tracker's own, such as births admitted and refused, and ``identity_warps`` if it was given warps."""
        counts = {str(name): np.asarray(count).tolist() for name, count in getattr(self.tracker, "counts", {}).items()}
        if not all(isinstance(count, int | float) and math.isfinite(count) for count in counts.values()):
            raise PluginError(f"A tracker's counts must be finite numbers, not {counts}.")
        return counts if self._identity_warps is None else counts | {"identity_warps": self._identity_warps}

    def run(self, inputs: Inputs, embeddings: Vectors | None = None) -> BoxTable:
        """Track and post-process a whole sequence. `embeddings` is (N, E) for its detections."""
        from mottrack.engine.sequence import track_sequence  # loads numba, which the parent of the workers is spared

        sequence, wanted = inputs.sequence, inputs_of(self.tracker)
        pictures = sequence.pictures if "image" in wanted else None
        with self._timing("track"):
            tracks = track_sequence(
                self.tracker,
                inputs.detections,
                embeddings=embeddings if "embeddings" in wanted else None,
                warps=inputs.warps if "warp" in wanted else None,
                public=sequence.public() if "public" in wanted else None,
                images=prefetch(pictures.read(range(sequence.length))) if pictures else None,
                times=sequence.pictures.timestamps if has_own_times(sequence) and sequence.pictures else None,
            )
        context = PostContext(sequence.fps, inputs.detections, embeddings, inputs.warps)
        for post in self._posts:
            with self._timing("post"):
                tracks = apply_post(post, tracks, context, **self._supplied)
        self._identity_warps = None if inputs.warps is None else count_identities(inputs.warps)
        return with_masks(tracks, inputs.detections)

    def stream(
        self,
        frames: Iterable[tuple[Frame, Detections]],
        embedder: Embedder | None,
        motion: CameraMotion | None,
        batch_frames: int,
    ) -> Generator[tuple[Frame, Detections, Tracked], None, None]:
        """Track frames as they come. They are read in a thread, and up to `batch_frames` are embedded at once."""
        from mottrack.engine.sequence import checked, track_frame

        tracker = checked(self.tracker)
        waiting: deque[tuple[Frame, Detections, Any]] = deque()

        def to_embed() -> Iterator[tuple[Any, Any]]:
            for frame, found in frames:
                waiting.append((frame, found, motion.update(frame.image) if motion else None))
                yield frame.pixels, found.boxes

        with closing(embed_frames([embedder] if embedder else [], to_embed(), max_frames=batch_frames)) as embedded:
            for vectors in embedded:
                frame, found, warp = waiting.popleft()
                if motion:
                    self._identity_warps = (self._identity_warps or 0) + bool(frame.index and is_identity(warp))
                public = None if frame.public is None else frame.public.boxes
                given = (*found[:3], vectors[0] if vectors else None, warp, public, frame.image)
                columns = {"masks": found.masks, **frame.columns}
                yield frame, found, track_frame(tracker, *given, time=frame.time, **columns)

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0.0) + time.perf_counter() - start
        heartbeat()


def has_own_times(sequence: Sequence) -> bool:
    """Whether the pictures' timestamps hold, which they do not once the frame rate has been corrected."""
    pictures = sequence.whole.pictures
    return pictures is not None and pictures.fps == sequence.whole.fps
