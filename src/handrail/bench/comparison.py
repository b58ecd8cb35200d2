"""The one protocol for comparing methods: tune every rival alike, then play them all on the same other scenes."""

import inspect
import math
from argparse import Namespace
from collections.abc import Sequence
from itertools import islice
from typing import Any

from handrail.bench import summary
from handrail.bench.benchmark import Benchmark, Choices, Facts, Settings
from handrail.bench.entrants import DEFAULT, UNGUARDED, Entrant, make_benchmark, make_method, play
from handrail.bench.runner import Runner
from handrail.bench.summary import Results
from handrail.bench.tuning import FINALISTS, merit, spread, usual_choices
from handrail.errors import InputError
from handrail.plugins import split_options

UNTRAINED_EPISODES = 10
"""The most episodes of the untrained model, each of which takes all the time that is allowed."""


class Comparison:
    """Of the methods that a `bench` command's `options` name.

    Args:
        benchmark: a subclass of `Benchmark` at the top of a module, or its `module:Class`.
        own: the arguments of its constructor, as JSON.
    """

    def __init__(self, options: Namespace, benchmark: type[Benchmark] | str, **own: Any) -> None:
        self.options, self.runner, self.own = options, Runner(options), own
        self.target = benchmark if isinstance(benchmark, str) else f"{benchmark.__module__}:{benchmark.__name__}"
        self.state = {"model": options.model}
        self.benchmark = make_benchmark(self.target, own, self.state)
        self.budget: int = options.budget or self.benchmark.budget
        self.trials: int = options.trials if self.benchmark.tunes else 0
        texts = list(dict.fromkeys([UNGUARDED, *(options.methods or self.benchmark.methods)]))
        self.entrants = [Entrant(text) for text in texts]
        self.entrants += [Entrant(text, untrained=True) for text in texts[1:2] or texts]
        self._methods = {own.text: make_method(self.benchmark, own.name, own.options)[0] for own in self.entrants}

    def run(self, name: str) -> Results:
        """Tune, play and report. The tables are stored under `name`."""
        results = self.results(name)
        self.report(name, results)
        return results

    def results(self, name: str) -> Results:
        """Tune, report the tuning as `name`-tuning, and play each row's test episodes."""
        tuned = self._tune(name)
        entrants = [own.trying(tuned[own.text]) for own in self.entrants]
        seeds = self.runner.seeds(self.options.episodes)
        fewer = seeds[: self.options.rival_episodes]
        rounds = [(own, fewer if self._is_rival(own) else seeds) for own in entrants[:-1]]
        rounds.append((entrants[-1], fewer[:UNTRAINED_EPISODES]))
        return dict(zip(entrants, self.play(rounds), strict=True))

    def play(self, rounds: Sequence[tuple[Entrant, Sequence[int]]]) -> list[list[Facts]]:
        """The facts of each entrant's episodes with these seeds."""
        size, jobs = self.benchmark.batch, []
        for own, seeds in rounds:
            kinds = type(self.benchmark), type(make_method(self.benchmark, own.name, own.options)[0])
            benchmark = [self.target, self.own, self.state | {"untrained": own.untrained}]
            sources = [*map(inspect.getfile, kinds), *self.benchmark.sources]
            job = {"benchmark": benchmark, "name": own.name, "options": own.options, "sources": sources}
            jobs += [{**job, "seeds": list(seeds[first : first + size])} for first in range(0, len(seeds), size)]
        played = (facts for batch in self.runner.map(play, jobs) for facts in batch)
        return [list(islice(played, len(seeds))) for _, seeds in rounds]

    def report(self, name: str, results: Results, notes: Sequence[str] = ()) -> None:
        """Print and store the shared table of `results`, with the benchmark's own columns."""
        benchmark, rivals = self.benchmark, [own for own in results if self._is_rival(own) and not own.untrained]
        rows = [summary.row(own, facts) | benchmark.columns(own.name, facts) for own, facts in results.items()]
        notes = [*benchmark.notes, *notes, *self._protocol() * bool(rivals), *summary.standing(results, rivals)]
        title = benchmark.title or type(benchmark).__name__
        self.runner.report(name, title, rows, notes, summary.seeds(results), summary.episodes(results))

    def _is_rival(self, entrant: Entrant) -> bool:
        return entrant.name not in (UNGUARDED, DEFAULT, "route")

    def _choices(self, entrant: Entrant) -> Choices:
        """The options of a rival that are left to tuning. One of them is whether it uses the budget of samples."""
        if not self._is_rival(entrant):
            return {}
        method = self._methods[entrant.text]
        usual = usual_choices(self.benchmark.length).get(entrant.name, dict(method.choices))
        usual = {"candidates": [self.budget] if method.candidates else [self.budget, 0], **usual}
        choices = self.benchmark.choices(entrant.name, usual)
        for key, values in choices.items():
            if not isinstance(values, list | tuple) or not values:
                raise InputError(f"the choices for {key} of {entrant.name} must be a list, not {values!r:.60}")
        return {key: values for key, values in choices.items() if key not in entrant.options}

    def _tune(self, name: str) -> dict[str, Settings]:
        """The best settings of each row. All trials play half of the tuning scenes, and the best few the rest."""
        entrants, seeds = self.entrants[:-1], self.runner.seeds(self.options.tuning, tuning=True)
        trials = {own: spread(self._choices(own), max(self.trials, 1)) for own in entrants}
        if not self.trials:  # the defaults, with the budget where a method is made for one
            return {own.text: {"candidates": self.budget} if self._draws(own) else {} for own in entrants}
        played: dict[Entrant, list[tuple[Settings, list[Facts]]]] = {
            own: [(settings, []) for settings in tried] for own, tried in trials.items() if len(tried) > 1
        }
        half = math.ceil(len(seeds) / 2)
        for count, part in ((self.trials, seeds[:half]), (math.ceil(self.trials * FINALISTS), seeds[half:])):
            going = [(own.trying(one), facts) for own, tried in played.items() for one, facts in tried[:count]]
            for (_, facts), more in zip(going, self.play([(own, part) for own, _ in going]), strict=True):
                facts += more
            for tried in played.values():
                tried.sort(key=lambda trial: merit(trial[1]), reverse=True)
        if rows := [summary.row(own.trying(one), facts) for own, tried in played.items() for one, facts in tried]:
            notes = ["Each method's best comes first: the most successes, and then the fewest violations."]
            self.runner.report(f"{name}-tuning", "Tuning, on scenes of its own", rows, notes, seeds, plot=False)
        return {own.text: played[own][0][0] if own in played else tried[0] for own, tried in trials.items()}

    def _draws(self, entrant: Entrant) -> bool:
        return (
            self._is_rival(entrant)
            and self._methods[entrant.text].candidates > 0
            and "candidates" not in entrant.options
        )

    def _protocol(self) -> list[str]:
        if not self.trials:
            return ["No method was tuned: each has its default options."]
        return [
            f"Each rival had up to {self.trials} trials on {self.options.tuning} other scenes, and {DEFAULT} none. "
            f"Every method had a budget of {self.budget} samples, unless its row names candidates."
        ]


def run(options: Namespace) -> None:
    """`handrail bench module:Class`: a user's own task."""
    target, own = split_options(options.benchmark)
    Comparison(options, target, **own).run(target.partition(":")[2].lower())
