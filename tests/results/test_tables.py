"""Intervals, stored tables and their plot."""

import csv
import json
import math
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image
from scipy import stats

from handrail import __version__
from handrail.bench.runner import Runner
from handrail.cli import main
from handrail.results.figures import Figure, mean, median, share, sign_test
from handrail.results.files import read_table

OLD = Path(__file__).with_name("maze-0.2.0.json")
"""Written by release 0.2.0's `bench maze --seeds 2 --methods none ros invode path`."""


@pytest.mark.parametrize("hits", [0, 1, 17, 40])
def test_a_share_has_wilson_s_interval(hits):
    figure = share(index < hits for index in range(40))
    assert (figure.low, figure.high) == pytest.approx(stats.binomtest(hits, 40).proportion_ci(method="wilson"))


def test_the_other_statistics_are_scipy_s():
    values = np.random.default_rng(0).exponential(size=30)
    assert (mean(values).low, mean(values).high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert (median(values).low, median(values).high) == tuple(stats.quantile_test(values).confidence_interval())
    assert all(math.isnan(figure.low) for figure in (mean([1]), median(range(5)), share([]), mean([]), median([])))
    assert sign_test([1] * 9 + [0] * 2, [1] + [0] * 8 + [1] * 2) == (8, 2, pytest.approx(stats.binomtest(8, 10).pvalue))
    assert sign_test([1], [1]) == (0, 0, 1)


def test_a_report_keeps_numbers_as_numbers_and_text_as_text(tmp_path, capsys):
    runner = Runner(Namespace(out=tmp_path, seed=3, model=Path("mine")))
    rows = [
        {"Method": name, "Violated": share([1, 0, 0]), "Success": share([1] * 3), "Seconds": mean([1, 2, 4.0])}
        | {"Score": Figure(np.float32(-0.5), published=1.5, spread=0.25), "Least": math.inf}
        for name in ("=1+1", "007", 'a "b", $c^$')
    ]
    table = runner.report("own", "Own", rows, ["A note."], runner.seeds(3), [{"seed": 1, "cause": "-x"}])
    assert "| 33.3% [6.1, 79.2] | 100% [43.9, 100] |" in (printed := capsys.readouterr().out)
    assert "-0.500 (1.5 ± 0.25)" in printed
    stored = json.loads((tmp_path / "own.json").read_text())
    assert stored["seeds"] == [3 * 2**20 + index for index in range(3)]
    assert (stored["options"], stored["versions"]["handrail"]) == ({"seed": 3, "model": "mine"}, __version__)
    assert stored["rows"][0]["Violated"] == 1 / 3 and stored["rows"][0]["Least"] is None
    assert str(read_table(tmp_path / "own.json")) == str(table)
    with (tmp_path / "own.csv").open(newline="") as file:
        read = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert [row["Method"] for row in read] == ["'=1+1", "007", 'a "b", $c^$']
    assert (read[0]["Score"], read[0]["Score published spread"]) == (-0.5, 0.25)
    assert [json.loads(read[0][name]) == stored[name] for name in ("seeds", "options", "versions")] == [True] * 3
    assert pandas.read_csv(tmp_path / "own.csv")["Violated high"].dtype == float
    assert (tmp_path / "own-episodes.csv").read_text() == '"seed","cause"\n1,"\'-x"\n'
    assert np.asarray(Image.open(tmp_path / "own.png")).std() > 0


def test_seeds_for_tuning_are_never_a_test_s():
    runners = [Runner(Namespace(seed=seed)) for seed in (0, 1)]
    assert len({seed for own in runners for tuning in (False, True) for seed in own.seeds(2**19, tuning)}) == 2**21


def test_a_table_of_format_1_opens_with_its_numbers(tmp_path, capsys):
    assert main(["bench", "show", str(OLD), "--out", str(tmp_path)]) == 0
    assert "1.784 (1.519)" in capsys.readouterr().out
    _, ros, invode, path = json.loads((tmp_path / OLD.name).read_text())["rows"]
    assert (ros["Method"], ros["Score"], ros["Score published"], ros["Trap 1 published"]) == ("ros", 1.784, 1.519, 1)
    assert (invode["C-spec"], invode["C-spec published"]) == (6.3e-4, 2e-5)
    assert (path["NLL"], path["Crosses"], path["Enters"], path["Refused"]) == (87.484, 0, 1, 0)
    assert main(["bench", "show", str(tmp_path / OLD.name), "--out", str(tmp_path)]) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 3, "title": "", "rows": []}', "format 3"),
        ("[]", "not a table"),
        ("{", "damaged"),
        ('{"format": 1, "title": "", "rows": [1]}', "damaged"),
        ('{"format": 2, "title": "", "columns": ["a"], "shares": ["a"], "rows": [{"a": "x"}]}', "finite number"),
    ],
)
def test_a_bad_table_has_a_one_line_cause(text, cause, tmp_path, capsys):
    (tmp_path / "bad.json").write_text(text)
    assert main(["bench", "show", str(tmp_path / "bad.json")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
