import numpy as np
import pytest
import torch
from PIL import Image


@pytest.fixture(scope="session")
def picture():
    """Smooth random colours, so that crops differ from each other as real ones do."""
    coarse = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((320, 240), Image.BICUBIC))


@pytest.fixture(scope="session")
def boxes():
    return np.array([[10, 10, 60, 130], [100, 40, 260, 230], [200, 5, 230, 60], [150, 150, 310, 200], [0, 90, 90, 240]])


@pytest.fixture(scope="session")
def seeded():
    """Builds a network with seeded weights, and batch-norm statistics that keep its outputs apart."""

    def build(create, shape):
        torch.manual_seed(0)
        network = create().eval()
        for layer in network.modules():
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
                layer.train().momentum = 1.0
        colours = torch.randn(8, shape[0], 4, 2) + torch.randn(8, shape[0], 1, 1)
        with torch.no_grad():
            network(torch.nn.functional.interpolate(colours, shape[1:], mode="bilinear"))
        return network.eval()

    return build


@pytest.fixture(scope="session")
def plain():
    """Unit vectors from a torch network, called the ordinary way on standardised crops."""

    def run(network, crops, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
        pixels = torch.tensor((np.asarray(crops) / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)
        with torch.no_grad():
            return torch.nn.functional.normalize(network(pixels.contiguous())).numpy()

    return run
