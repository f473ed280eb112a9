import os
import time
import zipfile

import pytest

from mottrack.data import files
from mottrack.data.files import cache_folder, digest_files, read_text, safe_name, unpacked, write_atomically
from mottrack.data.limits import MAX_FILE_BYTES
from mottrack.errors import InputError


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "a.txt") as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "old"}


def test_safe_names_are_distinct_and_stay_in_their_folder(tmp_path):
    texts = [
        "a/b",
        "a_b",
        "a:b",
        "..",
        "../x",
        "",
        "CON",
        "nul.txt",
        "x" * 300,
        "x" * 301,
        "é" * 200,
        "a\nb",
        "MOT17-02",
    ]
    for text in texts:
        (tmp_path / safe_name(text)).touch(exist_ok=False)
    assert len(list(tmp_path.iterdir())) == len(texts)
    assert safe_name("MOT17-02") == "MOT17-02"


def test_a_remembered_digest_survives_neither_an_edit_nor_damage(tmp_path, monkeypatch):
    path = tmp_path / "big"
    path.write_bytes(bytes(2**24))
    fresh, later = digest_files([path]), time.time() + 60
    monkeypatch.setattr(files.time, "time", lambda: later)
    assert digest_files([path]) == fresh
    with monkeypatch.context() as patch:
        patch.setattr(files, "_digest_contents", None)
        assert digest_files([path]) == fresh
    (note,) = cache_folder("digests").iterdir()
    note.write_text("0" * 32 + note.read_text()[32:])
    assert digest_files([path]) == fresh
    path.write_bytes(b"1" * 2**24)
    os.utime(path, (1, 1))
    assert digest_files([path]) != fresh


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "a.txt").open("wb") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit"):
        read_text(tmp_path / "a.txt")


@pytest.mark.parametrize("name", ["../out.txt", "gt/../../out.txt", "..\\out.txt", "C:out.txt", "{tmp}/out.txt"])
def test_archives_stay_in_their_folder(tmp_path, name):
    with pytest.raises(InputError, match="outside the archive"):
        unpacked(zipped(tmp_path / "a.zip", {"gt/gt.txt": "1", name.format(tmp=tmp_path): "1"}))
    assert not [*tmp_path.rglob("out.txt"), *cache_folder().rglob("*.txt")]


def test_a_link_in_an_archive_becomes_a_plain_file(tmp_path):
    link = zipfile.ZipInfo("gt")
    link.external_attr = 0o120777 << 16
    assert not (unpacked(zipped(tmp_path / "a.zip", {link: str(tmp_path)})) / "gt").is_symlink()


def test_an_archive_that_swells_is_refused(tmp_path):
    with pytest.raises(InputError, match="past its limit"):
        unpacked(zipped(tmp_path / "a.zip", {"gt.txt": bytes(2**26 + 1)}))


def test_a_cut_archive_is_an_error(tmp_path):
    path = zipped(tmp_path / "a.zip", {"gt.txt": "1,2,3"})
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="cannot be unpacked"):
        unpacked(path)


def test_damaged_copies_are_unpacked_again(tmp_path):
    path = zipped(tmp_path / "a.zip", {"gt\\gt.txt": "1,2,3", "img1/1.jpg": "abc"})
    folder = unpacked(path)
    (folder / "gt/gt.txt").write_text("1,2,4")
    (folder / "img1/1.jpg").unlink()
    assert unpacked(path) == folder
    assert [(folder / name).read_text() for name in ("gt/gt.txt", "img1/1.jpg")] == ["1,2,3", "abc"]
