"""The commands that read recordings: `summary`, `audit` and `view`."""

from pathlib import Path
from typing import Any

from handrail.cli.options import command, seed


def add(commands: Any, benches: Any) -> None:
    """Declare them."""
    summary = command(commands, "summary", "cli.summary:run", "say how often a guard stepped in, and why")
    summary.add_argument("logs", nargs="+", type=Path, metavar="LOG")
    audit = command(commands, "audit", "cli.audit:run", "list every violation in logs, trajectories, data sets or bags")
    view = command(commands, "view", "plot.viewer:run", "play logs and trajectories in 3-D, in the browser")
    for parser, paths in ((audit, "+"), (view, "*")):
        parser.add_argument("scene", type=Path, metavar="SCENE")
        parser.add_argument(
            "paths", nargs=paths, type=Path, metavar="PATH", help="a log, a trajectory, a LeRobot data set or a bag"
        )
        parser.add_argument(
            "--signals", nargs="+", metavar="NAME", help="sent, measured or proposed; a data set's features; or topics"
        )
        parser.add_argument("--channels", nargs="+", metavar="NAME", help="names for the columns")
        parser.add_argument(
            "--units", choices=["scene", "si"], help="joints are in the robot's own units, or in radians and metres"
        )
    for parser in (summary, audit):
        parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    audit.add_argument("--csv", type=Path, metavar="FILE", help="also save the table")
    audit.add_argument("--plot", type=Path, metavar="FILE", help="plot the clearance over time, as PNG, SVG or PDF")
    view.add_argument("--episode", type=seed, help="which one to show of each recording (its first)")
    view.add_argument("--host", default="127.0.0.1", help="the address to serve on (%(default)s)")
    view.add_argument("--port", type=seed, default=8080, help="the first port to try (%(default)s)")
