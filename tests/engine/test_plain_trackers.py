"""Whole trackers written the usual way, with a track object and SciPy, give the same tracks as the recipes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import mottrack


@dataclass(eq=False)
class Track:
    kalman: Any
    row: int
    confirmed: bool = False
    id: int = 0
    age: int = 0
    misses: int = 0
    streak: int = 0
    gallery: list = field(default_factory=list)


class PlainTracker:
    def __init__(self, plain):
        self.plain, self.tracks, self.frame, self.ids = plain, [], 0, 0

    def update(self, boxes, scores, _, vectors):
        self.boxes, self.scores, self.vectors, self.free = boxes, scores, vectors, np.ones(len(boxes), bool)
        for track in self.tracks:
            track.row, track.age = -1, track.age + 1
        shown = self.step()
        for track in shown:
            if not track.id:
                track.id = self.ids = self.ids + 1
        self.frame += 1
        return [(track.id, track.row, *track.kalman.box) for track in shown]

    def iou(self, track, rows):
        return self.plain.iou(track.kalman.box, self.boxes[rows])[0]

    def match(self, wanted, selected, cost, limit, accept_under=np.inf):
        tracks, rows = [t for t in self.tracks if t.row < 0 and wanted(t)], np.flatnonzero(self.free & selected)
        costs = np.reshape([cost(track, rows) for track in tracks], (len(tracks), len(rows)))
        for i, j in zip(*linear_sum_assignment(np.minimum(costs, limit)), strict=True):
            if costs[i, j] < min(limit, accept_under):
                tracks[i].row, self.free[rows[j]] = rows[j], False

    def correct_and_start(self, model, may_start):
        for track in self.tracks:
            track.misses, track.streak = (0, track.streak + 1) if track.row >= 0 else (track.misses + 1, 0)
            if track.row >= 0:
                track.kalman.correct(self.boxes[track.row])
        rows = np.flatnonzero(self.free & may_start)
        self.tracks += [Track(self.plain.Kalman(model, self.boxes[row]), row) for row in rows]


class Sort(PlainTracker):
    def step(self):
        for track in self.tracks:
            track.kalman.predict()
        self.match(lambda t: True, True, lambda t, rows: 1 - self.iou(t, rows), np.inf, accept_under=0.7)
        self.correct_and_start("sort", True)
        self.tracks = [t for t in self.tracks if t.misses <= 1]
        return [t for t in self.tracks if not t.misses and (t.streak >= 3 or self.frame < 3)]


class ByteTrack(PlainTracker):
    def step(self):
        for track in (t for t in self.tracks if t.confirmed):
            track.kalman.mean[7] *= track.misses == 0
            track.kalman.predict()
        high, low = self.scores > 0.6, (self.scores > 0.1) & (self.scores < 0.6)
        self.match(lambda t: t.confirmed, high, self.scored, 0.9)
        self.match(lambda t: t.confirmed and not t.misses, low, lambda t, rows: 1 - self.iou(t, rows), 0.5)
        self.match(lambda t: not t.confirmed, high, self.scored, 0.7)
        self.correct_and_start("deepsort", self.scores >= 0.7)
        for track in self.tracks:
            track.confirmed |= track.streak > 0 or self.frame == 0
        duplicates = [
            active if active.age <= lost.age - lost.misses else lost
            for lost in self.tracks if lost.misses
            for active in self.tracks if active.confirmed and not active.misses
            if self.plain.iou(lost.kalman.box, active.kalman.box) > 0.85
        ]  # fmt: skip
        self.tracks = [t for t in self.tracks if t.misses <= 10 * t.confirmed and t not in duplicates]
        return [t for t in self.tracks if t.confirmed and not t.misses]

    def scored(self, track, rows):
        return 1 - self.iou(track, rows) * self.scores[rows]


class DeepSort(PlainTracker):
    def step(self):
        for track in self.tracks:
            track.kalman.predict()
        strong = self.scores >= 0.3
        for misses in range(11):
            self.match(lambda t, misses=misses: t.confirmed and t.misses == misses, strong, self.appearance, 0.2)
        self.match(lambda t: True, strong, self.overlap, 0.7)
        self.correct_and_start("deepsort", strong)
        for track in self.tracks:
            track.confirmed |= track.streak >= 2
            if track.row >= 0 and self.vectors[track.row].any():
                track.gallery = [*track.gallery, self.vectors[track.row] / np.linalg.norm(self.vectors[track.row])][-5:]
        self.tracks = [t for t in self.tracks if t.misses <= 10 * t.confirmed]
        return [t for t in self.tracks if t.confirmed and t.misses <= 1]

    def overlap(self, track, rows):
        had_its_chance = bool(track.misses and track.gallery) & self.vectors[rows].any(axis=1)
        return np.where(had_its_chance, np.inf, 1 - self.iou(track, rows))

    def appearance(self, track, rows):
        units = self.vectors[rows] / np.linalg.norm(self.vectors[rows], axis=1, keepdims=True).clip(1e-9)
        distances = 1 - (np.reshape(track.gallery, (-1, 16)) @ units.T).max(axis=0, initial=0)
        return np.where([track.kalman.mahalanobis(self.boxes[row]) <= 9.4877 for row in rows], distances, np.inf)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("spec", "kind"), [("sort", Sort), ("bytetrack", ByteTrack), ("deepsort:appearance_limit=0.2,gallery=5", DeepSort)]
)
def test_the_recipe_gives_the_same_tracks(spec, kind, seed, make_scene, plain):
    scene = make_scene(seed, objects=15, classes=1, side=150)
    tracker, oracle = mottrack.create_tracker(spec, fps=10), kind(plain)
    for frame in range(scene.table.length):
        found = tracker.update(*scene.frame(frame))
        expected = np.reshape(oracle.update(*scene.frame(frame)), (-1, 6))
        np.testing.assert_allclose(np.column_stack([found.ids, found.rows, found.boxes]), expected, atol=1e-6)
    assert oracle.ids >= 15
