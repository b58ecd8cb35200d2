"""Training in several processes, as `torchrun` and `accelerate launch` start them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import torch
from torch import Tensor, distributed


def device() -> torch.device:
    """This process's GPU, or else the CPU."""
    return (
        torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if torch.cuda.is_available() else torch.device("cpu")
    )


@contextmanager
def team() -> Iterator[tuple[int, int]]:
    """This process's rank and the number of processes, joined for the block. All leave it together."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    joins = size > 1 and not distributed.is_initialized()
    if joins:
        # Imported later, as optimisers do, it would keep the group and its threads alive, which can abort the exit.
        import_module("torch._dynamo")
        distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield distributed.get_rank() if size > 1 else 0, size
        average([torch.zeros(1)], size)
    finally:
        if joins:
            distributed.destroy_process_group()


@torch.no_grad()
def average(tensors: list[Tensor], size: int) -> None:
    """Replace each tensor with its mean over the processes."""
    if size > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, mean in zip(tensors, (flat / size).split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(mean.view(tensor.shape))
