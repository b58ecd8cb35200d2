"""The size of a correction e to some commands: `sum(weights |e|²) + length² |de|² + length⁴ |dde|²`.

Differences run along the rows, and count from zero before the first if the motion has a fixed start. Each row is
measured in the units of `mix`: a shift is `mix @ e`. The matrix is banded, so its inverse is applied in linear time.
"""

from typing import NamedTuple

import numpy as np

from handrail.geometry.compiler import allocating, helper
from handrail.geometry.tables import Table

HELD = 1e20
"""The weight of an entry that may not move."""


class Metric(NamedTuple):
    """The terms of that sum."""

    weights: Table
    """(row, channel). `mix` must not couple channels whose rows are `HELD` differently."""
    mix: Table
    """(channel, channel). A channel whose row is 0 does not move."""
    length: float
    """The number of rows over which a correction is spread."""
    anchored: bool
    order: int = 2
    """The highest differences that count. With 2 a correction is smoother, and overshoots where it levels off."""


@allocating
def factorize(metric: Metric) -> Table:
    """(row, 3, channel): the reciprocal of the diagonal of the matrix's Cholesky factor, and its two bands below."""
    rows, channels = metric.weights.shape
    bands = np.zeros((rows + 2, 3, channels))
    _factorize(metric, bands)
    return bands


@helper
def _factorize(metric: Metric, bands: Table) -> None:
    rows, channels = metric.weights.shape
    for order in range(1, metric.order + 1):
        taps, gain = (-1.0, 1.0, 0.0) if order == 1 else (1.0, -2.0, 1.0), metric.length ** (2 * order)
        for first in range(-order if metric.anchored else 0, rows - order):
            for one in range(max(-first, 0), order + 1):
                for other in range(max(-first, 0), one + 1):
                    for channel in range(channels):
                        bands[first + one, one - other, channel] += gain * taps[one] * taps[other]
    for row in range(rows):
        for channel in range(channels):
            far = bands[row, 2, channel] * bands[row - 2, 0, channel] if row > 1 else 0.0
            near = (
                (bands[row, 1, channel] - far * bands[row - 1, 1, channel]) * bands[row - 1, 0, channel] if row else 0.0
            )
            diagonal = bands[row, 0, channel] + metric.weights[row, channel] - near * near - far * far
            bands[row, 0, channel], bands[row, 1, channel], bands[row, 2, channel] = 1 / np.sqrt(diagonal), near, far


@helper
def shift_for(metric: Metric, bands: Table, first: int, force: Table, scratch: Table, out: Table) -> None:
    """Fill the flat `out` with the inverse matrix times a `force` on the flat commands from `first` on.

    `scratch` is (row + 4, channel).
    """
    (rows, channels), mix = metric.weights.shape, metric.mix
    for row in range(rows + 4):
        for channel in range(channels):
            scratch[row, channel] = 0.0
    for place in range(len(force)):
        if force[place]:
            row, channel = divmod(first + place, channels)
            for column in range(channels):
                scratch[row + 2, column] += force[place] * mix[channel, column]
    for row in range(first // channels, rows):
        own, near, far, factor = scratch[row + 2], scratch[row + 1], scratch[row], bands[row]
        for column in range(channels):
            own[column] = (own[column] - factor[1, column] * near[column] - factor[2, column] * far[column]) * factor[
                0, column
            ]
    for row in range(rows - 1, -1, -1):
        own, near, far = scratch[row + 2], scratch[row + 3], scratch[row + 4 if row + 1 < rows else row + 3]
        for column in range(channels):
            pulled = bands[row + 1, 1, column] * near[column] + bands[row + 2, 2, column] * far[column]
            own[column] = (own[column] - pulled) * bands[row, 0, column]
        for channel in range(channels):
            total = 0.0
            for column in range(channels):
                total += mix[channel, column] * own[column]
            out[row * channels + channel] = total if metric.weights[row, channel] < HELD else 0.0
