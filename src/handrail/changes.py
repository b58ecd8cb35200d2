"""Notices a change to a constraint or a robot that has been bound, so that it is bound again."""

from typing import Any, ClassVar

import numpy as np


class Watched:
    """Assigning one of the `watched` attributes of an object that is `in_use` advances `Watched.revision`."""

    revision = 0
    watched: ClassVar[frozenset[str]] = frozenset()
    in_use = False

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self.in_use and name in self.watched:
            Watched.revision += 1


class ReadOnly(np.ndarray):
    """Numbers that cannot change unnoticed: `a[0] = 1` raises, and `a += b` makes a new array to assign."""

    @classmethod
    def of(cls, values: np.ndarray) -> np.ndarray:
        """A read-only view."""
        view = values.view(cls)
        view.flags.writeable = False
        return view

    def __array_wrap__(self, array: np.ndarray, context: Any = None, scalar: bool = False) -> Any:  # type: ignore[override]
        return array[()] if scalar else array.view(np.ndarray)

    __iadd__, __isub__ = np.ndarray.__add__, np.ndarray.__sub__  # type: ignore[assignment]
    __imul__, __itruediv__ = np.ndarray.__mul__, np.ndarray.__truediv__  # type: ignore[assignment]
