import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

pytest.importorskip("mmengine")

import mottrack
from mottrack.errors import InputError
from mottrack.pipeline.study import make_study
from mottrack.plugin.datasets import open_data
from mottrack.plugin.detectors import Detections, Frame
from mottrack.plugin.registry import load_registry
from mottrack_plugins.detectors.mmdet_model import load_model
from mottrack_plugins.detectors.refine import BoxHeads, Refiner

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"


@pytest.fixture(scope="module")
def benchmark():
    return SimpleNamespace(**runpy.run_path(str(BENCHMARKS / "refiner.py")))


@pytest.fixture(scope="module")
def scene():
    return open_data("demo:sequences=1,frames=6")[0]


@pytest.fixture(scope="module")
def weights(benchmark, scene, tmp_path_factory):
    """Heads that have learnt the first and the last frame of `scene` by heart."""
    path = tmp_path_factory.mktemp("refiner") / "heads.pth"
    benchmark.train_heads([scene], 80, path)
    return path


def boxes_at(*lefts):
    boxes = np.array([[left, 0, left + 10, 10] for left in lefts], float).reshape(-1, 4)
    return Detections(boxes, np.ones(len(lefts)), np.zeros(len(lefts), int))


def refined_lefts(previous, public, scores, labels=None, carry=True):
    """With heads that move nothing, and look up score and label by a box's left edge."""

    def heads(frame, boxes):
        lefts = boxes[:, 0].tolist()
        columns = [scores[left] for left in lefts], [(labels or {}).get(left, 0) for left in lefts]
        return Detections(torch.tensor(boxes).float(), *map(torch.tensor, columns))

    frame = Frame(previous=boxes_at(*previous), public=boxes_at(*public))
    (found,) = Refiner(heads, 0.5, carry, 0.6, 0.3).detect([frame])
    return found.boxes[:, 0].tolist()


def test_boxes_are_kept_by_their_new_score():
    assert refined_lefts([0, 20], [40, 60], {0: 0.5, 20: 0.6, 40: 0.5, 60: 0.6}) == [20, 60]
    assert refined_lefts([0], [40], {0: 0.9, 40: 0.9}, carry=False) == [40]
    assert refined_lefts([], [], {}) == []


def test_carried_boxes_may_overlap_more_and_beat_public_ones():
    scores = {0: 0.7, 2: 0.6, 4: 0.9}  # against the box at 0, the IoU is 0.67 and 0.43
    assert refined_lefts([0, 2], [], scores) == [0]
    assert refined_lefts([0, 4], [], scores) == [4, 0]
    assert refined_lefts([], [0, 4], scores) == [4]
    assert refined_lefts([0], [4], scores) == [0]
    assert refined_lefts([0], [4], scores, labels={4: 1}) == [0, 4]


def test_the_heads_agree_with_mmdet_given_the_same_proposals(benchmark, scene, weights):
    model = load_model(benchmark.CONFIG, weights, "cpu")
    from mmengine.structures import InstanceData

    from mottrack_plugins.detectors.mmdet_model import MmdetInputs

    (image,) = scene.pictures.read([0])
    frame = Frame(image=image.repeat(2, 0).repeat(2, 1))  # the model halves it again
    box = scene.truth().boxes[:1]
    batch = MmdetInputs(model)([frame])
    batch["data_samples"][0].proposals = InstanceData(bboxes=torch.tensor(box).float())
    with torch.no_grad():
        expected = model.test_step(batch)[0].pred_instances[:1]
    found = BoxHeads(model, half=False)(frame, 2 * box)
    torch.testing.assert_close(found[:3], (expected.bboxes, expected.scores, expected.labels), atol=1e-3, rtol=0)


def test_refined_boxes_fit_better_and_misses_are_bridged(benchmark, scene, weights):
    noisy = benchmark.detect("oracle:jitter=0.1", scene)
    sequence = replace(scene, public_source=noisy.select(noisy.frames % 2 == 0))
    tables = sequence.public(), benchmark.refine(sequence, weights, carry=False), benchmark.refine(sequence, weights)
    public, refined, carried = (benchmark.measure([sequence], [table]) for table in tables)
    assert refined["IoU of found"] > public["IoU of found"] + 0.03
    assert carried["Misses bridged"] > 0.6 and refined["Misses bridged"] < 0.1


def test_all_trackers_share_its_boxes_under_the_refined_protocol(benchmark, scene, weights):
    detector = f"refine:config={benchmark.CONFIG},weights={weights}"
    rows = mottrack.compare([scene], detector=detector, trackers=["sort", "bytetrack"], jobs=0).rows
    assert {(row["protocol"], row["error"]) for row in rows} == {("refined", None)}
    assert len({row["detections"] for row in rows}) == 1


def test_a_threshold_out_of_range_is_refused():
    with pytest.raises(InputError, match="keep_score=50"):
        load_registry().choose("detector", "refine:config=odesa-cvpr19,keep_score=50").create()


@pytest.mark.parametrize("name", ["cvpr19", "kitti"])
def test_the_experiment_files_name_real_components_and_options(name):
    experiment = make_study(BENCHMARKS / "experiments" / f"odesa-{name}.toml")[0].experiment
    registry = load_registry()
    assert registry.choose("tracker", experiment.trackers.only).options["preset"] == name
    assert registry.choose("detector", experiment.detector.only).options["config"].startswith("odesa-")
    assert registry.choose("embedder", experiment.embedders.only).spec == "odesa"
