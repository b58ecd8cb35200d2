"""Runs independent jobs on local processes or on Ray, and keeps each result as soon as it is there."""

import hashlib
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from handrail import __version__
from handrail.errors import HandrailError, InputError, require
from handrail.io.atomic import replacing
from handrail.io.maps import read_map
from handrail.registry import MAP_SUFFIXES

RESTARTS = 3
NAME_LENGTH = 24
Job = dict[str, Any]


def run_jobs(
    function: Callable[..., Any],
    jobs: Sequence[Job],
    journal: Path | None = None,
    workers: int | None = None,
    ray: str | None = None,
) -> list[Any]:
    """`[function(**job) for job in jobs]`, whatever the number of workers.

    `function` stands at the top of a module and depends on its arguments alone. A job is JSON, and a result is JSON
    or one array. Each job runs on one thread. Results are kept in the folder `journal`, one file each, so a second
    run does only what is missing.
    """
    stamp = cache(_stamp)
    names = [_name(function, job, stamp) for job in jobs]
    results = {i: result for i, name in enumerate(names) if journal for result in _kept(journal / name)}
    missing = {i: job for i, job in enumerate(jobs) if i not in results}
    workers = min(workers or os.cpu_count() or 1, len(missing))
    finished = _on_ray(function, missing, ray) if ray else _on_processes(function, missing, workers)
    for i, result in tqdm(finished, function.__name__, len(jobs), leave=False, initial=len(results), disable=None):
        results[i] = result if isinstance(result, np.ndarray) else json.loads(json.dumps(result))
        if journal is not None:
            _save(journal / names[i], results[i])
    return [results[i] for i in range(len(jobs))]


def _name(function: Callable[..., Any], job: Job, stamp: Callable[[str], Any]) -> str:
    """A name that changes with the job, and with the files that it names."""
    stamps = [stamp(value) for value in _texts(job) if value and os.path.exists(value)]
    described = json.dumps([__version__, function.__module__, function.__name__, job, stamps], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:NAME_LENGTH]


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list | tuple):
        return [text for part in (value.values() if isinstance(value, dict) else value) for text in _texts(part)]
    return [value] if isinstance(value, str) else []


def _stamp(name: str) -> Any:
    """What changes with a file, with any part of a model, or with the image of a map."""
    path = Path(name)
    files = [*path.glob("**/*.safetensors"), *path.glob("**/config.json")] if path.is_dir() else [path]
    cells = read_map(path).floor.blocked.tobytes() if path.suffix.lower() in MAP_SUFFIXES else b""
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(files)], hashlib.sha256(cells).hexdigest()


def discard(journal: Path) -> None:
    """Remove the kept results, and their folder unless it holds anything else."""
    for file in journal.glob("[0-9a-f]" * NAME_LENGTH + ".*"):
        file.unlink()
    with suppress(OSError):
        journal.rmdir()


def _kept(stem: Path) -> list[Any]:
    """The result that an earlier run kept, if there is one and it is whole."""
    with suppress(OSError, ValueError):
        return [json.loads(stem.with_suffix(".json").read_bytes())]
    with suppress(OSError, ValueError, EOFError):
        return [np.load(stem.with_suffix(".npy"))]
    return []


def _save(stem: Path, result: Any) -> None:
    with replacing(stem.with_suffix(".npy" if isinstance(result, np.ndarray) else ".json")) as scratch:
        np.save(scratch, result) if isinstance(result, np.ndarray) else scratch.write_text(json.dumps(result))


def _call(function: Callable[..., Any], job: Job) -> Any:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # sums then add up in one order, whatever the machine's load
    try:
        return function(**job)
    finally:
        torch.set_num_threads(threads)


def _on_processes(function: Callable[..., Any], jobs: dict[int, Job], workers: int) -> Iterator[tuple[int, Any]]:
    if workers <= 1:
        yield from ((i, _call(function, job)) for i, job in jobs.items())
        return
    left = dict(jobs)
    for _ in range(RESTARTS + 1):
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
        try:
            with _deaf():
                futures = {pool.submit(_call, function, job): i for i, job in left.items()}
            for future in as_completed(futures):
                yield futures[future], future.result()
                del left[futures[future]]
            return
        except BrokenProcessPool:
            continue
        finally:
            pool.shutdown(wait=not left, cancel_futures=True)
    raise HandrailError(f"worker processes died {RESTARTS + 1} times; finished episodes are kept")


@contextmanager
def _deaf() -> Iterator[None]:
    """Hold Ctrl-C back, so that the workers which start meanwhile hear it only after their imports."""
    _mask(blocked=True)
    try:
        yield
    finally:
        _mask(blocked=False)


def _mask(blocked: bool) -> None:
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK if blocked else signal.SIG_UNBLOCK, [signal.SIGINT])


def _start_worker() -> None:
    """A worker ends quietly on Ctrl-C, and when its parent does."""

    def follow(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=follow, args=[multiprocessing.parent_process()], daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _mask(blocked=False)


def _on_ray(function: Callable[..., Any], jobs: dict[int, Job], address: str) -> Iterator[tuple[int, Any]]:
    ray = require("ray", "ray")
    try:
        ray.init(address=address, log_to_driver=False, logging_level="error")
    except (ConnectionError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from error
    try:
        remote = ray.remote(num_cpus=1, max_retries=RESTARTS)(_call)
        pending = {remote.remote(function, job): i for i, job in jobs.items()}
        while pending:
            (ready,), _ = ray.wait(list(pending))
            yield pending.pop(ready), ray.get(ready)
    finally:
        ray.shutdown()
