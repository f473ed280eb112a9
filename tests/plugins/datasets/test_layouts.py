import json
import pickle
import zipfile

import numpy as np
import pytest
from PIL import Image

import mottrack
from mottrack.data.reading import read_detections
from mottrack.errors import InputError, PluginError
from mottrack.plugin.datasets import open_data
from mottrack.plugin.registry import load_registry

TRUTH = "1,0, 10,10,20,40, 1,1,1\n2,0, 12,10,20,40, 1,1,1\n"
SEQINFO = "[Sequence]\nname=x\nimDir=img1\nframeRate=12.5\nseqLength=3\nimWidth=8\nimHeight=6\n"


def make(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith((".jpg", ".png")):
            Image.new("RGB", (8, 6), (content,) * 3).save(root / name)
        else:
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def pictures(pattern, numbers):
    return {pattern.format(number): number for number in numbers}


@pytest.mark.parametrize(
    ("name", "protocol"),
    [
        ("TUD-Campus", "mot15"),
        ("MOT16-02", "mot16"),
        ("MOT17-02-SDP", "mot17"),
        ("MOT20-01", "mot20"),
        ("dancetrack0004", "dancetrack"),
        ("v_-6Os86HzwCs_c001", "sportsmot"),
        ("my yard", "plain"),
    ],
)
def test_mot_layouts(tmp_path, name, protocol):
    files = {"gt/gt.txt": TRUTH, "det/det.txt": "3,-1,1,1,5,5,-0.5\n", "seqinfo.ini": SEQINFO}
    make(tmp_path / name, files | pictures("img1/{:06d}.jpg", (1, 2, 3)))
    for path in (tmp_path, tmp_path / name, tmp_path / name / "gt/gt.txt"):
        (sequence,) = pickle.loads(pickle.dumps(open_data(path)))
        assert (sequence.name, sequence.protocol, sequence.length, sequence.fps, sequence.size) == (
            name,
            protocol,
            3,
            12.5,
            (8, 6),
        )
        assert (sequence.scored_truth().ids.tolist(), sequence.public().scores.tolist(), len(sequence.pictures)) == (
            [0, 0],
            [-0.5],
            3,
        )


@pytest.mark.parametrize(
    ("numbers", "message"), [((1, 2, 4), "missing between"), ((2, 3), "2 pictures, but .* 3 frames")]
)
def test_missing_pictures_stop_a_run_but_not_scoring(tmp_path, numbers, message):
    make(tmp_path, {"gt/gt.txt": TRUTH, "seqinfo.ini": SEQINFO} | pictures("img1/{:06d}.jpg", numbers))
    with pytest.raises(InputError, match=message):
        open_data(tmp_path)
    assert mottrack.score(tmp_path, tmp_path / "gt/gt.txt")[0]["HOTA"] == 100


@pytest.mark.parametrize(
    "text", ["seqLength=3", SEQINFO.replace("=3", "=three"), SEQINFO.replace("=3", "=1000000000000")]
)
def test_bad_seqinfo(tmp_path, text):
    with pytest.raises(InputError, match=r"seqinfo\.ini cannot be read|1 to 10,000,000 are allowed"):
        open_data(make(tmp_path, {"gt/gt.txt": TRUTH, "seqinfo.ini": text}))


def test_cvat_tasks_share_classes_by_name_and_count_frames_like_their_pictures(tmp_path):
    make(tmp_path / "a", {"gt/gt.txt": TRUTH, "gt/labels.txt": "cat\ndog"} | pictures("img1/{:06d}.png", (0, 1, 2)))
    make(
        tmp_path / "b", {"gt/gt.txt": TRUTH, "gt/labels.txt": "dog\ncat"} | pictures("img1/frame_{:06d}.png", (0, 1, 2))
    )
    first, second = open_data(tmp_path)
    assert [one.class_names[one.truth().labels[0]] for one in (first, second)] == ["cat", "dog"]
    assert [one.truth().frames.tolist() for one in (first, second)] == [[1, 2], [0, 1]]


def test_a_zip_with_a_wrapping_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.writestr("data/train/yard/gt/gt.txt", TRUTH)
    assert [one.name for one in open_data(tmp_path / "download.zip")] == ["yard"]


def test_csv_with_several_sequences_and_their_pictures(tmp_path):
    text = "video,frame,id,left,top,width,height,label\nb,1,1,0,0,5,5,Car\na,2,1,0,0,5,5,bus\na,2,2,9,0,5,5,car\n"
    second, first = open_data(make(tmp_path, {"all.csv": text} | pictures("a/{}.png", (1, 2, 3))) / "all.csv", fps=4)
    assert (first.name, first.length, first.fps, second.length, second.pictures) == ("a", 3, 4, 1, None)
    assert (first.class_names, first.truth().labels.tolist()) == ({1: "bus", 2: "car"}, [1, 2])


@pytest.mark.parametrize(("first", "id_key"), [(0, "instance_id"), (1, "track_id")])
def test_coco_video_with_coco_results(tmp_path, first, id_key):
    def box(image, track, x=0, **more):
        return {"image_id": image, id_key: track, "category_id": 7, "bbox": [x, 0, 5, 5], "score": 0.5, **more}

    images = [{"id": n, "video_id": n // 10, "frame_id": first + n % 10, "file_name": f"{n}.png"} for n in (11, 10, 20)]
    document = {
        "videos": [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}],
        "images": images,
        "categories": [{"id": 7, "name": "fish"}],
        "annotations": [box(11, 1), box(20, 1), box(10, -1, 50, iscrowd=1)],
    }
    results = [box(11, 4), box(10, 5, 51), box(20, 4, 30)]
    make(tmp_path, {"annotations/val.json": document, "found.json": results} | pictures("val/{}.png", (10, 11, 20)))
    a, b = open_data(tmp_path / "annotations/val.json")
    assert (a.name, a.length, b.length, [picture[0, 0, 0] for picture in a.pictures]) == ("a", 2, 1, [10, 11])
    assert read_detections(tmp_path / "found.json", a).boxes[:, 0].tolist() == [51, 0]
    (row,) = mottrack.score(tmp_path / "annotations/val.json", tmp_path / "found.json")
    assert (row["class"], row["TP"], row["FP"], row["FN"]) == ("fish", 1, 1, 1)
    with pytest.raises(InputError, match="annotation 1: the data has no image with the id 99"):
        read_detections(make(tmp_path, {"found.json": [box(99, 1)]}) / "found.json", a)


def test_visdrone_drops_what_the_union_of_regions_covers_before_matching(tmp_path):
    regions = "1,0,0,0,30,100,0,0,0,0\n1,0,30,0,30,100,0,11,0,0\n1,0,200,0,30,100,0,0,0,0\n1,0,205,0,30,100,0,0,0,0\n"
    covered, clear = "1,1,0,0,100,100,1,4,0,0\n", "1,2,200,0,100,100,1,4,0,0\n"  # by 30 + 30, and by 35 in all
    make(tmp_path, {"data/annotations/uav01.txt": regions + covered + clear + "1,3,500,0,9,9,1,3,0,0\n"})
    make(tmp_path, {"data/sequences/uav01/0000001.jpg": 0, "results/uav01.txt": clear + "1,9,0,0,70,40,1,4,-1,-1\n"})
    rows = {row["class"]: row for row in mottrack.score(tmp_path / "data", tmp_path / "results")}
    assert (rows["car"]["TP"], rows["car"]["FP"], rows["car"]["FN"]) == (1, 0, 0)
    assert rows.keys() == {"pedestrian", "car", "van", "truck", "bus", "class-averaged", "detection-averaged"}


def test_kitti_test_set_has_pictures_and_no_labels(tmp_path):
    (sequence,) = open_data(make(tmp_path, pictures("image_02/0000/{:06d}.png", (0, 1))))
    assert (sequence.name, sequence.length, sequence.fps, sequence.has_truth, sequence.file_format) == (
        "0000",
        2,
        10,
        False,
        "kitti",
    )


def test_cvats_plain_shapes_are_left_out_and_counted(tmp_path, caplog):
    make(tmp_path, {"gt/gt.txt": TRUTH + "1,-1,50,50,9,9,1,2,1\n", "gt/labels.txt": "person\ncar\n"})
    (sequence,) = open_data(tmp_path)
    assert (len(sequence.truth()), sequence.scored_classes) == (2, (1,))
    assert caplog.text.count("1 of 3 boxes have no id") == 1


def test_kitti_mots_takes_its_length_from_its_own_seqmap(tmp_path):
    lasts = {"fulltrain": 232, "test": 242, "val_MOTSchallenge": 600}
    make(tmp_path, {f"{name}.seqmap": f"0002 empty 000000 {last:06d}\n" for name, last in lasts.items()})
    assert open_data(make(tmp_path, {"instances_txt/0002.txt": "0 1001 1 40 50 0`0Pn1\n"}))[0].length == 233


def test_visdrones_cleaned_copies_are_no_sequences(tmp_path):
    make(tmp_path, {f"annotations/uav01{end}.txt": "1,0,38,66,71,88,1,1,1,0\n" for end in ("", "_clean")})
    assert [one.name for one in open_data(tmp_path)] == ["uav01"]


@pytest.mark.parametrize(
    ("footage", "labels"),
    [("1.png", "a.json"), ("day/1.png", "day.h5"), ("day/1.png", "day/1.xml"), ("img1/1.png", "gt/gt.csv")],
)
def test_labels_in_an_unknown_format_are_named(tmp_path, footage, labels):
    (sequence,) = open_data(make(tmp_path, {footage: 0, labels: "[]"}))
    assert not sequence.has_truth
    assert labels.split("/")[-1] in " ".join(sequence.notes)


@pytest.mark.parametrize(
    "text",
    [
        "1,-1,10,10,20,40,0.9\n3,-1,12,10,20,40,0.9\n",
        "frame,x,y,label\n0,10,10,ant\n2,12,10,bee\n",
        "".join(f"{frame} -1 Car 0 0 -10 10 20 30 80 -1 -1 -1 -1000 -1000 -1000 -10 0.9\n" for frame in (0, 2)),
    ],
)
def test_detections_alone_are_data(tmp_path, text):
    for sequence in open_data(make(tmp_path, {"a.txt": text, "b.txt": text})):
        assert (sequence.has_truth, sequence.length, sequence.public().frames.tolist()) == (False, 3, [0, 2])


def test_footage_without_labels(tmp_path):
    make(tmp_path, pictures("day/{}.png", (9, 10)) | pictures("night/{}.png", (1,)) | {"about.txt": "Filmed in May."})
    assert [(one.name, one.length, one.has_truth) for one in open_data(tmp_path)] == [
        ("day", 2, False),
        ("night", 1, False),
    ]
    with pytest.raises(InputError, match="no ground truth"):
        mottrack.score(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("", {}, r"in one of its folders \(test, train\)"),
        ("absent", {}, "does not exist"),
        ("train", {}, "different protocols"),
        ("train", {"sequences": ["MOT17-2"]}, "No sequence matches 'MOT17-2'.*MOT17-02"),
        ("test", {"protocol": "kitti"}, "cannot be scored under the protocol 'kitti'"),
        ("test", {"split": "half"}, "no split 'half'"),
    ],
)
def test_what_cannot_be_opened(tmp_path, path, options, message):
    make(tmp_path, {f"{name}/gt/gt.txt": TRUTH for name in ("train/MOT17-02", "train/MOT20-01", "test/a")})
    with pytest.raises(InputError, match=message):
        open_data(tmp_path / path, **options)


PLUGIN = """
import mottrack
from mottrack.data.sequence import Sequence

def greedy(path, frames: int = 5):
    return [Sequence("mine", 10 // frames)]

@mottrack.hookimpl
def mottrack_datasets():
    yield mottrack.Entry("a-greedy", greedy)
"""


def test_a_third_partys_layout_takes_only_what_no_other_reads_or_what_names_it(tmp_path):
    make(tmp_path, {"plugin.py": PLUGIN, "known/gt/gt.txt": TRUTH, "odd/a.bin": ""})
    registry = load_registry([tmp_path / "plugin.py"])
    assert [open_data(tmp_path / name, registry=registry)[0].name for name in ("known", "odd")] == ["known", "mine"]
    assert open_data(f"a-greedy:path={tmp_path / 'known'},frames=1", registry=registry)[0].length == 10
    with pytest.raises(PluginError, match=r"'a-greedy' .*ZeroDivisionError"):
        open_data("a-greedy:frames=0", registry=registry)


def test_the_demo_is_seeded_and_its_labels_fit_its_pictures():
    first, again, other = (open_data(f"demo:sequences=1,frames=12,seed={seed}")[0] for seed in (1, 1, 2))
    assert first.synthetic
    assert first.pictures.digest == again.pictures.digest != other.pictures.digest
    np.testing.assert_array_equal(first.public().boxes, again.public().boxes)
    (picture,) = first.pictures.read([7])
    np.testing.assert_array_equal(picture, list(again.pictures)[7])
    truth = first.truth()
    cars = truth.boxes[(truth.frames == 7) & (truth.labels == 2) & (truth.extra["visibility"] == 1)]
    assert len(cars)
    for x1, y1, x2, y2 in cars:  # the black wheels
        assert picture[int(y1 + 0.82 * (y2 - y1)), int(x1 + 0.21 * (x2 - x1))].max() < 45


def test_real_layouts(shared):
    kitti = open_data(shared / "data/KITTI/training")
    labels = np.concatenate([one.scored_truth().labels for one in kitti])
    assert (sum(one.length for one in kitti), (labels == 1).sum(), (labels == 4).sum()) == (8008, 24070, 11109)
    (pets,) = open_data(shared / "data/MOT15/train", sequences=["PETS*"], split="val-half")
    assert (pets.fps, len(pets.pictures), len(pets.whole.pictures)) == (7, 397, 795)
