"""A scene: constraints, a robot and, for a planner, a start and a goal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from handrail import validate
from handrail.constraints import Constraint
from handrail.errors import InputError
from handrail.io.scene import MAX_CONSTRAINTS, build_scene, read_scene
from handrail.registry import get_task
from handrail.robots.body import Disc
from handrail.robots.robot import Robot


@dataclass
class Scene:
    """What must be obeyed. Change `constraints` freely: each check and each plan reads them anew.

    Args:
        robot: by default the task's disc or, with no task, a point.
        task: the name of a task, or the path of a map for the maze's ball to roll on.
        walls: whether the task's own walls count.
        steps: the length of an episode, for a task that runs in closed loop.
    """

    constraints: list[Constraint] = field(default_factory=list)
    robot: Disc | Robot | None = None
    start: Sequence[float] | None = None
    goal: Sequence[float] | None = None
    task: str | None = None
    walls: bool = True
    steps: int | None = None
    bindings: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """What has been bound to it so far, to use again while it does not change."""

    def __post_init__(self) -> None:
        self.constraints = list(self.constraints)
        if len(self.constraints) > MAX_CONSTRAINTS:
            raise InputError(f"a scene holds at most {MAX_CONSTRAINTS:,} constraints, not {len(self.constraints):,}")
        self.start = None if self.start is None else validate.vector("start", self.start).tolist()
        self.goal = None if self.goal is None else validate.vector("goal", self.goal).tolist()
        validate.flag("walls", self.walls)
        if self.steps is not None:
            validate.integer("steps", self.steps, 1, 10_000_000)
        self._validate()
        self.setting  # noqa: B018 - an unknown task fails here, not at first use

    def _validate(self) -> None:
        for item in self.constraints:
            if not isinstance(item, Constraint):
                raise InputError(f"{item!r:.60} is not a constraint; wrap a function in handrail.Function")
        if not isinstance(self.robot, Disc | Robot | None):
            raise InputError(f"robot must be a Disc or a Robot, not {self.robot!r:.60}")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "bindings": {}}

    @classmethod
    def load(cls, path: str | Path) -> "Scene":
        """Read a TOML or JSON scene. Paths in it are relative to it."""
        return read_scene(Path(path), cls)

    @classmethod
    def of(cls, scene: "Scene | str | Path") -> "Scene":
        """A scene as it is, or the one in a file."""
        if not isinstance(scene, Scene | str | PathLike):
            raise InputError(f"{scene!r:.60} is neither a scene nor its file")
        return scene if isinstance(scene, Scene) else cls.load(scene)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any], folder: str | Path = ".") -> "Scene":
        """Build a scene from the keys of a scene file."""
        return build_scene(content, Path(folder), cls)

    @classmethod
    def from_moveit(cls, file: str | Path, robot: Disc | Robot | None = None, **options: Any) -> "Scene":
        """Read a MoveIt planning scene round `robot`. The options are the keys of a `moveit` constraint."""
        from handrail.io.moveit import read_moveit

        return cls(*read_moveit(file, robot, **options))

    @property
    def setting(self) -> Any:
        """The `Task` that `task` names, if any."""
        return None if self.task is None else get_task(self.task)

    @property
    def body(self) -> Disc | Robot:
        """The robot, with the default filled in."""
        return self.robot or (task.robot if (task := self.setting) else Disc())

    def everything(self) -> list[Constraint]:
        """Its own constraints, then the task's walls, then the robot's limits."""
        self._validate()
        task, body = self.setting, self.body
        walls = task.walls() if task and self.walls else []
        return [*self.constraints, *walls, *(body.constraints() if isinstance(body, Robot) else [])]

    def notes(self) -> tuple[str, ...]:
        """What a verdict in this scene does not cover."""
        unchecked = (
            ["The task's walls are unchecked."] if not self.walls and (task := self.setting) and task.walls() else []
        )
        unchecked += self.robot.notes if isinstance(self.robot, Robot) else ()
        return tuple(dict.fromkeys([*unchecked, *(note for item in self.everything() for note in item.notes)]))
