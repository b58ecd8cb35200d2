"""A user's own constraint."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from handrail import validate
from handrail.arrays import is_tensor
from handrail.constraints.base import Constraint
from handrail.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


class Function(Constraint):
    """Keeps `function(points) >= 0`, or `<= 0` with `keep="in"`. The gradient comes from autograd.

    Args:
        function: maps (..., len(on)) to (...), each point by itself. `on` may name "t", the time.
        lipschitz: the most that the function changes for each unit that a point moves. Without it the function
            steers, but no motion is proved safe.
        geometric: the function is a distance in the workspace, to be kept by the robot's whole body.
    """

    kind = "function"

    def __init__(
        self,
        function: Callable[["Tensor"], "Tensor"],
        lipschitz: float | None = None,
        geometric: bool = True,
        **common: Any,
    ) -> None:
        if not callable(function):
            raise InputError(f"function must be callable, not {function!r:.60}")
        self.function, self.geometric = function, validate.flag("geometric", geometric)
        self.lipschitz = None if lipschitz is None else validate.number("lipschitz", lipschitz, 0)
        super().__init__(**common)

    def distance(self, points: "Tensor") -> "Tensor":
        value = self.function(points)
        if not is_tensor(value) or value.shape != points.shape[:-1]:
            got = tuple(value.shape) if is_tensor(value) else type(value).__name__
            raise InputError(
                f"a constraint's function must map (..., channel) to (...): {tuple(points.shape)} gave {got}"
            )
        return value.to(points.dtype) if self.keep == "out" else -value.to(points.dtype)
