"""The pictures of a sequence, from a folder or a video."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from mottrack.cores import default_workers
from mottrack.data.files import digest_files, list_names
from mottrack.data.limits import MAX_PIXELS
from mottrack.data.opencv import load_cv2
from mottrack.errors import InputError

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv")

Picture = NDArray[np.uint8]  # (H, W, 3) RGB


class Pictures(ABC):
    """Frames that are decoded on demand. Picklable. Iterating streams them all, without asking for the length."""

    path: Path | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """Changes when, and only when, the pictures do."""

    @abstractmethod
    def read(self, frames: Iterable[int] | None = None) -> Iterator[Picture]:
        """The given frames, which count from 0 and ascend, or all of them."""

    def __iter__(self) -> Iterator[Picture]:
        return self.read()

    def __bool__(self) -> bool:
        return True  # spares a video from being counted

    @property
    def fps(self) -> float | None:
        return None

    @cached_property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        (first,) = self.read([0])
        return first.shape[1], first.shape[0]

    def verify(self, length: int) -> None:
        """Raise unless there is a picture for each of `length` frames."""
        if len(self) != length:
            raise InputError(f"{self.path} holds {len(self)} pictures, but the sequence has {length} frames.")

    def view(self, frames: range) -> "Pictures":
        return _View(self, frames)


class _View(Pictures):
    def __init__(self, whole: Pictures, frames: range) -> None:
        self.whole, self.frames, self.path = whole, frames, whole.path

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(f"{self.whole.digest} {self.frames}".encode())

    @property
    def fps(self) -> float | None:
        return self.whole.fps and self.whole.fps / self.frames.step

    def read(self, frames: Iterable[int] | None = None) -> Iterator[Picture]:
        return self.whole.read(self.frames if frames is None else (self.frames[frame] for frame in frames))


class PictureFolder(Pictures):
    """The pictures in `path` in natural order, or those in `names`, which are relative to it."""

    path: Path

    def __init__(self, path: Path, names: Iterable[str] | None = None) -> None:
        self.path, self._listed = path, names is None
        self.names = [name for name in list_names(path) if is_picture(name)] if names is None else list(names)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def digest(self) -> str:
        return digest_files(self.path / name for name in self.names)

    def verify(self, length: int) -> None:
        numbers = [trailing_number(name) for name in self.names] if self._listed else []
        steps = np.diff(np.array(numbers, object)) if None not in numbers else np.zeros(0)
        # Names that never count up by one are time stamps, or every n-th frame.
        if (steps == 1).any() and (steps != 1).any():
            gap = int(np.argmax(steps != 1))
            problem = "pictures are missing between" if steps[gap] > 1 else "the numbers do not count up from"
            raise InputError(f"{self.path}: {problem} {self.names[gap]} and {self.names[gap + 1]}.")
        super().verify(length)

    def read(self, frames: Iterable[int] | None = None) -> Iterator[Picture]:
        threads = default_workers()
        pending: deque[Future[Picture]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for frame in range(len(self)) if frames is None else frames:
                pending.append(pool.submit(read_picture, self.path / self.names[frame]))
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def trailing_number(name: str) -> int | None:
    """The last number in a file's name, before its suffix: 12 for ``cam2_000012.jpg``."""
    numbers = re.findall(r"[0-9]+", name.rpartition(".")[0])
    return int(numbers[-1]) if numbers else None


def check_size(source: object, width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS or width < 0:
        raise InputError(f"{source}: a size of {width}x{height} is empty or past the limit of {MAX_PIXELS:,} pixels.")


def read_picture(path: Path) -> Picture:
    """Upright 8-bit RGB, whatever the file's depth, channels and EXIF orientation."""
    from PIL import Image

    try:
        with Image.open(path) as header:
            check_size(path, *header.size)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from None
    cv2 = load_cv2()
    picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)  # imread fails on non-ASCII Windows paths
    if picture is None:
        raise InputError(f"{path} is damaged or cut short.")
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB, dst=picture)


def open_pictures(path: str | Path) -> Pictures:
    """A video file, or a folder of pictures with none missing."""
    from mottrack.data.video import Video

    path = Path(path).expanduser()
    if path.is_file():
        return Video(path)
    if not path.is_dir():
        raise InputError(f"{path} does not exist.")
    folder = PictureFolder(path)
    if not folder.names:
        raise InputError(f"{path} holds no pictures ({', '.join(PICTURE_SUFFIXES)}).")
    folder.verify(len(folder))
    return folder


def find_pictures(folder: Path, name: str) -> Pictures | None:
    """The picture folder or the video called `name` in `folder`, if there is one."""
    from mottrack.data.video import Video

    if (pictures := PictureFolder(folder / name)).names:
        return pictures
    videos = (folder / (name + suffix) for suffix in VIDEO_SUFFIXES)
    return next((Video(video) for video in videos if video.is_file()), None)
