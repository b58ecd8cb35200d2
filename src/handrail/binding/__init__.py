"""A scene's constraints, tied once to a robot and to the columns of a trajectory."""

from handrail.binding.binding import Binding, Source, bind
from handrail.binding.custom import Custom

__all__ = ["Binding", "Custom", "Source", "bind"]
