"""MoveIt's planning scenes. Whatever in one bears on collisions is obeyed, or refused by name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from handrail import validate
from handrail.arrays import Array
from handrail.constraints import Ball, Box, Constraint, Cylinder, HalfSpace, Mesh
from handrail.errors import InputError, unknown
from handrail.io.moveit_shapes import LISTS, NOTHING, Geometry, fields, geometries, is_true, items, numbers, pose_of
from handrail.io.moveit_text import scene_message
from handrail.io.reading import reading
from handrail.io.scene import MAX_BYTES, MAX_CONSTRAINTS, Workcell
from handrail.io.yaml_text import read_documents
from handrail.robots.body import Disc
from handrail.robots.chain import Points
from handrail.robots.description import Joint
from handrail.robots.robot import Robot

SCENE = (
    "name", "robot_state", "robot_model_name", "fixed_frame_transforms", "allowed_collision_matrix", "link_padding",
    "link_scale", "object_colors", "world", "is_diff",
)  # fmt: skip
STATE = ("joint_state", "multi_dof_joint_state", "attached_collision_objects", "is_diff")
OBJECT = ("header", "id", "type", "pose", *LISTS, *LISTS.values(), "subframe_names", "subframe_poses", "operation")
ATTACHED = ("link_name", "object", "touch_links", "detach_posture", "weight")
MATRIX = ("entry_names", "entry_values", "default_entry_names", "default_entry_values")
ADDING = ("0", "\0", "add", "aa==", "2", "\2", "append", "ag==")
"""The operations ADD and APPEND: as numbers, as bytes, by name, and in base 64."""


def read_moveit(
    file: str | Path, scene_robot: Disc | Robot | None = None, margin: float = 0.0, allow: Sequence[str] | None = None
) -> Workcell:
    """The obstacles in a PlanningScene message in YAML or JSON, or in a `.scene` file, and the robot as it has it.

    Args:
        scene_robot: the scene is placed round its base, and its attached objects are added to this robot.
        margin: extra clearance from every obstacle, beyond the links' padding.
        allow: links that may touch every obstacle.
    """
    path, margin = Path(file), validate.number("margin", margin, 0)
    allowed = validate.names("allow", allow) if allow else ()
    with reading(path, MAX_BYTES):
        text = path.read_text(encoding="utf-8-sig")
        message = scene_message(text) if path.suffix.lower() == ".scene" else _only_scene(read_documents(text, "ros"))
        scene = _PlanningScene(message, scene_robot or Disc(), path.parent)
        return Workcell(scene.obstacles(margin, allowed), scene.robot)


def _only_scene(documents: list[Any]) -> dict[str, Any]:
    if len(documents) != 1:
        raise InputError(f"it must hold one PlanningScene, and holds {len(documents)} documents")
    outer = fields("a PlanningScene", documents[0])
    message = fields("a PlanningScene", outer["scene"] if [*outer] == ["scene"] else outer, SCENE)
    if is_true("is_diff", message.get("is_diff", False)):
        raise InputError("is_diff is true, so it holds only changes: save the whole scene")
    if not fields("world", message.get("world")):
        raise InputError("it has no world, and everything would be safe in it")
    return message


@contextmanager
def _object(message: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the fields of a CollisionObject. An error in the block starts with that name."""
    message = fields("a collision object", message)
    name = str(message.get("id") or "unnamed object")
    try:
        if str(message.get("operation", 0)).strip().lower() not in ADDING:
            raise InputError(f"its operation is {message['operation']!r:.20}, which changes a scene that is not here")
        if not any(items(fields("a collision object", message, OBJECT), key) for key in LISTS):
            raise InputError("it has no shape")
        yield name, message
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _quaternion(turn: Array) -> Array:
    """The x, y, z and w of a rotation matrix. Each row of `products` is a multiple of them, and the longest is used."""
    products = np.empty((4, 4))
    products[:3, :3], products[3, 3] = turn + turn.T + (1 - turn.trace()) * np.eye(3), 1 + turn.trace()
    products[:3, 3] = products[3, :3] = (turn - turn.T)[[2, 0, 1], [1, 2, 0]]
    row = products[products.diagonal().argmax()]
    return row / np.linalg.norm(row)


def _frame_id(message: dict[str, Any]) -> str:
    return str(fields("header", message.get("header")).get("frame_id", "")).lstrip("/")


class _CollisionMatrix:
    """An AllowedCollisionMatrix."""

    def __init__(self, message: Any) -> None:
        matrix = fields("allowed_collision_matrix", message, MATRIX)
        names, rows, default_names, defaults = (items(matrix, key) for key in MATRIX)
        rows = [items(row if isinstance(row, dict) else {"enabled": row}, "enabled") for row in rows]
        if {len(rows), *map(len, rows)} != {len(names)} or len(defaults) != len(default_names):
            raise InputError("allowed_collision_matrix does not have one value for each of its names")
        what = "each value of allowed_collision_matrix"
        self.rows = [[is_true(what, own) for own in row] for row in rows]
        self.index = {name: index for index, name in enumerate(names)}
        self.defaults = {name: is_true(what, own) for name, own in zip(default_names, defaults, strict=True)}

    def allows(self, one: str, other: str) -> bool:
        """Whether two links or objects may touch. A pair's own entry outranks their defaults."""
        if one in self.index and other in self.index:
            return self.rows[self.index[one]][self.index[other]] and self.rows[self.index[other]][self.index[one]]
        return {self.defaults[name] for name in (one, other) if name in self.defaults} == {True}


class _PlanningScene:
    """A message, and a robot with the objects that it attaches and the contacts that it allows."""

    def __init__(self, message: dict[str, Any], robot: Disc | Robot, folder: Path) -> None:
        self.robot, self.folder = robot, folder
        self.world = fields("world", message["world"], ("collision_objects", "octomap"))
        self.matrix = _CollisionMatrix(message.get("allowed_collision_matrix"))
        if fields("octomap", fields("octomap", self.world.get("octomap")).get("octomap")).get("data") not in (
            *NOTHING,
            [],
        ):
            raise InputError("it has an octomap, which is not read: clear it, and give its points as a cloud")
        for link, scale in self._by_link(message, "link_scale", "scale", 1.0).items():
            raise InputError(f"link_scale makes {link} {scale:g} times its size, which is not read: use padding")
        self.padding = self._by_link(message, "link_padding", "padding", 0.0)
        state = fields("robot_state", message.get("robot_state"), STATE)
        self.frames = self._fixed_frames(message, state)
        for attached in items(state, "attached_collision_objects"):
            self._attach(fields("an attached object", attached, ATTACHED))
        if isinstance(self.robot, Robot):
            own = self.robot.description
            pairs = {frozenset(pair) for pair in combinations(own.solids, 2) if self.matrix.allows(*pair)}
            if not pairs <= own.ignored:
                self.robot = replace(self.robot, description=replace(own, ignored=own.ignored | pairs))

    def obstacles(self, margin: float, allow: tuple[str, ...]) -> list[Constraint]:
        """A constraint for each shape, and for each padding that some link has."""
        links = [*self.robot.description.solids] if isinstance(self.robot, Robot) else []
        paddings = sorted({self.padding.get(link, 0.0) for link in links}) or [0.0]
        found: list[Constraint] = []
        for message in items(self.world, "collision_objects"):
            with _object(message) as (name, own):
                free = [*allow, *(link for link in links if link not in allow and self.matrix.allows(name, link))]
                for shape in geometries(own, self.folder):
                    shape = shape._replace(pose=self._frame(_frame_id(own)) @ shape.pose)
                    for padding in paddings:
                        thinner = [link for link in links if self.padding.get(link, 0.0) < padding and link not in free]
                        found.append(self._obstacle(shape, name=name, margin=margin + padding, allow=free + thinner))
                    if len(found) > MAX_CONSTRAINTS:
                        raise InputError(f"a scene holds at most {MAX_CONSTRAINTS:,} shapes")
        return found

    def _obstacle(self, shape: Geometry, **common: Any) -> Constraint:
        center, sizes, turn = shape.pose[:3, 3], shape.numbers, shape.pose[:3, :3]
        if shape.kind == "plane":  # MoveIt's is a sheet, so the robot must stay on the side where it is
            normal = turn @ sizes[:3]
            offset = normal @ center - sizes[3]
            return HalfSpace(normal, offset, keep="in" if normal @ self._middle() < offset else "out", **common)
        if shape.kind == "sphere":
            return Ball(center, sizes[0], **common)
        common["xyzw"] = _quaternion(turn)
        if shape.kind == "mesh":
            return Mesh((sizes, shape.faces), center, **common)  # type: ignore[arg-type]
        return Box(center, sizes, **common) if shape.kind == "box" else Cylinder(center, sizes[1], sizes[0], **common)

    def _middle(self) -> Array:
        """(3,): the mean of the links' origins, with every joint at 0."""
        if not isinstance(self.robot, Robot):
            return np.zeros(3)
        links = [*self.robot.description.solids]
        origins = Points(self.robot.chain, links, np.zeros((len(links), 3)))
        return origins.at(np.zeros((1, len(self.robot.channels))))[0].mean(0)

    def _arm(self, what: str) -> Robot:
        if not isinstance(self.robot, Robot):
            raise InputError(f"{what} needs a robot from a URDF or an MJCF")
        return self.robot

    def _by_link(self, message: dict[str, Any], key: str, field: str, neutral: float) -> dict[str, float]:
        """The paddings or scales that are not `neutral`."""
        values = {}
        for entry in (fields(key, own, ("link_name", field)) for own in items(message, key)):
            if (value := validate.number(field, numbers(field, [entry.get(field)], 1)[0], 0)) != neutral:
                values[self._arm(key).description.link(entry.get("link_name"))] = value
        return values

    def _fixed_frames(self, message: dict[str, Any], state: dict[str, Any]) -> dict[str, Array]:
        """The pose in Handrail's world of each frame that stands still. The planning frame is the one with no name."""
        mounts = self.robot.chain.mounts if isinstance(self.robot, Robot) else {}
        links = {link: pose for link, (body, pose) in mounts.items() if link and not body}
        virtual = items(fields("multi_dof_joint_state", state.get("multi_dof_joint_state")), "transforms")
        if len(virtual) > 1:
            raise InputError("multi_dof_joint_state has several joints, and only the one at the base is read")
        planning = np.eye(4)
        alone = isinstance(self.robot, Robot) and not self.robot.description.robots
        if alone and (base := next(filter(None, mounts), None)) in links:
            planning = links[base] @ np.linalg.inv(pose_of(virtual[0]) if virtual else planning)
        frames = {"": planning, "world": planning}
        for entry in (fields("fixed_frame_transforms", own) for own in items(message, "fixed_frame_transforms")):
            frames[str(entry.get("child_frame_id", "")).lstrip("/")] = planning
            if name := _frame_id(entry):
                frames[name] = planning @ pose_of(entry.get("transform"))
        return frames | links

    def _frame(self, name: str) -> Array:
        if name in self.frames:
            return self.frames[name]
        if isinstance(self.robot, Robot) and name in self.robot.chain.mounts:
            raise InputError(f"it is placed in the frame of {name}, which moves: attach it, or use a fixed frame")
        raise unknown("frame", name, filter(None, self.frames))

    def _attach(self, attached: dict[str, Any]) -> None:
        with _object(attached.get("object")) as (name, message):
            robot = self._arm("an attached object")
            own, mounts = robot.description, robot.chain.mounts
            link = own.link(attached.get("link_name"))
            if (frame := _frame_id(message) or link) not in mounts or mounts[frame][0] != mounts[link][0]:
                raise InputError(
                    f"it is attached to {link}, and placed in the frame {frame}, which does not move with it"
                )
            if name in own.links:
                raise InputError("the robot already has a link or an object of this name")
            grip = Joint(name, frame, name)
            solids = {**own.solids, name: tuple(shape.solid() for shape in geometries(message, self.folder))}
            ignored = own.ignored | {frozenset((name, str(other))) for other in items(attached, "touch_links")}
            held = replace(own, joints=(*own.joints, grip), solids=solids, held=own.held | {name}, ignored=ignored)
            self.robot, self.padding[name] = replace(robot, description=held), self.padding.get(link, 0.0)
