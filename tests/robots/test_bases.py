"""Planar and floating bases, and continuous joints."""

import numpy as np
import pytest
from robots.sketches import BAR, alone, bar, joint, link, load, load_mjcf, solid, sphere
from scipy.spatial.transform import Rotation

from handrail import Ball, Box, InputError, SafetyFilter, Scene, check

POSE = np.array([0.3, -0.2, 0.5, 0.4, -1.1, 2.0])
AXES = ("x", "y", "z", "roll", "pitch", "yaw")


def matrix(position, rpy):
    return np.block([[Rotation.from_euler("xyz", rpy).as_matrix(), np.reshape(position, (3, 1))], [np.eye(4)[3]]])


def test_a_floating_base_takes_a_position_and_rpy_however_it_is_given(tmp_path):
    body = '<body name="bar" pos="1 2 3" euler="1 0 0"><freejoint name="j"/><geom size=".1"/></body>'
    for name, robot in (
        ("j", load(tmp_path, bar("floating", inside=""))),
        ("base", load(tmp_path, bar("fixed"), base="floating")),
        ("j", load_mjcf(tmp_path, body)),
    ):
        assert robot.default_channels() == tuple(f"{name}_{axis}" for axis in AXES)
        np.testing.assert_allclose(robot.pose("bar", POSE), matrix(POSE[:3], POSE[3:]), atol=1e-12)


def test_a_planar_base_starts_from_the_robot_s_pose_and_a_planar_joint_from_its_normal(tmp_path):
    robot = load(tmp_path, bar(), base="planar", position=[1, 2, 3], rpy=[0, 0, 0.5], max_speed={"base_x": 0.1})
    assert robot.default_channels() == ("base_x", "base_y", "base_yaw", "j")
    expected = matrix([1, 2, 3], [0, 0, 0.5]) @ matrix([0.3, 0.4, 0], [0, 0, 0.9])
    np.testing.assert_allclose(robot.pose("bar", np.array([0.3, 0.4, 0.7, 0.2])), expected, atol=1e-12)
    assert "speed limit of base_x" in alone(robot, [[0, 0, 0, 0], [0.2, 0, 0, 0]], 1).reason
    upright = load(tmp_path, bar("planar").replace('axis xyz="0 0 1"', 'axis xyz="1 0 0"'))
    np.testing.assert_allclose(upright.pose("bar", POSE[:3]), matrix([0, 0.3, -0.2], [0.5, 0, 0]), atol=1e-12)
    assert "upper limit of j_y" in alone(upright, [[0, 3.1, 0]]).reason
    with pytest.raises(InputError, match="unknown base 'mobile'"):
        load(tmp_path, bar(), base="mobile")


def test_a_ball_joint_turns_about_its_anchor(tmp_path):
    robot = load_mjcf(
        tmp_path, '<body name="b" pos="1 0 0"><joint name="j" type="ball" pos="0 1 0"/><geom size=".1"/></body>'
    )
    expected = matrix([1, 1, 0], POSE[3:]) @ matrix([0, -1, 0], [0, 0, 0])
    np.testing.assert_allclose(robot.pose("b", POSE[3:]), expected, atol=1e-12)


def test_verdicts_on_a_floating_bar_agree_with_dense_samples(tmp_path):
    robot = load(tmp_path, bar("fixed", shape='<capsule radius="0.05" length="0.8"/>'), base="floating")
    scene, random, verdicts = Scene([Ball([0, 0, 0], 0.2)], robot), np.random.default_rng(0), []
    for ends in random.uniform(-1, 1, (40, 2, 6)) * [0.7, 0.7, 0.7, 1.5, 1.5, 1.5]:
        rows = np.linspace(*ends, 2000)
        local = Rotation.from_euler("xyz", rows[:, 3:]).inv().apply(-rows[:, :3]) - [0.5, 0, 0]
        least = np.linalg.norm(local - local.clip(-0.4, 0.4) * [0, 0, 1], axis=1).min() - 0.25
        verdicts.append((report := check(scene, ends)).safe)
        assert report.safe == (least > 0)
        assert least < 0 or report.clearance == pytest.approx(least, abs=1e-4)
    assert 4 < sum(verdicts) < 36


def test_the_filter_drives_a_base_over_its_floor_and_round_a_post(tmp_path):
    robot = load(tmp_path, link("cart", solid('<box size="0.4 0.3 0.2"/>', "0 0 0.1")), base="planar")
    floor = Box([0, 0, -0.5], [100, 100, 1], margin=0.02)
    guard = SafetyFilter(Scene([floor, Ball([1, 0.2, 0.1], 0.1)], robot), dt=0.1, tracking="exact")
    result = guard(np.linspace([0.05, 0, 0], [2, 0, 0], 40), np.zeros(3))
    rows = np.linspace(result.actions[:-1], result.actions[1:], 50).reshape(-1, 3)
    local = Rotation.from_euler("z", -rows[:, 2:]).apply(np.pad([1, 0.2] - rows[:, :2], [(0, 0), (0, 1)]))
    assert (result.report.safe, result.report.outcome) == (True, "corrected")
    assert np.linalg.norm((np.abs(local[:, :2]) - [0.2, 0.15]).clip(0), axis=1).min() >= 0.1
    assert result.actions[-1, 0] > 1.8


@pytest.mark.parametrize(("side", "safe"), [([-0.8, 0, 0], False), ([0.8, 0, 0], False), ([0, 0, 0.5], True)])
def test_a_step_of_over_pi_goes_both_ways(tmp_path, side, safe):
    scene = Scene([Ball(side, 0.05)], load(tmp_path, bar("continuous")))
    report = check(scene, [[2.0], [2.8], [-2.8]])
    assert report.safe == safe
    assert safe or abs(np.cos(report.point["j"]) - np.sign(side[0])) < 0.01
    assert check(scene, [[0.2], [2.9]]).safe
    assert check(Scene(scene.constraints, load(tmp_path, bar())), [[2.8], [-2.8]]).safe == (side[0] <= 0)


def test_each_of_two_joints_may_go_its_own_way(tmp_path):
    """The tip passes the ball only if `j` goes through pi while `k` goes through 0."""
    body = link("a") + link("b") + link("tip", sphere(0.02, "0.5 0 0")) + joint("j", "a", "b", "continuous")
    robot = load(tmp_path, body + joint("k", "b", "tip", "continuous", "0.5 0 0", "0 1 0"))
    rows, short = np.array([[2.0, 2.0], [-2.0, -2.0]]), 2 * np.pi - 2
    scene = Scene([Ball([-1, 0, 0], 0.05)], robot)
    for end in ([-2, -2], [short, short]):
        assert check(scene, np.linspace(rows[0], end, 4)).safe
    assert not check(scene, rows).safe


@pytest.mark.parametrize("tracking", ["exact", "learned"])
def test_the_filter_never_sends_such_a_step(tmp_path, tracking):
    robot = load(tmp_path, bar("continuous", '<limit velocity="100"/>', BAR))
    guard = SafetyFilter(Scene([Ball([-0.8, 0, 0], 0.05)], robot), dt=1.0, tracking=tracking)
    result = guard([[2.8], [-2.8], [-2.8]], [2.8])
    sent = np.concatenate([[2.8], result.actions[:, 0], result.stop[:, 0]])
    assert result.report.safe
    assert np.abs(np.diff(sent)).max() < np.pi
    assert np.abs(sent).max() < 3.05
