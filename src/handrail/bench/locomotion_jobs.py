"""The measurements behind `handrail bench hopper` and `walker2d`. Each function is one job."""

import time
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail.constraints import HalfSpace, Limit
from handrail.hosts.shield import Shield
from handrail.methods.base import Method, Step
from handrail.models.model import Config, Model, locate
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.tasks.locomotion.control import Episode, run_episodes
from handrail.tasks.locomotion.planner import Settings, ValuePlanner
from handrail.tasks.locomotion.robots import DT, ROBOTS
from handrail.tasks.locomotion.simulator import Learned, Simulator

LEARNED = "path, learned"
LOOK_AHEAD = 0.1
"""The complex specification keeps z + 0.1 vz under its roof."""


def roofed(task: str, roofs: list[float]) -> Scene:
    """Both specifications at once."""
    simple = Limit("z", max=roofs[0], name="roof")
    return Scene([simple, HalfSpace([1.0, LOOK_AHEAD], roofs[1], on=["z", "vz"], name="roof ahead")], task=task)


def episodes(seeds: list[int], steps: int, **setup: Any) -> list[dict[str, Any]]:
    """Run one row's robots in lockstep. The first also gives its poses, for the pictures."""
    planner, shield = _controller(**setup)
    done = run_episodes(planner, shield, seeds, steps)
    results = [_summary(episode, planner, setup["roofs"]) for episode in done]
    poses = np.column_stack([done[0].places, np.stack(done[0].states)[:, : 2 + len(planner.legs.joints)]])
    results[0]["poses"] = poses.round(4).tolist()
    return results


def timing(seed: int, steps: int, **setup: Any) -> dict[str, float]:
    """The processor seconds of one robot's control step, and the share that safety adds to the rest."""
    planner, shield = _controller(**setup)
    planner.method = timed = _Timed(planner.method)
    (episode,) = run_episodes(planner, shield, [seed], steps, clock=time.process_time)
    safety = timed.seconds + episode.shielding
    return {"seconds": episode.seconds / len(episode.actions), "added": safety / (episode.seconds - safety)}


def published_timing(task: str, roofs: list[float]) -> dict[str, float]:
    """The same for one step of `ros-cf` with Diffuser's networks, untrained, and its sampling settings."""
    legs, widths = ROBOTS[task], [32, 64, 128, 256]
    low, high = ([side] * len(legs.channels) for side in (0.0, 3.0))
    networks = {"type": "unet", "widths": widths}, {"type": "value-unet", "horizon": 32, "widths": [*widths, 128, 64]}
    model, value = (
        Model(Config(network, list(legs.channels), low, high, 32, DT, "diffusion", 20, [0], list(legs.states)))
        for network in networks
    )
    planner = ValuePlanner(model, value.requires_grad_(False), legs, roofed(task, roofs), "ros-cf", Settings(64, 20))
    planner.method = timed = _Timed(planner.method)
    (episode,) = run_episodes(planner, None, [0], 1, clock=time.process_time)
    return {"seconds": episode.seconds, "added": timed.seconds / (episode.seconds - timed.seconds)}


def _controller(
    task: str, model: str, row: str, roofs: list[float], settings: dict[str, Any]
) -> tuple[ValuePlanner, Shield | None]:
    legs, scene = ROBOTS[task], roofed(task, roofs)
    planner = ValuePlanner.load(model, legs, scene, "path" if row == LEARNED else row, Settings(**settings))
    if row == LEARNED:
        return planner, Shield(scene, Learned.load(locate(model) / "dynamics", legs=legs))
    return planner, Shield(scene, Simulator(legs)) if row == "path" else None


def _summary(episode: Episode, planner: ValuePlanner, roofs: list[float]) -> dict[str, Any]:
    """The executed figures come straight from the environment's states."""
    legs, states = planner.legs, np.stack(episode.states)
    z, vz = states[:, 0], states[:, legs.states.index("vz")]
    executed = np.column_stack([roofs[0] - z, roofs[1] - z - LOOK_AHEAD * vz])
    planned = torch.stack(episode.planned).numpy() * [1.0, np.hypot(1, LOOK_AHEAD)]
    return {
        "steps": len(episode.actions),
        "fell": episode.fell,
        "score": legs.score(episode.total),
        "planned": planned.min(0).tolist(),
        "plans violating": int((~(planned >= 0)).any(1).sum()),
        "first row": executed[:-1].min(0).tolist(),
        "above": (executed[1:] < 0).sum(0).tolist(),
        "violations": int((executed[1:] < 0).any(1).sum()),
        "sources": dict(episode.sources),
    }


class _Timed(Method):
    """Adds up the processor time that another method takes."""

    def __init__(self, method: Method) -> None:
        self.method, self.seconds = method, 0.0

    def step(self, step: Step, problem: Problem) -> Tensor:
        return self._timed(self.method.step, step, problem)

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        return self._timed(self.method.finish, sample, problem)

    def _timed(self, function: Any, *arguments: Any) -> Tensor:
        began = time.process_time()
        result = function(*arguments)
        self.seconds += time.process_time() - began
        return result
