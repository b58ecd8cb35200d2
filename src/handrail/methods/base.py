"""The one contract between methods and hosts."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from weakref import WeakSet

import torch
from torch import Tensor

from handrail.backends import rehearsal
from handrail.problem import Problem
from handrail.sampling.loop import Step

__all__ = ["Method", "Step"]


class Method:
    """Changes sampling steps, and may finish the final sample. It keeps no state between calls. This one does nothing.

    A method that has nothing to change returns the very tensor that it was given, or an equal one.
    """

    needs_denoiser: ClassVar[bool] = False
    corrects: ClassVar[bool] = False
    """Whether a guard's safety filter corrects what is still unsafe, in place of `finish`. Otherwise it only stops."""
    brakes: ClassVar[bool] = False
    """Whether the safety filter's stop is part of the method, so that a comparison never runs it without."""
    choices: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """For some of its options, the values that `handrail bench` tunes among. Each list starts with the best guess."""
    search: ClassVar[str] = "samples"
    """What a `Planner` does with it: it draws `samples` and checks them, or searches as `path` or `route` does."""
    candidates: int = 0
    """How many more samples a host draws when the first is blocked. If it can, it then steers only those."""

    @property
    def steers(self) -> bool:
        """Whether `step` may change anything."""
        return type(self).step is not Method.step

    @property
    def explores(self) -> bool:
        """The same for the steps of further candidates."""
        return self.steers

    @property
    def finishes(self) -> bool:
        """Whether a guard must call `finish`."""
        return not self.corrects and type(self).finish is not Method.finish

    @property
    def idle(self) -> bool:
        """Whether it does nothing at all."""
        return not (self.steers or self.finishes or self.corrects or self.brakes or self.candidates)

    def step(self, step: Step, problem: Problem) -> Tensor:
        """The sample to go on from, in place of `step.proposed`."""
        return step.proposed

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        """The final sample. The host checks it afterwards."""
        return sample

    def compiled(self, **options: Any) -> "Method":
        """This method with its steps under `torch.compile`, which takes the `options`."""
        return Compiled(self, **options)


class Compiled(Method):
    """A method under `torch.compile`. Its first step in each problem puts the scene's numbers on the device."""

    def __init__(self, method: Method, **options: Any) -> None:
        self.method = method
        vars(self).update({key: getattr(method, key) for key in ("needs_denoiser", "corrects", "brakes", "candidates")})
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
