"""The options of the 3-D view."""

from pathlib import Path
from typing import Any

from handrail.cli.options import command, seed


def add(commands: Any, benches: Any) -> None:
    """Declare `handrail view`."""
    view = command(commands, "view", "plot.viewer:run", "show a scene and trajectories in 3-D, in the browser")
    view.add_argument("scene", type=Path, metavar="SCENE")
    view.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="such as a plan before and after correction")
    view.add_argument("--host", default="127.0.0.1", help="the address to serve on (%(default)s)")
    view.add_argument("--port", type=seed, default=8080, help="the first port to try (%(default)s)")
