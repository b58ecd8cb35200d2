"""Policies with a `noise_scheduler`, laid out as diffusion_policy's are. Their scheduler is diffusers' own."""

import copy

import pytest
import torch
from guard.toys import LINE, ROWS, XY, ball, denoise, far, gap, make, output, wall

import handrail

CENTER, SIZE = (256.0, 256.0), 40.0
OBSERVED = {"agent_pos": torch.tensor([[[0.0, 0.0], [90.0, 266.0]]])}


class Pixels:
    def unnormalize(self, sample):
        return sample * 200 + 256


class Network(torch.nn.Module):
    def forward(self, sample, timestep, scheduler):
        return output(scheduler, sample, timestep)


class Policy(torch.nn.Module):
    n_obs_steps, n_action_steps, action_dim = 2, 12, 2

    def __init__(self):
        super().__init__()
        self.model, self.noise_scheduler, self.normalizer = Network(), make("ddpm", "epsilon"), {"action": Pixels()}
        self.limit = torch.inf

    def conditional_sample(self, condition_data, condition_mask, generator=None):
        sample, scheduler = torch.randn(condition_data.shape, generator=generator), self.noise_scheduler
        scheduler.set_timesteps(10)
        for time in scheduler.timesteps:
            sample[condition_mask] = condition_data[condition_mask]
            predicted = self.model(sample=sample, timestep=time, scheduler=scheduler)
            sample = scheduler.step(predicted, time, sample, generator=generator).prev_sample
        sample[condition_mask] = condition_data[condition_mask]
        return sample

    def predict_action(self, obs_dict):
        known = (torch.arange(ROWS) < 2)[None, :, None].expand(1, ROWS, 2)
        sample = self.conditional_sample(LINE[None] * known, known, generator=torch.Generator().manual_seed(0))
        actions = self.normalizer["action"].unnormalize(sample)
        actions[..., 1].clamp_(512 - self.limit, self.limit)
        return {"action": actions[:, 1:13], "action_pred": actions}


@pytest.mark.parametrize("method", ["path", "cost", "ros"])
def test_it_reads_the_normaliser_the_window_and_the_position(method):
    plain, policy = (
        Policy().predict_action(OBSERVED)["action"],
        handrail.guard(Policy(), ball(CENTER, SIZE), XY, method),
    )
    actions = policy.predict_action(OBSERVED)["action"]
    assert gap(plain[0], CENTER, SIZE) < 0 <= gap(actions[0], CENTER, SIZE, start=[90, 266])
    assert torch.equal(actions[:, 0], plain[:, 0]) and policy.guard.report.safe
    assert not any("unchecked" in note for note in policy.guard.report.notes)


def test_it_is_idle_with_nothing_near_and_can_be_copied_and_removed():
    policy = Policy()
    before, plain = dict(vars(policy)), policy.predict_action(OBSERVED)["action"]
    handrail.guard(policy, ball((9000, 9000)), XY, "cost")
    assert torch.equal(policy.predict_action(OBSERVED)["action"], plain)
    with pytest.raises(handrail.InputError, match="guarded already"):
        handrail.guard(policy, far(), XY)
    twin = copy.deepcopy(policy)
    twin.guard.scene = wall(200)
    twin.guard.reset()
    policy.guard.remove()
    assert vars(policy) == before and "forward" not in vars(policy.model)
    assert twin.predict_action(OBSERVED)["action"][..., 0].max() <= 200


def test_clipping_after_the_last_step_is_caught():
    policy = handrail.guard(Policy(), ball(CENTER, SIZE), XY, tracking="exact")
    policy.limit = 280
    with pytest.raises(handrail.UnsafeError, match="give clip="):
        policy.predict_action(OBSERVED)
    policy.guard.remove()
    handrail.guard(policy, ball(CENTER, SIZE), XY, clip=([0, 232], [512, 280]))
    assert gap(policy.predict_action(OBSERVED)["action"][0], CENTER, SIZE) >= 0 and policy.guard.report.safe


def test_a_policy_with_only_a_scheduler_needs_its_normaliser():
    class Bare:
        def __init__(self):
            self.noise_scheduler = make("ddim", "sample")

    with pytest.raises(handrail.InputError, match="no normalizer"):
        handrail.guard(Bare(), ball(), XY)
    policy = handrail.guard(Bare(), ball(CENTER, SIZE), XY, normalizer=Pixels())
    assert gap(Pixels().unnormalize(denoise(policy.noise_scheduler))[0], CENTER, SIZE) >= 0


@pytest.mark.parametrize(("scale", "cause"), [(0.0, "placeholders"), (torch.inf, "infinity")])
def test_placeholder_statistics_are_refused(scale, cause):
    policy = Policy()
    policy.normalizer["action"].unnormalize = lambda sample: sample * scale
    with pytest.raises(handrail.InputError, match=cause):
        handrail.guard(policy, ball(), XY)
    assert not hasattr(policy, "guard")


def test_the_position_is_read_before_the_policy_can_change_it():
    class InPlace(Policy):
        def predict_action(self, obs):
            obs["agent_pos"] *= 0
            return super().predict_action(obs)

    policy = handrail.guard(InPlace(), handrail.Scene([handrail.Ball([89.5, 266], 1)]), XY, tracking="exact")
    policy.predict_action(obs={"agent_pos": OBSERVED["agent_pos"].numpy().copy()})
    assert not policy.guard.report.safe and "x = 90, y = 266" in str(policy.guard.report)


@pytest.mark.parametrize("dropped", [0, 6])
def test_the_rows_that_a_runner_drops_for_latency_are_no_part_of_the_checked_motion(dropped):
    center, start = (170.0, 266.0), [90, 266]
    policy = handrail.guard(Policy(), ball(center, 15.0), XY, n_latency_steps=dropped, tracking="exact")
    actions = policy.predict_action(OBSERVED)["action"][0]
    assert policy.guard.report.safe and (gap(actions[6:], center, 15.0, start) >= 0) == bool(dropped)
