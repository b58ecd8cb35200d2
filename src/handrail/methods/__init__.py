"""Ways to steer a sampler, by name."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from handrail.errors import InputError, unknown

if TYPE_CHECKING:
    from handrail.methods.base import Method

METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "path": ("path:Path", {}),
    "route": ("route:Route", {}),
    "ros": ("barrier:Robust", {}),
    "ros-cf": ("barrier:Robust", {}),
    "res": ("barrier:Relaxed", {}),
    "res-cf": ("barrier:Relaxed", {}),
    "tvs": ("barrier:TimeVarying", {}),
    "tvs-cf": ("barrier:TimeVarying", {}),
    "res-l10": ("barrier:Relaxed", {"last": 10}),
    "finite-time": ("barrier:FiniteTime", {}),
    "apf": ("potential:PotentialField", {}),
    "apf-ungated": ("potential:PotentialField", {"gated": False}),
    "cost": ("potential:CostGuidance", {}),
    "truncate": ("baselines:Truncate", {}),
    "cg": ("baselines:CostGradient", {}),
    "cg-eps": ("baselines:CostGradient", {"within": 0.1}),
    "invode": ("baselines:InvariantOde", {}),
    "none": ("base:Method", {}),
}
"""Each name's class, under this package, and its settings. The QP takes the closed form wherever there is
one, so a `-cf` name is the same method as the plain one."""


def get_method(method: "str | Method", **options: Any) -> "Method":
    """The method with this name, with `options` in place of its defaults. A method object passes through."""
    if isinstance(method, resolve_name("handrail.methods.base:Method")) and not options:
        return method  # type: ignore[return-value]
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", method, METHODS)
    target, settings = METHODS[method]
    try:
        return resolve_name(f"handrail.methods.{target}")(**{**settings, **options})
    except TypeError as error:
        raise InputError(f"bad option for the method {method}: {error}") from error
