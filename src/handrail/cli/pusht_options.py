"""The options that only the pusht task has."""

from pathlib import Path
from typing import Any

from handrail.cli.options import benchmark, count


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    bench = benchmark(benches, "pusht", "bench.pusht:run", "a LeRobot policy among keep-out zones", 200)
    bench.add_argument("--rival-episodes", type=count, help="for each row but none and path (as many as theirs)")
    bench.add_argument("--video", type=Path, help="a .gif or .mp4 to write (pusht.gif, in the results' folder)")
