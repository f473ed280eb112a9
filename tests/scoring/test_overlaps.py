import numpy as np
import pytest
from trackeval.datasets import MotChallenge2DBox

from mottrack.data.boxes import BoxTable
from mottrack.errors import InputError
from mottrack.scoring import overlaps
from mottrack.scoring.overlaps import box_overlaps


def random_table(random, step):
    """Some boxes have no area or are inside out. On a grid, many share edges."""
    corner, size = random.uniform(-10, 30, (150, 2)), random.uniform(-2, 14, (150, 2))
    return BoxTable.from_rows(8, random.choice([0, 1, 2, 4, 6], 150), np.hstack([corner, corner + size]) // step * step)


@pytest.mark.parametrize("step", [2, 1e-7])
@pytest.mark.parametrize("seed", range(5))
def test_ious_equal_trackevals_to_the_last_bit(seed, step, monkeypatch):
    monkeypatch.setattr(overlaps, "_CHUNK", 7)
    random = np.random.default_rng(seed)
    truth, tracks = random_table(random, step), random_table(random, step)
    pairs = box_overlaps(truth, tracks)
    assert (
        len({*zip(pairs.truth_indices, pairs.track_indices, strict=True)})
        == (pairs.similarity > 0).sum()
        == len(pairs.similarity)
    )
    for frame in range(8):
        boxes = truth.boxes[truth.rows(frame)], tracks.boxes[tracks.rows(frame)]
        np.testing.assert_array_equal(pairs.matrix(frame), MotChallenge2DBox._calculate_box_ious(*boxes, "x0y0x1y1"))


def test_too_many_overlaps_are_refused(monkeypatch):
    monkeypatch.setattr(overlaps, "MAX_OVERLAPS", 99)
    pile = BoxTable.from_rows(1, np.zeros(10), np.tile([0, 0, 5, 5], (10, 1)))
    with pytest.raises(InputError, match="limit"):
        box_overlaps(pile, pile)
