"""The options that only the arm task has."""

from typing import Any

from handrail.cli.options import comparison, count


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    bench = comparison(benches, "arm", "bench.arm:run", "an arm among what its cameras see", 100)
    bench.add_argument("--families", nargs="+", metavar="NAME", help="of scenes, such as moving (the five static ones)")
    bench.add_argument("--cameras", type=count, default=3, help="how many depth cameras there are (%(default)s)")
