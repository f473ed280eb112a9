import numpy as np
import pytest
from pycocotools import mask as rle

from mottrack.data.boxes import BoxTable, checked_boxes, find_bad_box, iou_matrix
from mottrack.data.classes import match_class
from mottrack.data.masks import decode_mask, encode_masks, mask_boxes, with_boxes
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError


def test_iou_agrees_with_pycocotools():
    first, second = np.random.default_rng(0).uniform(1, 50, (2, 30, 4))
    expected = rle.iou(first, second, [False] * 30)
    first[:, 2:] += first[:, :2]
    second[:, 2:] += second[:, :2]
    np.testing.assert_allclose(iou_matrix(first, second), expected, atol=1e-12)
    assert iou_matrix(np.zeros((1, 4)), np.zeros((1, 4))) == 0


@pytest.mark.parametrize(
    ("box", "problem"), [([9, 0, 1, 5], "swapped"), ([0, np.nan, 1, 5], "not finite"), ([0, 0, 1e12, 5], "beyond")]
)
def test_the_first_bad_box_is_named(box, problem):
    boxes = np.array([[0, 0, 0, 0], box, box], float)
    assert find_bad_box(boxes[:1]) is None
    with pytest.raises(InputError, match=f"row 1, the box .*{problem}"):
        checked_boxes(boxes)


def test_extra_columns_of_any_shape_follow_their_boxes():
    poses = np.arange(4)[:, None, None] * np.ones((17, 2))
    table = BoxTable.from_rows(4, [3, 2, 0, 2], np.ones((4, 4)), ids=range(4), pose=poses)
    joined = BoxTable.concatenate([table, BoxTable.from_rows(2, [], []), table.select(table.ids > 1)])
    assert joined.frames.tolist() == [0, 2, 2, 3, 6, 8]
    for one in (table, joined, Sequence("s", 4).strided(2).view(table)[0]):
        np.testing.assert_array_equal(one.extra["pose"][:, 5, 1], one.ids)


def test_masks_move_and_stretch_with_their_boxes():
    shape = np.zeros((40, 60), bool)
    shape[10:20, 10:16] = np.tri(10, 6, dtype=bool)
    masks = encode_masks([shape] * 3)
    table = BoxTable.from_rows(1, [0] * 3, mask_boxes(masks), masks=masks)
    moved = with_boxes(table, np.array([[15, 7, 21, 17], [0, 0, 12, 20], [57, 10, 63, 20]], float))
    shifted, doubled, cut = map(decode_mask, moved.extra["masks"])
    np.testing.assert_array_equal(shifted, np.roll(shape, (-3, 5), (0, 1)))
    np.testing.assert_array_equal(doubled[:20, :12], shape[10:20, 10:16].repeat(2, 0).repeat(2, 1))
    assert (doubled.sum(), cut.sum()) == (4 * shape.sum(), shape[:, :13].sum())


@pytest.mark.parametrize(
    ("name", "label"), [("Human", 1), ("people", 2), ("motorbike", 3), ("Traffic-Light", 4), ("cat", None)]
)
def test_a_name_comes_before_its_synonyms(name, label):
    assert match_class(name, {1: "pedestrian", 2: "people", 3: "motorcycle", 4: "traffic_light"}) == label
