import numpy as np
import pytest

from handrail import Ball, Box, Planner, Replanner, Scene, check
from handrail.bench.moving import episode

PLANNER = Planner()
METHODS = pytest.mark.parametrize("method", ["path", "route"])


def underway(replanner):
    """A scene, and the state and time at which the ball is fast along a corridor."""
    scene, state = Scene(start=[2.8, 0.8], goal=[2.8, 6.0], task="maze-large"), [2.8, 0.8, 0, 0]
    for step in range(2):
        command = replanner.update(scene, state, 0.2 * step)
        assert command.report.safe
        assert not command.stopping
        assert command.trajectory.select("vx", "vy")[-1].abs().max() < 1e-9
        state = command.trajectory.select("x", "y", "vx", "vy")[20].tolist()
    assert state[3] > 3
    return scene, state, 0.4


@METHODS
def test_a_new_obstacle_is_passed_from_the_current_state_without_a_new_sample(method):
    replanner = Replanner(Planner(method=method))
    scene, state, now = underway(replanner)
    replanner.planner.watch = lambda samples: pytest.fail("the last plan should have served")
    scene.constraints.append(Ball([2.75, 4.6], 0.1))
    for step in range(24):
        command = replanner.update(scene, state, now + 0.2 * step)
        rows = command.trajectory.select("x", "y", "vx", "vy")
        assert rows[0].tolist() == pytest.approx(state)
        assert check(scene, command.trajectory).safe
        state = rows[min(20, len(rows) - 1)].tolist()
    assert state == pytest.approx([2.8, 6.0, 0, 0], abs=1e-6)


@pytest.mark.parametrize("cause", ["door", "late"])
def test_it_stops_when_replanning_fails_or_is_late(cause):
    replanner = Replanner(PLANNER)
    scene, state, now = underway(replanner)
    if cause == "late":
        replanner.deadline = 0.0
    else:
        scene.constraints.append(Box([2.8, 4.8], [1, 1], name="door"))
    command = replanner.update(scene, state, now)
    assert command.stopping
    assert cause in command.reason
    assert check(scene, command.trajectory).safe
    assert np.abs(command.trajectory.select("vx", "vy")[-1].numpy()).max() < 1e-9


def test_a_stop_that_cannot_be_safe_says_so():
    replanner = Replanner(PLANNER)
    scene, state, now = underway(replanner)
    scene.constraints.append(Box([2.8, state[1] + 0.3], [3, 0.1]))
    command = replanner.update(scene, state, now)
    assert command.stopping
    assert not command.report.safe


@METHODS
@pytest.mark.parametrize("seed", [901, 902])
def test_an_episode_among_moving_obstacles(seed, method):
    result = episode(None, seed, replan=True, method=method)
    assert result["arrived"]
    assert not result["hit"]


def test_a_stop_is_checked_until_the_next_update():
    scene = Scene([Box([0.8, 1.3], [3, 0.4], velocity=[0, -2])], start=[0.8, 0.8], goal=[2.8, 5.8], task="maze-large")
    command = Replanner(PLANNER).update(scene, [0.8, 0.8, 0, 0], 0)
    assert command.trajectory.times[-1] >= 0.2
    assert not command.report.safe


@pytest.mark.parametrize("speed", [5.2, 6.0])
@pytest.mark.parametrize("deadline", [None, 0.0])
def test_from_above_the_top_speed_it_still_comes_to_rest(speed, deadline):
    scene = Scene(start=[0.8, 1.1], goal=[0.8, 3.8], task="maze-large")
    command = Replanner(PLANNER, deadline=deadline).update(scene, [0.8, 1.1, 0, speed], 0)
    assert (command.report.safe, command.stopping) == (True, deadline is not None)
    simulator = scene.setting.simulator
    simulator.reset([0.8, 1.1, 0, speed])
    *_, last = (simulator.step(*action) for action in command.trajectory.select("ax", "ay")[:-1].tolist())
    assert np.abs(last[2:]).max() < 1e-3
