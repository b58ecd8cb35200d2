"""A planner's samples: those that a search asks for, or whole plans that a method steers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from handrail.arrays import Array, joined, to_numpy
from handrail.errors import InputError
from handrail.methods.base import Method, Step
from handrail.models.model import Model
from handrail.planning.boundary import BoundaryConditions, at_rest, position_channels
from handrail.planning.plan import Plan
from handrail.planning.realization import PREDICTED
from handrail.problem import Problem
from handrail.sampling.loop import Steer
from handrail.sampling.model import sample
from handrail.scene import Scene
from handrail.space import Space
from handrail.trajectory import Trajectory

AT_ONCE = (32, 512)
"""The most paths in one call of the network, on a CPU and on a GPU."""


class Draw(NamedTuple):
    """Some samples to draw."""

    known: Tensor
    """(sample, horizon, channel), in the model's units: the values of the pinned entries."""
    steps: int | None
    steer: Steer | None = None


@dataclass
class Sampler:
    """A model, how it is sampled, and one stream of noise."""

    model: Model
    seed: int
    sampler: str | None
    watch: Callable[[Tensor], None] | None

    @cached_property
    def _generator(self) -> torch.Generator:
        return torch.Generator(self.model.pinned.device).manual_seed(self.seed % 2**63)

    def rows(self, draws: Sequence[Draw]) -> list[Array]:
        """The physical rows (sample, row, channel) of each. Those that nothing steers share the network's calls."""
        found: dict[int, Array] = {}
        for (steps, steer), run in _grouped(draws).items():
            known = torch.cat([draws[index].known for index in run])
            parts = known.split(len(known) if steer else AT_ONCE[not known.is_cpu])
            rows = self.model.normalizer.physical(to_numpy(joined([self._draw(own, steer, steps) for own in parts], 0)))
            if not np.isfinite(rows).all():
                raise InputError("the model gives NaN")
            found |= zip(run, np.split(rows, np.cumsum([len(draws[index].known) for index in run])[:-1]), strict=True)
        return [found[index] for index in range(len(draws))]

    def paths(self, pairs: Array, steps: int | None) -> Array:
        """The places (path, row, axis) of unguided samples between `pairs` (path, 2, axis) of places."""
        columns = [self.model.config.channels.index(axis) for axis in position_channels(self.model)]
        return self.rows([Draw(at_rest(self.model, pairs), steps)])[0][..., columns]

    def plans(
        self,
        scenes: Sequence[Scene],
        method: Method,
        start: Any,
        now: float,
        steps: int | None,
        exploring: bool = False,
    ) -> Iterator[Plan]:
        """A checked sample for each scene, from one batch. Neighbours that are the same scene are steered together."""
        model, config = self.model, self.model.config
        space = Space(config.channels, model.normalizer, pinned=model.pinned, dt=config.dt, start_time=now)
        runs = [list(run) for _, run in groupby(scenes, id)]
        rows = [slice(*pair) for pair in pairwise(accumulate(map(len, runs), initial=0))]
        problems = [Problem(run[0], space) for run in runs]
        ends = [BoundaryConditions(model, run[0].start if start is None else start, run[0].goal) for run in runs]

        def steer(step: Step) -> Tensor:
            step = replace(step, exploring=exploring)
            return joined(
                [method.step(step.part(own), problem) for own, problem in zip(rows, problems, strict=True)], 0
            )

        known = [end.known().expand(len(run), -1, -1) for end, run in zip(ends, runs, strict=True)]
        drawn = self._draw(torch.cat(known), steer if exploring or not method.candidates else None, steps)
        acts = config.pinned_channels and set(config.pinned_channels) < set(config.channels)
        for problem, end, own in zip(problems, ends, rows, strict=True):
            if (refusal := end.hopeless(problem.checker, now)) is not None:
                yield from [Plan(None, refusal)] * len(drawn[own])
                continue
            problem.checker.notes += (PREDICTED,) if acts else ()
            motions = end.restore(space.states(method.finish(drawn[own], problem).double()).cpu())
            times, finite = space.times(motions), np.asarray(np.isfinite(to_numpy(motions)).all((1, 2)))
            for motion, usable in zip(motions, finite, strict=True):
                report = problem.checker(motion, times, exact=False) or problem.checker(motion, times)  # the worst one
                yield Plan(Trajectory(motion, config.channels, times) if usable else None, report)

    def _draw(self, known: Tensor, steer: Steer | None, steps: int | None) -> Tensor:
        watch = self.watch

        def watched(step: Step) -> Tensor:
            result = steer(step) if steer else step.proposed
            if watch:
                watch(self.model.normalizer.physical(result))
            return result

        return sample(self.model, known, self._generator, watched if watch else steer, steps, self.sampler)


def _grouped(draws: Sequence[Draw]) -> dict[tuple[int | None, Steer | None], list[int]]:
    groups: dict[tuple[int | None, Steer | None], list[int]] = {}
    for index, draw in enumerate(draws):
        groups.setdefault((draw.steps, draw.steer), []).append(index)
    return groups
