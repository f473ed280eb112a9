import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from mottrack_plugins.odesa import figures
from mottrack_plugins.odesa.collage import MEMBERS, Chances, draw_collages
from mottrack_plugins.odesa.sampling import Atlas


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("draw", [figures.draw_walker, figures.draw_crawler])
def test_a_pose_keeps_lengths_and_a_view_is_a_rotation(draw):
    random = np.random.default_rng(0)
    rods = figures.add_marks(draw(random), random)
    builds, bends = torch.ones(2, len(rods), 2), torch.randn(1, len(rods), 3).expand(2, -1, -1)
    front, turned = figures.pose([rods, rods], builds, bends, torch.tensor([0, 0.7]), torch.tensor([0, 0.4])).numpy()
    lengths = np.linalg.norm(front[:, 3:6] - front[:, :3], axis=1)
    np.testing.assert_allclose(lengths, [np.linalg.norm(rod.vector) for rod in rods], atol=1e-5)
    np.testing.assert_allclose(turned[:, :3], Rotation.from_euler("yx", [0.7, -0.4]).apply(front[:, :3]), atol=1e-5)


def test_the_nearer_rod_is_painted_where_two_cross():
    rods = torch.tensor([[[-0.5, 0, 1, 0.5, 0.2, 1, 0.2, 0], [0, -0.6, 0, 0.1, 0.6, 0, 0.3, 1]]])
    box = figures.outline(rods).numpy()
    np.testing.assert_allclose(box, [[-0.7, -0.9, 0.7, 0.9]], atol=1e-6)
    canvas, textures = np.zeros((1, 3, 20, 20), np.float32), np.ones((1, 2, 3, 4, 4), np.float32)
    textures[0, 1] = 2
    figures.paint(canvas, box, rods.numpy(), textures, np.zeros(1, np.int64), np.zeros((1, 3), np.float32))

    centres = np.linspace(-0.95, 0.95, 20)
    pixels = np.stack(np.meshgrid(0.7 * centres, 0.9 * centres), axis=-1).reshape(-1, 2)
    near, far = (cdist(pixels, np.linspace(rod[:2], rod[3:5], 500)).min(axis=1) < rod[6] for rod in rods[0].numpy())
    assert (near & far).any()
    np.testing.assert_array_equal(canvas[0, 0].ravel(), np.where(near, 1, 2 * far))


def test_chances_hold_for_a_scene_or_a_figure_or_drift():
    chances = Chances(50 * MEMBERS)
    assert len(chances.of_scene().uniform().unique()) == 50
    assert torch.equal(*chances.of_figure(3).normal(1).chunk(2))
    drifting = chances.drifting(20)
    first, second = drifting.chunk(2)
    change = chances.change.chunk(2)[0]
    assert drifting.std() == pytest.approx(1, abs=0.03)
    assert (first * second)[change == 1].mean().abs() < 0.06 and (first * second)[change < 0.4].mean() > 0.8


@pytest.mark.parametrize("count", [2, 11, 64])
def test_collages_are_pictures_for_any_batch(picture, count):
    crops = draw_collages(Atlas([picture], "cpu"), count, 32)
    assert crops.shape == (2 * count, 3, 32, 32)
    assert crops.min() >= 0 and crops.max() <= 1


def test_a_pair_is_more_alike_than_others_of_its_scene(picture):
    crops = draw_collages(Atlas([picture], "cpu"), 12 * MEMBERS, 32)
    distances = torch.cdist(*crops[..., 8:24, 12:20].mean(dim=(2, 3)).view(2, 12, MEMBERS, 3))
    assert 0 < distances.diagonal(dim1=1, dim2=2).median() < 0.7 * distances.median()
