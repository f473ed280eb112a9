import numpy as np
import pytest

from mottrack.data.opencv import load_cv2
from mottrack.errors import InputError
from mottrack.pipeline.camera import METHODS, CameraMotion, chain_warps, count_identities

cv2 = load_cv2()


def estimate_warps(images, method="flow"):
    return np.array(list(map(CameraMotion(method).update, images)))


def texture(seed, width, height):
    random = np.random.default_rng(seed)
    layers = (random.uniform(0, 127, (height // grain, width // grain, 3)) for grain in (12, 80))
    return (
        sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
        .clip(0, 255)
        .astype(np.uint8)
    )


def moved(image, warp):
    return cv2.warpAffine(image, warp, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def corner_error(found, true, width, height):
    return np.abs((found - true) @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]).max()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (1225, 371), (320, 240)])
def test_a_known_motion_is_recovered(method, width, height):
    scene = texture(0, width, height)
    true = cv2.getRotationMatrix2D((width / 2, height / 2), 0.8, 1.01 if method == "flow" else 1)
    true[:, 2] += 0.02 * width, -0.01 * height
    warps = estimate_warps([scene, moved(scene, true)], method)
    np.testing.assert_array_equal(warps[0], np.eye(2, 3))
    assert corner_error(warps[1], true, width, height) < 1


def test_a_large_passer_by_does_not_move_the_camera():
    scene, person = texture(0, 960, 540), texture(1, 300, 500)
    true = np.array([[1.0, 0, 6], [0, 1, 2]])
    before, after = scene.copy(), moved(scene, true)
    before[20:520, 300:600] = after[20:520, 280:580] = person
    assert corner_error(estimate_warps([before, after])[1], true, 960, 540) < 0.5


@pytest.mark.parametrize("method", METHODS)
def test_black_frames_cuts_and_other_sizes_give_the_identity_and_are_counted(method):
    black, dot = np.zeros((540, 960, 3), np.uint8), np.zeros((1, 1, 3), np.uint8)
    scene = texture(0, 960, 540)
    warps = estimate_warps([dot, dot, black, black, texture(1, 960, 540), scene, np.roll(scene, 3, axis=1)], method)
    np.testing.assert_array_equal(warps[:-1], np.tile(np.eye(2, 3), (6, 1, 1)))
    assert count_identities(warps) == 5


@pytest.mark.parametrize("frames", [range(9), range(2, 9, 3), range(4, 5)])
def test_chained_warps_move_a_point_as_the_single_ones_do(frames):
    warps = np.eye(2, 3) + np.random.default_rng(0).normal(0, 0.1, (9, 2, 3))
    slow = quick = np.array([3.0, 4.0])
    for warp in warps[frames[0] + 1 : frames[-1] + 1]:
        slow = warp @ [*slow, 1]
    for warp in chain_warps(warps, frames):
        quick = warp @ [*quick, 1]
    np.testing.assert_allclose(quick, slow)


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="Did you mean 'flow'"):
        CameraMotion("flo")
