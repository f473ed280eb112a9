import itertools
import weakref

import av
import numpy as np
import pytest
import torch
from PIL import Image

from mottrack import create_embedder
from mottrack.data.pictures import open_pictures
from mottrack.errors import InputError, PluginError
from mottrack.plugin.embedders import embed_frames
from mottrack.plugin.registry import load_registry

PLUGIN = """
import numpy as np
from mottrack import Entry, hookimpl

class Probe:
    def __init__(self, height: int = 32, width: int = 32, fault: str = "", tensors: bool = False):
        self.input_size, self.fault, self.seen = (height, width), fault, []
        self.crop_device = "cpu" if tensors else None

    def encode(self, crops):
        self.seen.append(crops)
        means = np.asarray(crops).mean(axis=(1, 2)) + 1
        if self.fault == "write":
            crops[:] = 0
        if self.fault == "raise":
            raise KeyError("oops")
        if self.fault == "memory" and len(crops) > 2:
            raise MemoryError
        return {"nan": means * np.nan, "rows": means[1:], "flat": means[:, 0]}.get(self.fault, means)

@hookimpl
def mottrack_embedders():
    yield Entry("probe", Probe)
    yield Entry("shapeless", lambda: object())
"""
PICTURE = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
BOXES = np.array([[0, 0, 8, 8], [10, 10, 20, 40], [70, 50, 90, 70]])


@pytest.fixture
def registry(tmp_path):
    (tmp_path / "probe.py").write_text(PLUGIN)
    return load_registry([tmp_path / "probe.py"])


@pytest.fixture
def probe(registry):
    return lambda **options: create_embedder("probe", registry=registry, **options)


def test_an_empty_crop_is_a_zero_row_and_rows_stay_aligned(probe):
    embedder = probe()
    vectors = embedder.embed(PICTURE, [BOXES[0], [-9, -9, -1, -1], BOXES[1], [5, 5, 5, 9], BOXES[2]])
    assert vectors.dtype == np.float32
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 0, 1, 0, 1])
    assert (vectors[::2] == embedder.embed(PICTURE, BOXES)).all()


def test_no_boxes_keep_the_vector_length(probe):
    assert probe().embed(PICTURE, []).shape == (0, 3)
    assert probe().embed(PICTURE, [[99, 99, 120, 120]]).tolist() == [[0, 0, 0]]


def test_a_red_frame_reaches_the_plugin_as_red_from_png_and_video(probe, tmp_path):
    red = np.full((48, 64, 3), (255, 0, 0), np.uint8)
    (tmp_path / "frames").mkdir()
    Image.fromarray(red).save(tmp_path / "frames" / "000001.png")
    with av.open(tmp_path / "red.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=64, height=48)
        video.mux([*stream.encode(av.VideoFrame.from_ndarray(red, format="rgb24")), *stream.encode()])
    for source in ("frames", "red.mp4"):
        embedder = probe()
        embedder.embed(next(iter(open_pictures(tmp_path / source))), [[8, 8, 40, 40]])
        assert np.abs(embedder.model.seen[0] - np.array([255, 0, 0])).max() <= 3


def test_each_embedder_gets_its_own_size_and_its_own_pixels(probe):
    embedders = [probe(fault="write"), probe(), probe(height=256, width=128)]
    ((_, beside_a_writer, _),) = embed_frames(embedders, [(PICTURE, BOXES)])
    assert [each.model.seen[0].shape for each in embedders] == [(3, 32, 32, 3), (3, 32, 32, 3), (3, 256, 128, 3)]
    assert (beside_a_writer == probe().embed(PICTURE, BOXES)).all()


@pytest.mark.parametrize("tensors", [False, True])
def test_frames_are_batched_and_equal_single_calls(probe, tensors):
    frames = [(np.roll(PICTURE, i, axis=0), BOXES[: i % 4]) for i in range(100)]
    embedder, single = probe(tensors=tensors), probe(tensors=tensors)
    for (vectors,), frame in zip(embed_frames([embedder], frames), frames, strict=True):
        assert np.array_equal(vectors, single.embed(*frame))
    assert [len(crops) for crops in embedder.model.seen] == [48, 48, 48, 6]
    assert isinstance(embedder.model.seen[0], torch.Tensor if tensors else np.ndarray)
    assert embedder.seconds > 0


def test_a_tensor_picture_gives_the_same_vectors(probe):
    expected = probe().embed(PICTURE, BOXES)
    assert (probe().embed(torch.from_numpy(PICTURE), torch.from_numpy(BOXES)) == expected).all()
    assert probe(tensors=True).embed(torch.from_numpy(PICTURE), BOXES) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("boxes", [BOXES, BOXES[:0]])
def test_an_endless_video_is_read_a_bounded_way_ahead_and_not_kept(probe, boxes):
    pictures = []

    def endless():
        while True:
            picture = PICTURE.copy()
            pictures.append(weakref.ref(picture))
            yield picture, boxes

    for done, _ in enumerate(itertools.islice(embed_frames([probe()], endless()), 200)):
        assert len(pictures) <= done + 41
        assert sum(picture() is not None for picture in pictures[:]) <= 3


def test_frames_before_a_broken_one_are_delivered(probe):
    def truncated():
        yield from [(PICTURE, BOXES)] * 5
        raise InputError("the video broke")

    delivered = []
    with pytest.raises(InputError, match="the video broke"):
        delivered.extend(embed_frames([probe()], truncated()))
    assert len(delivered) == 5


def test_out_of_memory_changes_no_vector(probe):
    boxes = np.tile(BOXES, (3, 1))
    assert (probe(fault="memory").embed(PICTURE, boxes) == probe().embed(PICTURE, boxes)).all()


@pytest.mark.parametrize(("fault", "words"), [("nan", "NaN"), ("rows", "shape"), ("flat", "shape"), ("raise", "oops")])
def test_a_broken_plugin_is_named(probe, fault, words):
    with pytest.raises(PluginError, match=f"'probe'.*{words}"):
        probe(fault=fault).embed(PICTURE, BOXES)


def test_an_object_that_is_no_embedder_is_refused(registry):
    with pytest.raises(PluginError, match="input_size"):
        create_embedder("shapeless", registry=registry)


@pytest.mark.parametrize("picture", [PICTURE / 255, PICTURE[..., 0], PICTURE.transpose(2, 0, 1), None])
def test_other_pictures_are_refused(probe, picture):
    with pytest.raises(InputError, match="uint8 RGB"):
        probe().embed(picture, BOXES)
