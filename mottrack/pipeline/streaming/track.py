"""Tracks one video, folder of pictures or camera as a stream, in bounded memory."""

import logging
import math
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from mottrack.data.limits import MAX_FRAMES
from mottrack.data.sequence import Sequence
from mottrack.devices import prefetch
from mottrack.engine.protocol import Tracker, inputs_of, needs_of
from mottrack.engine.sequence import track_frame
from mottrack.errors import InputError
from mottrack.pipeline.camera import CameraMotion, is_identity
from mottrack.pipeline.streaming.boxes import detected_boxes, given_boxes
from mottrack.pipeline.streaming.output import TrackOutput, check_outputs
from mottrack.pipeline.streaming.source import Camera, open_source, timed_pictures
from mottrack.plugin.component import Choice
from mottrack.plugin.detectors import Detections, Frame
from mottrack.plugin.embedders import Embedder, embed_frames
from mottrack.plugin.registry import Registry, load_registry
from mottrack.plugin.trackers import create_tracker, threshold_note
from mottrack.progress import progress_bars

log = logging.getLogger(__name__)

DEFAULT_TRACKER = "auto"
DEFAULT_EMBEDDER = "odesa"  # for trackers that cannot do without one


@dataclass(frozen=True)
class TrackSummary:
    """What `track` did.

    Attributes:
        class_names: The meaning of the labels that occur in the file.
        counts: The tracker's own, and ``identity_warps`` if the camera's motion was estimated.
    """

    frames: int
    highest_id: int
    seconds: float
    class_names: dict[int, str]
    counts: dict[str, int]


def track(
    source: str | int | Path,
    out: str | Path = "tracks.txt",
    *,
    detector: str | None = None,
    detections: str | Path | None = None,
    tracker: str = DEFAULT_TRACKER,
    embedder: str | None = None,
    cost: str | None = None,
    video: str | Path | None = None,
    camera: str | None = "flow",
    fps: float | None = None,
    max_frames: int | None = None,
    shift_frames: int = 0,
    class_map: str | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
) -> TrackSummary:
    """Write the tracks of `source` to `out` as MOT text, and draw them into `video`.

    `source` is a video, a folder of pictures, a sequence folder or a camera's number. After an error or Ctrl-C,
    the files hold the frames tracked so far. See ``mottrack track --help`` for the other arguments.
    """
    if detector and detections:
        raise InputError("Give --detector or --detections, not both.")
    registry = load_registry(plugins)
    out, video, detections = Path(out).expanduser(), _path(video), _path(detections)
    registry.choose("tracker", tracker)  # options are checked before anything slow is loaded
    detector_choice = registry.choose("detector", detector) if detector else None
    embedder_choice = registry.choose("embedder", embedder) if embedder else None
    motion = CameraMotion(camera) if camera and camera != "none" else None
    sequence = open_source(source, fps, registry)
    check_outputs(out, video, sequence, [detections, *registry.files])
    live = isinstance(sequence.pictures, Camera)

    decoded = prefetch(islice(timed_pictures(sequence), max_frames), 1 if live else 4)
    times: deque[float | None] = deque()
    images = _images(decoded, times)
    if detector_choice:
        boxes = detected_boxes(sequence, images, detector_choice, device)
    else:
        boxes = given_boxes(sequence, images, detections, shift=shift_frames, class_map=class_map)
    model = create_tracker(
        tracker, fps=sequence.fps, cost=cost, class_names=boxes.class_names or None, device=device, registry=registry
    )
    _check_needs(model, tracker, sequence, bool(detector or detections), motion is not None)
    embedders = _embedders(model, tracker, embedder_choice, registry, device)
    motion = motion if "warp" in inputs_of(model) else None
    public = sequence.public() if "public" in inputs_of(model) else None

    started, identities, ids = time.perf_counter(), 0, 0
    lowest, highest = math.inf, -math.inf
    length = min(sequence.length, max_frames or MAX_FRAMES)
    with (
        closing(decoded),
        closing(_with_appearance(boxes.stream, embedders, motion, live)) as frames,
        TrackOutput(out, video, sequence.fps, boxes.several_classes) as output,
        progress_bars() as bars,
    ):
        bar = bars.add_task(sequence.name, total=length if length < MAX_FRAMES else None)
        for index, (frame, found, embeddings, warp) in enumerate(frames):
            given = None if public is None else public.boxes[public.rows(index)]
            tracked = track_frame(model, found.boxes, found.scores, found.labels, embeddings, warp, given, frame.image)
            output.write(tracked, frame.image, times.popleft())
            identities += bool(index and motion and is_identity(warp))
            ids = max(ids, int(tracked.ids.max(initial=0)))
            lowest, highest = found.scores.min(initial=lowest), found.scores.max(initial=highest)
            bars.advance(bar)
    counts = {**getattr(model, "counts", {}), **({"identity_warps": identities} if motion else {})}
    names = {label: name for label, name in boxes.class_names.items() if label in output.labels}
    if note := threshold_note(tracker, counts, lowest, highest):
        log.warning("%s", note)
    return TrackSummary(output.frames, ids, time.perf_counter() - started, names, counts)


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _images(timed: Iterable[tuple[float | None, Any]], times: deque[float | None]) -> Iterator[Any]:
    for seconds, image in timed:
        times.append(seconds)
        yield image


def _check_needs(model: Tracker, spec: str, sequence: Sequence, has_boxes: bool, has_warps: bool) -> None:
    needs = needs_of(model)
    if "own_boxes" in needs and has_boxes:
        raise InputError(f"The tracker {spec} finds its own boxes. Leave out --detector and --detections.")
    if "own_boxes" not in needs and not (has_boxes or sequence.has_public):
        raise InputError("Say where boxes come from: --detector SPEC (see mottrack list), or --detections FILE.")
    if "public" in needs and not sequence.has_public:
        raise InputError(f"The tracker {spec} needs public detections, and {sequence.name} has none.")
    if "warp" in needs and not has_warps:
        raise InputError(f"The tracker {spec} needs the camera's motion. Leave out --camera none.")


def _embedders(model: Tracker, spec: str, choice: Choice | None, registry: Registry, device: str) -> list[Embedder]:
    if choice is None and "embeddings" in needs_of(model):
        log.info("The tracker %s needs an embedder; using %s.", spec, DEFAULT_EMBEDDER)
        choice = registry.choose("embedder", DEFAULT_EMBEDDER)
    if choice and "embeddings" not in inputs_of(model):
        log.info("The tracker %s uses no embeddings, so %s is not run.", spec, choice.spec)
        return []
    return [Embedder(choice, device)] if choice else []


def _with_appearance(
    stream: Iterable[tuple[Frame, Detections]], embedders: list[Embedder], motion: CameraMotion | None, live: bool
) -> Generator[tuple[Frame, Detections, Any, Any], None, None]:
    """Add embeddings and a warp, or None, to each frame. `stream` is read in the thread that feeds the embedder."""
    waiting: deque[tuple[Frame, Detections, Any]] = deque()

    def to_embed() -> Iterator[tuple[Any, Any]]:
        for frame, found in stream:
            waiting.append((frame, found, motion.update(frame.image) if motion else None))
            yield frame.pixels, found.boxes

    with closing(embed_frames(embedders, to_embed(), max_frames=8 if embedders and not live else 1)) as embedded:
        for vectors in embedded:
            frame, found, warp = waiting.popleft()
            yield frame, found, vectors[0] if vectors else None, warp
