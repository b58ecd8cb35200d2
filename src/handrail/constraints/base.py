"""What every constraint is: a signed distance in physical units, and a bound on it between two points."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from handrail import validate
from handrail.arrays import Values, axis_major, host, is_tensor, kept, kind
from handrail.constraints.fixed import Fixed
from handrail.constraints.tensors import bridged, portable
from handrail.constraints.track import Track
from handrail.errors import InputError, unknown

Curvature = Literal["lipschitz", "euclidean", "convex", "concave"]
"""What is known of the distance along a straight line. The checker's bounds tighten with each:

- `lipschitz`: it changes by at most `lipschitz` for each unit moved.
- `euclidean`: also, where it is positive, it is the distance to a set of points.
- `convex`: each value and gradient is a plane that lies nowhere above it.
- `concave`: it is least at an end.
"""


class Constraint:
    """A distance that must stay at or above `margin`, plus the robot's radius if the constraint is `geometric`.

    A subclass implements `distance`, or `linearize` if it knows its gradient, and states `lipschitz`. These
    are given tensors, unless they are marked `portable`.

    Args:
        name: what reports call it.
        margin: extra clearance.
        on: the channels that it reads. Geometry defaults to x, y and z, or to the whole robot.
        keep: "out" or "in".
        velocity: moves it in a straight line from where it is at time 0.
        track: rows `[t, x, y, ...]` that its centre, or its origin if it has none, passes through.
    """

    kind: ClassVar[str] = "constraint"
    default_keep: ClassVar[str] = "out"
    stacked: ClassVar[tuple[str, ...]] = ()
    """The arrays that differ between constraints that can be evaluated as one. They gain a first axis."""

    geometric: bool = True
    """Whether it applies to the robot's body, not to bare channel values."""
    dimension: int | None = None
    lipschitz: float | None = None
    curvature: Curvature = "lipschitz"
    order: int = 0
    """1 or 2 if it reads the channels' first or second differences in time, not their values."""
    rounding: float = 16 * 2.0**-52
    """The error of `distance` in float64, relative to the size of the numbers involved."""
    magnitude: float = 0.0
    """The size of its own numbers, for that error."""
    quiet: bool = False
    """A robot's own limit: a report names it only if it is violated or unproved."""
    notes: tuple[str, ...] = ()
    """What a verdict on it does not cover. Reports repeat these."""
    keep, velocity = Fixed(), Fixed()
    _kind: tuple[Any, Any] = ("cpu", np.dtype(np.float64))

    def __init_subclass__(cls) -> None:
        for name in ("distance", "linearize", "measure", "barrier"):
            if not hasattr(getattr(cls, name), "portable"):
                setattr(cls, name, bridged(inspect.getattr_static(cls, name)))

    def __init__(
        self,
        *,
        name: str | None = None,
        margin: float = 0.0,
        on: Sequence[str] | None = None,
        keep: str | None = None,
        velocity: Any = None,
        track: Any = None,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise InputError(f"name must be text, not {name!r:.60}")
        self.name = name
        self.margin = validate.number("margin", margin, 0)
        self.on = None if on is None else validate.names("on", on)
        vars(self)["keep"] = self.default_keep if keep is None else keep
        if self.keep not in ("in", "out"):
            raise unknown("keep", keep, ("in", "out"))
        if self.on and self.dimension and len(self.on) != self.dimension:
            raise InputError(f"on names {len(self.on)} channels, but the {self.kind} has {self.dimension} dimensions")
        self.track = Track.of(
            velocity, track, self.dimension or len(self.on or ()) or None, getattr(self, "center", None)
        )

    @portable
    def distance(self, points: Values) -> Values:
        """The signed distance (...) at `points` (..., dimension): positive on the allowed side. It may err low."""
        if type(self).linearize is Constraint.linearize:
            raise NotImplementedError(f"{type(self).__name__} must implement distance or linearize")
        return self.linearize(points)[0]

    @bridged
    def linearize(self, points: Values) -> tuple[Values, Values]:
        """`distance` and its gradient (..., dimension)."""
        import torch

        def total(x: Values) -> tuple[Values, Values]:
            value = self.distance(x)
            return value.sum(), value

        with torch.inference_mode(False), torch.no_grad():  # inside it, some releases of torch give a gradient of 0
            gradient, value = torch.func.grad(total, has_aux=True)(points)
        return value, gradient.nan_to_num(0.0, 0.0, 0.0)

    @portable
    def measure(self, points: Values) -> tuple[Values, Values | None]:
        """`distance` at full precision, for the checker; with the gradient if the curvature is convex."""
        return self.linearize(points) if self.curvature == "convex" else (self.distance(points), None)

    @portable
    def barrier(self, points: Values, padding: Values) -> tuple[Values, Values]:
        """The barrier h of the QP methods and its gradient. Where h >= 0, the distance is at least `padding`."""
        value, gradient = self.linearize(points)
        return value - padding, gradient

    @property
    def rough(self) -> bool:
        """Whether it is convex, and `measure` is slower and finer than `linearize`."""
        return self.curvature == "convex" and type(self).measure is not Constraint.measure

    @property
    def timed(self) -> bool:
        """Whether it needs the rows' times."""
        return bool(self.order or self.track or "t" in (self.on or ()))

    def parts(self) -> list["Constraint"]:
        """The simpler constraints that together make this one. Each is a row of its own in a QP."""
        return [self]

    def fault(self) -> str | None:
        """Why nothing can be proved against this constraint now, if so."""
        if self.lipschitz is None and self.curvature in ("lipschitz", "euclidean"):
            return "it has no Lipschitz bound, so nothing is known between waypoints"
        return None

    def stack_key(self) -> Any:
        """Equal for constraints that can be evaluated as one."""
        if not vars(type(self)).get("stacked"):
            return id(self)
        motion = self.track and self.track.key
        return type(self), self.dimension, self.on, self.keep, self.geometric, self.rounding, self.quiet, motion

    def stack(self, members: Sequence[Self]) -> Self:
        """One constraint that gives a distance for each of `members`, along the last axis."""
        if len(members) == 1 and not any(is_tensor(vars(self)[field]) for field in self.stacked):
            return self
        return self._with(
            {field: np.array([host(vars(member)[field]) for member in members]) for field in self.stacked}
        )

    def only(self, members: Values) -> Self:
        """Some members of a stack, by their indices."""
        return self._with({field: vars(self)[field][members] for field in self.stacked})

    def _with(self, arrays: dict[str, Values]) -> Self:
        other = copy.copy(self)
        vars(other).update({field: axis_major(values) for field, values in arrays.items()})
        return other

    def to(self, like: Values) -> Self:
        """This constraint, to compute with `like`: its `stacked` arrays are cast, and its tensors follow a tensor.

        In float64, as the checker calls it, tensors that are on the right device stay as their owner made them.
        """
        if kind(like) == self._kind:
            return self
        fields = {name: vars(self)[name] for name in self.stacked if name in vars(self)}
        for name, value in vars(self).items() if is_tensor(like) else ():
            if is_tensor(value) and kind(value) != kind(like) and (like.itemsize < 8 or value.device != like.device):
                fields[name] = value
        if not fields:
            return self
        other = copy.copy(self)
        vars(other).update({name: kept(value, like) for name, value in fields.items()}, _kind=kind(like))
        return other

    def inherit(self, part: "Constraint") -> "Constraint":
        """Give a part of this constraint its name, margin and motion."""
        part.name, part.margin, part.track, part.geometric = self.name, self.margin, self.track, self.geometric
        part.quiet = self.quiet
        return part
