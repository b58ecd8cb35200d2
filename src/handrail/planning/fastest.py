"""The quickest smooth motion along a route that the constraints and the robot's limits allow.

The curve is a quadratic B-spline whose spans each last `tau`, so its acceleration is constant in a span. The control
points and `tau` minimise the duration by a primal-dual interior point method. Every row reads three neighbouring
control points and `tau`, so a Newton step is one banded solve. Rows are elastic: a gap too narrow for the full room
is passed in its middle. Lengths are in cells.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg.lapack import dpbsv

from handrail.planning.course import Array, Course, Layer

SPAN = 2.6
"""The length of a span."""
ROOM = 0.3
"""The clearance aimed at."""
LEASH = 1.0
"""How far the curve may leave the route when the scene has no map."""
EFFORT = 0.98
"""The share of the speed and acceleration limits that is used."""
TRUST = 2.0
"""The farthest that a control point moves before the constraints are looked at again."""
STIFFNESS = 3e3
SMOOTHING = 0.1
NEAREST = 2
"""How many constraints of a layer act on each point."""
SECOND = np.array([1.0, -2.0, 1.0])


def weights(shares: Array) -> Array:
    """(share, derivative, control point): how a span's position and two derivatives depend on its control points."""
    s, one = shares, np.ones_like(shares)
    return np.array(
        [[(1 - s) ** 2 / 2, 0.5 + s - s * s, s * s / 2], [s - 1, 1 - 2 * s, s], [one, -2 * one, one]]
    ).transpose(2, 0, 1)


@lru_cache(maxsize=256)
def _slots(spans: int, axes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Where each span's variables and the entries of its Hessian's lower triangle go in the banded system."""
    variables = np.arange(spans)[:, None] * axes + np.arange(3 * axes)
    row, column = np.tril_indices(3 * axes)
    return variables, row, column, (variables[:, column] * 3 * axes + row - column).ravel()


class Fastest:
    """Improves a guess: places (row, axis) at even steps over `duration`, from the start to the goal.

    Args:
        velocity: at the start.
        now: the time at the start.
        looks: the points of each span at which the constraints are looked at.
        earliest: the shortest duration allowed.
    """

    def __init__(
        self,
        course: Course,
        guess: Array,
        duration: float,
        velocity: Array,
        now: float,
        looks: int,
        earliest: float = 0.0,
    ) -> None:
        self.course, self.cell, self.now = course, course.cell, now
        self.unit = self.cell / course.speed  # of time: full speed is 1
        self.velocity, self.push = velocity / course.speed, EFFORT * course.acceleration * self.unit**2 / self.cell
        self.origin = guess[0]
        route = (guess - self.origin) / self.cell
        length = float(np.linalg.norm(np.diff(route, axis=0), axis=1).sum())
        self.spans = spans = int(np.ceil(max(length, 0.7 * duration / self.unit if course.timed else 0) / SPAN)) + 4
        self.tau, self.shortest = duration / self.unit / spans, max(earliest / self.unit / spans, 1e-3)
        at = (np.arange(spans + 2) - 0.5) / spans * (len(route) - 1)
        self.points = np.column_stack([np.interp(at, np.arange(len(route)), axis) for axis in route.T])
        self.points[-2:] = route[-1]
        self.route = None if course.mapped else self.points[1:-1].copy()
        self.points[2:-2] = (self.points[1:-3] + 2 * self.points[2:-2] + self.points[3:-1]) / 4
        self._launch()
        self.axes = axes = guess.shape[1]
        self.looks = (np.arange(looks) + 0.5) / looks
        self.weights = weights(self.looks)
        self.variables, self._row, self._column, self._band = _slots(spans, axes)
        differences = np.vstack([np.kron([0.0, -1.0, 1.0], np.eye(axes)), np.kron(SECOND, np.eye(axes))])
        self.limits = np.vstack([differences, -differences])
        self.bending = SMOOTHING * differences[axes:].T @ differences[axes:]
        index = np.arange(spans)[:, None] + self.looks
        self.phase = index.ravel()
        self.room = ROOM * np.minimum(1, np.minimum(index, spans - index) ** 2 / 4).reshape(-1, 1)

    def _launch(self) -> None:
        self.points[0], self.points[1] = -self.velocity * self.tau / 2, self.velocity * self.tau / 2

    def _rows(self) -> tuple[Array, Array]:
        """Every row's value (span, row), which must not be negative, and its gradient (span, row, 3 * axes + 1)."""
        own = self.points.ravel()[self.variables]
        axes, tau = self.axes, self.tau
        bound = np.tile(np.repeat([EFFORT * tau, self.push * tau**2], axes), 2)
        slope = np.tile(np.repeat([EFFORT, 2 * self.push * tau], axes), 2)
        scale = np.tile(np.repeat([1.0, 3.0], axes), 2)
        values = [(bound + own @ self.limits.T) * scale]
        gradients = [
            np.broadcast_to(
                np.column_stack([self.limits, slope]) * scale[:, None], (self.spans, 4 * axes, 3 * axes + 1)
            )
        ]
        jets = (self.weights.reshape(-1, 3) @ own.reshape(-1, 3, axes)).reshape(-1, 3, axes)
        places = jets[:, 0] * self.cell + self.origin
        times = self.now + self.phase * tau * self.unit
        for layer in (self.course.still, self.course.moving):
            if layer:
                value, gradient = self._clearances(layer, places, times if layer is self.course.moving else None)
                values.append(value.reshape(self.spans, -1))
                gradients.append(gradient.reshape(self.spans, -1, 3 * axes + 1))
        for value, gradient in (
            *([self._kinetic(jets, times)] if self.course.kinetic else []),
            *([self._leash(own)] if self.route is not None else []),
        ):
            values.append(value.reshape(self.spans, -1))
            gradients.append(gradient.reshape(self.spans, -1, 3 * axes + 1))
        joined = np.concatenate(gradients, 1)
        joined[0, :, -1] += (joined[0, :, axes : 2 * axes] - joined[0, :, :axes]) @ self.velocity / 2
        joined[1, :, -1] += joined[1, :, :axes] @ self.velocity / 2
        return np.concatenate(values, 1), joined

    def _clearances(self, layer: Layer, places: Array, times: Array | None) -> tuple[Array, Array]:
        margins, normals = layer.linearize(places, times)
        drift = 0.0 if times is None else (layer.margins(places, times + 1e-3 * self.unit) - margins) * 1e3 / self.cell
        gradient = np.zeros((*margins.shape, 3 * self.axes + 1))
        basis = np.tile(self.weights[:, 0], (self.spans, 1))
        gradient[..., -1] = drift * self.phase[:, None]
        if margins.shape[1] > NEAREST:
            chosen = np.arange(len(places))[:, None], np.argsort(margins, axis=1)[:, :NEAREST]
            margins, normals, gradient = margins[chosen], normals[chosen], gradient[chosen]
        gradient[..., :-1] = (basis[:, None, :, None] * normals[:, :, None, :]).reshape(*margins.shape, -1)
        return np.minimum(margins / self.cell - self.room * (1 if times is None else 2), 20), gradient

    def _kinetic(self, jets: Array, times: Array) -> tuple[Array, Array]:
        """Rows on velocities, accelerations and actions, scaled to the move of a control point that cures them."""
        course, seconds = self.course, self.tau * self.unit
        units = self.cell / seconds ** np.arange(3.0)[:, None]
        physical = jets * units
        physical[:, 0] += self.origin
        margins, normals = course.kinetic.linearize(
            physical.reshape(len(jets), -1) @ course.gain.T + course.offset, times
        )
        pull = (normals @ course.gain).reshape(*margins.shape, 3, self.axes) * units
        gradient = np.einsum("pdc,peda->peca", np.tile(self.weights, (self.spans, 1, 1)), pull).reshape(
            *margins.shape, -1
        )
        by_tau = -np.einsum("peda,pda,d->pe", pull, jets, np.arange(3.0)) / self.tau
        steep = np.maximum(np.linalg.norm(gradient, axis=-1), 1e-9)
        spare = 0.03 * np.abs(by_tau) * self.tau
        return np.minimum((margins - spare) / steep, 20), np.dstack([gradient, by_tau]) / steep[..., None]

    def _leash(self, own: Array) -> tuple[Array, Array]:
        """Rows that keep the middle of each span near the route, across it."""
        assert self.route is not None
        basis = np.array([0.125, 0.75, 0.125])
        places = basis @ own.reshape(-1, 3, self.axes)
        nearest = (np.square(self.route).sum(1) - 2 * places @ self.route.T).argmin(1)
        along = np.gradient(self.route, axis=0)[nearest]
        along /= np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-9)
        across = np.eye(self.axes) - along[:, None] * along[..., None]
        across = np.concatenate([across, -across], 1)
        gradient = np.zeros((*across.shape[:2], 3 * self.axes + 1))
        gradient[..., :-1] = (basis[:, None] * across[:, :, None]).reshape(*across.shape[:2], -1)
        return 0.1 * (LEASH + (across @ (places - self.route[nearest])[..., None])[..., 0]), 0.1 * gradient

    def _newton(self, gradients: Array, stiffness: Array, force: Array) -> tuple[Array, float]:
        """The step of the control points and of `tau`, given each row's stiffness and the force that it exerts."""
        axes, size = self.axes, self.points.size
        turned = gradients.transpose(0, 2, 1)
        hessian = (turned * stiffness[:, None]) @ gradients
        hessian[:, :-1, :-1] += self.bending
        pull = (turned @ force[..., None])[..., 0]
        pull[:, :-1] -= self.points.ravel()[self.variables] @ self.bending
        band = np.bincount(self._band, hessian[:, self._row, self._column].ravel(), size * 3 * axes).reshape(size, -1)
        band[:, 0] += 2e-3
        inner = slice(2 * axes, size - 2 * axes)
        sides = np.stack(
            [np.bincount(self.variables.ravel(), x[:, :-1].ravel(), size)[inner] for x in (pull, hessian[:, -1])]
        )
        solved = dpbsv(band[inner].T, sides.T, lower=1)[1]
        coupling = sides[1] @ solved
        change = (pull[:, -1].sum() - self.spans - coupling[0]) / (
            hessian[:, -1, -1].sum() - coupling[1] + 1e-3 * self.spans
        )
        change = max(change, self.shortest - self.tau, -0.2 * self.tau)
        step = np.zeros(size)
        step[inner] = solved[:, 0] - solved[:, 1] * change
        return step, float(change)

    def improve(self, rounds: int, steps: int = 2) -> None:
        """Look at the constraints `rounds` times, with `steps` Newton steps after each."""
        barrier, multipliers, slack = 0.1, None, None
        for _ in range(rounds):
            values, gradients = self._rows()
            if multipliers is None or slack is None:
                slack = np.maximum(values, 0.2)
                multipliers = barrier / slack
            for _ in range(steps):
                slack = np.maximum(values + multipliers / STIFFNESS, np.minimum(0.3 * slack, barrier / multipliers))
                stiffness = 1 / (1 / STIFFNESS + slack / multipliers)
                force = multipliers + stiffness * (barrier / multipliers - values - multipliers / STIFFNESS)
                step, change = self._newton(gradients, stiffness, force)
                share = min(1.0, TRUST / steps / max(np.abs(step).max(), 1e-9))
                moved = (gradients[..., :-1] @ step[self.variables][..., None])[..., 0] + gradients[..., -1] * change
                multipliers = np.maximum(
                    multipliers + share * (force - stiffness * moved - multipliers), 0.2 * multipliers
                )
                values = values + share * moved
                self.points += share * step.reshape(self.points.shape)
                self.tau += share * change
                self._launch()
                barrier = max(barrier * (1 - 0.45 * share), 1e-3)

    def places(self, slowed: float = 1.0) -> Array:
        """The curve at each `dt`, up to and including a step at rest. From rest, it is slowed to within the limits."""
        tau = self.tau * slowed
        if not self.velocity.any():
            speed, push = (np.abs(np.diff(self.points, order, axis=0)).max() for order in (1, 2))
            tau = max(tau, speed, np.sqrt(push * EFFORT / self.push))
        step = self.course.dt / self.unit / tau
        at = np.minimum(np.arange(int(self.spans / step) + 3) * step, self.spans)
        span = np.minimum(at.astype(int), self.spans - 1)
        own = self.points[span[:, None] + np.arange(3)]
        return (weights(at - span)[:, :1] @ own)[:, 0] * self.cell + self.origin
