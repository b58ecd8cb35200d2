"""A timed curve from a start to a goal, and the rows that say how it may move.

The curve is a quadratic B-spline whose spans each last `tau`, so its acceleration is constant in a span. Every row
reads one span's three control points and `tau`. Lengths are in cells, and full speed is one cell a unit of time.
"""

from functools import cache

import numpy as np

from handrail.arrays import Array
from handrail.planning.layer import Layer
from handrail.planning.route.problem import RouteProblem

SPAN = 2.6
"""The length of a span."""
TARGET_CLEARANCE = 0.3
"""The clearance aimed at, and twice that from moving constraints."""
CORRIDOR = 1.0
"""How far the curve may leave the route when the scene has no map."""
EFFORT = 0.98
"""The share of the speed and acceleration limits that is used."""
NEAREST = 2
"""How many constraints of a layer act on each point."""
FAR = 20.0
Rows = tuple[Array, Array]
"""Values (span, row), which must not be negative, and their gradients (span, row, 3 * axes + 1)."""


def weights(shares: Array) -> Array:
    """(share, derivative, control point): how a span's position and two derivatives depend on its control points."""
    powers = np.array(
        [
            [[0.5, 0.5, 0], [-1, 1, 0], [1, -2, 1]],
            [[-1, 1, 0], [1, -2, 1], [0, 0, 0]],
            [[0.5, -1, 0.5], [0] * 3, [0] * 3],
        ]
    )
    return (np.vander(shares, 3, increasing=True) @ powers.reshape(3, 9)).reshape(-1, 3, 3)


@cache
def differences(axes: int) -> Array:
    """(2, axis, 3 * axes): a span's last first difference and its second difference."""
    return np.stack([np.kron(stencil, np.eye(axes)) for stencil in ([0.0, -1.0, 1.0], [1.0, -2.0, 1.0])])


class Curve:
    """Starts as a guess: places (row, axis) at even steps over `duration`.

    Args:
        velocity: at the start.
        now: the time at the start.
        collocation_points: the points of each span at which the constraints are looked at.
    """

    def __init__(
        self, problem: RouteProblem, guess: Array, duration: float, velocity: Array, now: float, collocation_points: int
    ) -> None:
        self.problem, self.cell, self.now, self.origin = problem, problem.cell, now, guess[0]
        self.unit = self.cell / problem.speed
        self.velocity, self.push = velocity / problem.speed, problem.acceleration * self.unit**2 / self.cell
        route = (guess - self.origin) / self.cell
        length = float(np.linalg.norm(route[1:] - route[:-1], axis=1).sum())
        self.spans = spans = int(max(length, 0.7 * duration / self.unit if problem.timed else 0) / SPAN) + 5
        self.axes = axes = guess.shape[1]
        self.tau = duration / self.unit / spans
        at = (np.arange(spans + 2) - 0.5) / spans * (len(route) - 1)
        self.points = np.column_stack([np.interp(at, np.arange(len(route)), axis) for axis in route.T])
        self.points[-2:] = route[-1]
        self.points[2:-2] = (self.points[1:-3] + 2 * self.points[2:-2] + self.points[3:-1]) / 4
        self.move(0.0, 0.0)
        self.variables = np.arange(spans)[:, None] * axes + np.arange(3 * axes)
        shares = (np.arange(collocation_points) + 0.5) / collocation_points
        self._phase = (np.arange(spans)[:, None] + shares).ravel()
        self._clearance = (
            TARGET_CLEARANCE * np.minimum(1, np.minimum(self._phase, spans - self._phase) ** 2 / 4)[:, None]
        )
        self._weights = weights(shares)
        self._spread = _spread(self._weights[:, 0], axes)
        self._order = np.repeat([1, 2, 1, 2], axes)
        self._limits = np.concatenate([*differences(axes), *-differences(axes)]) * (2 * self._order[:, None] - 1)
        self._corridor = None if problem.mapped else self._across(self.points.copy())

    def move(self, step: Array | float, change: float) -> None:
        """Move the control points and `tau`. The first two points keep the start and its velocity."""
        self.points += step
        self.tau += change
        self.points[0], self.points[1] = -self.velocity * self.tau / 2, self.velocity * self.tau / 2

    def rows(self) -> Rows:
        """Every row, linearised at the curve as it is."""
        problem, axes, own = self.problem, self.axes, self.points.ravel()[self.variables]
        jets = (self._weights.reshape(-1, 3) @ own.reshape(-1, 3, axes)).reshape(-1, 3, axes)
        places, times = jets[:, 0] * self.cell + self.origin, self.now + self._phase * (self.tau * self.unit)
        parts = [self._effort(own)]
        parts += [self._clearances(problem.still, places, None)] if problem.still else []
        parts += [self._clearances(problem.moving, places, times)] if problem.moving else []
        parts += [self._kinetic(jets, times)] if problem.kinetic else []
        parts += [self._in_corridor(own, *self._corridor)] if self._corridor else []
        gradients = np.concatenate([gradient.reshape(self.spans, -1, 3 * axes + 1) for _, gradient in parts], 1)
        if self.velocity.any():
            gradients[0, :, -1] += (gradients[0, :, axes : 2 * axes] - gradients[0, :, :axes]) @ self.velocity / 2
            gradients[1, :, -1] += gradients[1, :, :axes] @ self.velocity / 2
        return np.concatenate([value.reshape(self.spans, -1) for value, _ in parts], 1), gradients

    def _effort(self, own: Array) -> Rows:
        """The robot's speed and acceleration limits, on each axis and in each direction."""
        bound = np.array([0, self.tau, 3 * self.push * self.tau**2])[self._order] * EFFORT
        gradient = np.empty((self.spans, len(bound), 3 * self.axes + 1))
        gradient[..., :-1], gradient[..., -1] = self._limits, bound * self._order / self.tau
        return bound + own @ self._limits.T, gradient

    def _clearances(self, layer: Layer, places: Array, times: Array | None) -> Rows:
        margins, normals, _, drift = layer.nearest(places, NEAREST, times, 1e-3 * self.unit)
        gradient = normals.reshape(self.spans, len(self._spread), -1, self.axes) @ self._spread
        if times is not None:
            gradient[..., -1] = (drift * self._phase[:, None] * (1e3 / self.cell)).reshape(gradient.shape[:-1])
        return np.minimum(margins / self.cell - self._clearance * (1 if times is None else 2), FAR), gradient

    def _kinetic(self, jets: Array, times: Array) -> Rows:
        """Rows on velocities, accelerations and actions, scaled to the move of a control point that cures them."""
        problem = self.problem
        units = self.cell / (self.tau * self.unit) ** np.arange(3.0)[:, None]
        physical = jets * units
        physical[:, 0] += self.origin
        margins, normals = problem.kinetic.problem.linearize(problem.states(physical.reshape(len(jets), -1)), times)
        pull = (problem.kinetic.problem.spread(normals) @ problem.gain).reshape(*margins.shape, 3, self.axes) * units
        every = np.tile(self._weights, (self.spans, 1, 1))
        gradient = np.einsum("pdc,peda->peca", every, pull).reshape(*margins.shape, -1)
        by_tau = -np.einsum("peda,pda,d->pe", pull, jets, np.arange(3.0)) / self.tau
        steep = np.maximum(np.linalg.norm(gradient, axis=-1), 1e-9)
        spare = 0.03 * np.abs(by_tau) * self.tau
        return np.minimum((margins - spare) / steep, FAR), np.dstack([gradient, by_tau]) / steep[..., None]

    def _across(self, route: Array) -> tuple[Array, Array, Array]:
        """The route's points and, for each, soft rows that keep the middle of a span within `CORRIDOR` across it."""
        along = route[2:] - route[:-2]
        along /= np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-9)
        across = np.eye(self.axes) - along[:, None] * along[..., None]
        across = 0.1 * np.concatenate([across, -across], 1)
        gradient = across @ _spread(weights(np.array([0.5]))[:, 0], self.axes)[0]
        return route[1:-1], 0.1 * CORRIDOR - (across @ route[1:-1, :, None])[..., 0], gradient

    def _in_corridor(self, own: Array, route: Array, offsets: Array, gradients: Array) -> Rows:
        nearest = (np.square(route).sum(1) - 2 * self.points[1:-1] @ route.T).argmin(1)
        gradient = gradients[nearest]
        return offsets[nearest] + (gradient[..., :-1] @ own[..., None])[..., 0], gradient

    def places(self, slowed: float = 1.0) -> Array:
        """The curve at each `dt`, up to and including a step at rest. From rest, it is slowed to within the limits."""
        tau = self.tau * slowed
        if not self.velocity.any():
            speed, push = (np.abs(np.diff(self.points, order, axis=0)).max() for order in (1, 2))
            tau = max(tau, speed, np.sqrt(push / self.push))
        step = self.problem.dt / self.unit / tau
        at = np.minimum(np.arange(int(self.spans / step) + 3) * step, self.spans)
        span = np.minimum(at.astype(int), self.spans - 1)
        own = self.points[span[:, None] + np.arange(3)]
        return (weights(at - span)[:, :1] @ own)[:, 0] * self.cell + self.origin


def _spread(basis: Array, axes: int) -> Array:
    """(look, axis, 3 * axes + 1): the gradient of each coordinate at points with these weights (look, 3)."""
    spread = np.zeros((len(basis), axes, 3 * axes + 1))
    spread[..., :-1] = (basis[:, None, :, None] * np.eye(axes)[:, None]).reshape(len(basis), axes, -1)
    return spread
