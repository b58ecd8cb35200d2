"""The same tuning effort for every rival: as many trials, spread over all of its main options."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from handrail.bench.benchmark import Choices, Facts, Settings

FINALISTS = 1 / 3
"""The share of the trials that go on from the first half of the tuning scenes to the second."""


def usual_choices(length: float) -> dict[str, Choices]:
    """The values to try for each built-in rival, the best guess first, where obstacles are about `length` across."""

    def lengths(*multiples: float) -> list[float]:
        return [float(f"{multiple * length:.3g}") for multiple in multiples]

    barrier: Choices = {"alpha": (1.0, 0.5), "lowered": (0.01, 0.05, 0.2)}
    relaxed: Choices = {**barrier, "weight": (100.0, 10.0), "strict": (10, 3, 1)}
    shrinking: Choices = {**barrier, "depth": (1.01, 0.3, 3.0), "middle": (5.0, 2.0, 10.0)}
    robust: Choices = {**barrier, "last": (None, 10, 3, 1)}
    gradient: Choices = {"scale": (100.0, 1.0, 10.0, 1000.0), "within": lengths(0, 0.3, 1)}
    field: Choices = {"scale": (0.3, 0.1, 1.0), "reach": lengths(0.6, 0.3, 1), "repeats": (2, 1, 5)}
    literal: Choices = {"scale": (0.3, 0.1, 1.0, 3.0), "reach": lengths(1, 0.5, 2)}
    return {
        **dict.fromkeys(("ros", "ros-cf"), robust),
        **dict.fromkeys(("res", "res-cf", "res-l10"), relaxed),
        **dict.fromkeys(("tvs", "tvs-cf"), shrinking),
        "finite-time": {"lowered": barrier["lowered"], "epsilon": (0.5, 0.1, 1.0), "relaxed": (0.5, 0.8, 0.95)},
        "apf": {**field, "smoothing": (0.3, 0.1, 0.03), "C": (2.0, 0.0, 5.0)},
        "apf-ungated": {**field, "smoothing": (0.3, 0.1, 0.03)},
        "apf-paper": {**literal, "C": (2.0, 20.0, 200.0)},
        "cost": {"scale": (1.0, 0.1, 0.3, 3.0), "reach": lengths(1.5, 0.5, 1)},
        "truncate": {"margin": lengths(0, 0.1, 0.3, 0.6), "rounds": (4, 1)},
        "dpcc": {"margin": lengths(0.3, 0.1, 0.6), "share": (0.2, 0.5, 1.0), "rounds": (2, 4, 1)},
        "cg": gradient,
        "cg-eps": {**gradient, "within": lengths(0.3, 1, 2)},
        "invode": {"alpha": (0.3, 0.1, 1.0), "gain": (0.1, 0.03, 0.3)},
        "cbf": {"alpha": (0.5, 0.2, 1.0), "margin": lengths(0.3, 0.1, 0.6), "gain": (1.0, 0.3)},
    }


def spread(choices: Mapping[str, Sequence[Any]], count: int) -> list[Settings]:
    """Up to `count` distinct settings: a Latin hypercube whose first point has the first value of every option."""
    sizes, random = [len(values) for values in choices.values()], np.random.default_rng(0)
    picks = {(0,) * len(sizes): None}
    while len(picks) < min(count, math.prod(sizes)):
        columns = [random.permutation(np.arange(1, max(count, size)) % size).tolist() for size in sizes]
        picks |= dict.fromkeys(zip(*columns, strict=False))
    return [{name: choices[name][index] for name, index in zip(choices, pick, strict=True)} for pick in picks][:count]


def merit(results: Sequence[Facts]) -> tuple[float, ...]:
    """Larger is better: the most scenes played, then successes, then the fewest violations, then behaviour."""
    counted = [facts for facts in results if facts["success"] is not None]
    success, violated, behaviour = (
        sum(facts.get(key) or 0 for facts in counted) for key in ("success", "violated", "behaviour")
    )
    return len(results), success, -violated, behaviour
