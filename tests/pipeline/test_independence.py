"""A row depends on nothing but itself, and every command gives the same statistics for the same tracks."""

import random
from dataclasses import replace

import pytest

import mottrack

OWN = (
    "HOTA", "MOTA", "IDF1", "IDSW", "sequences", "tracks_digest", "counts", "group", "ran_without", "HOTA_interval",
    "MOTA_interval", "IDF1_interval", "over_none", "over_none_interval", "over_random", "over_random_interval",
    "headroom", "headroom_interval", "headroom_share",
)  # fmt: skip
STATISTICS = (
    "HOTA", "rank", "interval_method", "interval_units", "HOTA_interval", "MOTA_interval", "IDF1_interval",
    "HOTA_difference", "HOTA_difference_interval",
)  # fmt: skip
AXES = {
    "trackers": ["odesa", "deepsort", "botsort", "sort"],
    "embedders": ["histogram", "odesa"],
    "costs": ["none", "giou"],
    "public_filters": ["none", "iou", "center"],
    "posts": ["interpolate", "smooth"],
    "strides": [1, 2, 3],
    "dropouts": [0, 0.2],
    "jitters": [0.05, 0.15],
}


@pytest.mark.parametrize("seed", range(8))
def test_a_row_does_not_change_when_others_join_the_grid(seed, tmp_path, monkeypatch):
    generator = random.Random(seed)
    small = {axis: [generator.choice(values)] for axis, values in AXES.items()}
    grown = [list(AXES)[seed], generator.choice(list(AXES))]
    large = small | {axis: generator.sample(AXES[axis], len(AXES[axis])) for axis in grown}
    data = f"demo:sequences=1,frames=16,objects=6,seed={seed}"
    alone = mottrack.compare(data, **small, jobs=0)
    monkeypatch.setenv("MOTTRACK_CACHE", str(tmp_path))
    beside = {row.identity: row for row in mottrack.compare(data, **large, jobs=0)}
    assert len(beside) > len(alone) and all(row.is_scored for row in alone)
    for row in alone:
        assert {key: row[key] for key in OWN} == {key: beside[row.identity][key] for key in OWN}


@pytest.mark.parametrize(("videos", "copies", "results"), [(1, 1, 1), (2, 1, 2), (2, 3, 2), (2, 3, 1), (5, 2, 3)])
def test_compare_score_and_report_give_the_same_statistics(videos, copies, results, tmp_path):
    scenes = mottrack.open_data(f"demo:sequences={videos},frames=20,objects=6,seed={videos + results}")
    data = [replace(one, name=f"{one.name}-{copy}", pictures=None) for one in scenes for copy in range(copies)]
    trackers = ["bytetrack", "ocsort", "sort"][:results]
    boards = [mottrack.compare(data, trackers=trackers, out=tmp_path, jobs=0)]
    boards.append(mottrack.score(data, [tmp_path / "tracks" / tracker for tracker in trackers]))
    boards.append(mottrack.merge_runs(tmp_path, gallery=False))
    compared, *others = (
        {(row.tracker, row.class_name): [row[key] for key in STATISTICS] for row in one} for one in boards
    )
    assert others == [compared, compared]
    pooled = next(row for row in boards[0] if row.class_name == "detection-averaged")
    assert pooled.interval_method == ("sequences" if videos >= 5 else "objects")


def test_rows_that_differ_only_in_their_public_filter_both_stay_in_a_report(tmp_path):
    grid = {"trackers": "sort", "public_filters": ["none", "iou"], "jobs": 0}
    board = mottrack.compare("demo:sequences=1,frames=10", **grid, out=tmp_path)
    assert len({row.tracks_digest for row in board}) == 1
    assert len(mottrack.merge_runs(tmp_path, gallery=False)) == len(board)
