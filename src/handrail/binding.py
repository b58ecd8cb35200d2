"""Constraints tied to the columns of a trajectory and to a robot, in groups that are evaluated as one."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from handrail.arrays import Values, axis_major, cast, joined, kept, offsets, zeros
from handrail.channels import AXES, NOT_PLACES, TIME
from handrail.constraints import Constraint
from handrail.constraints.track import Track
from handrail.errors import InputError, unknown
from handrail.robots.body import Disc, Linkage


@dataclass
class Group:
    """Like constraints on the same columns. Results have an axis for the robot's spheres, then one for the members."""

    shape: Constraint
    names: list[str]
    columns: list[int]
    linkage: Linkage | None
    margins: Values
    """(member,)"""
    padding: Values
    """(sphere, member): the margin plus the sphere's radius."""
    magnitudes: Values
    """(member,)"""
    clock: int | None = None
    """Where among its inputs the constraint reads the time, if it does."""
    track: Track | None = None
    """How the members move."""

    def __post_init__(self) -> None:
        self.entries = len(self.padding) * len(self.names)
        """The number of (sphere, member) pairs."""

    @property
    def timed(self) -> bool:
        """Whether it needs the rows' times."""
        return bool(self.shape.order or self.track or self.clock is not None)

    def to(self, like: Values) -> "Group":
        """A copy for methods, to compute with `like`."""
        return replace(self, shape=self.shape.to(like), padding=kept(self.padding, like))

    def only(self, members: Values) -> "Group":
        """Some of its members, by their indices."""
        names, padding = [self.names[i] for i in members.tolist()], axis_major(self.padding[:, members])
        own = {"margins": self.margins[members], "magnitudes": self.magnitudes[members]}
        own["track"] = self.track and replace(self.track, offsets=self.track.offsets[:, members])
        return replace(self, shape=self.shape.only(members), names=names, padding=padding, **own)

    def select(self, states: Values) -> Values:
        """Its own columns of `states`."""
        return take(states, self.columns)

    def place(self, centers: Values, times: Values | None) -> Values:
        """Centres (..., sphere, axis) at `times` (...) as the members see them: (..., sphere, member or 1, axis)."""
        if self.linkage is not None:
            centers = centers[..., : self.shape.dimension]
        if times is not None and self.clock is not None:
            clock = zeros((*centers.shape[:-1], 1), centers) + cast(times, centers)[..., None, None]
            centers = joined([centers[..., : self.clock], clock, centers[..., self.clock :]], -1)
        if times is not None and self.track:
            return offsets(centers[..., None, :], cast(self.track.at(times), centers)[..., None, :, :])
        return axis_major(centers[..., None, :])

    def rates(self, states: Values, times: Values | None) -> Values:
        """What a limit on a rate is evaluated at, shaped as `points`, with `order` fewer rows."""
        assert times is not None  # binding refuses a rate without times
        return rates(self.select(states), times, self.shape.order)[..., None, None, :]

    def points(self, states: Values, times: Values | None) -> Values:
        """What the constraint is evaluated at, for `states` (..., channel)."""
        own = self.select(states)
        return self.place(own[..., None, :] if self.linkage is None else self.linkage.centers(own), times)


def spanning(columns: list[int]) -> slice | None:
    """The slice that gives these columns, if they are evenly spaced."""
    if len(columns) < 2:
        return slice(columns[0], columns[0] + 1) if columns else slice(0)
    step = max(columns[1] - columns[0], 1)
    return slice(columns[0], columns[-1] + 1, step) if columns == [*range(columns[0], columns[-1] + 1, step)] else None


def take(states: Values, columns: list[int]) -> Values:
    """Some columns of `states`: a view, if they are evenly spaced."""
    if (span := spanning(columns)) is not None:
        return states[..., span]
    return joined([states[..., column, None] for column in columns], -1)  # no index has to go to a device


def rates(values: Values, times: Values, order: int) -> Values:
    """The first or second differences in time of `values` (..., row, channel): `order` fewer rows."""
    steps = cast(times[..., 1:] - times[..., :-1], values)[..., None]
    velocity = (values[..., 1:, :] - values[..., :-1, :]) / steps
    if order == 1:
        return velocity
    return (velocity[..., 1:, :] - velocity[..., :-1, :]) * 2 / (steps[..., 1:, :] + steps[..., :-1, :])


def labelled(constraints: Sequence[Constraint]) -> list[tuple[str, Constraint]]:
    """Each constraint with what reports call it: its name, or its type and its number in the scene."""
    return [(item.name or f"{item.kind} {i}", item) for i, item in enumerate(constraints, 1)]


def bind(constraints: Sequence[Constraint], robot: Disc | Linkage, channels: Sequence[str], timed: bool) -> list[Group]:
    """Group `constraints` for a trajectory with these channels. A missing channel or missing times are an error."""
    stacks: dict[Hashable, list[tuple[str, Constraint]]] = {}
    for name, constraint in labelled(constraints):
        for part in constraint.parts():
            stacks.setdefault(part.stack_key(), []).append((name, part))
    groups = [_group(members, robot, list(channels)) for members in stacks.values()]
    for group in groups:
        if group.timed and not timed:
            raise InputError(f"{group.names[0]} depends on time, and the trajectory has none: give a t column, or dt")
    return groups


def _group(members: list[tuple[str, Constraint]], robot: Disc | Linkage, channels: list[str]) -> Group:
    names, parts = [name for name, _ in members], [part for _, part in members]
    first = parts[0]
    linkage, radii = None, np.zeros(1)
    on: Sequence[str]
    if isinstance(robot, Linkage):
        in_workspace = first.on in (None, AXES, AXES[:2])
        on = robot.channels if in_workspace and (first.geometric or not first.on) else first.on or ()
        if first.geometric and in_workspace:
            linkage, radii = robot, robot.sizes
            first = copy.copy(first) if first.on and not first.dimension else first
            first.dimension = first.dimension or (len(first.on) if first.on else None)
            if first.dimension not in (None, 2, 3):
                raise InputError(
                    f"{names[0]} has {first.dimension} dimensions: give on, to say which channels it reads"
                )
        elif first.geometric and set(on) & set(AXES):
            raise InputError(f"{names[0]} is on {', '.join(on)}: with a robot, a shape is on x y, x y z, or joints")
    else:
        on = first.on or AXES[: first.dimension or (3 if "z" in channels else 2)]
        if first.dimension and len(on) != first.dimension:
            raise InputError(f"{names[0]} has {first.dimension} dimensions: give on, to say which channels it reads")
        if first.geometric and not set(on) <= NOT_PLACES:
            radii += robot.radius
    clock = on.index(TIME) if TIME in on and TIME not in channels else None
    read = [channel for i, channel in enumerate(on) if i != clock]
    for channel in read or on:
        if channel not in channels:
            raise InputError(f"{names[0]} is on an {unknown('channel', channel, channels)}")
    if first.track and first.track.offsets.shape[1] != (first.dimension or (3 if linkage else len(on))):
        raise InputError(f"{names[0]} moves in {first.track.offsets.shape[1]} dimensions, and is on {', '.join(on)}")
    margins, magnitudes = np.array([part.margin for part in parts]), np.array([part.magnitude for part in parts])
    if not margins.min() >= 0:
        raise InputError(f"the margin of {names[margins.argmin()]} must be at least 0, not {margins.min():g}")
    padding = radii[:, None] * (1.0 if first.lipschitz is None else first.lipschitz) + margins
    columns = [channels.index(channel) for channel in read]
    track = first.track and Track.stack([part.track for part in parts if part.track])
    return Group(first.stack(parts), names, columns, linkage, margins, axis_major(padding), magnitudes, clock, track)
