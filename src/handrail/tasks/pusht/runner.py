"""The Push-T policy in closed loop, guarded or not."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from handrail.filter.result import FilterReport
from handrail.hosts.attach import guard
from handrail.methods.base import Method
from handrail.scene import Scene
from handrail.tasks.pusht.features import SIZE
from handrail.tasks.pusht.policy import load, observation, stacked
from handrail.tasks.pusht.simulator import PUSHER, Episode, observed


class PolicyRunner:
    """Gives each episode its next chunk. The noise depends only on the episode's seed, its step and `draw`.

    Args:
        scenes: the scene of each episode, by its seed. With none, the policy runs unguarded.
        keep_unsafe: whether unsafe chunks are executed, so that a method can be measured by itself.
        untrained: whether the policy has random weights.
    """

    def __init__(
        self,
        model: str | Path | None,
        scenes: Mapping[int, Scene] | None = None,
        method: str | Method = "path",
        draw: int = 0,
        keep_unsafe: bool = False,
        untrained: bool = False,
    ) -> None:
        self.policy, self.preprocess, self.postprocess = load(model, untrained)
        self.scenes, self.draw = scenes, draw
        self._seeds: list[int] = []
        self.reports: dict[int, list[FilterReport]] = defaultdict(list)
        if scenes is not None:
            guard(
                self.policy,
                list(scenes.values()),
                PUSHER.actions,
                method,
                preprocessor=self.preprocess,
                postprocessor=self.postprocess,
                dt=PUSHER.dt,
                clip=(0.0, SIZE),
                keep_unsafe=keep_unsafe,
            )

    @torch.inference_mode()
    def __call__(self, episodes: list[Episode]) -> Tensor:
        shape = (self.policy.config.horizon, 2)
        noise = [np.random.default_rng([e.seed, len(e.states), self.draw]).standard_normal(shape) for e in episodes]
        if self.scenes is not None:
            own, seeds = self.policy.guard, [episode.seed for episode in episodes]
            if set(seeds) <= set(self._seeds):  # the others have ended
                own.filters[:] = [own.filters[self._seeds.index(seed)] for seed in seeds]
            else:
                own.reset()
            own.scene, self._seeds = [self.scenes[seed] for seed in seeds], seeds
            own.current = [episode.pusher[:2] for episode in episodes]
        batch = stacked(self.preprocess(observation(*observed(episodes))))
        chunks = self.postprocess(self.policy.predict_action_chunk(batch, noise=torch.tensor(np.array(noise)).float()))
        if self.scenes is not None:
            for episode, report in zip(episodes, self.policy.guard.reports, strict=True):
                self.reports[episode.seed].append(report)
        return chunks.clamp(0.0, SIZE)
