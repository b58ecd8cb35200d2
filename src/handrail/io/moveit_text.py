"""The `.scene` text that MoveIt's panel in RViz exports, read as the message that it stands for."""

from collections.abc import Iterator
from typing import Any

from handrail.errors import InputError, unknown
from handrail.io.moveit_shapes import LISTS, PRIMITIVES


class _Words:
    """The words of one object, in order."""

    def __init__(self, lines: list[str]) -> None:
        self.words, self.taken = " ".join(lines).split(), 0

    def take(self, count: int) -> list[str]:
        self.taken += count
        if self.taken > len(self.words):
            raise InputError("it ends too soon")
        return self.words[self.taken - count : self.taken]

    def count(self) -> int:
        if not (word := self.take(1)[0]).isdecimal() or int(word) > len(self.words):
            raise InputError(f"{word!r:.30} is not the number of the shapes, vertices or triangles that follow")
        return int(word)

    def pose(self) -> dict[str, list[str]]:
        return {"position": self.take(3), "orientation": self.take(4)}


def scene_message(text: str) -> dict[str, Any]:
    """The PlanningScene in a text: its name on a line, then objects that each start with `* name`, then a full stop."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if lines[-1:] != ["."]:
        raise InputError("a .scene file ends with a full stop on a line of its own: this one may be cut short")
    return {"world": {"collision_objects": list(_objects(lines[:-1]))}}


def _objects(lines: list[str]) -> Iterator[dict[str, Any]]:
    starts = [index for index, line in enumerate(lines) if line.startswith("*")]
    if [*starts, len(lines)][0] > 1:
        raise InputError(f"an object starts with *, and not with {lines[1]!r:.40}")
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        name = lines[start][1:].strip()
        try:
            yield {"id": name, **_object(lines[start + 1 : end])}
        except InputError as error:
            raise InputError(f"{name}: {error}") from error


def _object(lines: list[str]) -> dict[str, Any]:
    """From Noetic on, an object has a pose before its shapes and subframes after them."""
    words, has_pose = _Words(lines), bool(lines) and len(lines[0].split()) > 1
    message: dict[str, Any] = {key: [] for pair in LISTS.items() for key in pair}
    message["pose"] = words.pose() if has_pose else None
    for _ in range(words.count()):
        key, shape = _shape(words)
        message[key].append(shape)
        message[LISTS[key]].append(words.pose())
        words.take(4)  # its colour
    if has_pose and words.taken < len(words.words):
        words.take(8 * words.count())  # each subframe's name and pose
    if left := words.words[words.taken :]:
        raise InputError(f"{left[0]!r:.30} follows its last shape")
    return message


def _shape(words: _Words) -> tuple[str, dict[str, Any]]:
    kind = words.take(1)[0].lower()
    if kind == "plane":
        return "planes", {"coef": words.take(4)}
    if kind == "mesh":
        counts = {"vertices": words.count(), "triangles": words.count()}
        return "meshes", {key: [words.take(3) for _ in range(count)] for key, count in counts.items()}
    if kind not in PRIMITIVES:
        raise unknown("shape", kind, [*PRIMITIVES, "plane", "mesh"])
    sizes = words.take(PRIMITIVES[kind])
    return "primitives", {"type": kind, "dimensions": sizes if kind == "box" else sizes[::-1]}  # the radius is first
