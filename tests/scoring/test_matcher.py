from itertools import pairwise

import numpy as np
import pytest

from mottrack.data.boxes import BoxTable
from mottrack.data.rules import PLAIN, Rules
from mottrack.data.sequence import Sequence
from mottrack.plugin.datasets import open_data
from mottrack.scoring.counts import Counts
from mottrack.scoring.evidence import gather_evidence
from mottrack.scoring.matcher import Scorer
from mottrack.scoring.metrics import combine, score_sequence, summary
from mottrack.scoring.protocols import prepare

FORGIVING = Rules("forgiving", "", distractors={1: (2,)}, matches_all_classes=True, min_height=18)


def random_case(seed, rules=PLAIN):
    """A crowded scene, and tracks with misses, strays, swaps, empty frames and ids of any size."""
    rng = np.random.default_rng(seed)
    length, count = int(rng.integers(1, 25)), int(rng.integers(1, 16))
    corners = rng.uniform(0, 50, (count, 2)) + rng.normal(0, 2, (length, count, 2)).cumsum(0)
    boxes = np.concatenate((corners, corners + rng.uniform(15, 40, (count, 2))), axis=2)
    frames, ids = np.indices((length, count))
    labels = np.broadcast_to(rng.integers(1, 3, count), ids.shape)

    def table(boxes, ids, labels):
        kept = (rng.random(ids.shape) < rng.choice([0, 0.5, 0.9, 1], p=[0.04, 0.3, 0.36, 0.3])) & (
            rng.random((length, 1)) < 0.85
        )
        return BoxTable.from_rows(length, frames[kept], boxes[kept], labels=labels[kept], ids=ids[kept])

    swapped = np.array([rng.permutation(count) if rng.random() < 0.2 else np.arange(count) for _ in range(length)])
    track_ids = (swapped + count * (frames > rng.integers(0, 30, count))) * rng.choice([1, 10**12])
    tracks = table(boxes + rng.normal(0, rng.choice([0.5, 4]), boxes.shape), track_ids, np.sort(labels))
    sequence = Sequence("s", length, class_names={1: "a", 2: "b"}, rules=rules, truth_source=table(boxes, ids, labels))
    return sequence, tracks


@pytest.mark.parametrize("rules", [PLAIN, FORGIVING])
def test_counts_equal_trackevals(rules):
    for seed in range(150):
        sequence, tracks = random_case(seed, rules)
        scorer = Scorer(sequence)
        for name, expected in score_sequence(sequence, tracks).items():
            counts = scorer.counts(tracks)[name]
            np.testing.assert_allclose(counts.values, Counts.from_trackeval(expected).values, 1e-9, err_msg=str(seed))
            assert scorer.hota_counts(tracks)[name].hota == pytest.approx(summary(expected)["HOTA"])


def test_sums_combine_as_trackeval_does():
    cases = [random_case(seed) for seed in range(20)]
    total = sum(Scorer(sequence).counts(tracks)["a"] for sequence, tracks in cases)
    expected = summary(combine(one["a"] for case in cases if "a" in (one := score_sequence(*case))))
    for metric in ("HOTA", "DetA", "AssA", "MOTA", "IDF1"):
        assert total.metric(metric) == pytest.approx(expected[metric])
    assert (total.switches, total.false_positives, total.misses) == (expected["IDSW"], expected["FP"], expected["FN"])


def test_evidence_adds_up_to_trackevals_counts():
    for seed in range(60):
        sequence, tracks = random_case(seed, FORGIVING)
        for name, expected in score_sequence(sequence, tracks).items():
            evidence = gather_evidence(prepare(sequence, tracks))[name]
            total = np.sum(evidence["cohorts"], axis=0)
            np.testing.assert_allclose(total, Counts.from_trackeval(expected).values, atol=1e-3)
            assert sum(one[0] == other[0] for one, other in pairwise(evidence["spans"])) == expected["IDSW"]
            for runs, field in ((evidence["misses"], "CLR_FN"), (evidence["strays"], "CLR_FP")):
                assert sum(run[3] for run in runs) == expected[field]


def test_spans_give_the_frames_around_a_switch():
    box = [[0, 0, 10, 10]]
    truth = BoxTable.from_rows(5, range(5), box * 5, ids=7)
    tracks = BoxTable.from_rows(5, [0, 1, 3, 4], box * 4, ids=[1, 1, 2, 2])
    evidence = gather_evidence(prepare(Sequence("s", 5, truth_source=truth), tracks))["object"]
    assert evidence["spans"] == [[7, 0, 1, 1], [7, 3, 4, 2]]
    assert (evidence["misses"], evidence["strays"], evidence["longest_stray"]) == ([[7, 2, 2, 1]], [], None)


def test_a_match_ends_a_run_of_strays():
    box = [[0, 0, 10, 10]]
    truth, tracks = BoxTable.from_rows(9, [2], box, ids=7), BoxTable.from_rows(9, range(9), box * 9, ids=4)
    evidence = gather_evidence(prepare(Sequence("s", 9, truth_source=truth), tracks))["object"]
    assert evidence["strays"] == [[4, 0, 1, 2], [4, 3, 8, 6]]
    assert evidence["longest_stray"] == {"id": 4, "boxes": [[frame, 0, 0, 10, 10] for frame in (3, 4, 6, 8)]}


@pytest.mark.parametrize(
    ("data", "results", "pattern"), [("MOT15/train", "MOT15-devkit", "*"), ("KITTI/training", "KITTI-CIWT", "000[0-3]")]
)
def test_counts_equal_trackevals_on_real_results(shared, data, results, pattern):
    from mottrack.data.reading import read_tracks

    for sequence in open_data(shared / "data" / data, sequences=[pattern]):
        tracks = read_tracks(shared / "data/results" / results, sequence)
        counts = Scorer(sequence).counts(tracks)
        for name, expected in score_sequence(sequence, tracks).items():
            np.testing.assert_allclose(counts[name].values, Counts.from_trackeval(expected).values, 1e-9)
