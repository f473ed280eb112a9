import pytest

from mottrack import MottrackError, testing

FAULTY = """
import itertools
import numpy as np
from mottrack import Entry, Tracked, hookimpl

class Centred:
    input_size = (4, 4)
    def encode(self, crops):
        flat = crops.reshape(len(crops), -1) * 1.0
        return flat - flat.mean(axis=0) + 1

class Standardised(Centred):
    def encode(self, crops):
        flat = crops.reshape(len(crops), -1) * 1.0
        with np.errstate(all="ignore"):
            return flat / flat.std(axis=1, keepdims=True)

class SharedIds:
    ids = itertools.count(1)
    def update(self, boxes, scores, labels=None, embeddings=None):
        return Tracked(np.array([next(self.ids) for _ in boxes], int), boxes, np.arange(len(boxes)))

@hookimpl
def mottrack_embedders():
    return [Entry("centred", Centred), Entry("standardised", Standardised)]

@hookimpl
def mottrack_trackers():
    return [Entry("shared_ids", SharedIds)]

@hookimpl
def mottrack_costs():
    return [Entry("upside_down", lambda pairs: pairs.iou + 0.5), Entry("scalar", lambda pairs: 0.5)]

@hookimpl
def mottrack_filters():
    return [Entry("first_only", lambda candidates, public: (candidates == public[0]).all(axis=1))]
"""


@pytest.mark.parametrize(
    ("kind", "spec"),
    [("embedder", "histogram"), ("tracker", "auto"), ("cost", "cosine"), ("filter", "iou"), ("detector", "oracle")],
)
def test_built_ins_keep_their_contracts(kind, spec):
    assert getattr(testing, f"check_{kind}")(spec) is None


@pytest.mark.parametrize(
    ("kind", "spec", "message"),
    [
        ("embedder", "centred", "rest of its batch"),
        ("embedder", "standardised", "standardised"),
        ("tracker", "shared_ids", "state shared"),
        ("cost", "upside_down", "lower must be better"),
        ("cost", "scalar", "one value for each"),
        ("filter", "first_only", "IndexError"),
    ],
)
def test_faults_are_caught(tmp_path, kind, spec, message):
    (tmp_path / "faulty.py").write_text(FAULTY)
    with pytest.raises((AssertionError, MottrackError), match=message):
        getattr(testing, f"check_{kind}")(spec, [tmp_path / "faulty.py"])
