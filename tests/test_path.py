"""The default method on chunks in the plane, judged by dense sampling as well as by the checker."""

import numpy as np
import pytest
import torch

from handrail import Acceleration, Ball, Box, Disc, Function, HalfSpace, Limit, Normalizer, Problem, Scene, Space, Speed
from handrail.methods.base import Step
from handrail.methods.path import Path
from handrail.sampling.noise import Level, Transition

XY = ["x", "y"]


def line(rows=32, unit=1.0):
    return unit * torch.stack([torch.linspace(0, 1, rows + 1), torch.zeros(rows + 1)], 1).double()


def bent(path, constraints, radius=0.0, **space):
    """The corrected path, from its first row on, after the checker has passed it."""
    problem = Problem(Scene(constraints, Disc(radius)), Space(XY, current=path[0], **space))
    assert not problem.check(path[None, 1:])[0].safe
    result = Path().finish(path[None, 1:], problem)
    assert (report := problem.check(result)[0]).safe, report
    return torch.cat([path[:1], result[0]])


def dense(path):
    at = np.linspace(0, len(path) - 1, 20_001)
    return np.stack([np.interp(at, np.arange(len(path)), column) for column in path.numpy().T], 1)


def test_a_safe_sample_comes_back_itself():
    sample = line()[None]
    assert Path().finish(sample, Problem(Scene([Ball([0.5, 0.1001], 0.1)]), Space(XY))) is sample


@pytest.mark.parametrize("unit", [1e-3, 1.0, 512.0])
@pytest.mark.parametrize("rows", [8, 64, 400])
def test_a_path_through_a_centre_goes_round_it_by_little_more_than_it_must(unit, rows):
    result = bent(path := line(rows, unit), [Ball([0.5 * unit, 0], 0.08 * unit)], radius=0.02 * unit)
    assert np.linalg.norm(dense(result) - [0.5 * unit, 0], axis=1).min() > 0.1 * unit
    assert (result - path).norm(dim=1).max() < 0.15 * unit
    assert torch.equal(result[-1], path[-1])


def test_rows_far_from_the_obstacle_stay_exactly_put():
    result = bent(path := line(100), [Ball([0.5, 0.01], 0.05)])
    far = (path[:, 0] - 0.5).abs() > 0.25
    assert torch.equal(result[far], path[far])


def test_only_the_unsafe_members_of_a_batch_change():
    sample = torch.stack([line() + torch.tensor([0, y]) for y in (0.5, 0.0, -0.5)]).float()
    problem = Problem(Scene([Ball([0.5, 0], 0.1)]), Space(XY))
    result = Path().finish(sample, problem)
    assert torch.equal(result[::2], sample[::2])
    assert all(problem.check(result))


@pytest.mark.parametrize("rows", [8, 200])
def test_a_sheet_between_two_rows_is_passed_at_its_nearer_end(rows):
    result = dense(bent(line(rows), [Box([0.503, 0.1], [0, 0.5])]))
    crossing = result[np.abs(result[:, 0] - 0.503).argmin()]
    assert -0.22 < crossing[1] < -0.15
    assert result[-1] == pytest.approx([1, 0])


def test_a_pocket_is_not_entered():
    walls = [Box([0.6, 0], [0.01, 0.3]), *(Box([0.45, y], [0.3, 0.01]) for y in (-0.15, 0.15))]
    assert bent(line(), walls)[-1].tolist() == pytest.approx([1, 0])


def test_it_stops_short_where_there_is_no_way_round():
    result = bent(line(), [Box([0.5, 0], [0.01, 100])])
    assert 0.4 < result[-1, 0] < 0.495


@pytest.mark.parametrize("fence", [Limit("x", max=0.7), HalfSpace([1, 0], 0.7), Ball([0, 0], 0.7, keep="in")])
def test_a_fence_holds_back_only_the_end(fence):
    result = bent(path := line(), [fence])
    assert 0.65 < result[:, 0].max() <= 0.7
    assert torch.equal(result[:10], path[:10])


def test_a_speed_limit_slows_the_path_along_itself_and_every_channel_waits():
    share = torch.linspace(0, 1, 17).double()
    path = torch.stack([share, share**2, share], 1)
    problem = Problem(Scene([Speed(max=1.0, on=XY)]), Space([*XY, "grip"], current=path[0], dt=1 / 16))
    result = Path().finish(path[None, 1:], problem)[0]
    assert result[:, :2].diff(dim=0).norm(dim=1).max() * 16 <= 1
    assert result[:, 1] == pytest.approx(result[:, 0] ** 2, abs=2e-3)
    assert result[:, 2] == pytest.approx(result[:, 0])
    assert result[-1, 0] > 0.6


def test_pinned_rows_hold_and_rates_are_met():
    pinned = torch.zeros(32, 2, dtype=torch.bool)
    pinned[[5, -1]] = True
    limits = [Ball([0.55, 0.01], 0.1), Speed(max=1.3, on=XY), Acceleration(max=8, on=XY)]
    result = bent(path := line(), limits, pinned=pinned, dt=1 / 32)
    assert torch.equal(result[[6, -1]], path[[6, -1]])
    assert result.diff(dim=0).norm(dim=1).max() * 32 <= 1.3
    assert result.diff(2, dim=0).norm(dim=1).max() * 32**2 <= 8


def test_normalised_deltas_lead_where_they_led_before():
    normalizer = Normalizer.from_limits([-40, -20], [40, 30])
    space = Space(XY, normalizer, "delta", current=torch.tensor([100.0, 200.0]), window=slice(1, None))
    sample = normalizer.normalized(torch.tensor([10.0, 0.0]).expand(1, 33, 2))
    problem = Problem(Scene([Ball([260, 200], 25)], Disc(15)), space)
    result = Path().finish(sample, problem)
    assert problem.check(result)[0].safe
    assert torch.equal(result[0, 0], sample[0, 0])
    assert space.states(result)[0, -1].tolist() == pytest.approx([420, 200], abs=1e-2)


def test_a_moving_ball_and_a_function_are_avoided():
    bent(line(), [Ball([0.5, -0.5], 0.1, velocity=[0, 1])], dt=1 / 32)
    bent(line(), [Function(lambda p: (p - p.new_tensor([0.5, 0])).norm(dim=-1) - 0.1, lipschitz=1.0, on=XY)])


def test_a_start_inside_the_margin_moves_out():
    result = bent(line(), [Ball([0.1, 0.1], 0.1, margin=0.05)])
    gaps = np.linalg.norm(dense(result) - [0.1, 0.1], axis=1)
    assert gaps.min() >= gaps[0] - 1e-5
    assert result[-1].tolist() == pytest.approx([1, 0])


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize("current", [None, torch.tensor([0.3, 0.0])])
def test_a_few_rows_at_the_very_centre_are_moved_out(rows, current):
    problem = Problem(Scene([Ball([0, 0], 0.1)]), Space(XY, current=current))
    assert problem.check(Path().finish(torch.zeros(1, rows, 2), problem))[0].safe


def test_hopeless_problems_give_finite_samples():
    contradiction = Problem(Scene([Limit("x", max=0), Limit("x", min=1), Ball([0.5, 0], 0.2)]), Space(XY))
    assert Path().finish(line()[None], contradiction).isfinite().all()
    broken = line()[None].index_fill(1, torch.tensor(3), torch.nan)
    assert Path().finish(broken, contradiction).isnan().sum() == 2


def test_bending_the_clean_estimate_moves_the_next_sample_by_its_gain():
    problem, clean = Problem(Scene([Ball([0.5, 0.02], 0.1)]), Space(XY)), line()[None]
    step = Step(clean, 2 * clean, clean, Transition(Level.flow(0.4), Level.flow(0.3)), 3, 10)
    assert Path().step(step, problem) is step.proposed
    assert torch.allclose(Path(at=(0.3,)).step(step, problem) - 2 * clean, (Path().finish(clean, problem) - clean) / 4)


def test_random_clutter_is_always_cleared():
    random = np.random.default_rng(0)
    for _ in range(30):
        centers, radii = random.uniform([0.2, -0.25], [0.8, 0.25], (6, 2)), random.uniform(0.02, 0.09, 6)
        centers[0, 1] *= 0.05
        result = bent(line(int(random.choice([12, 40]))), list(map(Ball, centers, radii)))
        assert (np.linalg.norm(dense(result)[:, None] - centers, axis=-1) > radii).all()
        assert result[-1].tolist() == pytest.approx([1, 0], abs=0.05)
