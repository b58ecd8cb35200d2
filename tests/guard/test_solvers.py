"""Diffusers' higher-order solvers, EDM and LCM."""

import diffusers
import pytest
import torch
from guard.toys import LINE, START, XY, ball, far, gap, noise, predict

import handrail

COSINE = {"beta_schedule": "squaredcos_cap_v2", "prediction_type": "v_prediction"}
FLOW = {"use_flow_sigmas": True, "prediction_type": "flow_prediction"}
SOLVERS = [
    ("DPMSolverMultistepScheduler", {}),
    ("DPMSolverMultistepScheduler", {"use_karras_sigmas": True, "prediction_type": "sample"}),
    ("DPMSolverMultistepScheduler", FLOW),
    ("DPMSolverSinglestepScheduler", COSINE),
    ("UniPCMultistepScheduler", COSINE),
    ("UniPCMultistepScheduler", FLOW),
    ("EDMEulerScheduler", {}),
    ("EDMDPMSolverMultistepScheduler", {}),
    ("LCMScheduler", {"prediction_type": "sample"}),
]
solvers = pytest.mark.parametrize(("name", "settings"), SOLVERS)


def output(scheduler, sample, index, spread):
    """The exact network, from each scheduler's own description of its noise."""
    prediction = scheduler.config.prediction_type
    if isinstance(scheduler, diffusers.LCMScheduler):
        alpha = scheduler.alphas_cumprod[scheduler.timesteps[index]]
        return predict(sample, alpha.sqrt(), (1 - alpha).sqrt(), prediction, spread=spread)
    sigma = scheduler.sigmas[index]
    if hasattr(scheduler, "precondition_outputs"):
        skipped = scheduler.precondition_outputs(sample, 0 * sample, sigma)
        gain = scheduler.precondition_outputs(0 * sample, 1 + 0 * sample, sigma)
        return (predict(sample, 1.0, sigma, "sample", spread=spread) - skipped) / gain
    return predict(sample, *scheduler._sigma_to_alpha_sigma_t(sigma), prediction, spread=spread)


def denoise(scheduler, spread=0.02, seen=None):
    scheduler.set_timesteps(8)
    sample, _ = noise() * scheduler.init_noise_sigma, torch.manual_seed(0)
    for index, time in enumerate(scheduler.timesteps):
        result = scheduler.step(output(scheduler, sample, index, spread), time, sample)
        sample = result.prev_sample
        if seen is not None:
            seen.append(sample)
    return result


@solvers
def test_it_is_idle_with_nothing_near_and_every_result_is_the_checked_one(name, settings):
    scheduler = handrail.guard(getattr(diffusers, name)(**settings), far(), XY, "apf", current=START)
    plain = denoise(getattr(diffusers, name)(**settings)).prev_sample
    assert torch.equal(denoise(scheduler).prev_sample, plain) and gap(plain[0]) < 0
    scheduler = handrail.guard(getattr(diffusers, name)(**settings), ball(), XY, current=START, tracking="exact")
    results = list(denoise(scheduler).values())
    assert scheduler.guard.report.safe and scheduler.guard.report.outcome == "corrected"
    assert all(torch.equal(own, results[0]) for own in results) and gap(results[0][0], start=START) >= 0


class Shift(handrail.Method):
    def __init__(self, at):
        self.at, self.steps = at, []

    def step(self, step, problem):
        self.steps.append(step)
        return step.proposed + 0.1 * (step.index == self.at)


@solvers
def test_methods_see_the_true_levels_and_their_change_is_not_forgotten(name, settings):
    spy, plain = Shift(None), []
    denoise(handrail.guard(getattr(diffusers, name)(**settings), handrail.Scene(), XY, spy), 1.0, plain)
    assert [step.index for step in spy.steps] == list(range(7, -1, -1))
    for step in spy.steps[1:]:
        level = step.transition.source
        exact = predict(step.sample, level.signal, level.noise, "sample", LINE, 1.0)
        torch.testing.assert_close(step.clean, exact, atol=0.02, rtol=0)
    for at in (3, 4):
        shifted, move = [], spy.steps[8 - at].transition
        denoise(handrail.guard(getattr(diffusers, name)(**settings), handrail.Scene(), XY, Shift(at)), 1.0, shifted)
        signal, level = move.source.signal, move.source.noise
        expected = 0.1 * (move.sample_gain + move.clean_gain * signal / (signal**2 + level**2))
        assert (shifted[8 - at] - plain[8 - at]).mean().item() == pytest.approx(expected, rel=0.6)
