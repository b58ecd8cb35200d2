"""What limits the joints of an MJCF file, against where MuJoCo's own servos settle."""

import numpy as np
import pytest
from robots.sketches import alone, gap, load_mjcf

from handrail import Ball, InputError, Scene, check

mujoco = pytest.importorskip("mujoco")
ARM = """<body name="upper"><joint name="a" range="-3 3" damping="1"/><geom size=".05" pos=".2 0 0"/><site name="s"/>
<body name="lower" pos=".4 0 0"><joint name="b" range="-3 3" damping="1"/><geom size=".05" pos=".2 0 0"/>
<site name="tip" pos=".3 0 0"/>{}</body></body>"""
BARE = ARM.format("")
SUM = '<tendon><fixed name="sum" {}><joint joint="a" coef="1"/><joint joint="b" coef="2"/></fixed></tendon>'


@pytest.mark.parametrize(
    "servo",
    [
        'position kp="20" ctrlrange="-1 0.5"',
        'position kp="20" gear="-2" ctrlrange="-1 0.5"',
        'general biastype="affine" gainprm="0.1" biasprm="4 -20 0" ctrlrange="0 255"',
        'intvelocity kp="20" actrange="-0.3 0.7" ctrlrange="-1 1"',
    ],
)
def test_a_range_ends_where_its_servo_can_go(tmp_path, servo):
    robot = load_mjcf(tmp_path, BARE, f'<actuator><{servo} joint="a"/></actuator>')
    model, ends = mujoco.MjModel.from_xml_path(str(tmp_path / "r.xml")), []
    for control in (-1000, 1000):
        data = mujoco.MjData(model)
        data.ctrl = control
        mujoco.mj_step(model, data, 4000)
        ends.append(data.qpos[0])
    np.testing.assert_allclose(robot.ranges[0], sorted(ends), atol=1e-3)
    assert "upper limit of a" in alone(robot, [[max(ends) + 0.01, 0]]).reason


def test_a_motor_s_range_is_a_force_and_a_velocity_servo_s_a_speed(tmp_path):
    servos = '<actuator><motor joint="a" ctrlrange="-1 1"/><velocity joint="b" kv="5" ctrlrange="-1 1"/></actuator>'
    robot = load_mjcf(tmp_path, BARE, servos)
    assert alone(robot, [[0, 0], [2.5, 0.9]], 1).safe
    assert "speed limit of b" in alone(robot, [[0, 0], [0, 1.1]], 1).reason


@pytest.mark.parametrize(
    "more",
    [SUM.format('range="-1 1"'), SUM.format("") + '<actuator><position tendon="sum" ctrlrange="-1 1"/></actuator>'],
)
def test_a_tendon_bounds_a_sum_of_joints(tmp_path, more):
    robot = load_mjcf(tmp_path, BARE, more)
    for row in np.random.default_rng(0).uniform(-1, 1, (40, 2)):
        assert alone(robot, [row]).safe == (abs(row[0] + 2 * row[1]) <= 1)
    locked = load_mjcf(tmp_path, BARE, more, locked={"b": 0.25}, prefix="left_")
    assert [alone(locked, [[value]]).safe for value in (-1.51, -1.49, 0.49, 0.51)] == [False, True, True, False]
    following = load_mjcf(
        tmp_path, BARE, more + '<equality><joint joint1="b" joint2="a" polycoef=".2 2 0 0 0"/></equality>'
    )
    np.testing.assert_allclose(following.ranges, [[-1.4 / 5, 0.6 / 5]])


def test_an_equality_locks_a_joint_or_is_named(tmp_path):
    robot = load_mjcf(tmp_path, BARE, '<equality><joint joint1="b" polycoef="1.5707963 0 0 0 0"/></equality>')
    np.testing.assert_allclose(robot.pose("tip", np.zeros(1))[:3, 3], [0.4, 0.3, 0], atol=1e-6)
    robot = load_mjcf(
        tmp_path, BARE, '<equality><joint name="cam" joint1="b" joint2="a" polycoef="0 1 1 0 0"/></equality>'
    )
    assert robot.channels == ("a", "b")
    assert "unchecked: cam" in robot.notes[0]


@pytest.mark.parametrize(
    ("inside", "more", "cause"),
    [
        (
            "",
            '<tendon><spatial name="cable" range="0 .5"><site site="s"/><site site="tip"/></spatial></tendon>',
            "cable",
        ),
        ("", '<actuator><position name="far" joint="a" ctrlrange="4 5"/></actuator>', "actuator far"),
        ("", '<actuator><position name="ik" site="tip" refsite="s" ctrlrange="0 1"/></actuator>', "actuator ik"),
        ('<body><joint name="hip" type="ball" range="0 1"/><geom size=".1"/></body>', "", "hip is a ball joint"),
        ('<geom type="mesh" mesh="lost"/>', "", "lost"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(tmp_path, inside, more, cause):
    with pytest.raises(InputError, match=cause):
        load_mjcf(tmp_path, ARM.format(inside), more)


def test_a_body_that_is_only_drawn_counts_as_drawn(tmp_path):
    robot = load_mjcf(tmp_path, ARM.format('<body pos=".4 0 0"><geom size=".1" contype="0" conaffinity="0"/></body>'))
    assert gap(robot, [1.2, 0, 0], [0, 0]) == pytest.approx(0.3, abs=1e-4)


def test_a_name_that_is_both_a_body_and_a_site_must_say_which(tmp_path):
    robot = load_mjcf(tmp_path, BARE.replace('"tip"', '"lower"'), exempt=["lower"])
    with pytest.raises(InputError, match="'body lower' or 'site lower'"):
        check(Scene([Ball([1, 0, 0], 0.1, link="lower")], robot), [[0, 0]])
    for name, clearance in {"body lower": 0.5, "site lower": 0.2}.items():
        report = check(Scene([Ball([1, 0, 0], 0.1, link=name)], robot), [[0, 0]])
        assert report.clearance == pytest.approx(clearance, abs=1e-4)
