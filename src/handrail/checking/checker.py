"""From a scene and a motion to a report."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array, Values, host
from handrail.binding import Group, bind, labelled
from handrail.channels import AXES, TIME
from handrail.checking.least import Least
from handrail.checking.lines import nodes_of
from handrail.checking.report import Report
from handrail.checking.screen import screen
from handrail.checking.search import MANY, Search
from handrail.errors import InputError
from handrail.io.clock import refuse_unnamed_time
from handrail.io.frames import by_name, numbers
from handrail.robots.body import Linkage
from handrail.scene import Scene
from handrail.trajectory import Trajectory


class Checker:
    """Checks motions with the given channels against a scene as it is now."""

    def __init__(self, scene: Scene, channels: Sequence[str], timed: bool = False) -> None:
        self.channels = validate.names("channels", channels)
        if isinstance(body := scene.body, Linkage):
            scene = replace(scene, robot=body.over(self.channels))
        self.constraints, self.notes = scene.everything(), scene.notes()
        if not timed and any(item.quiet and item.order for item in self.constraints):
            self.constraints = [item for item in self.constraints if not (item.quiet and item.order)]
            self.notes += ("The joints' speeds are unchecked: the trajectory has no times.",)
        self.chosen: frozenset[int] = frozenset()
        """The columns whose first row is a choice, such as an action, and not given. They have no `escape`."""
        self.groups = bind(self.constraints, scene.body, self.channels, timed)

    @np.errstate(all="ignore")
    def __call__(self, states: Values, times: Values | None = None, escape: bool = False, exact: bool = True) -> Report:
        """The verdict on `states` (row, channel), with straight lines between rows.

        With `escape`, whatever starts inside a margin, but not in contact, may stay as deep and go no deeper.
        Without `exact`, the search stops as soon as the verdict is proved, and the clearance is only a lower bound.
        """
        states = host(states)
        if not np.abs(states).max() <= validate.LARGEST:
            row, column = np.argwhere(~(np.abs(states) <= validate.LARGEST))[0].tolist()
            reason = f"{self.channels[column]} is {'NaN' if np.isnan(states[row, column]) else 'not finite'}"
            return Report(False, math.nan, row=row, reason=reason, notes=self.notes)
        nodes, ceiling = nodes_of(states, None if times is None else host(times)), math.inf
        found: list[tuple[Group, Least]] = []
        for group in self.groups:
            quiet = group.shape.quiet
            eased = escape and self.chosen.isdisjoint(group.columns)
            least = Search(group, nodes, eased, ceiling if exact and not quiet else None).run()
            if not (quiet and least.value >= 0 and least.bound >= 0):
                found.append((group, least))
                ceiling = min(ceiling, least.value)
            if least.value < 0 and not exact:
                break
        return self._report(found, nodes, times is not None, self._fault())

    @np.errstate(all="ignore")
    def many(self, motions: Values, times: Values | None = None, escape: bool = False) -> list[Report]:
        """The verdicts, not `exact`, on `motions` (motion, row, channel). What one look at all proves is done."""
        motions, reports = host(motions), {}
        largest = max((group.entries for group in self.groups), default=0)
        if len(motions) > 1 and 2 < motions.shape[1] <= 4 * MANY / max(largest, 1) and not self._fault():
            alive = np.flatnonzero(np.abs(motions).max((1, 2)) <= validate.LARGEST)
            nodes = nodes_of(motions[alive], None if times is None else host(times))
            seen = [screen(group, nodes) for group in self.groups] if len(alive) else []
            for i, own, *leasts in zip(alive.tolist(), nodes, *seen, strict=True):
                if all(least.value >= 0 and least.bound >= 0 for least in leasts):
                    found = [pair for pair in zip(self.groups, leasts, strict=True) if not pair[0].shape.quiet]
                    reports[i] = self._report(found, own, times is not None, None)
        return [reports.get(i) or self(motion, times, escape, exact=False) for i, motion in enumerate(motions)]

    def _fault(self) -> tuple[str, str] | None:
        """The first constraint against which nothing can be proved now, and why."""
        for i, item in enumerate(self.constraints):
            if fault := item.fault():
                return labelled(self.constraints)[i][0], fault
        return None

    def _report(
        self, found: list[tuple[Group, Least]], nodes: Array, timed: bool, faulty: tuple[str, str] | None
    ) -> Report:
        group, least = min(
            found, key=lambda pair: (not math.isnan(pair[1].value), pair[1].value), default=(None, Least())
        )
        bound = min((other.bound for _, other in found), default=math.inf)
        if faulty and least.value >= 0:
            name, fault = faulty
            return Report(False, math.nan, name, reason=f"nothing is proved against {name}: {fault}", notes=self.notes)
        if group is None or bound == least.value == math.inf:
            return Report(True, math.inf, notes=self.notes)
        if least.value >= 0 > bound:
            group, least = min(found, key=lambda pair: pair[1].bound)
        name, clearance, reason = least.name, min(bound, least.value), ""
        if math.isnan(least.value):
            clearance, reason = math.nan, f"{name} gives NaN"
        elif least.value < 0:
            clearance, reason = least.value, f"{name} is violated by {-least.value:.4g}"
        elif bound < 0:
            reason = f"too close to {name} to prove: the clearance lies between {bound:.3g} and {least.value:.3g}"
        before, after = nodes[int(least.row)], nodes[min(int(least.row) + 1, len(nodes) - 1)]
        node = (before + least.row % 1 * (after - before)).tolist()
        point, time = {self.channels[column]: node[column] for column in group.columns}, node[-2] if timed else None
        link = None if group.linkage is None else group.linkage.labels[least.sphere]
        return Report(not reason, clearance, name, least.row, point, time, link, reason, self.notes)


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
    channels = None if channels is None else validate.names("channels", channels)
    if not isinstance(trajectory, Trajectory):
        trajectory = by_name(trajectory, wanted_by(scene, times is None), channels) or trajectory
    if isinstance(trajectory, Trajectory):
        trajectory, channels, times = trajectory.rows, trajectory.channels, trajectory.times if times is None else times
    states = numbers("a trajectory", trajectory)
    if states.ndim != 2 or not states.size:
        raise InputError(f"a trajectory must have shape (rows, channels), not {tuple(states.shape)}")
    if channels is None:
        refuse_unnamed_time(states, len(scene.setting.channels if scene.setting else wanted_by(scene, False)))
    names = default_channels(scene, states.shape[1]) if channels is None else validate.names("channels", channels)
    if len(names) != states.shape[1]:
        raise InputError(
            f"the trajectory has {states.shape[1]} columns, for the channels {', '.join(names)}: give channels"
        )
    if TIME in names and times is None:
        times = states[:, names.index(TIME)]
    return Checker(scene, names, times is not None)(states, None if times is None else _clock(times, len(states)))


def wanted_by(scene: Scene, timed: bool = True) -> list[str]:
    """The channels that a scene may read and, with `timed`, the time if it has a use for that."""
    body, constraints = scene.body, scene.everything()
    named = [channel for constraint in constraints for channel in constraint.on or () if channel != TIME]
    axes = AXES[: max((item.dimension or len(AXES) for item in constraints if not item.on), default=0)]
    channels = list(dict.fromkeys([*named, *(body.channels if isinstance(body, Linkage) else axes)])) or list(AXES)
    return channels + [TIME] * (timed and any(item.timed for item in constraints))


def default_channels(scene: Scene, width: int) -> tuple[str, ...]:
    """What `width` columns with no names are taken to be."""
    if isinstance(body := scene.body, Linkage):
        return body.channels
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
