"""Whether a scene holds the walls that a model has learned. Only then may a plan leave the model's ways."""

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Grid
from handrail.registry import get_task
from handrail.scene import Scene

SAME_EXTENT = 0.15
"""A map spans a model's data if its free cells end within this share of their range from where the data do."""


def holds_the_map(scene: Scene, trained_on: str | None, limits: Array) -> bool | None:
    """None if no walls are known to exist.

    Args:
        trained_on: the model's task. A model of a user's floor plan names the maze whose robot it has.
        limits: (2, axis): the least and the greatest place in the model's data.
    """
    task = scene.setting or (get_task(trained_on) if trained_on else None)
    if task is None or not (walls := task.walls()):
        return None
    maps = [own for own in scene.everything() if isinstance(own, Grid) and not own.timed]
    if scene.setting is None and not all(_spans(own, limits) for own in walls):
        return any(_spans(own, limits) for own in maps)
    return all(any(own is wall or own.covers(wall) for own in maps) for wall in walls)


def _spans(grid: Grid, limits: Array) -> bool:
    free = [np.flatnonzero(~grid.floor.blocked.all(axis)) for axis in (1, 0)]
    ends = grid.floor.origin + grid.floor.resolution * np.array([[own[0], own[-1] + 1] for own in free]).T
    return limits.shape == ends.shape and bool(np.abs(ends - limits).max() <= SAME_EXTENT * np.ptp(ends, axis=0).max())
