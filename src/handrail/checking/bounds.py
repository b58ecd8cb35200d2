"""Lower bounds on a distance along a straight line, from what is known at its two ends."""

import torch
from torch import Tensor


def lipschitz_bound(start: Tensor, end: Tensor, reach: Tensor) -> Tensor:
    """Where the steepest possible descents from both ends meet. `reach` is the length times the Lipschitz bound."""
    return ((start + end - reach) / 2).minimum(start.minimum(end))


def euclidean_bound(start: Tensor, end: Tensor, length: Tensor) -> Tensor:
    """The distance from the line to whatever lies outside the two empty balls round its ends.

    At a share s of the way, the squared distance is at least `(1 - s) start² + s end² - s (1 - s) length²`.
    """
    near, far = start.minimum(end), start.maximum(end)
    along = ((length - (far - near) * (far + near) / length) / 2).nan_to_num(0.0).clamp(min=0)
    across = ((near - along) * (near + along) - 2.0**-48 * along * length).clamp(min=0).sqrt()
    return torch.where((near > 0) & (across > 0), across, lipschitz_bound(start, end, length).clamp(max=0))


def convex_bound(start: Tensor, end: Tensor, leaving: Tensor, arriving: Tensor) -> Tensor:
    """The lowest point of the higher of two tangents, whose slopes over the whole line are `leaving` and `arriving`."""
    back = end - arriving
    falls, rises = (-leaving).clamp(min=0), arriving.clamp(min=0)
    crossing = (rises * start + falls * back) / (rises + falls)  # a mix of the tangents that is level
    each = (start + leaving.clamp(max=0)).maximum(end - rises)
    return torch.where((falls > 0) & (rises > 0), crossing.maximum(each), each)
