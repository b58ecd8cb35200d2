"""Whatever in a URDF or an SRDF changes geometry or limits is obeyed, or refused by name."""

from pathlib import Path

import numpy as np
import pytest
from robots.sketches import BAR, RANGE, alone, bar, gap, joint, link, load, sphere, write
from scipy.spatial.transform import Rotation

from handrail import InputError, Robot, SafetyFilter, Scene

ROD = (Path(__file__).parent.parent / "cases/collada/rod.dae").read_text()
"""A tetrahedron whose tip is 0.5 m along z."""
NODE = '<node id="n"><scale>.01 .01 .01</scale><instance_geometry url="#g"/></node>'


def control(interface, low, high):
    limits = f'<param name="min">{low}</param><param name="max">{high}</param>'
    command = f'<command_interface name="{interface}">{limits}</command_interface>'
    return f'<ros2_control><joint name="j">{command}</joint></ros2_control>'


def test_a_quaternion_turns_a_joint_and_a_shape(tmp_path):
    turn = Rotation.random(rng=0)
    origin = f'<origin quat_xyzw="{" ".join(map(str, turn.as_quat()))}"/>'
    robot = load(tmp_path, bar().replace('<origin xyz="0 0 0"/>', origin))
    np.testing.assert_allclose(robot.pose("bar", np.zeros(1))[:3, :3], turn.as_matrix(), atol=1e-12)
    robot = load(tmp_path, bar().replace('<origin xyz="0.5 0 0"/>', origin))
    assert gap(robot, turn.apply([0.8, 0, 0])) == pytest.approx(0.3, abs=1e-4)


@pytest.mark.parametrize(
    ("body", "ends"),
    [
        (bar(inside=RANGE + '<safety_controller soft_lower_limit="-1" soft_upper_limit="2"/>'), (-1, 2)),
        (bar(inside=RANGE + '<safety_controller soft_upper_limit="2"/>'), (-3, 2)),
        (bar(inside=RANGE + '<safety_controller soft_lower_limit="-4" soft_upper_limit="4"/>'), (-3, 3)),
        (bar(inside=RANGE + '<safety_controller soft_lower_limit="0" soft_upper_limit="0"/>'), (-3, 3)),
        (bar(more=control("position", -0.5, 1.5)), (-0.5, 1.5)),
    ],
)
def test_the_narrowest_range_counts(tmp_path, body, ends):
    robot = load(tmp_path, body)
    assert alone(robot, [[ends[0]], [ends[1]]]).safe
    assert "lower limit of j" in alone(robot, [[ends[0] - 1e-3]]).reason
    assert "upper limit of j" in alone(robot, [[ends[1] + 1e-3]]).reason


@pytest.mark.parametrize(
    ("limit", "more", "rate", "peak"),
    [
        ('velocity="99"', control("velocity", -2, 2), "speed", 1.0),
        ('acceleration="4"', "", "acceleration", 2.0),
        ('acceleration="9" deceleration="4"', "", "acceleration", 2.0),
        ('drake:acceleration="4"', "", "acceleration", 2.0),
        ('jerk="6"', "", "jerk", 3.0),
    ],
)
def test_limits_on_rates_count(tmp_path, limit, more, rate, peak):
    """One row that stands out by h gives a speed of h, an acceleration of 2 h and a jerk of 3 h."""
    robot, bump = load(tmp_path, bar(inside=f'<limit lower="-3" upper="3" {limit}/>', more=more)), np.eye(7)[:, 3:4]
    assert alone(robot, 1.99 * bump, 1).safe
    assert f"the {rate} limit of j is violated by {0.01 * peak:g}" in alone(robot, 2.01 * bump, 1).reason


def test_the_filter_stops_within_the_acceleration_limit(tmp_path):
    robot = load(tmp_path, bar(inside='<limit lower="-3" upper="3" velocity="2" acceleration="2"/>'))
    result = SafetyFilter(Scene([], robot), dt=0.1, tracking="exact")(np.linspace([0.1], [1.6], 16), [0.0])
    sent = np.concatenate([[0, 0], result.actions[:, 0], result.stop[:, 0]])
    assert result.report.safe
    assert sent[-1] > 0.5
    assert np.abs(np.diff(sent, 2)).max() / 0.01 <= 2 + 1e-9


def test_a_link_that_is_only_drawn_counts_as_drawn(tmp_path):
    tool = link("tool", sphere(0.1, tag="visual")) + joint("mount", "bar", "tool", "fixed", "1.2 0 0")
    assert gap(load(tmp_path, bar(more=tool)), [1.5, 0, 0]) == pytest.approx(0.2, abs=1e-4)
    both = tool.replace("</link>", sphere(0.05) + "</link>")
    assert gap(load(tmp_path, bar(more=both)), [1.5, 0, 0]) == pytest.approx(0.25, abs=1e-4)
    missing = bar(more=tool.replace('<sphere radius="0.1"/>', '<mesh filename="tool.stl"/>'))
    with pytest.raises(InputError, match=r"tool: tool\.stl is missing.*exempt"):
        load(tmp_path, missing)
    assert "tool is unchecked" in load(tmp_path, missing, exempt=["tool"]).notes[0]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (bar().replace('<origin xyz="0 0 0"', '<origin quat_wxyz="1 0 0 0"'), "j: <origin> has an unknown attribute"),
        (bar().replace('xyz="0 0 0"', 'rpy="0 0 1" quat_xyzw="0 0 0 1"'), "both rpy and quat_xyzw"),
        (bar().replace('xyz="0 0 0"', 'quat_xyzw="0 0 0 0"'), "unit quaternion"),
        (bar().replace('xyz="0 0 0"', 'rpy="0 0 90"'), "90 looks like degrees"),
        (bar().replace("<axis", '<origin xyz="1 0 0"/><axis'), "two different <origin>s"),
        (bar().replace("<origin", "<orgin", 1), "Did you mean 'origin'"),
        (bar().replace("collision", "Collision"), "Did you mean 'collision'"),
        (bar(inside=RANGE.replace("limit", "limits")), "Did you mean 'limit'"),
        (bar(inside=RANGE.replace("velocity", "velocty")), "Did you mean 'velocity'"),
        (bar(inside='<limit lower="-170" upper="170"/>'), "-170 looks like degrees"),
        (bar(inside='<limit lower="1" upper="-1"/>'), "lower limit above"),
        (bar(inside=RANGE + '<safety_controller soft_lower_limit="4" soft_upper_limit="5"/>'), "soft limit"),
        (bar(inside='<mimic joint="j"/>'), "mimics itself"),
        (bar(inside='<mimic joint="k"/>'), "mimics an unknown joint 'k'"),
        (bar().replace('axis xyz="0 0 1"', 'axis xyz="0 0 0"'), "axis of zero"),
        (bar("screw"), "joint type 'screw'"),
        (bar("fixed"), "no joint that moves"),
        (bar(shape='<box size="1 1 1" scale="2 2 2"/>'), "bar: <box> has an unknown attribute 'scale'"),
        (bar(shape='<sphere radius="0,1"/>'), "radius of <sphere>"),
        (bar(shape='<box size="1 nan 1"/>'), "size of <box>"),
        (bar(shape='<box size="1000 40 40"/>'), "bar is 1000 m across, which looks like millimetres"),
        (bar(shape="<plane/>"), "shape 'plane'"),
        (bar(shape=BAR * 2), "one shape, not 2"),
        (bar(shape='<mesh filename="package://p/m.stl"/>'), "m.stl is missing: set packages"),
        (bar(more=link("loose")), "no joint leads to base or loose"),
        (bar(more=link("bar")), "two links are named bar"),
        (bar(more=joint("k", "bar", "hand")), "unknown link 'hand'"),
        (bar(more=link("hand") + joint("k", "bar", "hand", xyz="400 0 0")), "offset of k is in metres"),
        (bar(more='<include filename="hand.urdf"/>'), "xacro:include"),
        (bar(more=link("a", link("b"))), "a: <link> stands where it would be skipped"),
        (link("a", sphere(1) * 2001), "at most 2,000 collision shapes"),
        (link("a") + joint("j", "a", "a") * 1001, "at most 1,000 joints"),
        ("", "no links"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_bad_file_names_its_fault(tmp_path, body, cause):
    with pytest.raises(InputError, match=cause) as raised:
        load(tmp_path, body)
    assert "\n" not in str(raised.value)


def test_versions_and_other_xml(tmp_path):
    ranged = bar("continuous")
    assert alone(Robot.load(write(tmp_path, ranged, attributes='version="1.1"')), [[4.0]]).safe
    assert not alone(Robot.load(write(tmp_path, ranged, attributes='version="1.2"')), [[4.0]]).safe
    with pytest.raises(InputError, match=r"URDF version '2\.0'"):
        Robot.load(path := write(tmp_path, ranged, attributes='version="2.0"'))
    entity = '<!DOCTYPE robot [<!ENTITY tool SYSTEM "tool.xml">]><robot>&tool;</robot>'
    for text, cause in {"robot": "not XML", "<sdf/>": "starts with <sdf>", entity: "external entity"}.items():
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            Robot.load(path)
    text = f'<?xml version="1.0"?><robot name="é">{bar()}</robot>'
    for content in (f"\n {text}\0".encode(), text.encode("utf-8-sig"), text.encode("utf-16")):
        path.write_bytes(content)
        assert Robot.load(path).channels == ("j",)


def test_a_mesh_is_found_in_its_package_and_scaled(tmp_path):
    (package := tmp_path / "workspace/src/repository/renamed").mkdir(parents=True)
    (package / "package.xml").write_text("<package><name>rods</name></package>")
    (package / "m.obj").write_text("v 0 0 0\nv 100 0 0\nv 0 10 0\nv 0 0 10\nf 1 2 3\nf 1 2 4\n")
    mesh, options = '<mesh filename="package://rods/m.obj" scale="{0} {0} {0}"/>', {"packages": tmp_path / "workspace"}
    assert gap(load(tmp_path, bar(shape=mesh.format(0.001)), **options), [1, 0, 0]) == pytest.approx(0.4, abs=1e-4)
    with pytest.raises(InputError, match="bar is 100 m across, which looks like millimetres"):
        load(tmp_path, bar(shape=mesh.format(1)), **options)
    (package / "m.obj").write_text("v 0 0 0\nv .1 0 0\nv 0 .01 0\nv 0 0 .01\nf 1 2 3\nf 1 2 4\n")
    with pytest.raises(InputError, match="in metres already"):
        load(tmp_path, bar(shape=mesh.format(0.001)), **options)
    (package / "m.obj").write_text("not a mesh")
    with pytest.raises(InputError, match=r"bar: the mesh m\.obj"):
        load(tmp_path, bar(shape=mesh.format(1)), **options)


@pytest.mark.parametrize(
    ("old", "new", "tip"),
    [
        ("<asset>", '<asset><unit meter="0.5"/>', [0, 0, 0.25]),
        ("Z_UP", "Y_UP", [0, 0, 0.5]),  # as in RViz, MoveIt and Gazebo
        (NODE, f"<node><translate>0 .2 0</translate><rotate>0 1 0 90</rotate>{NODE}</node>", [0.5, 0.2, 0]),
        (NODE, f'{NODE}<node><translate>0 0 .3</translate><instance_node url="#n"/></node>', [0, 0, 0.8]),
        ('#g"/>', '#g"><bind_material><technique_common><instance_material symbol="a" target="#lost"/>'
         "</technique_common></bind_material></instance_geometry>", [0, 0, 0.5]),
        (NODE, f'{NODE}<node><instance_geometry url="#lost"/></node>', "lost"),
        ("<scale>", "<skew>45 0 1 0 1 0 0</skew><scale>", "skew"),
        ("<scale>", "<matrix>1 0 0 5</matrix><scale>", "matrix"),
        ("<asset>", '<asset><unit meter="0,001"/>', "0,001"),
    ],
    ids=range(9),
)  # fmt: skip
def test_a_dae_mesh_keeps_its_unit_and_its_nodes_or_is_refused(tmp_path, old, new, tip):
    (tmp_path / "rod.dae").write_text(ROD.replace(old, new))
    body = bar(shape='<mesh filename="rod.dae"/>').replace("0.5 0 0", "0 0 0")
    if isinstance(tip, str):
        with pytest.raises(InputError, match=rf"rod\.dae.*{tip}"):
            load(tmp_path, body)
    else:
        assert gap(load(tmp_path, body), np.multiply(tip, 2)) == pytest.approx(np.linalg.norm(tip), abs=1e-4)


def test_a_report_lists_the_pairs_that_an_srdf_leaves_out(tmp_path):
    body = link("a", sphere(0.1)) + link("b", sphere(0.05, "0.2 0 0")) + link("c", sphere(0.05, "0.3 0 0"))
    body += joint("j", "a", "b") + joint("k", "b", "c", xyz="0.3 0 0")
    assert alone(load(tmp_path, body), [[0, 3]]).link == "a and c"
    for tags, safe in {
        '<disable_collisions link1="c" link2="a"/><disable_collisions link1="a" link2="b"/>': True,
        '<disable_default_collisions link="c"/>': True,
        '<disable_default_collisions link="c"/><enable_collisions link1="a" link2="c"/>': False,
    }.items():
        write(tmp_path, tags, "r.srdf")
        report = alone(load(tmp_path, body), [[0, 3]])
        assert report.safe == safe == ("leaves out: a with c." in str(report))


def test_a_base_that_only_the_srdf_moves_is_noted(tmp_path):
    write(tmp_path, '<virtual_joint name="odom" type="planar" parent_frame="map" child_link="base"/>', "r.srdf")
    assert "set base" in load(tmp_path, bar()).notes[0]
    assert not load(tmp_path, bar(), base="planar").notes
