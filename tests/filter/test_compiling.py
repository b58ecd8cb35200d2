"""A filter compiles at construction, and no call waits for that."""

import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from numba.core.dispatcher import Dispatcher
from handrail import Ball, Box, Cloud, HalfSpace, Jerk, Robot, SafetyFilter, Scene
from handrail.tasks.arm.geometry import CHANNELS, MJCF, polar, pose_over

def loaded():
    modules = [own for name, own in sys.modules.items() if name.startswith("handrail.")]
    kernels = [own for module in modules for own in vars(module).values() if isinstance(own, Dispatcher)]
    return {(own.__name__, str(types)) for own in kernels for types in own.signatures}

cloud = Cloud(np.random.default_rng(0).normal([0.5, 0, 0.2], 0.02, (300, 3)))
scene = Scene([cloud, HalfSpace([0, 0, -1], 0), Jerk(90)], Robot.load(MJCF))
guards = [SafetyFilter(scene, CHANNELS, 0.1, tracking) for tracking in ("learned", "exact")]
before, (start, goal) = loaded(), (pose_over(polar(0.5, side, 0.2)) for side in (-0.6, 0.6))
for guard in guards:
    position = start
    for rows in (16, 16, 1, 1, 8, 8):
        actions = np.linspace(position, position + (goal - position) * rows / 16, rows).astype(np.float32)
        position = guard(np.array([actions] * 5), position).actions[-1]
print(sorted({name for name, _ in loaded() - before}))
"""


def test_no_call_loads_a_kernel():
    assert subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stdout == "[]\n"
