"""Clearance over time, for each audited recording."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from handrail.auditing.profile import Profile
from handrail.errors import InputError, require
from handrail.io.atomic import replacing

MAX_PANELS = 24
MAX_DIVIDERS = 100
"""More episodes than this are not marked."""
MAX_LABELS = 8
FORMATS = (".png", ".svg", ".pdf")
VIOLATED = "#d55e00"
COLORS = ("#0072b2", "#009e73", "#cc79a7", "#56b4e9", "#e69f00")


def refuse_unplottable(path: Path, recordings: int) -> None:
    """Raise before any work is done if there will be no plot."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"the plot {path} must end in one of {', '.join(FORMATS)}")
    if recordings > MAX_PANELS:
        raise InputError(f"a plot shows at most {MAX_PANELS} recordings, not {recordings:,}")
    require("matplotlib", "plot")


def plot_clearance(path: Path, recordings: Mapping[str, Mapping[str, Profile]]) -> None:
    """Save a panel for each recording, with a line for each of its signals."""
    size = (9, 0.4 + 2.4 * len(recordings))
    figure = require("matplotlib.figure", "plot").Figure(size, dpi=120, layout="constrained")
    for axes, (name, profiles) in zip(
        figure.subplots(len(recordings), squeeze=False)[:, 0], recordings.items(), strict=True
    ):
        axes.set_title(name, loc="left", fontsize=10, parse_math=False)
        _panel(axes, profiles)
    with replacing(path) as scratch:
        figure.savefig(scratch)


def _panel(axes: Any, profiles: Mapping[str, Profile]) -> None:
    lines, first = [], next(iter(profiles.values()))
    for index, profile in enumerate(profiles.values()):
        bins = np.array(profile.bins)
        times, values = bins[:, :2].ravel(), bins[:, 2].repeat(2)
        lines += axes.plot(
            times, np.where(np.isfinite(values), values, np.nan), color=COLORS[index % len(COLORS)], lw=1
        )
        whole_height = {"transform": axes.get_xaxis_transform(), "color": VIOLATED, "alpha": 0.2, "lw": 0.5}
        axes.fill_between(times, 0, 1, where=values < 0, **whole_height)
    axes.axhline(0, color=VIOLATED, lw=1)
    for start in first.episodes[1:] if len(first.episodes) <= MAX_DIVIDERS else ():
        axes.axvline(start, color="0.8", lw=0.6, zorder=0)
    joined = ", episodes end to end" * (len(first.episodes) > 1)
    axes.set(xlabel=("time, s" if first.timed else "row") + joined, ylabel="least clearance")
    axes.margins(x=0)
    if any(profiles) and len(profiles) <= MAX_LABELS:
        for text in axes.legend(lines, list(profiles), loc="upper right", fontsize=8).get_texts():
            text.set_parse_math(False)
