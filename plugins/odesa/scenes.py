"""Training pictures: scenes in HPatches layout, and single photographs made into scenes by random homographies."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mottrack.api import InputError, list_folder, load_cv2, progress_bars, read_text
from mottrack.data.pictures import PICTURE_SUFFIXES, read_picture

log = logging.getLogger(__name__)

MAX_SIDE_PIXELS = 1024
RANDOM_VIEWS = 3


@dataclass(frozen=True)
class Scene:
    """Views of one plane.

    Attributes:
        pictures: RGB uint8. The first is the reference.
        homographies: (views, 3, 3) From the reference's pixels to each view's. The first is the identity.
    """

    pictures: list[NDArray[np.uint8]]
    homographies: NDArray[np.float64]


def read_scenes(folder: Path, limit: int, seed: int) -> list[Scene]:
    """The scenes and photographs at any depth under `folder`, or a random `limit` of them."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give a folder of photographs or of HPatches scenes.")
    sources = list(_find_sources(folder, set()))
    if not sources:
        raise InputError(f"There are no pictures under {folder}. To learn from a video, use --adapt.")
    random = np.random.default_rng(seed)
    if len(sources) > limit:
        log.info("Using %d of the %d scenes and photographs; --max-scenes sets how many.", limit, len(sources))
        sources = [sources[index] for index in np.sort(random.choice(len(sources), limit, replace=False))]
    with progress_bars() as bars:
        return [
            _read_scene(source) if source.is_dir() else _warp_photograph(_read_shrunk(source)[0], random)
            for source in bars.track(sources, description="Reading pictures")
        ]


def _find_sources(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Folders that hold homographies, and pictures outside them."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    if _homography_files(folder):
        yield folder
        return
    for path in list_folder(folder):
        if path.is_dir():
            yield from _find_sources(path, seen)
        elif path.suffix.lower() in PICTURE_SUFFIXES:
            yield path


def _homography_files(folder: Path) -> dict[str, Path]:
    """By the number of the view that they lead to."""
    matches = ((re.fullmatch(r"h_1_(\d+)(\.txt)?", path.name.lower()), path) for path in list_folder(folder))
    return {match[1]: path for match, path in matches if match}


def _read_scene(folder: Path) -> Scene:
    files = {path.stem: path for path in list_folder(folder, *PICTURE_SUFFIXES)}
    homographies = {"1": np.eye(3)} | {view: read_homography(path) for view, path in _homography_files(folder).items()}
    if missing := homographies.keys() - files.keys():
        raise InputError(f"The scene {folder} has no picture named {min(missing)}, such as {min(missing)}.ppm.")
    pictures, shrinks = zip(*(_read_shrunk(files[view]) for view in homographies), strict=True)
    return Scene(list(pictures), np.array(shrinks) @ np.array(list(homographies.values())) @ np.linalg.inv(shrinks[0]))


def read_homography(path: Path) -> NDArray[np.float64]:
    lines = re.sub("[,;]", " ", read_text(path)).splitlines()
    try:
        matrix = np.array([line.split() for line in lines if line.strip()], float).reshape(3, 3)
    except ValueError as error:
        raise InputError(f"{path} must hold three rows of three numbers and nothing else: {error}") from None
    if not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 3:
        raise InputError(f"{path} is not a homography: it has no inverse.")
    return matrix


def _read_shrunk(path: Path) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """The picture within `MAX_SIDE_PIXELS`, and the homography from the file's pixels to its own."""
    cv2, picture = load_cv2(), read_picture(path)
    size = np.array(picture.shape[1::-1])
    shrunk = np.maximum(1, np.round(size * min(1, MAX_SIDE_PIXELS / size.max()))).astype(int)
    x, y = shrunk / size
    shrink = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    return cv2.resize(picture, shrunk.tolist(), interpolation=cv2.INTER_AREA), shrink


def _warp_photograph(photograph: NDArray[np.uint8], random: np.random.Generator) -> Scene:
    """Add views from further away and aside, in slightly different light."""
    cv2 = load_cv2()
    size = np.array(photograph.shape[1::-1])
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    scene = Scene([photograph], np.tile(np.eye(3), (1 + RANDOM_VIEWS, 1, 1)))
    for homography in scene.homographies[1:]:
        view_size = np.ceil(size * random.uniform(0.4, 1))
        moved = np.abs(corners - random.uniform(0, 0.25, (4, 2))) * view_size
        homography[:] = cv2.getPerspectiveTransform((corners * size).astype(np.float32), moved.astype(np.float32))
        blurred = cv2.GaussianBlur(photograph, (0, 0), 0.5 * size[0] / view_size[0])
        view = cv2.warpPerspective(blurred, homography, view_size.astype(int).tolist())
        gains = np.exp(random.normal(0, 0.15) + random.normal(0, 0.03, 3))
        tones = 255 * gains * np.linspace(0, 1, 256)[:, None, None] ** np.exp(random.normal(0, 0.1))
        scene.pictures.append(cv2.LUT(view, tones.clip(0, 255).round().astype(np.uint8)))
    return scene
