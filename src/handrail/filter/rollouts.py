"""From actions to the motion that a `Dynamics` predicts for them, up to where it comes to rest."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.arrays import Array, to_numpy
from handrail.drive import Drive
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.optimize.stopping import BRAKING

CHUNK = 8
"""A coast is rolled out this many steps at a time."""
SETTLING = 2.0
"""The seconds for which dynamics that do not say how they coast are followed, to see whether they come to rest."""
MAX_SETTLING_STEPS = 96
AT_REST = 2e-3
"""They have when no state changes by more than this share of its largest change in one step."""


@dataclass
class Rollout:
    """One sequence of actions, rolled out."""

    actions: Array
    """(step, action): the actions, and then those of the stop."""
    states: Array
    """(step + 1, state): now, and after each."""
    at_rest: bool


class Roller:
    """Calls a user's dynamics, which take tensors."""

    def __init__(self, dynamics: Dynamics) -> None:
        if missing := [name for name in ("actions", "states", "dt") if not hasattr(dynamics, name)]:
            raise InputError(f"{type(dynamics).__name__} must set {' and '.join(missing)}")
        self.dynamics, self.single = dynamics, False
        """Whether they are called in float32."""
        self.holds = set(dynamics.actions) <= set(dynamics.states)
        """Whether the actions are targets for states of the same names."""

    @property
    def limits(self) -> Array | None:
        """(2, action): the dynamics' `action_limits` as they are now."""
        if (given := self.dynamics.action_limits) is None:
            return None
        try:
            low, high = (np.broadcast_to(to_numpy(end), len(self.dynamics.actions)) for end in given)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"action_limits must be (low, high), each for {', '.join(self.dynamics.actions)}"
            ) from error
        return np.array([low, high])

    def idle(self, actions: Array) -> Array:
        """The action that leaves the robot to itself after `actions` (..., action)."""
        if self.dynamics.coast or self.holds or type(self.dynamics).idle is not Dynamics.idle:
            return to_numpy(self.dynamics.idle(self._tensor(actions)))
        return np.zeros(actions.shape) if self.limits is None else np.zeros(actions.shape).clip(*self.limits)

    def roll(self, state: Array, actions: Array) -> list[Rollout]:
        """Each of `actions` (batch, step, action), which must be finite, and its stop."""
        states = self._call(state, actions)
        tails = self._coasts(states[:, -1], actions) if self.dynamics.coast else self._settlings(state, states, actions)
        return [
            Rollout(np.vstack([own, idle]), np.vstack([state, reached, further]), at_rest)
            for own, reached, (idle, further, at_rest) in zip(actions, states, tails, strict=True)
        ]

    def _tensor(self, values: Array) -> Any:
        import torch

        return torch.tensor(values, dtype=torch.float32 if self.single else torch.float64)

    def _call(self, state: Array, actions: Array) -> Array:
        import torch

        with torch.no_grad():
            states = to_numpy(self.dynamics.rollout(self._tensor(state), self._tensor(actions)))
        if states.shape != (expected := (*actions.shape[:2], state.shape[-1])):
            raise InputError(f"rollout returned the shape {states.shape}, not {expected}")
        return states

    def _settled(self, states: Array) -> Array:
        return to_numpy(self.dynamics.settled(self._tensor(states)), bool)

    def _coasts(self, ends: Array, actions: Array) -> list[tuple[Array, Array, bool]]:
        """The idle actions and the states of each coast, and whether it settled."""
        idle, going, lengths = self.idle(actions[:, -1:]), ~self._settled(ends), np.zeros(len(ends), int)
        states = ends[:, None]
        while (count := min(CHUNK, self.dynamics.coast + 1 - states.shape[1])) and going.any():
            more = states[:, -1:].repeat(count, 1)
            more[going] = self._call(states[going, -1], idle[going].repeat(count, 1))
            moving = (~self._settled(more)).cumprod(1).sum(1)
            lengths += going * np.minimum(moving + 1, count)
            states, going = np.concatenate([states, more], 1), going & (moving == count)
        return [
            (idle[i].repeat(length, 0), states[i, 1 : length + 1], not going[i]) for i, length in enumerate(lengths)
        ]

    def _settlings(self, state: Array, states: Array, actions: Array) -> list[tuple[Array, Array, bool]]:
        """The same for dynamics with no coast: a drive brakes, a target is held, and any other action becomes 0.

        If that does not bring the robot to rest, it is no stop, and is left out.
        """
        dynamics, steps = self.dynamics, actions.shape[1]
        count = min(math.ceil(SETTLING / dynamics.dt), MAX_SETTLING_STEPS)
        stops = (
            self._braking(dynamics, states[:, -1])
            if isinstance(dynamics, Drive)
            else self.idle(actions[:, -1:]).repeat(count, 1)
        )
        whole = self._call(state, np.concatenate([actions, stops], 1))
        changes = np.abs(np.diff(whole, axis=1, prepend=np.tile(state, (len(whole), 1, 1))))
        moving = (changes > AT_REST * changes.max(1, keepdims=True)).any(2)[:, steps:]
        lengths = np.where(moving.any(1), moving.shape[1] - moving[:, ::-1].argmax(1), 0) + 1
        rests = lengths <= moving.shape[1]
        return [
            (stops[i, :length], whole[i, steps : steps + length], bool(rests[i]))
            for i, length in enumerate(lengths * rests)
        ]

    @staticmethod
    def _braking(drive: Drive, states: Array) -> Array:
        velocities = states[:, None, states.shape[1] // 2 :]
        steps = np.ceil(np.abs(velocities).max(2, keepdims=True) / (BRAKING * drive.acceleration * drive.dt)).clip(1)
        speeds = velocities * (1 - np.arange(int(np.nanmax(steps)) + 4)[:, None] / steps).clip(0)
        return drive.inverse(speeds[:, :-1], np.diff(speeds, axis=1) / drive.dt)
