"""Actions in other forms than positions. Each robot here is simulated by code of its own."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import handrail
from handrail import ActionFilter, Ball, InputError, PoseGuard, Scene
from handrail.tasks.arm.body import robot
from handrail.tasks.arm.geometry import bare, polar, pose_over, tips

mujoco = pytest.importorskip("mujoco")
START, GOAL = (pose_over(polar(0.5, angle, 0.25))[:7] for angle in (-0.7, 0.7))
BALL = Ball(polar(0.44, 0.0, 0.24), 0.06)


def hand(joints):
    """MuJoCo's position, orientation and Jacobian (6, joint) of the tip."""
    place, (model, data), jacobian = tips(np.append(joints, 0.0)[None])[0], bare(), np.zeros((6, bare()[0].nv))
    mujoco.mj_comPos(model, data)
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], 0)
    return place, Rotation.from_matrix(data.site_xmat[0].reshape(3, 3).copy()), jacobian[:, :7]


class Arm:
    """Its target is a step from where it is, and it gets only part of the way, after a lag."""

    def __init__(self, form):
        self.form, self.joints, self.step, self.path = form, START, np.zeros(7), [START]

    def send(self, action):
        if self.form in ("libero", "droid"):
            scales, share = ((0.05, 0.5), 0.27) if self.form == "libero" else ((0.075, 0.15), 0.4)
            step = share * np.linalg.pinv(hand(self.joints)[2]) @ (action[:6] * np.repeat(scales, 3))
        else:
            step = action[:7] * (0.2 * 0.4 if self.form == "droid-joints" else 0.05)
        self.step = 0.35 * self.step + 0.65 * step
        self.joints = self.joints + self.step
        self.path.append(self.joints)

    def policy(self):
        if self.form in ("libero", "droid"):
            way = np.append(hand(GOAL)[0] - hand(self.joints)[0], np.zeros(3))
            action = 0.5 * way / max(np.linalg.norm(way), 0.08)
        else:
            action = 0.4 * (GOAL - self.joints) / max(np.linalg.norm(GOAL - self.joints), 0.3)
        return np.tile(np.append(action, -1), (10, 1)).astype(np.float32)


def new_filter(form, scene):
    if form == "joints":
        return ActionFilter(scene, channels=[f"{name}.vel" for name in robot().channels[:7]], dt=0.05, carried=1)
    return ActionFilter(scene, form, link=None if form == "droid-joints" else "tip")


@pytest.mark.parametrize("form", ["joints", "droid-joints", "libero", "droid"])
def test_steps_and_velocities_go_round_a_ball_and_are_left_alone_without_it(form):
    scene = Scene([BALL], robot())
    for own in (Scene([], robot()), scene):
        arm, guard = Arm(form), new_filter(form, own)
        for call in range(60):
            result = guard(asked := arm.policy(), arm.joints, rows=5)
            assert result.actions.dtype == np.float32 and result.actions.shape == (5, asked.shape[1])
            assert (result.actions[:, -1] == -1).all() and np.abs(result.stop[-1, :-1]).max() < 1e-2
            assert (
                own is scene or (call < 2 and "droid" in form) or np.array_equal(result.actions, asked[:5])
            )  # DROID's gain is learned
            for action in result.actions:
                arm.send(action)
            if np.linalg.norm(hand(arm.joints)[0] - hand(GOAL)[0]) < 0.03:
                break
        else:
            pytest.fail("it never arrived")
        assert handrail.check(scene, np.array(arm.path), robot().channels[:7]).safe == (own is scene)


@pytest.mark.parametrize("columns", [("forward.vel", "left.vel", "turn.vel"), ("turn.vel", "forward.vel")])
def test_a_base_that_drives_an_arc_stops_before_a_wall(columns):
    scene = Scene([handrail.HalfSpace([0, 1], 1.2)], handrail.Disc(0.2))
    guard, pose, speeds, highest = ActionFilter(scene, channels=columns, dt=0.1), np.array([0, 0, 3.0]), 0.0, 0.0
    asked = np.tile([{"forward.vel": 0.5, "turn.vel": -0.4}.get(name, 0) for name in columns], (4, 1))
    for _ in range(25):
        for action in guard(asked, np.append(pose[:2], np.angle(np.exp(1j * pose[2])))).actions:
            wanted = np.array(
                [dict(zip(columns, action, strict=True)).get(f"{own}.vel", 0) for own in ("forward", "left", "turn")]
            )
            for _ in range(20):
                speeds += (wanted - speeds) * 0.005 / 0.1
                pose += 0.005 * Rotation.from_euler("z", pose[2]).apply(speeds)
                highest = max(highest, pose[1])
    assert 0.9 < highest < 1.0 and guard.report.safe


def poses(order, rows=8):
    frames = [hand(START + (GOAL - START) * row / 40)[:2] for row in range(1, rows + 1)]
    return np.array([[*place, *np.roll(turn.as_quat(), order == "wxyz"), -1.0] for place, turn in frames])


def filtered(kind, scene, rotation, rows):
    if kind is PoseGuard:
        return (guard := PoseGuard(scene, "tip", rotation, dt=0.1))(torch.tensor(rows[None]), START).poses[
            0
        ].numpy(), guard.guard.report
    result = ActionFilter(scene, "poses", link="tip", rotation=rotation, dt=0.1, carried=1)(rows, START)
    return result.actions, result.report


@pytest.mark.parametrize("kind", [PoseGuard, ActionFilter])
def test_liberos_open_gripper_passes_through_with_the_poses(kind):
    asked = poses("xyzw", 20)
    assert np.array_equal(filtered(kind, Scene([], robot()), "xyzw", asked)[0], asked)
    sent, report = filtered(kind, Scene([BALL], robot()), "xyzw", asked)
    assert report.safe and report.outcome == "corrected" and (sent[:, -1] == -1).all()
    assert np.linalg.norm(sent[:, :3] - BALL.center, axis=1).min() > 0.06


@pytest.mark.parametrize("kind", [PoseGuard, ActionFilter])
def test_millimetres_and_the_other_quaternion_order_are_errors(kind):
    scene = Scene([], robot())
    with pytest.raises(InputError, match="millimetres"):
        filtered(kind, scene, "xyzw", poses("xyzw") * ([1000] * 3 + [1] * 5))
    for written, said in (("wxyz", "xyzw"), ("xyzw", "wxyz")):
        with pytest.raises(InputError, match=f"seems {written}"):
            filtered(kind, scene, said, poses(written))


def test_a_robot_that_was_put_elsewhere_is_not_driven_back():
    guard = ActionFilter(Scene([Ball([1, 0], 0.2)]), channels=["x", "y"], dt=0.1)
    guard([[0.01, 0]], [0, 0])
    result = guard([[2.01, 0]], [2, 0])
    assert result.actions.tolist() == [[2, 0]] and not result.report.safe
    assert guard([[2.01, 0]], [2, 0]).report.outcome == "passed"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"form": "liberO"}, "Did you mean 'libero'"),
        ({"form": "libero"}, "takes link"),
        ({"form": "poses", "link": "tip", "dt": 0.1}, "link and rotation"),
        ({"form": "joints"}, "give dt"),
        ({"channels": ["left.vel"], "dt": 0.1}, "a base needs"),
        ({"form": "droid", "link": "tip"}, "must have 7 columns"),
    ],
)
def test_mistakes_name_their_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        ActionFilter(Scene([], robot()), **options)(np.zeros((2, 6)), START)
