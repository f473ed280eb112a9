"""The constant-velocity Kalman filter, one axis at a time, and camera motion."""

import math

from mottrack.engine.kernels.layout import AREA_ASPECT, ASPECT_HEIGHT, BY_HEIGHT, BY_WIDTH, RECENT, Array, Record

_TINY = 1e-6
Measurement = tuple[float, float, float, float, float]


def measure(x1: float, y1: float, x2: float, y2: float, score: float, form: int) -> Measurement:
    x, y, width, height = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
    if form == AREA_ASPECT:
        return x, y, width * height, width / height, score
    return x, y, width / height if form == ASPECT_HEIGHT else width, height, score


def place_box(track: Record, form: int) -> None:
    """Set the track's box from its filter."""
    axes, box = track.axes, track.box
    width, height = max(axes[2].value, _TINY), max(axes[3].value, _TINY)
    if form == AREA_ASPECT:
        width, height = math.sqrt(width * height), math.sqrt(width / height)
    elif form == ASPECT_HEIGHT:
        width *= height
    box.x1, box.x2 = axes[0].value - width / 2, axes[0].value + width / 2
    box.y1, box.y2 = axes[1].value - height / 2, axes[1].value + height / 2


def _unit(noise: Record, box: Record) -> float:
    """The square of the length in which this axis's noise is given."""
    length = box.x2 - box.x1 if noise.scale == BY_WIDTH else box.y2 - box.y1 if noise.scale == BY_HEIGHT else 1.0
    return length * length


def start_filter(track: Record, values: Measurement, scene: Record) -> None:
    for index in range(scene.axes):
        axis, noise = track.axes[index], scene.noise[index]
        unit = _unit(noise, track.box)
        axis.value, axis.velocity, axis.covariance = values[index], 0.0, 0.0
        axis.variance, axis.velocity_variance = noise.first_position * unit, noise.first_velocity * unit
        axis.spread = axis.variance + noise.measurement * unit
        track.saved[index] = axis


def predict_filter(track: Record, scene: Record, frames: float, lost: bool) -> None:
    """Step ahead by `frames`. A whole number of them gives the variances of that many single steps."""
    # Noise on the velocity in the earlier steps reaches the position in the later ones.
    earlier = frames * max(frames - 1.0, 0.0) / 2
    earlier_squared = earlier * (2 * frames - 1.0) / 3
    for index in range(scene.axes):
        axis, noise, factors = track.axes[index], scene.noise[index], track.factors[index]
        unit = _unit(noise, track.box)
        position_noise = noise.position * unit * factors.position
        velocity_noise = noise.velocity * unit * factors.velocity
        if lost:
            axis.velocity *= noise.kept_when_lost if frames == 1.0 else noise.kept_when_lost**frames
        if 2 <= index <= 3 and axis.value + frames * axis.velocity <= 0.0:
            axis.velocity = 0.0
        axis.value += frames * axis.velocity
        growth = 2 * axis.covariance + frames * axis.velocity_variance + position_noise
        axis.variance += frames * growth + earlier_squared * velocity_noise
        axis.covariance += frames * axis.velocity_variance + earlier * velocity_noise
        axis.velocity_variance += frames * velocity_noise
    place_box(track, scene.form)
    for index in range(4):
        axis, noise = track.axes[index], scene.noise[index]
        axis.spread = axis.variance + noise.measurement * _unit(noise, track.box) * track.factors[index].measurement


def correct_filter(track: Record, values: Measurement, noise_factor: float, scene: Record) -> None:
    for index in range(scene.axes):
        axis, noise = track.axes[index], scene.noise[index]
        measurement = noise.measurement * _unit(noise, track.box) * track.factors[index].measurement
        precision = 1.0 / (axis.variance + measurement * noise_factor * noise_factor)
        innovation = values[index] - axis.value
        gain, velocity_gain = axis.variance * precision, axis.covariance * precision
        axis.value += gain * innovation
        axis.velocity += velocity_gain * innovation
        axis.velocity_variance -= velocity_gain * axis.covariance
        axis.variance *= 1.0 - gain
        axis.covariance *= 1.0 - gain
    place_box(track, scene.form)


def replay_gap(track: Record, detection: Record, scene: Record) -> None:
    """OC-SORT's re-update: go back to the last match, and feed the filter a straight path across the gap."""
    for index in range(scene.axes):
        track.axes[index] = track.saved[index]
    a, b = track.last, detection.box
    frames = (track.lost_frames + min(scene.elapsed, 1.0)) / (track.misses + 1)
    for step in range(track.misses):
        t = (step + 1) / (track.misses + 1)
        x1, y1 = a.x1 + t * (b.x1 - a.x1), a.y1 + t * (b.y1 - a.y1)
        x2, y2 = a.x2 + t * (b.x2 - a.x2), a.y2 + t * (b.y2 - a.y2)
        values = measure(x1, y1, x2, y2, track.score + t * (detection.score - track.score), scene.form)
        predict_filter(track, scene, frames, step < 0)
        correct_filter(track, values, 1.0, scene)
    predict_filter(track, scene, frames, track.misses < 0)


def _warp_box(box: Record, warp: Array, zoom: float) -> None:
    x, y = (box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2
    x, y = warp[0, 0] * x + warp[0, 1] * y + warp[0, 2], warp[1, 0] * x + warp[1, 1] * y + warp[1, 2]
    width, height = zoom * (box.x2 - box.x1), zoom * (box.y2 - box.y1)
    box.x1, box.y1, box.x2, box.y2 = x - width / 2, y - height / 2, x + width / 2, y + height / 2


def warp_track(track: Record, warp: Array, scene: Record) -> None:
    """Move a track with the camera. Boxes stay upright, and the variances are left as they are."""
    a, b, c, d = warp[0, 0], warp[0, 1], warp[1, 0], warp[1, 1]
    zoom, form = math.sqrt(abs(a * d - b * c)), scene.form
    third = zoom * zoom if form == AREA_ASPECT else 1.0 if form == ASPECT_HEIGHT else zoom
    fourth = 1.0 if form == AREA_ASPECT else zoom
    for axes in (track.axes, track.saved):
        x, y = axes[0], axes[1]
        x.value, y.value = a * x.value + b * y.value + warp[0, 2], c * x.value + d * y.value + warp[1, 2]
        x.velocity, y.velocity = a * x.velocity + b * y.velocity, c * x.velocity + d * y.velocity
        axes[2].value *= third
        axes[2].velocity *= third
        axes[3].value *= fourth
        axes[3].velocity *= fourth
    _warp_box(track.last, warp, zoom)
    for index in range(RECENT):
        _warp_box(track.recent[index], warp, zoom)
    if scene.axes:
        place_box(track, form)
