"""Data layouts. Each is a function from a path to a list of sequences, or to None if the path is not in its layout."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl

_LAYOUTS = (
    ("demo", "demo", "A synthetic scene that needs no download.", ""),
    ("mot", "mot", "MOT15/16/17/20, DanceTrack, SportsMOT, CVAT's MOT export.", "Milan et al., 2016"),
    ("kitti", "kitti", "KITTI tracking.", "Geiger et al., CVPR 2012"),
    ("mots", "mots", "MOTS20 and KITTI-MOTS, scored on masks.", "Voigtlaender et al., CVPR 2019"),
    ("visdrone", "visdrone", "VisDrone-MOT.", "Zhu et al., TPAMI 2021"),
    ("bdd100k", "bdd100k", "BDD100K box tracking.", "Yu et al., CVPR 2020"),
    ("coco-video", "coco_video", "COCO annotations with videos and track ids.", ""),
    ("files", "files", "Bare files of labels or detections: MOT text, CSV, or CVAT's XML.", ""),
    ("footage", "files", "Videos or picture folders with no labels.", ""),
)


@hookimpl
def mottrack_datasets() -> Iterator[Entry]:
    for name, module, summary, reference in _LAYOUTS:
        yield Entry(name, f"{__name__}.{module}:{name.replace('-', '_')}", summary, reference)
