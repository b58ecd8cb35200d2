"""What a run of training keeps beside its model, to resume from."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from handrail.errors import InputError
from handrail.io.atomic import replacing
from handrail.models.model import FORMAT

STATE, POLICY_STATE = "training.pt", "checkpoint.pt"
"""Its name beside one of our models, and beside a LeRobot policy."""
DATA_OPTIONS = ("channels", "keys", "horizon", "dt", "no_goal")
"""The options that say what data of no known task means. A model keeps them in its `training`, as `options`."""


def store(checkpoint: Path, step: int, recipe: dict[str, Any], state: dict[str, Any]) -> None:
    """Write a checkpoint."""
    with replacing(checkpoint) as scratch:
        torch.save({"format": FORMAT, "step": step, "recipe": recipe, **state}, scratch)


def steps_done(checkpoint: Path, resume: bool, restore: Callable[[dict[str, Any]], None]) -> int:
    """The step of the checkpoint, once it is restored; or 0 for a new run, which must not overwrite a model."""
    if not resume:
        if checkpoint.with_name("config.json").exists():
            raise InputError(
                f"{checkpoint.parent} already holds a model: pass --resume to go on with it, or choose another folder"
            )
        return 0
    with _opened(checkpoint) as state:
        restore(state)
        return int(state["step"])


def settings(folder: Path) -> dict[str, Any]:
    """The options of `handrail train` that the run in `folder` had. A checkpoint may lack its recipe."""
    lerobot, described = (folder / POLICY_STATE).exists(), folder / "config.json"
    with _opened(folder / (POLICY_STATE if lerobot else STATE)) as state:
        config: Any = {"task": "pusht"} if lerobot else json.loads(described.read_bytes()) if described.exists() else {}
        known = {**config, **config.get("training", {}), "steps": None, **state.get("recipe", {})}
        shared = {name: known[name] for name in ("task", "objective", "steps", "batch", "seed") if name in known}
        return shared | {name: known["options"][name] for name in DATA_OPTIONS if "options" in known}


@contextmanager
def _opened(checkpoint: Path) -> Iterator[dict[str, Any]]:
    try:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        if state["format"] != FORMAT:
            raise InputError(f"it has format {state['format']}, and this release reads format {FORMAT}")
        yield state
    except Exception as error:  # a damaged file can hold anything in place of a table or a tensor
        raise InputError(f"cannot resume from {checkpoint}: {' '.join(str(error).split())[:200]}") from error
