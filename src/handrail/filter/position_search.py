"""One call of the filter for a robot that is sent positions: pass, else correct, else brake, else hold."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np

from handrail.arrays import Array
from handrail.binding import Binding
from handrail.checking import Checker
from handrail.errors import UnsafeError
from handrail.filter.bypass import LINK_TRIES, TRIES, Bypass, seek_bypass
from handrail.filter.choice import in_order, least_violating
from handrail.filter.explanation import cause_of, contact_fields, obstacle_of, report_fields
from handrail.filter.pace import Steps, joined, longest_steps, paced_rules
from handrail.filter.retreat import retreat
from handrail.filter.roles import Roles
from handrail.filter.state import STALLED_SHARE, Decision, FilterState, Progress, Request
from handrail.filter.tracking import Tracker
from handrail.geometry.tables import RATCHET
from handrail.optimize.corrector import Corrector
from handrail.optimize.layout import NO_STENCIL, Layout, path_of
from handrail.optimize.motion import Attempt, MotionProblem
from handrail.optimize.optimizer import longest
from handrail.optimize.retiming import between
from handrail.optimize.shifts import shifts_at
from handrail.optimize.stopping import eased_to

BUDGET = 2**13
"""The most scans in a sweep of 16 rows, and as many more for every further 16."""
LINK_TARGET = 0.001
"""The clearance, in metres, that a correction aims at for a robot's links."""
STEP_TARGET, ROUNDING_TARGET = 0.02, 4e-6
"""The same for a point, as a share of the policy's longest step, and at least as one of the size of its numbers."""
BRAKES = (0.7, 0.3)
"""Where to try to stop, as shares of the way to the violation."""
SLOWER = (1.0, 0.75, 0.55, 0.4)
"""The shares of its speed at which a clear motion is tried, before it is bent to make room for the robot's response."""
FORESIGHT = 3
"""It is slowed for what lies within so many times the rows that are handed over."""
SWERVE, EASINGS, EASED_SPEED = 0.4, 4, 0.6
"""The reserve bends it by at most this share of the policy's longest step. The allowance may need more, which is sought
in so many stages, each also at this share of the speed."""
BERTH, WIDEST_BERTH = 1.5, 50.0
"""A look-ahead clears an obstacle by this many times the reserve at rest, and by so many targets at most."""
CREEP = (1.0, 0.5, 0.2, 0.08, 0.03)
"""The same through a gap that is too narrow for the reserve."""
REST_AFTER_BYPASS = 2.0
"""The seconds after which earlier bypasses are forgotten, once the robot no longer stalls."""
UNMEASURED = "The robot's position is unknown: it is taken to have started at rest at the first row."
UNKNOWN_ROBOT = "With neither a position nor dt, this covers the commands and not how a robot follows them."


class Positions(Protocol):
    """What a search reads of a `PositionPlant`."""

    binding: Binding
    roles: Roles
    tracker: Tracker | None
    places: Array
    caps: Array
    order: int
    dt: float
    timed: bool
    exact: bool


class Route(NamedTuple):
    """What a correction of one candidate follows. Commands are (row, channel)."""

    wanted: Array
    commands: Array
    size: float
    """How far the `commands` are from what is `wanted`, or infinity if their own path is not clear."""
    stalled: bool
    """Whether the optimiser should begin with a sidestep."""


class PositionSearch:
    """It changes nothing. Commands are (row, channel)."""

    def __init__(self, plant: Positions, state: FilterState, request: Request) -> None:
        assert state.history is not None
        self.plant, self.state, self.request, self.last = plant, state, request, state.history[-1]
        self.bypass = state.bypass if state.bypass.until > state.time - REST_AFTER_BYPASS else Bypass()
        origins = np.array([own if own is not None else self.last for own in (None, state.position, state.offered)])
        self.tops, passing = longest_steps(request.candidates, origins, plant.places, *state.top_steps)
        self.tracker = plant.tracker if plant.timed or state.position is not None else None
        self.passing = self._problem(passing)
        """The problem for actions that are left as they are."""

    @cached_property
    def problem(self) -> MotionProblem:
        """The problem for actions that the filter changes."""
        return self._problem(self.tops)

    def _problem(self, tops: Steps) -> MotionProblem:
        plant, state = self.plant, self.state
        assert state.history is not None
        rules = paced_rules(plant.binding.rules, tops if plant.timed or self.tracker else (0, 0), plant.caps, plant.dt)
        stencil = plant.roles.stencil(plant.dt) if plant.roles.reads_derived else NO_STENCIL
        layout = Layout(state.history[-plant.order :], plant.order - 1, state.time + plant.dt, plant.dt, stencil)
        budget, moving = BUDGET * (1 + self.request.rows // 16), plant.roles.moving if plant.order > 1 else None
        checker = Checker(plant.binding, rules)
        return MotionProblem(checker, layout, self.tracker, RATCHET, budget, self._received, moving)

    @classmethod
    def free_start(cls, plant: Positions, state: FilterState, request: Request) -> Array:
        """Where a robot that was never measured is taken to be: at the first row, corrected if that is unsafe."""
        rows = request.candidates[0]
        if not np.isfinite(rows[0]).all():
            raise UnsafeError("the actions are not finite, and there is no position to hold")
        problem = MotionProblem(Checker(plant.binding), Layout(rows[:0], 0, state.time, plant.dt)).unpaced
        if (
            not request.correct
            or request.keep_unsafe
            or not np.isfinite(rows).all()
            or problem.attempt(rows[:1]).passed
        ):
            return rows[0]
        step = longest_steps(rows[None], rows[[0, 0, 0]], plant.places, 0.0, 0.0)[0][0]
        shifts = shifts_at(plant.binding, rows[0], plant.roles.movable, plant.roles.grippers)
        attempt = Corrector(problem, shifts, _target(plant, rows[0], step), request.fixed)(rows)
        return rows[0] if attempt is None else attempt.commands[0]

    def decide(self) -> Decision:
        """The first candidate that is safe as it is, or else the least correction, or else the stop."""
        request, state, rows = self.request, self.state, self.request.rows
        if state.fault and not request.keep_unsafe:
            return self.fall_back(state.fault)
        in_hand = (
            len(request.candidates) == 1
            and rows <= state.unsent
            and (request.candidates[0, :rows] == state.ahead[:rows]).all()
        )
        if in_hand and (decision := self.carry_on()):
            return decision
        refused: dict[int, Attempt] = {}
        ranked = request.ranked or len(request.candidates) == 1
        for index in (
            range(len(request.candidates)) if ranked else in_order(request.candidates, state.plan, self.plant.places)
        ):
            candidate = request.candidates[index]
            attempt = self._untouched(candidate[:rows])
            if (
                attempt.passed
                and len(candidate) > rows
                and (request.correct or len(request.candidates) > 1)
                and not (ahead := self.passing.unpaced.attempt(candidate)).passed
            ):
                refused[index] = ahead
            elif attempt.passed or request.keep_unsafe:
                return self._decision(attempt, "passed", "", index)
            else:
                refused[index] = attempt
        cause = cause_of(self.passing, refused[0])
        hopeful = least_violating(self.problem.unpaced, request.candidates, refused) if request.correct else []
        routes, corrected = {index: self._route(request.candidates[index]) for index in hopeful}, []
        for index in sorted(routes, key=lambda index: routes[index].size):
            size, found = self._corrected(request.candidates[index], routes[index])
            corrected += [] if found is None else [(size, index, found)]
            if found is not None and routes[index].size < np.inf:
                break
        if corrected:
            _, index, attempt = min(corrected, key=lambda found: found[0])
            untouched = (attempt.commands[:rows] == request.candidates[index, :rows]).all()
            return self._decision(attempt, "passed" if untouched else "corrected", "" if untouched else cause, index)
        for index in refused if not request.correct and request.candidates.shape[1] > rows else ():
            if (attempt := self._untouched(request.candidates[index, :rows])).passed:
                return self._decision(attempt, "passed", "", index)
        return self.fall_back(cause, refused[0], request.correct and request.fixed is None)

    def carry_on(self) -> Decision | None:
        """What is in hand, if it is still safe. It was aimed at the reserve, so the allowance will do."""
        attempt = self.passing.attempt(self.state.ahead, rounded=False)
        return self._decision(attempt, "passed", "", 0) if attempt.passed and not self.state.fault else None

    def fall_back(self, cause: str, refused: Attempt | None = None, may_retreat: bool = False) -> Decision:
        """The first way to stop that is safe, or else the least unsafe: the hold, the stop in hand or a retreat."""
        tried = []
        for outcome, commands in self._stops(refused):
            attempt = (self.problem if outcome == "brake" else self.passing).attempt(commands, outcome == "brake")
            attempt = attempt if attempt.passed or outcome == "brake" else self._but_for_rounding(commands, attempt)
            if attempt.passed:
                return self._decision(attempt, outcome, cause, 0)
            tried += [attempt] * (outcome == "hold")
        hold = max(tried, key=lambda attempt: attempt.clearance)
        if may_retreat and (back := retreat(self.problem, hold, self.request.rows, self._shifts.mix, self._target)):
            return self._decision(back, "corrected", cause, 0)
        return self._decision(hold, "hold", cause, 0)

    def _but_for_rounding(self, hold: Array, rounded: Attempt) -> Attempt:
        """Inside a margin the robot may go no deeper, but the rounding of a hold's numbers does not count as that."""
        if np.abs(rounded.commands - hold).max() > ROUNDING_TARGET * np.abs(hold).max():
            return rounded
        exact = self.passing.attempt(hold, rounded=False)
        eased = exact.verdict.eased or (rounded.verdict.passed and exact.response and exact.response.eased)
        return exact._replace(commands=rounded.commands) if exact.passed and eased else rounded

    def _stops(self, refused: Attempt | None) -> Iterator[tuple[str, Array]]:
        """Commands that stop the robot, the gentlest first. Rows that are fixed at the start stay."""
        request, rows, fixed = self.request, self.request.rows, self.request.fixed
        frozen = 0 if fixed is None else int(fixed[:rows].all(1).cumprod().sum())
        kept = request.candidates[0, :frozen] if frozen else self.last[None][:0]
        if refused is not None and frozen < rows and np.isfinite(wanted := request.candidates[0, :rows]).all():
            (wanted,) = [wanted] if frozen else self.problem.paced(wanted, gently=True)
            blocked = self.problem.unpaced.attempt(wanted).verdict
            reach = (rows if blocked.passed or blocked.fault else blocked.worst[1] - self.problem.lead) - frozen
            for share in BRAKES if reach > 0.1 and not refused.verdict.fault else ():
                slowed = eased_to(kept[-1] if frozen else self.last, wanted[frozen:], share * reach)
                yield "brake", self._stopped(np.vstack([kept, slowed]))
                if self.plant.order > 1 and int(share * reach):
                    yield "brake", self._stopped(wanted[: frozen + int(share * reach)])
        yield "hold", self._stopped(kept)
        if len(self.state.ahead) and not frozen:
            yield "hold", self._padded(self.state.ahead)

    def _stopped(self, commands: Array) -> Array:
        """`commands` and then their stop."""
        return self._padded(self.problem.with_stop(commands))

    def _slowed(self, commands: Array, share: float) -> Array:
        """`commands` at a `share` of their speed, in as many rows, and then their stop."""
        return self._stopped(between(np.vstack([self.last, commands]), share * np.arange(1, len(commands) + 1)))

    def _padded(self, commands: Array) -> Array:
        """With the last row repeated, until there are enough to hand over."""
        if len(commands) >= self.request.rows:
            return commands
        return np.vstack(
            [commands, np.tile(commands[-1] if len(commands) else self.last, (self.request.rows - len(commands), 1))]
        )

    def _with_rates(self, commands: Array) -> Array:
        """`commands` with the channels that follow the places made to."""
        roles, layout, dt = self.plant.roles, self.problem.layout, self.plant.dt
        if not self.plant.timed:  # the offered velocities say how long a row is
            offered, (rates, places) = self.request.candidates[0], zip(*roles.velocities.items(), strict=True)
            fit = np.nansum(np.diff(offered[:, places], axis=0) * offered[1:, rates]) / max(
                np.nansum(offered[1:, rates] ** 2), 1e-300
            )
            dt = float(fit) if fit > 0 else dt
        return np.ascontiguousarray(
            path_of(layout._replace(tail=0, stencil=roles.stencil(dt)), commands)[len(layout.head) :, :-1]
        )

    def _received(self, commands: Array) -> Array:
        commands = self._with_rates(commands) if self.plant.roles.derived else commands
        return commands if self.request.received is None else self.request.received(commands)

    def _untouched(self, actions: Array) -> Attempt:
        commands = self._stopped(actions) if self.plant.order > 1 and np.isfinite(actions).all() else actions
        if len(commands) > len(actions):
            commands = np.vstack([actions, self._received(commands)[len(actions) :]])
        return self.passing.attempt(commands, reserve=not self.request.keep_unsafe, rounded=False)

    def _corrector(self, fixed: Array | None) -> Corrector:
        return Corrector(self.problem, self._shifts, self._target, fixed)

    @cached_property
    def _shifts(self) -> Any:
        return shifts_at(self.plant.binding, self.last, self.plant.roles.movable, self.plant.roles.grippers)

    def _route(self, offered: Array) -> Route:
        """The path to follow for a candidate. A look-ahead is corrected too, so that the actions set out in time."""
        shape, rows, fixed, finite = (
            self.problem.unpaced,
            self.request.rows,
            self.request.fixed,
            np.isfinite(offered).all(),
        )
        joins = fixed is None and finite and (self.plant.timed or self.tracker)
        wanted = joined(self.last, offered, self.plant.places) if joins else offered
        leaned = self._leaned(wanted) if fixed is None else None
        guess, stalled = (wanted, self._stalled) if leaned is None else (leaned, False)
        if finite and shape.attempt(guess).passed:
            return Route(wanted, guess, longest(guess, wanted, self._shifts.units), stalled)
        for berth in self._berths if finite and len(wanted) > rows else ():
            if found := Corrector(shape, self._shifts, berth, fixed)(guess, stalled):
                return Route(wanted, found.commands, longest(found.commands, wanted, self._shifts.units), stalled)
        return Route(wanted, guess, np.inf, stalled)

    @cached_property
    def _berths(self) -> list[float]:
        """The clearances that a route aims at, the widest first."""
        if self.tracker is None:
            return [self._target]
        rest = self.tracker.forecast(self.last[None]).references[1, 1, 1:, :-1]
        widest = min(BERTH * longest(rest, 0 * rest, self._shifts.units), WIDEST_BERTH * self._target)
        return sorted({max(own, self._target) for own in (widest, widest / 3)}, reverse=True)

    def _corrected(self, offered: Array, route: Route) -> tuple[float, Attempt | None]:
        """The size of a candidate's correction, and its result. A clear route is slowed before it is bent."""
        rows, fixed = self.request.rows, self.request.fixed
        actions, wanted = route.commands[:rows], route.wanted[:rows]
        if route.size < np.inf:
            if len(offered) > rows and (actions == wanted).all() and (own := self._untouched(offered[:rows])).passed:
                return route.size, own
            shares = SLOWER if self.tracker and len(offered) > 1 else SLOWER[:1]
            if fixed is None and (found := self._along(actions, self._in_time(route.commands, shares), True)):
                return route.size, found
        found = self._corrector(None if fixed is None else fixed[:rows])(actions, route.stalled)
        if found is not None and self.tracker and fixed is None and route.size < np.inf and len(offered) > 1:
            found = self._eased(actions, found)
        found = found if fixed is not None else self._crept(actions if route.size < np.inf else wanted, found)
        change = np.inf if found is None else longest(found.commands[:rows], wanted, self._shifts.units)
        return change if len(offered) == rows else max(change, route.size), found

    def _in_time(self, route: Array, shares: tuple[float, ...]) -> tuple[float, ...]:
        """The `shares` of its speed at which the look-ahead of a `route` leaves room for the response too.

        A robot that brakes at the last moment swings most where there is least room.
        """
        if len(route) == self.request.rows:
            return shares
        (ahead,) = self.problem.paced(route[: FORESIGHT * self.request.rows], gently=True)
        for index, share in enumerate(shares[:-1]):
            if self.problem.attempt(self._slowed(ahead, share), rounded=False).passed:
                return shares[index:]
        return shares[-1:]

    def _eased(self, actions: Array, found: Attempt) -> Attempt:
        """What was `found` or, if that swerves from clear `actions`, as little of the swerve as the allowance needs."""
        bent, places = found.commands[: len(actions)], self.plant.places
        line = between(np.vstack([self.last, actions]), np.linspace(0, len(actions), 4 * len(actions) + 1))
        distances = np.linalg.norm((bent[:, None] - line)[..., places], axis=2)
        swerve, on_line = distances.min(1).max(), line[np.maximum.accumulate(distances.argmin(1))]
        if not swerve > SWERVE * self.tops[0] > 0:
            return found
        least = SWERVE * self.tops[0] / swerve
        tries = product(np.linspace(least, 1, EASINGS + 1), (1.0, EASED_SPEED))
        for kept, share, speed in sorted((share * speed, share, speed) for share, speed in tries):
            if not least <= kept < 1:
                continue
            eased = bent.copy()
            eased[:, places] = (on_line + share * (bent - on_line))[:, places]
            if (attempt := self.problem.attempt(self._slowed(eased, speed))).passed:
                return attempt
        return found

    @property
    def _stalled(self) -> bool:
        return bool(self.state.progress and self.state.progress.stalled)

    @cached_property
    def _target(self) -> float:
        return _target(self.plant, self.last, self.tops[0])

    def _along(self, actions: Array, shares: Iterable[float], reserve: bool) -> Attempt | None:
        """The `actions` at the first of some `shares` of their speed that passes."""
        (paced,) = self.problem.paced(actions, gently=True)
        slowed = (self._slowed(paced, share) for share in shares)
        return next((own for commands in slowed if (own := self.problem.attempt(commands, reserve)).passed), None)

    def _crept(self, actions: Array, found: Attempt | None) -> Attempt | None:
        """What was `found` or, if that stalls in a gap too narrow for the reserve, a slower pass on the allowance."""
        units, start, whole = self._shifts.units, self.last[None], actions
        (actions,) = self.problem.paced(whole, gently=True) if np.isfinite(whole).all() else (whole,)
        asked = longest(actions[-1:], start, units)
        gained = (
            0.0
            if found is None
            else 1 - longest(found.commands[[len(actions) - 1]], actions[-1:], units) / (asked or 1)
        )
        if self.tracker is None or gained >= STALLED_SHARE or not self.problem.unpaced.attempt(whole).passed:
            return found
        return self._along(actions, (share for share in CREEP if share > gained), False) or found

    def _leaned(self, actions: Array) -> Array | None:
        """The actions on their way round an obstacle against which the robot has stalled, if there is one."""
        now, bypass = self.state.time, self.bypass
        if self._stalled and now > bypass.until and self.tops[0] and np.isfinite(actions).all():
            speed, target = self.tops[0] / self.plant.dt, self._target
            most = TRIES if self.plant.binding.linkage is None else LINK_TRIES
            self.bypass = bypass = (
                seek_bypass(self.problem.unpaced, actions, self._shifts, speed, target, bypass.tries)
                if bypass.tries < most
                else Bypass(until=now, tries=most)
            )
        return bypass.leaned(self.last, actions, self._shifts.units, now)

    def _deviation(self, commands: Array, index: int) -> float:
        rows = self.request.rows
        shifts = (commands[:rows] - self.request.candidates[index, :rows])[:, self.plant.places]
        return float(np.sqrt(np.fmax.reduce((shifts * shifts).sum(1), initial=0)))

    def _decision(self, attempt: Attempt, outcome: str, cause: str, index: int) -> Decision:
        plant, state, rows, commands = self.plant, self.state, self.request.rows, attempt.commands
        fields = report_fields(self.passing, attempt)
        fields.update(outcome=outcome, cause=cause, strayed=state.strayed)
        if fields["safe"] and (contact := contact_fields(self.passing, attempt)):
            fields |= contact
            fields["cause"] = cause or f"the robot is in {fields.get('constraint')}, and goes no deeper"
        if fields["safe"] and (state.fault or (plant.exact and state.strayed)):
            fields.update(safe=False, reason=state.fault or "the robot is not where it was told to be")
        if state.position is None:
            fields["notes"] += (UNMEASURED,) if self.tracker or plant.exact else (UNMEASURED, UNKNOWN_ROBOT)
        offered = self.request.candidates[index, :rows] if self.request.candidates.size else None
        progress = None
        if outcome != "passed" and offered is not None and np.isfinite(offered).all():
            fields["deviation"] = self._deviation(commands, index)
            start, end, wanted = (row[plant.places] for row in (self.last, commands[rows - 1], offered[-1]))
            asked = min(float(np.linalg.norm(wanted - start)), rows * self.tops[0])
            progress = (state.progress or Progress()).after(start, end, asked, rows * plant.dt, state.unsent * plant.dt)
            if progress.stuck and not state.fault:
                obstacle = obstacle_of(self.passing, offered) or fields.get("constraint")
                fields.update(outcome="stuck", cause=f"stuck on {obstacle}: {cause}")
        plan = None if offered is None else self.request.candidates[index]
        return Decision(self._at_rest(commands), rows, fields, index, offered, (self.tops, progress, self.bypass, plan))

    def _at_rest(self, commands: Array) -> Array:
        """With the rows at rest that the check has taken to follow, and no more."""
        rows, end = self.request.rows, len(commands)
        while end > rows and (commands[end - 1] == commands[end - 2]).all():
            end -= 1
        whole = commands[np.minimum(np.arange(end + max(self.plant.order - 1, 1)), end - 1)]
        if self.plant.roles.derived:
            whole[end:] = self._received(whole)[end:]
        return whole


def _target(plant: Positions, row: Array, step: float) -> float:
    if plant.binding.linkage is not None:
        return LINK_TARGET
    return max(STEP_TARGET * step, ROUNDING_TARGET * float(np.abs(row[plant.places]).max(initial=0)), 1e-9)
