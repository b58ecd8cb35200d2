"""What a grasped object stood on. It may be lifted off that, and put down on it again."""

import numpy as np

from handrail.arrays import Array
from handrail.binding import Binding
from handrail.checking import Checker
from handrail.constraints import Constraint, Mesh
from handrail.constraints.builtin import Builtin
from handrail.geometry.forms import Convex
from handrail.geometry.margins import as_path
from handrail.geometry.tables import Settings
from handrail.optimize.contacts import find_contacts

RESTING_GAP = 0.015
"""At the grasp, an object rests on a surface that is within this many metres, above or below."""
UPWARD = 0.7
"""The least vertical part of that surface's normal."""
SINK = 0.0015
"""How much deeper than at the grasp, in metres, it may be commanded: a correction ends a little short."""


def find_supports(binding: Binding, row: Array, held: frozenset[str]) -> dict[Constraint, dict[str, float]]:
    """The still shapes that the links `held` rest on at `row` (channel,), and how deep each may sink in."""
    supports: dict[Constraint, dict[str, float]] = {}
    contacts, _ = find_contacts(
        Checker(binding), as_path(np.array(row)[None], None), Settings(), RESTING_GAP, RESTING_GAP
    )
    for contact in contacts:
        (_, part, whole, _), links = binding.sources[contact["source"]], binding.links_of(contact["pair"])
        solid = isinstance(part, Mesh) or (isinstance(part, Builtin) and isinstance(part.form(True), Convex))
        gap = contact["value"] + part.margin
        if (
            solid
            and not part.timed
            and len(links) == 1
            and links[0] in held
            and abs(gap) <= RESTING_GAP
            and contact["normal"][2] >= UPWARD
        ):
            supports.setdefault(whole, {})[links[0]] = max(-gap, 0.0) + SINK
    return supports
