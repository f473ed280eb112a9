"""`mottrack track` and `mottrack detect` on synthetic clips of one bright square."""

import resource
import signal
import tracemalloc
from fractions import Fraction

import av
import click
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import mottrack
from mottrack.cli.main import COMMANDS, main
from mottrack.data.opencv import load_cv2
from mottrack.data.video_writer import VideoWriter

FRAMES = 40
PLUGIN = """
import numpy as np
from mottrack import Detections, Entry, hookimpl

class Bright:
    class_names = {0: "square"}
    batch_size = 4

    def detect(self, frames):
        with open(__file__ + ".calls", "a") as calls:
            calls.write("." * len(frames))
        found = [np.argwhere(frame.image.max(axis=2) > 128)[:, ::-1] for frame in frames]
        return [Detections([[*xy.min(0), *xy.max(0) + 1]], [0.9], [0]) for xy in found]

@hookimpl
def mottrack_detectors():
    yield Entry("bright", Bright)
"""
BRIGHT = ("--plugin", "bright.py", "--detector", "bright")


def picture(frame):
    image = np.random.default_rng(frame).integers(0, 60, (64, 128, 3), np.uint8)
    image[20:44, 8 + 2 * (frame % FRAMES) :][:, :20] = 255
    return image


def write_clip(name, times=(None,) * FRAMES):
    with VideoWriter(name, 10, quality=10) as video:
        for frame, seconds in enumerate(times):
            video.write(picture(frame), seconds)


def run(*arguments, tracker="bytetrack"):
    return CliRunner().invoke(main, ["track", *arguments, "--tracker", tracker], catch_exceptions=False)


def rows(name="tracks.txt"):
    return np.loadtxt(name, delimiter=",", ndmin=2)


def decoded(name):
    with av.open(name) as file:
        return list(file.decode(video=0))


def assert_follows_the_square(frames=FRAMES):
    assert rows()[:, :2].tolist() == [[frame + 1, 1] for frame in range(frames)]
    np.testing.assert_allclose(rows()[:, 2:6], [[8 + 2 * frame, 20, 20, 24] for frame in range(frames)], atol=2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bright.py").write_text(PLUGIN)
    (tmp_path / "det.txt").write_text("".join(f"{n + 1},-1,{8 + 2 * n},20,20,24,0.9\n" for n in range(FRAMES)))
    write_clip("clip.mp4")
    return tmp_path


@pytest.mark.parametrize("boxes", [BRIGHT, ("--detections", "det.txt")])
def test_a_video_gives_text_and_an_annotated_video(folder, boxes):
    (folder / "clip.mp4").rename("вулиця 街.mp4")
    result = run("вулиця 街.mp4", *boxes, "--video", "new/out.mp4")
    assert result.exit_code == 0, result.output
    assert_follows_the_square()
    frames = decoded("new/out.mp4")
    assert len(frames) == FRAMES
    assert np.ptp(frames[-1].to_ndarray(format="rgb24"), axis=2).max() > 80


def test_the_default_tracker_and_an_embedder_run():
    summary = mottrack.track("clip.mp4", detections="det.txt", embedder="histogram", camera=None)
    assert (summary.frames, set(rows()[:, 1])) == (FRAMES, {1})


def test_camera_motion_reaches_trackers_that_take_it():
    with VideoWriter("black.mp4", 10) as video:
        for _ in range(FRAMES):
            video.write(np.zeros((64, 128, 3), np.uint8))
    assert f"measured in {FRAMES - 1} of them" in run("black.mp4", "--detections", "det.txt", tracker="botsort").output


def test_a_threshold_that_discards_most_boxes_is_reported(folder):
    (folder / "det.txt").write_text("1,-1,8,20,20,24,0.02\n2,-1,8,20,20,24,0.04\n")
    assert "from 0.02 to 0.04" in run("clip.mp4", "--detections", "det.txt").output


def test_several_classes_are_written_and_named(folder):
    (folder / "bright.py").write_text(PLUGIN.replace('{0: "square"}', '{5: "circle", 0: "square"}'))
    assert "Classes: 2 square." in run("clip.mp4", *BRIGHT).output
    assert set(rows()[:, 7]) == {2}


def test_a_sequence_folder_brings_its_detections_and_keeps_its_files(folder):
    for name in ("img1", "det"):
        (folder / "walk" / name).mkdir(parents=True)
    for frame in range(FRAMES):
        Image.fromarray(picture(frame)).save(folder / "walk" / "img1" / f"{frame + 1:06}.png")
    (folder / "det.txt").rename("walk/det/det.txt")
    assert "part of the input" in run("walk", "--out", "walk/det/det.txt").output
    assert run("walk").exit_code == 0
    assert_follows_the_square()


def test_a_variable_frame_rate_is_kept():
    times = np.cumsum(np.tile([0.1, 0.3], FRAMES // 2)) - 0.1
    write_clip("uneven.mkv", times)
    assert run("uneven.mkv", *BRIGHT, "--video", "out.mp4").exit_code == 0
    assert_follows_the_square()
    assert [frame.time for frame in decoded("out.mp4")] == pytest.approx(times, abs=1e-3)


def test_a_rotated_video_is_tracked_upright(folder):
    with VideoWriter("phone.mp4", 10, quality=10) as video:
        for frame in range(FRAMES):
            video.write(np.rot90(picture(frame)))
    content = bytearray((folder / "phone.mp4").read_bytes())
    matrix = content.rindex(b"tkhd") + 44
    content[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()  # a quarter turn clockwise
    (folder / "phone.mp4").write_bytes(content)
    assert run("phone.mp4", *BRIGHT).exit_code == 0
    assert_follows_the_square()


def test_grey_deep_and_transparent_pictures(folder):
    (folder / "кадри").mkdir()
    for frame in range(6):
        image = Image.fromarray(picture(frame))
        forms = (
            image.convert("L"),
            Image.fromarray(picture(frame)[..., 0].astype(np.uint16) * 257),
            image.convert("RGBA"),
        )
        forms[frame % 3].save(folder / "кадри" / f"{frame + 7}.png")
    assert "assuming 30" in run("кадри", *BRIGHT).output
    assert_follows_the_square(6)


@pytest.mark.parametrize("boxes", [BRIGHT, ("--detections", "det.txt")])
def test_a_truncated_video_keeps_the_tracks_so_far(folder, boxes):
    with av.open("cut.avi", "w") as file:
        stream = file.add_stream("mjpeg", Fraction(10), width=128, height=64, pix_fmt="yuvj420p")
        for frame in range(FRAMES):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture(frame), "rgb24")))
    content = (folder / "cut.avi").read_bytes()
    (folder / "cut.avi").write_bytes(content[: len(content) * 2 // 3])
    result = run("cut.avi", *boxes, "--video", "out.mp4")
    kept = len(decoded("out.mp4"))
    assert result.exit_code == 1 and 10 < kept < FRAMES
    assert "cut short" in result.output and f"after frame {kept}" in result.output
    assert rows()[: kept - 1, 0].tolist() == list(range(1, kept))  # the last picture may be half there


def test_ctrl_c_in_the_middle_of_a_write_leaves_valid_files(monkeypatch):
    write, written = VideoWriter.write, []

    def interrupted(*arguments):
        written.append(True)
        if len(written) == 9:
            signal.raise_signal(signal.SIGINT)
        write(*arguments)

    monkeypatch.setattr(VideoWriter, "write", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        result = run("clip.mp4", *BRIGHT, "--video", "out.mp4")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert result.exit_code != 0 and len(decoded("out.mp4")) == 9
    assert_follows_the_square(9)


class FakeCamera:
    def __init__(self, index):
        self.index, self.frame = index, -1

    def isOpened(self):
        return self.index == 0

    def get(self, setting):
        return 15.0

    def read(self):
        self.frame += 1
        return True, picture(self.frame)

    def release(self):
        pass


def test_a_camera_streams_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(load_cv2(), "VideoCapture", FakeCamera)
    assert "Camera 3 cannot be opened" in run("3", *BRIGHT).output
    assert run("0", *BRIGHT, "--max-frames", "12").exit_code == 0
    assert_follows_the_square(12)
    tracemalloc.start()
    try:
        assert run("0", *BRIGHT, "--max-frames", "300").exit_code == 0
        assert tracemalloc.get_traced_memory()[1] < 100 * picture(0).nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--detections", "det.txt", "--out", "det.txt"), "part of the input"),
        (("--detections", "det.txt", "--video", "./clip.mp4"), "part of the input"),
        ((*BRIGHT, "--out", "bright.py"), "part of the input"),
        ((*BRIGHT, "--out", "out.mp4"), "use --video"),
        ((*BRIGHT, "--video", "out.gif"), "must end in .mp4"),
        ((*BRIGHT, "--detections", "det.txt"), "not both"),
        (("--detections", "det.txt", "--shift-frames", "5"), "det.txt"),
        (("--detector", "oracle"), "needs ground truth"),
        ((), "Say where boxes come from"),
    ],
)
def test_mistakes_are_refused_and_no_file_changes(folder, arguments, message):
    (folder / "tracks.txt").write_text("earlier results")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    result = run("clip.mp4", *arguments)
    assert result.exit_code == 1 and message in result.output
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_exported_detections_track_like_the_detector_which_runs_once(folder):
    def detect(*more, options=""):
        return CliRunner().invoke(
            main, ["detect", "clip.mp4", *BRIGHT[:3], "bright" + options, "--out", "found", *more]
        )

    assert f"{FRAMES} boxes" in detect().output
    assert run("clip.mp4", "--detections", "found").exit_code == 0
    assert_follows_the_square()
    assert "--overwrite" in detect().output
    assert "Wrote 0 boxes" in detect("--overwrite", options=":min_score=0.95").output
    assert (folder / "bright.py.calls").read_text() == "." * (FRAMES + 1)  # and one frame to check the cache


def earlier_files(folder):
    for name in ("tracks.txt", "out.mp4"):
        (folder / name).write_text("earlier")


def test_a_whole_run_replaces_the_earlier_files_and_leaves_no_others(folder):
    earlier_files(folder)
    before = set(folder.iterdir())
    assert run("clip.mp4", "--detections", "det.txt", "--video", "out.mp4").exit_code == 0
    assert set(folder.iterdir()) == before and len(decoded("out.mp4")) == FRAMES


@pytest.mark.parametrize(
    ("stop", "new", "earlier"), [(signal.SIGTERM, ".partial", ""), (signal.SIGINT, "", ".earlier")]
)
def test_a_stop_leaves_valid_files_and_the_earlier_ones(folder, monkeypatch, stop, new, earlier):
    earlier_files(folder)
    write, written = VideoWriter.write, []

    def stopped(*arguments):
        written.append(True)
        if len(written) == 9:
            signal.raise_signal(stop)
        write(*arguments)

    monkeypatch.setattr(VideoWriter, "write", stopped)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run("clip.mp4", "--detections", "det.txt", "--video", "out.mp4").exit_code != 0
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(decoded(f"out{new}.mp4")) == len(rows(f"tracks{new}.txt")) == 9
    assert (folder / f"tracks{earlier}.txt").read_text() == (folder / f"out{earlier}.mp4").read_text() == "earlier"


def test_a_full_disk_cuts_no_line_and_keeps_the_earlier_file(folder):
    run("clip.mp4", "--detections", "det.txt")
    whole = (folder / "tracks.txt").read_text()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2 + 7, limits[1]))
    try:
        result = run("clip.mp4", "--detections", "det.txt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    partial = (folder / "tracks.partial.txt").read_text()
    assert result.exit_code == 1 and "could not be written" in result.output
    assert (folder / "tracks.txt").read_text() == whole and whole.startswith(partial) and partial.endswith("\n")


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "cache"])
def test_no_repeated_flag_silently_wins(command):
    options = [one for one in main.get_command(None, command).params if isinstance(one, click.Option)]
    for option in (one for one in options if not one.multiple):
        given = [option.opts[0], *["1"] * (0 if option.is_flag else option.nargs)]
        result = CliRunner().invoke(main, [command, *given, *given])
        assert result.exit_code == 2 and "given 2 times" in result.output, option.name
