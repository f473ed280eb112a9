import itertools
import json
from pathlib import Path

import pytest

from mottrack.errors import InputError
from mottrack.pipeline.run_folder import open_run_folder

FIRST = {"leaderboard.json": "1", "run.json": "monday", "tracks/a/s.txt": "a1", "tracks/b/s.txt": "b1"}
SECOND = {"leaderboard.json": "2", "run.json": "tuesday", "tracks/a/s.txt": "a2", "tracks/c/s.txt": "c2"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def publish(out, files):
    with open_run_folder(out) as folder:
        write(folder.staging, files)
        folder.publish()


def current(out):
    return {name: text for name, text in read(out).items() if not name.startswith("earlier/")}


def test_earlier_results_move_aside_and_other_files_stay(tmp_path):
    mine = {"notes.txt": "mine", "tracks/b/mine.txt": "mine too"}
    publish(tmp_path, FIRST)
    write(tmp_path, mine)
    publish(tmp_path, SECOND)
    assert current(tmp_path) == SECOND | mine
    publish(tmp_path, FIRST)
    assert [read(folder) for folder in sorted((tmp_path / "earlier").iterdir())] == [FIRST, SECOND]


def test_the_same_results_again_are_not_kept_twice(tmp_path):
    publish(tmp_path, FIRST)
    publish(tmp_path, FIRST | {"run.json": "later"})
    assert read(tmp_path) == FIRST | {"run.json": "later"}


@pytest.mark.parametrize("name", ["leaderboard.json", "tracks/a/s.txt", "tracks"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name):
    write(tmp_path, {name: "mine"})
    with pytest.raises(InputError, match="in the way"):
        publish(tmp_path, FIRST)
    assert read(tmp_path) == {name: "mine"}


def test_a_manifest_cannot_reach_outside_its_folder(tmp_path):
    write(tmp_path, {"secret": "mine", "out/.mottrack-files.json": json.dumps({"files": ["../secret"]})})
    publish(tmp_path / "out", FIRST)
    assert (tmp_path / "secret").exists() and read(tmp_path / "out") == FIRST


def test_two_runs_cannot_write_to_one_folder(tmp_path):
    with open_run_folder(tmp_path) as folder:
        write(folder.staging, FIRST)
        with pytest.raises(InputError, match="Another run"):
            publish(tmp_path, SECOND)
        folder.publish()
    assert read(tmp_path) == FIRST


def test_stopping_at_any_move_loses_nothing(tmp_path, monkeypatch):
    for stop in itertools.count():
        out, moves = tmp_path / str(stop), itertools.count()
        publish(out, FIRST)

        def replace(source, destination, moves=moves, stop=stop, original=Path.replace):
            if next(moves) == stop:
                raise KeyboardInterrupt
            return original(source, destination)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            try:
                publish(out, SECOND)
                break
            except KeyboardInterrupt:
                pass
        if "leaderboard.json" in current(out):
            assert current(out) in (FIRST, SECOND)
        publish(out, SECOND)
        assert current(out) == SECOND
        assert [read(folder) for folder in (out / "earlier").iterdir()] == [FIRST]
    assert stop == len(FIRST) + len(SECOND) + 1
