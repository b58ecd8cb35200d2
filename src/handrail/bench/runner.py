"""One run of a benchmark: its seeds, its jobs and its tables."""

import json
import platform
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from handrail import __version__
from handrail.errors import InputError
from handrail.jobs import Job, run_jobs
from handrail.results import tradeoff
from handrail.results.files import read_table, write_csv, write_table
from handrail.results.table import Row, Table

SEEDS = 2**20
"""Each `--seed` stands for this many seeds of episodes. The first half is for tests, and the second for tuning."""
LIBRARIES = ("numpy", "scipy", "torch", "numba", "mujoco", "gymnasium", "diffusers", "lerobot", "gym-pusht", "pin")
UNRECORDED = ("run", "out", "ray")
"""Options that do not bear on a result."""


class Runner:
    """Takes the options of a `bench` command. Those that it lacks, of `seed`, `out`, `workers` and `ray`, are unset."""

    def __init__(self, options: Namespace) -> None:
        self.options = vars(options)
        self.out: Path | None = self.options.get("out")

    def seeds(self, count: int, tuning: bool = False) -> list[int]:
        """The seeds of `count` episodes. No seed for `tuning` is ever a test's."""
        if count > SEEDS // 2:
            raise InputError(f"a row has at most {SEEDS // 2:,} episodes, not {count:,}")
        first = self.options.get("seed", 0) * SEEDS + tuning * SEEDS // 2
        return list(range(first, first + count))

    def map(self, function: Callable[..., Any], jobs: Sequence[Job]) -> list[Any]:
        """`function(**job)` for each job, on every worker. With `--out`, a second run does only what is missing."""
        journal = self.out and self.out / "episodes"
        return run_jobs(function, jobs, journal, self.options.get("workers"), self.options.get("ray"))

    def report(
        self,
        name: str,
        title: str,
        rows: Sequence[Row],
        notes: Sequence[str] = (),
        seeds: Sequence[int] = (),
        episodes: Sequence[Row] = (),
        plot: bool = True,
    ) -> Table:
        """Print a table and, with `--out`, store it under `name`, with a row for each of its `episodes` beside it."""
        recorded = {key: value for key, value in self.options.items() if key not in UNRECORDED}
        table = Table(title, rows, notes, seeds, json.loads(json.dumps(recorded, default=str)), versions())
        publish(table, self.out and self.out / f"{name}.json", plot)
        if self.out and episodes:
            write_csv(self.out / f"{name}-episodes.csv", episodes)
        return table


def is_for_tuning(seed: int) -> bool:
    """Whether an episode's seed is one of those that no test has."""
    return seed % SEEDS >= SEEDS // 2


def publish(table: Table, path: Path | None, plot: bool = True) -> None:
    """Print a table and, given a JSON file's `path`, store it there, with its CSV file and its plot."""
    print(table, flush=True)
    if path is None:
        return
    write_table(path, table)
    if plot and set(tradeoff.COLUMNS) <= set(table.columns):
        if find_spec("matplotlib"):
            tradeoff.plot_tradeoff(path.with_suffix(".png"), table)
        else:
            print('handrail: no plot, as matplotlib is not installed: run pip install ".[plot]"', file=sys.stderr)


def show(options: Namespace) -> None:
    """`handrail bench show`: print stored tables and, with `--out`, store them again in the present format."""
    tables = {path: read_table(path) for path in options.files}
    targets = [options.out and options.out / f"{path.stem}.json" for path in tables]
    if options.out and len({path.resolve() for path in (*targets, *tables)}) < 2 * len(tables):
        raise InputError(f"a table in {options.out} would overwrite another: choose another --out")
    for table, target in zip(tables.values(), targets, strict=True):
        publish(table, target)


def versions() -> dict[str, str]:
    """Those of Handrail, of Python and of the `LIBRARIES` that are installed, and the kind of machine."""
    found = {"handrail": __version__, "python": platform.python_version(), "platform": platform.platform()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
