"""A robot whose motion a user's `Dynamics` predicts. No derivative of the dynamics is needed."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.arrays import Array, to_numpy
from handrail.binding import bind
from handrail.checking import Checker, Verdict
from handrail.dynamics import Dynamics
from handrail.errors import InputError, UnsafeError
from handrail.filter.choice import in_order
from handrail.filter.plant import Plant
from handrail.filter.rollouts import Roller, Rollout
from handrail.filter.state import HISTORY, Decision, FilterState, Progress, Request
from handrail.geometry.sweep import NO_WIDTHS
from handrail.geometry.tables import EXACT, RATCHET, STRICT, Settings
from handrail.optimize.contacts import find_contacts
from handrail.optimize.probing import least_mix
from handrail.scene import Scene

PROBES, ROUNDS = 7, 3
KNOTS = 4
"""A random probe is straight between this many random actions."""
PROBE_SIZE = 0.1
"""Its size, as a share of half the actions' range."""
OVERSHOOT = (1.2, 2.5)
"""The multiples of a linear estimate of the correction that are tried."""
BUDGET = 2**15
"""The most scans in one sweep."""
MODELLED = "This covers the motion that the given dynamics predict."
NO_STOP = "The dynamics give no way to stop, so it ends with the last action: set their coast, idle and settled."


@dataclass
class Trial:
    """A rollout, and the checker's verdict on it."""

    rollout: Rollout
    path: Array
    """(row, channel + 1): each state with the action that is taken in it, after some earlier rows."""
    widths: Array
    settings: Settings
    verdict: Verdict

    @property
    def margin(self) -> float:
        """The least clearance, or minus infinity if it is not known."""
        least = min(self.verdict.least[0], self.verdict.bound[0])
        return -math.inf if self.verdict.fault or math.isnan(least) else least


@dataclass(frozen=True)
class Memory:
    """What one call leaves for the next."""

    trial: Trial
    source: str
    """`kept` (the first candidate), `other`, `corrected`, `previous`, or `none` if nothing is safe."""
    correction: Array
    progress: Progress | None


class RolloutPlant(Plant):
    """The dynamics' actions are among `channels`. A motion holds the states, and the actions of other names."""

    def __init__(self, channels: Sequence[str], dynamics: Dynamics) -> None:
        self.roller, self.dynamics, self.channels, self.dt = Roller(dynamics), dynamics, channels, dynamics.dt
        if not set(dynamics.actions) <= set(channels):
            raise InputError(
                f"the dynamics' actions, {', '.join(dynamics.actions)}, must be among {', '.join(channels)}"
            )
        self.columns = [channels.index(name) for name in dynamics.actions]
        self.shown = [index for index, name in enumerate(dynamics.actions) if name not in dynamics.states]
        self.names = (*dynamics.states, *(dynamics.actions[index] for index in self.shown))
        self.probes, self.rounds = PROBES, ROUNDS

    def copy(self) -> "RolloutPlant":
        return copy.copy(self)

    def bind(self, scene: Scene, state: FilterState) -> None:
        self.binding = bind(scene, self.names, True)
        self.checker = Checker(self.binding)

    def read(self, position: Array) -> Array:
        if position.shape != (len(self.dynamics.states),):
            raise InputError(
                f"the state has shape {position.shape}, for the channels {', '.join(self.dynamics.states)}"
            )
        return position

    def observe(self, state: FilterState, sent: Array, idle: float, position: Array | None) -> None:
        state.elapsed += len(sent)
        if state.memory is not None:
            states = state.memory.trial.rollout.states
            predicted = states[min(state.elapsed, len(states) - 1)]
            if position is None or (state.elapsed and (position == states[0]).all()):  # it was not renewed
                position = predicted
            state.strayed = self._strayed(position - predicted, state.elapsed)
        if position is None:
            raise InputError(f"with these dynamics, the position must hold {', '.join(self.dynamics.states)}")
        state.position = position
        if state.history is None:
            state.history = np.zeros((HISTORY, len(self.channels)))
            if self.roller.holds:
                state.history[:, self.columns] = position[
                    [self.dynamics.states.index(own) for own in self.dynamics.actions]
                ]

    def _strayed(self, error: Array, steps: int) -> float:
        allowed = self.dynamics.uncertainty(steps) if steps else None
        excess = float((np.abs(error) - (0.0 if allowed is None else to_numpy(allowed)[-1])).max())
        return excess if excess > 1e-5 else 0.0

    def remember(self, state: FilterState, decision: Decision) -> None:
        state.memory, state.elapsed, state.progress = decision.memory, 0, decision.memory.progress

    def trials(self, state: FilterState, actions: Array) -> list[Trial]:
        """The trial of each of `actions` (batch, step, action), which must be finite."""
        assert state.position is not None
        return [self._trial(state, rollout) for rollout in self.roller.roll(state.position, actions)]

    def _trial(self, state: FilterState, rollout: Rollout) -> Trial:
        count, order = len(self.dynamics.states), int(self.binding.rules["order"].max(initial=0))
        rows = np.hstack([rollout.states, rollout.actions[[*range(len(rollout.actions)), -1]][:, self.shown]])
        before = rows[:0]
        if order and state.memory is not None:  # for the rates across the seam
            earlier, now = state.memory.trial.path[:, :-1], state.memory.trial.settings.lead + state.elapsed
            before = earlier[np.arange(max(now - order, 0), now).clip(max=len(earlier) - 1)].copy()
            before[:, :count] += rows[0, :count] - earlier[min(now, len(earlier) - 1), :count]
        lead, widths = len(before), NO_WIDTHS
        path = np.column_stack([np.vstack([before, rows]), state.time + self.dt * np.arange(-lead, len(rows))])
        if (uncertainty := self.dynamics.uncertainty(len(rows) - 1)) is not None:
            widths = np.zeros_like(path)
            widths[lead + 1 :, :count] = to_numpy(uncertainty)
        settings = Settings(EXACT, RATCHET, lead, budget=BUDGET)
        verdict = self.checker.prove(path, settings, widths)
        if verdict.eased and self.shown and self._chose_a_violation(path[lead : lead + 1]):
            verdict = self.checker.prove(path, settings := settings._replace(easing=STRICT), widths)
        return Trial(rollout, path, widths, settings, verdict)

    def _chose_a_violation(self, first: Array) -> bool:
        """Whether the first row violates a constraint on an action. That is a choice, so nothing excuses it."""
        sources = find_contacts(self.checker, first, Settings(), 0.0, 0.0)[0]["source"].tolist()
        return any(max(self.binding.sources[own].columns) >= len(self.dynamics.states) for own in sources)

    def decide(self, state: FilterState, request: Request) -> Decision:
        options = request.candidates[:, : request.rows]
        usable = np.flatnonzero(np.isfinite(options).all((1, 2)))
        if not len(usable):
            return self.stop(state, request, "an action is not finite")
        if len(usable) > 1 and request.candidates.shape[1] > request.rows and np.isfinite(request.candidates).all():
            ahead = self.trials(state, request.candidates[..., self.columns])
            order = in_order(request.candidates, state.plan, np.array(self.columns))
            usable = np.array(sorted(order, key=lambda own: -min(ahead[own].margin, 0.0)))
        index, tried = int(usable[0]), list[Trial]()
        for source, actions in self._proposals(state, request, options[usable][..., self.columns], tried):
            actions = actions.clip(*self._trusted(state, options[usable])) if source == "corrected" else actions
            tried += (trials := self.trials(state, self._received(request, options[index], actions)))
            for place, trial in enumerate(trials):
                if trial.verdict.passed or request.keep_unsafe:
                    index = int(usable[place + 1]) if source == "other" else index
                    source = "other" if source == "kept" and index else source
                    return self._decision(state, request, trial, source, tried[0], index)
        return self._decision(state, request, max(tried, key=lambda trial: trial.margin), "none", tried[0], index)

    def _trusted(self, state: FilterState, options: Array) -> Array:
        """(2, action): the dynamics' limits, or else thrice the range of the `options` and the last action."""
        if self.roller.limits is not None:
            return np.array(self.roller.limits)
        assert state.history is not None
        known = np.vstack([*options, state.history[-1]])[:, self.columns]
        width = np.ptp(known, axis=0).max() or 1.0
        return np.array([known.min(0) - width, known.max(0) + width])

    def blocks(self, state: FilterState, request: Request) -> bool:
        first = request.candidates[:1, :, self.columns]
        return not (np.isfinite(first).all() and self.trials(state, first)[0].verdict.passed)

    def stop(self, state: FilterState, request: Request, cause: str) -> Decision:
        assert state.history is not None
        if not (self.roller.holds or self.dynamics.coast or len(state.ahead)):
            raise UnsafeError(f"no safe actions were found ({cause}), and these dynamics give no safe way to hold")
        rows, tried = np.tile(state.history[-1], (request.rows, 1)), []
        for _, actions in self._stops(state, request.rows):
            tried += self.trials(state, self._received(request, rows, actions))
        best = next((trial for trial in tried if trial.verdict.passed), None) or max(
            tried, key=lambda trial: trial.margin
        )
        decision = self._decision(state, request._replace(candidates=rows[None]), best, "previous", best, 0)
        decision.fields.update(outcome="hold", cause=cause)
        return decision

    def carry_on(self, state: FilterState) -> Decision | None:
        request = Request(state.ahead[None, : state.unsent], state.unsent)
        (trial,) = self.trials(state, request.candidates[..., self.columns])
        return self._decision(state, request, trial, "kept", trial, 0) if trial.verdict.passed else None

    def _received(self, request: Request, offered: Array, actions: Array) -> Array:
        """`actions` (batch, step, action) within the robot's limits, as the caller will receive them."""
        if (limits := self.roller.limits) is not None:
            actions = actions.clip(*limits)
        if request.received is None:
            return actions
        whole = np.repeat(offered[None], len(actions), 0)
        for inset in (0.0, 2e-7, 5e-4, 4e-3):  # rounding may take an action at a limit beyond it
            whole[..., self.columns] = (
                actions if limits is None else actions.clip(*(limits + np.array([[inset], [-inset]]) * np.abs(limits)))
            )
            received = np.array([request.received(rows) for rows in whole])[..., self.columns]
            if limits is None or (received == received.clip(*limits)).all():
                break
        return received

    def _stops(self, state: FilterState, rows: int) -> Iterator[tuple[str, Array]]:
        """What is left of the last result, and the idle action."""
        assert state.history is not None
        left = state.ahead[:, self.columns] if len(state.ahead) else state.history[:0, self.columns]
        idle = self.roller.idle(state.history[-1:, self.columns]).repeat(rows, 0)
        if len(left):
            yield "previous", np.vstack([left, self.roller.idle(left[-1:]).repeat(rows, 0)])[None, :rows]
        yield "previous", idle[None]

    def _proposals(
        self, state: FilterState, request: Request, options: Array, tried: list[Trial]
    ) -> Iterator[tuple[str, Array]]:
        """Batches of actions, the most wanted first. The caller adds each batch's trials to `tried`."""
        yield "kept", options[:1]
        rows, base, known, random = request.rows, tried[0], 1, np.random.default_rng(0)
        if request.correct and state.memory is not None and state.memory.source == "corrected":
            carried = np.vstack([state.memory.correction[state.elapsed :], 0 * options[0]])[:rows]
            yield "corrected", (base.rollout.actions[:rows] + carried)[None]
        if len(others := options[1 : 1 + self.probes]):
            yield "other", others
        for _ in range(self.rounds if request.correct else 0):
            actions = base.rollout.actions[:rows]
            if (missing := self.probes - (len(tried) - known)) > 0:
                yield "corrected", actions + self._noise(actions, missing, random)
            if (step := self._step(base, tried[known:], rows)) is not None:
                for multiple in OVERSHOOT:
                    yield "corrected", (actions + multiple * step)[None]
            base, known = max(tried, key=lambda trial: trial.margin), len(tried)
        stops, actions = list(self._stops(state, rows)), base.rollout.actions[:rows]
        yield from stops[:-1]
        yield "corrected", actions + np.array([0.25, 0.5, 0.75])[:, None, None] * (stops[-1][1] - actions)
        yield stops[-1]

    def _noise(self, actions: Array, count: int, random: np.random.Generator) -> Array:
        """Smooth random probes (count, step, action)."""
        limits = self.roller.limits
        size = np.ptp(limits, axis=0) / 2 if limits is not None else np.abs(actions - actions.mean(0)).max() or 1.0
        hats = np.array(
            [np.interp(np.linspace(0, KNOTS - 1, len(actions)), range(KNOTS), own) for own in np.eye(KNOTS)]
        )
        return PROBE_SIZE * size * (hats.T @ random.standard_normal((count, KNOTS, actions.shape[1])))

    def _step(self, base: Trial, probes: list[Trial], rows: int) -> Array | None:
        """The least mix of the probes' changes that clears every violation, if the margins are linear in them.

        Where the probes are a model's own samples, the correction stays among motions that the model makes.
        """
        usable = [probe for probe in probes if math.isfinite(probe.margin - base.margin)]
        if not usable:
            return None
        depth = max(-base.margin, 1e-9)
        contacts = find_contacts(self.checker, base.path, base.settings, 2 * depth, 0.0, base.widths)
        weights = least_mix(*contacts, base.path, [probe.path for probe in usable], 0.0)
        changes = np.array([probe.rollout.actions[:rows] for probe in usable]) - base.rollout.actions[:rows]
        return np.tensordot(weights, changes, 1) if weights.any() and np.isfinite(weights).all() else None

    def fields(self, state: FilterState, trial: Trial) -> dict[str, Any]:
        """Of the report on a trial. One that is getting out of more than a margin is not safe."""
        verdict, notes = trial.verdict, (*self.dynamics.notes, MODELLED)
        if verdict.passed and verdict.eased:
            verdict = self.checker.prove_out(trial.path, trial.settings, trial.widths)
        if not trial.rollout.at_rest:
            coast = self.dynamics.coast
            notes += (f"The robot had not settled {coast} steps after its last action." if coast else NO_STOP,)
        fields = self.checker.fields(verdict, trial.path, state.time, self.dt)
        if not fields["safe"] and len(trial.widths) and fields.get("reason"):
            fields["reason"] += ", allowing for the dynamics' uncertainty"
        return fields | {
            "notes": fields["notes"] + notes,
            "allowance": float(trial.widths.max(initial=0)),
            "strayed": state.strayed,
        }

    def _decision(
        self, state: FilterState, request: Request, trial: Trial, source: str, first: Trial, index: int
    ) -> Decision:
        rows, offered = request.rows, request.candidates[index, : request.rows]
        commands = offered[np.minimum(np.arange(len(trial.rollout.actions)), rows - 1)]
        commands[:, self.columns] = trial.rollout.actions
        fields, progress = self.fields(state, trial) | {"outcome": "passed", "cause": ""}, None
        if trial is not first and source != "other":
            cause = self.checker.fields(first.verdict, first.path, state.time, self.dt)
            fields.update(
                outcome="brake" if source in ("previous", "none") else "corrected", cause=cause.get("reason", "")
            )
            places = [own for own in self.binding.columns if own < len(self.dynamics.states)]
            start, (reached, wanted) = (
                trial.rollout.states[0, places],
                (own.rollout.states[: rows + 1, places] for own in (trial, first)),
            )
            fields["deviation"] = float(np.linalg.norm(reached - wanted, axis=1).max())
            progress = (state.progress or Progress()).after(
                start, reached[-1], float(np.linalg.norm(wanted[-1] - start)), rows * self.dt, state.unsent * self.dt
            )
            if progress.stuck and not self.dynamics.coast:
                fields.update(outcome="stuck", cause=f"stuck on {cause.get('constraint')}: {fields['cause']}")
        elif not (commands[:rows] == offered).all():
            fields.update(outcome="corrected", cause="an action is beyond the dynamics' action_limits")
        correction = trial.rollout.actions[:rows] - first.rollout.actions[:rows]
        return Decision(commands, rows, fields, index, offered, Memory(trial, source, correction, progress))
