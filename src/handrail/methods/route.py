"""The method `route`."""

from typing import ClassVar

from handrail.methods.base import Method


class Route(Method):
    """A classical planner, to which the model only gives hints: it finds the quickest way to a goal.

    It keeps nothing of the model's style or pace, and nothing that the model alone knows. So it needs a `Planner`, and
    a scene that holds the task's whole map.
    """

    search: ClassVar[str] = "route"
