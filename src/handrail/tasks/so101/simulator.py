"""The arm in a user's URDF or MJCF file, under the servos of the SO-101's published `joints_properties.xml`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from handrail.arrays import Array
from handrail.errors import InputError, require

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
STIFFNESS, DAMPING, FRICTION, ARMATURE, TORQUE = 17.8, 0.6, 0.052, 0.028, 3.35
"""In newton metres, radians and seconds."""
TIMESTEP = 0.002
TABLE, BOX = "table", "box"
COLORS = {TABLE: (0.8, 0.75, 0.65, 1), BOX: (0.85, 0.35, 0.3, 1)}
TABLE_TOP = ((0.0, 0.0, -0.05), (1.2, 1.2, 0.1))
"""Its centre and full size. The arm stands on it, at height 0."""


class Simulator:
    """Joints are in radians, in the order of `JOINTS`. The links collide with the `boxes`, and not with each other.

    Args:
        boxes: the centre and the full size of each, by name, in metres. The table is added.
        stiffness: of the servos, in newton metres a radian.
    """

    def __init__(
        self, file: Path, start: Array, boxes: dict[str, tuple[Sequence[float], ...]], stiffness: float = STIFFNESS
    ) -> None:
        self.mujoco = mujoco = require("mujoco", "arm")
        try:
            spec = mujoco.MjSpec.from_file(str(file))
            self._furnish(spec, {TABLE: TABLE_TOP, **boxes}, stiffness)
            self.model: Any = spec.compile()
        except ValueError as error:
            raise InputError(f"MuJoCo cannot simulate {file}: {' '.join(str(error).split()):.200}") from error
        self.data: Any = mujoco.MjData(self.model)
        self._places = [self.model.joint(name).qposadr[0] for name in JOINTS]
        self.place(start)

    def _furnish(self, spec: Any, boxes: dict[str, tuple[Sequence[float], ...]], stiffness: float) -> None:
        spec.option.timestep, spec.option.integrator = TIMESTEP, self.mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        for geom in spec.geoms:
            geom.contype, geom.conaffinity = int(bool(geom.contype or geom.conaffinity)), 0
        for actuator in list(spec.actuators):
            spec.delete(actuator)
        for name in JOINTS:
            if (joint := spec.joint(name)) is None:
                raise ValueError(f"it has no joint {name}, so it is not an SO-101")
            joint.frictionloss, joint.armature = FRICTION, ARMATURE
            joint.damping = DAMPING * np.eye(1, np.size(joint.damping))[0] if np.ndim(joint.damping) else DAMPING
            servo = spec.add_actuator(target=name, trntype=self.mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-TORQUE, TORQUE])
            servo.set_to_position(kp=stiffness)
        for name, (center, size) in boxes.items():
            shape = {"type": self.mujoco.mjtGeom.mjGEOM_BOX, "pos": center, "size": np.divide(size, 2)}
            spec.worldbody.add_geom(name=name, contype=0, conaffinity=1, rgba=COLORS.get(name, COLORS[BOX]), **shape)

    def place(self, joints: Array) -> None:
        """Begin again, at rest."""
        self.mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[self._places] = self.data.ctrl[:] = joints
        self.mujoco.mj_forward(self.model, self.data)
        self.touched: set[str] = set()
        """The boxes that the arm has been in contact with."""

    @property
    def joints(self) -> Array:
        """Where they are."""
        return self.data.qpos[self._places]

    def run_until(self, time: float) -> None:
        """The servos follow `data.ctrl`."""
        data = self.data
        while data.time + TIMESTEP / 2 < time:
            self.mujoco.mj_step(self.model, data)
            if data.ncon:
                self.touched |= {self.model.geom(own).name for own in data.contact.geom[data.contact.dist < 0].flat}
        self.touched -= {""}

    def gap(self, name: str) -> float:
        """The distance in metres from a box to the links beyond the shoulder, which stays just over the table."""
        model, own = self.model, self.model.geom(name).id
        links = np.flatnonzero(model.geom_contype * (model.geom_bodyid >= model.joint(JOINTS[1]).bodyid)).tolist()
        return min(self.mujoco.mj_geomDistance(model, self.data, own, link, 1.0, None) for link in links)
