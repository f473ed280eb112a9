"""Guards every recipe's score. After a deliberate change, run `python benchmarks/recipe_scores.py DATA`."""

import importlib
from pathlib import Path

import pytest

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    scores = importlib.import_module("recipe_scores")

TOLERANCE = 0.05  # HOTA points; another processor's rounding can flip a close match


def test_scores_on_the_demo():
    assert scores.measure(scores.DEMO) == pytest.approx(scores.committed()[scores.DEMO], abs=TOLERANCE)


@pytest.mark.parametrize("name", scores.SETS)
def test_scores_on_real_data(name, shared):
    assert scores.measure(name, shared / "data") == pytest.approx(scores.committed()[name], abs=TOLERANCE)


@pytest.mark.parametrize(
    ("name", "recipe", "peer_hota"),
    [
        ("MOT17 val-half, YOLOX", "bytetrack", 67.47),
        ("MOT17 val-half, YOLOX", "ocsort", 66.44),
        ("MOT17, FRCNN", "bytetrack", 47.05),
        ("MOT17, FRCNN", "ocsort", 46.99),
    ],
)
def test_the_table_stays_near_boxmot_25_at_its_defaults(name, recipe, peer_hota):
    assert scores.committed()[name]["pedestrian", recipe] == pytest.approx(peer_hota, abs=0.7)
