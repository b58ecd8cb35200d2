"""How the rows that an optimiser may move become the path that is checked."""

from typing import NamedTuple

import numpy as np

from handrail.geometry.compiler import compiled, helper, inlined
from handrail.geometry.tables import Table

NO_STENCIL = np.zeros((0, 3, 0))


class Layout(NamedTuple):
    """A path is a fixed `head`, then the commands, then the last command `tail` more times."""

    head: Table
    """(row, channel)"""
    tail: int
    start: float
    """The time of the first command."""
    dt: float
    stencil: Table = NO_STENCIL
    """(channel, 3, channel + 1), or empty. A channel with any weight here follows from the others, at the row before,
    the same row and the next; the last weight is a constant. A velocity is such a channel."""


@inlined
def command_row(layout: Layout, rows: int, row: int) -> int:
    """Which of `rows` commands a row of the path is. It is negative in the head."""
    return min(row - len(layout.head), rows - 1)


@inlined
def is_derived(stencil: Table, channel: int) -> bool:
    """Whether a channel follows from the others."""
    for offset in range(3 if len(stencil) else 0):
        for other in range(stencil.shape[2]):
            if stencil[channel, offset, other]:
                return True
    return False


@helper
def fill_path(layout: Layout, commands: Table, path: Table) -> None:
    """Write the path (row, channel + 1) of `commands` (row, channel)."""
    head, stencil, channels = layout.head, layout.stencil, commands.shape[1]
    for row in range(len(path)):
        own = command_row(layout, len(commands), row)
        for channel in range(channels):
            path[row, channel] = head[row, channel] if own < 0 else commands[own, channel]
        path[row, channels] = layout.start + (row - len(head)) * layout.dt
    for channel in range(len(stencil)):
        for row in range(max(len(head), 1), len(path) if is_derived(stencil, channel) else 0):
            total = stencil[channel, 1, channels]
            for offset in range(3):
                for other in range(channels):
                    if stencil[channel, offset, other]:
                        total += stencil[channel, offset, other] * (
                            path[min(row + offset - 1, len(path) - 1), other] - path[row, other]
                        )
            path[row, channel] = total


@compiled
def path_of(layout: Layout, commands: Table) -> Table:
    """The path (row, channel + 1) of `commands` (row, channel)."""
    path = np.empty((len(layout.head) + len(commands) + layout.tail, commands.shape[1] + 1))
    fill_path(layout, commands, path)
    return path
