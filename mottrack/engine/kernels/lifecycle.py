"""The life of a track: taking in a frame, then being predicted, updated, started, retired and shown."""

import math

from mottrack.data.limits import MAX_COORDINATE
from mottrack.engine.kernels import appearance, motion
from mottrack.engine.kernels.layout import DETECTION_WORDS, RECENT, TRACK_WORDS, Array, Frames, Record

_LONGEST_STEP = 1e6  # frames; keeps the variances finite


def load(scene: Record, frames: Frames, detections: Array, words: Array, vectors: Array) -> int:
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
        for word in range(DETECTION_WORDS, words.shape[1]):
            column = word - DETECTION_WORDS
            words[count, word] = frames.columns[row, column] if column < scene.column_words else words[-1, word]
        count += (box.x2 - box.x1 > 1e-6) & (box.y2 - box.y1 > 1e-6)
    scene.detections = count
    scene.skipped_boxes += stop - start - count
    extent = scene.extent
    for index in range(count):
        box = detections[index].box
        extent.x1, extent.y1 = min(extent.x1, box.x1), min(extent.y1, box.y1)
        extent.x2, extent.y2 = max(extent.x2, box.x2), max(extent.y2, box.y2)
    return -1


def read_clock(scene: Record, frames: Frames) -> None:
    """Set `scene.elapsed`, the frames since the previous update. An update without a time counts as one."""
    scene.elapsed = 1.0
    if not len(frames.times):
        return
    time = frames.times[scene.cursor]
    if math.isfinite(scene.time):
        untimed = scene.updates - scene.timed_update - 1
        elapsed = min(max((time - scene.time) * scene.fps - untimed, 0.0), _LONGEST_STEP)
        whole = max(math.floor(elapsed + 0.5), 1.0)
        regular = abs(elapsed - whole) < 0.05 + 0.001 * scene.fps  # files round their times to milliseconds
        scene.elapsed = whole if regular else elapsed
    scene.time, scene.timed_update = time, scene.updates


def pass_time(scene: Record, tracks: Array) -> None:
    """Count the frames that were dropped before this one as time for which every track has been lost."""
    for index in range(len(tracks)):
        tracks[index].match = -1
        tracks[index].lost_frames += max(scene.elapsed - 1.0, 0.0)


def predict(scene: Record, tracks: Array, warps: Array) -> None:
    if len(warps):
        for row in range(2):
            for column in range(3):
                scene.warp[row, column] = warps[scene.cursor, row, column]
    else:
        scene.warp[0, 0] = scene.warp[1, 1] = 1.0
        scene.warp[0, 1] = scene.warp[0, 2] = scene.warp[1, 0] = scene.warp[1, 2] = 0.0
    for index in range(len(tracks)):
        track = tracks[index]
        track.age += 1
        if scene.axes and (track.confirmed or scene.predict_tentative):
            motion.predict_filter(track, scene, scene.elapsed, track.misses > 0)
        if len(warps):
            motion.warp_track(track, warps[scene.cursor], scene)
        oldest = 0
        for at in range(1, RECENT):
            if track.age - track.recent_age[at] <= RECENT:
                oldest = at
        track.anchor = track.recent[oldest]


def _observe(track: Record, detection: Record) -> None:
    track.hits, track.misses, track.lost_frames = track.hits + 1, 0, 0.0
    track.row, track.label, track.last = detection.row, detection.label, detection.box
    track.previous_score, track.score = track.score, detection.score
    for at in range(RECENT - 1, 0, -1):
        track.recent[at], track.recent_age[at] = track.recent[at - 1], track.recent_age[at - 1]
    track.recent[0], track.recent_age[0] = detection.box, track.age


def update(scene: Record, tracks: Array, detections: Array, vectors: Array, memory: Array) -> None:
    for index in range(len(tracks)):
        track = tracks[index]
        if track.match < 0:
            track.misses, track.streak = track.misses + 1, 0
            track.lost_frames += min(scene.elapsed, 1.0)
            continue
        detection = detections[track.match]
        box, anchor, heading = detection.box, track.anchor, track.heading
        if scene.replay and track.misses:
            motion.replay_gap(track, detection, scene)
        if scene.axes:
            values = motion.measure(box.x1, box.y1, box.x2, box.y2, detection.score, scene.form)
            motion.correct_filter(track, values, detection.noise_factor, scene)
        for axis in range(scene.axes if scene.replay else 0):
            track.saved[axis] = track.axes[axis]
        heading.x1, heading.y1 = box.x1 - anchor.x1, box.y1 - anchor.y1
        heading.x2, heading.y2 = box.x2 - anchor.x2, box.y2 - anchor.y2
        track.streak += 1
        _observe(track, detection)
        if detection.has_appearance and detection.appearance_weight > 0.0:
            appearance.remember(track, vectors[track.match], detection.appearance_weight, memory)


def start(scene: Record, pairs: Array, tracks: Array, detections: Array, vectors: Array, memory: Array) -> None:
    """Start a track at each listed detection. The rows of `tracks` past those in use are blank but for their slot."""
    for index in range(len(pairs)):
        track, detection = tracks[scene.tracks], detections[pairs[index].detection]
        track.match, detection.match = pairs[index].detection, scene.tracks
        scene.tracks, scene.births, track.serial = scene.tracks + 1, scene.births + 1, scene.births
        track.group, track.box, track.score = detection.group, detection.box, detection.score
        for at in range(RECENT):
            track.recent[at] = detection.box
        box = detection.box
        values = motion.measure(box.x1, box.y1, box.x2, box.y2, detection.score, scene.form)
        motion.start_filter(track, values, scene)
        _observe(track, detection)
        if detection.has_appearance:
            appearance.remember(track, vectors[track.match], 1.0, memory)


def _copy(source: Array, target: Array) -> None:
    for word in range(len(source)):
        target[word] = source[word]


def keep_columns(scene: Record, tracks: Array, track_words: Array, detection_words: Array) -> None:
    """Give each matched track the extensions' columns of its detection."""
    for index in range(len(tracks)):
        match = tracks[index].match
        for column in range(scene.column_words if match >= 0 else 0):
            track_words[index, TRACK_WORDS + column] = detection_words[match, DETECTION_WORDS + column]


def clear(tracks: Array, words: Array, start: int) -> None:
    """Blank the rows from `start` on, but for their slots."""
    for index in range(start, len(tracks)):
        slot = tracks[index].slot
        _copy(words[-1], words[index])
        tracks[index].slot = slot


def retire(tracks: Array, words: Array, detections: Array, keep: Array) -> int:
    """Close up the rows of the tracks to keep. Slots are swapped, so that each row keeps one of its own."""
    count = 0
    for index in range(len(tracks)):
        if keep[index] and count != index:
            free = tracks[count].slot
            _copy(words[index], words[count])
            tracks[index].slot = free
        match = tracks[index].match
        if match >= 0:
            detections[match].match = count if keep[index] else -1
        count += keep[index] != 0.0
    clear(tracks, words, count)
    return count


def show(scene: Record, tracks: Array, detections: Array, visible: Array, integers: Array, floats: Array) -> None:
    """Append the visible tracks to the output. A track gets its id when it is first shown."""
    for index in range(len(tracks)):
        track, at = tracks[index], scene.shown
        track.shown = visible[index] != 0.0
        if not track.shown:
            continue
        if track.id == 0:
            scene.next_id += 1
            track.id = scene.next_id
        matched = track.match >= 0
        box = track.last if matched and scene.show_detections else track.box
        integers[at, 0], integers[at, 1] = track.id, detections[track.match].row if matched else -1
        integers[at, 2], integers[at, 3] = track.label, scene.cursor
        floats[at, 0], floats[at, 1], floats[at, 2], floats[at, 3] = box.x1, box.y1, box.x2, box.y2
        floats[at, 4] = detections[track.match].given_score if matched else track.score
        scene.shown += 1
