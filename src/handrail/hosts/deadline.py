"""Runs a policy on a thread of its own, so that even a stalled network cannot delay the fallback."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from time import perf_counter
from typing import Any, TypeVar

import torch

from handrail.sampling.loop import same_autocast

T = TypeVar("T")
RESERVE = 0.01
"""The seconds kept for waking up: Python may let the other thread run on for 5 ms, and so may the system."""


class Abandoned(Exception):
    """Ends the denoising of a chunk whose deadline has passed."""


class Worker:
    """One thread, so that a policy that is still busy with a late chunk is never entered twice."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "handrail")
        self._late: Future | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Worker, ()

    def run(self, job: Callable[[], T], device: torch.device, start: float, seconds: float) -> T | None:
        """The result of `job`, or None if it is not there `seconds` after `start`."""
        future = self._pool.submit(in_these_modes(job, device))
        try:
            future.exception(max(start + seconds - min(RESERVE, seconds / 2) - perf_counter(), 0.0))
        except TimeoutError:
            self._late = self._late if future.cancel() else future
            return None
        self._late = None
        return future.result()

    def failure(self) -> str:
        """How the last late job failed, if it did, as the end of a sentence."""
        error = self._late.exception() if self._late and self._late.done() else None
        return "" if error is None or isinstance(error, Abandoned) else f", and the last call raised {error!r:.200}"

    def close(self) -> None:
        """Wait for a late chunk to end."""
        self._pool.shutdown(cancel_futures=True)


def in_these_modes(job: Callable[[], T], device: torch.device) -> Callable[[], T]:
    """`job` under this thread's inference mode, gradient mode and CUDA stream, and its autocast."""
    inference, gradients = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
    stream, cast = torch.cuda.current_stream(device) if device.type == "cuda" else None, same_autocast(job, device)

    def run() -> T:
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(inference))
            stack.enter_context(torch.set_grad_enabled(gradients))
            if stream is not None:
                stack.enter_context(torch.cuda.stream(stream))
            return cast()

    return run
