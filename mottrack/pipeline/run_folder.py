"""Puts a run's files into ``--out`` without destroying anything, wherever the process is stopped."""

import filecmp
import json
import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from mottrack.errors import InputError

log = logging.getLogger(__name__)

FORMAT = 1
_MANIFEST = ".mottrack-files.json"  # the files that a run wrote; all others are the user's
_TIMED = ("run.json", "report.html")  # the only files that differ when a run is repeated


class RunFolder:
    """Files are written to `staging`, and `publish` moves them into place."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.staging = path / ".mottrack-partial"

    def refuse_clashes(self, names: Iterable[str]) -> None:
        """Raise if writing one of these relative paths would replace a file that no run wrote."""
        ours = set(self._earlier_files())
        for name in names:
            path = self.path / name
            blocked = any(parent.is_file() for parent in path.parents[: name.count("/")])
            if blocked or (name not in ours and (path.exists() or path.is_symlink())):
                raise InputError(f"{path} is in the way, and no run of mottrack wrote it. Choose another --out.")

    def stage(self, name: str, content: bytes) -> None:
        path = self.staging / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def publish(self) -> None:
        names = self._staged()
        self.refuse_clashes(names)
        earlier = [name for name in self._earlier_files() if (self.path / name).is_file()]
        if not all(name in _TIMED or self._is_unchanged(name) for name in earlier):
            self._archive(earlier)
        self._stage_manifest(names)
        for name in (_MANIFEST, *names):
            _move(self.staging / name, self.path / name)

    def extend(self) -> None:
        """Add the staged tracks and replace the records. If that is interrupted, the folder is put back as it was."""
        names = self._staged()
        self.refuse_clashes(names)
        self._stage_manifest({*names, *self._earlier_files()})
        backup, moved = self.staging / ".backup", []
        try:
            for name in (_MANIFEST, *names):
                if (self.path / name).exists():
                    (backup / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(self.path / name, backup / name)
                moved.append(name)
                _move(self.staging / name, self.path / name)
        except BaseException:
            for name in reversed(moved):
                if (backup / name).exists():
                    (backup / name).replace(self.path / name)
                else:
                    (self.path / name).unlink(missing_ok=True)
            raise

    def _staged(self) -> list[str]:
        """The leaderboard comes last, so that whoever finds it finds the whole run."""
        files = (path for path in self.staging.rglob("*") if path.is_file())
        return sorted((path.relative_to(self.staging).as_posix() for path in files), key="leaderboard.json".__eq__)

    def _stage_manifest(self, names: Iterable[str]) -> None:
        (self.staging / _MANIFEST).write_text(json.dumps({"format": FORMAT, "files": sorted(names)}))

    def _is_unchanged(self, name: str) -> bool:
        return (self.staging / name).is_file() and filecmp.cmp(self.staging / name, self.path / name, shallow=False)

    def _archive(self, names: list[str]) -> None:
        """The destination depends only on the manifest, which stays behind, so an interrupted move is completed."""
        written = datetime.fromtimestamp((self.path / _MANIFEST).stat().st_mtime)
        destination = self.path / "earlier" / f"{written:%Y-%m-%d_%H-%M-%S}"
        while any((destination / name).exists() for name in names):
            destination = destination.with_name(f"{destination.name}+")
        for name in sorted(names, key="leaderboard.json".__ne__):
            _move(self.path / name, destination / name)
            with suppress(OSError):
                if "/" in name:
                    (self.path / name).parent.rmdir()
        log.info("The earlier results in %s were moved to %s.", self.path, destination)

    def _earlier_files(self) -> list[str]:
        try:
            names = [PurePosixPath(name) for name in json.loads((self.path / _MANIFEST).read_bytes())["files"]]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return []
        return [str(name) for name in names if not name.is_absolute() and ".." not in name.parts]


@contextmanager
def open_run_folder(path: Path) -> Iterator[RunFolder]:
    """Keeps other runs out of the folder, and leaves nothing behind if the run fails."""
    if path.exists() and not path.is_dir():
        raise InputError(f"--out must be a folder, and {path} is a file.")
    created = [folder for folder in (path, *path.parents) if not folder.exists()]
    folder, lock = RunFolder(path), FileLock(path / ".mottrack-lock", blocking=False)
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {path}. Wait for it, or choose another --out.") from None
    try:
        shutil.rmtree(folder.staging, ignore_errors=True)  # what a killed run left
        folder.staging.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder.staging, ignore_errors=True)
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
        for empty in created:
            with suppress(OSError):
                empty.rmdir()


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)
