"""Checkers for a part of a bound scene: one constraint alone, or all but some."""

import copy
from collections.abc import Collection
from functools import cached_property

import numpy as np

from handrail.binding import Binding
from handrail.checking import Checker
from handrail.geometry.builder import EVERYWHERE
from handrail.geometry.tables import ENDLESS, NONE, SHAPES, Table, World


class Isolation:
    """Splits a binding without binding it again. Its checkers take a continuous joint's numbers as they are.

    A constraint is known by its *owner*, the index of its first source. The rules are apart from all the others.
    """

    def __init__(self, binding: Binding) -> None:
        self.binding, world, firsts = binding, binding.world, dict[int, int]()
        self.owners = np.array([firsts.setdefault(id(own.whole), i) for i, own in enumerate(binding.sources)], int)
        """(source,)"""
        self.rules = self._checker(world._replace(pairs=world.pairs[:0]), (), binding.rules)
        self._groups = np.flatnonzero(world.groups["kind"] == SHAPES)
        starts = world.groups["offset"][self._groups]
        self._homes = self._groups[np.searchsorted(starts, np.arange(len(world.shapes)), "right") - 1]
        """(shape,): its group."""
        sources = np.append(world.groups["source"], NONE)[world.pairs["group"]]
        sources = np.where(world.pairs["group"] == NONE, world.pairs["source"], sources)
        self._pair_owners = np.append(self.owners, NONE)[sources]
        """(pair,): `NONE` if its group holds shapes, which may be of several constraints."""
        self._shape_owners = self.owners[world.shapes["source"]]
        self._alone: dict[int, Checker] = {}
        self._others: tuple[frozenset[int], Checker] | None = None

    def alone(self, owner: int) -> Checker:
        """The checker for one constraint."""
        if owner not in self._alone:
            world = self.binding.world
            pairs = [world.pairs[self._pair_owners == owner]]
            for shape in np.flatnonzero(self._shape_owners == owner):
                pairs.append(world.pairs[world.pairs["group"] == self._homes[shape]])
                pairs[-1]["group"] = len(world.groups) + shape
            own = self._ungrouped._replace(pairs=np.concatenate(pairs, dtype=world.pairs.dtype))
            self._alone[owner] = self._checker(own, [owner])
        return self._alone[owner]

    def without(self, owners: Collection[int]) -> Checker:
        """The checker for every other constraint."""
        if self._others is None or self._others[0] != set(owners):
            world, listed = self.binding.world, list(owners)
            shapes, gone = world.shapes.copy(), np.isin(self._shape_owners, listed)
            shapes["margin"][gone] = -ENDLESS  # it stays in its group's tree, and nothing comes near it
            emptied = np.setdiff1d(self._groups, self._homes[~gone])
            pairs = world.pairs[~np.isin(self._pair_owners, listed) & ~np.isin(world.pairs["group"], emptied)]
            others = set(self.owners.tolist()) - set(listed)
            self._others = frozenset(listed), self._checker(world._replace(shapes=shapes, pairs=pairs), others)
        return self._others[1]

    @cached_property
    def _ungrouped(self) -> World:
        """The world with a further group for each shape, which holds that alone."""
        world = self.binding.world
        singles = world.groups[self._homes]
        singles["root"], singles["offset"] = len(world.boxes), np.arange(len(singles))
        return world._replace(
            groups=np.concatenate([world.groups, singles], dtype=world.groups.dtype),
            boxes=np.vstack([world.boxes, EVERYWHERE]),
            links=np.vstack([world.links, np.array([[0, 1, 0, 0]], world.links.dtype)]),
        )

    def _checker(self, world: World, owners: Collection[int], rules: Table | None = None) -> Checker:
        whole, part = self.binding, copy.copy(self.binding)
        part.world, part.rules = world, whole.rules[:0] if rules is None else rules
        part.customs = [own for own in whole.customs if self.owners[own.source] in owners]
        part.fallible = [own for own in whole.fallible if self.owners[whole.sources.index(own)] in owners]
        vars(part)["continuous"] = []
        return Checker(part)
