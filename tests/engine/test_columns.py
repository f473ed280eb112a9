import numpy as np
import pytest

from mottrack.engine import Recipe, Stage, declare_cost
from mottrack.engine.kernels.operations import Op
from mottrack.engine.tracker import RecipeTracker
from mottrack.errors import PluginError
from mottrack.plugin.datasets import open_data


def matrix_iou(pairs):
    a, b = pairs.track.boxes, pairs.detection.boxes
    shared = np.clip(np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2]), 0, None).prod(axis=1)
    return 1 - shared / (np.prod(a[:, 2:] - a[:, :2], 1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared)


def corner_gap(pairs):
    _, y1, _, y2 = pairs.track.boxes.T
    return np.abs(pairs.track.last.boxes - pairs.detection.boxes).sum(axis=1) / (
        y2 - y1 + pairs.detection.boxes[:, 3] * 0
    )


def mixes_rows(pairs):
    return corner_gap(pairs) + 1e-4 * pairs.detection.boxes.sum(axis=0)[0] + 1e-4 * pairs.detection.boxes[0, 1]


def run(cost):
    tracker = RecipeTracker(Recipe((Stage(cost, 0.7),)))
    return tracker, tracker.track(open_data("demo")[0].public())


@pytest.mark.parametrize("cost", [matrix_iou, corner_gap])
def test_costs_on_matrices_compile_to_what_numpy_gives(cost):
    (compiled, tracks), (called, expected) = run(cost), run(lambda pairs: np.asarray(cost(pairs)))
    assert not compiled.program.python_calls
    assert called.program.python_calls
    assert len(tracks) > 100
    assert np.array_equal(tracks.ids, expected.ids)
    assert np.array_equal(tracks.boxes, expected.boxes)


def test_a_declared_floor_prunes_a_compiled_cost_and_changes_nothing():
    tracker, tracks = run(declare_cost(disjoint=1.0)(lambda pairs: matrix_iou(pairs)))
    steps = tracker.program.instructions
    assert steps[steps["operation"] == Op.LIST_PAIRS]["x"].tolist() == [0]
    assert np.array_equal(tracks.boxes, run(matrix_iou)[1].boxes)


def test_what_mixes_rows_is_called():
    assert run(mixes_rows)[0].program.python_calls


def test_a_matrix_is_no_cost():
    with pytest.raises(PluginError, match="one value for each"):
        run(lambda pairs: pairs.track.boxes - pairs.detection.boxes)
