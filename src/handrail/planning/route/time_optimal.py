"""Makes a curve as quick as its rows allow, by a primal-dual interior point method.

The cost is the duration plus a little of the squared second differences. Rows read three neighbouring control points
and `tau`, so a Newton step is one banded solve. They are elastic: a gap too narrow for the full room is passed in
its middle.
"""

import numpy as np
from scipy.linalg.lapack import dpbsv

from handrail.arrays import Array
from handrail.planning.route.curve import Curve, differences

STEPS = 2
"""The Newton steps after each look at the constraints."""
TRUST = 1.0
"""The farthest that a control point moves in one of them, in cells."""
STIFFNESS = 3e3
SMOOTHING = 0.1


class TimeOptimalSolver:
    """Improves `curve` in place. It never becomes shorter than `earliest` seconds."""

    def __init__(self, curve: Curve, earliest: float = 0.0) -> None:
        self.curve, self.shortest = curve, max(earliest / curve.unit / curve.spans, 1e-3)
        size = 3 * curve.axes
        row, column = np.nonzero(np.tri(size))
        self._lower, self._band = row * (size + 1) + column, (curve.variables[:, column] * size + row - column).ravel()
        second = differences(curve.axes)[1]
        self._bending = SMOOTHING * second.T @ second
        self._barrier = 0.1
        self._duals: tuple[Array, Array] | None = None

    def improve(self, rounds: int) -> None:
        """Look at the constraints `rounds` more times."""
        curve = self.curve
        for _ in range(rounds):
            values, gradients = curve.rows()
            slack, multipliers = self._duals or (np.maximum(values, 0.2), self._barrier / np.maximum(values, 0.2))
            for _ in range(STEPS):
                centred, stretched = self._barrier / multipliers, values + multipliers / STIFFNESS
                slack = np.maximum(stretched, np.minimum(0.3 * slack, centred))
                stiffness = 1 / (1 / STIFFNESS + slack / multipliers)
                push = stiffness * (centred - stretched)
                step, change = self._newton(gradients, stiffness, multipliers + push)
                share = min(1.0, TRUST / max(np.abs(step).max(), 1e-9))
                moved = (gradients[..., :-1] @ step[curve.variables][..., None])[..., 0] + gradients[..., -1] * change
                multipliers = np.maximum(multipliers + share * (push - stiffness * moved), 0.2 * multipliers)
                values = values + share * moved
                curve.move(share * step.reshape(curve.points.shape), share * change)
                self._barrier = max(self._barrier * (1 - 0.45 * share), 1e-3)
            self._duals = slack, multipliers

    def _newton(self, gradients: Array, stiffness: Array, force: Array) -> tuple[Array, float]:
        """The step of the control points and of `tau`, given each row's stiffness and the force that it exerts."""
        curve = self.curve
        axes, size, variables = curve.axes, curve.points.size, curve.variables
        hessian = (gradients * stiffness[..., None]).transpose(0, 2, 1) @ gradients
        hessian[:, :-1, :-1] += self._bending
        pull = (force[:, None] @ gradients)[:, 0]
        pull[:, :-1] -= curve.points.ravel()[variables] @ self._bending
        lower = hessian.reshape(curve.spans, -1)[:, self._lower]
        band: np.ndarray = np.bincount(self._band, lower.ravel(), size * 3 * axes).reshape(size, -1)
        band[:, 0] += 2e-3
        inner = slice(2 * axes, size - 2 * axes)
        sides = np.array(
            [np.bincount(variables.ravel(), x[:, :-1].ravel(), size)[inner] for x in (pull, hessian[:, -1])]
        )
        solved = dpbsv(band[inner].T, sides.T, lower=1)[1]
        coupling = sides[1] @ solved
        curvature = hessian[:, -1, -1].sum() - coupling[1] + 1e-3 * curve.spans
        change = max(
            (pull[:, -1].sum() - curve.spans - coupling[0]) / curvature, self.shortest - curve.tau, -0.2 * curve.tau
        )
        step = np.zeros(size)
        step[inner] = solved[:, 0] - solved[:, 1] * change
        return step, float(change)
