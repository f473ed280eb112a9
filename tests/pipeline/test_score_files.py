"""Files as users bring them to `mottrack score`."""

import json
import logging
import zipfile

import pytest
from click.testing import CliRunner

import mottrack
from mottrack.cli.main import main
from mottrack.errors import InputError


def rows(tail, frames=range(1, 5), track=1, box="10,10,20,40"):
    return "".join(f"{frame},{track},{box},{tail}\n" for frame in frames)


TRUTH, RESULT = rows("1,1,1"), rows("0.9,-1,-1,-1")
SWITCHED = rows("1", [1, 2]) + rows("1", [3, 4], track=2)


@pytest.fixture
def score(tmp_path, caplog):
    caplog.set_level(logging.INFO, "mottrack")

    def score(truth, results, **options):
        (tmp_path / "gt.txt").write_text(truth)
        (tmp_path / "pred.txt").write_text(results)
        return {row["class"]: row for row in mottrack.score(tmp_path / "gt.txt", tmp_path / "pred.txt", **options)}

    return score


@pytest.mark.parametrize(
    ("truth", "results", "expected"),
    [
        (TRUTH, SWITCHED, (75, 1, 50, 70.71)),
        (rows("1", [1, 2, 3]), rows("1", [1]) + rows("1", [3], track=2), (33.33, 1, 40, 47.14)),
        (rows("1", [1, 2, 3]), rows("1", [1, 3]), (66.67, 0, 80, 66.67)),
        (rows("1", range(1, 6)), RESULT, (80, 0, 88.89, 80)),
    ],
)
def test_small_cases_worked_by_hand(score, truth, results, expected):
    row = score(truth, results)["object"]
    assert (row["MOTA"], row["IDSW"], row["IDF1"], row["HOTA"]) == pytest.approx(expected, abs=0.01)


def test_two_bare_files_state_length_and_protocol(tmp_path):
    (tmp_path / "gt.txt").write_text(TRUTH)
    (tmp_path / "pred.txt").write_text(SWITCHED)
    result = CliRunner().invoke(main, ["score", str(tmp_path / "gt.txt"), str(tmp_path / "pred.txt"), "--json"])
    board = json.loads(result.stdout)
    (row,) = board["rows"]
    assert (board["format"], row["tracker"], row["embedder"], row["stride"], row["MOTA"]) == (1, "pred", None, 1, 75)
    assert {"class", "HOTA", "DetA", "AssA", "IDF1", "IDSW", "FP", "FN", "tracks"} < row.keys()
    assert "Protocol plain" in result.stderr
    assert "inferred from the last box: gt (4 frames)" in result.stderr


@pytest.mark.parametrize("tail", ["1,-1,-1,-1", "1,-4.15,-7.35,0", "-1,-1,-1", "1"])
def test_classless_truth(score, tail):
    row = score(rows(tail), RESULT)["object"]
    assert (row["HOTA"], row["rules"]) == (100, "classless")


def test_own_classes_are_scored_apart_and_combined_both_ways(score, caplog):
    truth = rows("1,2,1") + rows("1,19,1", [1], track=2, box="90,10,20,40")
    board = score(truth, rows("1,2,-1,-1"))
    assert {name: row["MOTA"] for name, row in board.items()} == {
        "2": 100,
        "19": 0,
        "class-averaged": 50,
        "detection-averaged": 80,
    }
    assert "none is a distractor" in caplog.text


def test_distractors_apply_only_to_labels_like_mot17s(score, caplog):
    results = rows("1,1,-1,-1") + rows("1,1,-1,-1", track=2, box="90,10,20,40")
    assert score(TRUTH + rows("0,7,1", track=2, box="90,10,20,40"), results)["pedestrian"]["FP"] == 0
    assert "Protocol mot17" in caplog.text
    assert score(TRUTH + rows("1,7,1", track=2, box="90,10,20,40"), results)["1"]["FP"] == 4


def test_results_without_classes_are_scored_without(score, caplog):
    truth = rows("1,2,1") + rows("1,19,1", box="90,10,20,40")  # each class has its own id 1
    assert score(truth, RESULT + rows("1,-1,-1,-1", track=2, box="90,10,20,40"))["object"]["HOTA"] == 100
    assert "merged into one" in caplog.text


def test_classes_counted_from_zero_need_a_map(score):
    truth = TRUTH + rows("1,2,1", track=2, box="90,10,20,40")
    results = rows("1,0,-1,-1") + rows("1,1,-1,-1", track=2, box="90,10,20,40")
    with pytest.raises(InputError, match="--class-map"):
        score(truth, results)
    assert score(truth, results, class_map="0=1,1=2")["class-averaged"]["HOTA"] == 100


@pytest.mark.parametrize("zipped", [False, True])
def test_cvat_export(tmp_path, zipped):
    files = {"gt/gt.txt": TRUTH + rows("1,2,1.0", track=2, box="90.5,10,20,40"), "gt/labels.txt": "cat\r\ndog\r\nfox"}
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        for name, text in {**files, "__MACOSX/gt/._gt.txt": "\0\5", ".DS_Store": "\0", "Thumbs.db": "\0"}.items():
            archive.writestr(name, text)
        archive.extractall(tmp_path / "task")
    (tmp_path / "pred.txt").write_text(rows("1,1,-1,-1") + rows("1,2,-1,-1", [1, 2], 2, "90.5,10,20,40"))
    board = mottrack.score(tmp_path / ("task.zip" if zipped else "task"), tmp_path / "pred.txt")
    assert {row["class"]: row["MOTA"] for row in board} == {
        "cat": 100,
        "dog": 50,
        "class-averaged": 75,
        "detection-averaged": 75,
    }


@pytest.mark.parametrize(("frames", "line", "shift"), [(range(4), 1, 1), (range(2, 6), 4, -1)])
def test_frames_outside_the_sequence(score, frames, line, shift):
    ranges = f"frames {frames[0]} to {frames[-1]}, and the sequence has frames 1 to 4"
    with pytest.raises(InputError, match=rf"pred.txt, line {line}: .*{ranges}.*--shift-frames {shift}\."):
        score(TRUTH, rows("1", frames))
    assert score(TRUTH, rows("1", frames), shift_frames=shift)["object"]["HOTA"] == 100


def test_footage_longer_than_its_labels(score):
    with pytest.raises(InputError, match="--length"):
        score(TRUTH, rows("1", range(1, 7)))
    assert score(TRUTH, rows("1", range(1, 7)), length=6, labelled_frames="all")["object"]["FP"] == 2
    assert score(TRUTH, rows("1", range(1, 7)), length=6, labelled_frames="1-4")["object"]["HOTA"] == 100


def test_both_files_from_frame_zero(score, caplog):
    assert score(rows("1,1,1", range(4)), rows("1", range(4)))["object"]["HOTA"] == 100
    assert "numbered from 0" in caplog.text


@pytest.mark.parametrize(
    ("truth", "results", "message"),
    [
        (TRUTH, RESULT + rows("1,-1,-1,-1", [3]), "pred.txt, line 5: the id 1 appears twice in frame 3"),
        (TRUTH + rows("1,1,1", [2]), RESULT, "gt.txt, line 5: the id 1 appears twice in frame 2"),
        (rows("1,1,1", track=-1), RESULT, "These are detections, not tracks."),
        (TRUTH, rows("1", track=-1), "These are detections, not tracks."),
        (rows("0,1,1"), RESULT, "0 in every row"),
        (TRUTH, rows("1", [1], box="nan,1,2,3"), "line 1: the box is not finite"),
        (rows("1,1,1", box="30,10,-20,40"), RESULT, "line 1: the box has a negative width"),
        (TRUTH, rows("1", [1.5]), "the frame number 1.5 is not a whole number"),
        (TRUTH, rows("1", [10**12]), "the frame number 1000000000000 is past the limit"),
        (rows("1", [10**12]), RESULT, "the frame number 1000000000000 is past the limit"),
        (TRUTH, rows("1", track=2**53 + 1), "past the limit"),
        (TRUTH, "".join(rows("1", [1], track) for track in range(10_001)), "10,001 boxes, and the limit is 10,000"),
        ("", RESULT, "its length is unknown"),
    ],
    ids=lambda value: value[-24:],
)
def test_refusals(score, truth, results, message):
    with pytest.raises(InputError, match=message):
        score(truth, results)


def test_huge_ids_and_late_frames(score):
    truth = rows("1,1,1", [1, 1_000_000], track=10**15)
    row = score(truth, rows("1", [1], track=10**15) + rows("1", [1_000_000], track=10**15 + 1))["object"]
    assert (row["IDSW"], row["FN"], row["frames"]) == (1, 0, 1_000_000)


def test_a_fraction_in_column_7_counts(score, caplog):
    assert score(rows("0.9,1,1"), RESULT)["object"]["HOTA"] == 100
    assert "fraction in column 7" in caplog.text


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ("200,160,40,80", "2 times the scale"),
        ("100,80,120,120", "x1,y1,x2,y2"),
        ("110,100,20,40", "centre"),
        ("33,47,6.6,23.6", "0.33 times the scale in x and 0.59 in y"),
    ],
)
def test_mix_ups_are_refused_and_named(score, box, cause):
    assert score(rows("1,1,1", box="100,80,20,40"), rows("1", box="102,81,20,40"))["object"]["FN"] == 0
    with pytest.raises(InputError, match=cause):
        score(rows("1,1,1", box="100,80,20,40"), rows("1", box=box))


@pytest.mark.parametrize("text", ["", "\n", "frame,id,x,y,w,h,score\n"])
def test_an_empty_result_is_all_misses(score, text):
    row = score(TRUTH, text)["object"]
    assert (row["FN"], row["FP"], row["HOTA"]) == (4, 0, 0)


@pytest.fixture
def folders(tmp_path):
    for name in "ab":
        (tmp_path / "data" / name / "gt").mkdir(parents=True)
        (tmp_path / "data" / name / "gt/gt.txt").write_text(
            "".join(rows("1,1,1", [f], box=f"{30 * f},9,9,9") for f in range(1, 11))
        )
    (tmp_path / "results").mkdir()
    return tmp_path / "data", tmp_path / "results"


def test_a_missing_result_stops_before_any_work(folders):
    (folders[1] / "a.txt").write_text("never read")
    with pytest.raises(InputError, match="no file for the sequence b"):
        mottrack.score(*folders)


def test_one_file_does_not_serve_two_sequences(folders):
    (folders[1] / "pred.txt").write_text(RESULT)
    with pytest.raises(InputError, match="several sequences"):
        mottrack.score(folders[0], folders[1] / "pred.txt")


def test_split_and_stride(folders):
    options = {"sequences": "a", "split": "val-half", "stride": 2}
    (folders[1] / "a.txt").write_text("1,1,210,9,9,9\n2,1,270,9,9,9\n")  # frames 7 and 9
    assert mottrack.score(*folders, **options)[0]["HOTA"] == 100
    (folders[1] / "a.txt").write_text((folders[0] / "a/gt/gt.txt").read_text())
    with pytest.raises(InputError, match="--whole-results"):
        mottrack.score(*folders, **options)
    row = mottrack.score(*folders, whole_results=True, **options)[0]
    assert (row["HOTA"], row["TP"], row["stride"]) == (100, 2, 2)


def test_processes_give_the_same_rows_and_errors(folders):
    for name in "ab":
        (folders[1] / f"{name}.txt").write_text(rows("1", box="60,9,9,9"))
    assert mottrack.score(*folders, length=600, jobs=2).rows == mottrack.score(*folders, length=600).rows
    (folders[1] / "b.txt").write_text(rows("1", [601]))
    with pytest.raises(InputError, match=r"b\.txt, line 1"):
        mottrack.score(*folders, length=600, jobs=2)


def test_several_results_are_ranked(tmp_path):
    for name, text in {"gt": TRUTH, "worse": SWITCHED, "better": RESULT}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    board = mottrack.score(tmp_path / "gt.txt", [tmp_path / "worse.txt", tmp_path / "better.txt"])
    assert [(row["tracker"], row["IDSW"]) for row in board] == [("better", 0), ("worse", 1)]


@pytest.mark.parametrize("sitting", ["Person", "Person_sitting"])
def test_kitti_forgives_sitting_people_under_both_names(score, sitting):
    def kitti(track, kind, left):
        return f"0 {track} {kind} 0 0 -10 {left} 10 {left + 30} 90 -1 -1 -1 -1000 -1000 -1000 -10\n"

    board = score(
        kitti(1, "Pedestrian", 0) + kitti(2, sitting, 50), kitti(1, "pedestrian", 0) + kitti(2, "Pedestrian", 50)
    )
    assert board.keys() == {"car", "pedestrian"}
    assert (board["pedestrian"]["TP"], board["pedestrian"]["FP"], board["pedestrian"]["IDSW_devkit"]) == (1, 0, 0)


def test_no_shift_is_advised_for_a_file_longer_than_the_sequence(score):
    with pytest.raises(InputError, match=r"No shift makes it fit.*--length"):
        score(TRUTH, rows("1", range(1, 10)))


def test_a_class_map_that_keeps_nothing_is_never_silent(score, caplog):
    with pytest.raises(InputError, match="has the classes 3, and --class-map lists none"):
        score(TRUTH, rows("0.9,3"), class_map="car=1")
    assert score(TRUTH, rows("0.9,3"), class_map="0=1")["object"]["FN"] == 4
    assert "all its boxes are left out" in caplog.text
