import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

from mottrack.data.boxes import BoxTable
from mottrack.data.reading import read_detections, read_tracks
from mottrack.data.sequence import Sequence
from mottrack.data.writing import as_written, write_detections, write_tracks
from mottrack.errors import InputError

SEQUENCE = Sequence("clip", 3, size=(200, 100), class_names={1: "person", 2: "car"})
BOXES = [[10.5, 20, 30.5, 60], [100, 10, 150, 30.25]]
MOT = "1,7,10.5,20,20,40,0.9,1,-1,-1\n3,8,100,10,50,20.25,0.5,2,-1,-1\n"
NAMED = "frame,id,x1,y1,x2,y2,score,class\n1,7,10.5,20,30.5,60,0.9,person\n3,8,100,10,150,30.25,0.5,car\n"
KITTI = (
    "0 7 Pedestrian 0 0 -10 10.5 20 30.5 60 -1 -1 -1 -1000 -1000 -1000 -10 0.9 \n"
    "2 8 Car 0 0 -10 100 10 150 30.25 -1 -1 -1 -1000 -1000 -1000 -10 0.5 \n"
)
COCO = [
    {"image_id": 1, "track_id": 7, "category_id": 1, "bbox": [10.5, 20, 20, 40], "score": 0.9},
    {"image_id": "clip_000003", "track_id": 8, "category_id": 2, "bbox": [100, 10, 50, 20.25], "score": 0.5},
]
SPELLINGS = {
    "mot": MOT,
    "crlf and bom": "\ufeff" + MOT.replace("\n", "\r\n"),
    "cr": MOT.replace("\n", "\r"),
    "blank rows": "\n,,,,,,,,,\n" + MOT.replace("\n", "\n \n"),
    "spaces after commas": MOT.replace(",", ", "),
    "spaces": MOT.replace(",", "  "),
    "tabs": MOT.replace(",", "\t"),
    "semicolons and decimal commas": MOT.replace(",", ";").replace(".", ","),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in MOT.split()),
    "trailing comma": MOT.replace("\n", ",\n"),
    "savetxt": "\n".join(" ".join(f"{float(value):.18e}" for value in line.split(",")) for line in MOT.split()),
    "title and comments": "Results of run 12\n# made on a Monday\n" + MOT + "# end\n",
    "mot header": "frame,id,bb_left,bb_top,bb_width,bb_height,conf,class,y,z\n" + MOT,
    "named": NAMED,
    "named as typed": NAMED.replace("frame,id,x1", "Frame No,Track ID, X1 (px)").replace("car", " CAR "),
    "named with title": "My tracks,,,,,,,\n" + NAMED,
    "centres": ",label,cx,cy,w,h,conf,id,frame\n0,1,20.5,40,20,40,.9,7,1\n1,2,125,20.125,50,20.25,.5,8,3",
    "kitti": KITTI,
    "coco.json": json.dumps(COCO),
}


def saved(tmp_path, text, name="clip.txt"):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


def assert_is_the_sample(table):
    np.testing.assert_allclose(table.boxes, BOXES)
    assert (table.frames.tolist(), table.scores.tolist(), table.labels.tolist()) == ([0, 2], [0.9, 0.5], [1, 2])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_table_in_many_spellings(tmp_path, spelling):
    saved(tmp_path, SPELLINGS[spelling], "clip.json" if spelling.endswith("json") else "clip.txt")
    tracks, detections = read_tracks(tmp_path, SEQUENCE), read_detections(tmp_path, SEQUENCE)
    assert_is_the_sample(tracks)
    assert_is_the_sample(detections)
    assert (tracks.ids.tolist(), detections.ids.tolist()) == ([7, 8], [-1, -1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + MOT + "3,9,1,1\n", "line 5: the first row has 10 columns, and this one 4"),
        (MOT + MOT.replace("\n", ",", 1), "line 3: .* and this one 20"),
        ("l" + MOT[1:], "line 1: column 1 should be a number, and is 'l'"),
        ("1,7,10\n" + MOT, "line 1: expected at least 6 columns"),
        (MOT.replace("50", ""), "line 2: column 5 should be a number, and is empty"),
        (MOT.replace(",0.5,", ",inf,"), "line 2: the score is not a finite"),
        (MOT.replace("50", "-50"), "line 2: the box has a negative width"),
        (MOT.replace(",2,", ",-1,"), "line 2: the class is negative"),
        ("1;7;1,010;20;20;40;1;1\n", "line 1: the comma in '1,010' may mark decimals or thousands"),
        ("a,b,c,d,e,f,g,h,i,j\n" + MOT, "does not name the frame"),
        (NAMED.replace("x2", "depth"), "does not name the box"),
        (MOT.encode("utf-16"), "Save the file as UTF-8"),
        (MOT.encode("utf-16-le"), "Save the file as UTF-8"),
        ("<html>Not found</html>", "holds no rows of numbers"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_errors_name_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_detections(saved(tmp_path, text), SEQUENCE)


def test_a_fraction_far_down_an_integer_column_is_kept(tmp_path):
    lines = [f"1,{number},{number}{'.5' * (number == 77)},0,5,5,1,1\n" for number in range(500)]
    assert read_tracks(saved(tmp_path, "".join(lines)), SEQUENCE).boxes[77, 0] == 77.5


def test_ids_may_be_names(tmp_path):
    text = "frame,id,x,y,w,h,class\n1,anna,0,0,5,5,1\n1,ben,9,0,5,5,1\n2,anna,0,0,5,5,1\n"
    assert read_tracks(saved(tmp_path, text), SEQUENCE).ids.tolist() == [1, 2, 1]


def test_one_file_for_several_sequences(tmp_path):
    path = saved(tmp_path, "video,frame,x,y,w,h,class\nclip,1,0,0,5,5,1\nother,2,0,0,5,5,1\n", "all.csv")
    for name, frames in (("clip", [0]), ("other", [1])):
        assert read_detections(path, replace(SEQUENCE, name=name, has_siblings=True)).frames.tolist() == frames


@pytest.mark.parametrize("folder", ["", "labels/", "clip/", "clip/labels/"])
def test_yolo_folders(tmp_path, folder):
    saved(tmp_path, "0 0.1025 0.4 0.1 0.4 0.9\r1 0.5 0.5 0.1 0.1 0.3\r", f"{folder}clip_1.txt")
    saved(tmp_path, "2 0.625 0.20125 0.25 0.2025 0.5\n1 0.5 0.5 0.1 0.1 0.3\n", f"{folder}clip_3.txt")
    with pytest.raises(InputError, match="--class-map"):
        read_detections(tmp_path, SEQUENCE)
    assert_is_the_sample(read_detections(tmp_path, SEQUENCE, class_map="0=person,2=car"))
    saved(tmp_path, "person\nbicycle\ncar\n", f"{folder}classes.txt")
    assert_is_the_sample(read_detections(tmp_path, replace(SEQUENCE, has_siblings=True)))


@pytest.mark.parametrize("file_format", ["mot", "kitti", "bdd100k"])
@pytest.mark.parametrize("seed", range(3))
def test_what_is_written_reads_back_to_the_last_bit(tmp_path, file_format, seed):
    random = np.random.default_rng(seed)
    sequence = replace(SEQUENCE, length=9, file_format=file_format, first_frame=int(file_format == "mot"))
    corner, size = random.uniform(-50, 4000, (200, 2)), random.uniform(0, 300, (200, 2))
    columns = random.uniform(-1, 5, 200), random.integers(1, 3, 200), 10**15 + np.arange(200)
    table = BoxTable.from_rows(9, random.integers(0, 9, 200), np.hstack([corner, corner + size]), *columns)
    expected = as_written(sequence, table)
    np.testing.assert_allclose(expected.boxes, table.boxes, atol=6e-4)
    for write, read in ((write_detections, read_detections), (write_tracks, read_tracks)):
        write(tmp_path / sequence.file_name, sequence, table)
        found = read(tmp_path, sequence)
        for name in ("offsets", "boxes", "scores", "labels"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    np.testing.assert_array_equal(found.ids, table.ids)


def test_a_file_without_classes_holds_only_the_scored_one(tmp_path):
    sequence = replace(SEQUENCE, scored_classes=(1,))
    write_tracks(tmp_path / "clip.txt", sequence, BoxTable.from_rows(3, [0, 2], BOXES, 0.9, [1, 2], [7, 8]))
    assert (tmp_path / "clip.txt").read_text() == "1,7,10.500,20.000,20.000,40.000,0.900000,-1,-1,-1\n"


@pytest.mark.parametrize(("length", "first"), [(600, 302), (1050, 527), (837, 420)])
def test_halves_are_centertracks(length, first):
    sequence = Sequence("s", length)
    assert sequence.part("val-half").source_frames == range(first - 1, length)
    assert sequence.part("train-half").source_frames == range(first - 1)
    assert replace(sequence, file_format="kitti").part("val-half").source_frames.start == length // 2


def test_views_compose_and_keep_their_rows():
    table = BoxTable.from_rows(10, [0, 6, 6, 7, 8], np.arange(20).reshape(5, 4), ids=np.arange(5))
    view = pickle.loads(pickle.dumps(Sequence("s", 10, truth_source=table).part("val-half").strided(2)))
    assert (view.length, view.fps, view.whole.length, view.public()) == (2, 15, 10, None)
    assert (view.truth().frames.tolist(), view.truth().ids.tolist()) == ([0, 0, 1], [1, 2, 4])
    assert view.view(table)[1].tolist() == [1, 2, 4]
