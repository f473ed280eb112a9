"""The life of a track: taking in a frame, then being predicted, updated, started, retired and shown."""

import math

from mottrack.engine.kernels import adaptation, appearance, motion
from mottrack.engine.kernels.jit import kernel
from mottrack.engine.kernels.layout import RECENT, Array, Frames, Record
from mottrack.engine.kernels.overlap import iou

MAX_COORDINATE = 1e9
_AVERAGE_MEMORY = 10  # frames or matches, in a track's running averages


@kernel
def load(scene: Record, frames: Frames, detections: Array, vectors: Array) -> int:
    """Copy the frame's boxes that have an area. Returns the first row that is not valid, or -1."""
    start, stop = frames.offsets[scene.cursor], frames.offsets[scene.cursor + 1]
    boxes, scores, labels, groups, embeddings = frames.boxes, frames.scores, frames.labels, frames.groups, frames[5]
    count = 0
    for row in range(start, stop):
        detection = detections[count]
        box = detection.box
        box.x1, box.y1, box.x2, box.y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        ordered = -MAX_COORDINATE <= box.x1 <= box.x2 <= MAX_COORDINATE
        ordered &= -MAX_COORDINATE <= box.y1 <= box.y2 <= MAX_COORDINATE
        if not (ordered and math.isfinite(scores[row])):
            return row
        detection.has_appearance = 0
        if len(embeddings):
            detection.has_appearance = appearance.normalise(embeddings[row], vectors[count])
            if not math.isfinite(appearance.dot(vectors[count], vectors[count])):
                return row
        detection.score = detection.given_score = scores[row]
        detection.label, detection.group = (labels[row], groups[row]) if len(labels) else (0, 0)
        detection.row, detection.match, detection.considered = row, -1, 0
        detection.noise_factor = detection.appearance_weight = 1.0
        detection.gain = 0.0
        count += (box.x2 - box.x1 > 1e-6) & (box.y2 - box.y1 > 1e-6)
    scene.detections = count
    scene.skipped_boxes += stop - start - count
    extent = scene.extent
    for index in range(count):
        box = detections[index].box
        extent.x1, extent.y1 = min(extent.x1, box.x1), min(extent.y1, box.y1)
        extent.x2, extent.y2 = max(extent.x2, box.x2), max(extent.y2, box.y2)
    return -1


@kernel
def predict(scene: Record, tracks: Array, warps: Array, settings: Record) -> None:
    for axis in range(2):
        scene.shake[axis].velocity *= settings.shake_memory
    for index in range(len(tracks)):
        track = tracks[index]
        track.match = -1
        track.age += 1
        for axis in range(2):
            track.axes[axis].value += scene.shake[axis].velocity
        if track.confirmed or settings.predict_tentative:
            motion.predict_filter(track, settings, scene.kind[track.kind], track.misses > 0)
        if len(warps):
            motion.warp_track(track, warps[scene.cursor], settings.form)
        for axis in range(2):
            track.axes[axis].spread += scene.shake[axis].variance
        oldest = 0
        for at in range(1, RECENT):
            if track.age - track.recent_age[at] <= RECENT:
                oldest = at
        track.anchor = track.recent[oldest]


@kernel
def _observe(track: Record, detection: Record) -> None:
    track.hits += 1
    track.misses, track.row, track.label, track.last = 0, detection.row, detection.label, detection.box
    track.previous_score, track.score, track.reliability = track.score, detection.score, detection.reliability
    for at in range(RECENT - 1, 0, -1):
        track.recent[at], track.recent_age[at] = track.recent[at - 1], track.recent_age[at - 1]
    track.recent[0], track.recent_age[0] = detection.box, track.age
    track.gain, track.probability = detection.gain, detection.probability
    rate = 1.0 / min(track.hits, _AVERAGE_MEMORY)
    track.mean_probability += rate * (track.probability - track.mean_probability)
    track.mean_gain += rate * (track.gain - track.mean_gain)
    track.mean_fit += rate * (track.fit - track.mean_fit)
    track.mean_rank += rate * (detection.rank - track.mean_rank)
    track.mean_reliability += rate * (detection.reliability - track.mean_reliability)


@kernel
def update(scene: Record, tracks: Array, detections: Array, vectors: Array, memory: Array, settings: Record) -> None:
    for index in range(len(tracks)):
        track = tracks[index]
        if track.match >= 0:
            track.fit = iou(track.box, detections[track.match].box, 0.0)
        for axis in range(2):
            track.axes[axis].spread -= scene.shake[axis].variance
    if settings.shake_memory:
        adaptation.follow_shake(scene, tracks, detections, settings)
    for index in range(len(tracks)):
        track = tracks[index]
        track.hit_rate += ((track.match >= 0) - track.hit_rate) / min(track.age + 1, 3 * _AVERAGE_MEMORY)
        if track.match < 0:
            track.misses, track.streak = track.misses + 1, 0
            continue
        detection, learned = detections[track.match], scene.kind[track.kind]
        box, anchor, heading = detection.box, track.anchor, track.heading
        values = motion.measure(box.x1, box.y1, box.x2, box.y2, detection.score, settings.form)
        if settings.replay and track.misses:
            motion.replay_gap(track, detection, settings, learned)
        if settings.adaptive:
            adaptation.learn_noise(learned, track, values)
        motion.correct_filter(track, values, detection.noise_factor, settings, learned)
        for axis in range(settings.axes if settings.replay else 0):
            track.saved[axis] = track.axes[axis]
        heading.x1, heading.y1 = box.x1 - anchor.x1, box.y1 - anchor.y1
        heading.x2, heading.y2 = box.x2 - anchor.x2, box.y2 - anchor.y2
        track.streak += 1
        _observe(track, detection)
        if detection.has_appearance and detection.appearance_weight > 0.0:
            appearance.remember(track, vectors[track.match], detection.appearance_weight, memory)


@kernel
def start(
    scene: Record, pairs: Array, tracks: Array, detections: Array, vectors: Array, memory: Array, settings: Record
) -> None:
    """Start a track at each listed detection. The rows of `tracks` past those in use are zero but for their slot."""
    for index in range(len(pairs)):
        track, detection = tracks[scene.tracks], detections[pairs[index].detection]
        track.match, detection.match = pairs[index].detection, scene.tracks
        scene.tracks, scene.births, track.serial = scene.tracks + 1, scene.births + 1, scene.births
        track.group, track.kind = detection.group, adaptation.find_kind(scene, detection.group)
        track.box, track.score, track.hit_rate = detection.box, detection.score, 1.0
        for at in range(RECENT):
            track.recent[at] = detection.box
        box = detection.box
        values = motion.measure(box.x1, box.y1, box.x2, box.y2, detection.score, settings.form)
        motion.start_filter(track, values, settings)
        _observe(track, detection)
        if detection.has_appearance:
            appearance.remember(track, vectors[track.match], 1.0, memory)


@kernel
def retire(tracks: Array, detections: Array, keep: Array, blank: Record) -> int:
    """Close up the rows of the tracks to keep. Slots are swapped, so that each row keeps one of its own."""
    count = 0
    for index in range(len(tracks)):
        if keep[index] and count != index:
            free = tracks[count].slot
            tracks[count] = tracks[index]
            tracks[index].slot = free
        match = tracks[index].match
        if match >= 0:
            detections[match].match = count if keep[index] else -1
        count += keep[index] != 0.0
    for index in range(count, len(tracks)):
        free = tracks[index].slot
        tracks[index] = blank
        tracks[index].slot = free
    return count


@kernel
def show(
    scene: Record, tracks: Array, detections: Array, visible: Array, settings: Record, integers: Array, floats: Array
) -> None:
    """Append the visible tracks to the output. A track gets its id when it is first shown."""
    for index in range(len(tracks)):
        track, at = tracks[index], scene.shown
        if not visible[index]:
            continue
        if track.id == 0:
            scene.next_id += 1
            track.id = scene.next_id
        matched = track.match >= 0
        box = track.last if matched and settings.show_detections else track.box
        integers[at, 0], integers[at, 1] = track.id, detections[track.match].row if matched else -1
        integers[at, 2], integers[at, 3] = track.label, scene.cursor
        floats[at, 0], floats[at, 1], floats[at, 2], floats[at, 3] = box.x1, box.y1, box.x2, box.y2
        floats[at, 4] = detections[track.match].given_score if matched else track.score
        scene.shown += 1
