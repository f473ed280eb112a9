"""Tracks one video, folder of pictures or camera as a stream, in bounded memory."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.limits import MAX_FRAMES
from mottrack.data.reading import read_detections
from mottrack.data.sequence import Sequence
from mottrack.devices import prefetch
from mottrack.errors import InputError
from mottrack.pipeline.camera import CameraMotion
from mottrack.pipeline.capture import Camera, open_source
from mottrack.pipeline.notes import HighThreshold
from mottrack.pipeline.run import Needs, Pipeline, has_own_times
from mottrack.pipeline.track_output import TrackOutput, check_outputs
from mottrack.plugin.component import Choice
from mottrack.plugin.datasets import require_inputs
from mottrack.plugin.detectors import NO_DETECTIONS, Detections, Frame, Selection, detector_inputs, frame_of
from mottrack.plugin.embedders import Embedder
from mottrack.plugin.loader import Loader
from mottrack.progress import progress_bars
from mottrack.records import Method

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

    After an error or Ctrl-C, the files hold the frames tracked so far, and earlier files of those names are kept.

    Args:
        source: A video, a folder of pictures, a sequence folder or a camera's number.
        out: The file for the tracks.
        detector: A SPEC to find the boxes with.
        detections: A file to read the boxes from instead. By default, a sequence folder's own.
        tracker: A SPEC.
        embedder: A SPEC, for a tracker that uses embeddings.
        cost: Replaces the tracker's matching cost.
        video: An ``.mp4``, ``.mov`` or ``.mkv`` file to draw the tracks into.
        camera: How to estimate the camera's motion: ``flow``, ``ecc`` or ``none``.
        fps: The frame rate, in place of the source's.
        max_frames: Stop after so many frames.
        shift_frames: Added to the frame numbers of `detections`.
        class_map: The classes of `detections` in the data's terms, like ``"0=car,2=bus"``.
        device: Where networks run: ``auto``, ``cpu``, ``cuda[:N]`` or ``mps``.
        plugins: Plugin files to load.
    """
    if detector and detections:
        raise InputError("Give --detector or --detections, not both.")
    plugins = [plugins] if isinstance(plugins, str | Path) else plugins
    loader = Loader(tuple(map(Path, plugins)), device=device)
    out, video, detections = Path(out).expanduser(), _path(video), _path(detections)
    specs = {"tracker": tracker, "detector": detector, "embedder": embedder}
    choices = {kind: loader.choose(kind, spec) for kind, spec in specs.items() if spec}  # before anything slow
    motion = CameraMotion(camera) if camera and camera != "none" else None
    sequence = open_source(source, fps, loader.registry)
    check_outputs(out, video, sequence, [detections, *loader.registry.files])
    live = isinstance(sequence.pictures, Camera)

    with closing(loader), closing(prefetch(islice(_frames(sequence), max_frames), 1 if live else 4)) as frames:
        if detector:
            boxes, class_names = _detected(frames, sequence, choices["detector"], loader)
            several_classes = len(sequence.scored_classes or class_names) != 1
        else:
            table = _read(detections, sequence, shift_frames, class_map) if detections else sequence.public()
            boxes, class_names = (_given(frame, table) for frame in frames), dict(sequence.class_names)
            classes = sequence.scored_classes or (() if table is None else np.unique(table.labels))
            several_classes = len(classes) > 1 or (table is None and not class_names)
        pipeline = Pipeline(loader, Method(tracker, cost), sequence.fps, class_names or None)
        _check_boxes(pipeline.needs, tracker, sequence, bool(detector or detections))
        pipeline.needs.check(tracker, [sequence], camera)
        model = _embedder(pipeline.needs, tracker, choices.get("embedder"), sequence, loader)
        motion = motion if "warp" in pipeline.needs.used else None

        started, highest_id, low, high = time.perf_counter(), 0, math.inf, -math.inf
        length = min(sequence.length, max_frames or MAX_FRAMES)
        with (
            closing(pipeline.stream(boxes, model, motion, batch_frames=8 if model and not live else 1)) as stream,
            TrackOutput(out, video, sequence, several_classes) as output,
            progress_bars() as bars,
        ):
            bar = bars.add_task(sequence.name, total=length if length < MAX_FRAMES else None)
            for frame, found, tracked in stream:
                output.write(tracked, frame.image, frame.time)
                highest_id = max(highest_id, int(tracked.ids.max(initial=0)))
                low, high = found.scores.min(initial=low), found.scores.max(initial=high)
                bars.advance(bar)
    if note := HighThreshold.find(tracker, pipeline.counts, low, high):
        log.warning("%s", note)
    names = {label: name for label, name in class_names.items() if label in output.labels}
    return TrackSummary(output.frames, highest_id, time.perf_counter() - started, names, pipeline.counts)


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _frames(sequence: Sequence) -> Iterator[Frame]:
    assert sequence.pictures is not None
    is_timed, public = isinstance(sequence.pictures, Camera) or has_own_times(sequence), sequence.public()
    for index, (seconds, image) in enumerate(sequence.pictures.timed()):
        frame = Frame(index, (image.shape[1], image.shape[0]), image, time=seconds if is_timed else None)
        frame.public = None if public is None else frame_of(public, index)
        yield frame


def _detected(
    frames: Iterable[Frame], sequence: Sequence, choice: Choice, loader: Loader
) -> tuple[Iterator[tuple[Frame, Detections]], dict[int, str]]:
    """Each frame with its detections, and what their labels mean."""
    require_inputs(f"The {choice.component}", detector_inputs(choice), [sequence])
    if "truth" in detector_inputs(choice):
        truth = sequence.scored_truth()
        frames = (replace(frame, truth=frame_of(truth, frame.index)) for frame in frames)
    detector = loader.load(choice, sequence)
    if isinstance(sequence.pictures, Camera):
        detector.batcher.size = 1  # waiting for a batch would delay every frame
    selection = Selection(choice, detector.class_names, sequence)
    return ((frame, selection.frame(raw)) for frame, raw in detector.stream(frames)), selection.class_names


def _given(frame: Frame, table: BoxTable | None) -> tuple[Frame, Detections]:
    if table is None:
        return frame, NO_DETECTIONS
    frame.columns = {name: column[table.rows(frame.index)] for name, column in table.extra.items()}
    return frame, frame_of(table, frame.index)


def _read(path: Path, sequence: Sequence, shift: int, class_map: str | None) -> BoxTable:
    """A file of detections, which may run past the pictures only when those are a video that breaks off."""
    assert sequence.pictures is not None
    if isinstance(sequence.pictures, Camera):
        raise InputError("A camera needs --detector, not a file of detections.")
    try:
        sequence.pictures.verify(sequence.length)
    except InputError:  # the frames before the break are still tracked, and the break is then reported
        sequence = replace(sequence, length=MAX_FRAMES)
    return read_detections(path, sequence, shift=shift, class_map=class_map)


def _check_boxes(needs: Needs, tracker: str, sequence: Sequence, has_boxes: bool) -> None:
    if not needs.reads_detections and has_boxes:
        raise InputError(f"The tracker {tracker} finds its own boxes. Leave out --detector and --detections.")
    if needs.reads_detections and not (has_boxes or sequence.has_public):
        raise InputError("Say where boxes come from: --detector SPEC (see mottrack list), or --detections FILE.")


def _embedder(needs: Needs, tracker: str, choice: Choice | None, sequence: Sequence, loader: Loader) -> Embedder | None:
    if choice is None and "embeddings" in needs.required:
        log.info("The tracker %s needs an embedder; using %s.", tracker, DEFAULT_EMBEDDER)
        choice = loader.choose("embedder", DEFAULT_EMBEDDER)
    if choice and "embeddings" not in needs.used:
        log.info("The tracker %s uses no embeddings, so %s is not run.", tracker, choice.spec)
        return None
    return loader.load(choice, sequence) if choice else None
