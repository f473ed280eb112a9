"""Costs for ``--cost`` and for recipes."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl

_GEOMETRY = [
    ("iou", "1 - intersection over union", "Bewley et al. 2016"),
    ("giou", "1 - generalised IoU; also ranks boxes that do not overlap", "Rezatofighi et al. 2019"),
    ("diou", "1 - distance IoU; also ranks boxes that do not overlap", "Zheng et al. 2020"),
    ("buffered_iou", "1 - IoU of boxes grown on every side", "Yang et al. 2023"),
    ("height_iou", "1 - IoU times the IoU of the vertical extents", "Yang et al. 2024"),
    ("center", "Distance between centres, in box sizes", "Zhou et al. 2020"),
    ("mahalanobis", "Squared Mahalanobis distance to the prediction", "Wojke et al. 2017"),
]
_APPEARANCE = [
    ("cosine", "Cosine distance to the track's appearance", "Wojke et al. 2017"),
    ("odesa", "Half the Euclidean distance, blended with 1 - IoU to the last box", "Borysenko et al. 2020"),
]


@hookimpl
def mottrack_costs() -> Iterator[Entry]:
    for name, summary, reference in _GEOMETRY:
        yield Entry(name, f"{__name__}.geometry:{name}", summary, reference)
    for name, summary, reference in _APPEARANCE:
        yield Entry(name, f"{__name__}.appearance:{name}", summary, reference, needs=("embeddings",))
