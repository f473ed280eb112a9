import numpy as np
import pytest

from mottrack.data.boxes import BoxTable
from mottrack.plugin.posts import PostContext, apply_post, split_chain
from mottrack.plugin.registry import load_registry

FPS = 10


def table(length, frames, xs, ids, labels=1):
    """Boxes of 20 by 50 pixels, with their left edge at `xs`."""
    boxes = np.outer(xs, [1, 0, 1, 0]) + np.array([0, 0, 20, 50])
    tracks = BoxTable.from_rows(length, frames, boxes, labels=labels, ids=ids)
    return BoxTable.from_rows(
        length, tracks.frames, tracks.boxes, 1.0, tracks.labels, tracks.ids, rows=np.arange(len(tracks))
    )


def post(spec, tracks, embeddings=None):
    return apply_post(load_registry().choose("post", spec), tracks, PostContext(FPS, tracks, embeddings))


def random_tracks(seed):
    generator = np.random.default_rng(seed)
    frames, ids = np.nonzero(generator.random((60, 5)) < [0.9, 0.6, 0.3, 0.1, 0.02])
    return table(60, frames, generator.normal(100, 5, len(frames)), ids * 7 + 1)


@pytest.mark.parametrize("seed", range(5))
def test_interpolation_equals_numpys(seed):
    tracks = random_tracks(seed)
    filled = post("interpolate:max_gap_seconds=0.4,min_seconds=0.3", tracks)
    for track in np.unique(tracks.ids):
        known, found = tracks.select(tracks.ids == track), filled.select(filled.ids == track)
        gaps = zip(known.frames, known.frames[1:], strict=False) if len(known) >= 3 else ()
        expected = {frame for first, last in gaps if last - first <= 5 for frame in range(first, last)}
        assert list(found.frames) == sorted(expected | set(known.frames))
        np.testing.assert_allclose(found.boxes[:, 0], np.interp(found.frames, known.frames, known.boxes[:, 0]))
        assert list(found.extra["rows"][found.extra["rows"] >= 0]) == list(known.extra["rows"])


@pytest.mark.parametrize("seed", range(5))
def test_smoothing_equals_a_weighted_polyfit(seed):
    tracks = random_tracks(seed)
    smoothed = post("smooth:sigma_seconds=0.2", tracks)
    for row, (frame, track) in enumerate(zip(tracks.frames, tracks.ids, strict=True)):
        near = (tracks.ids == track) & (abs(tracks.frames - frame) <= 6)
        times, xs = tracks.frames[near] - frame, tracks.boxes[near, 0]
        expected = np.polyfit(times, xs, 1, w=np.exp(-0.25 * (times / 2) ** 2))[1] if near.sum() > 1 else xs[0]
        assert smoothed.boxes[row, 0] == pytest.approx(expected)


def test_linking_follows_motion_through_a_crossing():
    frames = np.r_[0:15, 22:35, 38:50]
    pieces = (frames > 20).astype(int) + (frames > 36)
    tracks = table(50, np.tile(frames, 2), np.r_[6 * frames, 216 - 6 * frames], np.r_[1 + pieces, 11 + pieces])
    linked = post("link", tracks)
    np.testing.assert_array_equal(linked.ids, np.where(tracks.ids < 10, 1, 11))


@pytest.mark.parametrize(
    ("shift", "start", "label", "ids"), [(0, 14, 1, 1), (300, 14, 1, 2), (0, 60, 1, 2), (0, 14, 2, 2), (0, 9, 1, 2)]
)
def test_only_a_near_later_track_of_the_same_class_is_linked(shift, start, label, ids):
    frames, second = np.r_[0:10, start : start + 10], np.arange(20) >= 10
    tracks = table(80, frames, shift * second, 1 + second, np.where(second, label, 1))
    assert len(np.unique(post("link", tracks).ids)) == ids


def test_appearance_overrules_a_misleading_position():
    # The first two objects swap places unseen. Six bystanders show how unlike different objects look.
    frames, objects = np.repeat(np.r_[0:10, 20:30], 8), np.tile(np.arange(8), 20)
    swapped = (frames >= 20) & (objects < 2)
    places = np.array([0, 10, *range(200, 1400, 200)])
    tracks = table(30, frames, places[np.where(swapped, 1 - objects, objects)], objects + 1 + 10 * (frames >= 20))
    looks = np.random.default_rng(0).normal(size=(8, 32)).astype(np.float32)[objects]
    np.testing.assert_array_equal(post("link", tracks, looks).ids, objects + 1)
    assert (post("link", tracks).ids != objects + 1).any()
    np.testing.assert_array_equal(post("link", tracks, 0 * looks).ids, post("link", tracks).ids)


@pytest.mark.parametrize("spec", ["interpolate", "smooth", "link"])
@pytest.mark.parametrize("count", [0, 1])
def test_nothing_to_do(spec, count):
    tracks = table(3, [1] * count, [5] * count, [1] * count)
    np.testing.assert_array_equal(post(spec, tracks).boxes, tracks.boxes)


def test_a_chain_splits_at_names_only():
    assert split_chain("link:limit=1e+1,drift=2+ interpolate+smooth:sigma_seconds=+1") == [
        "link:limit=1e+1,drift=2", "interpolate", "smooth:sigma_seconds=+1",
    ]  # fmt: skip
