"""What a log adds to a filter's call."""

import tempfile
from pathlib import Path
from statistics import median
from time import process_time

import numpy as np

from handrail.constraints import Ball, Box, Limit
from handrail.filter.safety_filter import SafetyFilter
from handrail.results.table import Row
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.tasks.arm.geometry import MJCF

ROUNDS, CALLS = 400, 20
DT = 1 / 30
HOME = (0, 0.3, 0, -2, 0, 2.3, 0, 0.02)


def rows(quick: bool) -> list[Row]:
    """Two filters take turns at the same actions, and one keeps a log. Calls that pass are the quickest."""
    cases = [("point", length, tracking, False) for tracking in ("exact", "learned") for length in (1, 16)]
    cases += [("arm", length, tracking, False) for tracking in ("exact", "learned") for length in (1, 50)]
    cases += [("point", 16, "learned", True), ("arm", 50, "learned", True)]
    with tempfile.TemporaryDirectory() as folder:
        return [_row(*case, Path(folder), 2 if quick else ROUNDS // (1 + 3 * case[-1])) for case in cases]


def _row(name: str, length: int, tracking: str, blocked: bool, folder: Path, rounds: int) -> Row:
    robot = Robot.load(MJCF) if name == "arm" else None
    channels, home = (robot.channels, np.array(HOME)) if robot else (("x", "y"), np.zeros(2))
    scene = Scene([Box([0.9, 0, 0.3], [0.1, 0.4, 0.6]) if robot else Ball([5, 5], 1)], robot)
    path = home + 0.01 * np.sin(0.01 * np.arange(rounds * CALLS * length))[:, None]
    if blocked:
        scene.constraints.append(Limit(channels[0], max=0.05))
        path[:, 0] += 0.1
    guard, spent = SafetyFilter(scene, channels, DT, tracking, log=folder), np.zeros((rounds, 2))
    guards, recorder, positions = (SafetyFilter(scene, channels, DT, tracking), guard), guard.log, [home, home]
    for done, chunks in enumerate(path.reshape(rounds, CALLS, length, -1)):
        for index in (0, 1) if done % 2 else (1, 0):
            own, began = guards[index], process_time()
            for chunk in chunks:
                positions[index] = own(chunk, positions[index]).actions[-1]
            spent[done, index] = (process_time() - began) / CALLS
    assert recorder is not None
    recorder.close()
    return {
        "Robot": name,
        "Tracking": tracking,
        "Rows": length,
        "Actions": "changed" if blocked else "passed",
        "Call, µs": 1e6 * median(spent[:, 0]),
        "The log adds, µs": 1e6 * median(spent[:, 1] - spent[:, 0]),
        "Adds, %": 100 * median(spent[:, 1] / spent[:, 0] - 1),
        "Bytes a call": round(recorder.path.stat().st_size / (rounds * CALLS)),
    }
