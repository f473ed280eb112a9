import numpy as np
import pytest
from PIL import Image


def blobs(seed, size=(200, 160)):
    """A synthetic picture with smooth, colourful blobs of several sizes."""
    random = np.random.default_rng(seed)
    layers = [
        np.asarray(Image.fromarray(random.integers(0, 256, (n, n, 3), np.uint8)).resize(size, Image.BICUBIC), float)
        for n in (8, 20)
    ]
    return np.mean(layers, axis=0).astype(np.uint8)


@pytest.fixture(scope="session")
def picture():
    return blobs(0)


@pytest.fixture(scope="session")
def photographs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    for seed in range(2):
        Image.fromarray(blobs(seed)).save(folder / f"{seed}.png")
    return folder
