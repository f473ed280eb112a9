import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import mottrack
from mottrack.cli.main import main
from mottrack.data.pictures import open_pictures
from mottrack.errors import InputError
from mottrack.pipeline.merge import merge_runs
from mottrack.plugin.datasets import open_data
from mottrack.report.leaderboard import Leaderboard

DEMO = {"sequences": ["demo-1"], "jobs": 0}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTTRACK_CACHE", str(folder / "cache"))
        mottrack.compare("demo", trackers=["bytetrack"], out=folder / "one", **DEMO)
        mottrack.compare("demo", trackers=["sort", "bytetrack"], strides=[1, 2], out=folder / "two", **DEMO)
    shutil.copytree(folder / "one/tracks/bytetrack", folder / "theirs")
    return folder


def report(*arguments):
    result = CliRunner().invoke(main, ["report", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result


def people(board):
    return [row for row in board if row["class"] == "person" and row["stride"] == 1]


def test_merged_runs_rank_as_one_run_would(runs, tmp_path):
    report(runs / "one", runs / "two", "--out", tmp_path / "all")
    merged, together = Leaderboard.load(tmp_path / "all"), Leaderboard.load(runs / "two")
    keys = ("tracker", "rank", "HOTA", "HOTA_interval", "HOTA_difference_interval")
    assert [[row[key] for key in keys] for row in people(merged)] == [
        [row[key] for key in keys] for row in people(together)
    ]
    assert len(merged) == len(together) and merged.gallery
    assert all((tmp_path / "all" / row["tracks"] / "demo-1.txt").is_file() for row in merged)
    assert len(merge_runs([tmp_path / "all", runs / "theirs"], gallery=False)) == len(merged) + 4


def test_outside_results_are_ranked_apart_unless_vouched_for(runs):
    board = merge_runs([runs / "one", runs / "theirs"])
    ours, theirs = people(board)
    assert ours["ranking"] != theirs["ranking"] and ours["HOTA"] == pytest.approx(theirs["HOTA"])
    assert len(board.sections) == 4 and "theirs (outside)" in str(board)
    ours, theirs = people(merge_runs([runs / "one", runs / "theirs"], same_detections=True))
    assert ours["ranking"] == theirs["ranking"] and ours["rank"] == theirs["rank"] == 1


def test_outside_results_alone_need_the_data(runs):
    with pytest.raises(InputError, match="--data"):
        merge_runs([runs / "theirs"])
    assert people(merge_runs([runs / "theirs"], data="demo", sequences=["demo-1"]))[0]["HOTA_interval"]


def test_a_report_of_outside_results_joins_the_tables_of_a_later_run(runs, tmp_path):
    settings = Leaderboard.load(runs / "one").run["experiment"]
    merge_runs([runs / "theirs"], data=settings["data"], sequences=settings["sequences"]).save(tmp_path / "alone")
    assert len(merge_runs([runs / "one", tmp_path / "alone"]).sections) == 4


def test_other_detections_are_ranked_apart_and_named(runs, tmp_path):
    shutil.copytree(runs / "one", tmp_path / "other")
    record = json.loads((tmp_path / "other/leaderboard.json").read_text())
    for row in record["rows"]:
        row.update(detections="another", group="another")
    (tmp_path / "other/leaderboard.json").write_text(json.dumps(record))
    board = merge_runs([runs / "one", tmp_path / "other"], gallery=False)
    assert len({row["ranking"] for row in people(board)}) == 2 and "bytetrack (other)" in str(board)


def test_a_run_is_reported_without_its_data_and_without_running_its_plugins(runs, tmp_path):
    shutil.copytree(runs / "two", tmp_path / "moved")
    (tmp_path / "plugin.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    record = json.loads((tmp_path / "moved/run.json").read_text())
    record["experiment"] |= {"data": str(tmp_path / "gone"), "plugins": [str(tmp_path / "plugin.py")]}
    (tmp_path / "moved/run.json").write_text(json.dumps(record))
    assert merge_runs([tmp_path / "moved", runs / "one"]).gallery
    assert not (tmp_path / "ran").exists()


def test_a_single_run_keeps_its_records(runs, tmp_path):
    shutil.copytree(runs / "two", tmp_path / "run")
    shutil.copytree(runs / "two", tmp_path / "run/earlier/2001")
    assert b"/9j/" in (tmp_path / "run/evidence.json").read_bytes()
    report(tmp_path / "run", "--no-gallery")
    assert (tmp_path / "run/leaderboard.json").read_bytes() == (runs / "two/leaderboard.json").read_bytes()
    assert not [path for path in (tmp_path / "run").rglob("*.*") if b"/9j/" in path.read_bytes()]  # a JPEG in base64
    result = CliRunner().invoke(
        main, ["report", str(tmp_path / "run"), str(runs / "one"), "--out", str(tmp_path / "run")]
    )
    assert result.exit_code == 1 and "Choose another --out" in result.output


def test_a_video_shows_two_rows_side_by_side(runs, tmp_path):
    report(runs / "two", "--video", "sort@stride=2", "bytetrack@stride=2", "--out", tmp_path / "page.html")
    (path,) = tmp_path.glob("*.mp4")
    frames = list(open_pictures(path))
    left, right = np.hsplit(frames[-1].astype(int), 2)
    assert len(frames) == open_data("demo")[0].strided(2).length and left.shape[1] == 960
    assert 0 < (np.abs(left - right) > 60).mean() < 0.1
    result = CliRunner().invoke(main, ["report", str(runs / "two"), "--video", "sort", "sort@stride=2"])
    assert result.exit_code == 1 and "same data and stride" in result.output


def test_whole_outside_results_join_a_run_on_a_split(runs, tmp_path):
    mottrack.compare("demo", trackers=["sort"], split="val-half", out=tmp_path / "half", **DEMO)
    with pytest.raises(InputError, match="--whole-results"):
        merge_runs([tmp_path / "half", runs / "theirs"])
    report(tmp_path / "half", runs / "theirs", "--whole-results", "--same-detections", "--out", tmp_path / "all")
    theirs = next(row for row in people(Leaderboard.load(tmp_path / "all")) if row["tracker"] == "theirs")
    alone = mottrack.score("demo", runs / "theirs", sequences="demo-1", split="val-half", whole_results=True)
    assert theirs["HOTA"] == pytest.approx(people(alone)[0]["HOTA"])


def test_a_split_is_for_outside_results_and_never_relabels_a_run(runs):
    with pytest.raises(InputError, match="outside results"):
        merge_runs(runs / "one", split="val-half")
    board = merge_runs([runs / "one", runs / "theirs"], sequences="demo-1", split="val-half", whole_results=True)
    assert [run["experiment"]["split"] for run in board.run["runs"]] == ["all", "val-half"]


def test_vouched_results_join_the_rows_without_a_public_filter(runs, tmp_path):
    options = {"detector": "oracle", "public_filters": ["iou", "none"]}
    mottrack.compare("demo", trackers=["sort"], out=tmp_path / "gated", **options, **DEMO)
    board = merge_runs([tmp_path / "gated", runs / "theirs"], same_detections=True, gallery=False)
    assert {row["protocol"] for row in board if row["tracker"] == "theirs"} == {"private"}


def test_outside_results_are_scored_at_the_length_of_the_run(tmp_path):
    (tmp_path / "gt.txt").write_text("1,1,10,10,20,40,1\n2,1,10,10,20,40,1\n")
    (tmp_path / "theirs.txt").write_text("1,1,10,10,20,40,1\n5,1,10,10,20,40,1\n")
    options = {
        "detections": tmp_path / "theirs.txt",
        "trackers": ["sort"],
        "length": 5,
        "labelled_frames": "all",
        "jobs": 0,
    }
    mottrack.compare(tmp_path / "gt.txt", out=tmp_path / "run", **options)
    board = merge_runs([tmp_path / "run", tmp_path / "theirs.txt"], same_detections=True)
    assert len({row["ranking"] for row in board}) == 1


def test_a_board_saved_elsewhere_still_points_to_its_tracks(runs, tmp_path):
    for name, board in (("merged", merge_runs(runs / "one/report.html")), ("copy", Leaderboard.load(runs / "one"))):
        board.save(tmp_path / name)
        assert all((tmp_path / name / row["tracks"]).is_dir() for row in Leaderboard.load(tmp_path / name))


def test_a_run_given_as_results_is_named_as_one(runs):
    with pytest.raises(InputError, match="is a run"):
        mottrack.score("demo", runs / "one")
