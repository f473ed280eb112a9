"""A cached run equals a fresh one, whatever a plugin reads."""

import random
import sys
from pathlib import Path

import pytest

import mottrack

PLUGIN = """
import os, sys
from pathlib import Path
import numpy as np
from mottrack import Detections, Entry, hookimpl

HERE = Path(__file__).parent
AT_IMPORT = int((HERE / "imported.txt").read_text())

def setting(folder):
    sys.path.insert(0, str(HERE / "lib"))
    try:
        sys.modules.pop("mynet", None)
        import mynet
    finally:
        sys.path.pop(0)
    files = int((folder / "w.txt").read_text()) + int((HERE / "beside.txt").read_text())
    return files + mynet.W + AT_IMPORT + int(os.environ["SETTING"])

class Pixels:
    input_size = (8, 4)
    def __init__(self, folder: Path):
        self.columns = 2 + setting(folder)
    def encode(self, crops):
        return crops.reshape(len(crops), -1)[:, : self.columns] - 127.5

class OtherPixels(Pixels):
    def encode(self, crops):
        return super().encode(crops[:, ::-1])

class Moved:
    def __init__(self, folder: Path):
        self.shift = 0.1 * setting(folder)
    def detect(self, frames):
        late = int((HERE / "late.txt").read_text())  # it changes the last frame alone
        return [Detections(one.truth.boxes + self.shift + late * (one.index == 11), one.truth.scores, one.truth.labels)
                for one in frames]

@hookimpl
def mottrack_embedders():
    yield Entry("pixels", [Pixels, OtherPixels][int((HERE / "target.txt").read_text()) % 2])

@hookimpl
def mottrack_detectors():
    yield Entry("moved", Moved, needs=("truth",))
"""
PLACES = ["model/w.txt", "beside.txt", "lib/mynet.py", "imported.txt", "late.txt", "target.txt", "SETTING"]


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edit_a_cached_run_equals_a_fresh_one(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python's own cache misses an edit within one second
    Path("mine.py").write_text(PLUGIN)

    def edit(place, value):
        if place == "SETTING":
            return monkeypatch.setenv(place, str(value))
        Path(place).parent.mkdir(exist_ok=True)
        Path(place).write_text(f"W = {value}" if place.endswith(".py") else str(value))

    def run(cache):
        monkeypatch.setenv("MOTTRACK_CACHE", str(tmp_path / cache))
        boxes = {"detector": "moved:folder=model"} if seed else {}
        grid = {"trackers": "odesa", "embedders": "pixels:folder=model", "controls": False, **boxes}
        row = mottrack.compare("demo:sequences=1,frames=12", **grid, plugins="mine.py", jobs=0)[0]
        return row.detections, row.tracks_digest, row.error

    for place in PLACES:
        edit(place, 0)
    results = [run("kept")]
    for place in random.Random(seed).sample(PLACES, len(PLACES)):
        edit(place, 1)
        results.append(run("kept"))
        assert results[-1] == run(f"fresh-{len(results)}"), place
    assert len(set(results)) > 3 and not results[-1][-1]
