import numpy as np
import pytest
from matplotlib.colors import rgb_to_hsv

from mottrack import create_embedder
from mottrack.errors import InputError


def test_equals_a_plain_histogram_of_each_stripe():
    crops = np.random.default_rng(0).integers(0, 256, (3, 64, 32, 3), np.uint8)
    stripes = rgb_to_hsv(crops[:, :, 6:26] / 255).reshape(12, -1, 3) + 1e-9  # a value on an edge goes to the upper bin
    counts = [np.histogramdd(stripe.clip(0, 1), (8, 4, 4), [(0, 1)] * 3)[0] for stripe in stripes]
    expected = np.sqrt(np.reshape(counts, (3, -1)) / (64 * 20))
    assert create_embedder("histogram").encode(crops) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_flat_crop_has_a_unit_vector(level):
    vectors = create_embedder("histogram").embed(np.full((9, 9, 3), level, np.uint8), [[0, 0, 9, 9]])
    assert np.linalg.norm(vectors) == pytest.approx(1)


@pytest.mark.parametrize("option", ["stripes=0", "width=1.5", "hue_bins=1000", "stripes=64,hue_bins=32,value_bins=32"])
def test_options_out_of_range_are_refused(option):
    with pytest.raises(InputError, match=option.partition("=")[0]):
        create_embedder(f"histogram:{option}")
