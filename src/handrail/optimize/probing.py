"""The optimiser's step for dynamics that can only be rolled out: derivatives come from a few probing rollouts."""

from collections.abc import Sequence

import numpy as np

from handrail.arrays import Array
from handrail.geometry.builder import WorldBuilder
from handrail.optimize.conditions import Conditions
from handrail.optimize.layout import Layout
from handrail.optimize.metric import Metric
from handrail.optimize.retiming import between
from handrail.optimize.step import nearest_commands

SOFTNESS = 1e-3
"""How far contradictory conditions give way."""
NOTHING = WorldBuilder().build()


def least_mix(contacts: Array, gradients: Array, path: Array, probes: Sequence[Array], target: float) -> Array:
    """The least weights (probe,) on the probes' changes that, to first order, bring each contact's margin to `target`.

    Args:
        contacts, gradients: those of `path` (row, channel + 1).
        probes: the paths of other actions. One that is shorter rests at its last row.
    """
    changes = np.zeros((len(contacts), len(probes)))
    for index, probe in enumerate(probes):
        difference = probe[np.minimum(np.arange(len(path)), len(probe) - 1)] - path
        for order in np.unique(contacts["order"]):
            own, rates = contacts["order"] == order, np.diff(difference[:, :-1], order, axis=0)
            rates = between(rates, contacts["row"][own] - order) / (path[1, -1] - path[0, -1]) ** order
            changes[own, index] = (rates * gradients[own, :-1]).sum(1)
    conditions, count = Conditions.empty(len(contacts), changes.size), len(probes)
    table, conditions.weights[:], conditions.used[0] = conditions.table, np.nan_to_num(changes).ravel(), len(contacts)
    table["first"], table["start"], table["end"] = (
        0,
        np.arange(len(table)) * count,
        np.arange(1, len(table) + 1) * count,
    )
    table["bound"], table["softness"] = (
        target - contacts["value"],
        SOFTNESS * np.square(conditions.weights).sum() / max(len(table), 1),
    )
    metric, weights = Metric(np.ones((count, 1)), np.ones((1, 1)), 0.0, False), np.zeros((count, 1))
    return nearest_commands(*NOTHING, Layout(weights[:0], 0, 0.0, 1.0), metric, conditions, weights, 1e-9, np.inf)[0][
        :, 0
    ]
