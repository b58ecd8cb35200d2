"""A way out for a robot that starts within its allowance of something, as an arm does that rests folded on itself.

There no motion can be proved safe, since the allowance grows with any motion. So the robot creeps: its commands are
checked with the allowance that it has at rest, and may go no deeper into anything. The report is not `safe`.
"""

import numpy as np

from handrail.arrays import Array
from handrail.filter.tracking import Tracker
from handrail.optimize.conditions import Sensitivity
from handrail.optimize.motion import Forecast

CREEP = 0.4
"""The top speed of a joint on its way out, in radians a second. A lag of 0.1 s is then within the allowance at rest."""
CREEP_SLIDE = 0.1
"""The same for a slide, in metres a second."""
CLEAR = 2.0
"""It is out once it is clear by this many times its reserve at rest, which leaves room to gain speed."""
UNPROVED = "the robot started too near {} for a proof that allows for how it follows, and is creeping out"
AT_ONCE = np.array([[0.0], [1.0]])
"""The step response of a robot that keeps up."""


class Creeping:
    """The `Response` of a robot that moves so slowly that it is always as it would rest, after the command `last`."""

    def __init__(self, tracker: Tracker, last: Array, dt: float) -> None:
        self.rest, self.last, self.dt, self.now = tracker.forecast(last[None]), last, dt, tracker.now
        self.references = np.ascontiguousarray(self.rest.references[:, :, [1, 1]])

    def forecast(self, commands: Array, gradients: bool = False) -> Forecast:
        """A node for the last command, and one for each of `commands` (row, channel)."""
        nodes = np.arange(len(commands) + 1)
        shifts = np.column_stack([np.vstack([self.last, commands]) - self.last, nodes * self.dt])
        allowance, reserve = (np.tile(own[1, 0], (len(nodes), 1)) for own in self.references)
        models = np.zeros((len(nodes), len(self.last), 2, 2), np.int32)
        sensitivity = Sensitivity(nodes, 1, models, AT_ONCE, np.zeros(len(self.last)))
        path, settings = self.references[0, 0, 0] + shifts, self.rest.settings._replace(transient=0)
        return Forecast(path, allowance, reserve, self.references, self.rest.furthest, settings, sensitivity)
