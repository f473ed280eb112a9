import numpy as np
import pytest

from mottrack.data.boxes import BoxTable
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack.scoring.kitti_switches import devkit_switches

BOX = np.array([0, 0, 100, 100])
RULES = Rules("test", "", distractors={1: (2,)})


def count(truth, tracks):
    sequence = Sequence("s", truth.length, class_names={1: "car", 2: "van"}, rules=RULES, truth_source=truth)
    return devkit_switches(sequence, tracks, 1)


@pytest.mark.parametrize(
    ("ids", "ignored", "label", "expected"),
    [
        ([1, 1, 2, 2], [], 1, 1),
        ([0, 2, 0, 2], [], 1, 3),
        ([1, None, 2, 2], [], 1, 0),
        ([1, 1, 2, 2], [1], 1, 0),
        ([1, 1, 2, 2], [2], 1, 0),
        ([1, 2, 2, 2], [0], 1, 1),
        ([1, 1, 2, 2], [], 2, 0),
        ([None] * 4, [], 1, 0),
        ([1, 1, 2, 2], [], 3, 0),
    ],
)
def test_one_object(ids, ignored, label, expected):
    truth = BoxTable.from_rows(4, range(4), [BOX] * 4, labels=label, ids=7, ignored=np.isin(range(4), ignored))
    frames = [frame for frame in range(4) if ids[frame] is not None]
    tracks = BoxTable.from_rows(4, frames, [BOX] * len(frames), ids=[ids[frame] for frame in frames])
    assert count(truth, tracks) == expected


def test_a_closer_box_takes_the_match_with_no_bonus_for_continuing():
    truth = BoxTable.from_rows(2, [0, 1], [BOX] * 2, ids=7)
    tracks = BoxTable.from_rows(2, [0, 1, 1], [BOX, BOX + 10, BOX], ids=[1, 1, 2])
    assert count(truth, tracks) == 1


def test_objects_do_not_run_into_each_other():
    truth = BoxTable.from_rows(2, [0, 1], [BOX] * 2, ids=[7, 8])
    assert count(truth, BoxTable.from_rows(2, [0, 1], [BOX] * 2, ids=[1, 2])) == 0
