"""From a batch of samples to the commands that a safety filter reads, and back."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from handrail.arrays import Array, to_numpy
from handrail.hosts.readings import Readings
from handrail.hosts.units import Units
from handrail.normalizer import Normalizer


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
    readings: Readings
    """Actions are in the robot's own units, and commands and origins in the scene's."""

    def rows(self, sample: Tensor) -> range:
        """Those that are executed."""
        return range(sample.shape[1])[self.window]

    def actions(self, sample: Tensor) -> Tensor:
        """What the robot is given for `sample`: un-normalised, then clipped."""
        return self.clipped(self.units.physical(sample))

    def clipped(self, actions: Tensor) -> Tensor:
        """Physical actions within the `clip`."""
        return actions if self.clip is None else actions.clamp(*(end.to(actions) for end in self.clip))

    def commands(self, sample: Tensor) -> Array:
        """(member, row, column), up to the sample's last row."""
        return self.absolute(to_numpy(self.actions(sample))[:, self.window.start :])

    def absolute(self, actions: Array, members: slice = slice(None)) -> Array:
        """The commands that physical `actions` (member, row, column) stand for."""
        if self.kind == "absolute":
            return np.array(self.readings.commanded(actions), order="C")
        offsets = actions.cumsum(1) if self.kind == "delta" else actions
        return np.ascontiguousarray(offsets * self.readings.gains + self.origins[members, None])

    def normalizer(self, count: int, members: slice) -> Normalizer:
        """From the first `count` columns of some members' samples to the scene's units."""
        own = self.units.columns(count, members)
        if not self.readings.converts:
            return own
        gains, zeros = (torch.from_numpy(part[:count]) for part in (self.readings.gains, self.readings.zeros))
        return Normalizer(own.scale.cpu() * gains, (own.offset.cpu() - zeros * (self.kind == "absolute")) * gains)

    @np.errstate(invalid="ignore")
    def encoded(self, sample: Tensor, member: int, offered: Array, commands: Array) -> Array:
        """The executed rows (row, action column) of one member that give `commands`, in the model's units.

        An entry is NaN where the member, whose own commands are `offered`, needs no change.
        """
        rows = self.rows(sample)
        actions, change = commands[: len(rows)], commands[: len(rows)] - offered[: len(rows)]
        if self.kind == "absolute":
            actions = self.readings.written(actions)
        else:
            actions = (actions - self.origins[member]) / self.readings.gains
        if self.kind == "delta":
            actions, change = np.diff(actions, axis=0, prepend=0), np.diff(change, axis=0, prepend=0)
        _, offset, inverse = (
            (part[member % len(part)] if part.ndim == 3 else part) for part in self.units.normalizer.like(actions)
        )
        offset, inverse = (
            part[self.window] if part.ndim == 2 and len(part) > 1 else part for part in (offset, inverse)
        )
        return np.where(change == 0, np.nan, (actions - offset) * inverse)

    def overwritten(self, sample: Tensor, encoded: Array, pinned: Tensor | None) -> Tensor:
        """A copy of `sample` with the `encoded` rows (batch, row, column), but for NaN and what is `pinned`."""
        new = np.full(sample.shape, np.nan)
        new[:, self.window, : encoded.shape[-1]] = encoded
        values = torch.from_numpy(new).to(sample)
        return torch.where(values.isnan() if pinned is None else values.isnan() | pinned, sample, values)


@dataclass
class Rewriter:
    """Rewrites one `member` of a `sample`, whose own commands are `offered`, to give other commands."""

    form: ActionFormat
    sample: Tensor
    member: int
    offered: Array
    pinned: Tensor | None
    _sources: dict[bytes, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.candidates = self.offered[None]
        """(candidate, row, column): the commands of the member's own sample, and then those of any others."""

    def add_candidates(self, samples: Tensor, commands: Array) -> None:
        """Take other `samples` for this member, whose `commands` these are."""
        self.candidates, count = np.concatenate([self.candidates, commands]), len(self.form.rows(samples))
        for sample, own in zip(to_numpy(samples[:, self.form.window, : commands.shape[-1]]), commands, strict=True):
            self._sources[own[:count].tobytes()] = sample

    def __call__(self, commands: Array) -> Array:
        """The commands that the robot would get in place of `commands` (row, column), after rounding and clipping.

        Rows beyond the window are a stop or a look-ahead. They go along with its last row.
        """
        form, sample, own = self.form, self.sample, slice(self.member, self.member + 1)
        if len(commands) < (count := len(form.rows(sample))):
            return commands
        encoded = form.encoded(sample, self.member, self.offered, commands)
        rewritten = form.overwritten(sample[own], encoded[None], self.pinned)
        if form.units.separable:
            actions = form.actions(rewritten)
        else:
            actions = form.actions(torch.cat([sample[: own.start], rewritten, sample[own.stop :]]))[own]
        got = form.absolute(to_numpy(actions)[:, form.window], own)[0]
        self._sources[got.tobytes()] = encoded
        return got if len(commands) == count else np.vstack([got, commands[count:] - commands[count - 1] + got[-1]])

    def encoded(self, actions: Array) -> Array:
        """As `ActionFormat.encoded`. Where `actions` are a result of this, they come out again to the last bit."""
        known = self._sources.get(actions.tobytes())
        return self.form.encoded(self.sample, self.member, self.offered, actions) if known is None else known
