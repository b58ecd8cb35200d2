"""From a bound scene and a motion to a verdict, and from that to a report."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from handrail import validate
from handrail.arrays import Array, Values, to_numpy
from handrail.binding import Binding, bind
from handrail.checking.custom import CustomSearch
from handrail.checking.report import Report
from handrail.checking.verdict import Verdict
from handrail.checking.wrapping import either_way
from handrail.geometry.builder import WorldBuilder
from handrail.geometry.clearance import ROUNDING
from handrail.geometry.margins import as_path
from handrail.geometry.sweep import NO_CONTACTS, NO_REFERENCES, NO_WIDTHS, sweep
from handrail.geometry.tables import EXACT, NONE, STRICT, VERDICT, Settings
from handrail.scene import Scene

UNRESOLVED = 64 * ROUNDING
"""A violation below this share of the size of the numbers may be rounding alone."""


class Checker:
    """Proves motions against a binding, in float64. Only this makes a verdict.

    `rules` may stand in for the binding's own, with other numbers.
    """

    def __init__(self, binding: Binding, rules: Array | None = None) -> None:
        self.binding, self.channels, self.notes = binding, binding.channels, binding.notes
        self.rules = binding.rules if rules is None else rules
        self._scene: Scene | None = None

    @classmethod
    def of(cls, scene: Scene, channels: Sequence[str], timed: bool = False) -> "Checker":
        """The checker for a scene. A call of it follows the scene's changes, and `prove` takes it as it is now."""
        _compile()
        checker = cls(bind(scene, validate.names("channels", channels), timed))
        checker._scene = scene
        return checker

    def __call__(self, states: Values, times: Values | None = None, exact: bool = True) -> Report:
        """The report on `states` (row, channel), with straight lines between rows.

        Without `exact`, the search stops once the verdict is proved, and the clearance is only a lower bound.
        """
        checker, path = self.current(), as_path(to_numpy(states), None if times is None else to_numpy(times))
        return checker.report(checker.prove(path, Settings(EXACT if exact else VERDICT)), path)

    def current(self) -> "Checker":
        """Itself or, if the scene that it is `of` has changed, as with a cloud's new frame, a checker for that."""
        if self._scene is None or self.binding.is_of(self._scene):
            return self
        return Checker.of(self._scene, self.channels, self.binding.timed)

    def prove(
        self, path: Array, settings: Settings, widths: Array = NO_WIDTHS, references: Array = NO_REFERENCES
    ) -> Verdict:
        """The verdict on a `path` (row, channel + 1), and on all that is within `widths` of it. See `sweep`."""
        if (columns := self.binding.continuous) and not settings.response:
            return either_way(lambda way: self._prove(way, settings, widths, references), path, columns, self.channels)
        return self._prove(path, settings, widths, references)

    def _prove(self, path: Array, settings: Settings, widths: Array, references: Array) -> Verdict:
        binding = self.binding
        least, bound, _, eased = sweep(binding.world, self.rules, path, widths, references, settings, *NO_CONTACTS)
        if least[0] != least[0]:
            row, column = int(least[1]), int(bound[1])
            name = (*self.channels, "the time")[column]
            return Verdict(least, least, fault=f"{name} is {'NaN' if math.isnan(path[row, column]) else 'not finite'}")
        for custom in binding.customs:
            if least[0] >= 0 or (settings.goal == EXACT and least[0] < 0):
                with np.errstate(all="ignore"):
                    own, other, more = CustomSearch(custom, path, widths, references, settings).run()
                least, bound, eased = least if own[0] >= least[0] else own, min(bound, other), eased or more
        for source in binding.fallible if least[0] >= 0 else ():
            if fault := source.whole.fault():
                found = (math.nan, math.nan, binding.sources.index(source), NONE)
                return Verdict(least, found, eased, f"nothing is proved against {source.name}: {fault}")
        return Verdict(least, bound, eased)

    def prove_out(self, path: Array, settings: Settings, widths: Array = NO_WIDTHS) -> Verdict:
        """The same, where the `settings` may ease a margin on the way out of it. Nothing excuses a contact."""
        verdict = self.prove(path, settings, widths)
        if verdict.passed and verdict.eased:
            bare = self.prove(path, settings._replace(easing=STRICT, margins=0.0), widths)
            return verdict if bare.passed else bare
        return verdict

    def report(self, verdict: Verdict, path: Array) -> Report:
        """A verdict on `path` in words."""
        return Report(**self.fields(verdict, path))

    def fields(self, verdict: Verdict, path: Array, start: float = 0.0, dt: float | None = None) -> dict:
        """The fields of that report. With `dt`, rows are counted by their time since `start`."""
        least, bound, binding = verdict.least[0], verdict.bound[0], self.binding
        _, row, index, pair = verdict.bound if verdict.fault else verdict.worst
        fields: dict = {"safe": verdict.passed, "clearance": min(least, bound), "notes": self.notes}
        source = None if index == NONE else binding.sources[index]
        if verdict.fault:
            where = {"constraint": source.name} if source else {"row": row}
            return fields | where | {"clearance": math.nan, "reason": verdict.fault}
        if source is None:
            return fields
        before, path = int(row), path if verdict.path is None else verdict.path
        first, last, share = path[before].tolist(), path[min(before + 1, len(path) - 1)].tolist(), row - before
        point = {self.channels[own]: first[own] + share * (last[own] - first[own]) for own in source.columns}
        links = binding.links_of(pair) if pair >= NONE else self._custom_links(index, pair)
        fields.update(constraint=source.name, row=row, point=point, link=" and ".join(links) or source.part.link)
        time = first[-1] + share * (last[-1] - first[-1])
        fields.update(time=time if binding.timed else None, row=row if dt is None else round((time - start) / dt, 9))
        least, bound = source.part.in_own_units(least), source.part.in_own_units(bound)
        fields["clearance"] = min(least, bound) if least >= 0 else least
        if math.isnan(least):
            fields["reason"] = f"{source.name} gives NaN"
        elif least < 0 and (pair == NONE or -least > UNRESOLVED * max(map(abs, (1e-300, *point.values())))):
            fields["reason"] = f"{source.name} is violated by {-least:.4g}"
        elif not verdict.passed:
            between = f"{min(bound, least):.3g} and {abs(least):.3g}"
            fields["reason"] = f"too close to {source.name} to prove: the clearance lies between {between}"
        if verdict.remark and not verdict.passed:
            fields["reason"] += f" ({verdict.remark})"
        return fields

    def _custom_links(self, source: int, pair: int) -> list[str]:
        labels = next(custom.labels for custom in self.binding.customs if custom.source == source)
        return labels[-2 - pair :][:1]


@cache
def _compile() -> None:
    """Compile or load the sweep, so that no proof waits for that."""
    sweep(*WorldBuilder().build(), np.zeros((1, 1)), NO_WIDTHS, NO_REFERENCES, Settings(), *NO_CONTACTS)
