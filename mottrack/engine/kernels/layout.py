"""The engine's memory. Every field is 8 bytes wide, so that a formula can read any of them as a column."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any  # one element of a structured array, which numba passes by reference


def _record(floats: str = "", integers: str = "", **nested: Any) -> np.dtype[np.void]:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype([*nested.items(), *fields], align=True)


BOX = _record("x1 y1 x2 y2")

# With diagonal noise a Kalman filter splits into independent axes: centre x, centre y, two of size, and the score.
AXES = 5
AXIS = _record("value velocity variance covariance velocity_variance spread surprise drift")
NOISE = _record("measurement position velocity first_position first_velocity kept_when_lost", "scale")
UNSCALED, BY_WIDTH, BY_HEIGHT = range(3)
AREA_ASPECT, ASPECT_HEIGHT, WIDTH_HEIGHT = range(3)

MAX_PAIRS = 20_000_000  # in one stage, as candidates or as the cells of contested matrices
RECENT = 3  # frames of observations from which a heading is taken

DETECTION = _record(
    "score given_score noise_factor appearance_weight affinity gain"
    " probability rank reliability stronger_iou matched_iou",
    "row label group match selected considered has_appearance",
    box=BOX,
)
TRACK = _record(
    "score previous_score gain fit reliability probability hit_rate"
    " mean_gain mean_fit mean_rank mean_reliability mean_probability occluded matched_iou duplicate_iou",
    "id serial row label group kind match selected confirmed age hits streak misses slot remembered",
    box=BOX,
    last=BOX,
    anchor=BOX,
    heading=BOX,
    recent=(BOX, RECENT),
    recent_age=("i8", RECENT),
    axes=(AXIS, AXES),
    saved=(AXIS, AXES),
)
PAIR = _record("gain", "track detection chosen")

# Detections ordered by left edge. `reach` is the largest right edge so far.
EDGE = _record("left reach", "detection")

# What has been learned about one class: factors on the variances of each axis.
MAX_KINDS = 128
KIND = _record("fit", "group samples", measurement=("f8", AXES), position=("f8", AXES), velocity=("f8", AXES))

SCORE_SAMPLES = 512
DISTANCE_BINS = 1024
MOMENTS = _record("count mean variance")
SHAKE = _record("velocity variance")
SCENE = _record(
    "appearance_limit mean_fit",
    "frame next_id births tracks detections pairs contested kinds score_samples distance_samples unbounded_scores"
    " step cursor shown detail skipped_boxes seen_boxes ignored_boxes",
    extent=BOX,
    same=MOMENTS,
    other=MOMENTS,
    shake=(SHAKE, 2),
    sampled_scores=("f8", SCORE_SAMPLES),
    sampled_fits=("f8", SCORE_SAMPLES),
    distances=("i8", DISTANCE_BINS),
    kind=(KIND, MAX_KINDS),
)
SETTINGS = _record(
    "shake_memory",
    "form axes predict_tentative replay adaptive show_detections",
    noise=(NOISE, AXES),
)

TRACK_COLUMNS, DETECTION_COLUMNS, KIND_COLUMNS = TRACK.itemsize // 8, DETECTION.itemsize // 8, KIND.itemsize // 8

INSTRUCTION = _record("x y z", "operation out a b c")

NETWORK_INPUTS, NETWORK_WIDTH = 48, 32
NETWORK = _record(
    "",
    "count width",
    registers=("i8", NETWORK_INPUTS),
    first=("f4", (NETWORK_INPUTS + 1, NETWORK_WIDTH)),
    second=("f4", (NETWORK_WIDTH + 1, NETWORK_WIDTH)),
    last=("f4", NETWORK_WIDTH + 2),
    inputs=("f4", NETWORK_INPUTS),
    hidden=("f4", NETWORK_WIDTH),
    deeper=("f4", NETWORK_WIDTH),
)


class State(NamedTuple):
    """All that a tracker holds. Arrays have spare room; `scene` counts what is in use."""

    scene: Array  # (1,) SCENE
    settings: Array  # (1,) SETTINGS
    networks: Array  # NETWORK
    tracks: Array  # TRACK, oldest first
    detections: Array  # DETECTION, in the frame's order
    edges: Array  # EDGE
    pairs: Array  # PAIR: the list that formulas run over
    vectors: Array  # (detections, E) float32, unit length
    memory: Array  # (tracks, gallery, E) float32, indexed by a track's `slot`
    shown_integers: Array  # (rows, 4): id, detection row, label, frame
    shown_floats: Array  # (rows, 5): box, score
    registers: Array  # (registers, pairs) float64


class Frames(NamedTuple):
    """The input: one frame, or a whole sequence."""

    offsets: Array  # (T + 1,) int64
    boxes: Array  # (N, 4) float64
    scores: Array  # (N,) float64
    labels: Array  # (N,) int64, or empty for one class
    groups: Array  # likewise; only boxes of one group are matched
    embeddings: Array  # (N, E) float32, or no rows
    warps: Array  # (T, 2, 3) float64, or no rows


def empty_state(registers: int = 1, gallery: int = 1) -> State:
    """A state with no room yet."""
    scene = np.zeros(1, SCENE)
    scene["extent"] = (np.inf, np.inf, -np.inf, -np.inf)
    return State(
        scene,
        np.zeros(1, SETTINGS),
        networks=np.zeros(0, NETWORK),
        tracks=np.zeros(0, TRACK),
        detections=np.zeros(0, DETECTION),
        edges=np.zeros(0, EDGE),
        pairs=np.zeros(0, PAIR),
        registers=np.zeros((registers, 0)),
        vectors=np.zeros((0, 0), np.float32),
        memory=np.zeros((0, gallery, 0), np.float32),
        shown_integers=np.zeros((0, 4), np.int64),
        shown_floats=np.zeros((0, 5)),
    )


NO_FRAMES = Frames(
    offsets=np.zeros(1, np.int64),
    boxes=np.zeros((0, 4)),
    scores=np.zeros(0),
    labels=np.zeros(0, np.int64),
    groups=np.zeros(0, np.int64),
    embeddings=np.zeros((0, 0), np.float32),
    warps=np.zeros((0, 2, 3)),
)
