"""`handrail plan`."""

from argparse import Namespace
from contextlib import nullcontext, suppress
from os.path import realpath
from pathlib import Path

from handrail.cli import complain
from handrail.cli.outputs import early_results, result_name
from handrail.errors import InputError
from handrail.io.atomic import write_json
from handrail.io.lock import claimed
from handrail.io.scene import named_files
from handrail.io.trajectories import write_trajectory
from handrail.methods import get_method
from handrail.scene import Scene
from handrail.tasks.base import Outcome
from handrail.tasks.planned import planned

FORMAT = 1
SUFFIXES = (".json", ".csv", ".executed.csv")


def run(options: Namespace) -> int:
    """Plan in each scene. A bad scene does not keep the others from their plans."""
    get_method(options.method)
    _refuse_clashes(options.scenes, options.out)
    status, held = 0, early_results(options.scenes)
    for path in options.scenes:
        try:
            with nullcontext() if result_name(path) in held else claimed(options.out, result_name(path)):
                scene = Scene.load(path)
                outcome = _outcome(path, scene, options)
                _store(outcome, scene, options, *_outputs(path, options.out))
        except (InputError, OSError) as error:
            status = complain(error)
            continue
        verdict = f"refused: {outcome.report.reason}" if outcome.status == "refused" else outcome.report
        executed = outcome.executed_report
        print(f"{path}: {verdict}{'' if executed is None else f'; executed: {executed}'}", flush=True)
        for note in outcome.report.notes if outcome.plan is not None else ():
            print(f"  note: {note}")
        status = max(status, int(outcome.status != "safe" or (executed is not None and not executed.safe)))
    return status


def _outputs(scene: Path, folder: Path) -> list[Path]:
    return [folder / f"{scene.stem}{suffix}" for suffix in SUFFIXES]


def _refuse_clashes(scenes: list[Path], folder: Path) -> None:
    """No output may take the place of a scene, of a file that one names, or of another scene's output."""
    inputs = {realpath(scene) for scene in scenes}
    for scene in scenes:
        if scene.is_file():  # a pipe can be read only once
            with suppress(InputError):  # a bad scene is reported in its turn
                inputs |= {realpath(file) for file in named_files(scene) if file.suffix.lower() in SUFFIXES}
    owners: dict[str, Path] = {}
    for scene in scenes:
        for output in _outputs(scene, folder):
            if realpath(output) in inputs:
                raise InputError(f"the result {output} would overwrite a scene or its data: choose another --out")
            other = owners.setdefault(output.name.lower(), scene)
            if realpath(other) != realpath(scene):
                raise InputError(f"{other} and {scene} would both write {output}: rename one")


def _outcome(path: Path, scene: Scene, options: Namespace) -> Outcome:
    try:
        if task := scene.setting:
            return task.run(scene, options.model, options.method, options.seed, options.execute)
        if options.execute:
            raise InputError("--execute needs a simulator: give the scene a task")
        return planned(scene, options.model, options.method, options.seed)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _store(outcome: Outcome, scene: Scene, options: Namespace, summary: Path, plan: Path, executed: Path) -> None:
    """Earlier results go first and the summary comes last, so files of two runs never stand side by side."""
    for stale in (summary, plan, executed):
        stale.unlink(missing_ok=True)
    timed = any(item.timed for item in scene.everything())
    for path, trajectory in ((plan, outcome.plan), (executed, outcome.executed)):
        if trajectory is not None:
            write_trajectory(path, trajectory, timed)
    content = {"format": FORMAT, **outcome.report.to_dict(), "status": outcome.status, "seconds": outcome.seconds}
    content |= {"method": options.method, "seed": options.seed, **outcome.details}
    if outcome.executed_report is not None:
        content["executed"] = outcome.executed_report.to_dict()
    write_json(summary, content)
