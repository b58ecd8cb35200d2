import math

import numpy as np
import pandas
import pytest
import torch
from oracle import trial

from handrail import (
    Acceleration,
    Ball,
    Box,
    Disc,
    Function,
    Grid,
    HalfSpace,
    InputError,
    Jerk,
    Limit,
    Scene,
    Speed,
    check,
)
from handrail.checking import Checker
from handrail.geometry.tables import DEEPEST, RATCHET, Settings

ACROSS = [[-1.0, 0.0], [1.0, 0.0]]


def test_report_gives_clearance_constraint_and_place():
    scene = Scene([Box([5, 5], [1, 1]), Ball([0.5, 1.0], 0.3, name="post", margin=0.05)], Disc(0.1))
    report = check(scene, [[-3.0, 0.0], *ACROSS], times=0.5)
    assert report.safe
    assert (report.clearance, report.constraint) == (pytest.approx(0.55, abs=1e-4), "post")
    assert (report.row, report.time) == pytest.approx((1.75, 0.875), abs=0.01)
    assert report.point == pytest.approx({"x": 0.5, "y": 0.0}, abs=0.02)


@pytest.mark.parametrize("thickness", [0.0, 1e-12, 1e-3])
def test_a_thin_wall_between_two_rows_is_found(thickness):
    assert not check(Scene([Box([0.123, 0], [thickness, 1])]), ACROSS).safe


def test_the_seam_between_two_blocked_cells_is_no_passage():
    blocked = np.zeros((4, 4))
    blocked[1, 1:3] = blocked[2, 1] = 1
    assert check(Scene([Grid(blocked)]), [[0.5, 2.0], [1.9, 2.0]]).clearance == pytest.approx(-0.5, abs=1e-3)


def test_a_long_graze_along_a_wall_is_proved_on_the_right_side():
    blocked = np.zeros((40, 3))
    blocked[:, 0] = 1
    scene = Scene([Grid(blocked)], Disc(0.1))
    assert check(scene, [[1, 1.1001], [39, 1.1001]]).safe
    assert not check(scene, [[1, 1.1001], [39, 1.0999999]]).safe


def test_a_limit_holds_up_to_its_very_value():
    scene = Scene([Limit("x", max=0.3)], Disc(0.1))
    assert check(scene, [[0.3, 0], [0.3, 1]]).safe
    assert not check(scene, [[0.3, 0], [math.nextafter(0.3, 1), 1]]).safe


def test_what_rounding_could_hide_is_not_called_safe():
    report = check(Scene([Ball([0.1, 0.3], 1e-3)]), [[-1e14, -3e14], [1e14, 3e14]])
    assert not report.safe
    assert not check(Scene([HalfSpace([1, 1], 1.0)]), [[1.0, 1e-17]]).safe


def test_a_single_row_and_an_empty_scene():
    assert check(Scene([Ball([0, 0], 1)]), [[0.5, 0]]).clearance == pytest.approx(-0.5)
    assert check(Scene(), ACROSS).to_dict()["clearance"] is None


def test_every_step_of_a_long_motion_is_checked():
    rows = np.column_stack([np.arange(40.0), np.zeros(40)])
    assert not any(check(Scene([Ball([x + 0.5, 0], 0.1)]), rows).safe for x in range(39))


@pytest.mark.parametrize("seed", range(6))
def test_a_long_motion_has_the_clearance_of_its_worst_step(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(0, 0.02, (500, 2)).cumsum(0)
    rows[234] += random.normal(0, 1, 2)
    scene = Scene([Ball(random.normal(0, 2, 2), 0.05, velocity=[0.1, 0] if i < 1 else None) for i in range(8)])
    times = np.arange(len(rows)) * 0.05
    steps = [check(scene, rows[i : i + 2], times=times[i : i + 2]).clearance for i in range(len(rows) - 1)]
    assert check(scene, rows, times=times).clearance == pytest.approx(min(steps), abs=1e-4)


def test_one_stray_row_in_a_long_motion_is_found():
    rows = np.column_stack([np.linspace(0, 1, 20_000), np.zeros(20_000)])
    rows[12_345, 1] = 9
    assert not check(Scene([Box([0.6, 5], [1, 1e-6])]), rows).safe


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_number_that_is_not_finite_is_unsafe_and_says_so(bad):
    report = check(Scene([Ball([9, 9], 1)]), [[0, 0], [1, bad]])
    assert (report.safe, report.row) == (False, 1)
    assert report.reason.startswith("y is")


def test_a_function_needs_a_bound_and_real_values():
    assert "Lipschitz" in check(Scene([Function(lambda p: p[..., 0] + 5)]), ACROSS).reason
    assert check(Scene([Function(lambda p: p[..., 0] + 5, 1)]), ACROSS).safe
    hole = Function(lambda p: (p[..., 0].abs() - 0.5).sqrt() + 0.1, 10)
    assert "NaN" in check(Scene([Ball([0, 1], 0.1), hole]), ACROSS).reason


def test_a_dip_as_steep_as_the_bound_allows_is_found():
    assert not check(Scene([Function(lambda p: p[..., 0].abs() - 0.01, 1)]), [[-1.0, 0], [1.1, 0]]).safe


def test_a_verdict_still_open_when_the_budget_ends_is_unsafe():
    report = check(Scene([Function(lambda p: 0 * p[..., 0] + 1e-9, 1)]), ACROSS)
    assert not report.safe
    assert "to prove" in report.reason


def test_a_moving_ball_is_checked_in_space_and_time():
    scene = Scene([Ball([0, -1], 0.1, velocity=[0, 1])])
    assert not check(scene, ACROSS, times=[0, 2]).safe
    assert check(scene, ACROSS, times=[2, 4]).clearance == pytest.approx(2**0.5 - 0.1, abs=1e-4)
    with pytest.raises(InputError, match="time"):
        check(scene, ACROSS)


def test_a_track_that_turns_between_two_rows():
    scene = Scene([Ball([0, 0], 0.1, track=[[0, 0, 3], [0.5, 0, 0], [1, 0, 3]])])
    assert check(scene, ACROSS, times=[0, 1]).clearance == pytest.approx(-0.1, abs=1e-4)
    assert not Checker.of(scene, ["x", "y"], timed=True)(torch.tensor(ACROSS), torch.tensor([0, 1]), exact=False).safe
    assert check(scene, ACROSS, times=[1, 2]).clearance == pytest.approx(2.9, abs=1e-4)


def test_a_function_of_time():
    tide = Function(lambda p: p[..., 0] - p[..., 1], 2**0.5, on=["y", "t"])
    assert check(Scene([tide]), [[0, 1], [0, 3]], times=[0, 2]).safe
    assert not check(Scene([tide]), [[0, 1], [0, 3]], times=[0, 4]).safe


def test_speed_and_acceleration():
    rows, times = [[0, 0], [3, 4], [3, 4]], [0, 2, 3]
    assert check(Scene([Speed(3)]), rows, times=times).clearance == pytest.approx(0.5)
    assert check(Scene([Speed([2, 1], each=True, on=["x", "y"])]), rows, times=times).clearance == pytest.approx(-1)
    assert check(Scene([Speed(min=1)]), rows, times=times).clearance == pytest.approx(-1)
    assert check(Scene([Acceleration(2)]), rows, times=times).clearance == pytest.approx(2 - 2.5 / 1.5)


def test_jerk_is_the_third_derivative_at_uneven_times():
    times = np.array([0, 0.1, 0.35, 0.4, 0.9, 1.0])
    rows = np.column_stack([times**3, 5 * times**2 - 4 / 3 * times**3])
    assert check(Scene([Jerk(11)]), rows, times=times).clearance == pytest.approx(1)
    assert check(Scene([Jerk([7, 7], each=True, on=["x", "y"])]), rows, times=times).clearance == pytest.approx(-1)


def test_widths_count_towards_limits_and_rates():
    path, widths = np.array([[0, 0, 0], [1, 0, 0.5], [2, 0, 1.0]]), np.array([[0, 0, 0], [0.1, 0, 0], [0.2, 0, 0]])
    for constraint, margin in ((Limit("x", max=3), 0.8), (Speed(3), 0.4), (Acceleration(2), 0.4)):
        verdict = Checker.of(Scene([constraint]), ["x", "y"], True).prove(path, Settings(), widths)
        assert verdict.bound[0] == pytest.approx(margin)


def test_a_moving_obstacle_counts_at_every_time_within_the_widths():
    checker = Checker.of(Scene([Ball([0, -1], 0.1, velocity=[0, 1])]), ["x", "y"], True)
    path, widths = np.array([[0, 0, 0.0], [0, 0, 0.5]]), np.array([[0, 0, 0], [0, 0, 0.5]])
    assert not checker.prove(path, Settings(), widths).passed
    assert not checker.prove(path[1:], Settings(), widths[1:]).passed
    assert checker.prove(path, Settings(), widths * 0.7).passed


def passes(constraints, rows, easing=RATCHET, references=((0, 0), (0, 0)), **settings):
    path, given = (np.pad(np.array(own, float), ((0, 0), (0, 1))) for own in (rows, references))
    checker = Checker.of(Scene(constraints), ["x", "y"])
    return checker.prove(path, Settings(easing=easing, **settings), references=np.stack([given, 0 * given])).passed


FLOORS = [
    Box([0, -5], [20, 10]),
    Box([0, -5.2], [20, 10], margin=0.2),
    Limit("y", min=0),
    Function(lambda p: p[..., 1], 1),
    Grid(np.arange(20) < np.full((20, 1), 10), origin=[-10, -10]),
]


@pytest.mark.parametrize("floor", FLOORS, ids=lambda floor: floor.kind)
def test_a_start_in_a_violation_may_move_out_but_never_deeper(floor):
    assert passes([floor], [[0, -0.1], [0.1, -0.05], [0.2, 1]])
    assert passes([floor], [[0, -0.1], [0.1, -0.1]])
    assert not passes([floor], [[0, -0.1], [0, 1]], easing=0)
    assert not passes([floor], [[0, -0.1], [0, -0.101], [0, 1]])
    assert not passes([floor], [[0, -0.1], [0, -0.05], [0, -0.06], [0, 1]])
    assert not passes([floor], [[0, -0.1], [0, 1], [0, -0.01]])
    assert not passes([floor, Ball([0, 0.5], 0.01)], [[0, -0.1], [0, 1]])


@pytest.mark.parametrize("floor", FLOORS, ids=lambda floor: floor.kind)
def test_a_response_may_be_as_deep_as_its_references_and_then_as_its_rest(floor):
    given = {"easing": DEEPEST, "references": [[0, -0.1], [0, -0.05]], "transient": 2}
    assert passes([floor], [[0, -0.1], [0, 0], [0, -0.04], [0, -0.045]], **given)
    assert passes([floor], [[0, -0.02], [0, -0.09], [0, 0.1]], **given)
    assert not passes([floor], [[0, -0.1], [0, -0.11], [0, 0], [0, 0]], **given)
    assert not passes([floor], [[0, -0.1], [0, 0], [0, 0], [0, -0.06]], **given)


def test_one_balls_violation_does_not_excuse_its_neighbours():
    balls = [Ball([0, 0], 0.5), Ball([1, 0], 0.05), Ball([9, 9], 1)]
    assert passes(balls, [[0.1, 0], [0.9, 0]])
    assert not passes(balls, [[0.1, 0], [2, 0]])


def test_half_precision_does_not_weaken_a_verdict():
    with torch.autocast("cpu", torch.bfloat16):
        rows = torch.tensor([[-8, 1], [8, 1]], dtype=torch.bfloat16)
        assert not check(Scene([Ball([0.3, 0], 1.0000001)]), rows).safe


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([1.0, 2.0], {}, "shape"),
        ([[1, 2], [3]], {}, "array of numbers"),
        (np.zeros((2, 5)), {}, "5 columns"),
        (ACROSS, {"channels": ["x", "z"]}, "unknown channel 'y'"),
        (ACROSS, {"times": [1, 1]}, "increase"),
    ],
)
def test_bad_input_names_its_cause(rows, options, cause):
    with pytest.raises(InputError, match=cause):
        check(Scene([Ball([0, 0], 1)]), rows, **options)


@pytest.mark.parametrize("block", range(4))
def test_random_cases_agree_with_dense_sampling(block):
    verdicts = [trial(seed).safe for seed in range(100 * block, 100 * block + 100)]
    assert 10 < sum(verdicts) < 90


def test_a_table_in_memory_is_matched_by_name():
    scene, columns = Scene([Ball([1, 3], 0.2)]), {"t": [0.0, 1.0], "Y": [3.0, 3.0], "x": [0.0, 2.0], "note": ["a", "b"]}
    frame = pandas.DataFrame(columns)
    for table in (columns, frame, frame.to_records()):
        assert check(scene, table).clearance == pytest.approx(-0.2, abs=1e-4)
    assert not check(scene, frame.rename(columns=str.lower), ["x", "y"]).safe
    assert not check(scene, pandas.DataFrame([[0, 3], [2, 3]])).safe
    with pytest.raises(InputError, match="none of the names"):
        check(scene, {"a": [0], "b": [1]})


@pytest.mark.parametrize("origin", [pandas.Timedelta(0), pandas.Timestamp("2026-01-01")])
def test_durations_and_dates_are_seconds(origin):
    frame = pandas.DataFrame({"time": origin + pandas.to_timedelta([0, 0.1], unit="s"), "x": [0, 5], "y": [0, 0]})
    for channels in (None, ["x", "y"]):
        assert check(Scene([Speed(max=1)]), frame, channels).clearance == pytest.approx(-49)
    assert check(Scene([Speed(max=1)]), [[0, 0], [5, 0]], times=frame["time"]).clearance == pytest.approx(-49)


def test_channels_find_their_columns_before_they_rename_them():
    scene = Scene([Ball([1, 0], 0.2)])
    for labels in (["Y", "X"], ["y (m)", "x (m)"], pandas.MultiIndex.from_product([["tip"], ["y", "x"]])):
        assert not check(scene, pandas.DataFrame([[0, 0], [0, 5]], columns=labels), ["x", "y"]).safe
    assert not check(scene, pandas.DataFrame([[0, 0], [5, 0]], columns=["a", "b"]), ["x", "y"]).safe
    with pytest.raises(InputError, match="names x"):
        check(scene, pandas.DataFrame([[0, 0], [5, 0]], columns=["y", "b"]), ["x", "y"])
