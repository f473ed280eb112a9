"""The steps of one frame, in their order."""

import math

import numpy as np

from mottrack.engine import Extension
from mottrack_plugins.auto.model import motion, showing, video
from mottrack_plugins.auto.model.networks import EXAMPLE, MAX_OUTPUTS, MAX_WIDTH, Record, unchecked
from mottrack_plugins.auto.model.video import ESTABLISHED

_SAME_PLACE = 0.7  # IoU
BLANK_SCORE = 0.7
_LEAP = 25.0  # units


@unchecked
def predict(tracks: Record, detections: Record, scene: Record) -> None:
    video.keep_time(detections, scene)
    video.predict_pan(scene)
    extent = scene.extent
    scene.unsettled, scene.density = 1.0, len(detections) / ((extent.x2 - extent.x1) * (extent.y2 - extent.y1))
    for index in range(scene.class_count):
        video.summarise(scene.classes[index], scene)
    for detection in detections:
        detection.log_width = math.log(detection.box.x2 - detection.box.x1)
        detection.log_height = math.log(detection.box.y2 - detection.box.y1)
        if detection.score == 0.0:  # no detector reports a box that it gives no chance, so this is a blank
            detection.probability = BLANK_SCORE
    warped = scene.warp[0, 2] != 0.0 or scene.warp[1, 2] != 0.0 or scene.warp[0, 0] != 1.0
    for track in tracks:
        if warped:
            motion.warp(track, scene.warp)
        motion.predict(track, scene)
        track.log_gap = math.log(track.gap)
        _open_window(track, scene, track.reach)


def _open_window(track: Record, scene: Record, reach: float) -> None:
    """Tell the engine where the track is, and how far from there to look for its detection."""
    x, y = track.guess[0] + scene.shift[0], track.guess[1] + scene.shift[1]
    motion.set_box(track, x, y, track.guess[2], track.guess[3])
    for axis in range(2):
        radius = track.unit * (reach + 0.3)
        track.axes[axis].value = y if axis else x
        track.axes[axis].spread = radius * radius + 9 * scene.unsettled * scene.shift_variance[axis]


@unchecked
def settle_camera(tracks: Record, detections: Record, scene: Record) -> None:
    """Between the stages. The first has given each track its likeliest detection, and matched the sure ones."""
    video.find_shift(tracks, scene, False)
    scene.unsettled, scene.free_tracks, scene.free_boxes = 0.1, 0.0, 0.0
    for track in tracks:
        if track.match < 0:
            scene.free_tracks += track.hope * (track.seen >= ESTABLISHED)
            # A good embedder knows an object anywhere near.
            _open_window(track, scene, 2 * track.reach + _LEAP * scene.trust**2 * (track.seen >= ESTABLISHED))
    for detection in detections:
        scene.free_boxes += detection.reliability * detection.probability * (detection.match < 0)


@unchecked
def follow_camera(tracks: Record, detections: Record, scene: Record) -> None:
    for track in tracks:
        if track.match >= 0:
            box = detections[track.match].box
            track.offset[0] = (box.x1 + box.x2) / 2 - track.expected[0]
            track.offset[1] = (box.y1 + box.y2) / 2 - track.expected[1]
            track.lead = max(track.belief, 0.05)
    if len(detections):
        video.find_shift(tracks, scene, True)
        video.learn_pan(scene)
    for track in tracks:
        motion.carry(track, scene.shift)
        for axis in range(2):
            track.guess[axis] += scene.shift[axis]
            track.expected[axis] += scene.shift[axis]
        motion.set_box(track, track.guess[0], track.guess[1], track.guess[2], track.guess[3])


@unchecked
def update(tracks: Record, detections: Record, scene: Record) -> None:
    if not scene.looking:
        return
    for index in range(scene.class_count):
        scene.classes[index].in_view = scene.classes[index].missing = 0.0
    for track in tracks:
        found = track.match >= 0
        if track.age == 0:
            motion.start(track, detections[track.match], scene)
            motion.follow_neighbours(track, tracks)
        elif track.seen >= ESTABLISHED:
            video.count(scene.classes[track.row_of_class], track, found)
        elif track.seen == 1 and track.gap < 1.5:
            video.count_birth(track, scene)
        if found:
            track.crowding = detections[track.match].stronger_iou
            if track.age:
                motion.correct(track, detections[track.match], scene)
        track.run = track.run + 1.0 if found else 0.0
        track.found_rate += (found - track.found_rate) / min(track.span + track.gap + 1.0, 30.0)
        for axis in range(2):
            track.axes[axis].velocity = track.velocity[axis] + scene.pan[axis]
    for track in tracks[: len(tracks) if scene.class_count > 1 else 0]:
        track.renamed = track.match < 0 and track.belief > 0.1 and _is_renamed(track, detections)
    scene.trust = showing.trust_in_appearance(scene)
    if scene.objects:
        _pass_on_ids(tracks, scene)


def _pass_on_ids(tracks: Record, scene: Record) -> None:
    """When the count is known and every id is out, a newcomer is the lost object that could best have got there."""
    scene.named = 0
    for track in tracks:
        scene.named += track.id > 0
    for track in tracks[: len(tracks) if scene.named == scene.objects else 0]:
        if track.id == 0 and track.match >= 0 and track.seen > 1 and track.belief > scene.min_show:
            best, lowest = -1, math.inf
            for index in range(len(tracks)):
                lost = tracks[index]
                # Had both been seen at once for long, they would be two objects.
                if lost.id > 0 and lost.match < 0 and lost.gap > min(track.span, 10.0):
                    distance = math.hypot(track.place[0] - lost.guess[0], track.place[1] - lost.guess[1])
                    cost = (distance / lost.unit + 1) / math.sqrt(lost.reach + 0.3)
                    if cost < lowest:
                        best, lowest = index, cost
            if best >= 0:
                track.id, tracks[best].id, tracks[best].hope = tracks[best].id, 0, 0.0


def _is_renamed(track: Record, detections: Record) -> bool:
    """Whether the detector sees the track's object, but gives it another class."""
    for detection in detections:
        if detection.group != track.group and showing.overlap(track.box, detection.box) > _SAME_PLACE:
            return True
    return False


def extension(networks: dict[str, Record], min_show: float, objects: int, log_rows: int) -> Extension:
    return Extension(
        track={**motion.FIELDS, **showing.FIELDS},
        detection={"log_width": 0.0, "log_height": 0.0},
        scene={
            **video.FIELDS,
            **dict.fromkeys(("unsettled", "density", "free_tracks", "free_boxes", "trust"), 0.0),
            "min_show": float(min_show),
            "objects": objects,  # 0 if the count is not known
            "named": 0,  # tracks that have an id
            **networks,
            "hidden": np.zeros(MAX_WIDTH, np.float32),
            "outputs": np.zeros(MAX_OUTPUTS, np.float32),
            "logged": 0,
            "log": np.zeros(log_rows, EXAMPLE),
        },
        after_predict=predict,
        after_match=follow_camera,
        after_update=update,
    )
