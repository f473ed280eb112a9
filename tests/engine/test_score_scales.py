"""`detection.probability` means the same whatever the scale of the scores."""

from dataclasses import replace

import numpy as np
import pytest

import mottrack
from mottrack.engine import Recipe, Stage
from mottrack.engine.tracker import RecipeTracker
from mottrack.scoring.matcher import Scorer

SCORES = np.random.default_rng(0).beta(0.7, 0.4, (40, 10)).clip(0.02, 0.97)


def probabilities(scores):
    seen = []

    def birth(box):
        seen.append(box.probability)
        return box.score > np.inf

    tracker = RecipeTracker(Recipe((Stage(lambda pairs: 1 - pairs.iou, 0.9),), birth=birth))
    for frame in scores:
        tracker.update([[0, 0, 9, 9]] * len(frame), frame)
    return np.array(seen)


def test_probabilities_stay_exactly_as_they_are():
    np.testing.assert_array_equal(probabilities(SCORES), SCORES)


@pytest.mark.parametrize("stray", [None, 1.000001, -1, 1e30, -1e30])
@pytest.mark.parametrize("scale", [1, 0.01, 2, 10, 37, 100, 255, 65535, "logits"])
def test_any_scale_is_undone_despite_a_stray_score(scale, stray):
    scores = np.log(SCORES / (1 - SCORES)) if scale == "logits" else SCORES * scale
    if stray is not None:
        scores[0, 0] = stray
    found = probabilities(scores)
    assert ((found >= 0) & (found <= 1)).all()
    np.testing.assert_allclose(found[5:], SCORES[5:], rtol=1e-9 if scale in (1, 0.01, 10, 100, "logits") else 0.12)


def test_auto_scores_alike_on_real_detections_in_percent_or_with_a_stray(shared):
    from mottrack.data.reading import read_detections

    totals = {}
    for sequence in mottrack.open_data(shared / "data/MOT17/train", sequences=["*-FRCNN"], split="val-half"):
        table = sequence.view(read_detections(shared / "data/detections/MOT17-yolox", sequence))[0]
        scorer, rest = Scorer(sequence), table.scores[1:]
        for index, scores in enumerate((table.scores, 100 * table.scores, np.r_[1.000001, rest], np.r_[-1, rest])):
            tracks = mottrack.create_tracker("auto", fps=sequence.fps).track(replace(table, scores=scores))
            totals[index] = totals.get(index, 0) + sum(scorer.hota_counts(tracks).values())
    plain, *others = (counts.hota for counts in totals.values())
    assert others == pytest.approx([plain] * 3, abs=0.3)
