"""Synthetic false boxes of low score, like those that a detector gives when it is run with almost no threshold."""

import numpy as np

from mottrack.data.boxes import BoxTable


def add_clutter(detections: BoxTable, fps: float, rng: np.random.Generator) -> BoxTable:
    """Add boxes that last a while: most shadow a detection at an offset, and the rest stay in one place."""
    parts = [(detections.frames, detections.boxes, detections.scores, detections.labels)]
    centres = (detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2
    sizes = detections.boxes[:, 2:] - detections.boxes[:, :2]
    frames, budget = detections.frames, len(detections) * rng.uniform(0.1, 0.6)
    while budget > 0:
        row = rng.integers(len(detections))
        follows, level = rng.random() < 0.7, np.exp(rng.uniform(np.log(0.01), np.log(0.3)))
        offset, scale = rng.normal(0, (0.4, 0.15) if follows else (3.0, 0.3)), np.exp(rng.normal(-0.1, 0.25, 2))
        span = np.arange(frames[row], min(frames[row] + 1 + int(rng.exponential(fps)), detections.length))
        path = [row]
        for frame in span[1:]:
            at = detections.rows(frame)
            gaps = np.abs((centres[at] - centres[path[-1]]) / sizes[path[-1]]).sum(axis=1)
            path.append(at.start + gaps.argmin() if follows and gaps.min(initial=1) < 0.5 else path[-1])
        jitter = rng.normal(0, rng.uniform(0.005, 0.06), (2, len(span), 2))
        centre, size = centres[path] + (offset + jitter[0]) * sizes[path], sizes[path] * scale * np.exp(jitter[1])
        scores = np.minimum(level * np.exp(rng.normal(0, 0.5, len(span))), 0.6)
        seen = rng.random(len(span)) < rng.uniform(0.5, 1.0)
        columns = span, np.hstack((centre - size / 2, centre + size / 2)), scores, detections.labels[path]
        parts.append(tuple(column[seen] for column in columns))
        budget -= len(span)
    return BoxTable.from_rows(detections.length, *(np.concatenate(column) for column in zip(*parts, strict=True)))
