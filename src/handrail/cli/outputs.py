"""What each command writes, and the claim that keeps other runs out of it."""

import os
import re
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from handrail.errors import InputError
from handrail.io.lock import claimed

MAX_CLAIMS = 100
"""The scenes whose results `plan` holds from its start, each with an open file. It claims the others in their turn."""


def claim_outputs(options: Namespace, stack: ExitStack) -> None:
    """Hold a command's `--out` until `stack` closes, or raise before any work is done.

    Runs may share a folder if their results have other names: plans for other scenes, or other benchmarks.
    """
    out: Path | None = getattr(options, "out", None)
    if out is None:
        return
    module, function = options.run.split(":")
    _refuse_unwritable(out, is_file=function == "collect")
    if function == "collect":
        stack.enter_context(claimed(out.parent, out.name))
    elif module.endswith("cli.plan"):
        for name in early_results(options.scenes):
            stack.enter_context(claimed(out, name))
    elif module.endswith("cli.demo") or ".bench." in module:
        own = vars(options).get("task") or re.sub(r"^[^:]*:|\W.*", "", vars(options).get("benchmark", "")).lower()
        stack.enter_context(claimed(out, "-".join(filter(None, [module.split(".")[-1], own]))))
    elif os.environ.get("RANK", "0") == "0":  # of the processes that train together, only the first writes
        stack.enter_context(claimed(out, "model"))


def result_name(scene: Path) -> str:
    """The name under which `plan` claims a scene's results."""
    return f"{scene.stem.lower()}.json"


def early_results(scenes: list[Path]) -> list[str]:
    """The names that `plan` holds from its start."""
    return list(dict.fromkeys(map(result_name, scenes[:MAX_CLAIMS])))


def _refuse_unwritable(out: Path, is_file: bool) -> None:
    folder = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not (folder.is_dir() and os.access(folder, os.W_OK)) and not (is_file and folder == out):
        raise InputError(f"{out} cannot be written: {folder} is not a folder that you may write to")
