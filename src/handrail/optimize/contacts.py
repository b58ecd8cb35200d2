"""Where a path comes near a constraint, and how each margin there changes with the channels."""

import numpy as np

from handrail.arrays import Array
from handrail.binding import Custom
from handrail.checking import Checker
from handrail.geometry.sweep import NO_REFERENCES, NO_WIDTHS, sweep
from handrail.geometry.tables import CONTACT, CONTACTS, NONE, STRICT, Settings
from handrail.optimize.retiming import between

CONTACTS_IN_A_ROW = 48
"""A search keeps at most this many contacts for each row of the path."""
MAX_CONTACTS = 2**14
CUSTOM_SAMPLES = 8
"""A user's own constraint is looked at this many times in each step."""


def find_contacts(
    checker: Checker,
    path: Array,
    settings: Settings,
    reach: float,
    target: float,
    widths: Array = NO_WIDTHS,
    references: Array = NO_REFERENCES,
) -> tuple[Array, Array]:
    """The `CONTACT` records of a path (row, channel + 1), and their gradients (contact, channel + 1)."""
    capacity = min(CONTACTS_IN_A_ROW * (len(path) + 2), MAX_CONTACTS)
    contacts, gradients = np.empty(capacity, CONTACT), np.empty((capacity, path.shape[1]))
    settings, binding = Settings(CONTACTS, *settings[1:8], reach, target), checker.binding
    count = sweep(binding.world, checker.rules, path, widths, references, settings, contacts, gradients)[2]
    if not binding.customs:
        return contacts[:count], gradients[:count]
    found = [(contacts[:count], gradients[:count]), *(_sampled(own, path, widths, settings) for own in binding.customs)]
    return np.concatenate([own for own, _ in found]).astype(CONTACT), np.vstack([own for _, own in found])


@np.errstate(all="ignore")
def _sampled(custom: Custom, path: Array, widths: Array, settings: Settings) -> tuple[Array, Array]:
    """The contacts at the rows and, where it is nearer than at both, at the nearest sample of each step."""
    first, last = settings.lead, len(path) - 1 - settings.tail
    rows = np.linspace(first, last, CUSTOM_SAMPLES * (last - first) + 1)
    samples = between(path, rows)
    values, gradients = custom.linearize(samples)
    if len(widths):
        values = values - custom.slope * custom.strays(samples, samples, between(widths, rows))
    if settings.easing != STRICT:
        values = values - values[0].clip(max=0)
    lowest = np.pad(values, ((1, 1), (0, 0)), constant_values=np.inf)
    dips = (values < lowest[:-2]) & (values <= lowest[2:])
    sample, sphere = np.nonzero((values < settings.reach) & (dips | (rows % 1 == 0)[:, None]))
    contacts, slopes = np.zeros(len(sample), CONTACT), np.nan_to_num(gradients[sample, sphere])
    contacts["row"], contacts["value"], contacts["source"] = rows[sample], values[sample, sphere], custom.source
    contacts["pair"], contacts["element"] = NONE, sphere
    return contacts, slopes
