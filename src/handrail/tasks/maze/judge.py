"""What the maze benchmarks and the demo record of a plan."""

from typing import Any

from handrail.checking import check
from handrail.models.model import Model
from handrail.planning import Plan
from handrail.scene import Scene
from handrail.tasks.maze.ball import feed_forward_tracker
from handrail.tasks.maze.episode import Episode, Tracker
from handrail.tasks.maze.task import Maze

TEAR = 0.2
"""A step longer than this, in the model's coordinates, is a tear."""


def judge(
    scene: Scene, model: Model, plan: Plan, tracker: Tracker = feed_forward_tracker
) -> tuple[dict[str, Any], Episode | None]:
    """The facts of a plan and of its execution. A refusal scores 0."""
    facts: dict[str, Any] = {"status": plan.status, "seconds": plan.seconds, "candidates": plan.candidates}
    facts["source"] = getattr(plan.report, "source", None)
    if plan.trajectory is None:
        return {**facts, "score": 0.0, "reason": plan.report.reason}, None
    task = scene.setting
    assert isinstance(task, Maze)
    episode = task.execute(scene, plan.trajectory, tracker)
    steps = plan.trajectory.select("x", "y").diff(dim=0)
    scale = model.normalizer.scale[[model.config.channels.index(axis) for axis in "xy"]]
    facts |= {
        "tears": int(((steps / scale).norm(dim=1) > TEAR).sum()),
        "longest": float(steps.norm(dim=1).max()),
        "crosses": not check(scene, plan.trajectory).safe,
        "entered": not check(scene, episode.trajectory).safe or (scene.walls and episode.touched),
        "arrived": episode.arrived,
        "score": episode.score,
    }
    return facts, episode
