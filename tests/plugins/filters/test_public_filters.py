import numpy as np
import pytest

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.engine.sequence import track_sequence
from mottrack.errors import InputError
from mottrack_plugins.filters.public import center, iou


def spans(*pairs):
    """Boxes 100 high, so that their IoU is that of these horizontal spans."""
    return np.array([[left, 0, right, 100] for left, right in pairs], float).reshape(-1, 4)


def test_admission_is_greedy_in_file_order():
    """P1 overlaps A by 0.6 and B by 0.55. P2 overlaps A by 0.7, and B by next to nothing."""
    candidates, public = spans((0, 60), (45, 100)), spans((0, 100), (0, 42))
    assert iou(candidates, public).tolist() == [True, False]
    assert iou(candidates, public[::-1]).tolist() == [True, True]


def test_half_an_overlap_is_enough_and_a_tie_goes_to_the_first():
    assert iou(spans((0, 50), (50, 100)), spans((0, 100))).tolist() == [True, False]
    assert not iou(spans((0, 49.9)), spans((0, 100))).any()


def test_the_centre_must_lie_strictly_within_the_root_of_the_candidates_area():
    assert center(spans((0, 25)), spans((61, 63))).all()
    assert not center(spans((0, 25)), spans((-37.5, 162.5))).any()


def test_if_the_nearest_candidate_fails_the_next_is_not_tried():
    assert center(spans((20, 21), (-20, 80)), spans((-5, 5))).tolist() == [False, False]


def published(rule, candidates, public):
    admitted = [False] * len(candidates)
    for box in public:
        best = None
        for at, other in enumerate(candidates):
            area = np.prod(other[2:] - other[:2])
            shared = np.prod((np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2])).clip(0))
            overlap = shared / (area + np.prod(box[2:] - box[:2]) - shared)
            squared = (((box[:2] + box[2:] - other[:2] - other[2:]) / 2) ** 2).sum()
            closeness, passes = (overlap, overlap >= 0.5) if rule is iou else (-squared, squared < area)
            if not admitted[at] and (best is None or closeness > best[0]):
                best = closeness, passes, at
        if best and best[1]:
            admitted[best[2]] = True
    return admitted


@pytest.mark.parametrize("rule", [iou, center])
def test_random_frames_follow_the_published_loop(rule):
    rng = np.random.default_rng(0)
    for _ in range(80):
        corners = [rng.uniform(0, 30 if rule is iou else 150, (count, 2)) for count in rng.integers(0, 8, 2)]
        candidates, public = (np.hstack([c, c + rng.uniform(30, 50, c.shape)]) for c in corners)
        assert rule(candidates, public).tolist() == published(rule, candidates, public)


@pytest.mark.parametrize("rule", ["iou", "center"])
@pytest.mark.parametrize("name", ["sort", "bytetrack", "tracktrack:min_hits=1"])
def test_a_filter_gates_births_only(name, rule):
    """The first object has a public box in the first frame alone, and the second never has one."""
    detections = BoxTable.from_rows(6, np.repeat(range(6), 2), np.tile(spans((0, 40), (500, 540)), (6, 1)), 0.9)
    public = BoxTable.from_rows(6, [0], spans((3, 43)), -5.0)
    whole, stepped = (mottrack.create_tracker(name, public_filter=rule) for _ in range(2))
    tracks = track_sequence(whole, detections, public=public)
    np.testing.assert_allclose(tracks.boxes, spans(*[(0, 40)] * 6), atol=1e-6)
    for frame in range(6):
        tracked = stepped.update(detections.boxes[:2], [0.9, 0.9], public=public.boxes[public.rows(frame)])
        assert tracked.ids.tolist() == [1]
    assert whole.counts == stepped.counts
    assert (whole.counts["births_admitted"], whole.counts["births_refused"]) == (1, 6)


def test_a_public_box_on_a_tracked_object_can_still_admit_a_birth():
    tracker = mottrack.create_tracker("sort", public_filter="iou")
    tracker.update(spans((0, 40)), [1], public=spans((0, 40)))
    assert tracker.update(spans((0, 40), (10, 50)), [1, 1], public=spans((0, 40))).ids.tolist() == [1, 2]


def test_public_boxes_are_required():
    with pytest.raises(InputError, match="public boxes"):
        mottrack.create_tracker("sort", public_filter="iou").update(spans((0, 40)), [1])
