import numpy as np
import pytest
import torch

from handrail import Ball, Box, Disc, Limit, Normalizer, Planner, Problem, Scene, Space, Step, get_method
from handrail.sampling.noise import CLEAN, Level, Transition, cosine_schedule
from handrail.tasks.maze.scenes import published, random_scene

MOVE = Transition(Level.flow(0.5), Level.flow(0.4))
BARRIERS = ["ros", "ros-cf", "res", "res-cf", "tvs", "tvs-cf", "res-l10"]


def flat(constraints, **space):
    return Problem(Scene(constraints), Space(["x", "y"], **space))


def scatter(seed, rows=200):
    return torch.rand(2, rows, 2, generator=torch.Generator().manual_seed(seed), dtype=torch.float64) * 2 - 1


@pytest.mark.parametrize("name", ["ros", "ros-cf", "res", "res-cf"])
def test_steps_match_the_published_code(shared, name):
    data = {key: torch.from_numpy(value) for key, value in np.load(shared / "reference/barrier-steps.npz").items()}
    space = Space(["x", "y"], Normalizer.from_limits(data["low"], data["high"]))
    step = Step(data["current"][None], data["proposed"][None], data["proposed"][None], MOVE, 20, 256)
    result = get_method(name).step(step, Problem(Scene.from_dict(published()), space))
    torch.testing.assert_close(result[0], data["ros" if "ros" in name else "res_relaxed"], atol=1e-6, rtol=0)


@pytest.mark.parametrize("model", ["maze-large", "maze-large-flow"])
@pytest.mark.parametrize("name", BARRIERS)
def test_barrier_methods_end_with_every_waypoint_outside(name, model):
    for plan in Planner(model, name, steps=16).sample([Scene.from_dict(published())] * 3):
        places = plan.trajectory.select("x", "y").numpy()
        assert ((places - [4.5, 5.3]) ** 2).sum(1).min() >= 1
        assert ((places - [1.5, 4.8]) ** 4).sum(1).min() >= 1
        assert places[[0, -1]].tolist() == [[0.949, 2.936], [7, 9]]


def test_the_closed_form_never_drops_a_row():
    problem = flat([Ball([x, y], 0.2) for x in (-0.5, 0.5) for y in (-0.5, 0.5)] + [Box([0, 0], [0.2, 0.2])])
    step = Step(scatter(0), scatter(1), scatter(1), MOVE, 0, 1)
    result = get_method("ros-cf").step(step, problem)
    outside = problem.margins(step.sample, None).amin(-1) > 0.01
    assert problem.margins(result, None)[outside].min() >= 0


def test_a_waypoint_at_the_centre_is_not_thrown_far():
    sample = torch.tensor([[[0.0, 0.0], [1e-4, 0.0]]])
    result = get_method("ros").step(Step(sample, sample, sample, MOVE, 0, 1), flat([Ball([0, 0], 0.1, 4)]))
    assert 0.1 <= result.norm(dim=-1).min() <= result.norm(dim=-1).max() < 5


@pytest.mark.parametrize("name", ["ros", "res", "tvs", "finite-time"])
def test_waypoints_wedged_between_walls_and_obstacles_stay_finite(name):
    scenes = [Scene.from_dict({k: v for k, v in random_scene(3, i).items() if k != "kind"}) for i in range(4, 10)]
    assert max(plan.trajectory.rows.abs().max() for plan in Planner(None, name, 32).sample(scenes)) < 1e3


def test_tvs_follows_its_allowance_down_to_zero():
    method, problem, sample = get_method("tvs"), flat([Limit("x", min=0)]), -torch.ones(1, 1, 2, dtype=torch.float64)
    for index in range(15, -1, -1):
        sample = method.step(Step(sample, sample - 1, sample, MOVE, index, 16), problem)
        assert float(sample[0, 0, 0]) == pytest.approx(0.01 - method.gamma(index - 1))
    assert method.gamma(-1) == 0


@pytest.mark.parametrize(("epsilon", "rho"), [(0.5, 0.9), (0.1, 0.5), (0.05, 0.2)])
def test_finite_time_settles_within_its_bound_and_stays(epsilon, rho):
    method = get_method("finite-time", epsilon=epsilon, rho=rho, relaxed=0.0, lowered=0.0)
    problem, depths = flat([Limit("x", min=0)]), torch.tensor([1e-3, 0.3, 1.0, 7.0], dtype=torch.float64)
    sample, trace = torch.stack([-depths, depths], -1)[None], []
    for index in range(200, 0, -1):  # the flow pulls into the forbidden side all the time
        sample = method.step(Step(sample, sample - 1, sample, MOVE, index, 200), problem)
        trace.append(sample[0, :, 0])
    for depth, values in zip(depths.tolist(), torch.stack(trace).T, strict=True):
        bound = depth ** (1 - rho) / (epsilon * (1 - rho))
        assert method.settling(depth) == pytest.approx(bound)
        assert values[int(np.ceil(bound)) - 1 :].min() >= -1e-12
    assert trace[0][-1] < 0


def test_truncate_lands_on_the_boundary_and_leaves_the_rest():
    problem, sample = flat([Ball([0, 0], 0.5, 4)]), scatter(2)
    result = get_method("truncate").step(Step(sample, sample, sample, MOVE, 0, 1), problem)
    inside = sample.pow(4).sum(-1) < 0.5**4
    assert torch.equal(result[~inside], sample[~inside])
    assert (result[inside].pow(4).sum(-1) ** 0.25 - 0.5).abs().max() < 0.02


@pytest.mark.parametrize("eta", [0.0, 1.0])
def test_guidance_pushes_outwards_and_its_eps_form_reaches_further(eta):
    sample = torch.tensor([[[0.4, 0.0], [0.55, 0.0], [0.9, 0.0]]])
    step = Step(sample, sample, sample, Transition(Level.diffusion(0.9), Level.diffusion(0.91), eta), 5, 9)
    for name, moved in (("cg", [True, False, False]), ("cg-eps", [True, True, False])):
        assert (get_method(name).step(step, flat([Ball([0, 0], 0.5)])) > sample)[0, :, 0].tolist() == moved


def test_invode_slides_round_an_obstacle_without_tearing():
    line = torch.stack([torch.linspace(-1, 1, 200), torch.full((200,), 0.1)], -1)[None]
    problem = Problem(Scene([Ball([0, 0], 0.25)], Disc(0.05)), Space(["x", "y"]))
    result = get_method("invode").finish(line, problem)
    assert problem.margins(result, None).min() > -1e-6
    assert result.diff(dim=1).norm(dim=-1).max() < 0.05
    assert (result - line)[0, -1].norm() < 0.01


@pytest.mark.parametrize("name", [*BARRIERS, "finite-time", "truncate", "cg", "cg-eps", "invode", "path"])
def test_pinned_entries_and_empty_scenes_are_left_alone(name):
    pinned = torch.zeros(30, 2, dtype=torch.bool)
    pinned[[0, -1]] = True
    method, sample = get_method(name), scatter(3, 30)
    step = Step(sample, sample, sample, MOVE, 0, 4)
    for problem, kept in ((flat([Ball([0, 0], 0.9)], pinned=pinned), pinned), (flat([]), pinned | True)):
        assert torch.equal(method.finish(method.step(step, problem), problem)[:, kept], sample[:, kept])


def test_a_transition_is_ddpm_s_posterior_or_an_euler_step():
    alphas = cosine_schedule(100).tolist()
    for t in (1, 40, 99):
        now, before = alphas[t], alphas[t - 1]
        beta, move = 1 - now / before, Transition(Level.diffusion(now), Level.diffusion(before), 1.0)
        assert move.variance == pytest.approx(beta * (1 - before) / (1 - now))
        assert move.clean_gain == pytest.approx(beta * before**0.5 / (1 - now))
        assert move.sample_gain == pytest.approx((1 - beta) ** 0.5 * (1 - before) / (1 - now))
    sample, velocity = torch.tensor(0.3), torch.tensor(2.0)
    clean = MOVE.source.clean(velocity, sample, "flow")
    assert MOVE.clean_gain * clean + MOVE.sample_gain * sample == pytest.approx(0.3 - 0.1 * 2)
    assert Transition(Level.flow(0.1), CLEAN).clean_gain == 1
