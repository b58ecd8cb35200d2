"""The options that only the locomotion task has."""

from typing import Any

from handrail.cli.options import benchmark


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    for task in ("hopper", "walker2d"):
        benchmark(benches, task, "bench.locomotion:run", f"{task} under a roof", 20).set_defaults(task=task)
