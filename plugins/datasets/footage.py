"""Pictures with no labels. They can be tracked, but not scored."""

from pathlib import Path

from mottrack.data.files import list_folder, list_names
from mottrack.data.pictures import VIDEO_SUFFIXES, is_picture, open_pictures
from mottrack.data.sequence import DEFAULT_FPS, Sequence


def footage(path: Path) -> list[Sequence] | None:
    """A video, a folder of pictures, or a folder of either."""
    places = [path] if _is_footage(path) else [entry for entry in list_folder(path) if _is_footage(entry)]
    return [_sequence(place) for place in places] or None


def _is_footage(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES if path.is_file() else any(map(is_picture, list_names(path)))


def _sequence(path: Path) -> Sequence:
    pictures = open_pictures(path)
    name, fps = path.stem if path.is_file() else path.name, pictures.fps
    return Sequence(
        name, len(pictures), fps or DEFAULT_FPS, class_names={}, pictures=pictures, fps_assumed=not fps, path=path
    )
