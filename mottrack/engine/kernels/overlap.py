"""Box overlap, and finding the boxes near a place without visiting them all."""

import numpy as np

from mottrack.engine.kernels.layout import Array, Record


def area(box: Record) -> float:
    return (box.x2 - box.x1) * (box.y2 - box.y1)


def intersection(a: Record, b: Record, buffer: float) -> float:
    """The shared area, after each box grows on every side by `buffer` times its size."""
    ax, ay = buffer * (a.x2 - a.x1), buffer * (a.y2 - a.y1)
    bx, by = buffer * (b.x2 - b.x1), buffer * (b.y2 - b.y1)
    width = min(a.x2 + ax, b.x2 + bx) - max(a.x1 - ax, b.x1 - bx)
    height = min(a.y2 + ay, b.y2 + by) - max(a.y1 - ay, b.y1 - by)
    return max(width, 0.0) * max(height, 0.0)


def iou(a: Record, b: Record, buffer: float) -> float:
    shared = intersection(a, b, buffer)
    growth = (1.0 + 2.0 * buffer) * (1.0 + 2.0 * buffer)
    return shared / (growth * (area(a) + area(b)) - shared) if shared > 0.0 else 0.0


def sort_edges(edges: Array, detections: Array) -> None:
    """Order the detections by left edge. A shell sort needs no allocation, which outweighs all else in small frames."""
    gap = 1
    while gap * 9 < len(detections):
        gap = 3 * gap + 1
    for index in range(len(detections)):
        edges[index].left, edges[index].detection = detections[index].box.x1, index
    while gap:
        for index in range(gap, len(detections)):
            left, detection, at = edges[index].left, edges[index].detection, index
            while at >= gap and edges[at - gap].left > left:
                edges[at] = edges[at - gap]
                at -= gap
            edges[at].left, edges[at].detection = left, detection
        gap //= 3
    reach = -np.inf
    for index in range(len(detections)):
        reach = max(reach, detections[edges[index].detection].box.x2)
        edges[index].reach = reach


def near(edges: Array, left: float, right: float) -> tuple[int, int]:
    """The range of `edges` outside which no box touches the strip from `left` to `right`."""
    start, high = 0, len(edges)
    while start < high:
        middle = (start + high) // 2
        if edges[middle].reach < left:
            start = middle + 1
        else:
            high = middle
    stop = start
    while stop < len(edges) and edges[stop].left <= right:
        stop += 1
    return start, stop


def measure_detections(detections: Array, edges: Array) -> None:
    """For each detection, its largest overlap with a stronger one and with a matched one."""
    for index in range(len(detections)):
        detection = detections[index]
        detection.stronger_iou = detection.matched_iou = 0.0
        start, stop = near(edges, detection.box.x1, detection.box.x2)
        for at in range(start, stop):
            other = detections[edges[at].detection]
            if other.row == detection.row or other.group != detection.group:
                continue
            overlap = iou(detection.box, other.box, 0.0)
            if other.score > detection.score or (other.score == detection.score and other.row < detection.row):
                detection.stronger_iou = max(detection.stronger_iou, overlap)
            if other.match >= 0:
                detection.matched_iou = max(detection.matched_iou, overlap)


def measure_tracks(tracks: Array, detections: Array, edges: Array) -> None:
    """For each track, how far the confirmed tracks that were matched in this frame hide or duplicate it."""
    for index in range(len(tracks)):
        tracks[index].occluded = tracks[index].matched_iou = tracks[index].duplicate_iou = 0.0
    for index in range(len(tracks)):
        track = tracks[index]
        start, stop = near(edges, track.box.x1, track.box.x2)
        for at in range(start, stop):
            match = detections[edges[at].detection].match
            if match < 0 or match == index or not tracks[match].confirmed:
                continue
            other = tracks[match]
            shared = intersection(track.box, other.box, 0.0)
            if shared == 0.0:
                continue
            if other.box.y2 > track.box.y2:  # lower in the picture is nearer to the camera
                track.occluded = max(track.occluded, shared / area(track.box))
            if other.group == track.group:
                overlap = iou(track.box, other.box, 0.0)
                track.matched_iou = max(track.matched_iou, overlap)
                if track.misses:
                    younger = other if other.age <= track.age - track.misses else track
                    younger.duplicate_iou = max(younger.duplicate_iou, overlap)
