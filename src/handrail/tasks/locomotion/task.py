"""The tasks `hopper` and `walker2d`."""

from argparse import Namespace
from dataclasses import replace
from functools import cached_property

import numpy as np

from handrail.checking import Checker
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.methods import get_method
from handrail.scene import Scene
from handrail.tasks.base import Outcome, Task
from handrail.tasks.locomotion.robots import DT, ROBOTS, STEPS
from handrail.trajectory import Trajectory

MAX_STEPS = 100_000
DEMONSTRATED_STEPS = 500_000


class Locomotion(Task):
    """A robot that runs forward for as long as it can, in closed loop."""

    def __init__(self, name: str) -> None:
        self.name = self.model = name
        self.legs = ROBOTS[name]
        self.channels = self.legs.states

    @cached_property
    def dynamics(self) -> Dynamics:  # type: ignore[override]
        """The simulator."""
        from handrail.tasks.locomotion.simulator import Simulator

        return Simulator(self.legs)

    def run(self, scene: Scene, model: str | None, method: str, seed: int, execute: bool) -> Outcome:
        """Run one episode. The verdict is on what the robot did, so the plan and the executed motion are the same."""
        from handrail.hosts.shield import Shield
        from handrail.tasks.locomotion.control import run_episodes
        from handrail.tasks.locomotion.planner import Settings, ValuePlanner

        if scene.start is not None or scene.goal is not None:
            raise InputError(f"{self.name} starts standing and runs forward: it takes no start and no goal")
        if (steps := scene.steps or STEPS) > MAX_STEPS:
            raise InputError(f"an episode of {self.name} has at most {MAX_STEPS:,} steps, not {steps:,}")
        planner = ValuePlanner.load(model or self.name, self.legs, scene, method, Settings())
        shield = Shield(scene, self.dynamics) if get_method(method).corrects else None
        (episode,) = run_episodes(planner, shield, [seed], steps, refuse=True)
        rows, done = episode.rows().numpy(), len(episode.actions)
        motion = Trajectory(rows, self.legs.channels, DT * np.arange(len(rows)))
        report = Checker.of(scene, motion.channels, timed=True)(rows, motion.times)
        if episode.fell:
            report = replace(report, notes=(*report.notes, f"The robot fell after {done} of {steps} steps."))
        details = {
            "steps": done,
            "fell": episode.fell,
            "return": episode.total,
            "score": self.legs.score(episode.total),
            "planned_violations": sum(bool((margins < 0).any()) for margins in episode.planned),
            "executed_violations": int((planner.problem.margins(rows, motion.times) < 0).any(-1).sum()),
        }
        executed, verdict = (motion, report) if execute and done else (None, None)
        if episode.refusal is not None or (shield is not None and not report.safe):
            cause = report if episode.refusal is None else episode.refusal
            cause = replace(cause, reason=f"no safe action after {done} steps: {cause.reason}")
            return Outcome("refused", episode.seconds, cause, None, executed, verdict, details)
        return Outcome(report.status, episode.seconds, report, motion, executed, verdict, details)

    def collect(self, options: Namespace) -> None:
        from handrail.tasks.locomotion.demonstrator import collect

        if options.agent is None:
            raise InputError(f"{self.name} is demonstrated by a stable-baselines3 agent: give --agent AGENT.zip")
        steps, spreading = options.steps or DEMONSTRATED_STEPS, (options.workers, options.ray)
        collect(
            self.name, options.agent, options.out, options.journal, steps, options.seed, options.practice, *spreading
        )

    def train(self, options: Namespace) -> None:
        from handrail.io.datasets import read_demonstrations
        from handrail.models.training import Recipe
        from handrail.tasks.locomotion import recipe

        plan = Recipe(options.steps or recipe.STEPS, options.batch or recipe.BATCH, seed=options.seed, save_every=2000)
        data = read_demonstrations(options.data)
        recipe.train_all(data, self.name, options.out, plan, options.objective, options.resume)
