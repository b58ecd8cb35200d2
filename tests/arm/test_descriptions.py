"""Small robots whose files leave something out or couple something: none of it may pass unseen."""

import numpy as np
import pytest
import torch

from handrail import InputError, Robot, Scene, check
from handrail.tasks.arm.body import robot

BALL = '<collision><origin xyz="{} 0 0"/><geometry><sphere radius="{}"/></geometry></collision>'


def chain(folder, links, joints):
    """A URDF of links in a row. A joint is its type, its offset along x, its axis, and any further tags."""
    text = "".join(f'<link name="l{i}">{inside}</link>' for i, inside in enumerate(links))
    for i, (kind, offset, axis, more) in enumerate(joints):
        name = "gripper_roll" if kind == "continuous" else f"j{i}"
        text += f'<joint name="{name}" type="{kind}"><parent link="l{i}"/><child link="l{i + 1}"/>'
        text += f'<origin xyz="{offset} 0 0"/><axis xyz="{axis}"/>{more}'
        text += '<limit lower="-3" upper="3" velocity="1"/></joint>'
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "r.urdf").write_text(f'<robot name="r">{text}</robot>')
    return folder / "r.urdf"


def test_links_without_geometry_do_not_hide_a_self_collision(tmp_path):
    hinges = [("revolute", offset, "0 0 1", "") for offset in (0, 0.3, 0.3)]
    scene = Scene([], Robot.load(chain(tmp_path, [BALL.format(0, 0.1), "", "", BALL.format(0.3, 0.05)], hinges)))
    assert check(scene, [[0, 0, 0]]).safe
    assert "self-collision" in check(scene, [[0, 2 * np.pi / 3, 2 * np.pi / 3]]).reason


@pytest.mark.parametrize("gain", [2, -2])
def test_a_mimic_keeps_its_own_range_and_speed(gain, tmp_path):
    joints = [("revolute", 0, "0 0 1", ""), ("revolute", 0.3, "0 0 1", f'<mimic joint="j0" multiplier="{gain}"/>')]
    scene = Scene([], Robot.load(chain(tmp_path, ["", BALL.format(0.3, 0.05), BALL.format(0.3, 0.05)], joints)))
    assert check(scene, [[0], [1.4]], times=3).safe
    assert "upper limit" in check(scene, [[0], [1.6]]).reason
    assert "speed limit" in check(scene, [[0], [1.4]], times=2).reason


def test_an_endless_joint_is_no_gripper_and_a_lock_is_within_its_range(tmp_path):
    joints = [("revolute", 0, "0 0 1", ""), ("continuous", 0.4, "0 0 1", "")]
    file = chain(tmp_path, ["", BALL.format(0.3, 0.05), BALL.format(0, 0.05)], joints)
    with pytest.raises(InputError, match="gripper_roll"):
        check(Scene([], Robot.load(file)), [[0.0]], ["j0"])
    with pytest.raises(InputError, match="outside its range"):
        Robot.load(file, locked={"j0": 90})
    file.write_text('<?xml version="1.0" encoding="ANSI"?>' + file.read_text())
    with pytest.raises(InputError, match="encoding"):
        Robot.load(file)


def test_a_missing_package_does_not_take_the_mesh_of_another(tmp_path):
    import trimesh

    mesh = '<collision><geometry><mesh filename="package://{}/meshes/base.stl"/></geometry></collision>'
    file = chain(tmp_path / "arm/urdf", [mesh.format("arm"), mesh.format("hand")], [("revolute", 1, "0 0 1", "")])
    (tmp_path / "arm/meshes").mkdir()
    trimesh.creation.box([0.1] * 3).export(tmp_path / "arm/meshes/base.stl")
    with pytest.raises(InputError, match="package://hand"):
        Robot.load(file)


def test_kinematics_take_arrays_whole_numbers_and_torch_s_transforms():
    arm, whole = robot(), torch.tensor([0, -1, 0, -2, 0, 2, 1, 0])
    joints = whole.double()
    centers, jacobian = arm.linearize(joints)
    np.testing.assert_allclose(arm.centers(whole.numpy()), centers)
    torch.testing.assert_close(arm.pose("tip", whole), arm.pose("tip", joints))
    torch.testing.assert_close(torch.vmap(arm.centers)(joints.expand(3, -1))[1], centers)
    torch.testing.assert_close(torch.vmap(lambda q: arm.pose("tip", q))(joints[None])[0], arm.pose("tip", joints))
    for strategy in ("forward-mode", "reverse-mode"):
        found = torch.autograd.functional.jacobian(arm.centers, joints, vectorize=True, strategy=strategy)
        torch.testing.assert_close(found, jacobian)
    second = torch.autograd.functional.hessian(lambda q: arm.centers(q).square().sum(), joints)
    torch.testing.assert_close(second, torch.func.hessian(lambda q: arm.centers(q).square().sum())(joints))
    assert torch.autograd.gradgradcheck(lambda q: arm.pose("tip", q), joints.requires_grad_())
