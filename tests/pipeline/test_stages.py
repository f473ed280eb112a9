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
from mottrack.pipeline import reuse
from mottrack.pipeline.camera import CameraMotion
from mottrack.pipeline.extract import Inputs, Stage, embed_boxes, extract
from mottrack.plugin.embedders import Embedder
from mottrack.plugin.loader import Loader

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
            for frame, picture in zip(frames, original(pictures, frames), strict=True):
                self.decoded.append(frame)
                yield picture

        monkeypatch.setattr(kind, "read", read)

    @property
    def sequence(self):
        return Sequence("clip", LENGTH, pictures=open_pictures(self.folder / "clip"), truth_source=self.truth)

    def extract(self, source="noisy", embedders=("colour",), camera=None, stride=1):
        self.log.write_text("")
        self.decoded.clear()
        stages = [Stage("detector", source)] if isinstance(source, str) else []
        stages += [Stage("embedder", spec) for spec in embedders] + [Stage("camera", camera)] * bool(camera)
        inputs = Inputs.without_boxes(self.sequence) if isinstance(source, str) else Inputs(self.sequence, source)
        return extract(inputs, stages, Loader((self.plugin,), self.folder), stride)

    def embedded(self):
        """The number of crops."""
        return sum(int(line.split()[2]) for line in self.log.read_text().splitlines() if line.startswith("embed"))

    def calls(self, verb):
        return [line.split()[1] for line in self.log.read_text().splitlines() if line.startswith(verb)]


def content(found):
    return digest(found.detections, found.warps, *(one.load() for one in found.embeddings.values()))


@pytest.fixture
def bench(tmp_path, monkeypatch):
    return Bench(tmp_path, monkeypatch)


def test_one_pass_serves_all_and_equals_the_plain_way(bench):
    found = bench.extract(embedders=["colour", "histogram"], camera="flow")
    assert bench.decoded == list(range(LENGTH)) and len(bench.calls("detect")) == LENGTH
    loader, images, boxes = Loader((bench.plugin,)), list(bench.sequence.pictures), found.detections
    np.testing.assert_array_equal(found.raw_warps, [motion.warp for motion in map(CameraMotion("flow").update, images)])
    for spec, entries in zip(["colour", "histogram"], found.embeddings.values(), strict=True):
        embedder = Embedder(loader.choose("embedder", spec))
        plain = np.vstack([embedder.embed(image, boxes.boxes[boxes.rows(frame)]) for frame, image in enumerate(images)])
        np.testing.assert_allclose(entries.load(), plain, atol=1e-6)
        np.testing.assert_array_equal(entries.select(np.array([3, 64, 130])).load(), entries.load()[[3, 64, 130]])


def test_a_cached_run_redoes_one_frame_and_a_new_embedder_runs_alone(bench):
    first = content(bench.extract(camera="flow"))
    assert content(bench.extract(camera="flow")) == first
    assert (len(bench.calls("detect")), bench.embedded(), len(set(bench.decoded))) == (1, 2, 1)
    bench.extract(embedders=["colour", "colour:tag=b"], camera="flow")
    assert bench.embedded() == 2 + len(bench.truth) and 5 not in bench.decoded


def test_a_built_in_plugin_is_checked_only_after_an_upgrade_which_keeps_its_results(bench, monkeypatch):
    first = content(bench.extract(bench.truth, ["histogram"]))
    bench.extract(bench.truth, ["histogram"])
    assert not bench.decoded
    monkeypatch.setattr(reuse, "installation_digest", lambda: "upgraded")
    assert content(bench.extract(bench.truth, ["histogram"])) == first and len(bench.decoded) == 1
    bench.extract(bench.truth, ["histogram"])
    assert not bench.decoded


def test_an_upgrade_that_changes_the_results_discards_them(bench, monkeypatch):
    first = content(bench.extract(bench.truth, ["histogram"]))
    monkeypatch.setattr(reuse, "installation_digest", lambda: "upgraded")
    monkeypatch.setattr(Embedder, "encode", lambda *given, encode=Embedder.encode: -encode(*given))
    assert content(bench.extract(bench.truth, ["histogram"])) != first and len(bench.decoded) >= LENGTH - 1


def test_a_threshold_never_reruns_the_detector(bench):
    everything = bench.extract(embedders=()).detections
    assert len(bench.extract("noisy:min_score=0.8", ()).detections) == len(everything) // 2
    assert len(bench.calls("detect")) == 1


def test_an_interrupted_detection_resumes_within_the_sequence(bench, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(PluginError):
        patch.setenv("STOP_AT", "50")
        bench.extract(camera="flow")
    resumed = content(bench.extract(camera="flow"))
    assert bench.calls("detect") == [str(frame) for frame in (0, *range(32, LENGTH))]
    assert bench.decoded == [0, 0, *range(LENGTH)]  # the first frame checks the detector and the embedder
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
    assert bench.embedded() > 2


def test_moving_the_weights_costs_nothing(bench):
    (bench.folder / "w.bin").write_text("one")
    bench.extract(bench.truth, ["colour:weights=w.bin"])
    (bench.folder / "w.bin").rename(bench.folder / "moved.bin")
    bench.extract(bench.truth, ["colour:weights=moved.bin"])
    assert bench.embedded() == 2


def test_a_stride_embeds_only_its_frames_and_reuses_a_full_run(bench):
    rows = np.flatnonzero(bench.truth.frames % 7 == 0)
    sparse = bench.extract(bench.truth, stride=7).embeddings["colour"].select(rows).load()
    assert bench.decoded == list(range(0, LENGTH, 7))
    np.testing.assert_array_equal(bench.extract(bench.truth).embeddings["colour"].select(rows).load(), sparse)
    bench.extract(bench.truth, stride=3)
    assert bench.embedded() == 2


@pytest.mark.parametrize("kind", ["detections", "embeddings", "warps"])
def test_a_damaged_entry_is_noticed_and_computed_again(bench, kind, caplog):
    first = content(bench.extract(camera="flow"))
    path = max(cache_folder(kind).iterdir(), key=lambda path: path.stat().st_size)
    sound = path.read_bytes()
    for damaged in (b"", sound[:-1], sound[:-9] + bytes([sound[-9] ^ 1]) + sound[-8:]):
        path.write_bytes(damaged)
        caplog.clear()
        assert content(bench.extract(camera="flow")) == first
        assert "damaged" in caplog.text and bench.decoded


def test_nan_is_never_cached(bench):
    with pytest.raises(PluginError, match="NaN"):
        bench.extract(bench.truth, ["colour:fault=nan"])
    assert not [path for path in cache_folder("embeddings").iterdir() if b"vectors" in path.read_bytes()]


def test_embedding_given_boxes_shares_the_cache(bench):
    found = bench.extract(embedders=["histogram"])
    bench.decoded.clear()
    (vectors,) = embed_boxes(bench.sequence, found.detections, ["histogram"])
    assert np.array_equal(vectors, found.embeddings["histogram"].load()) and not bench.decoded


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
