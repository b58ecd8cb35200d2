"""A guarded robot, judged by MuJoCo. The tests in tests/lerobot run LeRobot's own classes and scripts."""

import threading

import numpy as np
import pytest
import torch
from arms import JOINTS, NAMES, write_arm
from loops import unpack_so101

import handrail
from handrail.cli import main
from handrail.logs.reader import Log
from handrail.tasks.so101.follower import Follower
from handrail.tasks.so101.simulator import TABLE_TOP, Simulator

pytest.importorskip("mujoco")
DT = 1 / 30
BOX = ([0.27, 0, 0.04], [0.08, 0.06, 0.08])
LEFT, RIGHT, BELOW = np.array([[-50, 0, 10, 50, 0, 20], [50, 0, 10, 50, 0, 20], [-40, 50, 10, 40, 0, 20]], float)
HIGH = np.array([-30.0, -30, 0, 20, 10, 60])


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_arm(tmp_path_factory.mktemp("arm"))


def radians(readings):
    return np.radians(np.append(readings[:5], -10 + 1.1 * readings[5]))


def follower(file, start):
    return Follower(Simulator(file, radians(start), {"box": BOX}))


def scene(file, *more, **keys):
    shapes = [handrail.Box(*TABLE_TOP, name="table"), handrail.Box(*BOX, name="box"), *more]
    return handrail.Scene(shapes, handrail.Robot.load(file, **{"units": "lerobot-degrees"} | keys))


def guarded(file, start, *more):
    robot = follower(file, start)
    return handrail.guard(robot, scene(file, *more), clock=robot.clock)


def action(row):
    return dict(zip(NAMES[::-1], row[::-1].tolist(), strict=True))


def drive(robot, start, goal, rows=150, moving=60):
    """Returns what was asked for and what was sent."""
    asked, sent = [action(start + (goal - start) * min(row / moving, 1)) for row in range(rows)], []
    for own in asked:
        robot.get_observation()
        sent.append(robot.send_action(own))
        robot.clock.sleep(DT)
    return asked, sent


@pytest.mark.parametrize(("goal", "obstacle"), [(RIGHT, "box"), (BELOW, "table")])
def test_a_soft_arm_touches_only_without_the_guard(file, goal, obstacle):
    drive(plain := follower(file, LEFT), LEFT, goal)
    drive(robot := guarded(file, LEFT), LEFT, goal)
    assert plain.simulator.touched == {obstacle} and not robot.simulator.touched and robot.guard.report.safe
    if obstacle == "box":
        assert robot.simulator.joints == pytest.approx(radians(goal), abs=0.05)
    else:
        assert robot.simulator.gap("table") < 0.015


def test_with_nothing_near_the_commands_are_the_same_and_it_can_be_removed(file):
    robot, goal = guarded(file, HIGH), np.array([30, -40, -10, 0, -60, -2.0])
    asked, sent = drive(robot, HIGH, goal, 80)
    assert sent == asked and robot.guard.report.outcome == "passed"
    robot.guard.remove()
    assert not {"guard", "send_action", "get_observation"} & vars(robot).keys()


def test_a_missing_joint_and_nan_keep_the_last_command(file):
    robot = guarded(file, HIGH)
    first = robot.send_action(action(HIGH + 1))
    assert robot.send_action({"gripper.pos": 63.0}) == pytest.approx(first | {"gripper.pos": 63.0})
    assert robot.send_action(action(HIGH * np.nan)) == pytest.approx(first | {"gripper.pos": 63.0})
    assert robot.guard.report.outcome == "hold"


def test_commands_that_come_too_fast_wait_their_turn(file):
    robot = guarded(file, HIGH)
    for _ in range(32):
        robot.send_action(action(HIGH))
    assert robot.clock.now() == pytest.approx(30 * DT)


def test_a_scene_that_changes_takes_effect(file):
    robot = guarded(file, HIGH)
    robot.guard.scene.constraints.append(handrail.Limit(on=["shoulder_pan"], max=0.0))
    drive(robot, HIGH, HIGH * [-1, 1, 1, 1, 1, 1], 80)
    assert -0.1 < robot.simulator.joints[0] < 0


def test_when_commands_cease_the_checked_stop_is_sent(file):
    robot, sent, rested = follower(file, HIGH), [radians(HIGH)] * 2, threading.Event()
    send = robot.send_action

    def recorded(given):
        sent.append(radians(np.array([given[name] for name in NAMES])))
        if len(sent) > 22 and np.allclose(sent[-1], sent[-2], atol=1e-12, rtol=0):
            rested.set()
        return send(given)

    robot.send_action = recorded
    handrail.guard(robot, scene(file, handrail.Acceleration(3.0, on=JOINTS[:1])), clock=robot.clock)
    drive(robot, HIGH, HIGH + 60 * np.eye(6)[0], 20)
    assert sent[-1][0] - sent[-2][0] > 0.3 * DT
    for _ in range(2000):
        if rested.wait(0.01):
            break
        robot._time += DT
    assert rested.is_set() and np.abs(np.diff(sent, 2, axis=0)[:, 0]).max() <= 3.0 * DT**2 * (1 + 1e-9)


def test_mistakes_are_named_before_anything_moves(file):
    robot = follower(file, LEFT)
    with pytest.raises(handrail.InputError, match="unit of shoulder_pan is unknown"):
        handrail.guard(robot, scene(file, units=None))
    with pytest.raises(handrail.InputError, match=r"\[robot\] table"):
        handrail.guard(robot, handrail.Scene())
    handrail.guard(robot, scene(file, units="radians"))
    with pytest.raises(handrail.InputError, match=r"shoulder_pan\.pos reads -50"):
        robot.send_action(action(LEFT))
    with pytest.raises(handrail.InputError, match=r"Did you mean 'gripper\.pos'"):
        robot.send_action({"griper.pos": 0})
    with pytest.raises(handrail.InputError, match="guarded already"):
        handrail.guard(robot, scene(file))
    assert robot.simulator.data.ctrl == pytest.approx(radians(LEFT))


def test_a_robot_that_changes_a_checked_command_is_caught(file):
    robot = follower(file, HIGH)
    robot.send_action = lambda given: given | {"elbow_flex.pos": 5.0}
    with pytest.raises(handrail.UnsafeError, match="changed elbow_flex"):
        handrail.guard(robot, scene(file)).send_action(action(HIGH))


def line_policy(target, channels=None, **options):
    """A flow whose samples, in degrees, are the line that it is given."""
    return handrail.guard(
        lambda sample, time, line: (sample - line) / time[:, None, None], target, channels, prediction="flow", **options
    )


def ahead(robot, goal, rows=24):
    here = np.array(list(robot.get_observation().values()))
    steps = np.arange(4, rows + 4)[:, None] / np.abs(goal - here).max()
    return torch.tensor(here + (goal - here) * steps.clip(max=1))[None]


def test_a_policy_in_degrees_is_converted_and_matched_by_name(file):
    """The file lists its joints tip first, and the policy base first."""
    robot = follower(file, LEFT)
    with pytest.raises(handrail.InputError, match="give channels"):
        line_policy(scene(file))
    policy = line_policy(scene(file), NAMES, dt=DT, current=lambda: list(robot.get_observation().values()))
    for _ in range(8):
        for row in policy(torch.randn(1, 24, 6).double(), ahead(robot, BELOW))[0].numpy():
            robot.send_action(action(row))
            robot.clock.sleep(DT)
    assert policy.guard.report.safe and not robot.simulator.touched and robot.simulator.gap("table") < 0.02
    assert policy.guard.stops[0][-1] == pytest.approx(row)


def test_a_policy_and_its_robot_share_one_state(file):
    robot = guarded(file, LEFT)
    policy, steered, overruled = line_policy(robot.guard.scene), 0, 0
    for _ in range(25):
        chunk = policy(torch.randn(1, 24, 6).double(), ahead(robot, RIGHT))[0].numpy()
        steered += policy.guard.report.outcome != "passed"
        for row in chunk[:8]:  # the policy's guard is never told that only some rows are sent
            robot.get_observation()
            robot.send_action(action(row))
            robot.clock.sleep(DT)
            overruled += robot.guard.report.deviation > 0.02
    assert policy.guard.robot is robot.guard and steered > 2 and overruled < 8 and not robot.simulator.touched
    assert robot.simulator.joints[0] == pytest.approx(radians(RIGHT)[0], abs=0.05)


def test_the_real_so101_leaves_the_pose_in_which_it_is_switched_on(shared, tmp_path):
    so101 = unpack_so101(shared, tmp_path) / "so101_new_calib.urdf"
    folded = np.array([0, -99, 90, 60, 0, 0.0])
    robot = Follower(Simulator(so101, radians(folded), {}))
    own = scene(so101)
    del own.constraints[1]
    drive(handrail.guard(robot, own, clock=robot.clock), folded, HIGH, 110)
    assert robot.simulator.joints == pytest.approx(radians(HIGH), abs=0.05)
    assert robot.guard.report.safe and not robot.simulator.touched


def test_the_demo_touches_only_without_the_guard(file, tmp_path, capsys):
    assert main(["demo", "so101", "--robot", str(file), "--out", str(tmp_path)]) == 0
    rows = [[cell.strip() for cell in line.split("|")[2:4]] for line in capsys.readouterr().out.splitlines()]
    assert [row for row in rows if row][2:] == [["no", "box"], ["yes", "nothing"], ["no", "table"], ["yes", "nothing"]]
    assert main(["demo", "so101", "--out", str(tmp_path)]) == 2 and "--robot" in capsys.readouterr().err


def test_the_log_holds_what_the_robot_was_sent(file, tmp_path):
    robot = follower(file, HIGH)
    handrail.guard(robot, scene(file), clock=robot.clock, log=tmp_path / "robot.log")
    with pytest.raises(handrail.InputError, match="give log= to its guard"):
        line_policy(robot, log=tmp_path / "policy.log")
    policy = line_policy(robot)
    for _ in range(2):
        for row in policy(torch.randn(1, 24, 6).double(), ahead(robot, LEFT))[0, :3].numpy():
            robot.send_action(action(row))
            robot.clock.sleep(DT)
    robot.guard.remove()
    assert len(list(Log(tmp_path / "robot.log"))) == 6
