"""`create_pipeline` against `compare` and `track`, on a synthetic clip with a panning camera and a cut."""

import csv
import gc
import json
import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mottrack
from mottrack.cli.main import main
from mottrack.data.opencv import load_cv2
from mottrack.data.reading import read_detections, read_tracks

cv2 = load_cv2()
FRAMES, CUT = 40, 24
SCORES = np.array([0.9, 0.8, 0.85])
PLUGIN = """
import numpy as np
from mottrack import Detections, Entry, Tracked, hookimpl

class ByRow:
    accepts = ("warp",)

    def __init__(self):
        self.calls = 0

    def update(self, boxes, scores, labels=None, embeddings=None, warp=None):
        self.calls += 1
        return Tracked(np.arange(len(boxes)) + 1, boxes, np.arange(len(boxes)))

class Red:
    class_names = {0: "=red, bright"}
    calls = 0

    def detect(self, frames):
        self.calls += len(frames)
        found = [np.argwhere((frame.image == (255, 0, 0)).all(axis=2))[:, ::-1] for frame in frames]
        return [Detections([[*xy.min(0), *xy.max(0) + 1]], [0.9], [0]) for xy in found]

@hookimpl
def mottrack_trackers():
    yield Entry("byrow", ByRow)

@hookimpl
def mottrack_detectors():
    yield Entry("red", Red)
"""


def boxes_at(frame):
    return np.array([[20.0, 20, 44, 70], [100, 60, 124, 110], [180, 110, 204, 160]]) + np.tile([2 * frame, 0], 2)


def picture(frame):
    noise = np.random.default_rng(frame >= CUT).integers(20, 200, (18, 48, 3), np.uint8)
    image = cv2.resize(noise, (480, 180), interpolation=cv2.INTER_CUBIC)[:, 3 * frame :][:, :320].copy()
    for (left, top, right, bottom), colour in zip(boxes_at(frame).astype(int), 255 * np.eye(3), strict=True):
        image[top:bottom, left:right] = colour
    return image


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "clip"
    for name in ("img1", "det"):
        (folder / name).mkdir(parents=True)
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nname=clip\nframeRate=10\nseqLength={FRAMES}\n")
    rows = []
    for frame in range(FRAMES):
        cv2.imwrite(str(folder / "img1" / f"{frame + 1:06}.png"), picture(frame)[..., ::-1])
        rows += [f"{frame + 1},-1,{x},{y},24,50,{s}\n" for (x, y, _, _), s in zip(boxes_at(frame), SCORES, strict=True)]
    (folder / "det" / "det.txt").write_text("".join(rows))
    return folder


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plugin.py").write_text(PLUGIN)
    return tmp_path


def steps(pipeline, frames=range(FRAMES)):
    return [pipeline.step(picture(frame), boxes_at(frame), SCORES) for frame in frames]


def assert_same(tracked, table):
    assert [one.ids.tolist() for one in tracked] == [table.ids[table.rows(f)].tolist() for f in range(table.length)]
    np.testing.assert_allclose(np.concatenate([one.boxes for one in tracked]), table.boxes, atol=2e-3)


@pytest.mark.parametrize("tracker", ["auto", "botsort", "deepsort", "bytetrack", "byrow"])
def test_a_row_gives_the_same_tracks_in_compare_track_and_a_pipeline_pickled_halfway(clip, folder, tracker):
    given = {"plugins": ["plugin.py"]}
    (row,) = mottrack.compare(clip, trackers=tracker, embedders="histogram", controls=False, out="run", jobs=0, **given)
    (sequence,) = mottrack.open_data(clip)
    compared = read_tracks(folder / "run" / row.tracks, sequence)
    before, after = (set(compared.ids[part]) for part in (compared.frames < CUT, compared.frames >= CUT))
    assert len(before) == len(after) == 3
    assert bool(before & after) == (row.camera is None) == (tracker in ("deepsort", "bytetrack"))

    pipeline = mottrack.create_pipeline(row, **given)
    first = steps(pipeline, range(15))
    pipeline = pickle.loads(pickle.dumps(pipeline))
    assert_same(first + steps(pipeline, range(15, FRAMES)), compared)
    pipeline.reset()
    assert_same(steps(pipeline), compared)
    mottrack.track(clip, tracker=tracker, embedder="histogram", **given)
    tracked = read_tracks("tracks.txt", sequence)
    np.testing.assert_array_equal(tracked.ids, compared.ids)
    np.testing.assert_allclose(tracked.boxes, compared.boxes, atol=2e-3)


def test_no_id_crosses_a_cut_under_a_stride_or_by_post_processing(clip, folder):
    board = mottrack.compare(clip, trackers="botsort", posts="link+interpolate", strides=[1, 5], out="run", jobs=0)
    assert len(board.rows) == 4
    for row in board:
        frames, ids = np.loadtxt(folder / "run" / row.tracks / "clip.txt", delimiter=",")[:, :2].T
        is_before = (frames - 1) * row.stride < CUT
        assert is_before.any() and not is_before.all() and not set(ids[is_before]) & set(ids[~is_before])


def test_a_post_sees_one_shot_at_a_time_and_its_ids_stay_apart(clip):
    def renumber(tracks, context):
        matched = tracks.extra["rows"] >= 0
        assert tracks.length == len(context.warps) in (CUT, FRAMES - CUT)
        np.testing.assert_allclose(
            context.detections.boxes[tracks.extra["rows"][matched]], tracks.boxes[matched], atol=5
        )
        return replace(tracks, ids=np.unique(tracks.ids, return_inverse=True)[1] + 1)

    board = mottrack.compare(clip, trackers="botsort", posts={"renumber": renumber}, out="run", jobs=0)
    (row,) = (row for row in board if row.post)
    assert not row.error and len(set(np.loadtxt(Path("run", row.tracks, "clip.txt"), delimiter=",")[:, 1])) == 6


def test_a_pipeline_from_a_plugin_file_unpickles_in_another_process(folder):
    pipeline = mottrack.create_pipeline("byrow", detector="red", plugins="plugin.py")
    pipeline.step(picture(0))
    code = "import pickle, sys; p, image = pickle.load(sys.stdin.buffer); print(p.step(image).boxes, p.tracker.calls)"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps((pipeline, picture(1))), capture_output=True)
    assert done.stdout.decode().split() == ["[[22.", "20.", "46.", "70.]]", "2"], done.stderr


def test_threads_share_a_network_and_so_do_their_pickles():
    embedder = mottrack.create_embedder("histogram")
    pipelines = [mottrack.create_pipeline("deepsort", embedder=embedder) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(steps, pipelines))
    alone = steps(mottrack.create_pipeline("deepsort", embedder="histogram"))
    for result in results:
        np.testing.assert_array_equal(*(np.concatenate([one.boxes for one in run]) for run in (result, alone)))
    first, second, _ = pickle.loads(pickle.dumps(pipelines))
    assert first.readers.embedder is second.readers.embedder is not embedder


def test_a_pipeline_shared_between_threads_says_so():
    pipeline = mottrack.create_pipeline("byrow", detector="red", plugins="plugin.py")
    model, inside, leave = pipeline.readers.detector.model, threading.Event(), threading.Event()
    detect = model.detect
    model.detect = lambda frames: (inside.set(), leave.wait(30), detect(frames))[-1]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(pipeline.step, picture(0))
        inside.wait(30)
        try:
            with pytest.raises(mottrack.MottrackError, match="Two threads"):
                pipeline.step(picture(1))
        finally:
            leave.set()
        assert running.result().ids.tolist() == [1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((picture(9),), "Pass this frame's boxes"),
        ((picture(9) / 255, boxes_at(9)), "uint8 RGB"),
        ((picture(9), boxes_at(9)[:, ::-1]), "swapped corners"),
        ((picture(9), boxes_at(9), [0.5]), "scores"),
        ((picture(9), boxes_at(9), [0.5, np.nan, 1]), "row 1"),
        ((picture(9), boxes_at(9), SCORES, None, 0.1), "never decreases"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(arguments, message):
    pipelines = [mottrack.create_pipeline("botsort") for _ in range(2)]
    for pipeline in pipelines:
        pipeline.step(picture(0), boxes_at(0), SCORES, time=1.0)
    with pytest.raises(mottrack.MottrackError, match=message):
        pipelines[0].step(*arguments)
    np.testing.assert_array_equal(*(steps(pipeline, [1])[0].boxes for pipeline in pipelines))


def test_a_row_under_a_name_of_the_users_runs_the_spec_behind_it(clip):
    (row,) = mottrack.compare(clip, trackers={"ByteTrack": "bytetrack:high_score=0.95"}, camera="none", jobs=0)
    assert not len(steps(mottrack.create_pipeline(row), range(3))[-1].ids)


def test_a_row_brings_its_tuned_options_and_an_offline_one_is_refused():
    row = mottrack.Row(tracker="byrow", tuned={"spec": "bytetrack:high_score=0.95"})
    assert not len(steps(mottrack.create_pipeline(row), range(3))[-1].ids)
    with pytest.raises(mottrack.MottrackError, match="whole video"):
        mottrack.create_pipeline({"tracker": "auto", "post": "link"})


@pytest.mark.parametrize("tracker", ["auto", "botsort", "byrow"])
def test_tracks_are_carried_through_the_frames_that_the_detector_skips(tracker):
    pipeline = mottrack.create_pipeline(tracker, detector="red", detect_every=3, plugins="plugin.py")
    tracked = [pipeline.step(picture(frame)) for frame in range(2, FRAMES)]
    assert pipeline.readers.detector.model.calls == 13
    for frame, one in zip(range(14, CUT), tracked[12:], strict=False):
        assert one.ids.tolist() == [1] and one.rows.tolist() == [-1 if (frame - 2) % 3 else 0]
        np.testing.assert_allclose(one.boxes[0], boxes_at(frame)[0], atol=2.5)
    assert not len(tracked[CUT - 2].ids) and tracked[-1].ids.tolist() == [2]


def test_memory_is_level():
    pipeline, image = mottrack.create_pipeline("botsort", embedder="histogram"), picture(0)[:48, :64]

    def traced_after(frames):
        for frame in frames:  # every object leaves, and a new one comes
            pipeline.step(image, (boxes_at(0) + 70 * (frame // 10 % 50)) / 4, SCORES)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    traced_after(range(200))
    tracemalloc.start()
    try:
        assert abs(traced_after(range(200, 400)) - traced_after(range(400, 900))) < 30_000  # numpy's caches fill
    finally:
        tracemalloc.stop()


def test_predicted_boxes_are_marked_and_read_like_any_other(clip, folder):
    from trackeval.datasets import MotChallenge2DBox

    mottrack.track(clip, tracker="bytetrack", detect_every=2)
    rows = np.loadtxt("tracks.txt", delimiter=",")
    assert rows[:, 9].tolist() == np.where(rows[:, 0] % 2, -1, 0).tolist()
    np.testing.assert_array_equal(read_tracks("tracks.txt", mottrack.open_data(clip)[0]).ids, rows[:, 1])
    assert sum(map(len, MotChallenge2DBox._load_simple_text_file("tracks.txt")[0].values())) == len(rows)


def test_csv_and_json_lines_name_the_classes(clip):
    command = ["track", str(clip / "img1"), "--plugin", "plugin.py", "--detector", "red", "--tracker", "byrow"]
    command += ["--fps", "10", "--detect-every", "2", "--out"]
    printed = CliRunner().invoke(main, [*command, "-"], catch_exceptions=False).stdout
    frames = [json.loads(line) for line in printed.splitlines()]
    track = {"id": 1, "box": [24, 20, 48, 70], "score": 0.9, "class": "=red, bright", "predicted": False}
    assert len(frames) == FRAMES and frames[2] == {"format": 1, "frame": 3, "time": 0.2, "tracks": [track]}
    CliRunner().invoke(main, [*command, "tracks.csv"], catch_exceptions=False)
    with Path("tracks.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [rows[3][key] for key in ("frame", "class", "predicted", "time")] == ["4", "'=red, bright", "1", "0.300"]


@pytest.mark.parametrize("form", ["source", "option"])
def test_detections_alone_are_tracked(clip, folder, form):
    (folder / "found.txt").write_text((clip / "det" / "det.txt").read_text())
    given = {"source": "found.txt"} if form == "source" else {"detections": "found.txt"}
    summary = mottrack.track(**given, tracker="botsort")
    assert (summary.frames, summary.highest_id) == (FRAMES, 3)
    for more in ({"video": "out.mp4"}, {"tracker": "deepsort", "embedder": "histogram"}):
        with pytest.raises(mottrack.MottrackError, match="pictures"):
            mottrack.track(**given, **more)


def test_a_predicted_box_is_drawn_as_corners():
    image = np.zeros((200, 300, 3), np.uint8)
    tracked = mottrack.Tracked(np.array([1, 2]), np.array([[20, 40, 100, 160], [150, 40, 230, 160]]), np.array([0, -1]))
    drawn = mottrack.draw_tracks(image, tracked).any(axis=2)
    assert not image.any() and drawn[100, 20] and drawn[155, 150] and not drawn[100, 150]


def test_supervision_both_ways_keeps_masks_and_data():
    sv = pytest.importorskip("supervision")
    masks = np.zeros((3, 180, 320), bool)
    masks[range(3), range(3), :9] = True
    pipeline = mottrack.create_pipeline("bytetrack")
    data = {"class_name": np.array(["a", "b", "a"]), "note": ["x", "y", "z"], "depth": np.array([1.0, 2, 3])}
    found = sv.Detections(boxes_at(0), masks, SCORES, np.array([0, 1, 0]), data=data)
    pipeline.step(picture(0), found)
    found = found[np.array([2, 0, 1])]
    tracked = pipeline.step(picture(0), found)
    result = mottrack.to_supervision(tracked, found)
    by_id = result[np.argsort(result.tracker_id)]
    order = np.argsort([by_id.data["note"].index(note) for note in "xyz"])
    np.testing.assert_array_equal(by_id.mask, masks[order])
    np.testing.assert_allclose(by_id.xyxy, boxes_at(0)[order], atol=1e-6)
    np.testing.assert_array_equal(mottrack.to_supervision(tracked, pipeline.detections).mask, result.mask)
    lost = mottrack.to_supervision(tracked._replace(rows=np.full(3, -1)), found)
    assert lost.data["predicted"].all() and not lost.mask.any() and sorted(lost.data["class_name"]) == ["a", "a", "b"]
    assert sv.MaskAnnotator().annotate(np.zeros((180, 320, 3), np.uint8), result).any()
    assert not len(mottrack.to_supervision(pipeline.step(picture(0), empty := sv.Detections.empty()), empty))


def test_the_example_counts_a_crossing(clip):
    pytest.importorskip("supervision")
    command = [sys.executable, Path(__file__).parents[2] / "examples/count_people.py", clip / "img1", "red"]
    printed = subprocess.check_output([*command, "55", "0", "55", "180", "--plugin", "plugin.py"], text=True)
    assert printed.strip() in ("1 in, 0 out", "0 in, 1 out")


@pytest.mark.parametrize("tracker", ["auto", "botsort", "deepsort"])
def test_on_real_footage_a_pipeline_gives_the_ids_of_its_row(shared, folder, tracker):
    data = shared / "data/MOT15/train/TUD-Campus"
    options = {"detections": shared / "data/detections/MOT15-frcnn", "controls": False, "out": "run", "jobs": 0}
    (row,) = mottrack.compare(data, trackers=tracker, embedders="histogram", **options)
    (sequence,) = mottrack.open_data(data)
    found, pipeline = read_detections(options["detections"], sequence), mottrack.create_pipeline(row)
    at = map(found.rows, range(sequence.length))
    tracked = [
        pipeline.step(image, found.boxes[rows], found.scores[rows])
        for image, rows in zip(sequence.pictures, at, strict=True)
    ]
    assert_same(tracked, read_tracks(folder / "run" / row.tracks, sequence))
