"""The verdict on a motion, proved by bounds in float64. Nothing here is shared with the methods."""

from handrail.checking.checker import Checker, check
from handrail.checking.report import Report

__all__ = ["Checker", "Report", "check"]
