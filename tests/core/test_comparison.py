"""The protocol of a comparison, on a task whose right answers are known."""

import csv
import json
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import handrail
from handrail.bench.avoiding import Avoiding, tuning_scene
from handrail.bench.behaviour import overlap
from handrail.bench.comparison import Comparison
from handrail.bench.published import MAZE, beside
from handrail.bench.tuning import spread, usual_choices
from handrail.cli.parser import build_parser
from handrail.methods import METHODS

PLAYED = []


@dataclass(frozen=True)
class Dial(handrail.Method):
    choices: ClassVar = {"turns": (0, 1, 2, 3)}
    turns: int = 0


class Lock(handrail.Benchmark):
    """`path` fails one seed in `every`. Two turns of a dial fail one in four, and anything else always fails."""

    def __init__(self, every=10):
        self.every = every

    def episode(self, method, settings, seed):
        PLAYED.append((method, seed))
        opens = seed % self.every if method.corrects else getattr(method, "turns", 0) == 2 and seed % 4
        return {"success": bool(opens) and not self.untrained, "violated": np.bool_(not opens), "behaviour": 0.5}


def compare(tmp_path, methods, every=10):
    PLAYED.clear()
    words = f"bench {__name__}:Lock --methods {methods} --episodes 40 --tuning 8 --trials 8 --workers 1 --out"
    Comparison(build_parser().parse_args([*words.split(), str(tmp_path)]), Lock, every=every).run("lock")
    return json.loads((tmp_path / "lock.json").read_text())


def test_rivals_are_tuned_alike_on_other_seeds_and_then_share_the_test_s(tmp_path):
    table = compare(tmp_path, f"path {__name__}:Dial apf ros")
    none, path, dial, *_, untrained = table["rows"]
    assert [row["Success"] for row in (none, path, dial, untrained)] == [0, 0.9, 0.75, 0]
    assert "turns=2" in dial["Settings"] and path["Settings"] is None and untrained["Method"] == "path (untrained)"
    assert (dial["Success low"], dial["Success high"]) == pytest.approx((0.598, 0.858), abs=1e-3)
    tuning = Counter(type(method).__name__ for method, seed in PLAYED if seed not in table["seeds"])
    assert tuning == {"Dial": 44, "PotentialField": 44, "Robust": 44}
    assert max(method.candidates for method, _ in PLAYED) == handrail.get_method("path").candidates
    assert "at most half as often" in table["notes"][-1] and "4 of 40 episodes against 10" in table["notes"][-1]
    with (tmp_path / "lock-episodes.csv").open() as file:
        assert sum(int(row["success"]) for row in csv.DictReader(file)) == 36 + 30
    compare(tmp_path, f"path {__name__}:Dial apf ros")
    assert not PLAYED


def test_a_default_that_does_not_win_is_said_not_to_and_a_named_option_is_not_tuned(tmp_path):
    table = compare(tmp_path, f"path {__name__}:Dial,turns=2 best-of-n", every=5)
    assert "more than half as often" in table["notes"][-1] and "8 of 40 episodes against 10" in table["notes"][-1]
    assert {method.turns for method, _ in PLAYED if isinstance(method, Dial)} == {2}


def test_trials_are_distinct_cover_every_value_and_fit_their_methods():
    for name, choices in usual_choices(0.1).items():
        trials = spread(choices, 9)
        assert name in METHODS and len({handrail.get_method(name, **own) for own in trials}) == len(trials)
        assert all({own[key] for own in trials} == set(values) for key, values in choices.items())


def test_overlap_loses_by_stopping_short_and_by_wandering():
    line = np.array([[0.0, 0], [1, 0]])
    assert overlap(np.linspace(*line, 50) ** 2, [line + 1, line], 0.01) == 1
    assert overlap(line / 2, [line], 0.01) == pytest.approx(0.5, abs=0.02)
    assert overlap(np.array([[0.0, 0], [1, 0], [1, 3]]), [line], 0.02) == pytest.approx(0.25, abs=0.02)
    assert overlap(line * np.nan, [line], 0.01) == 0


def test_published_figures_keep_their_spreads():
    row = beside(dict.fromkeys(["S-spec", "C-spec", "Score", "s/step", "NLL"], 1.0), MAZE["none"])
    assert (row["Score"].value, row["Score"].published, row["Score"].spread) == (1, 1.598, 0.174)


def test_d3il_s_tuning_scenes_leave_a_way(shared):
    bench = Avoiding(str(shared / "problems/avoiding"))
    for seed in range(3):
        scene = tuning_scene(bench.pillars, bench.tips, seed)
        assert 2 <= sum(handrail.check(scene, tip).safe for tip in bench.tips) <= len(bench.tips) / 4


def test_d3il_is_judged_in_its_own_simulator(shared):
    pytest.importorskip("d3il")
    bench = Avoiding(str(shared / "problems/avoiding"))
    plain = bench.episode(handrail.get_method("none"), dict(bench.settings), 3)
    modelled = bench.episode(handrail.get_method("path"), {**bench.settings, "dynamics": True}, 0)
    assert (plain["scene"], plain["violated"], modelled["violated"]) == ("cluttered", True, False)
