import numpy as np
import pytest
import torch
import transformers

from mottrack.errors import InputError
from mottrack_plugins.trackformer.checkpoint import load_network, save_network, start_network
from mottrack_plugins.trackformer.features import FrozenEncoder
from mottrack_plugins.trackformer.network import Queries, as_tokens

FORMS = ["plain", "deformable"]
PIXELS = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))
IMAGE = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def started(folder, classes=("pedestrian",)):
    return start_network(str(folder), classes, 64, 96).eval()


def stock(folder):
    return transformers.AutoModelForObjectDetection.from_pretrained(folder).eval()


def test_without_tracks_the_plain_form_is_the_stock_detector(detectors):
    network, expected = started(detectors["plain"]), stock(detectors["plain"])(PIXELS)
    features = network.encode_pixels(PIXELS)
    decoded = network.decode(features, features, network.no_tracks())
    torch.testing.assert_close(decoded.boxes[-1], expected.pred_boxes[0])
    torch.testing.assert_close(decoded.logits[-1], expected.logits[0, :, 1:])  # person and background


def test_given_one_frame_twice_the_deformable_form_is_the_stock_detector(detectors):
    network, detector = started(detectors["deformable"]), stock(detectors["deformable"])
    for layer in detector.model.decoder.layers:  # these start as zeros, which would hide rows in the wrong order
        layer.encoder_attn.sampling_offsets.weight.normal_(std=0.1)
        layer.encoder_attn.attention_weights.weight.normal_(std=0.1)
    # The first layer samples relative to a box in ours and to the grid in theirs, so it may only look straight ahead.
    for values in detector.model.decoder.layers[0].encoder_attn.sampling_offsets.parameters():
        values.zero_()
    network.adopt(detector, {0: 1})
    expected, features = detector(PIXELS), network.encode_pixels(PIXELS)
    decoded = network.decode(features, features, network.no_tracks())
    torch.testing.assert_close(
        torch.cat([as_tokens(level) for level in features], 1), expected.encoder_last_hidden_state
    )
    torch.testing.assert_close(decoded.boxes[-1], expected.pred_boxes[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(decoded.logits[-1], expected.logits[0, :, 1:], atol=1e-3, rtol=0)


def test_the_deformable_form_reads_the_previous_frame(detectors):
    network = started(detectors["deformable"])
    now, before = network.encode_pixels(PIXELS), network.encode_pixels(PIXELS.flip(3))
    same, other = (network.decode(now, previous, network.no_tracks()).embeddings for previous in (now, before))
    assert not torch.allclose(same, other, atol=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_track_queries_come_first_and_object_queries_see_them(detectors, form):
    network = started(detectors[form]).train()
    features = network.encode_pixels(PIXELS)
    tracks = Queries(torch.randn(3, 64), torch.rand(3, 4))
    alone, together, reordered = (
        network.decode(features, features, given) for given in (network.no_tracks(), tracks, tracks.select([2, 0, 1]))
    )
    assert together.boxes.shape[1:] == (3 + 8, 4)
    torch.testing.assert_close(reordered.boxes[:, :3], together.boxes[:, [2, 0, 1]])
    assert not torch.allclose(alone.embeddings, together.embeddings[3:], atol=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_a_weights_file_restores_the_network(detectors, tmp_path, form):
    network = started(detectors[form], ("car", "tram"))
    save_network(tmp_path / "w.safetensors", network)
    restored = load_network(tmp_path / "w.safetensors")
    first, second = (n.decode(*[n.encode(torch.from_numpy(IMAGE))] * 2, n.no_tracks()) for n in (network, restored))
    assert restored.architecture.classes == ("car", "tram")
    assert torch.equal(first.logits, second.logits)
    assert str(detectors[form]).encode() not in (tmp_path / "w.safetensors").read_bytes()
    with pytest.raises(InputError, match="knows car, tram"):
        started(tmp_path / "w.safetensors", ("tram", "car"))


@pytest.mark.parametrize("form", FORMS)
def test_cached_features_equal_fresh_ones(detectors, form):
    network = started(detectors[form])
    encoder = FrozenEncoder(network)
    path = encoder.store(IMAGE)
    levels = zip(network.encode(torch.from_numpy(IMAGE)), encoder.encode(IMAGE), encoder.load(path), strict=True)
    for exact, fresh, cached in levels:
        assert torch.equal(fresh, cached)
        torch.testing.assert_close(fresh, exact, atol=5e-3, rtol=0)
    path.write_bytes(path.read_bytes()[:100])
    assert torch.equal(encoder.encode_cached(IMAGE)[0], encoder.encode(IMAGE)[0])


def test_the_cache_follows_the_picture_and_the_encoder_but_not_the_decoder(detectors):
    network = started(detectors["plain"])
    path = FrozenEncoder(network).store(IMAGE)
    assert FrozenEncoder(network).store(IMAGE[::-1]) != path
    network.box_head.layers[0].bias += 1
    assert FrozenEncoder(network).store(IMAGE) == path
    network.model.input_projection.bias += 1
    assert FrozenEncoder(network).store(IMAGE) != path
    assert FrozenEncoder(start_network(str(detectors["plain"]), ("car",), 48, 96)).store(IMAGE) != path


@pytest.mark.parametrize("image", [IMAGE / 255, IMAGE[..., 0], IMAGE[:0]])
def test_only_rgb_bytes_are_pictures(image):
    with pytest.raises(InputError, match="uint8 RGB"):
        FrozenEncoder(None).encode(image)


def test_other_models_are_refused(tmp_path):
    transformers.ResNetConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="neither a DETR"):
        started(tmp_path)
