"""The tasks that a scene may name. Each is imported only when it is first named."""

from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from handrail.errors import unknown

TASKS = {
    "maze-large": "handrail.tasks.maze.task:Maze",
    "maze-medium": "handrail.tasks.maze.task:Maze",
    "maze-umaze": "handrail.tasks.maze.task:Maze",
    "hopper": "handrail.tasks.locomotion.task:Locomotion",
    "walker2d": "handrail.tasks.locomotion.task:Locomotion",
    "pusht": "handrail.tasks.pusht.task:PushT",
    "arm": "handrail.tasks.arm.task:Arm",
    "avoiding": "handrail.tasks.avoiding.task:Avoiding",
    "gates": "handrail.tasks.gates.task:Gates",
}
"""The class of each task, which is called with the name."""
MAP_SUFFIXES = (".yaml", ".yml", ".map")
MAP_TASK = "handrail.tasks.maze.task:on_map"


def get_task(name: str) -> Any:
    """The `Task` with this name, or the maze's ball on the map at this path."""
    if str(name).strip().lower() in TASKS:
        return _named(str(name).strip().lower())
    if Path(str(name)).suffix.lower() not in MAP_SUFFIXES:
        raise unknown("task", name, TASKS)
    return resolve_name(MAP_TASK)(Path(name))


@lru_cache
def _named(name: str) -> Any:
    return resolve_name(TASKS[name])(name)
