"""Tells an operator what a filter does, where no code of theirs reads its reports."""

import logging
import math
from time import monotonic

from handrail.filter.result import FilterReport

LOGGER = logging.getLogger("handrail")
QUIET = 1.0
"""The least seconds between two lines, unless the second says that the robot is no longer safe."""


class Journal:
    """Logs interventions as warnings."""

    def __init__(self) -> None:
        self._time, self._safe = -math.inf, True

    def note(self, report: FilterReport) -> None:
        """Take one report."""
        worse, self._safe = self._safe and not report.safe, report.safe
        if worse or ((report.outcome != "passed" or not report.safe) and monotonic() > self._time + QUIET):
            self._time = monotonic()
            LOGGER.warning("handrail: %s", "; ".join(filter(None, [report.headline, report.outcome, report.cause])))
