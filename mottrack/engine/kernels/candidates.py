"""Building and thinning the list that formulas run over."""

import math

from mottrack.engine.kernels.layout import Array, Record
from mottrack.engine.kernels.overlap import area, near

_SLACK = 1e-6  # pixels; rounding must never put a pair outside its window


def list_tracks(pairs: Array, tracks: Array, matched_too: int) -> int:
    count = 0
    for index in range(len(tracks)):
        tracks[index].selected = tracks[index].match < 0
        if matched_too or tracks[index].selected:
            pairs[count].track = index
            count += 1
    return count


def list_detections(pairs: Array, detections: Array, matched_too: int) -> int:
    count = 0
    for index in range(len(detections)):
        detections[index].selected = detections[index].match < 0
        if matched_too or detections[index].selected:
            pairs[count].detection = index
            count += 1
    return count


def list_matches(pairs: Array, tracks: Array) -> int:
    """The matches that the latest stage made."""
    count = 0
    for index in range(len(tracks)):
        if tracks[index].selected and tracks[index].match >= 0:
            pairs[count].track, pairs[count].detection = index, tracks[index].match
            count += 1
    return count


def list_pairs(pairs: Array, tracks: Array, detections: Array, edges: Array, window: Record) -> int:
    """Pair each selected track with the selected detections of its group that touch its window.

    `window` holds the fields of `prune.Window`. The count may exceed the room in `pairs`.
    """
    buffer, mahalanobis, box_sizes, with_last = window.x, window.y, window.z, window.b
    widest = tallest = 0.0
    for index in range(len(detections)):
        detection = detections[index]
        if detection.selected:
            detection.considered = 1
            widest = max(widest, detection.box.x2 - detection.box.x1)
            tallest = max(tallest, detection.box.y2 - detection.box.y1)
    count = 0
    for index in range(len(tracks) if widest else 0):
        track = tracks[index]
        if not track.selected:
            continue
        box, last = track.box, track.last if with_last else track.box
        x1, y1, x2, y2 = min(box.x1, last.x1), min(box.y1, last.y1), max(box.x2, last.x2), max(box.y2, last.y2)
        grow_x, grow_y = buffer * (x2 - x1 + widest), buffer * (y2 - y1 + tallest)
        if mahalanobis or box_sizes:
            radius = box_sizes * math.sqrt(area(box))
            grow_x = max(grow_x, max(radius, math.sqrt(mahalanobis * track.axes[0].spread)) - (box.x2 - box.x1) / 2)
            grow_y = max(grow_y, max(radius, math.sqrt(mahalanobis * track.axes[1].spread)) - (box.y2 - box.y1) / 2)
        x1, y1, x2, y2 = x1 - grow_x - _SLACK, y1 - grow_y - _SLACK, x2 + grow_x + _SLACK, y2 + grow_y + _SLACK
        start, stop = near(edges, x1, x2)
        for at in range(start, stop):
            other = detections[edges[at].detection]
            touches = (other.box.y1 <= y2) & (other.box.y2 >= y1) & (other.box.x2 >= x1)
            if touches and other.selected and other.group == track.group:
                if count < len(pairs):
                    pairs[count].track, pairs[count].detection = index, edges[at].detection
                count += 1
    return count


def keep(pairs: Array, values: Array) -> int:
    """Keep the entries whose value is positive, and note that value as their gain."""
    count = 0
    for index in range(len(pairs)):
        if values[index] > 0.0:
            pairs[count] = pairs[index]
            pairs[count].gain, pairs[count].chosen = values[index], 0
            count += 1
    return count
