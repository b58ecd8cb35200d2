"""A robot's own names and units."""

import subprocess
import sys

import numpy as np
import pytest
from arms import JOINTS, NAMES, write_arm, write_calibration

from handrail import InputError, Robot, Scene
from handrail.robots.units import JointUnits, to_channels

TICK = 2 * np.pi / 4095


def test_lerobots_degrees_are_matched_by_name(tmp_path):
    robot = Robot.load(write_arm(tmp_path), units="lerobot-degrees")
    channels, joints = to_channels(robot, ["timestamp", *NAMES[::-1], "elbow_flex.vel"], [[9, 100, 5, 4, 3, 2, 1, 9]])
    assert channels == JOINTS and np.degrees(joints[0]) == pytest.approx([1, 2, 3, 4, 5, 100])
    assert np.degrees(to_channels(robot, NAMES, np.zeros(6))[1][5]) == pytest.approx(-10)
    assert to_channels(robot, NAMES[:5], np.zeros(5))[0] == JOINTS[:5]
    with pytest.raises(InputError, match="is the joint shoulder_pan"):
        to_channels(robot, NAMES[1:], np.zeros(5))


def test_a_calibration_gives_the_scales_and_the_ranges(tmp_path):
    write_arm(tmp_path), write_calibration(tmp_path)
    table = {"urdf": "arm.urdf", "calibration": "arm.json", "units": "lerobot-normalized"}
    robot = Scene.from_dict({"robot": table}, tmp_path).robot
    units, readings = JointUnits(robot, NAMES), np.array([100, -100, 50, 0, 50, 100.0])
    expected = np.array([1310, -1190, 555, 0, 4095 / 4, 1450]) * TICK - np.radians([0, 0, 0, 0, 0, 10])
    assert units.to_joints(readings) == pytest.approx(expected)
    assert units.to_readings(expected) == pytest.approx(readings)
    assert robot.ranges[[1, 4]] == pytest.approx(np.array([[-1190 * TICK, 1190 * TICK], np.radians([-160, 160])]))


def test_the_scene_states_a_name_scale_sign_and_zero_for_each_of_two_robots(tmp_path):
    write_arm(tmp_path)
    stated = {"elbow_flex": {"name": "m3", "scale": 0.01, "sign": -1, "zero": 20}}
    tables = [
        {"urdf": "arm.urdf", "prefix": "left_", "readings": stated},
        {"urdf": "arm.urdf", "prefix": "right_", "position": [0, 1, 0], "units": "degrees"},
    ]
    robot = Scene.from_dict({"robot": tables}, tmp_path).robot
    units = JointUnits(robot, ["m3.pos", "right_gripper", "left_gripper", "right_elbow_flex.vel"])
    assert units.channels[0] == "left_elbow_flex"
    assert units.to_joints(np.array([30, 90, 1, 180])) == pytest.approx([-0.1, np.pi / 2, 1, np.pi])
    assert JointUnits(robot, ["m3.vel"]).to_joints(np.array([30])) == pytest.approx([-0.3])


@pytest.mark.parametrize(
    ("keys", "ticks", "cause"),
    [
        ({"units": "deg"}, None, "Did you mean 'degrees'"),
        ({"units": "lerobot-normalized"}, None, "give calibration"),
        ({"readings": {"elbow": {}}}, None, "unknown joint in readings"),
        ({"readings": {"gripper": {"offset": 1}}}, None, "unknown key"),
        ({"readings": {"gripper": {"sign": 2}}}, None, "1 or -1"),
        ({"readings": {"gripper": {"name": "wrist_roll"}}}, None, "twice"),
        ({}, {"elbow_flex": (1500, 2500)}, "calibrated over 88 degrees"),
        ({}, {"elbow_flex": (0, 4095)}, "calibrated over 360 degrees"),
        ({}, {"elbow_flex": (7, 7)}, "arm.json: the calibrated range of elbow_flex is empty"),
        ({}, {"elbow_flex": (None, 7)}, "range_min of elbow_flex must be a finite number"),
        ({"units": "degrees"}, {}, "lerobot-degrees"),
    ],
)
def test_slips_are_named(tmp_path, keys, ticks, cause):
    calibration = {} if ticks is None else {"calibration": write_calibration(tmp_path, **ticks)}
    with pytest.raises(InputError, match=cause):
        JointUnits(Robot.load(write_arm(tmp_path), **keys, **calibration), NAMES)


def test_a_reading_that_fits_no_pose_is_refused(tmp_path):
    units = JointUnits(Robot.load(write_arm(tmp_path)), NAMES)
    units.refuse_impossible(np.radians([0, -105, 97, 70, 0, 0]))
    with pytest.raises(InputError, match=r"shoulder_lift\.pos reads -4, "):
        units.refuse_impossible(np.array([0, -4, 0, 0, 0, 0]))


def test_it_needs_no_torch():
    code = "import sys, handrail.robots.units; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
