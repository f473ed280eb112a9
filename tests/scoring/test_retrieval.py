import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import roc_curve

from mottrack.data.boxes import BoxTable
from mottrack.scoring.retrieval import continuity, extent, pair_distances, quantile, rank1


def noisy_vectors(ids, seed=0):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(ids.max() + 1, 8))[ids] + 0.8 * random.normal(size=(len(ids), 8))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def table_of(frames, ids):
    return BoxTable.from_rows(max(frames) + 1, frames, np.zeros((len(ids), 4)), ids=ids)


@pytest.mark.parametrize("gap", [1, 3, 7, 99])
def test_rank1_equals_a_plain_loop(gap):
    frames, ids = np.nonzero(np.random.default_rng(0).random((40, 5)) < 0.5)
    vectors = noisy_vectors(ids)
    hits = trials = 0
    for row in np.flatnonzero(frames % gap == 0):
        later = np.flatnonzero(frames == frames[row] + gap)
        if len(later) >= 2 and ids[row] in ids[later]:
            trials += 1
            hits += ids[later[cdist(vectors[[row]], vectors[later]).argmin()]] == ids[row]
    assert rank1(table_of(frames, ids), vectors, gap) == (hits, trials)


def test_a_constant_embedder_earns_nothing_and_zero_rows_are_no_trials():
    table = table_of([0, 0, 0, 1, 1, 1], [1, 2, 3, 1, 2, 3])
    vectors = np.full((6, 4), 0.5)
    assert rank1(table, vectors, 1) == (0, 3)
    vectors[0] = 0
    assert rank1(table, vectors, 1) == (0, 2)


def test_true_accept_rates_equal_the_exact_roc_curve():
    ids = np.random.default_rng(1).integers(0, 12, 2300)  # several tiles, with objects that span two
    vectors = noisy_vectors(ids)
    same = pdist(ids[:, None]) == 0
    false, true, _ = roc_curve(same, -pdist(vectors))
    pairs = pair_distances(vectors, ids)
    assert (pairs.same.sum(), pairs.different.sum()) == (same.sum(), (~same).sum())
    for rate in (1e-5, 1e-3, 0.05, 0.1):
        assert pairs.true_accept_rate(rate) == pytest.approx(np.interp(rate, false, true), abs=1e-4)
    assert pairs.true_accept_rate(1e-7) is None
    assert quantile(pairs.same, 0.5) == pytest.approx(np.median(pdist(vectors)[same]), abs=1e-4)


def test_a_constant_embedder_accepts_by_chance():
    pairs = pair_distances(np.full((60, 4), 0.5), np.arange(60) % 6)
    assert pairs.true_accept_rate(0.1) == pytest.approx(0.1)


def test_memory_does_not_grow_with_the_pairs():
    ids = np.arange(6000) % 50
    vectors = noisy_vectors(ids)
    tracemalloc.start()
    pair_distances(vectors, ids)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the whole matrix takes 144 MB


def test_extent_is_the_distance_to_the_farthest():
    vectors = noisy_vectors(np.zeros(1500, int))
    assert extent(vectors) == pytest.approx(cdist(vectors, vectors).max(axis=1), abs=1e-5)
    assert extent(vectors[:1]) == pytest.approx(0, abs=1e-3)


def test_continuity_needs_both_neighbours():
    vectors = np.array([[1, 0], [0, 1], [0, 1], [1, 0], [1, 0.0]])
    expected = [np.nan, 2**0.5 / 2, np.nan, np.nan, np.nan]
    assert continuity(vectors, np.array([0, 1, 2, 5, 6])) == pytest.approx(expected, nan_ok=True)
