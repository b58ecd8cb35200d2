"""The options that only the arm task has."""

from typing import Any

from handrail.cli.options import benchmark, count


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    bench = benchmark(benches, "arm", "bench.arm:run", "an arm among what its cameras see", 300)
    bench.add_argument("--tuning", type=count, help="scenes for each setting of a rival (a fifteenth of the episodes)")
