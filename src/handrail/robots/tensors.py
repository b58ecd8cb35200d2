"""A robot for torch: its compiled kinematics as a differentiable function, and its numbers as tensors."""

from typing import Any

import torch

from handrail.arrays import Array, to_numpy
from handrail.errors import InputError
from handrail.robots.chain import Points

STEP = 1e-5
"""Second derivatives are central differences of the Jacobian, over this many radians or metres each way."""


class Kinematics(torch.autograd.Function):
    """From joints (..., channel) to where some `Points` are (..., point, 3) and their Jacobian (..., channel)."""

    @staticmethod
    def forward(joints: torch.Tensor, points: Points) -> tuple[torch.Tensor, ...]:
        found = points.linearize(to_numpy(joints).reshape(-1, joints.shape[-1]))
        return tuple(joints.new_tensor(own.reshape(*joints.shape[:-1], *own.shape[1:])) for own in found)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        ctx.points = inputs[1]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(inputs[0], output[1])
        ctx.save_for_forward(inputs[0], output[1])

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[torch.Tensor, None]:
        (joints, jacobian), (by_places, by_jacobian) = ctx.saved_tensors, gradients
        total = torch.zeros_like(joints) if by_places is None else (by_places[..., None] * jacobian).sum((-3, -2))
        if by_jacobian is not None:
            total = total + (by_jacobian[..., None] * _hessian(joints, ctx.points)).sum((-4, -3, -2))
        return total, None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        (joints, jacobian), step = ctx.saved_tensors, tangents[0][..., None, None, :]
        return (jacobian * step).sum(-1), (_hessian(joints, ctx.points) * step[..., None, :]).sum(-1)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[Any, tuple[int, int]]:
        return Kinematics.apply(inputs[0].movedim(in_dims[0], 0), inputs[1]), (0, 0)


def _hessian(joints: torch.Tensor, points: Points) -> torch.Tensor:
    """(..., point, 3, channel, channel)"""
    steps, middle = STEP * torch.eye(joints.shape[-1], dtype=torch.float64), joints.cpu().double()[..., None, :]
    change = Kinematics.apply(middle + steps, points)[1] - Kinematics.apply(middle - steps, points)[1]
    return (change.movedim(-4, -1) / (2 * STEP)).to(joints)


class ReadOnlyTensor(torch.Tensor):
    """It refuses a change, which would have no effect on a verdict. What is computed from it is an ordinary tensor."""

    __torch_function__ = torch.nn.Parameter.__torch_function__  # type: ignore[assignment]

    def __setitem__(self, *_: Any) -> None:
        raise InputError("a robot's limits and radii cannot change: give the scene a Limit, or its shapes a margin")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __setitem__  # type: ignore[assignment]

    def __deepcopy__(self, memo: dict[int, Any]) -> "ReadOnlyTensor":
        return self


def read_only(values: Array) -> torch.Tensor:
    """A copy of `values`."""
    with torch.inference_mode(False):
        return torch.tensor(values.tolist(), dtype=torch.float64).as_subclass(ReadOnlyTensor)
