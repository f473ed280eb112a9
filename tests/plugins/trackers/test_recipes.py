"""The behaviour that sets each published tracker apart."""

import numpy as np
import pytest

import mottrack

LOOK, OTHER = [1.0, 0.0], [0.0, 1.0]


def box(x):
    return [x, 0, x + 40, 100]


def settled(spec, frames=8, speed=0):
    """A tracker that has followed one object, which is now at x = 0."""
    tracker = mottrack.create_tracker(spec)
    for frame in range(1 - frames, 1):
        tracker.update([box(speed * frame)], [0.9], None, [LOOK])
    return tracker


def chosen(tracker, boxes, scores=None, looks=None, **extras):
    """The row that continues that object, or None."""
    tracked = tracker.update(boxes, scores or [0.9] * len(boxes), None, looks, **extras)
    row = dict(zip(tracked.ids, tracked.rows, strict=True)).get(1, -1)
    return row if row >= 0 else None


def shown(spec, presence):
    """For a text such as "..xx.x", in which frames the object is shown."""
    tracker = mottrack.create_tracker(spec)
    found = (tracker.update([box(0)] * (c == "x"), [0.9] * (c == "x"), None, [LOOK]) for c in presence)
    return "".join("x" if len(tracked.ids) else "." for tracked in found)


@pytest.mark.parametrize(
    ("specs", "presence", "expected"),
    [
        (["sort", "ocsort", "deepocsort", "hybridsort", "boosttrack"], "....xxxxx.xxxx", ".......xx...xx"),
        (["sort", "ocsort", "bytetrack", "botsort", "cbiou"], "xxxx", "xxxx"),
        (["tracktrack"], "xxxx", "..xx"),
        (["bytetrack", "botsort:show_unconfirmed=false", "cbiou", "odesa"], ".x.xxx..xx", "....xx..xx"),
        (["botsort"], ".x.xxx..xx", ".x.xxx..xx"),
        (["deepsort", "strongsort"], "xx.xxxx...x", ".....xxx..x"),
        (["tracktrack"], ".xxxx..x", "...xx..x"),
    ],
)
def test_tracks_are_shown_in_the_published_frames(specs, presence, expected):
    assert {spec: shown(spec, presence) for spec in specs} == dict.fromkeys(specs, expected)


@pytest.mark.parametrize(
    ("spec", "continues"),
    [
        *((spec, True) for spec in ("sort", "bytetrack", "botsort", "cbiou", "tracktrack", "boosttrack")),
        *((spec, False) for spec in ("ocsort", "deepocsort", "strongsort", "boosttrack:boost=0.5")),
        ("ocsort:low_score=0.1", True),
        ("hybridsort", True),
    ],
)
def test_a_low_score_continues_a_track(spec, continues):
    assert (chosen(settled(spec), [box(0)], [0.5], [LOOK]) == 0) == continues


def test_bytetrack_gives_low_scores_neither_to_lost_nor_to_new_tracks():
    tracker = settled("bytetrack")
    tracker.update([], [])
    assert not any(len(tracker.update([box(0)], [0.55]).ids) for _ in range(5))


@pytest.mark.parametrize("spec", ["ocsort", "deepocsort", "hybridsort"])
def test_an_object_that_stopped_while_hidden_is_found_at_its_last_box(spec):
    tracker = settled(f"{spec}:min_hits=1", speed=10)
    for _ in range(10):
        tracker.update([], [])
    assert chosen(tracker, [box(0)]) == 0


@pytest.mark.parametrize(("spec", "row"), [("ocsort", 0), ("ocsort:turn_weight=0", 1)])
def test_direction_breaks_a_near_tie(spec, row):
    assert chosen(settled(spec, speed=1), [box(9), box(-6)]) == row


@pytest.mark.parametrize(("spec", "row"), [("hybridsort", 0), ("hybridsort:score_weight=0", 1)])
def test_a_steady_score_breaks_a_near_tie(spec, row):
    assert chosen(settled(spec), [box(4), box(-3)], [0.9, 0.7]) == row


@pytest.mark.parametrize(("spec", "row"), [("cbiou", 0), ("botsort", None)])
def test_buffers_bridge_a_jump(spec, row):
    assert chosen(settled(spec), [box(35)]) == row


@pytest.mark.parametrize(
    "spec", ["deepsort", "odesa", "strongsort", "botsort", "deepocsort", "hybridsort", "boosttrack", "tracktrack"]
)
def test_appearance_outweighs_a_slightly_better_overlap(spec):
    assert chosen(settled(spec), [box(6), box(-3)], looks=[LOOK, OTHER]) == 0


@pytest.mark.parametrize(("spec", "row"), [("botsort", None), ("odesa", 0)])
def test_botsort_cannot_recover_a_track_elsewhere(spec, row):
    assert chosen(settled(spec), [box(300)], looks=[LOOK]) == row


@pytest.mark.parametrize("spec", ["deepsort", "strongsort", "odesa"])
@pytest.mark.parametrize(("look", "row"), [([0, 0], 0), (OTHER, None)])
def test_a_lost_track_returns_by_overlap_only_without_appearance(spec, look, row):
    tracker = settled(spec)
    tracker.update([], [])
    assert chosen(tracker, [box(0)], looks=[look]) == row


@pytest.mark.parametrize(("preset", "row"), [("kitti", None), ("appearance", None), ("cvpr19", 0)])
def test_only_the_two_stage_preset_overrules_appearance_by_overlap(preset, row):
    assert chosen(settled(f"odesa:preset={preset}"), [box(0)], looks=[OTHER]) == row


@pytest.mark.parametrize(("preset", "row"), [("kitti", 1), ("appearance", 0)])
def test_the_kitti_preset_blends_in_overlap(preset, row):
    assert chosen(settled(f"odesa:preset={preset}"), [box(300), box(0)], looks=[LOOK, [1, 0.05]]) == row


@pytest.mark.parametrize("spec", ["botsort", "strongsort", "deepocsort", "boosttrack", "tracktrack"])
def test_the_camera_warp_carries_tracks(spec):
    assert chosen(settled(spec), [box(300)], looks=[LOOK], warp=[[1, 0, 300], [0, 1, 0]]) == 0
    assert chosen(settled(spec), [box(300)], looks=[LOOK]) is None


def test_boosttrack_raises_a_weak_box_that_is_far_from_every_track():
    tracker = settled("boosttrack")
    for _ in range(4):
        tracked = tracker.update([box(0), box(500), box(505)], [0.9, 0.3, 0.2])
    assert (tracked.rows.tolist(), tracked.scores.tolist()) == ([0, 1], [0.9, 0.3])


@pytest.mark.parametrize(("spec", "rows"), [("tracktrack", [0]), ("botsort", [0, 1])])
def test_tracktrack_starts_no_track_on_top_of_another(spec, rows):
    tracker = settled(spec)
    for _ in range(5):
        tracked = tracker.update([box(0), box(8)], [0.9, 0.9])
    assert tracked.rows.tolist() == rows


@pytest.mark.parametrize("spec", ["strongsort", "tracktrack"])
def test_a_box_is_trusted_by_its_score(spec):
    lags = [3 - settled(spec).update([box(3)], [score], None, [LOOK]).boxes[0, 0] for score in (0.6, 0.9, 1.0)]
    assert lags[0] > lags[1] > lags[2] > 0


def test_every_search_range_holds_its_default_and_gives_a_tracker():
    for component in mottrack.load_registry().components("tracker"):
        if not str(component.entry.target).startswith(("mottrack_plugins.trackers.", "mottrack_plugins.auto.")):
            continue
        for option in (option for option in component.options.values() if option.range):
            low, high = option.range.low, option.range.high
            assert option.default is None or low <= option.default <= high, (component, option.name)
            for value in (low, high):
                tracker = mottrack.create_tracker(component.entry.name, **{option.name: value})
                for _ in range(2):
                    assert np.isfinite(tracker.update([box(0)], [0.99], None, [LOOK]).boxes).all()
