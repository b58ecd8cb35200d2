"""The shield on a ball that is thrown upwards, whose motion is known in closed form."""

import math

import numpy as np
import pytest
import torch

from handrail import Box, Dynamics, Function, InputError, Limit, SafetyFilter, Scene, guard
from handrail.hosts.shield import Shield
from handrail.models.data import Demonstrations
from handrail.models.learned import LearnedDynamics
from handrail.models.training import Recipe

G = 10.0
REST = torch.zeros(2, dtype=torch.float64)


class Rocket(Dynamics):
    actions, states, dt, coast = ("thrust",), ("z", "vz"), 0.02, 200
    action_limits = torch.tensor([0.0]), torch.tensor([40.0])

    def rollout(self, state, actions):
        speed = state[..., 1:] + ((actions[..., 0] - G) * self.dt).cumsum(1)
        return torch.stack([state[..., :1] + (speed * self.dt).cumsum(1), speed], -1)

    def idle(self, actions):
        return 0 * actions

    def settled(self, states):
        return states[..., 1] <= 0


def apex(state, actions):
    z, vz = state.tolist()
    top = z
    for thrust in [*actions[:, 0].tolist(), *[0.0] * 300]:
        vz += (min(max(thrust, 0), 40) - G) * 0.02
        z += vz * 0.02
        top = max(top, z)
    return top


def burn(thrust, steps=10):
    return torch.full((steps, 1), float(thrust), dtype=torch.float64)


def roofed(height, **options):
    return Shield(Scene([Limit("z", max=height)]), Rocket(), **options)


def test_safe_actions_come_back_unchanged():
    result = roofed(5.0)(REST, burn(20))
    assert (result.source, result.report.safe) == ("kept", True)
    assert torch.equal(result.actions, burn(20))


def test_the_apex_counts_though_it_comes_after_the_last_action():
    assert Rocket().rollout(REST, burn(30)[None])[..., 0].max() < 0.5
    report = roofed(1.0).check(REST, burn(30))
    assert not report.safe
    assert report.clearance == pytest.approx(1.0 - apex(REST, burn(30)))


def test_a_safe_candidate_is_preferred_to_a_correction():
    result = roofed(1.0)(REST, torch.stack([burn(30), burn(35), burn(20), burn(15)]))
    assert result.source == "other"
    assert torch.equal(result.actions, burn(20))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_corrections_are_safe_and_keep_most_of_the_jump(dtype):
    random = np.random.default_rng(0)
    for _ in range(15):
        wanted = torch.from_numpy(random.uniform(25, 40, (10, 1))).to(dtype)
        roof = apex(REST, wanted) * random.uniform(0.6, 0.95)
        result = roofed(roof)(REST, wanted)
        assert result.actions.dtype == dtype
        assert (result.source, result.report.safe) == ("corrected", True)
        assert 0.6 * roof < apex(REST, result.actions) <= roof


def test_a_closed_loop_that_always_wants_full_thrust_stays_under_the_roof():
    shield, state, last, heights = roofed(1.0, rounds=0), REST, None, []
    for step in range(60):
        last = shield(state, burn(40), step * 0.02, last)
        assert last.report.safe
        state = Rocket().rollout(state, last.actions[None, :1])[0, 0]
        heights.append(float(state[0]))
    assert 0.5 < max(heights) <= 1.0


def test_it_says_when_nothing_is_safe():
    result = roofed(1.0)(torch.tensor([0.9, 5.0]), burn(10))
    assert (result.source, result.report.safe) == ("none", False)
    assert "violated" in result.report.reason


def test_a_thin_obstacle_between_rows_is_seen():
    shield, state = Shield(Scene([Box([0.05], [0.001], on=["z"])]), Rocket()), torch.tensor([0.0, 5.0])
    assert not shield(state, burn(10)).report.safe


def test_what_cannot_be_proved_is_not_safe():
    assert not roofed(5.0)(torch.tensor([math.nan, 0.0]), burn(10)).report.safe
    stopped = roofed(5.0)(REST, burn(math.nan))
    assert stopped.report.outcome == "hold" and not stopped.actions.any()
    assert roofed(5.0)(REST, torch.stack([burn(math.nan), burn(20)])).source == "other"
    unbounded = Scene([Function(lambda p: 5 - p[..., 0], on=["z"])])
    assert "Lipschitz" in Shield(unbounded, Rocket())(REST, burn(20)).report.reason


def test_constraints_on_actions_and_in_time():
    result = Shield(Scene([Limit("thrust", max=18)]), Rocket())(REST, burn(20))
    assert result.report.safe
    assert result.actions.max() <= 18
    sinking = Shield(Scene([Box([12.0], [4.0], on=["z"], velocity=[-1.0])]), Rocket())
    assert sinking.check(REST, burn(30), time=0.0).safe
    assert not sinking.check(REST, burn(30), time=8.5).safe


def test_uncertainty_is_kept_in_hand():
    class Rough(Rocket):
        def uncertainty(self, steps):
            return torch.tensor([[0.3, 0.0]]).expand(steps, 2)

    shield = Shield(Scene([Limit("z", max=apex(REST, burn(30)) + 0.1)]), Rough())
    assert "uncertainty" in shield.check(REST, burn(30)).reason
    assert apex(REST, shield(REST, burn(30)).actions) <= apex(REST, burn(30)) - 0.2


def test_a_float32_network_serves_as_dynamics():
    class Network(Dynamics):
        actions, states, dt, layer = ("thrust",), ("z",), 0.1, torch.nn.Linear(1, 1, bias=False)

        def rollout(self, state, actions):
            return state + self.layer(actions).abs().cumsum(1)

    assert Shield(Scene([Limit("z", min=-1)]), Network())(torch.zeros(1), torch.ones(4, 1)).report.safe


def test_bad_input_is_named():
    with pytest.raises(InputError, match="state has shape"):
        roofed(1.0)(torch.zeros(3), burn(1))
    with pytest.raises(InputError, match="actions have shape"):
        roofed(1.0)(REST, torch.zeros(4, 2))
    with pytest.raises(InputError, match="unknown channel 'x'"):
        Shield(Scene([Limit("x", max=1)]), Rocket())


def test_a_learned_margin_covers_fresh_motions_as_often_as_it_claims(tmp_path):
    generator = torch.Generator().manual_seed(0)

    def flights(count):
        actions, starts = 20 * torch.rand(count, 12, 1, generator=generator), torch.randn(count, 2, generator=generator)
        states = torch.cat([starts[:, None], Rocket().rollout(starts, actions)[:, :-1]], 1)
        return torch.cat([actions, states], -1)

    data = Demonstrations(flights(3000).flatten(0, 1).numpy(), 12 * np.arange(1, 3001), 1)
    LearnedDynamics.fit(data, ["thrust", "z", "vz"], 0.02, tmp_path, 8, 0.9, Recipe(150, 64))
    learned, fresh = LearnedDynamics.load(tmp_path), flights(2000)
    errors = (learned.rollout(fresh[:, 0, 1:], fresh[:, :8, :1]) - fresh[:, 1:9, 1:]).abs()
    covered = (errors <= learned.uncertainty(8)).double().mean(0)
    assert covered.min() > 0.85
    assert covered.max() < 0.95
    assert learned.uncertainty(16)[-1].tolist() == pytest.approx((2 * learned.uncertainty(8)[-1]).tolist())
    assert learned.uncertainty(8).max() < 0.2
    assert "90%" in Shield(Scene([Limit("z", max=5)]), learned).check(REST, burn(10)).notes[0]


def test_the_first_action_is_a_choice_and_not_a_start():
    shield, actions = Shield(Scene([Limit("thrust", max=30, margin=5)]), Rocket()), burn(20)
    actions[0] = 29
    assert not shield.check(REST, actions).safe
    result = shield(REST, actions)
    assert result.report.safe and result.actions.max() <= 25


def test_actions_beyond_their_limits_are_not_called_safe():
    assert "action_limits" in roofed(99.0).check(REST, burn(50)).reason
    with pytest.raises(InputError, match="one motion"):
        roofed(99.0).check(REST, torch.stack([burn(1), burn(2)]))

    def network(sample, time):
        return (sample - 50) / time[:, None, None]

    policy = guard(network, Scene(), ["thrust"], prediction="flow", dynamics=Rocket(), current=REST)
    assert policy(torch.zeros(1, 10, 1)).max() == 40
    assert policy.guard.report.outcome == "corrected"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_action_limits_are_read_anew_and_survive_rounding(dtype):
    shield = roofed(99.0)
    shield.dynamics.action_limits = [0.0], torch.tensor([12.3], dtype=torch.float64)
    result = shield(REST, burn(20).to(dtype))
    assert 12.2 < result.actions.double().max() <= 12.3
    assert shield.check(REST, result.actions).safe


def test_a_correction_stays_near_the_actions_where_the_dynamics_set_no_limit():
    class Sluggish(Dynamics):
        actions, states, dt = ("target",), ("x",), 0.1

        def rollout(self, state, actions):
            return state + (0.01 + 1e-3 * actions).cumsum(1)

    own = SafetyFilter(Scene([Limit("x", max=0.02)]), dynamics=Sluggish())
    result = own(np.linspace(0, 0.1, 4)[:, None], [0.0])
    assert not result.report.safe
    assert np.abs(result.actions).max() <= 0.2
