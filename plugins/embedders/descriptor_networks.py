"""Builds kornia's descriptor networks. Each takes RGB in 0..1 and standardises its grey patch itself."""

from pathlib import Path

from kornia.color import RgbToGrayscale
from kornia.feature import HardNet, SOSNet, TFeat
from torch import nn

from mottrack_plugins.embedders.checkpoints import load_strictly, read_state


def descriptor(name: str, path: Path) -> nn.Module:
    network = {"hardnet": HardNet, "sosnet": SOSNet, "tfeat": TFeat}[name](pretrained=False)
    return nn.Sequential(RgbToGrayscale(), load_strictly(network, read_state(path), path)).eval()
