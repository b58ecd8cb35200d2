"""The options that only the arm task has."""

from typing import Any

from handrail.cli.options import benchmark


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    benchmark(benches, "arm", "bench.arm:run", "an arm among what its camera sees", 300)
