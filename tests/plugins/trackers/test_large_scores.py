from dataclasses import replace

import pytest

from mottrack import create_tracker
from mottrack.plugin.datasets import open_data
from mottrack.scoring.matcher import Scorer


@pytest.mark.parametrize("name", ["ocsort", "deepocsort", "hybridsort", "tracktrack", "bytetrack", "boosttrack"])
def test_scores_in_the_tens_do_not_drown_the_overlap(name):
    sequence = open_data("demo")[0]
    boxes = sequence.public()
    boxes = boxes.select(boxes.scores > 0.7)
    plain, large = (
        sum(Scorer(sequence).hota_counts(create_tracker(name, fps=sequence.fps).track(table)).values()).hota
        for table in (boxes, replace(boxes, scores=100 * boxes.scores))
    )
    assert large > 0.85 * plain
