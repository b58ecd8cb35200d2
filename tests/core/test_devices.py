"""The denoising loop reads no value, so it compiles whole; and on a GPU it gives what the CPU gives."""

import pytest
import torch

from handrail import Model, Planner, Problem, Scene, Space, Step, check, get_method
from handrail.noise import Level, Transition
from handrail.tasks.maze.scenes import published

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def stepper(name, device):
    """One guided step on the bundled model, among balls and walls, and a sample to take it from."""
    model, method = Model.load("maze-large").to(device), get_method(name)
    space = Space(model.config.channels, model.normalizer, pinned=model.pinned)
    problem, move = Problem(Scene.from_dict(published(walls=True)), space), Transition(Level.flow(0.5), Level.flow(0.4))
    time = torch.full((2,), 100, device=device)

    def step(sample):
        clean = model(sample, time)
        return method.step(
            Step(sample, move.clean_gain * clean + move.sample_gain * sample, clean, move, 3, 9), problem
        )

    return step, 0.4 * torch.randn(2, 384, 6, generator=torch.Generator().manual_seed(0)).to(device)


@pytest.mark.parametrize("name", ["ros", "cg", "apf"])
def test_a_guided_step_compiles_as_one_graph(name):
    step, sample = stepper(name, "cpu")
    expected = step(sample)
    torch._dynamo.reset()
    torch.testing.assert_close(
        torch.compile(step, fullgraph=True, backend="eager")(sample), expected, atol=1e-3, rtol=1e-3
    )


@cuda
@pytest.mark.parametrize("name", ["ros", "res", "tvs", "finite-time", "truncate", "cg", "apf"])
def test_a_step_on_cuda_matches_the_cpu_and_is_captured_in_a_graph(name):
    on_cpu, sample = stepper(name, "cpu")
    step, on_gpu = stepper(name, "cuda")
    expected = step(on_gpu)
    assert (expected.cpu() - on_cpu(sample)).abs().median() < 1e-3
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step(on_gpu)
    graph.replay()
    torch.testing.assert_close(result, expected, atol=1e-3, rtol=1e-3)


@cuda
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_plan_from_a_cuda_model_under_autocast_is_safe(dtype):
    scene = Scene.from_dict(published(walls=True))
    with torch.autocast("cuda", dtype):
        plan = Planner(Model.load("maze-large").cuda()).plan(scene)
    assert check(scene, plan.trajectory).safe
