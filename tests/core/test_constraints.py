import copy

import numpy as np
import pytest
import torch
from oracle import box_distance

from handrail import (
    Acceleration,
    Ball,
    Box,
    Constraint,
    Cylinder,
    Disc,
    Function,
    Grid,
    HalfSpace,
    InputError,
    Jerk,
    Limit,
    Orientation,
    Plane,
    Problem,
    Scene,
    Space,
    Speed,
    check,
)

WALLS = np.random.default_rng(0).random((23, 37)) < 0.2
SHAPES = [
    Ball([0.1, 0.2], 0.7),
    Ball([0.1, 0.2], 0.7, keep="in"),
    Ball([0.1, 0.2], 0.7, power=4, keep="in"),
    Box([0.1, 0.2], [1.0, 0.4]),
    Box([0.1, 0.2], [1.0, 0.4], keep="in"),
    Box([0.1, 0.2], [1.0, 0.4], rpy=[0, 0, 0.7]),
    Plane([1, 2], 0.3, 0.1),
    HalfSpace([1, 2], 0.3),
    HalfSpace([1, 2], 0.3, keep="out"),
    Limit(["y", "x"], -0.5, [0.4, 0.6]),
    Limit("y", -0.5, 0.4, keep="out"),
    Grid(WALLS, 0.1, [-1.2, -1.9], angle=0.3),
    Function(lambda p: p[..., 0].sin() * p[..., 1], 2),
]


def points(count=200):
    return torch.rand(count, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * 2 - 1


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: f"{shape.kind}-{shape.keep}")
def test_gradients_match_finite_differences(shape):
    problem, at = Problem(Scene([shape], Disc(0.05)), Space(["x", "y"])), points()
    with torch.inference_mode():
        gradient = problem.spread(problem.linearize(at, None)[1])
    steps = torch.eye(2, dtype=torch.float64) * 1e-7
    numeric = [(problem.margins(at + step, None) - problem.margins(at - step, None)) / 2e-7 for step in steps]
    torch.testing.assert_close(gradient, torch.stack(numeric, -1), atol=1e-6, rtol=0)


@pytest.mark.parametrize("power", [1, 1.5, 2, 4, 30])
def test_a_ball_barrier_above_zero_means_the_whole_robot_is_clear(power):
    scene, at = Scene([Ball([0.1, 0], 0.4, power, margin=0.05)], Disc(0.1)), points(100)
    barrier = Problem(scene, Space(["x", "y"])).linearize(at, None, barrier=True)[0][:, 0]
    assert 0 < (barrier > 0).sum() < len(at)
    assert all(check(scene, row[None]).safe for row in at[barrier > 0])


@pytest.mark.parametrize("power", [1, 1.5, 4, 12])
def test_a_power_ball_in_three_dimensions_has_its_true_distance(power):
    random = np.random.default_rng(0)
    surface = random.normal(size=(50, 3))
    surface /= (np.abs(surface) ** power).sum(1, keepdims=True) ** (1 / power)
    normals = np.sign(surface) * np.abs(surface) ** (power - 1)
    gaps = random.uniform(0, 2, 50)
    at = surface + gaps[:, None] * normals / np.linalg.norm(normals, axis=1, keepdims=True)
    measured = Ball([0, 0, 0], 1, power).distance(at)
    assert (measured <= gaps + 1e-12).all()
    np.testing.assert_allclose(measured, gaps, atol=5e-5)


def test_a_grid_gives_the_exact_distance_inside_and_out():
    at = np.random.default_rng(1).uniform(-3, 40, (3000, 2))
    to_walls, to_free = (box_distance(at[:, None] - np.argwhere(x) - 0.5, 0.5).min(1).clip(0) for x in (WALLS, ~WALLS))
    to_rim = (-box_distance(at - np.divide(WALLS.shape, 2), np.divide(WALLS.shape, 2))).clip(0)
    measured, truth = Grid(WALLS).distance(torch.from_numpy(at)).numpy(), np.minimum(to_walls, to_rim) - to_free
    np.testing.assert_allclose(measured[to_rim > 0], truth[to_rim > 0], atol=1e-12)
    assert (measured[to_rim == 0] <= truth[to_rim == 0] + 1e-9).all()


def test_the_centre_of_a_ball_has_a_direction():
    for dtype in (torch.float32, torch.float64):
        problem = Problem(Scene([Ball([1, 2], 0.5), Ball([1, 2], 0.5, 4)]), Space(["x", "y"]))
        assert (problem.linearize(torch.tensor([[1, 2]], dtype=dtype), None, True)[1].norm(dim=-1) > 0.01).all()


def test_the_radius_pads_places_but_not_velocities():
    scene = Scene([Ball([0, 0], 2, on=["vx", "vy"], keep="in")], Disc(0.5))
    assert check(scene, [[1.0, 0.0]], ["vx", "vy"]).clearance == pytest.approx(1)
    assert check(Scene([Ball([0, 0], 2, on=["a", "b"])], Disc(0.5)), [[3, 0]], ["a", "b"]).clearance == pytest.approx(
        0.5
    )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Ball([0, float("nan")], 1), "finite"),
        (lambda: Ball([0, 0], 0), "above 0"),
        (lambda: Ball([0, 0], 1, power=0.5), "at least 1"),
        (lambda: Ball([0, 0], 1, on=["x"]), "1 channels"),
        (lambda: Ball([0, 0], 1, keep="inside"), "Did you mean 'in'"),
        (lambda: Ball([0, 0], 1, track=[[1, 0, 0], [0, 1, 1]]), "increase"),
        (lambda: Box([0, 0], [1]), "2 numbers"),
        (lambda: HalfSpace([0, 0], 1), "zero"),
        (lambda: Limit("x", 2, 1), "above max"),
        (lambda: Limit("x"), "min, max or both"),
        (lambda: Speed(-1), "negative"),
        (lambda: Box([0, 0, 0], [1, 1, 1], rpy=[0, 0, 90]), "degrees"),
        (lambda: Box([0, 0], [1, 1], rpy=[1, 0, 0]), "about z alone"),
        (lambda: Box([0, 0, 0], [1, 1, 1], xyzw=[0, 0, 1, 1]), "unit quaternion"),
        (lambda: Box([0, 0, 0], [1, 1, 1], links=["a"], allow=["b"]), "give one of"),
        (lambda: Cylinder([0, 0], 1, 1), "3 numbers"),
        (lambda: Plane([0, 0, 1], 0, 0), "above 0"),
        (lambda: Orientation("hand", [0, 0, 1], [0, 0, 0], 0.1), "direction must not be zero"),
        (lambda: Orientation("hand", [0, 0, 1], [0, 0, 1], 15), "degrees"),
        (lambda: Jerk(1, link="hand"), "only a speed"),
        (lambda: check(Scene([Speed(1, link="hand")]), [[0, 0]], times=1), "needs a robot"),
        (lambda: Grid([[0, 2]]), "0 and 1"),
        (lambda: check(Scene([Function(lambda p: p, 1)]), [[0, 0]]), "must map"),
    ],
)
def test_mistakes_surface_at_once(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


class Tilted(Ball):
    """A user's class: torch alone, with a tensor and an array of its own beside those that it inherits."""

    def __init__(self):
        super().__init__([0.0, 0.0], 0.5)
        self.turn, self.table = torch.tensor([[0.0, 1.0], [-1.0, 0.0]]).double(), np.array([1.0])

    def linearize(self, points):
        assert isinstance(self.table, np.ndarray)
        offset = (points - self.center) @ self.turn
        return offset.norm(dim=-1) - self.radius, torch.nn.functional.normalize(offset, dim=-1) @ self.turn.T


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_users_constraint_is_given_tensors_of_its_own_precision(dtype):
    scene, at = Scene([Tilted()]), torch.tensor([[3.0, 4.0]], dtype=dtype)
    margins, gradients = Problem(scene, Space(["x", "y"])).linearize(at, None)
    assert (margins.dtype, margins.item(), gradients.flatten().tolist()) == (dtype, 4.5, pytest.approx([0.6, 0.8]))
    with torch.autocast("cpu", torch.bfloat16):
        assert check(scene, [[-1.0, 0.7], [1.0, 0.7]]).clearance == pytest.approx(0.2, abs=1e-4)


def test_margins_are_differentiable_and_shapes_compose_in_a_function():
    shapes = [Ball([0, 0], 1), Ball([0, 0], 1, 4), Box([0, 0], [2, 2]), HalfSpace([0, -1], -1), Grid(WALLS)]
    problem = Problem(Scene(shapes), Space(["x", "y"]))
    at = torch.tensor([[0.0, 1.7]], dtype=torch.float64) + 0.01
    slopes = torch.autograd.functional.jacobian(lambda x: problem.margins(x, None), at)[0, :, 0]
    torch.testing.assert_close(slopes, problem.linearize(at, None)[1][0], atol=1e-4, rtol=0)
    either = Function(lambda p: torch.maximum(shapes[0].distance(p), shapes[2].distance(p)), 1)
    assert check(Scene([either]), [[-3.0, 1.5], [3.0, 1.5]]).clearance == pytest.approx(0.5, abs=1e-3)


class Learned(Constraint):
    """Single precision throughout, and a cache of its own."""

    lipschitz, dimension, calls = 1.0, 2, 0

    def __init__(self):
        super().__init__()
        self.weights = torch.tensor([1.0, 0.0])

    def distance(self, points):
        self.calls += 1
        return (points.float() @ self.weights).to(points)


class Static(Constraint):
    lipschitz, dimension = 1.0, 2
    distance = staticmethod(lambda points: points[..., 0].abs())


def test_the_checker_calls_a_users_constraint_as_it_was_made():
    for constraint in (learned := Learned(), Static()):
        assert check(Scene([constraint]), [[1, 1], [2, 2]]).clearance == pytest.approx(1, abs=1e-3)
    assert learned.calls


@pytest.mark.parametrize("whole", [torch.tensor([[1, 1]]), np.array([[1, 1]])])
def test_whole_numbers_are_points_too(whole):
    shapes = Box([0.5, 0.5], [1.5, 1.5]), HalfSpace([1, 1], 0.5), Ball([0.5, 0.5], 0.9)
    expected = [-0.25, -1.5 / 2**0.5, 0.5**0.5 - 0.9]
    assert [shape.distance(whole).item() for shape in shapes] == pytest.approx(expected)
    assert Problem(Scene(shapes), Space(["x", "y"])).margins(whole, None)[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("shape", [Ball([0, 1], 0.5, 4), Box([1, 1], [1, 2]), Grid(WALLS)], ids=lambda own: own.kind)
def test_shapes_run_under_autograd_and_can_be_copied_afterwards(shape):
    at = torch.rand(20, 2, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * 3
    torch.testing.assert_close(Function(shape.distance, 1).linearize(at), copy.deepcopy(shape).linearize(at))


@pytest.mark.parametrize(
    ("shape", "name"),
    [(Box([0, 0], [1, 1]), "size"), (Limit("x", 0), "max"), (Ball([0, 0], 1), "power"), (Ball([0, 0], 1), "keep")],
)
def test_a_change_that_would_go_unheeded_is_refused(shape, name):
    with pytest.raises(InputError, match=f"{name} cannot change"):
        setattr(shape, name, 2)


def test_changes_in_place_are_heeded():
    ball, current = Ball([5, 5], 0.3), torch.tensor([-1.0, 1.0])
    ball.center, ball.radius = torch.zeros(2, requires_grad=True), 0.2
    problem, sample = Problem(Scene([ball]), Space(["x", "y"], current=current)), torch.tensor([[[1.0, 0.0]]])
    assert problem.check(sample)[0].safe
    current[1] = 0
    assert not problem.check(sample)[0].safe


def test_a_rate_has_a_margin_at_every_row_of_a_short_chunk():
    problem = Problem(Scene([Acceleration(1), Ball([0, 0], 1)]), Space(["x", "y"], dt=0.1))
    states = torch.ones(1, 1, 2)
    assert problem.linearize(states, problem.clock(states))[0].shape == (1, 1, 2)
    assert problem.margins(states, problem.clock(states)).min() == pytest.approx(2**0.5 - 1)


def test_a_negative_size_cannot_be_slipped_in():
    for name in ("radius", "margin"):
        with pytest.raises(InputError, match=name):
            setattr(Ball([0, 0], 1), name, -1)


class Blunt(Ball):
    """It leaves its gradient to autograd, through the centre that it inherits."""

    def distance(self, points):
        return (points - self.center).abs().amax(-1) - self.radius

    linearize = Constraint.linearize


def test_a_subclass_finds_its_centre_as_a_tensor():
    assert check(Scene([Blunt([1, 0], 0.5)]), [[0, 1], [2, 1]]).clearance == pytest.approx(0.5, abs=1e-4)


def test_a_subclass_that_would_be_misread_is_refused_or_unproved():
    class Gentle(Speed):
        def distance(self, points):
            return 1 - points.norm(dim=-1)

    class Steep(Constraint):
        curvature = "concave"

        def distance(self, points):
            return 100 * (1 - points[..., 0])

    with pytest.raises(InputError, match="rates"):
        check(Scene([Gentle(1)]), [[0, 0], [0.5, 0]], times=0.01)
    assert check(Scene([Steep()]), [[0, 0], [0.95, 0]]).safe
    assert not check(Scene([Steep()], Disc(0.1)), [[0, 0], [0.95, 0]]).safe
