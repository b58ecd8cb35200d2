"""The one contract between methods and hosts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from torch import Tensor

from handrail.noise import Transition
from handrail.problem import Problem


@dataclass
class Step:
    """One step of DDPM, DDIM or a flow. Tensors are (batch, time, column), in the model's units."""

    sample: Tensor
    """Before the step."""
    proposed: Tensor
    """After the unguided step, with its noise."""
    clean: Tensor
    """The clean estimate that the step was made from."""
    transition: Transition
    index: int
    """Counts down to 0."""
    count: int
    """The number of steps in all."""
    denoise: Callable[[Tensor], Tensor] | None = None
    """The clean estimate of another sample at this level, differentiable, if the host can call the network."""

    def part(self, rows: slice) -> "Step":
        """The step of some members of the batch."""
        return replace(self, sample=self.sample[rows], proposed=self.proposed[rows], clean=self.clean[rows])


class Method:
    """Changes sampling steps, and may finish the final sample. It keeps no state between calls. This one does nothing.

    A method that has nothing to change returns the very tensor that it was given, or an equal one.
    """

    needs_denoiser: ClassVar[bool] = False

    def step(self, step: Step, problem: Problem) -> Tensor:
        """The sample to go on from, in place of `step.proposed`."""
        return step.proposed

    def finish(self, sample: Tensor, problem: Problem) -> Tensor:
        """The final sample. The host checks it afterwards."""
        return sample

    def compiled(self, **options: Any) -> "Method":
        """This method with its steps under `torch.compile`, which takes the `options`."""
        from handrail.methods.compiled import Compiled

        return Compiled(self, **options)
