"""Which links are checked against each other, and which against a surface that they cannot come nearer to."""

import zipfile

import numpy as np
import pytest
from robots.sketches import alone, joint, link, load, load_mjcf, solid, sphere

from handrail import Ball, Box, Cylinder, HalfSpace, InputError, Robot, SafetyFilter, Scene, check

SHOULDER = solid('<box size="0.2 0.1 0.1"/>', "0 0 0.053")
ARM = (
    link("base", solid('<cylinder radius="0.03" length="0.02"/>'))
    + link("shoulder", SHOULDER)
    + link("arm", sphere(0.02, "0.3 0 0"))
    + joint("pan", "base", "shoulder")
    + joint("lift", "shoulder", "arm", xyz="0 0 0.15", axis="0 1 0")
)
"""The base is sunk in the table, and the shoulder turns 3 mm above it. The arm meets it at a `lift` of 0.448."""
TABLES = [
    HalfSpace([0, 0, -1], 0, margin=0.01),
    Box([0, 0, -0.05], [2, 2, 0.1], margin=0.01),
    Box([0, 0, -0.05], [0.1, 2, 2], rpy=[0, np.pi / 2, 0], margin=0.01),
    Cylinder([0, 0, -0.05], 1, 0.1, margin=0.01),
]


@pytest.fixture(scope="module")
def so101(shared, tmp_path_factory):
    zipfile.ZipFile(shared / "files/robots/so101.zip").extractall(folder := tmp_path_factory.mktemp("so101"))
    return Robot.load(folder / "so101/so101_new_calib.urdf")


@pytest.mark.parametrize("table", TABLES)
def test_a_base_and_a_shoulder_on_their_table_block_nothing(tmp_path, table):
    scene = Scene([table], load(tmp_path, ARM))
    report = check(scene, [[-3, 0], [3, 0]])
    assert (report.safe, report.link) == (True, "arm")
    assert report.clearance == pytest.approx(0.12, abs=1e-4)
    assert not check(scene, [[0, 0.42]]).safe
    assert SafetyFilter(scene, dt=0.1)(np.linspace([0.02, 0], [0.3, 0], 16), [0.0, 0.0]).report.outcome == "passed"


@pytest.mark.parametrize(
    "shape",
    [
        HalfSpace([0, 0, -1], -0.005),
        HalfSpace([0.02, 0, -1], 0, margin=0.002),
        Box([0, 0.1, -0.05], [0.01, 0.01, 0.1], margin=0.01),
        Ball([0, 0.1, -0.05], 0.05, margin=0.01),
        Box([0, 0, -0.05], [2, 2, 0.1], velocity=[0, 0, 0.01]),
    ],
)
def test_a_surface_that_the_shoulder_can_enter_or_come_nearer_to_binds_it(tmp_path, shape):
    report = check(Scene([shape.changed(allow=("base",))], load(tmp_path, ARM)), [[0, 0], [2, 0]], times=3)
    assert (report.safe, report.link) == (False, "shoulder")


def test_a_carriage_on_a_rail_blocks_nothing_unless_it_slides_towards_the_surface(tmp_path):
    for axis, safe in {"1 0 0": True, "1 0 0.001": False}.items():
        robot = load(
            tmp_path, link("rail") + link("cart", SHOULDER) + joint("x", "rail", "cart", "prismatic", axis=axis)
        )
        assert check(Scene(TABLES[:1], robot), [[-1], [1]]).safe == safe


def test_no_pair_is_dropped_for_its_spheres(tmp_path):
    """Two plates 3 mm apart at most, which meet only near the end of a joint's range."""
    plate, slide = '<box size="0.6 0.6 0.002"/>', '<limit lower="-0.0025" upper="0.001"/>'
    body = link("a", solid(plate)) + link("b", sphere(0.01, "1 0 0")) + link("c", solid(plate, "0 0 0.004"))
    robot = load(tmp_path, body + joint("j", "a", "b") + joint("k", "b", "c", "prismatic", inside=slide))
    assert alone(robot, [[0, -0.0019], [3, 0.001]]).safe
    assert "by a and c" in str(alone(robot, [[0, -0.0021]]))
    assert not robot.notes


def test_links_round_one_joint_are_checked_unless_they_nest(tmp_path):
    post = link("post", sphere(0.05)) + joint("foot", "base", "post", "fixed", "0 0.4 0")
    motor = link("motor", sphere(0.06)) + joint("screw", "base", "motor", "fixed")
    arm = link("base", sphere(0.05)) + link("arm", solid('<box size="0.5 0.02 0.02"/>', "0.25 0 0"))
    robot = load(tmp_path, arm + joint("j", "base", "arm") + post + motor)
    assert alone(robot, [[-2], [1]]).safe
    assert alone(robot, [[0], [2]]).link == "arm and post"


def test_links_that_always_overlap_are_left_out_and_named(tmp_path):
    body = link("a", sphere(0.1)) + link("b", sphere(0.01)) + link("c", sphere(0.1))
    report = alone(load(tmp_path, body + joint("j", "a", "b") + joint("k", "b", "c", xyz="0.1 0 0")), [[0, 0]])
    assert report.safe
    assert "random poses: a with c." in str(report)


def test_a_gripper_with_closed_chains_closes_and_may_lack_its_columns(tmp_path):
    side = """<body name="{0}crank" pos="0 {1} 0"><joint name="{0}a" axis="{1} 0 0" range="0 .8"/>
    <geom size=".005"/></body><body pos="0 {1} .02"><joint name="{0}b" axis="{1} 0 0" range="0 .8"/>
    <geom size=".005"/><body name="{0}pad" pos="0 0 .05"><joint name="{0}c" axis="{1} 0 0" range="-.8 0"/>
    <geom size=".01" pos="0 0 .02"/></body></body>"""
    loops = "".join(f'<connect body1="{own}pad" body2="{own}crank" anchor="0 0 0"/>' for own in "lr")
    hand = f'<body><joint name="wrist"/><geom size=".01"/>{side.format("l", 0.03)}{side.format("r", -0.03)}</body>'
    robot = load_mjcf(tmp_path, hand, f"<equality>{loops}</equality>")
    assert alone(robot, [[0] * 7, [0, *[0.6, 0.6, -0.6] * 2]]).safe
    scene, tip = Scene([], robot), robot.pose("lpad", np.array([0, 0, 0.4, -0.8, 0, 0, 0])) @ [0, 0, 0.029, 1]
    assert check(scene, [[0]], ["wrist"]).safe
    assert not check(Scene([Ball(tip[:3], 1e-4)], robot), [[0]], ["wrist"]).safe
    with pytest.raises(InputError, match="'lb'"):
        check(scene, [[0] * 6], [name for name in robot.channels if name != "lb"])


def test_a_folded_so101_is_free_and_stands_on_its_table(so101):
    folded = np.radians([[0, -90, 85, 50, 0, 0]])
    assert so101.channels[0] == "shoulder_pan"
    assert alone(so101, folded).safe
    assert check(Scene(TABLES[:1], so101), [[-1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 1]], so101.channels).safe
    result = SafetyFilter(Scene([], so101), so101.channels, 1 / 30, "exact")(
        np.linspace(folded[0], 0.8 * folded[0], 16), folded[0]
    )
    assert result.report.outcome == "passed"
    with pytest.raises(InputError, match="columns need names"):
        check(Scene([], so101), folded)
