"""Guards chunks of end-effector poses, with the whole arm checked."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from handrail import validate
from handrail.errors import InputError, unknown
from handrail.filter.safety_filter import numbers
from handrail.hosts.attach import SETTINGS
from handrail.hosts.conventions.hand import arm_channels
from handrail.hosts.guard import Guard
from handrail.hosts.layout import SampleLayout
from handrail.hosts.units import Units
from handrail.methods import get_method
from handrail.normalizer import Normalizer
from handrail.robots.poses import REACHED, Poses
from handrail.robots.robot import Robot
from handrail.scene import Scene

GRIPPERS = ("carried", "joints")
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
        gripper: what any columns after the pose are. They are `carried` through as they come, such as LIBERO's -1 and
            1, and the verdict covers every opening. Or they are the gripper's `joints`, in metres or radians.
        settings: those of `Guard`, such as `dt`. It is found at `.guard`, and holds the reports.
    """

    def __init__(
        self,
        scene: Scene,
        link: str,
        rotation: str,
        window: slice = slice(None),
        gripper: str = "carried",
        **settings: Any,
    ) -> None:
        if not isinstance(robot := scene.body, Robot):
            raise InputError("poses need a scene whose robot has a URDF or an MJCF")
        if settings.get("actions", "absolute") != "absolute":
            raise InputError("poses must be absolute: filter steps with handrail.ActionFilter")
        for name in settings.keys() - {"method", *SETTINGS}:
            raise unknown("setting", name, ["method", *SETTINGS])
        if gripper not in GRIPPERS:
            raise unknown("gripper", gripper, GRIPPERS)
        self.window, self.carries = validate.window(window), gripper == "carried"
        self.poses = self._poses(robot, link, rotation)
        self.guard = Guard(scene, self.poses.robot.channels, get_method(settings.pop("method", "path")), **settings)
        if self.guard.converts:
            raise InputError("a PoseGuard's joints are in radians and metres: leave units out of the scene's robot")

    def _poses(self, robot: Robot, link: str, rotation: str) -> Poses:
        self._robot = robot
        return Poses(robot.over(arm_channels(robot)) if self.carries else robot, link, rotation)

    @torch.no_grad()
    def __call__(self, poses: Any, joints: Any) -> Motion:
        """`poses` are (batch, row, column) in physical units, and `joints` say where the robot is."""
        given = torch.as_tensor(poses)
        if given.ndim != 3 or not given.is_floating_point():
            raise InputError(f"poses must be real numbers of shape (batch, row, column), not {tuple(given.shape)}")
        wanted, guard = given.to("cpu", torch.float64), self.guard
        robot = guard.scenes(len(wanted))[0].body
        if isinstance(robot, Robot) and robot is not self._robot:
            self.poses = self._poses(robot, self.poses.link, self.poses.rotation)
        start, width = self._start(joints, len(wanted)), self.poses.width if self.carries else wanted.shape[2]
        wanted, carried = wanted[..., :width], wanted[..., width:]
        if carried.shape[2] > len(self._robot.grippers):
            raise InputError(f"a pose has {given.shape[2]} columns, not {width} and at most one for each gripper")
        finite = wanted.isfinite().all(-1, keepdim=True)
        for own, usable, here in zip(wanted, finite[..., 0], start, strict=True):
            if usable.any():
                self.poses.refuse_slips(own[usable], here)
        solved, missed = self.poses.joints(wanted.where(finite, 1.0), start[:, None])
        solved = torch.cat([solved.where(finite, torch.nan), carried], 2)
        chunk = guard.begin(solved, SampleLayout(Units(Normalizer()), self.window))
        safe = chunk.form.actions(guard.run(chunk, lambda: solved))
        kept = (safe == solved).all(-1) & (missed <= REACHED)
        guard.reports = [
            replace(
                report,
                outcome=report.outcome if report.fell_back or own[self.window].all() else "corrected",
                notes=(*report.notes, NOTE),
            )
            for report, own in zip(guard.reports, kept, strict=True)
        ]
        safe, wanted, kept = safe[:, self.window], wanted[:, self.window], kept[:, self.window, None]
        count = start.shape[1]
        written = torch.where(kept, wanted, self.poses.poses(safe[..., :count], wanted))
        return Motion(safe, torch.cat([written, safe[..., count:]], 2).to(given))

    def _start(self, joints: Any, batch: int) -> Tensor:
        """(batch, channel). The `joints` may hold a gripper's that the guard does not read."""
        values, channels, every = numbers("the joints", joints), self.guard.channels, self._robot.channels
        if values.shape[-1:] not in ((len(channels),), (len(every),)):
            raise InputError(f"give the robot's joints: {', '.join(channels)}")
        self.guard.current = values[..., [*map(every.index, channels)]] if values.shape[-1] == len(every) else values
        return torch.from_numpy(self.guard.position(batch))
