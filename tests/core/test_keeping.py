"""The default method keeps what a model has learned, and its plans obey the user's dynamics."""

import dataclasses

import numpy as np
import pytest
import torch
from guard.toys import gap

from handrail import Ball, Box, Dynamics, Model, Planner, Scene
from handrail.bench.style import episode
from handrail.models.model import Config
from handrail.tasks.gates.course import GOAL, KINDS, START

ROWS, DT = 48, 0.1


def test_a_safe_sample_comes_back_unchanged_and_the_report_says_how_far_any_other_is():
    scene = Scene(start=START, goal=GOAL)
    plan, sample = Planner("gates").plan(scene, 3), Planner("gates", "none", 16).plan(scene, 3).trajectory.rows
    np.testing.assert_allclose(plan.trajectory.rows, sample, atol=1e-6)
    assert (plan.report.source, plan.report.deviation, plan.candidates) == ("sample", 0, 1)
    scene.constraints.append(Ball(sample[70].numpy(), 0.05))
    plan = Planner("gates").plan(scene, 3)
    assert plan.safe
    assert plan.report.source != "sample"
    assert plan.report.deviation >= 0.05


@pytest.mark.parametrize("front", ["Planner", "guard"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_drone_keeps_its_gate_its_pace_and_its_loop(front, kind):
    assert [episode("gates", front, "path", True, kind, seed)["done"] for seed in range(500, 504)] == [True] * 4


@pytest.mark.parametrize("front", ["Planner", "guard"])
def test_that_takes_the_method(front):
    assert not all(episode("gates", front, "none", True, "shut", seed)["done"] for seed in range(500, 510))


def test_with_every_gate_shut_it_refuses_and_does_not_fly_over_them():
    plan = Planner("gates").plan(Scene([Box([1.2, 0, 1], [0.05, 2.4, 0.8], name="wall")], start=START, goal=GOAL))
    assert (plan.status, plan.report.constraint) == ("refused", "wall")
    assert "where the model goes" in plan.report.reason


class Unicycle(Dynamics):
    actions, states, dt = ("speed", "turn"), ("x", "y", "heading"), DT
    action_limits = torch.tensor([0.0, -2.0]), torch.tensor([1.5, 2.0])

    def rollout(self, state, actions):
        heading = state[2] + DT * actions[..., 1].cumsum(1)
        steps = DT * actions[..., :1] * torch.stack([heading.cos(), heading.sin()], -1)
        return torch.cat([state[:2] + steps.cumsum(1), heading[..., None]], -1)


class Cruising(Model):
    """Drives straight from its start to its goal."""

    def __init__(self):
        network, channels = (
            {"type": "mlp", "horizon": ROWS, "width": 4, "blocks": 1},
            ["speed", "turn", *Unicycle.states],
        )
        config = Config(network, channels, [-3.0] * 5, [3.0] * 5, ROWS, DT)
        super().__init__(dataclasses.replace(config, pinned_rows=[0, ROWS - 1], pinned_channels=["x", "y"]))

    def forward(self, sample, time):
        rows = torch.lerp(sample[:, :1], sample[:, -1:], torch.linspace(0, 1, ROWS)[:, None])
        way = sample[:, -1:, 2:4] - sample[:, :1, 2:4]
        rows[..., 0], rows[..., 1] = way.norm(dim=-1) / DT / (ROWS - 1), 0
        rows[..., 4] = torch.atan2(way[..., 1], way[..., 0]) / 3
        return rows


@pytest.mark.parametrize("seed", range(6))
def test_a_unicycle_that_is_driven_by_the_plans_actions_does_what_was_checked(seed):
    random = np.random.default_rng(seed)
    center, radius = (random.uniform(-0.8, 0.8), random.uniform(-0.05, 0.05)), random.uniform(0.1, 0.2)
    scene, gaps = Scene([Ball(center, radius)], start=[-2, 0], goal=[2, 0]), []
    for dynamics in (None, Unicycle()):
        plan = Planner(Cruising(), dynamics=dynamics).plan(scene)
        assert plan.safe
        driven = [plan.trajectory.select(*Unicycle.states)[0].numpy()]
        for speed, turn in plan.trajectory.select("speed", "turn")[:-1].tolist():
            heading = driven[-1][2] + DT * turn
            driven.append(driven[-1] + DT * np.array([speed * np.cos(heading), speed * np.sin(heading), turn]))
        gaps.append(gap(np.array(driven), center, radius))
    np.testing.assert_allclose(driven, plan.trajectory.select(*Unicycle.states), atol=1e-9)
    assert driven[-1][:2] == pytest.approx(scene.goal, abs=0.02)
    assert gaps[0] < 0 < gaps[1]
