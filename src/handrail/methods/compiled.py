"""A method whose steps run under `torch.compile`."""

from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from handrail.backends import rehearsal
from handrail.methods.base import Method, Step
from handrail.problem import Problem


class Compiled(Method):
    """The first step in each problem is a rehearsal, which puts the scene's numbers on the device."""

    def __init__(self, method: Method, **options: Any) -> None:
        self.method = method
        vars(self).update(needs_denoiser=method.needs_denoiser, corrects=method.corrects, candidates=method.candidates)
        self._step = torch.compile(method.step, **options)
        self._rehearsed: WeakSet[Problem] = WeakSet()

    def step(self, step: Step, problem: Problem) -> Tensor:
        if problem in self._rehearsed:
            result = self._step(step, problem)
            return result if result is step.proposed else result.clone()  # a CUDA graph writes over its output
        self._rehearsed.add(problem)
        with rehearsal():
            return self.method.step(step, problem)

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        return self.method.finish(sample, problem)
