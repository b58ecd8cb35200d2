"""A point cloud as a constraint: keep out of a ball round each point."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail import validate
from handrail.clouds import voxels
from handrail.clouds.arrays import LARGEST, numbers, point_rows
from handrail.clouds.spacing import covering
from handrail.constraints.builtin import Builtin
from handrail.constraints.fixed import Fixed
from handrail.errors import InputError
from handrail.geometry.ball_tree import Tree
from handrail.geometry.forms import Elements
from handrail.geometry.tables import BALLS

PLENTY = 2**18
"""A cloud with more points is thinned, unless its resolution is given."""
NOTHING = 1e3
"""The distance to a cloud with no points, in place of an infinity that methods could not compute with."""
UNSEEN = "Space that the cloud does not show is unchecked: behind and inside objects, and out of the sensor's view."
BOUNDED = "What lies outside the cloud's bounds is unchecked."


@dataclass
class Contents:
    """What every copy of a cloud shares."""

    tree: Tree


class Cloud(Builtin):
    """Keeps out of a ball round each point. The distance to the balls is exact.

    Args:
        points: (..., 3). Those that are not finite are dropped.
        radius: one number, or one for each point. By default each point's radius covers the gaps to its neighbours.
        resolution: merges the points in each cube of this size into one ball that holds them all. 0 merges none.
            By default only a cloud of more than 262,144 points is thinned.
        reach: methods see no farther than this, which makes them faster. The checker always sees everything.
        max_age: the seconds after which nothing is safe against it any more. By default it never goes stale.
        clock: gives the time in seconds.
    """

    kind = "cloud"
    dimension = 3
    _form: Elements | None = None
    points, radius = Fixed(), Fixed()
    curvature = "euclidean"
    notes: tuple[str, ...] = (UNSEEN,)

    def __init__(
        self,
        points: Any,
        radius: Any = None,
        resolution: float | None = None,
        reach: float | None = None,
        *,
        max_age: float | None = None,
        clock: Callable[[], float] = time.monotonic,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        if self.keep != "out":
            raise InputError("a cloud has no inside to keep in")
        self.reach = math.inf if reach is None else validate.number("reach", reach, 0, strict=True)
        self.max_age = math.inf if max_age is None else validate.number("max_age", max_age, 0, strict=True)
        self.clock, self._made = clock, clock()
        centers, radii = _valid(points, 0.0 if radius is None else radius)
        self.magnitude = float(max(centers.max(initial=0), -centers.min(initial=0)) + radii.max(initial=0))
        size = _fitting(centers) if resolution is None else validate.number("resolution", resolution, 0)
        if size > self.magnitude * 2.0**-50:
            tree = Tree(voxels.enclose(voxels.from_points(centers, radii, size)))
        else:
            tree = Tree(np.column_stack([centers, radii]))
        self._contents = Contents(covering(tree) if radius is None else tree)

    @property
    def centers(self) -> np.ndarray:
        """The centres (ball, 3) of the balls that are checked, in no particular order."""
        return self._contents.tree.balls[:, :3].copy()

    @property
    def radii(self) -> np.ndarray:
        """(ball,)"""
        return self._contents.tree.balls[:, 3].copy()

    def hides(self, points: np.ndarray) -> np.ndarray:
        """Whether each of `points` (n, 3) is in space that an obstacle hides. Points alone hide nothing."""
        return np.zeros(len(points), bool)

    def fault(self) -> str | None:
        if not len(self._contents.tree.balls):
            return "it has no valid point, and an empty cloud is not free space"
        return self._stale("its last frame", self._made)

    def _stale(self, frame: str, taken: float) -> str | None:
        age = self.clock() - taken
        if age < -self.max_age:
            return f"{frame} is dated {-age:.3g} s ahead, so its time is on another clock"
        return None if age <= self.max_age else f"it is stale: {frame} is {age:.3g} s old, over {self.max_age:g} s"

    def compiled_form(self, on_linkage: bool) -> Elements:
        tree = self._contents.tree
        if self._form is None or self._form.items is not tree.balls:
            cutoff = self.reach if len(tree.balls) else min(self.reach, NOTHING)
            self._form = Elements(BALLS, tree.balls, tree.boxes, tree.links, cutoff=cutoff)
        return self._form

    def measure(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._contents.tree.nearest(points, self.compiled_form(False).cutoff)


def _valid(points: Any, radius: Any) -> tuple[np.ndarray, np.ndarray]:
    """The finite points (n, 3) and their radii, in float64."""
    (array, valid), radii = point_rows(points), numbers("radius", radius).astype(np.float64)
    if (radii.ndim and radii.size != len(array)) or not ((radii >= 0) & (radii <= LARGEST)).all():
        raise InputError("radius must be a finite number that is not negative, or one such for each point")
    radii = radii.reshape(-1) if radii.ndim else np.full(len(array), radii)
    return (array, radii) if valid.all() else (array.compress(valid, 0), radii[valid])


def _fitting(points: np.ndarray) -> float:
    """The resolution at which surfaces keep about `PLENTY` balls or fewer, from the spacing of a random sample."""
    if len(points) <= PLENTY:
        return 0.0
    sample = points[np.random.default_rng(0).choice(len(points), PLENTY // 16, replace=False)]
    lengths = Tree(np.column_stack([sample, np.zeros(len(sample))])).neighbours(np.arange(len(sample)), 5)[0][:, -1]
    return float(np.median(np.where(lengths < np.inf, lengths, 0.0))) / 4
