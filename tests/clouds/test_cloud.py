import itertools
import math

import numpy as np
import pytest
import torch
from oracle import terraces, voxel_mesh
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from handrail import Ball, Box, Capsule, Cylinder, Disc, HalfSpace, InputError, Mesh, Scene, check
from handrail.clouds import Cloud, clean
from handrail.clouds.removal import in_shapes, shapes


def segment_distance(points, start, end):
    along = np.clip((points - start) @ (end - start) / ((end - start) @ (end - start)), 0, 1)
    return np.linalg.norm(points - start - along[:, None] * (end - start), axis=1)


def sheet(steps, size=1.0):
    x, y = np.meshgrid(*(np.arange(0, size, step) for step in steps))
    return np.stack([x.ravel(), y.ravel(), 0 * x.ravel()], 1)


SHAPES = {
    "blob": lambda random: random.normal(size=(2000, 3)),
    "sheet": lambda random: sheet((0.03, 0.02)),
    "repeats": lambda random: np.repeat(random.normal(size=(5, 3)), 300, 0),
    "halving": lambda random: np.outer(0.5 ** np.arange(600), [1, 0, 0]),
    "outlier": lambda random: np.vstack([random.random((500, 3)), [1e11, 0, 0]]),
    "one": lambda random: random.normal(size=(1, 3)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_distance_is_exact(shape):
    random = np.random.default_rng(0)
    points = SHAPES[shape](random)
    radii, queries = 0.2 * random.random(len(points)) ** 4, np.vstack([random.normal(size=(419, 3)), points[:1]])
    truth = (cdist(queries, points) - radii).min(1)
    shaped = torch.tensor(queries).view(2, 30, 7, 1, 3)
    assert np.allclose(Cloud(points, radii).distance(shaped).flatten(), truth, rtol=0, atol=1e-12)
    short = Cloud(points, radii, reach=0.3)
    assert np.allclose(short.distance(shaped).flatten(), truth.clip(max=0.3), rtol=0, atol=1e-12)
    assert np.allclose([check(Scene([short]), [row]).clearance for row in queries[:20]], truth[:20], atol=1e-3)


def test_gradient_matches_finite_differences_and_autograd():
    random = np.random.default_rng(1)
    cloud, points = Cloud(random.normal(size=(300, 3))), torch.tensor(random.normal(size=(50, 3)), requires_grad=True)
    steps = 1e-7 * torch.eye(3, dtype=torch.float64)
    numeric = (cloud.distance(points[:, None] + steps) - cloud.distance(points[:, None] - steps)) / 2e-7
    assert torch.allclose(cloud.linearize(points)[1], numeric, atol=1e-6)
    assert torch.allclose(torch.autograd.grad(cloud.distance(points).sum(), points)[0], numeric, atol=1e-6)
    assert cloud.linearize(points.float())[1].dtype == torch.float32
    assert cloud.distance(torch.tensor([[math.nan, 0, 0], [0, math.inf, 0]])).isnan().all()


@pytest.mark.parametrize("origin", [0.0, 4e6])
@pytest.mark.parametrize("resolution", [0, 0.1])
def test_verdict_never_overstates_the_clearance(origin, resolution):
    random, verdicts = np.random.default_rng(2), set()
    points = origin + random.random((150, 3))
    scene = Scene([Cloud(points, 0.01, resolution, margin=0.005)], Disc(0.01))
    for _ in range(25):
        line = origin + random.uniform(-0.3, 1.3, (2, 3))
        truth, report = segment_distance(points, *line).min() - 0.025, check(scene, line)
        assert report.safe <= (truth >= 0)
        assert truth - (1e-4 + 3**0.5 * resolution) <= report.clearance <= truth + (1e-8 if report.safe else 1e-4)
        verdicts.add(report.safe)
    assert verdicts == {True, False}
    assert any("does not show is unchecked" in note for note in report.notes)


@pytest.mark.parametrize("sampling", ["square", "scan lines", "random", "uneven", "repeated"])
def test_a_point_cannot_slip_through_a_surface(sampling):
    random = np.random.default_rng(3)
    points = {
        "square": sheet((0.02, 0.02)),
        "scan lines": sheet((0.002, 0.04)),
        "random": random.random((3000, 3)) * (1, 1, 0),
        "uneven": sheet((0.02, 0.02), 1.01) ** 2,
        "repeated": np.repeat(sheet((0.05, 0.05)), 20, 0),
    }[sampling]
    cloud, crossings = Cloud(points), torch.tensor(random.uniform(0.05, 0.94, (20_000, 3)) * (1, 1, 0))
    assert cloud.distance(crossings).max() < 0
    assert cloud.distance(crossings + torch.tensor([0, 0, 0.15])).min() > 0
    assert not check(Scene([cloud]), [[0.51, 0.51, -1], [0.51, 0.51, 1]]).safe


def test_a_stray_point_stays_small_and_is_kept():
    cloud = Cloud(np.vstack([sheet((0.01, 0.01)), [0.5, 0.5, 1.0]]))
    assert -0.05 < cloud.distance(torch.tensor([0.5, 0.5, 1.0])) < 0


def test_a_large_cloud_is_thinned_into_balls_that_hold_every_point():
    points = np.random.default_rng(4).random((400_000, 3)) * (1, 1, 0)
    cloud = Cloud(points, 0.001)
    assert len(cloud.radii) < 250_000 and cloud.radii.max() < 0.004
    assert cloud.distance(torch.tensor(points[::7])).max() <= -0.001 + 1e-12


def test_invalid_points_are_dropped_and_an_empty_cloud_is_not_free():
    bad = [[math.nan, 0, 0], [0, math.inf, 0], [3.4e38, 0, 0]]
    assert Cloud([*bad, [1, 2, 3]], [1, 1, 1, 0.5]).radii.tolist() == [0.5]
    for points in (bad, [], np.empty((0, 3))):
        report = check(Scene([Cloud(points)]), [[0, 0, 0], [1, 1, 1]])
        assert not report.safe and "not free space" in report.reason


def test_a_cloud_goes_stale():
    now = [5.0]
    scene = Scene([Cloud([[9, 9, 9]], max_age=1.0, clock=lambda: now[0])])
    assert check(scene, [[0, 0, 0]]).safe
    now[0] = 6.1
    assert "stale" in check(scene, [[0, 0, 0]]).reason


def test_a_cloud_can_move():
    scene = Scene([Cloud([[-1, 0, 0]], 0.1, velocity=[1, 0, 0])])
    assert check(scene, [[0, 0, 0]] * 2, times=0.5).clearance == pytest.approx(0.4, abs=1e-4)
    assert not check(scene, [[0, 0, 0]] * 2, times=2.0).safe


@pytest.mark.parametrize("slack", [-0.05, 0.0, 0.1, 3000.0])
def test_points_are_found_within_any_slack_of_any_shape(slack):
    random, turn = np.random.default_rng(0), {"rpy": [0.3, -1.0, 2.0], "margin": 0.01}
    directions = random.normal(size=(3000, 3))
    points = (
        random.uniform(-0.6, 0.6, (3000, 3)) + max(slack, 0) * directions / np.linalg.norm(directions, axis=1)[:, None]
    )
    for shape in (
        Ball([0.1, 0, 0], 0.3),
        Ball([0.1, 0, 0], 0.3, 6),
        Ball([0.1, 0, 0], 0.5 + max(slack, 0) * 2, keep="in"),
        Box([0.1, 0, 0], [0.9, 0.3, 0.4], **turn),
        Cylinder([0.1, 0, 0], 0.2, 0.9, **turn),
        Capsule([0.1, 0, 0], 0.2, 0.6, **turn),
        Mesh(voxel_mesh(terraces(random)), [-0.2, 0.2, -0.2], scale=0.2, **turn),
        HalfSpace([0, 0, 1], 0.2 + max(slack, 0)),
        Cloud(random.uniform(-0.4, 0.4, (40, 3)), 0.15),
    ):
        expected = shape.distance(points) < shape.margin + slack
        assert 0 < expected.sum() < len(points), shape.kind
        assert np.array_equal(in_shapes(shapes(shape), points, np.full(len(points), slack)), expected), shape.kind


def test_clean_removes_only_what_it_is_told_to():
    random = np.random.default_rng(5)
    points = random.random((4000, 3))
    x, y, z = points.T
    ignore = [Ball([1, 1, 1], 0.3, margin=0.1), Box([0, 1, 0.5], [0.4, 0.4, 2])]
    kept = clean(points, Disc(0.2), [0.5, 0.5, 0.5], ignore=ignore, bounds=[[0, 0, 0.1], [1, 1, 1]], padding=0.05)
    far = (cdist(points, [[0.5, 0.5, 0.5], [1, 1, 1]]) > [0.25, 0.4]).all(1)
    assert np.array_equal(kept, points[far & ((x > 0.2) | (y < 0.8)) & (z >= 0.1)])
    assert np.array_equal(clean(points, ignore=HalfSpace([0, 0, -1], -0.5)), points[z > 0.5])
    company = cKDTree(points).query_ball_point(points, 0.06, return_length=True) - 1
    assert sorted(map(tuple, clean(points, isolation=0.06))) == sorted(map(tuple, points[company >= 3]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"points": np.zeros((5, 2))}, "shape"),
        ({"points": [[1, 2, 3], [1, 2]]}, "one length"),
        ({"points": "cloud.pcd"}, "numbers"),
        ({"points": np.broadcast_to(0.0, (20_000_001, 3))}, "at most"),
        ({"radius": -1}, "radius"),
        ({"radius": math.nan}, "radius"),
        ({"radius": [1, 2]}, "radius"),
        ({"resolution": -1}, "resolution"),
        ({"keep": "in"}, "inside"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Cloud(**{"points": [[0, 0, 0]], **arguments})


@pytest.mark.parametrize(("apart", "noise"), [*itertools.product([8, 14, 20, 30, 40], [0.002, 0.005]), (40, 0.0175)])
def test_noisy_scan_lines_are_bridged(apart, noise):
    random, points = np.random.default_rng(apart), sheet((0.0035, 0.0035 * apart))
    points[:, 2] += random.normal(0, noise, len(points))
    crossings = random.uniform(0.15, 0.8, (5000, 3)) * (1, 1, 0)
    cloud = Cloud(points)
    assert cloud.distance(crossings).max() < 0
    assert cloud.distance(crossings + np.array([0, 0, 0.03 + 4 * noise + 0.004 * apart])).min() > 0


def test_a_narrow_leg_under_a_table_is_no_scan_line():
    leg = np.stack(np.meshgrid([0.49, 0.5, 0.51], [0.5], np.arange(-0.7, 0, 0.01)), -1).reshape(-1, 3)
    assert Cloud(np.vstack([sheet((0.01, 0.01)), leg])).radii.max() < 0.03


def test_a_heap_of_equal_points_is_one_point():
    cloud = Cloud(np.vstack([sheet((0.02, 0.02)), np.full((200_000, 3), 3.0)]))
    assert cloud.distance(np.array([3.0, 3.0, 3.0])) < 0 < cloud.distance(np.array([3.0, 3.0, 13.0]))


def test_the_gap_between_two_poles_stays_open():
    rise = np.tile(np.arange(200), 2)
    poles = np.column_stack(
        [0.02 * np.cos(2.4 * rise) + np.repeat([0, 0.4], 200), 0.02 * np.sin(2.4 * rise), rise / 100]
    )
    assert check(Scene([Cloud(poles)]), [[0.2, -1, 1], [0.2, 1, 1]]).clearance > 0.1


@pytest.mark.parametrize("count", [1, 2, 6, 8, 12])
@pytest.mark.parametrize("height", [0.4, 20])
def test_strays_do_not_make_each_other_large(count, height):
    strays = np.random.default_rng(count).normal([0.5, 0.5, height], height / 20, (count, 3))
    cloud = Cloud(np.vstack([sheet((0.01, 0.01)), strays]))
    assert cloud.radii.max() < 0.1 and cloud.distance(strays).max() < 0


def test_a_handful_of_far_points_stay_apart():
    assert check(Scene([Cloud([[0, 0, 0], [9, 0, 0], [0, 9, 0]])]), [[1, 1, -1], [4, 4, 1]]).safe


@pytest.mark.parametrize("steps", [(2, 2), (0.06, 1.8)])
def test_a_sparse_surface_beside_a_dense_one_is_closed_by_small_balls(steps):
    cloud = Cloud(np.vstack([sheet(steps, 19), sheet((0.01, 0.01)) + 40]))
    crossings = np.random.default_rng(0).uniform(0.5, 17.5, (5000, 3)) * (1, 1, 0)
    assert cloud.distance(crossings).max() < 0 < cloud.distance(crossings + np.array([0, 0, 0.7])).min()
