"""What the 3-D view draws, as arrays. A scene in two dimensions lies in the plane z = 0."""

from pathlib import Path
from typing import Any

import numpy as np

from handrail.arrays import Array, padded, to_numpy
from handrail.channels import AXES, TIME
from handrail.checking import Checker, check
from handrail.checking.check import default_channels, wanted_by
from handrail.constraints import Constraint
from handrail.errors import InputError
from handrail.io.trajectories import read_trajectory
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.trajectory import Trajectory

TRACE = 600
"""The points on a drawn path."""


def spatial(values: Any) -> np.ndarray:
    """Points (..., 2 or 3) as points (..., 3)."""
    return padded(to_numpy(values), -1, 0, 3 - np.shape(values)[-1])


def drawable(constraint: Constraint) -> bool:
    """Whether it is a shape in the plane or in space."""
    return constraint.geometric and constraint.dimension in (2, 3) and constraint.on in (None, AXES, AXES[:2])


class Motion:
    """A trajectory in a scene: its verdict, and where the robot's spheres are along it."""

    def __init__(self, scene: Scene, source: Any) -> None:
        source = read_trajectory(Path(source), wanted_by(scene)) if isinstance(source, str | Path) else source
        self.report = check(scene, source)
        if not isinstance(source, Trajectory):
            rows = to_numpy(source)
            source = Trajectory(rows, default_channels(scene, rows.shape[1]))
        self.channels, self.rows = list(source.channels), to_numpy(source.rows)
        self.times = self.rows[:, self.channels.index(TIME)] if TIME in self.channels else source.times
        self.sources = Checker.of(scene, self.channels, self.times is not None).binding.sources
        body = scene.body
        self.linkage = body.over(self.channels) if isinstance(body, Robot) else None
        self.radii = body.over(self.channels).sizes if isinstance(body, Robot) else np.array([body.radius])
        needed = self.linkage.channels if self.linkage else AXES[: 3 if "z" in self.channels else 2]
        if missing := [name for name in needed if name not in self.channels]:
            raise InputError(f"a trajectory cannot be drawn without {', '.join(missing)}")
        if not np.isfinite(self.rows).all():
            raise InputError(f"a trajectory cannot be drawn: {self.report.reason}")
        self.columns = [self.channels.index(name) for name in needed]

    def at(self, values: Array, row: Any) -> Array:
        """`values` (row, ...) at rows that need not be whole."""
        row, values = np.clip(row, 0, len(values) - 1), to_numpy(values)
        before, share = row.astype(int), (row % 1).reshape((*row.shape, *[1] * (values.ndim - 1)))
        return values[before] + share * (values[np.minimum(before + 1, len(values) - 1)] - values[before])

    def centers(self, row: Any) -> np.ndarray:
        """The robot's spheres (..., sphere, 3)."""
        states = self.at(self.rows, row)[..., self.columns]
        return spatial(self.linkage.centers(states) if self.linkage else states[..., None, :])

    def trace(self) -> np.ndarray:
        """The path (point, 3) of the robot's last sphere, through every row unless there are very many."""
        lines = max(len(self.rows) - 1, 1)
        return self.centers(np.linspace(0, lines, min(lines * -(-TRACE // lines), 20 * TRACE) + 1))[:, -1]

    def closest(self) -> np.ndarray | None:
        """The two ends (2, 3) of the closest approach, on the robot and on the obstacle, if that is a shape."""
        report = self.report
        if report.row is None:
            return None
        time, found = None if self.times is None else self.at(self.times, report.row), []
        for name, part, _, _ in self.sources:
            if name == report.constraint and drawable(part):
                centers = self.centers(report.row)
                points = centers[:, : part.dimension] - (part.track.at(time) if part.track else 0)
                value, gradient = part.evaluate("linearize", points)
                sphere = int((value - self.radii).argmin())
                steps = value[sphere] - np.array([[report.clearance + part.margin], [0.0]])  # a sphere stands out
                ends = centers[sphere] - steps * spatial(gradient[sphere])
                found.append((float(value[sphere] - self.radii[sphere] - part.margin), ends))
        return min(found, key=lambda pair: pair[0])[1] if found else None
