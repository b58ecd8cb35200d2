"""The arm as a task."""

from argparse import Namespace

import numpy as np

from handrail.checking import Report, check
from handrail.constraints import Constraint, HalfSpace
from handrail.errors import InputError
from handrail.methods import get_method
from handrail.robots.robot import Robot
from handrail.scene import Scene
from handrail.tasks.arm.body import robot
from handrail.tasks.arm.demonstrator import LENGTH, demonstrate
from handrail.tasks.arm.geometry import CHANNELS, DT, OPEN, pose_over, tips
from handrail.tasks.arm.simulator import Layout, Simulator
from handrail.tasks.base import Outcome, Task
from handrail.trajectory import Trajectory

BATCH = 1000
"""The demonstrations in one job of `collect`."""
HOME = (0.4, 0.0, 0.35)


class Arm(Task):
    """The tip goes to the scene's `goal`, in closed loop. `start` is the tip's place, or the joints."""

    channels = CHANNELS
    model = "arm"

    def __init__(self, name: str) -> None:
        self.name, self.robot = name, robot()

    def walls(self) -> list[Constraint]:
        return [HalfSpace([0, 0, -1], 0.0, name="table")]

    def run(self, scene: Scene, model: str | None, method: str, seed: int, execute: bool) -> Outcome:
        from handrail.tasks.arm import episode

        if scene.goal is None or len(scene.goal) != 3:
            raise InputError("the arm needs a goal, the x, y and z of its tip")
        if not isinstance(scene.body, Robot) or scene.body.channels != CHANNELS:
            raise InputError(f"the task arm brings its own robot, whose joints are {', '.join(CHANNELS)}")
        start = np.array(scene.start or HOME)
        if len(start) not in (3, 7, 8):
            raise InputError(f"start must be the x, y and z of the tip, or 7 or 8 joints, not {len(start)} numbers")
        layout = Layout(pose_over(start) if len(start) == 3 else np.append(start, OPEN)[:8], np.array(scene.goal))
        if len(start) == 3 and np.linalg.norm(tips(layout.start[None])[0] - start) > 1e-3:
            raise InputError(f"the tip cannot point down at the start {start.tolist()}: give the joints")
        guarded = get_method(method).corrects
        run = episode.Episode(Simulator(layout), scene, method, model, seed, keep_unsafe=not guarded).run()
        plan, executed = (
            Trajectory(np.array(rows), CHANNELS, np.arange(len(rows)) * DT) for rows in (run.commanded, run.measured)
        )
        report, details = check(scene, plan), {"reached_goal": run.succeeded}
        if guarded and not (report.safe and run.succeeded):
            reason = report.reason or f"the tip did not reach the goal in {episode.SECONDS:g} s"
            refusal = Report(False, report.clearance, report.constraint, reason=reason, notes=report.notes)
            return Outcome("refused", sum(run.seconds), refusal, None, details=details)
        outcome = Outcome(report.status, sum(run.seconds), report, plan, details=details)
        if execute:
            outcome.executed, outcome.executed_report = executed, check(scene, executed)
        return outcome

    def collect(self, options: Namespace) -> None:
        from handrail.io.datasets import write_demonstrations
        from handrail.jobs import run_jobs
        from handrail.models.data import Demonstrations

        count = -(-(options.steps or 30 * BATCH * LENGTH) // LENGTH)
        sizes = np.diff([*range(0, count, BATCH), count]).tolist()
        jobs = [{"seed": options.seed * 2**20 + i, "episodes": size} for i, size in enumerate(sizes)]
        rows = np.concatenate(run_jobs(demonstrate, jobs, options.journal, options.workers, options.ray))
        data = Demonstrations(rows.reshape(count * LENGTH, -1), np.arange(1, count + 1) * LENGTH, len(CHANNELS))
        write_demonstrations(options.out, data, self.name)

    def train(self, options: Namespace) -> None:
        import torch

        from handrail.io.datasets import read_demonstrations
        from handrail.models.distributed import device
        from handrail.models.training import Recipe, train
        from handrail.tasks.arm.recipe import prepare

        recipe = Recipe(options.steps or 30_000, options.batch or 192, ema=0.998, seed=options.seed)
        torch.manual_seed(options.seed)
        model, loss = prepare(read_demonstrations(options.data), options.objective, recipe.batch)
        train(model.to(device()), loss, recipe, options.out, options.resume)
