import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import mottrack
from mottrack.cli.main import main
from mottrack.data.files import cache_folder
from mottrack.errors import RunError
from mottrack.pipeline import cache
from mottrack.pipeline.cache import list_items, prune

KEYS = [f"{number:032x}" for number in range(4)]


def fill():
    for days, key in enumerate(KEYS):
        cache.store("embeddings", key, {"vectors": np.zeros(1000), "seconds": 1.5})
        os.utime(cache_folder("embeddings") / f"{key}.mottrack", (time.time() - 86400 * days,) * 2)


def test_pruning_deletes_only_what_mottrack_made(tmp_path):
    fill()
    (tmp_path / "precious").mkdir()
    foreign = [
        tmp_path / "precious/data.txt",
        cache_folder() / "notes.txt",
        cache_folder("embeddings") / f"{KEYS[0]}.npy",
    ]
    foreign.append(cache_folder("embeddings") / f".partial-{KEYS[0]}.mottrack")  # another run is writing it
    for path in foreign:
        path.write_text("mine")
    cache_folder("archives").mkdir()
    (cache_folder("archives") / KEYS[0]).symlink_to(tmp_path / "precious")
    assert "embeddings" in CliRunner().invoke(main, ["cache"]).stdout
    assert "Deleted 4 entries, 32." in CliRunner().invoke(main, ["cache", "prune"]).stdout
    assert all(path.read_text() == "mine" for path in foreign) and cache.load("embeddings", KEYS[0]) is None


def test_pruning_leaves_nothing_of_a_run(tmp_path):
    options = {"trackers": ["odesa"], "embedders": ["odesa"], "controls": False, "device": "cpu", "jobs": 0}
    mottrack.compare("demo:sequences=2,frames=30", tune=2, out=tmp_path, **options)
    assert {"embeddings", "gallery", "tuning"} <= {item.kind for item in prune()}
    assert [path for path in cache_folder().rglob("*") if path.is_file()] == []


def test_pruning_by_age_size_and_kind():
    fill()
    assert not prune(["warps"])
    assert [item.path.stem for item in prune(older_than_days=2.5)] == [KEYS[3]]
    assert [item.path.stem for item in prune(keep_bytes=10_000)] == [KEYS[2], KEYS[1]]
    assert [item.path.stem for item in list_items()] == [KEYS[0]]


def test_an_entry_under_another_name_is_refused():
    fill()
    folder = cache_folder("embeddings")
    (folder / f"{KEYS[0]}.mottrack").replace(folder / f"{KEYS[1]}.mottrack")
    assert cache.load("embeddings", KEYS[1]) is None and cache.load("embeddings", KEYS[2])["seconds"] == 1.5


def test_readers_never_see_half_an_entry(caplog):
    def write_and_read(value):
        cache.store("warps", KEYS[0], {"values": np.full(50_000, value)})
        return len(np.unique(cache.load("warps", KEYS[0])["values"]))

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(write_and_read, range(60))) == {1}
    assert not caplog.text


def test_a_cache_that_cannot_be_written_says_what_to_do(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MOTTRACK_CACHE", str(tmp_path / "file"))
    with pytest.raises(RunError, match="MOTTRACK_CACHE"):
        cache.store("warps", KEYS[0], {})
