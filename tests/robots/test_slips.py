"""Millimetres, degrees, the order of columns, and changes to a robot that is in use."""

import numpy as np
import pytest
from robots.sketches import bar, joint, link, load, sphere

from handrail import Ball, Box, Capsule, HalfSpace, InputError, Limit, Mesh, Plane, SafetyFilter, Scene, Speed, check

LIFT = link("hand", sphere(0.02)) + joint("lift", "bar", "hand", "prismatic", "1 0 0", inside='<limit upper="0.3"/>')
TETRAHEDRON = np.eye(4, 3), np.array([[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]])


@pytest.fixture
def robot(tmp_path):
    return load(tmp_path, bar(more=LIFT))


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (Ball([500, 0, 0], 50), "the shape looks like millimetres"),
        (Ball([500, 200, 0], 0.05), "the shape looks like millimetres"),
        (Ball([60, 0, 0], 5), "the shape looks like"),
        (Ball([500, 0], 50), "millimetres"),
        (Ball([500, 0, 0], 50, velocity=[-100, 0, 0]), "size of ball 2 is in metres"),
        (Box([0, 0, -25], [800, 600, 10]), "millimetres"),
        (Box([0, 0, 300], [900, 900, 600], keep="in"), "size of box 2 is in metres"),
        (Capsule([300, 300, 0], 20, 400), "millimetres"),
        (HalfSpace([0, 0, 1], 800), "millimetres"),
        (Plane([0, 0, 1], 250, 2, link="hand"), "millimetres"),
        (Mesh((200 * TETRAHEDRON[0], TETRAHEDRON[1]), [2, 2, 2]), "scale = 0.001"),
        (Limit("j", max=90), "90 looks like degrees"),
        (Limit(["j", "lift"], max=[1, 200]), "200 looks like millimetres"),
        (Speed(60, on="j"), "60 looks like degrees"),
        (Speed(250, link="hand"), "250 looks like millimetres"),
    ],
)
def test_a_constraint_that_could_never_bind_names_its_unit(robot, constraint, cause):
    with pytest.raises(InputError, match=cause):
        check(Scene([Ball([5, 5, 5], 0.1), constraint], robot), [[0, 0]], times=1)


def test_large_scenes_that_make_sense_are_checked(robot, tmp_path):
    racks = [Box([x, 5, 0], [3, 3, 8]) for x in range(0, 400, 10)]
    hall = [Box([0, 0, -3], [100, 100, 0.2]), Box([30, 0, 0], [0.3, 80, 10]), Box([0, 0, 0], [60, 40, 10], keep="in")]
    for shapes in (
        racks,
        hall,
        [Ball([50, 0, 0], 0.5)],
        [Ball([100, 100, 100], 0.1)],
        [Limit("j", -10, 10), Speed(1000)],
    ):
        assert check(Scene(shapes, robot), [[0, 0]], times=1).safe
    assert check(Scene([Ball([302, 400, 0], 0.1)], load(tmp_path, bar(), position=[300, 400, 0])), [[0]]).safe
    assert check(Scene([Ball([500, 0, 0], 50)], load(tmp_path, bar(), base="planar")), [[400, 0, 0, 0]]).safe
    assert check(Scene([Ball([256, 256], 50)]), [[10, 10], [500, 10]]).safe  # pixels, with no robot


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"position": [300, 0, 0]}, "the robot's position looks like millimetres"),
        ({"rpy": [0, 0, 45]}, "45 looks like degrees"),
        ({"max_speed": 90}, "90 looks like degrees"),
        ({"speed": 50}, "percentage"),
        ({"locked": {"j": 90}}, "outside its range"),
        ({"held": {"link": "hand", "center": [0, 0, 100], "radius": 0.02}}, "held object.*millimetres"),
        ({"exempt": ["hnad"]}, "unknown link 'hnad'. Did you mean 'hand'"),
        ({"ignore": [["bar", "wrist"]]}, "unknown link 'wrist'"),
    ],
)
def test_slips_in_the_robot_s_table(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        check(Scene([Ball([0.6, 0, 0], 0.1)], load(tmp_path, bar(more=LIFT), **options)), [[0, 0]])


def test_joint_values_in_other_units(robot, tmp_path):
    scene = Scene([], robot)
    for row, cause in (([-90, 0], "j is in radians, and -90 looks like degrees"), ([0, 120], "lift is in metres")):
        with pytest.raises(InputError, match=cause):
            check(scene, [[0, 0], row])
        with pytest.raises(InputError, match=cause):
            SafetyFilter(scene, dt=0.1)([0.0, 0.0], row)
    assert "upper limit" in check(scene, [[4, 0]]).reason
    assert "NaN" in check(scene, [[np.nan, 0], [np.inf, 0]]).reason
    assert SafetyFilter(scene, dt=0.1)([90.0, 0.0], [0.0, 0.1]).report.safe  # a wild action stops no control loop
    assert check(Scene([], load(tmp_path, bar("continuous"))), [[90], [91]]).safe


def test_columns_need_names_where_the_file_is_not_in_order(robot, tmp_path):
    backwards = load(tmp_path, LIFT + bar())
    assert backwards.channels == robot.channels == ("j", "lift")
    scene = Scene([], backwards)
    for call in (lambda: check(scene, [[1, 0.1]]), lambda: SafetyFilter(scene)):
        with pytest.raises(InputError, match=r"columns need names.*j, lift"):
            call()
    assert check(scene, [[0.1, 1]], ["lift", "j"]).safe
    assert check(scene, {"lift": [0.1], "j": [1]}).safe
    assert check(Scene([], load(tmp_path, LIFT + bar(), locked={"lift": 0})), [[1]]).safe


def test_a_change_to_a_robot_in_use_takes_effect_or_raises(robot):
    scene, rows = Scene([Ball([0.5, 0.3, 0], 0.05)], robot), np.linspace([0.05, 0], [0.8, 0], 16)
    guard = SafetyFilter(scene, dt=0.1, tracking="exact")

    def outcomes():
        guard.reset()
        return check(scene, rows, times=0.1).safe, guard(rows, [0.0, 0.0]).report.outcome == "passed"

    assert outcomes() == (False, False)
    robot.exempt = ["bar"]
    assert outcomes() == (True, True)
    robot.speed = 0.1
    assert outcomes() == (False, False)
    robot.speed = 1
    scene.robot = robot.holding("hand", [-0.42, 0, 0], 0.05)
    assert outcomes() == (False, False)
    for name, value in {"channels": ("a",), "position": [1, 0, 0], "max_speed": 1, "exempt": ["elbow"]}.items():
        with pytest.raises(InputError):
            setattr(robot, name, value)
    for numbers in (robot.ranges, robot.limits, robot.sizes, robot.radii):
        with pytest.raises(ValueError, match=r"read-only|cannot change"):
            numbers[0] = 0
