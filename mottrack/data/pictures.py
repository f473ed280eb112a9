"""The pictures of a sequence, from a folder or a video."""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from mottrack.cores import default_workers
from mottrack.data.files import digest_files, list_names
from mottrack.data.limits import check_size
from mottrack.data.opencv import load_cv2
from mottrack.data.video import Survey, decode_video, survey_video, upright
from mottrack.errors import InputError

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (
    ".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv",
    ".m2ts", ".3gp", ".asf", ".ogv", ".h264", ".264", ".h265", ".hevc", ".mjpeg",
)  # fmt: skip

_DEEP_SUFFIXES = (".png", ".tif", ".tiff", ".pgm", ".ppm")  # these may have more than 8 bits
_SAMPLED_PICTURES = 32

Picture = NDArray[np.uint8]  # (H, W, 3) RGB
Levels = tuple[float, float]  # the stored values that become black and white


class Pictures(ABC):
    """Frames that are decoded on demand. Picklable. Iterating streams them all."""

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

    @property
    def timestamps(self) -> NDArray[np.float64] | None:
        """(T,) Seconds from the first frame, ascending, where the source records them."""
        return None

    def timed(self) -> Iterator[tuple[float | None, Picture]]:
        """Each picture after its timestamp."""
        timestamps = self.timestamps
        for frame, picture in enumerate(self):
            yield None if timestamps is None else float(timestamps[frame]), picture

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

    @property
    def timestamps(self) -> NDArray[np.float64] | None:
        whole = self.whole.timestamps
        return None if whole is None else whole[self.frames] - whole[self.frames[0]]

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
        return _with_levels(digest_files(self.path / name for name in self.names), self._levels)

    @cached_property
    def _levels(self) -> Levels | None:
        """One scaling for all pictures of more than 8 bits, so that an object keeps its grey from frame to frame."""
        if not self.names or not self.names[0].lower().endswith(_DEEP_SUFFIXES):
            return None
        if _decode_picture(self.path / self.names[0]).dtype == np.uint8:
            return None
        return _find_levels(_decode_picture(self.path / self.names[frame]) for frame in _sampled_frames(len(self)))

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
                pending.append(pool.submit(read_picture, self.path / self.names[frame], self._levels))
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


class Video(Pictures):
    """Frames are numbered in the order shown, and none is dropped or repeated to even out a variable rate."""

    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _survey(self) -> Survey:
        return survey_video(self.path)

    def __len__(self) -> int:
        return len(self.timestamps)

    @cached_property
    def digest(self) -> str:
        return _with_levels(digest_files([self.path]), self._levels)

    @cached_property
    def _levels(self) -> Levels | None:
        return _find_levels(self._decode(_sampled_frames(len(self)), "rgb48le")) if self._survey.is_deep else None

    @property
    def fps(self) -> float | None:
        return self._survey.fps

    @property
    def timestamps(self) -> NDArray[np.float64]:
        return self._survey.timestamps

    def verify(self, length: int) -> None:
        if self._survey.is_cut_short:
            raise InputError(f"{self.path} is cut short after {len(self)} frames.")
        super().verify(length)

    def read(self, frames: Iterable[int] | None = None) -> Iterator[Picture]:
        levels = self._levels
        for picture in self._decode(range(len(self)) if frames is None else frames, "rgb48le" if levels else "rgb24"):
            yield _to_bytes(picture, levels)
        if frames is None:
            self.verify(len(self))

    def _decode(self, frames: Iterable[int], pixel_format: str) -> Iterator[NDArray[Any]]:
        position = -1
        frame: Any = None
        size: Any = None
        with closing(decode_video(self.path, strict=self._survey.is_regular)) as decoded:
            for wanted in frames:
                if wanted < position:
                    raise ValueError("The frames of a video must be read in ascending order.")
                while position < wanted:
                    position, frame = position + 1, next(decoded, None)
                    if frame is None:
                        raise InputError(f"{self.path} is damaged or cut short: it ends after {position} frames.")
                    size = size or (frame.width, frame.height)
                yield upright(frame, size, pixel_format)


def is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def trailing_number(name: str) -> int | None:
    """The last number in a file's name, before its suffix: 12 for ``cam2_000012.jpg``."""
    numbers = re.findall(r"[0-9]+", name.rpartition(".")[0])
    return int(numbers[-1]) if numbers else None


def read_picture(path: Path, levels: Levels | None = None) -> Picture:
    """Upright 8-bit RGB, whatever the file's channels and EXIF orientation. A deeper file is scaled by `levels`."""
    picture = _to_bytes(_decode_picture(path), levels)
    cv2 = load_cv2()
    if picture.ndim == 2:
        return cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
    return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB, dst=picture)


def _to_bytes(picture: NDArray[Any], levels: Levels | None) -> NDArray[np.uint8]:
    if picture.dtype == np.uint8:
        return picture
    black, white = levels or _find_levels([picture])
    scaled = (np.nan_to_num(picture.astype(np.float32), nan=black).clip(black, white) - black) / (white - black)
    return np.rint(255 * scaled).astype(np.uint8)


def _with_levels(digest: str, levels: Levels | None) -> str:
    return digest if levels is None else xxhash.xxh3_128_hexdigest(f"{digest} {levels}".encode())


def _sampled_frames(length: int) -> list[int]:
    return np.unique(np.linspace(0, length - 1, _SAMPLED_PICTURES).round().astype(int)).tolist()


def _find_levels(pictures: Iterable[NDArray[Any]]) -> Levels:
    """The darkest and brightest values. A median of three by three takes out a sensor's dead and hot pixels."""
    smooth, raw = [], []
    for picture in pictures:
        finite = np.nan_to_num(picture.astype(np.float32), posinf=0, neginf=0)
        filtered = load_cv2().medianBlur(finite, 3)
        smooth += [float(filtered.min()), float(filtered.max())]
        raw += [float(finite.min()), float(finite.max())]
    for values in (smooth, raw):
        if min(values) < max(values):
            return min(values), max(values)
    return 0.0, max(raw[0], 65535.0)


def _decode_picture(path: Path) -> NDArray[Any]:
    """(H, W) grey or (H, W, 3) BGR, at the file's own depth."""
    from PIL import Image

    try:
        with Image.open(path) as header:
            check_size(path, *header.size)
            if header.format == "TIFF" and getattr(header, "n_frames", 1) > 2:  # a second page may be a preview
                raise InputError(f"{path} is a stack of pictures. Save each frame as a file of its own.")
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a picture: {error}") from None
    cv2 = load_cv2()
    # imread fails on non-ASCII Windows paths.
    picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if picture is None:
        raise InputError(f"{path} is damaged or cut short.")
    return picture


def open_pictures(path: str | Path) -> Pictures:
    """A video file, or a folder of pictures with none missing."""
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
    if (pictures := PictureFolder(folder / name)).names:
        return pictures
    videos = (folder / (name + suffix) for suffix in VIDEO_SUFFIXES)
    return next((Video(video) for video in videos if video.is_file()), None)
