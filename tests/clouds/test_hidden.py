"""Hidden space, against rays that meet boxes and balls in closed form."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handrail import Ball, Box, Disc, HalfSpace, InputError, Scene, check
from handrail.clouds import Camera, Cloud, LiveCloud
from handrail.clouds.files import read_depth

LENS, SHAPE = [150, 150, 79.5, 59.5], (120, 160)
FRONT = np.eye(4)
SIDE = np.array([[0, 0, -1, 1.5], [0, 1, 0, 0], [1, 0, 0, 1.3], [0, 0, 0, 1.0]])
BEHIND = [0, 0, 1.5]
"""In the crate's shadow from the front, and in plain view from the side."""


def box(center, size, turn=None):
    turn = np.eye(3) if turn is None else turn

    def first_hit(eye, rays):
        with np.errstate(all="ignore"):
            ends = (np.array([[-0.5], [0.5]]) * size - (eye - center) @ turn)[:, None] / (rays @ turn)
        enter, leave = ends.min(0).max(1), ends.max(0).min(1)
        return np.where((enter <= leave) & (enter > 0), enter, np.inf)

    return first_hit


def ball(center, radius):
    def first_hit(eye, rays):
        a, b, c = (rays**2).sum(1), rays @ (center - eye), ((center - eye) ** 2).sum() - radius**2
        return np.where((b > 0) & (b * b > a * c), (b - np.sqrt(np.abs(b * b - a * c))) / a, np.inf)

    return first_hit


ROOM = box([0, 0, 2.55], [20, 20, 0.1]), box([-1.55, 0, 0], [0.1, 20, 20])
CRATE = box([0, 0, 1.15], [0.3, 0.3, 0.3])


def rays_of(u, v, pose):
    return np.stack([(u - LENS[2]) / LENS[0], (v - LENS[3]) / LENS[1], np.ones(len(u))], 1) @ pose[:3, :3].T


def cast(*solids, pose=FRONT):
    rays = rays_of(*np.indices(SHAPE).reshape(2, -1)[::-1], pose)
    return np.min([solid(pose[:3, 3], rays) for solid in solids], 0).reshape(SHAPE)


def live(robot=None, cameras=None, **options):
    return LiveCloud(cameras or Camera(LENS), robot, clock=float, **options)


def safe(cloud, *rows, radius=0.0):
    return check(Scene([cloud], Disc(radius)), np.array(rows, float)).safe


@pytest.mark.parametrize("seed", range(4))
def test_balls_fill_every_shadow_to_any_distance_and_leave_the_view_free(seed):
    random, pose = np.random.default_rng(seed), np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(random_state=seed).as_matrix(), random.normal(size=3)
    centers = random.uniform([-0.3, -0.3, 0.8], [0.3, 0.3, 1.6], (3, 3)) @ pose[:3, :3].T + pose[:3, 3]
    turns = Rotation.random(3, random_state=seed).as_matrix()
    solids = [box(center, random.uniform(0.04, 0.3, 3), turn) for center, turn in zip(centers, turns, strict=True)]
    solids += [box(pose[:3, :3] @ [0, 0, 2.6] + pose[:3, 3], [20, 20, 0.2], pose[:3, :3])] * (seed % 2)
    cloud = live(cameras=Camera(LENS, pose))
    cloud.update(cast(*solids, pose=pose))
    u, v = random.uniform([0, 0], [159, 119], (20_000, 2)).T

    def depths(apart):
        around = [rays_of(u + du, v + dv, pose) for du in (-apart, 0, apart) for dv in (-apart, 0, apart)]
        return np.min([[solid(pose[:3, 3], rays) for rays in around] for solid in solids], 0)

    rays, last, first = rays_of(u, v, pose), depths(1).max(0), depths(1).min(0)
    hidden = (pose[:3, 3] + rays * (last + 10 ** random.uniform(-2, 3.5, len(u)))[:, None])[last < np.inf]
    assert cloud.distance(hidden).max() < 0.005 and (cloud.distance(hidden) < 0).mean() > 0.999
    assert cloud.hides(hidden).mean() > 0.97
    seen = pose[:3, 3] + rays * random.uniform(0.05, min(first.min(), 2) - 0.08, (len(u), 1))
    assert cloud.distance(seen).min() > 0.03 and not cloud.hides(seen).any()


@pytest.mark.parametrize("depth", [1.01, 1.03, 1.1, 2, 30, 3000])
def test_a_point_cannot_cross_or_start_in_a_shadow(depth):
    cloud = live()
    cloud.update(cast(CRATE))
    assert not any(safe(cloud, [-depth, y * depth, depth], [depth, y * depth, depth]) for y in (-0.14, 0, 0.071))
    assert not safe(cloud, [0.013, 0.027, depth + 0.02])


def test_space_beside_a_shadow_and_out_of_view_stays_open():
    cloud, surfaces_only = live(), live(shadows=False)
    for own in (cloud, surfaces_only):
        own.update(cast(CRATE, ROOM[0]))
    assert safe(cloud, [0.22, 0, 0.5], [0.22, 0, 1.1], [0.32, 0, 1.5], [3, 0, 1.5], [0, 0, -2])
    assert safe(surfaces_only, BEHIND) and not safe(cloud, BEHIND)
    assert not Cloud([[0, 0, 1]]).hides(np.array([BEHIND], float)).any()


def test_what_one_camera_sees_is_free_also_while_the_robot_blocks_it():
    cloud, robot = live(Disc(0.15), [Camera(LENS), Camera(LENS, SIDE)]), [0.7, 0.7, 1.4]
    for at in (robot, [0.7, 0, 1.4]):
        cloud.update([cast(CRATE, ball(at, 0.15), *ROOM, pose=pose) for pose in (FRONT, SIDE)], at)
        assert safe(cloud, BEHIND) and not safe(cloud, [0, 0, 1.15])


def test_a_moving_camera_remembers_what_it_saw_free_and_hidden():
    cloud, away = live(), np.diag([-1.0, 1, -1, 1])
    for pose, free in (FRONT, False), (away, False), (SIDE, True), (FRONT, True):
        cloud.update(cast(CRATE, *ROOM, box([0, 0, -2], [9, 9, 0.1]), pose=pose), poses=pose)
        assert safe(cloud, BEHIND) == free and not safe(cloud, [0, 0, 1.15])


@pytest.mark.parametrize(("step", "shake"), [(0.4, 0), (0.4, 0.01), (0.008, 0), (0.008, 0.001)])
def test_an_obstacle_that_arrives_hides_what_was_free_and_frees_what_it_leaves(step, shake):
    cloud, pose = live(), np.eye(4)
    for i, x in enumerate(np.arange(-0.2, 0.201, step)):
        pose[1, 3] = shake * (i % 2)
        cloud.update(cast(box([x, 0, 1.15], [0.2, 0.2, 0.3]), ROOM[0], pose=pose), poses=pose)
    body = np.random.default_rng(0).uniform([0.11, -0.09, 1.03], [0.27 if shake else 0.3, 0.09, 1.3], (2000, 3))
    assert cloud.distance(body).max() < 0.002 and safe(cloud, [-0.2, 0, 0.5], [-0.2, 0, 2.3])


def test_a_shadow_goes_with_its_obstacle_also_beyond_the_cameras_range():
    cloud = live()
    for x in (-0.3, 0.3):
        cloud.update(cast(ball([x, 0, 1], 0.12)))
    assert safe(cloud, [-0.3, 0, 1], [-1.5, 0, 5]) and not safe(cloud, [1.5, 0, 5])


def test_the_robot_casts_no_shadow_and_keeps_the_place_where_it_has_been():
    cloud = live(Disc(0.06), margin=0.01)
    for at in ([0.35, 0, 1.0], [0.25, 0, 1.5], [0.2, 0, 1.5], [0.15, 0, 1.5], [0.1, 0, 1.5], [0.35, 0, 1.0]):
        cloud.update(cast(CRATE, ball(at, 0.06), ROOM[0]), at)
        assert safe(cloud, at, radius=0.06)
    assert safe(cloud, [0.35, 0, 1], [0.6, 0, 1.7], [0.35, 0, 1.5], [0.1, 0, 1.5], radius=0.06)
    assert not safe(cloud, [0.1, 0, 1.5], BEHIND, radius=0.06)


def test_a_robot_that_presses_against_a_shadow_does_not_creep_into_it():
    cloud, at = live(Disc(0.06), margin=0.01), np.array([0.5, 0, 1.5])
    for _ in range(12):
        cloud.update(cast(CRATE, ball(at, 0.06), ROOM[0]), at)
        at[0] -= cloud.distance(at) - 0.06 - 0.002  # 8 mm into the margin
    assert 0.06 + 0.15 * 1.5 < at[0] < 0.36


def test_a_surface_goes_on_behind_the_robot():
    cloud, at = live(Disc(0.15)), [0, 0, 1]
    cloud.update(cast(ball(at, 0.15), ROOM[0]), at)
    assert safe(cloud, at, [0, 0, 2.2], radius=0.15) and not safe(cloud, [0, 0, 2.2], [0, 0, 3])


@pytest.mark.parametrize("seen_before", [False, True])
def test_an_ignored_target_casts_no_shadow_and_erases_no_other(seen_before):
    cloud, target = live(), [0.1, 0, 0.7]
    for solids in ([CRATE], [CRATE, ball(target, 0.06)]) if seen_before else ([CRATE],):
        cloud.update(cast(*solids, ROOM[0]))
    cloud.update(cast(CRATE, ball(target, 0.06), ROOM[0]), ignore=Ball(target, 0.06))
    assert safe(cloud, [0, 0, 0.3], target, [0.13, 0, 0.9], [0.3, 0, 0.9], radius=0.03)
    assert not safe(cloud, [0.12, 0, 1.15])


@pytest.mark.parametrize("shape", [Box(BEHIND, [1, 0.2, 0.2]), HalfSpace([0, 0, 1], 1.4)])
def test_an_ignored_shape_is_cut_out_of_a_shadow(shape):
    cloud = live()
    cloud.update(cast(CRATE, ROOM[0]), ignore=shape)
    assert safe(cloud, [0.4, 0, 1.5], BEHIND, radius=0.09) and not safe(cloud, [0, 0, 1.3])
    assert cloud.hides(np.array([BEHIND, [0, 0, 1.3]])).tolist() == [False, True]


def test_an_obstacle_outside_the_bounds_hides_what_is_inside():
    cloud = live(bounds=[[-1, -1, 1.1], [1, 1, 3]])
    cloud.update(cast(CRATE, ROOM[0]))
    assert not safe(cloud, [0, 0, 1.2])


@pytest.mark.parametrize("share", [0.05, 0.3, 0.5])
@pytest.mark.parametrize("nothing", [0, np.nan])
def test_scattered_dropouts_block_nothing_and_open_nothing(share, nothing):
    random, image, cloud = np.random.default_rng(0), cast(CRATE, ROOM[0]), live()
    image[random.random(SHAPE) < share] = nothing
    image[random.random(SHAPE) < 0.002] = -np.inf
    cloud.update(image)
    assert cloud.distance(random.uniform([-0.5, -0.4, 0], [0.5, 0.4, 0.9], (5000, 3))).min() > 0.05
    assert cloud.distance(random.uniform([0.5, -0.6, 1], [1.0, 0.6, 2.3], (5000, 3))).min() > 0.02
    assert cloud.distance(random.uniform([-0.14, -0.14, 1.03], [0.14, 0.14, 1.3], (5000, 3))).max() < 0.002


@pytest.mark.parametrize("seen_before", [False, True])
@pytest.mark.parametrize(
    ("rows", "half", "value", "first_blocked"),
    [
        (slice(50, 70), 10, 0, 0.05),
        (slice(0, 120), 20, np.nan, 0.05),
        (slice(0, 120), 8, 0, 1.25),
        (slice(57, 63), 3, -np.inf, 0.05),
        (slice(57, 63), 3, 0.1, 0.05),
    ],
)
def test_a_patch_with_no_reading_or_too_near_hides_its_rays(rows, half, value, first_blocked, seen_before):
    cloud, image = live(cameras=Camera(LENS, min_range=0.2)), cast(ROOM[0])
    if seen_before:
        cloud.update(image)
    image[rows, 80 - half : 80 + half] = value
    cloud.update(image)
    assert cloud.distance(np.linspace([0, 0, first_blocked], [0, 0, 2.4], 200)).max() < 0
    assert safe(cloud, [0.3, 0, 0.8], [0.8, 0, 2.2])
    cloud.update(cast(ROOM[0]))
    assert safe(cloud, [0, 0, 0.05], [0, 0, 2.3])


def test_a_robot_that_gives_no_reading_is_not_walled_in():
    cloud, at = live(Disc(0.08)), [0, 0.05, 0.3]
    cloud.update(np.where(cast(ball(at, 0.08)) < np.inf, 0, cast(ROOM[0])), at)
    assert safe(cloud, at, [0, 0.3, 2], radius=0.08)


@pytest.mark.parametrize("max_range", [None, 2.6])
def test_what_is_out_of_range_is_not_forgotten(max_range):
    cloud, back, floor = live(cameras=Camera(LENS, max_range=max_range)), np.eye(4), box([0, 0.55, 0], [20, 0.1, 20])
    back[2, 3] = -2
    for pose in (FRONT, back):
        image = cast(CRATE, floor, pose=pose)
        cloud.update(np.where(image < 2.6, image, np.inf), poses=pose)
        assert not safe(cloud, [0, 0, 0.5], [0, 0, 1]) and not safe(cloud, [0, 0, 1.15])
    assert safe(cloud, [0, 0, -2], [0, 0, 0.9])


def test_a_range_must_rise():
    with pytest.raises(InputError, match="max_range"):
        Camera(LENS, min_range=1, max_range=0.5)


def test_the_space_above_a_real_bin_is_open_and_below_it_is_not(shared):
    names = "input-0.depth.png", "camera-0.intrinsics.txt", "camera-0.pose.txt"
    cloud = read_depth(*(shared / "files/depth" / name for name in names), 1e-4)
    above = np.random.default_rng(0).uniform([0.62, 0, 0], [1.2, 0.38, 0.4], (20_000, 3))
    assert cloud.distance(above).min() > 0
    assert safe(cloud, [0.7, 0.1, 0.1], [1.15, 0.28, 0.1], [0.97, 0.18, 0.3], [0.97, 0.18, -0.15], radius=0.04)
    assert not safe(cloud, [0.97, 0.18, -0.4])
