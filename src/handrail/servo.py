"""A robot that follows position targets under PD control, so that it lags them and cuts their corners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from handrail import validate
from handrail.dynamics import Dynamics
from handrail.errors import InputError
from handrail.normalizer import Normalizer
from handrail.space import Space


class Servo(Dynamics):
    """On each channel, `acceleration = stiffness * (target - position) - damping * velocity`.

    Each target is held for `dt`, over `substeps` semi-implicit Euler steps. A state is the positions, then the
    velocities.
    """

    def __init__(
        self, channels: Sequence[str], dt: float, stiffness: float, damping: float, substeps: int = 10
    ) -> None:
        self.actions = validate.names("channels", channels)
        self.states = (*self.actions, *(f"v{name}" for name in self.actions))
        self.dt, self.substeps = (
            validate.number("dt", dt, 0, strict=True),
            validate.integer("substeps", substeps, 1, 1000),
        )
        self.stiffness = validate.number("stiffness", stiffness, 0, strict=True)
        self.damping = validate.number("damping", damping, 0, strict=True)
        tick = self.dt / self.substeps
        if self.stiffness * tick**2 + 2 * self.damping * tick >= 4:
            raise InputError(f"these gains are unstable with {substeps} substeps: give more")
        self._responses: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def response(self, rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """Matrices that map (position, velocity, `rows` targets) to the positions and to the velocities.

        Each has a row for the start and one for each substep. The third maps a shift of the position after each target
        back to a shift of the targets.
        """
        if rows not in self._responses:
            with torch.inference_mode(False):
                units, tick = torch.eye(rows + 2, dtype=torch.float64), self.dt / self.substeps
                places, speeds = [units[0]], [units[1]]
                for target in units[2:].repeat_interleave(self.substeps, 0):
                    speeds.append(
                        speeds[-1] + tick * (self.stiffness * (target - places[-1]) - self.damping * speeds[-1])
                    )
                    places.append(places[-1] + tick * speeds[-1])
                ends = torch.stack(places[self.substeps :: self.substeps])[:, 2:]
                inverse = torch.linalg.solve_triangular(ends, units[2:, 2:], upper=False)
                self._responses[rows] = torch.stack(places), torch.stack(speeds), inverse
        return self._responses[rows]

    def inputs(self, state: Tensor, targets: Tensor) -> Tensor:
        """What `response` applies to: (batch, 2 + row, channel)."""
        return torch.cat([state.to(targets).unflatten(-1, (2, -1)).expand(len(targets), -1, -1), targets], 1)

    def rollout(self, state: Tensor, actions: Tensor) -> Tensor:
        inputs, ends = self.inputs(state, actions), slice(self.substeps, None, self.substeps)
        return torch.cat([matrix[ends].to(inputs) @ inputs for matrix in self.response(actions.shape[1])[:2]], -1)


@dataclass(kw_only=True)
class ServoSpace(Space):
    """A space whose states are where a servo takes the robot. The map is affine, so every method works through it."""

    servo: Servo
    velocity: Tensor
    """Shaped as `current`."""

    def _inputs(self, actions: Tensor) -> Tensor:
        assert self.current is not None
        return self.servo.inputs(
            torch.cat([self.current, self.velocity], -1), super().absolute(actions)[:, self.first :]
        )

    def _ends(self, like: Tensor) -> Tensor:
        return self.servo.response(like.shape[1] - self.first)[0][self.servo.substeps :: self.servo.substeps].to(like)

    def _padded(self, rows: Tensor) -> Tensor:
        return torch.nn.functional.pad(rows, (0, 0, self.first, 0)) if self.first else rows

    def absolute(self, actions: Tensor) -> Tensor:
        return self._padded(self._ends(actions) @ self._inputs(actions))

    def shifted(self, sample: Tensor, shift: Tensor) -> Tensor:
        inverse = self.servo.response(shift.shape[1] - self.first)[2].to(shift)
        return super().shifted(sample, self._padded(inverse @ shift[:, self.first :]))

    def pull_back(self, gradient: Tensor) -> Tensor:
        return super().pull_back(self._padded(self._ends(gradient)[:, 2:].T @ gradient[:, self.first :]))

    def stopped(self, held: Tensor) -> Tensor:
        """The physical actions `held` (row, column), changed to pull against the speed, and so stay put."""
        assert self.current is not None
        drift = self.absolute(self.named(held[None])) - self.current.to(held)[:, None]
        return replace(self, normalizer=Normalizer()).shifted(held[None], -drift)[0]

    def executed(self, actions: Tensor, ahead: bool = False) -> tuple[Tensor, Tensor | None]:
        """The position at every substep."""
        inputs = self._inputs(actions if ahead else actions[:, : self.window.stop])
        path = self.servo.response(inputs.shape[1] - 2)[0].to(inputs) @ inputs
        ticks = torch.arange(path.shape[1], dtype=torch.float64, device=path.device)
        return path, self.start_time + ticks * (self.servo.dt / self.servo.substeps)
