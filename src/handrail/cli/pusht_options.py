"""The options that only the pusht task has."""

from typing import Any

from handrail.cli.options import benchmark


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    benchmark(benches, "pusht", "bench.pusht:run", "a LeRobot policy among keep-out zones", 200)
