from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.engine.sequence import track_sequence


def built_in(kind):
    components = mottrack.load_registry().components(kind)
    return [c.entry.name for c in components if str(c.entry.target).startswith(f"mottrack_plugins.{kind}s.")]


@pytest.fixture(params=built_in("tracker"))
def recipe(request):
    """The name of each built-in recipe."""
    return request.param


@pytest.fixture(params=built_in("cost"))
def cost(request):
    return request.param


class Scene(NamedTuple):
    table: BoxTable
    embeddings: np.ndarray
    warps: np.ndarray

    def frame(self, index):
        """The arguments of `update`."""
        at = self.table.rows(index)
        return self.table.boxes[at], self.table.scores[at], self.table.labels[at], self.embeddings[at]

    def track(self, tracker):
        """Rows of frame, id, detection row, label, score and box."""
        found = track_sequence(tracker, self.table, embeddings=self.embeddings, warps=self.warps)
        return np.column_stack([found.frames, found.ids, found.extra["rows"], found.labels, found.scores, found.boxes])

    def update(self, tracker, index):
        """The same rows for one frame."""
        found = tracker.update(*self.frame(index), warp=self.warps[index])
        rows = np.where(found.rows < 0, -1, found.rows + self.table.offsets[index])
        return np.column_stack([np.full(len(rows), index), found.ids, rows, found.labels, found.scores, found.boxes])


@cache
def _scene(seed=0, objects=25, frames=40, classes=2, side=400):
    rng = np.random.default_rng(seed)
    shake = rng.normal(0, 1.5, (frames, 2))
    steps = rng.normal(0, 3, (objects, 2)) + rng.normal(0, 0.4, (frames, objects, 2)).cumsum(0) + shake[:, None]
    centers = rng.uniform(0, side, (objects, 2)) + steps.cumsum(0)
    halves = rng.uniform((10, 20), (30, 60), (objects, 2))
    boxes = np.concatenate([centers - halves, centers + halves], axis=2) + rng.normal(0, 1.5, (frames, objects, 4))
    time, hidden_from = np.arange(frames)[:, None], rng.integers(-10, frames, objects)
    seen = (rng.random((frames, objects)) > 0.1) & ((time < hidden_from) | (time > hidden_from + 6))
    seen[frames // 2] = False
    frame, ids = rng.permutation(np.argwhere(seen)).T
    table = BoxTable.from_rows(frames, frame, boxes[frame, ids], rng.beta(4, 1.2, len(ids)), 1 + ids % classes, ids)
    vectors = rng.normal(size=(objects, 16))[table.ids] + rng.normal(0, 0.4, (len(table), 16))
    vectors[rng.random(len(table)) < 0.03] = 0
    warps = np.concatenate([np.broadcast_to(np.eye(2), (frames, 2, 2)), shake[:, :, None]], axis=2)
    return Scene(table, vectors.astype(np.float32), warps)


@pytest.fixture(scope="session")
def make_scene():
    """A seeded crowd with crossings, gaps, an empty frame, low scores and some boxes without appearance."""
    return _scene


@pytest.fixture
def scene():
    return _scene()


class Plain:
    """Textbook versions of what the kernels compute."""

    @staticmethod
    def iou(a, b):
        """(N, M) for boxes (N, 4) and (M, 4)."""
        a, b = np.reshape(a, (-1, 1, 4)), np.reshape(b, (1, -1, 4))
        shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(min=0).prod(-1)
        return shared / ((a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared)

    class Kalman:
        """The published filters, with full 8x8 matrices."""

        STEP = np.eye(8) + np.eye(8, k=4)

        def __init__(self, model, box):
            self.model = model
            self.mean = np.append(self.measure(box), np.zeros(4))
            self.covariance = np.diag(self.variances()[0])

        def measure(self, box):
            (x, y), (w, h) = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
            sizes = {"sort": (w * h, w / h), "deepsort": (w / h, h), "botsort": (w, h), "boosttrack": (h, w / h)}
            return np.array([x, y, *sizes[self.model]])

        @property
        def box(self):
            u, v = self.mean[2:4]
            sizes = {
                "sort": np.sqrt([u * v, u / v]),
                "deepsort": (u * v, v),
                "botsort": (u, v),
                "boosttrack": (u * v, u),
            }
            half = np.array(sizes[self.model]) / 2
            return np.concatenate([self.mean[:2] - half, self.mean[:2] + half])

        def variances(self):
            """At birth, of the process, and of a measurement."""
            if self.model == "sort":
                return [10.0] * 4 + [1e4] * 3 + [0], [1, 1, 1, 1, 0.01, 0.01, 1e-4, 0], [1, 1, 10, 10]
            if self.model == "boosttrack":
                return [10.0] * 4 + [1e4] * 4, [1] * 4 + [0.01] * 4, [1, 1, 10, 0.01]
            size = np.tile(self.mean[2:4], 2) if self.model == "botsort" else np.full(4, self.mean[3])
            first, process, measured = np.append(size / 10, size / 16), np.append(size / 20, size / 160), size / 20
            if self.model == "deepsort":
                first[[2, 6]] = process[[2, 6]] = 0.01, 1e-5
                measured[2] = 0.1
            return first**2, process**2, measured**2

        def predict(self):
            process = np.diag(self.variances()[1])
            self.mean, self.covariance = self.STEP @ self.mean, self.STEP @ self.covariance @ self.STEP.T + process

        def spread(self, noise_factor=1.0):
            return self.covariance[:4, :4] + np.diag(self.variances()[2]) * noise_factor**2

        def mahalanobis(self, box):
            gap = self.measure(box) - self.mean[:4]
            return gap @ np.linalg.solve(self.spread(), gap)

        def correct(self, box, noise_factor=1.0):
            spread = self.spread(noise_factor)
            gain = self.covariance[:, :4] @ np.linalg.inv(spread)
            self.mean = self.mean + gain @ (self.measure(box) - self.mean[:4])
            self.covariance = self.covariance - gain @ spread @ gain.T


@pytest.fixture(scope="session")
def plain():
    return Plain
