"""Push-T for the commands `plan` and `train`."""

from argparse import Namespace
from dataclasses import replace
from time import perf_counter

import torch
from torch import Tensor

from handrail.checking import check
from handrail.errors import InputError
from handrail.io.datasets import read_demonstrations
from handrail.methods import get_method
from handrail.robots.body import Disc
from handrail.scene import Scene
from handrail.tasks.base import Outcome, Task
from handrail.tasks.pusht import training
from handrail.tasks.pusht.runner import PolicyRunner
from handrail.tasks.pusht.simulator import PUSHER, RADIUS, STEPS, Episode
from handrail.trajectory import Trajectory


class PushT(Task):
    """Channels x and y are the pusher's position, in pixels. The seed places the pusher and the block."""

    channels = PUSHER.actions
    robot = Disc(RADIUS)
    model = "pusht"
    dynamics = PUSHER

    def __init__(self, name: str) -> None:
        self.name = name

    def run(self, scene: Scene, model: str | None, method: str, seed: int, execute: bool) -> Outcome:
        """A policy runs in closed loop, so the plan is the pusher's whole motion."""
        if scene.start is not None or scene.goal is not None:
            raise InputError("pusht takes no start or goal: the seed places the pusher, and the goal is fixed")
        guarded = get_method(method).corrects
        pilot = PolicyRunner(model, {seed: scene}, method, keep_unsafe=not guarded)
        episode, seconds = Episode(seed, scene.steps or STEPS), 0.0
        pilot.policy.guard.time = lambda: (len(episode.states) - 1) * PUSHER.dt
        while not episode.done:
            start = perf_counter()
            (chunk,) = pilot([episode])
            seconds += perf_counter() - start
            episode.execute(chunk)
        rows = torch.tensor(episode.trace, dtype=torch.float64)
        motion = Trajectory(rows, self.channels, torch.arange(len(rows)).double() * PUSHER.dt / PUSHER.substeps)
        report = check(scene, motion)
        details = {"coverage": episode.coverage, "fallbacks": sum(r.fell_back for r in pilot.reports[seed])}
        if not report.safe and guarded:
            return Outcome("refused", seconds, report, None, details=details)
        outcome = Outcome(report.status, seconds, report, motion, details=details)
        return replace(outcome, executed=motion, executed_report=report) if execute else outcome

    def train(self, options: Namespace) -> None:
        if options.objective != "diffusion":
            raise InputError("the pusht policy is LeRobot's DiffusionPolicy, so its objective is diffusion")
        data = read_demonstrations(options.data, keys=["state"])
        if data.actions != 2 or data.rows.shape[1] != 7:
            raise InputError(f"{options.data}: Push-T has 2 action columns and 5 of state")
        episodes: list[tuple[Tensor, Tensor]] = [
            (rows[:, 2:], rows[:, :2]) for rows in torch.from_numpy(data.rows).tensor_split(data.ends[:-1].tolist())
        ]
        recipe = training.Trapezoid(options.steps or training.STEPS, options.batch or training.BATCH, seed=options.seed)
        training.train(episodes, options.out, recipe, options.resume)
