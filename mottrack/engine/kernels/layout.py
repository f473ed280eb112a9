"""The engine's memory.

Every field is one word of 8 bytes, so that a formula can read any of them as a column. Extensions add fields after
those of TRACK, DETECTION and SCENE, so the kernel holds these as rows of words, whose width it learns as it runs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any  # one element of a structured array, which numba passes by reference
Function = TypeVar("Function", bound=Callable[..., Any])


def numba_options(**options: Any) -> Callable[[Function], Function]:
    """Have this function compiled with these options, and the functions that it is the first to call."""

    def decorate(function: Function) -> Function:
        vars(function)["numba_options"] = options
        return function

    return decorate


def apply_layer(inputs: Array, weights: Array, out: Array, floor: float) -> None:
    """One layer of a perceptron, for an extension's functions. A `floor` of 0 makes it a ReLU.

    The arrays are whole float32 fields of records, and `out` may be `inputs`. The last row of `weights` is the bias.
    It is several times faster when the number of outputs is a power of two.
    """
    out[: weights.shape[1]] = np.maximum(inputs[: len(weights) - 1] @ weights[:-1] + weights[-1], floor)


def _record(floats: str = "", integers: str = "", **nested: Any) -> np.dtype[np.void]:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype([*nested.items(), *fields], align=True)


BOX = _record("x1 y1 x2 y2")

# With diagonal noise a Kalman filter splits into independent axes: centre x, centre y, two of size, and the score.
AXES = 5
AXIS = _record("value velocity variance covariance velocity_variance spread")
FACTORS = _record("measurement position velocity")  # on the variances of one axis of one track
NOISE = _record("measurement position velocity first_position first_velocity kept_when_lost", "scale")
UNSCALED, BY_WIDTH, BY_HEIGHT = range(3)
AREA_ASPECT, ASPECT_HEIGHT, WIDTH_HEIGHT = range(3)

MAX_PAIRS = 20_000_000  # candidates in one stage
RECENT = 3  # frames of observations from which a heading is taken

DETECTION = _record(
    "score given_score noise_factor appearance_weight affinity gain stronger_iou matched_iou",
    "row label group match selected considered has_appearance",
    box=BOX,
)
TRACK = _record(
    "score previous_score lost_frames occluded matched_iou duplicate_iou",
    "id serial row label group match selected confirmed shown age hits streak misses slot remembered",
    box=BOX,
    last=BOX,
    anchor=BOX,
    heading=BOX,
    recent=(BOX, RECENT),
    recent_age=("i8", RECENT),
    axes=(AXIS, AXES),
    saved=(AXIS, AXES),
    factors=(FACTORS, AXES),
)
OBJECT = _record("", "index")  # stands in a record for a Python object, which the machine holds
PAIR = _record("gain", "track detection chosen")

# Detections ordered by left edge. `reach` is the largest right edge so far.
EDGE = _record("left reach", "detection")

DISTANCE_BINS = 1024
MOMENTS = _record("count mean variance")
SCENE = _record(
    "fps elapsed time appearance_limit",
    "form axes predict_tentative replay show_detections column_words"  # settings
    " frame updates timed_update next_id births tracks detections pairs distance_samples"
    " step cursor shown detail skipped_boxes seen_boxes ignored_boxes",
    noise=(NOISE, AXES),
    warp=("f8", (2, 3)),
    extent=BOX,
    same=MOMENTS,
    other=MOMENTS,
    distances=("i8", DISTANCE_BINS),
)

TRACK_WORDS, DETECTION_WORDS, SCENE_WORDS = TRACK.itemsize // 8, DETECTION.itemsize // 8, SCENE.itemsize // 8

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

    scene: Array  # (1, words) int64, starting with SCENE
    networks: Array  # NETWORK
    tracks: Array  # (rows, words) int64, starting with TRACK; oldest first. The last row stays blank
    detections: Array  # likewise for DETECTION, in the frame's order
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
    times: Array  # (T,) float64 seconds, or empty
    cuts: Array  # (T,) bool, or empty: which frames start a new shot
    columns: Array  # (N, words) int64: the extensions' columns, as they lie in a record


def first_state(scene: Array, track: Array, detection: Array, networks: Array, registers: int, gallery: int) -> State:
    """A state with no room yet, from one blank record of each kind."""
    scene, track, detection = (blank.copy().view(np.int64)[None] for blank in (scene, track, detection))
    return State(
        scene,
        networks,
        track,
        detection,
        edges=np.zeros(1, EDGE),
        pairs=np.zeros(0, PAIR),
        registers=np.zeros((registers, 0)),
        vectors=np.zeros((1, 0), np.float32),
        memory=np.zeros((1, gallery, 0), np.float32),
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
    times=np.zeros(0),
    cuts=np.zeros(0, bool),
    columns=np.zeros((0, 0), np.int64),
)
