import subprocess
import sys
from itertools import islice

import av
import numpy as np
import pytest

from mottrack.data.drawing import TrackPainter, color_of
from mottrack.data.video_writer import VideoWriter
from mottrack.errors import InputError


@pytest.mark.parametrize("name", ["відео: 1.mp4", "clip.MKV"])
def test_colours_times_and_odd_sizes_survive(tmp_path, name):
    times = [5.0, 5.04, 5.5, 5.54]
    with VideoWriter(tmp_path / name, 25) as video:
        for seconds in times:
            video.write(np.full((33, 47, 3), (200, 30, 60), np.uint8), seconds)
    with av.open(str(tmp_path / name)) as file:
        codec = file.streams.video[0].codec_context
        frames = list(file.decode(video=0))
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 48, 34)
    assert [frame.time for frame in frames] == pytest.approx(np.subtract(times, 5), abs=1e-3)
    np.testing.assert_allclose(frames[0].to_ndarray(format="rgb24")[16, 24], (200, 30, 60), atol=4)


@pytest.mark.parametrize("count", [1, 7, 12, 13, 21, 31, 51])
def test_an_interrupted_video_is_complete(tmp_path, count):
    with pytest.raises(SystemExit), VideoWriter(tmp_path / "a.mp4", 10) as video:
        for _ in range(count):
            video.write(np.zeros((32, 32, 3), np.uint8))
        sys.exit(143)
    with av.open(tmp_path / "a.mp4") as file:
        assert file.streams.video[0].frames == len(list(file.decode())) == count


FULL_DISK = """
import resource, sys
import numpy as np
from mottrack.data.video_writer import VideoWriter

resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
with VideoWriter(sys.argv[1], 10) as video:
    for picture in np.random.default_rng(0).integers(0, 255, (500, 64, 64, 3), np.uint8):
        video.write(picture)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_full_disk_is_named_and_leaves_a_video_that_plays(tmp_path, name):
    run = subprocess.run([sys.executable, "-B", "-c", FULL_DISK, tmp_path / name], capture_output=True, text=True)
    assert run.stderr.endswith(f"RunError: {tmp_path / name} could not be written: File too large.\n")
    with av.open(tmp_path / name) as file:
        assert len(list(islice(file.decode(), 20))) == 20


def test_other_containers_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.mp4"):
        VideoWriter(tmp_path / "clip.gif", 25)


def test_tracks_are_drawn_on_a_copy_with_a_trail_that_ends():
    painter, black = TrackPainter(trail_frames=3), np.zeros((100, 200, 3), np.uint8)
    for left in (10, 50, 90, 130):
        drawn = painter.draw(black, [7, 8], [[left, 40, left + 20, 80], [-1e12, 0, -1e11, 5]])
    assert not black.any()
    assert tuple(drawn[60, 130]) == color_of(7)
    assert drawn[80, 80].any() and not drawn[80, 40].any()
