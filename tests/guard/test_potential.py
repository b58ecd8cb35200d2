import pytest
import torch
from guard.toys import KINDS, LINE, XY, ball, denoise, make, noise, predict

import handrail
from handrail.methods.potential import CostGuidance, PotentialField, score_gain
from handrail.sampling.noise import Level, Transition

REACH, ETA = 0.5, 0.01
SCENE = handrail.Scene(
    [
        handrail.Ball([0.1, 0.0], 0.2),
        handrail.Ball([-0.4, 0.5], 0.1, velocity=[0.3, 0.0]),
        handrail.Limit(on=["y"], max=0.6),
        handrail.Speed(max=2.0),
        handrail.Acceleration(max=8.0),
    ],
    handrail.Disc(0.05),
)


def clearances(sample, kind):
    """Written out by hand, for rows 1 onwards."""
    actions = (sample[..., :2] * torch.tensor([0.5, 0.3]).double() + 0.01)[:, 1:]
    places = actions if kind == "absolute" else 0.125 + (actions.cumsum(1) if kind == "delta" else actions)
    moving = torch.tensor([[-0.4 + 0.3 * 0.25 * row, 0.5] for row in range(1, sample.shape[1])], dtype=torch.float64)
    return [
        (places - places.new_tensor([0.1, 0.0])).norm(dim=-1) - 0.25,
        (places - moving).norm(dim=-1) - 0.15,
        0.6 - places[..., 1],
        2.0 - places.diff(dim=1).norm(dim=-1) / 0.25,
        8.0 - places.diff(2, dim=1).norm(dim=-1) / 0.25**2,
    ]


def problem(kind):
    units = handrail.Normalizer(torch.tensor([0.5, 0.3]), 0.01)
    return handrail.Problem(
        SCENE, handrail.Space(XY, units, kind, torch.full((2,), 0.125), window=slice(1, 9), dt=0.25)
    )


def potential(sample, kind, floor):
    distance = torch.cat(clearances(sample, kind), 1)
    floored = distance + (floor - distance).clamp(min=0).detach()
    return (ETA / 2 * (1 / floored - 1 / REACH) ** 2 * (floored < REACH)).sum(1)


@pytest.mark.parametrize("kind", ["absolute", "relative", "delta"])
@pytest.mark.parametrize("offset", [2.0, 5.0])
def test_the_score_is_half_the_gradient_of_log_p(kind, offset):
    sample = noise(6, 3).double().requires_grad_()
    energy = potential(sample, kind, 0.3 * REACH)
    (expected,) = torch.autograd.grad(
        torch.log(1 / (1 + torch.exp(2 * energy - offset))).sum(), sample, retain_graph=True
    )
    (slope,) = torch.autograd.grad(energy.sum(), sample)
    settings = {"C": offset, "reach": REACH, "eta": ETA, "floor": 0.3}
    assert expected.abs().max() > 1
    torch.testing.assert_close(2 * PotentialField(**settings).score(sample.detach(), problem(kind)), expected[..., :2])
    ungated = PotentialField(gated=False, **settings).score(sample.detach(), problem(kind))
    torch.testing.assert_close(ungated, -slope[..., :2])


def test_the_supremum_opens_the_gate_only_when_every_row_is_at_the_floor():
    sample, inside = torch.full((1, 4, 2), 0.01), handrail.Problem(ball(), handrail.Space(XY))
    force = PotentialField(gated=False).score(sample, inside)
    highest = 4 * 0.5  # each row has ½ d₀² (2 / d₀ - 1 / d₀)²
    torch.testing.assert_close(PotentialField(C="sup").score(sample, inside), torch.tensor(highest).sigmoid() * force)


def test_guided_samples_follow_the_prior_times_p():
    """Small DDPM steps on N(0, 1) are Langevin steps, so with scale 1 they settle at N(0, 1) * p(no collision)."""
    alphas = 0.99 ** torch.arange(1, 1001, dtype=torch.float64)
    scene = handrail.Scene([handrail.Limit(on=["x"], max=4.0)])
    drawn = []

    class Recording(PotentialField):
        def step(self, step, problem):
            if step.index in (200, 500):
                drawn.append(step.sample.flatten())
            return super().step(step, problem)

    def network(sample, time):
        return alphas[time[0]].sqrt().float() * sample

    method, generator = (
        Recording(scale=1.0, reach=6.0, eta=100.0, floor=0.1, literal=True),
        torch.Generator().manual_seed(0),
    )
    options = {"prediction": "sample", "alphas_cumprod": alphas, "steps": 1000, "eta": 1.0, "keep_unsafe": True}
    guarded = handrail.guard(network, scene, ["x"], method, **options)
    guarded(torch.randn(1500, 1, 1, generator=generator), generator=generator)
    grid = torch.linspace(-6, 3.4, 4000, dtype=torch.float64)
    energy = 100.0 / 2 * (1 / (4 - grid) - 1 / 6).clamp(min=0) ** 2
    exact = (torch.exp(-(grid**2) / 2) * torch.sigmoid(2 - 2 * energy)).cumsum(0)
    observed = (torch.cat(drawn)[:, None] <= grid).double().mean(0)
    assert (observed - exact / exact[-1]).abs().max() < 0.035 < 0.15 < (observed - torch.special.ndtr(grid)).abs().max()


@pytest.mark.parametrize("kind", [KINDS[3], KINDS[6]], ids="-".join)
def test_without_variance_the_score_enters_through_the_estimate(kind):
    def stepped(change):
        scheduler = make(*kind, **({} if kind[0] == "flow" else {"clip_sample": False}))
        scheduler.set_timesteps(10)
        time = scheduler.timesteps[5]
        if kind[0] == "flow":
            levels = [Level.flow(float(sigma)) for sigma in scheduler.sigmas[5:7]]
            slope = levels[0].noise / levels[0].signal  # velocity = (epsilon - sample) / signal
        else:
            levels = [Level.diffusion(float(scheduler.alphas_cumprod[t])) for t in scheduler.timesteps[5:7]]
            slope = levels[0].noise  # epsilon = -noise * score
        return scheduler.step(LINE[None] - slope * change, time, noise())[0], Transition(*levels)

    (plain, move), (guided, _) = stepped(0.0), stepped(1.0)
    torch.testing.assert_close(guided - plain, torch.full_like(plain, score_gain(move)))


@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_it_thins_out_the_obstacle_under_every_sampler(kind):
    def inside(method):
        scheduler = handrail.guard(make(*kind), ball(radius=0.3), XY, method, keep_unsafe=True)
        return (denoise(scheduler, noise(12), mean=0 * LINE, spread=0.3).norm(dim=-1) < 0.3).float().mean()

    assert inside("apf") < 0.7 * inside("none")


@pytest.mark.parametrize("kind", ["absolute", "delta"])
def test_cost_guidance_descends_through_the_denoiser(kind):
    def network(sample):
        return predict(sample.roll(1, 1).tanh(), 0.8, 0.6, "sample", 0.0, 1.0)

    sample = noise(3).double().requires_grad_()
    cost = (0.3 - torch.cat(clearances(network(sample), kind), 1)).clamp(min=0).sum() / 0.5
    (slope,) = torch.autograd.grad(cost, sample)
    slope[:, 0] = 0  # a past row
    move, sample = Transition(Level(0.8, 0.6), Level(1, 0)), sample.detach()
    step = handrail.Step(sample, sample + 1, network(sample), move, 0, 1, network)
    torch.testing.assert_close(CostGuidance(0.1, 0.3).step(step, problem(kind)), sample + 1 - 0.1 * slope)
