"""Weights files of format 1, as release 0.1.0 wrote them from tiny random detectors, and what it found with them."""

from pathlib import Path

import numpy as np
import pytest

import mottrack

PICTURE = (np.indices((48, 64, 3)).prod(0) * 7 % 256).astype(np.uint8)
BOXES_AND_SCORES = {
    "plain": [
        [5.4016, 7.7488, 41.6832, 30.7305, 0.602],
        [5.3538, 7.7402, 41.5872, 30.6893, 0.6063],
        [5.3194, 7.6051, 41.5255, 30.6727, 0.598],
    ],
    "deformable": [
        [16.0498, 13.504, 51.8204, 32.1432, 0.2614],
        [25.7831, 17.1869, 58.7892, 35.0566, 0.2186],
        [19.7066, 13.2684, 54.1149, 41.5857, 0.4212],
    ],
}


@pytest.mark.parametrize("form", BOXES_AND_SCORES)
def test_format_1_gives_the_boxes_that_it_gave(form):
    weights = Path(__file__).with_name("format-1") / f"{form}.safetensors"
    detector = mottrack.create_detector("trackformer:min_score=0", weights=weights, device="cpu")
    found = detector.detect(PICTURE)
    np.testing.assert_allclose(np.column_stack([found.boxes, found.scores]), BOXES_AND_SCORES[form], rtol=2e-3)
    assert detector.choice.weights().footage == ("0" * 32,)
