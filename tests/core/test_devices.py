"""The denoising loop never waits for its device, so it compiles whole; and on a GPU it gives what the CPU gives."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import handrail as h
from handrail.methods import METHODS
from handrail.sampling.model import sample
from handrail.sampling.noise import Level, Transition
from handrail.servo import ServoSpace
from handrail.tasks.arm.body import robot
from handrail.tasks.maze.scenes import published

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
STEERING = [name for name in METHODS if not name.endswith("-cf")]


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


class OnDevice(TorchDispatchMode):
    """Fails where a tensor meets one on another device, or is copied there. A meta tensor has no values to read."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
        copies = function is torch.ops.aten._to_copy.default
        assert len({x.device for x in tensors if x.ndim or copies}) < 2, f"{function} crosses devices"
        return result


def never_waits(job, monkeypatch):
    """Run `job` as a CUDA graph is made: once to warm up, and then with no traffic between host and device."""
    monkeypatch.setattr("handrail.methods.qp.RECORDED_ROUNDS", 1)  # every round is the same code
    with h.rehearsal():
        job()
        with OnDevice():
            return job()


@pytest.mark.parametrize("name", STEERING)
def test_the_denoising_loop_never_waits_for_its_device(name, monkeypatch):
    (model, problem), method = maze("meta", every_kind()), h.get_method(name)
    known = torch.zeros(2, 384, 6, device="meta")
    drawn = never_waits(lambda: sample(model, known, None, lambda step: method.step(step, problem), 1), monkeypatch)
    assert (drawn.shape, drawn.device.type) == (known.shape, "meta")


@pytest.mark.parametrize("name", ["ros", "apf"])
@pytest.mark.parametrize("servo", [False, True])
def test_nor_does_a_step_for_an_arm(name, servo, monkeypatch):
    arm, method = robot(), h.get_method(name)
    given = arm.channels, h.Normalizer([0.5] * 8), "delta", torch.zeros(2, 8), None, slice(1, 9), 0.1
    pushed = {"servo": h.Servo(arm.channels, 0.1, 100, 20), "velocity": torch.zeros(2, 8)}
    problem = h.Problem(
        h.Scene([h.Ball([0.4, 0, 0.3], 0.1)], arm), ServoSpace(*given, **pushed) if servo else h.Space(*given)
    )
    chunk = torch.zeros(2, 16, 8, device="meta", dtype=torch.bfloat16)
    step = h.Step(chunk, chunk, chunk, Transition(Level.flow(0.5), Level.flow(0.4)), 3, 9)
    assert never_waits(lambda: method.step(step, problem), monkeypatch).dtype == torch.bfloat16


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize("name", ["ros", "tvs", "cg", "apf"])
def test_compiled_steps_are_a_few_whole_graphs_for_any_scene(name, device):
    graphs, model = [], h.Model.load("maze-large").to(device)

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch._dynamo.reset()
    model.compile(fullgraph=True, backend="eager")
    method = h.get_method(name).compiled(fullgraph=True, backend=backend)
    for center in ([4.5, 5.3], [2.8, 3.8]):
        scene = h.Scene([h.Ball(center, 0.4)], start=[0.95, 2.94], goal=[7, 9], task="maze-large", walls=False)
        plans = [h.Planner(model, own, 12).plan(scene).trajectory.rows for own in (method, name)]
        torch.testing.assert_close(*plans, atol=1e-2, rtol=0)
    assert 1 <= len(graphs) <= 3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_model_of_another_precision_plans_safely(dtype):
    scene = h.Scene.from_dict(published(walls=True))
    model, time = h.Model.load("maze-large"), torch.tensor([250])
    noisy = torch.randn(1, 384, 6, generator=torch.Generator().manual_seed(0))
    expected = model(noisy, time)
    assert (model.to(dtype)(noisy, time) - expected).abs().mean() < 0.05
    assert h.check(scene, h.Planner(model).plan(scene).trajectory).safe


@pytest.mark.parametrize("name", ["ros", "res", "finite-time", "truncate", "cg", "apf"])
def test_torch_and_numpy_take_the_same_step(name, monkeypatch):
    step, noisy = stepper(name, "cpu", every_kind())
    expected = step(noisy)
    monkeypatch.setattr("handrail.backends._free", lambda *_: False)
    assert ((step(noisy) - expected).abs() < 1e-3 * (1 + expected.abs())).double().mean() > 0.999


@cuda
@pytest.mark.parametrize("name", ["ros", "res", "tvs", "finite-time", "truncate", "cg", "apf"])
def test_a_step_on_cuda_matches_the_cpu_and_is_captured_in_a_graph(name):
    scene = h.Scene.from_dict(published(walls=True))
    (on_cpu, noisy), (step, on_gpu) = stepper(name, "cpu", scene), stepper(name, "cuda", scene)
    with h.rehearsal():
        expected = step(on_gpu)
    assert (expected.cpu() - on_cpu(noisy)).abs().median() < 1e-3
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step(on_gpu)
    graph.replay()
    torch.testing.assert_close(result, expected, atol=1e-3, rtol=1e-3)


@cuda
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_plan_from_a_cuda_model_under_autocast_is_safe(dtype):
    scene = h.Scene.from_dict(published(walls=True))
    with torch.autocast("cuda", dtype):
        planner = h.Planner(h.Model.load("maze-large").cuda())
        plans = [planner.plan(scene), *planner.plan_all([scene] * 8)]
    assert all(h.check(scene, plan.trajectory).safe for plan in plans)


def test_the_watch_sees_a_copy_and_a_read(monkeypatch):
    on_device = torch.zeros(3, device="meta")
    for job in (lambda: torch.ones(3).to(on_device), lambda: on_device[torch.tensor([0, 1])], on_device.sum().item):
        with pytest.raises((AssertionError, RuntimeError)):
            never_waits(job, monkeypatch)
