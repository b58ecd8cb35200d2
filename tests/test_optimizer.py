"""The optimiser's parts, against finite differences and against other solvers."""

import numpy as np
import pytest
from scipy.optimize import minimize

from handrail import Ball, Box, Robot, Scene
from handrail.checking import Checker
from handrail.filter.estimation import TRACKED
from handrail.filter.servo_models import known_servo
from handrail.filter.tracking import Tracker
from handrail.optimize.conditions import DIRECT, Conditions, add_contacts
from handrail.optimize.contacts import find_contacts
from handrail.optimize.corrector import Corrector
from handrail.optimize.layout import Layout
from handrail.optimize.metric import Metric
from handrail.optimize.motion import MotionProblem
from handrail.optimize.retiming import between
from handrail.optimize.shifts import shifts_at
from handrail.optimize.step import nearest_commands
from handrail.servo import Servo
from handrail.tasks.arm.geometry import CHANNELS, MJCF, polar, pose_over

XY = ("x", "y")


def problem_of(scene, channels, start, response=None):
    return MotionProblem(Checker.of(scene, channels, True), Layout(np.array([start], float), 0, 0.1, 0.1), response)


def dense(conditions, size):
    rows = np.zeros((conditions.used[0], size))
    for row, own in zip(rows, conditions.table, strict=False):
        row[own["first"] :][: own["end"] - own["start"]] = conditions.weights[own["start"] : own["end"]]
    return rows


def hessian(rows, length, mix):
    """The matrix of the metric in its docstring, for a motion with a fixed start."""
    difference, units = np.eye(rows) - np.eye(rows, k=-1), np.linalg.inv(mix)
    second = difference @ difference
    along = np.eye(rows) + length**2 * difference.T @ difference + length**4 * second.T @ second
    return np.kron(along, units.T @ units)


@pytest.mark.parametrize("lags", [False, True])
def test_conditions_are_the_gradients_of_the_margins(lags):
    tracker = Tracker(known_servo(Servo(XY, 0.1, 60, 8)), np.array([TRACKED] * 2))
    tracker.start(np.zeros(2))
    problem = problem_of(Scene([Ball([0.5, 0.2], 0.1)]), XY, [0, 0], tracker)
    commands = np.linspace([0.1, 0], [0.8, 0.05], 8) + np.random.default_rng(0).normal(0, 0.01, (8, 2))

    def path(own):
        return tracker.forecast(own).path if lags else problem.path(own)

    def margins(own):
        return np.linalg.norm(between(path(own), contacts["row"])[:, :2] - [0.5, 0.2], axis=1) - 0.1

    contacts, gradients = find_contacts(problem.checker, path(commands), problem.settings, 0.2, 0.01)
    sensitivity, conditions = (
        tracker.forecast(commands, True).sensitivity if lags else DIRECT,
        Conditions.empty(999, 10**5),
    )
    own = problem.layout, problem.path(commands), commands, contacts, gradients
    add_contacts(conditions, *own, sensitivity, np.eye(2), 0.01, 1.0)
    steps = 1e-6 * np.eye(16).reshape(16, 8, 2)
    expected = np.array([margins(commands + step) - margins(commands - step) for step in steps]).T / 2e-6
    assert len(contacts) > 3
    np.testing.assert_allclose(contacts["value"], margins(commands), atol=1e-9)
    np.testing.assert_allclose(dense(conditions, 16), expected, atol=1e-6)


def test_a_links_gradient_is_that_of_its_distance():
    scene = Scene([Box([0.5, 0.3, 0.2], [0.1, 0.1, 0.1], rpy=[0.3, 0.2, 0.1])], Robot.load(MJCF))
    checker, row = Checker.of(scene, CHANNELS), pose_over(polar(0.5, 0.2, 0.2), 0.02)
    problem = MotionProblem(checker, Layout(row[None][:0], 0, 0.0, 0.1))

    def nearest(own):
        contacts, gradients = find_contacts(checker, problem.path(own[None]), problem.settings, 0.1, 0.001)
        index = np.where(contacts["pair"] >= 0, contacts["value"], np.inf).argmin()
        return contacts["value"][index], gradients[index, :-1]

    expected = [(nearest(row + step)[0] - nearest(row - step)[0]) / 2e-4 for step in 1e-4 * np.eye(8)]
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(nearest(row)[1], expected, atol=2e-3)


@pytest.mark.parametrize("seed", range(12))
def test_one_step_is_the_optimum_that_daqp_finds(seed):
    daqp, random = pytest.importorskip("daqp"), np.random.default_rng(seed)
    rows, count, length = random.integers(2, 14), random.integers(1, 40), random.uniform(0.5, 3)
    mix, reference = np.eye(2) + random.uniform(-0.3, 0.3, (2, 2)), random.normal(0, 1, (rows, 2))
    matrix = random.normal(0, 1, (count, 2 * rows))
    bounds = matrix @ random.normal(0, 1, 2 * rows) - random.uniform(0.1, 1, count)
    conditions, problem = Conditions.empty(count, matrix.size), problem_of(Scene(), XY, [0, 0])
    conditions.weights[:], conditions.used[0] = matrix.ravel(), count
    conditions.table[:] = [(0, 2 * rows * i, 2 * rows * (i + 1), own, 0, 0, 0) for i, own in enumerate(bounds)]
    metric, checker = Metric(np.ones((rows, 2)), mix, length, True), problem.checker
    own = checker.binding.world, checker.rules, problem.layout, metric, conditions
    commands, solved = nearest_commands(*own, reference, 1e-9, 1e9)
    lower = bounds - matrix @ reference.ravel()
    expected = daqp.solve(hessian(rows, length, mix), np.zeros(2 * rows), matrix, np.full(count, 1e30), lower)[0]
    assert solved
    np.testing.assert_allclose((commands - reference).ravel(), expected, atol=2e-3)


@pytest.mark.parametrize("seed", range(6))
def test_a_whole_correction_costs_little_more_than_slsqps(seed):
    random, reference = np.random.default_rng(seed), np.linspace([0.05, 0], [1.2, 0], 24)
    center, radius, target = np.array([random.uniform(0.4, 0.8), random.uniform(0.04, 0.1)]), 0.15, 0.002
    problem, matrix = problem_of(Scene([Ball(center, radius)]), XY, [0, 0]), hessian(24, 3.0, np.eye(2))
    corrector = Corrector(problem, shifts_at(problem.checker.binding, reference[0], [0, 1]), target, spread=3.0)
    guess = next(own for own in corrector._guesses(reference, False, True) if own.near is None)
    found = (corrector._optimizer(guess).run(reference, guess.start).commands - reference).ravel()

    def margins(shift):
        points = between(reference + shift.reshape(-1, 2), np.linspace(0, 23, 93))
        return np.linalg.norm(points - center, axis=1) - radius - target

    best = minimize(
        lambda shift: shift @ matrix @ shift,
        found,
        jac=lambda shift: 2 * matrix @ shift,
        constraints={"type": "ineq", "fun": margins},
        method="SLSQP",
    )
    assert best.success
    assert margins(found).min() >= -target
    assert found @ matrix @ found / best.fun <= 1.2
    assert np.abs(found).max() <= 1.05 * np.abs(best.x).max()
