"""A chunk whose actions are rolled out through any `Dynamics`, and corrected until that motion is safe."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from handrail.checking import Report
from handrail.errors import InputError, UnsafeError
from handrail.hosts.chunk import Chunk
from handrail.hosts.lanes import MODELLED, Lane
from handrail.hosts.verdict import GuardReport
from handrail.methods.base import Method
from handrail.methods.path import Path
from handrail.methods.rollout import Shield
from handrail.problem import Problem
from handrail.scene import Scene
from handrail.space import Space


class ShieldedChunk(Chunk):
    """The method steers the states that the sample predicts, if it has any. The verdict is on the rollout alone."""

    def _lane_of(self, scene: Scene, rows: slice) -> Lane:
        guard = self.guard
        assert guard.dynamics is not None
        if self.current is None or self.current.shape[1] != len(guard.dynamics.states):
            raise InputError(f"with these dynamics, current must hold {', '.join(guard.dynamics.states)}")
        self.repairs_only = False  # a safe prediction says nothing of the rollout
        normalizer, pinned = self.units.columns(len(guard.channels), rows), self.pinned
        pinned = None if pinned is None else pinned[:, : len(guard.channels)]
        now = guard.now(scene)
        space = Space(guard.channels, normalizer, pinned=pinned, window=self.window, dt=guard.dt, start_time=now)
        try:
            return Lane(rows, Problem(scene, space))
        except InputError as error:
            if type(guard.method) not in (Method, Path):
                raise InputError(f"this method steers predicted states, and the sample has none: {error}") from error
            return Lane(rows, Problem(Scene(), space))

    @cached_property
    def _shields(self) -> list[Shield]:
        assert self.guard.dynamics is not None
        return [Shield(scene, self.guard.dynamics) for _, scene in self.guard.scenes(len(self.like))]

    def _parts(self, index: int) -> tuple[Shield, Tensor, list[int], float]:
        """One member's shield and state, the columns of the actions, and the time."""
        assert self.current is not None
        shield = self._shields[index if len(self._shields) > 1 else 0]
        columns = [self.guard.channels.index(name) for name in shield.dynamics.actions]
        return shield, self.current[index], columns, self._lane(index).problem.space.start_time

    def check(self, actions: Tensor, index: int) -> Report:
        shield, state, columns, now = self._parts(index)
        report = shield.check(state, actions[index, self.window][:, columns].cpu(), now)
        return replace(report, notes=(*report.notes, MODELLED))

    def check_all(self, actions: Tensor, ahead: bool = False) -> list[Report]:
        return [self.check(actions, index) for index in range(len(actions))]

    def _fall_back(self, sample: Tensor, index: int, cause: str, stops: list[float]) -> tuple[Tensor, GuardReport]:
        """The shield's correction or, where the actions are targets for states of the same names, the hold."""
        shield, state, columns, now = self._parts(index)
        names, tries = shield.dynamics.states, []
        if stops:
            wanted = self.actions(sample)[index, self.window][:, columns].cpu().double().nan_to_num(0.0, 0.0, 0.0)
            tries.append(("corrected", shield(state, wanted, now).actions))
        if set(shield.dynamics.actions) <= set(names):
            tries.append(("hold", state[[names.index(name) for name in shield.dynamics.actions]]))
        width = self.units.width(sample)
        normalizer = self.units.columns(width, slice(index, index + 1))
        for outcome, actions in tries:
            tried = sample.clone()
            tried[index].nan_to_num_(0.0, 0.0, 0.0)
            physical = normalizer.physical(tried[index : index + 1, :, :width].double())
            physical[0, self.window, columns] = actions.to(physical)
            tried[index, self.window, columns] = normalizer.normalized(physical)[0, self.window, columns].to(tried)
            tried = tried if self.pinned is None else torch.where(self.pinned, sample, tried)
            if (report := self.check(self.actions(tried), index)).safe:
                return tried, GuardReport(**vars(report), outcome=outcome, cause=cause if outcome == "hold" else "")
        raise UnsafeError(f"no safe actions were found ({cause}), and these dynamics give no safe way to hold")
