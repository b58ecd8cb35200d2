"""From a scene and a motion to a report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.binding import AXES, TIME, Group, bind, labelled
from handrail.checking.report import Report
from handrail.checking.search import Least, Search
from handrail.errors import InputError
from handrail.robots.body import Linkage
from handrail.scene import Scene
from handrail.trajectory import Trajectory


class Checker:
    """Checks motions with the given channels against a scene as it is now."""

    exact = True
    """The default of a call's `exact`."""

    def __init__(self, scene: Scene, channels: Sequence[str], timed: bool = False) -> None:
        self.channels = validate.names("channels", channels)
        if isinstance(body := scene.body, Linkage):
            scene = replace(scene, robot=body.over(self.channels))
        self.constraints, self.notes = scene.everything(), scene.notes()
        if not timed and any(item.quiet and item.order for item in self.constraints):
            self.constraints = [item for item in self.constraints if not (item.quiet and item.order)]
            self.notes += ("The joints' speeds are unchecked: the trajectory has no times.",)
        self.groups = bind(self.constraints, scene.body, self.channels, timed)

    def __call__(
        self, states: Tensor, times: Tensor | None = None, escape: bool = False, exact: bool | None = None
    ) -> Report:
        """The verdict on `states` (row, channel), with straight lines between rows.

        With `escape`, whatever starts inside a margin, but not in contact, may stay as deep and go no deeper.
        Without `exact`, the search stops as soon as the verdict is proved, and the clearance is only a lower bound.
        """
        exact = self.exact if exact is None else exact
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            states = states.detach().to("cpu", torch.float64)
            times = None if times is None else times.detach().to("cpu", torch.float64)
            if not float(states.abs().max()) <= validate.LARGEST:
                row, column = (~(states.abs() <= validate.LARGEST)).nonzero()[0].tolist()
                reason = f"{self.channels[column]} is {'NaN' if states[row, column].isnan() else 'not finite'}"
                return Report(False, math.nan, row=row, reason=reason, notes=self.notes)
            found: list[tuple[Group, Least]] = []
            for group in self.groups:
                ceiling = min((least.value for _, least in found if least.value >= -math.inf), default=math.inf)
                quiet = group.shape.quiet
                least = Search(group, states, times, escape, ceiling if exact and not quiet else None).run()
                if not (quiet and least.value >= 0 and least.bound >= 0):
                    found.append((group, least))
                if least.value < 0 and not exact:
                    break
            return self._report(found, states, times)

    def _report(self, found: list[tuple[Group, Least]], states: Tensor, times: Tensor | None) -> Report:
        group, least = min(
            found, key=lambda pair: (not math.isnan(pair[1].value), pair[1].value), default=(None, Least())
        )
        bound = min((other.bound for _, other in found), default=math.inf)
        faults = [(name, fault) for name, item in labelled(self.constraints) if (fault := item.fault())]
        if faults and least.value >= 0:
            name, fault = faults[0]
            return Report(False, math.nan, name, reason=f"nothing is proved against {name}: {fault}", notes=self.notes)
        if group is None or bound == least.value == math.inf:
            return Report(True, math.inf, notes=self.notes)
        if least.value >= 0 > bound:
            group, least = min(found, key=lambda pair: pair[1].bound)
        sphere, member = divmod(least.entry, len(group.names))
        name, clearance, reason = group.names[member], min(bound, least.value), ""
        if math.isnan(least.value):
            clearance, reason = math.nan, f"{name} gives NaN"
        elif least.value < 0:
            clearance, reason = least.value, f"{name} is violated by {-least.value:.4g}"
        elif bound < 0:
            reason = f"too close to {name} to prove: the clearance lies between {bound:.3g} and {least.value:.3g}"
        before, share = int(least.row), least.row % 1
        after = min(before + 1, len(states) - 1)
        state = torch.lerp(states[before], states[after], share).tolist()
        point = {self.channels[column]: state[column] for column in group.columns}
        time = None if times is None else float(torch.lerp(times[before], times[after], share))
        link = None if group.linkage is None else group.linkage.labels[sphere]
        return Report(not reason, clearance, name, least.row, point, time, link, reason, self.notes)


def check(
    scene: Scene | str | Path, trajectory: Any, channels: Sequence[str] | None = None, times: Any = None
) -> Report:
    """The verdict on a motion: `safe` only if every constraint is proved to hold at every point, between rows too.

    Args:
        scene: a scene, or its file.
        trajectory: an array (row, channel), a `Trajectory`, or the path of a CSV file.
        channels: the names of an array's columns. By default the robot's joints, the task's channels, or x, y and z.
        times: the time of each row, or the seconds between rows. A channel named `t` serves too.
    """
    scene = scene if isinstance(scene, Scene) else Scene.load(scene)
    if isinstance(trajectory, str | Path):
        from handrail.io.table import read_trajectory

        content = read_trajectory(Path(trajectory), scene)
        try:
            return check(scene, content, times=times)
        except InputError as error:
            raise InputError(f"{trajectory}: {error}") from error
    if isinstance(trajectory, Trajectory):
        trajectory, channels, times = trajectory.rows, trajectory.channels, trajectory.times if times is None else times
    states = _array("a trajectory", trajectory)
    if states.ndim != 2 or not states.numel():
        raise InputError(f"a trajectory must have shape (rows, channels), not {tuple(states.shape)}")
    names = default_channels(scene, states.shape[1]) if channels is None else validate.names("channels", channels)
    if len(names) != states.shape[1]:
        raise InputError(
            f"the trajectory has {states.shape[1]} columns, for the channels {', '.join(names)}: give channels"
        )
    if TIME in names and times is None:
        times = states[:, names.index(TIME)]
    return Checker(scene, names, times is not None)(states, None if times is None else _clock(times, len(states)))


def default_channels(scene: Scene, width: int) -> tuple[str, ...]:
    """What `width` columns with no names are taken to be."""
    if isinstance(body := scene.body, Linkage):
        return body.channels
    task = scene.setting
    return task.channels if task and width != 2 else AXES[:width]


def _array(what: str, values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().to("cpu", torch.float64)
    try:
        return torch.from_numpy(np.array(values, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from error


def _clock(times: Any, rows: int) -> Tensor:
    clock = _array("times", times)
    if clock.ndim == 0:
        return torch.arange(rows, dtype=torch.float64) * validate.number("the time step", clock, 0, strict=True)
    if clock.shape != (rows,):
        raise InputError(f"times has shape {tuple(clock.shape)}, for {rows} rows")
    if not (clock.abs() <= validate.LARGEST).all():
        raise InputError(
            f"the time of row {int((~(clock.abs() <= validate.LARGEST)).nonzero()[0])} is not a finite number"
        )
    if len(stalls := (clock.diff() <= 0).nonzero()):
        raise InputError(f"times must increase, and do not at row {int(stalls[0]) + 1}")
    return clock
