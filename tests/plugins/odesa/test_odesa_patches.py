import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from mottrack.errors import InputError, MottrackError
from mottrack_plugins.odesa import scenes
from mottrack_plugins.odesa.patches import (
    KeypointPatches,
    create_keypoint_detector,
    draw_jitter,
    find_regions,
    lower_resolution,
)
from mottrack_plugins.odesa.sampling import Atlas, Dice, pixel_centres, project
from mottrack_plugins.odesa.scenes import read_homography, read_scenes


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def keypoint_patches(folder, limit=10):
    return KeypointPatches(read_scenes(folder, limit, 0), create_keypoint_detector("sift", "cpu"), "cpu")


def correlations(pairs):
    """Of each anchor with each positive or its mirror image."""
    centred = pairs - pairs.mean(dim=(1, 2, 3), keepdim=True)
    anchors, positives = torch.nn.functional.normalize(centred, dim=(1, 2, 3)).chunk(2)
    return torch.maximum(*(anchors.flatten(1) @ each.flatten(1).T for each in (positives, positives.flip(3))))


def test_the_atlas_samples_as_opencv_warps(picture):
    to_picture = np.array([[15, 4, 90], [-3, 17, 70], [0.02, -0.03, 1]])
    to_square = np.array([[1 / 16, 0, 1 / 32 - 1], [0, 1 / 16, 1 / 32 - 1], [0, 0, 1]])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    expected = cv2.warpPerspective(picture, to_picture @ to_square, (32, 32), flags=flags)
    atlas = Atlas([picture[:31, :17], picture], "cpu")
    patch = atlas.sample(torch.tensor([1]), torch.tensor(to_picture[None]).float(), 32)
    np.testing.assert_allclose(255 * patch[0].permute(1, 2, 0), expected, atol=1.5)


def test_large_regions_do_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (256, 128))[..., None].repeat(3, axis=2)
    region = torch.tensor([[[64.0, 0, 128], [0, 64, 128], [0, 0, 1]]])
    assert (Atlas([stripes], "cpu").sample(torch.tensor([0]), region, 32) - 0.5).abs().max() < 0.01


@pytest.mark.parametrize(("level", "published"), [("none", 1), ("easy", 0.85), ("hard", 0.72)])
def test_jitter_gives_the_overlaps_of_hpatches(level, published):
    x, y = (2 * axis for axis in pixel_centres(80, "cpu"))
    u, v = project(draw_jitter(Dice("cpu", 300), level).inverse(), x, y)
    before, after = x**2 + y**2 < 1, u**2 + v**2 < 1
    overlaps = (before & after).sum(dim=(1, 2)) / (before | after).sum(dim=(1, 2))
    assert overlaps.median().item() == pytest.approx(published, abs=0.04)


def test_a_pair_shows_one_region_and_no_region_comes_twice(photographs):
    patches = keypoint_patches(photographs)
    similarity = correlations(patches.draw(10_000, 32, "none", 0.5))
    assert len(similarity) == len(patches) > 10
    assert (similarity.argmax(dim=1) == torch.arange(len(patches))).all()
    assert correlations(patches.draw(10_000, 32, "hard", 0.5)).diagonal().mean() < similarity.diagonal().mean() - 0.05
    at_first = correlations(patches.draw(10_000, 32, "tough", 0))
    assert at_first.diagonal().mean().item() == pytest.approx(similarity.diagonal().mean().item(), abs=0.02)


def test_homographies_follow_shrunk_pictures(tmp_path, picture, monkeypatch):
    homography = np.array([[1.4, 0.1, 5], [-0.05, 1.5, 12], [1e-4, 0, 1]])
    Image.fromarray(picture).save(tmp_path / "1.ppm")
    Image.fromarray(cv2.warpPerspective(picture, homography, (320, 260))).save(tmp_path / "2.ppm")
    np.savetxt(tmp_path / "H_1_2", homography)
    monkeypatch.setattr(scenes, "MAX_SIDE_PIXELS", 180)
    assert correlations(keypoint_patches(tmp_path).draw(100, 32, "none", 0.5)).diagonal().min() > 0.99


def test_real_scenes_line_up(shared):
    patches = keypoint_patches(shared / "data/homographies/v_dogman")
    assert correlations(patches.draw(200, 32, "none", 0.5)).diagonal().median() > 0.85


def test_scenes_and_photographs_are_found_at_any_depth(tmp_path, picture):
    for name in ("a.JPG", "more/b.png", "more/.hidden.png", "scene/1.png", "scene/2.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(picture).save(tmp_path / name)
    np.savetxt(tmp_path / "scene/H_1_2", np.eye(3))
    (tmp_path / "more/loop").symlink_to(tmp_path)
    assert [len(scene.pictures) for scene in read_scenes(tmp_path, 9, 0)] == [4, 4, 2]
    assert len(read_scenes(tmp_path, 2, 0)) == 2
    (tmp_path / "scene/2.png").unlink()
    with pytest.raises(InputError, match="no picture named 2"):
        read_scenes(tmp_path, 9, 0)


@pytest.mark.parametrize(
    "text", ["\ufeff2 0 1\r\n0 2 1\r\n\r\n0 0 1\r\n", "2,0,1\n0,2,1\n0,0,1", "2\t0\t1\n0\t2\t1\n0\t0\t1"]
)
def test_homographies_as_people_save_them(tmp_path, text):
    (tmp_path / "H_1_2").write_bytes(text.encode())
    assert read_homography(tmp_path / "H_1_2").tolist() == [[2, 0, 1], [0, 2, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    "text", ["", "1 0 0\n0 1 0", "title\n1 0 0\n0 1 0\n0 0 1", "0 0 0\n" * 3, "nan 0 0\n0 1 0\n0 0 1"]
)
def test_a_bad_homography_is_named(tmp_path, text):
    (tmp_path / "H_1_2").write_text(text)
    with pytest.raises(InputError, match="H_1_2"):
        read_homography(tmp_path / "H_1_2")


@pytest.mark.parametrize("size", [(1, 1), (90, 60)])
def test_blank_pictures_are_refused(tmp_path, size):
    Image.new("RGB", size).save(tmp_path / "blank.png")
    with pytest.raises(InputError, match="too few keypoints"):
        keypoint_patches(tmp_path)


def test_keynet_runs_through_kornia(picture, monkeypatch):
    """With random weights, since the real ones are a download."""
    from kornia import feature

    untrained = feature.KeyNetDetector(pretrained=False, num_features=200).requires_grad_(False)
    for weights in untrained.parameters():
        weights.abs_()  # or its last ReLU may leave no response
    monkeypatch.setattr(feature, "KeyNetDetector", lambda **options: untrained)
    regions = find_regions(picture, create_keypoint_detector("keynet", "cpu"))
    assert len(regions) > 5
    assert ((regions[:, :2, 2] >= 0) & (regions[:, :2, 2] <= torch.tensor([200, 160]))).all()

    def offline(**options):
        raise OSError("no network")

    monkeypatch.setattr(feature, "KeyNetDetector", offline)
    with pytest.raises(MottrackError, match="--keypoints sift"):
        create_keypoint_detector("keynet", "cpu")


def test_resolution_is_lowered_as_by_pooling_but_without_it(monkeypatch):
    crops, functional = torch.rand(1, 3, 64, 64), torch.nn.functional
    monkeypatch.setattr(torch, "rand", lambda count: torch.tensor([0.5, 0.5]))
    expected = functional.interpolate(functional.adaptive_avg_pool2d(crops, (36, 29)), 64, mode="bilinear")
    monkeypatch.delattr(functional, "adaptive_avg_pool2d")  # Apple's GPUs refuse these sizes
    torch.testing.assert_close(lower_resolution(crops), expected)
