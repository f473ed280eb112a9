"""Exported detectors, run by onnxruntime without torch."""

import ast
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mottrack import Detections, Frame, Limits, Weights
from mottrack.api import LOWEST_SCORE, InputError, cpu_threads, load_cv2, read_text
from mottrack_plugins.detectors.onnx_layouts import Layout, decode, find_layout
from mottrack_plugins.embedders.checkpoints import local_file
from mottrack_plugins.embedders.onnx_encoder import FLOAT_TYPES, SCALES, onnx_weights, open_session
from mottrack_plugins.embedders.pixel_scale import PixelScale

_SIDE_FILES = ("config.json", "preprocessor_config.json")  # which an export from transformers has beside it
_PADDING = 114  # the grey that YOLO is trained with

Pair = tuple[float, float]  # x and y


def onnx(
    weights: Annotated[Path, "The ONNX file."],
    layout: Annotated[Layout | None, "That of its outputs, where the file does not show it."] = None,
    names: Annotated[str | None, "The classes in order, as fish+crab, where the file has none."] = None,
    height: Annotated[int | None, Limits(16, 8192), "Where the network leaves it free."] = None,
    width: Annotated[int | None, Limits(16, 8192), "Where the network leaves it free."] = None,
    pixels: Annotated[Literal["unit", "imagenet"] | None, "From 0 to 1, or standardised as for ImageNet."] = None,
    max_iou: Annotated[float, Limits(0, 1), "For layouts without NMS: the most that boxes of a class overlap."] = 0.7,
) -> "OnnxDetector":
    return OnnxDetector(local_file(weights), layout, names, (height, width), pixels, max_iou)


def detector_weights(options: dict[str, Any]) -> Weights:
    network = onnx_weights(options)
    beside = (network.files[0].with_name(name) for name in _SIDE_FILES)
    return replace(network, files=(*network.files, *filter(Path.is_file, beside)))


class OnnxDetector:
    """Takes what it is not told from the file's metadata, from the files beside it, and from one trial run."""

    def __init__(
        self, path: Path, layout: Layout | None, names: str | None, size: tuple[int | None, int | None],
        pixels: str | None, max_iou: float,
    ) -> None:  # fmt: skip
        self._path, self._max_iou = path, max_iou
        self._session = open_session(path, {}, cpu_threads())
        metadata = self._session.get_modelmeta().custom_metadata_map
        config, processor = ({}, {}) if "names" in metadata else (_read_json(path.with_name(n)) for n in _SIDE_FILES)
        self._read_inputs(size, metadata, processor.get("size", {}))
        stated = names.split("+") if names else config.get("id2label") or _literal(path, metadata, "names") or {}
        pairs = stated.items() if isinstance(stated, dict) else enumerate(stated)
        self.class_names = {int(label): str(name).strip() for label, name in pairs}
        if metadata.get("task", "detect") not in ("detect", "segment", "pose"):
            raise InputError(f"{path} is a model for the task {metadata['task']!r}, which gives no upright boxes.")

        self._scale = SCALES["unit"]
        trial = self._run(np.full((*self._size, 3), _PADDING, np.uint8), self._size)
        is_rtdetr = bool(re.search("rt-?detr", metadata.get("head", "") + metadata.get("description", ""), re.I))
        self._layout = find_layout(path, trial, layout, len(self.class_names), is_rtdetr)
        if pixels:
            self._scale = SCALES[pixels]
        elif "do_normalize" in processor or "image_mean" in processor:
            if processor.get("do_normalize", True):
                self._scale = PixelScale(tuple(processor["image_mean"]), tuple(processor["image_std"]))
        elif self._layout == "detr" or "dets" in trial:  # that is RF-DETR's name for its boxes
            self._scale = SCALES["imagenet"]
        elif self._layout == "detr-sigmoid":
            raise InputError(
                f"{path} does not say how to scale pixels. Put its {_SIDE_FILES[1]} beside it, or add pixels=unit "
                "(RT-DETR, D-FINE) or pixels=imagenet (most others)."
            )
        if not self.class_names:
            raise InputError(f"{path} does not name its classes. List them in order, as in names=person+car.")

    def _read_inputs(
        self, asked: tuple[int | None, int | None], metadata: Mapping[str, str], resize: Mapping[str, int]
    ) -> None:
        self._image, *self._others = inputs = self._session.get_inputs()
        shape = _fixed(self._image.shape)
        is_picture = len(shape) == 4 and shape[1] in (3, None) and self._image.type in FLOAT_TYPES
        if not is_picture or {other.name for other in self._others} - {"pixel_mask", "orig_target_sizes"}:
            found = ", ".join(f"{each.name} {each.type} {each.shape}" for each in inputs)
            raise InputError(f"{self._path} must take a float input of shape (N, 3, height, width); it takes {found}.")
        if any(fixed and given and fixed != given for fixed, given in zip(shape[2:], asked, strict=True)):
            raise InputError(f"{self._path} only takes height={shape[2]},width={shape[3]}.")
        short = resize.get("shortest_edge")
        stated = _literal(self._path, metadata, "imgsz") or (resize.get("height", short), resize.get("width", short))
        height, width = (next(filter(None, sides), None) for sides in zip(shape[2:], asked, stated, strict=True))
        if height is None or width is None:
            raise InputError(f"{self._path} leaves its input size free. Add the options height=...,width=...")
        self._size, self._batch, is_free = (height, width), shape[0] or 1, not any(shape[2:])
        self._stride = int(metadata.get("stride", 0)) if is_free else 0  # to a multiple of which it is padded
        self._longest = resize.get("longest_edge", np.inf) if short and is_free and not any(asked) else None

    def detect(self, frames: list[Frame]) -> list[Detections]:
        return [self._detect(frame.image) for frame in frames]

    def _detect(self, image: NDArray[np.uint8]) -> Detections:
        height, width = image.shape[:2]
        if self._layout.startswith("yolo"):
            fitted, scale, corner = _letterbox(image, self._size, self._stride)
        else:
            fitted, scale, corner = self._stretch(image), (1, 1), (0, 0)
        outputs = self._run(fitted, (height, width))
        boxes, scores, labels = decode(self._layout, outputs, (width, height), len(self.class_names), self._max_iou)
        boxes = ((boxes - np.tile(corner, 2)) / np.tile(scale, 2)).clip(0, [width, height, width, height])
        keep = (
            (scores >= LOWEST_SCORE) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1) & np.isin(labels, [*self.class_names])
        )
        return Detections(boxes[keep], scores[keep], labels[keep])

    def _stretch(self, image: NDArray[np.uint8]) -> Any:
        """As each family is trained: Ultralytics resizes with OpenCV, and the others smooth as Pillow does."""
        from PIL import Image

        height, width = self._size
        if self._layout == "rtdetr":
            return load_cv2().resize(image, (width, height))
        if self._longest:
            scale = min(height / min(image.shape[:2]), self._longest / max(image.shape[:2]))
            height, width = (max(int(scale * side + 1e-6), 1) for side in image.shape[:2])
        return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))

    def _run(self, image: NDArray[np.uint8], original: tuple[int, int]) -> dict[str, NDArray[Any]]:
        """Each output for this one picture, by name."""
        gain, offset = self._scale.factors()
        pixels = image.transpose(2, 0, 1)[None].astype(np.float32, order="C") * gain - offset
        feed = {self._image.name: pixels.astype(FLOAT_TYPES[self._image.type], copy=False)}
        for other in self._others:
            if other.name == "pixel_mask":
                sides = (fixed or side for fixed, side in zip(_fixed(other.shape)[1:], image.shape, strict=False))
                feed[other.name] = np.ones((1, *sides), np.int64)
            else:
                feed[other.name] = np.array([original[::-1]], np.int64)
        outputs = self._session.run(None, {name: np.repeat(one, self._batch, axis=0) for name, one in feed.items()})
        names = (output.name for output in self._session.get_outputs())
        return {name: np.asarray(values[0], np.float32) for name, values in zip(names, outputs, strict=True)}


def _letterbox(image: NDArray[np.uint8], size: tuple[int, int], stride: int) -> tuple[Any, Pair, Pair]:
    """The picture scaled to fit `size` and padded to it, or only to a multiple of `stride`; its scale and corner."""
    cv2 = load_cv2()
    scale = min(size[0] / image.shape[0], size[1] / image.shape[1])
    height, width = (max(round(scale * side), 1) for side in image.shape[:2])
    rows, columns = (-height % stride, -width % stride) if stride else (size[0] - height, size[1] - width)
    top, left = rows // 2, columns // 2
    margins = top, rows - top, left, columns - left
    padded = cv2.copyMakeBorder(cv2.resize(image, (width, height)), *margins, cv2.BORDER_CONSTANT, value=[_PADDING] * 3)
    return padded, (width / image.shape[1], height / image.shape[0]), (left, top)


def _fixed(shape: list[Any]) -> list[Any]:
    return [length if isinstance(length, int) and length > 0 else None for length in shape]


def _literal(path: Path, metadata: Mapping[str, str], key: str) -> Any:
    """Ultralytics stores values as Python writes them."""
    try:
        return ast.literal_eval(metadata.get(key, "None"))
    except (ValueError, SyntaxError):
        raise InputError(f"{path}: the {key} in its metadata cannot be read.") from None


def _read_json(path: Path) -> Any:
    try:
        return dict(json.loads(read_text(path))) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from None
