import copy
import inspect

import diffusers
import pytest
import torch
from guard.toys import GUARDING, KINDS, LINE, ROWS, START, XY, ball, denoise, far, gap, make, noise, output, wall

import handrail

STEERING = [name for name in GUARDING if not handrail.get_method(name).needs_denoiser]


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_it_steers_round_an_obstacle_and_leaves_far_rows_alone(kind):
    plain = denoise(make(*kind), noise(3))
    scheduler = handrail.guard(make(*kind), ball(radius=0.1), channels=XY)
    guarded = denoise(scheduler, noise(3))
    for before, after, report in zip(plain, guarded, scheduler.guard.reports, strict=True):
        assert gap(before, radius=0.1) < 0 <= report.clearance <= gap(after, radius=0.1) + 1e-9
        assert report.safe and report.outcome == "corrected"
    assert (guarded - plain)[:, [0, -1]].abs().max() < 1e-3


@pytest.mark.parametrize("method", STEERING)
@pytest.mark.parametrize("kind", [KINDS[0], KINDS[5], KINDS[6]], ids="-".join)
def test_every_method_is_idle_with_nothing_near_and_safe_otherwise(kind, method):
    scheduler = handrail.guard(make(*kind), far(), XY, method, current=START)
    assert torch.equal(denoise(scheduler), denoise(make(*kind)))
    assert scheduler.guard.report.outcome == "passed"
    scheduler.guard.scene = ball()
    scheduler.guard.reset()
    assert gap(denoise(scheduler)[0], start=START) >= 0
    assert scheduler.guard.report.safe and scheduler.guard.report.outcome != "passed"


@pytest.mark.parametrize(
    ("kind", "settings", "options"),
    [(kind, {}, {}) for kind in KINDS]
    + [
        (KINDS[3], {"set_alpha_to_one": False}, {"eta": 0.5}),
        (KINDS[4], {"timestep_spacing": "trailing"}, {}),
        (KINDS[6], {"shift": 3.0}, {}),
        (KINDS[6], {"stochastic_sampling": True}, {}),
    ],
)
def test_methods_see_the_step_that_diffusers_made(kind, settings, options):
    steps = []

    class Spy(handrail.Method):
        def step(self, step, problem):
            steps.append(step)
            return step.proposed

    unclipped = settings if kind[0] == "flow" else settings | {"clip_sample": False}
    denoise(handrail.guard(make(*kind, **unclipped), handrail.Scene(), XY, Spy()), noise(100), steps=7, **options)
    assert [(step.index, step.count) for step in steps] == [(i, 7) for i in range(6, -1, -1)]
    for step in steps:
        move = step.transition
        added = step.proposed - move.clean_gain * step.clean - move.sample_gain * step.sample
        assert added.square().mean().sqrt().item() == pytest.approx(move.variance**0.5, rel=0.05, abs=1e-4)


def test_it_stands_in_for_the_scheduler():
    inner = make("ddim", "epsilon")
    scheduler = handrail.guard(inner, ball(), XY)
    assert isinstance(scheduler, diffusers.DDIMScheduler) and len(scheduler) == 100
    assert inspect.signature(scheduler.step) == inspect.signature(inner.step)
    scheduler.set_timesteps(1)
    arguments = {"model_output": output(inner, LINE[None], 0), "timestep": 0, "sample": LINE[None]}
    pair = scheduler.step(**arguments, return_dict=False)
    scheduler.guard.reset()
    named = scheduler.step(**arguments)
    scheduler.guard.reset()
    assert torch.equal(named.pred_original_sample, named.prev_sample) and torch.equal(*pair)
    assert type(pair) is tuple and len(pair) == 2 and gap(pair[0][0]) >= 0
    assert torch.equal(pair[0], named.prev_sample) and torch.equal(pair[0], named["prev_sample"])
    twin = copy.deepcopy(scheduler)
    scheduler.guard.remove()
    assert torch.equal(denoise(scheduler), denoise(make("ddim", "epsilon")))
    assert gap(denoise(twin)[0]) >= 0 and twin.guard.report.safe and scheduler.guard.report is None


def test_a_correction_is_not_clipped_away():
    scene = handrail.Scene([handrail.Limit(on=["y"], min=1.2)])
    assert denoise(handrail.guard(make("ddpm", "epsilon"), scene, XY))[..., 1].min() >= 1.2


def test_with_no_position_to_hold_the_last_step_raises():
    with pytest.raises(handrail.UnsafeError, match="no position to hold"):
        denoise(handrail.guard(make("ddim", "sample"), wall(), XY, "none"))


def test_pinned_rows_are_checked_as_the_caller_writes_them_back():
    pinned = (torch.arange(ROWS) < 3)[:, None]
    scheduler = handrail.guard(make("ddim", "sample"), ball(), XY, pinned=pinned)
    scheduler.set_timesteps(5)
    sample, known = noise(), LINE + torch.tensor([0.0, 0.3])
    for time in scheduler.timesteps:
        sample = torch.where(pinned, known, sample)
        sample = scheduler.step(output(scheduler, sample, time), time, sample).prev_sample
    assert torch.equal(sample[0, :3], known[:3]) and gap(sample[0]) >= 0


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_the_verdict_is_on_the_rounded_sample(dtype):
    scheduler = handrail.guard(make("ddim", "sample"), ball(), XY, current=START)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        sample = denoise(scheduler, noise(4).to(dtype))
    assert sample.dtype == dtype
    for path, report in zip(sample, scheduler.guard.reports, strict=True):
        assert 0 <= report.clearance <= gap(path, start=START) + 1e-9


@pytest.mark.parametrize("name", ["HeunDiscreteScheduler", "PNDMScheduler"])
def test_another_scheduler_is_refused_by_name(name):
    with pytest.raises(handrail.InputError, match=name):
        handrail.guard(getattr(diffusers, name)(), ball(), XY)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "cost"}, "calls the network"),
        ({"deadline": 0.1}, "deadline"),
        ({"channels": ["a", "b"]}, "unknown channel 'x'"),
        ({"channels": None}, "give channels"),
        ({"normaliser": None}, "Did you mean 'normalizer'"),
        ({"normalizer": 3}, "unnormalize"),
        ({"normalizer": handrail.Normalizer([1, 2, 3])}, "normaliser has shape"),
        ({"window": slice(0, 8, 2)}, "window"),
        ({"window": slice(20, 30)}, "holds none"),
        ({"actions": "delta"}, "current position"),
        ({"current": [0.0]}, "current position has shape"),
        ({"current": [float("nan"), 0]}, "NaN"),
        ({"clip": (1, 0)}, "clip"),
        ({"pinned": [[True, False]]}, "pinned"),
        ({"scene": [ball(), ball()]}, "2 scenes for a batch of 1"),
        ({"scene": ball(velocity=[1, 0]), "dt": 0.1, "current": START}, "give the time"),
    ],
)
def test_mistakes_name_their_cause(options, cause):
    with pytest.raises(handrail.InputError, match=cause):
        denoise(handrail.guard(make("ddim", "sample"), **{"scene": ball(), "channels": XY} | options))


@pytest.mark.parametrize(("columns", "normalizer"), [(2, handrail.Normalizer([1.0, 1.0])), (4, None)])
def test_samples_with_the_channels_first_are_read_right_or_refused(columns, normalizer):
    mean = torch.nn.functional.pad(LINE, (0, columns - 2)).T

    def sampled(**options):
        scheduler = handrail.guard(make("ddim", "sample"), ball(), XY, normalizer=normalizer, **options)
        return denoise(scheduler, noise(2, columns).mT, mean)

    with pytest.raises(handrail.InputError, match="channels_first=True"):
        sampled()
    assert gap(mean.T) < 0 <= min(gap(own.T) for own in sampled(channels_first=True))
