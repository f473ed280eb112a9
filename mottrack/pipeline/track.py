"""Tracks one video as it comes, in bounded memory: from any source with `track`, or frame by frame in a program."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.limits import MAX_FRAMES
from mottrack.data.reading import read_detections
from mottrack.data.sequence import DEFAULT_FPS, Sequence
from mottrack.data.stream import Unending
from mottrack.devices import prefetch
from mottrack.errors import InputError
from mottrack.pipeline.camera import CameraMotion
from mottrack.pipeline.capture import Camera, is_table, open_source
from mottrack.pipeline.notes import HighThreshold
from mottrack.pipeline.run import FrameReaders, Needs, Pipeline, has_own_times
from mottrack.pipeline.track_output import TrackOutput, check_outputs
from mottrack.plugin.datasets import require_inputs
from mottrack.plugin.detectors import Detections, Detector, Frame, Selection, detector_inputs, frame_of
from mottrack.plugin.embedders import Embedder
from mottrack.plugin.loader import Loader, supplied_to
from mottrack.progress import progress_bars
from mottrack.records import Method, Row

log = logging.getLogger(__name__)

DEFAULT_TRACKER = "auto"
DEFAULT_EMBEDDER = "odesa:weights=plus"  # for trackers that cannot do without one


@dataclass(frozen=True)
class TrackSummary:
    """What `track` did.

    Attributes:
        class_names: The meaning of the labels that occur in the file.
        counts: The tracker's own, and ``identity_warps`` if the camera's motion was estimated.
        dropped: The frames of a live source that came while the tracker was busy, or were lost in a break.
    """

    frames: int
    highest_id: int
    seconds: float
    class_names: dict[int, str]
    counts: dict[str, int]
    dropped: int = 0


def create_pipeline(
    tracker: str | Mapping[str, Any] = DEFAULT_TRACKER,
    *,
    embedder: str | Embedder | None = None,
    cost: str | None = None,
    detector: str | Detector | None = None,
    camera: str | None = None,
    fps: float | None = None,
    detect_every: int = 1,
    public_filter: str | None = None,
    class_names: Mapping[int, str] | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
) -> Pipeline:
    """A pipeline for one video. Its `step` takes a picture, and gives the ids that `track` and `compare` would.

    Args:
        tracker: A SPEC, or a leaderboard's row. A row also gives the defaults of `embedder`, `cost`, `camera`, `fps`
            and `public_filter`, and any options that tuning found.
        embedder: A SPEC, or a loaded one from `create_embedder`, which pipelines can share across threads.
        cost: Replaces the tracker's matching cost.
        detector: A SPEC, or a loaded one from `create_detector`. Without it, `step` must be given the boxes.
        camera: How to measure the camera's motion and find cuts: ``flow`` (the default), ``ecc`` or ``none``.
        fps: The usual rate of the frames; 30 by default.
        detect_every: Detect in every so many frames, and carry the tracks through those between.
        public_filter: Gates births by the boxes that `step` is given as ``public=``.
        class_names: What your labels mean. A detector's classes are translated to these.
        device: Where networks run: ``auto``, ``cpu``, ``cuda[:N]`` or ``mps``.
        plugins: Plugin files to load.
    """
    row = Row(tracker=tracker, camera="flow") if isinstance(tracker, str) else Row(tracker)
    if row.post:
        raise InputError(f"This row needs the whole video, for --post {row.post}. Choose a row without a post.")
    if row.control:
        raise InputError("This row is a control, whose embeddings no network makes. Choose another.")
    for kind, meaning in (row.stands_for or {}).items():
        if meaning is None and not {"embedder": embedder, "cost": cost}.get(kind):
            raise InputError(
                f"The {kind} {row[kind]} was a Python object. Register it in a plugin file to use it here."
            )
        row[kind] = meaning
    spec = row.tuned["spec"] if row.tuned else row.tracker
    method = Method(spec, cost or row.cost, public_filter or row.public_filter)
    fps = (row.fps or DEFAULT_FPS) if fps is None else fps
    video = Sequence("The video", MAX_FRAMES, fps, class_names=dict(class_names or {}))
    camera = camera or row.camera or "none"
    pipeline = _build(_loader(plugins, device), method, video, detector, embedder or row.embedder, camera, detect_every)
    if (found := pipeline.readers.detector) and found.inputs - {"pictures", "previous"}:
        raise InputError(f"The {found.choice.component} needs a whole sequence: use mottrack.track.")
    pipeline.needs.check(spec, [], camera)
    return pipeline


def track(
    source: str | int | Path | None = None,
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
    detect_every: int = 1,
    max_frames: int | None = None,
    reconnect_seconds: float = 30.0,
    shift_frames: int = 0,
    class_map: str | None = None,
    device: str = "auto",
    plugins: Iterable[str | Path] = (),
) -> TrackSummary:
    """Write the tracks of `source` to `out`, and draw them into `video`.

    After an error or Ctrl-C, the files hold the frames tracked so far, and earlier files of those names are kept.

    Args:
        source: A video, a folder of pictures, a sequence folder, a camera's number, an RTSP or HTTP address, or
            ``-`` for standard input. Without it, `detections` are tracked alone.
        out: The file for the tracks: CSV if it ends in ``.csv``, JSON lines if in ``.jsonl``, and else MOT text.
            ``-`` is JSON lines on standard output.
        detector: A SPEC to find the boxes with.
        detections: A file to read the boxes from instead. By default, a sequence folder's own.
        tracker: A SPEC.
        embedder: A SPEC, for a tracker that uses embeddings.
        cost: Replaces the tracker's matching cost.
        video: An ``.mp4``, ``.mov`` or ``.mkv`` file to draw the tracks into.
        camera: How to measure the camera's motion and find cuts: ``flow``, ``ecc`` or ``none``.
        fps: The frame rate, in place of the source's.
        detect_every: Detect in every so many frames, and carry the tracks through those between.
        max_frames: Stop after so many frames.
        reconnect_seconds: How long to try to reach a live stream again after a break.
        shift_frames: Added to the frame numbers of `detections`.
        class_map: The classes of `detections` in the data's terms, like ``"0=car,2=bus"``.
        device: Where networks run: ``auto``, ``cpu``, ``cuda[:N]`` or ``mps``.
        plugins: Plugin files to load.
    """
    if detector and detections:
        raise InputError("Give --detector or --detections, not both.")
    if source is None and detections is None:
        raise InputError("Name a SOURCE to track, or give --detections FILE.")
    source = str(detections) if source is None else source
    loader = _loader(plugins, device)
    out, video, detections = Path(out).expanduser(), _path(video), _path(detections)
    specs = {"tracker": tracker, "detector": detector, "embedder": embedder}
    choices = {kind: loader.choose(kind, spec) for kind, spec in specs.items() if spec}  # before anything slow
    sequence = open_source(source, fps, loader.registry, reconnect_seconds)
    with ExitStack() as opened:
        unending = opened.enter_context(closing(sequence.pictures)) if isinstance(sequence.pictures, Unending) else None
        if is_table(source) and not detector:
            detections = detections or _path(str(source))
        check_outputs(out, video, sequence, [detections, *loader.registry.files])
        reads = detector_inputs(choices["detector"]) if detector else frozenset()
        require_inputs(f"The detector {detector}", reads, [sequence])
        table = None
        if not detector:
            table = _read(detections, sequence, shift_frames, class_map) if detections else sequence.public()
        pipeline = _build(loader, Method(tracker, cost), sequence, detector, embedder, camera, detect_every)
        _check_boxes(pipeline.needs, tracker, sequence, bool(detector or detections))
        pipeline.needs.check(tracker, [sequence], camera)
        if video or pipeline.readers.embedder:
            require_inputs(
                "--video" if video else f"The tracker {tracker}, with an embedder,", ["pictures"], [sequence]
            )

        singly = not sequence.pictures or bool(unending and unending.is_live)  # a live frame must not wait for others
        frames: Iterable[Any] = islice(_frames(sequence, table, with_truth="truth" in reads), max_frames)
        frames = frames if singly else opened.enter_context(closing(prefetch(frames, 4)))
        stream = opened.enter_context(closing(pipeline.stream(frames, singly)))
        several_classes = _has_several_classes(sequence, table, pipeline.class_names)
        output = opened.enter_context(TrackOutput(out, video, sequence, pipeline, several_classes))
        bars, length = opened.enter_context(progress_bars()), min(sequence.length, max_frames or MAX_FRAMES)
        bar = bars.add_task(sequence.name, total=length if length < MAX_FRAMES else None)
        started, highest_id, low, high = time.perf_counter(), 0, math.inf, -math.inf
        for frame, tracked in stream:
            output.write(frame, tracked)
            highest_id, scores = max(highest_id, int(tracked.ids.max(initial=0))), pipeline.detections.scores
            low, high = scores.min(initial=low), scores.max(initial=high)
            bars.advance(bar)
    if note := HighThreshold.find(tracker, pipeline.counts, low, high):
        log.warning("%s", note)
    names = {label: name for label, name in pipeline.class_names.items() if label in output.labels}
    seconds, dropped = time.perf_counter() - started, unending.dropped if unending else 0
    return TrackSummary(output.frames, highest_id, seconds, names, pipeline.counts, dropped)


def _loader(plugins: Iterable[str | Path], device: str) -> Loader:
    return Loader(tuple(map(Path, [plugins] if isinstance(plugins, str | Path) else plugins)), device=device)


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _build(
    loader: Loader, method: Method, sequence: Sequence, detector: str | Detector | None,
    embedder: str | Embedder | None, camera: str | None, detect_every: int,
) -> Pipeline:  # fmt: skip
    """With the networks that it needs. Each is loaded, unless it is given so."""

    def load(kind: type[Any], given: Any) -> Any:
        if not isinstance(given, str):
            return given
        choice = loader.choose(kind.__name__.lower(), given)
        return kind(choice, loader.device, **supplied_to(choice, sequence))

    if not (isinstance(detect_every, int) and detect_every >= 1):
        raise InputError(f"detect_every must be a whole number from 1, not {detect_every!r}.")
    camera = CameraMotion(camera).method if camera and camera != "none" else None  # refuses a mistyped one
    loaded = load(Detector, detector)
    selection = loaded and Selection(loaded.choice, loaded.class_names, sequence)
    pipeline = Pipeline(loader, method, sequence.fps / detect_every, (selection or sequence).class_names or None)
    if embedder is None and "embeddings" in pipeline.needs.required:
        log.info("The tracker %s needs an embedder; using %s.", method.tracker, embedder := DEFAULT_EMBEDDER)
    if embedder and "embeddings" not in pipeline.needs.used:
        log.info("The tracker %s uses no embeddings, so the embedder is not run.", method.tracker)
        embedder = None
    camera = camera if pipeline.needs.watches_camera else None
    pipeline.readers = FrameReaders(loaded, selection, load(Embedder, embedder), camera, detect_every)
    return pipeline


def _frames(sequence: Sequence, table: BoxTable | None, with_truth: bool) -> Iterator[tuple[Frame, Detections | None]]:
    """Each frame, with its boxes in `table` if there is one."""
    pictures, public = sequence.pictures, sequence.public()
    truth = sequence.scored_truth() if with_truth else None
    is_timed = isinstance(pictures, Unending) or has_own_times(sequence)
    for index, (seconds, image) in enumerate(pictures.timed() if pictures else repeat((None, None), sequence.length)):
        index += pictures.dropped if isinstance(pictures, Unending) else 0
        size = sequence.size if image is None else (image.shape[1], image.shape[0])
        frame = Frame(index, size, image, time=seconds if is_timed else None)
        frame.public, frame.truth, found = (
            None if one is None else frame_of(one, index) for one in (public, truth, table)
        )
        if table is not None:
            frame.columns = {name: column[table.rows(index)] for name, column in table.extra.items()}
        yield frame, found


def _has_several_classes(sequence: Sequence, table: BoxTable | None, class_names: Mapping[int, str]) -> bool:
    if table is None:
        return len(sequence.scored_classes or class_names) != 1
    return len(sequence.scored_classes or np.unique(table.labels)) > 1


def _read(path: Path, sequence: Sequence, shift: int, class_map: str | None) -> BoxTable:
    """A file of detections, which may run past the pictures only when those are a video that breaks off."""
    if isinstance(sequence.pictures, Camera):
        raise InputError("A camera needs --detector, not a file of detections.")
    try:
        if sequence.pictures:
            sequence.pictures.verify(sequence.length)
    except InputError:  # the frames before the break are still tracked, and the break is then reported
        sequence = replace(sequence, length=MAX_FRAMES)
    return read_detections(path, sequence, shift=shift, class_map=class_map)


def _check_boxes(needs: Needs, tracker: str, sequence: Sequence, has_boxes: bool) -> None:
    if not needs.reads_detections and has_boxes:
        raise InputError(f"The tracker {tracker} finds its own boxes. Leave out --detector and --detections.")
    if needs.reads_detections and not (has_boxes or sequence.has_public):
        raise InputError("Say where boxes come from: --detector SPEC (see mottrack list), or --detections FILE.")
