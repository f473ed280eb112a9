"""The sets of labelled data and detections on which trackers are compared."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mottrack.data.boxes import BoxTable
from mottrack.data.reading import read_detections
from mottrack.data.sequence import Sequence
from mottrack.plugin.datasets import open_data


@dataclass(frozen=True)
class Set:
    """Sets of one `family` share footage."""

    family: str
    data: str
    detections: str | None = None
    sequences: str = "*"
    split: str = "all"


SETS = {
    "MOT17 val-half, YOLOX": Set("MOT17", "MOT17/train", "MOT17-yolox", "*-FRCNN", "val-half"),
    "MOT17, FRCNN": Set("MOT17", "MOT17/train", None, "*-FRCNN"),
    "MOT17, SDP": Set("MOT17", "MOT17/train", None, "*-SDP"),
    "MOT17, DPM": Set("MOT17", "MOT17/train", None, "*-DPM"),
    "MOT20-01, public": Set("MOT20", "MOT20/train"),
    "MOT15, FRCNN": Set("MOT15", "MOT15/train", "MOT15-frcnn"),
    "DanceTrack, YOLOX": Set("DanceTrack", "DanceTrack/val", "DanceTrack-yolox"),
    "KITTI, RRC": Set("KITTI", "KITTI/training", "KITTI-rrc"),  # two rows: cars and pedestrians
}
DOMAINS = {
    name: Set(name, f"domains/{name}")
    for name in (
        "3D-ZeF", "Ants", "BEE24", "GMOT-40", "SoccerNet", "SportsMOT", "UAVDT", "Zebrafish-machine", "ZebrafishLarvae",
    )
}  # fmt: skip


@cache
def load(root: Path, chosen: Set, stride: int = 1) -> list[tuple[Sequence, BoxTable]]:
    """Each sequence with its detections. `root` is the folder that holds MOT17/, KITTI/, detections/ and so on."""
    loaded = []
    for whole in open_data(root / chosen.data, sequences=[chosen.sequences], split=chosen.split):
        sequence = whole.strided(stride)
        if chosen.detections:
            detections = read_detections(root / "detections" / chosen.detections, sequence)
            loaded.append((sequence, sequence.view(detections)[0]))
        else:
            loaded.append((sequence, sequence.public()))
    return loaded
