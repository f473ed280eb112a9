import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.data.files import cache_folder
from mottrack.data.pictures import open_pictures
from mottrack.data.sequence import Sequence
from mottrack.digests import digest
from mottrack.errors import PluginError
from mottrack.pipeline.camera import CameraMotion
from mottrack.pipeline.extract import cached_detections, cached_embeddings, cached_warps, extract
from mottrack.pipeline.workers.toolbox import Toolbox
from mottrack.plugin.embedders import Embedder

PLUGINS = Path(__file__).with_name("compare_plugins.py")
LENGTH = 70


class Bench:
    """A clip of two squares on a panning texture, and a record of what the plugins were asked to do."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.log, self.decoded = folder, folder / "calls", []
        self.plugin = Path(shutil.copy(PLUGINS, folder))
        monkeypatch.setenv("CALL_LOG", str(self.log))
        texture = np.random.default_rng(0).integers(0, 255, (12, 40, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        (folder / "clip").mkdir()
        for frame in range(LENGTH):
            Image.fromarray(texture[:, frame : frame + 64]).save(folder / f"clip/{frame + 1:03d}.bmp")
        frames = np.repeat([frame for frame in range(LENGTH) if frame != 5], 2)
        ids = np.arange(len(frames)) % 2 + 1
        self.truth = BoxTable.from_rows(
            LENGTH, frames, np.outer(ids, [14, 0, 14, 0]) + np.array([0, 8, 12, 30]), ids=ids
        )
        kind = type(self.sequence.pictures)

        def read(pictures, frames=None, original=kind.read):
            frames = list(range(LENGTH) if frames is None else frames)
            self.decoded += frames
            return original(pictures, frames)

        monkeypatch.setattr(kind, "read", read)

    @property
    def sequence(self):
        return Sequence("clip", LENGTH, pictures=open_pictures(self.folder / "clip"), truth_source=self.truth)

    def extract(self, source="noisy", embedders=("colour",), camera=None, stride=1):
        self.log.write_text("")
        self.decoded.clear()
        toolbox = Toolbox((self.plugin,), self.folder)
        source = toolbox.choose("detector", source) if isinstance(source, str) else source
        choices = [toolbox.choose("embedder", spec) for spec in embedders]
        return extract(self.sequence, source, choices, camera, toolbox.models, stride)

    def calls(self, verb):
        return [line.split()[1] for line in self.log.read_text().splitlines() if line.startswith(verb)]


def content(found):
    return digest(
        found.detections, found.warps, *(one.load(np.arange(len(found.detections))) for one in found.embeddings)
    )


@pytest.fixture
def bench(tmp_path, monkeypatch):
    return Bench(tmp_path, monkeypatch)


def test_one_pass_serves_all_and_equals_the_plain_way(bench):
    found = bench.extract(embedders=["colour", "histogram"], camera="flow")
    assert bench.decoded == list(range(LENGTH)) and len(bench.calls("detect")) == LENGTH
    toolbox, images, boxes = Toolbox((bench.plugin,)), list(bench.sequence.pictures), found.detections
    np.testing.assert_array_equal(found.warps, list(map(CameraMotion("flow").update, images)))
    for spec, entries in zip(["colour", "histogram"], found.embeddings, strict=True):
        embedder = Embedder(toolbox.choose("embedder", spec))
        plain = np.vstack([embedder.embed(image, boxes.boxes[boxes.rows(frame)]) for frame, image in enumerate(images)])
        np.testing.assert_allclose(entries.load(np.arange(len(boxes))), plain, atol=1e-6)
        np.testing.assert_array_equal(entries.load(np.array([3, 64, 130])), entries.load(np.arange(138))[[3, 64, 130]])


def test_a_cached_run_loads_no_model_and_a_new_embedder_runs_alone(bench):
    first = content(bench.extract(camera="flow"))
    assert content(bench.extract(camera="flow")) == first
    assert not bench.log.read_text() and not bench.decoded
    bench.extract(embedders=["colour", "colour:tag=b"], camera="flow")
    assert bench.calls("load") == ["b"] and 5 not in bench.decoded


def test_a_threshold_never_reruns_the_detector(bench):
    everything = bench.extract(embedders=()).detections
    assert len(bench.extract("noisy:min_score=0.8", ()).detections) == len(everything) // 2
    assert not bench.calls("load")


def test_an_interrupted_detection_resumes_within_the_sequence(bench, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(PluginError):
        patch.setenv("STOP_AT", "50")
        bench.extract(camera="flow")
    resumed = content(bench.extract(camera="flow"))
    assert bench.calls("detect") == [str(frame) for frame in range(32, LENGTH)]
    assert bench.decoded == list(range(LENGTH))
    monkeypatch.setenv("MOTTRACK_CACHE", str(bench.folder / "fresh"))
    assert content(bench.extract(camera="flow")) == resumed


@pytest.mark.parametrize("change", ["weights", "boxes", "pictures", "code", "option"])
def test_a_change_misses_the_cache(bench, change):
    weights, spec, boxes = bench.folder / "w.bin", "colour:weights=w.bin", bench.truth
    weights.write_text("one")
    bench.extract(boxes, [spec])
    times = weights.stat()
    if change == "weights":
        weights.write_text("two")
        os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    elif change == "boxes":
        boxes = replace(boxes, boxes=boxes.boxes + (np.arange(len(boxes)) == 100)[:, None])
    elif change == "pictures":
        Image.new("RGB", (64, 48)).save(bench.folder / "clip/009.bmp")
    elif change == "code":
        bench.plugin.write_text(bench.plugin.read_text().replace("- 100.0", "- 101.0"))
    else:
        spec += ",tag=b"
    bench.extract(boxes, [spec])
    assert bench.calls("embed")


def test_moving_the_weights_costs_nothing(bench):
    (bench.folder / "w.bin").write_text("one")
    bench.extract(bench.truth, ["colour:weights=w.bin"])
    (bench.folder / "w.bin").rename(bench.folder / "moved.bin")
    bench.extract(bench.truth, ["colour:weights=moved.bin"])
    assert not bench.calls("load")


def test_a_stride_embeds_only_its_frames_and_reuses_a_full_run(bench):
    rows = np.flatnonzero(bench.truth.frames % 7 == 0)
    sparse = bench.extract(bench.truth, stride=7).embeddings[0].load(rows)
    assert bench.decoded == list(range(0, LENGTH, 7))
    np.testing.assert_array_equal(bench.extract(bench.truth).embeddings[0].load(rows), sparse)
    bench.extract(bench.truth, stride=3)
    assert not bench.decoded


@pytest.mark.parametrize("kind", ["detections", "embeddings", "warps"])
def test_a_damaged_entry_is_noticed_and_computed_again(bench, kind, caplog):
    first = content(bench.extract(camera="flow"))
    path = min(cache_folder(kind).iterdir())
    sound = path.read_bytes()
    for damaged in (b"", sound[:-1], sound[:-9] + bytes([sound[-9] ^ 1]) + sound[-8:]):
        path.write_bytes(damaged)
        caplog.clear()
        assert content(bench.extract(camera="flow")) == first
        assert "damaged" in caplog.text and bench.decoded


def test_nan_is_never_cached(bench):
    with pytest.raises(PluginError, match="NaN"):
        bench.extract(bench.truth, ["colour:fault=nan"])
    assert not list(cache_folder("embeddings").glob("*"))


def test_the_single_stages_share_the_cache(bench):
    found, toolbox = bench.extract(camera="flow"), Toolbox((bench.plugin,))
    bench.decoded.clear()
    boxes = cached_detections(bench.sequence, toolbox.choose("detector", "noisy"))
    (vectors,) = cached_embeddings(bench.sequence, boxes, [toolbox.choose("embedder", "colour")])
    assert digest(boxes, cached_warps(bench.sequence), vectors) == content(found) and not bench.decoded


def test_masks_follow_their_boxes_through_the_cache_and_a_tracker(bench):
    masks = bench.extract("noisy:masks=true", ()).detections.extra["masks"]
    sequence = bench.sequence
    sequence = replace(
        sequence,
        rules=replace(sequence.rules, masks=True),
        file_format="mots",
        truth_source=replace(bench.truth, extra={"masks": masks}),
    )
    (row,) = mottrack.compare([sequence], detector="noisy:masks=true", trackers="byrow", plugins=bench.plugin, jobs=0)
    assert row["sMOTSA"] == pytest.approx(100)
