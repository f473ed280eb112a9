"""COCO annotations with `videos`, a `video_id` and `frame_id` on each image, and a track id on each box."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mottrack.api import (
    InputError,
    check_images,
    expecting,
    first_of,
    list_folder,
    load_json,
    on_frames,
    parse_coco,
    truth_table,
)
from mottrack.data.pictures import PictureFolder, check_size
from mottrack.data.rules import Rules
from mottrack.data.sequence import DEFAULT_FPS, Sequence

Record = dict[str, Any]
COCO_VIDEO = Rules(
    "coco-video",
    "each class is scored; unmatched predictions more than half inside a crowd are dropped",
    benchmark=False,
)
TAO = Rules(
    "tao",
    "each class is scored, in the labelled frames; unmatched predictions count only where a video is known to have "
    "no other object of their class",
    benchmark=False,
)
_TAO_KEYS = ("neg_category_ids", "not_exhaustive_category_ids")


def coco_video(
    path: Path, images: Annotated[Path | None, "The folder that the images' file names start from."] = None
) -> list[Sequence] | None:
    """The JSON file, or a folder with no other. Results in MOT text number each video's frames from 1."""
    files = [path] if path.suffix.lower() == ".json" else list_folder(path, ".json")
    document = load_json(files[0]) if len(files) == 1 else None
    if not isinstance(document, dict) or "images" not in document:
        return None
    path = files[0]
    parsed = parse_coco(path, document.get("annotations") or [])
    with expecting("COCO-video", lambda: path):
        names = {
            int(category["id"]): str(category["name"] or category["id"]).strip() for category in document["categories"]
        }
        merged = {
            int(other["id"]): int(category["id"])
            for category in document["categories"]
            for other in category.get("merged") or ()
        }
        names = {label: str(label) for label in merged} | names if merged else names
        videos = {str(video["id"]): video for video in document.get("videos") or ()}
        frames: dict[str, list[Record]] = defaultdict(list)
        for image in document["images"]:
            frames[str(image.get("video_id", path.stem))].append(image)
        known = frozenset(str(image["id"]) for image in document["images"])
        if len(known) < len(document["images"]):
            raise InputError(f"{path}: two images have the same id.")
        is_tao = any(key in video for video in videos.values() for key in _TAO_KEYS)
        sequences = []
        for key, own in frames.items():
            video = {"id": key, **videos.get(key, {})}
            sequences.append(_sequence(path, video, own, images, _rules(video, is_tao, merged)))
    if merged and parsed.classes is not None:
        parsed = replace(parsed, classes=np.array([merged.get(label, label) for label in parsed.classes.tolist()]))
    check_images(parsed, known)
    used = set(() if parsed.classes is None else parsed.classes[~parsed.extra["region"]].tolist())
    scored = tuple(label for label in names if label in used)
    sequences = [replace(one, class_names=names, scored_classes=scored, known_image_ids=known) for one in sequences]
    if not len(parsed):
        return sequences
    return [replace(one, truth_source=truth_table(on_frames(parsed, one.image_ids), one)) for one in sequences]


def _rules(video: Record, is_tao: bool, merged: dict[int, int]) -> Rules:
    if not is_tao:
        return replace(COCO_VIDEO, same_classes=merged)
    absent, incomplete = (tuple(map(int, video.get(key) or ())) for key in _TAO_KEYS)
    return replace(TAO, same_classes=merged, absent_classes=absent, incomplete_classes=incomplete)


def _sequence(path: Path, video: Record, images: list[Record], root: Path | None, rules: Rules) -> Sequence:
    name = str(first_of(video, "name", "file_name", "id"))
    numbers = [int(first_of(image, "frame_id", "frame_index", "id")) for image in images]
    images = [images[index] for index in sorted(range(len(images)), key=numbers.__getitem__)]
    steps = [(later - earlier, earlier, later) for earlier, later in pairwise(sorted(numbers))]
    is_tao = rules.name == TAO.name  # it lists only the frames that were labelled
    step = min(steps, default=(1,))[0]
    if uneven := next((item for item in steps if not step or (item[0] != step and not is_tao)), None):
        raise InputError(
            f"{path}: in the video {name}, frame {uneven[1]} is followed by frame {uneven[2]}. List every frame once, "
            "empty ones too."
        )
    size = (int(images[0]["width"]), int(images[0]["height"])) if images[0].get("width") else None
    if size:
        check_size(path, *size)
    fps = float(first_of(video, "fps", "frame_rate", default=0))
    return Sequence(
        name,
        len(images),
        (fps or DEFAULT_FPS) / step,
        size,
        rules=rules,
        pictures=_find_pictures(path, [str(image.get("file_name", "")) for image in images], root),
        image_ids=tuple(str(image["id"]) for image in images),
        labelled_frames="present" if is_tao else None,
        label_first_frame=min(numbers) if step == 1 and {"frame_id", "frame_index"} & images[0].keys() else None,
        fps_assumed=not fps,
        path=path,
    )


def _find_pictures(path: Path, names: list[str], root: Path | None) -> PictureFolder | None:
    near = (path.parent, path.parent.parent)
    roots = [root] if root else [folder / inner for folder in near for inner in ("", "images", path.stem, "train")]
    found = next((folder for folder in roots if (folder / names[0]).is_file()), None)
    if found is None and root:
        raise InputError(f"{root} does not hold {names[0]}.")
    return PictureFolder(found, names) if found else None
