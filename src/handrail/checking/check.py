"""`handrail.check`: the verdict on a trajectory in any of the forms that users have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.channels import AXES, TIME
from handrail.checking.checker import Checker
from handrail.checking.report import Report
from handrail.errors import InputError
from handrail.io.clock import refuse_unnamed_time
from handrail.io.frames import by_name, numbers
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.trajectory import Trajectory


def check(
    scene: Scene | str | Path, trajectory: Any, channels: Sequence[str] | None = None, times: Any = None
) -> Report:
    """The verdict on a motion: `safe` only if every constraint is proved to hold at every point, between rows too.

    Args:
        scene: a scene, or its file.
        trajectory: an array (row, channel), a `Trajectory`, a data frame with named columns, or a file's path.
        channels: the names of an array's columns. By default the robot's joints, the task's channels, or x, y and z.
        times: the time of each row, or the seconds between rows. A channel named `t` serves too.
    """
    scene = Scene.of(scene)
    if isinstance(trajectory, str | Path):
        from handrail.io.trajectories import read_trajectory

        content = read_trajectory(Path(trajectory), wanted_by(scene, times is None))
        try:
            return check(scene, content, channels, times)
        except InputError as error:
            raise InputError(f"{trajectory}: {error}") from error
    states, names, clock = resolved(scene, trajectory, channels, times)
    return Checker.of(scene, names, clock is not None)(states, clock)


def resolved(
    scene: Scene, trajectory: Any, channels: Sequence[str] | None = None, times: Any = None
) -> tuple[Array, tuple[str, ...], Array | None]:
    """The rows, channels and times of a trajectory in memory. The arguments are those of `check`."""
    channels = None if channels is None else validate.names("channels", channels)
    if not isinstance(trajectory, Trajectory):
        trajectory = by_name(trajectory, wanted_by(scene, times is None), channels) or trajectory
    if isinstance(trajectory, Trajectory):
        trajectory, channels, times = trajectory.rows, trajectory.channels, trajectory.times if times is None else times
    states = numbers("a trajectory", trajectory)
    if states.ndim != 2 or not states.size:
        raise InputError(f"a trajectory must have shape (rows, channels), not {tuple(states.shape)}")
    names = unnamed_channels(scene, states) if channels is None else validate.names("channels", channels)
    if len(names) != states.shape[1]:
        raise InputError(
            f"the trajectory has {states.shape[1]} columns, for the channels {', '.join(names)}: give channels"
        )
    if isinstance(scene.body, Robot):
        scene.body.refuse_slips(names, states)
    if TIME in names and times is None:
        times = states[:, names.index(TIME)]
    return states, names, None if times is None else _clock(times, len(states))


def wanted_by(scene: Scene, timed: bool = True) -> list[str]:
    """The channels that a scene may read and, with `timed`, the time if it has a use for that."""
    body, constraints = scene.body, scene.everything()
    named = [channel for constraint in constraints for channel in constraint.on or () if channel != TIME]
    axes = AXES[: max((item.dimension or len(AXES) for item in constraints if not item.on), default=0)]
    channels = list(dict.fromkeys([*named, *(body.channels if isinstance(body, Robot) else axes)])) or list(AXES)
    return channels + [TIME] * (timed and any(item.timed for item in constraints))


def unnamed_channels(scene: Scene, states: Array) -> tuple[str, ...]:
    """The `default_channels` of `states` (row, column), unless the first column is evidently the time."""
    refuse_unnamed_time(states, len(scene.setting.channels if scene.setting else wanted_by(scene, False)))
    return default_channels(scene, states.shape[1])


def default_channels(scene: Scene, width: int) -> tuple[str, ...]:
    """What `width` columns with no names are taken to be."""
    if isinstance(body := scene.body, Robot):
        return body.default_channels()
    task = scene.setting
    return task.channels if task and width != 2 else AXES[:width]


def _clock(times: Any, rows: int) -> Array:
    clock = numbers("times", times)
    if clock.ndim == 0:
        return np.arange(rows) * validate.number("the time step", clock, 0, strict=True)
    if clock.shape != (rows,):
        raise InputError(f"times has shape {clock.shape}, for {rows} rows")
    if len(broken := np.flatnonzero(~(np.abs(clock) <= validate.LARGEST))):
        raise InputError(f"the time of row {broken[0]} is not a finite number")
    if len(stalls := np.flatnonzero(np.diff(clock) <= 0)):
        raise InputError(f"times must increase, and do not at row {stalls[0] + 1}")
    return clock
