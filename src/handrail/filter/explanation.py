"""The checker's verdicts on some commands, as the fields and sentences of a filter's report."""

from typing import Any

from handrail.arrays import Array
from handrail.checking import Verdict
from handrail.filter.pace import PACE
from handrail.geometry.tables import STRICT, Settings
from handrail.optimize.motion import Attempt, MotionProblem


def report_fields(problem: MotionProblem, attempt: Attempt) -> dict[str, Any]:
    """The report on whichever comes closer to failing: the commands, or the response to them."""
    verdict, path, response = attempt.verdict, attempt.path, attempt.response
    if attempt.forecast and response and _least(response) < _least(verdict):
        verdict, path = response, attempt.forecast.path
    fields = _fields(problem, verdict, path)
    if attempt.forecast:
        fields["allowance"] = attempt.forecast.furthest
    return fields


def contact_fields(problem: MotionProblem, attempt: Attempt) -> dict[str, Any] | None:
    """For a motion that is getting out of something: the violation, if it is more than one of a margin."""
    checker = problem.checker
    if attempt.verdict.eased:
        verdict = checker.prove(attempt.path, problem.settings._replace(easing=STRICT, margins=0.0))
        if not verdict.passed:
            return _fields(problem, verdict, attempt.path)
    if attempt.forecast and attempt.response and attempt.response.eased:
        now = attempt.forecast.path[:1]
        if not (verdict := checker.prove(now, Settings(margins=0.0, response=True))).passed:
            return _fields(problem, verdict, now)
    return None


def cause_of(problem: MotionProblem, refused: Attempt) -> str:
    """Why some actions did not pass. An obstacle says more than the pace does."""
    verdict = refused.verdict
    if not (verdict.passed or verdict.fault) and problem.checker.binding.sources[verdict.worst[2]].name == PACE:
        refused = problem.unpaced.attempt(refused.commands)
        if refused.passed:
            return "the actions are too far from the last command to reach at once"
    fields = report_fields(problem, refused)
    lag = ", allowing for how the robot follows" if refused.verdict.passed else ""
    return f"{fields.get('reason')}{f' by {link}' if (link := fields.get('link')) else ''}{lag}"


def obstacle_of(problem: MotionProblem, offered: Array) -> str | None:
    """The constraint that the `offered` actions run into, if they do more than come too near."""
    verdict = problem.unpaced.attempt(offered).verdict
    source = verdict.bound[2] if verdict.fault else verdict.worst[2]
    return None if verdict.passed or source < 0 else problem.checker.binding.sources[source].name


def _least(verdict: Verdict) -> float:
    return min(verdict.least[0], verdict.bound[0])


def _fields(problem: MotionProblem, verdict: Verdict, path: Array) -> dict[str, Any]:
    return problem.checker.fields(verdict, path, problem.layout.start - problem.layout.dt, problem.layout.dt)
