"""Inputs that break other trackers, for every recipe."""

import numpy as np
import pytest

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.engine.sequence import track_sequence
from mottrack.errors import InputError

BOX, FAR = [100, 100, 140, 200], [500, 100, 540, 200]


def show(tracker, boxes, labels=None, frames=1):
    """The ids after some frames of these boxes, each with a look of its own."""
    for _ in range(frames):
        tracked = tracker.update(boxes, np.full(len(boxes), 0.9), labels, np.eye(4)[: len(boxes)])
    return tracked.ids.tolist()


def test_a_box_that_returns_after_100_empty_frames_has_a_new_id(recipe):
    tracker = mottrack.create_tracker(recipe)
    assert show(tracker, [BOX], frames=6) == [1]
    assert show(tracker, [], frames=100) == []
    assert show(tracker, [BOX], frames=6) == [2]


def test_a_car_and_a_person_on_one_spot_have_two_ids(recipe):
    tracker = mottrack.create_tracker(recipe)
    assert show(tracker, [BOX, BOX], [1, 3], frames=6) == [1, 2]
    swapped = tracker.update([BOX, BOX], [0.9, 0.9], [3, 1], np.eye(4)[[1, 0]])
    assert (swapped.ids.tolist(), swapped.labels.tolist(), swapped.rows.tolist()) == ([1, 2], [1, 3], [1, 0])


def id_after_gap(tracker, gap, others=0):
    """The id of a box of class 0 that is missing for `gap` frames, while other classes stay in view."""
    boxes, labels = [FAR] * others + [BOX], [*range(1, others + 1), 0]
    before = show(tracker, boxes, labels, frames=8)[-1]
    show(tracker, boxes[:-1], labels[:-1], frames=gap)
    return "same" if show(tracker, boxes, labels, frames=6)[-1] == before else "new"


def with_lifetime(recipe, seconds, **options):
    if "lost_seconds" not in mottrack.load_registry().find("tracker", recipe).options:
        pytest.skip("it has no fixed lifetime")
    return mottrack.create_tracker(recipe, lost_seconds=seconds, **options)


@pytest.mark.parametrize(("gap", "expected"), [(5, "same"), (12, "new")])
def test_every_class_ages_once_a_frame(recipe, gap, expected):
    assert id_after_gap(with_lifetime(recipe, 1.0, fps=10), gap, others=3) == expected


@pytest.mark.parametrize("fps", [10, 30])
@pytest.mark.parametrize(("seconds", "expected"), [(0.5, "same"), (1.2, "new")])
def test_lifetimes_are_in_seconds(recipe, fps, seconds, expected):
    assert id_after_gap(with_lifetime(recipe, 1.0, fps=fps), round(seconds * fps)) == expected


@pytest.mark.parametrize(("classes", "ids"), [("separate", 2), ("ignore", 1), ("car+truck", 1), ("3+8/1+2", 1)])
def test_car_truck_car_is_one_object_when_classes_are_grouped(recipe, classes, ids):
    tracker = mottrack.create_tracker(recipe, classes=classes, class_names={3: "car", 8: "Truck"})
    assert len({show(tracker, [BOX], [label], frames=6)[-1] for label in (3, 8)}) == ids
    last = tracker.update([BOX], [0.9], [3], np.eye(4)[:1])
    assert ids == 2 or (last.ids.tolist(), last.labels.tolist()) == ([1], [3])


@pytest.mark.parametrize("box", [[0, 0, 200, 80], [5, 5, 8, 9], [-300, -300, -260, -200], [1e6, 0, 1e6 + 40, 100]])
def test_no_shape_size_or_place_is_filtered(recipe, box):
    tracker = mottrack.create_tracker(recipe)
    assert show(tracker, [box], frames=6) == [1]
    np.testing.assert_allclose(tracker.update([box], [0.9], None, np.eye(4)[:1]).boxes, [box], atol=1e-3)


@pytest.mark.parametrize(
    ("spec", "cost", "recovered"),
    [
        ("odesa", None, True),
        ("odesa:kalman=true", None, False),
        ("bytetrack", "cosine", True),
        ("bytetrack", None, False),
    ],
)
def test_an_object_that_jumps_two_widths_is_recovered_by_appearance(spec, cost, recovered):
    tracker = mottrack.create_tracker(spec, cost=cost)
    seen = [show(tracker, [np.add(BOX, [80 * frame, 0, 80 * frame, 0]), [0, 900, 40, 1000]]) for frame in range(8)]
    assert all(ids == [1, 2] for ids in seen) == recovered


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        (0, [np.nan, 0, 9, 9], "not finite"),
        (0, [0, 0, np.inf, 9], "not finite"),
        (0, [50, 50, 20, 90], "swapped corners"),
        (1, np.nan, "score is nan"),
    ],
)
def test_a_bad_row_is_named_and_leaves_the_state_untouched(recipe, column, value, cause, scene):
    tracker, frames = mottrack.create_tracker(recipe), []
    for frame in range(scene.table.length):
        if frame == 12:
            bad = [array.copy() for array in scene.frame(frame)]
            bad[column][3] = value
            with pytest.raises(InputError, match=f"Row 3 of frame 13: .*{cause}"):
                tracker.update(*bad)
        frames.append(scene.update(tracker, frame))
    clean = mottrack.create_tracker(recipe)
    np.testing.assert_array_equal(np.concatenate(frames), scene.track(clean))
    assert tracker.counts == clean.counts


def test_a_box_with_no_area_is_skipped_and_counted(recipe):
    tracker = mottrack.create_tracker(recipe)
    for _ in range(6):
        tracked = tracker.update([[5, 5, 5, 50], BOX, [5, 5, 50, 5]], [0.9] * 3, None, np.eye(3))
    assert (tracked.rows.tolist(), tracker.counts["skipped_boxes"]) == ([1], 12)


def visitors(frames):
    """One box a frame; every ten frames another object, in another place."""
    x = np.arange(frames)[:, None] // 10 % 50 * 300.0
    return BoxTable.from_rows(frames, np.arange(frames), np.array(BOX) + x * [1, 0, 1, 0], 0.9)


def assert_bounded(tracker, frames, rounds):
    table, sizes = visitors(frames), []
    vectors = np.eye(50, dtype=np.float32)[np.arange(frames) // 10 % 50]
    for _ in range(rounds):
        last_id = track_sequence(tracker, table, embeddings=vectors).ids.max()
        sizes.append(sum(array.nbytes for array in tracker._machine.state))
    assert last_id >= frames * rounds / 10 - 1
    assert sizes[-1] == sizes[1] < 5e6


def test_memory_stays_bounded(recipe):
    assert_bounded(mottrack.create_tracker(recipe), frames=1000, rounds=8)


def test_a_million_frames_take_bounded_memory():
    assert_bounded(mottrack.create_tracker("sort"), frames=10_000, rounds=100)


def test_an_unknown_option_gets_a_suggestion(recipe):
    with pytest.raises(InputError, match=r"no option 'clases'.*classes"):
        mottrack.create_tracker(f"{recipe}:clases=ignore")
