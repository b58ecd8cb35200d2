"""The simulated arm, its cameras, the bundled policy and the commands."""

import json

import numpy as np
import pytest
import torch

from handrail import Ball, Box, InputError, Problem, Scene, Space, get_method
from handrail.bench.speed_arm import _mujoco
from handrail.cli import main
from handrail.tasks.arm.body import robot
from handrail.tasks.arm.cameras import EYES, DepthCamera
from handrail.tasks.arm.episode import Episode, attempt
from handrail.tasks.arm.geometry import CHANNELS, bare, polar, pose_over, tips
from handrail.tasks.arm.scenes import STATIC, draw
from handrail.tasks.arm.simulator import Layout, Obstacle, Simulator
from handrail.tasks.arm.witness import solvable

pytest.importorskip("mujoco")


def test_the_model_has_the_pandas_kinematics(shared):
    from handrail import Robot

    panda = Robot.load(next(shared.glob("files/robots/**/panda.urdf")), tolerance=0.1)
    joints = torch.from_numpy(np.random.default_rng(0).uniform(*panda.limits.T.numpy(), (20, 8)))
    assert torch.allclose(robot().pose("tip", joints), panda.pose("panda_hand_tcp", joints), atol=1e-9)
    assert torch.equal(robot().limits, panda.limits)


def test_the_closed_form_pose_puts_the_tip_there():
    places = polar(*np.random.default_rng(0).uniform([0.35, -1.3, 0.07], [0.68, 1.3, 0.4], (50, 3)).T)
    assert tips(pose_over(places)) == pytest.approx(places)


def test_the_timed_peer_computes_the_same_spheres():
    joints = pose_over(np.array([[0.5, 0.2, 0.3]]))
    (centers, slopes), (own, jacobian) = _mujoco(joints, True), robot().linearize(torch.from_numpy(joints))
    assert centers == pytest.approx(own.numpy())
    assert slopes[..., :7] == pytest.approx(jacobian[..., :7].numpy())
    assert bare()[0].nv == 9


def test_a_camera_that_reuses_its_background_sees_what_fresh_rays_do():
    simulator = Simulator(draw("clutter", 1))
    camera = DepthCamera(simulator, EYES[1], 40, 30)
    simulator.follow(simulator.setpoint + np.array([0.1] * 7 + [0]))
    ray, eye = simulator.mujoco.mj_ray, np.array(EYES[1])
    fresh = [ray(simulator.model, simulator.data, eye, way, None, True, -1, None) for way in camera.rays.reshape(-1, 3)]
    depth = camera.look()[0].ravel()
    assert np.where(np.isinf(depth), -1, depth) == pytest.approx(fresh)
    noisy, solid = camera.read(np.random.default_rng(0)).ravel(), np.isfinite(depth)
    assert 0.01 < (noisy == 0).mean() < 0.15
    assert 1e-3 < np.median(np.abs(noisy[solid] - depth[solid])) < 5e-3


def test_a_scene_with_no_way_through_is_not_solvable():
    start, goal = pose_over(polar(0.5, -1, 0.2)), polar(0.5, 1, 0.2)
    assert solvable(Layout(start, goal), np.random.default_rng(0))
    screen = Obstacle("box", [0.9, 0, 0.7], [0.7, 0.01, 0.7])
    assert not solvable(Layout(start, goal, obstacles=[screen]), np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(4))
def test_the_policy_reaches_and_places_on_an_empty_table(seed):
    assert attempt(draw("free", seed), "none", seed).run().succeeded


@pytest.mark.parametrize(("seed", "family"), list(enumerate(STATIC)))
def test_the_guard_gets_round_what_the_policy_hits(seed, family):
    assert attempt(draw(family, seed), "none", seed).run().simulator.hit
    guarded = attempt(draw(family, seed), "path", seed).run()
    assert guarded.simulator.hit is None
    assert guarded.succeeded


def test_the_arm_is_never_moving_when_a_ball_meets_it():
    hit = attempt(draw("moving", 0), "path", 0).run().simulator.hit
    assert hit is None or not hit.moving


def test_blind_cameras_hold_the_arm():
    episode = attempt(draw("post", 0), "path", 0)
    for camera in episode.cameras.cameras:
        camera.read = lambda random: np.zeros((120, 160), np.float32)
    assert isinstance(episode.run(), Episode)
    assert {report.outcome for report in episode.reports} == {"hold", "stuck"}
    assert np.ptp(episode.measured, axis=0).max() < 1e-3


def test_path_steers_a_folding_arm_clear_of_itself():
    start = torch.tensor([0, 0, 0, -2.2, 0, 0.6, 0.8, 0.02]).double()
    end = torch.tensor([0, 0.3, 0, -3.0, 0, 0.6, 0.8, 0.02]).double()
    sample = torch.lerp(start, end, torch.linspace(0, 1, 17).double()[1:, None])[None]
    problem = Problem(Scene([Ball([2, 0, 0], 0.1)], robot()), Space(CHANNELS, current=start))
    assert "self-collision" in problem.check(sample)[0].reason
    assert problem.check(get_method("path").finish(sample, problem))[0].safe


@pytest.mark.parametrize("opening", [0.0, 0.03, 0.04, 0.0402])
def test_path_never_dodges_with_the_fingers(opening):
    way = torch.from_numpy(pose_over(polar(0.5, np.linspace(-0.6, 0.6, 17), 0.2), opening))
    problem = Problem(Scene([Ball([0.5, 0, 0.17], 0.04)], robot()), Space(CHANNELS, current=way[0], dt=0.1))
    result = get_method("path").finish(way[None, 1:], problem)
    assert problem.check(result)[0].safe
    assert result[0, :, 7].numpy() == pytest.approx(opening, abs=1e-9)
    assert result[0, -1, 0] > 0.5


def test_a_gripper_stays_shut_when_the_arm_stops_short():
    way = torch.from_numpy(pose_over(polar(0.5, np.linspace(-1, 1, 17), 0.2), np.repeat([0.015, 0.038], [14, 3])))
    problem = Problem(Scene([Box([1.2, 0, 0], [2, 0.02, 9])], robot()), Space(CHANNELS, current=way[0]))
    result = get_method("path").finish(way[None, 1:], problem)
    assert problem.check(result)[0].safe
    assert (result[0, :, 7] == 0.015).all() or result[0, -1, 0] > 0.9


def test_plan_reaches_or_refuses(tmp_path):
    common = "task = 'arm'\nstart = [0.4, -0.35, 0.2]\ngoal = [0.4, 0.35, 0.2]\n"
    common += "[[constraint]]\ntype = 'ball'\nradius = 0.07\n"
    (tmp_path / "past.toml").write_text(common + "center = [0.53, 0, 0.22]")
    (tmp_path / "onto.toml").write_text(common + "center = [0.4, 0.35, 0.2]")
    assert main(["plan", *map(str, tmp_path.glob("*.toml")), "--out", str(tmp_path), "--execute"]) == 1
    past, onto = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("past", "onto"))
    assert (past["status"], past["reached_goal"], onto["status"]) == ("safe", True, "refused")
    assert main(["check", str(tmp_path / "past.toml"), str(tmp_path / "past.csv")]) == 0


@pytest.mark.parametrize("objective", ["diffusion", "flow"])
def test_a_policy_can_be_collected_trained_and_run(tmp_path, objective):
    data, model = str(tmp_path / "data.hdf5"), str(tmp_path / "model")
    assert main(["collect", "arm", "--out", data, "--steps", "640", "--workers", "1"]) == 0
    assert main(["train", data, "--out", model, "--steps", "3", "--batch", "8", "--objective", objective]) == 0
    assert np.isfinite(attempt(draw("free", 0), "none", 0, model).run().commanded).all()


def test_the_bench_judges_by_contacts_and_the_field_avoids_them(tmp_path):
    options = "--episodes 1 --trials 0 --families elbow --methods apf --workers 1 --out"
    assert main(["bench", "arm", *options.split(), str(tmp_path)]) == 0
    plain, steered, untrained = json.loads((tmp_path / "arm.json").read_text())["rows"]
    assert (plain["Violated"], steered["Violated"], steered["Success"], untrained["Success"]) == (1, 0, 1, 0)
    assert 2 * untrained["Behaviour"] < steered["Behaviour"]


def test_the_demo_saves_a_video(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("handrail.tasks.arm.demo.SIZE", (128, 96))
    assert main(["demo", "arm", "--out", str(tmp_path)]) == 0
    assert next(tmp_path.glob("arm.*")).stat().st_size > 10_000
    assert "collided" in (out := capsys.readouterr().out)
    assert "placed the can" in out


def test_a_start_that_the_tip_cannot_take_is_an_error():
    scene = Scene(start=[2, 0, 0.3], goal=[0.4, 0, 0.3], task="arm")
    with pytest.raises(InputError, match="cannot point down"):
        scene.setting.run(scene, None, "path", 0, False)
