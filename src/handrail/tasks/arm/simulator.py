"""The arm on a table in MuJoCo, with a can and obstacles. MuJoCo's contacts say whether it hit something."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from handrail.errors import require
from handrail.tasks.arm.geometry import CAN_HEIGHT, CAN_RADIUS, DT, MJCF, Array

STILL = 1
"""The group of the geoms that never move."""
AT_REST = 0.02
"""The speed, in radians a second, below which a joint stands still."""


@dataclass
class Obstacle:
    """A MuJoCo geom: `size` is its radius or half sides, as MuJoCo has them."""

    shape: str
    center: Any
    size: Any
    yaw: float = 0.0
    velocity: Any = None

    def xml(self) -> str:
        """Its element in the world's body."""
        look = f'type="{self.shape}" size="{_spaced(self.size)}" euler="0 0 {self.yaw}" rgba="0.85 0.45 0.2 1"'
        geom, place = f'<geom class="world" {look}', f'pos="{_spaced(self.center)}"'
        return f"{geom} {place}/>" if self.velocity is None else f'<body mocap="true" {place}>{geom} group="0"/></body>'


@dataclass
class Layout:
    """One job: bring the tip to `goal` or, if there is a `can`, fetch it and stand it there."""

    start: Array
    goal: Array
    can: Array | None = None
    """Where it is grasped."""
    obstacles: list[Obstacle] = field(default_factory=list)


@dataclass(frozen=True)
class Hit:
    """The first contact that should not be."""

    link: str
    moving: bool
    """Whether the arm was moving just before."""


class Simulator:
    """Stiff servos, with gravity compensated and the Panda's torque limits, follow straight lines in joint space."""

    def __init__(self, layout: Layout) -> None:
        self.mujoco, self.layout = require("mujoco", "arm"), layout
        self.model = model = self.mujoco.MjModel.from_xml_string(_world(layout))
        self.data = self.mujoco.MjData(model)
        self.setpoint = layout.start.copy()
        self.hit: Hit | None = None
        self._lead = -model.actuator_biasprm[:, 2] / model.actuator_gainprm[:, 0]  # feeds the speed forward
        moving = [item for item in layout.obstacles if item.velocity is not None]
        self._velocities = np.array([item.velocity for item in moving]).reshape(-1, 3)
        self._fingers = {model.geom("left").id, model.geom("right").id}
        self._can = -1 if layout.can is None else model.geom("can").id
        self.own = model.body_rootid[model.geom_bodyid] == model.body("base").id
        """For each geom, whether it is the arm's."""
        self.harmless = np.zeros((model.ngeom, model.ngeom), bool)
        if layout.can is not None:
            friends = [model.geom("table").id, *self._fingers]
            self.harmless[self._can, friends] = self.harmless[friends, self._can] = True
        self.data.qpos[:9], self.data.ctrl[:] = [*layout.start, layout.start[7]], layout.start
        self.mujoco.mj_forward(model, self.data)

    @property
    def joints(self) -> Array:
        """The measured joints."""
        return self.data.qpos[:8].copy()

    @property
    def tip(self) -> Array:
        """Where the point between the fingers is."""
        return self.data.site_xpos[0].copy()

    @property
    def can(self) -> Array:
        """Where the can's middle is."""
        return self.data.geom_xpos[self._can].copy()

    @property
    def holds(self) -> bool:
        """Whether both fingers press on the can."""
        pairs = self.data.contact.geom
        return self._fingers <= set(pairs[(pairs == self._can).any(1)].ravel().tolist())

    def follow(self, setpoint: Array) -> None:
        """Move to `setpoint` in one control step, or until the first hit."""
        model, data, step = self.model, self.data, self.mujoco.mj_step
        setpoint = np.nan_to_num(setpoint).clip(-1e6, 1e6)  # MuJoCo drops wilder controls, which a rival may give
        count, move = round(DT / model.opt.timestep), setpoint - self.setpoint
        for control in self.setpoint + move * (np.arange(1, count + 1)[:, None] / count + self._lead / DT):
            data.ctrl[:] = control
            if model.nmocap:
                data.mocap_pos += self._velocities * model.opt.timestep
            speeds = data.qvel[:7].copy()
            step(model, data)
            if data.ncon and not (fine := self.harmless[tuple(data.contact.geom.T)]).all():
                geom = max(data.contact.geom[fine.argmin()], key=lambda geom: (self.own[geom], geom == self._can))
                self.hit = Hit(model.body(model.geom_bodyid[geom]).name, bool(np.abs(speeds).max() > AT_REST))
                break
        self.setpoint = setpoint.copy()


def _world(layout: Layout) -> str:
    table = '<geom name="table" class="world" type="box" size="0.7 0.9 0.02" pos="0.35 0 -0.02" rgba="0.6 0.62 0.6 1"/>'
    parts = [table, *(item.xml() for item in layout.obstacles)]
    if layout.can is not None:
        parts.append(
            f'<body name="can" pos="{_spaced([*layout.can[:2], CAN_HEIGHT / 2])}"><joint type="free" class="loose"/>'
            f'<geom name="can" class="world" group="0" type="cylinder" size="{CAN_RADIUS} {CAN_HEIGHT / 2}" mass="0.08"'
            ' rgba="0.2 0.45 0.85 1"/></body>'
        )
    return MJCF.read_text(encoding="utf-8").replace("</worldbody>", "".join(parts) + "</worldbody>")


def _spaced(values: Any) -> str:
    return " ".join(map(str, values))
