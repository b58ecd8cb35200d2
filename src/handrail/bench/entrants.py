"""A row of a comparison, and the job that plays its episodes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from time import process_time
from typing import Any

import numpy as np
import torch

from handrail.bench.benchmark import Benchmark, Facts, Settings
from handrail.errors import InputError
from handrail.methods.base import Method
from handrail.plugins import construct, load_class, split_options

UNGUARDED, DEFAULT = "none", "path"


@dataclass(frozen=True)
class Entrant:
    """A method as the command line names it, such as `apf,reach=0.1`."""

    text: str
    untrained: bool = False
    tuned: Settings = field(default_factory=dict, compare=False)

    @property
    def name(self) -> str:
        """The method's, without its options."""
        return split_options(self.text)[0]

    @property
    def options(self) -> Settings:
        """Those that were named and those that were tuned, for the method and for the benchmark."""
        return self.tuned | split_options(self.text)[1]

    @property
    def label(self) -> str:
        """As a table shows it."""
        return self.text + " (untrained)" * self.untrained

    def trying(self, settings: Settings) -> "Entrant":
        """The same with other tuned options."""
        return replace(self, tuned=settings)


def make_benchmark(target: str, options: Settings, state: Mapping[str, Any]) -> Benchmark:
    """The benchmark `module:Class` with its own `options`, and with the attributes in `state`."""
    benchmark = construct(load_class(target, Benchmark), options, f"the benchmark {target}")
    vars(benchmark).update(state)
    return benchmark


def make_method(benchmark: Benchmark, name: str, options: Settings) -> tuple[Method, Settings]:
    """A row's method, and those of its options that are the benchmark's settings."""
    settings = {key: options.get(key, default) for key, default in benchmark.settings.items()}
    return benchmark.method(name, {key: value for key, value in options.items() if key not in settings}), settings


def play(benchmark: list[Any], name: str, options: Settings, seeds: list[int], sources: list[str]) -> list[Facts]:
    """The facts of some episodes.

    Args:
        benchmark: the arguments of `make_benchmark`.
        sources: the files that are used. Kept results are made again when one of them changes.
    """
    task = _kept(json.dumps(benchmark))
    method, settings = make_method(task, name, options)
    with torch.random.fork_rng([]):
        torch.manual_seed(seeds[0])  # for samplers that take no generator
        began = process_time()
        results = task.episodes(method, settings, seeds)
    seconds = (process_time() - began) / len(seeds)
    return [
        {"seed": seed, "seconds": seconds, **_checked(facts, benchmark[0])}
        for seed, facts in zip(seeds, results, strict=True)
    ]


@lru_cache(maxsize=2)
def _kept(described: str) -> Benchmark:
    return make_benchmark(*json.loads(described))


def _checked(facts: Any, target: str) -> Facts:
    if not isinstance(facts, dict) or not {"success", "violated"} <= facts.keys():
        raise InputError(f"an episode of {target} must return a dict with success and violated, not {facts!r:.60}")

    def plain(value: Any) -> Any:
        if not isinstance(value, np.generic | np.ndarray | torch.Tensor):
            raise InputError(f"an episode of {target} must return numbers, text and lists, not {value!r:.60}")
        return value.tolist()

    return json.loads(json.dumps(facts, default=plain))
