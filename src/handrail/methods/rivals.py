"""Other published ways to keep a policy safe. Those that choose among samples or stop do so by the safety filter."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from handrail import validate
from handrail.methods.base import Method, Step
from handrail.methods.baselines import InvariantOde, Truncate
from handrail.problem import Problem

CANDIDATES = 16


@dataclass(frozen=True)
class BestOfN(Method):
    """Changes no sample. If the first is blocked, the host draws `candidates` more, and takes one that is safe."""

    candidates: int = CANDIDATES


@dataclass(frozen=True)
class Projection(Truncate):
    """DPCC (Römer et al.): projects the samples onto tightened constraints in the last `share` of the steps.

    A guard then takes the safe candidate that is nearest to its last choice, which is DPCC's temporal consistency.
    The projection is of each waypoint, where DPCC's is of the whole trajectory under a model of the dynamics.
    """

    share: float = 0.5
    candidates: int = CANDIDATES

    def __post_init__(self) -> None:
        super().__post_init__()
        validate.number("share", self.share, 0, strict=True)

    def step(self, step: Step, problem: Problem) -> Tensor:
        return super().step(step, problem) if step.index < self.share * step.count else step.proposed


class Brake(Method):
    """Path-consistent braking, as in PACS (Römer et al.): the robot slows along the policy's own path."""

    brakes: ClassVar[bool] = True


@dataclass(frozen=True)
class ReactiveBarrier(InvariantOde):
    """A control barrier function between the policy and the robot, which sees one action at a time.

    Each row is the step nearest to the one towards the policy's set point that meets `grad d . u >= -alpha d`, with d
    the clearance less `margin`, in physical units.
    """

    reactive: ClassVar[bool] = True

    alpha: float = 0.5
    gain: float = 1.0
