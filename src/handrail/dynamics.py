"""What a robot does with actions."""

from abc import ABC, abstractmethod

from torch import Tensor


class Dynamics(ABC):
    """A model of the robot, in physical units: equations, a simulator or a learned network."""

    actions: tuple[str, ...]
    states: tuple[str, ...]
    """The channel names of each."""
    dt: float
    """The seconds that one action lasts."""

    @abstractmethod
    def rollout(self, state: Tensor, actions: Tensor) -> Tensor:
        """The states (batch, step, state) after each of `actions` (batch, step, action), from `state` (state,)."""
