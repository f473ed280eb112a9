"""Announces the built-in embedders."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl


def _network(
    name: str, target: str, weights: str, summary: str, reference: str, trained_on: str = "", extra: str = "torch"
) -> Entry:
    return Entry(
        name,
        f"{__name__}.{target}",
        summary,
        reference,
        needs=("pictures", "weights"),
        weights=f"{__name__}.{weights}",
        trained_on=trained_on,
        extra=extra,
    )


@hookimpl
def mottrack_embedders() -> Iterator[Entry]:
    yield Entry(
        "histogram",
        f"{__name__}.histogram:Histogram",
        "HSV colour histogram in horizontal stripes; needs no weights",
        trained_on="nothing",
        needs=("pictures",),
    )
    yield Entry(
        "files",
        f"{__name__}.stored:Files",
        "Vectors from NAME.npy, a row for each detection; needs no pictures",
        needs=("detections",),
    )
    yield Entry(
        "module",
        f"{__name__}.network:module_embedder",
        "A torch module of your own, passed to compare from Python",
        needs=("pictures",),
        extra="torch",
    )
    yield _network(
        "osnet",
        "reid:osnet",
        "reid:osnet_weights",
        "OSNet person re-identification, in every width",
        "Zhou et al., Omni-Scale Feature Learning for Person Re-Identification, ICCV 2019",
        trained_on="MSMT17 (people)",
    )
    yield _network(
        "mlfn",
        "reid:mlfn",
        "checkpoints:file_weights",
        "MLFN person re-identification, from a checkpoint",
        "Chang et al., Multi-Level Factorisation Net for Person Re-Identification, CVPR 2018",
    )
    yield _network(
        "hacnn",
        "reid:hacnn",
        "checkpoints:file_weights",
        "HACNN person re-identification, from a checkpoint",
        "Li et al., Harmonious Attention Network for Person Re-Identification, CVPR 2018",
    )
    yield _network(
        "agw",
        "reid:agw",
        "checkpoints:file_weights",
        "AGW person re-identification, from a checkpoint",
        "Ye et al., Deep Learning for Person Re-identification: A Survey and Outlook, TPAMI 2021",
    )
    yield _network(
        "hardnet",
        "descriptors:hardnet",
        "descriptors:hardnet_weights",
        "HardNet patch descriptor, on grey 32x32 crops",
        "Mishchuk et al., Working hard to know your neighbor's margins, NeurIPS 2017",
        trained_on="Brown and HPatches patches",
        extra="",  # its bundled weights need no torch
    )
    yield _network(
        "sosnet",
        "descriptors:sosnet",
        "descriptors:sosnet_weights",
        "SOSNet patch descriptor, on grey 32x32 crops",
        "Tian et al., SOSNet: Second Order Similarity Regularization for Local Descriptor Learning, CVPR 2019",
        trained_on="HPatches, split a",
        extra="",
    )
    yield _network(
        "tfeat",
        "descriptors:tfeat",
        "descriptors:tfeat_weights",
        "TFeat patch descriptor, on grey 32x32 crops",
        "Balntas et al., Learning local feature descriptors with triplets and shallow CNNs, BMVC 2016",
        trained_on="Liberty patches",
    )
    yield _network(
        "timm",
        "timm_backbone:timm",
        "timm_backbone:timm_weights",
        "Pooled features of any timm backbone; DINOv2 by default",
        "Wightman, PyTorch Image Models",
        trained_on="LVD-142M (photographs)",
        extra="timm",
    )
    yield _network(
        "onnx", "onnx_encoder:onnx", "onnx_encoder:onnx_weights", "Your own network, exported to ONNX", "", extra=""
    )


@hookimpl
def mottrack_trainers() -> Iterator[Entry]:
    yield Entry("osnet", f"{__name__}.osnet_trainer:train", "Fine-tune OSNet on labelled sequences", extra="torch")
