"""The options that only the pusht task has."""

from pathlib import Path
from typing import Any

from handrail.cli.options import comparison


def add(commands: Any, benches: Any) -> None:
    """Declare its commands, and extend the shared ones in `commands.choices`."""
    bench = comparison(benches, "pusht", "bench.pusht:run", "a LeRobot policy among keep-out zones", 200)
    bench.add_argument("--video", type=Path, help="a .gif or .mp4 to write (pusht.gif, in the results' folder)")
