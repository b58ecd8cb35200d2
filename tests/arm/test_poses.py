"""End-effector poses, against MuJoCo's kinematics."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from handrail import Ball, InputError, Scene, check
from handrail.hosts.poses import PoseGuard
from handrail.robots.poses import Poses
from handrail.tasks.arm.body import robot
from handrail.tasks.arm.geometry import bare, polar, pose_over, tips

pytest.importorskip("mujoco")
WRITERS = {
    "xyzw": Rotation.as_quat,
    "wxyz": lambda turns: np.roll(turns.as_quat(), 1, 1),
    "rotvec": Rotation.as_rotvec,
    "rpy": lambda turns: turns.as_euler("xyz"),
    "6d": lambda turns: turns.as_matrix()[:, :2].reshape(-1, 6),
}


def written(joints, rotation):
    rows = [(tips(row[None])[0], bare()[1].site_xmat[0].reshape(3, 3).copy()) for row in joints]
    places, matrices = map(np.array, zip(*rows, strict=True))
    return torch.from_numpy(np.hstack([places, WRITERS[rotation](Rotation.from_matrix(matrices)), joints[:, 7:]]))


@pytest.mark.parametrize("rotation", WRITERS)
def test_the_joints_give_the_poses(rotation):
    start = pose_over(np.array([0.5, 0.1, 0.3]), 0.02)
    wanted = written(start + np.random.default_rng(0).uniform(-1, 1, (10, 8)) * ([0.4] * 7 + [0.01]), rotation)
    poses = Poses(robot(), "tip", rotation)
    joints, missed = poses.joints(wanted, torch.from_numpy(start))
    assert missed.max() < 1e-4
    assert torch.allclose(written(joints.numpy(), "6d")[:, :3], wanted[:, :3], atol=1e-4)
    assert torch.allclose(poses.poses(joints, wanted), wanted, atol=5e-3)


def sweep():
    joints = pose_over(polar(0.65, np.linspace(-0.8, 0.8, 25), 0.25))
    return joints, written(joints[1:], "xyzw")[None].float()


def test_safe_poses_come_back_unchanged():
    (joints, poses), guard = sweep(), PoseGuard(Scene([Ball([0, 2, 0], 0.1)], robot()), "tip", "xyzw", slice(0, 8))
    motion = guard(poses, joints[0])
    assert torch.equal(motion.poses, poses[:, :8])
    assert guard.guard.report.outcome == "passed"


def test_the_elbow_avoids_what_the_hand_never_nears():
    (joints, poses), scene = sweep(), Scene([Ball([0.2, 0, 0.7], 0.05)], robot())
    assert check(scene, joints).link in ("link3", "link4")
    assert not check(scene, joints).safe
    motion = (guard := PoseGuard(scene, "tip", "xyzw", tracking="exact"))(poses, joints[0])
    assert guard.guard.report.outcome == "corrected"
    assert check(scene, np.vstack([joints[0], motion.joints[0]])).safe
    assert tips(motion.joints[0].numpy()) == pytest.approx(motion.poses[0, :, :3].numpy(), abs=1e-3)
    assert (motion.poses - poses)[0, -1, :3].norm() < 0.02


def test_a_pose_out_of_reach_is_reported_and_nan_holds():
    joints, guard = sweep()[0], PoseGuard(Scene(robot=robot()), "tip", "none")
    motion = guard(torch.tensor([[[2.0, 0, 0.3]]]), joints[0])
    assert guard.guard.report.outcome == "corrected"
    assert motion.poses[0, 0, 0] < 1
    guard.guard.reset()
    assert guard(torch.full((1, 2, 3), torch.nan), joints[0]).joints[0].numpy() == pytest.approx(joints[[0, 0], :7])
    assert guard.guard.report.outcome == "hold"
    with pytest.raises(InputError, match="columns"):
        guard(torch.zeros(1, 2, 7), joints[0])
