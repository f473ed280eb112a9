"""The one way from a sequence's inputs to its tracks, whole or frame by frame. Tracking is never cached."""

import math
import pickle
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from threading import Lock
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mottrack.data.boxes import BoxTable, checked_boxes
from mottrack.data.masks import with_masks
from mottrack.data.sequence import Sequence
from mottrack.devices import download, prefetch
from mottrack.engine.protocol import Tracked, inputs_of, needs_of
from mottrack.errors import InputError, MottrackError, PluginError
from mottrack.pipeline.camera import CameraMotion, Motion, count_identities, is_identity
from mottrack.pipeline.coasting import Coasting
from mottrack.pipeline.extract import Inputs
from mottrack.pipeline.supervision import from_supervision
from mottrack.plugin.datasets import require_inputs
from mottrack.plugin.detectors import NO_DETECTIONS, Detections, Detector, Frame, Selection
from mottrack.plugin.embedders import Embedder, embed_frames
from mottrack.plugin.loader import Loader
from mottrack.plugin.model import checked_image
from mottrack.plugin.posts import PostContext, apply_post_by_shot, split_chain
from mottrack.plugin.spec import locate
from mottrack.plugin.trackers import create_tracker
from mottrack.progress import heartbeat
from mottrack.records import Method

PICKLE_FORMAT = 1
_BATCH_FRAMES = 8  # the most that are embedded at once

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

    @property
    def watches_camera(self) -> bool:
        """Whether it gets the camera's motion and the cuts. Other methods stay as published, and read no picture."""
        return bool(self.used & {"warp", "cut"})

    def check(self, tracker: str, sequences: list[Sequence], camera: str | None) -> None:
        if "warp" in self.required and camera in (None, "none"):
            raise InputError(f"The tracker {tracker} needs the camera's motion, which --camera none turns off.")
        require_inputs(f"The tracker {tracker}", self.required, sequences)


@dataclass(frozen=True)
class FrameReaders:
    """What a pipeline runs on each picture as it comes. For a whole sequence, `extract` does their work.

    Attributes:
        selection: What is kept of the detector's boxes.
        camera: The method that measures its motion and finds cuts.
        detect_every: The tracker is updated in every so many frames.
    """

    detector: Detector | None = None
    selection: Selection | None = None
    embedder: Embedder | None = None
    camera: str | None = None
    detect_every: int = 1


class Pipeline:
    """A method, ready for one video. `create_pipeline` makes one. `options` override those in the tracker's SPEC.

    Attributes:
        tracker: As `create_tracker` gives it.
        class_names: The meaning of the labels, where that is known.
        detections: Those of the latest frame, which its tracks' ``rows`` point into.
        seconds: Spent so far in ``track`` and ``post``.
    """

    def __init__(
        self, loader: Loader, method: Method, fps: float, class_names: Mapping[int, str] | None, /, **options: Any
    ) -> None:
        self._loader, self._method, self._options = loader, method, options
        self._supplied: dict[str, Any] = {"fps": fps, "class_names": class_names, "device": loader.device}
        self.class_names, self.readers, self._in_use = dict(class_names or {}), FrameReaders(), Lock()
        self.reset()
        self._posts = [loader.choose("post", spec) for spec in split_chain(method.post)]
        parts: list[Any] = [self.tracker, *(post.component.factory for post in self._posts)]
        required, used = (frozenset().union(*map(read, parts)) for read in (needs_of, inputs_of))
        if "own_boxes" in required:
            used -= {"embeddings"}  # they belong to the detections, which it ignores
        self.needs = Needs(required, used, loader.choose("tracker", method.tracker).takes("device"))

    def reset(self) -> None:
        """Start a new video, with ids from 1. The networks stay loaded."""
        method, loader = self._method, self._loader
        with self._alone():
            self.tracker = create_tracker(
                locate(method.tracker, loader.folder),
                cost=method.cost,
                public_filter=method.public_filter,
                registry=loader.registry,
                **self._supplied,
                **self._options,
            )
            self.seconds: dict[str, float] = {}
            self.detections = NO_DETECTIONS
            self._identity_warps: int | None = None
            self._frames, self._time, self._coasting = 0, -math.inf, Coasting()
            self._checked: Any = None
            self._camera: CameraMotion | None = None
            self._raw: Detections | None = None  # for a detector that reads its last output

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # a plugin file's classes cannot be imported

        with self._alone():
            own = {name: value for name, value in vars(self).items() if name not in ("readers", "_in_use")}
            # Apart, so that pipelines that are pickled together still share their networks.
            return {"format": PICKLE_FORMAT, "readers": self.readers, "own": cloudpickle.dumps(own)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if saved["format"] != PICKLE_FORMAT:
            raise InputError("This pipeline was pickled by another version of mottrack.")
        vars(self).update(pickle.loads(saved["own"]), readers=saved["readers"], _in_use=Lock())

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
        warps = inputs.warps if "warp" in self.needs.used else None
        pictures = sequence.pictures if "image" in wanted else None
        with self._timing("track"):
            tracks = track_sequence(
                self.tracker,
                inputs.detections,
                embeddings=embeddings if "embeddings" in wanted else None,
                warps=warps if "warp" in wanted else None,
                public=sequence.public() if "public" in wanted else None,
                images=prefetch(pictures.read(range(sequence.length))) if pictures else None,
                times=sequence.pictures.timestamps if has_own_times(sequence) and sequence.pictures else None,
                cuts=inputs.cuts,
            )
        context = PostContext(sequence.fps, inputs.detections, embeddings, warps)
        for post in self._posts:
            with self._timing("post"):
                tracks = apply_post_by_shot(post, tracks, context, inputs.cuts, **self._supplied)
                tracks = split_at_cuts(tracks, inputs.cuts)  # it cannot know the ids of the other shots
        self._identity_warps = None if warps is None else count_identities(warps)
        return with_masks(tracks, inputs.detections)

    def step(
        self,
        image: Any,
        boxes: ArrayLike | Detections | None = None,
        scores: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        time: float | None = None,
        **columns: Any,
    ) -> Tracked:
        """Track one frame. Call it for frames with no boxes too.

        Args:
            image: (H, W, 3) uint8 RGB. With None there is no camera motion, and no cut is found.
            boxes: (N, 4) x1, y1, x2, y2, or a `Detections`, mottrack's or supervision's. By default, the pipeline's
                detector finds them, or with `detect_every` the tracks are carried on without.
            scores: (N,) By default 1.
            labels: (N,) Integer classes. By default 0.
            time: In seconds, and never decreasing. With it, frames may be dropped or come at any rate.
            columns: Whatever else the tracker needs, such as ``pose=`` or ``public=``.
        """
        image = None if image is None else download(checked_image(image))
        if image is None and (self.readers.embedder or (boxes is None and self.readers.detector)):
            raise InputError("This pipeline's detector or embedder needs the picture.")
        if boxes is None and self.needs.reads_detections and not self.readers.detector and self._is_due():
            raise InputError("Pass this frame's boxes, even if there are none, or give create_pipeline a detector.")
        if unknown := columns.keys() - self.needs.used:
            raise InputError(f"This tracker takes no argument {min(unknown)!r}.")
        size = None if image is None else (image.shape[1], image.shape[0])
        frame = Frame(self._frames, size, image, time=time, columns=columns)
        return self._step(frame, None if boxes is None else _as_detections(boxes, scores, labels))

    def stream(
        self, frames: Iterable[tuple[Frame, Detections | None]], singly: bool
    ) -> Generator[tuple[Frame, Tracked], None, None]:
        """`step` for each frame. Unless `singly`, frames are read ahead, and the networks work on batches."""
        readers = self.readers
        if singly or readers.detect_every > 1:
            yield from ((frame, self._step(frame, found if self._is_due() else None)) for frame, found in frames)
            return
        if readers.detector:
            frames = self._detect(frame for frame, _ in frames)
        waiting: deque[tuple[Frame, Detections, Motion | None]] = deque()

        def to_embed() -> Iterator[tuple[Any, Any]]:
            for frame, found in frames:
                waiting.append((frame, found or NO_DETECTIONS, self._watch(frame)))
                yield frame.pixels, (found or NO_DETECTIONS).boxes

        embedders = [readers.embedder] if readers.embedder else []
        with closing(embed_frames(embedders, to_embed(), max_frames=_BATCH_FRAMES if embedders else 1)) as embedded:
            for vectors in embedded:
                frame, found, motion = waiting.popleft()
                yield frame, self._track(frame, found, motion, *vectors)

    def _step(self, frame: Frame, found: Detections | None) -> Tracked:
        with self._alone():
            if frame.time is not None and not self._time <= frame.time < math.inf:
                raise InputError(f"A time is finite and never decreases, but {frame.time} follows {self._time}.")
            if found is None and self._is_due():
                found = next(self._detect([frame]))[1] if self.readers.detector else NO_DETECTIONS
            embedder = self.readers.embedder
            vectors = embedder.embed(frame.pixels, found.boxes) if embedder and found else None
            return self._track(frame, found, self._watch(frame), vectors)

    def _is_due(self) -> bool:
        return self._frames % self.readers.detect_every == 0

    def _detect(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        assert self.readers.detector and self.readers.selection
        for frame, self._raw in self.readers.detector.stream(frames, self._raw):  # noqa: B020
            yield frame, self.readers.selection.frame(self._raw)

    def _watch(self, frame: Frame) -> Motion | None:
        if not self.readers.camera or frame.image is None:
            return None
        self._camera = self._camera or CameraMotion(self.readers.camera)
        return self._camera.update(frame.image)

    def _track(
        self, frame: Frame, found: Detections | None, motion: Motion | None, vectors: Vectors | None = None
    ) -> Tracked:
        """`found` is None in a frame that the detector skips."""
        from mottrack.engine.sequence import checked, track_frame

        # In a skipped frame, the latest boxes still show where the objects are.
        warp, cut = (motion.behind(*(found or self.detections)[:2]), motion.cut) if motion else (None, False)
        if warp is not None and "warp" in self.needs.used:
            self._identity_warps = (self._identity_warps or 0) + bool(self._frames and is_identity(warp))
        every = self.readers.detect_every
        seconds = self._frames / (every * self._supplied["fps"]) if frame.time is None else frame.time
        if every > 1 and warp is not None:
            self._coasting.add(warp, cut)
            warp, cut = self._coasting.warp, self._coasting.cut
        if found is None:
            tracked = self._coasting.at(seconds)
        else:
            self._checked = self._checked or checked(self.tracker)
            given = {"masks": found.masks, "public": frame.public and frame.public.boxes, **frame.columns}
            tracked = track_frame(
                self._checked, *found[:3], vectors, warp, image=frame.image, time=frame.time, cut=cut, **given
            )
            self.detections = found
            if every > 1:
                self._coasting = Coasting(tracked, seconds, self._coasting)
        self._frames, self._time = self._frames + 1, self._time if frame.time is None else frame.time
        return tracked

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._in_use.acquire(False):
            raise MottrackError(
                "Two threads are using this pipeline at once. Create one for each video; they can share a detector "
                "and an embedder."
            )
        try:
            yield
        finally:
            self._in_use.release()

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0.0) + perf_counter() - start
        heartbeat()


def _as_detections(boxes: Any, scores: Any, labels: Any) -> Detections:
    from mottrack.engine.inputs import as_boxes, as_column, as_labels

    masks = None
    if isinstance(boxes, Detections) or hasattr(boxes, "xyxy"):
        if scores is not None or labels is not None:
            raise InputError("A Detections has its own scores and labels.")
        boxes, scores, labels, masks = boxes if isinstance(boxes, Detections) else from_supervision(boxes)
    boxes = checked_boxes(as_boxes(boxes))
    scores = np.ones(len(boxes)) if scores is None else as_column(scores, np.float64, len(boxes), "scores")
    if not np.isfinite(scores).all():
        raise InputError(f"In row {np.isfinite(scores).argmin()}, the score is not finite.")
    labels = np.zeros(len(boxes), np.int64) if labels is None else as_labels(labels, len(boxes))
    return Detections(boxes, scores, labels, masks)


def split_at_cuts(tracks: BoxTable, cuts: NDArray[np.bool_] | None) -> BoxTable:
    """A new id for each later shot in which an id occurs."""
    if cuts is None or not cuts.any() or not len(tracks):
        return tracks
    shots = np.cumsum(cuts)[tracks.frames]
    pieces, piece_of = np.unique(np.column_stack((tracks.ids, shots)), axis=0, return_inverse=True)
    ids, is_later = pieces[:, 0], np.diff(pieces[:, 0], prepend=-1) == 0
    return replace(tracks, ids=np.where(is_later, ids.max() + np.cumsum(is_later), ids)[piece_of.ravel()])


def has_own_times(sequence: Sequence) -> bool:
    """Whether the pictures' timestamps hold, which they do not once the frame rate has been corrected."""
    pictures = sequence.whole.pictures
    return pictures is not None and pictures.fps == sequence.whole.fps
