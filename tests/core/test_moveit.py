"""MoveIt's planning scenes, and the benchmark that is made of them."""

import copy
import json
import random

import numpy as np
import pytest
import trimesh
import yaml
from scipy.spatial.transform import Rotation

from handrail import InputError, Robot, Scene, check
from handrail.bench import mbm

URDF = """<robot name="gantry"><link name="base"/>
<link name="arm"><collision><geometry><sphere radius="0.1"/></geometry></collision></link>
<link name="hand"><collision><geometry><sphere radius="0.05"/></geometry></collision></link>
<joint name="slide" type="prismatic"><parent link="base"/><child link="arm"/><origin xyz="0 0 1"/><axis xyz="1 0 0"/>
<limit lower="-5" upper="5" velocity="1"/></joint>
<joint name="drop" type="prismatic"><parent link="arm"/><child link="hand"/><origin xyz="0 0 -0.5"/><axis xyz="0 0 -1"/>
<limit lower="-1" upper="1" velocity="1"/></joint></robot>"""
ALONG = [[0.0, 0.0], [2.0, 0.0]]
"""The hand's underside passes at a height of 0.45, and the arm's at 0.9."""
ON_ITS_SIDE = [0.5**0.5, 0, 0, 0.5**0.5]


def pose(x=0, y=0, z=0, turn=(0, 0, 0, 1)):
    return {"position": {"x": x, "y": y, "z": z}, "orientation": dict(zip("xyzw", turn, strict=True))}


def thing(kind=1, sizes=(0.2, 0.2, 0.6), at=None, **more):
    """By default its top is at a height of 0.3."""
    return {
        "id": "crate",
        "primitives": [{"type": kind, "dimensions": [*sizes]}],
        "primitive_poses": [at or pose(1)],
        **more,
    }


def world(*things, **more):
    return {"world": {"collision_objects": [*things]}, **more}


@pytest.fixture
def load(tmp_path):
    (tmp_path / "gantry.urdf").write_text(URDF)

    def load(message, suffix=".yaml", robot=(), **options):
        file = tmp_path / f"cell{suffix}"
        file.write_text(
            message if isinstance(message, str) else (json.dumps if "json" in suffix else yaml.safe_dump)(message)
        )
        tables = {
            "robot": {"urdf": "gantry.urdf", **dict(robot)},
            "constraint": [{"type": "moveit", "file": file.name, **options}],
        }
        return Scene.from_dict(tables, tmp_path)

    return load


def clearance(scene, rows=ALONG):
    return pytest.approx(check(scene, rows).clearance, abs=2e-4)


TETRAHEDRON = {
    "vertices": [dict(zip("xyz", own, strict=True)) for own in [(0, 0, 0.2), (1, 0, 0), (0, 1, 0), (-1, -1, 0)]],
    "triangles": [{"vertex_indices": own} for own in [[0, 1, 2], [0, 2, 3], [0, 3, 1], [1, 3, 2]]],
}


@pytest.mark.parametrize(
    ("message", "top"),
    [
        (thing(), 0.3),
        (thing("box", at={"position": [1, 0, 0], "orientation": ON_ITS_SIDE}), 0.1),
        (thing(2, [0.25]), 0.25),
        (thing(3, [0.8, 0.1]), 0.4),
        (thing("CYLINDER", [0.8, 0.1], pose(1, turn=ON_ITS_SIDE)), 0.1),
        (thing(4, [0.6, 0.1]), 0.3),
        (thing(4, [0.6, 0.1], pose(1, 0.1, turn=[1, 0, 0, 0])), 0.3),
        (thing(at=pose(0, 0.1), pose=pose(1, turn=ON_ITS_SIDE)), 0.2),
        (thing(pose=pose(turn=[0, 0, 0, 0]), header={"frame_id": "/base"}, operation="\0"), 0.3),
        ({"id": "rock", "meshes": [TETRAHEDRON], "mesh_poses": [pose(1, 0, 0.1)]}, 0.3),
        ({"id": "floor", "planes": [{"coef": [0, 0, 2, -0.2]}], "plane_poses": [pose(z=0.1)]}, 0.2),
        ({"id": "floor", "planes": [{"coef": [0, 0, -1, 0.2]}], "plane_poses": [pose()]}, 0.2),
    ],
)
def test_every_shape_stands_where_the_message_says(load, message, top):
    assert clearance(load(world(message))) == 0.45 - top
    assert clearance(load({"scene": world(message)}, ".json")) == 0.45 - top


def test_any_turn_is_kept(load):
    for turn in Rotation.concatenate([Rotation.random(20, rng=0), Rotation.from_rotvec(np.pi * np.eye(3))]):
        (box,) = load(world(thing(at=pose(turn=turn.as_quat().tolist())))).constraints
        np.testing.assert_allclose(box.pose[:3].T, turn.as_matrix(), atol=1e-12)


def test_a_mesh_may_be_a_file_in_a_package(load, tmp_path):
    (tmp_path / "parts").mkdir()
    trimesh.creation.box().export(tmp_path / "parts/cube.stl")
    mesh = {"resource": "package://parts/cube.stl", "dimensions": [0.2, 0.2, 0.6]}
    assert clearance(load(world({"id": "cube", "meshes": [mesh], "mesh_poses": [pose(1)]}))) == 0.15


def test_the_scene_is_placed_round_the_robots_base(load):
    raised = {"transforms": [{"translation": [0, 0, 0.1], "rotation": [0, 0, 0, 1]}]}
    assert clearance(load(world(thing()), robot={"position": [3, 2, 1], "rpy": [0.1, 0.2, 1]})) == 0.15
    assert clearance(load(world(thing(), robot_state={"multi_dof_joint_state": raised}))) == 0.25
    table = {"header": {"frame_id": "table"}, "child_frame_id": "odom", "transform": raised["transforms"][0]}
    for frame, expected in (("table", 0.05), ("odom", 0.15)):
        assert clearance(load(world(thing(header={"frame_id": frame}), fixed_frame_transforms=[table]))) == expected


def test_the_scene_stays_in_the_world_if_the_base_moves(load):
    scene = load(
        world(thing(), robot_state={"multi_dof_joint_state": {"transforms": [pose(9)]}}), robot={"base": "planar"}
    )
    assert clearance(scene, [[1, 0, 0, 0, 0]]) == 0.15


def test_padding_and_allowed_collisions(load):
    def padded(**links):
        return world(thing(), link_padding=[{"link_name": link, "padding": own} for link, own in links.items()])

    assert clearance(load(padded(hand=0.02, arm=0.0), margin=0.01)) == 0.12
    assert clearance(load(padded(hand=0.02, arm=0.5))) == 0.1
    assert clearance(load(world(thing()), allow="hand")) == 0.6
    pair = {"entry_names": ["crate", "hand"], "entry_values": [{"enabled": [False, True]}, {"enabled": [True, False]}]}
    default = {"default_entry_names": ["hand"], "default_entry_values": [True]}
    forbidden = {**pair, **default, "entry_values": [[False, False], [False, False]]}
    for matrix, expected in ((pair, 0.6), (default, 0.6), (forbidden, 0.15)):
        assert clearance(load(world(thing(), allowed_collision_matrix=matrix))) == expected


def holding(touch=(), **more):
    held = {"link_name": "hand", "object": thing(3, [0.2, 0.02], pose(), id="rod", **more), "touch_links": [*touch]}
    return world(thing(), robot_state={"attached_collision_objects": [held]})


def test_an_attached_object_is_part_of_the_robot(load, tmp_path):
    report, lifted = check(load(holding()), ALONG), [[0, -0.32]]
    assert (report.clearance, report.link, report.constraint) == (pytest.approx(0.1, abs=1e-4), "rod", "crate")
    assert clearance(load({**holding(), "link_padding": [{"link_name": "hand", "padding": 0.03}]})) == 0.07
    assert not check(load(holding()), lifted).safe and check(load(holding(["arm"])), lifted).safe
    matrix = {"entry_names": ["rod", "arm"], "entry_values": [[False, True], [True, False]]}
    assert check(load({**holding(), "allowed_collision_matrix": matrix}), lifted).safe
    assert clearance(Scene.from_moveit(tmp_path / "cell.yaml", Robot.load(tmp_path / "gantry.urdf"))) == 0.1


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (world(thing(), is_diff=True), "only changes"),
        ({"name": "empty"}, "no world"),
        ({"wrold": {}}, "Did you mean 'world'"),
        ({"world": {"octomap": {"octomap": {"data": [1, 2]}}}}, "octomap"),
        (world(thing(), link_scale=[{"link_name": "hand", "scale": 1.2}]), "link_scale makes hand"),
        (world(thing(), link_padding=[{"link_name": "foot", "padding": 0.1}]), "unknown link 'foot'"),
        (world(thing(operation=1)), "crate: its operation"),
        (world(thing(5)), "crate: unknown primitive 'prism'"),
        (world(thing(sizes=[1, 1])), "crate: the dimensions of a box must be 3"),
        (world(thing(sizes=[1, 1, -1])), "at least 0"),
        (world(thing(primitive_poses=[])), "1 primitives and 0 primitive_poses"),
        (world(thing(header={"frame_id": "camera"})), "crate: unknown frame 'camera'"),
        (world(thing(header={"frame_id": "hand"})), "hand, which moves"),
        (world(thing(at=pose(turn=[0, 0, 1, 1]))), "unit quaternion"),
        (world(thing(primitive=[])), "Did you mean 'primitives'"),
        (world({"id": "ghost"}), "ghost: it has no shape"),
        (world({"id": "a", "meshes": [{**TETRAHEDRON, "triangles": [[0, 1, 7]]}], "mesh_poses": [pose()]}), "damaged"),
        (world(thing(), allowed_collision_matrix={"entry_names": ["a"], "entry_values": []}), "one value for each"),
        (holding(header={"frame_id": "base"}), "rod: it is attached to hand"),
        ("world: {}\n---\nworld: {}\n", "2 documents"),
    ],
)
def test_what_cannot_be_obeyed_is_refused_by_name(load, message, cause):
    with pytest.raises(InputError, match=cause):
        load(message)


OLD = "(noname)+\n* the crate\n2\nbox\n0.2 0.2 0.2\n{0}cylinder\n0.1 0.8\n{0}.\n".format("1 0 0\n0 0 0 1\n0 0 0 0\n")
NEW = """cell
* rock
1 0 0.1
0 0 0 1
2
mesh
4 4
0 0 0.2
1 0 0
0 1 0
-1 -1 0
0 1 2
0 2 3
0 3 1
1 3 2
0 0 0.1
0 0 0 1
0.5 0.5 0.5 1
plane
0 0 1 0
0 0 0
0 0 0 1
0 0 0 0
1
tip
0 0 0.3
0 0 0 1
.
"""


@pytest.mark.parametrize(("text", "name"), [(OLD, "the crate"), (NEW, "rock")])
def test_scene_text_old_and_new(load, text, name):
    report = check(load(text.replace("\n", "\r\n"), ".scene"), ALONG)
    assert (report.clearance, report.constraint) == (pytest.approx(0.05, abs=1e-4), name)
    lines = text.splitlines()
    for lost in range(1, len(lines)):
        with pytest.raises(InputError):
            load("\n".join(lines[:lost] + lines[lost + 1 :]), ".scene")


def test_any_value_in_any_field_is_read_or_refused(load):
    chance, values = random.Random(0), [None, True, -1, 1e300, "", "x", [], [[]], [1], [None], {}, {"a": 1}]
    for _ in range(150):
        message = place = copy.deepcopy(holding())
        while True:
            key = chance.choice([*place] if isinstance(place, dict) else range(len(place)))
            if not (isinstance(place[key], dict | list) and place[key]) or chance.random() < 0.2:
                break
            place = place[key]
        place[key] = chance.choice(values)
        try:
            check(load(message, ".json"), ALONG)
        except InputError as error:
            assert "damaged, or not" not in str(error)


def test_motion_bench_maker(shared):
    cases = mbm.load(folder := shared / "problems/mbm", 8)
    clear, _, touch = mbm.verdicts(cases, folder)
    assert (clear["safe"], clear["free for the peer"], touch["safe"]) == (8, 8, 0)
    assert touch["free for the peer"] < 4
    assert mbm.repairs(cases[-8:])[0]["within 3 cm"] == 8
    assert len(mbm.speed(cases[:1], folder)) == 6
