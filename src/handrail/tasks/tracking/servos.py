"""A MuJoCo robot under position servos with a command delay, whose positions are read with noise."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.errors import require

FREQUENCIES = (5.0, 40.0)
"""The range of the servos' natural frequencies, in radians a second."""
DAMPINGS = (0.2, 1.3)
SPREAD = 1.3
"""Each joint's frequency and damping ratio differ from the robot's by up to this factor."""
LONGEST_DELAY = 0.1
LARGEST_NOISE = 0.002
"""A standard deviation, in metres or radians."""
LARGEST_SAG = {"slide": 0.015, "hinge": 0.04}
"""In metres and radians, at the start."""


@dataclass(frozen=True)
class Tuning:
    """How badly one robot follows."""

    frequency: float
    damping: float
    delay: float
    noise: float
    sag: float
    """As a share of `LARGEST_SAG`."""

    @classmethod
    def random(cls, random: np.random.Generator) -> "Tuning":
        """From stiff to soft and underdamped."""
        frequency, damping = np.exp(random.uniform(*np.log([FREQUENCIES, DAMPINGS]).T)).tolist()
        return cls(frequency, damping, *random.uniform(0, [LONGEST_DELAY, LARGEST_NOISE, 1]).tolist())


class ServoRobot:
    """The first `len(start)` joints of a model each have an actuator. Any contact counts as touching."""

    def __init__(
        self, xml: str, start: Array, tuning: Tuning, random: np.random.Generator, tuned: int | None = None
    ) -> None:
        self.mujoco = mujoco = require("mujoco", "arm")
        self.model: Any = mujoco.MjModel.from_xml_string(xml)
        self.data: Any = mujoco.MjData(self.model)
        self.tuning, self.random, self.count, self.touched = tuning, random, len(start), False
        self.data.qpos[:], self.data.ctrl[:] = np.pad(start, (0, self.model.nq - len(start)), "edge"), start
        mujoco.mj_forward(self.model, self.data)
        self._tune(tuned or len(start))
        self._waiting = deque([start] * round(tuning.delay / self.model.opt.timestep))
        self._due = 0.0

    def _tune(self, count: int) -> None:
        model, data, tuning = self.model, self.data, self.tuning
        inertia, loads = np.zeros(count), np.abs(data.qfrc_bias[:count])
        for joint in range(count):
            column = np.zeros(model.nv)
            self.mujoco.mj_mulM(model, data, column, np.eye(model.nv)[joint])
            inertia[joint] = column[joint]
        frequency, damping = np.array([[tuning.frequency], [tuning.damping]]) * SPREAD ** self.random.uniform(
            -1, 1, (2, count)
        )
        model.actuator_gainprm[:count, 0] = stiffness = inertia * frequency**2
        model.actuator_biasprm[:count, 1], model.actuator_biasprm[:count, 2] = -stiffness, 0
        model.dof_damping[:count] = 2 * damping * frequency * inertia
        largest = LARGEST_SAG["hinge" if model.jnt_type[0] == self.mujoco.mjtJoint.mjJNT_HINGE else "slide"]
        model.body_gravcomp[1:] = 1 - min(1.0, tuning.sag * largest / max((loads / stiffness).max(), 1e-9))

    @property
    def joints(self) -> Array:
        """Where they truly are."""
        return self.data.qpos[: self.count].copy()

    def measure(self) -> Array:
        """What the filter is told."""
        return self.joints + self.tuning.noise * self.random.standard_normal(self.count)

    def send(self, command: Array, seconds: float) -> None:
        """Hold a command for so long."""
        self._due += seconds
        while self.data.time < self._due - 1e-9:
            self._waiting.append(command)
            self.data.ctrl[:] = self._waiting.popleft()
            self.mujoco.mj_step(self.model, self.data)
            self.touched = self.touched or bool(self.data.ncon and self.data.contact.dist.min() < 0)

    def gap(self, geom: str) -> float:
        """The distance from the robot's moving links to a geom."""
        model, own = self.model, self.model.geom(geom).id
        moving = np.flatnonzero(model.body_weldid[model.geom_bodyid]).tolist()
        return min(self.mujoco.mj_geomDistance(model, self.data, own, other, 1.0, None) for other in moving)
