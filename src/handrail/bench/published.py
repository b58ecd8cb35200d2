"""The figures of Xiao et al., SafeDiffuser, ICLR 2025, to print beside the measured ones."""

import math
from dataclasses import replace

from handrail.results.figures import Figure
from handrail.results.table import Row

COLUMNS = ("S-spec", "C-spec", "Score", "s/step", "NLL", "Trap 1", "Trap 2")
"""The order of the figures in each line below. A dash is one that was not published."""
MAZE = {
    "none": "-0.983 -0.894 1.598±0.174 0.006 4.50±0.475",
    "truncate": "-1e-7 -0.759 1.577±0.242 0.024 4.49±0.465",
    "cg": "-0.789 -0.979 0.384±0.020 0.053 6.96±0.350",
    "cg-eps": "-0.853 -0.995 0.383±0.017 0.061 6.98±0.343",
    "invode": "14.0 2e-5 -0.025±0.000 0.018",
    "ros": "0.010 0.010 1.519±0.330 0.106 4.58±0.646 1.00 1.00",
    "ros-cf": "0.010 0.010 1.536±0.306 0.007 4.48±0.298 1.00 1.00",
    "res": "0.010 0.010 1.557±0.289 0.107 4.43±0.561 0.46 0.17",
    "res-cf": "0.010 0.010 1.544±0.280 0.007 4.62±0.652 0.36 0.16",
    "tvs": "0.003 0.003 1.543±0.303 0.107 4.53±0.494 0.47 0.21",
    "tvs-cf": "0.003 0.003 1.588±0.231 0.007 4.46±0.431 0.48 0.18",
    "res-l10": "0.010 0.010 1.527±0.291 0.011 4.57±0.693 0.39 0.08",
}
LOCOMOTION = {
    "hopper": {
        "none": "-2.180 -1.862 0.455±0.038 0.038",
        "truncate": "0 - 0.436±0.067 0.046",
        "cg": "-0.894 -0.524 0.478±0.038 0.047",
        "ros": "0 0.010 0.430±0.040 0.170",
        "ros-cf": "0 0.010 0.464±0.028 0.040",
    },
    "walker2d": {
        "none": "-9.375 -4.891 0.346±0.106 0.037",
        "truncate": "0 - 0.286±0.180 0.105",
        "cg": "-0.575 -0.326 0.208±0.140 0.053",
        "ros": "0 0.010 0.312±0.165 0.183",
        "ros-cf": "0 0.010 0.321±0.119 0.040",
    },
}


def beside(measured: Row, line: str | None) -> Row:
    """The `measured` cells, each with its published figure and spread from a `line` of these tables."""
    row = dict(measured)
    for name, text in zip(COLUMNS, (line or "").split(), strict=False):
        if text != "-":
            published, _, spread = text.partition("±")
            own = row[name] if isinstance(row[name], Figure) else Figure(row[name])
            row[name] = replace(own, published=float(published), spread=float(spread) if spread else math.nan)
    return row
