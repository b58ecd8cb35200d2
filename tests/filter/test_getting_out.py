"""A filter moves out of a violation, never deeper, and says when it is stuck."""

import numpy as np
import pytest
from arms import JOINTS, write_arm
from loops import XY, Point, run_exact, towards, unpack_so101

from handrail import Ball, Box, Grid, HalfSpace, Limit, Plane, Robot, SafetyFilter, Scene, check
from handrail.tasks.arm.geometry import CHANNELS, MJCF, polar, pose_over

TRACKING = ["learned", "exact"]


@pytest.mark.parametrize("tracking", TRACKING)
@pytest.mark.parametrize("depth", [0.0, 1e-4, 0.05])
def test_it_moves_out_of_a_half_space_and_never_deeper(depth, tracking):
    scene = Scene([HalfSpace([1, 0], 0)])
    out, _ = run_exact(SafetyFilter(scene, XY, 0.1, tracking), [depth, 0], [-0.5, 0], 0.05, 3)
    assert out[-1] == pytest.approx([-0.5, 0])
    deeper, reports = run_exact(SafetyFilter(scene, XY, 0.1, tracking), [depth, 0], [0.5, 0], 0.05, 3)
    assert deeper[:, 0].max() <= depth
    assert reports[0].safe == (depth == 0) or tracking == "learned"


def test_noise_at_a_limit_freezes_nothing():
    for seed in range(20):
        random, robot, guard = (
            np.random.default_rng(seed),
            Point([0, 0]),
            SafetyFilter(Scene([Limit("x", max=0)]), XY, 0.1),
        )
        for _ in range(12):
            seen = robot.position + random.normal(0, 0.001, 2)
            robot.follow(guard(towards(seen, [0, 1], 0.04), seen).actions)
        assert robot.position[1] > 0.95


def test_a_margin_is_waived_only_on_the_way_out():
    blocked = np.ones((20, 20), bool)
    blocked[1:-1, 1:-1] = False
    scene = Scene([Grid(blocked, 0.1, margin=0.3)])
    sent, _ = run_exact(SafetyFilter(scene, XY, 0.1, "exact"), [0.15, 1], [1.9, 1], 0.05, 8)
    assert 1.5 < sent[:, 0].max() <= 1.6


@pytest.mark.parametrize("tracking", TRACKING)
@pytest.mark.parametrize("rows", [1, 8])
def test_at_a_wide_wall_it_says_that_it_is_stuck_and_on_what(rows, tracking):
    scene = Scene([Box([0.5, 0], [0.1, 3.0], name="fence"), Ball([-2, 0], 0.1)])
    sent, reports = run_exact(SafetyFilter(scene, XY, 0.1, tracking), [0, 0], [1, 0], 0.03, 240 // rows, rows)
    assert check(scene, sent).safe
    assert (reports[-1].outcome, reports[-1].safe) == ("stuck", True)
    assert "fence" in reports[-1].cause


def test_a_tip_that_must_stay_near_a_plane_sweeps():
    start, goal = (pose_over(polar(0.5, side, 0.3)) for side in (-0.6, 0.6))
    scene = Scene([Plane([0, 0, 1], 0.3, 0.002, link="tip")], Robot.load(MJCF))
    for tracking in TRACKING:
        sent, _ = run_exact(SafetyFilter(scene, CHANNELS, 0.1, tracking), start, goal, 0.05, 30)
        assert sent[-1] == pytest.approx(goal, abs=0.01)
        assert check(scene, sent, CHANNELS).safe


def test_a_folded_so101_unfolds_on_its_table(shared, tmp_path):
    robot = Robot.load(unpack_so101(shared, tmp_path) / "so101_new_calib.urdf")
    guard = SafetyFilter(Scene([HalfSpace([0, 0, -1], 0)], robot), JOINTS, 0.05)
    sent, reports = run_exact(guard, np.radians([0, -90, 85, 50, 0, 0]), np.zeros(6), 0.05, 12)
    assert np.abs(sent[-1]).max() < 0.02
    assert all(reports)


@pytest.mark.parametrize("tracking", TRACKING)
def test_a_jump_in_one_row_is_not_handed_to_a_robot_even_with_no_dt(tracking, tmp_path):
    guard = SafetyFilter(Scene([], Robot.load(write_arm(tmp_path))), JOINTS, tracking=tracking)
    result = guard([0, 0, 0, 0, 2.5, 0], np.zeros(6))
    assert result.report.outcome != "passed"
    assert np.abs(result.actions).max() <= 0.5


def test_a_robot_that_executes_a_little_of_each_long_chunk_is_not_stuck():
    guard, sent = SafetyFilter(Scene([Ball([1.0, 0], 0.2)]), XY, 0.05, "exact"), np.zeros(2)
    for call in range(12):
        result = guard(towards(sent, [2, 0], 0.03, 60), sent, executed=4 * bool(call))
        sent = result.actions[3]
        assert result.report.outcome in ("passed", "corrected")
    assert sent[0] > 1.2
