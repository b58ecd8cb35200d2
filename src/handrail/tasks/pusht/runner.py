"""The Push-T policy in closed loop, guarded or not."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from handrail.filter.result import FilterReport
from handrail.hosts.attach import guard
from handrail.methods import get_method
from handrail.scene import Scene
from handrail.tasks.pusht.features import SIZE
from handrail.tasks.pusht.policy import load, observation, stacked
from handrail.tasks.pusht.simulator import PUSHER, Episode, observed

TUNED: dict[str, dict[str, float]] = {
    "apf": {"scale": 1.0, "reach": 60.0},
    "apf-ungated": {"scale": 0.55, "reach": 30.0},
    "cost": {"scale": 2.0, "reach": 10.0},
}
"""The guidance methods' settings for this task, each the best of a grid on other seeds than the benchmark's."""


class PolicyRunner:
    """Gives each episode its next chunk. The noise depends only on the episode's seed, its step and `draw`.

    Args:
        scenes: the scene of each episode, by its seed. With none, the policy runs unguarded.
        method: any but the default keeps its unsafe chunks, so that it can be measured.
    """

    def __init__(
        self, model: str | Path | None, scenes: Mapping[int, Scene] | None = None, method: str = "path", draw: int = 0
    ) -> None:
        self.policy, self.preprocess, self.postprocess = load(model)
        self.scenes, self.draw = scenes, draw
        self.reports: dict[int, list[FilterReport]] = defaultdict(list)
        if scenes is not None:
            guard(
                self.policy,
                list(scenes.values()),
                PUSHER.actions,
                get_method(method, **TUNED.get(method, {})),
                preprocessor=self.preprocess,
                postprocessor=self.postprocess,
                dynamics=PUSHER,
                clip=(0.0, SIZE),
                keep_unsafe=method != "path",
            )

    @torch.inference_mode()
    def __call__(self, episodes: list[Episode]) -> Tensor:
        shape = (self.policy.config.horizon, 2)
        noise = [np.random.default_rng([e.seed, len(e.states), self.draw]).standard_normal(shape) for e in episodes]
        if self.scenes is not None:
            self.policy.guard.scene = [self.scenes[episode.seed] for episode in episodes]
            self.policy.guard.current = [episode.pusher for episode in episodes]
        batch = stacked(self.preprocess(observation(*observed(episodes))))
        chunks = self.postprocess(self.policy.predict_action_chunk(batch, noise=torch.tensor(np.array(noise)).float()))
        if self.scenes is not None:
            for episode, report in zip(episodes, self.policy.guard.reports, strict=True):
                self.reports[episode.seed].append(report)
        return chunks.clamp(0.0, SIZE)
