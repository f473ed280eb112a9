"""Detectors: ONNX files, the networks of four libraries, and an oracle made from the labels."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl


@hookimpl
def mottrack_detectors() -> Iterator[Entry]:
    yield Entry(
        "mmdet",
        f"{__name__}.mmdet:mmdet",
        "Any mmdet 3 detector or instance segmenter, by config path or zoo name.",
        "Chen et al., MMDetection, arXiv:1906.07155",
        needs=("pictures", "weights"),
        extra="mmdet",
        weights=f"{__name__}.mmdet_files:mmdet_weights",
    )
    yield Entry(
        "hf",
        f"{__name__}.hf:hf",
        "Any object detector of Hugging Face transformers; RT-DETRv2 by default.",
        "Lv et al., RT-DETRv2, arXiv:2407.17140",
        needs=("pictures", "weights"),
        extra="hf",
        weights=f"{__name__}.hf:hf_weights",
    )
    yield Entry(
        "torchvision",
        f"{__name__}.torchvision:torchvision",
        "torchvision's detectors and Mask R-CNN.",
        "https://pytorch.org/vision/stable/models.html",
        needs=("pictures", "weights"),
        extra="torch",
        weights=f"{__name__}.torchvision:torchvision_weights",
    )
    yield Entry(
        "onnx",
        f"{__name__}.onnx:onnx",
        "A YOLO or DETR exported to ONNX, without torch.",
        needs=("pictures", "weights"),
        weights=f"{__name__}.onnx:detector_weights",
    )
    yield Entry(
        "ultralytics",
        f"{__name__}.ultralytics:ultralytics",
        "A YOLO or RT-DETR checkpoint, run by Ultralytics (AGPL).",
        "https://docs.ultralytics.com",
        needs=("pictures", "weights"),
        extra="ultralytics",
        weights="mottrack_plugins.embedders.checkpoints:file_weights",
    )
    yield Entry(
        "refine",
        f"{__name__}.mmdet:refine",
        "The public boxes and those of the frame before, refined by the heads of a two-stage mmdet model.",
        "Bergmann et al., Tracking without bells and whistles, ICCV 2019",
        needs=("pictures", "public", "previous", "weights"),
        extra="mmdet",
        weights=f"{__name__}.mmdet_files:mmdet_weights",
    )
    yield Entry(
        "oracle",
        f"{__name__}.oracle:Oracle",
        "The labelled boxes, with seeded misses, jitter and false alarms.",
        needs=("truth",),
    )


@hookimpl
def mottrack_trainers() -> Iterator[Entry]:
    yield Entry("mmdet", f"{__name__}.mmdet:train_mmdet", "Train an mmdet detector by its config.", extra="mmdet")
