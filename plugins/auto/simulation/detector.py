"""A detector and an embedder, drawn at random, with the faults that real ones have."""

from dataclasses import dataclass

import numpy as np

from mottrack.api import cached
from mottrack.data.boxes import BoxTable
from mottrack_plugins.auto.simulation.chance import Array, Chance
from mottrack_plugins.auto.simulation.world import PICTURE, SCENERY, Scene

FALSE = -1  # the id of a detection that shows no object
EMBEDDING_SIZE = 24
_CORNERS = np.tile(PICTURE, 2)


@dataclass(frozen=True)
class Sightings:
    """Each object in each frame in which it is in the picture, ordered by frame.

    Attributes:
        present: (T, N) Which slots these rows are.
        visible: The share that nothing hides.
        hider: The row of the object that hides most of it, or its own.
    """

    present: Array
    frames: Array
    boxes: Array
    ids: Array
    visible: Array
    hider: Array

    @property
    def sizes(self) -> Array:
        return np.tile(self.boxes[:, 2:] - self.boxes[:, :2], 2)

    def wander(self, chance: Chance, frames: float, columns: tuple[int, ...] = ()) -> Array:
        """Noise that lasts for each object."""
        return chance.wander((*self.present.shape, *columns), frames)[self.present]

    def per_object(self, chance: Chance, columns: tuple[int, ...] = ()) -> Array:
        objects = np.unique(self.ids, return_inverse=True)[1]
        return chance.normal(size=(objects.max() + 1, *columns))[objects]


@dataclass(frozen=True)
class Found:
    """Boxes before they have scores. `strength` is on the scale of log odds; `near` is a row of the sightings."""

    frames: Array
    boxes: Array
    strength: Array
    ids: Array
    near: Array


def sight(chance: Chance, scene: Scene) -> Sightings:
    clipped = np.clip(scene.boxes, 0, _CORNERS)
    sides = clipped[..., 2:] - clipped[..., :2]
    inside = np.nan_to_num(sides.prod(-1) / (scene.boxes[..., 2:] - scene.boxes[..., :2]).prod(-1))
    present = (inside > chance.uniform(0.1, 0.45)) & (sides > 3).all(-1)
    frames = np.nonzero(present)[0]
    solidity = chance.uniform(0.75, 1) if scene.upright else chance.uniform(0.3, 0.9)
    visible, hider = _occlusion(frames, clipped[present], scene.depth[present], solidity)
    boxes = scene.boxes if scene.upright and chance.happens(0.35) else clipped  # some data sets label past the edge
    return Sightings(present, frames, boxes[present], scene.ids[present], visible * inside[present] ** 0.5, hider)


def label(chance: Chance, seen: Sightings) -> BoxTable:
    """The ground truth. Some data sets go on labelling what is hidden, and some do not."""
    kept = (seen.ids != SCENERY) & (seen.visible >= chance.one_of((0, 0.08), (6, 1)))
    return BoxTable.from_rows(len(seen.present), seen.frames[kept], seen.boxes[kept], ids=seen.ids[kept])


def detect(chance: Chance, seen: Sightings, fps: float, upright: bool) -> BoxTable:
    """Detections, with the id of the object that each shows. ``extra["near"]`` is the sighting that it looks like."""
    fps = min(fps, 60)  # most of a detector's flicker comes with each picture, however close they are
    expert = chance.happens(0.45 if upright else 0.65)  # trained on just this kind of footage
    parts = [_true_boxes(chance, seen, fps, expert)]
    parts += [_false_boxes(chance, seen, fps, kind) for kind in ("part", "background", "blip") if chance.happens(0.75)]
    found = Found(*(np.concatenate([getattr(part, name) for part in parts]) for name in Found.__annotations__))
    boxes = _shaped(chance, found.boxes, upright)

    floor = chance.one_of((-4.5, -2.2, -1.0, 0.0), (3, 4, 2, 1) if expert else (1, 2, 3, 4))
    kept = (found.strength > floor) & (boxes[:, 2:] - boxes[:, :2] > 1).all(1)
    if chance.happens(0.05):  # whole frames fail
        kept &= ~chance.spells((len(seen.present),), chance.between(0.5, 4), 0.04)[found.frames]
    order = np.flatnonzero(kept)[np.lexsort((-found.strength[kept], found.frames[kept]))]
    overlap = chance.one_of((0.7, 0.85, 1.0), (4, 1, 2)) if expert else chance.one_of((0.3, 0.45, 0.7), (3, 2, 1))
    order = order[_suppress(found.frames[order], boxes[order], overlap)]
    strength = found.strength[order]
    if chance.happens(0.7):
        error = np.abs(boxes - seen.boxes[found.near]) / seen.sizes[found.near]
        strength = _calibrated(strength, ((found.ids != FALSE) & (error.sum(1) < 0.7))[order]) + chance.normal(0, 0.5)
    scores = _scores(chance, strength, floor)
    return BoxTable.from_rows(
        len(seen.present), found.frames[order], boxes[order], scores, ids=found.ids[order], near=found.near[order]
    )


def _true_boxes(chance: Chance, seen: Sightings, fps: float, expert: bool) -> Found:
    count, sizes, hidden = len(seen.ids), seen.sizes, 1 - seen.visible
    needed = chance.uniform(-0.35, 0.2) if expert else chance.uniform(0.25, 0.7)  # the visible share that is enough
    strength = np.minimum(chance.between(5, 12) * (seen.visible - needed), chance.uniform(3, 7) - 2 * hidden)
    length = np.log(sizes[:, 0] * sizes[:, 1]) / 2
    if chance.happens(0.3 if expert else 0.8):  # it misses what is small
        strength -= chance.uniform(2, 7) * np.clip(np.quantile(length, chance.uniform(0.1, 0.7)) - length, 0, None)
    unsteady = chance.between(0.25, 1.0) if expert else chance.between(0.4, 1.8)
    strength += unsteady * (0.7 * seen.per_object(chance) + seen.wander(chance, chance.between(0.1, 1.5) * fps))
    strength += unsteady * chance.between(0.2, 0.8) * chance.normal(size=count)
    if chance.happens(0.5):  # misses that nothing foretells
        lapses = chance.spells(seen.present.shape, chance.between(0.2, 5), chance.between(0.005, 0.15))[seen.present]
        strength[lapses] -= chance.one_of((5, 20), (1, 2))

    def slips(columns: int) -> Array:
        shares = np.sqrt(chance.dirichlet((3, 3, 1.5, 1)))
        fresh = chance.standard_t(5, (count, columns)) * 0.8
        brief, slow = (seen.wander(chance, chance.between(*span) * fps, (columns,)) for span in ((0.05, 0.4), (0.5, 3)))
        return np.tensordot(shares, [fresh, brief, slow, seen.per_object(chance, (columns,))], 1)

    error = chance.between(0.007, 0.05) if expert else chance.between(0.01, 0.09)
    error = error * (1 + chance.uniform(0, 2) * hidden + chance.uniform(0, 1.5) * np.clip(1 - strength / 3, 0, 1.6))
    error *= np.exp(
        chance.uniform(0, 0.6) * (0.7 * seen.per_object(chance) + seen.wander(chance, chance.between(0.05, 1) * fps))
    )
    offsets = slips(4) + chance.uniform(0, 0.8) * np.tile(slips(2), 2)
    offsets += chance.uniform(0, 0.8) * slips(1) * [-1, -1, 1, 1]
    reach = sizes ** (1 - (evenness := chance.random())) * np.exp(length * evenness)[:, None]  # a thin side errs more
    boxes = seen.boxes + offsets * (0.8 * error[:, None] * reach + chance.uniform(0, 0.6))

    # Beside another object, a box swells to take in both, or shrinks to the part that shows.
    other, lean = seen.boxes[seen.hider], seen.wander(chance, chance.between(0.05, 0.6) * fps) + chance.normal(0, 0.6)
    both = np.hstack([np.minimum(seen.boxes, other)[:, :2], np.maximum(seen.boxes, other)[:, 2:]])
    swelling = np.clip(both - seen.boxes, -0.6 * sizes, 0.6 * sizes)
    shrinking = (both != seen.boxes) * [1, 1, -1, -1] * sizes * hidden[:, None] * [0.6, 0.3, 0.6, 0.3]
    confusion = chance.between(0.05, 0.4) if expert else chance.between(0.15, 0.7)
    change = np.where(lean[:, None] > 0, swelling * np.minimum(2 * hidden, 1)[:, None], shrinking)
    boxes += change * np.minimum(confusion * np.abs(lean), 1)[:, None]
    if chance.happens(0.5):  # now and then, only a part of the object
        cut = chance.spells(seen.present.shape, chance.between(0.5, 5), chance.between(0.002, 0.04))[seen.present]
        side = seen.wander(chance, 5 * fps, (4,))
        boxes += (
            cut[:, None] * (side == side.max(1, keepdims=True)) * [1, 1, -1, -1] * sizes * chance.uniform(0.2, 0.45)
        )
        strength -= cut * chance.uniform(0, 3)
    strength -= chance.uniform(0, 6) * np.abs((boxes - seen.boxes) / sizes).mean(1)
    strength[seen.ids == SCENERY] = -np.inf
    return Found(seen.frames, boxes, strength, seen.ids, np.arange(count))


def _false_boxes(chance: Chance, seen: Sightings, fps: float, kind: str) -> Found:
    """Boxes that follow a part of an object or its surroundings, stay on the background, or last a frame or two."""
    lasting = chance.between(0.5, 2) if kind == "blip" else 1 + chance.between(0.1, 4) * fps
    amount = chance.between(0.04, 2.0) if kind == "part" else chance.between(0.01, 0.3)
    count = chance.poisson(amount * len(seen.ids) / lasting)
    likely = 1.15 - seen.visible * (kind == "part")  # most of those lie where objects overlap
    seeds, lengths = (
        chance.choice(len(likely), count, p=likely / likely.sum()),
        1 + chance.exponential(lasting, count).astype(int),
    )
    ghost = np.repeat(np.arange(count), lengths)
    frames = seen.frames[seeds][ghost] + np.arange(len(ghost)) - (np.cumsum(lengths) - lengths)[ghost]
    near = seeds[ghost]
    if kind == "part":
        rows = np.full(seen.present.shape, -1)
        rows[seen.present] = np.arange(len(seen.ids))
        near = rows[np.minimum(frames, len(rows) - 1), np.nonzero(seen.present)[1][near]]
    kept = (frames < len(seen.present)) & (near >= 0)
    ghost, frames, near = ghost[kept], frames[kept], near[kept]

    def noise(columns: int) -> Array:
        return chance.wander((len(ghost), columns), chance.between(0.5, 5))

    sizes, centres = seen.sizes[near, :2], (seen.boxes[near, :2] + seen.boxes[near, 2:]) / 2
    if kind == "part":
        centres = centres + sizes * chance.normal(0, (0.4, 0.22), (count, 2))[ghost]
    else:
        spread = PICTURE * (0.3, chance.between(0.02, 0.3))
        centres = (centres + chance.normal(0, spread, (count, 2))[ghost]) % PICTURE
    sizes = sizes * (chance.factors(0.25, (count, 1)) * chance.factors(0.2, (count, 2)))[ghost]
    shaking = chance.between(0.02, 0.12)
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]) + shaking * noise(4) * np.tile(sizes, 2)
    usual = chance.uniform(-4.5, -0.7) if kind == "part" else chance.uniform(-4, 0)
    strength = usual + chance.normal(0, 1.1, count)[ghost] + chance.uniform(0.5, 1.2) * noise(1)[:, 0]
    return Found(
        frames, boxes, strength, np.full(len(ghost), FALSE), near if kind == "part" else np.full(len(near), -1)
    )


def _shaped(chance: Chance, boxes: Array, upright: bool) -> Array:
    """Some detectors have one shape of box and a ladder of sizes, and some give points, which get one size."""
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3)
    if upright and chance.happens(0.1):
        rung = chance.uniform(0.03, 0.15)
        heights = np.exp(np.round(np.log(sizes[:, 1:]) / rung) * rung)
        sizes = heights * [np.median(sizes[:, 0] / sizes[:, 1]), 1]
    elif not upright and chance.happens(0.08):
        sizes = np.full_like(sizes, np.median(sizes))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    if chance.happens(0.4):
        boxes = np.clip(boxes, 0, _CORNERS)
    return boxes.round() if chance.happens(0.3) else boxes


def _calibrated(strength: Array, right: Array) -> Array:
    """A detector is trained to give the log odds that its box is right. This is a logistic fit, drawn to no change."""
    terms, line = np.column_stack([strength, np.ones(len(strength))]), np.array([1.0, 0.0])
    for _ in range(8):
        probability = 1 / (1 + np.exp(-terms @ line))
        slope = terms.T @ (right - probability) - 10 * (line - [1, 0])
        line += np.linalg.solve(terms.T * (probability * (1 - probability) + 0.01) @ terms + 10 * np.eye(2), slope)
    return max(line[0], 0.6) * strength + min(line[1], 1.0)


def _scores(chance: Chance, strength: Array, floor: float) -> Array:
    style = chance.one_of(("graded", "saturated", "noisy", "margin", "none", "two"), (30, 18, 15, 7, 18, 12))
    if style in ("none", "two") and floor < -2:  # whoever drops the scores has dropped the junk first
        style = "graded"
    if style == "none":
        return np.ones(len(strength))
    if style == "two":
        return 1.0 * (strength + chance.normal(0, 1, len(strength)) > np.quantile(strength, chance.uniform(0.2, 0.9)))
    if style == "margin":
        return (strength - chance.uniform(0, 2)) * chance.between(0.25, 1.5)
    if style == "saturated":
        return (
            (1 / (1 + np.exp(-chance.between(1.2, 3) * strength.clip(-9, 20)))).round(chance.choice([3, 6])).clip(1e-3)
        )
    if style == "noisy":
        strength = np.minimum(strength, chance.uniform(1, 3)) + chance.normal(0, chance.between(0.2, 1), len(strength))
    top = chance.one_of((chance.uniform(0.9, 1), chance.uniform(0.5, 0.9)), (4, 1))
    return top / (1 + np.exp(-chance.between(0.6, 1.3) * strength))


def embed(chance: Chance, seen: Sightings, detections: BoxTable, fps: float) -> Array:
    """Vectors of any quality: each object's own look, which drifts, mixed with what hides it and with noise."""
    shape = (EMBEDDING_SIZE,)
    teams = chance.normal(size=(3, *shape))[seen.ids % 3] * chance.one_of((0, 1, 3), (2, 1, 1))
    noise = chance.between(0.1, 3)
    looks = seen.per_object(chance, shape) + teams
    looks += noise * chance.between(0.3, 2) * seen.wander(chance, chance.between(0.2, 6) * fps, shape)
    mixed = np.minimum(chance.uniform(0, 1.2) * (1 - seen.visible), 0.9)[:, None]
    looks += mixed * (looks[seen.hider] - looks)
    near = detections.extra["near"]
    vectors = np.where(near[:, None] >= 0, looks[near], chance.normal(0, looks.std(), (len(near), *shape)))
    unclear = 1 + chance.uniform(0, 2) * np.where(detections.ids == FALSE, 1, 1 - seen.visible[near])
    vectors += noise * unclear[:, None] * chance.normal(0, 0.7, vectors.shape)
    return (vectors + chance.normal(0, chance.between(0.1, 3) * looks.std(), shape)).astype(np.float32)


@cached()
def _shared_area(a: Array, b: Array) -> float:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0.0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0.0)


@cached()
def _occlusion(frames: Array, boxes: Array, depth: Array, solidity: float) -> tuple[Array, Array]:
    visible, hider, first = np.ones(len(frames)), np.arange(len(frames)), 0
    for row in range(len(frames)):
        first, most = first if frames[first] == frames[row] else row, 0.0
        for other in range(first, len(frames)):
            if frames[other] != frames[row]:
                break
            if depth[other] < depth[row]:
                covered = _shared_area(boxes[row], boxes[other]) / _shared_area(boxes[row], boxes[row])
                visible[row] *= 1 - solidity * covered
                if covered > most:
                    hider[row], most = other, covered
    return visible, hider


@cached()
def _suppress(frames: Array, boxes: Array, overlap: float) -> Array:
    """Non-maximum suppression of boxes that are ordered by frame, and then from the strongest down."""
    kept = np.ones(len(frames), np.bool_)
    for row in range(len(frames)):
        for other in range(row + 1, len(frames) if kept[row] else 0):
            if frames[other] != frames[row]:
                break
            shared = _shared_area(boxes[row], boxes[other])
            areas = _shared_area(boxes[row], boxes[row]) + _shared_area(boxes[other], boxes[other])
            kept[other] &= shared <= overlap * (areas - shared)
    return kept
