"""The closed loop: robots in gymnasium's environment, each replanned at every step, in lockstep."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail.checking import Report
from handrail.hosts.shield import Shield, Shielded
from handrail.tasks.locomotion.planner import ValuePlanner
from handrail.tasks.locomotion.robots import DT
from handrail.tasks.locomotion.simulator import Array, environment


@dataclass
class Episode:
    """What one robot has done so far."""

    env: Any
    states: list[Array]
    actions: list[Array] = field(default_factory=list)
    places: list[float] = field(default_factory=list)
    """The x of each state."""
    total: float = 0.0
    fell: bool = False
    refusal: Report | None = None
    """Why it was stopped, if no safe action was found."""
    planned: list[Tensor] = field(default_factory=list)
    """For each step, the plan's least margin (entry,) to each constraint after its first row."""
    sources: Counter[str] = field(default_factory=Counter)
    """How often the shield's actions came from each source."""
    seconds: float = 0.0
    """Its share of the time spent planning and checking."""
    last: Shielded | None = None

    def rows(self) -> Tensor:
        """(step + 1, channel): each state after the action taken in it. The last state repeats the last action."""
        actions = [*self.actions, *(self.actions[-1:] or [np.zeros(self.env.action_space.shape)])]
        return torch.from_numpy(np.hstack([actions, self.states]))

    def act(self, action: Array) -> None:
        """Take one step."""
        _, reward, fell, _, info = self.env.step(action)
        self.actions.append(action)
        self.states.append(self.env.state_vector()[1:])
        self.places.append(float(info["x_position"]))
        self.total, self.fell = self.total + float(reward), bool(fell)


@torch.inference_mode()
def run_episodes(
    planner: ValuePlanner,
    shield: Shield | None,
    seeds: Sequence[int],
    steps: int,
    refuse: bool = False,
    clock: Callable[[], float] = time.perf_counter,
) -> list[Episode]:
    """One episode for each seed. With `refuse`, a robot stops when the shield has no safe action for it."""
    legs, generator = planner.legs, torch.Generator().manual_seed(seeds[0])
    episodes, split = [_begin(environment(legs), seed) for seed in seeds], len(legs.actions)
    for step in range(steps):
        if not (running := [episode for episode in episodes if not episode.fell and episode.refusal is None]):
            break
        began, states = clock(), np.stack([episode.states[-1] for episode in running])
        plans = planner(torch.from_numpy(legs.observed(states)).float(), step * DT, generator).double()
        if shield is not None or planner.method.candidates:
            plans = _safe_first(plans, _margins(planner, plans))
        shared, margins = (clock() - began) / len(running), _margins(planner, plans[:, 0])
        for episode, state, candidates, margin in zip(running, states, plans[..., :split], margins, strict=True):
            began, action = clock(), candidates[0, 0]
            if shield is not None:
                episode.last = last = shield(torch.from_numpy(state), candidates, step * DT, episode.last)
                action, margin = last.actions[0], shield.margins(last.motion)
                episode.sources[last.source] += 1
                episode.refusal = last.report if refuse and not last.report.safe else None
            episode.seconds += shared + clock() - began
            if episode.refusal is None:
                episode.planned.append(margin)
                episode.act(action.nan_to_num(0.0).clamp(-1, 1).numpy())
    return episodes


def _begin(env: Any, seed: int) -> Episode:
    env.reset(seed=seed)
    return Episode(env, [env.state_vector()[1:]], places=[float(env.data.qpos[0])])


def _margins(planner: ValuePlanner, plans: Tensor) -> Tensor:
    """(..., entry) for plans (..., row, channel)."""
    times = planner.problem.space.times(plans)
    return planner.problem.margins(plans, times)[..., 1:, :].amin(-2)


def _safe_first(plans: Tensor, margins: Tensor) -> Tensor:
    """The candidates whose predicted states are safe, by value, and then the others, the least unsafe first."""
    least = torch.nn.functional.pad(margins, (0, 1)).amin(-1).nan_to_num(-math.inf)
    return plans[torch.arange(len(plans))[:, None], least.argsort(dim=1, descending=True, stable=True)]
