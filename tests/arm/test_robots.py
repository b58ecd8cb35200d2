"""Kinematics, spheres and limits, against MuJoCo and finite differences."""

import re
from functools import cache

import numpy as np
import pytest
import torch

from handrail import Ball, InputError, Robot, Scene, check
from handrail.cli import main
from handrail.geometry.hulls import Solid
from handrail.robots import spheres
from handrail.tasks.arm.geometry import MJCF, pose_over

mujoco = pytest.importorskip("mujoco")
PANDA = "files/robots/example-robot-data/robots/panda_description/urdf/panda.urdf"
IIWA = "files/robots/iiwa14_spheres_collision.urdf"
READY = [0, -0.785, 0, -2.356, 0, 1.571, 0.785]
ODD = """<mujoco><compiler angle="radian"/>
<asset><mesh name="m" vertex="0 0 0 .2 0 0 0 .1 0 0 0 .1"/></asset><worldbody>
<geom type="plane" size="1 1 1"/>
<body name="a" pos=".1 .2 .3" euler=".3 .2 .1">
  <joint name="turn" axis="1 2 3" pos=".1 0 .05" ref=".3"/><joint name="slide" type="slide" range="-.2 .3" ref=".1"/>
  <geom type="ellipsoid" size=".1 .05 .03" euler="1 0 0"/>
  <body name="b" pos=".3 0 0"><joint name="bend" axis="0 1 0" range="-2 2" ref="-.2"/>
    <geom type="cylinder" size=".04 .1" pos=".1 0 0"/><geom type="mesh" mesh="m" pos="0 .1 0" euler="0 1 0"/>
    <body name="c" pos=".3 0 .1"><joint name="follow" pos="0 .1 0" ref=".1"/><geom type="box" size=".05 .01 .1"/></body>
  </body>
  <body name="d" pos="-.3 0 0"><joint name="branch" type="slide" axis="1 1 0" range="0 .1"/>
    <geom type="capsule" size=".02 .1"/></body>
</body></worldbody><equality><joint joint1="follow" joint2="bend" polycoef=".2 -1.5 0 0 0"/></equality></mujoco>"""
load = cache(Robot.load)


@pytest.fixture(scope="module", params=["arm", "odd", PANDA, IIWA])
def pair(request, tmp_path_factory):
    """A robot, MuJoCo's model of it, and a function from its channels to MuJoCo's joints."""
    if request.param == "arm":
        return load(MJCF), mujoco.MjModel.from_xml_path(str(MJCF)), lambda q: [*q, q[-1]]
    if request.param == "odd":
        (path := tmp_path_factory.mktemp("odd") / "odd.xml").write_text(ODD)
        return load(path), mujoco.MjModel.from_xml_string(ODD), lambda q: [*q[:3], 0.3 - 1.5 * (q[2] + 0.2), q[3]]
    root = request.getfixturevalue("shared")
    text = re.sub(r"<visual>.*?</visual>", "", (root / request.param).read_text(), flags=re.S)
    text = text.replace("package://", f"{root}/files/robots/")
    options = '<mujoco><compiler fusestatic="false" strippath="false"/></mujoco></robot>'
    model = mujoco.MjModel.from_xml_string(text.replace("</robot>", options))
    return load(root / request.param), model, lambda q: [*q, q[-1]][: model.nq]


def poses(robot, count, seed=0):
    low, high = robot.limits.clamp(-4, 4).T.numpy()
    return torch.from_numpy(np.random.default_rng(seed).uniform(low, high, (count, len(low))))


def posed(model, joints):
    data = mujoco.MjData(model)
    data.qpos = joints
    mujoco.mj_kinematics(model, data)
    return data


def test_every_link_is_where_mujoco_puts_it(pair):
    robot, model, spread = pair
    for joints in poses(robot, 5):
        data = posed(model, spread(joints.tolist()))
        for body in range(1, model.nbody):
            pose = robot.pose(model.body(body).name, joints).numpy()
            assert pose[:3, 3] == pytest.approx(data.xpos[body], abs=1e-9)
            assert pose[:3, :3].ravel() == pytest.approx(data.xmat[body], abs=1e-9)


def test_spheres_hold_the_surface_and_the_inside_that_mujocos_rays_find(pair):
    robot, model, spread = pair
    joints, random = poses(robot, 1)[0], np.random.default_rng(0)
    data, (centers, radii) = posed(model, spread(joints.tolist())), robot.body_spheres(joints)
    for geom in np.flatnonzero(model.geom_bodyid > 0):
        middle, points = data.geom_xpos[geom], []
        for way in random.normal(size=(300, 3)):
            if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
                far = mujoco.mj_rayMesh(model, data, geom, middle, way)
            else:
                far = mujoco.mju_rayGeom(
                    middle, data.geom_xmat[geom], model.geom_size[geom], middle, way, model.geom_type[geom]
                )
            points += [middle + way * far * share for share in (1, random.random())] if far >= 0 else []
        assert len(points) > 300
        assert (torch.cdist(torch.tensor(np.array(points)), centers) - radii).amin(1).max() < 1e-7


def test_jacobians_match_finite_differences_and_autograd(pair):
    robot = pair[0]
    joints = poses(robot, 6).view(2, 3, -1)
    centers, jacobian = robot.linearize(joints)
    steps = 1e-6 * torch.eye(joints.shape[-1], dtype=torch.float64)
    differences = torch.stack([robot.centers(joints + step) - robot.centers(joints - step) for step in steps], -1)
    assert torch.allclose(jacobian, differences / 2e-6, atol=1e-7)
    assert torch.allclose(jacobian[0, 0], torch.func.jacrev(robot.centers)(joints[0, 0]))
    assert torch.allclose(robot.centers(joints.float()).double(), centers, atol=1e-5)


def test_the_robot_stays_within_its_reach(pair):
    robot = pair[0]
    (centers, radii), joints = robot.reach, poses(robot, 200).numpy()
    for link, solids in robot.description.solids.items():
        if robot.chain.mounts[link][0]:
            matrices = robot.pose(link, joints)
            points = np.vstack([own.vertices for own in solids]) @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]
            assert (np.linalg.norm(points[:, :, None] - centers, axis=-1) <= radii).any(-1).all()


@pytest.mark.parametrize("half", [[0.05, 0.05, 0.05], [0.3, 0.01, 0.02], [0.2, 0.2, 0.0], [0, 0, 0], [3.0, 1.0, 2.0]])
def test_boxes_of_any_proportion_are_enclosed(half):
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (20_000, 3)).clip(-1, 1) * half
    corners = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T * half
    for fitted in (spheres.enclosing(own, 0.015) for own in (Solid.box(np.array(half)), Solid.hull(corners))):
        assert len(fitted) <= spheres.MOST
        assert (np.linalg.norm(points[:, None] - fitted[:, :3], axis=-1) - fitted[:, 3]).min(1).max() <= 0


def test_self_collision_is_where_mujoco_has_a_contact():
    scene, model, seen = Scene(robot=load(MJCF)), mujoco.MjModel.from_xml_path(str(MJCF)), 0
    for row in poses(scene.robot, 1000).tolist():
        mujoco.mj_collision(model, data := posed(model, [*row, row[-1]]))
        seen += bool(data.ncon)
        assert ("self-collision" in check(scene, [row]).reason) == bool(data.ncon)
    assert seen > 10


def test_a_safe_motion_never_touches_in_mujoco():
    robot, random, verdicts = load(MJCF), np.random.default_rng(0), []
    ball = '<body mocap="true"><geom name="ball" class="world" type="sphere" size="0.03"/></body></worldbody>'
    model = mujoco.MjModel.from_xml_string(MJCF.read_text().replace("</worldbody>", ball))
    data = mujoco.MjData(model)
    for _ in range(40):
        ends, data.mocap_pos = (
            pose_over(random.uniform([0.3, -0.5, 0.1], 0.5, (2, 3))),
            random.uniform([0.1, -0.3, 0.1], 0.6),
        )
        report, least = check(Scene([Ball(data.mocap_pos[0], 0.03)], robot), ends), 1.0
        for row in np.linspace(*ends, 60):
            data.qpos = [*row, row[-1]]
            mujoco.mj_kinematics(model, data)
            least = min(
                least,
                *(mujoco.mj_geomDistance(model, data, i, model.ngeom - 1, 1, None) for i in range(1, model.ngeom - 1)),
            )
        assert least - 0.003 < report.clearance <= least + 1e-4
        verdicts.append(report.safe)
    assert 5 < sum(verdicts) < 35


def test_filters_decide_which_links_may_touch(shared, tmp_path):
    def pairs(robot):
        return robot.pairs.own

    assert ("panda_link0", "panda_hand") in pairs(load(shared / PANDA))
    assert ("panda_link0", "panda_link4") not in pairs(load(shared / PANDA))  # the SRDF lies in ../srdf
    assert ("iiwa_link_5", "iiwa_link_7") not in pairs(load(shared / IIWA))
    assert "iiwa_link_5 with iiwa_link_7" in load(shared / IIWA).notes[0]
    (bare := tmp_path / "iiwa.urdf").write_text((shared / IIWA).read_text().replace("collision_filter_group", "other"))
    assert ("iiwa_link_5", "iiwa_link_7") in pairs(unfiltered := load(bare)) or "iiwa_link_7" in unfiltered.notes[0]
    assert ("iiwa_link_0", "iiwa_link_7") not in pairs(Robot.load(bare, ignore=[["iiwa_link_7", "iiwa_link_0"]]))


def test_check_reads_joint_angles_with_or_without_the_gripper(shared, tmp_path, capsys):
    scene, names = tmp_path / "scene.toml", ",".join(f"panda_joint{i}" for i in range(1, 8))
    ball = "[[constraint]]\ntype = 'ball'\ncenter = [0.31, 0, 0.5]\nradius = 0.02\n"
    scene.write_text(f"[robot]\nurdf = '{shared / PANDA}'\n{ball}")
    rest = ",".join(map(str, READY[1:]))
    files = {
        "clear": f"{names}\n1,{rest}\n2,{rest}\n",
        "across": f"{names},panda_finger_joint1,panda_finger_joint2\n-1,{rest},0.04,0.04\n1,{rest},0.04,0.04\n",
        "beyond": f"{names}\n1,{rest}\n2.9,{rest}\n",
        "fast": f"t,{names}\n0,1,{rest}\n0.1,2,{rest}\n",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    assert main(["check", str(scene), *(str(tmp_path / f"{name}.csv") for name in files)]) == 1
    out = capsys.readouterr().out
    for expected in (
        "clear.csv: safe",
        "ball 1 is violated",
        "upper limit of panda_joint1",
        "speed limit of panda_joint1",
    ):
        assert expected in out
    assert "every opening" in out


def test_a_missing_gripper_counts_at_every_opening_and_a_missing_arm_joint_is_an_error():
    robot, joints = load(MJCF), pose_over(np.array([0.5, 0, 0.3]))
    for opening in (0.0, 0.02, 0.04):
        inside = (robot.pose("left", np.append(joints[:7], opening)) @ [0.009, 0.013, 0.053, 1])[:3]
        assert not check(Scene([Ball(inside, 1e-4)], robot), joints[None, :7], robot.channels[:7]).safe
    assert check(Scene([Ball(inside - [0, 0, 0.003], 1e-4)], robot), joints[None, :7], robot.channels[:7]).safe
    with pytest.raises(InputError, match="joint7"):
        check(Scene(robot=robot), joints[None, :6], robot.channels[:6])


def test_a_held_object_hits_what_the_hand_clears():
    joints, below = pose_over(np.array([[0.5, 0, 0.3]])), Ball([0.5, 0, 0.15], 0.02)
    assert check(Scene([below], load(MJCF)), joints).safe
    holding = Robot.load(MJCF, held={"link": "tip", "center": [0, 0, 0.07], "size": [0.02, 0.02, 0.16], "name": "rod"})
    assert check(Scene([below], holding), joints).link == "rod"
    assert not check(Scene([below], holding), joints).safe
    assert check(Scene(robot=holding), joints).safe


def test_the_base_can_be_placed_exempted_and_joints_locked():
    robot = Robot.load(MJCF, position=[1, 2, 3], rpy=[0, 0, np.pi / 2], exempt="base", locked={"finger": 0.01})
    joints = torch.from_numpy(pose_over(np.array([0.5, 0, 0.3]))[:7])
    assert robot.pose("tip", joints)[:3, 3].tolist() == pytest.approx([1, 2.5, 3.3])
    assert (robot.pose("left", joints) - robot.pose("right", joints))[:3, 3].norm() == pytest.approx(0.02)
    assert "base" not in robot.labels
    assert "leave out base" in robot.notes[-1]
