"""The plot of safety against success and against time."""

import math
from pathlib import Path
from typing import Any

from handrail.errors import require
from handrail.io.atomic import replacing
from handrail.results.figures import Figure
from handrail.results.table import Table

METHOD, VIOLATED, SUCCESS, SECONDS = COLUMNS = ("Method", "Violated", "Success", "Seconds")
"""A table with these columns can be plotted. `Violated` and `Success` are shares of the episodes."""
MARKERS = "osD^vPX"


def plot_tradeoff(path: Path, table: Table) -> None:
    """Save two panels with a point for each row. The bars are 95% intervals."""
    figure = require("matplotlib.figure", "plot").Figure((11, 4.5), layout="constrained")
    success, time = figure.subplots(1, 2, sharey=True)
    for index, row in enumerate(table.rows):
        violated, violated_bar = _point(row.get(VIOLATED), 100)
        style = {"fmt": MARKERS[index % len(MARKERS)], "color": f"C{index % 10}", "elinewidth": 0.8, "clip_on": False}
        for panel, (x, bar) in ((success, _point(row.get(SUCCESS), 100)), (time, _point(row.get(SECONDS), 1))):
            panel.errorbar(x, 100 - violated, violated_bar[::-1], bar, label=_literal(row.get(METHOD)), **style)
    success.set(xlabel="Success, % of episodes", ylabel="No violation, % of episodes", xlim=(-2, 102), ylim=(-2, 102))
    time.set(xlabel="Processor seconds an episode")
    if all(_point(row.get(SECONDS), 1)[0] > 0 for row in table.rows):
        time.set_xscale("log")
    for panel in (success, time):
        panel.grid(alpha=0.3)
    figure.suptitle(_literal(table.title))
    figure.legend(*success.get_legend_handles_labels(), loc="outside right center", frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def _point(cell: Any, scale: float) -> tuple[float, list[list[float]]]:
    """A cell's value, and how far its interval reaches below and above that."""
    figure = cell if isinstance(cell, Figure) else Figure(cell if isinstance(cell, int | float) else math.nan)
    reaches = figure.value - figure.low, figure.high - figure.value
    return scale * figure.value, [[scale * reach if reach > 0 else 0.0] for reach in reaches]


def _literal(text: Any) -> str:
    """Matplotlib would read a pair of dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
