"""One episode in D3IL's own simulator."""

import contextlib
import io
import os
import time
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError
from handrail.filter.result import FilterReport
from handrail.tasks.set_point_policy import SetPointPolicy

STEPS, ROWS = 200, 4
"""The most steps in an episode, and the rows of each chunk that are executed."""
FINISH = 0.35
"""The y of the finishing line."""
ENVIRONMENT = "d3il.environments.d3il.envs.gym_avoiding_env.gym_avoiding.envs.avoiding"
DOWN = (0.0, 1.0, 0.0, 0.0)
"""The rod's orientation."""


@cache
def simulator() -> Any:
    """D3IL's environment. It is not on PyPI, so it must be on Python's path."""
    os.environ.setdefault("MUJOCO_GL", "disable")
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            world = import_module(ENVIRONMENT).ObstacleAvoidanceEnv(render=False)
            world.start()
    except ImportError as error:
        raise InputError(
            f"the task avoiding needs D3IL's simulator on the path, with its libraries: {error}"
        ) from error
    return world


@dataclass
class Episode:
    """What the arm did."""

    rows: list[Array] = field(default_factory=list)
    """For each step, the set point's x and y and then the measured tip's."""
    hit: bool = False
    """Whether the rod touched a pillar."""
    reports: list[FilterReport] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    """The time that each chunk took."""

    @property
    def finished(self) -> bool:
        """Whether the tip has crossed the line."""
        return bool(self.rows[-1][3] > FINISH)


def play(policy: SetPointPolicy) -> Episode:
    """Run until the tip crosses the line, the rod touches a pillar or the time is up."""
    world, dynamics = simulator(), policy.guard.dynamics
    with contextlib.redirect_stdout(io.StringIO()):
        world.reset()
    *start, height = world.robot_state()[:3]
    episode = Episode([np.tile(start, 2)])
    while len(episode.rows) <= STEPS:
        last, began = episode.rows[-1], time.process_time()
        chunk = policy(last[:2], last[2:] if dynamics is None else dynamics.state(np.array(episode.rows)))
        episode.seconds.append(time.process_time() - began)
        episode.reports += policy.guard.reports
        for set_point in chunk:
            world.step(np.array([*set_point, height, *DOWN]))
            episode.rows.append(np.append(set_point, world.robot_state()[:2]))
            episode.hit = bool(world.check_failure())
            if episode.hit or episode.finished:
                return episode
    return episode
