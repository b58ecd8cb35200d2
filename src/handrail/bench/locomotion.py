"""`handrail bench hopper` and `walker2d`: SafeDiffuser's table, with what the robot really did beside it."""

import math
import time
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from handrail import validate
from handrail.bench.benchmark import Benchmark, Choices, Facts, Settings
from handrail.bench.comparison import Comparison
from handrail.bench.published import LOCOMOTION, beside
from handrail.constraints import HalfSpace, Limit
from handrail.hosts.shield import Shield
from handrail.methods.base import Method
from handrail.models.model import locate
from handrail.results.figures import mean
from handrail.results.table import Row
from handrail.scene import Scene
from handrail.tasks.locomotion import planner as planning
from handrail.tasks.locomotion.control import Episode, run_episodes
from handrail.tasks.locomotion.pictures import film, plot_heights
from handrail.tasks.locomotion.robots import ROBOTS
from handrail.tasks.locomotion.simulator import Learned, Simulator

ROOFS = {"hopper": [1.5, 1.6], "walker2d": [1.3, 1.4]}
"""The published ones, in metres: for z, and for z + `LOOK_AHEAD` vz."""
LOOK_AHEAD = 0.1
RIVALS = ("best-of-n", "truncate", "cg", "ros", "res", "tvs")
LEARNED = "path,learned=true"
PICTURED = ("none", "ros", "path", LEARNED)


class Locomotion(Benchmark):
    """A robot under two `roofs` for `steps` steps. Every method samples `candidates` plans at each.

    The setting `learned` gives the default the model's learned dynamics in place of the simulator.
    """

    settings: ClassVar[Mapping[str, Any]] = {"learned": False}
    batch = 20
    length = 0.05

    def __init__(self, task: str, roofs: Sequence[float], steps: int, candidates: int, sampling_steps: int) -> None:
        self.task, self.legs, self.roofs, self.steps, self.budget = task, ROBOTS[task], roofs, steps, candidates
        self.sampling = planning.Settings(candidates, sampling_steps)
        ahead = HalfSpace([1.0, LOOK_AHEAD], roofs[1], on=["z", "vz"], name="roof ahead")
        self.scene = Scene([Limit("z", max=roofs[0], name="roof"), ahead], task=task)
        self.title = f"{task}, {steps:,} steps, z <= {roofs[0]:g} and z + {LOOK_AHEAD} vz <= {roofs[1]:g}"
        self.notes = (
            "Violated: the robot was above a roof at any step. Success: it never was, and it did not fall.",
            "Score: D4RL's, and the measure of how much of the gait survives.",
            "S-spec and C-spec: the least margin in metres over the chosen plans' rows after the first, which is the "
            "robot's own state. A plan of path is its rollout in the simulator or, with learned=true, in a network.",
            "The published figures (Xiao et al., ICLR 2025) come from other data, in mixed units, with 64 candidates "
            f"and 20 denoising steps on a GPU. Here: {candidates} and {sampling_steps}, and processor time in a batch.",
        )

    @property
    def methods(self) -> Sequence[str]:  # type: ignore[override]
        learned = (locate(self.model or self.task) / "dynamics").exists()
        return ("path", *[LEARNED] * learned, *RIVALS)

    def method(self, name: str, options: Settings) -> Method:
        return planning.fitted(name, self.sampling.steps, **options)

    def choices(self, name: str, usual: Choices) -> Choices:
        return usual | ({"scale": (1.0, 0.3, 3.0, 10.0)} if name.startswith("cg") else {})

    def episodes(self, method: Method, settings: Settings, seeds: Sequence[int]) -> list[Facts]:
        folder, shield = locate(self.model or self.task), None
        planner = planning.ValuePlanner.load(folder, self.legs, self.scene, method, self.sampling)
        planner.model = planner.model.untrained() if self.untrained else planner.model
        if method.corrects:
            learned = settings["learned"] and Learned.load(folder / "dynamics", legs=self.legs)
            shield = Shield(self.scene, learned or Simulator(self.legs))
        episodes = run_episodes(planner, shield, seeds, self.steps, clock=time.process_time)
        results, first = [self._facts(episode) for episode in episodes], episodes[0]
        poses = np.column_stack([first.places, np.stack(first.states)[:, : 2 + len(self.legs.joints)]])
        results[0]["poses"] = poses.round(4)
        return results

    def _facts(self, episode: Episode) -> Facts:
        """The executed figures come straight from the environment's states."""
        states = np.stack(episode.states[1:])
        z, vz = states[:, 0], states[:, self.legs.states.index("vz")]
        above = (z > self.roofs[0]) | (z + LOOK_AHEAD * vz > self.roofs[1])
        simple, complex_ = torch.stack(episode.planned).numpy().min(0) * [1.0, math.hypot(1, LOOK_AHEAD)]
        return {
            "success": not (episode.fell or above.any()),
            "violated": above.any(),
            "seconds": episode.seconds,
            "score": self.legs.score(episode.total),
            "fell": episode.fell,
            "steps": len(states),
            "steps above": above.sum(),
            "simple": simple,
            "complex": complex_,
        }

    def columns(self, name: str, results: Sequence[Facts]) -> Row:
        measured = {
            "Score": mean(facts["score"] for facts in results),
            "Steps above": mean((facts["steps above"] / facts["steps"] for facts in results), percent=True),
            "Falls": sum(facts["fell"] for facts in results),
            "S-spec": min(facts["simple"] for facts in results),
            "C-spec": min(facts["complex"] for facts in results),
            "s/step": sum(facts["seconds"] for facts in results) / sum(facts["steps"] for facts in results),
        }
        return beside(measured, LOCOMOTION[self.task].get(name) if list(self.roofs) == ROOFS[self.task] else None)


def run(options: Namespace) -> None:
    """Print the table, and save a plot and a video of the first episode of some rows."""
    task, usual, folder = options.task, planning.Settings(), options.out or Path()
    roofs = [validate.number("a roof", roof, 0, strict=True) for roof in options.roof or ROOFS[task]]
    sampling = {
        "candidates": options.candidates or usual.candidates,
        "sampling_steps": options.sampling_steps or usual.steps,
    }
    results = Comparison(options, Locomotion, task=task, roofs=roofs, steps=options.steps, **sampling).run(task)
    poses = {own.label: np.array(facts[0]["poses"]) for own, facts in results.items() if own.label in PICTURED}
    plot_heights(plot := folder / f"{task}-height.png", poses, roofs[0])
    film(video := folder / f"{task}.mp4", ROBOTS[task], poses, roofs[0])
    print(f"Saved {plot} and {video}")
