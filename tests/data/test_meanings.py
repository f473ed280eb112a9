"""What a file's columns, classes and frame numbers mean."""

import json
from dataclasses import replace

import numpy as np
import pytest

import mottrack
from mottrack.data.boxes import BoxTable, centres
from mottrack.data.opencv import load_cv2
from mottrack.data.reading import read_detections, read_tracks
from mottrack.data.sequence import Sequence
from mottrack.data.writing import write_tracks
from mottrack.errors import InputError

CLIP = Sequence("clip", 4, size=(200, 100))
KITTI = "{} 1 Pedestrian 0 0 -10 10 20 30 80 -1 -1 -1 -1000 -1000 -1000 -10\n"


@pytest.fixture
def save(tmp_path):
    def save(text, name="clip.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(("name", "factor"), [("angle", 1), ("Rotation (°)", 1), ("thetaRad", np.pi / 180), ("r", 1)])
def test_a_rotated_box_becomes_the_upright_box_around_it(save, caplog, name, factor):
    boxes = np.random.default_rng(0).uniform([0, 0, 1, 1, -360], [200, 100, 50, 50, 360], (40, 5)).tolist()
    lines = "".join(f"1,{x},{y},{w},{h},{angle * factor}\n" for x, y, w, h, angle in boxes)
    points = np.array([load_cv2().boxPoints(((x, y), (w, h), angle)) for x, y, w, h, angle in boxes])
    polygons = "".join("1," + ",".join(map(str, corners.ravel())) + "\n" for corners in points)
    for text in (f"frame,cx,cy,w,h,{name}\n{lines}", f"frame,x1,y1,x2,y2,x3,y3,x4,y4\n{polygons}"):
        caplog.clear()
        table = read_detections(save(text), CLIP)
        np.testing.assert_allclose(table.boxes, np.hstack([points.min(1), points.max(1)]), atol=1e-3)
        assert "the upright box around each" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "frame,cx (normalized),cy (normalized),w (normalized),h (normalized)\n1,0.1,0.4,0.1,0.4",
        "frame,x [%],y [%],w [%],h [%]\n1,5,20,10,40",
        "frame,x,y,w,h\n#,%,%,%,%\n1,5,20,10,40",
        "frame,x,y,w,h,unit\n1,0.05,0.2,0.1,0.4,relative",
        "frame,x,y,w,h,angle\n1,10,20,20,40,0",
        "frame,x1,y1,x2,y2,heading,rotation_y\n1,10,20,30,60,90,1.5",
        "frame,x,y,w,h,outside\n1,10,20,20,40,0\n2,10,20,20,40,True",
        "frame,xmin,ymin,xmax,ymax,lost\n1,10,20,30,60,0\n2,10,20,30,60,1",
        "frame,left,top,width,height,x1,y1,x2,y2,x3,y3\n1,10,20,20,40,1,2,3,4,5,6",
    ],
)
def test_other_ways_to_give_the_same_box(save, text):
    np.testing.assert_allclose(read_detections(save(text), CLIP).boxes, [[10, 20, 30, 60]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,cx,cy,w,h,angle\n1,20,40,20,40,1.2", "radians or degrees"),
        ("frame,x,y,w,h,angle_deg\n1,20,40,20,40,30", "must then be cx, cy"),
        ("frame,x (mm),y (mm),w (mm),h (mm)\n1,20,40,20,40", "in 'mm'"),
        ("frame,x (px),y (px),w (%),h (%)\n1,20,40,20,40", "several units"),
        ("1,-1,0.1,0.2,0.3,0.4,0.9", "seem to be fractions"),
        ("frame,x,y,radius\n1,20,40,5", "does not name the box"),
        ([{"bbox": [1, 2, 3, 4, 30]}], "and no more"),
        ([{"bbox": [1, 2, 3, 4], "bbox_mode": 0}], "and no more"),
        ([{"bbox": [1, 2, 3, 4], "angle": 30}], "'angle' turns"),
    ],
)
def test_a_box_of_unknown_meaning_is_refused(save, text, message):
    if isinstance(text, list):
        path = save(json.dumps([{"image_id": 1, "category_id": 1, **text[0]}]), "clip.json")
    with pytest.raises(InputError, match=message):
        read_detections(path if isinstance(text, list) else save(text), CLIP)


def test_fractions_need_the_picture_size(save):
    with pytest.raises(InputError, match="need the picture size"):
        read_detections(save("frame,x [%],y [%],w [%],h [%]\n1,5,20,10,40"), replace(CLIP, size=None))


def test_cvats_rotation_in_coco(save):
    record = {"image_id": 1, "category_id": 1, "bbox": [0, 30, 40, 20], "attributes": {"rotation": 90}}
    np.testing.assert_allclose(read_detections(save(json.dumps([record]), "a.json"), CLIP).boxes, [[10, 20, 30, 60]])


def test_a_csvs_other_numbers_reach_the_table(save):
    text = ",frame,x,y,w,h,length,depth,note,rows\n0,3,1,1,5,5,7.5,,,4\n1,1,1,1,5,5,8,2,late,4\n"
    extra = read_detections(save(text), CLIP).extra
    assert extra.keys() == {"length", "depth"}
    np.testing.assert_array_equal([extra["length"], extra["depth"]], [[8, 7.5], [2, np.nan]])


def test_a_csv_counts_frames_as_the_labels_do(save):
    labels = save("".join(map(KITTI.format, range(3))), "label_02/0000.txt")
    results = save("frame,id,x1,y1,x2,y2,class\n1,1,10,20,30,80,human\n2,1,10,20,30,80,human\n")
    (sequence,) = mottrack.open_data(labels)
    tracks = read_tracks(results, sequence)
    assert (tracks.frames.tolist(), tracks.labels.tolist()) == ([1, 2], [4, 4])
    assert read_tracks(results, mottrack.open_data(labels, protocol="classless")[0]).frames.tolist() == [1, 2]
    with pytest.raises(InputError, match="--class-map"):  # COCO's person and car
        read_tracks(save("1,1,0,0,5,5,1,1\n1,2,9,0,5,5,1,3\n"), sequence)


def test_numbers_do_not_stand_for_classes_that_have_only_names(save, tmp_path):
    text = 'frame,id,x,y,w,h,class\n1,1,0,0,5,5,person\n1,2,9,0,5,5,car\n1,3,19,0,5,5,"truck, ""big"""\n'
    (sequence,) = mottrack.open_data(save(text))
    numbered = "1,1,0,0,5,5,1,1\n1,2,9,0,5,5,1,3\n"
    with pytest.raises(InputError, match="--class-map"):
        read_tracks(save(numbered, "coco.txt"), sequence)
    assert read_tracks(tmp_path / "coco.txt", sequence, class_map="1=people,3=car").labels.tolist() == [2, 1]
    write_tracks(tmp_path / "own.txt", sequence, sequence.truth())
    assert read_tracks(tmp_path / "own.txt", sequence).labels.tolist() == [2, 1, 3]
    save("{}", "run/leaderboard.json")
    assert read_tracks(save(numbered, "run/tracks/sort/clip.txt"), sequence).labels.tolist() == [1, 3]


@pytest.mark.parametrize(("score", "expected"), [(" 0.87", 0.87), ("", 1)])
def test_ultralytics_tracks_with_or_without_scores_and_ids(save, tmp_path, caplog, score, expected):
    for frame, track in enumerate((" 5", "", " 5", " 1"), 1):
        save(f"0 0.1 0.4 0.1 0.4{score}{track}\n", f"labels/clip_{frame}.txt")
    tracks = read_tracks(tmp_path, CLIP)
    assert (tracks.frames.tolist(), tracks.ids.tolist(), set(tracks.scores)) == ([0, 2, 3], [5, 5, 1], {expected})
    assert "1 of 4 boxes have no id" in caplog.text
    assert len(read_detections(tmp_path, CLIP)) == 4


def test_yolos_rotated_boxes_are_refused_by_name(save, tmp_path):
    save("0 0.1 0.1 0.2 0.1 0.2 0.2 0.1 0.2 0.9\n", "labels/clip_1.txt")
    with pytest.raises(InputError, match="rotated boxes"):
        read_detections(tmp_path, CLIP)


@pytest.mark.parametrize("missing", ["", "-1", "None", "nan"])
@pytest.mark.parametrize("track", ["7", "anna"])
def test_boxes_without_an_id_are_left_out(save, missing, track):
    text = f"frame,id,x,y,w,h\n1,{missing},0,0,5,5\n2,{track},0,0,5,5\n"
    assert read_tracks(save(text), CLIP).frames.tolist() == [1]


def test_points_have_no_size_but_are_tracked_as_squares(save):
    (sequence,) = mottrack.open_data(save("frame,id,x,y\n0,a,10.5,10\n0,b,90,10\n1,a,20.5,10\n1,b,80,10\n"))
    assert sequence.truth().holds_points
    detections = read_detections(save("frame,x,y\n0,10.5,10\n0,90,10\n1,20.5,10\n1,80,10\n", "found.csv"), sequence)
    np.testing.assert_allclose(centres(detections.boxes), centres(sequence.truth().boxes))
    assert (detections.boxes[:, 2:] - detections.boxes[:, :2] > 10).all()
    assert not BoxTable.from_rows(1, [], []).holds_points


def test_a_thousand_named_classes_match(save):
    names = {label: f"Kind {label}x" for label in range(1000)}
    text = "frame,x,y,w,h,class\n" + "".join(f"1,0,0,5,5,kind_{label}X\n" for label in names)
    sequence = replace(CLIP, class_names=names, scored_classes=())
    assert read_detections(save(text), sequence).labels.tolist() == list(names)
