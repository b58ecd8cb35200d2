"""The arm's dimensions, and the pose in which it points straight down at a place."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handrail.errors import require

Array = NDArray[np.float64]
MJCF = Path(__file__).with_name("arm.xml")
CHANNELS = (*(f"joint{i}" for i in range(1, 8)), "finger")
DT = 0.1
OPEN, SHUT = 0.038, 0.015
"""The finger's set points. `SHUT` squeezes the can."""
CAN_RADIUS, CAN_HEIGHT, GRASP_HEIGHT = 0.02, 0.09, 0.07
REACH, PICK, PLACE = range(3)
"""What the arm is asked to do at its target."""
_UPPER, _FORE = complex(0.316, 0.0825), complex(0.384, -0.0825)  # along each link, and across it


def polar(radius: Any, azimuth: Any, height: Any) -> Array:
    """Places (..., 3) round the base."""
    return np.stack(np.broadcast_arrays(radius * np.cos(azimuth), radius * np.sin(azimuth), height), -1)


def pose_over(place: Array, finger: Any = OPEN) -> Array:
    """The joints (..., 8) that put the tip at `place` (..., 3), pointing down, with the elbow up."""
    x, y, z = np.moveaxis(place, -1, 0)
    wrist = z + 0.2104 - 0.333 + 1j * (np.hypot(x, y) - 0.088)
    upper, fore = abs(_UPPER), abs(_FORE)
    bend = np.arccos(np.clip((abs(wrist) ** 2 - upper**2 - fore**2) / (2 * upper * fore), -0.85, 0.98))
    lean = np.angle(wrist) - np.angle(upper + fore * np.exp(1j * bend))
    shoulder, forearm = lean - np.angle(_UPPER), lean + bend - np.angle(_FORE)
    joints = np.arctan2(y, x), shoulder, 0.0, shoulder - forearm, 0.0, forearm, math.pi / 4, finger
    return np.stack(np.broadcast_arrays(*joints), -1)


@cache
def bare() -> tuple[Any, Any]:
    """MuJoCo's model and data of the arm alone."""
    mujoco = require("mujoco", "arm")
    model = mujoco.MjModel.from_xml_path(str(MJCF))
    return model, mujoco.MjData(model)


def tips(joints: Array) -> Array:
    """Where the tip is (row, 3) at `joints` (row, 8)."""
    kinematics, (model, data) = require("mujoco", "arm").mj_kinematics, bare()
    places, position, tip = np.empty((len(joints), 3)), data.qpos[:8], data.site_xpos[0]
    for i, row in enumerate(joints):
        position[:] = row
        kinematics(model, data)
        places[i] = tip
    return places
