"""Each adapter against its library, called directly. A library that is not installed is skipped."""

import os
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import pytest

import mottrack
from mottrack.api import InputError, PluginError, Registry
from mottrack.engine.protocol import inputs_of, needs_of
from mottrack.engine.sequence import track_sequence
from mottrack_plugins.peers import boxmot, roboflow, ultralytics

DEMO = "demo:sequences=1,frames=30"
MODULES = {"roboflow": "trackers", "boxmot": "boxmot", "ultralytics": "ultralytics"}
TRACKERS = {"roboflow": roboflow.CLASSES, "boxmot": boxmot.CLASSES, "ultralytics": ultralytics.CLASSES}


def create(spec, **options):
    module = MODULES[spec.partition(":")[0]]
    if not find_spec(module):
        pytest.skip(f"{module} is not installed")
    return mottrack.create_tracker(spec, **options)


@pytest.fixture(autouse=True)
def private_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))


@pytest.fixture(scope="module")
def scene():
    (sequence,) = mottrack.open_data(DEMO)
    table = sequence.public()
    table = table.select(table.frames != 7)  # an empty frame
    vectors = np.random.default_rng(0).normal(1, 1, (len(table), 8)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return sequence, table, vectors, list(sequence.pictures.read(range(sequence.length)))


def roboflow_step(name, fps, **options):
    import supervision
    import trackers

    tracker = getattr(trackers, name)(frame_rate=fps, **options)

    def step(table, vectors, bgr):
        found = tracker.update(supervision.Detections(table[:, :4], confidence=table[:, 4]), bgr)
        return np.column_stack([found.tracker_id, found.xyxy])[found.tracker_id >= 0] if len(found) else []

    return step


def boxmot_step(name, fps, **options):
    import boxmot
    import torch
    from boxmot.structures import Boxes, Detections

    tracker = getattr(boxmot, name)(frame_rate=round(fps), **options)

    def step(table, vectors, bgr):
        if vectors is None:
            return tracker.update(table, bgr)[:, [4, 0, 1, 2, 3]]
        corners, scores = (torch.tensor(part, dtype=torch.float32) for part in (table[:, :4], table[:, 4]))
        classes = torch.tensor(table[:, 5]).long()
        found = tracker.update(Detections(Boxes(corners), scores, classes, "a", embeddings=torch.tensor(vectors)), bgr)
        return np.column_stack([found.track_ids.numpy(), found.geometry.values.numpy()])

    return step


def ultralytics_step(name, fps, file, **options):
    from ultralytics import trackers
    from ultralytics.engine.results import Boxes
    from ultralytics.utils import YAML, IterableSimpleNamespace
    from ultralytics.utils.checks import check_yaml

    tracker = getattr(trackers, name)(IterableSimpleNamespace(**YAML.load(check_yaml(file)) | options))

    def step(table, vectors, bgr):
        found = tracker.update(Boxes(table.astype(np.float32), (480, 640)), bgr, vectors)
        return found.reshape(-1, 8)[:, [4, 0, 1, 2, 3]]

    return step


def called_directly(step, table, vectors=None, images=None):
    """Rows of frame, id and corners."""
    rows, columns = [], np.column_stack([table.boxes, table.scores, table.labels])
    for frame in range(table.length):
        at, bgr = table.rows(frame), images and images[frame][..., ::-1].copy()
        rows += [(frame, *row) for row in step(columns[at], None if vectors is None else vectors[at], bgr)]
    return np.array(sorted(rows))


def assert_same(tracks, expected, pixels=1e-9):
    found = np.array(sorted(map(tuple, np.column_stack([tracks.frames, tracks.ids, tracks.boxes]))))
    assert len(found) > 30
    np.testing.assert_array_equal(found[:, :2], expected[:, :2])
    np.testing.assert_allclose(found[:, 2:], expected[:, 2:], atol=pixels, rtol=0)


@pytest.mark.parametrize(
    ("spec", "direct", "name", "options"),
    [
        ("roboflow:tracker=bytetrack", roboflow_step, "ByteTrackTracker", {}),
        ("roboflow:tracker=ocsort,delta_t=1,lost_track_buffer=2", roboflow_step, "OCSORTTracker",
         {"delta_t": 1, "lost_track_buffer": 2}),
        ("roboflow:tracker=botsort", roboflow_step, "BoTSORTTracker", {}),
        ("boxmot:tracker=bytetrack,track_thresh=0.7", boxmot_step, "ByteTrack", {"track_thresh": 0.7}),
        ("boxmot:tracker=botsort", boxmot_step, "BotSort", {}),
        ("ultralytics:tracker=bytetrack", ultralytics_step, "BYTETracker", {"file": "bytetrack.yaml"}),
        ("ultralytics:tracker=botsort", ultralytics_step, "BOTSORT", {"file": "botsort.yaml", "with_reid": True}),
    ],
)  # fmt: skip
def test_it_equals_the_library_called_directly(spec, direct, name, options, scene):
    sequence, table, vectors, images = scene
    tracker = create(spec, fps=sequence.fps)
    assert ("image" in inputs_of(tracker)) == ("botsort" in spec)
    vectors, images = vectors if "embeddings" in inputs_of(tracker) else None, images if "botsort" in spec else None
    tracks = track_sequence(tracker, table, embeddings=vectors, images=images)
    assert_same(tracks, called_directly(direct(name, sequence.fps, **options), table, vectors, images))


def test_a_row_of_a_comparison_equals_the_library_called_directly(tmp_path):
    create("roboflow")
    (sequence,) = mottrack.open_data(DEMO)
    board = mottrack.compare(DEMO, trackers=["roboflow:tracker=bytetrack"], out=tmp_path / "run", jobs=1)
    written = np.loadtxt(tmp_path / "run" / board.rows[0].tracks / sequence.file_name, delimiter=",")
    expected = called_directly(roboflow_step("ByteTrackTracker", sequence.fps), sequence.public())
    np.testing.assert_array_equal(sorted(map(tuple, written[:, :2] - [1, 0])), expected[:, :2])
    (record,) = (one for one in board.run["components"] if one["kind"] == "tracker")
    assert record["imports"]["trackers"] == version("trackers")


def test_a_row_that_ran_without_pictures_is_marked():
    create("roboflow")
    (sequence,) = mottrack.open_data(DEMO)
    for data, without in ((sequence, None), (replace(sequence, pictures=None), ["image"])):
        assert mottrack.compare([data], trackers=["roboflow:tracker=botsort"], jobs=1)[0].ran_without == without


@pytest.mark.parametrize("spec", [f"{library}:tracker={name}" for library in TRACKERS for name in TRACKERS[library]])
@pytest.mark.parametrize("offered", ["needed", "all"])
def test_each_box_names_its_detection(spec, offered, scene):
    _, table, vectors, images = scene
    tracker = create(spec)
    given = needs_of(tracker) if offered == "needed" else inputs_of(tracker)
    boxes = table.boxes.copy()
    boxes[table.offsets[:5], 3] = boxes[table.offsets[:5], 1]  # no height, and the rows after them must not shift
    table = replace(table, boxes=boxes)
    vectors, images = vectors if "embeddings" in given else None, images[:12] if "image" in given else None
    tracks = track_sequence(tracker, table, embeddings=vectors, images=images)
    rows = tracks.extra["rows"]
    early = (rows >= 0) & (tracks.frames < 5)
    assert early.sum() > 5
    assert np.median(np.abs(tracks.boxes - table.boxes[rows])[early].max(axis=1)) < 5


@pytest.mark.parametrize("library", MODULES)
def test_two_trackers_at_once_keep_their_ids_apart(library):
    boxes = np.array([[100.0 * place, 0, 100 * place + 30, 60] for place in range(3)])
    first = create(library)
    for _ in range(4):
        first.update(boxes[:2], [0.9] * 2)
    second = create(library)
    second.update(boxes[:0], [])
    for _ in range(4):
        tracked = first.update(boxes, [0.9] * 3)
    assert len(set(tracked.ids.tolist())) == 3


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("roboflow:lost_track_bufer=3", "no option 'lost_track_bufer'.*lost_track_buffer"),
        ("roboflow:lost_track_buffer=long", "expected a whole number"),
        ("roboflow:iou=GIou", "GIoU"),
        ("roboflow:tracker=mcbyte,enable_mask_manager=true", "downloads"),
        ("boxmot:tracker=botsort,reid_weights=osnet.pt", "--embedder"),
        ("ultralytics:tracker=botsort,model=yolo26n-cls.pt", "--embedder"),
    ],
)
def test_bad_options_are_refused_by_name(spec, message):
    with pytest.raises(InputError, match=message):
        create(spec)


@pytest.mark.parametrize(
    "spec", ["boxmot:tracker=botsort,use_embeddings=true", "ultralytics:tracker=botsort,with_reid=true"]
)
def test_re_id_that_was_asked_for_is_never_dropped(spec):
    tracker = create(spec)
    assert "embeddings" in needs_of(tracker)
    with pytest.raises(InputError, match="embeddings"):
        tracker.update([[0, 0, 10, 20]], [0.9])


@pytest.mark.parametrize("library", MODULES)
def test_a_missing_library_is_named_with_the_command(library, monkeypatch):
    monkeypatch.setitem(sys.modules, MODULES[library], None)
    with pytest.raises(PluginError, match=rf"pip install .*\[{library}\]"):
        mottrack.create_tracker(library, registry=Registry())


WATCHED = """
import sys
attempts = []

def watch(event, arguments):
    installs = event in ("subprocess.Popen", "os.system") and "install" in str(arguments[:2])
    if installs or event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        attempts.append((event, arguments))
        raise OSError("refused by the test")

sys.addaudithook(watch)
import mottrack, numpy, PIL.Image
original = PIL.Image.open
for spec in sys.argv[1:]:
    picture = numpy.random.default_rng(0).integers(0, 256, (64, 64, 3), numpy.uint8)
    mottrack.create_tracker(spec).update([[0, 0, 10, 20]], [0.9], embeddings=numpy.eye(1, 4), image=picture)
assert PIL.Image.open is original and not attempts, attempts
"""


def test_nothing_is_sent_installed_or_printed(tmp_path):
    specs = [f"{library}:tracker=botsort" for library, module in MODULES.items() if find_spec(module)]
    if not specs:
        pytest.skip("none of the libraries is installed")
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "MOTTRACK_CACHE") if name in os.environ}
    command, environment = [sys.executable, "-c", WATCHED, *specs], kept | {"HOME": str(tmp_path)}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr
