"""What a task gives to `handrail bench`."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

from handrail.errors import InputError
from handrail.methods import get_method
from handrail.methods.base import Method
from handrail.methods.path import Path
from handrail.models.model import Model
from handrail.results.table import Row

Facts = dict[str, Any]
"""What happened in an episode, as JSON. The arm's would be `{"success": True, "violated": False, "behaviour": 0.8}`.

    success    the whole job was done, with no violation. None leaves the episode out of the shared columns
    violated   a constraint was broken, by the task's own judge
    behaviour  optional: how much of the unguarded behaviour survives, from 0 to 1
    seconds    optional: the processor time of the model and the method. By default, that of the whole episode
"""
Settings = dict[str, Any]
Choices = dict[str, Sequence[Any]]
PLANNER_RIVALS = ("best-of-n", "dpcc", "cbf", "apf", "cost", "ros", "res", "tvs")
POLICY_RIVALS = ("best-of-n", "dpcc", "brake", "cbf", "apf", "cost", "ros")


class Benchmark:
    """A task on which methods are compared. A subclass defines `episode`, and its constructor takes its options."""

    title: str = ""
    notes: Sequence[str] = ()
    """Printed under the table. One should say what `behaviour` measures."""
    methods: Sequence[str] = ("path", *PLANNER_RIVALS)
    """The rows, unless the command line names others. The rows with no guard and with no training are added."""
    length: float = 0.1
    """About the size of an obstacle, in physical units. Options that are lengths are tuned in multiples of it."""
    settings: ClassVar[Mapping[str, Any]] = {}
    """Options of a row that are for `episode` and not for the method, with their defaults."""
    batch: int = 1
    """The most seeds that `episodes` is given at once."""
    tunes: bool = True
    """Whether it has scenes for tuning."""
    budget: int = Path.candidates
    """The samples that the default may draw when its first is blocked. Each rival may draw as many."""
    sources: Sequence[str] = ()
    """Files that its episodes read. Kept results are made again when one of them changes."""

    model: str | None = None
    """What `--model` names. This and the next are set once it is constructed."""
    untrained: bool = False
    """Whether this is the row in which the model has learned nothing."""

    def episode(self, method: Method, settings: Settings, seed: int) -> Facts:
        """Run `method` in the scene that `seed` stands for. The same arguments give the same facts, but for times."""
        raise InputError(f"{type(self).__name__} must define episode(self, method, settings, seed)")

    def episodes(self, method: Method, settings: Settings, seeds: Sequence[int]) -> list[Facts]:
        """The same for up to `batch` seeds."""
        return [self.episode(method, settings, seed) for seed in seeds]

    def columns(self, name: str, results: Sequence[Facts]) -> Row:
        """Further cells for the row of the method `name`, which has these results."""
        return {}

    def method(self, name: str, options: Settings) -> Method:
        """The method of a row."""
        return get_method(name, **options)

    def choices(self, name: str, usual: Choices) -> Choices:
        """The values that tuning tries for a rival's options and for `settings`, each with its best guess first."""
        return usual

    def network(self, default: str | None = None) -> Model:
        """The `model`, or else the `default` one. In the `untrained` row it has random weights."""
        return load_network(self.model or default, self.untrained)


class ClosedLoop(Benchmark):
    """A guarded policy. With the setting `stop`, a rival has the safety filter's stop behind it, as the default has.

    Without it the rival runs as published, and its unsafe actions are executed. Tuning tries both.
    """

    methods: Sequence[str] = ("path", *POLICY_RIVALS)
    settings: ClassVar[Mapping[str, Any]] = {"stop": False}

    def choices(self, name: str, usual: Choices) -> Choices:
        return {} if name == "brake" else {**usual, "stop": (False, True)}

    @staticmethod
    def keeps_unsafe(method: Method, settings: Settings) -> bool:
        """A guard's `keep_unsafe`."""
        return not (settings["stop"] or method.corrects or method.brakes)


@lru_cache(maxsize=4)
def load_network(name: str | None, untrained: bool) -> Model:
    """A model that stays loaded for the next episode."""
    if name is None:
        raise InputError("this benchmark needs a model: give --model")
    return Model.load(name).untrained() if untrained else Model.load(name)
