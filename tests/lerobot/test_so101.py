"""LeRobot's scripts and robot classes, over a bus that drives MuJoCo. `routes.py` is the long version."""

from unittest import mock

import numpy as np
import pytest
import torch
from arms import NAMES, write_arm, write_calibration
from feetech import TICK, Port

import handrail
from handrail.hosts.robot import Clock
from handrail.tasks.so101.simulator import TABLE, TABLE_TOP, Simulator

START = np.array([15.0, 0, 5, 45, 0, 40])
BOX = {"box": ([0.2, -0.2, 0.03], [0.06, 0.06, 0.06])}
NO_RETURN = ["--return_to_initial_position=false"]


@pytest.fixture(scope="module")
def routes():
    import routes

    return routes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_arm(folder := tmp_path_factory.mktemp("routes"))
    return folder


@pytest.mark.parametrize(
    ("route", "name", "more"),
    [
        ("rollout", "act", ["--robot.max_relative_target=6.0"]),  # and the return to the start
        ("rollout", "diffusion", NO_RETURN),
        ("rtc", "smolvla", NO_RETURN),
        ("async", "act", []),
        ("replay", None, []),
    ],
)
def test_every_command_of_a_script_is_checked(routes, folder, route, name, more):
    policy = name and routes.saved(folder, name, spread=1.0)
    run = routes.Run(folder, folder / "arm.urdf", START, BOX)(route, policy, 1.5, more=more)
    assert run.goals and not run.unchecked and not run.simulator.touched
    assert any(report.outcome != "passed" for report in run.reports) and run.asked != run.sent


def test_without_the_guard_the_same_script_collides(routes, folder):
    assert routes.Run(folder, folder / "arm.urdf", START, BOX)("replay", None, 1.5, guarded=False).simulator.touched


def test_with_nothing_near_the_servos_get_the_same_commands(routes, folder):
    runs = [routes.Run(folder, folder / "arm.urdf", START, {TABLE: ([0, 0, -1], TABLE_TOP[1])}) for _ in range(2)]
    assert np.array_equal(runs[0]("replay", None, 0.7).goals, runs[1]("replay", None, 0.7, guarded=False).goals)
    assert len(runs[0].goals) == 21


class Bench:
    """Robots on a clock of their own."""

    def __init__(self, folder, routes, starts):
        self.time, self.clock = 0.0, Clock(lambda: self.time, self.sleep)
        self.ports = {
            name: Port(Simulator(folder / "arm.urdf", routes.radians(np.array(start, float)), {}), clock=self.clock.now)
            for name, start in starts.items()
        }
        self.serial = mock.patch("serial.Serial", lambda port, **_: self.ports[port])

    def sleep(self, seconds):
        self.time += seconds

    def connect(self, robot):
        with self.serial:
            robot.connect()
        return robot


def follower(folder, **settings):
    from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

    write_calibration(folder)
    return SO101Follower(SO101FollowerConfig(port="arm", id="arm", calibration_dir=folder, **settings))


def scene(folder, **keys):
    return handrail.Scene([handrail.Box(*TABLE_TOP, name="table")], handrail.Robot.load(folder / "arm.urdf", **keys))


@pytest.mark.parametrize("use_degrees", [True, False])
def test_units_come_from_the_robots_calibration(routes, folder, use_degrees):
    bench = Bench(folder, routes, {"arm": [20, -30, 15, 40, -70, 80]})
    robot = bench.connect(handrail.guard(follower(folder, use_degrees=use_degrees), scene(folder), clock=bench.clock))
    robot.send_action(robot.get_observation())
    assert robot.guard.measured == pytest.approx(bench.ports["arm"].simulator.joints, abs=TICK)


def test_a_scene_that_contradicts_the_robot_is_refused(routes, folder):
    with pytest.raises(handrail.InputError, match="the robot gives it in normalized"):
        handrail.guard(follower(folder, use_degrees=False), scene(folder, units="lerobot-degrees"))
    with pytest.raises(handrail.InputError, match="shoulder_pan was calibrated over"):
        write_calibration(folder, "short", shoulder_pan=(2000, 2400))
        robot = follower(folder)
        robot._load_calibration(folder / "short.json")
        robot.bus.calibration = robot.calibration
        handrail.guard(robot, scene(folder))


def test_the_filter_comes_after_the_robots_own_clipping(routes, folder):
    """Clipping each joint bends a safe move into the table."""
    start, goal, touched = [0, 10, 10, 60, 0, 0], [0, 40, -45, 60, 0, 0], []
    for guarded in (False, True):
        bench = Bench(folder, routes, {"arm": start})
        robot = follower(folder, max_relative_target=dict.fromkeys(robot_motors(), 8.0) | {"elbow_flex": 2.5})
        bench.connect(handrail.guard(robot, scene(folder), clock=bench.clock) if guarded else robot)
        for _ in range(60):
            robot.send_action(dict(zip(NAMES, map(float, goal), strict=True)))
            bench.sleep(1 / 30)
        touched.append(bench.ports["arm"].simulator.touched)
        assert robot.config.max_relative_target["elbow_flex"] == 2.5
    assert handrail.check(scene(folder), np.radians([start, goal]), channels=robot_motors()).safe
    assert touched == [{"table"}, set()]


def robot_motors():
    return [name.removesuffix(".pos") for name in NAMES]


def test_two_arms_keep_apart(routes, folder):
    from lerobot.robots.bi_so_follower import BiSOFollower, BiSOFollowerConfig
    from lerobot.robots.so_follower import SOFollowerConfig

    bench, sides = (
        Bench(folder, routes, dict.fromkeys(["left", "right"], (0, -20, 0, 20, 0, 0))),
        {"left": 1, "right": -1},
    )
    for side in sides:
        write_calibration(folder, f"pair_{side}")
    arms = {f"{side}_arm_config": SOFollowerConfig(side) for side in sides}
    tables = [
        {"urdf": "arm.urdf", "prefix": f"{side}_", "position": [0, 0.15 * sign, 0], "margin": 0.01}
        for side, sign in sides.items()
    ]
    robot = BiSOFollower(BiSOFollowerConfig(id="pair", calibration_dir=folder, **arms))
    bench.connect(handrail.guard(robot, handrail.Scene.from_dict({"robot": tables}, folder), clock=bench.clock))
    start, gaps = robot.get_observation(), []
    for row in range(60):
        robot.send_action(start | {f"{side}_shoulder_pan.pos": sign * float(row) for side, sign in sides.items()})
        bench.sleep(1 / 30)
        left, right = (port.simulator.data.geom_xpos[-2] for port in bench.ports.values())
        gaps.append(0.3 + left[1] - right[1])
    assert 0.03 < min(gaps) < 0.12 and robot.guard.report.safe and robot.guard.report.outcome != "passed"


@pytest.mark.parametrize(
    ("name", "settings"),
    [("act", {}), ("act", {"temporal_ensemble_coeff": 0.01, "n_action_steps": 1}), ("diffusion", {}), ("smolvla", {})],
)
@pytest.mark.parametrize("shared", [False, True])
def test_a_policy_in_degrees_keeps_the_arm_off_the_table(routes, folder, backbone, name, settings, shared):
    import tiny

    policy, pre, post = tiny.build(name, backbone, 1.0, **settings)
    bench, robot = Bench(folder, routes, {"arm": START}), follower(folder)
    if shared:
        handrail.guard(robot, own := scene(folder), clock=bench.clock)
        handrail.guard(policy, own, preprocessor=pre, postprocessor=post)
    else:
        own = scene(folder, calibration=folder / "arm.json")
        handrail.guard(policy, own, NAMES, preprocessor=pre, postprocessor=post, dt=1 / 30)
    bench.connect(robot)
    for _ in range(48):
        seen = {"observation.state": torch.tensor([list(robot.get_observation().values())]), "task": ["reach"]}
        action = post(policy.select_action(pre(seen | {tiny.IMAGE: torch.zeros(1, 3, tiny.SIDE, tiny.SIDE)})))
        robot.send_action(dict(zip(NAMES, action[0].tolist(), strict=True)))
        bench.sleep(1 / 30)
    assert policy.guard.report.safe
    simulator = bench.ports["arm"].simulator
    simulator.run_until(bench.time + 1)
    assert not simulator.touched and simulator.joints[0] > np.radians(25) and (policy.guard.robot is not None) == shared


@pytest.mark.parametrize(
    ("command", "rate"),
    [
        ("lerobot-teleoperate", 60),
        ("lerobot-record --dataset.fps 25", 25),
        ("x --fps=10 --interpolation_multiplier=3", 30),
    ],
)
def test_the_guard_takes_the_scripts_own_rate(monkeypatch, command, rate):
    from handrail.hosts.lerobot_plugin.robots import script_rate

    monkeypatch.setattr("sys.argv", command.split())
    assert script_rate() == rate
