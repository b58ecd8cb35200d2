"""Steps give the same in numpy, in torch, under `torch.compile` and on a GPU."""

import pytest
import torch

import handrail as h
from handrail.sampling.noise import Level, Transition
from handrail.tasks.maze.scenes import published

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def every_kind():
    """A maze scene with each kind of constraint that is tensor code."""
    scene = h.Scene.from_dict(published(walls=True))
    scene.constraints += [
        h.Ball([3, 3], 0.2, velocity=[0.1, 0.2]),
        h.Box([5, 7], [0.5, 0.2], track=[[0, 5, 7], [1, 5, 8], [3, 6, 8]]),
        h.Box([4, 5], [9, 12], keep="in"),
        h.Limit(["vx", "ax"], max=[4, 0.9]),
        h.Speed(6, on=["x", "y"]),
        h.Acceleration(900, on=["x", "y"]),
        h.Function(lambda p: 20 - p[..., 0] - p[..., 1], 1.5, on=["x", "t"]),
    ]
    return scene


def maze(device, scene):
    model = h.Model.load("maze-large").to(device)
    return model, h.Problem(scene, h.Space(model.config.channels, model.normalizer, pinned=model.pinned, dt=0.01))


def stepper(name, device, scene):
    """One guided step on the bundled model, and a sample to take it from."""
    (model, problem), method = maze(device, scene), h.get_method(name)
    time, move = torch.full((2,), 100, device=device), Transition(Level.flow(0.5), Level.flow(0.4))

    def step(noisy):
        clean = model(noisy, time)
        return method.step(
            h.Step(noisy, move.clean_gain * clean + move.sample_gain * noisy, clean, move, 3, 9), problem
        )

    return step, 0.4 * torch.randn(2, 384, 6, generator=torch.Generator().manual_seed(0)).to(device)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize("name", ["ros", "apf"])
def test_compiled_steps_give_the_same_plans_in_any_scene(name, device):
    graphs, model = [], h.Model.load("maze-large").to(device)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch._dynamo.reset()
    model.compile(fullgraph=True, backend="eager")
    method = h.get_method(name).compiled(backend=backend)
    for center in ([4.5, 5.3], [2.8, 3.8]):
        scene = h.Scene([h.Ball(center, 0.4)], start=[0.95, 2.94], goal=[7, 9], task="maze-large", walls=False)
        plans = [h.Planner(model, own, 12).plan(scene).trajectory.rows for own in (method, name)]
        torch.testing.assert_close(*plans, atol=1e-2, rtol=0)
    assert graphs


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_model_of_another_precision_plans_safely(dtype):
    scene = h.Scene.from_dict(published(walls=True))
    model, time = h.Model.load("maze-large"), torch.tensor([250])
    noisy = torch.randn(1, 384, 6, generator=torch.Generator().manual_seed(0))
    expected = model(noisy, time)
    assert (model.to(dtype)(noisy, time) - expected).abs().mean() < 0.05
    assert h.check(scene, h.Planner(model).plan(scene).trajectory).safe


@pytest.mark.parametrize("name", ["ros", "res", "finite-time", "truncate", "cg", "apf"])
def test_torch_and_numpy_take_the_same_step(name):
    step, noisy = stepper(name, "cpu", every_kind())
    expected = step(noisy)
    with h.rehearsal():
        in_torch = step(noisy)
    assert ((in_torch - expected).abs() < 1e-3 * (1 + expected.abs())).double().mean() > 0.999


@cuda
@pytest.mark.parametrize("name", ["ros", "res", "tvs", "finite-time", "truncate", "cg", "apf"])
def test_a_step_on_cuda_matches_the_cpu(name):
    scene = h.Scene.from_dict(published(walls=True))
    (on_cpu, noisy), (step, on_gpu) = stepper(name, "cpu", scene), stepper(name, "cuda", scene)
    assert (step(on_gpu).cpu() - on_cpu(noisy)).abs().median() < 1e-3


@cuda
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_plan_from_a_cuda_model_under_autocast_is_safe(dtype):
    scene = h.Scene.from_dict(published(walls=True))
    with torch.autocast("cuda", dtype):
        planner = h.Planner(h.Model.load("maze-large").cuda())
        plans = [planner.plan(scene), *planner.plan_all([scene] * 8)]
    assert all(h.check(scene, plan.trajectory).safe for plan in plans)
