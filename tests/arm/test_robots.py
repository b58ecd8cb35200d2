"""Kinematics, spheres and limits, against MuJoCo and finite differences."""

import re
from functools import cache

import numpy as np
import pytest
import torch

from handrail import Ball, InputError, Robot, Scene, check
from handrail.cli import main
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


@pytest.mark.parametrize("size", [1.0, 0.05])
def test_no_centre_strays_further_than_the_sag(pair, size):
    robot = pair[0]
    start = poses(robot, 100)
    end, shares = torch.lerp(start, poses(robot, 100, 1), size), torch.linspace(0, 1, 17).double()[:, None, None]
    chords = torch.lerp(robot.centers(start), robot.centers(end), shares[..., None])
    strayed = (robot.centers(torch.lerp(start, end, shares)) - chords).norm(dim=-1).amax(0)
    assert (strayed <= robot.sag(start, end)).all()
    assert (strayed / robot.sag(start, end)).max() > 0.3


def test_the_gap_between_links_has_the_stated_slope(pair):
    robot = pair[0]
    gap, joints = robot.constraints()[0], poses(robot, 300)
    value, gradient = gap.linearize(joints)
    step = 1e-6 * poses(robot, 1, 5)
    change = gap.distance(joints + step) - gap.distance(joints - step)
    assert torch.allclose(change, 2 * gradient @ step[0], atol=1e-9)
    assert torch.allclose(value, gap.distance(joints))
    assert gradient.norm(dim=1).max() <= gap.lipschitz


@pytest.mark.parametrize("half", [[0.05, 0.05, 0.05], [0.3, 0.01, 0.02], [0.2, 0.2, 0.0], [0, 0, 0], [3.0, 1.0, 2.0]])
def test_boxes_of_any_proportion_are_enclosed(half):
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (20_000, 3)).clip(-1, 1) * half
    corners = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T * half
    for fitted in spheres.box(np.array(half, float), 0.015), spheres.mesh(corners, 0.015):
        assert len(fitted) <= spheres.MOST
        assert (np.linalg.norm(points[:, None] - fitted[:, :3], axis=-1) - fitted[:, 3]).min(1).max() <= 0


def test_every_self_contact_in_mujoco_is_unsafe():
    robot, model, seen = load(MJCF), mujoco.MjModel.from_xml_path(str(MJCF)), 0
    joints = poses(robot, 1500)
    gaps = robot.constraints()[0].distance(joints)
    for row, gap in zip(joints.tolist(), gaps, strict=True):
        mujoco.mj_collision(model, data := posed(model, [*row, row[-1]]))
        seen += bool(data.ncon)
        assert gap < 0 or not data.ncon
    assert seen > 10
    assert (gaps < 0).sum() < 2 * seen
    assert "self-collision" in check(Scene(robot=robot), joints[gaps < 0][:1]).reason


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
                *(mujoco.mj_geomDistance(model, data, i, model.ngeom - 1, 1, None) for i in range(model.ngeom - 1)),
            )
        assert least - 0.02 < report.clearance <= least + 1e-4
        verdicts.append(report.safe)
    assert 5 < sum(verdicts) < 35


def test_filters_decide_which_links_may_touch(shared, tmp_path):
    def pairs(robot):
        gap = robot.constraints()[0]
        return {(robot.labels[i], robot.labels[j]) for i, j in np.argwhere(gap.checked)}

    assert ("panda_link0", "panda_hand") in pairs(load(shared / PANDA))
    assert ("panda_link0", "panda_link4") not in pairs(load(shared / PANDA))  # the SRDF lies in ../srdf
    assert ("iiwa_link_5", "iiwa_link_7") not in pairs(load(shared / IIWA))
    assert not load(shared / IIWA).notes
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
    whole = robot.over(robot.channels[:7])
    for opening in (0.0, 0.04):
        apart = (robot.centers(torch.tensor([*joints[:7], opening])) - whole.centers(torch.tensor(joints[:7]))).norm(
            dim=-1
        )
        assert (apart + robot.radii <= whole.radii + 1e-12).all()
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
    assert "leave out base" in robot.notes[0]


def urdf(shape='<sphere radius="0.1"/>', kind="revolute", inside='<limit lower="-1" upper="1"/>', more=""):
    link = f'<link name="b"><collision><geometry>{shape}</geometry></collision></link>'
    joint = f'<joint name="j" type="{kind}"><parent link="a"/><child link="b"/>{inside}</joint>'
    return f'<robot name="r"><link name="a"/>{link}{joint}{more}</robot>'


def test_a_mesh_is_found_in_its_package_and_scaled(tmp_path):
    (tmp_path / "elsewhere/pkg").mkdir(parents=True)
    (tmp_path / "elsewhere/pkg/m.obj").write_text("v 0 0 0\nv 100 0 0\nv 0 10 0\nv 0 0 10\nf 1 2 3\nf 1 2 4\n")
    (path := tmp_path / "r.urdf").write_text(urdf('<mesh filename="package://pkg/m.obj" scale="0.001 0.001 0.001"/>'))
    robot = Robot.load(path, packages=tmp_path / "elsewhere")
    assert 0.1 <= (robot.centers(torch.zeros(1))[:, 0] + robot.radii).max() < 0.12


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("robot", "not XML"),
        ("<sdf/>", "starts with <sdf>"),
        (urdf(more="<xacro:arm/>"), "xacro"),
        (urdf(kind="floating"), "joint type 'floating'"),
        (urdf(kind="fixed"), "no joint that moves"),
        (urdf(kind="prismatic", inside=""), None),
        (urdf('<mesh filename="package://p/m.stl"/>'), "m.stl is missing"),
        (urdf('<sphere radius="0,1"/>'), "radius of <sphere>"),
        (urdf('<box size="1 nan 1"/>'), "size of <box>"),
        (urdf("<plane/>"), "shape 'plane'"),
        (urdf(inside='<mimic joint="j"/>'), "mimics itself"),
        (urdf(inside='<axis xyz="0 0 0"/>'), "axis of zero"),
        (urdf(more='<link name="c"/>'), "one tree"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, cause):
    (path := tmp_path / "r.urdf").write_text(text)
    if cause is None:  # a slide that nothing turns needs no limits
        assert Robot.load(path).channels == ("j",)
        return
    with pytest.raises(InputError, match=cause):
        Robot.load(path)
