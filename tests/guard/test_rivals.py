"""The rivals, on a policy whose samples are straight lines that fan out from the origin."""

import numpy as np
import pytest
import torch

import handrail
from handrail.sampling.noise import Level, Transition

ROWS, CENTER, RADIUS = 16, np.array([0.6, 0.0]), 0.1
SCENE = handrail.Scene([handrail.Ball(CENTER, RADIUS)])


def lines(sample, time):
    """A flow to the line whose slope is the last row's y, which stays what it is."""
    share = torch.arange(1, ROWS + 1)[:, None] / ROWS
    ends = torch.stack([torch.ones(len(sample)), sample[:, -1, 1]], 1)
    return (sample - share * ends[:, None]) / time.view(-1, 1, 1)


def chunk(method, slope=0.02, **settings):
    sampler = handrail.guard(
        lines, SCENE, ["x", "y"], method, prediction="flow", steps=8, current=[0, 0], tracking="exact", **settings
    )
    noise = torch.zeros(1, ROWS, 2)
    noise[0, -1, 1] = slope
    return sampler(noise, generator=torch.Generator().manual_seed(0))[0].numpy(), sampler.guard.report


def clearance(rows):
    path = np.vstack([[0, 0], rows])
    return np.linalg.norm(np.linspace(path[:-1], path[1:], 50) - CENTER, axis=-1).min() - RADIUS


@pytest.mark.parametrize("keep_unsafe", [False, True])
def test_best_of_n_hands_over_another_of_the_policy_s_own_samples(keep_unsafe):
    rows, report = chunk("best-of-n,candidates=32", keep_unsafe=keep_unsafe)
    assert report.safe and clearance(rows) > 0 > clearance(chunk("none", keep_unsafe=True)[0])
    np.testing.assert_allclose(rows, np.arange(1, ROWS + 1)[:, None] / ROWS * [1, rows[-1, 1]], atol=1e-5)


def test_braking_stays_on_the_policy_s_path_and_stops_short():
    rows, report = chunk("brake")
    assert (report.safe, report.outcome) == (True, "brake") and clearance(rows) > 0
    np.testing.assert_allclose(rows[:, 1], 0.02 * rows[:, 0], atol=1e-6)
    assert 0.2 < rows[-1, 0] < 0.5


def test_the_reactive_barrier_closes_in_at_its_rate_and_slides_past():
    rows, _ = chunk("cbf,alpha=0.3,margin=0.02", slope=0.1, keep_unsafe=True)
    barriers = np.linalg.norm(np.vstack([[0, 0], rows]) - CENTER, axis=1) - RADIUS - 0.02
    assert (barriers[1:] >= 0.7 * barriers[:-1] - 1e-6).all() and barriers.min() < 0.06
    np.testing.assert_allclose(rows[[0, -1]], [[1 / ROWS, 0.1 / ROWS], [1, 0.1]], atol=1e-5)


def test_dpcc_projects_onto_the_tightened_constraint_in_the_last_steps_only():
    method, problem = handrail.get_method("dpcc,margin=0.05"), handrail.Problem(SCENE, handrail.Space(["x", "y"]))
    sample, move = torch.tensor([[[0.6, 0.01], [0.6, -0.12], [0.6, 0.3]]]), Transition(Level.flow(0.5), Level.flow(0.4))
    early, late = (method.step(handrail.Step(sample, sample, sample, move, index, 10), problem) for index in (5, 4))
    assert torch.equal(early, sample)
    torch.testing.assert_close(late, torch.tensor([[[0.6, 0.15], [0.6, -0.15], [0.6, 0.3]]]))
