"""What a filter remembers: seams, stops, pace, positions and time."""

import numpy as np
import pytest
import torch
from guard.toys import gap
from loops import XY, run_exact, towards

import handrail
from handrail import Acceleration, Ball, Box, InputError, Jerk, Limit, SafetyFilter, Scene, Speed


def rates(rows, order, dt=0.1):
    rows = np.vstack([rows[[0] * order], rows, rows[[-1] * order]])
    return np.linalg.norm(np.diff(rows, order, axis=0), axis=1).max() / dt**order


@pytest.mark.parametrize("make", [np.array, np.float32, torch.tensor, lambda rows: torch.tensor(rows).half()])
@pytest.mark.parametrize("pick", [lambda rows: rows[0], lambda rows: rows, lambda rows: rows[None].repeat(3, 0)])
def test_what_is_safe_passes_untouched_in_the_form_that_it_came(make, pick):
    actions = make(pick(towards([0, 0], [1, 0], 0.03)))
    result = SafetyFilter(Scene([Ball([0, 5], 0.2)]), XY, 0.1)(actions, [0, 0])
    assert (result.report.safe, result.report.outcome) == (True, "passed")
    assert (type(result.actions), result.actions.dtype) == (type(actions), actions.dtype)
    assert result.actions.tolist() == (actions[0] if actions.ndim == 3 else actions).tolist()
    assert result.stop[-1].tolist() == actions.reshape(-1, 2)[-1].tolist()


def test_a_safe_candidate_is_preferred_to_a_correction():
    candidates = np.array([towards([0, 0], goal, 0.1) for goal in ([1, 0], [1, 0.05], [0, 1])])
    result = SafetyFilter(Scene([Ball([0.5, 0], 0.1)]), XY, 0.1)(candidates, [0, 0])
    assert result.candidate == 2
    assert np.array_equal(result.actions, candidates[2])


@pytest.mark.parametrize("rows", [1, 8])
@pytest.mark.parametrize("seed", range(3))
def test_limits_hold_across_seams_and_into_a_stop_at_any_moment(seed, rows):
    random, limits = np.random.default_rng(seed), {1: 0.8, 2: 3.0, 3: 40.0}
    scene = Scene([Speed(limits[1]), Acceleration(limits[2]), Jerk(limits[3]), Ball([0.4, 0.0], 0.1)])
    guard, sent, goal = SafetyFilter(scene, XY, 0.1, "exact"), np.zeros((1, 2)), [1, 0]
    count = 0
    for call in range(64 // rows):
        goal = random.uniform(-1, 1, 2) if call * rows % 16 == 8 else goal
        result = guard(towards(sent[-1], goal, 0.07, rows), sent[-1], executed=count)
        count = random.integers(1, rows + 1)
        whole, sent = np.vstack([sent, result.actions, result.stop]), np.vstack([sent, result.actions[:count]])
        assert result.report.safe
        assert gap(whole, (0.4, 0), 0.1) >= 0
        assert all(rates(whole, order) <= limit * (1 + 1e-9) for order, limit in limits.items())
    assert np.linalg.norm(np.diff(sent, axis=0), axis=1).sum() > 0.5


def test_a_correction_keeps_the_policys_pace_and_falls_behind():
    sent, reports = run_exact(SafetyFilter(Scene([Ball([0.4, 0], 0.2)]), XY, 0.1, "exact"), [0, 0], [1, 0], 0.05, 4, 16)
    assert reports[0].outcome == "corrected"
    assert rates(sent, 1) <= 1.25 * 0.5 + 1e-9
    assert sent[-1] == pytest.approx([1, 0])


def test_a_hold_keeps_the_last_command_and_not_the_position_that_has_sagged():
    guard = SafetyFilter(Scene([Limit("y", min=0)]), XY, 0.1)
    command = guard(towards([0, 0.2], [0.2, 0.2], 0.05), [0, 0.2]).actions[-1]
    for _ in range(10):
        result = guard(np.full((8, 2), np.nan), command - [0, 0.01])
        assert (result.report.outcome, result.report.safe) == ("hold", True)
        assert (result.actions == command).all()


@pytest.mark.parametrize("tracking", ["learned", "exact"])
def test_a_position_that_was_not_renewed_is_never_safe(tracking):
    guard = SafetyFilter(Scene([Box([0.4, 0], [0.1, 0.2])]), XY, 0.1, tracking)
    first = guard(towards([0, 0.3], [2, 0.3], 0.1, 16), [0, 0.3])
    second = guard(towards([0, 0], [0, -1], 0.1), [0, 0.3])
    assert (first.report.safe, second.report.safe) == (True, False)
    assert (second.actions == first.actions[-1]).all()


@pytest.mark.parametrize("current", [None, [-0.5, 0.0]])
def test_a_guard_checks_the_seam_with_no_position_or_a_stale_one(current):
    def field(sample, time, line):
        return (sample - line) / time[0]

    scene, sent = Scene([Box([0, 0], [0.1, 1.0])]), []
    sampler = handrail.guard(field, scene, XY, prediction="flow", current=current, tracking="exact")
    for start in (-0.5, 0.1):
        sent += [*sampler(torch.zeros(1, 8, 2), torch.tensor(towards([start, 0], [2, 0], 0.05)).float())[0].tolist()]
    assert handrail.check(scene, sent).safe


def test_the_clock_goes_on_by_itself_and_must_be_set():
    scene = Scene([Ball([0.5, -1.2], 0.1, velocity=[0, 1])])
    guard, sent = SafetyFilter(scene, XY, 0.1, "exact"), [np.zeros(2)]
    with pytest.raises(InputError, match="give the time"):
        guard(np.zeros(2), [0, 0])
    for _ in range(3):
        sent += [*guard(towards(sent[-1], [1, 0], 0.04), sent[-1], time=0.0).actions]
    times = 0.1 * np.arange(len(sent))
    assert gap(sent - times[:, None] * [0, 1], (0.5, -1.2), 0.1) >= 0
    assert sent[-1][0] > 0.7


def test_velocities_follow_their_positions():
    scene, places = Scene([Ball([0.5, 0], 0.1), Limit("vy", -0.01, 0.01)]), towards([0, 0], [1, 0], 0.05, 16)
    guard = SafetyFilter(scene, ["x", "y", "vx", "vy"], 0.1, "exact")
    result = guard(np.hstack([places, np.tile([0.5, 0], (16, 1))]), [0, 0, 0, 0])
    speeds = np.diff(np.vstack([[0, 0], result.actions[:, :2]]), axis=0) / 0.1
    assert result.report.safe
    np.testing.assert_allclose(result.actions[:, 2:], speeds, atol=1e-9)
    assert np.abs(speeds[:, 1]).max() <= 0.01 + 1e-9


def test_a_scene_that_changes_takes_effect_and_other_settings_raise():
    guard, ahead = SafetyFilter(Scene(), XY, 0.1, "exact"), towards([0, 0], [1, 0], 0.05)
    for change in (
        lambda: guard.scene.constraints.append(Limit("x", max=0.2)),
        lambda: setattr(guard, "scene", Scene([Limit("x", max=0.1)])),
    ):
        guard.reset()
        change()
        assert handrail.check(guard.scene, guard(ahead, [0, 0]).actions).safe
    with pytest.raises(InputError, match="make a new filter"):
        guard.dt = 0.2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros((8, 3)), [0.2, 0]), r"shape \(8, 3\)"),
        ((np.zeros((0, 2)), [0.2, 0]), "shape"),
        ((np.zeros((1, 1, 8, 2)), [0.2, 0]), "shape"),
        (("left", [0.2, 0]), "must be numbers"),
        ((np.zeros((8, 2)), None), "give the position"),
        ((np.zeros((8, 2)), [0.2, np.nan]), "NaN"),
        ((np.zeros((8, 2)), [0.2, 0, 0]), "position has shape"),
        ((np.zeros((8, 2)), [0.2, 0], -1), "executed"),
        ((np.zeros((8, 2)), [0.2, 0], None, -5.0), "went back"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(arguments, cause):
    first, second = (SafetyFilter(Scene([Ball([0.6, 0], 0.1)]), XY, 0.1) for _ in "ab")
    for guard in (first, second):
        guard(towards([0, 0], [1, 0], 0.03), [0, 0], time=0.0)
    with pytest.raises(InputError, match=cause) as error:
        first(*arguments)
    assert "\n" not in str(error.value)
    own, other = (guard(towards([0.24, 0], [1, 0], 0.03, 16), [0.2, 0]).actions for guard in (first, second))
    assert np.array_equal(own, other)


def test_a_position_far_from_the_last_command_gets_the_stop_and_the_episode_goes_on():
    guard = SafetyFilter(Scene([Ball([0, 5], 0.1)]), XY, 0.1)
    last = guard(towards([0, 0], [1, 0], 0.03), [0, 0]).actions[-1]
    glitch = guard(towards(last, [1, 0], 0.03), [7, 7])
    assert not glitch.report.safe
    assert "far from the last command" in glitch.report.reason
    assert (glitch.actions == last).all()
    assert guard(towards(last, [1, 0], 0.03), last).report.outcome == "passed"


def test_an_unknown_channel_is_an_error_at_construction():
    with pytest.raises(InputError, match="unknown channel 'z'"):
        SafetyFilter(Scene([Limit("z", max=1)]), XY)
