"""Some of a scene's constraints, for a search that needs only the nearest few at each point."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from handrail.arrays import Array
from handrail.constraints import Constraint, Grid
from handrail.geometry.margins import as_path, least_margins
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space

FAR = 1e9
"""The margin where no constraint is left."""


class Layer:
    """Each of `constraints` is a single part. States are (point, channel), and times (point,)."""

    def __init__(self, constraints: list[Constraint], scene: Scene, channels: Sequence[str]) -> None:
        self._arguments = constraints, scene, channels
        self.names = [str(part.name) for part in constraints]
        self.maps = np.array([isinstance(part, Grid) for part in constraints])

    @cached_property
    def problem(self) -> Problem:
        """All of the constraints."""
        constraints, scene, channels = self._arguments
        return Problem(Scene(constraints, scene.body), Space(channels, dt=1.0))

    def __bool__(self) -> bool:
        return bool(self.names)

    def margin(self, states: Array, times: Array | None = None) -> Array:
        """The least margin at each point."""
        return self.nearest(states, 1, times)[0][:, 0]

    def nearest(self, states: Array, count: int, times: Array | None = None, tick: float = 0.0) -> list[Array]:
        """For up to `count` constraints at each point: margins, gradients, indices, and changes within `tick`."""
        binding, count = self.problem.binding, min(count, len(self.names))
        margins, indices, gradients = least_margins(binding.world, binding.rules, states, times, count, cutoff=FAR)
        for custom in binding.customs:
            values, slopes = custom.linearize(as_path(states, times))
            margins, gradients = np.hstack([margins, values]), np.hstack([gradients, slopes[..., :-1]])
            indices = np.hstack([indices, np.full(values.shape, custom.source)])
        if binding.customs:
            chosen = np.arange(len(states))[:, None], margins.argsort(1)[:, :count]
            margins, gradients, indices = margins[chosen], gradients[chosen], indices[chosen]
        later = self.nearest(states, count, times + tick)[0] if tick and times is not None else margins
        return [margins, gradients, indices, later - margins]
