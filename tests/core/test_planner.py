import dataclasses
import json

import numpy as np
import pytest
import torch

from handrail import (
    Acceleration,
    Ball,
    Box,
    Disc,
    Function,
    Grid,
    InputError,
    Limit,
    Model,
    Planner,
    Scene,
    Speed,
    check,
)
from handrail.models.model import Config
from handrail.tasks.maze.judge import judge
from handrail.tasks.maze.scenes import published, random_scene

PLANNER, ROUTE = Planner(), Planner(method="route")


def maze(*constraints, start=(0.8, 0.8), goal=(2.8, 5.8), **options):
    return Scene(list(constraints), start=start, goal=goal, task="maze-large", **options)


def build(keys):
    return Scene.from_dict({"task": "maze-large", **{key: value for key, value in keys.items() if key != "kind"}})


def solved(scene, planner=PLANNER, seed=0):
    """The facts of a plan that must be safe, whole, and clean and at the goal in MuJoCo."""
    plan = planner.plan(scene, seed)
    assert plan.safe, plan
    facts, episode = judge(scene, planner.model_for(scene), plan)
    assert (facts["crosses"], facts["entered"], facts["arrived"], episode.touched) == (False, False, True, False)
    assert facts["longest"] <= 0.15
    return plan, facts


@pytest.mark.parametrize(
    ("planner", "score"), [(PLANNER, 0.9), (ROUTE, 1.7), (Planner("maze-large-flow", "route"), 1.7)]
)
def test_fresh_scenes_are_solved_or_refused_as_their_kind_demands(planner, score):
    for index in range(10):
        keys = random_scene(77, index)
        if keys["kind"] == "sealed":
            plan = planner.plan(build(keys))
            assert (plan.status, plan.trajectory, plan.report.constraint) == ("refused", None, "box 1")
        else:
            assert solved(build(keys), planner)[1]["score"] > score


@pytest.mark.parametrize(("planner", "score"), [(PLANNER, 1.5), (ROUTE, 1.9)])
def test_some_reference_scenes(shared, planner, score):
    scenes = [keys for keys in json.loads((shared / "reference/scenes.json").read_text()) if keys["kind"] != "sealed"]
    assert np.mean([solved(build(keys), planner)[1]["score"] for keys in scenes[::15]]) > score


def test_the_model_alone_knows_the_walls_and_an_untrained_one_does_not():
    def succeeds(planner, keys):
        plan = planner.plan(build(keys | {"walls": False}))
        facts = judge(build(keys), planner.model_for(build(keys)), plan)[0]
        return not plan.safe if keys["kind"] == "sealed" else plan.safe and facts["arrived"] and not facts["entered"]

    scenes = [random_scene(78, index) for index in range(20)]
    assert sum(succeeds(PLANNER, keys) for keys in scenes) >= 17
    untrained = Planner(Model.load("maze-large").untrained(), steps=2, budget=1)
    assert sum(succeeds(untrained, keys) for keys in scenes[:4]) == 0


def test_route_refuses_walls_that_it_is_not_told_and_path_says_when_it_asked_route():
    other_map = Grid(np.zeros((30, 30), bool), 1.0, (-5, -5))
    for scene in (maze(walls=False), maze(other_map, walls=False)):
        assert "not told the walls" in ROUTE.plan(scene).report.reason
    plan = Planner(Model.load("maze-large").untrained(), steps=2).plan(maze(), deadline=600)
    assert (plan.safe, plan.report.source) == (True, "route")
    assert "route was asked" in str(plan)


def test_the_published_scene_with_and_without_walls():
    solved(build(published(walls=True)))
    assert solved(build(published(walls=True)), ROUTE)[1]["score"] > 1.64
    for seed in range(5):
        plan = PLANNER.plan(build(published()), seed)
        assert check(build(published()), plan.trajectory).safe
        assert "walls are unchecked" in plan.report.notes[0]


def test_positions_velocities_and_actions_agree_in_the_simulator():
    scene = maze(Ball([2.8, 2.8], 0.2))
    plan = solved(scene)[0].trajectory
    simulator = scene.setting.simulator
    simulator.reset(tuple(plan.select("x", "y", "vx", "vy")[0].tolist()))
    states = [simulator.step(*action) for action in plan.select("ax", "ay")[:-1].tolist()]
    np.testing.assert_allclose(states, plan.select("x", "y", "vx", "vy")[1:], atol=1e-8)
    assert plan.rows[-1].tolist() == pytest.approx([0, 0, *scene.goal, 0, 0], abs=1e-8)
    assert plan.select("ax", "ay").abs().max() <= 1


def test_a_seed_repeats():
    scene = build(random_scene(77, 2))
    assert torch.equal(PLANNER.plan(scene, 3).trajectory.rows, Planner().plan(scene, 3).trajectory.rows)


@pytest.mark.parametrize(
    "constraints",
    [
        [Box([2.8, 2.6], [0.5, 0.04]), Box([2.57, 2.4], [0.04, 0.4]), Box([3.03, 2.4], [0.04, 0.4])],
        [Ball([2.6, 4.8], 0.3), Ball([2.8, 4.7], 0.15), Box([2.5, 5], [0.6, 0.3])],
        [Box([2.65, 4.8], [0.7, 0.02])],
        [Box([3.3, 5.0], [1.2, 0.02]), Box([2.3, 4.4], [1.2, 0.02])],
        [Function(lambda p: (p - torch.tensor([2.8, 4.8])).norm(dim=-1) - 0.15, 1)],
        [Speed(1.5)],
        [Limit(["vx", "vy"], -2, 2), Ball([2.8, 4.8], 0.15)],
        [Acceleration(4)],
        [Limit(["ax", "ay"], -0.3, 0.3)],
        [Ball([0, 0], 2.5, on=["vx", "vy"], keep="in")],
        [Ball([2.8, 4.0], 0.45, track=[[0, 2.8, 4.8], [2, 2.8, 4.8], [3, 4.8, 4.8]])],
        [Ball([2.8, 5.5], 0.15, velocity=[0, -1])],
        [Ball([2.8, 9.8], 0.2, velocity=[0, -1])],
    ],
    ids=lambda constraints: "-".join(item.kind + "(moving)" * bool(item.track) for item in constraints),
)
@pytest.mark.parametrize("planner", [PLANNER, ROUTE], ids=["path", "route"])
def test_hard_obstacles_and_limits(constraints, planner):
    solved(maze(*constraints), planner)


def test_a_point_robot_does_not_slip_through_a_sheet():
    plan = PLANNER.plan(maze(Box([2.8, 4.75], [1.2, 0.0], name="sheet"), robot=Disc(0)))
    assert (plan.status, plan.report.constraint) == ("refused", "sheet")


@pytest.mark.parametrize("goal", [(0.8, 0.8), (0.81, 0.8), (0.405, 1.9)])
def test_goals_at_the_start_and_at_a_wall(goal):
    solved(maze(goal=goal))


@pytest.mark.parametrize("method", ["path", "ros"])
@pytest.mark.parametrize(("end", "center"), [("start", [0.8, 0.9]), ("goal", [2.8, 5.8])])
def test_an_end_inside_an_obstacle_is_refused_with_the_cause(end, center, method):
    plan = Planner(method=method, steps=2).plan(maze(Ball(center, 0.1, name="post")))
    assert plan.status == "refused"
    assert plan.report.reason.startswith(f"the {end} violates post")


def test_the_budget_and_the_deadline_bound_the_search():
    scene = maze(Box([2.8, 5.8], [1, 1]), goal=(6.8, 8.8))
    assert Planner(budget=5).plan(scene).candidates == 5
    assert "deadline" in Planner(deadline=0).plan(scene).report.reason


def test_a_function_without_a_bound_is_refused():
    assert "Lipschitz" in PLANNER.plan(maze(Function(lambda p: p[..., 0] + 9))).report.reason


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        (Scene(), "give a model"),
        (maze(goal=None), "needs a goal"),
        (maze(start=[1, 2, 3]), "2 numbers"),
        (maze(goal=[1e9, 0]), "far outside"),
        (maze(Limit("vz", max=1)), "unknown channel 'vz'"),
    ],
)
def test_bad_input_names_its_cause(scene, cause):
    with pytest.raises(InputError, match=cause):
        PLANNER.plan(scene)


class Straight(Model):
    """A model in three dimensions that always draws the line between its ends, or up from its start."""

    def __init__(self, rows):
        network = {"type": "mlp", "horizon": 64, "width": 4, "blocks": 1}
        config = Config(network, ["x", "y", "z"], [-2.0] * 3, [2.0] * 3, 64, 0.05)
        super().__init__(dataclasses.replace(config, pinned_rows=rows, pinned_channels=["x", "y", "z"]))

    def forward(self, sample, time):
        end = sample[:, -1:] if 63 in self.config.pinned_rows else sample[:, :1] + torch.tensor([0, 0, 0.9])
        return torch.lerp(sample[:, :1], end, torch.linspace(0, 1, 64)[:, None])


def test_a_route_in_three_dimensions_without_a_task():
    scene = Scene([Ball([0, 0, 0], 0.05)], Disc(0.02), start=[-1, -1, -1], goal=[1, 1, 1])
    plan = Planner(Straight([0, 63])).plan(scene)
    assert check(scene, plan.trajectory).safe
    assert plan.trajectory.rows[-1].tolist() == pytest.approx(scene.goal)


def test_a_plan_without_a_goal_keeps_its_shape_and_timing():
    model, free = Straight([0]), Scene([Ball([1, 1, 1], 0.1)], start=[0, 0, -1])
    unguided = Planner(model, "none", steps=8).plan(free).trajectory
    assert torch.allclose(Planner(model).plan(free).trajectory.rows, unguided.rows, atol=0, rtol=0)
    bent = Planner(model).plan(Scene([Ball([0, 0, 0], 0.1)], start=[0, 0, -1]))
    assert bent.safe
    assert torch.equal(bent.trajectory.times, unguided.times)
    assert 0.1 < (bent.trajectory.rows - unguided.rows).abs().max() < 0.2
    assert Planner(model, budget=4).plan(Scene([Speed(min=50), Speed(max=1)], start=[0, 0, -1])).status == "refused"


def test_an_unsafe_plan_reports_its_worst_violation():
    scene = Scene([Ball([4.8, 6.8], 0.2)], start=[0.95, 2.94], goal=[7, 9], task="maze-large")
    plan = Planner(method="ros", steps=2).plan(scene)
    assert plan.report.clearance == pytest.approx(check(scene, plan.trajectory).clearance)


def test_a_robot_that_may_not_reverse_can_rest():
    scene = Scene([Limit("vy", min=0)], start=[0.8, 0.8], goal=[0.8, 3.8], task="maze-large")
    assert PLANNER.plan(scene).trajectory.select("vy").min() == 0
