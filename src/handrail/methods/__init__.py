"""Ways to steer a sampler, by name."""

from inspect import signature
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from handrail.errors import unknown
from handrail.plugins import construct, load_class, split_options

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
    "apf-paper": ("potential:PotentialField", {"literal": True}),
    "cost": ("potential:CostGuidance", {}),
    "truncate": ("baselines:Truncate", {}),
    "cg": ("baselines:CostGradient", {}),
    "cg-eps": ("baselines:CostGradient", {"within": 0.1}),
    "invode": ("baselines:InvariantOde", {}),
    "best-of-n": ("rivals:BestOfN", {}),
    "dpcc": ("rivals:Projection", {}),
    "brake": ("rivals:Brake", {}),
    "cbf": ("rivals:ReactiveBarrier", {}),
    "none": ("base:Method", {}),
}
"""Each name's class, under this package, and its settings. The QP takes the closed form wherever there is
one, so a `-cf` name is the same method as the plain one."""
MAX_CANDIDATES = 2**16


def get_method(method: "str | Method | type[Method]", **options: Any) -> "Method":
    """A method with `options` in place of its defaults. A method object passes through.

    Args:
        method: a name, a `module:Class` or a class. Text may go on with options, as in `apf,scale=1,reach=0.05`.
        options: the method's own, and `candidates`, which every method has.
    """
    from handrail import validate
    from handrail.methods.base import Method

    if isinstance(method, Method) and not options:
        return method
    if isinstance(method, type) and issubclass(method, Method):
        name, kind = method.__name__, method
    else:
        name, named = split_options(method) if isinstance(method, str) else ("", {})
        if name in METHODS:
            kind, options = resolve_name(f"handrail.methods.{METHODS[name][0]}"), METHODS[name][1] | options | named
        elif ":" in name:
            kind, options = load_class(name, Method), options | named
        else:
            raise unknown("method", name or method, [*METHODS, "or your own module:Class"])
    parameters, shared = signature(kind).parameters, {}
    if "candidates" in options and "candidates" not in parameters:
        shared["candidates"] = validate.integer("candidates", options.pop("candidates"), 0, MAX_CANDIDATES)
    checks = {float: validate.number, int: validate.integer, bool: validate.flag}
    for key in options.keys() & parameters:
        if check := checks.get(parameters[key].annotation):
            check(f"the option {key} of {name}", options[key])  # type: ignore[operator]
    made = construct(kind, options, f"the method {name}")
    vars(made).update(shared)
    return made
