"""From a batch of samples to the commands that a safety filter reads, and back."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from handrail.arrays import Array, to_numpy
from handrail.hosts.units import Units


@dataclass(frozen=True)
class ActionFormat:
    """Samples are (batch, time, column). Commands are absolute and physical, from the window's first row on."""

    units: Units
    window: slice
    kind: str
    """`absolute`, `relative` or `delta`."""
    clip: tuple[Tensor, Tensor] | None
    origins: Array
    """(batch, column): what relative and delta actions start from."""

    def rows(self, sample: Tensor) -> range:
        """Those that are executed."""
        return range(sample.shape[1])[self.window]

    def actions(self, sample: Tensor) -> Tensor:
        """What the robot is given for `sample`: un-normalised, then clipped."""
        return self.clipped(self.units.physical(sample))

    def clipped(self, actions: Tensor) -> Tensor:
        """Physical actions within the `clip`."""
        return actions if self.clip is None else actions.clamp(*(end.to(actions) for end in self.clip))

    def commands(self, sample: Tensor, members: slice = slice(None)) -> Array:
        """(member, row, column), up to the sample's last row."""
        alone = self.units.separable
        actions = self.actions(sample[members]) if alone else self.actions(sample)[members]
        return self.absolute(to_numpy(actions)[:, self.window.start :], members)

    def absolute(self, actions: Array, members: slice = slice(None)) -> Array:
        """The commands that physical `actions` (member, row, column) stand for."""
        if self.kind == "absolute":
            return np.array(actions, order="C")
        return (actions.cumsum(1) if self.kind == "delta" else actions) + self.origins[members, None]

    @np.errstate(invalid="ignore")
    def encoded(self, sample: Tensor, member: int, offered: Array, commands: Array) -> Array:
        """The executed rows (row, action column) of one member that give `commands`, in the model's units.

        An entry is NaN where the member, whose own commands are `offered`, needs no change.
        """
        rows = self.rows(sample)
        actions, change = commands[: len(rows)], commands[: len(rows)] - offered[: len(rows)]
        if self.kind != "absolute":
            actions = actions - self.origins[member]
        if self.kind == "delta":
            actions, change = np.diff(actions, axis=0, prepend=0), np.diff(change, axis=0, prepend=0)
        _, offset, inverse = (
            (part[member % len(part)] if part.ndim == 3 else part) for part in self.units.normalizer.like(actions)
        )
        offset, inverse = (part[self.window] if part.ndim == 2 and len(part) > 1 else part for part in (offset, inverse))
        return np.where(change == 0, np.nan, (actions - offset) * inverse)

    def overwritten(self, sample: Tensor, encoded: Array, pinned: Tensor | None) -> Tensor:
        """A copy of `sample` with the `encoded` rows (batch, row, column), but for NaN and what is `pinned`."""
        new = np.full(sample.shape, np.nan)
        new[:, self.window, : encoded.shape[-1]] = encoded
        values = torch.from_numpy(new).to(sample)
        return torch.where(values.isnan() if pinned is None else values.isnan() | pinned, sample, values)

    def received(self, sample: Tensor, member: int, offered: Array, pinned: Tensor | None, commands: Array) -> Array:
        """The commands that the robot would get, if one member were rewritten to give `commands` (row, column).

        Rows beyond the window are a stop or a look-ahead. They go along with its last row.
        """
        count, own = len(self.rows(sample)), slice(member, member + 1)
        if len(commands) < count:
            return commands
        rewritten = self.overwritten(sample[own], self.encoded(sample, member, offered, commands)[None], pinned)
        if not self.units.separable:
            rewritten = torch.cat([sample[:member], rewritten, sample[member + 1 :]])
            actions = self.actions(rewritten)[own]
        else:
            actions = self.actions(rewritten)
        got = self.absolute(to_numpy(actions)[:, self.window], own)[0]
        return got if len(commands) == count else np.vstack([got, commands[count:] - commands[count - 1] + got[-1]])
