"""What every constraint is: a signed distance in physical units that must not fall below a margin."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from handrail import validate
from handrail.arrays import Array, is_tensor, to_numpy
from handrail.changes import ReadOnly, Watched
from handrail.channels import TIME
from handrail.constraints.fixed import Fixed
from handrail.constraints.track import Track
from handrail.errors import InputError, unknown
from handrail.geometry.forms import Form

if TYPE_CHECKING:
    from torch import Tensor

Curvature = Literal["lipschitz", "euclidean", "convex", "concave"]
"""What is known of the distance along a straight line. The checker's bounds tighten with each:

- `lipschitz`: it changes by at most `lipschitz` for each unit moved.
- `euclidean`: also, where it is positive, it is the distance to a set of points.
- `convex`: each value and gradient is a plane that lies nowhere above it.
- `concave`: it is least at an end.
"""


class Constraint(Watched):
    """A distance that must stay at or above `margin`, plus the robot's radius if the constraint is `geometric`.

    A subclass implements `distance`, or `linearize` if it knows its gradient, and states `lipschitz`. Both are given
    tensors in float64 on the CPU.

    Args:
        name: what reports call it.
        margin: extra clearance.
        on: the channels that it reads. Geometry defaults to x, y and z, or to the whole robot.
        keep: "out" or "in".
        velocity: moves it in a straight line from where it is at time 0.
        track: rows `[t, x, y, ...]` that its centre, or its origin if it has none, passes through.
        links: the only links of a robot that it binds.
        allow: links that may touch it.
        link: it binds this link's origin alone.
    """

    kind: ClassVar[str] = "constraint"
    default_keep: ClassVar[str] = "out"
    watched = frozenset({"name", "margin", "center", "radius", "lipschitz", "curvature", "geometric", "reach"})

    geometric: bool = True
    """Whether it applies to the robot's body, not to bare channel values."""
    dimension: int | None = None
    lipschitz: float | None = None
    curvature: Curvature = "lipschitz"
    order: int = 0
    """1, 2 or 3 if it reads the channels' differences in time, not their values."""
    intrinsic: bool = False
    """A robot's own limit. A report names it only if it is violated or unproved."""
    notes: tuple[str, ...] = ()
    """What a verdict on it does not cover. Reports repeat these."""
    keep, velocity, track, on, links, allow, link = (Fixed() for _ in range(7))

    def __init__(
        self,
        *,
        name: str | None = None,
        margin: float = 0.0,
        on: Sequence[str] | None = None,
        keep: str | None = None,
        velocity: Any = None,
        track: Any = None,
        links: Sequence[str] | None = None,
        allow: Sequence[str] | None = None,
        link: str | None = None,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise InputError(f"name must be text, not {name!r:.60}")
        self.name, self.margin = name, margin
        named = {"on": on, "links": links, "allow": allow or None}
        own = {key: None if value is None else validate.names(key, value) for key, value in named.items()}
        vars(self).update(own, keep=self.default_keep if keep is None else keep, link=link)
        if self.keep not in ("in", "out"):
            raise unknown("keep", keep, ("in", "out"))
        if not isinstance(link, str | None) or sum(map(bool, (link, self.links, self.allow))) > 1:
            raise InputError("give one of link, which is one name, links and allow")
        if self.on and self.dimension and len(self.on) != self.dimension:
            raise InputError(f"on names {len(self.on)} channels, but the {self.kind} has {self.dimension} dimensions")
        dimension = self.dimension or len(self.on or ()) or None
        vars(self)["track"] = Track.of(velocity, track, dimension, getattr(self, "center", None))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, validate.number("margin", value, 0) if name == "margin" else value)

    def distance(self, points: "Tensor") -> "Tensor":
        """The signed distance (...) at `points` (..., dimension): positive on the allowed side. It may err low."""
        if type(self).linearize is Constraint.linearize:
            raise NotImplementedError(f"{type(self).__name__} must implement distance or linearize")
        return self.linearize(points)[0]

    def linearize(self, points: "Tensor") -> tuple["Tensor", "Tensor"]:
        """`distance` and its gradient (..., dimension)."""
        import torch

        with torch.inference_mode(False), torch.enable_grad():
            inputs = points.detach().clone().requires_grad_()
            value = self.distance(inputs)
            gradient = torch.autograd.grad(value.sum(), inputs, allow_unused=True)[0] if value.requires_grad else None
        return value.detach(), torch.zeros_like(points) if gradient is None else gradient.nan_to_num(0.0, 0.0, 0.0)

    def barrier(self, points: "Tensor", padding: "Tensor") -> tuple["Tensor", "Tensor"]:
        """The barrier h of the QP methods and its gradient. Where h >= 0, the distance is at least `padding`."""
        value, gradient = self.linearize(points)
        return value - padding, gradient

    def form(self, on_linkage: bool) -> Form | None:
        """What the compiled code evaluates in its place, or None if only its own methods can."""
        return None

    @property
    def timed(self) -> bool:
        """Whether it needs the rows' times."""
        return bool(self.order or self.track or TIME in (self.on or ()))

    def parts(self) -> list["Constraint"]:
        """The simpler constraints that together make this one. Each is a row of its own in a QP."""
        return [self]

    def fault(self) -> str | None:
        """Why nothing can be proved against this constraint now, if so."""
        if self.lipschitz is None and self.curvature in ("lipschitz", "euclidean"):
            return "it has no Lipschitz bound, so nothing is known between waypoints"
        return None

    def in_own_units(self, clearance: float) -> float:
        """A clearance of its `form`, as a report gives it."""
        return clearance

    def changed(self, **fields: Any) -> Self:
        """A copy with other values of some attributes, which are not checked."""
        other = copy.copy(self)
        vars(other).update(fields, in_use=False)
        return other

    def inherit(self, part: "Constraint") -> "Constraint":
        """Give a part of this constraint its name, its margin, its motion and its links."""
        shared = "name", "margin", "track", "geometric", "intrinsic", "links", "allow", "link"
        vars(part).update({name: getattr(self, name) for name in shared})
        return part

    def evaluate(self, method: str, *arrays: Array) -> list[Array]:
        """The results of `distance`, `linearize` or `barrier` for numpy arrays."""
        import torch

        remote = {name: value.cpu() for name, value in vars(self).items() if is_tensor(value) and not value.is_cpu}
        with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
            if not type(self).__module__.startswith("handrail."):  # a user's methods find a centre or a size in torch
                remote |= {name: torch.tensor(own) for name, own in vars(self).items() if isinstance(own, ReadOnly)}
            tensors = [torch.from_numpy(np.array(values, np.float64, order="C")) for values in arrays]
            result = getattr(self.changed(**remote) if remote else self, method)(*tensors)
        return [to_numpy(part) for part in (result if isinstance(result, tuple) else [result])]
