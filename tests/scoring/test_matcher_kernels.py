import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mottrack.data.assignment import best_pairs
from mottrack.scoring.matcher_kernels import link_pairs


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_best_pairs_reach_the_optimum_of_scipy(whole_numbers):
    rng = np.random.default_rng(0)
    for _ in range(1500):
        shape = rng.integers(1, 14, 2)
        gains = (rng.integers(-1, 4, shape) if whole_numbers else rng.random(shape) - 0.1).astype(float)
        listed = rng.random(shape) < rng.random()
        rows, columns = (np.ascontiguousarray(index) for index in np.nonzero(listed))
        chosen = best_pairs(rows, columns + 7, gains[listed])
        dense = np.where(listed, gains, 0).clip(0)
        assert gains[listed][chosen].sum() == pytest.approx(dense[linear_sum_assignment(-dense)].sum())
        assert len(set(rows[chosen])) == len(set(columns[chosen])) == chosen.sum()
        assert (gains[listed][chosen] > 0).all()


def test_links_are_the_distinct_pairs():
    objects, tracks = np.random.default_rng(1).integers(0, 9, (2, 200))
    links, link_objects, link_tracks = link_pairs(objects, tracks)
    assert (link_objects[links] == objects).all() and (link_tracks[links] == tracks).all()
    assert len(link_objects) == len(set(zip(objects, tracks, strict=True)))
    assert (np.diff(link_objects) >= 0).all()
