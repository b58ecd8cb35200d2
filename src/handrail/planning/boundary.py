"""A start and a goal, as the entries that a model pins."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from handrail import validate
from handrail.arrays import Array
from handrail.checking import Checker, Report
from handrail.errors import InputError
from handrail.geometry.margins import as_path
from handrail.geometry.tables import Settings
from handrail.models.model import Model
from handrail.optimize.contacts import find_contacts

OUTSIDE = 1.0
"""How far outside the range of the model's data an end may lie, as a share of that range."""


def position_channels(model: Model) -> list[str]:
    """The pinned channels that are not the velocity of another."""
    pinned = model.config.pinned_channels
    return [name for name in pinned if not (name.startswith("v") and name[1:] in pinned)]


def at_rest(model: Model, pairs: Array) -> Tensor:
    """What the model is given, (path, horizon, channel), for paths between `pairs` (path, 2, axis) of places."""
    values = np.zeros((len(pairs), *model.pinned.shape), np.float32)
    ends = np.zeros((len(pairs), 2, values.shape[-1]))
    ends[..., [model.config.channels.index(axis) for axis in position_channels(model)]] = pairs
    values[:, [0, -1]] = model.normalizer.normalized(ends)
    return torch.from_numpy(values).to(model.pinned.device)


class BoundaryConditions:
    """Each end is a position, at rest, or a value for every pinned channel."""

    def __init__(self, model: Model, start: Any, goal: Any) -> None:
        self.model, self.axes = model, position_channels(model)
        config = model.config
        self.rows: dict[int, Array] = {}
        self.columns = [config.channels.index(axis) for axis in self.axes]
        self.limits = np.array([config.low, config.high])
        pinned = {row % config.horizon for row in config.pinned_rows}
        for what, row, given in (("start", 0, start), ("goal", config.horizon - 1, goal)):
            if (given is None) == (row in pinned):
                raise InputError(f"the model needs a {what}" if given is None else f"the model takes no {what}")
            if given is not None:
                self.rows[row] = self._row(what, validate.vector(what, given))

    def _row(self, what: str, values: Array) -> Array:
        config = self.model.config
        names = self.axes if len(values) == len(self.axes) else config.pinned_channels
        if len(values) != len(names):
            raise InputError(f"{what} must have {len(self.axes)} numbers ({', '.join(self.axes)}), not {len(values)}")
        row = np.zeros(len(config.channels))
        row[[config.channels.index(name) for name in names]] = values
        low, high = self.limits[:, self.columns]
        if (np.abs(row[self.columns] - (low + high) / 2) > (0.5 + OUTSIDE) * (high - low)).any():
            known = ", ".join(f"{axis} {a:.3g} to {b:.3g}" for axis, a, b in zip(self.axes, low, high, strict=True))
            raise InputError(f"the {what} {values.tolist()} is far outside what the model knows: {known}")
        return row

    def _physical(self) -> Tensor:
        values = np.zeros(self.model.pinned.shape)
        for row, given in self.rows.items():
            values[row] = given
        return torch.from_numpy(values)

    def known(self) -> Tensor:
        """(horizon, channel), in the model's units."""
        return self.model.normalizer.normalized(self._physical()).to(self.model.pinned.device, torch.float32)

    def restore(self, states: Tensor) -> Tensor:
        """`states` with the ends exactly as they were given."""
        return torch.where(self.model.pinned.cpu(), self._physical(), states)

    @property
    def velocity(self) -> Array:
        """At the start, along each axis."""
        channels = self.model.config.channels
        return np.array(
            [self.rows[0][channels.index(f"v{axis}")] if f"v{axis}" in channels else 0.0 for axis in self.axes]
        )

    def route(self) -> tuple[Array, Array, Array, Array]:
        """The start, its velocity, the goal, and the least and greatest position that the model knows."""
        start, goal = self.rows.values()
        if np.delete(goal, self.columns).any():
            raise InputError("the plan ends at rest: give the goal as a position")
        return start[self.columns], self.velocity, goal[self.columns], self.limits[:, self.columns]

    @np.errstate(all="ignore")
    def hopeless(self, checker: Checker, now: float) -> Report | None:
        """Why no plan can be safe, if an end alone shows it."""
        config = self.model.config
        pinned = {config.channels.index(name) for name in config.pinned_channels}
        for index, row in self.rows.items():
            contacts = find_contacts(checker, as_path(row[None], np.array([now])), Settings(), 0.0, 0.0)[0]
            for contact in np.sort(contacts[contacts["value"] < 0], order="value"):
                name, part, _, columns = checker.binding.sources[contact["source"]]
                if set(columns) <= pinned and not (index and part.timed):
                    reason = f"the {'goal' if index else 'start'} violates {name} by {-contact['value']:.4g}"
                    return Report(False, float(contact["value"]), name, reason=reason, notes=checker.notes)
        return None
