"""What release 0.1.0 wrote opens whole, and its documented calls still work. The zip holds a run on synthetic data."""

import json
import zipfile
from pathlib import Path

import pytest

import mottrack

STATISTICS = ("HOTA", "rank", "HOTA_interval", "HOTA_difference_interval", "headroom", "over_random_interval")


@pytest.fixture
def run(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("run-0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "run"


def figures(rows):
    return {(row["tracker"], row["embedder"], row["class"]): [row.get(key) for key in STATISTICS] for row in rows}


def test_a_run_opens_whole(run):
    board = mottrack.Leaderboard.load(run)
    assert board.to_json() == (run / "leaderboard.json").read_text()
    assert board.run == json.loads((run / "run.json").read_text())
    assert board.gallery and all(scores["evidence"] for row in board for scores in row.sequences.values())
    assert board.gallery[0]["moments"][0]["crop"] in board.to_html()


def test_a_run_is_ranked_again_as_it_was(run):
    assert figures(mottrack.merge_runs(run)) == figures(mottrack.Leaderboard.load(run))


def test_its_experiment_file_repeats_it_and_the_two_runs_merge(run, tmp_path):
    before = mottrack.Leaderboard.load(run)
    again = mottrack.compare(run / "repeat.toml", jobs=0, out=tmp_path / "again")
    assert figures(again) == figures(before)
    assert len(mottrack.merge_runs([run, tmp_path / "again"], gallery=False)) == len(before)


def test_rows_are_still_plain_data_and_flags_still_keywords():
    board = mottrack.compare("demo:sequences=1,frames=10", tracker="sort", stride=2, public_filter="iou", jobs=0)
    assert json.loads(json.dumps(board.rows))[0]["HOTA"] == board[0]["HOTA"] == board[0].HOTA
    assert isinstance(board[0], dict) and (board[0]["stride"], board[0]["public_filter"]) == (2, "iou")
