"""MuJoCo casts the rays, and knows what each pixel shows."""

import numpy as np
import pytest
import torch

from handrail import Ball, Disc, InputError, Problem, Robot, Scene, Space, check
from handrail.checking import Checker
from handrail.clouds import Camera, LiveCloud
from handrail.tasks.arm.geometry import MJCF

mujoco = pytest.importorskip("mujoco")
WALL = '<geom type="box" size="3 3 0.01" pos="0 0 2.01"/>'
LENS, SHAPE, NOISE = [260, 260, 159.5, 119.5], (240, 320), 0.002
SIDE = np.array([[0, 0, -1, 1.5], [0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 1.0]])


def ball(x, y, z, radius):
    return f'<geom type="sphere" size="{radius}" pos="{x} {y} {z}"/>'


def cast(*geoms, pose=None):
    pose = np.eye(4) if pose is None else pose
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{''.join(geoms)}</worldbody></mujoco>")
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    v, u = np.indices(SHAPE).reshape(2, -1)
    rays = np.stack([(u - LENS[2]) / LENS[0], (v - LENS[3]) / LENS[1], np.ones(len(u))], 1) @ pose[:3, :3].T
    depth, hit = np.empty(len(u)), np.empty(len(u), np.int32)
    mujoco.mj_multiRay(model, data, pose[:3, 3].copy(), rays.ravel(), None, True, -1, hit, depth, None, len(u), 100)
    return np.where(hit < 0, np.inf, depth).reshape(SHAPE)


def noisy(depth, seed=0, speckle=0.0):
    random = np.random.default_rng(seed)
    depth = depth + NOISE * np.minimum(depth, 5) ** 2 * random.standard_normal(SHAPE)
    depth[random.random(SHAPE) < 0.05] = 0
    return np.where(random.random(SHAPE) < speckle, random.uniform(0.3, 1.7, SHAPE), depth)


def live(robot=None, **options):
    return LiveCloud(Camera(LENS), robot, **{"clock": float, **options})


def gap(cloud, *points):
    return cloud.distance(torch.tensor(np.array(points, float))).numpy()


@pytest.mark.parametrize("slant", [0, 0.3, 1])
@pytest.mark.parametrize("resolution", [None, 0.005])
def test_a_rod_of_one_centimetre_is_kept_and_speckle_is_dropped(slant, resolution):
    ends = np.array([[-0.3 * slant, -0.4, 1.4], [0.3 * slant, 0.4, 1.5]])
    image = noisy(
        cast(WALL, f'<geom type="cylinder" size="0.005" fromto="{" ".join(map(str, ends.ravel()))}"/>'), 0, 0.01
    )
    image[20:22, 20:22] = 0.8
    cloud = live(resolution=resolution)
    cloud.update(image)
    axis = np.linspace(*ends, 400)
    assert gap(cloud, *axis).max() < 0.01
    before_wall = cloud.centers[cloud.centers[:, 2] < 1.9]
    assert np.linalg.norm(before_wall[:, None] - axis, axis=2).min(1).max() < 0.04


@pytest.mark.parametrize("tilt", [0, 45, 70, 82])
@pytest.mark.parametrize("resolution", [None, 0.002, 0.05])
def test_balls_cover_the_surface_between_pixels(tilt, resolution):
    cloud = live(resolution=resolution)
    cloud.update(cast(f'<geom type="box" size="0.4 0.4 0.0001" pos="0 0 1.5" euler="{tilt} 0 0"/>'))
    x, y = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 20_000))
    angle = np.radians(tilt)
    assert gap(cloud, *np.stack([x, y * np.cos(angle), 1.5 + y * np.sin(angle)], 1)).max() < 2e-4
    assert cloud.radii.max() < 0.015 + 1.5 * (resolution or 0.015)


def test_the_robot_is_removed_and_what_it_hides_or_nears_is_remembered():
    obstacle, cloud = ball(0, 0, 1.5, 0.05), live(Disc(0.15))
    cloud.update(noisy(cast(WALL, obstacle, ball(0.4, 0, 1, 0.15))), [0.4, 0, 1])
    assert gap(cloud, [0.4, 0, 1]) > 0.45
    for seed, at in enumerate([(0, 0, 1), (0, 0, 1.295), (0.202, 0, 1.5), (0.202, 0, 1.5)]):
        cloud.update(noisy(cast(WALL, obstacle, ball(*at, 0.15)), seed), at)
        assert gap(cloud, [0, 0, 1.45], [0.04, 0, 1.47]).max() < 0
        assert gap(cloud, at) > 0.12


def test_a_whole_arm_is_removed_with_its_base_and_what_it_holds():
    robot, joints = (
        Robot.load(MJCF, exempt=["base"]).holding("tip", (0, 0, 0.1), 0.06),
        [0, 0.3, 0, -2, 0, 2.3, 0, 0.02],
    )
    pose = np.array([[1, 0, 0, 0.3], [0, 0, 1, -1.5], [0, -1, 0, 0.4], [0, 0, 0, 1.0]])
    spheres = zip(*(part.tolist() for part in robot.body_spheres(torch.tensor(joints))), strict=True)
    wall = '<geom type="box" size="3 0.01 3" pos="0 0.6 0"/>'
    image = noisy(cast(wall, *(ball(*center, radius) for center, radius in spheres), pose=pose))
    blind, cloud = live(), live(robot)
    blind.update(image, poses=pose)
    cloud.update(image, joints, poses=pose)
    assert blind.centers[:, 1].min() < 0 and cloud.centers[:, 1].min() > 0.5
    assert check(Scene([cloud], robot), [joints]).safe and not check(Scene([blind], robot), [joints]).safe


@pytest.mark.parametrize("background", [WALL, ""])
def test_what_has_moved_away_is_cleared(background):
    cloud = live()
    for seed, x in enumerate([-0.3, 0.3, 0.3, 0.3, 0.3]):
        cloud.update(noisy(cast(background, ball(x, 0, 1, 0.15)), seed))
    assert gap(cloud, [-0.3, 0, 0.85]) > 0.3 and gap(cloud, [0.3, 0, 0.85]) < 0


def test_pixels_with_no_reading_clear_nothing():
    cloud, image = live(), cast(WALL)
    cloud.update(cast(WALL, ball(0, 0, 1, 0.1)))
    image[80:160, 120:200] = 0
    cloud.update(image)
    assert gap(cloud, [0, 0, 0.9]) < 0


def test_a_target_is_ignored_and_forgotten_but_its_neighbour_is_not():
    cloud, image = live(), noisy(cast(WALL, ball(0, 0, 1, 0.05), ball(0.14, 0, 1, 0.05)))
    cloud.update(image)
    assert gap(cloud, [0, 0, 0.95]) < 0
    cloud.update(image, ignore=Ball([0, 0, 1], 0.05))
    assert gap(cloud, [0, 0, 0.95]) > 0.06 and gap(cloud, [0.09, 0, 1]) < 0


def test_cameras_are_fused_and_each_must_be_fresh():
    now, box = [0.0], '<geom type="box" size="0.2 0.2 0.2" pos="0 0 1"/>'
    cloud = LiveCloud([Camera(LENS), Camera(LENS, SIDE)], clock=lambda: now[0])
    front, side = cast(box), cast(box, pose=SIDE)
    cloud.update([front, None])
    assert gap(cloud, [0.22, 0, 1.15]) < 0 and cloud.fault() == "camera 2 has given no frame"
    cloud.update([None, side])
    assert gap(cloud, [0.2, 0, 1.1], [0, 0, 0.8]).max() < 0 < gap(cloud, [0.24, 0, 1.15]) and cloud.fault() is None
    now[0] = 0.6
    cloud.update([front, None])
    assert "stale: the last frame of camera 2" in cloud.fault()
    cloud.update([front, side], time=1e9)
    assert "another clock" in cloud.fault()


def test_a_bound_checker_follows_the_cloud_and_never_takes_nothing_for_free_space():
    cloud, path = live(radius=0.05), torch.tensor([[-0.3, 0, 1], [0.3, 0, 1.0]])
    checker = Checker.of(Scene([cloud]), ["x", "y", "z"])
    assert "no frame" in checker(path).reason
    cloud.update(cast(WALL))
    assert 0.93 < checker(path).clearance < 0.95
    before, problem = cloud.snapshot(), Problem(Scene([cloud]), Space(["x", "y", "z"]))
    cloud.update(cast(WALL, ball(0, 0, 1.1, 0.06)))
    assert not checker(path).safe and check(Scene([before]), path).safe
    assert not problem.check(path[None])[0].safe
    for blank in (0, np.nan, np.inf):
        cloud.update(np.full(SHAPE, blank, float))
        assert "empty frame" in cloud.fault() and gap(cloud, [0, 0, 1.04]) < 0
    cloud.reset()
    cloud.update(cast(WALL), ignore=Ball([0, 0, 0], 10))
    assert "not free space" in checker(path).reason


def test_integer_images_need_a_scale_and_their_extremes_are_no_reading():
    image = np.full(SHAPE, 1500, np.uint16)
    image[0], image[1] = 0, 65535
    with pytest.raises(InputError, match="scale"):
        Camera(LENS).points(image)
    points = Camera(LENS, SIDE, 0.001).points(image)
    assert len(points) == 238 * 320 and np.allclose(points[:, 0], 0, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Camera([[260, 0, 0], [0, 260, 0], [160, 120, 1]]), "transposed"),
        (lambda: Camera(LENS, SIDE.T), "transposed"),
        (lambda: Camera(LENS, np.diag([1, 1, -1, 1])), "rotation"),
        (lambda: Camera(LENS, scale=1000), "millimetres"),
        (lambda: live().update(np.ones((60, 80))), "not for an image of 80x60"),
        (lambda: live().update(np.ones((480, 640))), "not for an image of 640x480"),
        (lambda: live().update(np.ones((*SHAPE, 3))), "shape"),
        (lambda: live(Disc(0.1)).update(np.ones(SHAPE)), "joints"),
        (lambda: live().update(np.ones(SHAPE), [0, 0, 0]), "no robot"),
        (lambda: live().update(np.ones(SHAPE), ignore=[Ball([0, 0], 1)]), "three dimensions"),
        (lambda: LiveCloud([Camera(LENS)] * 2).update(np.ones(SHAPE)), "each of the 2 cameras"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_camera_does_not_erase_what_another_sees_in_its_last_frame():
    camera, wall = Camera([150, 150, 79.5, 59.5]), np.full((120, 160), 1.5)
    rod, cloud, path = wall.copy(), LiveCloud([camera, camera], max_age=1e9), [[-0.4, 0, 1], [0.4, 0, 1]]
    rod[:, 80:82] = 1.0
    for frames, safe in ([rod, wall], False), ([None, wall], False), ([wall, None], True):
        cloud.update(frames)
        assert check(Scene([cloud]), path).safe == safe


def test_a_floor_that_is_seen_from_just_above_has_no_gaps():
    below = (np.arange(480.0)[:, None] - 239.5) / 600 + np.zeros(640)
    cloud = LiveCloud(Camera([600, 600, 319.5, 239.5]))
    cloud.update(np.where(below > 0, 0.1 / below, np.inf))
    assert cloud.distance(np.linspace([0, 0.1, 0.5], [0.3, 0.1, 5], 2000)).max() < 0


def test_millimetres_in_floats_need_a_scale():
    with pytest.raises(InputError, match="give scale"):
        LiveCloud(Camera([150, 150, 79.5, 59.5])).update(np.full((120, 160), 1500.0))
