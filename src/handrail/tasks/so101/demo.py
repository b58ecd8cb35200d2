"""`handrail demo so101`: a soft SO-101 is sent into a box and then below its table, without and with the guard."""

import json
import logging
from argparse import Namespace
from typing import Any

import numpy as np

from handrail.errors import InputError
from handrail.hosts.attach import guard
from handrail.hosts.journal import LOGGER
from handrail.hosts.robot import LEROBOT_FPS
from handrail.io.atomic import replacing
from handrail.results.table import Row, Table
from handrail.scene import Scene
from handrail.tasks.so101.follower import NAMES, Follower
from handrail.tasks.so101.simulator import BOX, TABLE, TABLE_TOP, Simulator

START = np.array([-50.0, 0, 10, 60, 0, 20])
GOALS = {"sweep through the box": [50.0, 0, 10, 60, 0, 20], "reach below the table": [-40.0, 50, 10, 40, 0, 20]}
"""In LeRobot's units."""
MOVING, SECONDS = 2.5, 7.0
"""How long the commands take to reach a goal, and how long the arm is watched."""
SCENE = """\
[robot]
{key} = {file}
units = "lerobot-degrees"  # a real robot brings its own units, and needs no such line
"""
SHAPE = """
[[constraint]]
type = "box"
name = "{name}"
center = {center}
size = {size}
"""


def run(options: Namespace) -> None:
    """Write the scene, and print what MuJoCo saw."""
    if options.robot is None:
        raise InputError("give --robot, the SO-101's so101_new_calib.urdf from the SO-ARM100 repository")
    random = np.random.default_rng(options.seed)
    size = random.uniform([0.06, 0.05, 0.07], [0.09, 0.07, 0.09]).round(3)
    box = ([round(random.uniform(0.24, 0.27), 3), 0.0, float(size[2]) / 2], size.tolist())
    simulator, file = Simulator(options.robot, np.zeros(len(NAMES)), {BOX: box}), options.robot.resolve()
    text = SCENE.format(key="mjcf" if file.suffix == ".xml" else "urdf", file=json.dumps(str(file), ensure_ascii=False))
    for name, (center, extent) in {TABLE: TABLE_TOP, BOX: box}.items():
        text += SHAPE.format(name=name, center=list(center), size=list(extent))
    with replacing(path := options.out / "so101.toml") as scratch:
        scratch.write_text(text, encoding="utf-8")
    scene, level = Scene.load(path), LOGGER.level
    LOGGER.setLevel(logging.ERROR)
    try:
        rows = [_episode(simulator, job, own) for job in GOALS for own in (None, scene)]
    finally:
        LOGGER.setLevel(level)
    print(Table("A simulated SO-101 with soft servos, sent one command at a time", rows, [f"wrote {path}"]))


def _episode(simulator: Simulator, job: str, scene: Scene | None) -> Row:
    robot: Any = Follower(simulator)
    simulator.place(robot.joints(START))
    goal, changed = np.array(GOALS[job]), 0
    if scene is not None:
        guard(robot, scene, clock=robot.clock)
    for time in np.arange(0, SECONDS, 1 / LEROBOT_FPS):
        action = dict(zip(NAMES, (START + (goal - START) * min(time / MOVING, 1)).tolist(), strict=True))
        changed += robot.send_action(action) != action
        robot.clock.sleep(1 / LEROBOT_FPS)
    return {
        "job": job,
        "guard": "no" if scene is None else "yes",
        "touched": ", ".join(sorted(simulator.touched)) or "nothing",
        "commands changed": changed,
        "last outcome": None if scene is None else robot.guard.report.outcome,
        "degrees from the goal": round(float(np.degrees(np.abs(simulator.joints - robot.joints(goal)).max()))),
        "mm over the table": round(1000 * simulator.gap(TABLE)),
    }
