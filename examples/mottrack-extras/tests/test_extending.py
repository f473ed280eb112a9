import numpy as np

import mottrack
from mottrack.testing import check_tracker


def test_contracts():
    check_tracker("pace")
    check_tracker("glide")


def test_poses_tell_apart_two_people_in_one_place():
    tracker = mottrack.create_tracker("bytetrack", cost="pose")
    boxes, poses = [[0, 0, 40, 100]] * 2, np.random.default_rng(0).uniform(0, 40, (2, 17, 2))
    tracker.update(boxes, [0.9, 0.9], pose=poses)
    assert tracker.update(boxes, [0.9, 0.9], pose=poses[::-1]).rows.tolist() == [1, 0]
