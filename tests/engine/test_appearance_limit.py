"""The appearance limit that is set without labels."""

import numpy as np
import pytest

import mottrack

OBJECTS = 12
BOXES = np.array([[100 * at, 0, 100 * at + 40, 100] for at in range(OBJECTS)], float)
USERS = ["deepsort", "strongsort", "botsort", "odesa"]


def embed(rng, spread, count=OBJECTS):
    """Unrelated vectors around one direction. `spread` sets the embedder's range of distances."""
    vectors = 1 + spread * rng.normal(size=(count, 32))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def limits(tracker, frames):
    found = []
    for vectors in frames:
        tracker.update(BOXES, np.ones(OBJECTS), None, vectors)
        found.append(tracker.appearance_limit)
    return found


@pytest.mark.parametrize("spread", [0.1, 30])
@pytest.mark.parametrize(("name", "rate"), list(zip(USERS, [0.05, 0.01, 0.2, 0.05], strict=True)))
def test_the_false_accept_rate_holds_whatever_the_range(name, spread, rate):
    rng = np.random.default_rng(0)
    tracker = mottrack.create_tracker(name, false_accept_rate=rate)
    limit = limits(tracker, [embed(rng, spread) for _ in range(400)])[-1]
    strangers = 1 - (embed(rng, spread, 10_000) * embed(rng, spread, 10_000)).sum(axis=1)
    assert np.mean(strangers < limit) == pytest.approx(rate, rel=0.3)


def test_the_limit_depends_only_on_frames_already_seen():
    rng = np.random.default_rng(1)
    start = [embed(rng, 0.3) for _ in range(20)]
    narrow, wide = (
        limits(mottrack.create_tracker("deepsort"), start + [embed(rng, spread) for _ in range(20)])
        for spread in (0.05, 30)
    )
    assert narrow[:20] == wide[:20]
    assert narrow[-1] < narrow[19] < wide[-1]


def test_duplicates_of_one_object_do_not_count_as_strangers():
    rng, tracker = np.random.default_rng(2), mottrack.create_tracker("deepsort")
    for _ in range(30):
        tracker.update(np.vstack([BOXES[:3], BOXES[:3] + 2]), np.ones(6), None, np.tile(embed(rng, 30, 3), (2, 1)))
    assert tracker.appearance_limit > 0.5


@pytest.mark.parametrize("name", USERS)
def test_an_explicit_limit_overrides_it(name):
    rng = np.random.default_rng(3)
    tracker = mottrack.create_tracker(name, appearance_limit=0.123)
    assert set(limits(tracker, [embed(rng, 30) for _ in range(10)])) == {0.123}


@pytest.mark.parametrize(("spec", "cost"), [("odesa:appearance_limit={}", None), ("odesa", "cosine:limit={}")])
@pytest.mark.parametrize(("limit", "kept"), [(0.01, False), (0.9, True)])
def test_an_explicit_limit_decides_the_match(spec, cost, limit, kept):
    tracker = mottrack.create_tracker(spec.format(limit), cost=cost and cost.format(limit))
    tracker.update(BOXES[:1], [1], None, [[1, 0]])
    assert len(tracker.update(BOXES[1:2], [1], None, [[1, 1]]).ids) == kept


@pytest.mark.parametrize("name", ["deepsort", "odesa:preset=appearance"])
def test_squeezing_an_embedders_range_hardly_changes_the_tracks(name, make_scene):
    scene = make_scene(classes=1)
    units = scene.embeddings / np.linalg.norm(scene.embeddings, axis=1, keepdims=True).clip(1e-9)
    squeezed = np.column_stack([units, 5 * units.any(axis=1)])  # every cosine distance shrinks 26 times
    counts = [
        len(set(s.track(mottrack.create_tracker(name))[:, 1])) for s in (scene, scene._replace(embeddings=squeezed))
    ]
    assert abs(counts[0] - counts[1]) <= 2
