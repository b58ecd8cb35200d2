"""Diffuser's planner for control: candidates that a value model guides and ranks, for many robots at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from handrail.errors import InputError
from handrail.methods import get_method
from handrail.methods.barrier import Relaxed, TimeVarying
from handrail.methods.base import Method, Step
from handrail.methods.baselines import CostGradient
from handrail.models.model import Model, locate
from handrail.problem import Problem
from handrail.sampling.model import sample
from handrail.scene import Scene
from handrail.space import Space
from handrail.tasks.locomotion.robots import Legs

PUBLISHED_STEPS, PUBLISHED_GUIDANCE = 20, 0.1


@dataclass(frozen=True)
class Settings:
    """How much is sampled for one control step. Diffuser has 64 candidates and 20 steps."""

    candidates: int = 4
    steps: int = 7
    guidance: float | None = None
    """A step moves by this times its variance times the value's gradient. By default, what the value model asks for."""


class ValuePlanner:
    """Samples plans whose first state is the robot's, steered by `method` in `scene`."""

    def __init__(
        self, model: Model, value: Model | None, legs: Legs, scene: Scene, method: str | Method, settings: Settings
    ) -> None:
        if tuple(model.config.channels) != legs.channels:
            raise InputError(f"the model is one of {model.config.task or 'another task'}, not of {legs.environment}")
        self.model, self.value, self.legs, self.settings = model, value, legs, settings
        suited = 0.0 if value is None else value.config.training.get("guidance", PUBLISHED_GUIDANCE)
        self.guidance = suited if settings.guidance is None else settings.guidance
        self.steps = min(settings.steps, model.config.steps)
        self.method = fitted(method, self.steps) if isinstance(method, str) else method
        self.problem = Problem(scene, Space(legs.channels, model.normalizer, pinned=model.pinned, dt=model.config.dt))

    @classmethod
    def load(
        cls, name: str | Path, legs: Legs, scene: Scene, method: str | Method, settings: Settings
    ) -> "ValuePlanner":
        """The planner in a model folder, with the value model in its `value` folder if it has one."""
        value = locate(name) / "value"
        return cls(Model.load(name), Model.load(value) if value.exists() else None, legs, scene, method, settings)

    def __call__(self, observations: Tensor, time: float, generator: torch.Generator) -> Tensor:
        """Plans (robot, candidate, row, channel) in physical units, the highest in value first."""
        model, count = self.model, self.settings.candidates
        self.problem.space.start_time = time
        known = observations.new_zeros(len(observations), count, *model.pinned.shape)
        known[:, :, 0, len(self.legs.actions) :] = observations[:, None]
        known = model.normalizer.normalized(known.flatten(0, 1))
        plans = sample(model, known, generator, self._steer, self.steps)
        plans = self.method.finish(plans, self.problem) if self.method.finishes else plans
        grouped = model.normalizer.physical(plans).unflatten(0, (-1, count))
        if self.value is None:
            return grouped
        order = self.value(plans, torch.zeros(len(plans), dtype=torch.long)).view(-1, count).argsort(1, True)
        return grouped[torch.arange(len(order))[:, None], order]

    def _steer(self, step: Step) -> Tensor:
        if self.value is not None and (gain := self.guidance * step.transition.variance):
            time = round(self.model.config.steps * (step.index + 1) / step.count) - 1
            with torch.inference_mode(False), torch.enable_grad():
                noisy = step.sample.clone().requires_grad_()
                (slope,) = torch.autograd.grad(self.value(noisy, torch.full((len(noisy),), time)).sum(), noisy)
            step.proposed = step.proposed.addcmul(slope, ~self.model.pinned, value=gain)
        return self.method.step(step, self.problem) if self.method.steers else step.proposed


def fitted(name: str, steps: int, **options: Any) -> Method:
    """The method, with schedules published for 20 steps fitted to `steps`, unless `options` set them."""
    method, share, own = get_method(name), steps / PUBLISHED_STEPS, dict[str, Any]()
    if isinstance(method, CostGradient):
        own["scale"] = 1.0  # its default suits the small variances of hundreds of steps
    elif isinstance(method, Relaxed):
        own["strict"] = max(1, round(method.strict * share))
    elif isinstance(method, TimeVarying):
        own["middle"] = method.middle * share
    return get_method(name, **own | options)
