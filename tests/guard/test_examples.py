import runpy
from pathlib import Path

import pytest

from handrail.bench.speed_guard import rows

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.mark.parametrize("name", ["scheduler", "function", "policy"])
def test_the_example_steers_its_chunk(name, capsys):
    runpy.run_path(str(EXAMPLES / f"guard_{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.startswith("safe:") and "corrected" in printed


def test_the_speed_rows_hold_ordered_percentiles():
    for row in rows(quick=True):
        assert 0 < row["p50, ms"] <= row["p99, ms"] <= row["max, ms"] and row["unsafe"] == 0
