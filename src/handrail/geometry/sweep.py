"""Branch and bound along a whole path, for its least clearance or for the contacts that an optimiser needs.

The path is split in halves, first between rows and then within a step. A stretch of several rows counts as its chord,
with widths that hold every row. Each pair leaves the search as soon as a bound clears it on a stretch.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from handrail.geometry.clearance import Query, at_slot, new_work
from handrail.geometry.compiler import compiled, helper, inlined
from handrail.geometry.kinematics import forward
from handrail.geometry.references import by_reference
from handrail.geometry.rules import rule_margin
from handrail.geometry.scan import buried, eased, gradient, scan, source_of
from handrail.geometry.tables import (
    BALLS,
    CONTACT,
    CONTACTS,
    DEEPEST,
    END,
    EXACT,
    FACETS,
    FIRST_REFERENCE,
    MIDDLE,
    NONE,
    RATCHET,
    RESTING,
    SECOND_REFERENCE,
    START,
    STRICT,
    VERDICT,
    Record,
    Settings,
    Table,
    Work,
    World,
)
from handrail.geometry.vectors import row_of, store

TOLERANCE = 2e-5
"""How exactly the least clearance is found, in the scene's units. Its sign is pursued further."""
DEPTH_SHARE = 0.1
"""A link's deepest violation of a mesh or a map is found to this share of itself."""
VERDICT_SHARE = 0.5
"""A verdict's lower bound on the clearance is refined until it is this share of the least clearance seen."""
PRECISION_SHARE = 0.25
"""The share of the budget after which only the clearance's sign is pursued."""
FINEST = 2.0**-48
"""The shortest stretch, in rows, for each row of the path."""
FINEST_SAMPLE = 1 / 16
"""The shortest stretch between contacts, and between the samples that follow a solid out of a wall."""
FINEST_CONTACT = 1 / 256
"""The shortest stretch between contacts where a violation may lie between them."""
COARSE_CONTACTS = 1.0
"""The same for a robot's response, whose nodes are close together and have widths. Only its proof looks between."""
RUNNER_UP = 8
"""The second nearest element of a group is a contact too, if it is within this many times the target."""
LEVELS = 56
"""No search is deeper, given `FINEST`."""
CLEAR, EASED, BURIED = range(3)
"""How a pair stands at the references."""

LARGEST = 1e100
"""A path with a larger number is not searched."""
NO_WIDTHS, NO_REFERENCES, NO_CONTACTS = np.zeros((0, 0)), np.zeros((2, 0, 0)), (np.zeros(0, CONTACT), np.zeros((0, 0)))

Finding: TypeAlias = tuple[float, float, int, int]
"""A clearance or a bound on one, its row, its source, and its pair or `NONE`."""


class Search(NamedTuple):
    """The input of one sweep, and the memory that it fills."""

    path: Table
    widths: Table
    contacts: Table
    gradients: Table
    found: Table
    """(1,): how many contacts there are."""
    states: Table
    """(pair,): `CLEAR`, `EASED` or `BURIED`."""


@helper
def _place(world: World, work: Work, path: Table, widths: Table, slot: int, row: float) -> None:
    """Put the configuration at a fractional row, and its widths, in a slot."""
    before, after, share = int(row), min(int(row) + 1, len(path) - 1), row - int(row)
    for column in range(path.shape[1]):
        work.configs[slot, column] = path[before, column] + share * (path[after, column] - path[before, column])
        own = widths[before, column] + share * (widths[after, column] - widths[before, column]) if len(widths) else 0.0
        work.widths[slot, column] = own
    source = NONE
    for other in range(END + 1):  # a stretch shares its ends with those before it
        source = other if slot <= END and work.rows[other] == row else source
    if source == NONE:
        forward(world.joints, work.configs[slot], work.frames[slot])
    elif work.rows[slot] != row:
        for body in range(len(world.joints)):
            for axis in range(4):
                store(work.frames[slot, body], axis, row_of(work.frames[source, body], axis))
    work.rows[slot] = row if slot <= END else math.nan


@inlined
def _span(world: World, work: Work, path: Table, widths: Table, start: float, end: float) -> None:
    """Fill the three slots of a stretch. Over several rows, the widths grow to hold each of them."""
    for slot, row in ((START, start), (END, end)):
        _place(world, work, path, widths, slot, row)
    for column in range(path.shape[1]):
        first, last = work.configs[START, column], work.configs[END, column]
        work.configs[MIDDLE, column] = (first + last) / 2
        if end - start > 1:
            widest, slope = 0.0, (last - first) / (end - start)
            for index in range(int(start), int(end) + 1):
                own = widths[index, column] if len(widths) else 0.0
                widest = max(widest, own + abs(path[index, column] - first - slope * (index - start)))
            work.widths[START, column] = work.widths[END, column] = widest
    forward(world.joints, work.configs[MIDDLE], work.frames[MIDDLE])
    work.rows[MIDDLE] = (start + end) / 2 if end - start <= 1 else math.nan


@inlined
def _add_contact(search: Search, finding: Finding, order: int, element: int) -> int:
    """Note a contact, and return the row of `gradients` that is its own. When they are full, the last is replaced."""
    index = min(search.found[0], len(search.contacts) - 1)
    contact, search.found[0] = search.contacts[index], index + 1
    contact.value, contact.row, contact.source, contact.pair = finding
    contact.order, contact.element = order, element
    for column in range(search.gradients.shape[1]):
        search.gradients[index, column] = 0.0
    return index


@inlined
def _query_at(query: Query, settings: Settings, row: float) -> Query:
    """The query for a stretch that ends at a row."""
    easing = RESTING if query.easing == DEEPEST and row > settings.transient else query.easing
    return Query(START, MIDDLE, END, query.margins, query.magnitude, easing)


@helper
def _rule_at(
    world: World, work: Work, rule: Record, path: Table, widths: Table, row: int, margins: float, out: Table
) -> float:
    return rule_margin(world, work, rule, path, widths, row, margins, out)


@helper
def _sweep_rules(
    world: World, work: Work, rules: Table, search: Search, references: Table, settings: Settings, query: Query
) -> tuple[Finding, bool]:
    """The rules' least margin, and whether any was eased. What is linear in the channels is least at a row."""
    path, widths, nothing = search.path, search.widths, work.configs[0, :0]
    least, excused = (math.inf, 0.0, NONE, NONE), False
    for rule in rules:
        if rule.commanded and settings.response:
            continue
        eases, first, second = settings.easing != STRICT and not rule.order, 0.0, 0.0
        for row in range(2 if eases and settings.easing == DEEPEST else 0):
            first, second = (
                second,
                _rule_at(world, work, rule, references[0], references[1], row, query.margins, nothing),
            )
        start = max(settings.lead + 1, rule.order) if rule.order else settings.lead
        for row in range(start, len(path) - (0 if rule.order else settings.tail)):
            value = rule_margin(world, work, rule, path, widths, row, query.margins, nothing)
            if eases:
                if settings.easing == RATCHET:  # `first` is the best so far, and `second` the one before this
                    first, second = (value, value) if row == start else (max(first, second), value)
                excused |= min(first, second if settings.easing == DEEPEST else first) < 0
                value = eased(
                    value, first, first if settings.easing == RATCHET else second, _query_at(query, settings, row)
                )
            if value < least[0] and (value < 0 or not rule.quiet):
                least = value, row - rule.order / 2, rule.source, NONE
            if settings.goal == CONTACTS and value < (0.0 if rule.order else settings.reach):
                index = _add_contact(search, (value, float(row), rule.source, NONE), rule.order, NONE)
                _rule_at(world, work, rule, path, widths, row, query.margins, search.gradients[index])
    return least, excused


@inlined
def _is_sampled(world: World, work: Work, pair: Record, state: int, query: Query) -> bool:
    """Whether a solid is on its way out of a wall. That is unsafe anyway, so it is sampled and not proved."""
    return state == BURIED and (query.easing != RATCHET or buried(world, work, pair, SECOND_REFERENCE))


@helper
def _sample(
    world: World, work: Work, pair: Record, state: int, query: Query, need: float, skip: int
) -> tuple[float, int]:
    """A pair's clearance at the middle slot, and its nearest element, if that is below `need`."""
    if not _is_sampled(world, work, pair, state, query):
        return scan(world, work, pair, at_slot(query, MIDDLE, query.easing if state else STRICT), need, True, skip)
    first = second = value = 0.0
    for slot in (FIRST_REFERENCE, SECOND_REFERENCE, MIDDLE):
        first, second = second, value
        value, element = scan(world, work, pair, at_slot(query, slot, STRICT), math.inf, True, NONE)
    value = eased(value, first, second, query)
    return value, element if value < need and skip == NONE else NONE


@inlined
def _need(least: float, quiet: bool, settings: Settings, scans: int) -> float:
    """The clearance from which on nothing can change the result."""
    if settings.goal == CONTACTS:
        return min(settings.reach, RUNNER_UP * settings.target) if quiet else settings.reach
    if least < 0:
        return least - TOLERANCE
    if quiet or scans > PRECISION_SHARE * settings.budget:
        return 0.0
    return VERDICT_SHARE * least if settings.goal == VERDICT else max(least - TOLERANCE, 0.0)


@inlined
def _is_rough(world: World, pair: Record) -> bool:
    """Whether its depth is that of a hull in one facet, which is only a rough measure of its depth in the whole."""
    return pair.group != NONE and world.groups[pair.group].kind == FACETS and world.solids[pair.solid].extent > 0


@inlined
def _lower(finding: Finding, other: Finding, quiet: bool) -> Finding:
    """The lower of two findings. A `quiet` pair's counts only if it is negative."""
    return other if other[0] < finding[0] and (other[0] < 0 or not quiet) else finding


@inlined
def _push(stack: Table, top: int, start: float, end: float, depth: int) -> int:
    stack[top, 0], stack[top, 1], stack[top, 2] = start, end, depth
    return top + 1


@helper
def _search(
    world: World,
    work: Work,
    search: Search,
    settings: Settings,
    whole: Query,
    active: Table,
    stack: Table,
    least: Finding,
) -> tuple[Finding, Finding]:
    """The least clearance seen and the least bound left.

    `stack` holds what is still to visit: a start, an end and a depth. Where start and end are equal, the clearance is
    sampled. `active` (depth, pair) says which pairs are open at each depth.
    """
    path, widths, states, collects = search.path, search.widths, search.states, settings.goal == CONTACTS
    first, last = float(settings.lead), float(len(path) - 1 - settings.tail)
    strict = Query(START, MIDDLE, END, whole.margins, whole.magnitude, STRICT)
    bound, scans, top, ratchets = least, 0, 0, settings.easing == RATCHET and states.any()
    if last > first:
        top = _push(stack, top, first, last, 0)
        top = top if settings.goal == VERDICT else _push(stack, top, last, last, 0)
    top = _push(stack, top, first, first, 0)
    while top:
        if least[0] < 0 and not collects and (settings.goal == VERDICT or scans > PRECISION_SHARE * settings.budget):
            break
        top -= 1
        start, end, depth = stack[top, 0], stack[top, 1], int(stack[top, 2])
        if collects and settings.response and 0 < end - start <= COARSE_CONTACTS:
            continue
        query = _query_at(whole, settings, end)
        if ratchets and end - start <= 1:
            _place(world, work, path, widths, SECOND_REFERENCE, max(math.ceil(end) - 1.0, first))
        if start == end:
            _place(world, work, path, widths, MIDDLE, start)
        else:
            _span(world, work, path, widths, start, end)
        final = end - start <= (FINEST_CONTACT if collects else FINEST * len(path)) or scans > settings.budget
        split = False
        for index in range(len(world.pairs)):
            active[depth + 1, index] = False
            if not active[depth, index]:
                continue
            pair, state = world.pairs[index], states[index]
            need = _need(least[0], pair.quiet, settings, scans)
            if least[0] < 0 and start != end and not collects and _is_rough(world, pair):
                need += DEPTH_SHARE * least[0]
            scans += 1
            if start == end:
                if pair.quiet and settings.goal == VERDICT and not depth and last > first:
                    continue
                need += TOLERANCE if settings.goal == EXACT and not pair.quiet else 0.0
                value, element = _sample(world, work, pair, state, query, need, NONE)
                finding = value, start, source_of(world, pair, element), index
                if element != NONE:
                    least = _lower(least, finding, pair.quiet)
                if last == first:
                    bound = _lower(bound, finding, pair.quiet)
                if collects and element != NONE:
                    _note(world, work, search, settings, query, finding, element)
                    active[depth, index] = value >= settings.target / 2 or start == int(start)
            elif state == BURIED and (end - start > 1 or _is_sampled(world, work, pair, state, query)):
                active[depth + 1, index] = end - start > FINEST_SAMPLE
            else:
                if collects and end - start <= 1:
                    need = settings.target / 2 if end - start > FINEST_SAMPLE else 0.0
                own = strict if state == CLEAR or (ratchets and end - start > 1) else query
                value, element = scan(world, work, pair, own, need, final, NONE)
                active[depth + 1, index] = value < need and not final
                if not active[depth + 1, index]:
                    bound = _lower(
                        bound, (value, (start + end) / 2, source_of(world, pair, element), index), pair.quiet
                    )
            split |= active[depth + 1, index]
        if split:
            middle = float(int((start + end) / 2)) if end - start > 1 else (start + end) / 2
            top = _push(stack, _push(stack, top, middle, end, depth + 1), start, middle, depth + 1)
            top = _push(stack, top, middle, middle, depth + 1)
            if not depth and settings.goal == VERDICT:  # only the pairs that are still open need the last row
                top = _push(stack, top, last, last, 1)
    return least, bound


@inlined
def _note(
    world: World, work: Work, search: Search, settings: Settings, query: Query, finding: Finding, element: int
) -> None:
    """Note the contact that the last sample found, and the runner-up in its group."""
    index = finding[3]
    pair = world.pairs[index]
    for done in range(2):
        own = _add_contact(search, finding, 0, element)
        gradient(world, work, pair, element, MIDDLE, search.gradients[own])
        for axis in range(3):
            search.contacts[own].normal[axis] = work.witness[0, axis]
        need = min(RUNNER_UP * settings.target, settings.reach)
        if done or pair.group == NONE or world.groups[pair.group].kind == BALLS or finding[0] >= need:
            return
        value, element = _sample(world, work, pair, search.states[index], query, need, element)
        if element == NONE:
            return
        finding = value, finding[1], source_of(world, pair, element), index


@compiled
def sweep(
    world: World,
    rules: Table,
    path: Table,
    widths: Table,
    references: Table,
    settings: Settings,
    contacts: Table,
    gradients: Table,
) -> tuple[Finding, Finding, int, bool]:
    """Search a path.

    Args:
        path: (row, channel + 1).
        widths: the same shape, or empty: how far each value may be from the path's.
        references: (2, 2, channel + 1): two configurations and then their widths, if the easing is `DEEPEST`.
        contacts: `CONTACT` records, and `gradients` (contact, channel + 1), to fill if the goal is `CONTACTS`.

    Returns:
        The least clearance seen; a lower bound on the clearance everywhere, unless one seen is negative; the number of
        contacts; and whether anything was eased. If a number is not finite, both clearances are NaN, and their rows
        are that number's row and column.
    """
    work, pairs = new_work(world, path.shape[1]), world.pairs
    search = Search(path, widths, contacts, gradients, np.zeros(1, np.int64), np.zeros(len(pairs), np.int64))
    active, stack = np.empty((LEVELS, len(pairs)), np.bool_), np.empty((3 * LEVELS, 3))
    return _sweep(world, work, rules, search, references, settings, active, stack)


@inlined
def _sweep(
    own_world: World,
    own_work: Work,
    rules: Table,
    own_search: Search,
    references: Table,
    settings: Settings,
    active: Table,
    stack: Table,
) -> tuple[Finding, Finding, int, bool]:
    world, work, search = by_reference(own_world), by_reference(own_work), by_reference(own_search)
    path, pairs, magnitude = search.path, world.pairs, world.reach
    for row in range(len(path)):
        for column in range(path.shape[1]):
            if not abs(path[row, column]) + (search.widths[row, column] if len(search.widths) else 0.0) <= LARGEST:
                return (math.nan, float(row), NONE, NONE), (math.nan, float(column), NONE, NONE), 0, False
    for joint in world.joints[1:]:
        for row in range(len(path)):
            magnitude = max(magnitude, abs(path[row, joint.column]) * (world.reach if joint.turns else 1.0))
    query = Query(START, MIDDLE, END, settings.margins, magnitude, settings.easing)
    least, excused = _sweep_rules(world, work, rules, search, references, settings, query)
    for index in range(len(pairs)):
        unbound = (pairs[index].commanded and settings.response) or (pairs[index].exact and settings.goal != EXACT)
        active[0, index] = not unbound
    seen = bound = least
    for attempt in range(0 if settings.easing == RATCHET and settings.goal == VERDICT else 1, 2):
        if attempt:  # a ratchet is needless if the path is clear without it
            eases = _find_violations(world, work, search, references, settings, query, active)
            if not eases and settings.easing == RATCHET and settings.goal == VERDICT:
                break
            excused |= eases
        seen, bound = _search(world, work, search, settings, query, active, stack, least)
        if min(seen[0], bound[0]) >= 0:
            break
    return seen, bound, search.found[0], excused


@inlined
def _find_violations(
    world: World, work: Work, search: Search, references: Table, settings: Settings, query: Query, active: Table
) -> bool:
    """Set the state of each pair that is violated at a reference, and return whether there is one."""
    given = settings.easing == DEEPEST
    rows, widths = (references[0], references[1]) if given else (search.path, search.widths)
    for reference in range(2 if given else 1 if settings.easing == RATCHET else 0):
        slot = FIRST_REFERENCE + reference
        _place(world, work, rows, widths, slot, float(reference if given else settings.lead))
        for index in range(len(world.pairs)):
            pair, still = world.pairs[index], at_slot(query, slot, STRICT)
            if active[0, index] and scan(world, work, pair, still, 0.0, False, NONE)[0] < 0:
                search.states[index] = max(search.states[index], BURIED if buried(world, work, pair, slot) else EASED)
    return bool(search.states.any())
