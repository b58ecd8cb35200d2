"""The verdict on a motion, proved by bounds in float64."""

from handrail.checking.check import check
from handrail.checking.checker import Checker
from handrail.checking.report import Report
from handrail.checking.verdict import Verdict

__all__ = ["Checker", "Report", "Verdict", "check"]
