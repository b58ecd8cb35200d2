"""What the plain-function host hands over: kinds of actions, fallbacks, batches, servos and deadlines."""

import threading

import numpy as np
import pytest
import torch
from guard.toys import GUARDING, LINE, ROWS, START, XY, ball, denoise, far, flow, gap, make, noise, predict, wall

import handrail
from handrail.servo import Servo

ORIGIN = torch.tensor(START)
UNITS = handrail.Normalizer([2.0, 0.5], [0.1, -0.2])
MEANS = {"absolute": LINE, "relative": LINE - ORIGIN, "delta": LINE.diff(dim=0, prepend=ORIGIN[None])}
DEFAULTS = {"prediction": "flow", "current": START, "tracking": "exact"}


def sampler(scene, method="path", mean=LINE, **options):
    return handrail.guard(flow(mean, 0.002), scene, XY, method, **DEFAULTS | options)


def places(actions, kind):
    return actions if kind == "absolute" else ORIGIN + (actions.cumsum(0) if kind == "delta" else actions)


@pytest.mark.parametrize("prediction", ["epsilon", "sample", "v_prediction"])
def test_the_sampler_agrees_with_diffusers(prediction):
    scheduler = make("ddim", prediction, timestep_spacing="trailing", clip_sample=False)
    alphas = scheduler.alphas_cumprod

    def network(sample, time, mean):
        return predict(sample, alphas[time[0]].sqrt(), (1 - alphas[time[0]]).sqrt(), prediction, mean, 0.5)

    ours = handrail.guard(network, far(), XY, prediction=prediction, alphas_cumprod=alphas)
    torch.testing.assert_close(ours(noise(), mean=LINE), denoise(scheduler, spread=0.5), atol=1e-3, rtol=0)


@pytest.mark.parametrize("method", GUARDING)
def test_every_method_runs_and_never_hands_over_an_unsafe_chunk(method):
    guarded = sampler([ball(), far()], method)
    with torch.inference_mode():
        actions = guarded(noise(2))
    assert gap(actions[0], start=START) >= 0
    assert [report.outcome == "passed" for report in guarded.guard.reports] == [False, True]
    guarded.guard.remove()
    assert torch.equal(actions[1], guarded(noise(2))[1])


@pytest.mark.parametrize("kind", MEANS)
def test_each_kind_of_action_is_steered_in_physical_units(kind):
    guarded = sampler(ball(), mean=UNITS.normalized(MEANS[kind]), normalizer=UNITS, actions=kind)
    path = places(guarded(noise())[0], kind)
    assert gap(path, start=START) >= 0 and guarded.guard.report.outcome == "corrected"
    assert (path[-1] - LINE[-1]).norm() < 0.1


@pytest.mark.parametrize("kind", MEANS)
def test_it_brakes_along_the_path_and_holds_when_there_is_no_room(kind):
    guarded = sampler(wall(), "none", UNITS.normalized(MEANS[kind]), normalizer=UNITS, actions=kind)
    path = places(guarded(noise())[0], kind)
    steps = path[:, 0].diff(prepend=ORIGIN[:1])
    assert guarded.guard.report.safe and guarded.guard.report.outcome == "brake"
    assert "violated" in guarded.guard.report.cause
    assert -0.7 < path[-1, 0] <= 0 and (path[:, 1] - 0.05).abs().max() < 0.01
    assert steps.min() >= 0 and steps.max() < 0.12 and steps[-1] < steps[0] / 10
    guarded.guard.scene = wall(-0.89)
    guarded.guard.reset()
    torch.testing.assert_close(places(guarded(noise())[0], kind), ORIGIN.expand(ROWS, 2))
    assert guarded.guard.report.safe and guarded.guard.report.outcome == "hold"


def test_the_way_to_the_first_action_counts():
    guarded = sampler(ball((-1.4, 0.05)), "none", current=lambda: np.array([-2.0, 0.05]))
    assert gap(guarded(noise())[0], (-1.4, 0.05), start=[-2.0, 0.05]) >= 0 and guarded.guard.report.fell_back
    guarded.guard.current = None
    guarded.guard.reset()
    guarded(noise())
    assert guarded.guard.report.safe and "position is unknown" in " ".join(guarded.guard.report.notes)


def test_only_the_window_is_judged_and_returned():
    guarded = sampler(wall(), "none", window=slice(1, 6))
    torch.testing.assert_close(guarded(noise())[0], LINE[1:6], atol=0.02, rtol=0)
    assert guarded.guard.report.outcome == "passed"


def test_the_verdict_follows_clipping():
    guarded = sampler(ball(), clip=([-1, -0.1], [1, 0.1]))
    actions = guarded(noise())[0]
    assert actions[:, 1].abs().max() <= 0.1 + 1e-7 and gap(actions, start=START) >= 0 and guarded.guard.report.safe


def test_padding_is_left_alone_and_a_gripper_waits_for_the_arm():
    mean = torch.cat([LINE, torch.linspace(0, 1, ROWS)[:, None], torch.ones(ROWS, 5)], 1)
    guarded = sampler(wall(-0.89), "none", mean, normalizer=handrail.Normalizer([1, 1, 10]), current=[*START, 2.0])
    torch.testing.assert_close(guarded(noise(columns=8))[0], torch.tensor([*START, 2.0]).expand(ROWS, 3))


def test_statistics_may_differ_from_row_to_row():
    units = handrail.Normalizer(torch.linspace(0.5, 2, ROWS)[:, None].expand(ROWS, 2), LINE)
    guarded = sampler(ball(), mean=0 * LINE, normalizer=units)
    assert gap(guarded(noise())[0], start=START) >= 0 and guarded.guard.report.outcome == "corrected"


@pytest.mark.parametrize("method", ["path", "none"])
def test_a_frozen_prefix_stays(method):
    pinned = (torch.arange(ROWS) < 3)[:, None]
    guarded, start = sampler(ball(), method, pinned=pinned), torch.where(pinned, LINE, noise())
    actions = guarded(start)[0]
    assert torch.equal(actions[:3], LINE[:3]) and gap(actions, start=START) >= 0
    guarded.guard.scene = ball(LINE[1].tolist(), 0.05)
    guarded.guard.reset()
    with pytest.raises(handrail.UnsafeError, match="frozen"):
        guarded(start)


@pytest.mark.parametrize(("row", "column"), [(0, 0), (9, 1), (0, 2)])
def test_nan_from_the_network_becomes_a_hold(row, column):
    mean = torch.nn.functional.pad(LINE, (0, 1))
    mean[row, column] = torch.nan
    guarded = sampler(far(), mean=mean, current=[*START, 0.5])
    actions = guarded(noise(columns=3))[0]
    assert (
        actions.isfinite().all() and torch.allclose(actions[:, :2], ORIGIN) and guarded.guard.report.outcome == "hold"
    )


def test_a_hold_never_invents_a_value_for_an_unnamed_column():
    mean = torch.nn.functional.pad(LINE, (0, 1), value=torch.nan)
    with pytest.raises(handrail.UnsafeError, match="too few columns"):
        sampler(far(), mean=mean)(noise(columns=3))
    with pytest.raises(handrail.InputError, match="all 3 columns"):
        sampler(far(), mean=mean, deadline=600)(noise(columns=3))


def test_each_member_of_a_batch_has_its_own_position():
    starts = [START, [0.201, 0.0], [0.0, 0.0]]
    guarded = sampler(ball(), "none", current=starts)
    actions = guarded(noise(3))
    assert [(r.outcome, r.safe) for r in guarded.guard.reports] == [("brake", True), ("hold", True), ("brake", False)]
    torch.testing.assert_close(actions[1, -1], torch.tensor(starts[1]))
    assert not guarded.guard.report.safe


def test_a_moving_obstacle_is_met_at_the_guards_time():
    guarded = sampler(ball((0.0, -10.85), velocity=[0, 1]), "none", dt=0.1, time=0.0)
    guarded(noise())
    assert guarded.guard.report.outcome == "passed"
    guarded.guard.reset()
    guarded.guard.time = lambda: 10.0
    guarded(noise())
    assert guarded.guard.report.fell_back


def follow(state, targets):
    place, speed, trace = np.array(state[:2]), np.array(state[2:]), []
    for target in np.repeat(targets.double().numpy(), 10, 0):
        speed = speed + 0.01 * (100 * (target - place) - 20 * speed)
        trace.append(place := place + 0.01 * speed)
    return np.array(trace)


@pytest.mark.parametrize("method", ["path", "apf", "ros"])
@pytest.mark.parametrize("kind", MEANS)
def test_with_a_servo_the_verdict_is_on_where_the_robot_goes(kind, method):
    state, servo = [*START, 0.5, 0.3], Servo(XY, 0.1, 100, 20)
    guarded = sampler(ball(margin=0.01), method, MEANS[kind], actions=kind, dynamics=servo, current=state)
    targets = places(guarded(noise())[0], kind)
    trace = follow(state, targets)
    assert 0 <= guarded.guard.report.clearance <= gap(trace, start=START) - 0.01 + 1e-6
    assert method != "path" or guarded.guard.report.outcome == "corrected"
    np.testing.assert_allclose(servo.rollout(torch.tensor(state), targets[None])[0, :, :2], trace[9::10], atol=1e-5)


def test_a_servo_that_would_overshoot_a_hold_is_pulled_back():
    state = [*START, 1.0, 0.0]
    guarded = sampler(wall(-0.88), dynamics=Servo(XY, 0.1, 100, 20), current=state)
    assert follow(state, guarded(noise())[0])[:, 0].max() <= -0.88 < follow(state, ORIGIN.expand(ROWS, 2))[:, 0].max()
    assert guarded.guard.report.safe


class Cart(handrail.Dynamics):
    actions, states, dt = ("push",), ("x", "vx"), 0.1
    action_limits = (torch.tensor([-2.0]), torch.tensor([2.0]))

    def rollout(self, state, actions):
        speed = state[1] + 0.1 * actions.cumsum(1)
        return torch.cat([state[0] + 0.1 * speed.cumsum(1), speed], -1)


@pytest.mark.parametrize("channels", [["push"], ["push", "x"]])
def test_with_other_dynamics_the_actions_are_corrected_and_not_the_prediction(channels):
    mean = torch.tensor([1.0, 0.0][: len(channels)]).expand(ROWS, -1)  # it predicts that the cart stays at 0
    guarded = handrail.guard(flow(mean), wall(0.8), channels, prediction="flow", dynamics=Cart(), current=[0.0, 0.0])
    pushes = guarded(noise(2, len(channels)))[..., 0].double()
    assert (0.01 * pushes.cumsum(1).cumsum(1)).amax(1).le(0.8).all() and pushes.abs().max() > 0.1
    assert [(report.safe, report.outcome) for report in guarded.guard.reports] == [(True, "corrected")] * 2
    guarded.guard.current = [0.79, 5.0]
    with pytest.raises(handrail.UnsafeError, match="no safe actions"):
        guarded(noise(1, len(channels)))


def test_a_stalled_network_yields_the_checked_hold():
    released, calls = threading.Event(), []

    def network(sample, time):
        calls.append(torch.is_inference_mode_enabled() and torch.is_autocast_enabled("cpu"))
        released.wait()
        return flow()(sample, time)

    guarded = handrail.guard(network, ball(), XY, prediction="flow", current=START, deadline=0.05)
    with torch.inference_mode(), torch.autocast("cpu"):
        try:
            for _ in range(2):
                torch.testing.assert_close(guarded(noise())[0], ORIGIN.expand(ROWS, 2))
                assert guarded.guard.report.safe and "deadline" in guarded.guard.report.cause
        finally:
            released.set()
        guarded.guard.deadline = 600
        assert gap(guarded(noise())[0]) >= 0 and guarded.guard.report.outcome == "corrected"
    assert all(calls) and len(calls) <= 21  # a late chunk ends at its next step


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prediction": None}, "give prediction"),
        ({"prediction": "epsilon"}, "give alphas_cumprod"),
        ({"prediction": "epsilon", "alphas_cumprod": [0.1, 0.9]}, "must fall"),
        ({"eta": 1.0}, "0 for a flow"),
        ({"deadline": 1.0, "current": None}, "position to hold"),
        ({"dynamics": Servo(XY, 0.1, 100, 20), "current": [0.0]}, "x, y, vx, vy"),
    ],
)
def test_mistakes_name_their_cause(options, cause):
    with pytest.raises(handrail.InputError, match=cause):
        sampler(ball(), **options)(noise())
