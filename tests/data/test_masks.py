import numpy as np
import pytest

from mottrack.data.boxes import BoxTable
from mottrack.data.masks import (
    decode_mask,
    encode_masks,
    mask_boxes,
    pack_masks,
    unpack_masks,
    with_masks,
    without_overlaps,
)
from mottrack.data.reading import read_detections, read_tracks
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError

SEQUENCE = Sequence("s", 2, size=(50, 40), rules=Rules("masks", "", masks=True), file_format="mots")


def random_masks(random, count):
    coarse = random.random((count, 5, 5)) < random.choice([0, 0.2, 0.6, 1], (count, 1, 1))
    return np.kron(coarse, np.ones((8, 10), bool)) ^ (random.random((count, 40, 50)) < random.choice([0, 0.02]))


@pytest.mark.parametrize("seed", range(10))
def test_each_pixel_goes_to_the_best_mask(seed):
    random = np.random.default_rng(seed)
    pixels, scores = random_masks(random, 6), random.random(6)
    masks = unpack_masks(pack_masks(encode_masks(pixels)))
    np.testing.assert_array_equal([decode_mask(mask) for mask in masks], pixels)
    table = without_overlaps(
        BoxTable.from_rows(1, np.zeros(6), mask_boxes(masks), scores, ids=np.arange(6), masks=masks)
    )
    owners = np.where(pixels.any(axis=0), (pixels * scores[:, None, None]).argmax(axis=0), -1)
    assert table.ids.tolist() == np.unique(owners[owners >= 0]).tolist()
    for number, mask in zip(table.ids, table.extra["masks"], strict=True):
        np.testing.assert_array_equal(decode_mask(mask), owners == number)


def test_masks_follow_their_rows():
    masks = encode_masks(np.eye(2, dtype=bool)[:, None])
    detections = BoxTable.from_rows(1, [0, 0], mask_boxes(masks), masks=masks)
    tracks = with_masks(BoxTable.from_rows(1, [0, 0, 0], np.ones((3, 4)), ids=[5, 6, 7], rows=[1, -1, 0]), detections)
    assert tracks.extra["masks"].tolist() == [masks[1], None, masks[0]]
    assert without_overlaps(tracks).ids.tolist() == [5, 7]


def test_overlaps_are_allowed_in_detections_only(tmp_path):
    text = encode_masks(np.ones((1, 40, 50), bool))[0]["counts"].decode()
    (tmp_path / "s.txt").write_text(f"2 1 1 40 50 {text}\n2 2 1 40 50 {text}\n")
    assert read_detections(tmp_path, SEQUENCE).boxes.tolist() == [[0, 0, 50, 40]] * 2
    with pytest.raises(InputError, match="masks overlap in frame 2"):
        read_tracks(tmp_path, SEQUENCE)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 1 1 40 50 0`n", "not a COCO run-length"),
        ("1 1 1 40 50 0`n2", "not a COCO run-length"),
        ("1 1 1 40 50 ooooooooooooooo0", "not a COCO run-length"),
        ("1 1 1 99999 99999 0`n1", "a mask must have"),
        ("1 1 1 50 40 0`n1", "s is 50x40, but the masks are 40x50"),
        ("1,1,0,0,5,5,1", "scored on masks"),
    ],
)
def test_bad_masks(tmp_path, row, message):
    (tmp_path / "s.txt").write_text(row)
    with pytest.raises(InputError, match=message):
        read_tracks(tmp_path, SEQUENCE)
