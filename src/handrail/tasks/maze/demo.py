"""`handrail demo`: the methods side by side in the published maze scene."""

from argparse import Namespace

import numpy as np

from handrail.arrays import to_numpy
from handrail.errors import require
from handrail.models.model import Model
from handrail.planning import Planner
from handrail.plot.maze import Panel, animate, draw
from handrail.results.table import Row, Table
from handrail.scene import Scene
from handrail.tasks.maze.ball import feed_forward_tracker, published_tracker
from handrail.tasks.maze.judge import judge
from handrail.tasks.maze.layouts import LAYOUTS
from handrail.tasks.maze.scenes import published

METHODS = ("none", "truncate", "cg", "invode", "ros", "res", "tvs", "path")
ANIMATED = ("none", "ros", "res", "path")
NOTES = (
    "The scene is SafeDiffuser's, judged with the walls and the real ball, for which the short route is closed.",
    "Every method is told only the two obstacles. The walls are known to the model alone.",
    "The published methods run as published, with the published tracker.",
)


def _try(model: Model, method: str, seed: int) -> tuple[Row, Panel]:
    scene, planner = Scene.from_dict(published(walls=True)), Planner(model, method)
    history: list[np.ndarray] = []
    planner.watch = lambda samples: history.append(samples[0, :, 2:4].numpy())
    plan = planner.plan(Scene.from_dict({**published(), "robot": {}}), seed)
    facts, episode = judge(scene, model, plan, feed_forward_tracker if method == "path" else published_tracker)
    if plan.trajectory is None or episode is None:
        return {"Method": method, "Plan": "refused"}, Panel(method, "refused", scene, None, None, history)
    row = {
        "Method": method,
        "Plan": "unsafe" if facts["crosses"] else "safe",
        "Executed": "collides" if facts["entered"] else "clean",
        "Longest step": facts["longest"],
        "Score": facts["score"],
        "Seconds": plan.seconds,
    }
    caption = f"plan {row['Plan']}, robot {row['Executed']}, score {row['Score']:.2f}"
    paths = [to_numpy(trajectory.select("x", "y")) for trajectory in (plan.trajectory, episode.trajectory)]
    return row, Panel(method + " (default)" * (method == "path"), caption, scene, paths[0], paths[1], history)


def run(options: Namespace) -> None:
    """Print the table, and save the picture and the animation."""
    require("matplotlib", "maze")
    require("mujoco", "maze")
    model = Model.load("maze-large")
    rows, panels = zip(*(_try(model, method, options.seed) for method in METHODS), strict=True)
    print(Table("A maze planner meets two obstacles that it never saw", rows, NOTES))
    floor, picture, animation = (
        LAYOUTS["maze-large"].floor,
        options.out / "handrail-demo.png",
        options.out / "handrail-demo.gif",
    )
    draw(picture, floor, panels)
    animate(animation, floor, [panels[METHODS.index(method)] for method in ANIMATED])
    print(f"wrote {picture} and {animation}")
