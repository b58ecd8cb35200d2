"""Several robots in one scene."""

import pickle
import tomllib

import jsonschema
import numpy as np
import pytest
from robots.sketches import alone, bar, joint, link, load, load_mjcf, sphere, write

from handrail import Ball, InputError, Robot, SafetyFilter, Scene, check
from handrail.io.schema import schema

ARM = link("base", sphere(0.1)) + link("hand", sphere(0.05, "0.5 0 0")) + joint("j", "base", "hand")
CELL = """
[[robot]]
urdf = "r.urdf"
prefix = "left_"
margin = 0.03
speed = 0.5

[[robot]]
urdf = "r.urdf"
prefix = "right_"
position = [0.6, 0, 0]
rpy = [0, 0, 3.141592653589793]
"""


def pair(folder, margin=0.03, **options):
    right = load(folder, ARM, prefix="right_", position=[0.6, 0, 0], xyzw=[0, 0, 1, 0], **options)
    return Robot.combine([load(folder, ARM, prefix="left_", speed=0.5, **options), right], margin)


def gaps(rows):
    """(row, 3): between the hands, and from each hand to the other's base."""
    left, right = 0.5 * np.exp(1j * rows[:, 0]), 0.6 - 0.5 * np.exp(1j * rows[:, 1])
    return np.column_stack([abs(left - right) - 0.1, abs(left - 0.6) - 0.15, abs(right) - 0.15])


def test_robots_keep_their_margin_from_python_and_from_a_file(tmp_path):
    robots = [pair(tmp_path), pickle.loads(pickle.dumps(pair(tmp_path, self_collision=False)))]
    (tmp_path / "cell.toml").write_text(CELL)
    jsonschema.validate(tomllib.loads(CELL), schema())
    motions = np.random.default_rng(0).uniform(-1.5, 1.5, (40, 1, 2)) + np.array([[0, 0], [0.2, -0.3]])
    expected = [gaps(np.linspace(*ends, 2000)).min() > 0.03 for ends in motions]
    assert 5 < sum(expected) < 35
    for robot in (*robots, Scene.load(tmp_path / "cell.toml").robot):
        assert robot.default_channels() == ("left_j", "right_j")
        assert [alone(robot, ends).safe for ends in motions] == expected
        report = alone(robot, [[0, 2]])
        assert (report.constraint, report.link) == ("the margin between robots", "left_hand and right_base")
        assert alone(robot, [[2, 2], [2.4, 2.9]], 1).safe
        assert "speed limit of left_j" in alone(robot, [[2, 2], [2.6, 2]], 1).reason


def test_the_filter_keeps_them_apart(tmp_path):
    guard = SafetyFilter(Scene([], pair(tmp_path)), dt=0.1, tracking="exact")
    result = guard(np.linspace([1.47, -1.47], [0.6, -0.8], 30), [1.5, -1.5])
    assert result.report.safe
    assert 0.03 <= gaps(np.linspace(result.actions[:-1], result.actions[1:], 20).reshape(-1, 2)).min() < 0.06


def test_a_handover_needs_ignore_and_each_held_object_is_bound(tmp_path):
    write(tmp_path, ARM)
    tables = tomllib.loads(CELL.replace("0.6,", "1.25,"))
    for table in tables["robot"]:
        table["held"] = {"link": "hand", "center": [0.55, 0, 0], "radius": 0.01}
    tables["robot"][0]["held"] = {"link": "hand", "center": [0.6, 0, 0], "size": [0.2, 0.01, 0.01], "name": "rod"}
    assert "left_rod" in alone(Scene.from_dict(tables, tmp_path).robot, [[0, 0]]).link
    tables["robot"][0]["ignore"] = [["rod", "right_hand"], ["rod", "held object"]]
    assert alone(robot := Scene.from_dict(tables, tmp_path).robot, [[0, 0]]).safe
    assert check(Scene([Ball([0.7, 0, 0], 0.01, links=["held object"])], robot), [[0, 0]]).link == "right_held object"


def test_the_trees_of_one_mjcf_file_are_several_robots(tmp_path):
    tree = '<body pos="{} 0 0"><geom size=".1"/><body><joint/><geom size=".05" pos=".5 0 0"/></body></body>'
    robot = load_mjcf(tmp_path, tree.format(0) + tree.format(0.7), margin=0.04)
    assert alone(robot, [[0, 0]]).safe
    robot.margin = 0.06
    assert not alone(robot, [[0, 0]]).safe


def test_slips_among_robots_are_named(tmp_path):
    left = load(tmp_path, bar(), prefix="left_")
    for options, cause in (
        ({"prefix": "left_", "position": [0, 1, 0]}, "joint named left_j: give each a prefix"),
        ({}, "same place"),
        ({"position": [0, 500, 0]}, "500 looks like millimetres"),
        ({"margin": 0.1}, "it is alone"),
    ):
        with pytest.raises(InputError, match=cause):
            Robot.combine([left, load(tmp_path, bar(), **options)])
    with pytest.raises(InputError, match="robot 2 needs urdf or mjcf"):
        Scene.from_dict({"robot": [{"urdf": "r.urdf"}, {"radius": 0.1}]}, tmp_path)
    Robot.combine([left, load(tmp_path, bar(), position=[0, 30, 0])])
    with pytest.raises(InputError, match="was combined"):
        left.speed = 0.1
