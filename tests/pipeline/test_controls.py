import numpy as np

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import decode_mask, encode_masks
from mottrack.data.sequence import Sequence
from mottrack.pipeline.controls import control_vectors, jittered, survivors


def test_true_identities_follow_the_labels():
    near, far, stray = [0, 0, 10, 10], [50, 0, 60, 10], [200, 0, 210, 10]
    truth = BoxTable.from_rows(2, [0, 0, 1, 1], [near, far, far, near], ids=[7, 8, 7, 8])
    detections = BoxTable.from_rows(2, [0, 0, 0, 1, 1, 1], [near, far, stray, [0, 0, 10, 30], far, stray])
    vectors = control_vectors("identity", Sequence("s", 2, truth_source=truth), detections, seed=0)
    objects = np.array([7, 8, -1, 8, 7, -2])
    np.testing.assert_array_equal(vectors @ vectors.T > 0.999, objects[:, None] == objects)
    assert np.sort(vectors @ vectors.T, axis=None)[-11] < 0.4


def test_damage_has_the_stated_size():
    count = 20_000
    detections = BoxTable.from_rows(count, np.arange(count), np.tile([0, 0, 40, 100], (count, 1)))
    light, heavy = survivors(detections, 0.1, seed=0), survivors(detections, 0.4, seed=0)
    np.testing.assert_allclose([light.mean(), heavy.mean()], [0.9, 0.6], atol=0.015)
    assert not (heavy & ~light).any()
    np.testing.assert_allclose(jittered(detections, 0.05, seed=0).boxes.std(axis=0), [2, 5, 2, 5], rtol=0.03)
    wild = jittered(detections, 1.0, seed=0).boxes
    assert (wild[:, 2:] >= wild[:, :2]).all()


def test_masks_move_with_their_jittered_boxes():
    mask = np.zeros((1, 100, 100), bool)
    mask[0, 30:70, 40:60] = True
    moved = jittered(BoxTable.from_rows(1, [0], [[40, 30, 60, 70]], masks=encode_masks(mask)), 0.2, seed=1)
    rows, columns = np.nonzero(decode_mask(moved.extra["masks"][0]))
    assert np.abs(moved.boxes[0] - [40, 30, 60, 70]).max() > 3
    np.testing.assert_allclose([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], moved.boxes[0], atol=1)
