"""What a robot does with actions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from handrail.arrays import library

if TYPE_CHECKING:
    from torch import Tensor


class Dynamics(ABC):
    """A model of the robot, in physical units: equations, a simulator or a learned network.

    A subclass names its channels and implements `rollout`. The rest has defaults.
    """

    actions: tuple[str, ...]
    states: tuple[str, ...]
    """The channel names of each."""
    dt: float
    """The seconds that one action lasts."""
    action_limits: tuple[Tensor, Tensor] | None = None
    """The least and the greatest action, each (action,)."""
    coast: int = 0
    """The most steps that a rollout goes on, under `idle` actions, until the robot has `settled`."""
    notes: tuple[str, ...] = ()
    """What a verdict on its rollouts does not cover. Reports repeat these."""

    @abstractmethod
    def rollout(self, state: Tensor, actions: Tensor) -> Tensor:
        """The states (batch, step, state) after each of `actions` (batch, step, action), from `state` (state,).

        With `coast` above 0, `state` may also be (batch, state).
        """

    def uncertainty(self, steps: int) -> Tensor | None:
        """(step, state): how far the robot may be from a rollout after each step. None if it is exact."""
        return None

    def idle(self, actions: Tensor) -> Tensor:
        """The action (..., action) that leaves the robot to itself after `actions`: by default, the same again."""
        return actions

    def settled(self, states: Tensor) -> Tensor:
        """Where in `states` (..., state) momentum carries the robot no further, as past the apex of a jump."""
        return library(states).zeros_like(states[..., 0], dtype=bool)
