"""The PointMaze ball in MuJoCo, seen in D4RL's frame."""

import contextlib
import io
from pathlib import Path
from types import ModuleType

from handrail.errors import require
from handrail.tasks.maze.layouts import MAX_SPEED, Layout

State = tuple[float, float, float, float]
"""x, y, vx, vy."""


def robotics() -> ModuleType:
    """gymnasium-robotics, without the notice about other environments that it prints."""
    with contextlib.redirect_stderr(io.StringIO()):
        return require("gymnasium_robotics", "maze")


class Simulator:
    """Steps the MuJoCo model of gymnasium-robotics as its environment does, without the wrappers' cost.

    A D4RL maze uses the registered environment's model. Any other floor plan gets the same ball among boxes.
    """

    def __init__(self, layout: Layout) -> None:
        self._mujoco = require("mujoco", "maze")
        assets = Path(str(robotics().__file__)).parent / "envs" / "assets"
        west, east, south, north = layout.floor.extent
        self._middle = (west + east) / 2, (south + north) / 2
        if layout.environment:
            self._model = require("gymnasium", "maze").make(layout.environment).unwrapped.point_env.model
        else:
            spec = self._mujoco.MjSpec.from_file(str(assets / "point" / "point.xml"))
            for (x, y), (width, depth) in zip(*layout.floor.rectangles(), strict=True):
                place = [y - self._middle[1], self._middle[0] - x, 0.0]
                box = self._mujoco.mjtGeom.mjGEOM_BOX
                spec.worldbody.add_geom(type=box, pos=place, size=[depth / 2, width / 2, 0.4], contype=1, conaffinity=1)
            self._model = spec.compile()
        self._data = self._mujoco.MjData(self._model)
        self._position, self._velocity, self._control = self._data.qpos, self._data.qvel, self._data.ctrl
        self._ground = self._model.geom("ground").id

    def reset(self, state: State) -> None:
        """Put the ball at a state."""
        x, y, vx, vy = state
        self._mujoco.mj_resetData(self._model, self._data)
        self._position[:] = y - self._middle[1], self._middle[0] - x
        self._velocity[:] = vy, -vx

    def step(self, ax: float, ay: float) -> State:
        """Push for one step, with each component clipped to [-1, 1], and return the new state."""
        u, v = self._velocity.tolist()
        self._velocity[:] = min(max(u, -MAX_SPEED), MAX_SPEED), min(max(v, -MAX_SPEED), MAX_SPEED)
        self._control[:] = ay, -ax
        self._mujoco.mj_step(self._model, self._data)
        (p, q), (u, v) = self._position.tolist(), self._velocity.tolist()
        return self._middle[0] - q, p + self._middle[1], -v, u

    @property
    def touching(self) -> bool:
        """Whether MuJoCo found the ball against a wall at the start of the last step."""
        contacts = self._data.contact
        return bool(self._data.ncon) and bool(((contacts.geom != self._ground).all(1) & (contacts.dist < 0)).any())
