"""Changes to single objects that can be undone."""

from typing import Any

_ABSENT = object


class Patches:
    """`patch(owner, name, value)` sets an attribute of one object, and leaves its class alone."""

    def __init__(self) -> None:
        self._before: list[tuple[Any, str, Any]] = []

    def __call__(self, owner: Any, name: str, value: Any) -> None:
        self._before.append((owner, name, vars(owner).get(name, _ABSENT)))
        vars(owner)[name] = value

    def undo(self) -> None:
        """Leave every object as it was."""
        while self._before:
            owner, name, before = self._before.pop()
            if before is _ABSENT:
                del vars(owner)[name]
            else:
                vars(owner)[name] = before
