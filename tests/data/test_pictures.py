import pickle
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from mottrack.data.files import digest_files
from mottrack.data.pictures import open_pictures
from mottrack.errors import InputError
from mottrack.plugin.datasets import open_data

RED = (255, 0, 0)


def save_video(path, pictures, codec="libx264", times=None, rotation=0, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(
            codec, rate=10, options={"x264-params": "keyint=12:scenecut=0"} if codec == "libx264" else {}
        )
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if times:
            stream.codec_context.time_base = Fraction(1, 100)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts = times[index] if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_a_video_opens_whatever_its_name_and_tags_hold(tmp_path, monkeypatch):
    video = save_video(tmp_path / "plain.mp4", greys(3)).read_bytes()
    assert b"VideoHandler" in video
    (tmp_path / "data:take%d.mp4").write_bytes(video.replace(b"VideoHandler", b"Vid\xe9oHandler"))
    monkeypatch.chdir(tmp_path)
    assert numbers(open_pictures(Path("data:take%d.mp4"))) == [0, 1, 2]


def greys(count):
    return [np.full((32, 48, 3), 10 * index, np.uint8) for index in range(count)]


def numbers(pictures):
    return [round(picture.mean() / 10) for picture in pictures]


def save_folder(folder, names):
    folder.mkdir()
    for name, picture in zip(names, greys(len(names)), strict=True):
        Image.fromarray(picture).save(folder / name)
    return folder


def test_one_red_frame_as_png_and_as_video(tmp_path):
    red = np.full((32, 48, 3), RED, np.uint8)
    Image.fromarray(red).save(tmp_path / "1.png")
    for source in (tmp_path, save_video(tmp_path / "red.mp4", [red])):
        (picture,) = open_pictures(source)
        np.testing.assert_allclose(picture, red, atol=3)


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (np.full((4, 6), 200, np.uint8), (200, 200, 200)),
        (np.full((4, 6), 200 * 257, np.uint16), (200, 200, 200)),
        (np.full((4, 6, 4), (9, 8, 7, 255), np.uint8), (9, 8, 7)),
    ],
)
def test_every_depth_becomes_rgb(tmp_path, pixels, expected):
    Image.fromarray(pixels).save(tmp_path / "кадр 1.PNG")
    (picture,) = open_pictures(tmp_path)
    assert picture.dtype == np.uint8
    np.testing.assert_array_equal(picture, np.full((4, 6, 3), expected))


def test_sideways_pictures_and_videos_are_turned_upright(tmp_path):
    stored = np.zeros((32, 48, 3), np.uint8)
    stored[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(stored).save(tmp_path / "1.jpg", exif=exif)
    for source in (tmp_path, save_video(tmp_path / "phone.mp4", [stored], rotation=-90)):
        pictures = open_pictures(source)
        assert pictures.size == (32, 48)
        assert next(iter(pictures))[:16, 16:].mean() > 240


@pytest.mark.parametrize("kind", ["folder", "a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_views_read_the_right_frames(tmp_path, kind):
    if kind == "folder":
        path = save_folder(tmp_path / "img", [f"frame{number}.png" for number in range(1, 21)])
        (path / "Thumbs.db").touch()
        (path / "._frame1.png").touch()
    else:
        path = save_video(tmp_path / kind, greys(20))
    pictures = open_pictures(path)
    assert (len(pictures), numbers(pictures)) == (20, list(range(20)))
    view = pickle.loads(pickle.dumps(pictures.view(range(11, 20, 3))))
    assert (len(view), numbers(view), numbers(view.read([0, 2]))) == (3, [11, 14, 17], [11, 17])
    assert view.digest not in (pictures.digest, pictures.view(range(3)).digest)


def test_missing_pictures_are_not_renumbered(tmp_path):
    with pytest.raises(InputError, match=r"missing between 000019\.jpg and 000040\.jpg"):
        open_pictures(save_folder(tmp_path / "img", [f"{number:06d}.jpg" for number in (18, 19, 40, 41)]))


def test_the_digest_follows_content_and_not_names(tmp_path):
    first, second = (save_folder(tmp_path / stem, [f"{stem}1.bmp", f"{stem}2.bmp"]) for stem in "ab")
    assert open_pictures(first).digest == open_pictures(second).digest
    Image.fromarray(greys(3)[2]).save(second / "b2.bmp")
    assert open_pictures(first).digest != open_pictures(second).digest


def test_a_variable_rate_keeps_every_frame_and_its_time(tmp_path):
    video = open_pictures(save_video(tmp_path / "a.mp4", greys(4), times=[0, 10, 50, 55]))
    np.testing.assert_allclose(video.timestamps, [0, 0.1, 0.5, 0.55])
    assert numbers(video) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mkv", "libx264", {}),
        ("a.avi", "mjpeg", {}),
        ("a.flv", "flv", {}),
        ("a.wmv", "wmv2", {}),
    ],
)
def test_a_cut_video_fails_after_its_good_frames(tmp_path, name, codec, options):
    noise = list(np.random.default_rng(0).integers(0, 255, (40, 64, 64, 3), np.uint8))
    path = save_video(tmp_path / name, noise, codec, **options)
    assert len(list(open_pictures(path))) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    good = []
    with pytest.raises(InputError, match="cut short"):
        for picture in open_pictures(path):
            good.append(picture)
    assert 10 < len(good) < 40
    with pytest.raises(InputError, match="cut short"):
        open_data(path)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_cut_picture_is_an_error(tmp_path, suffix):
    path = tmp_path / f"1.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(InputError, match="cut short"):
        list(open_pictures(tmp_path))


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    (tmp_path / "1.pgm").write_bytes(b"P5 9000 9000 255\n")
    with pytest.raises(InputError, match="past the limit"):
        list(open_pictures(tmp_path))


def test_a_deep_video_is_scaled_as_its_pictures_are(tmp_path):
    (tmp_path / "frames").mkdir()
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=64, height=32, pix_fmt="gray16le")
        for frame in range(3):
            pixels = np.tile(np.linspace(7000, 7300 + 150 * frame, 64), (32, 1)).astype(np.uint16)
            Image.fromarray(pixels).save(tmp_path / "frames" / f"{frame}.png")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="gray16le")))
        container.mux(stream.encode())
    video, folder = (np.array(list(open_pictures(tmp_path / name)), int) for name in ("a.mkv", "frames"))
    assert np.abs(video - folder).max() <= 2


def test_a_stack_is_not_read_as_its_first_page(tmp_path):
    first, *others = map(Image.fromarray, greys(5))
    first.save(tmp_path / "cells.tif", save_all=True, append_images=others)
    with pytest.raises(InputError, match="stack"):
        list(open_pictures(tmp_path))


def test_bare_jpegs_state_no_rate(tmp_path):
    (sequence,) = open_data(save_video(tmp_path / "a.mjpeg", greys(5), "mjpeg"))
    assert sequence.length == 5 and sequence.fps_assumed


def test_text_is_no_video(tmp_path):
    (tmp_path / "a.mp4").write_text("not a video")
    with pytest.raises(InputError, match="not a video"):
        len(open_pictures(tmp_path / "a.mp4"))


@pytest.mark.parametrize(("suffix", "kind"), [("png", np.uint16), ("tif", np.uint16), ("tif", np.float32)])
def test_deep_pictures_share_one_scaling_that_keeps_their_contrast(tmp_path, suffix, kind):
    for frame in range(3):
        pixels = np.tile(np.linspace(7000, 7300 + 150 * frame, 300), (20, 1)).astype(kind)
        pixels[:5] = 7200
        pixels[10, 10] = 65535  # a hot pixel
        Image.fromarray(pixels).save(tmp_path / f"{frame}.{suffix}")
    pictures = open_pictures(tmp_path)
    first, _, last = pictures
    assert first[0, 0, 0] == last[0, 0, 0] == pytest.approx(255 * 200 / 600, abs=1)
    assert len(np.unique(last)) > 250
    np.testing.assert_array_equal(next(iter(pictures.view(range(1)))), first)
    assert pictures.digest != digest_files(sorted(tmp_path.iterdir()))


def joined_late(path):
    data = path.read_bytes()
    path.write_bytes(data[188 * (len(data) // 188 // 5) :])


def recorded_twice(path):
    path.write_bytes(path.read_bytes() * 2)


def with_header_count(count):
    def change(path):
        data = bytearray(path.read_bytes())
        for mark, offset in ((b"avih", 24), (b"strh", 40)):
            data[data.index(mark) + offset : data.index(mark) + offset + 4] = count.to_bytes(4, "little")
        path.write_bytes(data)

    return change


@pytest.mark.parametrize(
    ("name", "change", "count"),
    [
        ("a.ts", joined_late, 12),
        ("a.ts", recorded_twice, 48),
        ("a.avi", with_header_count(0), 24),
        ("a.avi", with_header_count(5), 24),
        ("a.avi", with_header_count(900), 24),
        ("a.h264", Path.touch, 24),
    ],
)
def test_recordings_as_cameras_write_them_have_one_count_and_their_own_rate(tmp_path, name, change, count):
    path = save_video(tmp_path / name, greys(24))
    change(path)
    (sequence,) = open_data(path)
    times, pictures = zip(*sequence.pictures.timed(), strict=True)
    assert (sequence.length, sequence.fps) == (count, 10)
    assert numbers(pictures) == [*range(24), *range(24)][-count:]
    np.testing.assert_allclose(times, np.arange(count) / 10)


def test_a_pause_in_the_recording_does_not_lower_the_rate(tmp_path):
    video = open_pictures(save_video(tmp_path / "a.mp4", greys(6), times=[0, 20, 40, 6000, 6020, 6040]))
    assert video.fps == 5
    np.testing.assert_allclose(video.view(range(2, 6, 2)).timestamps, [0, 59.8])
