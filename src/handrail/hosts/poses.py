"""Guards chunks of end-effector poses, with the whole arm checked."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from handrail import validate
from handrail.errors import InputError, unknown
from handrail.hosts.attach import SETTINGS
from handrail.hosts.guard import Guard
from handrail.hosts.layout import SampleLayout
from handrail.hosts.units import Units
from handrail.methods import get_method
from handrail.normalizer import Normalizer
from handrail.robots.poses import PRECISION, Poses
from handrail.robots.robot import Robot
from handrail.scene import Scene

NOTE = "The verdict is on the returned joints. A controller that solves the poses anew may move the elbow otherwise."


class Motion(NamedTuple):
    """The executed rows, twice."""

    joints: Tensor
    poses: Tensor


class PoseGuard:
    """Turns a policy's finished chunk of poses into joints, corrects and checks those, and gives both back.

    Args:
        link: the frame whose poses the policy gives, in the world's frame.
        rotation: how they write the orientation: `xyzw`, `wxyz`, `rotvec`, `rpy`, `6d` or `none`.
        window: the rows that are executed.
        settings: those of `Guard`, such as `dt`. It is found at `.guard`, and holds the reports.
    """

    def __init__(self, scene: Scene, link: str, rotation: str, window: slice = slice(None), **settings: Any) -> None:
        if not isinstance(robot := scene.body, Robot):
            raise InputError("poses need a scene whose robot has a URDF or an MJCF")
        if settings.get("actions", "absolute") != "absolute":
            raise InputError("poses must be absolute: add relative ones to the current pose first")
        for name in settings.keys() - {"method", *SETTINGS}:
            raise unknown("setting", name, ["method", *SETTINGS])
        self.poses, self.window = Poses(robot, link, rotation), validate.window(window)
        self.guard = Guard(scene, robot.channels, get_method(settings.pop("method", "path")), **settings)

    @torch.no_grad()
    def __call__(self, poses: Any, joints: Any) -> Motion:
        """`poses` are (batch, row, column) in physical units, and `joints` say where the robot is."""
        given = torch.as_tensor(poses)
        if given.ndim != 3 or not given.is_floating_point():
            raise InputError(f"poses must be real numbers of shape (batch, row, column), not {tuple(given.shape)}")
        wanted, guard = given.to("cpu", torch.float64), self.guard
        guard.current = joints
        robot = guard.scenes(len(wanted))[0].body
        if isinstance(robot, Robot) and robot is not self.poses.robot:
            self.poses = Poses(robot, self.poses.link, self.poses.rotation)
        start = guard.position(len(wanted))
        if start is None or start.shape[1] != len(guard.channels):
            raise InputError(f"give the robot's joints: {', '.join(guard.channels)}")
        finite = wanted.isfinite().all(-1, keepdim=True)
        solved, missed = self.poses.joints(wanted.where(finite, 1.0), torch.from_numpy(start)[:, None])
        solved = solved.where(finite, torch.nan)
        chunk = guard.begin(solved, SampleLayout(Units(Normalizer()), self.window))
        safe = chunk.form.actions(guard.run(chunk, lambda: solved))
        kept = (safe == solved).all(-1) & (missed <= 10 * PRECISION)
        guard.reports = [
            replace(
                report,
                outcome=report.outcome if report.fell_back or own[self.window].all() else "corrected",
                notes=(*report.notes, NOTE),
            )
            for report, own in zip(guard.reports, kept, strict=True)
        ]
        safe, wanted, kept = safe[:, self.window], wanted[:, self.window], kept[:, self.window, None]
        return Motion(safe, torch.where(kept, wanted, self.poses.poses(safe, wanted)).to(given))
