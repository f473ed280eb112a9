import numpy as np
import pytest
from PIL import Image

import mottrack
from mottrack import Detections, Entry, load_registry
from mottrack.data.boxes import BoxTable
from mottrack.data.masks import decode_mask, encode_masks, mask_boxes
from mottrack.data.pictures import open_pictures
from mottrack.data.sequence import ANY_OBJECT, Sequence
from mottrack.errors import InputError, PluginError
from mottrack.plugin.component import Component
from mottrack.plugin.detectors import Detector, Selection, as_table, detect_frames, frame_of

COCO = {0: "person", 2: "car", 7: "truck", 9: "traffic light"}
BOX = [[0, 0, 4, 4]]
PICTURE = np.zeros((6, 8, 3), np.uint8)


def choose_detector(spec):
    return load_registry().choose("detector", spec)


def detector_of(detect, needs=(), **attributes):
    plugin = type("Plugin", (), {"detect": staticmethod(detect), **attributes})
    return Detector(Component("detector", Entry("mine", lambda: plugin(), needs=needs), "a test").choose({}))


@pytest.fixture
def sequence(tmp_path):
    for frame in range(7):
        Image.fromarray(PICTURE + frame).save(tmp_path / f"{frame}.png")
    public = BoxTable.from_rows(7, range(7), BOX * 7, scores=np.arange(7))
    return Sequence("clip", 7, pictures=open_pictures(tmp_path), public_source=public)


def brightness(frames):
    return [Detections(BOX, [frame.image.mean()], [1]) for frame in frames]


def scores(stream):
    return [found.scores[0] for _, found in stream]


def test_out_of_memory_halves_the_batch_and_loses_no_frame(sequence):
    def detect(frames):
        if len(frames) > 2:
            raise RuntimeError("CUDA out of memory.")
        return brightness(frames)

    detector = detector_of(detect, batch_size=4)
    assert scores(detect_frames(detector, sequence)) == list(range(7))
    assert detector.batcher.size == 2


def test_frames_before_a_damaged_picture_are_delivered(sequence, tmp_path):
    (tmp_path / "5.png").write_bytes(b"no picture")
    seen = []
    with pytest.raises(InputError, match=r"5\.png"):
        seen.extend(frame.index for frame, _ in detect_frames(detector_of(brightness, batch_size=4), sequence))
    assert seen == [0, 1, 2, 3, 4]


def test_a_detector_that_reads_its_own_output_resumes(sequence):
    def running_sum(frames):
        (frame,) = frames
        return [Detections(BOX, frame.public.scores + frame.previous.scores.sum(), [1])]

    detector = detector_of(running_sum, ("public", "previous"), batch_size=4)
    table = as_table([found for _, found in detect_frames(detector, sequence)])
    assert table.scores.tolist() == [0, 1, 3, 6, 10, 15, 21]
    assert scores(detect_frames(detector, sequence, 4, frame_of(table, 3))) == [10, 15, 21]


@pytest.mark.parametrize(
    ("found", "fault"),
    [
        ([], "0 results for 1 frames"),
        ([Detections([0, 0, 1, 1], [1], [0])], "shapes"),
        ([Detections(BOX, [np.nan], [0])], "NaN"),
        ([Detections([[5, 0, 1, 1]], [1], [0])], "swapped corners"),
        ([Detections(BOX, [1], [3])], "label 3"),
        ([Detections(BOX, [1], [0], np.ones((1, 2, 2)))], "cover the picture"),
    ],
)
def test_bad_output_names_the_plugin(found, fault):
    with pytest.raises(PluginError, match=f"detector 'mine' from a test .*{fault}"):
        detector_of(lambda frames: found, class_names=COCO).detect(PICTURE)


def test_masks_are_encoded_and_follow_their_boxes():
    masks = np.random.default_rng(0).random((2, 6, 8)) > 0.5
    found = detector_of(lambda frames: [Detections(BOX * 2, [0.05, 0.9], [0, 2], masks)], class_names=COCO)
    (kept,) = found.detect(PICTURE).masks
    np.testing.assert_array_equal(decode_mask(kept), masks[1])
    assert len(detector_of(lambda frames: [Detections([], [], [], [])]).detect(PICTURE).masks) == 0


KITTI = {"class_names": {1: "car", 2: "van", 4: "pedestrian", 5: "person"}, "scored_classes": (1, 4)}


@pytest.mark.parametrize(
    ("options", "data", "labels"),
    [
        ("", KITTI, [4, 1]),
        ("min_score=0.85", KITTI, [4]),
        ("classes=Car+truck:car", KITTI, [1, 1]),
        ("classes=pedestrian", KITTI, [4]),
        ("", {"class_names": {3: "Traffic_Light"}}, [3]),
        ("classes=car+truck", {"class_names": ANY_OBJECT}, [1, 1]),
        ("classes=all", {"class_names": ANY_OBJECT}, [1, 1, 1, 1]),
        ("", {"class_names": {}}, [1, 2, 3, 4]),
        ("classes=truck:vehicle+car:vehicle+person", {"class_names": {}}, [2, 1, 1]),
    ],
)
def test_classes_map_by_name(options, data, labels):
    raw = Detections(np.array(BOX * 4, float), np.array([0.9, 0.8, 0.7, 0.6]), np.array(list(COCO)))
    selection = Selection(choose_detector(f"oracle:{options}"), COCO, Sequence("clip", 1, **data))
    assert selection.frame(raw).labels.tolist() == selection.table(as_table([raw])).labels.tolist() == labels


@pytest.mark.parametrize(
    ("options", "names", "advice"),
    [
        ("", {1: "fish"}, "classes=person:fish"),
        ("", ANY_OBJECT, r"classes=person\."),
        ("classes=persn", {1: "fish"}, "Did you mean 'person'"),
        ("classes=truck", {1: "fish"}, "The data has no class 'truck'"),
    ],
)
def test_classes_that_do_not_match_are_refused(options, names, advice):
    with pytest.raises(InputError, match=advice):
        Selection(choose_detector(f"oracle:{options}"), COCO, Sequence("clip", 1, class_names=names))


def oracle(options, sequence, start=0):
    stream = detect_frames(mottrack.create_detector(f"oracle:{options}"), sequence, start)
    return as_table([found for _, found in stream])


@pytest.fixture
def labelled():
    corners = np.random.default_rng(0).uniform(0, 500, (4000, 2))
    boxes = np.hstack([corners, np.add(corners, [20, 50])])
    truth = BoxTable.from_rows(200, np.arange(4000) // 20, boxes, ids=np.arange(4000) % 20)
    return Sequence("clip", 200, size=(640, 600), truth_source=truth)


def test_the_plain_oracle_is_the_labels_in_another_order(labelled):
    found, truth = oracle("", labelled), labelled.truth()
    assert sorted(zip(found.frames, found.boxes.tolist(), strict=True)) == sorted(
        zip(truth.frames, truth.boxes.tolist(), strict=True)
    )
    assert (found.boxes != truth.boxes).any(axis=1).mean() > 0.8


def test_the_oracle_degrades_at_the_stated_rates(labelled):
    found = oracle("misses=0.2,jitter=0.1,false_alarms=0.5", labelled)
    true = found.scores == 1
    assert (true.sum(), (~true).sum()) == pytest.approx((3200, 2000), rel=0.07)
    assert np.log(found.boxes[true, 2] - found.boxes[true, 0]).std() == pytest.approx(0.1, rel=0.05)
    assert (found.boxes[~true] >= 0).all() and (found.boxes[~true, 2:] <= (640, 600)).all()


def test_the_oracles_noise_depends_on_the_seed_and_frame_alone(labelled):
    noisy = "misses=0.2,jitter=0.1,false_alarms=0.5"
    last = frame_of(oracle(noisy, labelled), 198).boxes
    np.testing.assert_array_equal(frame_of(oracle(noisy, labelled.strided(3), start=60), 6).boxes, last)
    assert not np.array_equal(frame_of(oracle(f"{noisy},seed=1", labelled), 198).boxes, last)


def test_the_oracle_moves_masks_with_their_boxes():
    mask = np.zeros((1, 200, 200), bool)
    mask[0, 80:120, 70:130] = True
    truth = BoxTable.from_rows(1, [0], [70, 80, 130, 120], ids=1, masks=encode_masks(mask))
    found = oracle("jitter=0.2", Sequence("clip", 1, truth_source=truth))
    assert np.abs(found.boxes - truth.boxes).max() > 3
    np.testing.assert_allclose(mask_boxes(found.extra["masks"]), found.boxes, atol=1.5)


def test_the_oracle_needs_labels(sequence):
    with pytest.raises(InputError, match="needs ground truth"):
        oracle("", sequence)
