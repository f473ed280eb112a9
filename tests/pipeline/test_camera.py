import numpy as np
import pytest

import mottrack
from mottrack.data.opencv import load_cv2
from mottrack.errors import InputError
from mottrack.pipeline.camera import METHODS, CameraMotion, chain_cuts, chain_warps, count_identities

cv2 = load_cv2()


def estimate_warps(images, method="flow"):
    return np.array([motion.warp for motion in map(CameraMotion(method).update, images)])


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


def shift(x, y=0):
    return np.array([[1.0, 0, x], [0, 1, y]])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("pan", [0, 5])
def test_a_detected_lorry_that_fills_most_of_the_picture_is_not_the_camera(method, pan):
    scene, lorry = texture(0, 640, 360), texture(1, 560, 290)
    before, after = scene.copy(), moved(scene, shift(pan))
    before[70:, 30:590] = after[70:, 45:605] = lorry
    *_, motion = map(CameraMotion(method).update, [before, after])
    assert corner_error(motion.warp, shift(15), 640, 360) < 2  # the pictures alone cannot tell
    assert corner_error(motion.behind(np.array([[45.0, 70, 605, 360]]), np.ones(1)), shift(pan), 640, 360) < 1


def test_a_doubtful_box_over_everything_hides_nothing():
    scene = texture(0, 640, 360)
    *_, motion = map(CameraMotion().update, [scene, moved(scene, shift(7))])
    warp = motion.behind(np.array([[0.0, 0, 640, 360], [9, 9, 30, 60]]), np.array([0.05, 0.9]))
    assert corner_error(warp, shift(7), 640, 360) < 0.5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("speed", [2, 9])
def test_a_river_does_not_carry_a_fixed_camera_along(method, speed):
    before = texture(0, 640, 360)
    after = before.copy()
    after[125:] = moved(before, shift(speed))[125:]
    assert corner_error(estimate_warps([before, after], method)[1], shift(0), 640, 360) < 0.7


def captioned(image):
    image = image.copy()
    for top in (0, 330):
        image[top : top + 30] = 0
        cv2.putText(image, "CAM 04 2031-05-17 12:00:31 NORTH GATE", (4, top + 24), 0, 0.9, (255, 255, 255), 2)
    return image


@pytest.mark.parametrize("method", METHODS)
def test_a_burnt_in_clock_does_not_hold_a_panning_camera_still(method):
    faint = 100 + texture(0, 640, 360) // 8
    warps = estimate_warps([captioned(faint), captioned(moved(faint, shift(8)))], method)
    assert corner_error(warps[1], shift(8), 640, 360) < 1


@pytest.mark.parametrize(("gain", "offset"), [(0.5, 0), (1.3, 0), (1, 50)])
def test_flicker_is_not_motion(gain, offset):
    scene = texture(0, 640, 360)
    lit = cv2.convertScaleAbs(moved(scene, shift(6)), alpha=gain, beta=offset)
    assert corner_error(estimate_warps([scene, lit])[1], shift(6), 640, 360) < 1


def cuts(images, method="flow"):
    return [frame for frame, motion in enumerate(map(CameraMotion(method).update, images)) if motion.cut]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dress", [np.copy, captioned])
def test_cuts_are_found_also_under_captions_and_after_black_frames(method, dress):
    first, second, third = (dress(texture(seed, 640, 360)) for seed in range(3))
    assert cuts([first] * 4 + [second] * 4 + [0 * third] * 2 + [third] * 2, method) == [4, 10]


def test_a_fade_through_black_is_a_cut_only_if_the_scene_changes():
    first, second = texture(0, 320, 180), texture(1, 320, 180)
    gains = [1, 1, 0.75, 0.5, 0.25, *[0] * 10]

    def fade(into):
        return [cv2.convertScaleAbs(one, alpha=gain) for one, way in ((first, 1), (into, -1)) for gain in gains[::way]]

    assert cuts(fade(second)) == [25] and not cuts(fade(first))


def test_flashes_fast_pans_and_pictures_that_are_never_alike_are_no_cuts():
    wide = texture(0, 2000, 360)
    scene = wide[:, :640].copy()
    for gain, offset in ((0.1, 0), (1, 150), (4, 60), (0, 255)):
        assert not cuts([scene] * 4 + [cv2.convertScaleAbs(scene, alpha=gain, beta=offset)] + [scene] * 2)
    pan = [wide[:, left : left + 640] for left in (0, 0, 0, 0, 250, 500, 750)]
    assert not cuts(pan)
    assert corner_error(estimate_warps(pan)[-1], shift(-250), 640, 360) < 2
    assert not cuts(texture(seed, 640, 360) for seed in range(8))


def test_real_footage_has_no_cuts_at_any_stride_until_two_clips_are_joined(shared):
    driving, standing = (list(one.pictures.read(range(60))) for one in mottrack.open_data(shared / "data/KITTI/clip"))
    assert not any(cuts(clip[::stride]) for clip in (driving, standing) for stride in (2, 5, 10))
    assert cuts(standing[:5] + [picture[:370, :1224] for picture in driving[:5]]) == [5]


def test_a_cut_in_a_skipped_frame_falls_on_the_next_one_kept():
    assert chain_cuts(np.isin(range(10), [1, 7, 9]), range(0, 9, 3)).tolist() == [False, True, False]


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="Did you mean 'flow'"):
        CameraMotion("flo")
