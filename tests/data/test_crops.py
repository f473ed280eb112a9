import numpy as np
import pytest
import torch
from PIL import Image

from mottrack.data.crops import cut_crops
from mottrack.errors import InputError

PICTURE = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
SIZES = [(256, 128), (32, 32), (7, 300)]


def random_boxes(count):
    corners = np.random.default_rng(1).integers(0, (400, 300), (count, 2, 2))
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1) + 1])
    return np.vstack([boxes, [[5, 5, 6, 6], [0, 0, 400, 300], [9, 0, 11, 300]]])


@pytest.mark.parametrize("size", SIZES)
def test_crops_equal_pillows_up_to_rounding(size):
    boxes = random_boxes(40)
    crops, filled = cut_crops(PICTURE, boxes, size)
    expected = [Image.fromarray(PICTURE).crop(box).resize(size[::-1], Image.BILINEAR) for box in boxes.tolist()]
    difference = crops.astype(int) - np.stack(expected)
    assert filled.all()
    assert np.abs(difference).max() <= 1
    assert abs(difference.mean()) < 0.1


@pytest.mark.parametrize("size", SIZES)
def test_a_tensor_gives_the_crops_of_an_array(size):
    boxes = np.vstack([random_boxes(20) + 0.3, [[-50, -50, -10, -10], [380, 280, 500, 500]]])
    expected, expected_filled = cut_crops(PICTURE, boxes, size)
    crops, filled = cut_crops(torch.from_numpy(PICTURE), boxes, size)
    assert crops.dtype == torch.uint8
    assert (filled == expected_filled).all()
    assert np.abs(crops.numpy().astype(int) - expected).max() <= 1


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_boxes_are_clipped_and_empty_ones_marked(convert):
    boxes = [[-20, -20, 10, 10], [400, 0, 450, 50], [-9, -9, -1, -1], [30, 30, 30, 60], [390, 290, 1e9, 1e9]]
    crops, filled = cut_crops(convert(PICTURE), boxes, (10, 10))
    assert filled.tolist() == [True, False, False, False, True]
    assert (np.asarray(crops) == [PICTURE[:10, :10], PICTURE[290:, 390:]]).all()
    assert cut_crops(convert(PICTURE), [], (10, 10))[0].shape == (0, 10, 10, 3)


def test_read_only_and_reversed_pictures_are_cut():
    reversed_channels = PICTURE[..., ::-1]
    frozen = reversed_channels.copy()
    frozen.flags.writeable = False
    for picture in (reversed_channels, frozen):
        assert (cut_crops(picture, [[0, 0, 400, 300]], (300, 400))[0][0] == reversed_channels).all()


@pytest.mark.parametrize("box", [[0, 0, np.nan, 5], [0, 0, np.inf, 5], [9, 0, 3, 5]])
def test_a_bad_box_is_named_by_its_row(box):
    with pytest.raises(InputError, match="row 1"):
        cut_crops(PICTURE, [[0, 0, 5, 5], box], (8, 8))


def test_boxes_with_scores_are_refused():
    with pytest.raises(InputError, match=r"\(4, 5\)"):
        cut_crops(PICTURE, np.ones((4, 5)), (8, 8))
