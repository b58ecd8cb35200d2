"""What a log adds to a filter's call."""

import tempfile
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np

from handrail.constraints import Ball, Box
from handrail.filter.safety_filter import SafetyFilter
from handrail.results.table import Row
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.tasks.arm.geometry import MJCF

ROUNDS, CALLS = 150, 100
DT = 1 / 30
HOME = (0, 0.3, 0, -2, 0, 2.3, 0, 0.02)


def rows(quick: bool) -> list[Row]:
    """Calls that pass, which are the quickest. Two filters take turns at the same actions, and one keeps a log."""
    point, arm = Scene([Ball([5, 5], 1)]), Scene([Box([0.9, 0, 0.3], [0.1, 0.4, 0.6])], Robot.load(MJCF))
    cases = [("point", point, tracking, length) for tracking in ("exact", "learned") for length in (1, 16)]
    cases += [("arm", arm, tracking, length) for tracking in ("exact", "learned") for length in (1, 50)]
    with tempfile.TemporaryDirectory() as folder:
        return [_row(*case, Path(folder), 3 if quick else ROUNDS) for case in cases]


def _row(name: str, scene: Scene, tracking: str, length: int, folder: Path, rounds: int) -> Row:
    channels, home = (None, np.array(HOME)) if name == "arm" else (["x", "y"], np.zeros(2))
    path = home + 0.01 * np.sin(0.01 * np.arange(rounds * CALLS * length + 1))[:, None]
    guard, spent = SafetyFilter(scene, channels, DT, tracking, log=folder), np.zeros((rounds, 2))
    guards, recorder = (SafetyFilter(scene, channels, DT, tracking), guard), guard.log
    for done in range(rounds):
        for index in (0, 1) if done % 2 else (1, 0):
            own, began = guards[index], process_time()
            for first in range(done * CALLS * length, (done + 1) * CALLS * length, length):
                own(path[first + 1 : first + 1 + length], path[first])
            spent[done, index] = (process_time() - began) / CALLS
    assert recorder is not None
    recorder.close()
    return {
        "Robot": name,
        "Tracking": tracking,
        "Rows": length,
        "Call, µs": 1e6 * median(spent[:, 0]),
        "The log adds, µs": 1e6 * median(spent[:, 1] - spent[:, 0]),
        "Adds, %": 100 * median(spent[:, 1] / spent[:, 0] - 1),
        "Bytes a call": round(recorder.path.stat().st_size / (rounds * CALLS)),
    }
