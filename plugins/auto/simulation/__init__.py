"""Scenes that never happened, with their labels, detections and embeddings. No real label or box goes into them."""

from dataclasses import dataclass

from mottrack.data.boxes import BoxTable
from mottrack_plugins.auto.simulation.chance import Array, Chance
from mottrack_plugins.auto.simulation.detector import detect, embed, label, sight
from mottrack_plugins.auto.simulation.scenes import random_scene

_MIN_BOXES = 60


@dataclass(frozen=True)
class Clip:
    """Labelled footage. A detection's id is that of the object that it shows, or -1."""

    truth: BoxTable
    detections: BoxTable
    fps: float
    embeddings: Array | None = None


def simulate(*seed: int) -> Clip:
    """The same clip for the same seed. Three in ten have embeddings."""
    chance = Chance(*seed)
    embedded = chance.happens(0.3)
    while True:
        scene, fps = random_scene(chance, int(chance.between(180, 400)), hiding=0.3 if embedded else 0.03)
        seen = sight(chance, scene)
        if len(seen.ids) < _MIN_BOXES:
            continue
        detections = detect(chance, seen, fps, scene.upright)
        if (detections.ids >= 0).sum() >= max(_MIN_BOXES, len(seen.ids) / 6):
            embeddings = embed(chance, seen, detections, fps) if embedded else None
            return Clip(label(chance, seen), detections, fps, embeddings)
