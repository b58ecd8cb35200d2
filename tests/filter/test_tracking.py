"""Robots that lag, ring and sag, of which the filter is told nothing."""

import json

import numpy as np
import pytest
from guard.toys import gap
from loops import XY, Point, Simulated, towards, unpack_so101

from handrail import Ball, HalfSpace, Limit, Robot, SafetyFilter, Scene, Servo, cli
from handrail.filter.retreat import retreat
from handrail.tasks.arm.geometry import CHANNELS, MJCF, OPEN, pose_over
from handrail.tasks.tracking.episode import episode

mujoco = pytest.importorskip("mujoco")


def past_a_ball(seed, **settings):
    random, robot = np.random.default_rng(seed), Point([-0.8, 0])
    center, radius = (0, random.uniform(-0.1, 0.1)), random.uniform(0.1, 0.25)
    guard = SafetyFilter(Scene([Ball(center, radius)]), XY, 0.1, **settings)
    for _ in range(14):
        robot.follow(guard(towards(robot.position, [0.8, 0], 0.08), robot.position).actions)
    return gap(np.array(robot.trace), center, radius) >= 0, np.linalg.norm(robot.position - [0.8, 0]) < 0.01


def test_a_point_that_lags_passes_a_ball_and_needs_the_allowance_for_that():
    assert [past_a_ball(seed) for seed in range(20)] == [(True, True)] * 20
    assert not all(past_a_ball(seed, tracking="exact")[0] for seed in range(20))


@pytest.mark.parametrize("told", [False, True])
def test_a_chunk_never_ends_too_fast_to_stop_before_a_wall(told):
    for step in (0.05, 0.11, 0.17, 0.3):
        robot, servo = Point([0, 0], 100, 6), Servo(XY, 0.1, 100, 6, substeps=20)
        guard = SafetyFilter(Scene([Limit("x", max=1)]), XY, 0.1, dynamics=servo if told else None)
        for _ in range(20):
            state = np.append(robot.position, robot.velocity) if told else robot.position
            robot.follow(guard(towards(robot.position, [2, 0], step), state).actions)
        assert 0.98 < np.array(robot.trace)[:, 0].max() <= 1


def carried(guard, tilt, speed, calls):
    """The trace of a point under feed-forward control whose soft mode turns from y by up to `tilt`, as an arm's does.

    It goes along y, and stops after so many `calls`. The mode turns only in the last 15 cm.
    """
    position, velocity, command, trace = np.zeros(2), np.zeros(2), np.zeros(2), []
    for call in range(calls + 8):
        step = np.array([0, 1]) * speed * 0.035 * (call < calls)
        for row in guard(command + np.outer(np.arange(1, 5), step), position).actions:
            rate = (row - command) / 0.035
            for _ in range(35):
                angle, command = (
                    tilt * np.clip((position[1] - 0.14 * speed * calls + 0.15) / 0.1, 0, 1),
                    command + rate / 1000,
                )
                modes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
                pulls = [200, 40] * (modes @ (command - position)) + [18, 4.5] * (modes @ (rate - velocity))
                velocity = velocity + modes.T @ pulls / 1000
                position = position + velocity / 1000
            trace.append(position)
    return np.array(trace)


@pytest.mark.parametrize("tilt", [0.3, 0.55])
@pytest.mark.parametrize(("speed", "calls"), [(0.2, 30), (0.4, 15), (0.3, 60), (0.4, 60)])
def test_a_point_with_feed_forward_that_swings_across_the_axes_misses_what_its_stop_would_hit(tilt, speed, calls):
    free = carried(SafetyFilter(Scene([Limit("x", min=-9)]), XY, 0.035), tilt, speed, calls)
    center = free[free[:, 0].argmin()] * [0.7, 1] - [0.05, 0]
    assert gap(free, center, 0.05) < 0 < -center[0] - 0.05, "only the swing reaches the ball"
    trace = carried(SafetyFilter(Scene([Ball(center, 0.05)]), XY, 0.035), tilt, speed, calls)
    assert gap(trace, center, 0.05) >= 0
    assert trace[-1, 1] > 0.9 * free[-1, 1]


def test_an_arm_whose_lag_hid_its_sag_backs_away_from_the_table_that_a_hold_would_reach(monkeypatch):
    retreats = []

    def watched(problem, hold, *others):
        back = retreat(problem, hold, *others)
        retreats.extend([(hold, back)] if back else [])
        return back

    monkeypatch.setattr("handrail.filter.position_search.retreat", watched)
    assert not episode("arm", 591, single=True)["touched"]
    assert retreats
    assert all(back.verdict.passed and back.clearance > hold.clearance for hold, back in retreats)


def test_the_report_gives_the_allowance_and_a_reset_keeps_what_was_learned():
    guard, allowances = SafetyFilter(Scene([Limit("x", max=9)]), XY, 0.1), []
    for _ in range(2):
        guard.reset()
        robot = Point([0, 0], 1600, 80)
        for call in range(30):
            result = guard(towards(robot.position, [2, 1], 0.05, 2), robot.position)
            robot.follow(result.actions)
            allowances += [result.report.allowance] * (call == 0)
            assert not result.report.strayed
    assert allowances[1] < allowances[0] / 2
    assert guard(robot.position, robot.position + 0.1).report.strayed > 0.05


@pytest.mark.parametrize("kind", ["point", "arm"])
@pytest.mark.parametrize("single", [False, True])
def test_episodes_in_mujoco_arrive_or_rest_near_and_touch_nothing(kind, single):
    passing, pressing = (episode(kind, seed, single) for seed in (7000, 7001))
    assert not passing["touched"]
    assert passing["seconds"] is not None
    assert not pressing["touched"]
    assert 0 < pressing["gap"] < 0.02


def test_the_stop_is_safe_whenever_the_policy_is_killed():
    assert not any(episode(kind, seed, False, killed=True)["touched"] for kind in ("point", "arm") for seed in range(8))


def test_the_benchmark_shows_contacts_without_the_filter(tmp_path):
    assert cli.main(["bench", "tracking", "--episodes", "2", "--workers", "1", "--out", str(tmp_path)]) == 0
    contacts = [row["Contacts"] for row in json.loads((tmp_path / "tracking.json").read_text())["rows"]]
    assert (contacts[:3], contacts[-1]) == ([0, 0, 0], 2)


def test_a_soft_so101_that_reaches_below_the_table_rests_above_it(shared, tmp_path):
    folder = unpack_so101(shared, tmp_path)
    model = mujoco.MjModel.from_xml_path(str(folder / "scene.xml"))
    model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = 17.8, -17.8
    model.geom("floor").pos[2] = -0.003
    names = [model.joint(index).name for index in range(6)]
    scene = Scene([HalfSpace([0, 0, -1], 0.003)], Robot.load(folder / "so101_new_calib.urdf"))
    guard, arm, sent = SafetyFilter(scene, names, 0.05), Simulated(model, np.zeros(6), ["floor"]), np.zeros((1, 6))
    for _ in range(16):
        sent = np.vstack([sent, guard(towards(sent[-1], [0.3, 1.0, 0, 0.5, 0, 0], 0.04), arm.joints).actions])
        arm.follow(sent[-8:], 0.05)
    moving = np.flatnonzero((model.geom_bodyid > 3) & (model.geom_contype > 0))
    assert not arm.touching
    assert min(mujoco.mj_geomDistance(model, arm.data, own, *arm.watched, 1, None) for own in moving) < 0.02
    assert np.linalg.norm(np.diff(sent, axis=0), axis=1).max() <= 1.25 * 0.04 + 1e-9


def test_a_panda_picks_a_small_cube_off_a_table_and_puts_it_down_again():
    shape = '<geom class="world" type="box" size="0.015 0.015 0.015"/>'
    cube = f'<body name="cube" pos="0.5 0 0.015"><freejoint/>{shape}</body>'
    table = '<geom name="table" class="world" type="box" pos="0.6 0 -0.05" size="0.4 0.5 0.05"/>'
    model = mujoco.MjModel.from_xml_string(MJCF.read_text().replace("</worldbody>", f"{table}{cube}</worldbody>"))
    model.dof_armature[-6:] = model.dof_damping[-6:] = 0
    empty, command = Robot.load(MJCF), pose_over(np.array([0.5, 0, 0.2]))
    arm, guard = (
        Simulated(model, command, ["table"]),
        SafetyFilter(Scene([HalfSpace([0, 0, -1], 0)], empty), CHANNELS, 0.04),
    )
    arm.data.qpos[8], heights = OPEN, []
    steps = [(0.016, OPEN, empty), (0.016, 0.008, empty)]
    holding = empty.holding("tip", size=[0.03] * 3)
    steps += [(0.15, 0.008, holding), (0.016, 0.008, holding), (0.016, OPEN, holding), (0.15, OPEN, empty)]
    for height, finger, robot in steps:
        guard.scene.robot = robot
        for _ in range(9):
            actions = guard(towards(command, pose_over(np.array([0.5, 0, height]), finger), 0.02), arm.joints).actions
            arm.follow(actions, 0.04)
            command = actions[-1]
        heights.append(arm.data.body("cube").xpos[2] - 0.015)
    assert heights[2] > 0.12
    assert heights[3] < 0.006
    assert abs(heights[5]) < 0.001
    assert arm.touching == {"world", "cube"}
