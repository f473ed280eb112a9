"""Our scores beside those of stock TrackEval, which reads the same files with its own loaders."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trackeval
from pycocotools import mask as rle

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.data.masks import decode_mask, encode_masks, mask_boxes, with_masks
from mottrack.data.reading import read_detections, read_tracks
from mottrack.data.rules import PLAIN
from mottrack.data.sequence import Sequence
from mottrack.data.writing import as_written, write_detections, write_tracks
from mottrack.engine.sequence import track_sequence
from mottrack.plugin.datasets import open_data
from mottrack.scoring import arrangements, metrics
from mottrack.scoring.metrics import score_sequence
from mottrack.scoring.protocols import prepare

QUIET = {"PRINT_CONFIG": False}
METRICS = (trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(QUIET), trackeval.metrics.Identity(QUIET))


def stock(dataset, truth, results, name, **config):
    """{class: fields} of one sequence."""
    places = {"GT_FOLDER": str(truth), "TRACKERS_FOLDER": str(results.parent), "TRACKERS_TO_EVAL": [results.name]}
    reader = getattr(trackeval.datasets, dataset)(QUIET | places | {"TRACKER_SUB_FOLDER": ""} | config)
    raw = reader.get_raw_seq_data(results.name, name)
    data = {cls: reader.get_preprocessed_seq_data(raw, cls) for cls in reader.class_list}
    return {
        cls: {k: v for metric in METRICS for k, v in metric.eval_sequence(one).items()} for cls, one in data.items()
    }


def stock_mot(sequence, results, benchmark, dataset="MotChallenge2DBox"):
    config = {"BENCHMARK": benchmark, "SKIP_SPLIT_FOL": True, "SEQ_INFO": {sequence.name: sequence.length}}
    return stock(dataset, sequence.path.parent, results, sequence.name, **config)


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for cls, fields in theirs.items():
        for field, value in fields.items():
            np.testing.assert_allclose(ours[cls][field], value, rtol=1e-10, atol=1e-9, err_msg=f"{cls} {field}")


def write(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows))


def crowd(random, classes, frames=12, grid=5):
    """(frame, id, class, x, y, w, h) of truth and results. A coarse grid makes exact ties and IoUs of just 0.5."""
    truth, results = [], []
    for frame in range(frames):
        for number in np.flatnonzero(random.random(12) < random.choice([0, 0.6, 0.9], p=[0.1, 0.45, 0.45])):
            box = random.integers((-2, -2, 4, 4), (12, 8, 9, 9)) * grid + random.random(4) * (grid != 5)
            truth.append((frame, number, classes[number % len(classes)], *box))
            if frame % 7 != 3:
                for copy in range(random.choice(3, p=[0.2, 0.65, 0.15])):
                    moved = box + random.choice([-1, 0, 0, 0, 1], 4) * grid + random.random(4) * (grid != 5)
                    results.append((frame, number + 20 * copy + 40 * (frame > 5), truth[-1][2], *moved))
    return truth, results


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("benchmark", ["MOT15", "MOT17", "MOT20"])
def test_motchallenge(tmp_path, benchmark, seed):
    random = np.random.default_rng(seed)
    truth, results = crowd(random, [1, 1, 2, 1, 6, 1, 7, 3, 1, 8, 12, 1])
    write(
        tmp_path / "data/s/gt/gt.txt", [(f + 1, i, *box, int(random.random() < 0.8), c, 1) for f, i, c, *box in truth]
    )
    write(tmp_path / "ours/s.txt", [(f + 1, i, *box, 1, -1, -1, -1) for f, i, _, *box in results])
    (sequence,) = open_data(tmp_path / "data", protocol=benchmark.lower(), length=14)
    ours = score_sequence(sequence, read_tracks(tmp_path / "ours", sequence))
    assert_same(ours, stock_mot(sequence, tmp_path / "ours", benchmark))


@pytest.mark.parametrize("seed", range(10))
def test_kitti(tmp_path, seed):
    random = np.random.default_rng(seed)
    truth, results = crowd(random, ["Car", "Pedestrian", "Van", "Car", "Person", "DontCare", "Pedestrian", "Cyclist"])

    def row(frame, number, kind, x, y, width, height, truncation=-1, occlusion=-1):
        number = -1 if kind == "DontCare" else number
        return frame, number, kind, truncation, occlusion, -10, x, y, x + width, y + height, *[-1] * 7

    states = ([0, 0, 0, 0.5, 1], [0, 1, 2, 2, 3])
    write(tmp_path / "data/label_02/0000.txt", [row(*one, *map(random.choice, states)) for one in truth], " ")
    write(tmp_path / "data/evaluate_tracking.seqmap.training", [("0000", "empty", "000000", "000013")], " ")
    kinds = {"Van": "Car", "Person": "Pedestrian", "DontCare": "Car"}
    write(tmp_path / "given/0000.txt", [(*row(f, i, kinds.get(c, c), *box), 0.5) for f, i, c, *box in results], " ")
    (sequence,) = open_data(tmp_path / "data")
    tracks = read_tracks(tmp_path / "given", sequence)
    write_tracks(tmp_path / "ours/0000.txt", sequence, tracks)
    for folder in ("given", "ours"):
        assert_same(score_sequence(sequence, tracks), stock("Kitti2DBox", tmp_path / "data", tmp_path / folder, "0000"))


@pytest.mark.parametrize("seed", range(5))
def test_bdd100k(tmp_path, seed):
    random = np.random.default_rng(seed)
    truth, results = crowd(random, ["car", "pedestrian", "trailer", "car", "other person", "bus"])

    def save(path, rows, crowds):
        frames = [{"name": f"v-{index}.jpg", "videoName": "v", "index": index, "labels": []} for index in range(12)]
        for frame, number, kind, x, y, width, height in rows:
            box = {"x1": float(x), "y1": float(y), "x2": float(x + width), "y2": float(y + height)}
            label = {"id": f"{number:08d}", "category": kind, "box2d": box}
            frames[frame]["labels"].append(label | {"attributes": {"Crowd": bool(random.random() < crowds)}})
        path.parent.mkdir()
        path.write_text(json.dumps(frames))

    save(tmp_path / "data/v.json", truth, 0.1)
    save(tmp_path / "given/v.json", [(f, i, c.replace("trailer", "car"), *box) for f, i, c, *box in results], 0)
    (sequence,) = open_data(tmp_path / "data")
    tracks = read_tracks(tmp_path / "given", sequence)
    write_tracks(tmp_path / "ours" / sequence.file_name, sequence, tracks)
    theirs = stock("BDD100K", tmp_path / "data", tmp_path / "ours", "v")
    assert_same(score_sequence(sequence, tracks), theirs)

    rows = {row["class"]: row for row in mottrack.score(tmp_path / "data", tmp_path / "given")}
    pooled = {cls: METRICS[0].combine_sequences({"v": fields}) for cls, fields in theirs.items()}
    assert rows["class-averaged"]["HOTA"] == pytest.approx(100 * np.mean([one["HOTA"] for one in pooled.values()]))
    assert rows["detection-averaged"]["HOTA"] == pytest.approx(
        100 * METRICS[0].combine_classes_det_averaged(pooled)["HOTA"].mean()
    )


def track_masks(sequence, detections, folder):
    """Through a detection file, a tracker and a result file. Returns the counts from memory and from that file."""
    write_detections(folder / "detections" / sequence.file_name, sequence, detections)
    detections = read_detections(folder / "detections", sequence)
    tracker = mottrack.create_tracker("bytetrack", fps=sequence.fps)
    tracks = with_masks(track_sequence(tracker, detections), detections)
    write_tracks(folder / "ours" / sequence.file_name, sequence, tracks)
    return [
        score_sequence(sequence, one) for one in (as_written(sequence, tracks), read_tracks(folder / "ours", sequence))
    ]


def degraded(truth, random):
    """The labelled masks, ignore regions too, moved a little so that they overlap, with some lost and no ids."""
    truth = truth.select(random.random(len(truth)) < 0.9)
    moved = (
        np.roll(decode_mask(mask).T, random.integers(-3, 4, 2) @ (mask["size"][0], 1)).T
        for mask in truth.extra["masks"]
    )
    masks = np.concatenate([encode_masks([mask]) for mask in moved])
    scores, labels = random.uniform(0.7, 1, len(truth)), np.minimum(truth.labels, 2)
    return BoxTable.from_rows(truth.length, truth.frames, mask_boxes(masks), scores, labels, masks=masks)


@pytest.mark.parametrize("kitti", [False, True])
def test_mots(tmp_path, kitti):
    rows = []
    for frame in range(20):
        owners = np.zeros((40, 90), int)
        owners[:, 70:] = 10000
        for number, x in ((2001, 2 * frame), (2002, 60 - 2 * frame), (1001 if kitti else 2003, 30)):
            owners[number % 7 : number % 7 + 28, x : x + 18] = number
        for number in np.unique(owners[owners > 0]):
            text = rle.encode(np.asfortranarray(owners == number, np.uint8))["counts"].decode()
            rows.append((frame + (not kitti), number, number // 1000, 40, 90, text))
    write(tmp_path / ("data/label_02/0000.txt" if kitti else "data/0000/gt/gt.txt"), rows, " ")
    (sequence,) = open_data(tmp_path / "data")
    assert (sequence.protocol, sequence.length) == ("kitti-mots" if kitti else "mots20", 20)
    counts = track_masks(sequence, degraded(sequence.truth(), np.random.default_rng(0)), tmp_path)
    if kitti:
        theirs = stock("KittiMOTS", tmp_path / "data", tmp_path / "ours", "0000", SEQ_INFO={"0000": 20})
    else:
        theirs = stock_mot(sequence, tmp_path / "ours", "MOTS", "MOTSChallenge")
    assert theirs["pedestrian"]["CLR_TP"] > 10
    for ours in counts:
        assert_same(ours, theirs)


def test_mots20_with_degraded_masks(shared, tmp_path):
    (sequence,) = open_data(shared / "data/MOTS20/train")
    counts = track_masks(sequence, degraded(sequence.truth(), np.random.default_rng(0)), tmp_path)
    theirs = stock_mot(sequence, tmp_path / "ours", "MOTS", "MOTSChallenge")
    assert 0.3 < theirs["pedestrian"]["sMOTA"] < 0.9
    for ours in counts:
        assert_same(ours, theirs)
    assert metrics.summary(counts[0]["pedestrian"], masks=True)["sMOTSA"] == pytest.approx(
        100 * theirs["pedestrian"]["sMOTA"]
    )


@pytest.mark.parametrize(
    ("folder", "detections", "benchmark"),
    [
        ("MOT17/train/MOT17-09-FRCNN", "MOT17-yolox", "MOT17"),
        ("MOT20/train/MOT20-01", None, "MOT20"),
        ("DanceTrack/val/dancetrack0043", "DanceTrack-yolox", "MOT17"),
    ],
)
def test_our_result_files_on_real_data(shared, tmp_path, folder, detections, benchmark):
    (sequence,) = open_data(shared / "data" / folder)
    boxes = read_detections(shared / "data/detections" / detections, sequence) if detections else sequence.public()
    tracks = track_sequence(mottrack.create_tracker("bytetrack", fps=sequence.fps), boxes)
    write_tracks(tmp_path / "ours" / sequence.file_name, sequence, tracks)
    theirs = stock_mot(sequence, tmp_path / "ours", benchmark)
    assert_same(score_sequence(sequence, as_written(sequence, tracks)), theirs)
    assert_same(score_sequence(sequence, as_written(sequence, tracks), fast=True), theirs)


@pytest.mark.parametrize(
    ("data", "results", "digits", "expected"),
    [
        ("MOT15/train", "MOT15-devkit", 4, {"pedestrian": (48.0307, 72.3704, 64.8291, 51, 499, 1294)}),
        ("MOT15/train/TUD-Campus", "MOT15-devkit", 4, {"pedestrian": (39.1397, 52.6462, 55.7659, 7, 13, 150)}),
        (
            "KITTI/training",
            "KITTI-CIWT",
            3,
            {"car": (66.306, 76.327, 83.1, 110, 1795, 3793), "pedestrian": (44.967, 45.891, 62.431, 149, 2642, 3220)},
        ),
    ],
)
def test_known_scores(shared, data, results, digits, expected):
    board = mottrack.score(shared / "data" / data, shared / "data/results" / results)
    keys = ("HOTA", "MOTA", "IDF1", "IDSW", "FP", "FN")
    assert {row["class"]: tuple(round(row[key], digits) for key in keys) for row in board} == expected


def episodes(tmp_path, seed=0, grid=5.5):
    """Six scenes in a row with ids of their own. One has no results."""
    random, truth, results = np.random.default_rng(seed), [], []
    for index in range(6):
        true, predicted = crowd(random, [1], grid=grid)
        truth += [(f + 1 + 12 * index, i + 100 * index, *box, 1, 1, 1) for f, i, _, *box in true]
        results += [(f + 1 + 12 * index, i + 100 * index, *box, 1) for f, i, _, *box in predicted if index != 2]
    write(tmp_path / "data/s/gt/gt.txt", truth)
    write(tmp_path / "ours/s.txt", results)
    (sequence,) = open_data(tmp_path / "data", protocol="mot17", length=80)
    return sequence, read_tracks(tmp_path / "ours", sequence), stock_mot(sequence, tmp_path / "ours", "MOT17")


@pytest.mark.parametrize("seed", range(8))
def test_folding_changes_nothing_even_with_ties(tmp_path, seed):
    sequence, tracks, theirs = episodes(tmp_path, seed, grid=5)
    overlaps = prepare(sequence, tracks)["pedestrian"]
    assert np.diff(arrangements.folded(overlaps).truth.offsets).max() > np.diff(overlaps.truth.offsets).max()
    assert_same(score_sequence(sequence, tracks), theirs)


def test_parts_and_blocks_change_nothing(tmp_path, monkeypatch):
    sequence, tracks, theirs = episodes(tmp_path)
    monkeypatch.setattr(arrangements, "PART_IDS", 5)
    monkeypatch.setattr(arrangements, "BLOCK_CELLS", 200)
    monkeypatch.setattr(metrics, "MAX_TABLE_BYTES", 200_000)  # enough for a part, and not for the whole
    assert_same(score_sequence(sequence, tracks), theirs)


def test_too_many_ids_are_counted_by_the_compiled_matcher(tmp_path, monkeypatch):
    sequence, tracks, theirs = episodes(tmp_path)

    def counted_by(counts):
        return metrics.class_rows(sequence.rules, {"s": counts})[0]["counted_by"]

    assert counted_by(score_sequence(sequence, tracks)) == "TrackEval"
    monkeypatch.setattr(metrics, "MAX_TABLE_BYTES", 200_000)
    counts = score_sequence(sequence, replace(tracks, ids=tracks.ids + 10**15))
    assert_same(counts, theirs)
    assert counted_by(counts) == "compiled matcher"


@pytest.mark.parametrize("seed", range(6))
def test_tao(tmp_path, seed):
    random = np.random.default_rng(seed)
    categories = [{"id": label, "name": f"c{label}"} for label in (1, 2, 3, 4)]
    categories[0]["merged"] = [{"id": 9, "name": "c9"}]
    document, results = {"categories": categories, "videos": [], "images": [], "annotations": [], "tracks": []}, []

    def record(video, frame, number, label, *box):
        ids = {"video_id": video, "image_id": 100 * video + frame, "track_id": int(100 * video + number)}
        return ids | {"category_id": label, "bbox": list(map(float, box)), "score": 1.0}

    for video, (present, absent, incomplete) in enumerate([([1, 9, 2], [3], [2]), ([3, 4, 4], [], [])]):
        listed = {"neg_category_ids": absent, "not_exhaustive_category_ids": incomplete}
        document["videos"].append({"id": video, "name": f"v{video}"} | listed)
        document["images"] += [{"id": 100 * video + f, "video_id": video, "frame_index": 30 * f} for f in range(12)]
        truth, predicted = crowd(random, present)
        document["annotations"] += [record(video, *one) for one in truth if one[0] != 5]
        for frame, number, label, *box in predicted:
            results.append(record(video, frame, number, label if number % 5 else int(1 + number // 5 % 4), *box))
    for path, content in (("data/labels.json", document), ("ours/results.json", results)):
        write(tmp_path / path, [[json.dumps(content)]])
    for sequence in open_data(tmp_path / "data"):
        ours = score_sequence(sequence, read_tracks(tmp_path / "ours/results.json", sequence))
        theirs = stock("TAO", tmp_path / "data", tmp_path / "ours", sequence.name)
        assert not any(fields["CLR_FP"] + fields["CLR_FN"] for cls, fields in theirs.items() if cls not in ours)
        for fields in theirs.values():  # TrackEval counts the frames that it leaves out
            del fields["CLR_Frames"], fields["FP_per_frame"]
        assert_same(ours, {cls: theirs[cls] for cls in ours})
        assert sum(fields["CLR_FP"] for fields in ours.values()) > 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fast", [False, True])
def test_points_by_distance(seed, fast):
    random = np.random.default_rng(seed)
    frames, ids = np.divmod(np.arange(20 * 6), 6)
    points = random.uniform(0, 20, (6, 2))[ids] + frames[:, None] * random.normal(0, 0.5, (6, 2))[ids]
    found = points + random.normal(0, 1, points.shape)
    truth = BoxTable.from_rows(20, frames, np.tile(points, 2), ids=ids)
    tracks = BoxTable.from_rows(20, frames, np.hstack([found - 3, found + 3]), ids=ids + 6 * (frames > 9))
    similarity = trackeval.datasets.MotChallenge2DBox._calculate_euclidean_similarity
    data = {
        "num_timesteps": 20, "num_gt_ids": 6, "num_tracker_ids": 12, "num_gt_dets": 120, "num_tracker_dets": 120,
        "gt_ids": list(ids.reshape(20, 6)), "tracker_ids": list(tracks.ids.reshape(20, 6)),
        "similarity_scores": [similarity(points[frames == f], found[frames == f], 3.0) for f in range(20)],
    }  # fmt: skip
    theirs = {field: value for metric in METRICS for field, value in metric.eval_sequence(data).items()}
    sequence = Sequence("points", 20, truth_source=truth, rules=replace(PLAIN, match_distance=1.5))
    assert 0 < theirs["CLR_FP"] < 80
    assert_same(score_sequence(sequence, tracks, fast=fast), {"object": theirs})
