"""Many constraints and many motions at once give what each gives alone."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch
from oracle import box_distance, least

from handrail import (
    Ball,
    Box,
    Disc,
    Function,
    Grid,
    InputError,
    Limit,
    Planner,
    Problem,
    Scene,
    Space,
    Speed,
    Step,
    check,
    get_method,
)
from handrail.checking import Checker
from handrail.geometry.margins import least_margins
from handrail.planning import batch
from handrail.sampling.noise import Level, Transition
from handrail.tasks.arm.body import robot
from handrail.tasks.maze.scenes import published

KNOTS = np.array([-0.5, 0.31, 0.77, 2.0])


def crowd(random, count):
    """Balls and boxes that stand, drift or follow tracks; and the true clearance at rows of x, y and t."""
    shapes, truths = [], []
    for i in range(count):
        center, size = random.uniform(-3, 3, 2), random.uniform(0.005, 0.05, 2)
        places = center + random.normal(0, 0.5, (4, 2)) * (i % 3 > 0)
        if i % 3 == 1:
            places = center + KNOTS[:, None] * (places[0] - center)
        motion = [{}, {"velocity": (places[3] - center) / 2}, {"track": np.column_stack([KNOTS, places])}][i % 3]
        shapes.append(Ball(center, size[0], **motion) if i % 2 else Box(center, 2 * size, **motion))
        truths.append((places, size, i % 2))

    def clearance(rows):
        rows, found = rows.astype(float), np.inf
        for places, size, is_ball in truths:
            offset = rows[..., :2] - np.stack([np.interp(rows[..., 2], KNOTS, axis) for axis in places.T], -1)
            found = np.minimum(
                found, np.linalg.norm(offset, axis=-1) - size[0] if is_ball else box_distance(offset, size)
            )
        return found

    return shapes, clearance


@pytest.mark.parametrize("seed", range(12))
def test_a_crowd_that_moves_is_checked_as_the_judge_finds(seed):
    random = np.random.default_rng(seed)
    shapes, clearance = crowd(random, 48)
    rows = np.column_stack([random.normal(0, 0.05, (150, 2)).cumsum(0), np.linspace(0, 1, 150)])
    report = check(Scene(shapes), rows, ["x", "y", "t"])
    assert report.clearance == pytest.approx(least(clearance, rows), abs=1e-4)
    named = shapes[int(report.constraint.split()[1]) - 1]
    assert check(Scene([named]), rows, ["x", "y", "t"]).clearance == pytest.approx(report.clearance, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_an_arm_among_many_shapes_has_the_clearance_of_the_nearest(seed):
    random = np.random.default_rng(seed)
    joints = np.tile([0, -0.3, 0, -2, 0, 1.8, 0.8, 0.02], (3 + 13 * seed, 1))
    joints[:, 0] = np.linspace(-2.5, 2.5, len(joints))
    places, arm = random.uniform([-1, -1, 0.2], [1, 1, 1], (40, 3)), robot()
    shapes = [
        Box(place, random.uniform(0, 0.1, 3), random.uniform(-3, 3, 3), margin=0.05 * i / 40)
        for i, place in enumerate(places)
    ]
    alone = [check(Scene([shape], arm), joints).clearance for shape in shapes]
    for chosen in ([*range(40)], np.flatnonzero(np.array(alone) > 0)):
        together = check(Scene([shapes[i] for i in chosen], arm), joints).clearance
        assert together == pytest.approx(min(alone[i] for i in chosen), abs=1e-4 if together > 0 else 5e-3)


def test_a_verdict_that_stops_at_the_proof_is_the_same():
    random = np.random.default_rng(0)
    blocked = np.zeros((10, 10))
    blocked[3, 3] = 1
    others = [Grid(blocked, origin=[-5, -5]), Speed(7), Limit("x", max=2.5), Ball([1, 1], 0.3, 4, margin=0.3)]
    others.append(Function(lambda p: p[..., 1] + 2.5, 1))
    checker = Checker.of(Scene([*crowd(random, 30)[0], *others], Disc(0.05)), ["x", "y"], timed=True)
    motions, times = random.uniform(-3, 3, (300, 1, 2)) + random.normal(0, 0.6, (300, 4, 2)).cumsum(1), np.arange(4) / 3
    motions[7, 2, 0], motions[9, 1] = np.nan, 1e99
    reports = [checker(motion, times, exact=False) for motion in motions]
    assert 40 < sum(map(bool, reports)) < 260
    for motion, report in zip(motions, reports, strict=True):
        exact = checker(motion, times)
        assert report.safe == exact.safe
        assert not report.safe or 0 <= report.clearance <= exact.clearance + 1e-4


@pytest.mark.parametrize("count", [1, 2])
def test_the_nearest_constraints_are_those_that_trying_all_finds(count):
    random = np.random.default_rng(count)
    shapes, clearance = crowd(random, 300)
    rows, problem = (
        random.uniform([-3, -3, 0], [3, 3, 0.2], (500, 3)),
        Problem(Scene(shapes), Space(["x", "y"], dt=0.1)),
    )
    places, times, binding = rows[:, :2], rows[:, 2], problem.binding
    margins, sources, gradients = least_margins(binding.world, binding.rules, places, times, count)
    np.testing.assert_allclose(margins[:, 0], clearance(rows), atol=1e-9)
    every, slopes = problem.linearize(places, times)
    np.testing.assert_allclose(margins, np.sort(every)[:, :count], atol=1e-12)
    np.testing.assert_allclose(gradients, slopes[np.arange(len(rows))[:, None], sources], atol=1e-9)


@pytest.mark.parametrize("radius", [0.01, 0.2])
def test_a_chunk_is_bent_through_a_crowd(radius):
    centers = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    scene = Scene([Ball([0, 0.001], radius), *(Ball(center, 0.005) for center in centers)])
    line = torch.tensor(np.linspace([-1.1, 0], [1.1, 0], 80))[None]
    bent = get_method("path").finish(line, Problem(scene, Space(["x", "y"])))
    assert check(scene, bent[0]).safe
    assert (bent - line).abs().max() < 2 * radius + 0.2


@pytest.mark.parametrize("name", ["ros", "truncate", "cg", "apf"])
def test_a_step_in_blocks_is_the_whole_step(name, monkeypatch):
    random = torch.Generator().manual_seed(0)
    scene = Scene([Ball(center, 0.1) for center in torch.randn(30, 2, generator=random)])
    problem = Problem(scene, Space(["x", "y"], actions="delta", current=torch.randn(7, 2, generator=random)))
    before, after = 0.2 * torch.randn(2, 7, 16, 2, generator=random, dtype=torch.float64)
    step = Step(before, after, after, Transition(Level.flow(0.5), Level.flow(0.4)), 3, 9)
    whole = get_method(name).step(step, problem)
    monkeypatch.setattr("handrail.problem.BLOCK", 1000)
    assert not torch.equal(whole, after)
    torch.testing.assert_close(get_method(name).step(step, problem), whole, atol=1e-6, rtol=1e-6)


def maze_scenes():
    """Open, with its short way closed, sealed, and with its start inside a ball."""
    ends = {"start": [0.8, 0.8], "goal": [2.8, 5.8], "task": "maze-large"}
    blocks = Ball([2.8, 4.8], 0.2), Box([2.8, 4.8], [1, 1]), Ball([0.8, 0.8], 0.1)
    return [Scene.from_dict(published(walls=True)), *(Scene([block], **ends) for block in blocks)]


def test_plan_all_solves_what_plan_solves():
    scenes = maze_scenes() * 2
    plans = Planner().plan_all(scenes, seed=3)
    assert [plan.status for plan in plans] == ["safe", "safe", "refused", "refused"] * 2
    for scene, plan in zip(scenes, plans, strict=True):
        if plan.safe:
            assert check(scene, plan.trajectory).safe
            assert plan.trajectory.select("x", "y")[-1].tolist() == pytest.approx(scene.goal, abs=0.01)
    assert Planner().plan_all([]) == []
    assert [plan.status for plan in Planner(method="none", steps=2).plan_all(scenes[:1] * 2)] == ["unsafe"] * 2
    with pytest.raises(InputError, match="list of scenes"):
        Planner().plan_all(scenes[0])


def test_a_pool_changes_no_plan(monkeypatch):
    monkeypatch.setattr(batch, "BLOCK", 2)
    planner, scenes = Planner(), maze_scenes()[:2] * 3
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for pooled, alone in zip(planner.plan_all(scenes, 1, pool), planner.plan_all(scenes, 1), strict=True):
            torch.testing.assert_close(pooled.trajectory.rows, alone.trajectory.rows, atol=1e-6, rtol=0)
        with pytest.raises(InputError, match="pickled"):
            planner.plan_all([Scene([Function(lambda p: p[..., 0], 1)], task="maze-large")], pool=pool)
