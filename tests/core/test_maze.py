import gymnasium
import numpy as np
import pytest
import torch

from handrail import Planner, Scene
from handrail.registry import get_task
from handrail.tasks.maze.ball import Ball, published_tracker
from handrail.tasks.maze.layouts import LAYOUTS, Layout
from handrail.tasks.maze.scenes import published, random_scene, route_length
from handrail.tasks.maze.simulator import Simulator


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_simulator_is_pointmaze_in_d4rl_s_frame(name):
    layout = LAYOUTS[name]
    ours, copy = Simulator(layout), Simulator(Layout(layout.floor, 1))
    theirs = gymnasium.make(layout.environment).unwrapped
    assert (np.array(theirs.maze.maze_map, dtype=object) == 1).tolist() == layout.floor.blocked.tolist()
    theirs.reset(seed=0)
    height, width = layout.floor.blocked.shape
    theirs.point_env.set_state(theirs.maze.cell_rowcol_to_xy(np.array([1, 1])), np.zeros(2))
    ours.reset((0.8, 0.8, 0, 0))
    copy.reset((0.8, 0.8, 0, 0))
    gaps = []
    for ax, ay in np.random.default_rng(0).uniform(-1.5, 1.5, (10, 2)).repeat(40, 0):
        x, y, vx, vy = theirs.step(np.array([ay, -ax]))[0]["observation"]
        state = ours.step(ax, ay)
        assert state == pytest.approx((height / 2 - 0.7 - y, x + width / 2 - 0.7, -vy, vx), abs=1e-9)
        gaps.append(np.abs(np.subtract(copy.step(ax, ay), state)).max())
    assert max(gaps[:10]) < 1e-9


def test_the_walls_are_where_mujoco_finds_contact():
    task = get_task("maze-large")
    places = np.random.default_rng(0).uniform((0.2, 0.2), (7.4, 10.4), (1500, 2))
    touching = []
    for place in places:
        task.simulator.reset((*place, 0, 0))
        task.simulator.step(0, 0)
        touching.append(task.simulator.touching)
    assert (task.walls()[0].distance(torch.from_numpy(places)) < 0.1).tolist() == touching


def test_the_ball_s_equations_are_mujoco_s_up_to_the_speed_limit():
    simulator, state = get_task("maze-large").simulator, (2.8, 0.8, 0.1, 4.0)
    actions = np.random.default_rng(0).uniform((-0.2, 0), (0.2, 1.5), (60, 2))
    simulator.reset(state)
    expected = [simulator.step(*action) for action in actions]
    rolled = Ball().rollout(torch.tensor(state, dtype=torch.float64), torch.from_numpy(actions)[None])[0]
    np.testing.assert_allclose(rolled, expected, atol=1e-9)
    assert rolled[:, 3].max() > 5


def test_the_score_is_d4rl_s():
    scene = Scene.from_dict(published(walls=True))
    episode = scene.setting.execute(scene, Planner().plan(scene).trajectory)
    near = np.linalg.norm(episode.trajectory.select("x", "y")[1:] - scene.goal, axis=1) <= 0.5
    assert len(near) == 800
    assert episode.score == pytest.approx((int(near.sum()) - 6.7) / (273.99 - 6.7))


@pytest.mark.parametrize(
    ("model", "sampler"), [("maze-large", "ddpm"), ("maze-large", "ddim"), ("maze-large-flow", None)]
)
def test_the_bundled_models_know_the_maze(model, sampler):
    scene = Scene.from_dict(published())
    plans = Planner(model, "none", 32, sampler).sample([scene] * 6)
    inside = [scene.setting.walls()[0].distance(plan.trajectory.select("x", "y")) < 0 for plan in plans]
    assert torch.stack(inside).double().mean() < 0.03
    assert np.mean([scene.setting.execute(scene, plan.trajectory, published_tracker).score for plan in plans]) > 1.4


def test_random_scenes_are_of_their_kind():
    scenes = [random_scene(5, index) for index in range(10)]
    assert [route_length(scene) <= 12.5 for scene in scenes] == [True] * 9 + [False]
    assert all(route_length(scene) > route_length({**scene, "constraint": []}) for scene in scenes[6:])
