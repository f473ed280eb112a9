"""Motion models: constant-velocity Kalman filters, or functions of a plugin's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from mottrack.engine.extension import Extension
from mottrack.engine.kernels.layout import Array, Record
from mottrack.engine.pairs import FrameDetections, Values


@dataclass(frozen=True)
class Noise:
    """The standard deviations of one axis, in pixels or as a share of the box's `scale`.

    Attributes:
        position, velocity: The process noise of one frame.
        first_position, first_velocity: The uncertainty at birth.
        kept_when_lost: Each frame, the velocity of a lost track is multiplied by this.
    """

    measurement: float
    position: float
    velocity: float
    first_position: float
    first_velocity: float
    scale: Literal["pixel", "width", "height"] = "pixel"
    kept_when_lost: float = 1.0


@dataclass(frozen=True)
class Motion:
    """How tracks move.

    Attributes:
        form: The two axes that follow centre x and centre y. Aspect is width / height.
        axes: The noise of those four, and optionally of a fifth that follows the score.
        noise_factor: Multiplies each detection's measurement noise (StrongSORT).
        predict_tentative: Whether unconfirmed tracks move too.
        replay: After a gap, refit the filter along a straight path across it (OC-SORT).
        camera: Move tracks by the camera's warp, when one is given.
        adaptive: Learn factors on the noise from the innovations, per class.
        shake_memory: If positive, estimate camera motion from the boxes; this share of its speed lasts a frame.
    """

    form: Literal["area_aspect", "aspect_height", "width_height"]
    axes: tuple[Noise, ...]
    noise_factor: Callable[[FrameDetections], Values] | None = None
    predict_tentative: bool = True
    replay: bool = False
    camera: bool = False
    adaptive: bool = False
    shake_memory: float = 0.0

    def frozen_when_lost(self, *axes: int) -> Self:
        """The same model, in which these axes stop changing while a track is lost."""
        noises = (replace(noise, kept_when_lost=0.0) if at in axes else noise for at, noise in enumerate(self.axes))
        return replace(self, axes=tuple(noises))


@dataclass(frozen=True)
class MotionModel:
    """A motion model in place of the Kalman filter. Its functions are compiled like an `Extension`'s.

    Attributes:
        predict: ``(track, scene)`` moves ``track.box`` ahead by ``scene.elapsed`` frames. It may also set
            ``track.axes[i].spread``, the variances of centre x, centre y, width and height behind `Pairs.mahalanobis`.
        correct: ``(track, detection, scene)`` takes in a match. ``track.box`` then holds the box to show.
        start: The same for a new track, whose box is already the detection's.
        track, scene: Its fields, as in `Extension`.
        camera: Whether it wants the camera's motion, in ``scene.warp``.
    """

    predict: Callable[[Record, Record], None]
    correct: Callable[[Record, Record, Record], None]
    start: Callable[[Record, Record, Record], None] = lambda track, detection, scene: None
    track: Mapping[str, Any] = field(default_factory=dict)
    scene: Mapping[str, Any] = field(default_factory=dict)
    camera: bool = False

    def as_extension(self) -> Extension:
        predict, correct, start = self.predict, self.correct, self.start

        def predict_all(tracks: Array, detections: Array, scene: Record) -> None:
            for track in tracks:
                box, axes = track.box, track.axes
                x, y = (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2
                axes[0].spread = axes[2].spread = (0.2 * (box.x2 - box.x1)) ** 2
                axes[1].spread = axes[3].spread = (0.2 * (box.y2 - box.y1)) ** 2
                predict(track, scene)
                # Rules read the prediction from the axes too, as `innovation` and `velocity_x`.
                axes[0].value, axes[1].value = (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2
                axes[2].value, axes[3].value = box.x2 - box.x1, box.y2 - box.y1
                if scene.elapsed > 0:
                    axes[0].velocity = (axes[0].value - x) / scene.elapsed
                    axes[1].velocity = (axes[1].value - y) / scene.elapsed

        def correct_all(tracks: Array, detections: Array, scene: Record) -> None:
            for track in tracks:
                if track.age == 0:
                    start(track, detections[track.match], scene)
                elif track.match >= 0:
                    correct(track, detections[track.match], scene)

        return Extension(self.track, scene=self.scene, after_predict=predict_all, after_update=correct_all)


def _fixed(measurement_variance: float, velocity: float = 0.1, first_velocity: float = 100.0) -> Noise:
    return Noise(measurement_variance**0.5, 1.0, velocity, 10**0.5, first_velocity)


def _relative(scale: Literal["width", "height"]) -> Noise:
    return Noise(1 / 20, 1 / 20, 1 / 160, 2 / 20, 10 / 160, scale)


SORT_MOTION = Motion("area_aspect", (_fixed(1), _fixed(1), _fixed(10, 0.01), _fixed(10, 0.0, 0.0)))
DEEPSORT_MOTION = Motion(
    "aspect_height", (_relative("height"), _relative("height"), Noise(0.1, 0.01, 1e-5, 0.01, 1e-5), _relative("height"))
)
BOTSORT_MOTION = Motion("width_height", (_relative("width"), _relative("height")) * 2)
BOOSTTRACK_MOTION = Motion("aspect_height", (_fixed(1), _fixed(1), _fixed(0.01), _fixed(10)))
# A track stays at its last detection.
NO_MOTION = Motion("width_height", (Noise(0.0, 0.1, 0.0, 0.1, 0.0, "height"),) * 4)
