"""Robots with joints, against every shape and link constraint."""

import arm_oracle
import numpy as np
import pytest

from handrail import (
    Ball,
    Box,
    Cylinder,
    Function,
    HalfSpace,
    InputError,
    Mesh,
    Problem,
    Robot,
    Scene,
    Space,
    Speed,
    check,
)
from handrail.binding import Binding
from handrail.checking import Checker
from handrail.geometry.hulls import Solid, spiral
from handrail.geometry.margins import entry_margins
from handrail.geometry.tables import Settings
from handrail.optimize.contacts import find_contacts
from handrail.optimize.repair import LONGEST_STEP, divisions, repair
from handrail.optimize.retiming import between
from handrail.robots.description import Description, Joint


def pointer(tip=None, lift=False):
    """A solid at the end of a bar 1 m long that turns about z, or with `lift` slides along it."""
    kind, out = "prismatic" if lift else "revolute", arm_oracle.pose([1, 0, 0])
    joints = Joint("turn", "base", "bar", kind, axis=np.eye(3)[2]), Joint("end", "bar", "tip", origin=out)
    return Robot(Description("base", joints, {"tip": (tip or Solid.sphere(0.1),)}))


@pytest.mark.parametrize("block", range(4))
def test_random_arms_agree_with_coal(block):
    verdicts = [arm_oracle.trial(seed) for seed in range(95 * block, 95 * block + 95)]
    assert 20 < sum(verdicts) < 85


def test_random_arms_get_out_of_a_violation_and_never_deeper():
    assert 60 < sum(map(arm_oracle.easing_trial, range(400))) < 340


def test_a_link_is_checked_along_its_arc_and_not_its_chord():
    hit = check(Scene([Ball([1.15, 0.1, 0], 0.1)], pointer()), [[-1.0], [1.0]])
    assert (hit.safe, hit.link) == (False, "tip")
    assert check(Scene([Ball([0.54, 0, 0], 0.1)], pointer()), [[-1.0], [1.0]]).clearance == pytest.approx(
        0.26, abs=1e-4
    )


@pytest.mark.parametrize("turn", [6.2, 4 * np.pi, 1e3, 1e90])
def test_a_whole_turn_is_not_ruled_out_by_its_ends(turn):
    checker = Checker.of(Scene([Ball([0, 1, 0], 0.1)], pointer()), ["turn"])
    assert not checker(np.array([[0], [turn]]), exact=False).safe


def test_a_half_space_and_a_region_see_a_links_corners():
    robot, quarter = pointer(Solid.box(np.array([0.1, 0.3, 0.1]))), [[-0.7], [0.8]]
    corner = np.hypot(1.1, 0.3)
    for shape in (HalfSpace([1, 0, 0], 1.2), Cylinder([0, 0, 0], 1.2, 2, keep="in"), Box([0, 0], [2.4, 9], keep="in")):
        assert check(Scene([shape], robot), quarter).clearance == pytest.approx(1.2 - corner, abs=1e-4)


def test_a_link_that_keeps_its_height_in_a_box_is_safe_in_every_search():
    scene = Scene([Box([0, 0, 0.89], [4, 4, 2], keep="in", margin=0.05)], pointer())
    assert check(scene, [[0], [1]]).safe and Checker.of(scene, ["turn"])(np.array([[0], [1]]), exact=False).safe


def test_a_region_binds_a_named_link_even_if_that_never_moves():
    assert not check(Scene([Ball([5, 0, 0], 1, keep="in", link="base")], pointer()), [[0.0]]).safe


def test_an_unknown_link_is_refused_by_name():
    for constraint in (Ball([0, 0, 0], 1, links="top"), Ball([0, 0, 0], 1, allow=["top"]), Speed(1, link="top")):
        with pytest.raises(InputError, match=r"unknown link 'top'. Did you mean 'tip'"):
            check(Scene([constraint], pointer()), [[0.0]], times=1)
    with pytest.raises(InputError, match="geometric"):
        check(Scene([Function(lambda p: p[..., 0], 1, False, link="tip")], pointer()), [[0.0]])


def test_a_link_that_rests_on_a_mesh_sinks_no_deeper_into_any_part_of_it():
    for heights in ([-0.0955, -0.0915], [-0.0915, -0.0955]):
        corners = [[1 + x, y, z] for z in heights for x, y in ((0, 0), (0.02, 0), (0, 0.02))]
        mesh = Mesh((corners, [[0, 1, 2], [3, 4, 5]]))
        scene = Scene([mesh], pointer(Solid.box(np.full(3, 0.1)), lift=True))
        checker = Checker(Binding(scene, ["turn"], False, resting={mesh: {"tip": 0.005}}))
        assert checker.prove(np.array([[0.006, 0], [0.004, 0]]), Settings()).passed
        assert not checker.prove(np.array([[0.006, 0], [0.002, 0]]), Settings()).passed


@pytest.mark.parametrize("shape", ["ball", "plate", "needle", "lattice", "drum"])
def test_the_furthest_vertex_of_an_awkward_hull_is_found(shape):
    random, lattice = np.random.default_rng(0), np.indices((6, 6, 6)).reshape(3, -1).T / 20
    points = {
        "ball": spiral(2000) / 5,
        "plate": spiral(300) * [0.3, 0.3, 1e-7],
        "needle": spiral(300) * [0.3, 1e-5, 1e-5],
        "lattice": lattice + random.normal(0, 1e-9, lattice.shape),
        "drum": Solid.cylinder(0.2, 0.01).vertices.astype(np.float32) + random.normal(0, 1e-13, (128, 3)),
    }[shape]
    normals = np.vstack([np.eye(3), -np.eye(3), spiral(300), np.eye(3) + random.normal(0, 1e-6, (3, 3))])
    planes = [HalfSpace(normal, 5, velocity=[0, 0, 0]) for normal in normals]  # one that may move binds every link
    binding = Checker.of(Scene(planes, pointer(Solid.hull(points))), ["turn"], True).binding
    margins = entry_margins(binding.world, binding.rules, binding.entries[0], np.zeros((1, 1, 1)), None)[0]
    truth = (5 - ((points + np.eye(3)[0]) @ normals.T).max(0)) / np.linalg.norm(normals, axis=1)
    assert (margins.ravel() <= truth).all()
    np.testing.assert_allclose(margins.ravel(), truth, atol=1e-9)


@pytest.mark.parametrize("seed", range(2 * len(arm_oracle.KINDS)))
def test_gradients_match_finite_differences(seed):
    random, kind, arm, path = arm_oracle.random_case(seed)
    constraint = Speed(1, link="link1") if kind == "speed" else arm_oracle.random_constraint(kind, arm, random)[0](0.01)
    problem = Problem(Scene([constraint], arm.robot), Space(arm.channels, dt=0.1))
    states, times, steps = path[:2, :-1], path[:2, -1], 1e-5 * np.eye(path.shape[1])[:-1]
    last = steps[:, None, :-1] * [[0], [1]]
    if kind == "speed":  # its gradient is by the rates alone, which is all of it over a short step
        states, times, last = (
            states[0] + np.outer([0, 1e-4], random.normal(size=len(steps))),
            times[0] + np.array([0, 1e-4]),
            last / 1e4,
        )
    margins, gradients = problem.linearize(states, times)
    numeric = (problem.margins(states + last, times) - problem.margins(states - last, times))[:, 1].T / 2 / last.max()
    clear = margins[1] > -(kind == "speed") * 9
    np.testing.assert_allclose(
        problem.spread(gradients)[1, clear], numeric[clear], atol=1e-3 * max(1, np.abs(numeric).max())
    )

    def nearest(row):
        contacts, slopes = find_contacts(problem.checker, row[None], Settings(), 3.0, 1.0)
        return (contacts["value"].min(), slopes[contacts["value"].argmin(), :-1]) if len(contacts) else (-1, None)

    if (found := nearest(path[0]))[0] > 0:
        numeric = [(nearest(path[0] + step)[0] - nearest(path[0] - step)[0]) / 2e-5 for step in steps]
        np.testing.assert_allclose(found[1], numeric, atol=1e-3)


def test_a_path_that_grazes_is_repaired_with_its_ends_kept():
    checker, rows = (
        Checker.of(Scene([Box([0.5, -0.1], [0.1, 0.21])]), ["x", "y"]),
        np.array([[0, 0], [0.3, 0], [1, 0.0]]),
    )
    repaired = repair(checker, rows)
    assert checker(repaired).safe and np.array_equal(repaired[[0, -1]], rows[[0, -1]])
    assert np.abs(repaired - between(rows, divisions(rows, LONGEST_STEP))).max() < 0.01
    assert checker(repair(checker, rows[:2] + np.array([0.2, 0]))).safe
    assert repair(Checker.of(Scene([Box([0.5, 0], [0.1, 1e4])]), ["x", "y"]), rows) is None
