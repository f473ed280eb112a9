import copy

import numpy as np
import pytest
from scipy import stats

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.records import Row
from mottrack.scoring.evidence import gather_evidence
from mottrack.scoring.metrics import class_rows, combine, score_sequence, summary
from mottrack.scoring.protocols import prepare
from mottrack.scoring.resampling import critical_value
from mottrack.scoring.statistics import rank_rows


def result(scene, seed, objects=12, switch_rate=0.04, classes=1):
    """Counts and evidence of a tracker that drops boxes and changes ids at random."""
    rng, (frames, ids) = np.random.default_rng([scene, seed]), np.indices((12, objects))
    boxes, labels = np.multiply.outer(20 * ids + scene, [1, 0, 1, 0]) + np.array([0, 0, 10, 10]), 1 + ids % classes
    truth = BoxTable.from_rows(12, frames.ravel(), boxes, labels=labels.ravel(), ids=ids.ravel())
    sequence = Sequence("s", 12, class_names={n + 1: f"class {n}" for n in range(classes)}, truth_source=truth)
    kept, given = rng.random(ids.shape) < 0.9, ids + 100 * (rng.random(ids.shape) < switch_rate).cumsum(0)
    tracks = BoxTable.from_rows(12, frames[kept], boxes[kept], labels=labels[kept], ids=given[kept])
    return score_sequence(sequence, tracks), gather_evidence(prepare(sequence, tracks)), sequence.rules


def rows_of(results, name="t", **fields):
    counts, evidence = ({str(index): one[part] for index, one in enumerate(results)} for part in (0, 1))
    return [Row(row, tracker=name, tracks=name, **fields) for row in class_rows(results[0][2], counts, evidence)]


def jackknife_error(values):
    return np.sqrt((len(values) - 1) * np.var(values))


def test_intervals_are_the_jackknife_of_trackevals_own_combination():
    methods = [[result(scene, seed) for scene in range(6)] for seed in (0, 1)]
    rows = [rows_of(results)[0] for results in methods]
    best = rank_rows(rows[:])[0]
    left = [[summary(combine(r[0]["class 0"] for r in one if r is not out)) for out in one] for one in methods]
    t = stats.t.ppf(0.975, 5)
    for metric in ("HOTA", "MOTA", "IDF1"):
        margin = t * jackknife_error([scores[metric] for scores in left[0]])
        assert rows[0][f"{metric}_interval"] == pytest.approx([rows[0][metric] - margin, rows[0][metric] + margin])
    other = next(row for row in rows if row is not best)
    margin = t * jackknife_error([a["HOTA"] - b["HOTA"] for a, b in zip(*left, strict=True)])
    gap = other["HOTA"] - best["HOTA"]
    assert other["HOTA_difference_interval"] == pytest.approx([gap - margin, gap + margin])


def test_the_class_average_is_resampled_as_a_class_average():
    results = [result(scene, 0, objects=5, classes=2) for scene in range(5)]
    left = [rows_of(results[:out] + results[out + 1 :])[2]["HOTA"] for out in range(5)]
    row = next(row for row in rank_rows(rows_of(results)) if row["class"] == "class-averaged")
    assert row["HOTA"] - row["HOTA_interval"][0] == pytest.approx(stats.t.ppf(0.975, 4) * jackknife_error(left))


@pytest.mark.parametrize(("rows", "size"), [(3, 5), (10, 7), (40, 20)])
def test_the_allowance_for_many_rows_holds_five_percent(rows, size):
    scores = np.random.default_rng(1).standard_normal((4000, rows, size))
    leaders = scores[np.arange(4000), scores.mean(2).argmax(1)]
    gaps = leaders[:, None] - scores
    t = gaps.mean(2) * np.sqrt(size) / np.maximum(gaps.std(2, ddof=1), 1e-12)
    assert 0.035 < (t.max(1) > critical_value(rows, size - 1)).mean() < 0.065


@pytest.fixture(scope="module")
def pool():
    return [[rows_of([result(scene, seed)])[0]["sequences"]["0"] for seed in range(25)] for scene in range(6)]


@pytest.mark.parametrize(("scenes", "rows", "method"), [(6, 2, "sequences"), (6, 6, "sequences"), (2, 2, "objects")])
def test_equal_methods_are_called_different_about_one_time_in_twenty(pool, scenes, rows, method):
    from mottrack.scoring.counts import Counts

    rng, calls = np.random.default_rng(0), []
    for _ in range(300):
        board = []
        for picks in np.array([rng.permutation(25)[:rows] for _ in range(scenes)]).T:
            parts = {str(scene): pool[scene][pick] for scene, pick in enumerate(picks)}
            total = sum(Counts.from_trackeval(part["counts"]) for part in parts.values())
            board.append(Row(tracker="t", sequences=parts, HOTA=total.hota, MOTA=total.mota, IDF1=total.idf1))
        calls.append(any(row["rank"] > 1 for row in rank_rows(board)))
    assert board[0]["interval_method"] == method
    assert 0.005 < np.mean(calls) < 0.09


def test_ranks_come_in_tiers_and_copies_tie():
    rates = {"good": 0.0, "copy": 0.0, "poor": 0.15, "bad": 0.9}
    rows = [rows_of([result(n, 0, switch_rate=rate) for n in range(6)], name)[0] for name, rate in rates.items()]
    again = rank_rows(copy.deepcopy(rows[::-1]))
    assert [row["rank"] for row in rank_rows(rows)] == [1, 1, 3, 4]
    assert [row["HOTA_interval"] for row in again] == [row["HOTA_interval"] for row in rows]


def test_copies_of_one_video_are_not_more_evidence():
    (once,), (six_times,) = (rank_rows(rows_of([result(0, 0)] * count)) for count in (1, 6))
    assert six_times["interval_method"] == "objects"
    assert six_times["HOTA_interval"] == pytest.approx(once["HOTA_interval"])


def test_too_few_objects_give_no_interval():
    (row,) = rank_rows(rows_of([result(0, 0, objects=3)]))
    assert row["HOTA_interval"] is None and row["interval_method"] is None and row["rank"] == 1
